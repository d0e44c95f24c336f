"""What every screen offers to the planner and the index."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from gknn.backends import Array, Budget
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.cpu.native import library


class Job(NamedTuple):
    """A search, as far as planning it goes."""

    points: Points
    n_queries: int  # at once
    k: int
    extreme: bool  # of the rows or the queries; see `Metric.is_extreme`
    budget: Budget
    share: float = 1.0  # of the index's rows
    n_earlier: int = 0  # queries: the best guide to how many more will share the cost of building
    has_copies: bool = False  # many rows come in runs of k copies

    @property
    def n_in_all(self) -> int:
        return self.n_queries + self.n_earlier

    @property
    def call_share(self) -> float:
        """Each query's share of a call's fixed cost. A shortcut spares later calls most of it."""
        return (0.125 if self.n_earlier else 1.0) / self.n_queries

    @property
    def on_cpu(self) -> bool:
        return self.budget.backend.is_host

    @property
    def is_dense_formula(self) -> bool:
        """Whether distances are the metric's formula over dense rows, as fast screens assume."""
        return self.points.metric.is_dense_formula

    @property
    def suits_kernels(self) -> bool:
        """Whether the CPU's kernels can measure it. Of extreme values, they take Euclidean ones."""
        metric = self.points.metric
        may_overflow = metric.embed is not None  # which can stretch values past the largest allowed
        is_safe = not self.extreme or (metric.formula is formulas.EUCLIDEAN and not may_overflow)
        return self.on_cpu and self.is_dense_formula and is_safe

    @property
    def has_kernels(self) -> bool:
        return self.suits_kernels and not library.obstacle()


class Work(NamedTuple):
    """How many of each step in `planner.rates` a job takes, on its busiest thread."""

    build: dict[str, float]
    query: dict[str, float]  # for each one


class Screen(ABC):
    """A way to find the reference's neighbours among fixed rows.

    The constructor builds whatever is kept between searches. Searching changes nothing, so
    several threads may do it at once.
    """

    name: ClassVar[str]
    compiled: ClassVar[bool] = False  # it runs the CPU's kernels

    def __init__(self, points: Points, budget: Budget) -> None:
        self.points = points

    @classmethod
    @abstractmethod
    def serves(cls, job: Job) -> bool:
        """Tell whether this screen can do `job`."""

    @classmethod
    @abstractmethod
    def work(cls, job: Job) -> Work:
        """Estimate the steps that `job` takes on this screen."""

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        """Return the most memory that building takes for each row."""
        return 0

    def shortcut(self, m: int, k: int, budget: Budget) -> Callable[[Array], Any] | None:
        """Return a quicker way, if there is one, to answer `m` unchecked queries many times over.

        It gives `Neighbors`, or None for queries that need `search`.
        """
        return None

    @abstractmethod
    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        """Fill `found` with each query's k nearest; rows beyond its limit may be left out.

        Return the indices of the queries that are handed on, since this screen's bound was too
        loose to help with them. All others have the reference's bits.
        """

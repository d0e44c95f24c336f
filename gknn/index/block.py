"""Rows that are on the backend all at once, and the screens built over them."""

from typing import NamedTuple

from gknn import planner, progress
from gknn.backends import Array
from gknn.core import duplicates
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen
from gknn.threads import slices


class History:
    """The calls that a block has served: the best guide to how many more will come."""

    def __init__(self) -> None:
        self.n_calls = self.n_queries = 0

    def add(self, n_queries: int) -> None:
        self.n_calls += 1
        self.n_queries += n_queries

    def n_earlier(self, n_queries: int) -> int:
        """Count the earlier queries, for a call of `n_queries`. One batch is not many calls."""
        return min(self.n_queries, self.n_calls * n_queries)


class Route(NamedTuple):
    """The way that a job will go."""

    block: "Block"  # the one that was asked, or its rows without their surplus copies
    screen: type[Screen]
    seconds: float  # that a query will take
    build_seconds: float


class Block:
    """Builds each screen when it is first needed. Threads that race build it twice, harmlessly."""

    def __init__(self, points: Points, algorithm: str, indices: Array | None = None) -> None:
        self.points, self.algorithm = points, algorithm
        self.indices = indices  # of these rows in the block that they were picked from
        self.screens: dict[type[Screen], Screen] = {}
        self.history = History()
        self.bands: dict[int, Block | Array] | None = None  # see `lengths`
        self._n_handed_on: dict[type[Screen], int] = {}  # few in each batch may be many in all
        self._last_plan: tuple[tuple, planner.Choice] | None = None
        self._copies: duplicates.Copies | None = None
        self._thinned: tuple[int, Block] | None = None  # for any k up to that

    def plan(self, job: Job) -> Route:
        """Say how to do `job`. A plan stands until the job or the history doubles."""
        n_earlier = self.history.n_earlier(job.n_queries)
        key = job.n_queries.bit_length(), n_earlier.bit_length(), job.k, job.extreme
        if (last := self._last_plan) is not None and last[0] == key:
            return Route(self, *last[1])
        job = job._replace(n_earlier=n_earlier) if n_earlier else job
        if (block := self._without_surplus_copies(job)) is not self:
            has_copies = self._copies is not None and self._copies.common >= _many(job.k)
            job = job._replace(points=block.points, has_copies=has_copies)
        choice = planner.choose(job, self.algorithm, block.screens)
        if block is self:
            self._last_plan = key, choice
        return Route(block, *choice)

    def search(
        self, screen: type[Screen], job: Job, queries: Points, limits: Array, found: Neighbors
    ) -> None:
        """Fill `found` with `screen`, and with more precise ones for the queries it hands on."""
        budget = job.budget
        if screen not in self.screens:
            self.screens[screen] = screen(self.points, budget)
        handed_on = self.screens[screen].search(queries, limits, found, budget)
        if len(handed_on) < len(queries):
            progress.report(screen.name, (len(queries) - len(handed_on)) * job.share)
        if self.indices is not None:
            found.indices[handed_on] = 0
            for tile in budget.tiles(len(queries), job.k):
                found.indices[tile] = self.indices[found.indices[tile]]
        if not len(handed_on):
            return
        n_earlier = self._n_handed_on.get(screen, 0)
        self._n_handed_on[screen] = n_earlier + len(handed_on)
        job = job._replace(points=self.points, n_queries=len(handed_on), n_earlier=n_earlier)
        later = planner.choose(job, self.algorithm, self.screens, after=screen).screen
        for batch in slices(len(handed_on), budget.fitting(8 * job.k)):
            some = handed_on[batch]
            again = Neighbors.empty(len(some), job.k, budget.backend.xp)
            self.search(later, job, queries[some], limits[some], again)
            found.put(some, again)

    def _without_surplus_copies(self, job: Job) -> "Block":
        """Return a block without the rows that have k earlier copies, if those are many."""
        if self._thinned is not None and job.k <= self._thinned[0]:
            return self._thinned[1]
        n, values = len(self.points), self.points.values
        if job.n_in_all < 64 or n * job.n_in_all < 1 << 22:
            return self
        if self.algorithm == "reference" or not job.is_dense_formula:
            return self
        if self._copies is None:
            self._copies = duplicates.count_copies(values, job.budget)
        # Copies that are few of the rows count too, once enough queries will land among them.
        if max(self._copies.common, self._copies.mean * min(1, job.n_in_all / n)) < _many(job.k):
            return self
        is_needed = duplicates.earlier_copies(values, job.budget) < job.k
        indices = job.budget.backend.xp.flatnonzero(is_needed)
        self._thinned = thinned = job.k, Block(self.points[indices], self.algorithm, indices)
        return thinned[1]


def _many(k: int) -> int:
    """Return how many copies of a row make it worth keeping only `k`."""
    return 4 * k + 32

"""The float32 screen: `matmul`'s scores and bound, compiled, with nothing to build.

It is for jobs with too few rows, or too few queries, to repay the int8 screen's codes. Each batch
of queries takes a centre among its own. Adding |x|² last is one more order of summation. The
scale is 1, so values that float32 cannot square are handed on, as is any query that would measure
more than a small share of the rows.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, log

import numpy as np

from gknn.backends import Array, Budget
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cpu import exact
from gknn.screens.cpu.float32 import products
from gknn.screens.cpu.native.isa import instruction_set
from gknn.screens.cpu.panels import panel_columns
from gknn.screens.cpu.rows import Operands, Queries, learn_lengths, space_of
from gknn.screens.cpu.shortcut import Answer, Shortcut
from gknn.screens.cpu.top_k import TopK
from gknn.screens.matmul import Matmul32
from gknn.threads import run, thread_slices, worth_threads

MOST_NEIGHBOURS = 1024  # finding the k lowest scores takes time that grows with their square


class Float32(Screen):
    """Scores the rows where they lie, against panels of queries."""

    name = "float32"
    compiled = True

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        self.space, self.rows = space_of(points, budget)

    @classmethod
    def serves(cls, job: Job) -> bool:
        fits = job.k <= MOST_NEIGHBOURS and _threads(job.points.n_features, job.k, job.budget)
        return bool(fits) and job.has_kernels and Matmul32.serves(job)

    @classmethod
    def work(cls, job: Job) -> Work:
        (n, d), m, k, across = job.points.values.shape, job.n_queries, job.k, panel_columns()
        runs = max(1, n * max(d + 32, 42) / 2**16)  # in each of which more rows are listed
        n_measured = min(n, k * (1 + 12 * k / n))
        threads = _threads_worth_starting(n, d, m, k, job.budget)
        load = min(m, ceil(m / threads / across) * across)  # of the busiest thread
        batch = min(load, _most_at_once(n, d, k, job.budget))
        n_lanes = ceil(batch / across) * across
        in_a_batch = {
            "float32 row": n,
            "float32 value": n * d,
            "float32 query value": batch * d,
            "float32 product": n_lanes * n * (d + k // 4 + 10) / instruction_set().float_pace,
            "float32 candidate": batch * (n_measured + k * log(runs) / 5),
            "float32 candidate value": batch * n_measured * d,
        }
        query = {step: count * load / batch / m for step, count in in_a_batch.items()}
        return Work({}, query | {"float32 call": job.call_share})

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        m, k, n, space = len(queries), found.k, len(self.points), self.space
        learn_lengths(queries, budget)
        reach, handed_on = space.reach(queries, limits), np.zeros(m, bool)

        def answer(batch: slice) -> None:
            measured = Queries.of(some := queries[batch])
            points = measured.values if space.lifts is None else space.queries(some)
            operands = Operands.of(exact.formula_for(self.points, queries), self.rows, measured)
            search = self._prepare(operands, points, reach[batch], k, budget)
            search(found.pick(batch), handed_on[batch])

        threads = _threads_worth_starting(n, space.width, m, k, budget)
        most = _most_at_once(n, space.width, k, budget)
        run(answer, thread_slices(m, most, threads, panel_columns()), threads)
        return handed_on.nonzero()[0]

    def shortcut(self, m: int, k: int, budget: Budget) -> Shortcut | None:
        def prepare(queries: Queries) -> Answer:
            operands = Operands.of(exact.numbered(self.points.metric.formula), self.rows, queries)
            search = self._prepare(operands, queries.values, np.full(m, np.inf), k, budget)
            handed_on = np.zeros(m, bool)
            return lambda found: search(found, handed_on) == 0

        return Shortcut(self.points, m, k, prepare) if self.space.lifts is None else None

    def _prepare(
        self, operands: Operands, points: Array, reach: Array, k: int, budget: Budget
    ) -> Callable[[Neighbors, Array], int]:
        """Return the kernel, with all its arguments but those that it fills."""
        bound = products.Bound(reach, Matmul32.error_share(self.space.width), self.space.margin)
        scratch = products.Scratch.empty(len(self.points), points, k, budget)
        nearest = TopK.empty(len(points), k)
        return partial(products.search, operands, points, bound, scratch, nearest)


def _scan_seconds(n: int, width: int) -> float:
    """Return roughly how long a query takes, for cutting a job into batches."""
    return n * (width + 10) * 2e-11 / instruction_set().float_pace


def _threads_worth_starting(n: int, width: int, m: int, k: int, budget: Budget) -> int:
    return worth_threads(m * (_scan_seconds(n, width) + k * 5e-8), _threads(width, k, budget))


def _threads(width: int, k: int, budget: Budget) -> int:
    """Return how many threads have memory for one panel of queries and one group of rows."""
    return min(budget.threads, int(budget.fitting(25 * (width + k))))


def _most_at_once(n: int, width: int, k: int, budget: Budget) -> int:
    """Return how many queries make a batch that fits in memory and ends soon."""
    fitting = 8 * budget.tile_values // (5 * width + 11 * k + 50)
    return max(1, min(fitting, int(0.2 / _scan_seconds(n, width)) + 32))

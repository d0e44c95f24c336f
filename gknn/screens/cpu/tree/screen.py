"""The k-d tree, for few features.

The bound
---------
A node is skipped if the point of its bounding box nearest to the query is too far. That point's
total is worked out as any row's is, from gaps no wider than theirs, and rounding keeps order; so
it is at most the total of any row inside. `Formula.ceiling` turns the k-th distance into a total,
with `exact.SLACK` for its rounding and for powers, which may not keep order in their last bit.
Among extreme values, totals too small to trust are all within the bound.
"""

from functools import partial
from math import log2

import numpy as np

from gknn.backends import Array, Budget
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cpu import exact
from gknn.screens.cpu.rows import Queries
from gknn.screens.cpu.shortcut import Answer, Shortcut
from gknn.screens.cpu.tree import descent, nodes
from gknn.screens.cpu.tree.totals import MOST_FEATURES
from gknn.threads import run, slices, thread_slices, worth_threads

FEW = 64  # queries, that are not worth sorting


def _filled_dimensions(points: Points) -> int:
    """Return along how many principal axes the rows spread wider than a leaf would."""
    widths, n_leaves = np.log(points.spreads + 1e-300), len(points) / 64
    leaf_widths = (np.cumsum(widths) - np.log(n_leaves)) / np.arange(1, len(widths) + 1)
    return max(1, int((widths > leaf_widths).sum()))


def _values_visited(job: Job) -> float:
    """Estimate how many of the rows' values a query is measured against."""
    n, d = job.points.values.shape
    filled = d if d < 5 or n * job.n_in_all < 1e7 else _filled_dimensions(job.points)
    filled = min(filled, 3) if job.has_copies else filled  # one leaf may hold a query's k
    values = 210 * 2.05**filled * (1 + 0.4 * (d - filled)) * (job.k / 10) ** 0.5
    if filled > 4:  # among more rows, a query is near no edge, and its leaves are in no cache
        values *= max(1, n / 20_000) ** 0.3
    return min(values, n * (d + 3)) * job.points.metric.cost


class Tree(Screen):
    """Keeps a float64 copy of the rows, in leaf order, and measures them as the reference does."""

    name = "tree"
    compiled = True

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        self.nodes = nodes.build(points.values, budget.threads)

    @classmethod
    def serves(cls, job: Job) -> bool:
        if not job.has_kernels:
            return False
        metric = job.points.metric
        has_boxes = metric.formula.ceiling is not None and not metric.unit
        return has_boxes and job.points.n_features <= MOST_FEATURES

    @classmethod
    def work(cls, job: Job) -> Work:
        n, d, threads = len(job.points), job.points.n_features, job.budget.threads
        busy = min(threads, job.n_queries)
        build = {"tree build": 1, "tree split": n * log2(n + 1) * (d + 3) / threads}
        query = {
            "tree call": job.call_share,
            "tree query": 1 / busy,
            "tree value": _values_visited(job) / busy,
            "tree neighbour": job.k / busy,
        }
        return Work(build, query)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return 12 * n_features + 16

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        m, k, threads = len(queries), found.k, budget.threads
        points = np.require(queries.values, np.float64, ["C_CONTIGUOUS", "ALIGNED"])
        leaves, limits = np.ones(m, np.int64), np.ascontiguousarray(limits)
        formula = exact.formula_for(self.points, queries)
        order = self._in_leaf_order(points, leaves, threads) if m > FEW else np.arange(m)

        def answer(some: slice) -> None:
            batch = descent.Batch(points, leaves, limits, order[some])
            descent.search(formula, self.nodes, batch, descent.Scratch.empty(k), found)

        seconds = _values_visited(Job(self.points, m, k, False, budget)) * 2e-10 + k * 3e-8
        threads = worth_threads(m * seconds, threads)
        run(answer, thread_slices(m, min(4096, 0.02 / seconds), threads), threads)
        return np.arange(0)

    def shortcut(self, m: int, k: int, budget: Budget) -> Shortcut:
        def prepare(queries: Queries) -> Answer:
            formula = exact.formula_for(self.points, self.points)
            roots, limits = np.ones(m, np.int64), np.full(m, np.inf)
            batch = descent.Batch(queries.values, roots, limits, np.arange(m))
            search = partial(descent.search, formula, self.nodes, batch, descent.Scratch.empty(k))
            return lambda found: not search(found)  # it hands nothing on

        return Shortcut(self.points, m, k, prepare)

    def _in_leaf_order(self, points: Array, leaves: Array, threads: int) -> Array:
        """Find the `leaves`. In their order, a query finds in the cache what the last has read."""

        def locate(some: slice) -> None:
            descent.locate(self.nodes, points[some], leaves[some])

        run(locate, slices(len(points), 1 << 14), threads)
        spare_bits = max(0, len(self.nodes.axes).bit_length() - 17)
        return np.argsort((leaves >> spare_bits).astype(np.uint16), kind="stable")

"""The k-d tree, for few features.

The bound
---------
A node is skipped if the point of its bounding box nearest to the query is too far. That point's
total is worked out as any row's is, from gaps no wider than theirs, and rounding keeps order; so
it is at most the total of any row inside. `Formula.ceiling` turns the k-th distance into a total,
with `SLACK` for its rounding and for powers, which may not keep order in their last bit.
"""

from math import log2

import numpy as np

from gknn.backends import Array
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.threads import run, shares, slices, worth_threads

MOST_FEATURES = 16
SLACK = 1 + 2.0**-40


def _filled_dimensions(points: Points) -> int:
    """Return along how many principal axes the rows spread wider than a leaf would."""
    widths, n_leaves = np.log(points.spreads + 1e-300), len(points) / 64
    leaf_widths = (np.cumsum(widths) - np.log(n_leaves)) / np.arange(1, len(widths) + 1)
    return max(1, int((widths > leaf_widths).sum()))


class Tree(Screen):
    """Keeps a float64 copy of the rows, in leaf order, and measures them as the reference does."""

    name = "tree"
    compiled = True

    def __init__(self, points: Points, resources: Resources) -> None:
        from gknn.screens.cpu import exact, nodes

        super().__init__(points, resources)
        self.formula = exact.compiled(points.metric.formula, points.n_features)
        self.nodes = nodes.build(points.values, resources.threads)

    @classmethod
    def serves(cls, job: Job) -> bool:
        if not job.is_compilable:
            return False
        metric = job.points.metric
        has_boxes = metric.formula.ceiling is not None and not metric.unit
        return has_boxes and job.points.n_features <= MOST_FEATURES

    @classmethod
    def cost(cls, job: Job) -> Cost:
        n, d, threads = len(job.points), job.points.n_features, job.resources.threads
        filled = d if d < 5 or n * job.n_in_all < 1e7 else _filled_dimensions(job.points)
        filled = min(filled, 3) if job.crowded else filled  # one leaf may hold a query's k
        visits = 4e-8 * 2.05**filled * (1 + 0.4 * (d - filled)) * (job.k / 10) ** 0.5
        query = min(visits, n * (d + 3) * 1.9e-10) + job.k * 3e-8 + 1e-7
        return Cost(3e-5 + n * log2(n + 1) * (d + 3) * 5e-10 / threads, query / threads)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return 12 * n_features + 16

    @classmethod
    def variant(cls, points: Points) -> str:
        return f"Tree-{points.metric.name}-{points.n_features}"  # its loops are unrolled

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        from gknn.screens.cpu import descent, jit, kept

        m, k, threads = len(queries), found.k, resources.threads
        points, leaves = jit.frozen(np.asarray(queries.values, np.float64)), np.ones(m, np.int64)
        limits, p = jit.frozen(limits), self.points.metric.p

        def locate(some: slice) -> None:
            descent.locate(self.nodes, points[some], leaves[some])

        run(locate, slices(m, 1 << 14), threads)
        # In leaf order, one query finds in the cache what the last one has read.
        spare_bits = max(0, len(self.nodes.axes).bit_length() - 17)
        order = np.argsort((leaves >> spare_bits).astype(np.uint16), kind="stable")

        def answer(some: slice) -> None:
            scratch = descent.Scratch.empty(), kept.Kept.empty(1, k)
            todo = points, leaves, limits, order[some]
            descent.search(self.formula, p, self.nodes, *todo, *scratch, *found)

        seconds = self.cost(Job(self.points, m, k, False, resources)).query * threads
        threads = worth_threads(m * seconds, threads)
        run(answer, shares(m, min(4096, 0.02 / seconds), threads), threads)
        return np.arange(0)

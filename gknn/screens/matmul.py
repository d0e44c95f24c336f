"""The matrix-product screen, for either backend. It needs no compiler.

The bound
---------
Take coordinates from `EuclideanSpace`, centre them, scale them by a power of two and round them to
the working precision, whose unit roundoff is u. Call the results q and x, their width d, and the
true scaled distance D. One product of width d + 1 gives the score

    s = (1 - g) |x|² - 2 q·x,    g = 2 (d + 16) u.

In any order of summation, with or without FMA, it errs by at most (d + 1) u (2|q||x| + |x|²),
to first order. Rounding the coordinates moves D² by at most 4u (|q|² + |x|²), and |x|² is itself
off by (d + 1) u of its size at most, in float64; for float32 scores it is summed in float64, and
for float64 ones g is twice as large. So s + |q|² is within g (|q|² + |x|²) of D² - g|x|², and
L = s + (1 - g) |q|² obeys

    L <= D² <= L + 2g (|q|² + |x|²).

As |x|² <= 2|q|² + 2D², it follows that D² <= (L + 6g|q|²) / (1 - 4g), whichever row it is.
So any k scores bound the k-th distance from above, and a row whose L passes that bound is out.
Values that underflow add less than `TINY` to any of this. Those too large to square are never
scored: such a row is on every shortlist, and such a query is handed on.
"""

from math import frexp, ldexp
from typing import ClassVar

import numpy as np

from gknn.backends import Array, Budget, to_host
from gknn.core import formulas, sampling
from gknn.core.points import Points
from gknn.core.topk import Neighbors, rank
from gknn.screens.base import Job, Screen, Work
from gknn.screens.space import EuclideanSpace, inflated
from gknn.threads import slices

TINY = 2.0**-90
HUGE = 2.0**100  # the largest squared length that is scored
FAR = 2.0**120  # the score of padding, beyond that of any row
GROUP = 16  # scores are first looked at through the least of each group of so many


def frame(space: EuclideanSpace, budget: Budget, size: float = 1.0) -> tuple[Array, float]:
    """Return a centre for the rows, and a power of two that brings most to within `size`."""
    count = max(3, min(63, budget.tile_values // space.width))
    sample = to_host(space.rows(space.xp.asarray(sampling.indices(len(space.points), count))))
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    sizes = np.sort(np.abs(sample - centre).max(axis=1))
    typical = sizes[len(sizes) * 3 // 4] or sizes[-1]
    return space.xp.asarray(centre), ldexp(size, min(400, -frexp(typical)[1]))


def bar_of(kth: Array, squares: Array, reach: Array, g: float, margin: float) -> Array:
    """Return the highest score that may matter, given a query's k-th score, |q|² and `reach`.

    It is elementwise, and compiled kernels call it too.
    """
    offsets = squares * (1 - g) - TINY  # a score and its offset add up to L
    upper = np.maximum(kth + offsets + 6 * g * squares + 3 * TINY, 0.0) / (1 - 4 * g)
    radii = np.minimum(reach, inflated(np.sqrt(upper), margin))
    return np.minimum(radii * radii * (1 + 2.0**-48) - offsets, FAR / 2)


class Matmul64(Screen):
    """Scores in float64: for the GPU, where float32 products may be TF32, and for hard data."""

    name = "matmul"
    dtype: ClassVar[type] = np.float64
    roundoff = 2.0**-52

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        xp = self.xp = budget.backend.xp
        self.space = space = EuclideanSpace(points)
        self.g = self.error_share(space.width)
        self.centre, self.scale = frame(space, budget)
        self.table = xp.zeros((-(-len(points) // GROUP) * GROUP, space.width + 1), self.dtype)
        self.table[:, -1] = FAR
        self.unscored = xp.empty(len(points), bool)
        for piece in budget.tiles(len(points), space.width):
            self.table[piece, :-1], squares, huge = self._round(space.rows(piece))
            self.table[piece, -1] = xp.where(huge, FAR, squares * (1 - self.g))
            self.unscored[piece] = huge
        self.unscored = xp.flatnonzero(self.unscored)

    @classmethod
    def error_share(cls, width: int) -> float:
        """Return the bound's g."""
        return 2 * (width + 16) * cls.roundoff

    @classmethod
    def serves(cls, job: Job) -> bool:
        metric = job.points.metric
        if job.extreme and metric.formula is formulas.INNER_PRODUCT:
            return False
        return metric.is_dot_product and job.points.n_features * cls.roundoff < 2.0**-6

    @classmethod
    def work(cls, job: Job) -> Work:
        n, d, m = len(job.points), job.points.n_features, job.n_queries
        if not job.on_cpu:
            return Work({"GPU matmul value": n * d}, {"GPU matmul product": n * (d + 100)})
        n_words = n * d * np.dtype(cls.dtype).itemsize / 4
        query = {
            "matmul call": 1 / m,
            "matmul read": n_words / m,
            "matmul product": n_words / job.budget.threads,
            "matmul pair": n,
            "matmul neighbour": job.k,
            "matmul neighbour value": job.k * d,
        }
        return Work({"matmul build": 1, "matmul value": n * (d + 4)}, query)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return (n_features + 2) * np.dtype(cls.dtype).itemsize + 32

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        xp, n = self.xp, len(self.points)
        k, handed_on = found.k, xp.empty(len(queries), bool)
        n_scores = min(budget.fitting(16), 32 * budget.backend.tile_values)
        capacity = min(n, max(2048, 8 * k))  # the longest shortlist
        most = min(n_scores / max(capacity, self.space.width), 2e10 / n / self.space.width + 64)
        for batch in slices(len(queries), most):
            some = queries[batch]
            owners, indices, handed_on[batch] = self._shortlist(
                some, k, limits[batch], n_scores, capacity
            )
            found.put(batch, rank(some, self.points, owners, indices, k, budget))
        return xp.flatnonzero(handed_on)

    def _round(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return rows in the working precision, their squared lengths, and which are too long."""
        with np.errstate(over="ignore", under="ignore"):
            coordinates -= self.centre
            coordinates *= self.scale
            squares = self.xp.einsum("ij,ij->i", coordinates, coordinates)
            huge = squares > HUGE
            coordinates[huge] = 0
            return coordinates.astype(self.dtype), self.xp.where(huge, 0.0, squares), huge

    def _shortlist(
        self, queries: Points, k: int, limits: Array, n_scores: float, capacity: int
    ) -> tuple[Array, Array, Array]:
        """Return the surviving pairs, and for which queries there were more than `capacity`."""
        xp, m, n, g = self.xp, len(queries), len(self.points), self.g
        rounded, squares, handed_on = self._round(self.space.queries(queries))
        factors = xp.concatenate([rounded * -2, xp.ones((m, 1), self.dtype)], axis=1).T
        reach, margin = self.space.reach(queries, limits), self.space.margin * self.scale
        group = GROUP if n >= 4 * GROUP * k else 4 if n >= 16 * k else 1
        lowest = xp.full((m, k), np.inf, self.dtype)
        owners, indices, scores = xp.arange(0), xp.arange(0), xp.zeros(0, self.dtype)

        for tile in slices(len(self.table), n_scores / m, GROUP):
            table = (self.table[tile] @ factors).reshape(group, -1, m)
            least = table.min(axis=0)  # (n_groups, m)
            lowest = xp.partition(xp.concatenate([lowest, least.T], axis=1), k - 1, axis=1)[:, :k]
            with np.errstate(over="ignore"):
                bars = bar_of(lowest[:, -1], squares, reach * self.scale, g, margin)
            bars = xp.where(handed_on, -np.inf, bars)

            hits = xp.flatnonzero(least <= bars)
            if len(hits) > capacity:  # each holds a row, so these queries need not be looked into
                handed_on = handed_on | (xp.bincount(hits % m, minlength=m) > capacity)
                hits = hits[~handed_on[hits % m]]
            members = table.reshape(group, -1)[:, hits]
            member, hit = xp.nonzero(members <= bars[hits % m])
            kept = scores <= bars[owners]
            owners = xp.concatenate([owners[kept], hits[hit] % m])
            indices = xp.concatenate(
                [indices[kept], tile.start + member * len(least) + hits[hit] // m]
            )
            scores = xp.concatenate([scores[kept], members[member, hit]])
            if len(owners) > capacity:
                handed_on = handed_on | (xp.bincount(owners, minlength=m) > capacity)

        if len(self.unscored) > capacity:
            return xp.arange(0), xp.arange(0), xp.ones(m, bool)
        always = (xp.flatnonzero(~handed_on)[:, None] * n + self.unscored).ravel()
        pairs = xp.sort(xp.concatenate([(owners * n + indices)[~handed_on[owners]], always]))
        return pairs // n, pairs % n, handed_on


class Matmul32(Matmul64):
    """Scores in float32, at twice the speed."""

    dtype = np.float32
    roundoff = 2.0**-24 * (1 + 2.0**-4)

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.on_cpu and super().serves(job)

"""The matrix-product screen, for either backend. It needs no compiler.

The bound
---------
Take coordinates from `Space`, centre them, scale them by a power of two and round them to the
working precision, whose unit roundoff is u. Call the results q and x, their width d, and the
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

from gknn.backends import Array, to_host
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found, rank
from gknn.screens.base import Job, Resources, Screen, Work
from gknn.screens.space import Space, padded
from gknn.threads import slices

TINY = 2.0**-90
HUGE = 2.0**100  # the largest squared length that is scored
FAR = 2.0**120  # the score of padding, beyond that of any row
GROUP = 16  # scores are first looked at through the least of each group of so many


def frame(space: Space, room: int, size: float = 1.0) -> tuple[Array, float]:
    """Return a centre for the rows, and a power of two that brings most to within `size`."""
    stride = -(-len(space.points) // max(3, min(63, room // (8 * space.width))))
    sample = to_host(space.rows(slice(None, None, stride)))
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
    radii = np.minimum(reach, padded(np.sqrt(upper), margin))
    return np.minimum(radii * radii * (1 + 2.0**-48) - offsets, FAR / 2)


class Matmul64(Screen):
    """Scores in float64: for the GPU, where float32 products may be TF32, and for hard data."""

    name = "matmul"
    dtype: ClassVar[type] = np.float64
    roundoff = 2.0**-52

    def __init__(self, points: Points, resources: Resources) -> None:
        super().__init__(points, resources)
        xp = self.xp = resources.backend.xp
        self.space = space = Space(points)
        self.g = self.error_share(space.width)
        self.centre, self.scale = frame(space, resources.tile_bytes)
        self.table = xp.zeros((-(-len(points) // GROUP) * GROUP, space.width + 1), self.dtype)
        self.table[:, -1] = FAR
        self.unscored = xp.empty(len(points), bool)
        for piece in slices(len(points), resources.tile_bytes / (8 * space.width)):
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
        if job.delicate and metric.formula is formulas.INNER_PRODUCT:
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
            "matmul product": n_words / job.resources.threads,
            "matmul pair": n,
            "matmul neighbour": job.k,
            "matmul neighbour value": job.k * d,
        }
        return Work({"matmul build": 1, "matmul value": n * (d + 4)}, query)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return (n_features + 2) * np.dtype(cls.dtype).itemsize + 32

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        xp, n = self.xp, len(self.points)
        k, handed_on = found.k, []
        n_scores = min(resources.memory // 128, 4 * resources.backend.tile_bytes)
        room = min(n, max(2048, 8 * k))  # the longest shortlist
        most = min(n_scores / max(room, self.space.width), 2e10 / n / self.space.width + 64)
        for batch in slices(len(queries), most):
            some = queries[batch]
            owners, rows, loose = self._shortlist(some, k, limits[batch], n_scores, room)
            found.put(batch, rank(some, self.points, owners, rows, k, resources.tile_bytes))
            handed_on.append(xp.flatnonzero(loose) + batch.start)
        return xp.concatenate(handed_on)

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
        self, queries: Points, k: int, limits: Array, n_scores: int, room: int
    ) -> tuple[Array, Array, Array]:
        """Return the surviving pairs, and for which queries there were more than `room`."""
        xp, m, n, g = self.xp, len(queries), len(self.points), self.g
        rounded, squares, loose = self._round(self.space.queries(queries))
        factors = xp.concatenate([rounded * -2, xp.ones((m, 1), self.dtype)], axis=1).T
        reach, margin = self.space.reach(queries, limits), self.space.margin * self.scale
        group = GROUP if n >= 4 * GROUP * k else 4 if n >= 16 * k else 1
        lowest = xp.full((m, k), np.inf, self.dtype)
        owners, rows, scores = xp.arange(0), xp.arange(0), xp.zeros(0, self.dtype)

        for tile in slices(len(self.table), n_scores / m, GROUP):
            table = (self.table[tile] @ factors).reshape(group, -1, m)
            least = table.min(axis=0)  # (n_groups, m)
            lowest = xp.partition(xp.concatenate([lowest, least.T], axis=1), k - 1, axis=1)[:, :k]
            with np.errstate(over="ignore"):
                bars = bar_of(lowest[:, -1], squares, reach * self.scale, g, margin)
            bars = xp.where(loose, -np.inf, bars)

            hits = xp.flatnonzero(least <= bars)
            if len(hits) > room:  # each holds a row, so these queries need not be looked into
                loose = loose | (xp.bincount(hits % m, minlength=m) > room)
                hits = hits[~loose[hits % m]]
            members = table.reshape(group, -1)[:, hits]
            member, hit = xp.nonzero(members <= bars[hits % m])
            kept = scores <= bars[owners]
            owners = xp.concatenate([owners[kept], hits[hit] % m])
            rows = xp.concatenate([rows[kept], tile.start + member * len(least) + hits[hit] // m])
            scores = xp.concatenate([scores[kept], members[member, hit]])
            if len(owners) > room:
                loose = loose | (xp.bincount(owners, minlength=m) > room)

        if len(self.unscored) > room:
            return xp.arange(0), xp.arange(0), xp.ones(m, bool)
        always = (xp.flatnonzero(~loose)[:, None] * n + self.unscored).ravel()
        pairs = xp.sort(xp.concatenate([(owners * n + rows)[~loose[owners]], always]))
        return pairs // n, pairs % n, loose


class Matmul32(Matmul64):
    """Scores in float32, at twice the speed."""

    dtype = np.float32
    roundoff = 2.0**-24 * (1 + 2.0**-4)

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.on_cpu and super().serves(job)

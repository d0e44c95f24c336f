"""Rows and queries in fp16, as the tensor cores read them."""

from math import gcd, sqrt
from typing import NamedTuple

import numpy as np

from gknn.backends import Array, Budget
from gknn.core.points import Points
from gknn.screens.cuda.kernels import CHUNK, FAR, THREADS, TILE, warp_each
from gknn.screens.cuda.scans import FusedKernels
from gknn.screens.matmul import frame
from gknn.screens.space import EuclideanSpace

TYPICAL = 8.0  # fp16 then holds coordinates from 2^-17 to 2^13 times a typical row's largest
GOLDEN = (sqrt(5) - 1) / 2


def round_up(n: int, multiple: int) -> int:
    """Round `n` up to a `multiple`."""
    return -(-n // multiple) * multiple


class Rounded(NamedTuple):
    """Vectors after centring, scaling and rounding."""

    halves: Array  # laid out as common.cuh describes, and padded with zeros
    squares: Array  # the squared length of each
    errors: Array  # how far the rounding moved each; infinite if fp16 cannot hold it


def scattering_step(n: int) -> int:
    """Return a step near n over the golden ratio, for a table whose place i holds `i * step % n`.

    The first places are then an even sample of all the rows, however those were sorted.
    """
    return next(step for step in range(int(n * GOLDEN), n + 1) if gcd(step, n) == 1)


class Table:
    """The rows, scattered, and the constants of the bound in `fused`."""

    def __init__(
        self,
        points: Points,
        kernels: FusedKernels,
        budget: Budget,
        fixed: tuple[Array, float] | None = None,
    ) -> None:
        """Round `points`, about a `fixed` centre and scale if they are given."""
        xp, n = kernels.xp, len(points)
        self.kernels, self.space = kernels, EuclideanSpace(points)
        width = self.space.width
        self.n_rows, self.n_tiles = n, round_up(n, TILE) // TILE
        self.n_chunks = round_up(width, CHUNK) // CHUNK
        self.step = scattering_step(n)
        self.centre, self.scale = fixed or frame(self.space, budget, TYPICAL)
        # Where the values are the coordinates, the kernel reads them as they are.
        self._is_plain = self.space.divisors is None and self.space.lifts is None

        rows, back = self._blank(n), pow(self.step, -1, n)
        for piece in [slice(0, n)] if self._is_plain else budget.tiles(n, width):
            values = points.values[piece] if self._is_plain else self.space.rows(piece)
            self._encode(values, rows, piece.start, back)
        self.halves, unscored = rows.halves, xp.isinf(rows.errors)
        self.biases = xp.full(self.n_tiles * TILE, -FAR, np.float32)
        self.biases[:n] = xp.where(unscored, FAR, rows.squares * -0.5)

        self.g = (self.n_chunks * CHUNK + 1) * 2.0**-22
        self.phi = sqrt(width) / 8
        sizes = xp.sqrt(rows.squares) + self.phi
        self.rho = float(xp.where(unscored, 0.0, rows.errors / sizes).max()) + 2.0**-30
        self.largest = float(sizes.max())

    def round(self, queries: Points) -> Rounded:
        """Return `queries` in the same coordinates as the rows."""
        rounded = self._blank(len(queries))
        values = queries.values if self._is_plain else self.space.queries(queries)
        self._encode(values, rounded, 0, 1)
        return rounded

    def _blank(self, n: int) -> Rounded:
        xp = self.kernels.xp
        halves = xp.zeros(round_up(n, TILE) * self.n_chunks * CHUNK, np.uint16)
        return Rounded(halves, xp.empty(n), xp.empty(n))

    def _encode(self, values: Array, into: Rounded, first: int, step: int) -> None:
        self.kernels.launch(
            "encode",
            warp_each(len(values)),
            THREADS,
            values=self.kernels.xp.ascontiguousarray(values),
            itemsize=values.itemsize,
            n_vectors=len(values),
            width=self.space.width,
            centre=self.centre,
            scale=self.scale,
            first=first,
            step=step,
            n_places=len(into.squares),
            n_chunks=self.n_chunks,
            table=into.halves,
            squares=into.squares,
            errors=into.errors,
        )

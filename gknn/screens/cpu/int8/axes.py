"""Projects rows onto their leading principal axes, where few axes hold most of every distance.

The bound
---------
An orthogonal projection brings no two points farther apart, so a lower bound between projections
is one between rows. The axes V are orthonormal in float64, then rounded to float32. Each of the p
float32 products of a centred row x with an axis errs by at most (d + 3) 2^-24 |x|, to first order,
in any order of summation and counting the rounding of both. So a projection is within
slip * |x| of the true one, with slip = sqrt(p) (d + 8) 2^-23. As |x| <= |q| + D,

    computed distance between projections  <=  D (1 + slip) + 2 slip |q|.

Rows are scaled by a power of two first, and `UNDERFLOW` covers what is then too small for float32.
"""

from math import frexp, ldexp, sqrt
from typing import NamedTuple

import numpy as np

from gknn.core import sampling
from gknn.screens.cpu.basics import aligned, dot
from gknn.screens.cpu.native.language import kernel
from gknn.screens.cpu.native.types import F32_2D, F32_3D, F64_1D, F64_2D, Vector
from gknn.screens.cpu.panels import GROUP, multiply, panel_columns
from gknn.screens.cpu.rows import Rows, read_row
from gknn.screens.space import EuclideanSpace
from gknn.threads import run, slices

UNDERFLOW = 2.0**-100
MOST_AXES = 160
SAMPLE, PROBES = 1024, 64
TAIL_SHARE = 0.3  # of the squared distance between sampled neighbours, that may be left out
BATCH = 4 * GROUP  # rows that are centred at once


class Projection(NamedTuple):
    """Projected rows, in units of 1 / `Axes.scale`."""

    heads: F32_2D  # (n, p) float32
    tails: F64_1D  # (n,) about the squared length of what was left out
    lengths: F64_1D  # (n,) of the centred rows; infinite if they are too long for float32


class Axes:
    """A centre, a scale and (width, p) directions."""

    def __init__(
        self, directions: Vector, centre: Vector | None = None, scale: float = 1.0
    ) -> None:
        (width, self.p), across = directions.shape, panel_columns()
        self.centre, self.scale = np.zeros(width) if centre is None else centre, scale
        self.slip = sqrt(self.p) * (width + 8) * 2.0**-23
        self.panels = aligned((-(-self.p // across), width, across), np.float32)
        padded = np.pad(directions, ((0, 0), (0, -self.p % across)))
        self.panels[:] = padded.reshape(width, -1, across).swapaxes(0, 1)

    def project(self, source: Rows, threads: int) -> Projection:
        n, (_, width, across) = len(source.raw), self.panels.shape
        out = Projection(np.empty((n, self.p), np.float32), np.empty(n), np.empty(n))

        def project(some: slice) -> None:
            floats = np.zeros((BATCH, width), np.float32), np.empty((GROUP, across), np.float32)
            axes = self.centre, self.scale, self.panels
            _project(*axes, source, some.start, some.stop, *floats, out)

        run(project, slices(n, (1 << 25) / self.panels.size, BATCH), threads)
        return out


def find_axes(space: EuclideanSpace, threads: int) -> Axes | None:
    """Return the fewest axes that tell near rows from far in a sample; None if it takes many."""
    n, most = len(space.points), min(MOST_AXES, space.width // 3)
    if n < SAMPLE:
        return None
    picks = sampling.indices(n, SAMPLE)[sampling.fractions(SAMPLE).argsort()]  # in any order
    probes = space.rows(picks[:PROBES])
    centre = probes.mean(axis=0)
    scale = ldexp(1.0, min(400, -frexp(np.abs(probes - centre).max())[1]))
    probes = (probes - centre) * scale
    # A quick look first: rows that spread over many directions are nearly at right angles.
    products = np.einsum("ik,jk->ij", probes[: PROBES // 2], probes[PROBES // 2 :])
    squares = (probes**2).sum(axis=1)
    if np.mean(products**2) * 2 * most <= np.mean(squares) ** 2 * 3:
        return None
    others = space.rows(picks[PROBES:])
    others -= centre
    if max(others.max(), -others.min()) * scale > 2.0**10:
        return None
    others *= scale

    def times(a: Vector, b: Vector) -> Vector:
        return Axes(b).project(Rows.of(a), threads).heads

    sample = others.astype(np.float32)
    basis = np.array(times(sample.T, times(sample, sample[:most].T)).T, np.float64, order="C")
    _orthonormalise(basis)
    scores = np.einsum("ij,ij->i", sample, sample)[:, None] - 2 * times(sample, probes.T)
    gaps = probes - others[scores.argmin(axis=0)]
    whole = (gaps**2).sum(axis=1)
    kept = np.cumsum(times(gaps, basis.T) ** 2, axis=1) / (whole[:, None] + UNDERFLOW)
    enough = np.flatnonzero(np.median(kept, axis=0) >= 1 - TAIL_SHARE)
    if not len(enough):
        return None
    axes = Axes(basis[: (enough[0] * 3 // 2 + 8) // 4 * 4].T, centre, scale)
    return axes if 1e4 * axes.slip**2 * np.median(squares) < np.median(whole) else None


@kernel
def _orthonormalise(rows: F64_2D) -> None:
    """Gram-Schmidt, twice over. A row that the second pass shortens is noise: it is zeroed."""
    for i in range(len(rows)):
        row = rows[i]
        for least in (1e-200, 0.25):
            for e in range(i):
                earlier = rows[e]
                along = dot(row, earlier)
                for j in range(len(row)):
                    row[j] -= along * earlier[j]
            square = dot(row, row)
            factor = 1 / np.sqrt(square) if square > least else 0.0
            for j in range(len(row)):
                row[j] *= factor


@kernel
def _project(
    centre: F64_1D,
    scale: float,
    panels: F32_3D,
    source: Rows,
    first: int,
    last: int,
    centred: F32_2D,
    products: F32_2D,
    out: Projection,
) -> None:
    across = products.shape[1]
    for start in range(first, last, BATCH):
        count = min(BATCH, last - start)
        for i in range(count):
            square, _ = read_row(source, start + i, centre, scale, centred[i])
            if square > 2.0**100:
                centred[i], square = 0, np.inf
            out.tails[start + i], out.lengths[start + i] = square, np.sqrt(square)
        for panel in range(len(panels)):
            for group in range(0, count, GROUP):
                multiply(centred[group:], len(centre), panels[panel], products)
                for i in range(min(GROUP, count - group)):
                    head = out.heads[start + group + i, panel * across : (panel + 1) * across]
                    for j in range(len(head)):
                        head[j] = products[i, j]
        for i in range(start, start + count):
            out.tails[i] = max(out.tails[i] - dot(out.heads[i], out.heads[i]), 0.0)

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

from gknn.screens.base import Resources
from gknn.screens.cpu.cells import Source, read_row
from gknn.screens.cpu.jit import kernel, plus
from gknn.screens.space import Space
from gknn.threads import run, slices

Vector = np.ndarray
UNDERFLOW = 2.0**-100
MOST_AXES = 160
SAMPLE, PROBES = 1024, 64
TAIL_SHARE = 0.3  # of the squared distance between sampled neighbours, that may be left out


class Projection(NamedTuple):
    """Projected rows, in units of 1 / `Axes.scale`."""

    heads: Vector  # (n, p) float32
    tails: Vector  # (n,) about the squared length of what was left out
    lengths: Vector  # (n,) of the centred rows; infinite if they are too long for float32


class Axes(NamedTuple):
    """A centre and orthonormal directions."""

    centre: Vector
    scale: float
    directions: Vector  # (width, p) float32

    @property
    def slip(self) -> float:
        width, p = self.directions.shape
        return sqrt(p) * (width + 8) * 2.0**-23

    def project(self, source: Source, resources: Resources) -> Projection:
        n, (width, p) = len(source.values), self.directions.shape
        heads, squares = np.empty((n, p), np.float32), np.empty(n)
        chunks = slices(n, min(resources.memory / 4, 1 << 24) / (4 * width))
        centred = np.empty((chunks[0].stop, width), np.float32)
        for chunk in chunks:

            def centre(some: slice, first: int = chunk.start) -> None:
                out = centred[some], squares[first:][some]
                _centre(source, first + some.start, self.centre, self.scale, np.empty(width), *out)

            size = chunk.stop - chunk.start
            run(centre, slices(size, (1 << 19) / width), resources.threads)
            np.matmul(centred[:size], self.directions, out=heads[chunk])
        tails = np.maximum(squares - np.einsum("ij,ij->i", heads, heads), 0)
        return Projection(heads, tails, np.sqrt(squares))


def find_axes(space: Space) -> Axes | None:
    """Return the fewest axes that tell near rows from far in a sample; None if it takes many."""
    n, most = len(space.points), min(MOST_AXES, space.width // 3)
    picks = np.random.default_rng(0).permutation(np.arange(0, n, max(1, n // 4099)))[:SAMPLE]
    if len(picks) < SAMPLE:
        return None
    probes = space.rows(picks[:PROBES])
    centre = probes.mean(axis=0)
    scale = ldexp(1.0, min(400, -frexp(np.abs(probes - centre).max())[1]))
    probes = (probes - centre) * scale
    # A quick look first: rows that spread over many directions are nearly at right angles.
    cosines = np.einsum("ik,jk->ij", probes[: PROBES // 2], probes[PROBES // 2 :])
    if np.mean(cosines**2) * 2 * most <= np.mean((probes**2).sum(axis=1)) ** 2 * 3:
        return None

    sample = (space.rows(picks) - centre) * scale
    if np.abs(sample).max() > 2.0**20:
        return None
    sample = sample.astype(np.float32)
    probes, others = sample[:PROBES], sample[PROBES:]
    basis = np.linalg.qr((others.T @ (others @ others[:most].T)).astype(np.float64))[0]
    spread = others @ basis.astype(np.float32)
    basis = basis @ np.linalg.eigh((spread.T @ spread).astype(np.float64))[1][:, ::-1]

    nearest = np.argmin((others**2).sum(axis=1) - 2 * probes @ others.T, axis=1)
    gaps = (probes - others[nearest]).astype(np.float64)
    whole = (gaps**2).sum(axis=1)
    kept = np.cumsum((gaps @ basis) ** 2, axis=1) / (whole[:, None] + UNDERFLOW)
    enough = np.flatnonzero(np.median(kept, axis=0) >= 1 - TAIL_SHARE)
    if not len(enough):
        return None
    p = min(most, (enough[0] * 3 // 2 + 8) // 4 * 4)
    axes = Axes(centre, scale, np.ascontiguousarray(basis[:, :p], np.float32))
    blur = axes.slip**2 * np.median((probes**2).sum(axis=1))
    return axes if 1e4 * blur < np.median(whole) else None


@kernel
def _centre(
    source: Source,
    first: int,
    centre: Vector,
    scale: float,
    point: Vector,
    centred: Vector,
    squares: Vector,
) -> None:
    for i in range(len(centred)):
        read_row(source, first + i, point)
        out, total = centred[i], 0.0
        for j in range(len(point)):
            out[j] = value = (point[j] - centre[j]) * scale
            total = plus(total, value * value)
        squares[i] = total if total < 2.0**100 else np.inf
        for j in range(0 if total < 2.0**100 else len(point)):
            out[j] = 0.0

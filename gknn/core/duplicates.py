"""Finds rows that are copies of many earlier ones.

Ties go to the lower row, so a row with k earlier copies is among nobody's k nearest. Leaving such
rows out keeps shortlists short. A copy that goes unnoticed here costs only time.
"""

from typing import NamedTuple

import numpy as np

from gknn.backends import Array, Budget, namespace, widen
from gknn.core import sampling

SAMPLE = 512


class Copies(NamedTuple):
    """Numbers of copies of a row."""

    common: float  # a twentieth of the rows have as many or more
    mean: float


def count_copies(values: Array, budget: Budget) -> Copies:
    """Estimate, from a sample, how many copies the rows have."""
    xp, n = namespace(values), len(values)
    picks = xp.asarray(sampling.indices(n, SAMPLE))
    tiles = budget.tiles(len(picks), values.shape[1])
    marks = xp.sort(xp.concatenate([_fingerprints(values[picks[t]], budget) for t in tiles]))
    others = xp.searchsorted(marks, marks, side="right") - xp.searchsorted(marks, marks) - 1
    common = xp.sort(others)[-max(1, len(picks) // 20)]
    return Copies(float(common) * n / len(picks), float(others.mean()) * n / len(picks))


def earlier_copies(values: Array, budget: Budget) -> Array:
    """Return, for each row, a lower bound on the number of rows before it that equal it."""
    xp, n = namespace(values), len(values)
    low_bits = (1 << n.bit_length()) - 1  # a key is a hash above these, and a row's number in them
    hashes = _fingerprints(values, budget).view(np.int64) * 0x5851F42D4C957F2D
    order = xp.sort(hashes & ~low_bits | xp.arange(n)) & low_bits
    bits, is_new = values.view(f"u{values.itemsize}"), xp.arange(n) == 0
    for piece in budget.tiles(n - 1, values.shape[1]):
        rows = bits.take(order[piece.start : piece.stop + 1], axis=0)
        is_new[1:][piece][xp.flatnonzero(rows[1:] != rows[:-1]) // values.shape[1]] = True
    copies = xp.empty(n, np.int64)
    copies[order] = xp.arange(n) - xp.flatnonzero(is_new)[xp.cumsum(is_new) - 1]
    return copies


def _fingerprints(values: Array, budget: Budget) -> Array:
    xp, d = namespace(values), values.shape[1]
    weights = xp.asarray(1 + sampling.fractions(d))
    pieces = budget.tiles(len(values), d)
    return xp.concatenate([xp.einsum("ij,j->i", widen(values[p]), weights) for p in pieces])

"""The point that is subtracted from rows before their columns are scaled or mixed.

Subtracting the first row keeps a shared offset from using up the digits. But if that row is far
out, as a fill value is, it would round away the differences among the others. In such a column
nothing is subtracted. The choice rests on counts, so it is the same however the rows were grouped.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from gknn.backends import Array, move, namespace, to_host, widen
from gknn.core.layout import pieces
from gknn.core.scaling import OverBlocks

SMALL, TINY = 2.0**-12, 2.0**-40  # of the first row's value


class Origin(NamedTuple):
    """The first row, and for each column how many values other than 0 are any, small and tiny."""

    first: np.ndarray
    counts: np.ndarray  # (3, n_features)

    @classmethod
    def of(cls, first: np.ndarray, over_blocks: OverBlocks) -> "Origin":
        return cls(first, np.zeros((3, len(first)), np.int64)).including(over_blocks)

    def including(self, over_blocks: OverBlocks) -> "Origin":
        """Return the origin for the rows so far and these."""
        counts: Iterable[np.ndarray] = over_blocks(partial(_count, first=self.first))
        return self._replace(counts=sum(counts, self.counts))

    @property
    def point(self) -> np.ndarray:
        n_values, n_small, n_tiny = self.counts
        return np.where((64 * n_small > n_values) | (n_tiny > 0), 0.0, self.first)


def _count(rows: Array, first: np.ndarray) -> np.ndarray:
    xp, counts = namespace(rows), np.zeros((3, len(first)), np.int64)
    ceilings = [np.inf, *(move(np.abs(first) * share, xp) for share in (SMALL, TINY))]
    for piece in pieces(rows):
        sizes = xp.abs(widen(rows[piece]))
        counts += [to_host(((sizes > 0) & (sizes < most)).sum(axis=0)) for most in ceilings]
    return counts

"""Answers a few queries at a time, again and again, with arrays that are made once."""

from collections.abc import Callable

import numpy as np

from gknn.backends import Array
from gknn.core.checks import ORDINARY
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.cpu.basics import NONE
from gknn.screens.cpu.native.language import kernel
from gknn.screens.cpu.native.types import F64_1D, F64_2D
from gknn.screens.cpu.rows import Queries, divide, length_of, scratch_for

SMALLEST, LARGEST = ORDINARY

# Fills `Neighbors` for whatever the queries now hold, and tells whether it answered them all.
Answer = Callable[[Neighbors], bool]


class Shortcut:
    """Only one thread may use it at a time."""

    def __init__(
        self, points: Points, m: int, k: int, prepare: Callable[[Queries], Answer]
    ) -> None:
        lengths = np.empty(m) if points.metric.unit else NONE
        self._queries = Queries(np.zeros((m, points.n_features)), lengths)
        self._scratch = scratch_for(points.n_features)
        self._shape, self._answer = (m, k), prepare(self._queries)

    def __call__(self, Q: Array) -> Neighbors | None:
        """Return the neighbours of `Q`, or None if they need the whole of a search's care."""
        values, lengths = self._queries
        values[...] = Q
        found = Neighbors(np.empty(self._shape), np.empty(self._shape, np.int64))
        return found if _admit(values, lengths, self._scratch) and self._answer(found) else None


@kernel
def _admit(values: F64_2D, lengths: F64_1D, scratch: F64_2D) -> int:
    """Tell whether all values are ordinary, and do what `Queries.of` does to them."""
    n_odd = 0
    for q in range(len(values)):
        for value in values[q]:
            n_odd += not (value == 0 or SMALLEST <= abs(value) <= LARGEST)
    for q in range(len(lengths)):
        lengths[q] = length = length_of(values[q], scratch)
        divide(values[q], length if length > 0 else 1.0, values[q])
    return n_odd == 0

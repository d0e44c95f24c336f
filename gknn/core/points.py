"""Rows made ready for a metric, and the distances between them: the definition."""

from dataclasses import dataclass
from functools import cached_property
from operator import sub
from typing import Any, Self

import numpy as np

from gknn.backends import Array, move, namespace, widen
from gknn.backends.elementwise import elementwise
from gknn.core import formulas, sampling
from gknn.core.layout import by_pieces, pieces, values_per_row
from gknn.core.measure import measure, or_one
from gknn.core.metrics import Metric

PIECE_VALUES = 1 << 14  # few enough for the least memory limit


@dataclass
class Points:
    """Checked rows on a backend, in the metric's coordinates but not yet of unit length."""

    values: Array  # (n, n_features), in any real dtype
    metric: Metric
    extreme: bool = False  # see `Metric.is_extreme`
    known_lengths: Array | None = None

    @classmethod
    def of(cls, rows: Array, metric: Metric, extreme: bool) -> Self:
        """Put `rows` into the coordinates of `metric`."""
        if (embed := metric.embed) is None:
            return cls(rows, metric, extreme)
        origin = 0.0 if metric.origin is None else move(metric.origin.point, namespace(rows))

        def embedded(some: Array) -> Array:
            return embed(elementwise(sub, some, origin))

        return cls(by_pieces(embedded, rows, PIECE_VALUES), metric, extreme)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, which: Any) -> Self:
        lengths = None if self.known_lengths is None else self.known_lengths[which]
        return type(self)(self.values[which], self.metric, self.extreme, lengths)

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def values_per_row(self) -> int:
        """How many values a row takes up."""
        return values_per_row(self.values)

    @property
    def lengths(self) -> Array:
        """The Euclidean length of each row."""
        if self.known_lengths is None:
            self.known_lengths = self._find_lengths()
        return self.known_lengths

    @property
    def divisors(self) -> Array:
        """What brings each row to unit length; 1 for a row of zeros."""
        return elementwise(or_one, self.lengths)

    @cached_property
    def is_binary(self) -> bool:
        """Whether every value of dense host rows is 0 or 1."""
        values = self.values
        if not set(values[0, :8].tolist()) <= {0, 1}:  # which settles it at once for most rows
            return False
        if values.dtype == np.uint8:
            return all(values[piece].max() <= 1 for piece in pieces(values, 1 << 20))
        return all(((values[piece] == 0) | (values[piece] == 1)).all() for piece in pieces(values))

    @cached_property
    def spreads(self) -> np.ndarray:
        """The standard deviations of a sample of host rows along its principal axes, falling."""
        sample = widen(self.values[sampling.indices(len(self), 512)])
        sample -= sample.mean(axis=0)
        variances = np.linalg.eigvalsh(np.einsum("ij,ik->jk", sample, sample / len(sample)))
        return np.sqrt(np.abs(variances[::-1]))

    def columns(self, which: Any) -> Array:
        """Return the float64 coordinates of the rows `which`, with features on the first axis."""
        xp = namespace(self.values)
        columns = widen(xp.moveaxis(self.values[which], -1, 0))
        if self.metric.unit:
            columns /= elementwise(or_one, self.lengths[which])
        return columns

    def distances(self, mine: Array, other: "Points", theirs: Array) -> Array:
        """Return the distances from rows `mine` to rows `theirs` of `other`; the two broadcast."""
        if (function := self.metric.function) is None:
            return self._measure(mine, other, theirs)
        pairs = np.broadcast(mine, theirs)
        distances = np.fromiter((function(self._row(i), other._row(j)) for i, j in pairs), float)
        if np.isnan(distances).any():
            raise ValueError("The metric returned NaN or None for a pair of rows.")
        return distances.reshape(pairs.shape)

    def _row(self, i: int) -> Any:
        return widen(self.values[i])

    def _find_lengths(self) -> Array:
        def lengths(rows: Array) -> Array:
            return measure(formulas.EUCLIDEAN, 2.0, rows.T, 0.0, self.extreme)

        return by_pieces(lengths, self.values, PIECE_VALUES)

    def _measure(self, mine: Array, other: "Points", theirs: Array) -> Array:
        metric, extreme = self.metric, self.extreme or other.extreme
        a, b = self.columns(mine), other.columns(theirs)
        distances = measure(metric.formula, metric.p, a, b, extreme)
        if metric.unit:  # a row of zeros has no direction: it is at right angles to all that do
            lone_zero = (self.lengths[mine] == 0) != (other.lengths[theirs] == 0)
            distances = namespace(a).where(lone_zero, 1.0, distances)
        return distances

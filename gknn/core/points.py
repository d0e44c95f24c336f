"""Rows made ready for a metric, and the distances between them: the definition."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gknn.backends import Array, namespace, widen
from gknn.core import formulas
from gknn.core.metrics import Metric
from gknn.threads import slices


def fold(terms: Array, peak: bool = False) -> Array:
    """Sum along the first axis, in place, by adding its back half to its front until one is left.

    Elementwise adds round alike on every backend, which reductions do not.
    With `peak`, take the largest instead.
    """
    xp = namespace(terms)
    combine = xp.maximum if peak else xp.add
    width = len(terms)
    while width > 1:
        half = width // 2
        combine(terms[:half], terms[width - half : width], out=terms[:half])
        width -= half
    return terms[0]


def measure(formula: formulas.Formula, p: float, a: Array, b: Any, delicate: bool) -> Array:
    """Apply `formula` to float64 arrays that broadcast and have features on their first axis.

    With `delicate`, a p-norm whose powers overflow or vanish is worked out on rescaled gaps.
    """
    with np.errstate(over="ignore", under="ignore"):
        totals = [fold(term(a, b, p), formula.peak) for term in formula.terms]
        distances = formula.finish(totals, len(a), p)
        if not (delicate and formula in (formulas.EUCLIDEAN, formulas.MINKOWSKI)):
            return distances
        xp, gaps = namespace(a), a - b
        widest = xp.abs(gaps).max(axis=0)
        rescaled = measure(formula, p, gaps / xp.where(widest > 0, widest, 1.0), 0.0, False)
        spoilt = (totals[0] < 2.0**-940) | xp.isinf(totals[0])
        return xp.where(spoilt, rescaled * widest, distances)


@dataclass
class Points:
    """Checked rows on a backend, in the metric's coordinates but not yet of unit length."""

    values: Array  # (n, n_features), in any real dtype
    metric: Metric
    delicate: bool = False  # see `Metric.is_delicate`
    known_lengths: Array | None = None

    is_dense_formula: ClassVar[bool] = True  # subclasses measure in other ways

    @classmethod
    def of(cls, rows: Array, metric: Metric, delicate: bool) -> "Points":
        """Put `rows` into the coordinates of `metric`."""
        if metric.embed is not None:
            pieces = [metric.embed(widen(rows[piece])) for piece in _pieces(rows)]
            rows = namespace(rows).concatenate(pieces)
        return cls(rows, metric, delicate)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, which: Any) -> "Points":
        lengths = None if self.known_lengths is None else self.known_lengths[which]
        return replace(self, values=self.values[which], known_lengths=lengths)

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def lengths(self) -> Array:
        """The Euclidean length of each row."""
        if self.known_lengths is None:
            lengths = namespace(self.values).empty(len(self))
            for piece in _pieces(self.values):
                columns = widen(self.values[piece].T)
                lengths[piece] = measure(formulas.EUCLIDEAN, 2.0, columns, 0.0, self.delicate)
            self.known_lengths = lengths
        return self.known_lengths

    def columns(self, which: Any) -> Array:
        """Return the float64 coordinates of the rows `which`, with features on the first axis."""
        xp = namespace(self.values)
        columns = widen(xp.moveaxis(self.values[which], -1, 0))
        if self.metric.unit:
            lengths = self.lengths[which]
            columns /= xp.where(lengths > 0, lengths, 1.0)
        return columns

    def distances(self, mine: Array, other: "Points", theirs: Array) -> Array:
        """Return the distances from rows `mine` to rows `theirs` of `other`; the two broadcast."""
        metric, delicate = self.metric, self.delicate or other.delicate
        a, b = self.columns(mine), other.columns(theirs)
        distances = measure(metric.formula, metric.p, a, b, delicate)
        if metric.unit:  # a row of zeros has no direction: it is at right angles to all that do
            lone_zero = (self.lengths[mine] == 0) != (other.lengths[theirs] == 0)
            distances = namespace(a).where(lone_zero, 1.0, distances)
        return distances


def _pieces(rows: Array) -> list[slice]:
    """Cut `rows` into pieces whose float64 copies are small."""
    cells = 1 << (14 if namespace(rows) is np else 20)
    return slices(len(rows), cells / rows.shape[1])

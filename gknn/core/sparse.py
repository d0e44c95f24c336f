"""Distances between sparse rows, over just the columns that either row uses."""

from functools import cached_property
from typing import Any

import numpy as np

from gknn.backends import Array
from gknn.core import formulas
from gknn.core.layout import weighted_slices
from gknn.core.measure import Features, measure, or_one
from gknn.core.points import Points

PIECE = 1 << 16  # the most stored values measured at once, however uneven the rows are


class Runs(Features):
    """Terms laid end to end, pair after pair, as the values of a CSR matrix are.

    A pair's terms are summed in three lanes: the columns that only one row uses, only the other,
    and both. So distances are symmetric, and rows with no column in common are at exactly the
    distance that their own totals give; see `SparsePoints.apart`.
    """

    def __init__(self, pairs: Any, lanes: np.ndarray | int = 0) -> None:
        self.n_pairs, self.count = pairs.shape
        self.owners = np.repeat(np.arange(self.n_pairs), np.diff(pairs.indptr))
        self.bins = self.owners + lanes * self.n_pairs

    def total(self, terms: Array, peak: bool) -> Array:
        if peak:
            peaks = np.zeros(self.n_pairs)
            np.maximum.at(peaks, self.owners, terms)
            return peaks
        mine, theirs, shared = np.bincount(self.bins, terms, 3 * self.n_pairs).reshape(3, -1)
        return np.add(mine + theirs, shared, dtype=np.float64)

    def spread(self, values: Array) -> Array:
        return values[self.owners]


class SparsePoints(Points):
    """Points whose `values` are a float64 CSR matrix."""

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of values that each row stores."""
        return np.diff(self.values.indptr)

    def total_against_zeros(self, term: Any) -> np.ndarray:
        """Return each row's total of `term` against a row of zeros."""
        return self._each_row(formulas.Formula((term,), formulas.total), self.metric.p, False)

    @cached_property
    def own_totals(self) -> list[np.ndarray]:
        """That of each of the metric's terms."""
        return list(map(self.total_against_zeros, self.metric.formula.terms))

    def apart(self, mine: Array, other: "SparsePoints", theirs: Array) -> np.ndarray:
        """Return the `distances` of rows that share no column, without reading their values."""
        if self.metric.unit:
            return np.where((self.lengths[mine] == 0) & (other.lengths[theirs] == 0), 0.0, 1.0)
        formula, totals = self.metric.formula, []
        for term, a, b in zip(formula.terms, self.own_totals, other.own_totals, strict=True):
            combine = np.maximum if term is formulas.widest_gap else np.add
            totals.append(combine(a[mine], b[theirs]))
        return formula.finish(totals, self.n_features, self.metric.p)

    def _find_lengths(self) -> Array:
        return self._each_row(formulas.EUCLIDEAN, 2.0, self.extreme)

    def _each_row(self, formula: formulas.Formula, p: float, extreme: bool) -> np.ndarray:
        pieces = (self.values[piece] for piece in weighted_slices(self.counts + 1, PIECE))
        return np.concatenate([measure(formula, p, r.data, 0.0, extreme, Runs(r)) for r in pieces])

    def _row(self, i: int) -> Any:
        return self.values[i : i + 1]

    def _measure(self, mine: Array, other: Any, theirs: Array) -> Array:
        shape = np.broadcast_shapes(mine.shape, theirs.shape)
        mine, theirs = (np.broadcast_to(rows, shape).ravel() for rows in (mine, theirs))
        distances = np.empty(len(mine))
        for piece in weighted_slices(self.counts[mine] + other.counts[theirs] + 1, PIECE):
            distances[piece] = self._measure_pairs(mine[piece], other, theirs[piece])
        return distances.reshape(shape)

    def _measure_pairs(self, mine: Array, other: "SparsePoints", theirs: Array) -> Array:
        metric, extreme = self.metric, self.extreme or other.extreme
        # As the two parts of a complex number, SciPy lines up the values of each column.
        pairs = self.values[mine] + other.values[theirs] * 1j
        a, b = pairs.data.real.copy(), pairs.data.imag.copy()
        runs = Runs(pairs, lanes := (b != 0) * (1 + (a != 0)))
        if not metric.unit:
            return measure(metric.formula, metric.p, a, b, extreme, runs)
        sizes = self.lengths[mine], other.lengths[theirs]
        for values, lengths in zip((a, b), sizes, strict=True):
            values /= runs.spread(or_one(lengths))
        distances = measure(metric.formula, metric.p, a, b, extreme, runs)
        overlap = np.bincount(runs.owners[lanes == 2], minlength=len(mine)) > 0
        return np.where(overlap, distances, self.apart(mine, other, theirs))

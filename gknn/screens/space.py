"""Coordinates in which every dot-product metric is the Euclidean distance.

Screens bound Euclidean distances only, and this module makes that enough.

- Cosine: rows are divided by their lengths. Rows of zeros, if there are any, are lifted to 1
  along an extra axis, which puts them at right angles to the rest.
- Inner product: each row x is lifted along an extra axis to the length M of the longest, and each
  query q is scaled to that length. Their squared distance is 2M² - 2 (M / |q|) q·x.

A defined distance and its counterpart here differ only by float64 rounding. That is under 2^-44 of
the total (a fold is fewer than 64 adds deep), or of M² for the inner product, whose terms cancel;
and under 2^-1000 where squares vanish. Kernels divide by multiplying, which moves a unit row by
2^-52 at most. `inflated` allows for all this many times over.
"""

from operator import truediv

import numpy as np

from gknn.backends import Array, namespace, widen
from gknn.backends.elementwise import elementwise
from gknn.core import formulas
from gknn.core.points import Points


def inflated(radii: Array, margin: float) -> Array:
    """Widen `radii` to hold each row that ties with, or beats, some row inside them."""
    return radii * (1 + 2.0**-36) + margin


class EuclideanSpace:
    """The coordinates of `points`: `values / divisors`, with `lifts` as one more column."""

    def __init__(self, points: Points) -> None:
        self.points, self.xp = points, namespace(points.values)
        self.divisors: Array | None = None
        self.lifts: Array | None = None
        self.longest = 0.0  # M, for the inner product
        if points.metric.unit:
            self.divisors, zero = points.divisors, points.lengths == 0
            self.lifts = zero.astype(np.float64) if bool(zero.any()) else None
        elif points.metric.formula is formulas.INNER_PRODUCT:
            self.longest = float(points.lengths.max()) or 1.0
            self.lifts = self.xp.sqrt(self.longest * self.longest - points.lengths * points.lengths)
        self.width = points.n_features + (self.lifts is not None)
        self.margin = self.longest * 2.0**-19 + (2.0**-47 if points.metric.unit else 2.0**-490)

    def rows(self, which: Array | slice) -> Array:
        """Return the (n, width) float64 coordinates of the rows `which`."""
        divisors = None if self.divisors is None else self.divisors[which]
        lifts = None if self.lifts is None else self.lifts[which]
        return self._assemble(self.points.values[which], divisors, lifts)

    def queries(self, queries: Points) -> Array:
        """Return the (m, width) float64 coordinates of `queries`."""
        if self.longest:
            divisors = queries.divisors / self.longest
            return self._assemble(queries.values, divisors, self.xp.zeros(len(queries)))
        if self.divisors is None:
            return widen(queries.values)
        # With no axis to lift it along, a zero query stays at the origin. All rows still tie.
        lifts = None if self.lifts is None else (queries.lengths == 0).astype(np.float64)
        return self._assemble(queries.values, queries.divisors, lifts)

    def reach(self, queries: Points, distances: Array) -> Array:
        """Return radii here that hold all rows within each query's defined distance."""
        formula = self.points.metric.formula
        with np.errstate(over="ignore"):
            if formula is not formulas.INNER_PRODUCT:
                return elementwise(_reach, distances, self.margin, formula=formula)
            sizes = queries.divisors, self.longest
            return elementwise(_product_reach, distances, *sizes, self.margin)

    def _assemble(self, values: Array, divisors: Array | None, lifts: Array | None) -> Array:
        if divisors is None:
            coordinates = widen(values)
        else:
            coordinates = elementwise(truediv, values, divisors[:, None])
        if lifts is not None:
            coordinates = self.xp.concatenate([coordinates, lifts[:, None]], axis=1)
        return coordinates


def _reach(distances: Array, margin: float, formula: formulas.Formula) -> Array:
    if formula.ceiling is not None and formula not in formulas.LENGTHS:
        distances = np.sqrt(formula.ceiling(distances, 2.0))
    return inflated(distances, margin)


def _product_reach(distances: Array, divisors: Array, longest: float, margin: float) -> Array:
    squares = 2 * longest * (longest + distances / divisors)
    return inflated(np.sqrt(np.maximum(squares, 0.0)), margin)

"""Applies a formula, adding up its terms in a fixed order."""

from typing import Any

import numpy as np

from gknn.backends import Array, namespace
from gknn.core import formulas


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
        front = terms[:half]  # one object: CuPy copies an operand that merely overlaps `out`
        combine(front, terms[width - half : width], out=front)
        width -= half
    return terms[0]


class Features:
    """Says which terms belong to which pair of rows: here, those along the first axis."""

    def __init__(self, count: int) -> None:
        self.count = count

    def total(self, terms: Array, peak: bool) -> Array:
        """Return the sum of each pair's terms, or the largest; `terms` may be overwritten."""
        return fold(terms, peak)

    def spread(self, values: Array) -> Array:
        """Make one value for each pair broadcast against the terms."""
        return values


def measure(
    formula: formulas.Formula,
    p: float,
    a: Array,
    b: Any,
    extreme: bool,
    features: Features | None = None,
) -> Array:
    """Apply `formula` to float64 arrays that broadcast, laid out as `features` says.

    With `extreme`, a p-norm whose powers overflow or vanish is worked out on rescaled gaps.
    """
    features = features or Features(len(a))
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        totals = [features.total(t(a, b, p), t is formulas.widest_gap) for t in formula.terms]
        distances = formula.finish(totals, features.count, p)
        if not (extreme and formula in formulas.NORMS):
            return distances
        xp = namespace(a)
        spoilt = (totals[0] < formulas.LEAST_SAFE_TOTAL) | xp.isinf(totals[0] + distances)
        if not bool(spoilt.any()):
            return distances
        gaps = a - b
        widest = features.total(xp.fmax(xp.abs(gaps), 0.0), True)
        widest = xp.where(widest > 0, widest, 1.0)
        rescaled = measure(formula, p, gaps / features.spread(widest), 0.0, False, features)
        return xp.where(spoilt, rescaled * widest, distances)

"""Applies a formula, adding up its terms in a fixed order."""

from operator import sub
from typing import Any

import numpy as np

from gknn.backends import Array, namespace, twins
from gknn.backends.elementwise import elementwise
from gknn.core import formulas
from gknn.core.formulas import Formula


@twins.on_gpu(twins.fold)
def fold(terms: Array, peak: bool = False) -> Array:
    """Sum along the first axis, in place, by adding its back half to its front until one is left.

    Elementwise adds round alike on every backend, which reductions do not.
    With `peak`, take the largest instead.
    """
    combine = np.maximum if peak else np.add
    width = len(terms)
    while width > 1:
        half = width // 2
        combine(terms[:half], terms[width - half : width], out=terms[:half])
        width -= half
    return terms[0]


def or_one(sizes: Array) -> Array:
    """Return `sizes` with 1 in place of 0, to divide by."""
    return sizes + (sizes == 0)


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


def finish(total: Array, n_features: int, *others: Array, formula: Formula, p: float) -> Array:
    """Call `formula.finish`, in the form that `elementwise` takes."""
    return formula.finish((total, *others), n_features, p)


def measure(
    formula: Formula, p: float, a: Array, b: Any, extreme: bool, features: Features | None = None
) -> Array:
    """Apply `formula`, in float64, to arrays that broadcast, laid out as `features` says.

    With `extreme`, a p-norm whose powers overflow or vanish is worked out on rescaled gaps.
    """
    features = features or Features(len(a))
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        totals = [
            features.total(elementwise(term, a, b, p=p), term is formulas.widest_gap)
            for term in formula.terms
        ]
        first, *others = totals
        distances = elementwise(finish, first, features.count, *others, formula=formula, p=p)
        if not (extreme and formula in formulas.NORMS):
            return distances
        xp = namespace(a)
        spoilt = (first < formulas.LEAST_SAFE_TOTAL) | xp.isinf(first + distances)
        if not bool(spoilt.any()):
            return distances
        gaps = elementwise(sub, a, b)
        widest = or_one(features.total(xp.fmax(xp.abs(gaps), 0.0), True))
        rescaled = measure(formula, p, gaps / features.spread(widest), 0.0, False, features)
        return xp.where(spoilt, rescaled * widest, distances)

"""The one vote: from tables of neighbours to labels, probabilities or means.

Every table is (n_queries, k), nearest neighbour first. Weights of None stand for all ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gknn.backends import Array, as_array, move, namespace
from gknn.backends.tally import bincount_rows
from gknn.core.checks import unmasked
from gknn.core.elementary import exp

WEIGHTINGS = ("uniform", "distance", "softmax")
TIE_BREAKS = ("label", "nearest")
ROUNDING = 2.0**-46  # how far below 0 a user's own metric may put an exact match

Weighting = str | Callable[[Array], Any] | None


def weigh(distances: Array, weighting: Weighting, temperature: float = 1.0) -> Array | None:
    """Return the weight of each neighbour. One at an infinite distance has none."""
    xp = namespace(distances)
    present = distances < np.inf
    if weighting is None or weighting == "uniform":
        return None if bool(present.all()) else present.astype(np.float64)
    with np.errstate(divide="ignore", over="ignore", under="ignore", invalid="ignore"):
        if callable(weighting):
            weights = _call(weighting, distances)
        elif weighting == "softmax":
            weights = exp((distances.min(axis=1, keepdims=True) - distances) / temperature)
        else:
            weights = _reciprocals(distances)
    weights = xp.where(present, weights, 0.0)
    if not bool((weights >= 0).all()):
        raise ValueError("The weights function must not return NaN or a negative weight.")
    endless = xp.isinf(weights)  # exact matches share all the weight
    if bool(endless.any()):
        weights = xp.where(endless.any(axis=1, keepdims=True), endless.astype(np.float64), weights)
    return weights


def elect(
    labels: Array, weights: Array | None, n_classes: int, tie_break: str = "label"
) -> tuple[Array, Array]:
    """Return each query's winning label, from 0 to `n_classes` - 1, and whether it was tied.

    A tie goes to the lowest label or, with "nearest", to the one with the nearest voter.
    """
    xp, (m, k) = namespace(labels), labels.shape
    has_many_classes = n_classes > 4 * k + 16
    slots = _ranks(labels) if has_many_classes else labels
    totals = _tally(slots, weights, k if has_many_classes else n_classes)
    queries, best = xp.arange(m), totals.argmax(axis=1)
    leading = totals == totals[queries, best][:, None]
    tied = leading.sum(axis=1) > 1
    if tie_break == "nearest":
        winning = leading[queries[:, None], slots]
        winning = winning if weights is None else winning & (weights > 0)
    elif has_many_classes:
        winning = slots == best[:, None]
    else:
        return best, tied
    return labels[queries, winning.argmax(axis=1)], tied


def probabilities(labels: Array, weights: Array | None, n_classes: int) -> Array:
    """Return each class's share of each query's vote; all 0 where nobody has voted."""
    return _divide(_tally(labels, weights, n_classes), weights, labels.shape[1])


def average(values: Array, weights: Array | None) -> Array:
    """Return each query's weighted mean of float64 `values`; 0 where nobody has voted."""
    with np.errstate(over="ignore"):
        terms = values if weights is None else values * weights
    return _divide(_sum(terms), weights, values.shape[1])[:, 0]


def unanswered(weights: Array) -> Array:
    """Tell for which queries nobody has voted."""
    return ~(weights > 0).any(axis=1)


def _tally(slots: Array, weights: Array | None, width: int) -> Array:
    """Add up the weights in each of a query's `width` slots, in the order of its neighbours."""
    totals = bincount_rows(slots, weights, width)
    if weights is not None and not bool(namespace(totals).isfinite(totals).all()):
        raise ValueError("A sum of weights or targets overflows a float64. Rescale them.")
    return totals


def _sum(terms: Array) -> Array:
    return _tally(namespace(terms).zeros(terms.shape, np.int64), terms, 1)


def _divide(totals: Array, weights: Array | None, k: int) -> Array:
    if weights is None:
        return totals / float(k)
    whole = _sum(weights)
    return totals / namespace(whole).where(whole > 0, whole, 1.0)


def _ranks(labels: Array) -> Array:
    """Renumber each query's own labels from 0, keeping their order."""
    xp = namespace(labels)
    queries, order = xp.arange(len(labels))[:, None], xp.argsort(labels, axis=1, kind="stable")
    rising = labels[queries, order]
    ranks = xp.zeros(labels.shape, np.int64)
    if labels.shape[1] > 1:
        ranks[queries, order[:, 1:]] = xp.cumsum(rising[:, 1:] != rising[:, :-1], axis=1)
    return ranks


def _reciprocals(distances: Array) -> Array:
    xp, nearest = namespace(distances), distances.min(axis=1, keepdims=True)
    if bool((nearest < -ROUNDING).any()):
        raise ValueError(
            'weights="distance" needs distances of 0 or more, but the metric gave '
            f'{float(nearest.min())}. Use weights="softmax".'
        )
    # Only ratios matter, so distances whose reciprocals might overflow are scaled up.
    return 1.0 / xp.abs(xp.maximum(distances, 0.0) * xp.where(nearest < 2.0**-300, 2.0**600, 1.0))


def _call(weighting: Callable[[Array], Any], distances: Array) -> Array:
    given = unmasked(weighting(distances.copy()), "The result of the weights function")
    weights = move(as_array(given), namespace(distances))
    if weights.shape != distances.shape:
        raise ValueError(
            f"The weights function must return the shape that it is given, {distances.shape}, "
            f"not {weights.shape}."
        )
    return weights.astype(np.float64)

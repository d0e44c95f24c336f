"""The one vote: from tables of neighbours to labels, probabilities or means.

Every table is (n_queries, k), nearest neighbour first. Weights of None stand for all ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gknn.backends import Array, as_array, move, namespace, twins
from gknn.backends.elementwise import elementwise
from gknn.core.checks import extent, unmasked
from gknn.core.elementary import exp
from gknn.core.measure import or_one

WEIGHTINGS = ("uniform", "distance", "softmax")
TIE_BREAKS = ("label", "nearest")
ROUNDING = 2.0**-46  # how far below 0 a user's own metric may put an exact match

Weighting = str | Callable[[Array], Any] | None


def weigh(distances: Array, weighting: Weighting, temperature: float = 1.0) -> Array | None:
    """Return the weight of each neighbour. One at an infinite distance has none."""
    if not len(distances):
        return None
    if weighting is None or weighting == "uniform":
        return None if float(distances.max()) < np.inf else (distances < np.inf) * 1.0
    with np.errstate(divide="ignore", over="ignore", under="ignore", invalid="ignore"):
        if callable(weighting):
            return _call(weighting, distances)
        nearest = distances.min(axis=1, keepdims=True)
        if weighting == "softmax":
            return elementwise(_softmax, distances, nearest, temperature)
        if (least := float(nearest.min())) < -ROUNDING:
            raise ValueError(
                'weights="distance" needs distances of 0 or more, but the metric gave '
                f'{least}. Use weights="softmax".'
            )
        return elementwise(_reciprocal, distances, nearest)


def elect(
    labels: Array, weights: Array | None, n_classes: int, tie_break: str = "label"
) -> tuple[Array, Array]:
    """Return each query's winning label, from 0 to `n_classes` - 1, and whether it was tied.

    A tie goes to the lowest label or, with "nearest", to the one with the nearest voter.
    """
    winners, tied, totals = _count_votes(labels, weights, n_classes, tie_break)
    _check_totals(totals, weights)
    return winners, tied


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
    return weights.max(axis=1) == 0


@twins.on_gpu(twins.count_votes)
def _count_votes(
    labels: Array, weights: Array | None, n_classes: int, tie_break: str
) -> tuple[Array, Array, Array]:
    """Return the winners, the ties and the winners' totals. Those of `unanswered` mean nothing."""
    queries, k = np.arange(len(labels)), labels.shape[1]
    has_many_classes = n_classes > 4 * k + 16
    slots = _ranks(labels) if has_many_classes else labels
    totals = _bincount_rows(slots, weights, k if has_many_classes else n_classes)
    best = totals.argmax(axis=1)
    best_totals = totals[queries, best]
    leading = totals == best_totals[:, None]
    tied = leading.sum(axis=1) > 1
    if tie_break == "nearest":
        winning = leading[queries[:, None], slots]
        winning = winning if weights is None else winning & (weights > 0)
    elif has_many_classes:
        winning = slots == best[:, None]
    else:
        return best, tied, best_totals
    return labels[queries, winning.argmax(axis=1)], tied, best_totals


@twins.on_gpu(twins.bincount_rows)
def _bincount_rows(slots: Array, weights: Array | None, width: int) -> Array:
    """Add up the weights in each of a query's `width` slots, in the order of its neighbours."""
    places = (slots + np.arange(len(slots))[:, None] * width).ravel()
    flat_weights = None if weights is None else weights.ravel()
    return np.bincount(places, flat_weights, len(slots) * width).reshape(-1, width)


def _check_totals(totals: Array, weights: Array | None) -> Array:
    if weights is not None and not extent(totals, False)[1] < np.inf:
        raise ValueError("A sum of weights or targets overflows a float64. Rescale them.")
    return totals


def _tally(slots: Array, weights: Array | None, width: int) -> Array:
    return _check_totals(_bincount_rows(slots, weights, width), weights)


def _sum(terms: Array) -> Array:
    return _tally(namespace(terms).zeros(terms.shape, np.int64), terms, 1)


def _divide(totals: Array, weights: Array | None, k: int) -> Array:
    if weights is None:
        return totals / float(k)
    return elementwise(_share, totals, _sum(weights))


def _share(part: Array, whole: Array) -> Array:
    return part / or_one(whole)


def _ranks(labels: Array) -> Array:
    """Renumber each query's own labels from 0, keeping their order."""
    queries, order = np.arange(len(labels))[:, None], np.argsort(labels, axis=1, kind="stable")
    rising, ranks = labels[queries, order], np.zeros(labels.shape, np.int64)
    ranks[queries, order[:, 1:]] = np.cumsum(rising[:, 1:] != rising[:, :-1], axis=1)
    return ranks


def _if_present(weights: Array, distances: Array) -> Array:
    return np.where(distances < np.inf, weights, 0.0)


def _softmax(distances: Array, nearest: Array, temperature: float) -> Array:
    return _if_present(exp((nearest - distances) / temperature), distances)


def _reciprocal(distances: Array, nearest: Array) -> Array:
    # Only ratios matter, so distances whose reciprocals might overflow are scaled up.
    weights = 1.0 / (distances * np.where(nearest < 2.0**-300, 2.0**600, 1.0))
    return np.where(nearest > 0, weights, distances <= 0)  # exact matches share all the weight


def _call(weighting: Callable[[Array], Any], distances: Array) -> Array:
    given = unmasked(weighting(distances.copy()), "The result of the weights function")
    weights = move(as_array(given), namespace(distances))
    if weights.shape != distances.shape:
        raise ValueError(
            f"The weights function must return the shape that it is given, {distances.shape}, "
            f"not {weights.shape}."
        )
    weights = elementwise(_if_present, weights, distances)
    if not float(weights.min()) >= 0:
        raise ValueError("The weights function must not return NaN or a negative weight.")
    return elementwise(_unless_outweighed, weights, weights.max(axis=1, keepdims=True))


def _unless_outweighed(weights: Array, heaviest: Array) -> Array:
    return np.where(heaviest < np.inf, weights, weights == np.inf)  # as for exact matches

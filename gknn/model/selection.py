"""Lists the candidates for k, the weighting and the tie rule, and ranks them by their scores."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from gknn.core.checks import check_count

CHOSEN = ("n_neighbors", "weights", "tie_break")


def candidates(parameters: Mapping[str, Any], ks: Any) -> list[dict[str, Any]]:
    """Combine each of `ks`, smallest first, with each weighting and tie rule in `parameters`."""
    ks = sorted({check_count(k, "n_neighbors") for k in _listed(ks, "n_neighbors")})
    grid = product(ks, *(_listed(parameters[name], name) for name in CHOSEN[1:]))
    return [dict(zip(CHOSEN, values, strict=True)) for values in grid]


def mean_scores(scores: np.ndarray) -> np.ndarray:
    """Average (n_splits, n_candidates) `scores`, to the bits that `GridSearchCV` gets."""
    return np.ascontiguousarray(scores.T).mean(axis=1)


def ranks(scores: np.ndarray) -> np.ndarray:
    """Rank the candidates from 1, with NaN last. The winner is the first of rank 1."""
    means = mean_scores(scores)
    costs = np.where(np.isnan(means), np.inf, -means)
    return np.searchsorted(np.sort(costs), costs) + 1


def _listed(value: Any, name: str) -> list[Any]:
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} lists no candidates.")
    return values

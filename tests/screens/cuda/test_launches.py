"""A warm call takes few launches, whatever its metric, its weighting and its k."""

import numpy as np
import pytest

import gknn
from gknn.core.metrics import METRICS

pytestmark = pytest.mark.usefixtures("tensor_cores")
RANDOM = np.random.default_rng(0)
X, Q, Y = RANDOM.random((4000, 12), np.float32), RANDOM.random((3, 12), np.float32), np.arange(4000)
# One for each way of changing coordinates, of scoring and of finishing.
KINDS = [
    *((name, None) for name in ("euclidean", "cosine", "inner_product", "correlation")),
    *((name, None) for name in ("seuclidean", "mahalanobis", "haversine", "chebyshev")),
    *((name, None) for name in ("nan_euclidean", "yule")),
    ("minkowski", {"p": 2.5, "w": RANDOM.random(12)}),
]
EVERY_OPTION = {"scale": "sigmoid", "class_weight": "balanced", "tie_break": "nearest"}


def launches(card, call, *arguments):
    call(*arguments)
    with card.counting() as counts:
        call(*arguments)
    return counts.launches


@pytest.mark.parametrize(("metric", "params"), KINDS)
def test_a_search_takes_at_most_25(cupy, card, metric, params):
    width = METRICS[metric].n_features or 12
    index = gknn.Index(X[:, :width], metric, metric_params=params, backend="cupy")
    queries = cupy.asarray(Q[:, :width])
    assert max(launches(card, index.search, queries, k) for k in (1, 100)) <= 25


@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax", np.sqrt])
@pytest.mark.parametrize(
    ("kind", "options", "y"),
    [
        (gknn.KNeighborsClassifier, {}, Y % 3),
        (gknn.KNeighborsClassifier, EVERY_OPTION, Y // 2),
        (gknn.KNeighborsRegressor, {"metric": "correlation"}, Y),
    ],
)
def test_a_prediction_takes_at_most_40(cupy, card, kind, options, y, weights):
    model = kind(weights=weights, backend="cupy", **options).fit(X, y, sample_weight=1 + Y % 2)
    for model.n_neighbors in (1, 100):
        assert launches(card, model.predict, cupy.asarray(Q)) <= 40


def test_a_vote_within_a_radius_takes_no_more_for_more_voters(cupy, card):
    def count(radius):
        model = gknn.RadiusNeighborsRegressor(radius, weights="distance", backend="cupy")
        return launches(card, model.fit(X[:250], Y[:250]).predict, cupy.asarray(X[:3]))

    assert count(9.0) <= count(0.1) + 4  # for 250 voters, and for one

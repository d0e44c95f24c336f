"""The plain algorithm is the final oracle: the tiled reference must give its bits, everywhere."""

import numpy as np
import pytest
from contract import KINDS, assert_same, make
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import gknn
from gknn import algorithm
from gknn.backends import to_host
from gknn.core.metrics import METRICS

# One takes two features only, and the others take parameters.
NAMES = sorted(set(METRICS) - {"haversine", "seuclidean", "mahalanobis", "minkowski"})
FORMULAS = [name for name in NAMES if METRICS[name].is_dense_formula]


@pytest.mark.parametrize("metric", FORMULAS)
def test_the_reference_finds_the_same_neighbours_on_each_backend(metric, backend, xp):
    X, Q = make("ties", 1500, 9), make("ties", 20, 9, seed=1)
    expected = algorithm.nearest(X, Q, 7, METRICS[metric])

    plain = algorithm.nearest(xp.asarray(X), xp.asarray(Q), 7, METRICS[metric])
    assert_same([*map(to_host, plain)], expected)

    tiled = gknn.Index(X, metric, backend=backend, algorithm="reference", memory_limit=1 << 20)
    assert_same(tiled.search(Q, 7), expected)


@given(st.sampled_from(KINDS), st.sampled_from(FORMULAS), st.integers(1, 40), st.integers(1, 60))
def test_tiles_change_no_bit(kind, metric, n_features, k):
    X, Q = np.split(make(kind, 330, n_features), [300])
    tiled = gknn.Index(X, metric, algorithm="reference", memory_limit=1 << 20)
    assert_same(tiled.search(Q, k), algorithm.nearest(X, Q, k, METRICS[metric]))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_every_classifier_elects_the_same_labels(weights, backend, xp):
    X, Q = make("offset", 500, 4) - 1.7e9, make("normal", 80, 4, seed=1)
    labels = np.random.default_rng(0).integers(0, 5, len(X))
    expected = KNeighborsClassifier(6, weights=weights).fit(X, labels).predict(Q)

    plain = algorithm.classify(*map(xp.asarray, (X, labels, Q)), 6, weighting=weights)
    assert to_host(plain).tolist() == expected.tolist()

    fast = gknn.KNeighborsClassifier(6, weights=weights, backend=backend).fit(X, labels)
    assert fast.predict(Q).tolist() == expected.tolist()

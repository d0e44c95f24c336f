"""Rows on one GPU, while the other is current or holds the queries."""

import numpy as np
import pytest
from contract import assert_same, make

import gknn
from gknn.backends import to_host

X, Q = make("normal", 300, 8), make("normal", 9, 8, seed=1)
Y = np.arange(300) % 4


@pytest.fixture
def on(cupy, two_devices):
    """Put an array on the device with this number."""

    def on(number, array):
        with two_devices[number] as device:
            copy = cupy.asarray(array)
            device.synchronize()
        return copy

    return on


def assert_right(found):
    expected = gknn.Index(X, backend="numpy", algorithm="reference").search(Q, 3)
    assert_same([to_host(part) for part in found], expected)


@pytest.mark.parametrize("algorithm", ["fused", "direct", "matmul", "reference"])
def test_an_index_stays_on_the_device_of_its_rows(cupy, on, algorithm):
    index = gknn.Index(on(1, X), backend="cupy", algorithm=algorithm)
    found = index.search(on(1, Q), 3)
    assert [array.device.id for array in (index.data, *found)] == [1, 1, 1]
    assert cupy.cuda.Device().id == 0
    assert_right(found)
    assert_right(index.search(Q, 3))


def test_host_rows_go_to_the_current_device(two_devices):
    with two_devices[1]:
        index = gknn.Index(X, backend="cupy")
    assert index.data.device.id == 1
    assert_right(index.search(Q, 3))


def test_the_numpy_backend_takes_arrays_from_the_other_device(on):
    found = gknn.Index(on(1, X), backend="numpy").search(on(1, Q), 3)
    assert found[0].device.id == 1
    assert_right(found)


def test_a_classifier_on_the_other_device(on):
    options = {"weights": "distance", "scale": "zscore"}
    model = gknn.KNeighborsClassifier(backend="cupy", **options).fit(on(1, X), on(1, Y))
    shares = model.predict_proba(on(1, Q))
    assert shares.device.id == 1
    host = gknn.KNeighborsClassifier(backend="numpy", **options).fit(X, Y)
    np.testing.assert_array_equal(shares.get(), host.predict_proba(Q))


def test_results_go_back_to_the_device_of_the_queries(on):
    found = gknn.Index(on(1, X), backend="cupy").search(on(0, Q), 3)
    assert [array.device.id for array in found] == [0, 0]
    assert_right(found)


def test_rows_are_added_from_the_other_device(on):
    index = gknn.Index(on(1, X[:200]), backend="cupy")
    index.add(on(0, X[200:]))
    assert_right(index.search(Q, 3))


def test_queries_that_the_other_device_is_still_computing(on):
    index = gknn.Index(on(1, X), backend="cupy")
    assert_right(index.search(-on(0, -Q), 3))


def test_predictions_that_go_back_to_the_other_device(on):
    shares = gknn.KNeighborsClassifier(backend="cupy").fit(on(1, X), Y).predict_proba(on(0, Q))
    assert shares.device.id == 0
    host = gknn.KNeighborsClassifier(backend="numpy").fit(X, Y)
    np.testing.assert_array_equal(shares.get(), host.predict_proba(Q))


@pytest.mark.parametrize("scale", [None, "zscore"])
@pytest.mark.parametrize("last", [0, 1])
def test_rows_are_added_after_predicting_on_another_device(on, scale, last):
    model = gknn.KNeighborsClassifier(3, scale=scale).fit(X[:50], Y[:50])
    model.predict(on(1, Q))
    predicted = model.partial_fit(X[50:], Y[50:]).predict(on(last, Q))
    host = gknn.KNeighborsClassifier(3, scale=scale, backend="numpy").fit(X, Y)
    assert (predicted.device.id, predicted.tolist()) == (last, host.predict(Q).tolist())

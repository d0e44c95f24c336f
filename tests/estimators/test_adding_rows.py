"""What `partial_fit` learns from later rows, and what other threads see meanwhile."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import gknn
from gknn.backends import to_host
from gknn.model import training

rng = np.random.default_rng(0)
X, Q, y = rng.random((40, 3)) * [1, 50, 1e-3], rng.random((9, 3)), rng.integers(3, size=40)
X[:20, 1] = 7  # it looks constant at first
LEARNERS = [
    *({"scale": method} for method in ("minmax", "zscore", "sigmoid")),
    {"metric": "seuclidean"},
    {"metric": "mahalanobis", "scale": "minmax"},
]


def assert_same(model, other, queries=Q):
    np.testing.assert_array_equal(
        list(map(to_host, model.kneighbors(queries))), other.kneighbors(Q)
    )


def test_a_column_that_was_constant_is_not_erased():
    model = gknn.KNeighborsClassifier(1, scale="minmax").partial_fit([[0, 0], [1, 0]], ["a", "a"])
    model.partial_fit([[0, 9], [1, 9]], ["b", "b"])
    assert model.predict([[0, 9], [0, 1]]).tolist() == ["b", "a"]
    assert model.scaler_.spread_.tolist() == [1, 9]


@pytest.mark.parametrize("params", LEARNERS, ids=str)
@settings(max_examples=6)
@given(cuts=st.sets(st.integers(1, 39), min_size=1), pause=st.integers(0, 3))
def test_batches_give_the_bits_of_one_fit(params, cuts, pause, backend, xp):
    whole = gknn.KNeighborsRegressor(1, **params, backend="numpy").fit(X, y)
    grown = clone(whole).set_params(backend=backend)
    for i, batch in enumerate(np.split(np.arange(40), sorted(cuts))):
        rows = X[batch] if i % 2 else xp.asarray(X[batch])
        grown.partial_fit(rows, y[batch])
        rows[:] = 0
        grown = pickle.loads(pickle.dumps(grown)) if i == pause else grown
    assert_same(grown, whole, xp.asarray(Q))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("params", LEARNERS, ids=str)
def test_a_saved_model_learns_on(params, mmap, tmp_path):
    model = gknn.KNeighborsClassifier(**params, memory_limit=100)  # so that a map stays on disk
    gknn.save(model.fit(X[:20], y[:20]), tmp_path / "model")
    loaded = gknn.load(tmp_path / "model", mmap=mmap).partial_fit(X[20:], y[20:])
    assert_same(loaded, model.fit(X, y))


def test_a_file_with_scaled_rows_alone_learns_on_but_for_rounding():
    model = gknn.KNeighborsClassifier(scale="zscore")
    state = model.fit(X[:20], y[:20]).export_state()
    del state["unscaled_rows"]
    loaded = clone(model).restore_state(state).partial_fit(X[20:], y[20:])
    np.testing.assert_allclose(loaded.kneighbors(Q), model.fit(X, y).kneighbors(Q), rtol=1e-12)


def test_given_variances_stay():
    model = gknn.NearestNeighbors(metric="seuclidean", metric_params={"V": [1, 2, 3]})
    assert model.fit(X[:9]).partial_fit(X[9:]).effective_metric_params_["V"].tolist() == [1, 2, 3]


def test_many_batches_are_learned_from_once(monkeypatch):
    model, builds, build = gknn.NearestNeighbors(scale="zscore").fit(X[:1]), [], training._build
    monkeypatch.setattr(training, "_build", lambda *args: builds.append(1) or build(*args))
    for row in X[1:]:
        model.partial_fit([row])
    model.kneighbors(Q), model.kneighbors(Q)
    assert (len(builds), model.n_samples_fit_) == (1, 40)


BIG = [5, 2**63 + 1, 2**63 + 2]


@pytest.mark.parametrize("labels", [BIG, [-1, *BIG[1:]], [1.0, 2**53, 2**53 + 1]])
def test_large_labels_stay_apart(labels, tmp_path):
    rows = [[0], [1], [2]]
    gknn.save(gknn.KNeighborsClassifier(1).fit(rows, labels), tmp_path / "model")
    model = gknn.load(tmp_path / "model")
    assert model.predict(rows).tolist() == labels
    assert model.score(rows, [labels[0], labels[2], labels[1]]) == 1 / 3


def test_large_labels_stay_apart_across_batches_and_outputs():
    model = gknn.KNeighborsClassifier(1).partial_fit([[0]], np.int64([5]))
    model.partial_fit([[1], [2]], np.uint64(BIG[1:]))
    assert model.predict([[0], [1], [2]]).tolist() == BIG
    targets = pd.DataFrame({"id": [2**62, 2**62 + 1], "flag": [0.0, 1.0]})
    predicted = gknn.KNeighborsClassifier(1).fit([[0], [1]], targets).predict([[0], [1]])
    assert predicted.tolist() == [[2**62, 0], [2**62 + 1, 1]]


@pytest.fixture
def threads():
    """A pool whose threads are switched as often as Python allows."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(3) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_writers_lose_nothing(threads):
    index, model = gknn.Index([[0]]), gknn.KNeighborsRegressor(1).fit([[0]], [0])

    def add(i):
        index.add([[i]])
        model.partial_fit([[i]], [i])
        assert index.search(None, 1)[0].min() > 0

    list(threads.map(add, range(1, 150)))
    assert sorted(index.data.ravel()) == list(range(150))
    assert model.predict(np.arange(150)[:, None]).tolist() == list(range(150))


@pytest.mark.parametrize("scale", [None, "minmax"])
def test_a_reader_sees_the_model_before_or_after(threads, scale):
    model = gknn.KNeighborsClassifier(1, scale=scale).fit([[0], [1]], [0, 1])

    def step(i):
        if i % 3 == 0:
            model.partial_fit([[-i]], [-i])  # a class that sorts first, and renumbers the rest
        vote = model.vote([[0], [1]])
        assert (vote.labels.tolist(), vote.shares[:, -2:].tolist()) == (
            [0, 1],
            [[1, 0], [0, 1]],
        )

    list(threads.map(step, range(1, 200)))

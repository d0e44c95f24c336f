"""What a fitted estimator holds: added to, exported, pickled, and safe from its inputs."""

import pickle
import sys
import tracemalloc
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import DistanceMetric

import gknn
from gknn.backends import to_host

rng = np.random.default_rng(0)
X, Q, W = rng.random((90, 3)), rng.random((20, 3)), rng.random(90)
y = rng.integers(3, size=90)
MODELS = [
    gknn.KNeighborsClassifier(scale="zscore", class_weight="balanced"),
    gknn.KNeighborsClassifierCV(weights=["uniform", "distance"], cv=3),
    gknn.KNeighborsRegressor(metric="mahalanobis"),
    gknn.RadiusNeighborsClassifier(0.3, outlier_label="most_frequent"),
    gknn.RadiusNeighborsRegressor(4, metric="seuclidean", weights="softmax"),
    gknn.KNeighborsTransformer(scale="sigmoid", p=3),
    gknn.RadiusNeighborsTransformer(),
    gknn.NearestNeighbors(metric="cosine"),
    gknn.Scaler("zscore"),
]


def answer(model, queries=Q):
    methods = "predict_proba", "predict", "transform", "kneighbors_graph"
    result = next(getattr(model, name) for name in methods if hasattr(model, name))(queries)
    return result.toarray() if hasattr(result, "toarray") else to_host(result)


def through_a_file(model, path):
    np.savez(path, allow_pickle=False, **model.export_state())
    with np.load(path) as state:
        return clone(model).restore_state(state)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_state_is_plain_arrays_and_restores_everything(model, tmp_path):
    frame, queries = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, Q))
    weights = {"sample_weight": W} if hasattr(model, "predict") else {}
    labels = pd.Series(y).astype(str) if "Classifier" in repr(model) else np.c_[y, W]
    model = clone(model).fit(frame, labels, **weights)
    if hasattr(model, "partial_fit"):
        model.partial_fit(queries * 2, labels[:20])
    for copy in (through_a_file(model, tmp_path / "state.npz"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(answer(copy, queries), answer(model, queries))
        assert vars(copy).keys() == vars(model).keys()
        for name in vars(model):
            if name.endswith("_"):
                assert repr(getattr(copy, name)) == repr(getattr(model, name))


def test_sparse_rows_and_graphs_are_restored(tmp_path):
    for metric, rows in (("cosine", csr_array(X)), ("precomputed", csr_array(cdist(X, X)))):
        model = gknn.KNeighborsRegressor(metric=metric).fit(rows, y)
        assert np.array_equal(
            answer(through_a_file(model, tmp_path / "s.npz"), rows), answer(model, rows)
        )


def test_a_model_from_a_gpu_unpickles_without_one(cupy, monkeypatch):
    model = gknn.KNeighborsClassifier(backend="cupy", scale="minmax", class_weight="balanced")
    model.fit(cupy.asarray(X), cupy.asarray(y), sample_weight=cupy.asarray(W))
    expected, pickled = answer(model, cupy.asarray(Q)), pickle.dumps(model)
    assert all(type(array) is np.ndarray for array in model.export_state().values())
    with monkeypatch.context() as patch:
        patch.setenv("GKNN_BACKEND", "numpy")
        patch.setitem(sys.modules, "cupy", None)  # which makes importing it fail
        copy = pickle.loads(pickled)
        assert copy.plan(1, 1).backend == "numpy"
        assert np.array_equal(answer(copy), expected)


def test_a_read_only_memory_map_is_never_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((4000, 500), np.float32))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = gknn.KNeighborsClassifier(1, backend="numpy", memory_limit=1 << 20)
    tracemalloc.start()
    copy = clone(model).restore_state(model.fit(rows, np.arange(4000)).export_state())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
    assert copy.predict(rows[[7, 3999]]).tolist() == [7, 3999]


@pytest.mark.parametrize("cls", [gknn.KNeighborsClassifier, gknn.KNeighborsRegressor])
def test_editing_the_inputs_after_fit_changes_nothing(cls):
    inputs = X.copy(), y.astype(float), W.copy(), np.ones(3)
    model = cls(metric_params={"w": inputs[3]}).fit(*inputs[:2], sample_weight=inputs[2])
    expected = answer(model)
    for array in inputs:
        array[::2] = 9
    assert np.array_equal(answer(model), expected)
    assert np.array_equal(answer(pickle.loads(pickle.dumps(model))), expected)


@pytest.mark.parametrize(
    "model",
    [
        gknn.KNeighborsClassifier(1, class_weight="balanced"),
        gknn.RadiusNeighborsClassifier(0.2, outlier_label="most_frequent"),
        gknn.KNeighborsRegressor(1, weights="distance"),
        gknn.NearestNeighbors(n_neighbors=1),
    ],
    ids=repr,
)
@given(cuts=st.sets(st.integers(1, 89), max_size=4))
def test_partial_fit_is_one_fit_on_everything(model, cuts, backend, xp):
    labels, weights = np.sort(y)[::-1], np.ones(90)  # new classes keep arriving, and sort first
    grown = clone(model).set_params(backend=backend)
    for i, batch in enumerate(np.split(np.arange(90), sorted(cuts))):
        weights[batch] = W[batch] if i % 2 else 1
        params = {"sample_weight": W[batch]} if i % 2 and hasattr(model, "predict") else {}
        grown.partial_fit(xp.asarray(X[batch]), labels[batch], **params)
        found = answer(grown, xp.asarray(Q))
    whole = clone(model).fit(
        X, labels, **({"sample_weight": weights} if hasattr(model, "predict") else {})
    )
    assert np.array_equal(found, answer(whole))


def test_partial_fit_costs_what_the_new_rows_cost():
    rows, labels = np.zeros((400_000, 2)), np.arange(400_000) % 3
    model = gknn.KNeighborsClassifier(backend="numpy", class_weight="balanced")
    model.fit(rows, labels, sample_weight=labels + 1).partial_fit(rows[:9], labels[:9])
    tracemalloc.start()
    for _ in range(20):
        model.partial_fit(rows[:9], labels[:9])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes / 20


def test_classes_can_be_declared_early():
    model = gknn.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["c", "a", "b"])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    assert model.partial_fit([[9]], ["aardvark"]).predict([[0], [9]]).tolist() == ["b", "aardvark"]


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (Q * np.nan, y[:20], "NaN"),
        (Q[:, :2], y[:20], "2 features"),
        (Q, ["a"] * 20, "holds text"),
        (Q, np.c_[y, y][:20], "2 outputs"),
    ],
)
def test_a_refused_batch_changes_nothing(rows, labels, message):
    model = gknn.KNeighborsClassifier().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, labels)
    assert pickle.dumps(model) == before


def test_a_failed_fit_leaves_no_stale_model():
    model = gknn.KNeighborsClassifier().fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y + 1)
    with pytest.raises(NotFittedError):
        model.predict(Q)


@pytest.mark.parametrize(
    ("kind", "first", "later"),
    [
        ("KNeighborsClassifier", {}, {"class_weight": {0: 9, 1: 1}}),
        ("KNeighborsClassifierCV", {"class_weight": {0: 9, 1: 1}}, {"class_weight": None}),
        ("RadiusNeighborsClassifier", {"radius": 0.1, "outlier_label": 0}, {"outlier_label": 1}),
        ("KNeighborsRegressor", {"metric_params": {"w": [1, 9]}}, {"metric_params": {"w": [9, 1]}}),
    ],
)
def test_no_copy_answers_otherwise_after_a_parameter_changes(kind, first, later):
    random = np.random.default_rng(0)
    X, y, Q = random.random((60, 2)), random.integers(2, size=60), random.random((40, 2))
    model = getattr(gknn, kind)(**first).fit(X, y)
    expected, before = model.predict(Q), model.get_params()
    assert (clone(model).set_params(**later).fit(X, y).predict(Q) != expected).any()

    copy = pickle.loads(pickle.dumps(model.set_params(**later)))
    assert copy.get_params() == model.get_params()
    for each in (model, copy):
        np.testing.assert_array_equal(each.predict(Q), expected)
        with pytest.raises(ValueError, match=f"{next(iter(later))} has changed since fit"):
            each.export_state()
    restored = clone(model.set_params(**before)).restore_state(model.export_state())
    np.testing.assert_array_equal(restored.predict(Q), expected)


def test_parameters_that_have_not_changed_are_not_said_to_have():
    metric = DistanceMetric.get_metric("minkowski", p=3, w=np.array([1.0, 2.0]))
    model = gknn.KNeighborsClassifier(1, metric=metric, class_weight=MappingProxyType({0: 2}))
    assert model.fit(np.eye(2), [0, 1]).export_state()["labels_0"].tolist() == [0, 1]

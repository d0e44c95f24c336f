"""Input that has an answer, or a clear refusal, and could easily get a wrong one instead."""

import os
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import gknn
from gknn import limits
from gknn.index import Saved
from gknn.index.placement import budget_for

X = np.random.default_rng(0).normal(size=(1000, 3))


def reopened(model, folder):
    gknn.save(model, folder / "model")
    return [model, pickle.loads(pickle.dumps(model)), gknn.load(folder / "model")]


@pytest.mark.parametrize("names", [["a", "b", "c"], [0, 1, 2], [0.5, (1, 2), None]], ids=str)
def test_columns_in_another_order_are_refused(names, tmp_path):
    frame = pd.DataFrame(X[:20], columns=pd.Index(names, object, tupleize_cols=False))
    calls = []
    for index in reopened(gknn.Index(frame), tmp_path):
        calls += [partial(index.search, k=1), partial(index.within, radius=1), index.add]
    for model in reopened(gknn.KNeighborsRegressor().fit(frame, X[:20, 0]), tmp_path):
        calls += [model.predict, partial(model.partial_fit, y=X[:20, 0])]
    for call in [*calls, gknn.Scaler().fit(frame).transform]:
        call(frame)
        with pytest.raises(ValueError, match="order"):
            call(frame.iloc[:, ::-1])


def test_other_names_go_by_position_unless_a_known_word_has_moved():
    numbered, named = (gknn.Index(pd.DataFrame(X, columns=c)) for c in ([0, 1, 2], list("abc")))
    assert numbered.search(pd.DataFrame(X[7:8], columns=[1, 2, 3]), 1)[1] == 7
    assert named.search(pd.DataFrame(X[7:8], columns=list("xyc")), 1)[1] == 7
    with pytest.raises(ValueError, match="'b' is at position 0, not 1"):
        named.search(pa.table(dict(zip("bcz", X.T, strict=True))), 1)


@pytest.mark.parametrize(
    ("cell", "dtype", "what"), [(pd.NA, "Int64", "NaN"), ("tall", object, "'tall'")]
)
def test_a_bad_cell_is_named_by_its_row_and_column(cell, dtype, what):
    good = pd.DataFrame({"age": [1.5, 2, 3], "height": [1, 2, 3]})
    bad = good.assign(height=pd.array([1, 2, cell], dtype))
    model = gknn.KNeighborsRegressor(1, scale="minmax")
    for call in (
        gknn.Index,
        gknn.Index(good).add,
        partial(gknn.Index(good).search, k=1),
        gknn.Scaler().fit,
        model.fit(good, [1, 2, 3]).predict,
        partial(model.fit, y=[1, 2, 3]),
    ):
        with pytest.raises(ValueError, match=rf"{what} at row 2, column 1 \('height'\)"):
            call(bad)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("seuclidean", {"V": [1, 2, 3]}),
        ("mahalanobis", {"VI": [[2, 1, 0], [1, 2, 0], [0, 0, 1]]}),
        ("minkowski", {"w": [0.1, 2, 3]}),
    ],
)
@settings(max_examples=12)
@given(
    value=st.sampled_from([9.97e36, -1e20, 1e15, 1e12]),
    outliers=st.sampled_from([slice(1), slice(400), slice(7, 8), slice(999, None)]),
    n_first=st.sampled_from([1, 300, 999]),
)
def test_far_rows_cost_the_others_no_digits(metric, params, value, outliers, n_first):
    rows = X + 300
    rows[outliers] = value
    table = cdist(rows[500:501], rows, metric, **params)
    grown = gknn.Index(rows[:n_first], metric, metric_params=params)
    grown.search(rows[:1], 1)
    grown.add(rows[n_first:])
    distances, found = gknn.Index(rows, metric, metric_params=params).search(rows[500:501], 9)
    np.testing.assert_array_equal(found, np.argsort(table)[:, :9])
    np.testing.assert_allclose(distances, np.sort(table)[:, :9], rtol=1e-11)
    np.testing.assert_array_equal(grown.search(rows[500:501], 9), (distances, found))


def test_a_far_first_row_with_learned_variances():
    rows = np.vstack([np.full(3, 9.97e36), X[1:]])
    expected = np.argsort(cdist(X[500:501], rows, "seuclidean", V=rows.var(axis=0, ddof=1)))
    assert (
        gknn.Index(rows, "seuclidean").search(X[500:501], 4)[1].tolist() == expected[:, :4].tolist()
    )


def test_impossible_latitudes_are_refused():
    places = np.array([[0.2, 3.0], [np.float32(np.pi / 2), -1.0]])
    index, model = gknn.Index(places, "haversine"), gknn.NearestNeighbors(metric="haversine")
    calls = partial(gknn.Index, metric="haversine"), index.add, partial(index.search, k=1)
    for call in (*calls, model.fit(places).kneighbors, model.fit):
        for wrong in np.degrees(places), places[:, ::-1]:
            with pytest.raises(ValueError, match=r"not degrees .* before the longitude"):
                call(wrong)
    assert len(index) == 2
    assert len(gknn.Index(Saved(np.degrees(places)), "haversine")) == 2
    with pytest.raises(ValueError, match="cannot be scaled"):
        model.set_params(scale="minmax").fit(places)


def test_masked_values_are_refused():
    rows, masked = X[:3], np.ma.array([1.0, 2, 3], mask=[0, 1, 0])
    model = gknn.KNeighborsRegressor(2).fit(rows, [1, 2, 3])
    for call in (
        lambda: model.score(rows, [1, 2, 3], sample_weight=masked),
        lambda: model.partial_fit(rows, [1, 2, 3], sample_weight=masked),
        lambda: gknn.Index(rows).within(rows, masked),
        lambda: gknn.Index(rows, metric_params={"w": masked}),
        lambda: model.set_params(weights=lambda d: 1 / np.ma.masked_equal(d, 0)).predict(rows),
    ):
        with pytest.raises(ValueError, match="masked values"):
            call()


@pytest.mark.parametrize("rewritten", [X[::-1], X[:5], np.vstack([X[:1], X[1:] * (X[1:] < 3)])])
def test_a_changed_file_is_named(rewritten, tmp_path):
    np.save(path := tmp_path / "rows.npy", X)
    os.utime(path, (0, 0))
    index = gknn.Index(np.load(path, mmap_mode="r")[1:])
    index.search(X[:2], 1)
    np.save(path, rewritten)
    for call in (lambda: index.search(X[:2], 1), lambda: index.data, lambda: pickle.dumps(index)):
        with pytest.raises(ValueError, match=r"rows\.npy has changed"):
            call()


def test_a_model_file_may_be_replaced_but_not_written_over(tmp_path):
    path, other = tmp_path / "model", gknn.KNeighborsRegressor(1).fit(-X, X[:, 0])
    gknn.save(gknn.KNeighborsRegressor(1).fit(X, X[:, 0]), path)
    model = gknn.load(path, mmap=True)
    gknn.save(other, path)
    assert model.predict(X[:2]).tolist() == X[:2, 0].tolist()
    model = gknn.load(path, mmap=True)
    path.write_bytes(b"short")
    with pytest.raises(ValueError, match="model has changed"):
        model.predict(X[:2])


def test_mahalanobis_takes_a_covariance(tmp_path):
    model = gknn.NearestNeighbors(
        n_neighbors=2, metric="mahalanobis", metric_params={"V": np.diag([100, 1])}
    )
    for each in reopened(model.fit([[5, 0], [0, 1]]), tmp_path):
        np.testing.assert_allclose(each.kneighbors([[0, 0]])[0], [[0.5, 1]])
    with pytest.raises(ValueError, match="must be a matrix with an inverse"):
        gknn.Index(X, "mahalanobis", metric_params={"V": np.ones((3, 3))})


def test_a_distance_rounded_below_zero_is_an_exact_match():
    model = gknn.KNeighborsRegressor(
        2, weights="distance", metric=lambda a, b: abs(a - b)[0] - 2e-16
    )
    assert model.fit([[0], [1]], [10, 20]).predict([[0]]).tolist() == [10]


def test_a_pickle_that_names_a_gpu_screen_opens_on_a_cpu(tensor_cores, monkeypatch):
    options = {"algorithm": "fused", "backend": "cupy"}
    pickled = pickle.dumps([gknn.Index(X, **options), gknn.NearestNeighbors(**options).fit(X)])
    monkeypatch.setenv("GKNN_BACKEND", "numpy")
    index, model = pickle.loads(pickled)
    assert index.search(X[7:8], 1)[1] == model.kneighbors(X[7:8], 1)[1] == 7


@pytest.mark.parametrize(
    ("files", "is_limited"),
    [
        ({"cpu.max": "50000 100000", "memory.max": "4096"}, True),
        ({"cpu.max": "max 100000", "memory.max": "max"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000", "memory/memory.limit_in_bytes": "4096"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": str(2**63)}, False),
    ],
)
def test_a_containers_limits_count(files, is_limited, tmp_path, monkeypatch):
    for name, text in (files | {"cpu/cpu.cfs_period_us": "100000"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for cached in ("_container_cores", "_container_memory"):
        monkeypatch.setattr(limits, cached, getattr(limits, cached).__wrapped__)
    index = gknn.Index(X)
    budget = budget_for(index.params, index.backend, index.metric)
    assert budget.threads == (1 if is_limited else 64)
    assert (budget.backend.capacity() == 1024) == is_limited

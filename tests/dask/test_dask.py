"""`gknn.dask` on real worker processes, against one machine."""

import os
import signal
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import gknn
from gknn.index.placement import budget_for

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(0)
X, Q = RNG.integers(3, size=(200, 4)) * [1, 1, 10, 0.1], RNG.integers(3, size=(30, 4)) * 1.0
Y = np.array(["ant", "bee", "butterfly", "a"])[np.r_[RNG.integers(3, size=190), [3] * 10]]
CHUNKS = (0, 2, 60, 0, 1, 3, 3, 3, 3, 3, 3, 109, 10, 0)  # empty, shorter than k, and many
COLUMNS = list("wxyz")


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 2, "memory_limit": 0, "silence_logs": 50}
    with distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def chunked(array, chunks=CHUNKS):
    return da.from_array(array, (chunks, *(3 for _ in array.shape[1:])))


def frame(rows, n_partitions):
    table = pd.DataFrame(rows, np.arange(len(rows)) * 10, COLUMNS)
    return dd.from_pandas(table, n_partitions)


def assert_same(got, expected):
    for a, b in zip(dask.compute(*got), expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_ties_across_shards_go_to_the_lower_global_row(client):
    index, table = gknn.dask.Index(chunked(X)), cdist(Q, X)
    distances, rows = index.search(Q, 200)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, 1))
    assert_same((distances, rows), gknn.Index(X).search(Q, 200))
    assert isinstance(rows, np.ndarray)
    for queries in chunked(Q, (0, 19, 11)), frame(Q, 3), None:
        found = index.search(queries, 7)
        assert all(isinstance(each, da.Array) for each in found)
        assert_same(found, gknn.Index(X).search(None if queries is None else Q, 7))


@pytest.mark.parametrize(
    ("metric", "params"),
    [("cosine", None), ("seuclidean", None), ("minkowski", {"p": 3, "w": [0.3, 1, 2, 0.7]})],
)
def test_every_shard_has_the_same_metric(metric, params, client):
    found = gknn.dask.Index(frame(X + 0.1, 3), metric, metric_params=params).search(Q, 5)
    assert_same(found, gknn.Index(X + 0.1, metric, metric_params=params).search(Q, 5))


def test_covariance_is_learned_over_all_shards(client):
    expected = np.sort(cdist(Q, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))))[:, :5]
    np.testing.assert_allclose(gknn.dask.Index(chunked(X), "mahalanobis").search(Q, 5)[0], expected)


def test_sparse_shards(client):
    found = gknn.dask.Index(chunked(X).map_blocks(sparse.csr_matrix), "cosine").search(Q, 5)
    assert_same(found, gknn.Index(sparse.csr_matrix(X), "cosine").search(Q, 5))


@settings(max_examples=15)
@given(st.lists(st.integers(0, 200), max_size=12), st.integers(1, 199))
def test_any_sharding_under_the_local_scheduler(cuts, k):
    rows = chunked(X, tuple(np.diff([0, *sorted(cuts), 200]).tolist()))
    assert_same(gknn.dask.Index(rows, "manhattan").search(Q, k), gknn.Index(X, "l1").search(Q, k))


def test_a_worker_with_a_gpu_agrees(backend):
    with dask.config.set(scheduler="sync"):
        found = gknn.dask.Index(chunked(X), "inner_product", backend=backend).search(Q, 5)
    assert_same(found, gknn.Index(X, "inner_product", backend="numpy").search(Q, 5))


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 4},
        {"n_neighbors": 6, "tie_break": "nearest", "scale": "minmax"},
        {"n_neighbors": 25, "weights": "distance", "scale": "zscore"},
    ],
)
def test_the_classifier_is_that_of_one_machine(params, client):
    one = gknn.KNeighborsClassifier(**params).fit(X, Y)
    many = gknn.dask.KNeighborsClassifier(**params).fit(chunked(X), chunked(Y, (7, 0, 193)))
    assert_same([many.classes_], [one.classes_])
    lazy = chunked(Q, (19, 0, 11))
    assert_same([many.predict(Q), many.predict_proba(lazy)], [one.predict(Q), one.predict_proba(Q)])
    assert_same([*many.kneighbors(Q), many.predict(lazy)], [*one.kneighbors(Q), one.predict(Q)])
    assert many.score(lazy, Y[:30]) == one.score(Q, Y[:30])


def test_data_frames_keep_their_index_and_their_columns_are_checked(client):
    table = frame(X, 4)
    table = table.assign(label=dd.from_pandas(pd.Series(Y, np.arange(200) * 10), 4))
    many = gknn.dask.KNeighborsClassifier().fit(table[COLUMNS], table["label"])
    one = gknn.KNeighborsClassifier().fit(X, Y)
    labels, shares = dask.compute(many.predict(frame(Q, 2)), many.predict_proba(frame(Q, 2)))
    assert labels.to_dict() == dict(zip(range(0, 300, 10), one.predict(Q), strict=True))
    assert list(shares.columns) == list(one.classes_)
    np.testing.assert_array_equal(shares, one.predict_proba(Q))
    np.testing.assert_array_equal(many.predict(None).compute(), one.predict(None))
    with pytest.raises(ValueError, match="Q has the columns"):
        many.predict(frame(Q, 2)[COLUMNS[::-1]])


def test_errors_name_the_global_row(client):
    bad = X.copy()
    bad[150, 2] = np.nan
    index, model = gknn.dask.Index(X), gknn.KNeighborsRegressor().fit(X, X[:, 0])
    for rows in chunked(bad), frame(bad, 3):
        with pytest.raises(ValueError, match="X contains NaN at row 150, column 2"):
            gknn.dask.Index(rows)
        with pytest.raises(ValueError, match="Q contains NaN at row 150, column 2"):
            index.search(rows, 1)[0].compute()
    with pytest.raises(ValueError, match="y contains NaN at row 150"):
        gknn.dask.KNeighborsClassifier().fit(chunked(X), bad[:, 2])
    with pytest.raises(ValueError, match="NaN at row 150, column 2"):
        gknn.dask.predict(model, chunked(bad)).compute()
    model.fit(pd.DataFrame(X, columns=COLUMNS), X[:, 0])
    with pytest.raises(ValueError, match=r"row 50 of partition 1 \(index 1500\), column 2"):
        gknn.dask.predict(model, frame(bad, 2)).compute()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: gknn.dask.Index(chunked(X)).search(Q, 201), "k = 201 neighbours from n = 200"),
        (lambda: gknn.dask.Index(chunked(X)).search(Q[:, :3], 1), "Q has 3 features"),
        (lambda: gknn.dask.Index(chunked(X)[:0]), "X is empty"),
        (lambda: gknn.dask.Index(chunked(X)[:, 0]), "X must be 2-D"),
        (lambda: gknn.dask.Index(chunked(X), "precomputed"), "cannot be sharded"),
        (lambda: gknn.dask.Index(chunked(X), algorithm="magic"), "algorithm must be"),
        (lambda: gknn.dask.KNeighborsClassifier().fit(chunked(X), Y[1:]), "200 and 199"),
        (lambda: gknn.dask.KNeighborsClassifier().fit(chunked(X), X), "one label for each row"),
        (lambda: gknn.dask.KNeighborsClassifier(weights="x").fit(X, Y), "weights must be"),
        (lambda: gknn.dask.KNeighborsClassifier().predict(Q), "not fitted"),
        (lambda: gknn.dask.predict(gknn.KNeighborsClassifier(), chunked(X)), "not fitted"),
        (lambda: gknn.dask.predict(gknn.KNeighborsClassifier().fit(X, Y), Q), "must be a 2-D Dask"),
    ],
)
def test_what_has_no_answer_is_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_shards_are_spread_evenly_and_stay_put_while_a_worker_is_idle(client, tmp_path):
    def slow_on_one_worker(query, row):
        (tmp_path / f"{int(row[0])}-{os.getpid()}").touch()
        time.sleep(0.15 * (row[0] == 0))
        return abs(query - row).sum()

    crowded = client.persist(da.arange(2, chunks=1)[:, None], workers=min(client.nthreads()))
    index = gknn.dask.Index(crowded, slow_on_one_worker)
    assert index.search(da.ones((12, 1), chunks=1), 1)[1].compute().tolist() == [[1]] * 12
    shards, workers = zip(*(path.name.split("-") for path in tmp_path.iterdir()), strict=True)
    assert sorted(shards) == ["0", "1"]
    assert len(set(workers)) == 2


def test_a_worker_runs_one_search_at_a_time_on_its_own_threads(client):
    def visit(_):
        from gknn.dask.cluster import whole_worker

        with whole_worker():
            index, began = gknn.Index([[0]]), time.monotonic()
            threads = budget_for(index.params, index.backend, index.metric).threads
            time.sleep(0.1)
            return began, time.monotonic(), threads

    visits = sorted(client.gather(client.map(visit, range(2), workers=min(client.nthreads()))))
    assert visits[0][1] <= visits[1][0]
    assert [threads for *_, threads in visits] == [2, 2]


@pytest.mark.parametrize("as_array", [False, True])
def test_predict_is_lazy_and_opens_the_model_once_on_each_worker(as_array, client, tmp_path):
    class Counted(gknn.KNeighborsClassifier):
        def __setstate__(self, state):
            (tmp_path / f"{os.getpid()}-{time.monotonic_ns()}").touch()
            super().__setstate__(state)

    queries = frame(X, 12).to_dask_array() if as_array else frame(X, 12)
    model = Counted().fit(X if as_array else pd.DataFrame(X, columns=COLUMNS), Y)
    labels = gknn.dask.predict(model, queries)
    assert not list(tmp_path.iterdir())
    assert list(labels.compute()) == list(model.predict(queries.compute()))
    workers = [int(path.name.split("-")[0]) for path in tmp_path.iterdir()]
    assert len(workers) == len(set(workers))
    assert set(workers) <= set(client.run(os.getpid).values())


def test_predict_from_parquet_to_parquet(client, tmp_path):
    model = gknn.KNeighborsClassifier(scale="zscore").fit(pd.DataFrame(X, columns=COLUMNS), Y)
    frame(X + 0.4, 5).to_parquet(tmp_path / "in")
    labels = gknn.dask.predict(model, dd.read_parquet(tmp_path / "in"))
    labels.to_frame().to_parquet(tmp_path / "out")
    written = pd.read_parquet(tmp_path / "out").sort_index()
    assert written.index.tolist() == list(range(0, 2000, 10))
    assert written["prediction"].tolist() == list(model.predict(frame(X + 0.4, 1).compute()))


@pytest.mark.parametrize(
    ("make", "y", "method"),
    [
        (lambda: gknn.KNeighborsClassifier(), Y, "predict_proba"),
        (lambda: gknn.KNeighborsClassifier(), np.c_[Y, Y[::-1]], "predict"),
        (lambda: gknn.RadiusNeighborsClassifier(outlier_label="none of these"), Y, "predict"),
        (lambda: gknn.KNeighborsRegressor(), X[:, 0], "predict"),
        (lambda: gknn.KNeighborsRegressor(), X[:, :3], "predict"),
    ],
)
@pytest.mark.filterwarnings("ignore:Outlier label")
def test_predict_maps_any_predictor_over_an_array(make, y, method):
    model = make().fit(X, y)
    mapped, expected = (
        gknn.dask.predict(model, chunked(Q, (1, 0, 29)), method),
        getattr(model, method)(Q),
    )
    assert mapped.shape == expected.shape
    np.testing.assert_array_equal(mapped.compute(), expected)


def test_the_answer_is_the_same_after_a_worker_is_killed_in_mid_search(client, tmp_path):
    def gap(query, row, fuse):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return abs(query - row).sum()
        os.kill(os.getpid(), signal.SIGKILL)

    metric, before = partial(gap, fuse=tmp_path / "fuse"), client.run(os.getpid)
    expected = gknn.KNeighborsClassifier(metric=metric, scale="minmax").fit(X, Y).predict_proba(Q)
    model = gknn.dask.KNeighborsClassifier(metric=metric, scale="minmax").fit(chunked(X), Y)
    (tmp_path / "fuse").touch()
    assert_same([model.predict_proba(Q)], [expected])
    assert len(before.items() & client.run(os.getpid).items()) == 1
    assert_same([model.predict_proba(Q)], [expected])


def test_a_sharded_model_is_not_mapped():
    with pytest.raises(ValueError, match="already sharded"):
        gknn.dask.predict(gknn.dask.KNeighborsClassifier(), da.zeros((2, 2)))


def test_dask_still_has_the_private_list_of_tasks_that_are_never_stolen():
    from distributed import stealing

    assert isinstance(stealing.fast_tasks, set)


def test_dask_tells_apart_models_that_differ_only_in_their_rows():
    from dask.base import tokenize

    first, second = (gknn.KNeighborsClassifier(1).fit([[i]], [i]) for i in range(2))
    assert tokenize(first) != tokenize(second)

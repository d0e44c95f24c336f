"""Rows that are never in memory, or on the device, all at once; and rows added later."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import gknn.index.segment
from gknn import Index, KNeighborsClassifier
from gknn.backends import to_host
from gknn.backends.gpu import GpuBackend
from gknn.index.block import Block

MB = 1 << 20


@pytest.fixture
def mapped(tmp_path):
    """A function that saves an array and returns it as a read-only memory map."""

    def save(array):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return np.load(path, mmap_mode="r")

    return save


def tied(n, d, seed=0):
    return np.random.default_rng(seed).integers(4, size=(n, d))


def assert_same(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(to_host(a), to_host(b))


def limited(X, limit, algorithm="matmul", metric="euclidean"):
    # The screen is named, as the planner may turn to Numba at any time, and importing it is large.
    return Index(X, metric, backend="numpy", algorithm=algorithm, memory_limit=limit)


def peak_of(work):
    """Return what `work()` gives and the most memory it takes beyond that, imports aside."""
    work()
    tracemalloc.start()
    try:
        result = work()
        return result, tracemalloc.get_traced_memory()[1] - sum(array.nbytes for array in result)
    finally:
        tracemalloc.stop()


def test_ties_across_blocks_go_to_the_lower_row(mapped, backend):
    X, Q = tied(30_000, 5), tied(20, 5, 1)
    table = cdist(Q, X)
    rows = np.argsort(table, axis=1, kind="stable")[:, :70]
    index = Index(mapped(X), memory_limit=MB, backend=backend)
    assert_same(index.search(Q, 70), (np.take_along_axis(table, rows, 1), rows))
    for found, distances in zip(index.within(Q, 1)[1], table, strict=True):
        assert sorted(found) == np.flatnonzero(distances <= 1).tolist()


@pytest.mark.parametrize(
    ("algorithm", "metric", "dtype", "order", "d"),
    [
        ("matmul", "euclidean", "f8", "F", 64),
        ("matmul", "euclidean", "u1", "C", 700),
        ("matmul", "cosine", "f2", "C", 128),
        ("matmul", "inner_product", "i2", "F", 128),
        ("matmul", "correlation", ">f4", "C", 64),
        ("matmul", "mahalanobis", "f8", "C", 32),
        ("reference", "manhattan", "i8", "C", 32),
        ("reference", "nan_euclidean", "f8", "C", 32),
        ("int8", "euclidean", "f4", "C", 64),
        ("tree", "euclidean", "f8", "C", 3),
    ],
)
def test_a_map_of_ten_times_the_limit_is_searched_within_it(
    algorithm, metric, dtype, order, d, mapped
):
    rng, n = np.random.default_rng(0), 10 * MB // (d * np.dtype(dtype).itemsize)
    X = rng.uniform(0, 200, (n, d)).astype(dtype, order=order)
    on_disk, Q = mapped(X), rng.uniform(0, 200, (4, d))
    found, peak = peak_of(lambda: limited(on_disk, MB, algorithm, metric).search(Q, 5))
    assert peak < MB
    assert_same(found, Index(X, metric, algorithm="reference").search(Q, 5))


@pytest.mark.parametrize("algorithm", ["matmul", "int8"])
@pytest.mark.parametrize(("n_queries", "k"), [(1500, 1), (20, 1500)])
def test_many_queries_or_neighbours_stay_within_the_limit(n_queries, k, algorithm, mapped):
    X = np.random.default_rng(0).standard_normal((4000, 64), np.float32)
    index = limited(mapped(X), 2 * MB, algorithm)
    found, peak = peak_of(lambda: index.search(X[:n_queries], k))
    assert peak < 2 * MB
    assert_same(found, Index(X, algorithm="matmul").search(X[:n_queries], k))


def test_a_radius_search_stays_within_the_limit(mapped):
    X = np.random.default_rng(0).normal(size=(10_000, 32))
    index = limited(mapped(X), 2 * MB)
    found, peak = peak_of(lambda: index.pairs_within(X[:100], 4.5))
    assert peak < 2 * MB
    assert_same(found, Index(X, algorithm="matmul").pairs_within(X[:100], 4.5))


def test_an_estimator_leaves_a_map_on_disk(mapped):
    X, y = tied(1500, 900) * 1.0, np.arange(1500) % 3
    on_disk = mapped(X)
    model = KNeighborsClassifier(algorithm="matmul", backend="numpy", memory_limit=2 * MB)
    found, peak = peak_of(lambda: [model.fit(on_disk, y).predict_proba(X[:9])])
    assert peak < 2 * MB
    assert_same(found, [model.fit(X, y).predict_proba(X[:9])])


def test_scaling_a_map_leaves_it_on_disk(mapped):
    X, y = tied(100_000, 16) * np.arange(16.0), np.arange(100_000) % 3
    options = {"scale": "zscore", "backend": "numpy", "algorithm": "matmul"}
    model, on_disk = KNeighborsClassifier(memory_limit=4 * MB, **options), mapped(X)
    tracemalloc.start()
    model.fit(on_disk, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    in_memory = KNeighborsClassifier(**options).fit(X, y)
    assert_same(model.kneighbors(X[:50]), in_memory.kneighbors(X[:50]))


def test_each_row_against_the_others_does_not_load_the_map(mapped):
    X = tied(150, 2500) * 1.0
    index, whole = limited(mapped(X[:140]), 2 * MB), Index(X, algorithm="matmul")
    index.add(X[140:].astype(np.uint8))
    found, peak = peak_of(lambda: index.search(None, 2))
    assert peak < 2 * MB
    assert_same(found, whole.search(None, 2))
    assert_same(index.pairs_within(None, 77), whole.pairs_within(None, 77))


@pytest.mark.parametrize("view", [np.asarray, lambda X: X[100:-7], lambda X: X[::-2, 1::3]])
def test_any_view_of_a_read_only_map_stays_on_disk(view, mapped, backend):
    X = tied(9000, 24) * 1.0
    rows = view(mapped(X))
    index, expected = Index(rows, memory_limit=MB, backend=backend), Index(view(X))
    assert np.shares_memory(index.data, rows)
    Q = view(X)[:9]
    assert_same(index.search(Q, 4), expected.search(Q, 4))
    assert_same(pickle.loads(pickle.dumps(index)).search(Q, 4), expected.search(Q, 4))


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_map_that_can_be_edited_is_copied(mode, mapped):
    X = np.load(mapped(np.eye(3)).filename, mmap_mode=mode)
    view = X[:]
    view.flags.writeable = False
    index = Index(view)
    X[:] = 0
    assert_same(index.search([[0, 1, 0]], 1), ([[0]], [[1]]))


def test_a_bad_row_is_named_by_its_number_in_the_whole(mapped, backend):
    X = np.ones((50_000, 8), np.float32)
    X[[43_210, 49_000], 5] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 43210, column 5"):
        Index(mapped(X), memory_limit=MB, backend=backend)
    with pytest.raises(ValueError, match="Q contains NaN at row 43210, column 5"):
        Index(X[:3], memory_limit=MB, backend=backend).search(mapped(X), 1)


def test_later_blocks_are_limited_by_what_earlier_ones_found(mapped, monkeypatch):
    seen, search = [], Block.search

    def watching(self, screen, job, queries, limits, *rest):
        seen.append(limits[0])
        return search(self, screen, job, queries, limits, *rest)

    monkeypatch.setattr(Block, "search", watching)
    Index(mapped(np.arange(50_000.0)[:, None]), memory_limit=MB).search([[0]], 3)
    assert seen[0] == np.inf
    assert set(seen[1:]) == {2}


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "manhattan"])
def test_rows_too_many_for_the_gpu_stream_from_the_host(metric, cupy, monkeypatch):
    X, Q = tied(12_000, 40) * 1.0, tied(10, 40, 1)
    monkeypatch.setattr(GpuBackend, "_free", lambda self: 2 * MB)
    index = Index(X[:-5], metric, backend="cupy")
    assert isinstance(index.data, np.ndarray)
    index.add(cupy.asarray(X[-5:]))
    found = index.search(cupy.asarray(Q), 6)
    assert isinstance(found[0], cupy.ndarray)
    assert_same(found, Index(X, metric, backend="numpy").search(Q, 6))


@given(st.lists(st.tuples(st.integers(1, 40), st.sampled_from("?bBefd")), min_size=2, max_size=9))
def test_adding_rows_is_as_building_on_all_of_them(additions):
    pieces = [(tied(n, 3, n) / 2).astype(dtype) for n, dtype in additions]
    index, whole = Index(pieces[0]), Index(np.vstack(pieces))
    for piece in pieces[1:]:
        index.add(piece)
    k = min(4, len(whole) - 1)
    assert_same(index.search(None, k), whole.search(None, k))
    assert_same(index.pairs_within(None, 0.5), whole.pairs_within(None, 0.5))


def test_a_refused_addition_changes_nothing(backend):
    index = Index(np.eye(2), backend=backend)
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        index.add([[0, 0], [np.nan, 0]])
    assert_same(index.search([[0, 0]], 2), ([[1, 1]], [[0, 1]]))


def test_the_cost_of_adding_follows_the_rows_added(monkeypatch):
    X, handled = tied(100_000, 4) * 1.0, []
    index = Index(X)
    index.search(X[:1], 1)
    for name in "check_rows", "points_of":
        original = getattr(gknn.index.segment, name)

        def counting(rows, *rest, original=original):
            handled.append(len(rows))
            return original(rows, *rest)

        monkeypatch.setattr(gknn.index.segment, name, counting)
    for i in range(128):
        index.add(X[i : i + 4] + 9)
        index.search(X[:1], 1)
    assert sum(handled) < 128 * 4 * 20

"""Sparse rows against SciPy's dense distances, and the sparse screen against the reference."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from gknn import Index
from gknn.core.sparse import SparsePoints

SCREENED = ["euclidean", "sqeuclidean", "cosine", "cityblock", "minkowski", "inner_product"]
OTHERS = ["chebyshev", "canberra", "braycurtis", "hamming", "jaccard", "yule", "russellrao"]


def documents(n, n_columns, words, seed):
    """Rows of unit length, in which a few columns are common and most are rare."""
    rng = np.random.default_rng(seed)
    columns = (n_columns ** rng.random(n * words)).astype(np.int64) - 1
    entries = rng.random(n * words) + 0.1, (np.repeat(np.arange(n), words), columns)
    rows = sparse.csr_array(entries, shape=(n, n_columns))
    rows.data /= np.repeat(np.sqrt((rows * rows).sum(axis=1)), np.diff(rows.indptr))
    return rows


def assert_same(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("name", SCREENED + OTHERS)
def test_distances_are_those_of_the_dense_rows(name, backend):
    X, Q = documents(400, 60, 8, 0), documents(30, 60, 8, 1)
    X.data[::3] *= -1
    a, b = Q.toarray(), X.toarray()
    a, b = (a != 0, b != 0) if name in OTHERS[-3:] else (a, b)
    params = {"p": 3} if name == "minkowski" else {}
    table = -a @ b.T if name == "inner_product" else cdist(a, b, name, **params)
    distances, rows = Index(X, name, backend=backend, **params).search(Q, 12)
    np.testing.assert_allclose(distances, np.sort(table)[:, :12], atol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, 1), atol=1e-12)


@pytest.mark.parametrize("name", SCREENED)
@given(
    seed=st.integers(0, 9999),
    n=st.sampled_from([1, 17, 300]),
    d=st.sampled_from([2, 30, 3000]),
    kind=st.sampled_from(["ties", "unit", "offset", "scales"]),
    p=st.sampled_from([0.5, 3, 7.5]),
)
def test_the_screen_gives_the_bits_of_the_reference(name, seed, n, d, kind, p):
    rng = np.random.default_rng(seed)
    rows, k = documents(n + 9, d, 4, seed), min(n, rng.choice([1, 3, 40]))
    if kind == "ties":
        rows.data = rng.integers(-1, 2, rows.nnz) * 1.0  # stored zeros, and rows of them
    if kind == "offset":
        rows.data += 1e8
    if kind == "scales":
        rows.data *= 10.0 ** rng.integers(-9, 9, rows.nnz)
    X, Q = rows[:n], sparse.vstack([rows[n:], rows[:2], rows[:1] * 0])
    reference = Index(X, name, p, algorithm="reference")
    index = Index(X, name, p, algorithm="sparse", memory_limit=rng.choice([None, 1]))
    assert_same(index.search(Q, k), expected := reference.search(Q, k))
    radii = expected[0][:, -1]
    assert_same(index.pairs_within(Q, radii), reference.pairs_within(Q, radii))


@pytest.mark.parametrize("name", ["cosine", "euclidean", "manhattan"])
def test_millions_of_columns_take_little_memory(name):
    X = documents(4000, 50_000_000, 20, 0)
    tracemalloc.start()
    index = Index(X, name, memory_limit=4 << 20)
    distances, rows = index.search(X[:200], 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (4 << 20) + 8 * X.data.nbytes
    assert index.plan(200, 3).screen == "sparse"
    assert rows[:, 0].tolist() == list(range(200))
    assert not distances[:, 0].any()


@pytest.mark.parametrize("name", ["cosine", "euclidean"])
def test_rows_that_share_nothing_with_a_query_are_not_all_measured(name, monkeypatch):
    X, measured = documents(5000, 1000, 5, 0), []
    X.resize(5000, 1001)
    Q = sparse.csr_array(([1.0], ([0], [1000])), shape=(2, 1001))
    expected = Index(X, name, algorithm="reference").search(Q, 4)
    distances = SparsePoints.distances

    def counting(self, mine, other, theirs):
        measured.append(len(theirs))
        return distances(self, mine, other, theirs)

    monkeypatch.setattr(SparsePoints, "distances", counting)
    assert_same(Index(X, name).search(Q, 4), expected)
    assert sum(measured) == 8
    assert name != "cosine" or expected[1].tolist() == [[0, 1, 2, 3]] * 2


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize(
    "form", ["csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_array"]
)
def test_any_mix_of_sparse_and_dense(form, dtype, backend):
    rng, to_sparse = np.random.default_rng(0), getattr(sparse, form)
    X, Q = (rng.choice([0, 0, 1, 200], (n, 9)).astype(dtype) for n in (50, 7))
    dense = Index(X)
    for first, second in (to_sparse, np.asarray), (np.asarray, to_sparse), (to_sparse, to_sparse):
        index = Index(first(X[:30]), backend=backend)
        for piece in X[30:40], X[40:45], X[45:]:
            index.add(second(piece))
        assert_same(index.search(second(Q), 5), dense.search(Q, 5))
        assert_same(index.pairs_within(second(Q), 250), dense.pairs_within(Q, 250))
        assert_same(pickle.loads(pickle.dumps(index)).search(None, 5), dense.search(None, 5))


def test_the_input_is_neither_edited_nor_followed():
    X = sparse.csr_array(([1.0, 2.0, 3.0, 5.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert Index(X).search([[2, 0, 4]], 1)[0] == 0
    assert X.indices.tolist() == [2, 0, 2, 1]
    X.sum_duplicates()
    index = Index(X)
    X.data[:] = 0
    assert index.search([[2, 0, 4]], 1)[0] == 0


@pytest.mark.parametrize("scale", [1e-200, 1e149])
def test_extreme_scales_neither_vanish_nor_overflow(scale):
    X, Q = sparse.csr_array([[0, 5], [3, 4], [1, 0]]) * scale, sparse.csr_array([[1, 0]]) * scale
    np.testing.assert_allclose(Index(X).search(Q, 3)[0] / scale, [[0, 20**0.5, 26**0.5]])
    np.testing.assert_allclose(
        Index(X, "cosine", algorithm="sparse").search(Q, 3)[0], [[0, 0.4, 1]]
    )


def test_a_function_gets_sparse_rows():
    X = sparse.csr_matrix([[1, 1, 1], [1, 0, 1], [0, 0, 1]])
    index = Index(X, lambda a, b: (a * b.T).toarray().item())
    assert_same(index.search(X[:1], 2), ([[1, 2]], [[2, 1]]))


def test_what_has_no_answer_is_refused():
    X = documents(40_000, 100, 3, 0).tolil()
    X[39_000, 77] = np.nan
    with pytest.raises(ValueError, match="NaN at row 39000, column 77"):
        Index(X)
    for name in "haversine", "correlation", "nan_euclidean", "seuclidean", "mahalanobis":
        with pytest.raises(ValueError, match=f"Metric '{name}' not valid for sparse input"):
            Index(X, name)
    with pytest.raises(ValueError, match="algorithm must be one of auto, sparse, reference"):
        Index(sparse.eye(3), algorithm="matmul")

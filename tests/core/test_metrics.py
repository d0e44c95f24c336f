"""Each metric against SciPy or scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors import VALID_METRICS, kneighbors_graph

from gknn import Index
from gknn.backends import to_host

D = 7
RNG = np.random.default_rng(0)
W, A = RNG.random(D) * (np.arange(D) != 2), RNG.normal(size=(D, D))
BOOLEAN = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
PLAIN = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]
CASES = [
    *((name, {}) for name in [*PLAIN, *BOOLEAN, "canberra", "braycurtis", "hamming"]),
    *((name, {}) for name in ["haversine", "nan_euclidean", "sokalmichener"]),
    *(("minkowski", {"p": p}) for p in (0.3, 0.5, 1.5, 2.5, 3, 4, 5)),
    *(("minkowski", {"p": p, "w": W}) for p in (1, 2, 3, np.inf)),
    ("sqeuclidean", {"w": W}),
    ("seuclidean", {"V": W + 0.1}),
    ("mahalanobis", {"VI": A @ A.T}),
    ("mahalanobis", {"VI": A[:, :3] @ A[:, :3].T}),
]
each_metric = pytest.mark.parametrize(("name", "params"), CASES)


def sample(name, n, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, D))
    if name in (*BOOLEAN, "hamming", "sokalmichener", "canberra"):
        rows = rng.integers(-1, 3, (n, D)) * (rng.random((n, D)) < 0.7)
        rows[:, 0] |= ~rows.any(axis=1)  # SciPy has no answer for two rows of zeros
    if name == "nan_euclidean":
        rows[:, 1:][rng.random((n, D - 1)) < 0.3] = np.nan
    return rng.uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi] if name == "haversine" else rows


def oracle(Q, X, name, params):
    if name in ("haversine", "nan_euclidean"):
        return pairwise_distances(Q, X, name)
    if name == "sokalmichener":
        return DistanceMetric.get_metric(name).pairwise(Q, X)
    return cdist(Q != 0, X != 0, name) if name in BOOLEAN else cdist(Q, X, name, **params)


def assert_same(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(to_host(a), to_host(b))


def test_every_name_of_scikit_learn_is_accepted():
    names = set().union(*VALID_METRICS.values()) - {"pyfunc", "precomputed"}
    for name in names:
        assert Index([[1, 0], [0, 1.5], [1, 1]], name).search([[1, 0]], 1)[1] == 0, name


@each_metric
def test_distances_are_the_oracles(name, params, backend):
    X, Q = sample(name, 300, 1), sample(name, 20, 2)
    distances, rows = Index(X, name, metric_params=params, backend=backend).search(Q, 25)
    table = oracle(Q, X, name, params)
    np.testing.assert_allclose(distances, np.sort(table)[:, :25], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(distances, np.take_along_axis(table, rows, 1), rtol=1e-9, atol=1e-9)
    reference = Index(X, name, metric_params=params, backend="numpy", algorithm="reference")
    assert_same((distances, rows), reference.search(Q, 25))


@each_metric
def test_batches_adds_pickles_and_radii_change_nothing(name, params):
    X, Q = sample(name, 3000, 3), sample(name, 70, 4)
    expected = Index(X, name, metric_params=params, algorithm="reference").search(Q, 6)
    index = Index(X[:2500], name, metric_params=params)
    index.add(X[2500:])
    revived = pickle.loads(pickle.dumps(index))
    for searched, some in (index, slice(None)), (revived, slice(9, 10)):
        assert_same(searched.search(Q[some], 6), [each[some] for each in expected])
    _, rows = index.within(Q, expected[0][:, -1])
    np.testing.assert_array_equal([found[:6] for found in rows], expected[1])
    if name != "russellrao":  # by its definition
        assert not index.search(X[::60], 1)[0].any()


@pytest.mark.parametrize("name", ["correlation", "seuclidean", "mahalanobis", "haversine"])
def test_euclidean_metrics_in_disguise_use_a_fast_screen(name):
    assert Index(sample(name, 5000, 0), name).plan(1000, 5).screen != "reference"


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_spread_is_learned_once_from_the_first_rows(name, xp, backend):
    X, Q = sample(name, 200, 5) @ A * 10.0 ** np.arange(-3, 4), sample(name, 9, 6)
    first = X[:150]
    params = {"V": first.var(axis=0, ddof=1)}
    params = params if name == "seuclidean" else {"VI": np.linalg.inv(np.cov(first.T))}
    index = Index(xp.asarray(first), name, backend=backend)
    index.add(X[150:])
    for each in (index, pickle.loads(pickle.dumps(index))):
        expected = np.sort(cdist(Q, X, name, **params))[:, :4]
        np.testing.assert_allclose(each.search(Q, 4)[0], expected, rtol=1e-7)


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_a_constant_column_adds_nothing(name):
    X, Q = sample(name, 50, 7), sample(name, 5, 8)
    padded = Index(np.c_[X, np.full(50, 0.1)], name).search(np.c_[Q, np.full(5, 9.0)], 3)
    np.testing.assert_allclose(padded[0], Index(X, name).search(Q, 3)[0])


@pytest.mark.parametrize(("name", "params"), [c for c in CASES if c[1].keys() - {"p"}])
def test_a_shared_offset_costs_no_precision(name, params):
    X, Q = (np.random.default_rng(seed).integers(50, size=(40, D)) for seed in (0, 1))
    far = Index(X + 1e15, name, metric_params=params).search(Q + 1e15, 5)
    assert_same(far, Index(X, name, metric_params=params).search(Q, 5))


def test_correlation_ignores_an_offset_and_takes_constant_rows():
    index = Index(1e15 + np.array([[3, 3, 3], [1, 2, 4], [4, 3, 1]]), "correlation")
    distances, rows = index.search([[2, 4, 8], [0.1, 0.1, 0.1]], 3)
    assert rows.tolist() == [[1, 0, 2], [0, 1, 2]]
    np.testing.assert_allclose(distances, [[0, 1, 2], [0, 1, 1]], atol=1e-15)


@pytest.mark.parametrize("scale", [1e-200, 1e140])
def test_extreme_scales_neither_vanish_nor_overflow(scale):
    X = np.array([[3, np.nan], [2, np.nan]]) * scale
    found = Index(X, "nan_euclidean").search([[0, 0]], 2)
    np.testing.assert_allclose(found[0], [[2 * 2**0.5 * scale, 3 * 2**0.5 * scale]])
    found = Index(X[:, :1], "seuclidean", metric_params={"V": [1e-40]}).search([[0]], 2)
    np.testing.assert_allclose(found[0], [[2e20 * scale, 3e20 * scale]])


def test_rows_with_no_column_in_common_are_infinitely_far(backend):
    index = Index([[np.nan, 1], [4, np.nan], [1, 1]], "nan_euclidean", backend=backend)
    distances, rows = index.search([[0, np.nan]], 3)
    assert rows.tolist() == [[2, 1, 0]]
    np.testing.assert_allclose(distances, [[2**0.5, 32**0.5, np.inf]])
    assert index.within([[0, np.nan]], 1e300)[1][0].tolist() == [2, 1]


@pytest.mark.parametrize("name", [*BOOLEAN, "braycurtis", "canberra"])
def test_two_rows_of_zeros_have_a_distance(name):
    assert Index([[0, 0]], name).search([[0, 0]], 1)[0] == (name == "russellrao")


def test_haversine_is_precise_nearby_and_reaches_the_antipode():
    index = Index([[0.5, 3 + 1e-9], [-0.5, 3 - np.pi]], "haversine")
    expected = [[1e-9 * np.cos(0.5), np.pi]]
    np.testing.assert_allclose(index.search([[0.5, 3]], 2)[0], expected, rtol=1e-6)
    assert len(index.within([[0.5, 3]], 4)[1][0]) == 2


def test_an_indefinite_matrix_serves_while_its_squares_are_positive():
    index = Index([[3, 1], [2, 0]], "mahalanobis", metric_params={"VI": [[1, 0], [0, -1]]})
    np.testing.assert_allclose(index.search([[0, 0]], 2)[0], [[2, 8**0.5]])
    with pytest.raises(ValueError, match="not positive semi-definite"):
        index.search([[3, 0]], 1)


def test_a_function_gets_the_query_then_the_row_and_its_parameters(xp, backend):
    def uphill(query, row, rate):
        return rate * np.maximum(row - query, 0).sum()

    X, Q = sample("", 40, 0), sample("", 6, 1)
    expected = np.sort(cdist(Q, X, uphill, rate=2))[:, :5]
    for metric, params in (uphill, {"rate": 2}), ("pyfunc", {"func": uphill, "rate": 2}):
        index = Index(xp.asarray(X), metric, metric_params=params, backend=backend)
        distances, _ = index.search(xp.asarray(Q), 5)
        assert isinstance(distances, xp.ndarray)
        np.testing.assert_array_equal(to_host(distances), expected)


@pytest.mark.parametrize(
    ("name", "params"),
    [("euclidean", {}), ("minkowski", {"p": 3}), ("pyfunc", {"func": np.dot}), *CASES[-3:-1]],
)
def test_metric_objects_of_scikit_learn(name, params):
    metric, X = DistanceMetric.get_metric(name, **params), sample(name, 30, 0)
    expected = np.sort(metric.pairwise(X[:4], X))[:, :5]
    np.testing.assert_allclose(Index(X, metric).search(X[:4], 5)[0], expected, atol=1e-12)


@given(st.integers(0, 999), st.integers(2, 40), st.sampled_from([np.asarray, sparse.csr_array]))
def test_precomputed_distances_give_the_search_that_made_them(seed, n, container):
    rng = np.random.default_rng(seed)
    X, Q, k = rng.integers(4, size=(n, 2)), rng.integers(4, size=(5, 2)), rng.integers(1, n)

    def table(rows):
        given = container(cdist(rows, X) + 1)
        if sparse.issparse(given):
            given.data[:] = cdist(rows, X).ravel()  # with its zeros stored
            return given
        return cdist(rows, X)

    direct, index = Index(X), Index(table(X), "precomputed")
    for queries, distances in (Q, table(Q)), (None, None):
        assert_same(index.search(distances, k), direct.search(queries, k))
        assert_same(index.pairs_within(distances, 1.5), direct.pairs_within(queries, 1.5))


def test_a_graph_offers_only_its_edges_and_is_left_as_it_was(backend):
    X = sample("", 60, 0)
    graph = kneighbors_graph(X, 5, mode="distance", include_self=True)
    columns = graph.indices.copy()
    index = pickle.loads(pickle.dumps(Index(graph, "precomputed", backend=backend)))
    np.testing.assert_array_equal(index.search(None, 4)[1], Index(X).search(None, 4)[1])
    np.testing.assert_array_equal(index.search(graph, 5)[1].ravel(), columns)
    np.testing.assert_array_equal(graph.indices, columns)
    assert set(map(len, index.within(None, np.inf)[1])) == {4}
    with pytest.raises(ValueError, match=r"6 neighbors per samples are required, .* only 5"):
        index.search(graph, 6)
    with pytest.raises(ValueError, match="cannot be added"):
        index.add(graph)


@pytest.mark.parametrize(
    ("X", "metric", "params", "message"),
    [
        (np.eye(2), "nearness", None, "Unknown metric 'nearness'"),
        (np.eye(2), "cosine", {"w": [1, 1]}, "takes no parameter 'w'"),
        (np.eye(2), "cosine", [1], "must be a dict"),
        (np.eye(2), "minkowski", {"p": 0}, "p must be a number above 0"),
        (np.eye(2), "minkowski", {"w": [1]}, r"w must hold numbers in the shape \(2,\)"),
        (np.eye(2), "minkowski", {"w": [1, -1]}, "0 or more"),
        (np.eye(2), "minkowski", {"w": [1, np.inf]}, "would overflow"),
        (np.eye(2), "seuclidean", {"V": [1, 0]}, "above 0"),
        (np.eye(2), "mahalanobis", {"VI": [[1, 0], [0, np.nan]]}, "must be finite"),
        ([[1, 2], [np.nan, 0]], "mahalanobis", None, "NaN at row 1, column 0"),
        ([[1, np.nan], [np.inf, 0]], "nan_euclidean", None, "infinity at row 1, column 0"),
        (np.eye(3), "haversine", None, "only valid in 2 dimensions"),
        (np.eye(2), "pyfunc", None, "needs a function"),
        (np.eye(2), lambda a, b: np.nan, None, "returned NaN"),
        (np.ones((2, 3)), "precomputed", None, "must be square"),
        ([[0, 1], [-1, 0]], "precomputed", None, "Negative values .* row 1, column 0"),
        ([[0, np.nan], [1, 0]], "precomputed", None, "NaN at row 0, column 1"),
    ],
)
def test_what_has_no_answer_is_refused(X, metric, params, message):
    with pytest.raises(ValueError, match=message):
        Index(X, metric, metric_params=params).search(None, 1)


def test_a_dense_search_does_not_import_scipy():
    code = "import gknn, sys; gknn.Index([[1], [2]]).search(None, 1); print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

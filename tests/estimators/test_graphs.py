import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, csr_matrix
from scipy.spatial.distance import cdist
from sklearn import neighbors

import gknn
from gknn.backends import to_host

X, Q = np.random.default_rng(0).random((2, 40, 3))
MODES = pytest.mark.parametrize("mode", ["connectivity", "distance"])


def assert_same_graph(ours, theirs):
    assert type(ours) is type(theirs)
    assert ours.shape == theirs.shape
    assert np.array_equal(ours.indptr, theirs.indptr)
    assert np.array_equal(ours.indices, theirs.indices)
    assert ours.data == pytest.approx(theirs.data)


@MODES
@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_transformers_agree_with_scikit_learn(name, mode, backend, xp):
    ours = getattr(gknn, name)(mode=mode, backend=backend)
    theirs = getattr(neighbors, name)(mode="distance", algorithm="kd_tree")
    if mode == "connectivity" and name[0] == "K":
        theirs.set_params(mode=mode)
    graphs = theirs.fit_transform(X), theirs.transform(Q)
    for graph in graphs * (mode == "connectivity"):
        graph.data[:] = 1
    assert_same_graph(ours.fit_transform(xp.asarray(X)), graphs[0])
    assert_same_graph(ours.transform(xp.asarray(Q)), graphs[1])
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@MODES
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize(
    ("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.5)]
)
def test_functions_agree_with_scikit_learn(name, size, mode, include_self):
    options = {"mode": mode, "include_self": include_self, "metric": "manhattan"}
    fitted = neighbors.NearestNeighbors(algorithm="brute", metric="manhattan").fit(X)
    expected = getattr(neighbors, name)(fitted, size, **options)
    for given_as in (X, gknn.NearestNeighbors(metric="manhattan").fit(X)):
        assert_same_graph(getattr(gknn, name)(given_as, size, **options), expected)


@given(seed=st.integers(0, 999), k=st.integers(1, 20))
def test_each_row_lists_itself_first_even_among_duplicates(seed, k):
    rows = np.random.default_rng(seed).integers(2, size=(30, 2))
    graph = gknn.KNeighborsTransformer(n_neighbors=k).fit_transform(rows)
    distances = cdist(rows, rows)
    expected = np.argsort(distances - np.eye(30), kind="stable")[:, : k + 1]
    assert np.array_equal(graph.indices.reshape(30, -1), expected)
    assert np.array_equal(graph.data.reshape(30, -1), np.take_along_axis(distances, expected, 1))


def test_a_row_that_is_not_its_own_nearest_is_not_put_first():
    graph = gknn.KNeighborsTransformer(n_neighbors=1, metric="inner_product").fit_transform(
        [[1], [2]]
    )
    assert (graph.indices.tolist(), graph.data.tolist()) == ([1, 0, 1, 0], [-2, -1, -4, -2])


@pytest.mark.parametrize("sort_results", [False, True])
def test_radius_results_come_by_row_or_by_distance(backend, xp, sort_results):
    radii, table = np.linspace(0, 1, 40), cdist(Q, X)
    model = gknn.NearestNeighbors(backend=backend).fit(X)
    distances, rows = model.radius_neighbors(xp.asarray(Q), radii, sort_results=sort_results)
    for i, radius in enumerate(radii):
        inside = np.flatnonzero(table[i] <= radius)
        inside = inside[np.argsort(table[i, inside])] if sort_results else inside
        assert isinstance(rows[i], xp.ndarray)
        assert np.array_equal(to_host(rows[i]), inside)
        assert to_host(distances[i]) == pytest.approx(table[i, inside])


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_the_sparse_interface_setting():
    assert type(gknn.kneighbors_graph(X, 2)) is csr_matrix
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(gknn.kneighbors_graph(X, 2)) is csr_array


def test_a_transformer_names_a_feature_for_each_training_row():
    names = gknn.KNeighborsTransformer().fit([[0], [1]]).get_feature_names_out()
    assert names.tolist() == ["kneighborstransformer0", "kneighborstransformer1"]

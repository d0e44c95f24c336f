"""Classifiers and regressors: against scikit-learn, across backends, and at their edges."""

import enum
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import gknn
from gknn import progress
from gknn.backends import to_host

rng = np.random.default_rng(0)
X, Q = rng.random((200, 3)), rng.random((50, 3))
Y = rng.integers(4, size=(200, 2))
y = Y[:, 0]
SIZES = {
    "KNeighborsClassifier": 6,
    "KNeighborsRegressor": 6,
    "RadiusNeighborsClassifier": 0.4,
    "RadiusNeighborsRegressor": 0.4,
}
EACH = pytest.mark.parametrize("name", SIZES)


def make(name, library=gknn, **params):
    return getattr(library, name)(SIZES[name], **params)


def answers(model, queries):
    """Return the predictions and any shares side by side, on the host."""
    shares = model.predict_proba(queries) if hasattr(model, "classes_") else []
    parts = [model.predict(queries), *(shares if isinstance(shares, list) else [shares])]
    return np.column_stack([to_host(part) for part in parts])


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@EACH
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d * d)])
@pytest.mark.parametrize("targets", [y, Y], ids=["one output", "two"])
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # scikit-learn's own
def test_agrees_with_scikit_learn(name, weights, targets):
    ours, theirs = (make(name, lib, weights=weights).fit(X, targets) for lib in (gknn, neighbors))
    for queries in (Q, X, None):
        assert answers(ours, queries) == pytest.approx(answers(theirs, queries), rel=1e-12)
    stakes = X[:, 0]
    if targets is y or "Regressor" in name:
        assert ours.score(None, targets, stakes) == pytest.approx(
            theirs.score(None, targets, stakes)
        )


@EACH
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("scale", [None, "minmax"])
def test_the_same_bits_on_any_backend_in_any_memory(name, weights, scale, backend, xp):
    rows, weight = np.round(X * 8) / 8, np.arange(200) % 4 / 3
    model = make(name, weights=weights, scale=scale, backend="numpy", algorithm="reference")
    model.fit(rows, Y, sample_weight=weight)
    other = clone(model).set_params(backend=backend, algorithm="auto", memory_limit=1)
    other.fit(xp.asarray(rows), xp.asarray(Y), sample_weight=xp.asarray(weight))
    for ours, queries in ((xp.asarray(Q), Q), (None, None)):
        assert isinstance(other.predict(ours), xp.ndarray)
        assert np.array_equal(answers(other, ours), answers(model, queries))
    assert type(other.predict(Q)) is np.ndarray
    assert other.score(xp.asarray(Q), xp.asarray(Y[:50])) == model.score(Q, Y[:50])


def test_device_queries_to_a_host_model_are_answered_on_the_device(cupy):
    model = gknn.KNeighborsClassifier(backend="numpy", scale="zscore").fit(X, y)
    assert np.array_equal(model.predict(cupy.asarray(Q)).get(), model.predict(Q))


def test_text_labels_stay_on_the_host(backend, xp):
    model = gknn.KNeighborsClassifier(1, backend=backend).fit(xp.asarray(X), y.astype(str))
    vote = model.vote(xp.asarray(X))
    assert np.array_equal(vote.labels, y.astype(str))
    assert all(isinstance(a, xp.ndarray) for a in (vote.shares, vote.tied, vote.rows))


@pytest.mark.parametrize(("tie_break", "winner"), [("label", "a"), ("nearest", "z")])
def test_a_split_vote(backend, tie_break, winner):
    for model in (gknn.KNeighborsClassifier(2), gknn.RadiusNeighborsClassifier(10)):
        model.set_params(tie_break=tie_break, backend=backend).fit([[1], [9]], ["z", "a"])
        assert model.predict([[0]]).tolist() == [winner]


def test_exact_matches_take_all_the_weight():
    model = gknn.KNeighborsRegressor(3, weights="distance").fit([[5], [5], [6]], [10, 20, 90])
    assert model.predict([[5]]).tolist() == [15]


Colour = enum.Enum("Colour", "RED GREEN BLUE")


@pytest.mark.parametrize(
    "labels",
    [
        [-7, 40, 1000],
        [2.0, -1.0, 1e300],
        [True, False, True],
        np.array([2**63 + 1, 2**63 + 2, 0], np.uint64),
        [b"b", b"a", b"c"],
        np.array(["2020-03", "2019-01", "2021-07"], "M8[M]"),
        np.array([1, "one", 2], object),
        list(Colour),
        pd.Series([(1, 2), (0, 5), (1, 1)]),
        pd.Series(["b", "a", "c"], dtype="category"),
        pd.Series([3, 1, 2], dtype="Int64"),
    ],
)
def test_labels_of_any_type(backend, labels):
    rows = [[0], [5], [9]]
    model = gknn.KNeighborsClassifier(1, backend=backend).fit(rows, labels)
    assert list(model.predict(rows)) == list(labels)
    assert model.score(rows, labels) == 1


def test_very_many_classes_build_no_table():
    rows = np.arange(90_000.0)[:, None]
    model = gknn.KNeighborsClassifier(3, algorithm="matmul", memory_limit=8 << 20).fit(
        rows, np.arange(90_000)
    )
    model.predict(rows[:500])
    assert peak_bytes(lambda: model.vote(rows[:500])) < 500 * 90_000 / 4
    assert np.array_equal(model.predict(rows[1:500]), np.arange(499))


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_many_queries_need_little_memory(name):
    queries, limit = np.tile(Q, (400, 1)), 2 << 20
    model = make(name, weights="distance", scale="minmax", memory_limit=limit)
    model.set_params(algorithm="matmul", backend="numpy").fit(X, y)
    expected = np.tile(model.predict(Q), 400)
    assert np.array_equal(model.predict(queries), expected)
    assert peak_bytes(lambda: model.predict(queries)) < limit + 3 * expected.nbytes


def test_one_crowded_radius_among_lonely_ones(backend, xp):
    rows = np.r_[np.zeros(3000), np.arange(10, 3010, 10)][:, None]
    model = gknn.RadiusNeighborsRegressor(backend=backend).fit(rows, rows[:, 0])
    queries = np.roll(rows[2999:], 150)
    assert np.array_equal(to_host(model.predict(xp.asarray(queries))), queries[:, 0])


def test_an_empty_radius_with_integer_targets(xp):
    model = gknn.RadiusNeighborsRegressor(1).fit([[0], [1]], [3, 4])
    with pytest.warns(UserWarning, match="predicting NaN"):
        values = model.predict(xp.asarray(np.array([[50], [0]])))
    assert np.array_equal(to_host(values), [np.nan, 3.5], equal_nan=True)


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize(
    ("labels", "outlier_label", "expected", "shares"),
    [
        (["a", "b", "b"], "unknown", "unknown", [0, 0]),
        (["a", "b", "b"], "most_frequent", "b", [0, 1]),
        (np.array([1, 2, 2], np.uint8), -1, -1, [0, 0]),
        ([1, 2, 2], 1, 1, [1, 0]),
    ],
)
def test_outliers(xp, labels, outlier_label, expected, shares):
    model = gknn.RadiusNeighborsClassifier(outlier_label=outlier_label).fit([[0], [5], [9]], labels)
    queries = xp.asarray(np.array([[0], [50]]))
    assert model.predict(queries).tolist() == [labels[0], expected]
    assert model.predict_proba(queries).tolist() == [[1, 0], shares]


@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax"])
def test_a_row_with_no_column_in_common_does_not_vote(backend, weights):
    model = gknn.KNeighborsRegressor(3, metric="nan_euclidean", weights=weights, backend=backend)
    model.fit([[np.nan, 1], [4, np.nan], [1, 1]], [100, 4, 1])
    value = model.predict([[0, np.nan]])[0]
    assert value == 2.5 if weights == "uniform" else 1 < value < 2.5
    with pytest.raises(ValueError, match="no column in common"):
        model.predict([[np.nan, np.nan]])


def test_sample_and_class_weights_multiply_votes(backend):
    rows, labels = [[0], [1], [2]], ["a", "b", "b"]
    model = gknn.KNeighborsClassifier(3, backend=backend)
    by_row = clone(model).fit(rows, labels, sample_weight=[5, 1, 1])
    by_class = model.set_params(class_weight={"a": 5}).fit(rows, labels)
    for vote in (by_row.vote([[2]]), by_class.vote([[2]])):
        assert (vote.labels.tolist(), vote.shares.tolist()) == (["a"], [[5 / 7, 2 / 7]])


def test_balanced_is_scikit_learns_balance():
    labels = y // 3
    balanced = gknn.KNeighborsClassifier(class_weight="balanced").fit(X, labels)
    weights = compute_sample_weight("balanced", labels)
    by_hand = gknn.KNeighborsClassifier().fit(X, labels, sample_weight=weights)
    assert np.array_equal(answers(balanced, Q), answers(by_hand, Q))


@EACH
def test_a_row_without_weight_is_as_if_absent(name):
    kept = X[:, 0] > 0.2 if "Radius" in name else X[:, 0] > 0.8
    weighted = make(name, weights="distance").fit(X, y, sample_weight=kept)
    absent = make(name, weights="distance").fit(X[kept], y[kept])
    assert np.array_equal(answers(weighted, X), answers(absent, X))
    assert np.array_equal(answers(weighted, None)[kept], answers(absent, None))


def test_a_class_without_weight_is_as_if_absent():
    weighted = gknn.KNeighborsClassifier(class_weight={0: 0}).fit(X, y)
    absent = gknn.KNeighborsClassifier().fit(X[y > 0], y[y > 0])
    assert np.array_equal(weighted.predict_proba(Q)[:, 1:], absent.predict_proba(Q))


def test_within_a_radius_a_weight_is_a_number_of_copies():
    weighted = gknn.RadiusNeighborsClassifier(0.5).fit(X, y, sample_weight=Y[:, 1])
    copies = gknn.RadiusNeighborsClassifier(0.5).fit(X.repeat(Y[:, 1], 0), y.repeat(Y[:, 1]))
    assert np.array_equal(answers(weighted, Q), answers(copies, Q))


def test_bagging_draws_rows_as_it_does_for_scikit_learn():
    ours, theirs = (
        BaggingClassifier(lib.KNeighborsClassifier(), random_state=0).fit(X, y).predict_proba(Q)
        for lib in (gknn, neighbors)
    )
    assert ours == pytest.approx(theirs)


def test_sample_weight_can_be_routed():
    model, params = gknn.KNeighborsRegressor(), {"sample_weight": X[:, 0]}
    expected = cross_val_predict(model, X, y, params=params)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_predict(model.set_fit_request(sample_weight=True), X, y, params=params)
    assert np.array_equal(routed, expected)
    assert not np.array_equal(routed, cross_val_predict(model, X, y))


def test_weights_routed_to_another_step_must_be_declined():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler, model = (
            StandardScaler().set_fit_request(sample_weight=True),
            gknn.KNeighborsRegressor(),
        )
        theirs = make_pipeline(clone(scaler), neighbors.KNeighborsRegressor())
        ours, weights = make_pipeline(scaler, model), np.abs(X[:, 0])
        with pytest.raises(ValueError, match="set_fit_request"):
            ours.fit(X, y, sample_weight=weights)
        model.set_fit_request(sample_weight=False)
        expected = theirs.fit(X, y, sample_weight=weights).predict(Q)
        assert ours.fit(X, y, sample_weight=weights).predict(Q) == pytest.approx(expected)


def test_braycurtis_on_signed_values_is_scipys():
    rows, query = [[1, -2], [-1, 3], [2, 2]], [[0.5, 1]]
    distances, _ = gknn.NearestNeighbors(metric="braycurtis").fit(rows).kneighbors(query, 3)
    assert distances == pytest.approx(np.sort(cdist(query, rows, "braycurtis")))
    assert distances[0, -1] == pytest.approx(1.4)  # scikit-learn's never exceeds 1


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
def test_softmax_weighs_by_similarity_over_temperature(backend, metric):
    similarity = Q @ X.T if metric == "inner_product" else 1 - cdist(Q, X, "cosine")
    nearest = np.argsort(-similarity)[:, :9]
    weights = np.exp(np.take_along_axis(similarity, nearest, 1) / 0.07)
    model = gknn.KNeighborsRegressor(9, weights="softmax", temperature=0.07, metric=metric)
    predicted = model.set_params(backend=backend).fit(X, y).predict(Q)
    assert predicted == pytest.approx(np.average(y[nearest], axis=1, weights=weights))


@given(seed=st.integers(0, 999), k=st.integers(1, 11))
def test_none_leaves_each_row_out_even_among_copies(seed, k):
    rng = np.random.default_rng(seed)
    rows, values = rng.integers(2, size=(12, 2)), rng.random(12)
    model = gknn.KNeighborsRegressor(k)
    alone = [
        model.fit(np.delete(rows, i, 0), np.delete(values, i)).predict(rows[[i]]) for i in range(12)
    ]
    assert np.array_equal(model.fit(rows, values).predict(None), np.concatenate(alone))


@EACH
def test_sparse_and_precomputed_input_vote_like_dense(name):
    expected = make(name).fit(X, y)
    sparse = make(name).fit(csr_array(X), y)
    given = make(name, metric="precomputed").fit(cdist(X, X), y)
    assert np.array_equal(answers(sparse, csr_array(Q)), answers(expected, Q))
    assert np.array_equal(answers(given, cdist(Q, X)), answers(expected, Q))
    for model in (sparse, given):
        assert np.array_equal(answers(model, None), answers(expected, None))


def test_vote_says_everything_from_one_search():
    classifier, regressor = gknn.KNeighborsClassifier(4).fit(X, y), gknn.KNeighborsRegressor(4)
    regressor.fit(X, y)
    expected, searched = answers(classifier, Q), []
    with progress.watching(lambda screen, n: searched.append(n)):
        vote, estimate = classifier.vote(Q), regressor.vote(Q)
        classifier.set_params(weights="distance").partial_fit(Q, np.full(50, -1))
        assert np.array_equal(np.c_[vote.labels, vote.shares], expected)
    assert sum(searched) == 2 * len(Q)
    assert np.array_equal(vote.tied, np.diff(np.sort(vote.shares))[:, -1] == 0)
    assert np.array_equal(estimate.values, y[vote.rows].mean(axis=1))
    assert np.array_equal((vote.distances, vote.rows), regressor.kneighbors(Q))
    assert np.array_equal(estimate[1:], regressor.kneighbors(Q))


def test_several_text_columns_are_voted_from_one_search():
    labels = pd.DataFrame({"kind": np.array(list("abcd"))[y], "batch": Y[:, 1]})
    predicted = gknn.KNeighborsClassifier().fit(X, labels).predict(Q)
    for column, name in zip(predicted.T, labels, strict=True):
        assert list(column) == list(gknn.KNeighborsClassifier().fit(X, labels[name]).predict(Q))


def test_one_model_serves_several_threads():
    model = gknn.KNeighborsClassifier(weights="distance").fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict_proba, np.split(Q, 25)))
    assert np.array_equal(np.concatenate(results), model.predict_proba(Q))


@EACH
def test_tensors_in_give_tensors_out(name):
    torch = pytest.importorskip("torch")
    rows, queries = (torch.from_numpy(each).half() for each in (X, Q))
    model = make(name, scale="zscore").set_params(**{"radius": 2} if "Radius" in name else {})
    expected = [model.fit(rows.numpy(), y).predict(each) for each in (queries.numpy(), None)]
    model.fit(rows, torch.from_numpy(y))
    for each, values in zip((queries, None), expected, strict=True):
        assert torch.equal(model.predict(each), torch.from_numpy(values))


def test_numbers_among_words_stay_numbers():
    model = gknn.KNeighborsClassifier(1).fit([[0], [5]], [1, "a"])
    assert model.predict([[0], [5]]).tolist() == [1, "a"]

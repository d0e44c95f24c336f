import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import gknn
from gknn.backends import to_host
from gknn.core import scaling

METHODS = pytest.mark.parametrize("method", scaling.METHODS)
X, Q = np.random.default_rng(0).normal(size=(2, 60, 4)) * [1, 1e3, 1e-3, 5] + [0, 7, 1, -90]


@METHODS
def test_agrees_with_scikit_learn_and_inverts(xp, method):
    expected = (MinMaxScaler if method == "minmax" else StandardScaler)().fit(X).transform(Q)
    scaler = gknn.Scaler(method).fit(xp.asarray(X))
    scaled = scaler.transform(xp.asarray(Q))
    assert isinstance(scaled, xp.ndarray)
    assert to_host(scaled) == pytest.approx(expit(expected) if method == "sigmoid" else expected)
    assert to_host(scaler.inverse_transform(scaled)) == pytest.approx(Q)


@METHODS
@given(seed=st.integers(0, 999), n=st.integers(1, 90), dtype=st.sampled_from(["f4", "f8", "i8"]))
def test_statistics_do_not_depend_on_order_grouping_or_backend(xp, method, seed, n, dtype):
    rng = np.random.default_rng(seed)
    rows = (rng.standard_cauchy((n, 4)) * [1, 1e9, 1e-42, 0] + [1e9, 0, 0, 0]).astype(dtype)
    blocks = np.split(rng.permutation(rows), np.sort(rng.integers(n + 1, size=3)))

    def over_blocks(task):
        return [pickle.loads(pickle.dumps(task))(xp.asarray(block)) for block in blocks]

    whole, parts = gknn.Scaler(method).fit(rows), scaling.learn(method, over_blocks)
    assert whole.centre_.tobytes() == parts.centre.tobytes()
    assert whole.spread_.tobytes() == parts.spread.tobytes()
    if method != "sigmoid":
        assert to_host(parts.apply(xp.asarray(rows))).tobytes() == whole.transform(rows).tobytes()


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1.7e9, 1e-3), (0, 1e140), (0, 1e-300)])
def test_mean_and_deviation_are_those_of_exact_arithmetic(offset, size):
    column = offset + size * np.random.default_rng(1).lognormal(size=500)
    exact = [Fraction(value) / Fraction(size) for value in column]
    mean = sum(exact) / 500
    deviation = float(sum((value - mean) ** 2 for value in exact) / 500) ** 0.5
    scaler = gknn.Scaler("zscore").fit(column[:, None])
    assert scaler.centre_[0] / size == pytest.approx(float(mean), rel=1e-15)
    assert scaler.spread_[0] / size == pytest.approx(deviation, rel=1e-8 if offset else 1e-15)


@METHODS
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_constant_column_adds_nothing_to_a_distance(method, metric):
    model = gknn.NearestNeighbors(scale=method, metric=metric)
    expected = model.fit(X[:, :2]).kneighbors(Q[:, :2])
    model.fit(np.c_[X[:, :2], np.full(60, 0.1)])
    assert np.array_equal(model.kneighbors(np.c_[Q[:, :2], Q[:, 2] * 1e140]), expected)


@METHODS
def test_scale_is_a_scaler_learned_from_the_training_rows(method):
    scaler, y = gknn.Scaler(method).fit(X), X[:, 0]
    model = gknn.KNeighborsRegressor(weights="distance", scale=method).fit(X, y)
    by_hand = gknn.KNeighborsRegressor(weights="distance").fit(scaler.transform(X), y)
    assert np.array_equal(model.predict(Q), by_hand.predict(scaler.transform(Q)))
    assert np.array_equal(model.predict(None), by_hand.predict(None))


@METHODS
def test_nan_is_skipped_and_kept_under_nan_euclidean(xp, method):
    rows = np.array([[0, np.nan, np.nan], [np.nan, 1, np.nan], [4, 3, np.nan]])
    model = gknn.NearestNeighbors(n_neighbors=2, metric="nan_euclidean", scale=method)
    model.fit(xp.asarray(rows))
    assert model.scaler_.spread_.tolist() == ([4, 2, 0] if method == "minmax" else [2, 1, 0])
    assert to_host(model.kneighbors()[0])[0, 1] == np.inf


def test_without_the_mean_zero_stays_zero():
    expected = StandardScaler(with_mean=False).fit_transform(X)
    assert gknn.Scaler("zscore", with_mean=False).fit_transform(X) == pytest.approx(expected)


def test_data_frames_keep_their_names():
    frame = pd.DataFrame(X, columns=list("abcd"))
    scaled = gknn.Scaler().set_output(transform="pandas").fit_transform(frame)
    assert list(scaled.columns) == list("abcd")


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: gknn.Scaler("unit").fit(X), "method must be one of"),
        (lambda: gknn.Scaler().fit([[0, 1], [2, np.nan]]), "NaN at row 1, column 1"),
        (lambda: gknn.Scaler().fit(X).transform(X[:, :2]), "2 features"),
        (lambda: gknn.Scaler().fit(X).inverse_transform(X[:, :1]), "1 features"),
        (lambda: gknn.Scaler("sigmoid").fit(X).inverse_transform(X), "between 0 and 1"),
        (lambda: gknn.NearestNeighbors(scale="zscore").fit(csr_array(X)), "sparse"),
        (lambda: gknn.NearestNeighbors(scale="zscore").fit(X).kneighbors(csr_array(X)), "sparse"),
    ],
)
def test_refusals(act, message):
    with pytest.raises(ValueError, match=message):
        act()


def test_a_sigmoid_leaves_a_row_at_zero_from_its_copy(backend, xp):
    rows = np.random.default_rng(0).normal(size=(300, 5))
    model = gknn.NearestNeighbors(n_neighbors=1, scale="sigmoid", backend=backend).fit(rows)
    assert not model.kneighbors(xp.asarray(rows))[0].any()


def test_rows_saved_under_numpys_exp_stay_at_zero_from_their_copies(backend, xp):
    rows = np.random.default_rng(0).normal(size=(300, 5))
    model = gknn.NearestNeighbors(n_neighbors=1, scale="sigmoid", backend=backend).fit(rows)
    state = model.export_state()
    del state["own_exp"], state["unscaled_rows"]
    state["rows"] = 1 / (1 + np.exp(-(rows - state["centre"]) / state["spread"]))
    for _ in range(2):  # and once saved again
        state = model.restore_state(state).export_state()
        assert not model.kneighbors(xp.asarray(rows))[0].any()

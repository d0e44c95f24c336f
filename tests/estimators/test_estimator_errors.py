"""Bad parameters and input get an error that names the cause."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import BallTree

import gknn

X, y = np.arange(12.0).reshape(6, 2), np.array([0, 1] * 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_neighbors", k) for k in (0, -1, 2.5, True, "3")),
        *(("temperature", t) for t in (0, -1, np.nan, np.inf, "hot")),
        *(("class_weight", w) for w in ("even", {0: -1}, {"0": 2}, [None, None], 3)),
        *(("p", p) for p in (0, np.nan, "2")),
        *(("weights", w) for w in ("near", [1, 2])),
        *(("tie_break", rule) for rule in ("coin", None)),
        *(("scale", method) for method in ("unit", True)),
        ("metric", "nearness"),
        ("metric_params", [1]),
        ("algorithm", "magic"),
        ("leaf_size", 0),
        ("n_jobs", 0),
        ("backend", "tpu"),
        ("memory_limit", "1GB"),
    ],
)
def test_a_bad_parameter_is_named_in_fit(name, value):
    model = gknn.KNeighborsClassifier(**{name: value})
    with pytest.raises(ValueError, match=name):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gknn.RadiusNeighborsRegressor(-1), "radius"),
        (gknn.RadiusNeighborsRegressor(np.nan), "radius"),
        (gknn.KNeighborsTransformer(mode="both"), "mode"),
        (gknn.NearestNeighbors(metric="precomputed", scale="minmax"), "no columns to scale"),
        (gknn.NearestNeighbors(metric="precomputed"), "square"),
    ],
)
def test_other_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("rows", "labels", "weights", "message"),
    [
        (X[:0], y[:0], None, "empty"),
        (X[:, 0], y, None, "2-D"),
        ([["a", "b"]] * 6, y, None, "numeric"),
        (
            pd.DataFrame({"a": pd.array([1, None] * 3), "b": True}),
            y,
            None,
            "NaN at row 1, column 0",
        ),
        (np.ma.masked_equal(X, 3), y, None, "masked"),
        (X, y[:5], None, "6 and 5"),
        (X, None, None, "y is None"),
        (X, np.zeros((6, 2, 2)), None, "shape"),
        (X, [0, 1, np.nan, 1, 0, 1], None, "NaN at row 2"),
        (X, ["a", "b", None] * 2, None, "None at row 2"),
        (X, pd.array(["a", pd.NA] * 3), None, "at row 1"),
        (X, y + 0.5, None, "continuous"),
        (X, y, [1, 2], "sample_weight must have shape"),
        (X, y, [1, 1, -1] * 2, "negative at row 2"),
        (X, y, [1, np.inf] * 3, "infinity at row 1"),
        (X, y, np.zeros(6), "all are zero"),
    ],
)
def test_bad_training_data(rows, labels, weights, message):
    with pytest.raises(ValueError, match=message):
        gknn.KNeighborsClassifier().fit(rows, labels, sample_weight=weights)


@pytest.mark.parametrize(
    ("targets", "message"), [(list("abcdef"), "numbers"), (y / 1 - np.inf, "infinity")]
)
def test_bad_regression_targets(targets, message):
    with pytest.raises(ValueError, match=message):
        gknn.KNeighborsRegressor().fit(X, targets)


@pytest.mark.parametrize("scale", [None, "sigmoid"])
def test_a_bad_cell_is_named_by_its_place_among_all_the_queries(xp, scale):
    queries = np.zeros((50_000, 2))
    queries[49_999, 1] = np.inf
    model = gknn.KNeighborsClassifier(scale=scale, memory_limit=1).fit(X, y)
    with pytest.raises(ValueError, match="X contains infinity at row 49999, column 1"):
        model.predict(xp.asarray(queries))


def test_too_few_rows_is_an_error_at_query_time():
    with pytest.raises(ValueError, match="n_neighbors = 7, n_samples_fit = 6"):
        gknn.KNeighborsClassifier(7).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="5 other training rows"):
        gknn.KNeighborsClassifier(6).fit(X, y).predict(None)
    with pytest.raises(ValueError, match="3 training rows whose weight is above zero"):
        gknn.KNeighborsClassifier(4).fit(X, y, sample_weight=y).predict(X)


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        gknn.KNeighborsClassifier().fit(frame, y).predict(frame[["b", "a"]])


def test_scoring_against_labels_of_another_type_is_refused():
    with pytest.raises(ValueError, match="classes are numbers, but y holds text"):
        gknn.KNeighborsClassifier().fit(X, y).score(X, y.astype(str))


def test_a_tree_or_estimator_for_another_metric_is_refused():
    for other in (BallTree(X, metric="manhattan"), gknn.NearestNeighbors(p=1).fit(X)):
        with pytest.raises(ValueError, match="built for the metric manhattan"):
            gknn.NearestNeighbors().fit(other)


def test_a_misspelt_keyword_of_fit_is_refused():
    with pytest.raises(TypeError, match="sample_weights"):
        gknn.KNeighborsClassifier().fit(X, y, sample_weights=y)


def test_scikit_learns_search_is_never_imported():
    script = (
        "import sys, gknn; gknn.KNeighborsClassifierCV().fit([[0], [1]], [0, 1]).score([[0]], [0]);"
        "print([name for name in ('sklearn.neighbors', 'sklearn.metrics') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_nan_in_a_list_of_words_is_no_class():
    with pytest.raises(ValueError, match="NaN at row 1"):
        gknn.KNeighborsClassifier(1).fit([[0], [1]], ["a", np.nan])


@pytest.mark.parametrize("change", [{"metric": "manhattan"}, {"p": 4}])
def test_a_metric_that_was_never_fitted_is_not_saved(change, tmp_path):
    model = gknn.KNeighborsClassifier(1, p=3).fit([[0], [1]], [0, 1]).set_params(**change)
    with pytest.raises(ValueError, match="changed since fit"):
        gknn.save(model, tmp_path / "model.gknn")

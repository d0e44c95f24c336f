"""KNeighborsClassifierCV's scores are those of fitting each candidate alone."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_validate,
)
from sklearn.utils.class_weight import compute_sample_weight

import gknn
from gknn import progress

rng = np.random.default_rng(0)
X = rng.integers(5, size=(90, 3)) * [1, 1, 3]  # with many ties
y = (X[:, 0] + rng.integers(3, size=90)) // 3
GRID = {
    "n_neighbors": [1, 2, 4, 9],
    "weights": ["uniform", "distance"],
    "tie_break": ["label", "nearest"],
}


def assert_like_a_grid_search(rows, labels, cv, scoring=None, fit=None, grid=GRID, **params):
    ours = gknn.KNeighborsClassifierCV(cv=cv, scoring=scoring, **grid, **params)
    theirs = GridSearchCV(gknn.KNeighborsClassifier(**params), grid, cv=cv, scoring=scoring)
    ours, theirs = (model.fit(rows, labels, **(fit or {})).cv_results_ for model in (ours, theirs))
    order = [theirs["params"].index(candidate) for candidate in ours["params"]]
    assert sorted(order) == list(range(len(theirs["params"])))
    assert np.array_equal(ours["mean_test_score"], theirs["mean_test_score"][order])
    assert np.array_equal(ours["rank_test_score"], theirs["rank_test_score"][order])


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "roc_auc_ovr"])
def test_any_scorer(scoring):
    assert_like_a_grid_search(X, y, 3, scoring)


def test_a_scorer_of_ones_own():
    assert_like_a_grid_search(X, y, 2, lambda model, X, y: model.predict_proba(X)[:, 0].sum())


@pytest.mark.parametrize("params", [{"scale": "zscore"}, {"metric": "seuclidean"}], ids=str)
def test_what_is_learned_is_learned_in_each_split(params):
    assert_like_a_grid_search(X, y.astype(str), ShuffleSplit(2, random_state=0), **params)


@pytest.mark.parametrize("scale", [None, "zscore"])
def test_the_leave_one_out_splitter(scale):
    assert_like_a_grid_search(
        X[:20],
        y[:20],
        LeaveOneOut(),
        grid={"n_neighbors": [1, 4], "weights": ["uniform"], "tie_break": ["label"]},
        scale=scale,
    )


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="its search weighs no scores")
def test_groups_and_weights():
    fit = {"groups": np.arange(90) // 10, "sample_weight": np.arange(90) % 4}
    assert_like_a_grid_search(X, y, GroupKFold(3), "accuracy", fit, class_weight="balanced")


def test_groups_can_be_routed():
    groups, model = np.arange(90) // 10, gknn.KNeighborsClassifierCV(cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(groups=True, sample_weight=False)
        scores = cross_validate(model, X, y, cv=KFold(2), params={"groups": groups})["test_score"]
    assert (scores > 0.4).all()


def test_other_kinds_of_input():
    assert_like_a_grid_search(csr_array(X), y, 2)
    assert_like_a_grid_search(cdist(X, X), y, 2, metric="precomputed")
    assert_like_a_grid_search(pd.DataFrame(X, columns=list("abc")), pd.Series(y), 2)
    assert_like_a_grid_search(X, np.c_[y == 0, y == 1], 2, "f1_micro")


def test_leave_one_out_is_one_search_and_the_winner_predicts(backend, xp):
    searched = []
    with progress.watching(lambda screen, n: searched.append(n)):
        model = gknn.KNeighborsClassifierCV(backend=backend, **GRID).fit(
            xp.asarray(X), xp.asarray(y)
        )
    assert sum(searched) == len(X)
    results = pd.DataFrame(model.cv_results_)
    alone = [gknn.KNeighborsClassifier(**params).fit(X, y) for params in results.params]
    scores = [each.score(None, y) for each in alone]
    assert results.mean_test_score.tolist() == scores
    assert (model.best_index_, model.best_score_) == (np.argmax(scores), max(scores))
    assert model.n_neighbors_ == alone[model.best_index_].n_neighbors
    assert np.array_equal(
        model.predict_proba(X + 0.3), alone[model.best_index_].predict_proba(X + 0.3)
    )


def test_a_splitter_and_a_scorer_on_the_device(cupy):
    model = gknn.KNeighborsClassifierCV(cv=3, scoring="neg_log_loss", scale="minmax")
    expected = model.set_params(backend="numpy").fit(X, y).cv_results_["mean_test_score"]
    model.set_params(backend="cupy").fit(cupy.asarray(X), cupy.asarray(y))
    assert np.array_equal(model.cv_results_["mean_test_score"], expected)


def test_the_default_score_weighs_classes_as_the_vote_does():
    model = gknn.KNeighborsClassifierCV([5], class_weight="balanced").fit(X, y)
    assert model.best_score_ == model.score(None, y, compute_sample_weight("balanced", y))


@pytest.mark.parametrize(("n", "largest"), [(2, 1), (80, 7), (81, 9), (3000, 51)])
def test_the_default_candidates_and_the_smallest_of_equals(n, largest):
    model = gknn.KNeighborsClassifierCV().fit(np.arange(n)[:, None], np.zeros(n))
    assert model.cv_results_["param_n_neighbors"].tolist() == list(range(1, largest + 1, 2))
    assert model.n_neighbors_ == 1


def test_later_rows_change_no_setting():
    model = gknn.KNeighborsClassifierCV().fit(X[:50], y[:50])
    k = model.n_neighbors_
    expected = gknn.KNeighborsClassifier(k).fit(X, y).predict_proba(X)
    assert np.array_equal(model.partial_fit(X[50:], y[50:]).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": []}, "no candidates"),
        ({"n_neighbors": [1, 0]}, "n_neighbors must be"),
        ({"n_neighbors": [90]}, "n_neighbors = 90"),
        ({"weights": ["uniform", "near"]}, "weights must be"),
        ({"tie_break": ["coin"]}, "tie_break must be"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"scoring": lambda model, X, y: np.nan}, "NaN for every"),
        ({"scoring": lambda model, X, y: model.score(X[:9], y[:9])}, "whole and unchanged"),
        ({"cv": []}, "no splits"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        gknn.KNeighborsClassifierCV(**params).fit(X, y)

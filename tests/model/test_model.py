"""The model on its own, with no estimator around it."""

import subprocess
import sys

import numpy as np
import pytest

import gknn
from gknn.backends import to_host
from gknn.model import training
from gknn.model.classification import Classification
from gknn.model.model import Model
from gknn.model.regression import Regression
from gknn.model.settings import Rule, Settings

rng = np.random.default_rng(0)
X, Q, y = rng.integers(4, size=(50, 3)) * [1, 2, 30.0], rng.random((9, 3)), rng.integers(3, size=50)


def test_it_imports_neither_scikit_learn_nor_scipy():
    script = "import sys, gknn.model.files; print({'sklearn', 'scipy', 'pyarrow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_model_stays_as_it_is_when_two_others_grow_from_it():
    rule = Rule(by_radius=False, n_neighbors=1)
    base = Model.fit(Settings(), np.array([[0]]), Regression, [0])
    base = base.with_rows(np.array([[1]]), [1], None)  # which leaves spare places to compete for
    first, second = (base.with_rows(np.array([[2]]), [value], None) for value in (20, 30))
    answers = [model.predict(np.array([[2]]), rule)[0] for model in (base, first, second)]
    assert answers == [1, 20, 30]


@pytest.mark.parametrize("sample_weight", [None, np.arange(50) % 3])
def test_voters_found_once_serve_every_smaller_k(backend, sample_weight):
    settings = Settings(scale="zscore", backend=backend)
    model = Model.fit(settings, X, Classification, y, sample_weight=sample_weight)
    voters = model.voters(None, Rule(by_radius=False, n_neighbors=9))
    for k in (1, 4, 9):
        rule = Rule(by_radius=False, n_neighbors=k, weights="distance")
        expected = to_host(model.predict(None, rule))
        assert np.array_equal(to_host(model.predict(voters, rule)), expected)


def test_the_voters_on_a_training_row_are_its_neighbours_in_the_index():
    voters = Model.fit(Settings(), X, Classification, y).voters(None, Rule(False, 6))
    np.testing.assert_array_equal(voters, gknn.Index(X).search(None, 6))


def test_unscaled_queries_are_checked_by_the_index_alone(monkeypatch):
    estimator = gknn.KNeighborsClassifier().fit(X, y)
    monkeypatch.setattr(training, "check_rows", None)  # which would fail if it were called
    estimator.predict(Q), estimator.kneighbors(Q)
    with pytest.raises(ValueError, match="X contains NaN at row 0, column 0"):
        estimator.kneighbors(Q * np.nan)

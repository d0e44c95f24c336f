"""Estimators that gknn 0.1.0 pickled still open."""

import pickle
from pathlib import Path

import numpy as np
import pytest

Q = [[1, 20], [8, 35], [99, 99]]


def answer(estimator):
    methods = "predict_proba", "predict", "transform", "kneighbors"
    return next(getattr(estimator, name) for name in methods if hasattr(estimator, name))(Q)


@pytest.fixture
def pickled():
    # Never write this file again. It has six estimators of six rows, each with its answer to Q.
    if np.lib.NumpyVersion(np.__version__) < "1.26.1":
        pytest.skip("this NumPy cannot read the arrays that NumPy 2 pickles")
    return pickle.loads(Path(__file__).with_name("version-0.1.0.pickle").read_bytes())


def test_they_answer_as_they_did_and_pickle_again(pickled):
    assert len(pickled) == 6
    for estimator, expected in pickled:
        np.testing.assert_array_equal(answer(estimator), expected)
        np.testing.assert_array_equal(answer(pickle.loads(pickle.dumps(estimator))), expected)


def test_they_take_more_rows(pickled):
    for estimator, _ in pickled[:5]:
        y = ["a", "b", "d"] if hasattr(estimator, "classes_") else [1, 2, 3]
        assert estimator.partial_fit(Q, y).n_samples_fit_ == 9


def test_a_parameter_that_was_set_after_fit_is_still_known_to_differ(pickled):
    with pytest.raises(ValueError, match="class_weight has changed since fit"):
        pickled[0][0].export_state()

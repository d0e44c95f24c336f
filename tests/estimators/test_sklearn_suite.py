"""scikit-learn's own checks and tests, run on gknn's classes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn
import sklearn_swap
from sklearn.utils import estimator_checks as checks

import gknn

CLASSES = [getattr(gknn, name) for name in gknn.__all__ if "Neighbors" in name]
PREDICTORS = [cls for cls in CLASSES if hasattr(cls, "predict")]
VARIANTS = [
    gknn.Scaler("zscore"),
    gknn.Scaler("sigmoid"),
    gknn.KNeighborsClassifier(weights="distance", scale="zscore", tie_break="nearest"),
    gknn.KNeighborsRegressor(3, weights="softmax", metric="nan_euclidean"),
    gknn.NearestNeighbors(metric="cosine"),
]
pinned = pytest.mark.skipif(
    sklearn.__version__ != sklearn_swap.VERSION and "CI" not in os.environ,
    reason=f"written against scikit-learn {sklearn_swap.VERSION}",
)


@pinned
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [cls() for cls in (*CLASSES, gknn.Scaler)] + VARIANTS, ids=repr)
def test_check_estimator_needs_no_excuse(model):
    results = checks.check_estimator(model, on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pinned
@pytest.mark.parametrize("cls", [*CLASSES, gknn.Scaler])
def test_column_names_are_checked(cls):
    checks.check_dataframe_column_names_consistency(cls.__name__, cls())


@pinned
@pytest.mark.parametrize("cls", PREDICTORS)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_sample_weights_list,
        checks.check_sample_weights_pandas_series,
        checks.check_sample_weights_not_an_array,
        checks.check_sample_weights_shape,
        checks.check_sample_weights_not_overwritten,
    ],
)
def test_sample_weight_checks_that_check_estimator_leaves_out(cls, check):
    check(cls.__name__, cls())


@pinned
def test_scikit_learns_neighbours_tests(tmp_path):
    outcomes = tmp_path / "outcomes.json"
    command = "-m pytest -q -p sklearn_swap --pyargs sklearn.neighbors.tests.test_neighbors"
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        "PYTHONPATH": os.pathsep.join(paths),
        "SWAP_OUTCOMES": str(outcomes),
        "PYTEST_ADDOPTS": "-p no:cacheprovider",
    }
    run = subprocess.run(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-1000:]
    counts = json.loads(outcomes.read_text())
    whole = [
        name for name, count in counts.items() if "passed" in count and "different" not in count
    ]
    assert (len(counts), len(sklearn_swap.NOT_PUBLIC), len(whole)) == (78, 10, 66)

"""From the options to a fitted model."""

from argparse import Namespace
from typing import Any

import numpy as np

from gknn.backends import to_host
from gknn.cli.console import Report, working
from gknn.core.metrics import ALIASES, METRICS
from gknn.model.classification import Classification
from gknn.model.files import ModelFile
from gknn.model.model import Model
from gknn.model.regression import Regression
from gknn.model.settings import Rule, Settings
from gknn.tables.dataset import Dataset
from gknn.tables.table import counted

MOST_K = 30
# The others depend on where 0 is, or on the ratios between columns, which scaling would change.
_SCALED_METRICS = {
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"),
    *("nan_euclidean", "seuclidean", "mahalanobis"),
}
# The estimators' parameters that have no option. A model file lists them too.
_DEFAULTS = {"algorithm": "auto", "leaf_size": 30, "p": 2, "temperature": 1.0}
_UNSET = ("memory_limit", "metric_params", "n_jobs")
_REPORTED = ("metric", "weights", "scale", "tie_break")
Score = dict[str, Any]  # "k", with "accuracy" or with "r2" and "mae"


def parameters(args: Namespace, data: Dataset, k: int | None) -> dict[str, Any]:
    """Return the parameters of the estimator that the options describe."""
    is_about_gaps = ALIASES.get(args.metric, args.metric) in _SCALED_METRICS
    automatic = "minmax" if is_about_gaps and not data.columns.is_array else "none"
    scale = automatic if args.scale == "auto" else args.scale
    _check_options(args.metric, args.weights, scale)
    given = {"n_neighbors": k, "scale": None if scale == "none" else scale}
    given |= {"metric": args.metric, "weights": args.weights, "backend": args.backend}
    if data.classes is not None:
        given |= {"tie_break": args.tie_break, "class_weight": None}
    return _DEFAULTS | dict.fromkeys(_UNSET) | given


def fit(args: Namespace, data: Dataset, k: int) -> tuple[Model, Rule]:
    """Fit on the training rows. The one-hot columns stay 0 and 1, whatever the scaling."""
    if k > len(data.train.y):
        rows = counted(len(data.train.y), "training row")
        raise ValueError(f"Cannot pick k = {k} neighbours from {rows}. Pass a smaller -k.")
    given, one_hot = parameters(args, data, k), data.columns.one_hot
    if given["scale"] != "minmax" and one_hot.any():
        given["plain_columns"] = one_hot
    task = Regression if data.classes is None else Classification
    return Model.fit(Settings.of(given), data.train.X, task, data.train.y), Rule.of(given)


def contents(args: Namespace, data: Dataset, k: int) -> ModelFile:
    """Fit, and return the model as a file holds it."""
    arrays = fit(args, data, k)[0].arrays()
    arrays.pop("unscaled_rows", None)  # only partial_fit reads them, and the table has them
    kind = "KNeighborsRegressor" if data.classes is None else "KNeighborsClassifier"
    return ModelFile(kind, dict(sorted(parameters(args, data, k).items())), arrays)


def leave_one_out(args: Namespace, data: Dataset, most: int | None = None) -> list[Score]:
    """Score every k up to `most` on the training rows, from one search."""
    y = data.train.y
    if len(y) < 2:
        raise ValueError("Choosing k takes at least 2 training rows.")
    if data.classes is None and not np.ptp(y):
        raise ValueError(f"Every training row has the value {y[0]:g}, so any k is as good.")
    ks = range(1, min(most or MOST_K, len(y) - 1) + 1)
    with working("Choosing k", len(y)):
        model, rule = fit(args, data, ks[-1])
        voters = model.voters(None, rule)
    scores: list[Score] = []
    for k in ks:
        predicted = to_host(model.predict(voters, rule._replace(n_neighbors=k)))
        if data.classes is None:
            scores.append({"k": k, **regression_scores(y, predicted)})
        else:
            scores.append({"k": k, "accuracy": float(np.mean(predicted == y))})
    return scores


def merit(score: Score) -> float:
    """Return what the best k has most of."""
    return score["accuracy"] if "accuracy" in score else score["r2"]


def choose_k(args: Namespace, data: Dataset) -> int:
    return args.k or max(leave_one_out(args, data), key=merit)["k"]


def describe(report: Report, args: Namespace, data: Dataset, k: int | None) -> None:
    """Say what the model is."""
    given = parameters(args, data, k)
    text = f"{args.metric} distance, {args.weights} weights, {given['scale'] or 'no'} scaling"
    if k is not None:
        text = f"k = {k}{'' if args.k else ' (the best on the training rows)'}, {text}"
    report.add("Model", text, k=k, **{name: given[name] for name in _REPORTED if name in given})


def regression_scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Return R² (None if the actual values are all alike) and the mean absolute error."""
    errors, spread = predicted - actual, np.var(actual)
    r2 = float(1 - np.mean(errors**2) / spread) if np.ptp(actual) else None
    return {"r2": r2, "mae": float(np.abs(errors).mean())}


def _check_options(metric: str, weights: str, scale: str) -> None:
    """Refuse what the model would, but with advice that a command can follow."""
    names = sorted(METRICS.keys() - {"pyfunc"})
    if ALIASES.get(metric, metric) not in names:
        raise ValueError(f"Unknown metric {metric!r}. --metric takes {', '.join(names)}.")
    if metric == "precomputed" and scale != "none":
        raise ValueError("Precomputed distances have no columns to scale. Pass --scale none.")
    if metric == "inner_product" and weights == "distance":
        raise ValueError(
            "--weights distance needs distances of 0 or more, but --metric inner_product gives "
            "negative ones. Pass --weights uniform, or --metric cosine."
        )

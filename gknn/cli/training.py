"""From the options to a fitted estimator."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

import gknn
from gknn.cli.console import working
from gknn.core import scaling, vote
from gknn.core.metrics import ALIASES, METRICS
from gknn.tables.dataset import Dataset
from gknn.tables.table import counted

MOST_K = 30
# The others depend on where 0 is, or on the ratios between columns, which scaling would change.
_SCALED_METRICS = {
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"),
    *("nan_euclidean", "seuclidean", "mahalanobis"),
}


@dataclass(frozen=True)
class Scores:
    """The leave-one-out accuracy, or R², for k = 1, 2 and so on."""

    values: list[float]
    errors: list[float] | None = None  # the mean absolute errors of a regression

    @property
    def ks(self) -> list[int]:
        return list(range(1, len(self.values) + 1))

    @property
    def best(self) -> int:
        return int(np.argmax(self.values)) + 1


def parameters(args: Namespace, data: Dataset) -> dict[str, Any]:
    """Return the estimator's parameters, apart from k."""
    is_about_gaps = ALIASES.get(args.metric, args.metric) in _SCALED_METRICS
    automatic = "minmax" if is_about_gaps and not data.columns.is_array else "none"
    scale = automatic if args.scale == "auto" else args.scale
    _check_options(args.metric, args.weights, scale)
    return {
        "metric": args.metric,
        "weights": args.weights,
        "scale": None if scale == "none" else scale,
        "backend": args.backend,
    } | ({} if data.classes is None else {"tie_break": args.tie_break})


def leave_one_out(args: Namespace, data: Dataset, most: int | None = None) -> Scores:
    """Score every k up to `most` on the training rows, from one search."""
    y = data.train.y
    if len(y) < 2:
        raise ValueError("Choosing k takes at least 2 training rows.")
    ks = range(1, min(most or MOST_K, len(y) - 1) + 1)
    with working("Choosing k", len(y)):
        if data.classes is not None:
            search = _fitted(gknn.KNeighborsClassifierCV(ks, **parameters(args, data)), data)
            return Scores(search.cv_results_["mean_test_score"].tolist())
        if not np.ptp(y):
            raise ValueError(f"Every training row has the value {y[0]:g}, so any k is as good.")
        distances, rows = fit(args, data, ks[-1]).kneighbors()
    means = (vote.average(y[rows[:, :k]], vote.weigh(distances[:, :k], args.weights)) for k in ks)
    r2, errors = zip(*(regression_scores(y, predicted) for predicted in means), strict=True)
    return Scores(list(r2), list(errors))


def fit(args: Namespace, data: Dataset, k: int) -> Any:
    if k > len(data.train.y):
        rows = counted(len(data.train.y), "training row")
        raise ValueError(f"Cannot pick k = {k} neighbours from {rows}. Pass a smaller -k.")
    kind = gknn.KNeighborsRegressor if data.classes is None else gknn.KNeighborsClassifier
    return _fitted(kind(k, **parameters(args, data)), data)


def choose_k(args: Namespace, data: Dataset) -> int:
    return args.k or leave_one_out(args, data).best


def describe(
    args: Namespace, data: Dataset, k: int | None
) -> tuple[dict[str, Any], tuple[str, str]]:
    """Say what the model is, for JSON and for people."""
    chosen = parameters(args, data)
    del chosen["backend"]
    scale = chosen["scale"] or "no"
    text = f"{chosen['metric']} distance, {chosen['weights']} weights, {scale} scaling"
    if k is not None:
        text = f"k = {k}{'' if args.k else ' (the best on the training rows)'}, {text}"
    return {"k": k, **chosen}, ("Model", text)


def regression_scores(actual: np.ndarray, predicted: np.ndarray) -> tuple[float | None, float]:
    """Return R² (None if the actual values are all alike) and the mean absolute error."""
    errors, spread = predicted - actual, np.var(actual)
    r2 = float(1 - np.mean(errors**2) / spread) if np.ptp(actual) else None
    return r2, float(np.abs(errors).mean())


def _fitted(model: Any, data: Dataset) -> Any:
    """Fit `model`, with a scaling that leaves the one-hot columns as 0 and 1."""
    X, y, method, one_hot = data.train.X, data.train.y, model.scale, data.columns.one_hot
    if method in (None, "minmax") or not one_hot.any():
        return model.fit(X, y)
    learned = scaling.learn(method, lambda task: [task(X)]).leaving(one_hot)
    state = model.set_params(scale=None).fit(learned.apply(X), y).export_state()
    return model.set_params(scale=method).restore_state(state | learned.arrays())


def _check_options(metric: str, weights: str, scale: str) -> None:
    """Refuse what the estimator would, but with advice that a command can follow."""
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

"""From the options to a fitted estimator."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

import gknn
from gknn.cli.console import working
from gknn.core import vote
from gknn.core.metrics import ALIASES, METRICS
from gknn.io.dataset import Dataset
from gknn.io.table import counted

MOST_K = 30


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
    automatic = "none" if data.columns.is_array else "minmax"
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
    X, y = data.train.X, data.train.y
    if len(y) < 2:
        raise ValueError("Choosing k takes at least 2 training rows.")
    ks = range(1, min(most or MOST_K, len(y) - 1) + 1)
    with working("Choosing k", len(y)):
        if data.classes is not None:
            search = gknn.KNeighborsClassifierCV(ks, **parameters(args, data)).fit(X, y)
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
    return kind(k, **parameters(args, data)).fit(data.train.X, data.train.y)


def choose_k(args: Namespace, data: Dataset) -> int:
    return args.k or leave_one_out(args, data).best


def describe(
    args: Namespace, data: Dataset, k: int | None
) -> tuple[dict[str, Any], tuple[str, str]]:
    """Say what the model is, for JSON and for people."""
    chosen = parameters(args, data)
    del chosen["backend"]
    scaling = f"{chosen['scale'] or 'no'} scaling"
    text = f"{chosen['metric']} distance, {chosen['weights']} weights, {scaling}"
    if k is not None:
        text = f"k = {k}{'' if args.k else ' (the best on the training rows)'}, {text}"
    return {"k": k, **chosen}, ("Model", text)


def regression_scores(actual: np.ndarray, predicted: np.ndarray) -> tuple[float | None, float]:
    """Return R² (None if the actual values are all alike) and the mean absolute error."""
    errors, spread = predicted - actual, np.var(actual)
    r2 = float(1 - np.mean(errors**2) / spread) if np.ptp(actual) else None
    return r2, float(np.abs(errors).mean())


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

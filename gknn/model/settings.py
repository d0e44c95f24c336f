"""An estimator's parameters in two parts: those that `fit` fixes, and those that a query brings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import as_array, to_host
from gknn.core import scaling, vote
from gknn.model.inputs import check_choice, is_number

LEARNED = {"seuclidean": "V", "mahalanobis": "VI"}  # taken from the rows, unless they are given
INDEX_OPTIONS = ("algorithm", "backend", "n_jobs", "memory_limit")
CHANGED = "{} has changed since fit. Fit again, or set it back."


@dataclass(frozen=True)
class Settings:
    """What a model is fitted with. The fields mean what the estimators' parameters do."""

    metric: Any = "euclidean"  # scikit-learn's effective metric; any `p` is in `metric_params`
    metric_params: dict[str, Any] = field(default_factory=dict)
    scale: str | None = None
    plain_columns: np.ndarray | None = None  # marks the columns that `scale` leaves as they are
    algorithm: str = "auto"
    backend: str = "auto"
    n_jobs: int | None = None
    memory_limit: int | None = None
    class_weight: Any = None
    outlier_label: Any = None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Settings":
        """Pick the settings from among `parameters`. The index and the targets check the rest."""
        names = [each.name for each in fields(cls) if each.name in parameters]
        given = {name: _copied(parameters[name]) for name in names}
        settings = cls(**given | _effective_metric(parameters))
        check_choice(settings.scale, "scale", (None, *scaling.METHODS))
        if settings.scale is not None and settings.metric_name == "precomputed":
            raise ValueError("Precomputed distances have no columns to scale. Set scale=None.")
        return settings

    @property
    def metric_name(self) -> str:
        """The metric's name, or "" for a function or an object."""
        return self.metric if isinstance(self.metric, str) else ""

    def check_unchanged(self, parameters: Mapping[str, Any]) -> None:
        """Refuse `parameters` with which a restored copy of the model would answer otherwise."""
        now = Settings.of(parameters)
        old, new = self.metric_params, now.metric_params
        is_kept = {
            "class_weight": same(self.class_weight, now.class_weight),
            "outlier_label": same(self.outlier_label, now.outlier_label),
            "metric or p": self.metric == now.metric and same(old.get("p"), new.get("p")),
            "metric_params": same(old.get("w"), new.get("w")),
        }
        for name in is_kept:
            if not is_kept[name]:
                raise ValueError(CHANGED.format(name))


class Rule(NamedTuple):
    """Who votes on a query, and how. It may differ from one call to the next."""

    by_radius: bool  # all rows within `radius` vote, and not the `n_neighbors` nearest
    n_neighbors: Any = None
    radius: Any = None
    weights: vote.Weighting = "uniform"
    temperature: float = 1.0
    tie_break: str = "label"

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Rule":
        """Pick the rule from among `parameters`. The search checks k and the radius."""
        given = {name: parameters[name] for name in cls._fields if name in parameters}
        rule = cls("n_neighbors" not in parameters, **given)
        if not (rule.weights is None or callable(rule.weights)):
            check_choice(rule.weights, "weights", vote.WEIGHTINGS)
        check_choice(rule.tie_break, "tie_break", vote.TIE_BREAKS)
        if not (is_number(rule.temperature) and 0 < rule.temperature < np.inf):
            raise ValueError(f"temperature must be a number above 0, not {rule.temperature!r}.")
        return rule


def same(a: Any, b: Any) -> bool:
    """Tell whether two values of a parameter are equal."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    a, b = to_host(as_array(a)), to_host(as_array(b))
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def _effective_metric(parameters: Mapping[str, Any]) -> dict[str, Any]:
    metric, p, params = parameters["metric"], parameters["p"], parameters["metric_params"]
    if not (params is None or isinstance(params, dict)):
        raise ValueError(f"metric_params must be a dict or None, not {params!r}.")
    if p is not None and not (is_number(p) and p > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    params = dict(params or {})
    if isinstance(metric, str) and metric in ("minkowski", "p"):
        p, w = params.pop("p", 2 if p is None else p), params.pop("w", None)
        if w is None and is_number(p) and p in (1, 2, np.inf):
            metric = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}[p]
        else:
            metric, params = "minkowski", params | {"p": p, "w": w}
    return {"metric": metric, "metric_params": params}


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_copied, value))
    return dict(value) if isinstance(value, Mapping) else value

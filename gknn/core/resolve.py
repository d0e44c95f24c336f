"""Turns a user's `metric`, `p` and `metric_params` into a `Metric`."""

from dataclasses import replace
from functools import partial
from math import inf, sqrt
from numbers import Real
from typing import Any

import numpy as np

from gknn.backends import Array, as_array, to_host, widen
from gknn.core import covariance, elementary, embeddings, formulas
from gknn.core.checks import LARGEST, Magnitudes, unmasked
from gknn.core.layout import is_sparse
from gknn.core.metrics import ALIASES, METRICS, Metric
from gknn.core.origin import Origin
from gknn.core.scaling import OverBlocks


def resolve(
    name: Any, p: Any, params: dict[str, Any] | None, X: Array, whole: OverBlocks | None = None
) -> Metric:
    """Return the metric that these arguments describe, for searching the rows `X`.

    `X` may be just the first row, if `whole` offers them all. The `Metric` that results can then
    be given as the `name` for each shard.
    """
    if isinstance(name, Metric):
        return name
    if not isinstance(params, dict | None):
        raise ValueError(f"metric_params must be a dict, not {params!r}.")
    given = dict(params or {})
    if callable(name):
        name, params = "pyfunc", given | {"func": name}
    elif type(name).__module__.startswith("sklearn.metrics"):
        name, params = _unpack(name)
    metric, params = _look_up(name, p, dict(params or {}))
    if is_sparse(X) and (metric.embed or metric.allow_nan or params):
        weighted = " with weights" * ("w" in params)
        raise ValueError(f"Metric {name!r}{weighted} not valid for sparse input. Use a dense X.")
    for key, value in params.items():
        whole = whole or covariance.in_pieces(X)
        if value is None:
            value = LEARN[key](whole)
        given[key] = _numbers(value, key, X.shape[1:] * (2 if key == "VI" else 1))
        metric = APPLY[key](metric, given[key])
        if metric.embed is not None:
            metric = replace(metric, origin=Origin.of(widen(to_host(X[:1]))[0], whole))
    return replace(metric, params=given, sparse=is_sparse(X)) if given or is_sparse(X) else metric


def _look_up(name: Any, p: Any, params: dict[str, Any]) -> tuple[Metric, dict[str, Any]]:
    """Return the table's entry, and the parameters that are still to be applied to it."""
    if not isinstance(name, str) or (name := ALIASES.get(name, name)) not in METRICS:
        raise ValueError(
            f"Unknown metric {name!r}. Pass a function, or one of: {', '.join(sorted(METRICS))}."
        )
    metric = METRICS[name]
    if name == "pyfunc":
        if not callable(function := params.pop("func", None)):
            raise ValueError("The metric pyfunc needs a function, as metric_params['func'].")
        return replace(metric, function=partial(function, **params)), {}
    if name == "minkowski":
        if not isinstance(p := params.pop("p", p), Real) or not float(p) > 0:
            raise ValueError(f"p must be a number above 0, not {p!r}.")
        special = {1.0: "manhattan", 2.0: "euclidean", inf: "chebyshev"}.get(float(p))
        metric = METRICS[special] if special else replace(metric, p=float(p))
    if name == "mahalanobis" and (V := params.pop("V", None)) is not None:
        params["VI"] = _inverse(V) if params.get("VI") is None else params["VI"]
    if unknown := [key for key in params if key not in metric.takes]:
        raise ValueError(f"The metric {name} takes no parameter {unknown[0]!r}.")
    used = (key for key in metric.takes if key in LEARN or params.get(key) is not None)
    return metric, {key: params.get(key) for key in used}


def _unpack(metric: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and parameters of one of scikit-learn's `DistanceMetric` objects."""
    name = type(metric).__name__.lower().partition("distance")[0]
    p, vector, matrix, *rest = metric.__getstate__()
    if name == "pyfunc":
        return name, rest[1] | {"func": rest[0]}
    return name, {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }.get(name, {})


def _weigh(metric: Metric, w: np.ndarray) -> Metric:
    if not (w >= 0).all():
        raise ValueError(f"The weights w must be 0 or more, but one is {w.min()}.")
    if metric.formula is formulas.MINKOWSKI:
        with np.errstate(over="ignore", under="ignore"):
            factors = np.where(w < inf, elementary.root(np.abs(w), metric.p), inf)
    elif metric.formula is formulas.CHEBYSHEV:
        factors = np.sign(w)
    else:
        factors = np.sqrt(w) if metric.p == 2 else w
    return _embedded(metric, "w", embeddings.scaled, factors)


def _standardise(metric: Metric, V: np.ndarray) -> Metric:
    if not (V > 0).all():
        raise ValueError(f"The variances V must be above 0, but one is {V.min()}.")
    return _embedded(metric, "V", embeddings.scaled, 1 / np.sqrt(V))


def _whiten(metric: Metric, VI: np.ndarray) -> Metric:
    if not np.isfinite(VI).all():
        raise ValueError("VI, the inverse covariance, must be finite.")
    if (triangle := covariance.factor(VI)) is None:
        return replace(metric, formula=formulas.NONE, function=partial(_indefinite, VI=VI))
    return _embedded(metric, "VI", embeddings.mixed, triangle)


APPLY = {"w": _weigh, "V": _standardise, "VI": _whiten}
LEARN = {"V": covariance.variances, "VI": covariance.inverse_covariance}  # unless they are given


def _embedded(metric: Metric, key: str, embed: Any, factors: np.ndarray) -> Metric:
    sizes = np.abs(factors[factors != 0])
    stretch = Magnitudes(float(sizes.min(initial=1)), float(sizes.max(initial=1)) * len(factors))
    if not stretch.largest <= LARGEST:
        raise ValueError(f"{key} scales a column so much that distances would overflow.")
    return replace(metric, embed=partial(embed, factors=factors), stretch=stretch)


def _inverse(V: Any) -> np.ndarray:
    try:
        return np.linalg.inv(to_host(as_array(unmasked(V, "V"))))
    except np.linalg.LinAlgError as error:
        raise ValueError(f"V, the covariance, must be a matrix with an inverse: {error}") from error


def _indefinite(a: np.ndarray, b: np.ndarray, VI: np.ndarray) -> float:
    """Mahalanobis for a matrix with a negative eigenvalue, which no coordinates can express."""
    if (square := float((a - b) @ VI @ (a - b))) < 0:
        raise ValueError("VI is not positive semi-definite: a squared distance is negative.")
    return sqrt(square)


def _numbers(value: Any, key: str, shape: tuple[int, ...]) -> np.ndarray:
    array = to_host(as_array(unmasked(value, key)))
    if array.dtype.kind not in "biuf" or array.shape != shape:
        raise ValueError(
            f"{key} must hold numbers in the shape {shape}, as X has {shape[0]} features, but it "
            f"has dtype {array.dtype} and shape {array.shape}."
        )
    return np.array(array, np.float64)

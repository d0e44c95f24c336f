"""Reads what users pass to estimators, and refuses it in scikit-learn's words where it has some."""

import warnings
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from gknn.backends import Array, as_array, to_host
from gknn.core.checks import as_rows, check_rows, unmasked
from gknn.core.columns import check_order, names_of, naming_columns


def read_rows(estimator: Any, X: Any, reset: bool) -> Array:
    """View `X` as rows. Note its width and column names on `estimator`, or else compare them."""
    with naming_columns(X):
        rows = as_rows(X, "X")
    is_named = hasattr(X, "columns") or hasattr(estimator, "feature_names_in_")
    if reset and not is_named:
        estimator.n_features_in_ = rows.shape[-1]
    elif is_named or rows.shape[-1] != estimator.n_features_in_:
        validate_data(estimator, X if is_named else rows, reset=reset, skip_check_array=True)
    if reset:  # scikit-learn keeps names only if they are text
        estimator._columns = () if hasattr(estimator, "feature_names_in_") else names_of(X)
    else:
        check_order(estimator._columns, names_of(X))
    return rows


def check_cells(rows: Array, allow_nan: bool = False, are_distances: bool = False) -> None:
    """Refuse rows that hold NaN, infinity or a value too large, naming the cell."""
    check_rows(rows, "X", allow_nan, are_distances)


def exact_array(values: Any) -> np.ndarray:
    """Return `values` on the host, as objects if one dtype for all would change any of them."""
    array = np.asarray(to_host(as_array(values)))
    if isinstance(values, list | tuple) and array.dtype.kind == "U":
        given = np.array(values, object)  # NumPy has turned any number among the words into a word
    elif hasattr(values, "dtype") or not may_be_rounded(array):
        return array
    elif names_of(values):
        given = np.stack([np.asarray(values[name]).astype(object) for name in values.columns], 1)
    else:
        given = np.frompyfunc(lambda value: np.asarray(value).item(), 1, 1)(
            np.array(values, object)
        )
    return array if (given == array).all() else given


def may_be_rounded(array: np.ndarray) -> bool:
    """Tell whether `array` has floats so large that two whole numbers could become one of them."""
    return array.dtype.kind == "f" and bool((np.abs(array) >= 2.0**53).any())


def read_targets(y: Any, n_rows: int | None) -> np.ndarray:
    """Return `y` on the host, with one value or one row of values for each of `n_rows` rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    targets = exact_array(y.toarray() if issparse(y) else unmasked(y, "y"))
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must be real.")
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"y must be 1-D, or rows by outputs, but its shape is {targets.shape}.")
    if n_rows is not None and len(targets) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(targets)}."
        )
    return targets


def read_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """Return a float64 copy of `values`, which must be finite."""
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if not np.isfinite(numbers).all():
        row = np.argwhere(~np.isfinite(numbers))[0, 0]
        what = "NaN" if np.isnan(numbers[row]).any() else "infinity"
        raise ValueError(f"{name} contains {what} at row {row}. Replace it.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int, may_vanish: bool = False) -> np.ndarray | None:
    """Return a float64 weight for each of `n_rows` rows, or None if there are none."""
    if sample_weight is None:
        return None
    weights = np.asarray(to_host(as_array(unmasked(sample_weight, "sample_weight"))))
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight must have shape {(n_rows,)}, not {weights.shape}.")
    weights = read_numbers(np.broadcast_to(weights, n_rows), "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}.")
    if not (may_vanish or weights.any()):
        raise ValueError("sample_weight must have a value above zero, but all are zero.")
    return weights


def check_choice(value: Any, name: str, choices: Collection[str | None]) -> None:
    """Refuse a `value` of the parameter `name` that is not among `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def is_number(value: Any) -> bool:
    """Tell whether `value` is one real number."""
    return isinstance(value, (int, float, Real)) and not isinstance(value, bool)


def read_metric(metric: Any, p: Any, params: Any) -> tuple[Any, dict[str, Any]]:
    """Return what scikit-learn calls the effective metric, and its parameters, `p` among them."""
    if not (params is None or isinstance(params, dict)):
        raise ValueError(f"metric_params must be a dict or None, not {params!r}.")
    if p is not None and not (is_number(p) and p > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    params = dict(params or {})
    if "p" in params and p is not None:
        message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=2)
    if not (isinstance(metric, str) and metric in ("minkowski", "p")):
        return metric, params
    p, w = params.pop("p", 2 if p is None else p), params.pop("w", None)
    if w is None and is_number(p) and p in (1, 2, np.inf):
        return {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}[p], params
    return "minkowski", params | {"p": p, "w": w}

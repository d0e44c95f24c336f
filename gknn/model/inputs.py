"""Reads targets and weights, and refuses them in scikit-learn's words where it has some."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from gknn.backends import as_array, to_host
from gknn.core.checks import unmasked
from gknn.core.columns import names_of
from gknn.core.layout import is_sparse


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
        as_python = np.frompyfunc(lambda value: np.asarray(value).item(), 1, 1)
        given = as_python(np.array(values, object))
    return array if (given == array).all() else given


def may_be_rounded(array: np.ndarray) -> bool:
    """Tell whether `array` has floats so large that two whole numbers could become one of them."""
    return array.dtype.kind == "f" and bool((np.abs(array) >= 2.0**53).any())


def read_targets(y: Any, n_rows: int | None) -> np.ndarray:
    """Return `y` on the host, with one value or one row of values for each of `n_rows` rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    targets = exact_array(y.toarray() if is_sparse(y) else unmasked(y, "y"))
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

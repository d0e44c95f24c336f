"""Refuses input that has no answer, naming the cause."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import Array, as_array, namespace, to_host

LARGEST = 1e150  # a sum of squared differences of such values still fits in a float64


class Span(NamedTuple):
    """Bounds on the magnitudes of an array's values other than zero."""

    smallest: float
    largest: float

    @staticmethod
    def of(spans: "list[Span]") -> "Span":
        """Return the span of several arrays together."""
        return Span(min(s.smallest for s in spans), max(s.largest for s in spans))


def as_rows(data: Any, name: str) -> Array:
    """View `data` as a real (rows, features) array with at least one of each."""
    try:
        rows = as_array(data)
        if rows.dtype == object:
            rows = rows.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular table of numbers: {error}") from error
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numeric and real, but its dtype is {rows.dtype}.")
    if rows.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features, but its shape is {rows.shape}. Reshape your "
            "data: reshape(1, -1) makes one row, and reshape(-1, 1) one feature."
        )
    if 0 in rows.shape:
        raise ValueError(f"{name} is empty: its shape is {rows.shape}.")
    if isinstance(rows, np.ndarray) and type(rows) not in (np.ndarray, np.memmap):
        if np.ma.is_masked(rows):
            raise ValueError(f"{name} has masked values. Fill them or drop their rows.")
        return np.asarray(rows)
    return rows


def check_values(rows: Array, name: str, first_row: int = 0, allow_nan: bool = False) -> Span:
    """Return the span of `rows`, which are those of `name` from `first_row` on.

    Raises
    ------
    ValueError
        Naming the first cell that is NaN, infinite or so large that distances would overflow.
    """
    if rows.dtype.kind != "f":
        return Span(1.0, 2.0 ** (8 * rows.dtype.itemsize))
    xp = namespace(rows)
    if allow_nan:
        rows = xp.where(xp.isnan(rows), rows.dtype.type(0), rows)
    largest = float(xp.maximum(rows.max(), -rows.min()))
    if not largest <= LARGEST:
        host = to_host(rows)
        row, column = np.argwhere(~(np.abs(host) <= np.float64(LARGEST)))[0]
        value = host[row, column]
        what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else str(value)
        why = f"Distances overflow beyond {LARGEST:g}: rescale" if np.isfinite(value) else "Replace"
        raise ValueError(
            f"{name} contains {what} at row {first_row + row}, column {column}. {why} it."
        )
    floor = float(np.finfo(np.float32).smallest_subnormal)
    if rows.dtype.itemsize <= 4:
        return Span(floor, max(largest, floor))
    sizes = xp.abs(rows)
    has_less = bool(((sizes < floor) & (sizes > 0)).any())
    return Span(float(sizes[sizes > 0].min()) if has_less else floor, largest)


def check_count(value: Any, name: str) -> int:
    """Return `value` as an int, if it is a whole number of 1 or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}.")
    return int(value)

"""Refuses input that has no answer, naming the cause."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import (
    Array,
    Budget,
    as_array,
    backend_of,
    move,
    namespace,
    on_host,
    to_host,
    twins,
)
from gknn.backends.budget import VALUE_BYTES
from gknn.backends.upload import prepare_copy
from gknn.core.layout import canonical, is_sparse, stored, values_per_row
from gknn.threads import run, slices, thread_slices

LARGEST = 1e150  # a sum of squared differences of such values still fits in a float64
FLOOR = 2.0**-149  # the least float32; only float64 values below it need finding


class Magnitudes(NamedTuple):
    """Bounds on the magnitudes of an array's values other than zero."""

    smallest: float
    largest: float

    @staticmethod
    def of(each: "Iterable[Magnitudes]") -> "Magnitudes":
        """Return the magnitudes of several arrays together."""
        smallest, largest = zip(*each, strict=True)
        return Magnitudes(min(smallest), max(largest))


ORDINARY = Magnitudes(FLOOR, 2.0**128)  # what float32 can hold


def as_rows(data: Any, name: str, width: int | None = None) -> Array:
    """View `data` as a real (rows, features) array, or CSR matrix, with at least one of each."""
    try:
        rows = data if is_sparse(data) else as_array(data)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a rectangular table of numbers: {error}") from error
    if rows.dtype == object:
        rows = _from_objects(unmasked(rows, name), name)
    if rows.dtype.kind not in "biuf":
        note = " Complex data not supported." * (rows.dtype.kind == "c")
        raise ValueError(f"{name} must be numeric and real, but its dtype is {rows.dtype}.{note}")
    if rows.ndim != 2:
        advice = "Reshape your data: reshape(1, -1) makes one row, and reshape(-1, 1) one feature."
        raise ValueError(
            f"{name} must be 2-D, rows by features, but its shape is {rows.shape}. "
            + (advice if rows.ndim < 2 else f"Found array with dim {rows.ndim}.")
        )
    if 0 in rows.shape:
        raise ValueError(
            f"{name} is empty. Found array with 0 {'feature' if rows.shape[0] else 'sample'}(s) "
            f"(shape={rows.shape}) while a minimum of 1 is required."
        )
    if width not in (None, rows.shape[1]):
        raise ValueError(f"{name} has {rows.shape[1]} features, but the index has {width}.")
    if is_sparse(rows):
        return canonical(rows)
    if isinstance(rows, np.ndarray) and type(rows) not in (np.ndarray, np.memmap):
        return np.asarray(unmasked(rows, name))
    return rows


def unmasked(values: Any, name: str) -> Any:
    """Return `values`, unless some are masked: converting them would bring those back."""
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        raise ValueError(f"{name} has masked values. Fill them or drop their rows.")
    return values


def _from_objects(objects: np.ndarray, name: str) -> np.ndarray:
    """Return `objects` as float64, with NaN for pandas' NA, or name one that is not a number."""
    with suppress(TypeError, ValueError, OverflowError):
        return objects.astype(np.float64)
    missing, numbers = getattr(sys.modules.get("pandas"), "NA", None), np.empty(objects.shape)
    for place, value in np.ndenumerate(objects):
        try:
            numbers[place] = np.nan if value is missing else value
        except (TypeError, ValueError, OverflowError) as error:
            where = " at row {}, column {}".format(*place) if objects.ndim == 2 else ""
            kind = TypeError if isinstance(value, Mapping) else ValueError  # as in scikit-learn
            raise kind(
                f"{name} must be a rectangular table of numbers, but it has {value!r:.50}{where}. "
                f"Encode or drop that column ({error})."
            ) from None
    return numbers


def check_rows(
    rows: Array,
    name: str,
    allow_nan: bool = False,
    are_distances: bool = False,
    budget: Budget | None = None,
    copy_to: Array | None = None,
) -> Magnitudes:
    """Return the magnitudes of `rows`. With `copy_to`, copy each piece while it is in cache.

    Raises
    ------
    ValueError
        Naming the first value that is NaN, infinite or so large that distances would overflow.
    """
    if isinstance(rows, np.ndarray) and not on_host(copy_to):  # a GPU checks them sooner
        rows, copy_to = prepare_copy(rows, copy_to)(), None
    budget = budget or Budget(backend_of(rows))
    piece_bytes = VALUE_BYTES * min(budget.tile_values, backend_of(rows).tile_values)
    piece_bytes *= 1 if copy_to is None else 2  # which copies fastest
    cuts = slices(rows.shape[0], piece_bytes / rows.dtype.itemsize / values_per_row(rows))
    check_piece = _check_distances if are_distances else _check_values

    def check(cut: slice) -> Magnitudes:
        some = rows if len(cuts) == 1 else rows[cut]
        # The check waits for a GPU, so the copy is over before the caller can edit the rows.
        if copy_to is not None:
            with np.errstate(over="ignore"):
                copy_to[cut] = move(some, namespace(copy_to))
        return check_piece(some, name, cut.start, allow_nan)

    def check_run(some: slice) -> Magnitudes:  # each thread keeps to pages of its own
        return Magnitudes.of(map(check, cuts[some]))

    if len(cuts) == 1:
        return check(cuts[0])
    threads = budget.host_threads if on_host(rows) and len(cuts) > 2 else 1
    return Magnitudes.of(run(check_run, thread_slices(len(cuts), 8, threads), threads))


def _check_values(rows: Array, name: str, first_row: int, allow_nan: bool) -> Magnitudes:
    values = stored(rows)
    if values.dtype.kind != "f" or values.size == 0:
        return Magnitudes(1.0, 2.0 ** (8 * values.dtype.itemsize))
    smallest, largest = extent(values, allow_nan)
    if not largest <= LARGEST:
        sizes = np.abs(to_host(values))
        is_bad = (sizes > np.float64(LARGEST)) | (np.isnan(sizes) & (not allow_nan))
        value, where = _first(rows, is_bad, first_row)
        what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else str(value)
        why = f"Distances overflow beyond {LARGEST:g}: rescale" if np.isfinite(value) else "Replace"
        raise ValueError(f"{name} contains {what} at {where}. {why} it.")
    smallest = min(smallest, FLOOR)
    return Magnitudes(smallest, max(largest, smallest))


@twins.on_gpu(twins.extent)
def extent(values: Array, skip_nan: bool) -> tuple[float, float]:
    """Return the least size above 0, if that is below `FLOOR`, and the largest size or else NaN."""
    if skip_nan:
        values = np.where(np.isnan(values), values.dtype.type(0), values)
    if values.dtype.itemsize <= 4:
        return FLOOR, float(np.maximum(values.max(), -values.min()))
    sizes = np.abs(values)
    has_tiny = sizes.min() < FLOOR and ((sizes < FLOOR) & (sizes > 0)).any()
    return float(sizes[sizes > 0].min()) if has_tiny else FLOOR, float(sizes.max())


def check_latitudes(rows: Array, name: str) -> None:
    """Refuse dense, finite rows whose first column cannot be a latitude in radians."""
    if extent(rows[:, 0] * 1.0, False)[1] > np.pi / 2 + 2.0**-20:  # a float32 pole is just beyond
        row = int(np.abs(to_host(rows[:, 0]) * 1.0).argmax())
        raise ValueError(
            f"{name} has the latitude {float(rows[row, 0]):g} at row {row}, column 0. "
            "That is beyond π/2: haversine takes radians, not degrees (use np.radians), and the "
            "latitude before the longitude."
        )


def _check_distances(rows: Array, name: str, first_row: int, allow_nan: bool) -> Magnitudes:
    values = to_host(stored(rows))
    if not values.min(initial=0) >= 0:
        value, where = _first(rows, ~(values >= 0), first_row)
        if np.isnan(value):
            raise ValueError(f"{name} contains NaN at {where}. Replace it.")
        raise ValueError(
            f"Negative values in data passed to precomputed distance matrix: {name} has {value} "
            f"at {where}."
        )
    return Magnitudes(1.0, 1.0)


def _first(rows: Array, marked: np.ndarray, first_row: int) -> tuple[Any, str]:
    """Return the first of the stored values that is `marked`, and where it is."""
    place = int(marked.argmax())
    if is_sparse(rows):
        row, column = int(np.searchsorted(rows.indptr, place, "right")) - 1, rows.indices[place]
    else:
        row, column = divmod(place, rows.shape[1])
    return to_host(stored(rows)).flat[place], f"row {first_row + row}, column {column}"


def check_count(value: Any, name: str) -> int:
    """Return `value` as an int, if it is a whole number of 1 or more."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}.")
    return int(value)


def check_k(k: Any, n_rows: int, without_self: bool = False) -> int:
    """Return `k` as an int, if that many neighbours can be picked from `n_rows`."""
    if check_count(k, "k") > (available := n_rows - without_self):
        raise ValueError(
            f"Cannot pick k = {k} neighbours from n = {available} {'other ' * without_self}"
            f"training rows. Set k (n_neighbors) to {available} or less."
        )
    return int(k)

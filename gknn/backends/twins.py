"""Kernels that do in one launch what some array code takes many for, with the same bits.

Each has the signature of the function that it stands in for on a GPU, which says what it does.
"""

from collections.abc import Callable
from functools import cache, wraps
from importlib.resources import files
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from gknn.backends.arrays import Array, namespace, on_host
from gknn.backends.elementwise import OPTIONS

Function = TypeVar("Function", bound=Callable[..., Any])
THREADS = 64  # in a block


def on_gpu(twin: Callable[..., Any]) -> Callable[[Function], Function]:
    """Have `twin` take the calls of a function whose first argument is on a GPU."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def either(first: Array, *others: Any, **named: Any) -> Any:
            return (function if on_host(first) else twin)(first, *others, **named)

        return cast(Function, either)

    return decorate


def fold(terms: Array, peak: bool = False) -> Array:
    terms = _plain(terms, np.float64)
    _launch("fold", terms[0].size, terms, len(terms), peak)
    return terms[0]


def mixed(rows: Array, factors: np.ndarray) -> Array:
    xp = namespace(rows)
    result, triangle = xp.empty(rows.shape), xp.asarray(factors, order="C")
    _launch("mix", rows.size, _plain(rows, np.float64), triangle, len(factors), result)
    return result


def extent(values: Array, skip_nan: bool) -> tuple[float, float]:
    dtype, found = values.dtype, namespace(values).zeros(2, np.uint64)
    unsigned, n_threads = np.dtype(f"u{dtype.itemsize}"), min(values.size // 16 + 1, 1 << 18)
    most = int(np.array(np.inf, dtype).view(unsigned)) if skip_nan else (1 << 63) - 1
    values = _plain(values, dtype)
    _launch("find_extent", n_threads, values, values.size, dtype.itemsize, most, found)
    largest, complement = found.get()
    sizes = np.array([~complement, largest]).astype(unsigned).view(dtype)
    return float(sizes[0]) if largest else np.inf, float(sizes[1])


def bincount_rows(slots: Array, weights: Array | None, width: int) -> Array:
    # CuPy's own bincount adds floats in any order, and takes scratch for every bin in every block.
    (m, k), totals = slots.shape, namespace(slots).zeros((len(slots), width))
    _launch("tally", m, _plain(slots, np.int64), _plain(weights, np.float64), k, width, totals)
    return totals


def count_votes(
    labels: Array, weights: Array | None, n_classes: int, tie_break: str
) -> tuple[Array, Array, Array]:
    xp, (m, k) = namespace(labels), labels.shape
    ballots, width = (_plain(labels, np.int64), _plain(weights, np.float64)), min(n_classes, 2 * k)
    table = xp.zeros((m, width), np.int64), xp.zeros((m, width))
    results = xp.empty(m, np.int64), xp.empty(m, bool), xp.empty(m)
    _launch("elect", m, *ballots, k, width, tie_break == "nearest", *table, *results)
    return results


def _plain(array: Array | None, dtype: Any) -> Any:
    """Return `array` in C order, or for None a null pointer."""
    return 0 if array is None else namespace(array).ascontiguousarray(array, dtype)


def _launch(name: str, n_items: int, first: Array, *others: Array | int) -> None:
    arguments = [np.int64(a) if isinstance(a, int) else a for a in (n_items, first, *others)]
    kernel = _module(namespace(first)).get_function(name)
    kernel((n_items // THREADS + 1,), (THREADS,), tuple(arguments))


@cache
def _module(xp: ModuleType) -> Any:
    return xp.RawModule(code=(files(__package__) / "twins.cu").read_text("ascii"), options=OPTIONS)

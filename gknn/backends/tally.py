"""A `bincount` for each row of a table, whose weights are added in the order of the columns."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from gknn.backends.arrays import Array, namespace

THREADS = 64

# CuPy's own bincount adds floats in any order, waits for the device twice, and takes scratch
# memory for every bin in every block.
KERNEL = """
extern "C" __global__ void tally(
    const long long* slots, const double* weights, int is_weighted,
    long long n_rows, long long n_columns, long long width, double* totals) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n_rows) return;
    totals += row * width;
    for (long long i = row * n_columns; i < (row + 1) * n_columns; ++i)
        totals[slots[i]] += is_weighted ? weights[i] : 1.0;
}
"""


def bincount_rows(slots: Array, weights: Array | None, width: int) -> Array:
    """Return (n_rows, `width`) totals of float64 `weights`, or of ones, by int64 `slots`."""
    xp, (n_rows, n_columns) = namespace(slots), slots.shape
    if xp is np:
        places = (slots + np.arange(n_rows)[:, None] * width).ravel()
        flat_weights = None if weights is None else weights.ravel()
        return np.bincount(places, flat_weights, n_rows * width).reshape(n_rows, width)
    totals, slots = xp.zeros((n_rows, width)), xp.ascontiguousarray(slots, np.int64)
    given = totals if weights is None else xp.ascontiguousarray(weights, np.float64)
    sizes = map(np.int64, (n_rows, n_columns, width))
    arguments = (slots, given, np.int32(weights is not None), *sizes, totals)
    _kernel(xp)((n_rows // THREADS + 1,), (THREADS,), arguments)
    return totals


@cache
def _kernel(xp: ModuleType) -> Any:
    return xp.RawKernel(KERNEL, "tally")

"""What differs between dense rows and sparse ones, which are CSR with sorted, distinct columns."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gknn.backends import Array, move, namespace, on_host
from gknn.backends.arrays import concatenate
from gknn.threads import slices


def is_sparse(data: Any) -> bool:
    """Tell whether `data` is a SciPy sparse matrix or array, without importing SciPy."""
    sparse = None if type(data) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def canonical(matrix: Any) -> Any:
    """Return `matrix` as CSR with sorted, distinct columns. Stored zeros stay."""
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def stored(rows: Array) -> Array:
    """Return the values that `rows` stores."""
    return rows.data if is_sparse(rows) else rows


def values_per_row(rows: Array) -> int:
    """Return how many values a row takes up, on average; a sparse one stores its columns too."""
    return 2 * rows.nnz // max(1, rows.shape[0]) + 1 if is_sparse(rows) else rows.shape[1]


def conform(rows: Array, dtype: np.dtype, sparse: bool | None) -> Array:
    """Return `rows` in `dtype`, and sparse, or dense in C order, or for None whichever they are."""
    if is_sparse(rows):
        rows = rows.astype(dtype, copy=False)
        return rows.toarray() if sparse is False else rows
    rows = namespace(rows).ascontiguousarray(rows, dtype)
    if not sparse:
        return rows
    from scipy.sparse import csr_array

    return csr_array(move(rows, np))


def stack(arrays: list[Array]) -> Array:
    """Return the rows of `arrays`, one after another; on the host if any of them is."""
    if len(arrays) == 1:
        return arrays[0]
    if is_sparse(arrays[0]):
        return sys.modules["scipy.sparse"].vstack(arrays, format="csr")
    return concatenate(arrays)


def pieces(rows: Array, n_values: int = 1 << 16) -> list[slice]:
    """Cut `rows` into pieces of `n_values`, which stay in cache. A GPU's are larger."""
    return slices(rows.shape[0], n_values * (1 if on_host(rows) else 64) / values_per_row(rows))


def by_pieces(function: Callable[[Array], Array], rows: Array, n_values: int = 1 << 16) -> Array:
    """Return the float64 `function(rows)`, worked out for one of their `pieces` at a time."""
    first, *others = pieces(rows, n_values)
    start = function(rows[first])
    if not others:
        return start
    result = namespace(rows).empty((len(rows), *start.shape[1:]))
    result[first] = start
    for piece in others:
        result[piece] = function(rows[piece])
    return result


def weighted_slices(weights: np.ndarray, most: float) -> list[slice]:
    """Cut a sequence into slices that weigh no more than `most` and one item."""
    shares = (np.cumsum(weights) - weights) // max(1, int(most))
    edges = [0, *(np.flatnonzero(np.diff(shares)) + 1).tolist(), len(weights)]
    return list(map(slice, edges, edges[1:]))

"""Learns the spread of the training rows, and factors it, for seuclidean and mahalanobis."""

from collections.abc import Iterator

import numpy as np

from gknn.backends import Array, to_host, widen
from gknn.core.checks import check_values
from gknn.threads import slices


def variances(X: Array) -> np.ndarray:
    """Return each column's sample variance; infinity, so that it adds nothing, if it has none."""
    with np.errstate(over="ignore"):
        squares = np.asarray(sum((rows * rows).sum(axis=0) for rows in _deviations(X)))
    return np.where(squares > 0, squares / max(1, X.shape[0] - 1), np.inf)


def inverse_covariance(X: Array) -> np.ndarray:
    """Return the inverse of the sample covariance. Directions with no variance add nothing."""
    products = np.asarray(sum(rows.T @ rows for rows in _deviations(X)))
    sizes, values, vectors = _spectrum(products / max(1, X.shape[0] - 1))
    kept = values > _noise(values)
    vectors = vectors[:, kept] / sizes[:, None]
    return (vectors / values[kept]) @ vectors.T


def factor(matrix: np.ndarray) -> np.ndarray | None:
    """Return an upper triangular R with |R x|² = x·`matrix` x, or None if there is no such R."""
    sizes, values, vectors = _spectrum(matrix / 2 + matrix.T / 2)
    if values[0] < -_noise(values):
        return None
    return np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0))).T).R * sizes


def _spectrum(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale to a unit diagonal, so that the columns' units do not matter, and decompose."""
    sizes = np.sqrt(np.abs(symmetric.diagonal()))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh(symmetric / sizes / sizes[:, None])
    return sizes, values, vectors


def _noise(eigenvalues: np.ndarray) -> float:
    return float(np.abs(eigenvalues).max()) * len(eigenvalues) * 2.0**-50


def _deviations(X: Array) -> Iterator[np.ndarray]:
    """Yield the rows less their mean, on the host, in pieces that depend on the shape alone."""
    pieces, origin = slices(X.shape[0], (1 << 14) / X.shape[1]), widen(to_host(X[:1]))
    total = np.zeros(X.shape[1])
    for piece in pieces:
        rows = to_host(X[piece])
        check_values(rows, "X", piece.start)
        total += (widen(rows) - origin).sum(axis=0)
    for piece in pieces:
        yield (widen(to_host(X[piece])) - origin) - total / X.shape[0]

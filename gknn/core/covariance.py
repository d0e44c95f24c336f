"""Learns the spread of the training rows, and factors it, for seuclidean and mahalanobis."""

from functools import partial
from typing import Any

import numpy as np

from gknn.backends import Array, to_host
from gknn.core import scaling
from gknn.core.checks import check_rows
from gknn.core.layout import pieces
from gknn.core.scaling import OverBlocks
from gknn.threads import slices


def in_pieces(X: Array) -> OverBlocks:
    """Offer `X`, checked, in small blocks on the host."""
    check_rows(X, "X")
    cuts = slices(X.shape[0], (1 << 14) / X.shape[1])  # the same on every backend, as are the sums
    return lambda task: (task(to_host(X[cut])) for cut in cuts)


def variances(over_blocks: OverBlocks) -> np.ndarray:
    """Return each column's sample variance; infinity, so that it adds nothing, if it has none."""
    spread, n = scaling.learn("zscore", over_blocks).spread, sum(over_blocks(len))
    return np.where(spread > 0, spread * spread * (n / max(1, n - 1)), np.inf)


def inverse_covariance(over_blocks: OverBlocks) -> np.ndarray:
    """Return the inverse of the sample covariance. Directions with no variance add nothing."""
    scores, n = scaling.learn("zscore", over_blocks), sum(over_blocks(len))
    products = np.asarray(sum(over_blocks(partial(_products, scores=scores))))
    values, vectors = np.linalg.eigh(products / max(1, n - 1))
    kept = values > _noise(values)
    with np.errstate(over="ignore", invalid="ignore"):
        vectors = vectors[:, kept] / np.where(scores.spread > 0, scores.spread, np.inf)[:, None]
        return (vectors / values[kept]) @ vectors.T


def factor(matrix: np.ndarray) -> np.ndarray | None:
    """Return an upper triangular R with |R x|² = x·`matrix` x, or None if there is no such R."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))  # divided out, so that units do not matter
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh((matrix / 2 + matrix.T / 2) / sizes / sizes[:, None])
    if values[0] < -_noise(values):
        return None
    return np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0))).T).R * sizes


def _noise(eigenvalues: np.ndarray) -> float:
    return float(np.abs(eigenvalues).max()) * len(eigenvalues) * 2.0**-50


def _products(rows: Array, scores: scaling.Scaling) -> Any:
    scaled = (scores.apply(rows[piece]) for piece in pieces(rows))
    return sum(some.T @ some for some in scaled)

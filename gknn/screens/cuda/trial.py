"""Known-answer checks that a device must pass before the fused screen is used on it."""

import warnings
from functools import cache
from types import ModuleType

import numpy as np

from gknn.backends import Budget, to_host
from gknn.core.metrics import METRICS
from gknn.core.points import Points
from gknn.core.topk import Neighbors, k_smallest
from gknn.screens.cuda.finish import Finisher
from gknn.screens.cuda.lists import Lists
from gknn.screens.cuda.scans import FusedKernels, kernels_for_device
from gknn.screens.cuda.table import Table

BUDGET = Budget()  # for the size of its tiles


@cache
def trusted_kernels(xp: ModuleType, device: int) -> FusedKernels | None:
    """Return the kernels for the current `device`, if they pass their trial; else warn, once."""
    try:
        kernels = kernels_for_device(xp)
        run(kernels)
    except MemoryError:  # which says nothing about the next attempt
        raise
    except Exception as error:  # the compiler and the driver have many kinds
        warnings.warn(
            f"gknn's tensor-core kernel failed its check on GPU {device}, so the slower "
            f"matrix-product screen is used there. Results are unaffected. The cause: {error}",
            RuntimeWarning,
            stacklevel=2,
        )
        return None
    return kernels


def passed(xp: ModuleType) -> bool:
    """Tell whether the current device has tensor cores, and the kernels work on it."""
    device = xp.cuda.Device()
    return int(device.compute_capability) >= 75 and trusted_kernels(xp, device.id) is not None


def current_kernels(xp: ModuleType) -> FusedKernels:
    """Return the kernels of the current device, which must have `passed`."""
    trusted = trusted_kernels(xp, xp.cuda.Device().id)
    assert trusted is not None, "a screen was built without asking `serves`"
    return trusted


def run(kernels: FusedKernels) -> None:
    """Raise an ArithmeticError if the kernels, or the tensor cores, differ from the bound's."""
    if (share := worst_error(kernels, *hard_sums(160))) >= 1:
        raise ArithmeticError(f"its tensor cores err by {share:.3g} times what the bound allows")
    whole = np.random.default_rng(0).integers(-9, 10, (2, 128, 40)).astype(np.float64)
    if worst_error(kernels, *whole):
        raise ArithmeticError("its products of small whole numbers are not exact")
    for metric, dtype in (("euclidean", np.float32), ("cosine", np.float16)):
        if not agrees(kernels, metric, dtype):
            raise ArithmeticError(f"its {metric} neighbours are not the reference's")


def hard_sums(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return queries and rows, exact in fp16, whose dot products are hard to add up."""
    rng = np.random.default_rng(0)
    same_sign = rng.uniform(1, 2, (2, 8, width))
    cancelling = same_sign * rng.choice([-1, 1], same_sign.shape)
    every_size = cancelling * 2.0 ** rng.integers(-14, 15, same_sign.shape)
    # The worst case: a large start, against which each product is just too small to count.
    faint = np.empty_like(same_sign)
    faint[0] = (2 - 2.0**-10) * (-1.0) ** np.arange(8)[:, None]
    faint[1] = 2.0 ** np.arange(-8, 0)[:, None]
    faint[1, :, 0] = 2.0**10 + 4
    both = np.concatenate([same_sign, cancelling, every_size, faint], axis=1)
    queries, rows = both.astype(np.float16).astype(np.float64)
    return queries, rows


def worst_error(kernels: FusedKernels, queries: np.ndarray, rows: np.ndarray) -> float:
    """Score all pairs of vectors that fp16 holds exactly; return the worst error over its bound."""
    xp, n = kernels.xp, len(rows)
    origin = (xp.zeros(rows.shape[1]), 1.0)
    table = Table(Points(xp.asarray(rows), METRICS["euclidean"]), kernels, BUDGET, origin)
    lists = Lists(table, table.round(Points(xp.asarray(queries), METRICS["euclidean"])), n)
    lists.tighten(1, xp.full(len(queries), np.inf), n_sampled=0)  # so that every row passes
    lists.scan(0, table.n_tiles)
    entries = to_host(lists.entries)
    listed = entries[..., 1].astype(np.int64) * table.step % n
    if (to_host(lists.counts) != n).any() or (np.sort(listed) != np.arange(n)).any():
        return np.inf
    scores = np.take_along_axis(entries[..., 0].view(np.float32), np.argsort(listed), axis=1)
    squares = (rows * rows).sum(axis=1)
    a, b = np.linalg.norm(queries, axis=1)[:, None] + table.phi, np.sqrt(squares) + table.phi
    errors = np.abs(2 * (scores - queries @ rows.T) + squares)
    return float(np.nan_to_num(errors / (table.g * b * (b + 2 * a)), nan=np.inf).max())


def agrees(kernels: FusedKernels, metric: str, dtype: type) -> bool:
    """Tell whether a small search, through every kernel, gives the bits that the host does."""
    xp, m, n, k = kernels.xp, 5, 1100, 3
    values: np.ndarray = np.random.default_rng(0).normal(size=(n, 37)).astype(dtype)
    values[1::2] = values[::2]  # ties
    values[:4] *= np.finfo(dtype).smallest_normal  # subnormals
    host, points = Points(values, METRICS[metric]), Points(xp.asarray(values), METRICS[metric])
    expected = k_smallest(host.distances(np.arange(m)[:, None], host, np.arange(n)[None]), k)

    table = Table(points, kernels, BUDGET)
    lists = Lists(table, table.round(points[:m]), n)
    lists.fill(k, xp.full(m, np.inf))
    found = Neighbors.nothing(m, k, xp)
    Finisher(points, kernels).rank(points[:m], lists, found)
    return all(map(np.array_equal, map(to_host, found), expected))

"""The arithmetic of each distance.

These functions are elementwise, so the same lines run on NumPy arrays, on CuPy arrays (to which
NumPy's ufuncs hand over) and, compiled by Numba, on scalars. They branch on `p` alone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Formula(NamedTuple):
    """A distance: `finish` applied to the totals, over all features, of each of `terms`."""

    terms: tuple[Callable[..., Any], ...]  # each term(a, b, p)
    finish: Callable[..., Any]  # finish(totals, n_features, p)
    peak: bool = False  # a total is the largest term, not the sum
    # ceiling(distance, p): but for rounding, no pair within that distance has a larger total.
    # It is given where there is one term, which grows with |a - b|; k-d trees rely on it.
    ceiling: Callable[..., Any] | None = None


def squared_gap(a: Any, b: Any, p: float) -> Any:
    gap = a - b
    gap *= gap
    return gap


def gap(a: Any, b: Any, p: float) -> Any:
    return np.abs(a - b)


def gap_to_the_p(a: Any, b: Any, p: float) -> Any:
    return np.power(np.abs(a - b), p)


def product(a: Any, b: Any, p: float) -> Any:
    return a * b


def total(totals: Any, n_features: int, p: float) -> Any:
    return totals[0]


def square_root(totals: Any, n_features: int, p: float) -> Any:
    return np.sqrt(totals[0])


def pth_root(totals: Any, n_features: int, p: float) -> Any:
    return np.power(totals[0], 1 / p)


def half(totals: Any, n_features: int, p: float) -> Any:
    return totals[0] * 0.5


def negated(totals: Any, n_features: int, p: float) -> Any:
    return 0.0 - totals[0]


def itself(distance: Any, p: float) -> Any:
    return distance


def squared(distance: Any, p: float) -> Any:
    return distance * distance


def doubled(distance: Any, p: float) -> Any:
    return distance * 2.0


def to_the_p(distance: Any, p: float) -> Any:
    return np.power(distance, p)


EUCLIDEAN = Formula((squared_gap,), square_root, ceiling=squared)
SQEUCLIDEAN = Formula((squared_gap,), total, ceiling=itself)
HALF_SQEUCLIDEAN = Formula((squared_gap,), half, ceiling=doubled)
MANHATTAN = Formula((gap,), total, ceiling=itself)
CHEBYSHEV = Formula((gap,), total, peak=True, ceiling=itself)
MINKOWSKI = Formula((gap_to_the_p,), pth_root, ceiling=to_the_p)
INNER_PRODUCT = Formula((product,), negated)

"""The arithmetic of each distance.

These functions are elementwise, so the same lines run on NumPy arrays, on CuPy arrays (to which
NumPy's ufuncs hand over) and, compiled by Numba, on scalars. None branches on a value,
and only `gap_to_the_p` on `p`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gknn.core import elementary

LEAST_SAFE_TOTAL = 2.0**-940  # below it, powers that vanished may have counted


class Formula(NamedTuple):
    """A distance: `finish` applied to the totals, over all features, of each of `terms`.

    A total is a sum, but for that of `widest_gap`, which is the largest of its terms.
    """

    terms: tuple[Callable[..., Any], ...]  # each term(a, b, p)
    finish: Callable[..., Any]  # finish(totals, n_features, p)
    # ceiling(distance, p): but for rounding, no pair within that distance has a larger first total.
    # It is given where that total's term grows with |a - b|; k-d trees rely on it.
    ceiling: Callable[..., Any] | None = None

    def __reduce__(self) -> str | tuple[Any, ...]:
        # By name, because formulas are told apart by identity.
        name = next((name for name, value in globals().items() if value is self), None)
        return name or (Formula, tuple(self))


# Terms


def squared_gap(a: Any, b: Any, p: float) -> Any:
    gap = a - b
    gap *= gap
    return gap


def gap(a: Any, b: Any, p: float) -> Any:
    return np.abs(a - b)


def widest_gap(a: Any, b: Any, p: float) -> Any:
    return np.abs(a - b)


def root_of_gap(a: Any, b: Any, p: float) -> Any:
    return np.sqrt(np.abs(a - b))


def gap_times_its_root(a: Any, b: Any, p: float) -> Any:
    gap = np.abs(a - b)
    return gap * np.sqrt(gap)


def cubed_gap(a: Any, b: Any, p: float) -> Any:
    gap = np.abs(a - b)
    return gap * gap * gap


def gap_to_the_fourth(a: Any, b: Any, p: float) -> Any:
    square = (a - b) * (a - b)
    return square * square


def gap_to_any_power(a: Any, b: Any, p: float) -> Any:
    return elementary.power(np.abs(a - b), p)


EASY_P = {0.5: root_of_gap, 1.5: gap_times_its_root, 3: cubed_gap, 4: gap_to_the_fourth}


def gap_to_the_p(a: Any, b: Any, p: float) -> Any:
    return EASY_P.get(p, gap_to_any_power)(a, b, p)


def relative_gap(a: Any, b: Any, p: float) -> Any:
    size = np.abs(a) + np.abs(b)
    return np.abs(a - b) / (size + (size == 0))


def size_of_sum(a: Any, b: Any, p: float) -> Any:
    return np.abs(a + b)


def known_squared_gap(a: Any, b: Any, p: float) -> Any:
    gap = a - b
    return np.fmax(gap * gap, 0.0)


def known(a: Any, b: Any, p: float) -> Any:
    return ((a == a) & (b == b)) * 1.0


def unequal(a: Any, b: Any, p: float) -> Any:
    return (a != b) * 1.0


def just_one(a: Any, b: Any, p: float) -> Any:
    return ((a != 0) ^ (b != 0)) * 1.0


def just_the_first(a: Any, b: Any, p: float) -> Any:
    return ((a != 0) & (b == 0)) * 1.0


def both(a: Any, b: Any, p: float) -> Any:
    return ((a != 0) & (b != 0)) * 1.0


def product(a: Any, b: Any, p: float) -> Any:
    return a * b


# Finishes


def total(totals: Any, n_features: int, p: float) -> Any:
    return totals[0]


def square_root(totals: Any, n_features: int, p: float) -> Any:
    return np.sqrt(totals[0])


def pth_root(totals: Any, n_features: int, p: float) -> Any:
    """Where the root is the widest gap but for rounding, as if one feature differs, give that."""
    root, widest = elementary.root(totals[0], p), totals[1]
    return np.maximum(root * (root > widest * (1 + 2.0**-50 * (1 + 1 / p))), widest)


def half(totals: Any, n_features: int, p: float) -> Any:
    return totals[0] * 0.5


def negated(totals: Any, n_features: int, p: float) -> Any:
    return 0.0 - totals[0]


def mean(totals: Any, n_features: int, p: float) -> Any:
    return totals[0] / n_features


def ratio(totals: Any, n_features: int, p: float) -> Any:
    return np.divide(totals[0], totals[1] + (totals[0] == 0))


def scaled_root(totals: Any, n_features: int, p: float) -> Any:
    return np.sqrt((totals[0] + (totals[1] == 0)) * np.divide(n_features, totals[1]))


def arc(totals: Any, n_features: int, p: float) -> Any:
    return 2.0 * elementary.arcsin(np.minimum(np.sqrt(totals[0]) * 0.5, 1.0))


def jaccard(totals: Any, n_features: int, p: float) -> Any:
    return totals[0] / np.maximum(totals[0] + totals[1], 1.0)


def dice(totals: Any, n_features: int, p: float) -> Any:
    return totals[0] / np.maximum(totals[0] + 2.0 * totals[1], 1.0)


def sokal_sneath(totals: Any, n_features: int, p: float) -> Any:
    return 2.0 * totals[0] / np.maximum(2.0 * totals[0] + totals[1], 1.0)


def rogers_tanimoto(totals: Any, n_features: int, p: float) -> Any:
    return 2.0 * totals[0] / (n_features + totals[0])


def russell_rao(totals: Any, n_features: int, p: float) -> Any:
    return (n_features - totals[0]) / n_features


def yule(totals: Any, n_features: int, p: float) -> Any:
    crossed = totals[2] * (totals[0] - totals[2])
    matched = totals[1] * (n_features - totals[0] - totals[1])
    return 2.0 * crossed / np.maximum(crossed + matched, 1.0)


# Ceilings. They are only bounds, so any library's last bits will do.


def itself(distance: Any, p: float) -> Any:
    return distance


def squared(distance: Any, p: float) -> Any:
    return distance * distance


def doubled(distance: Any, p: float) -> Any:
    return distance * 2.0


def to_the_p(distance: Any, p: float) -> Any:
    return np.power(distance + 2.0**-1022, p)  # a subnormal root has been rounded coarsely


def total_of_arc(distance: Any, p: float) -> Any:
    chord = 2.0 * np.sin(np.minimum(distance, np.pi) * 0.5)
    return chord * chord


EUCLIDEAN = Formula((squared_gap,), square_root, ceiling=squared)
SQEUCLIDEAN = Formula((squared_gap,), total, ceiling=itself)
HALF_SQEUCLIDEAN = Formula((squared_gap,), half, ceiling=doubled)
MANHATTAN = Formula((gap,), total, ceiling=itself)
CHEBYSHEV = Formula((widest_gap,), total, ceiling=itself)
MINKOWSKI = Formula((gap_to_the_p, widest_gap), pth_root, ceiling=to_the_p)
INNER_PRODUCT = Formula((product,), negated)
ARC = Formula((squared_gap,), arc, ceiling=total_of_arc)
NAN_EUCLIDEAN = Formula((known_squared_gap, known), scaled_root)
CANBERRA = Formula((relative_gap,), total)
BRAY_CURTIS = Formula((gap, size_of_sum), ratio)
HAMMING = Formula((unequal,), mean)
JACCARD = Formula((just_one, both), jaccard)
DICE = Formula((just_one, both), dice)
SOKAL_SNEATH = Formula((just_one, both), sokal_sneath)
ROGERS_TANIMOTO = Formula((just_one,), rogers_tanimoto)
RUSSELL_RAO = Formula((both,), russell_rao)
YULE = Formula((just_one, both, just_the_first), yule)
NONE = Formula((), total)  # for distances that are given, or that a user's function works out

LENGTHS = (EUCLIDEAN, MANHATTAN, CHEBYSHEV)  # each is the length of a - b, in its norm
NORMS = (EUCLIDEAN, MINKOWSKI, NAN_EUCLIDEAN)  # they take roots of powers, and scale with the gaps

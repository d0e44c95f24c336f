"""Brings columns to one scale, with statistics that do not depend on how rows are grouped.

Sums are exact: each term is rounded, on its own, to a fixed-point integer, and integers add alike
in any order and on any backend.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import Array, move, namespace, on_host, to_host, widen
from gknn.backends.elementwise import elementwise
from gknn.core.elementary import exp, ln
from gknn.core.layout import by_pieces, pieces

METHODS = ("minmax", "zscore", "sigmoid")
LIMB = 40  # bits; 2^22 limbs can be added in an int64
ONE = 1 << 2 * LIMB  # in fixed point

# over_blocks(task) gives task(block) for each block of rows, in any order. Tasks can be pickled.
OverBlocks = Callable[[Callable[[Array], Any]], Iterable[Any]]


class Scaling(NamedTuple):
    """Maps a column to (x - centre) / spread, and with "sigmoid" to the logistic function of that.

    A column with no spread becomes 0. NaN stays NaN.
    """

    method: str
    centre: np.ndarray
    spread: np.ndarray
    plain_columns: np.ndarray | None = None  # marks those left as they are, such as one-hot ones
    own_exp: Any = True  # False if a saved model's rows went through NumPy's, so queries must too

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Scaling":
        given: dict[str, Any] = {"own_exp": False}
        given |= {name: np.array(arrays[name]) for name in cls._fields[1:] if name in arrays}
        return cls(arrays["method"].item(), **given)

    def arrays(self) -> dict[str, np.ndarray]:
        fields = self._asdict().items()
        return {name: np.asarray(value) for name, value in fields if value is not None}

    def leaving(self, columns: np.ndarray | None) -> "Scaling":
        """Return this scaling, but with the marked `columns` left as they are."""
        if columns is None:
            return self
        centre, spread = np.where(columns, 0.0, self.centre), np.where(columns, 1.0, self.spread)
        return self._replace(centre=centre, spread=spread, plain_columns=columns)

    def apply(self, rows: Array) -> Array:
        """Return `rows` scaled, in float64, where they are."""
        if self.method == "sigmoid" and not self.own_exp and not on_host(rows):
            return move(self.apply(to_host(rows)), namespace(rows))
        function: Callable[..., Array] = _scores
        facts = [self.centre, np.where(self.spread > 0, self.spread, np.inf)]
        if self.method == "sigmoid":
            function = _sigmoid if self.own_exp else partial(_sigmoid, exp=np.exp)
            facts.append(self._is_curved() * 1.0)
        facts = [move(each, namespace(rows)) for each in facts]
        with np.errstate(over="ignore", under="ignore"):
            return by_pieces(lambda some: elementwise(function, some, *facts), rows)

    def undo(self, scaled: Array) -> Array:
        """Return the rows that `apply` maps to `scaled`, but for rounding."""
        xp, scores = namespace(scaled), widen(scaled)
        if self.method == "sigmoid":
            is_curved = move(self._is_curved() & (self.spread > 0), xp)
            curve = xp.where(is_curved, scores, 0.5)
            if bool(((curve <= 0) | (curve >= 1)).any()):
                raise ValueError("Only values strictly between 0 and 1 have an inverse sigmoid.")
            scores = xp.where(is_curved, ln(curve / (1.0 - curve)), scores)
        return scores * move(self.spread, xp) + move(self.centre, xp)

    def _is_curved(self) -> np.ndarray:
        plain = self.plain_columns
        return np.ones(len(self.centre), bool) if plain is None else ~plain


def _scores(values: Array, centre: Array, spread: Array) -> Array:
    return (values - centre) / spread + 0.0  # never -0.0


def _sigmoid(values: Array, centre: Array, spread: Array, curved: Array, exp: Any = exp) -> Array:
    scores = _scores(values, centre, spread)
    return np.where(curved > 0, (spread < np.inf) / (1.0 + exp(-scores)), scores)


def learn(method: str, over_blocks: OverBlocks) -> Scaling:
    """Learn from checked rows: one pass for "minmax", three for the others. NaN is skipped."""
    low, high, counts = reduce(_join, over_blocks(_extent))
    low, high = (np.where(counts > 0, bound, 0.0) + 0.0 for bound in (low, high))  # never -0.0
    if method == "minmax":
        return Scaling(method, low, high - low)
    unit = np.ldexp(1.0, np.frexp(high - low)[1])  # a power of two that no offset exceeds

    def means(origin: np.ndarray, squared: bool) -> Iterator[Fraction]:
        totals: Any = sum(over_blocks(partial(_total, origin=origin, unit=unit, squared=squared)))
        return map(Fraction, totals, np.maximum(counts, 1).astype(object) * ONE)

    offsets = zip(low, unit, means(low, False), strict=True)
    centre = np.array([float(Fraction(a) + Fraction(b) * mean) for a, b, mean in offsets])
    return Scaling(method, centre, np.sqrt([float(v) for v in means(centre, True)]) * unit)


def _extent(rows: Array) -> tuple[np.ndarray, ...]:
    """Return each column's least value, greatest value and number of values."""
    xp, d = namespace(rows), rows.shape[1]
    extent: tuple[np.ndarray, ...] = np.full(d, np.inf), np.full(d, -np.inf), np.zeros(d, np.int64)
    for piece in pieces(rows):
        low = high = widen(rows[piece])
        counts = np.full(d, len(low))
        if bool((missing := xp.isnan(low)).any()):
            low, high = xp.where(missing, np.inf, low), xp.where(missing, -np.inf, high)
            counts -= to_host(missing.sum(axis=0))
        extent = _join(extent, (to_host(low.min(axis=0)), to_host(high.max(axis=0)), counts))
    return extent


def _join(a: tuple[np.ndarray, ...], b: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] + b[2]


def _total(rows: Array, origin: np.ndarray, unit: np.ndarray, squared: bool) -> Any:
    """Sum each column's (x - origin) / unit, or its square, as a fixed-point Python int."""
    xp, total = namespace(rows), np.zeros(rows.shape[1], object)
    origin, unit = move(origin, xp), move(unit, xp)
    for piece in pieces(rows):
        with np.errstate(under="ignore"):
            terms = (widen(rows[piece]) - origin) / unit
            terms = xp.fmax(terms * terms if squared else terms, 0.0)  # NaN becomes 0
        for shift in (LIMB, 0):
            terms *= 2.0**LIMB
            limbs = terms.astype(np.int64)
            terms -= limbs
            total += to_host(limbs.sum(axis=0)).astype(object) << shift
    return total

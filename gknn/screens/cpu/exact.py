"""The compiled twin of the shared path: the same formulas, summed in the same way."""

from collections.abc import Callable
from functools import lru_cache
from inspect import isfunction
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from gknn.core import elementary
from gknn.core import formulas as f
from gknn.core.points import Points
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import I64, Builder, Value, address, load, pick, switch
from gknn.screens.cpu.native.language import TWINS, emitted, inlined, one_of
from gknn.screens.cpu.native.types import Vector
from gknn.screens.cpu.native.vectors import Lanes, Step, along

UNROLLED = 16
SLACK = 1 + 2.0**-40  # for the rounding of a formula's finish and its ceiling
LEAST_SAFE_TOTAL = f.LEAST_SAFE_TOTAL
LEAST_SAFE_DISTANCE = LEAST_SAFE_TOTAL**0.5


def _terms(formula: f.Formula, p: float) -> list[Callable[..., Any]]:
    """Return the terms for this `p`. No loop should have to branch on it."""
    power = f.EASY_P.get(p, f.gap_to_any_power)
    return [power if term is f.gap_to_the_p else term for term in formula.terms]


def _distinct_terms(formulas: list[f.Formula]) -> list[Callable[..., Any]]:
    cases = product(formulas, [*f.EASY_P, np.pi])
    return list(dict.fromkeys(term for case in cases for term in _terms(*case)))


# Kernels know each function of a formula by its place in one of these lists.
_FORMULAS = [each for each in vars(f).values() if isinstance(each, f.Formula) and each.terms]
_WITH_CEILINGS = [each for each in _FORMULAS if each.ceiling]
TREE_TOTALS = _distinct_terms(_WITH_CEILINGS)
TOTALS = _distinct_terms(_WITH_CEILINGS + _FORMULAS)  # so those of the tree come first
FINISHES = list(dict.fromkeys(each.finish for each in _FORMULAS))
CEILINGS = list(dict.fromkeys(each.ceiling for each in _FORMULAS if each.ceiling is not None))
PAIR_TOTALS = _distinct_terms([*f.LENGTHS, f.INNER_PRODUCT])  # that `total_of_pair` serves
SQUARES, PRODUCTS, PEAK = map(TOTALS.index, (f.squared_gap, f.product, f.widest_gap))

for _function in filter(isfunction, vars(elementary).values()):
    inlined(_function)
# Numba views a scalar only where it is seen to be NumPy's.
TWINS[elementary.bits_of] = lambda x: np.float64(x).view(np.int64)
TWINS[elementary.from_bits] = lambda bits: np.int64(bits).view(np.float64)

term = one_of(map(inlined, TOTALS))
finish = one_of(map(inlined, FINISHES))
ceiling = one_of(map(inlined, CEILINGS))


class Formula(NamedTuple):
    """A formula, as kernels take it."""

    n_totals: int
    totals: tuple[int, int, int]  # those past `n_totals` are padding
    finish: int
    ceiling: int  # -1 if it has none
    p: float
    extreme: bool  # totals below `LEAST_SAFE_TOTAL` cannot be trusted


@lru_cache
def numbered(formula: f.Formula, p: float = 2.0, extreme: bool = False) -> Formula:
    """Return the numbers by which kernels know `formula`."""
    first, second, third, *_ = map(TOTALS.index, _terms(formula, p) * 3)
    last = -1 if formula.ceiling is None else CEILINGS.index(formula.ceiling)
    totals = first, second, third
    return Formula(len(formula.terms), totals, FINISHES.index(formula.finish), last, p, extreme)


def formula_for(points: Points, queries: Points) -> Formula:
    """Return the formula that measures from `queries` to `points`."""
    return numbered(points.metric.formula, points.metric.p, points.extreme or queries.extreme)


@inlined
def distance_from(formula: Formula, total: float, n_features: int, widest: float) -> float:
    """Finish a formula that has one total, or else Minkowski's, whose second is the `widest`."""
    return finish(formula.finish, (total, widest, 0.0), n_features, formula.p)


@inlined
def total_within(formula: Formula, distance: float) -> float:
    """Return a first total that no pair within `distance` exceeds. The formula has a ceiling."""
    total = ceiling(formula.ceiling, distance, formula.p)
    return total * SLACK + LEAST_SAFE_TOTAL * formula.extreme


@inlined
def _combine(total: int, a: float, b: float) -> float:
    return (a if a > b else b) if total == PEAK else a + b


@inlined
def total_up(total: int, p: float, a: Vector, b: Vector, lanes: int, out: Vector) -> None:
    """Fold one of the `TOTALS` over `a` and `b`, laid out (feature, lane), into `out[:lanes]`."""
    width = len(a) // lanes
    half = width // 2 * lanes
    far_a, far_b = a[len(a) - half :], b[len(a) - half :]
    for i in range(half):  # the first fold is done as the terms are made
        near = term(total, a[i], np.float64(b[i]), p)
        out[i] = _combine(total, near, term(total, far_a[i], np.float64(far_b[i]), p))
    for i in range(half, len(a) - half):
        out[i] = term(total, a[i], np.float64(b[i]), p)
    width -= width // 2
    while width > 1:
        half = width // 2
        far = out[(width - half) * lanes :]
        for i in range(half * lanes):
            out[i] = _combine(total, out[i], far[i])
        width -= half


def emit_fold(b: Builder, is_peak: Value, terms: list[Value]) -> Value:
    """Emit `core.measure.fold`, unrolled."""

    def combine(x: Value, y: Value) -> Value:
        return b.select(is_peak, pick(b, ">", x, y), b.fadd(x, y))

    while half := len(terms) // 2:
        terms = [*map(combine, terms[:half], terms[-half:]), *terms[half:-half]]
    return terms[0]


@emitted(float)
def total_of_pair(b: Builder, total: Value, query: Value, row: Value, terms: Value) -> Value:
    """Fold one of the `PAIR_TOTALS` over one query and one row, in the scratch array `terms`."""

    def for_total(number: int) -> Value:
        function, is_peak = TOTALS[number], number == PEAK
        combine = Lanes.larger if is_peak else Lanes.__add__

        def make_terms(step: Step, start: Value) -> Lanes:
            return function(*(step.read(address(b, each, start)) for each in (query, row)), 2.0)

        def read_terms(step: Step, start: Value) -> Lanes:
            return step.read(address(b, terms, start))

        def halve(count: Value, read: Callable[[Step, Value], Lanes]) -> Value:
            half = b.lshr(count, I64(1))
            rest = b.sub(count, half)

            def write(step: Step) -> tuple[()]:
                step.write(terms, combine(read(step, I64(0)), read(step, rest)))
                return ()

            along(b, half, write)
            return rest

        count = emit.variable(b, halve(row.length, make_terms))
        middle = b.lshr(row.length, I64(1))  # with an odd count, this term waits for the next round
        one = Step(b, I64(0), 1)
        one.write(address(b, terms, middle), make_terms(one, middle))
        with emit.while_true(b, lambda: b.icmp_signed(">", b.load(count), I64(UNROLLED))):
            b.store(halve(b.load(count), read_terms), count)

        def in_registers(n: int) -> Value:
            return emit_fold(b, ir.IntType(1)(is_peak), [load(b, terms, i) for i in range(n)])

        return switch(b, b.load(count), range(1, UNROLLED + 1), in_registers)

    return switch(b, total, map(TOTALS.index, PAIR_TOTALS), for_total)


@inlined
def allow_for_zeros(distance: float, length: float, other_length: float) -> float:
    """Apply the rule for unit metrics of `Points.distances`."""
    return 1.0 if (length == 0) != (other_length == 0) else distance

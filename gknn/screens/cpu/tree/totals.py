"""A query's totals to the rows of a leaf, and to a box: unrolled for each number of features."""

from typing import Any

import numpy as np

from gknn.core.formulas import gap_to_any_power, squared_gap, widest_gap
from gknn.screens.cpu import exact
from gknn.screens.cpu.exact import Formula
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F64, I64, Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined, one_of, unsigned
from gknn.screens.cpu.native.types import Vector
from gknn.screens.cpu.tree.nodes import LANES

MOST_FEATURES = 16
WIDTHS = range(1, MOST_FEATURES + 1)
# Squared gaps over so few features cost little more than a call, so they get searches of their own.
PLAIN_WIDTHS, ANY = range(2, 7), 0


def _emit_total(b: Builder, term: Any, is_peak: Value, p: Value, q: list, x: list) -> Value:
    return exact.emit_fold(b, is_peak, [term(*pair, p) for pair in zip(q, x, strict=True)])


@emitted(int)
def _to_rows(
    b: Builder,
    term: Any,
    is_peak: Value,
    p: Value,
    width: Value,
    query: Value,
    columns: Value,
    stride: Value,
    bound: Value,
    out: Value,
) -> Value:
    with b.goto_entry_block():
        own = b.alloca(F64, LANES)

    def unrolled(width: int) -> Value:
        point = [emit.load(b, query, j) for j in range(width)]
        with emit.loop(b, I64(LANES)) as lane:  # nothing overlaps `own`, so it vectorises
            places = (b.add(b.mul(stride, I64(j)), lane) for j in range(width))
            row = [emit.load(b, columns, place) for place in places]
            b.store(_emit_total(b, term, is_peak, p, point, row), emit.address(b, own, lane))
        emit.store(b, totals := emit.load(b, own, 0, LANES), out, 0)
        return emit.as_bits(b, b.fcmp_ordered("<=", totals, emit.splat(b, bound, LANES)))

    return emit.switch(b, width, WIDTHS, unrolled)


@emitted(float)
def _to_box(
    b: Builder, term: Any, is_peak: Value, p: Value, width: Value, query: Value, box: Value
) -> Value:
    def unrolled(width: int) -> Value:
        point = [emit.load(b, query, j) for j in range(width)]
        nearest = list(point)
        for j in range(width):
            for sign, end in ((">", j), ("<", width + j)):
                nearest[j] = emit.pick(b, sign, nearest[j], emit.load(b, box, end))
        return _emit_total(b, term, is_peak, p, point, nearest)

    return emit.switch(b, width, WIDTHS, unrolled)


@inlined
def _as_given(a: float, term: float, p: float) -> float:
    return term


@helper
def _powers_to_rows(
    p: float, query: Vector, columns: Vector, stride: int, bound: float, out: Vector
) -> int:
    """This term is too long to copy for each feature of each width, so a loop makes them first."""
    terms = out[LANES:]
    for j in range(len(query)):
        for lane in range(LANES):
            value = columns[unsigned(j * stride + lane)]
            terms[unsigned(j * LANES + lane)] = gap_to_any_power(query[j], value, p)
    return _to_rows(_as_given, False, p, len(query), query, terms, LANES, bound, out)


@inlined
def _rough_power(a: float, b: float, p: float) -> float:
    """A box's total is only a bound, so the C library's last bits will do."""
    return np.power(abs(a - b), p)


def _for_total(term: Any) -> tuple[Any, Any]:
    is_peak, is_long = term is widest_gap, term is gap_to_any_power
    term = _rough_power if is_long else term

    @helper
    def for_rows(
        p: float, query: Vector, columns: Vector, stride: int, bound: float, out: Vector
    ) -> int:
        return _to_rows(term, is_peak, p, len(query), query, columns, stride, bound, out)

    @helper
    def for_box(p: float, query: Vector, box: Vector) -> float:
        return _to_box(term, is_peak, p, len(query), query, box)

    return _powers_to_rows if is_long else for_rows, for_box


_FUNCTIONS = list(map(_for_total, exact.TREE_TOTALS))
_any_to_rows = one_of(function for function, _ in _FUNCTIONS)
_any_to_box = one_of(function for _, function in _FUNCTIONS)


@inlined
def to_rows(
    plain_width: int,
    formula: Formula,
    query: Vector,
    columns: Vector,
    stride: int,
    bound: float,
    out: Vector,
) -> int:
    """Write the totals to the first `LANES` rows, and return a bit for each within `bound`."""
    if plain_width == ANY:
        return _any_to_rows(formula.totals[0], formula.p, query, columns, stride, bound, out)
    return _to_rows(squared_gap, False, 2.0, plain_width, query, columns, stride, bound, out)


@inlined
def to_box(plain_width: int, formula: Formula, query: Vector, box: Vector) -> float:
    """Return the total from `query` to the nearest point of `box`."""
    if plain_width == ANY:
        return _any_to_box(formula.totals[0], formula.p, query, box)
    return _to_box(squared_gap, False, 2.0, plain_width, query, box)

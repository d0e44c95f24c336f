"""Rounds a row or a query to bytes, and measures the error. `screen` has the reasoning."""

import numpy as np

from gknn.core.elementary import WHOLE
from gknn.screens.cpu.int8 import tiles as t
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN, MANHATTAN, NORMS, codings
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F64, Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined
from gknn.screens.cpu.native.types import Vector
from gknn.screens.cpu.native.vectors import Lanes, Step, along
from gknn.screens.cpu.rows import Extent, Rows, reciprocal, with_values

PAD = 2.0**-20  # of a vector's size, added to its error: it outweighs all float64 rounding
LEAST = 2.0**-480  # added to each error and step: it outweighs all that underflows

Grid = tuple[float, float, float]  # the step, the largest level, and the bias added to each level
# The norms of the rounding error (squared, if Euclidean) and of what was clipped off, and the sums
# of the levels and of their squares.
Rounding = tuple[float, float, float, float]


@inlined
def size_of(norm: int, extent: Extent) -> float:
    """Return a distance from a centre that is at most the metric's."""
    return np.sqrt(extent[0]) if norm == EUCLIDEAN else extent[1]


@inlined
def round_row(norm: int, rows: Rows, row: int, centre: Vector, grid: Grid, out: Vector) -> Rounding:
    """Write the codes of a row's gaps from `centre`."""
    error, excess, total, squares = with_values(
        _round, rows, row, (norm, reciprocal(rows, row), centre, grid, out)
    )
    if len(rows.lifts):  # only Euclidean rows are lifted
        last = rows.n_features
        lift = _round(rows.lifts[row : row + 1], EUCLIDEAN, 1.0, centre[last:], grid, out[last:])
        return error + lift[0], excess, total + lift[2], squares + lift[3]
    return error, excess, total, squares


@emitted(Rounding)
def _round(
    b: Builder, values: Value, norm: Value, factor: Value, centre: Value, grid: Value, out: Value
) -> Value:
    spacing, levels, bias = (b.extract_value(grid, i) for i in range(3))
    per_step, edge = b.fdiv(F64(1), spacing), b.fmul(levels, spacing)
    offset = b.fadd(F64(WHOLE), bias)

    def for_norm(norm: int) -> Value:
        def add(step: Step, error: Lanes, excess: Lanes, total: Lanes, squares: Lanes) -> tuple:
            gap = step.read(values).times_plus(factor, -step.read(centre))
            if norm != EUCLIDEAN:
                over = (abs(gap) - edge).larger(0.0)
                excess = excess + over if norm == MANHATTAN else excess.larger(over)
                gap = gap.smaller(edge).larger(b.fneg(edge))
            step.write(out, code := gap.times_plus(per_step, offset))
            level = code - offset
            miss = (-level).times_plus(spacing, gap)
            if norm == EUCLIDEAN:
                error = miss.times_plus(miss, error)
            else:
                error = error + abs(miss) if norm == MANHATTAN else error.larger(abs(miss))
            return error, excess, total + level, level.times_plus(level, squares)

        error, excess, total, squares = along(b, values.length, add, 4)
        norms = [each.max() if norm == CHEBYSHEV else each.sum() for each in (error, excess)]
        return emit.pack(b, *norms, total.sum(), squares.sum())

    return emit.switch(b, norm, NORMS, for_norm)


@helper
def encode_query(
    norm: int,
    point: Vector,
    centre: Vector,
    extent: Extent,
    zone_step: float,
    out: Vector,
    facts: Vector,
) -> None:
    """Write a query's codes, and all its facts but the radius, for one zone."""
    size, (levels, bias) = size_of(norm, extent), codings()[norm]
    if norm == EUCLIDEAN:
        step = extent[1] * ((1 + PAD) / 127) + LEAST
        error, excess, total, squares = _round(point, norm, 1.0, centre, (step, 127.0, 0.0), out)
        error, base, factor, shift = np.sqrt(error), squares * step * step, 0.5 / step, bias * total
    else:
        step, base, factor, shift = zone_step, 0.0, 1.0, 0.0
        grid = step, float(levels), float(bias)
        error, excess, total, _ = _round(point, norm, 1.0, centre, grid, out)
        if norm == MANHATTAN:  # what was clipped off adds the same to every row of the zone
            base, factor = (total + bias * len(point)) * step + excess, 0.5
            error, excess = error + step + PAD * excess, 0.0
    facts[t.BASE], facts[t.FACTOR], facts[t.BIAS] = base, factor, shift
    facts[t.QUERY_ERROR] = error + PAD * (error + size) + LEAST
    facts[t.EXCESS], facts[t.SIZE] = excess, size

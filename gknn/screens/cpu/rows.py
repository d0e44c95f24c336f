"""Rows as kernels take them, in any stored dtype: to read as coordinates, and to measure."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import Budget, widen
from gknn.core import formulas
from gknn.core.points import Points
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import NONE, aligned
from gknn.screens.cpu.exact import SQUARES, Formula
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined, kernel
from gknn.screens.cpu.native.types import F64_1D, F64_2D, U8_2D, ReadOnly, Vector
from gknn.screens.cpu.native.vectors import Lanes, Step, along
from gknn.screens.space import EuclideanSpace
from gknn.threads import run, thread_slices, worth_threads

Extent = tuple[float, float]  # a squared length, and the size of the widest coordinate


class Rows(NamedTuple):
    """The parts of a `EuclideanSpace`; those that it lacks are empty."""

    raw: ReadOnly[U8_2D]  # the bytes of each row's values; `with_values` reads them
    itemsize: int  # of uint8, float32 or float64
    n_features: int
    lengths: ReadOnly[F64_1D]  # for unit metrics
    lifts: ReadOnly[F64_1D]

    @classmethod
    def of(cls, values: Vector, lengths: Vector = NONE, lifts: Vector = NONE) -> "Rows":
        if values.dtype not in (np.uint8, np.float32, np.float64):
            raise TypeError(f"Kernels cannot read rows of {values.dtype}.")
        raw = np.ascontiguousarray(values).view(np.uint8)
        return cls(raw, values.itemsize, values.shape[1], lengths, lifts)


class Queries(NamedTuple):
    """Queries as they are measured: in float64, and of unit length if the metric wants that."""

    values: ReadOnly[F64_2D]
    lengths: ReadOnly[F64_1D]  # that they had; empty, but for unit metrics

    @classmethod
    def of(cls, queries: Points) -> "Queries":
        values = widen(queries.values)
        if not queries.metric.unit:
            return cls(values, NONE)
        values /= queries.divisors[:, None]
        return cls(values, queries.lengths)


class Operands(NamedTuple):
    """All that it takes to `measure` from a query to a row."""

    formula: Formula
    rows: Rows
    queries: Queries
    scratch: F64_2D

    @classmethod
    def of(cls, formula: Formula, rows: Rows, queries: Queries) -> "Operands":
        return cls(formula, rows, queries, scratch_for(rows.n_features))


def scratch_for(n_features: int) -> Vector:
    """Return an array to `measure` in, or else to find the `length_of` rows in."""
    scratch = aligned((2, -(-n_features // 8) * 8), np.float64)
    scratch[1] = 0
    return scratch


def space_of(points: Points, budget: Budget) -> tuple[EuclideanSpace, Rows]:
    """Return the coordinates of `points`, for array code and for kernels."""
    learn_lengths(points, budget)
    space = EuclideanSpace(points)
    lengths = points.lengths if points.metric.unit else NONE
    return space, Rows.of(points.values, lengths, NONE if space.lifts is None else space.lifts)


def learn_lengths(points: Points, budget: Budget) -> None:
    """Work out `points.lengths` if the metric uses them, faster than the shared path would."""
    is_needed = points.metric.unit or points.metric.formula is formulas.INNER_PRODUCT
    if not is_needed or points.known_lengths is not None or points.extreme:
        return
    (n, d), lengths = points.values.shape, np.empty(len(points))

    def measure_some(some: slice) -> None:
        _measure_lengths(Rows.of(points.values[some]), scratch_for(d), lengths[some])

    threads = worth_threads(n * d * 3e-10, budget.threads)
    run(measure_some, thread_slices(n, (1 << 20) / d, threads), threads)
    points.known_lengths = lengths


@kernel
def _measure_lengths(rows: Rows, scratch: F64_2D, lengths: F64_1D) -> None:
    for row in range(len(lengths)):
        lengths[row] = with_values(length_of, rows, row, (scratch,))


@inlined
def length_of(values: Vector, scratch: Vector) -> float:
    """Return a row's Euclidean length. That is its distance from the zeros in `scratch`."""
    return np.sqrt(_total(values, SQUARES, scratch[1], scratch[0]))


@inlined
def with_values(function: Callable[..., Any], rows: Rows, row: int, others: tuple) -> Any:
    """Return `function(values, *others)` for a row. It is compiled for each dtype."""
    raw = rows.raw[row]
    if rows.itemsize == 4:
        return function(raw.view(np.float32), *others)
    if rows.itemsize == 8:
        return function(raw.view(np.float64), *others)
    return function(raw, *others)


@inlined
def divisor(rows: Rows, row: int) -> float:
    return rows.lengths[row] if len(rows.lengths) and rows.lengths[row] > 0 else 1.0


@inlined
def reciprocal(rows: Rows, row: int) -> float:
    return 1.0 / divisor(rows, row) if len(rows.lengths) else 1.0


@emitted(Extent)
def subtract(
    b: Builder, point: Value, factor: Value, centre: Value, scale: Value, out: Value
) -> Value:
    """Write `(point * factor - centre) * scale`, in the dtype of `out`."""

    def add(step: Step, square: Lanes, top: Lanes) -> tuple[Lanes, Lanes]:
        gap = step.read(point).times_plus(factor, -step.read(centre)) * scale
        step.write(out, gap)
        return gap.times_plus(gap, square), top.larger(abs(gap))

    square, top = along(b, point.length, add, 2)
    return emit.pack(b, square.sum(), top.max())


@inlined
def read_row(rows: Rows, row: int, centre: Vector, scale: float, out: Vector) -> Extent:
    """`subtract` from the coordinates of `row` in its `EuclideanSpace`, but for two roundings."""
    square, top = with_values(subtract, rows, row, (reciprocal(rows, row), centre, scale, out))
    if len(rows.lifts):
        out[rows.n_features] = gap = (rows.lifts[row] - centre[rows.n_features]) * scale
        square, top = square + gap * gap, max(top, abs(gap))
    return square, top


@inlined
def measure(operands: Operands, q: int, row: int) -> float:
    """Return the defined distance of a pair."""
    formula, rows, queries, scratch = operands
    query, terms, unit_row = queries.values[q], scratch[0], scratch[1, : rows.n_features]
    if not len(rows.lengths):
        total = with_values(_total, rows, row, (formula.totals[0], query, terms))
        if formula.extreme and total < exact.LEAST_SAFE_TOTAL:
            return with_values(rescaled, rows, row, (query, terms))
        return exact.distance_from(formula, total, len(query), 0.0)
    with_values(divide, rows, row, (divisor(rows, row), unit_row))
    total = _total(unit_row, SQUARES, query, terms)
    distance = exact.distance_from(formula, total, len(query), 0.0)
    return exact.allow_for_zeros(distance, rows.lengths[row], queries.lengths[q])


@helper
def widest_gap(values: Vector, query: Vector) -> float:
    widest = 0.0
    for j in range(len(query)):
        widest = max(widest, abs(query[j] - values[j]))
    return widest


@helper
def rescaled(values: Vector, query: Vector, terms: Vector) -> float:
    """Return a Euclidean distance whose squares may vanish, as `core.measure.measure` does."""
    widest, gaps = widest_gap(values, query), terms[: len(query)]
    for j in range(len(query)):
        gaps[j] = (query[j] - values[j]) / (widest if widest else 1.0)
    return np.sqrt(_total(gaps, exact.PRODUCTS, gaps, gaps)) * widest


@emitted()
def divide(b: Builder, values: Value, length: Value, out: Value) -> None:
    def write(step: Step) -> tuple[()]:
        step.write(out, step.read(values) / length)
        return ()

    along(b, values.length, write)


@helper
def _total(values: Vector, total: int, query: Vector, terms: Vector) -> float:
    return exact.total_of_pair(total, query, values, terms)

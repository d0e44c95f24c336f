"""Rows as the float32 and int8 kernels take them: to read as coordinates, and to measure."""

from typing import Any, NamedTuple

from gknn.backends import widen
from gknn.core import formulas
from gknn.core.points import Points
from gknn.screens.base import Resources
from gknn.screens.cpu import exact
from gknn.screens.cpu.jit import NONE, Vector, frozen, inlined, larger, plus_product
from gknn.screens.space import Space

Extent = tuple[float, float]  # a squared length, and the size of the widest coordinate


class Rows(NamedTuple):
    """The parts of a `Space`; those that it lacks are empty."""

    values: Vector
    lengths: Vector  # for unit metrics
    lifts: Vector

    @classmethod
    def of(cls, values: Vector) -> "Rows":
        """Return rows that are their own coordinates."""
        return cls(frozen(values), NONE, NONE)


class Queries(NamedTuple):
    """Queries as they are measured: in float64, and of unit length if the metric wants that."""

    values: Vector
    lengths: Vector  # that they had; empty, but for unit metrics

    @classmethod
    def of(cls, queries: Points) -> "Queries":
        values = widen(queries.values)
        if not queries.metric.unit:
            return cls(values, NONE)
        values /= queries.divisors[:, None]
        return cls(values, queries.lengths)


def space_of(points: Points, resources: Resources) -> tuple[Space, Rows]:
    """Return the coordinates of `points`, for array code and for kernels."""
    metric = points.metric
    if metric.unit or metric.formula is formulas.INNER_PRODUCT:
        exact.learn_lengths(points, resources)
    space = Space(points)
    lifts = NONE if space.lifts is None else space.lifts
    return space, Rows(frozen(points.values), points.lengths if metric.unit else NONE, lifts)


@inlined
def divisor(rows: Rows, row: int) -> float:
    return rows.lengths[row] if len(rows.lengths) and rows.lengths[row] > 0 else 1.0


@inlined
def reciprocal(rows: Rows, row: int) -> float:
    return 1.0 / divisor(rows, row) if len(rows.lengths) else 1.0


@inlined
def subtract(point: Vector, factor: float, centre: Vector, scale: float, out: Vector) -> Extent:
    """Write `(point * factor - centre) * scale`, in the dtype of `out`."""
    square = top = 0.0
    for j in range(len(point)):
        out[j] = gap = plus_product(-centre[j], point[j], factor) * scale
        square, top = plus_product(square, gap, gap), larger(top, abs(gap))
    return square, top


@inlined
def read_row(rows: Rows, row: int, centre: Vector, scale: float, out: Vector) -> Extent:
    """`subtract` from the coordinates of `row`, to within two roundings of those of its `Space`."""
    given = rows.values[row]
    square, top = subtract(given, reciprocal(rows, row), centre, scale, out)
    if len(rows.lifts):
        out[len(given)] = gap = (rows.lifts[row] - centre[len(given)]) * scale
        square, top = square + gap * gap, max(top, abs(gap))
    return square, top


@inlined
def measure(formula: Any, rows: Rows, row: int, queries: Queries, q: int, scratch: Vector) -> float:
    """Return the defined distance of a pair. `scratch` is (2, n_features)."""
    given, query, unit_row = rows.values[row], queries.values[q], scratch[1]
    if not len(rows.lengths):
        exact.total_up(formula, 2.0, query, given, 1, scratch)
        return exact.finish(formula, (scratch[0, 0],), len(query), 2.0)
    length = divisor(rows, row)
    for j in range(len(query)):
        unit_row[j] = given[j] / length
    exact.total_up(formula, 2.0, query, unit_row, 1, scratch)
    distance = exact.finish(formula, (scratch[0, 0],), len(query), 2.0)
    return exact.allow_for_zeros(distance, rows.lengths[row], queries.lengths[q])

"""Measures the int8 screen's shortlists, and keeps the nearest."""

import numpy as np

from gknn.core.topk import Neighbors
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import prefetch
from gknn.screens.cpu.exact import Formula
from gknn.screens.cpu.int8.scan import Shortlists
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import Builder, Value
from gknn.screens.cpu.native.language import emitted, inlined, kernel
from gknn.screens.cpu.native.types import F64_1D, I64_1D, Vector
from gknn.screens.cpu.native.vectors import Lanes, Step, along
from gknn.screens.cpu.rows import Operands, Rows, measure, reciprocal, with_values
from gknn.screens.cpu.top_k import TopK, clear, farthest, offer, settle

SURE = 1 - 2.0**-30  # a distance that is too far even when shrunk by this is so in any rounding
UNIT_SURE = 2.0**-40  # and, between unit rows, when this is taken off too


@kernel
def rank(
    norm: int,
    operands: Operands,
    lists: Shortlists,
    margins: F64_1D,
    stretch: float,
    nearest: TopK,
    places: I64_1D,
    out: Neighbors,
) -> None:
    """Measure the likeliest rows first; the k-th of those rules most of the others out.

    A lower bound among the codes, less a query's margin and over `stretch`, is one among rows.
    Each answer goes to its query's place in `out`.
    """
    formula, rows, queries, _ = operands
    width, grows = rows.n_features, formula.ceiling >= 0
    ahead = max(2, min(12, 4096 // rows.raw.shape[1]))
    for q in range(len(places)):
        listed, lows, guesses = lists.indices[q], lists.lows[q], lists.guesses[q]
        n_listed, n_likely, count = lists.counts[q], 0, 0
        clear(nearest, 0)
        for i in range(n_listed):
            listed[i], listed[n_likely] = listed[n_likely], listed[i]
            lows[i], lows[n_likely] = lows[n_likely], lows[i]
            n_likely += guesses[i] <= lists.radii[q]
        for is_likely in (True, False):
            first, last = (0, n_likely) if is_likely else (n_likely, n_likely)
            kth = farthest(nearest, 0, count, np.inf)
            for i in range(n_likely, n_likely if is_likely else n_listed):
                low = max(lows[i] - margins[q], 0.0) / stretch
                total = low * low if norm == EUCLIDEAN else low
                listed[last] = listed[i]
                last += not grows or exact.distance_from(formula, total, width, 0.0) * SURE <= kth
            for i in range(first - ahead, last):
                if i + ahead < last:
                    prefetch(rows.raw[listed[i + ahead]])
                if i < first:
                    continue
                row = listed[i]
                if grows and norm != CHEBYSHEV and not is_likely and width > 32:
                    kth = farthest(nearest, 0, count, np.inf)
                    if _at_least(norm, formula, rows, row, queries.values[q]) > kth:
                        continue
                distance = measure(operands, q, row)
                count = offer(nearest, 0, count, distance, row)
        settle(nearest, 0, count, out, places[q])


@inlined
def _at_least(norm: int, formula: Formula, rows: Rows, row: int, query: Vector) -> float:
    """Return a little less than a distance, by summing in whatever order is fastest."""
    total = with_values(_quick_total, rows, row, (norm == EUCLIDEAN, reciprocal(rows, row), query))
    slack = UNIT_SURE if len(rows.lengths) else exact.LEAST_SAFE_DISTANCE
    return exact.distance_from(formula, total, len(query), 0.0) * SURE - slack


@emitted(float)
def _quick_total(b: Builder, values: Value, squared: Value, factor: Value, query: Value) -> Value:
    def emit_sum(is_squared: int) -> Value:
        def add(step: Step, total: Lanes) -> tuple[Lanes]:
            gap = step.read(values).times_plus(factor, -step.read(query))
            return (gap.times_plus(gap, total) if is_squared else total + abs(gap),)

        return along(b, query.length, add, 1)[0].sum()

    return emit.switch(b, squared, (False, True), emit_sum)

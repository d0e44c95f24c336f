"""Measures the int8 screen's shortlists, and keeps the nearest."""

from typing import Any

import numpy as np

from gknn.screens.cpu import exact
from gknn.screens.cpu.int8 import CHEBYSHEV, EUCLIDEAN
from gknn.screens.cpu.jit import Vector, inlined, kernel, plus, plus_product, prefetch
from gknn.screens.cpu.kept import Kept, clear, farthest, offer, settle
from gknn.screens.cpu.rows import Queries, Rows, measure, reciprocal
from gknn.screens.cpu.scan import Shortlists

SURE = 1 - 2.0**-30  # a distance that is too far even when shrunk by this is so in any rounding
UNIT_SURE = 2.0**-40  # and, between unit rows, when this is taken off too


@kernel
def rank(
    shape: Any,
    formula: Any,
    rows: Rows,
    queries: Queries,
    lists: Shortlists,
    margins: Vector,
    stretch: float,
    scratch: Vector,
    kept: Kept,
    places: Vector,
    distances: Vector,
    numbers: Vector,
) -> None:
    """Measure the likeliest rows first; the k-th of those rules most of the others out.

    A lower bound among the codes, less a query's margin and over `stretch`, is one among rows.
    Each answer goes to its query's place in `distances` and `numbers`.
    """
    width = rows.values.shape[1]
    ahead = max(2, min(12, 4096 // (width * rows.values.itemsize)))
    for q in range(len(places)):
        listed, lows, guesses = lists.rows[q], lists.lows[q], lists.guesses[q]
        n_listed, n_likely, count = lists.counts[q], 0, 0
        clear(kept, 0)
        for i in range(n_listed):
            listed[i], listed[n_likely] = listed[n_likely], listed[i]
            lows[i], lows[n_likely] = lows[n_likely], lows[i]
            n_likely += guesses[i] <= lists.radii[q]
        for is_likely in (True, False):
            first, last = (0, n_likely) if is_likely else (n_likely, n_likely)
            kth = farthest(kept, 0, count, np.inf)
            for i in range(n_likely, n_likely if is_likely else n_listed):
                low = max(lows[i] - margins[q], 0.0) / stretch
                total = low * low if shape.norm == EUCLIDEAN else low
                listed[last] = listed[i]
                last += (
                    not formula.grows or exact.finish(formula, (total,), width, 2.0) * SURE <= kth
                )
            for i in range(first - ahead, last):
                if i + ahead < last:
                    prefetch(rows.values[listed[i + ahead]])
                if i < first:
                    continue
                row = listed[i]
                if formula.grows and shape.norm != CHEBYSHEV and not is_likely and width > 32:
                    kth = farthest(kept, 0, count, np.inf)
                    if _at_least(shape, formula, rows, row, queries.values[q]) > kth:
                        continue
                distance = measure(formula, rows, row, queries, q, scratch)
                count = offer(kept, 0, count, distance, row)
        settle(kept, 0, count, distances[places[q]], numbers[places[q]])


@inlined
def _at_least(shape: Any, formula: Any, rows: Rows, row: int, query: Vector) -> float:
    """Return a little less than a distance, by summing in whatever order is fastest."""
    given, total, is_unit = rows.values[row], 0.0, len(rows.lengths) > 0
    factor = reciprocal(rows, row)
    for j in range(len(query)):
        gap = plus_product(-query[j], given[j], factor)
        total = plus_product(total, gap, gap) if shape.norm == EUCLIDEAN else plus(total, abs(gap))
    return exact.finish(formula, (total,), len(query), 2.0) * SURE - UNIT_SURE * is_unit

"""Measures the int8 screen's shortlists, and keeps the nearest."""

import numpy as np

from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import plus, plus_product, prefetch
from gknn.screens.cpu.exact import Formula
from gknn.screens.cpu.int8.scan import Shortlists
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from gknn.screens.cpu.kept import Kept, clear, farthest, offer, settle
from gknn.screens.cpu.native.language import F64_1D, F64_2D, I64_1D, I64_2D, Vector, inlined, kernel
from gknn.screens.cpu.rows import Queries, Rows, measure, reciprocal, with_values

SURE = 1 - 2.0**-30  # a distance that is too far even when shrunk by this is so in any rounding
UNIT_SURE = 2.0**-40  # and, between unit rows, when this is taken off too


@kernel
def rank(
    norm: int,
    formula: Formula,
    rows: Rows,
    queries: Queries,
    lists: Shortlists,
    margins: F64_1D,
    stretch: float,
    scratch: F64_2D,
    kept: Kept,
    places: I64_1D,
    distances: F64_2D,
    numbers: I64_2D,
) -> None:
    """Measure the likeliest rows first; the k-th of those rules most of the others out.

    A lower bound among the codes, less a query's margin and over `stretch`, is one among rows.
    Each answer goes to its query's place in `distances` and `numbers`.
    """
    width, grows = rows.n_features, formula.ceiling >= 0
    ahead = max(2, min(12, 4096 // rows.octets.shape[1]))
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
                total = low * low if norm == EUCLIDEAN else low
                listed[last] = listed[i]
                last += not grows or exact.distance_from(formula, total, width) * SURE <= kth
            for i in range(first - ahead, last):
                if i + ahead < last:
                    prefetch(rows.octets[listed[i + ahead]])
                if i < first:
                    continue
                row = listed[i]
                if grows and norm != CHEBYSHEV and not is_likely and width > 32:
                    kth = farthest(kept, 0, count, np.inf)
                    if _at_least(norm, formula, rows, row, queries.values[q]) > kth:
                        continue
                distance = measure(formula, rows, row, queries, q, scratch)
                count = offer(kept, 0, count, distance, row)
        settle(kept, 0, count, distances[places[q]], numbers[places[q]])


@inlined
def _at_least(norm: int, formula: Formula, rows: Rows, row: int, query: Vector) -> float:
    """Return a little less than a distance, by summing in whatever order is fastest."""
    total = with_values(_quick_total, rows, row, (norm, reciprocal(rows, row), query))
    is_unit = len(rows.lengths) > 0
    return exact.distance_from(formula, total, len(query)) * SURE - UNIT_SURE * is_unit


@inlined
def _quick_total(values: Vector, norm: int, factor: float, query: Vector) -> float:
    squares = gaps = 0.0
    for j in range(len(query) if norm == EUCLIDEAN else 0):
        gap = plus_product(-query[j], np.float64(values[j]), factor)
        squares = plus_product(squares, gap, gap)
    for j in range(len(query) if norm == MANHATTAN else 0):
        gaps = plus(gaps, abs(values[j] - query[j]))
    return squares + gaps

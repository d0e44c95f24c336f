"""The kernel of the direct screen."""

from typing import NamedTuple

import numpy as np

from gknn.core.topk import Neighbors
from gknn.screens.cpu import exact
from gknn.screens.cpu.exact import Formula
from gknn.screens.cpu.native.language import helper, inlined, kernel, specialised
from gknn.screens.cpu.native.types import BOOL_1D, F64_1D, F64_2D, I64_1D, ReadOnly, Vector
from gknn.screens.cpu.rows import Operands, divisor, measure, with_values
from gknn.screens.cpu.top_k import TopK, clear, farthest, offer, settle


class Scratch(NamedTuple):
    """One thread's working arrays. A panel is a few rows, laid out (feature, lane)."""

    panels: F64_2D  # (n_panels, n_features * lanes)
    query: F64_1D  # a panel with the query in every lane
    totals: F64_2D  # a panel for each term
    distances: F64_1D  # (lanes,)
    counts: I64_1D  # (n_queries,) of the neighbours kept
    handed_on: BOOL_1D  # (n_queries,)

    @classmethod
    def empty(cls, handed_on: Vector, n_features: int, tile_values: int) -> "Scratch":
        lanes = max(1, min(tile_values // n_features, max(8, 128 // n_features * 8)))
        size = n_features * lanes
        return cls(
            np.zeros((max(1, tile_values // (2 * size)), size)),
            np.empty(size),
            np.zeros((3, size)),
            np.empty(lanes),
            np.zeros(len(handed_on), np.int64),
            handed_on,
        )


@inlined
def _finish_all(finish: int, p: float, width: int, totals: Vector, out: Vector) -> None:
    for i in range(len(out)):
        out[i] = exact.finish(finish, (totals[0, i], totals[1, i], totals[2, i]), width, p)


_finish = specialised(_finish_all, range(len(exact.FINISHES)))
_total_up = specialised(exact.total_up, range(len(exact.TOTALS)))


@helper
def _measure(formula: Formula, panel: Vector, bound: float, scratch: Scratch) -> bool:
    """Write the distances to the rows of `panel`; or give False, if none is within `bound`."""
    lanes, totals = len(scratch.distances), scratch.totals
    for i in range(formula.n_totals):
        _total_up(formula.totals[i], formula.p, scratch.query, panel, lanes, totals[i])
        may_tell = i == 0 and formula.ceiling >= 0
        if may_tell and not _count_within(totals[0, :lanes], exact.total_within(formula, bound)):
            return False
    _finish(formula.finish, formula.p, len(panel) // lanes, totals, scratch.distances)
    return True


@inlined
def _count_within(values: Vector, bound: float) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] <= bound
    return count


@inlined
def _is_spoilt(totals: Vector) -> bool:
    """Tell whether a Minkowski pair's powers have vanished or overflowed."""
    return totals[1] > 0 and not exact.LEAST_SAFE_TOTAL <= totals[0] < np.inf


@inlined
def _lay_out(values: Vector, is_unit: bool, length: float, out: Vector) -> None:
    for j in range(len(values)):
        out[j] = values[j] / length if is_unit else values[j]


@kernel
def sweep(
    operands: Operands, limits: ReadOnly[F64_1D], scratch: Scratch, nearest: TopK, out: Neighbors
) -> None:
    """Offer every row to every query."""
    formula, rows, queries, _ = operands
    panels, near, is_unit = scratch.panels, scratch.distances, len(rows.lengths) > 0
    n, (m, width), lanes = len(rows.raw), queries.values.shape, len(near)
    for q in range(m):
        clear(nearest, q)
    for start in range(0, n, len(panels) * lanes):
        stop = min(start + len(panels) * lanes, n)
        for row in range(start, stop):
            column = panels[(row - start) // lanes, (row - start) % lanes :: lanes]
            with_values(_lay_out, rows, row, (is_unit, divisor(rows, row), column))

        for q in range(m):
            for j in range(width):
                copies = scratch.query[j * lanes :]
                for lane in range(lanes):
                    copies[lane] = queries.values[q, j]
            count = scratch.counts[q]
            for first in range(start, stop, lanes):
                present, bound = min(lanes, stop - first), farthest(nearest, q, count, limits[q])
                if not _measure(formula, panels[(first - start) // lanes], bound, scratch):
                    continue
                for i in range(present if is_unit else 0):
                    lengths = rows.lengths[first + i], queries.lengths[q]
                    near[i] = exact.allow_for_zeros(near[i], *lengths)
                for i in range(present if formula.extreme else 0):
                    if formula.n_totals > 1:
                        scratch.handed_on[q] |= _is_spoilt(scratch.totals[:, i])
                    elif near[i] <= exact.LEAST_SAFE_DISTANCE:
                        near[i] = measure(operands, q, first + i)
                for i in range(present if _count_within(near, bound) else 0):
                    if near[i] <= bound:
                        count = offer(nearest, q, count, near[i], first + i)
            scratch.counts[q] = count

    for q in range(m):
        settle(nearest, q, scratch.counts[q], out, q)

"""The kernel of the float32 screen. A lane is a query, so few branches depend on the scores."""

from typing import NamedTuple

import numpy as np

from gknn.backends import Budget
from gknn.core.topk import Neighbors
from gknn.screens import matmul, space
from gknn.screens.cpu.basics import aligned, lowest_bit, prefetch
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F32, I64, Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined, kernel, unsigned
from gknn.screens.cpu.native.types import (
    BOOL_1D,
    F32_2D,
    F32_3D,
    F64_1D,
    F64_2D,
    I32_2D,
    I64_1D,
    I64_2D,
    ReadOnly,
    Vector,
)
from gknn.screens.cpu.panels import GROUP, multiply, panel_columns
from gknn.screens.cpu.rows import Operands, measure, read_row, subtract
from gknn.screens.cpu.top_k import TopK, clear, offer, settle

MOST_ROWS = 1536  # in a run: rows that are scored before any of them is listed
WAITING, MEASURED = range(2)
inlined(space.inflated)
bar_of = inlined(matmul.bar_of)


class Bound(NamedTuple):
    """The terms of `matmul.bar_of` that do not come from the scores."""

    reach: ReadOnly[F64_1D]
    g: float
    margin: float


class Lists(NamedTuple):
    """Rows that have reached a query's bar. They wait to be measured, since it may fall again."""

    counts: I64_2D  # (m, 2) of the rows that are waiting, and of those that have been measured
    indices: I32_2D
    scores: F32_2D

    @classmethod
    def empty(cls, m: int, k: int) -> "Lists":
        size = m, GROUP * k + 32  # there is no bar until k groups have been scored
        return cls(np.empty((m, 2), np.int64), np.empty(size, np.int32), np.empty(size, np.float32))


class Scratch(NamedTuple):
    """One thread's working arrays."""

    panels: F32_3D  # (n_panels, width + k + 1, across): -2q, then the lowest scores, then bars
    scores: F32_2D  # (run, across)
    narrow: F32_2D  # (run, width) the rows of a run
    centre: F64_1D
    squares: F64_1D  # (m,) |q|²
    lists: Lists
    terms: F64_1D  # (run,) what each row adds to its products
    hits: I64_1D  # (run,) a row's place in the run, above a bit for each query that it may be near

    @classmethod
    def empty(cls, n: int, points: Vector, k: int, budget: Budget) -> "Scratch":
        (m, width), across = points.shape, panel_columns()
        most = min(n, MOST_ROWS, budget.tile_values // (width + across) + 1)
        run = -(-most // GROUP) * GROUP
        return cls(
            aligned((-(-m // across), width + k + 1, across), np.float32),
            aligned((run, across), np.float32),
            np.empty((run, width), np.float32),
            np.empty(width),
            np.empty(m),
            Lists.empty(m, k),
            np.empty(run),
            np.empty(run, np.int64),
        )


@kernel
def search(
    operands: Operands,
    points: ReadOnly[F64_2D],
    bound: Bound,
    scratch: Scratch,
    nearest: TopK,
    out: Neighbors,
    handed_on: BOOL_1D,
) -> int:
    """Answer the queries at the coordinates `points`, or mark them as `handed_on`; count those."""
    rows, (reach, g, margin), scores, centre = operands.rows, bound, scratch.scores, scratch.centre
    (m, width), n, k, across = points.shape, len(rows.raw), nearest.k, panel_columns()
    squares, lists, terms, hits = scratch.squares, scratch.lists, scratch.terms, scratch.hits
    last = unsigned(lists.indices.shape[1] - 1)  # place on a list
    _fill_panels(points, scratch, k, handed_on)
    for q in range(m):
        clear(nearest, q)
        lists.counts[q] = 0

    for start in range(0, n, len(scores)):
        size = min(len(scores), n - start)
        # Only the least score of each band of rows sets a bar, so there must be bands to spare.
        band = GROUP * max(1, min(4, n // (64 * k), (start + size) // (2 * GROUP * k)))
        for i in range(-(-size // GROUP) * GROUP):  # padding repeats the last row
            square, _ = read_row(rows, start + min(i, size - 1), centre, 1.0, scratch.narrow[i])
            if square > matmul.HUGE:
                handed_on[:] = True
            terms[i] = square * (1 - g)

        for first in range(0, m, across):
            panel = scratch.panels[first // across]
            lowest, bars = panel[width : width + k], panel[width + k]
            for band_start in range(0, size, band):
                band_end = min(band_start + band, size)
                for i in range(band_start, band_end, GROUP):
                    multiply(scratch.narrow[i:], width, panel, scores[i:])
                _complete(scores[band_start:band_end], terms[band_start:], lowest)
            for lane in range(min(across, m - first)):
                q = first + lane
                bar = bar_of(lowest[k - 1, lane], squares[q], reach[q], g, margin)
                bars[lane] = np.nan if handed_on[q] else bar  # rounding keeps order

            n_hits = unsigned(0)
            for i in range(size):
                mask = _within(scores[i], bars)
                hits[n_hits], n_hits = i << 32 | mask, n_hits + unsigned(mask != 0)
            for hit in hits[:n_hits]:
                place, mask = hit >> 32, hit & 0xFFFFFFFF
                while mask:
                    lane, mask = lowest_bit(mask), mask & (mask - 1)
                    q = first + lane
                    at = unsigned(lists.counts[q, WAITING])
                    lists.indices[q, at], lists.scores[q, at] = start + place, scores[place, lane]
                    lists.counts[q, WAITING] += 1
                    if at == last and 2 * _sift(lists, q, bars[lane]) > last:
                        handed_on[q] |= _measure_list(operands, lists, q, nearest)

    n_handed_on = 0
    for q in range(m):
        _sift(lists, q, scratch.panels[q // across, width + k, q % across])
        handed_on[q] |= _measure_list(operands, lists, q, nearest)
        settle(nearest, q, min(lists.counts[q, MEASURED], k), out, q)
        n_handed_on += handed_on[q]
    return n_handed_on


@helper
def _sift(lists: Lists, q: int, bar: float) -> int:
    """Drop the rows that no longer reach a query's bar, and return how many are left."""
    indices, scores, n_kept = lists.indices[q], lists.scores[q], 0
    for i in range(lists.counts[q, WAITING]):
        indices[n_kept], scores[n_kept] = indices[i], scores[i]
        n_kept += scores[i] <= bar
    lists.counts[q, WAITING] = n_kept
    return n_kept


@helper
def _measure_list(operands: Operands, lists: Lists, q: int, nearest: TopK) -> bool:
    """Empty a query's list; or give True, if so many rows reach the bar that a scan is faster."""
    indices, counts, raw = lists.indices[q], lists.counts[q], operands.rows.raw
    n_kept, counts[WAITING] = counts[WAITING], 0
    if counts[MEASURED] + n_kept > 64 + 8 * nearest.k + len(raw) // 16:
        return True
    for i in range(n_kept):
        prefetch(raw[indices[min(i + 2, n_kept - 1)], :512])
        distance = measure(operands, q, indices[i])
        offer(nearest, q, min(counts[MEASURED], nearest.k), distance, indices[i])
        counts[MEASURED] += 1
    return False


@inlined
def _fill_panels(points: Vector, scratch: Scratch, k: int, handed_on: Vector) -> None:
    """Choose a centre, which no one outlier can drag away, and fill the panels."""
    (m, width), centre, row = points.shape, scratch.centre, scratch.narrow[0]
    a, b, c = points[0], points[m // 2], points[m - 1]
    for j in range(width):
        centre[j] = max(min(a[j], b[j]), min(max(a[j], b[j]), c[j]))
    for i in range(len(scratch.panels)):
        panel = scratch.panels[i]
        panel[:width], panel[width : width + k], panel[width + k] = 0, np.inf, np.nan
    for q in range(m):
        scratch.squares[q], _ = subtract(points[q], 1.0, centre, 1.0, row)
        handed_on[q] = scratch.squares[q] > matmul.HUGE
        column = scratch.panels[q // panel_columns(), :, q % panel_columns()]
        for j in range(0 if handed_on[q] else width):
            column[j] = -2 * row[j]


@emitted()
def _complete(b: Builder, scores: Value, terms: Value, lowest: Value) -> None:
    """Add each row's term to a band's products, and sort their least into the `lowest`."""
    across = panel_columns()
    so_far = emit.variable(b, emit.splat(b, F32(np.inf), across))
    with emit.loop(b, scores.length) as i:
        at, term = b.mul(i, I64(across)), b.fptrunc(emit.load(b, terms, i), F32)
        score = b.fadd(emit.load(b, scores, at, across), emit.splat(b, term, across))
        emit.store(b, score, scores, at)
        b.store(emit.pick(b, "<", score, b.load(so_far)), so_far)
    least, end = b.load(so_far), b.mul(lowest.length, I64(across))
    is_lower = b.fcmp_ordered("<", least, emit.load(b, lowest, b.sub(end, I64(across)), across))
    with b.if_then(b.icmp_unsigned("!=", emit.as_bits(b, is_lower), I64(0))):
        carried = emit.variable(b, least)
        with emit.loop(b, end, across) as at:
            pair = emit.load(b, lowest, at, across), b.load(carried)
            emit.store_whole(b, emit.pick(b, "<", *pair), lowest, at)
            b.store(emit.pick(b, ">", *pair), carried)


@emitted(int)
def _within(b: Builder, scores: Value, bars: Value) -> Value:
    """Return a bit for each query whose bar a row's score is within."""
    pair = (emit.load(b, pointer, 0, panel_columns()) for pointer in (scores, bars))
    return emit.as_bits(b, b.fcmp_ordered("<=", *pair))

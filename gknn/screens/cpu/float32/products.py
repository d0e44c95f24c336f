"""The kernel of the float32 screen. A lane is a query, so few branches depend on the scores."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gknn.backends import Budget
from gknn.core.topk import Neighbors
from gknn.screens import matmul, space
from gknn.screens.cpu.basics import aligned, lowest_bit
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F32, I64, Builder, Value
from gknn.screens.cpu.native.language import emitted, inlined, kernel, unsigned
from gknn.screens.cpu.native.types import (
    BOOL_1D,
    F32_2D,
    F32_3D,
    F64_1D,
    F64_2D,
    I64_1D,
    ReadOnly,
    Vector,
)
from gknn.screens.cpu.panels import GROUP, multiply, panel_columns
from gknn.screens.cpu.rows import Operands, measure, read_row, subtract
from gknn.screens.cpu.top_k import TopK, clear, offer, settle

MOST_ROWS = 1536  # in a run: rows that are scored before any of them is measured
inlined(space.inflated)
bar_of = inlined(matmul.bar_of)


class Bound(NamedTuple):
    """The terms of `matmul.bar_of` that do not come from the scores."""

    reach: ReadOnly[F64_1D]
    g: float
    margin: float


class Scratch(NamedTuple):
    """One thread's working arrays."""

    panels: F32_3D  # (n_panels, width + k + 1, across): -2q, then the lowest scores, then bars
    scores: F32_2D  # (run, across)
    narrow: F32_2D  # (run, width) the rows of a run
    centre: F64_1D
    squares: F64_1D  # (m,) |q|²
    counts: I64_1D  # (m,) of the rows that have been measured
    terms: F64_1D  # (run,) what each row adds to its products
    hits: I64_1D  # (run,) a row's place in the run, above a bit for each query that it may be near

    @classmethod
    def empty(cls, n: int, points: Vector, k: int, budget: Budget) -> "Scratch":
        (m, width), across = points.shape, panel_columns()
        most = min(n, MOST_ROWS, 2 * budget.tile_values // (width + across) + 1)
        run = -(-most // GROUP) * GROUP
        return cls(
            aligned((-(-m // across), width + k + 1, across), np.float32),
            aligned((run, across), np.float32),
            np.empty((run, width), np.float32),
            np.empty(width),
            np.empty(m),
            np.empty(m, np.int64),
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
    squares, counts, terms, hits = scratch.squares, scratch.counts, scratch.terms, scratch.hits
    most_measured = 64 + 8 * k + n // 16  # past so many rows, a full scan is faster
    _fill_panels(points, scratch, k, handed_on)
    for q in range(m):
        clear(nearest, q)
        counts[q] = 0

    for start in range(0, n, len(scores)):
        size = min(len(scores), n - start)
        for i in range(-(-size // GROUP) * GROUP):  # padding repeats the last row
            square, _ = read_row(rows, start + min(i, size - 1), centre, 1.0, scratch.narrow[i])
            if square > matmul.HUGE:
                handed_on[:] = True
            terms[i] = square * (1 - g) if i < size else matmul.FAR

        for first in range(0, m, across):
            panel = scratch.panels[first // across]
            lowest, bars = panel[width : width + k], panel[width + k]
            for i in range(0, size, GROUP):
                multiply(scratch.narrow[i:], width, panel, scores[i:])
                _complete(scores[i:], terms[i:], lowest, k)
            for lane in range(min(across, m - first)):
                q = first + lane
                bar = bar_of(lowest[k - 1, lane], squares[q], reach[q], g, margin)
                bars[lane] = np.nan if handed_on[q] else bar  # rounding keeps order

            n_hits = unsigned(0)
            for i in range(size):
                mask = _within(scores[i], bars)
                hits[n_hits], n_hits = i << 32 | mask, n_hits + unsigned(mask != 0)
            for hit in hits[:n_hits]:
                row, mask = start + (hit >> 32), hit & 0xFFFFFFFF
                while mask:
                    q, mask = first + lowest_bit(mask), mask & (mask - 1)
                    if counts[q] < most_measured:
                        distance = measure(operands, q, row)
                        offer(nearest, q, min(counts[q], k), distance, row)
                        counts[q] += 1
                    else:
                        handed_on[q] = True

    n_handed_on = 0
    for q in range(m):
        settle(nearest, q, min(counts[q], k), out, q)
        n_handed_on += handed_on[q]
    return n_handed_on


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
def _complete(b: Builder, scores: Value, terms: Value, lowest: Value, k: Value) -> None:
    """Add each row's term to a group's products, and sort their least into the `k` lowest."""
    across, group = panel_columns(), []
    for i in range(GROUP):
        term = emit.splat(b, b.fptrunc(emit.load(b, terms, i), F32), across)
        group.append(b.fadd(emit.load(b, scores, i * across, across), term))
        emit.store(b, group[i], scores, i * across)
    least, end = reduce(partial(emit.pick, b, "<"), group), b.mul(k, I64(across))
    is_lower = b.fcmp_ordered("<", least, emit.load(b, lowest, b.sub(end, I64(across)), across))
    with b.if_then(b.icmp_unsigned("!=", emit.as_bits(b, is_lower), I64(0))):
        carried = emit.variable(b, least)
        with emit.loop(b, end, across) as at:
            pair = emit.load(b, lowest, at, across), b.load(carried)
            emit.store(b, emit.pick(b, "<", *pair), lowest, at)
            b.store(emit.pick(b, ">", *pair), carried)


@emitted(int)
def _within(b: Builder, scores: Value, bars: Value) -> Value:
    """Return a bit for each query whose bar a row's score is within."""
    pair = (emit.load(b, pointer, 0, panel_columns()) for pointer in (scores, bars))
    return emit.as_bits(b, b.fcmp_ordered("<=", *pair))

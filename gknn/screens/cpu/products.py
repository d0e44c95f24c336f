"""The kernel of the float32 screen. A lane is a query, so few branches depend on the scores."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gknn.screens import matmul, space
from gknn.screens.base import Resources
from gknn.screens.cpu import jit
from gknn.screens.cpu.jit import I64, Vector, aligned, inlined, intrinsic, kernel, unsigned
from gknn.screens.cpu.kept import Kept, clear, offer, settle
from gknn.screens.cpu.panels import GROUP, multiply
from gknn.screens.cpu.rows import Queries, Rows, measure, read_row, subtract

MOST_ROWS = 1536  # in a run: rows that are scored before any of them is measured
inlined(space.padded)
bar_of = inlined(matmul.bar_of)


class Scratch(NamedTuple):
    """One thread's working arrays."""

    panels: Vector  # (n_panels, width + k + 1, across): -2q, then the lowest scores, then bars
    scores: Vector  # (run, across)
    narrow: Vector  # (run, width) the rows of a run
    doubles: Vector  # (3, width): two to measure a row with, and the centre
    squares: Vector  # (m,) |q|²
    counts: Vector  # (m,) of the rows that have been measured
    terms: Vector  # (run,) what each row adds to its products
    hits: Vector  # (run,) a row's place in the run, above a bit for each query that it may be near

    @classmethod
    def empty(cls, shape: Any, n: int, points: Vector, k: int, resources: Resources) -> "Scratch":
        (m, width), across = points.shape, shape.across
        most = min(n, MOST_ROWS, resources.tile_bytes // (4 * (width + across)) + 1)
        run = -(-most // GROUP) * GROUP
        return cls(
            aligned((-(-m // across), width + k + 1, across), np.float32),
            aligned((run, across), np.float32),
            np.empty((run, width), np.float32),
            np.empty((3, width)),
            np.empty(m),
            np.zeros(m, np.int64),
            np.empty(run),
            np.empty(run, np.int64),
        )


@kernel
def search(
    shape: Any,
    formula: Any,
    rows: Rows,
    queries: Queries,
    points: Vector,
    reach: Vector,
    g: float,
    margin: float,
    scratch: Scratch,
    kept: Kept,
    distances: Vector,
    numbers: Vector,
    loose: Vector,
) -> None:
    """Answer `queries`, whose coordinates are `points`, or mark them as `loose`."""
    (m, width), n, k, across = points.shape, len(rows.values), kept.k, shape.across
    scores, centre = scratch.scores, scratch.doubles[2]
    squares, counts, terms, hits = scratch.squares, scratch.counts, scratch.terms, scratch.hits
    budget = 64 + 8 * k + n // 16  # of rows to measure one by one; past it, a full scan is faster
    _seat(shape, points, scratch, k, loose)
    for q in range(m):
        clear(kept, q)

    for start in range(0, n, len(scores)):
        size = min(len(scores), n - start)
        for i in range(-(-size // GROUP) * GROUP):  # padding repeats the last row
            square, _ = read_row(rows, start + min(i, size - 1), centre, 1.0, scratch.narrow[i])
            if square > matmul.HUGE:
                loose[:] = True
            terms[i] = square * (1 - g) if i < size else matmul.FAR

        for first in range(0, m, across):
            panel = scratch.panels[first // across]
            lowest, bars = panel[width : width + k], panel[width + k]
            for i in range(0, size, GROUP):
                multiply(shape, scratch.narrow[i:], width, panel, scores[i:])
                _complete(shape, scores[i:], terms[i:], lowest, k)
            for lane in range(min(across, m - first)):
                q = first + lane
                bar = bar_of(lowest[k - 1, lane], squares[q], reach[q], g, margin)
                bars[lane] = np.nan if loose[q] else bar  # rounding keeps order

            n_hits = unsigned(0)
            for i in range(size):
                mask = _within(shape, scores[i], bars)
                hits[n_hits], n_hits = i << 32 | mask, n_hits + unsigned(mask != 0)
            for hit in hits[:n_hits]:
                row, mask = start + (hit >> 32), hit & 0xFFFFFFFF
                while mask:
                    q, mask = first + jit.lowest_bit(mask), mask & (mask - 1)
                    if counts[q] < budget:
                        distance = measure(formula, rows, row, queries, q, scratch.doubles)
                        offer(kept, q, min(counts[q], k), distance, row)
                        counts[q] += 1
                    else:
                        loose[q] = True

    for q in range(m):
        settle(kept, q, min(counts[q], k), distances[q], numbers[q])


@inlined
def _seat(shape: Any, points: Vector, scratch: Scratch, k: int, loose: Vector) -> None:
    """Choose a centre, which no one outlier can drag away, and fill the panels."""
    (m, width), centre, row = points.shape, scratch.doubles[2], scratch.narrow[0]
    a, b, c = points[0], points[m // 2], points[m - 1]
    for j in range(width):
        centre[j] = max(min(a[j], b[j]), min(max(a[j], b[j]), c[j]))
    for i in range(len(scratch.panels)):
        panel = scratch.panels[i]
        panel[:width], panel[width : width + k], panel[width + k] = 0, np.inf, np.nan
    for q in range(m):
        scratch.squares[q], _ = subtract(points[q], 1.0, centre, 1.0, row)
        loose[q] = scratch.squares[q] > matmul.HUGE
        column = scratch.panels[q // shape.across, :, q % shape.across]
        for j in range(0 if loose[q] else width):
            column[j] = -2 * row[j]


@intrinsic
def _complete(_: Any, shape: Any, scores: Any, terms: Any, lowest: Any, k: Any) -> Any:
    """Add each row's term to a group's products, and sort their least into the `k` lowest."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _, scores, terms, lowest, k = jit.unpack(context, b, signature, arguments)
        across = shape.values["across"]

        group = []
        for i in range(GROUP):
            term = jit.splat(b, b.fptrunc(jit.load(b, terms, i), ir.FloatType()), across)
            group.append(b.fadd(jit.load(b, scores, i * across, across), term))
            jit.store(b, group[i], scores, i * across)
        least, end = reduce(partial(jit.pick, b, "<"), group), b.mul(k, I64(across))
        is_lower = b.fcmp_ordered("<", least, jit.load(b, lowest, b.sub(end, I64(across)), across))
        with b.if_then(b.icmp_unsigned("!=", jit.as_bits(b, is_lower), I64(0))):
            carried = cgutils.alloca_once_value(b, least)
            with cgutils.for_range_slice(b, I64(0), end, I64(across)) as (at, _):
                pair = jit.load(b, lowest, at, across), b.load(carried)
                jit.store(b, jit.pick(b, "<", *pair), lowest, at)
                b.store(jit.pick(b, ">", *pair), carried)

    return types.none(shape, scores, terms, lowest, types.int64), emit


@intrinsic
def _within(_: Any, shape: Any, scores: Any, bars: Any) -> Any:
    """Return a bit for each query whose bar a row's score is within."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pointers = jit.unpack(context, b, signature, arguments)[1:]
        pair = (jit.load(b, pointer, 0, shape.values["across"]) for pointer in pointers)
        return jit.as_bits(b, b.fcmp_ordered("<=", *pair))

    return types.int64(shape, scores, bars), emit

"""Searches a k-d tree, from each query's own leaf upwards."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gknn.screens.cpu import exact
from gknn.screens.cpu.jit import (
    F64,
    I64,
    Vector,
    address,
    as_bits,
    inlined,
    intrinsic,
    kernel,
    load,
    lowest_bit,
    pick,
    prefetch,
    splat,
    store,
    unpack,
    unsigned,
)
from gknn.screens.cpu.kept import Kept, clear, farthest, offer, settle
from gknn.screens.cpu.nodes import LANES, Nodes
from gknn.screens.cpu.tree import SLACK


class Scratch(NamedTuple):
    """One thread's working arrays."""

    totals: Vector
    nodes: Vector  # a stack of those still to visit
    gaps: Vector  # and the totals to their boxes

    @classmethod
    def empty(cls) -> "Scratch":
        return cls(np.empty(LANES), np.empty(64, np.uint64), np.empty(64))


def _emit_total(context: Any, b: ir.IRBuilder, formula: Any, p: Any, q: list, x: list) -> ir.Value:
    """Emit the total of the formula's term."""
    term, kind = formula.values["formula"].terms[0], types.float64(*[types.float64] * 3)
    terms = [context.compile_internal(b, term, kind, (*pair, p)) for pair in zip(q, x, strict=True)]
    return exact.emit_fold(b, formula, terms)


@intrinsic
def _measure(
    _: Any, formula: Any, p: Any, query: Any, columns: Any, stride: Any, bound: Any, out: Any
) -> Any:
    """Write the totals to the first `LANES` rows, and return a bit for each within `bound`."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        _, p, query, columns, stride, bound, out = unpack(context, b, signature, arguments)
        features = range(formula.values["width"])
        point, own = [load(b, query, j) for j in features], cgutils.alloca_once(b, F64, LANES)
        with cgutils.for_range(b, I64(LANES)) as loop:  # nothing overlaps `own`, so it vectorises
            row = [load(b, columns, b.add(b.mul(stride, I64(j)), loop.index)) for j in features]
            b.store(_emit_total(context, b, formula, p, point, row), address(b, own, loop.index))
        store(b, totals := load(b, own, 0, LANES), out, 0)
        return as_bits(b, b.fcmp_ordered("<=", totals, splat(b, bound, LANES)))

    return types.int64(formula, p, query, columns, types.int64, bound, out), emit


@intrinsic
def _box_total(_: Any, formula: Any, p: Any, query: Any, box: Any) -> Any:
    """Return the total from `query` to the nearest point of `box`."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        _, p, query, box = unpack(context, b, signature, arguments)
        width = formula.values["width"]
        point = [load(b, query, j) for j in range(width)]
        nearest = list(point)
        for j in range(width):
            for sign, end in ((">", load(b, box, j)), ("<", load(b, box, width + j))):
                nearest[j] = pick(b, sign, nearest[j], end)
        return _emit_total(context, b, formula, p, point, nearest)

    return types.float64(formula, p, query, box), emit


@kernel
def locate(nodes: Nodes, points: Vector, leaves: Vector) -> None:
    """Move each of `leaves` from the root to its point's leaf; many at once, to overlap loads."""
    for first in range(0, len(points), 64):
        some, at = points[first : first + 64], leaves[first : first + 64]
        while at[0] < len(nodes.axes):
            for i in range(len(at)):
                node = unsigned(at[i])
                at[i] = 2 * at[i] + (some[i, np.uint8(nodes.axes[node])] >= nodes.pivots[node])


@inlined
def _bound(formula: Any, p: float, kept: Kept, count: int, limit: float) -> float:
    return exact.ceiling(formula, farthest(kept, 0, count, limit), p) * SLACK


@kernel
def search(
    formula: Any,
    p: float,
    nodes: Nodes,
    points: Vector,
    leaves: Vector,
    limits: Vector,
    order: Vector,
    scratch: Scratch,
    kept: Kept,
    distances: Vector,
    rows: Vector,
) -> None:
    """Answer the queries in `order`.

    Queries that are close need about the same radius, so each first tries a little more than
    the last few did. That margin adapts, until about one in sixteen has to try again.
    """
    usual, margin = np.inf, 1.25
    for turn in range(len(order)):
        q, coming = unsigned(order[turn]), unsigned(order[min(turn + 4, len(order) - 1)])
        prefetch(points[coming])
        prefetch(leaves[coming:][:1])
        prefetch(limits[coming:][:1])
        prefetch(distances[coming, :16])
        prefetch(rows[coming, :16])
        limit = usual * margin if limits[q] == np.inf else limits[q]
        while True:
            count = _search_one(formula, p, nodes, points[q], leaves[q], limit, scratch, kept)
            kth = farthest(kept, 0, count, limits[q])
            if kth <= limit:
                break
            limit, margin = limits[q], min(margin * 1.03, 4.0)
        usual, margin = kth if usual == np.inf else 0.75 * usual + 0.25 * kth, margin * 0.998
        settle(kept, 0, count, distances[q], rows[q])


@inlined
def _search_one(
    formula: Any,
    p: float,
    nodes: Nodes,
    query: Vector,
    leaf: int,
    limit: float,
    scratch: Scratch,
    kept: Kept,
) -> int:
    """Keep the nearest rows within `limit`, and return how many there are."""
    boxes, stride, totals = nodes.boxes, nodes.columns.shape[1], scratch.totals
    one, n_leaves = unsigned(1), unsigned(len(nodes.axes))
    clear(kept, 0)
    count, done = 0, unsigned(leaf)  # once the stack is empty, `done` is searched whole
    bound = _bound(formula, p, kept, count, limit)
    node, height = done, 0
    while node:
        if node >= n_leaves:
            last = nodes.spans[node, 1]
            for first in range(nodes.spans[node, 0], last, LANES):
                mask = _measure(formula, p, query, nodes.columns[0, first:], stride, bound, totals)
                mask &= (2 << min(last - first, LANES) - 1) - 1
                while mask:
                    lane, mask = unsigned(lowest_bit(mask)), mask & (mask - 1)
                    distance = exact.finish(formula, (totals[lane],), len(query), p)
                    row = nodes.rows[unsigned(first) + lane]
                    count = offer(kept, 0, count, distance, row)
                bound = _bound(formula, p, kept, count, limit)
        else:
            left = node + node
            to_left = _box_total(formula, p, query, boxes[left])
            to_right = _box_total(formula, p, query, boxes[left + one])
            node = left + unsigned(to_right < to_left)
            scratch.nodes[height], scratch.gaps[height] = node ^ one, max(to_left, to_right)
            height += max(to_left, to_right) <= bound
            if min(to_left, to_right) <= bound:
                continue

        node = unsigned(0)
        while height and not node:
            height -= 1
            node = scratch.nodes[height] if scratch.gaps[height] <= bound else node
        while done > one and not node:
            sibling, done = done ^ one, done >> one
            node = sibling if _box_total(formula, p, query, boxes[sibling]) <= bound else node
    return count

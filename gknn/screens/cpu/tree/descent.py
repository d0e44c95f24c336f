"""Searches a k-d tree, from each query's own leaf upwards."""

from typing import NamedTuple

import numpy as np

from gknn.core.topk import Neighbors
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import lowest_bit, prefetch
from gknn.screens.cpu.exact import SQUARES, Formula
from gknn.screens.cpu.native.language import inlined, kernel, specialised, unsigned
from gknn.screens.cpu.native.types import F64_1D, F64_2D, I64_1D, ReadOnly, Vector
from gknn.screens.cpu.rows import rescaled, widest_gap
from gknn.screens.cpu.top_k import TopK, clear, farthest, offer, settle
from gknn.screens.cpu.tree.nodes import LANES, Nodes
from gknn.screens.cpu.tree.totals import ANY, MOST_FEATURES, PLAIN_WIDTHS, to_box, to_rows


class Batch(NamedTuple):
    """All the queries, and those of them that one thread answers."""

    points: ReadOnly[F64_2D]
    leaves: I64_1D  # each one's own, or else the root
    limits: ReadOnly[F64_1D]
    order: I64_1D  # the indices of those to answer


class Scratch(NamedTuple):
    """One thread's working arrays."""

    nearest: TopK
    totals: F64_1D
    terms: F64_1D
    nodes: I64_1D  # a stack of those still to visit
    gaps: F64_1D  # and the totals to their boxes

    @classmethod
    def empty(cls, k: int) -> "Scratch":
        totals = np.empty(LANES * (1 + MOST_FEATURES))  # and then their terms, if need be
        stack = np.empty(64, np.int64), np.empty(64)
        return cls(TopK.empty(1, k), totals, np.empty(MOST_FEATURES), *stack)


@kernel
def locate(nodes: Nodes, points: ReadOnly[F64_2D], leaves: I64_1D) -> None:
    """Move each of `leaves` from the root to its point's leaf; many at once, to overlap loads."""
    for first in range(0, len(points), 64):
        some, at = points[first : first + 64], leaves[first : first + 64]
        while at[0] < len(nodes.axes):
            for i in range(len(at)):
                at[i] = _child(nodes, at[i], some[i])


@inlined
def _child(nodes: Nodes, node: int, point: Vector) -> int:
    at = unsigned(node)
    return 2 * node + (point[np.uint8(nodes.axes[at])] >= nodes.pivots[at])


@kernel
def search(formula: Formula, nodes: Nodes, batch: Batch, scratch: Scratch, out: Neighbors) -> None:
    """Answer the queries of `batch`.

    Queries that are close need about the same radius, so each first tries a little more than
    the last few did. That margin adapts, until about one in sixteen has to try again.
    """
    (points, leaves, limits, order), nearest = batch, scratch.nearest
    usual, margin = np.inf, 1.25
    plain_width = points.shape[1] if formula.totals[0] == SQUARES else ANY
    for turn in range(len(order)):
        q, coming = unsigned(order[turn]), unsigned(order[min(turn + 4, len(order) - 1)])
        prefetch(points[coming])
        prefetch(leaves[coming:][:1])
        prefetch(limits[coming:][:1])
        prefetch(out.distances[coming, :16])
        prefetch(out.indices[coming, :16])
        limit = usual * margin if limits[q] == np.inf else limits[q]
        leaf = leaves[q]
        while leaf < len(nodes.axes):
            leaf = _child(nodes, leaf, points[q])
        while True:
            count = _search_one(plain_width, formula, nodes, points[q], leaf, limit, scratch)
            kth = farthest(nearest, 0, count, limits[q])
            if kth <= limit:
                break
            limit, margin = limits[q], min(margin * 1.03, 4.0)
        usual, margin = kth if usual == np.inf else 0.75 * usual + 0.25 * kth, margin * 0.998
        settle(nearest, 0, count, out, q)


@inlined
def _search_from(
    plain_width: int,
    formula: Formula,
    nodes: Nodes,
    query: Vector,
    leaf: int,
    limit: float,
    scratch: Scratch,
) -> int:
    """Keep the nearest rows within `limit`, and return how many there are."""
    boxes, stride, totals = nodes.boxes, nodes.columns.shape[1], scratch.totals
    one, n_leaves, nearest = unsigned(1), unsigned(len(nodes.axes)), scratch.nearest
    clear(nearest, 0)
    count, done = 0, unsigned(leaf)  # once the stack is empty, `done` is searched whole
    bound = exact.total_within(formula, farthest(nearest, 0, count, limit))
    node, height = done, 0
    while node:
        if node >= n_leaves:
            last = nodes.spans[node, 1]
            for first in range(nodes.spans[node, 0], last, LANES):
                columns = nodes.columns[0, first:]
                mask = to_rows(plain_width, formula, query, columns, stride, bound, totals)
                mask &= (2 << min(last - first, LANES) - 1) - 1
                while mask:
                    lane, mask = unsigned(lowest_bit(mask)), mask & (mask - 1)
                    place, widest = unsigned(first) + lane, 0.0
                    if plain_width == ANY and formula.n_totals > 1:
                        widest = widest_gap(nodes.columns[:, place], query)
                    distance = exact.distance_from(formula, totals[lane], len(query), widest)
                    if formula.extreme and totals[lane] < exact.LEAST_SAFE_TOTAL:
                        distance = rescaled(nodes.columns[:, place], query, scratch.terms)
                    count = offer(nearest, 0, count, distance, nodes.indices[place])
                bound = exact.total_within(formula, farthest(nearest, 0, count, limit))
        else:
            left = node + node
            to_left = to_box(plain_width, formula, query, boxes[left])
            to_right = to_box(plain_width, formula, query, boxes[left + one])
            node = left + unsigned(to_right < to_left)
            scratch.nodes[height], scratch.gaps[height] = node ^ one, max(to_left, to_right)
            height += max(to_left, to_right) <= bound
            if min(to_left, to_right) <= bound:
                continue

        node = unsigned(0)
        while height and not node:
            height -= 1
            node = unsigned(scratch.nodes[height]) if scratch.gaps[height] <= bound else node
        while done > one and not node:
            sibling, done = done ^ one, done >> one
            node = sibling if to_box(plain_width, formula, query, boxes[sibling]) <= bound else node
    return count


_search_one = specialised(_search_from, (*PLAIN_WIDTHS, ANY))

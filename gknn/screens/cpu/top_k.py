"""Keeps the nearest of the rows that a kernel offers, ordered by distance and then by row."""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gknn.core.topk import Neighbors
from gknn.screens.cpu.basics import aligned
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import I32, Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined, unsigned
from gknn.screens.cpu.native.types import F64_2D, I32_2D, Vector

LANES = 8
SORTED_UP_TO = 20 * LANES  # so many nearest rows are kept in order; more are kept in a heap
NOBODY = (1 << 31) - 1  # with a distance of infinity, it marks a free place


class TopK(NamedTuple):
    """Places for the `k` nearest of some queries, in whole vectors."""

    k: int
    distances: F64_2D
    indices: I32_2D

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "TopK":
        size = n_queries, -(-k // LANES) * LANES
        return cls(k, aligned(size, np.float64), aligned(size, np.int32))


@inlined
def clear(nearest: TopK, q: int) -> None:
    distances, indices = nearest.distances[q], nearest.indices[q]
    for i in range(min(len(indices), SORTED_UP_TO)):
        distances[i], indices[i] = np.inf, NOBODY


@inlined
def offer(nearest: TopK, q: int, count: int, distance: float, row: int) -> int:
    """Keep a neighbour if it is among the k nearest so far; return how many are kept."""
    k, distances, indices = nearest.k, nearest.distances[q], nearest.indices[q]
    if k <= SORTED_UP_TO or count < SORTED_UP_TO:
        _insert(distances, indices, min(k, max(count + 1, 2 * LANES)), distance, row)
    elif count < k:
        distances[count], indices[count] = distance, row
        if count + 1 == k:
            _make_heap(distances, indices, k)
    elif _precedes(distance, row, distances[0], indices[0]):
        _sink(distances, indices, k, 0, distance, row)
    return min(count + 1, k)


@inlined
def farthest(nearest: TopK, q: int, count: int, limit: float) -> float:
    """Return the distance beyond which no more neighbours need be offered."""
    if nearest.k <= SORTED_UP_TO:
        return min(limit, nearest.distances[q, unsigned(nearest.k - 1)])
    return limit if count < nearest.k else min(limit, nearest.distances[q, 0])


@inlined
def settle(nearest: TopK, q: int, count: int, out: Neighbors, place: int) -> None:
    """Write the `count` neighbours that are kept, in order, and mark the other columns."""
    distances, indices = nearest.distances[q], nearest.indices[q]
    out_distances, out_indices = out.distances[place], out.indices[place]
    if count > SORTED_UP_TO:
        _sort(distances, indices, count)
    for i in range(len(out_indices)):
        out_distances[i] = distances[i] if i < count else np.nan
        out_indices[i] = indices[i] if i < count else 0


@emitted()
def _insert(
    b: Builder, distances: Value, indices: Value, length: Value, distance: Value, row: Value
) -> None:
    """Insert into a sorted list, a vector at a time and with no branch on the values."""
    distance, row = emit.splat(b, distance, LANES), emit.splat(b, b.trunc(row, I32), LANES)
    carried = [emit.variable(b, vector) for vector in (distance, row)]

    def one_up(i: int, vector: Value) -> Value:
        places = ir.VectorType(I32, LANES)(list(range(LANES - 1, 2 * LANES - 1)))
        shifted = b.shuffle_vector(b.load(carried[i]), vector, places)
        b.store(vector, carried[i])
        return shifted

    with emit.loop(b, length, LANES) as at:
        old, old_indices = emit.load(b, distances, at, LANES), emit.load(b, indices, at, LANES)
        tied = b.and_(b.fcmp_ordered("==", old, distance), b.icmp_signed(">", old_indices, row))
        moves = b.or_(b.fcmp_ordered(">", old, distance), tied)
        arriving = one_up(1, b.select(moves, old_indices, row))
        emit.store_whole(b, b.select(moves, arriving, old_indices), indices, at)
        arriving = emit.pick(b, ">", one_up(0, old), distance)
        emit.store_whole(b, emit.pick(b, "<", arriving, old), distances, at)


@inlined
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@helper
def _sink(
    distances: Vector, indices: Vector, count: int, i: int, distance: float, row: int
) -> None:
    """Place a neighbour at or below `i` in a heap of `count`, whose top is the farthest."""
    while 2 * i + 1 < count:
        child, other = 2 * i + 1, min(2 * i + 2, count - 1)
        child += _precedes(distances[child], indices[child], distances[other], indices[other])
        if _precedes(distances[child], indices[child], distance, row):
            break
        distances[i], indices[i], i = distances[child], indices[child], child
    distances[i], indices[i] = distance, row


@helper
def _make_heap(distances: Vector, indices: Vector, count: int) -> None:
    for i in range(count // 2 - 1, -1, -1):
        _sink(distances, indices, count, i, distances[i], indices[i])


@helper
def _sort(distances: Vector, indices: Vector, count: int) -> None:
    _make_heap(distances, indices, count)
    for last in range(count - 1, 0, -1):
        distance, row = distances[last], indices[last]
        distances[last], indices[last] = distances[0], indices[0]
        _sink(distances, indices, last, 0, distance, row)

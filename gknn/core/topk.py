"""Keeps each query's k nearest, ordered by distance and then by row."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gknn.backends import Array, namespace
from gknn.core.points import Points
from gknn.threads import run, slices


class Found(NamedTuple):
    """Neighbours, as two (n_queries, k) arrays.

    Until a search ends, a query may have fewer than k. The places left over hold a distance of
    NaN, which sorts last and is within no radius.
    """

    distances: Array
    rows: Array

    @classmethod
    def nothing(cls, n_queries: int, k: int, xp: ModuleType) -> "Found":
        return cls(xp.full((n_queries, k), np.nan), xp.zeros((n_queries, k), np.int64))

    @classmethod
    def empty(cls, n_queries: int, k: int, xp: ModuleType) -> "Found":
        return cls(xp.empty((n_queries, k)), xp.empty((n_queries, k), np.int64))

    @property
    def k(self) -> int:
        return self.rows.shape[1]

    def pick(self, which: Array | slice) -> "Found":
        """Return the neighbours of the queries `which`; for a slice, as views."""
        return Found(self.distances[which], self.rows[which])

    def put(self, which: Array | slice, found: "Found") -> None:
        """Store `found` as the neighbours of the queries `which`."""
        self.distances[which], self.rows[which] = found


def keep_nearest(found: Found, k: int) -> Found:
    """Sort by distance and keep `k`. Equally distant rows must come in rising order."""
    xp = namespace(found.distances)
    order = xp.argsort(found.distances, axis=1, kind="stable")[:, :k]
    order = order + xp.arange(len(order))[:, None] * found.rows.shape[1]
    return Found(found.distances.ravel()[order], found.rows.ravel()[order])


def merge(earlier: Found, later: Found, k: int) -> Found:
    """Merge the results over two sets of rows, of which `earlier` has the lower numbers."""
    xp = namespace(earlier.distances)
    both = (xp.concatenate(pair, axis=1) for pair in zip(earlier, later, strict=True))
    return keep_nearest(Found(*both), k)


def nearest_pairs(owners: Array, rows: Array, distances: Array, n_queries: int, k: int) -> Found:
    """Pick from flat lists of pairs, which are sorted by query (`owners`) and then by row."""
    xp = namespace(owners)
    starts = xp.searchsorted(owners, xp.arange(n_queries + 1))
    width = max(k, int((starts[1:] - starts[:-1]).max()))
    places = owners * width + xp.arange(len(owners)) - starts[owners]
    table = Found.nothing(n_queries, width, xp)
    table.distances.ravel()[places], table.rows.ravel()[places] = distances, rows
    return keep_nearest(table, k)


def k_smallest(distances: Array, k: int) -> Found:
    """Pick from a full (n_queries, n_rows) table of distances."""
    xp, last = namespace(distances), min(k, distances.shape[1]) - 1
    kth = xp.partition(distances, last, axis=1)[:, last]
    places = xp.flatnonzero(distances <= kth[:, None])
    owners, rows = places // distances.shape[1], places % distances.shape[1]
    return nearest_pairs(owners, rows, distances[owners, rows], len(distances), k)


def rank(queries: Points, points: Points, owners: Array, rows: Array, k: int, room: int) -> Found:
    """Measure a shortlist, in pieces of `room` bytes, and pick from it; see `nearest_pairs`."""
    distances = namespace(owners).empty(len(owners))
    for piece in slices(len(owners), room / (8 * points.row_cells)):
        distances[piece] = queries.distances(owners[piece], points, rows[piece])
    return nearest_pairs(owners, rows, distances, len(queries), k)


def without_self(found: Found, own: Array, room: int, threads: int = 1) -> Found:
    """Drop each query's `own` row, or its last if earlier copies have pushed it out; in place."""
    m, k = len(own), found.k - 1
    odd = namespace(own).flatnonzero(found.rows[:, 0] != own)  # a row is mostly its own nearest
    for batch in slices(len(odd), room / (8 * found.k)):
        some = odd[batch]
        drop = found.rows[some] == own[some][:, None]
        drop[:, -1] |= ~drop.any(axis=1)
        for array in found:
            array[some, 1:] = array[some][~drop].reshape(-1, k)

    def close_up(array: Array) -> Array:
        shorter = array.ravel()[: m * k].reshape(m, k)
        for batch in slices(m, room / (8 * found.k)):
            rest = array[batch, 1:]
            shorter[batch] = rest if batch.stop * k <= batch.start * found.k else rest.copy()
        return shorter

    return Found(*run(close_up, found, threads if m * k > 1 << 20 else 1))

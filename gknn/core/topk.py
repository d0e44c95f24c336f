"""Keeps each query's k nearest, ordered by distance and then by index."""

from types import ModuleType
from typing import Annotated, NamedTuple

import numpy as np

from gknn.backends import Array, Budget, move, namespace
from gknn.core.points import Points
from gknn.threads import run


class Neighbors(NamedTuple):
    """Neighbours, as two (n_queries, k) arrays.

    Until a search ends, a query may have fewer than k. The places left over hold a distance of
    NaN, which sorts last and is within no radius.
    """

    distances: Annotated[Array, np.float64, 2]  # kernels check these dtypes and dimensions
    indices: Annotated[Array, np.int64, 2]

    @classmethod
    def nothing(cls, n_queries: int, k: int, xp: ModuleType) -> "Neighbors":
        return cls(xp.full((n_queries, k), np.nan), xp.zeros((n_queries, k), np.int64))

    @classmethod
    def empty(cls, n_queries: int, k: int, xp: ModuleType) -> "Neighbors":
        return cls(xp.empty((n_queries, k)), xp.empty((n_queries, k), np.int64))

    @property
    def k(self) -> int:
        return self.indices.shape[1]

    def pick(self, which: Array | slice) -> "Neighbors":
        """Return the neighbours of the queries `which`; for a slice, as views."""
        return Neighbors(self.distances[which], self.indices[which])

    def moved(self, xp: ModuleType) -> "Neighbors":
        return Neighbors(move(self.distances, xp), move(self.indices, xp))

    def put(self, which: Array | slice, found: "Neighbors") -> None:
        """Store `found` as the neighbours of the queries `which`."""
        self.distances[which], self.indices[which] = found


def keep_nearest(found: Neighbors, k: int) -> Neighbors:
    """Sort by distance and keep `k`. Equally distant rows must come in rising order."""
    xp = namespace(found.distances)
    order = xp.argsort(found.distances, axis=1, kind="stable")[:, :k]
    order = order + xp.arange(len(order))[:, None] * found.indices.shape[1]
    return Neighbors(found.distances.ravel()[order], found.indices.ravel()[order])


def merge(earlier: Neighbors, later: Neighbors, k: int) -> Neighbors:
    """Merge the results over two sets of rows, of which `earlier` has the lower indices."""
    xp = namespace(earlier.distances)
    both = (xp.concatenate(pair, axis=1) for pair in zip(earlier, later, strict=True))
    return keep_nearest(Neighbors(*both), k)


def nearest_pairs(
    owners: Array, indices: Array, distances: Array, n_queries: int, k: int
) -> Neighbors:
    """Pick from flat lists of pairs, which are sorted by query (`owners`) and then by row."""
    xp = namespace(owners)
    starts = xp.searchsorted(owners, xp.arange(n_queries + 1))
    width = max(k, int((starts[1:] - starts[:-1]).max()))
    places = owners * width + xp.arange(len(owners)) - starts[owners]
    table = Neighbors.nothing(n_queries, width, xp)
    table.distances.ravel()[places], table.indices.ravel()[places] = distances, indices
    return keep_nearest(table, k)


def k_smallest(distances: Array, k: int) -> Neighbors:
    """Pick from a full (n_queries, n_rows) table of distances."""
    xp, last = namespace(distances), min(k, distances.shape[1]) - 1
    kth = xp.partition(distances, last, axis=1)[:, last]
    places = xp.flatnonzero(distances <= kth[:, None])
    owners, indices = places // distances.shape[1], places % distances.shape[1]
    return nearest_pairs(owners, indices, distances[owners, indices], len(distances), k)


def rank(
    queries: Points, points: Points, owners: Array, indices: Array, k: int, budget: Budget
) -> Neighbors:
    """Measure a shortlist, and pick from it; see `nearest_pairs`."""
    distances = namespace(owners).empty(len(owners))
    for piece in budget.tiles(len(owners), points.values_per_row):
        distances[piece] = queries.distances(owners[piece], points, indices[piece])
    return nearest_pairs(owners, indices, distances, len(queries), k)


def own_columns(found: Neighbors, own: Array) -> Array:
    """Return where each query's `own` row is; the last column, if copies have pushed it out."""
    is_own = found.indices == own[:, None]
    is_own[:, -1] = True
    return is_own.argmax(axis=1)


def without_self(found: Neighbors, own: Array, budget: Budget) -> Neighbors:
    """Drop each query's `own_columns`, in place."""
    xp, m, k = namespace(own), len(own), found.k - 1
    odd = xp.flatnonzero(found.indices[:, 0] != own)  # a row is mostly its own nearest
    for tile in budget.tiles(len(odd), found.k):
        some = odd[tile]
        stays = xp.arange(found.k) != own_columns(found.pick(some), own[some])[:, None]
        for array in found:
            array[some, 1:] = array[some][stays].reshape(-1, k)

    def close_up(array: Array) -> Array:
        shorter = array.ravel()[: m * k].reshape(m, k)
        for tile in budget.tiles(m, found.k):
            rest = array[tile, 1:]
            shorter[tile] = rest if tile.stop * k <= tile.start * found.k else rest.copy()
        return shorter

    return Neighbors(*run(close_up, found, budget.threads if m * k > 1 << 20 else 1))

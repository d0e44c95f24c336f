"""Radius search, as searches for the k nearest within a limit, with k raised until it is enough."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gknn.backends import Array, namespace
from gknn.backends.arrays import repeat
from gknn.core.topk import own_columns
from gknn.index.search import Search
from gknn.threads import slices

PILOT = 64  # queries that go first, to show how many neighbours to expect


class Pairs(NamedTuple):
    """Neighbours laid end to end, as in a CSR matrix: query i has `offsets[i]:offsets[i + 1]`."""

    distances: Array
    indices: Array
    offsets: Array


def split(values: Array, offsets: Array) -> np.ndarray:
    """Cut values that are laid end to end into an object array of one array per query."""
    ends = offsets.tolist()
    return np.fromiter((values[a:b] for a, b in pairwise(ends)), object, len(ends) - 1)


def gather(search: Search, radii: Array, skip_self: bool) -> Pairs:
    """Collect all rows within the `radii` of the queries of `search`."""
    xp, n_rows = namespace(radii), len(search.contents)
    counts = xp.zeros(len(radii), np.int64)
    pieces: list[tuple[Array, Array, Array]] = []

    def collect(waiting: Array, k: int) -> None:
        while len(waiting):
            k, left = min(k, n_rows), []
            most = search.budget.fitting(10 * k + 2 * search.query_width + 16)
            for batch in slices(len(waiting), most):
                some = waiting[batch]
                found = replace(search, queries=search.queries[some]).run(k, radii[some])
                inside = found.distances <= radii[some][:, None]
                full = inside[:, -1] & (k < n_rows)
                inside[full] = False
                if skip_self:
                    inside[xp.arange(len(some)), own_columns(found, some)] = False
                places = xp.flatnonzero(inside)
                counts[some] = xp.diff(xp.searchsorted(places, xp.arange(len(some) + 1) * k))
                pieces.append((some[~full], *(array.take(places) for array in found)))
                left.append(some[full])
            waiting, k = xp.concatenate(left), 4 * k

    step = -(-len(radii) // PILOT)
    everyone = xp.arange(len(radii))
    collect(everyone[::step], 256)
    usual = int(xp.sort(counts[::step])[len(counts[::step]) * 15 // 16])
    collect(everyone[everyone % step != 0], (usual * 9 // 8 + 15) // 8 * 8)

    offsets = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)])
    pairs = Pairs(xp.empty(int(offsets[-1])), xp.empty(int(offsets[-1]), np.int64), offsets)
    while pieces:
        some, distances, indices = pieces.pop()
        shifts = offsets[some + 1] - xp.cumsum(counts[some])
        places = xp.arange(len(indices))
        places += repeat(shifts, counts[some], len(indices))
        pairs.distances[places], pairs.indices[places] = distances, indices
    return pairs

"""Radius search, as searches for the k nearest within a limit, with k raised until it is enough."""

from collections.abc import Callable
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gknn.backends import Array
from gknn.core.topk import Found
from gknn.threads import slices

PILOT = 64  # queries that go first, to show how many neighbours to expect


class Pairs(NamedTuple):
    """Neighbours laid end to end, as in a CSR matrix: query i has `offsets[i]:offsets[i + 1]`."""

    distances: Array
    rows: Array
    offsets: Array


def split(values: Array, offsets: Array) -> np.ndarray:
    """Cut values that are laid end to end into an object array of one array per query."""
    ends = offsets.tolist()
    return np.fromiter((values[a:b] for a, b in pairwise(ends)), object, len(ends) - 1)


def gather(
    search: Callable[[Array, int], Found],
    radii: Array,
    n_rows: int,
    query_bytes: int,
    memory: int,
    skip_self: bool,
    xp: ModuleType,
) -> Pairs:
    """Collect all rows within `radii`, given `search(query_numbers, k)` with those as limits."""
    counts = xp.zeros(len(radii), np.int64)
    pieces: list[tuple[Array, Array, Array]] = []

    def collect(waiting: Array, k: int) -> None:
        while len(waiting):
            k, left = min(k, n_rows), []
            for batch in slices(len(waiting), memory / (40 * k + query_bytes + 64)):
                numbers = waiting[batch]
                distances, rows = search(numbers, k)
                inside = distances <= radii[numbers][:, None]
                full = inside[:, -1] & (k < n_rows)
                inside[full] = False
                if skip_self:
                    inside &= rows != numbers[:, None]
                places = xp.flatnonzero(inside)
                counts[numbers] = xp.diff(xp.searchsorted(places, xp.arange(len(numbers) + 1) * k))
                pieces.append((numbers[~full], distances.take(places), rows.take(places)))
                left.append(numbers[full])
            waiting, k = xp.concatenate(left), 4 * k

    step = -(-len(radii) // PILOT)
    everyone = xp.arange(len(radii))
    collect(everyone[::step], 256)
    usual = int(xp.sort(counts[::step])[len(counts[::step]) * 15 // 16])
    collect(everyone[everyone % step != 0], (usual * 9 // 8 + 15) // 8 * 8)

    offsets = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)])
    pairs = Pairs(xp.empty(int(offsets[-1])), xp.empty(int(offsets[-1]), np.int64), offsets)
    while pieces:
        numbers, distances, rows = pieces.pop()
        ends, places = xp.cumsum(counts[numbers]), xp.arange(len(rows))
        shifts = offsets[numbers + 1] - ends
        places += (
            np.repeat(shifts, counts[numbers])
            if xp is np
            else shifts[xp.searchsorted(ends, places, side="right")]
        )
        pairs.distances[places], pairs.rows[places] = distances, rows
    return pairs

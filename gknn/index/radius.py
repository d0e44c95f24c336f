"""Radius search, as searches for the k nearest within a limit, with k raised until it is enough."""

from collections.abc import Callable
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
            for batch in slices(len(waiting), memory / (48 * k + query_bytes)):
                numbers = waiting[batch]
                distances, rows = search(numbers, k)
                inside = distances <= radii[numbers][:, None]
                full = inside[:, -1] & (k < n_rows)
                inside &= ~full[:, None]
                if skip_self:
                    inside &= rows != numbers[:, None]
                counts[numbers] = inside.sum(axis=1)
                pieces.append((numbers[~full], distances[inside], rows[inside]))
                left.append(numbers[full])
            waiting, k = xp.concatenate(left), 8 * k

    step = -(-len(radii) // PILOT)
    everyone = xp.arange(len(radii))
    collect(everyone[::step], 256)
    usual = int(xp.sort(counts[::step])[len(counts[::step]) * 15 // 16])
    collect(everyone[everyone % step != 0], usual * 3 // 2 + 16)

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

"""The kernel of the direct screen."""

from typing import Any, NamedTuple

import numpy as np

from gknn.screens.cpu import exact
from gknn.screens.cpu.jit import Vector, kernel
from gknn.screens.cpu.kept import Kept, clear, farthest, offer, settle


class Scratch(NamedTuple):
    """One thread's working arrays. A panel is a few rows, laid out (feature, lane)."""

    panels: Vector  # (n_panels, n_features * lanes)
    query: Vector  # a panel with the query in every lane
    totals: Vector  # a panel for each term
    distances: Vector  # (lanes,)
    counts: Vector  # (n_queries,) of the neighbours kept

    @classmethod
    def empty(cls, n_queries: int, n_features: int, room: int) -> "Scratch":
        lanes = max(1, min(room // (8 * n_features), max(8, 128 // n_features * 8)))
        size = n_features * lanes
        return cls(
            np.zeros((max(1, room // (16 * size)), size)),
            np.empty(size),
            np.zeros((3, size)),
            np.empty(lanes),
            np.zeros(n_queries, np.int64),
        )


@kernel
def sweep(
    formula: Any,
    p: float,
    values: Vector,
    lengths: Vector,
    queries: Vector,
    query_lengths: Vector,
    limits: Vector,
    scratch: Scratch,
    kept: Kept,
    distances: Vector,
    rows: Vector,
) -> None:
    """Offer every row to every query. Unit metrics alone give lengths."""
    panels, totals, near = scratch.panels, scratch.totals, scratch.distances
    (n, width), lanes = values.shape, len(near)
    for q in range(len(queries)):
        clear(kept, q)
    for start in range(0, n, len(panels) * lanes):
        stop = min(start + len(panels) * lanes, n)
        for row in range(start, stop):
            given, out = values[row], panels[(row - start) // lanes, (row - start) % lanes :: lanes]
            length = lengths[row] if len(lengths) and lengths[row] > 0 else 1.0
            for j in range(width):
                out[j] = given[j] / length if len(lengths) else given[j]

        for q in range(len(queries)):
            for j in range(width):
                copies = scratch.query[j * lanes :]
                for lane in range(lanes):
                    copies[lane] = queries[q, j]
            count = scratch.counts[q]
            for first in range(start, stop, lanes):
                panel, present = panels[(first - start) // lanes], min(lanes, stop - first)
                exact.total_up(formula, p, scratch.query, panel, lanes, totals)
                for i in range(present):
                    sums = totals[0, i], totals[1, i], totals[2, i]
                    near[i] = exact.finish(formula, sums, width, p)
                for i in range(present if len(lengths) else 0):
                    near[i] = exact.allow_for_zeros(near[i], lengths[first + i], query_lengths[q])
                bound, hits = farthest(kept, q, count, limits[q]), 0
                for i in range(present):
                    hits += near[i] <= bound
                for i in range(present if hits else 0):
                    if near[i] <= bound:
                        count = offer(kept, q, count, near[i], first + i)
            scratch.counts[q] = count

    for q in range(len(queries)):
        settle(kept, q, scratch.counts[q], distances[q], rows[q])

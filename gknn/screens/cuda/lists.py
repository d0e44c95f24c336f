"""The shortlists of a batch of queries, on the device, and the steps that fill them."""

from itertools import pairwise
from math import ceil

import numpy as np

from gknn.backends import Array, move, namespace, to_host
from gknn.screens.base import Job
from gknn.screens.cuda.kernels import THREADS, TILE, warp_each
from gknn.screens.cuda.table import Rounded, Table

GROUPS = 8  # scores that sampling gives for each query and tile
ENTRY_VALUES = 2  # a score, a row and a distance
MOST_FEATURES = 1 << 20  # the fused bound's g must stay under 1/3
MOST_NEIGHBOURS = 8192  # ordering a list takes time that grows with the square of its length


def capacity_for(k: int, n_rows: int) -> int:
    """Return the length of list that a search for the `k` nearest seldom overflows."""
    return min(n_rows, 1024 + 12 * k)


def is_within_limits(job: Job) -> bool:
    """Tell whether the kernels that use lists could do `job`, given a GPU with memory enough."""
    return not job.extreme and job.points.n_features <= MOST_FEATURES and job.k <= MOST_NEIGHBOURS


def can_list(job: Job) -> bool:
    """Tell whether those kernels can do `job` where it is."""
    if job.on_cpu or not is_within_limits(job):
        return False
    return capacity_for(job.k, len(job.points)) <= job.budget.fitting(ENTRY_VALUES)


class Lists:
    """Up to `capacity` rows for each query. No step waits for the device."""

    def __init__(self, table: Table, queries: Rounded, capacity: int) -> None:
        xp, m = table.kernels.xp, len(queries.squares)
        self.table, self.queries, self.capacity, self.n_queries = table, queries, capacity, m
        self.entries = xp.empty((m, capacity, 2), np.int32)  # a score's bits, and a place
        self.counts = xp.empty(m, np.int32)  # above the capacity, the query is handed on
        self.bars = xp.empty(m, np.float32)
        self.arguments = {
            "n_queries": m,
            "entries": self.entries,
            "counts": self.counts,
            "bars": self.bars,
            "capacity": capacity,
        }

    def fill(self, k: int, reaches: Array) -> None:
        """List every row that may be among a query's `k` nearest, and is within its reach."""
        sampled, ends = stages(self.table.n_tiles, self.n_queries, k, self.capacity)
        if sampled:
            self.scan(0, sampled, sampling=True)
        self.tighten(k, reaches, n_sampled=sampled * GROUPS)
        for start, end in pairwise([0, *ends]):
            self.scan(start, end)
            self.tighten(k, reaches)

    def scan(self, first_tile: int, end_tile: int, sampling: bool = False) -> None:
        """Append the rows of these tiles that reach the bars, or else take a sample of scores."""
        table = self.table
        table.kernels.scan(
            first_tile,
            end_tile,
            queries=self.queries.halves,
            rows=table.halves,
            biases=table.biases,
            n_chunks=table.n_chunks,
            sampling=sampling,
            **self.arguments,
        )

    def tighten(self, k: int, reaches: Array, n_sampled: int = -1) -> None:
        """Set the bars and drop the rows below them. With `n_sampled`, start the lists empty."""
        table = self.table
        table.kernels.launch(
            "tighten",
            warp_each(self.n_queries),
            THREADS,
            squares=self.queries.squares,
            errors=self.queries.errors,
            reaches=reaches,
            scale=table.scale,
            pad=table.space.margin,
            phi=table.phi,
            g=table.g,
            rho=table.rho,
            largest=table.largest,
            k=k,
            n_sampled=n_sampled,
            **self.arguments,
        )


def overflowed(counts: list[Array], capacity: int) -> Array:
    """Wait for each batch's `counts`, and return the indices of the queries that are handed on."""
    are_too_many = np.concatenate(list(map(to_host, counts))) > capacity
    return move(np.flatnonzero(are_too_many), namespace(counts[0]))


def stages(n_tiles: int, n_queries: int, k: int, capacity: int) -> tuple[int, list[int]]:
    """Return how many tiles to sample, and at which tile each stage ends.

    A stage that takes the rows seen from s to r s lists about r k of them, on top of what the
    bound's slack lets through. Large batches keep r small, since each hit slows the scan;
    small ones keep the stages few, since each costs two launches.
    """
    growth = 4 if n_queries > 4 * TILE else growth_for(k, capacity)
    fewest = ceil(2 * k / GROUPS)  # with fewer groups, too many of the k best would share one
    sampled = min(max(fewest, ceil(n_tiles / 16)), capacity // GROUPS)
    if not fewest <= sampled <= n_tiles // 2:
        sampled = 0
    return sampled, stage_ends(n_tiles, sampled * growth or ceil(2 * k / TILE), growth)


def growth_for(k: int, capacity: int) -> int:
    """Return the most that a stage may multiply the rows seen by, and seldom overflow a list."""
    return max(4, capacity // (3 * k + 16))


def stage_ends(n_tiles: int, first: int, growth: int) -> list[int]:
    """Return the tile at which each stage ends, from the `first` on."""
    ends = [min(n_tiles, first)]
    while ends[-1] < n_tiles:
        ends.append(min(n_tiles, ends[-1] * growth))
    return ends

"""The shortlists of a batch of queries, on the device, and the steps that fill them."""

from itertools import pairwise
from math import ceil, sqrt

import numpy as np

from gknn.backends import Array
from gknn.screens.cuda.kernels import CHUNK, QUEUE, STAGES, THREADS, TILE
from gknn.screens.cuda.table import Rounded, Table, padded

BAND = 16  # tiles of queries that go along the rows together
GROUPS = 8  # scores that sampling gives for each query and tile
SLAB_BYTES = 2 * TILE * CHUNK


def capacity_for(k: int, n_rows: int) -> int:
    """Return the length of list that a search for the `k` nearest seldom overflows."""
    return min(n_rows, 1024 + 12 * k)


def shared_bytes(query_slots: int) -> int:
    """Return the shared memory that `scan` lays out: two rings of slabs, biases and queues."""
    queues = THREADS // 32 * (12 * QUEUE + 16)
    return (STAGES + query_slots) * SLAB_BYTES + STAGES * TILE * 4 + queues


class Lists:
    """Up to `capacity` rows for each query. No step waits for the device."""

    def __init__(self, table: Table, queries: Rounded, capacity: int) -> None:
        xp, m = table.kernels.xp, len(queries.squares)
        self.table, self.queries, self.capacity, self.n_queries = table, queries, capacity, m
        self.entries = xp.empty((m, capacity, 2), np.int32)  # a score's bits, and a place
        self.counts = xp.empty(m, np.int32)  # above the capacity, the query is handed on
        self.bars = xp.empty(m, np.float32)
        self.arguments = {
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
        table, kernels = self.table, self.table.kernels
        n_tiles, query_tiles = end_tile - first_tile, padded(self.n_queries, TILE) // TILE
        n_bands = ceil(query_tiles / BAND)
        # Short runs spend their time starting up, and long ones leave the card idle at the end.
        run = ceil(max(sqrt(n_tiles * query_tiles / (2 * kernels.processors)), n_tiles / 65535))
        stay = shared_bytes(table.n_chunks) <= max(kernels.shared_bytes, shared_bytes(STAGES))
        query_slots = table.n_chunks if stay else STAGES
        kernels.launch(
            "scan",
            (ceil(query_tiles / n_bands), ceil(n_tiles / run), n_bands),
            THREADS,
            shared_bytes(query_slots),
            queries=self.queries.halves,
            n_queries=self.n_queries,
            rows=table.halves,
            biases=table.biases,
            n_chunks=table.n_chunks,
            first_tile=first_tile,
            end_tile=end_tile,
            run=run,
            query_slots=query_slots,
            sampling=sampling,
            **self.arguments,
        )

    def tighten(self, k: int, reaches: Array, n_sampled: int = -1) -> None:
        """Set the bars and drop the rows below them. With `n_sampled`, start the lists empty."""
        table = self.table
        table.kernels.launch(
            "tighten",
            (self.n_queries,),
            32,
            64,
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

    def pairs(self) -> tuple[Array, Array]:
        """Return the listed pairs of a query and a row, sorted, as `core.topk.rank` takes them."""
        xp, n = self.table.kernels.xp, self.table.n_rows
        lengths = xp.where(self.counts <= self.capacity, self.counts, 0)
        owners, slots = xp.nonzero(xp.arange(self.capacity) < lengths[:, None])
        rows = self.entries[owners, slots, 1].astype(np.int64) * self.table.step % n
        return owners, xp.sort(owners * n + rows) % n


def stages(n_tiles: int, n_queries: int, k: int, capacity: int) -> tuple[int, list[int]]:
    """Return how many tiles to sample, and at which tile each stage ends.

    A stage that takes the rows seen from s to r s lists about r k of them, on top of what the
    bound's slack lets through. Large batches keep r small, since each hit slows the scan;
    small ones keep the stages few, since each costs two launches.
    """
    growth = 4 if n_queries > 4 * TILE else max(4, capacity // (3 * k + 16))
    fewest = ceil(2 * k / GROUPS)  # with fewer groups, too many of the k best would share one
    sampled = min(max(fewest, ceil(n_tiles / 16)), capacity // GROUPS)
    if not fewest <= sampled <= n_tiles // 2:
        sampled = 0
    ends = [min(n_tiles, sampled * growth or ceil(2 * k / TILE))]
    while ends[-1] < n_tiles:
        ends.append(min(n_tiles, ends[-1] * growth))
    return sampled, ends

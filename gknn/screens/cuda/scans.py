"""Which of the two scans a card runs, and how that one shares out work and shared memory."""

import os
from functools import lru_cache
from math import ceil
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from gknn.screens.cuda.kernels import CHUNK, QUEUE_BYTES, THREADS, TILE, Kernels, read

BAND = 16  # blocks, with different queries, that go along the rows together
STARTING = 8  # what it costs to start a block, in slabs of rows
SLAB_BYTES = 2 * TILE * CHUNK
BIAS_BYTES = 4 * TILE


class Ring(NamedTuple):
    """A block's shared memory."""

    n_slots: int
    queries_stay: bool
    n_bytes: int


class FusedKernels(Kernels):
    """The fused screen's kernels, with the scan that every card with tensor cores can run."""

    scan_files: ClassVar[tuple[str, ...]] = ("scan.cu",)
    options: ClassVar[tuple[str, ...]] = ()
    query_tiles = 1  # that a block of the scan takes
    threads = THREADS
    blocks_at_once = 2  # on a multiprocessor
    fixed_bytes = THREADS // 32 * QUEUE_BYTES
    slots = (2, 3)  # the fewest and the most

    def __init__(self, xp: ModuleType) -> None:
        super().__init__(xp, self.source(), self.options)
        whole = xp.cuda.Device().attributes["MaxSharedMemoryPerMultiprocessor"]
        self._block_bytes = whole // self.blocks_at_once - 1024  # the system keeps that much

    @classmethod
    def source(cls) -> str:
        return read("encode.cu", "hits.cuh", *cls.scan_files, "tighten.cu", "finish.cu")

    def scan(self, first_tile: int, end_tile: int, **values: Any) -> None:
        """Queue the scan of these tiles of rows."""
        n_tiles, n_chunks = end_tile - first_tile, values["n_chunks"]
        n_across = ceil(values["n_queries"] / (self.query_tiles * TILE))
        n_bands, ring = ceil(n_across / BAND), self.ring(n_chunks)
        at_once = self.blocks_at_once * self.processors
        run = run_length(n_tiles, n_across, at_once, STARTING / n_chunks + 1)
        grid = (ceil(n_across / n_bands), ceil(n_tiles / run), n_bands)
        values |= {"first_tile": first_tile, "end_tile": end_tile, "run": run, **ring._asdict()}
        self.launch("scan", grid, self.threads, ring.n_bytes, **values)

    def ring(self, n_chunks: int) -> Ring:
        """Keep the queries in shared memory if the ring still fits, or if that takes no more."""
        (fewest, most), spare = self.slots, self._block_bytes - self.fixed_bytes
        slot, query_slot = SLAB_BYTES + BIAS_BYTES, self.query_tiles * SLAB_BYTES
        stay = n_chunks <= fewest or n_chunks * query_slot + fewest * slot <= spare
        kept, slot = (n_chunks * query_slot, slot) if stay else (0, slot + query_slot)
        n_slots = max(fewest, min(most, (spare - kept) // slot))
        return Ring(n_slots, stay, self.fixed_bytes + kept + n_slots * slot)


class HopperKernels(FusedKernels):
    """The same, with the scan for compute capability 9.0."""

    scan_files = ("ptx_hopper.cuh", "scan_hopper.cu")
    options = ("-arch=sm_90a",)
    query_tiles = 2
    threads = 17 * 32
    blocks_at_once = 1
    fixed_bytes = 16 * QUEUE_BYTES + 512
    slots = (4, 32)


def kernels_for_device(xp: ModuleType) -> FusedKernels:
    """Compile the fused screen's kernels for the current device."""
    # Hopper's scan has yet to run on a card. The trial would catch a wrong answer, but not a hang.
    is_wanted = os.environ.get("GKNN_WGMMA") == "1" and xp.cuda.Device().compute_capability == "90"
    # CuPy adds an -arch of its own, and NVRTC refuses a second one before version 12.9.
    if is_wanted and xp.cuda.nvrtc.getVersion() >= (12, 9):
        return HopperKernels(xp)
    return FusedKernels(xp)


@lru_cache(256)
def run_length(n_tiles: int, n_across: int, at_once: int, starting: float) -> int:
    """Return how many tiles of rows each block should take, if starting one costs so many tiles.

    Blocks run in waves of `at_once`. Short runs spend their time starting, and long ones leave
    the card idle in the last wave.
    """

    def time(run: int) -> float:
        return ceil(n_across * ceil(n_tiles / run) / at_once) * (run + starting)

    counts = (max(1, waves * at_once // n_across) for waves in range(1, 33))
    return min((ceil(n_tiles / count) for count in counts), key=time)

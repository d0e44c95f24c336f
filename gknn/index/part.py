"""A run of an index's rows: held on the backend, or brought there block by block."""

from collections.abc import Iterator
from functools import cache
from types import ModuleType

import numpy as np

from gknn import planner
from gknn.backends import Array, move, namespace
from gknn.backends.upload import prepare_copy
from gknn.core.checks import Span, check_distances, check_values
from gknn.core.layout import conform, is_sparse, stored, weighted_slices
from gknn.core.metrics import Metric
from gknn.core.points import Points
from gknn.core.sparse import SparsePoints
from gknn.index.block import Block
from gknn.index.maps import Held
from gknn.screens.base import Job, Resources
from gknn.sharing import snapshot
from gknn.threads import run, shares, slices


def inspect(
    rows: Array, name: str, metric: Metric, resources: Resources, copy_to: Array | None = None
) -> Span:
    """Check `rows` piece by piece and return their span. Copy each piece while it is in cache."""
    if isinstance(rows, np.ndarray) and namespace(copy_to) is not np:  # a GPU checks them sooner
        rows, copy_to = prepare_copy(rows, copy_to)(), None
    on_host = namespace(rows) is np
    room = min(resources.tile_bytes, 1 << 19) if on_host else resources.tile_bytes
    pieces = slices(rows.shape[0], rows.shape[0] * room / max(1, stored(rows).nbytes))
    check_piece = check_distances if metric.is_precomputed else check_values

    def check(piece: slice) -> Span:
        some = rows if len(pieces) == 1 else rows[piece]
        # The check waits for a GPU, so the copy is over before the caller can edit the rows.
        if copy_to is not None:
            with np.errstate(over="ignore"):
                copy_to[piece] = move(some, namespace(copy_to))
        return check_piece(some, name, piece.start, metric.allow_nan)

    def check_run(some: slice) -> Span:  # each thread keeps to pages of its own
        return Span.of(map(check, pieces[some]))

    if len(pieces) == 1:
        return check(pieces[0])
    threads = resources.host_threads if on_host and len(pieces) > 3 else 1
    return Span.of(run(check_run, shares(len(pieces), 16, threads), threads))


def prepare(rows: Array, metric: Metric, on_cpu: bool) -> Array:
    """Return `rows`, where they are, in the layout and dtype that `metric` is applied to."""
    if metric.is_precomputed:
        return rows
    dtype = np.dtype(np.float64) if metric.sparse else stored_dtype(rows.dtype, on_cpu)
    return conform(rows, dtype, metric.sparse)


def points_of(rows: Array, metric: Metric, delicate: bool) -> Points:
    """Return prepared `rows` as points."""
    return (SparsePoints if is_sparse(rows) else Points).of(rows, metric, delicate)


@cache
def stored_dtype(dtype: np.dtype, on_cpu: bool) -> np.dtype:
    """Return the dtype to keep rows in. The CPU's kernels are compiled for just three."""
    choices = (np.uint8, np.float32) if on_cpu else (np.uint8, np.float16, np.float32)
    return np.dtype(next((c for c in choices if np.can_cast(dtype, c)), np.float64))


class Part:
    """Checked rows that nobody else can edit."""

    def __init__(
        self, rows: Array, metric: Metric, algorithm: str, resources: Resources, room: int | None
    ) -> None:
        """Keep `rows`. A memory map, or rows too many for the device, stream in `room` bytes.

        By default, that is the backend's capacity.
        """
        self.metric, self.algorithm, self.delicate = metric, algorithm, False
        self._held = Held(
            conform(rows, np.dtype(np.float64), True).copy() if metric.sparse else rows
        )
        self.is_mapped = self._held.is_mapped
        if algorithm not in planner.HINTS:
            planner.check_algorithm(algorithm, self._sample(resources))

        copy = None
        if metric.sparse:
            # Few enough rows for a query's scores to stay in cache, and its visits in memory.
            most = min(resources.memory / 32, 1 << 22)
            self._cuts = weighted_slices(np.diff(self.rows.indptr) + 128, most)
            self._streams = False
        else:
            xp, most = self._place(resources, room)
            if not self.is_mapped:
                copy = xp.empty(rows.shape, stored_dtype(rows.dtype, resources.backend.xp is np))
            self._cuts = slices(len(self), min(most, 1 << 30))  # screens number rows in 32 bits
            self._streams = most < len(self)
        if metric.is_precomputed:  # the queries hold the distances, so these rows are never read
            self._cuts, self._streams = [slice(len(self))], False
        self.delicate = metric.is_delicate(inspect(rows, "X", metric, resources, copy))
        self._held = self._held if copy is None else Held(copy)
        self._kept: list[Block] | None = None

    def __len__(self) -> int:
        return self._held.shape[0]

    @property
    def rows(self) -> Array:
        return self._held.read()

    def under(self, metric: Metric) -> "Part":
        """Return the same rows under a metric that differs only in its origin."""
        moved = snapshot(self)
        moved.metric, moved._kept = metric, None
        return moved

    def blocks(self, resources: Resources) -> Iterator[Block]:
        """Yield the rows in order. Blocks are kept for next time unless they stream."""
        self._held.read()  # for the blocks that are kept, too
        loaded = (self._load(cut, resources) for cut in self._cuts)
        if self._streams:
            return loaded
        self._kept = self._kept or list(loaded)
        return iter(self._kept)

    @property
    def only_block(self) -> Block | None:
        """The block that has all the rows, if that is loaded and no file can change it."""
        kept = self._kept
        return kept[0] if kept and len(kept) == 1 and not self.is_mapped else None

    def _sample(self, resources: Resources) -> Job:
        """Return a job on the first row, which shows the screens that can serve."""
        return Job(self._load(slice(1), resources).points, 1, 1, False, resources)

    def _place(self, resources: Resources, room: int | None) -> tuple[ModuleType, float]:
        """Return where a copy of dense rows belongs, and how many of them a block can hold."""
        backend, (n, d) = resources.backend, self.rows.shape
        if backend.xp is np and not self.is_mapped:
            return np, n
        job = self._sample(resources)
        dtype, sample = stored_dtype(self.rows.dtype, job.on_cpu), job.points
        built = max(s.row_bytes(sample.n_features) for s in planner.SCREENS if s.serves(job))
        own = d * dtype.itemsize + (8 * sample.n_features if self.metric.embed else 0)
        if not self.is_mapped and n * (own + built) <= backend.capacity():
            return backend.xp, n
        if job.on_cpu and self.rows.dtype == dtype and self.rows.flags.c_contiguous:
            own -= d * dtype.itemsize  # it is read in place
        return np, (room or backend.capacity()) / (built + 32 + (own if job.on_cpu else 2 * own))

    def _load(self, cut: slice, resources: Resources) -> Block:
        backend = resources.backend
        rows = self.rows if cut.stop == len(self) and not cut.start else self.rows[cut]
        rows = backend.put(prepare(rows, self.metric, backend.xp is np))
        return Block(points_of(rows, self.metric, self.delicate), self.algorithm)

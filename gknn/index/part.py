"""A run of an index's rows: held on the backend, or brought there block by block."""

from collections.abc import Iterator

import numpy as np

from gknn import screens
from gknn.backends import Array, move, namespace
from gknn.core.checks import Span, check_values
from gknn.core.metrics import Metric
from gknn.core.points import Points
from gknn.index.block import Block
from gknn.screens.base import Job, Resources
from gknn.threads import run, slices


def inspect(
    rows: Array, name: str, metric: Metric, resources: Resources, copy_to: Array | None = None
) -> Span:
    """Check `rows` piece by piece and return their span. Copy each piece while it is in cache."""
    on_host = namespace(rows) is np
    room = min(resources.tile_bytes, 1 << 19) if on_host else resources.tile_bytes
    pieces = slices(rows.shape[0], room / (rows.shape[1] * rows.dtype.itemsize))

    def check(some: slice) -> list[Span]:
        spans = []
        for piece in pieces[some]:
            spans.append(check_values(rows[piece], name, piece.start, metric.allow_nan))
            if copy_to is not None:
                copy_to[piece] = move(rows[piece], namespace(copy_to))
        return spans

    spans = run(check, slices(len(pieces), 16), resources.threads if on_host else 1)
    return Span.of([span for some in spans for span in some])


def stored_dtype(dtype: np.dtype, on_cpu: bool) -> np.dtype:
    """Return the dtype to keep rows in. The CPU's kernels are compiled for just three."""
    choices = (np.uint8, np.float32) if on_cpu else (np.uint8, np.float16, np.float32)
    return np.dtype(next((c for c in choices if np.can_cast(dtype, c)), np.float64))


class Part:
    """Checked rows that nobody else can edit."""

    def __init__(
        self, rows: Array, metric: Metric, algorithm: str, resources: Resources, room: int
    ) -> None:
        """Keep `rows`. A memory map, or rows too many for the device, stream in `room` bytes."""
        backend = resources.backend
        self.metric, self.algorithm = metric, algorithm
        self.dtype = stored_dtype(rows.dtype, backend.xp is np)
        self.is_mapped = isinstance(rows, np.memmap) and rows.mode == "r"
        self.rows = rows
        sample = Points.of(backend.put(rows[:1].astype(self.dtype)), metric, False)
        job = Job(sample, 1, 1, False, resources)
        screens.check_algorithm(algorithm, job)

        n, d = rows.shape
        built = max(s.row_bytes(sample.n_features) for s in screens.SCREENS if s.serves(job))
        own = d * self.dtype.itemsize + (16 * sample.n_features if metric.embed else 0)
        if self.is_mapped:
            in_place = backend.xp is np and rows.dtype == self.dtype and rows.flags.c_contiguous
            most = room / (built + 32 + (0 if in_place and not metric.embed else 2 * own))
        elif backend.xp is np or n * (own + built) <= backend.capacity():
            self.rows, most = backend.xp.empty((n, d), self.dtype), n
        else:
            self.rows, most = np.empty((n, d), self.dtype), room / (2 * own + built)
        span = inspect(rows, "X", metric, resources, None if self.is_mapped else self.rows)
        self.delicate = metric.is_delicate(span)
        self._cuts = slices(n, min(most, 1 << 30))  # screens number rows in 32 bits
        self._kept: Block | None = None

    def __len__(self) -> int:
        return self.rows.shape[0]

    def blocks(self, resources: Resources) -> Iterator[Block]:
        """Yield the rows in order. Only a block that is the whole part is kept for next time."""
        for cut in self._cuts:
            if self._kept is not None:
                yield self._kept
            elif len(self._cuts) == 1:
                self._kept = self._load(cut, resources)
                yield self._kept
            else:
                yield self._load(cut, resources)

    def _load(self, cut: slice, resources: Resources) -> Block:
        rows = namespace(self.rows).ascontiguousarray(self.rows[cut], self.dtype)
        points = Points.of(resources.backend.put(rows), self.metric, self.delicate)
        return Block(points, self.algorithm)

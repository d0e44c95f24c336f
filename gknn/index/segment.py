"""A run of an index's rows: held on the backend, or brought there block by block."""

from collections.abc import Iterator
from copy import copy
from types import ModuleType

import numpy as np

from gknn import planner
from gknn.backends import Array, Backend, Budget
from gknn.core import formulas
from gknn.core.checks import check_rows
from gknn.core.layout import conform, is_sparse, weighted_slices
from gknn.core.metrics import Metric
from gknn.core.points import Points
from gknn.core.sparse import SparsePoints
from gknn.index.block import Block
from gknn.index.maps import GuardedRows
from gknn.screens.base import Job
from gknn.threads import slices

MOST_BLOCK_ROWS = 1 << 30  # screens hold indices in 32 bits


def prepare(rows: Array, metric: Metric, backend: Backend) -> Array:
    """Return `rows`, where they are, in the layout and dtype that `metric` is applied to."""
    if metric.is_precomputed:
        return rows
    dtype = np.dtype(np.float64) if metric.sparse else backend.stored_dtype(rows.dtype)
    return conform(rows, dtype, metric.sparse)


def points_of(rows: Array, metric: Metric, extreme: bool) -> Points:
    """Return prepared `rows` as points."""
    return (SparsePoints if is_sparse(rows) else Points).of(rows, metric, extreme)


class Segment:
    """Checked rows that nobody else can edit. A memory map, or rows too many for a GPU, stream."""

    def __init__(self, rows: Array, metric: Metric, algorithm: str, budget: Budget) -> None:
        self.metric, self.algorithm, self.backend = metric, algorithm, budget.backend
        kept = conform(rows, np.dtype(np.float64), True).copy() if metric.sparse else rows
        self._rows, self.extreme = GuardedRows(kept), False
        self.is_mapped = self._rows.is_mapped
        if algorithm not in planner.HINTS:
            planner.check_algorithm(algorithm, self._sample_job(budget))

        own = None
        if metric.sparse:
            # Few enough rows for a query's scores to stay in cache, and its visits in memory.
            most = min(budget.fitting(2), 1 << 22)
            self.cuts = weighted_slices(np.diff(self.rows.indptr) + 128, most)
            self.streams = False
        else:
            xp, most = self._place(budget)
            if not self.is_mapped:
                own = xp.empty(rows.shape, budget.backend.stored_dtype(rows.dtype))
            self.cuts = slices(len(self), min(most, MOST_BLOCK_ROWS))
            self.streams = most < len(self)
        if metric.is_precomputed:  # the queries hold the distances, so these rows are never read
            self.cuts, self.streams = [slice(len(self))], False
        sizes = check_rows(rows, "X", metric.allow_nan, metric.is_precomputed, budget, own)
        self.extreme = metric.is_extreme(sizes)
        self._rows = self._rows if own is None else GuardedRows(own)
        self._blocks: list[Block] | None = None

    def __len__(self) -> int:
        return self._rows.shape[0]

    @property
    def rows(self) -> Array:
        return self._rows.read()

    def under(self, metric: Metric, origin_has_moved: bool) -> "Segment":
        """Return the same rows under a metric that differs only in its origin."""
        other = copy(self)
        other.metric, other._blocks = metric, None if origin_has_moved else self._blocks
        return other

    def blocks(self, budget: Budget) -> Iterator[Block]:
        """Yield the rows in order. Blocks are kept for next time unless they stream."""
        self._rows.read()  # which notices a changed file, for the blocks that are kept too
        loaded = (self._load(cut, budget.backend) for cut in self.cuts)
        if self.streams:
            return loaded
        self._blocks = self._blocks or list(loaded)
        return iter(self._blocks)

    def _sample_job(self, budget: Budget) -> Job:
        """Return a job on the first row, which shows the screens that can serve."""
        return Job(self._load(slice(1), budget.backend).points, 1, 1, False, budget)

    def _place(self, budget: Budget) -> tuple[ModuleType, float]:
        """Return where a copy of dense rows belongs, and how many of them a block can hold."""
        backend, (n, d) = budget.backend, self.rows.shape
        if backend.is_host and not self.is_mapped:
            return np, n
        job, dtype = self._sample_job(budget), backend.stored_dtype(self.rows.dtype)
        width = job.points.n_features
        screen_bytes = max(each.row_bytes(width) for each in planner.SCREENS if each.serves(job))
        own_bytes = d * dtype.itemsize + (8 * width if self.metric.embed else 0)
        if not self.is_mapped and n * (own_bytes + screen_bytes) <= backend.capacity():
            return backend.xp, n
        if not backend.is_host or self.metric.formula is formulas.INNER_PRODUCT:
            own_bytes *= 2  # on both sides of the bus, or once more in bands
        if backend.is_host and self.rows.dtype == dtype and self.rows.flags.c_contiguous:
            own_bytes -= d * dtype.itemsize  # the map is read in place
        return np, budget.block_rows(screen_bytes + own_bytes + 32)

    def _load(self, cut: slice, backend: Backend) -> Block:
        rows = self.rows if cut.stop == len(self) and not cut.start else self.rows[cut]
        rows = backend.put(prepare(rows, self.metric, backend))
        return Block(points_of(rows, self.metric, self.extreme), self.algorithm)

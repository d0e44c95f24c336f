"""The rows of an index at one moment, in segments. Adding rows makes new contents."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gknn.backends import Array, Budget, move, namespace, to_host
from gknn.core.covariance import in_pieces
from gknn.core.layout import is_sparse, stack
from gknn.index.block import Block
from gknn.index.segment import Segment, prepare
from gknn.index.shortcuts import Shortcuts


class Contents:
    """They never change, so a search that holds them is safe from another thread's `add`."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments, self.metric = segments, segments[0].metric
        self.backend, self.shortcuts = segments[0].backend, Shortcuts()
        self.on_gpu: Contents | None = None  # a copy, once a search has been worth making one
        self._n_rows = sum(map(len, segments))

    def __len__(self) -> int:
        return self._n_rows

    @property
    def rows(self) -> Array:
        return stack([segment.rows for segment in self.segments])

    @property
    def is_one_lasting_block(self) -> bool:
        """Whether one block has all the rows, and no file can change it."""
        first, *others = self.segments
        return not others and len(first.cuts) == 1 and not first.is_mapped

    def blocks(self, budget: Budget) -> Iterator[Block]:
        for segment in self.segments:
            yield from segment.blocks(budget)

    def as_queries(self) -> tuple[Array, bool]:
        """Return the rows without copying dense ones, and whether any is extreme."""
        pieces = [segment.rows for segment in self.segments]
        rows = stack(pieces) if len(pieces) == 1 or self.metric.sparse else JoinedRows(pieces)
        return rows, any(segment.extreme for segment in self.segments)

    def with_rows(self, rows: Array, budget: Budget) -> "Contents":
        """Return these rows, and then the unchecked `rows`."""
        metric, algorithm = self.metric, self.segments[0].algorithm
        if is_sparse(rows) != metric.sparse:
            rows = prepare(rows, metric, budget.backend)
        segments = [*self.segments, Segment(rows, metric, algorithm, budget)]
        metric.check_coordinates(rows, "X")
        if (before := metric.origin) is not None:
            metric = replace(metric, origin=(after := before.including(in_pieces(rows))))
            has_moved = bool((after.point != before.point).any())
            segments = [segment.under(metric, has_moved) for segment in segments]
        if (count := _count_to_join(segments)) > 1:
            joined = stack([segment.rows for segment in segments[-count:]])
            segments[-count:] = [Segment(joined, metric, algorithm, budget)]
        return Contents(segments)


def _count_to_join(segments: list[Segment]) -> int:
    """Return how many of the last segments to join, so that each is under half the one before.

    There are then few segments, and a row is copied only a logarithmic number of times.
    """
    count = 1
    while count < len(segments) and not any(each.is_mapped for each in segments[-count - 1 :]):
        if len(segments[-count - 1]) > 2 * sum(map(len, segments[-count:])):
            break
        count += 1
    return count


class JoinedRows:
    """Dense arrays, one after another. To everything else it is one array on the host."""

    def __init__(self, pieces: list[Array]) -> None:
        self.pieces = pieces
        self.starts = np.cumsum([0, *map(len, pieces)])
        self.shape = int(self.starts[-1]), pieces[0].shape[1]
        self.dtype = np.result_type(*(piece.dtype for piece in pieces))

    def __getitem__(self, which: slice | np.ndarray) -> np.ndarray:
        """Return a slice of the rows, or those with the given, rising indices."""
        indices = np.arange(*which.indices(self.shape[0])) if isinstance(which, slice) else which
        rows = np.empty((len(indices), self.shape[1]), self.dtype)
        edges = np.searchsorted(indices, self.starts)
        for i in np.flatnonzero(np.diff(edges)):
            piece, some = self.pieces[i], slice(edges[i], edges[i + 1])
            rows[some] = to_host(piece[move(indices[some] - self.starts[i], namespace(piece))])
        return rows

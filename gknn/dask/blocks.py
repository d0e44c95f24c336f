"""Cuts any collection into blocks of rows, and joins blocks of results into the same kind."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from gknn.backends import as_array, to_host
from gknn.core.layout import canonical, is_sparse, values_per_row
from gknn.dask import frames
from gknn.dask.cluster import start
from gknn.threads import slices

BLOCK_SIZE = 1 << 20  # values in a block cut from an array in memory, which travels in the graph


class Blocks:
    """The rows of a Dask array, data frame or series, or of any of those in memory."""

    def __init__(self, data: Any, name: str, result_size: int = 1, optimize: bool = True) -> None:
        self.data, self.is_lazy = data, dask.is_dask_collection(data)
        self.is_frame = self.is_lazy and hasattr(data, "divisions")
        self.columns = list(data.columns) if hasattr(data, "columns") else None
        self.pieces: list[Delayed]
        self.lengths: list[Any]  # NaN where unknown
        if self.is_frame:
            self.pieces = data.to_delayed(optimize_graph=optimize)
            self.lengths = [np.nan] * len(self.pieces)
        elif self.is_lazy:
            self.pieces = whole_rows(data).to_delayed(optimize_graph=optimize).ravel().tolist()
            self.lengths = list(data.chunks[0])
        else:
            rows = canonical(data) if is_sparse(data) else to_host(as_array(data))
            if not rows.ndim or not rows.shape[0]:
                raise ValueError(f"{name} must have rows, but its shape is {rows.shape}.")
            row_size = max(values_per_row(rows) if rows.ndim > 1 else 1, result_size)
            cuts = slices(rows.shape[0], BLOCK_SIZE / row_size)
            self.pieces = [delayed(rows[cut].copy(), traverse=False) for cut in cuts]
            self.lengths = [cut.stop - cut.start for cut in cuts]

    def keep(self) -> None:
        """Hold the blocks in the workers' memory, and wait until they are there."""
        self.pieces = self._start(self.pieces)
        self._count()

    def shuffles(self) -> set[str]:
        """Name the steps behind these rows whose order differs from run to run."""
        names = (key[0] for key in self.pieces[0].dask if isinstance(key, tuple))
        return {name for name in names if name.startswith("diskshuffle")}

    def spans(self) -> list[range]:
        """Return the numbers of each block's rows, counting them if need be."""
        if np.isnan(self.lengths).any():
            self._count()
        starts = np.cumsum([0, *self.lengths]).tolist()
        return list(map(range, starts, starts[1:]))

    def take(self, spans: list[range]) -> list[Delayed]:
        """Return the rows of each of `spans`, none of which is empty, as one array."""
        starts, taken = [span.start for span in self.spans()], []
        for span in spans:
            i, j = bisect_right(starts, span.start) - 1, bisect_left(starts, span.stop)
            used = [self.pieces[each] for each in range(i, j) if self.lengths[each]]
            taken.append(delayed(_cut)(used, span.start - starts[i], span.stop - starts[i]))
        return taken

    def arrays(self, results: list[Delayed], *metas: np.ndarray) -> list[Any]:
        """Start `results`, each a tuple of arrays like `metas` for a counted block; join them."""
        started = self._start(results)
        if not self.is_lazy:
            return [np.concatenate(each) for each in zip(*dask.compute(*started), strict=True)]
        return [
            da.concatenate(
                [
                    da.from_delayed(delayed(getitem)(result, i), (n, *meta.shape[1:]), meta=meta)
                    for result, n in zip(started, self.lengths, strict=True)
                ]
            )
            for i, meta in enumerate(metas)
        ]

    def like_given(self, results: list[Delayed], layout: frames.Layout) -> Any:
        """Do as `arrays` does for results of one array; for a data frame, keep its index."""
        if self.is_frame:
            return frames.beside(self.data, self.pieces, results, layout)
        return self.arrays([delayed(_single)(result) for result in results], layout.empty)[0]

    def _count(self) -> None:
        self.lengths = list(dask.compute(*map(delayed(_length), self.pieces)))

    def _start(self, tasks: list[Delayed]) -> list[Delayed]:
        # Blocks that travel in the graph go one at a time, so that no message is large.
        return start(tasks) if self.is_lazy else [start([task])[0] for task in tasks]


def whole_rows(array: da.Array) -> da.Array:
    """Return `array` with no row split between chunks."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def keep_together(X: Any, y: Any) -> tuple[Blocks, Blocks]:
    """Compute rows and their labels in one run, since Dask may order them otherwise in another.

    Neither is optimised: that would give each its own copy of the steps that they share.
    """
    optimize = not (dask.is_dask_collection(X) and dask.is_dask_collection(y))
    rows, labels = Blocks(X, "X", optimize=optimize), Blocks(y, "y", optimize=optimize)
    if rows.shuffles() != labels.shuffles():
        raise ValueError(
            "X and y do not come from one run of the same shuffle, merge or set_index, so their "
            "rows may be in different orders. Persist the frame first, and take both from that."
        )
    if not optimize:
        started = start(rows.pieces + labels.pieces)
        rows.pieces, labels.pieces = started[: len(rows.pieces)], started[len(rows.pieces) :]
    return rows, labels


@contextmanager
def renumbering(place: Callable[[int], Any]) -> Iterator[None]:
    """Make an error about a row of a block name that row's `place` in the whole."""
    try:
        yield
    except ValueError as error:
        message = re.sub(r"(?<=at row )\d+", lambda row: str(place(int(row[0]))), str(error))
        raise ValueError(message) from None


def _length(block: Any) -> int:
    return block.shape[0]


def _single(result: np.ndarray) -> tuple[np.ndarray]:
    return (result,)


def _cut(blocks: list[Any], first: int, stop: int) -> np.ndarray:
    return np.concatenate([to_host(as_array(block)) for block in blocks])[first:stop]

"""Finds who votes on each query, as (n_queries, width) tables, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gknn.backends import Array, move, namespace, to_host
from gknn.backends.budget import LEAST_BYTES as LEAST_MEMORY
from gknn.core.layout import values_per_row
from gknn.core.topk import Neighbors
from gknn.index import Index
from gknn.index.radius import Pairs
from gknn.threads import slices

CELL_BYTES = 160  # for each neighbour: twice what a vote needs, to leave room for the search


class Voters:
    """The search behind one call of `predict`.

    A row has no vote on itself if `queries` is None, nor on anyone if `has_vote(rows)` denies it.
    """

    def __init__(
        self,
        index: Index,
        queries: Array | None,
        scaled: Callable[[Array], Array] | None,
        has_vote: Callable[[Array], Array] | None,
    ) -> None:
        self.index, self.has_vote, self.is_own = index, has_vote, queries is None
        self.queries = index.data if queries is None else queries
        self.scaled = None if self.is_own else scaled
        self.xp, self.n_queries = index.backend.xp, self.queries.shape[0]
        limit = index.params["memory_limit"]
        self.memory = max(limit or index.backend.working_memory(), LEAST_MEMORY)

    def nearest(self, k: int) -> Iterator[Neighbors]:
        """Yield each query's `k` nearest voters."""
        backend, queries = self.index.backend, self.queries
        batches = slices(self.n_queries, min(self._fitting(k), backend.upload_rows(queries)))
        if self.has_vote is None and not self.is_own:
            pieces = (queries if len(batches) == 1 else queries[batch] for batch in batches)
            for rows in backend.stream(pieces):
                yield Neighbors(*self.index.search(self._scale(rows), k))
        else:
            for batch in batches:
                yield self._skipping(self.xp.arange(batch.start, batch.stop), k, k + self.is_own)

    def within(self, radius: Any) -> Iterator[Neighbors]:
        """Yield each query's voters within `radius`. Unused places are at distance infinity."""
        start, size = 0, max(self._fitting(len(self.index)), 16)
        while start < self.n_queries:
            stop = min(start + size, self.n_queries)
            pairs = self.index.pairs_within(self._take(slice(start, stop)), radius)
            for batch, (distances, rows) in _tables(pairs, self.memory // CELL_BYTES):
                numbers = self.xp.arange(start + batch.start, start + batch.stop)
                yield Neighbors(
                    self.xp.where(self._may_vote(rows, numbers), distances, np.inf), rows
                )
            start, size = (
                stop,
                min(16 * size, self._fitting(len(pairs.indices) / (stop - start) + 1)),
            )

    def _skipping(self, numbers: Array, k: int, width: int) -> Neighbors:
        """Search `width` neighbours of the queries `numbers`, and more if under `k` may vote."""
        xp, n = self.xp, len(self.index)
        result = Neighbors.nothing(len(numbers), k, xp)
        for batch in slices(len(numbers), self._fitting(width)):
            some = numbers[batch]
            found = Neighbors(*self.index.search(self._take(some), width))
            may_vote = self._may_vote(found.indices, some)
            ranks = xp.cumsum(may_vote, axis=1)
            enough = ranks[:, -1] >= k
            chosen = may_vote & (ranks <= k) & enough[:, None]
            done, short = xp.flatnonzero(enough), xp.flatnonzero(~enough)
            result.put(batch.start + done, Neighbors(*(a[chosen].reshape(-1, k) for a in found)))
            if len(short) and width == n:
                raise ValueError(
                    f"Cannot pick n_neighbors = {k} from the {int(ranks[:, -1].min())} training "
                    "rows whose weight is above zero."
                )
            if len(short):
                wider = self._skipping(some[short], k, min(2 * width + 2, n))
                result.put(batch.start + short, wider)
        return result

    def _may_vote(self, rows: Array, numbers: Array) -> Array:
        others = rows != numbers[:, None] if self.is_own else self.xp.ones(rows.shape, bool)
        return others if self.has_vote is None else others & self.has_vote(rows)

    def _take(self, which: slice | Array) -> Array:
        which = which if isinstance(which, slice) else move(which, namespace(self.queries))
        return self._scale(self.index.backend.put(self.queries[which]))

    def _scale(self, rows: Array) -> Array:
        return rows if self.scaled is None else self.scaled(rows)

    def _fitting(self, width: float) -> int:
        """Return how many queries fit in memory with `width` neighbours each."""
        is_copied = self.scaled is not None or self.is_own or self.has_vote is not None
        own_bytes = 32 * values_per_row(self.queries) * is_copied
        return max(1, int(self.memory / (CELL_BYTES * (width + 4) + own_bytes)))


def _tables(pairs: Pairs, cells: float) -> Iterator[tuple[slice, Neighbors]]:
    """Lay runs of queries out as padded tables, halving any run that is large or mostly padding."""
    xp, counts = namespace(pairs.indices), np.diff(to_host(pairs.offsets))
    waiting = [slice(0, len(counts))]
    while waiting:
        batch = waiting.pop()
        m, width = len(counts[batch]), max(1, int(counts[batch].max()))
        if m > 1 and m * width > min(cells, 4 * counts[batch].sum() + (1 << 16)):
            middle = batch.start + m // 2
            waiting += [slice(middle, batch.stop), slice(batch.start, middle)]
            continue
        used = xp.arange(width) < move(counts[batch], xp)[:, None]
        run = slice(int(pairs.offsets[batch.start]), int(pairs.offsets[batch.stop]))
        table = Neighbors(xp.full((m, width), np.inf), xp.zeros((m, width), np.int64))
        table.distances[used], table.indices[used] = pairs.distances[run], pairs.indices[run]
        yield batch, table

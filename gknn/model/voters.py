"""Finds who votes on each query, as (n_queries, width) tables, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gknn.backends import Array, Budget, move, namespace, to_host
from gknn.core.layout import is_sparse, values_per_row
from gknn.core.topk import Neighbors, without_self
from gknn.index.radius import Pairs
from gknn.model.training import Built
from gknn.threads import slices

NEIGHBOR_VALUES = 5  # half of what a vote needs: it may take the block's half of the budget


class Voters:
    """The search behind one prediction.

    A row has no vote on itself if `queries` is None, nor on anyone if `has_vote(indices)` says so.
    """

    def __init__(
        self, built: Built, queries: Array | None, has_vote: Callable[[Array], Array] | None
    ) -> None:
        self.built, self.index, self.has_vote = built, built.index, has_vote
        self.is_own, self.backend = queries is None, built.index.backend
        self.queries = self.index.data if queries is None else queries
        self.is_made_dense = is_sparse(queries) and not self.backend.is_host
        self.budget = Budget(self.backend, 1, self.index.params["memory_limit"])

    def nearest(self, k: int) -> Iterator[Neighbors]:
        """Yield each query's `k` nearest voters."""
        backend, queries = self.backend, self.queries
        batches = slices(queries.shape[0], min(self._batch_size(k), backend.upload_rows(queries)))
        if self.has_vote is None and not self.is_own:
            pieces = (queries if len(batches) == 1 else queries[batch] for batch in batches)
            for rows in backend.stream(map(self._fit_to_upload, pieces)):
                yield Neighbors(*self.index.search(self.built.scaled(rows), k))
        else:
            for batch in batches:
                yield self._nearest_of(backend.xp.arange(batch.start, batch.stop), k, k)

    def within(self, radius: Any) -> Iterator[Neighbors]:
        """Yield each query's voters within `radius`. Unused places are at distance infinity."""
        xp, n_queries = self.backend.xp, self.queries.shape[0]
        start, size = 0, max(self._batch_size(len(self.index)), 16)
        while start < n_queries:
            stop = min(start + size, n_queries)
            pairs = self.index.pairs_within(self._take(slice(start, stop)), radius)
            for batch, (distances, indices) in _tables(pairs, self.budget.fitting(NEIGHBOR_VALUES)):
                if self.is_own:
                    own = xp.arange(start + batch.start, start + batch.stop)
                    distances = xp.where(indices != own[:, None], distances, np.inf)
                if self.has_vote is not None:
                    distances = xp.where(self.has_vote(indices), distances, np.inf)
                yield Neighbors(distances, indices)
            mean_width = len(pairs.indices) / (stop - start) + 1
            start, size = stop, min(16 * size, self._batch_size(mean_width))

    def _nearest_of(self, which: Array, k: int, width: int) -> Neighbors:
        """Search `width` neighbours of the queries `which`, and more if under `k` have a vote."""
        if self.has_vote is None:
            return self._search(which, k)
        xp, most = self.backend.xp, len(self.index) - self.is_own
        result = Neighbors.nothing(len(which), k, xp)
        for batch in slices(len(which), self._batch_size(width)):
            found = self._search(which[batch], width)
            may_vote = self.has_vote(found.indices)
            ranks = xp.cumsum(may_vote, axis=1)
            enough = ranks[:, -1] >= k
            chosen = may_vote & (ranks <= k) & enough[:, None]
            done, short = xp.flatnonzero(enough), xp.flatnonzero(~enough)
            result.put(batch.start + done, Neighbors(*(a[chosen].reshape(-1, k) for a in found)))
            if len(short) and width == most:
                raise ValueError(
                    f"Cannot pick n_neighbors = {k} from the {int(ranks[:, -1].min())} training "
                    "rows whose weight is above zero."
                )
            if len(short):
                wider = self._nearest_of(which[batch][short], k, min(2 * width + 2, most))
                result.put(batch.start + short, wider)
        return result

    def _search(self, which: Array, k: int) -> Neighbors:
        rows = self._take(move(which, namespace(self.queries)))
        found = Neighbors(*self.index.search(rows, k + self.is_own))
        return without_self(found, which, self.budget) if self.is_own else found

    def _take(self, which: slice | Array) -> Array:
        rows = self.backend.put(self._fit_to_upload(self.queries[which]))
        return rows if self.is_own else self.built.scaled(rows)

    def _fit_to_upload(self, rows: Array) -> Array:
        return rows.toarray() if self.is_made_dense else rows

    def _batch_size(self, width: float) -> int:
        """Return how many queries fit in memory with `width` neighbours each."""
        is_copied = self.built.scaling is not None or self.is_own or self.has_vote is not None
        query_values = values_per_row(self.queries) if is_copied else 0
        query_values += self.queries.shape[1] * self.is_made_dense
        return max(1, int(self.budget.fitting(NEIGHBOR_VALUES * (width + 4) + query_values)))


def _tables(pairs: Pairs, most_neighbors: float) -> Iterator[tuple[slice, Neighbors]]:
    """Lay runs of queries out as padded tables, halving any run that is large or mostly padding."""
    xp, counts = namespace(pairs.indices), np.diff(to_host(pairs.offsets))
    waiting = [slice(0, len(counts))]
    while waiting:
        batch = waiting.pop()
        m, width = len(counts[batch]), max(1, int(counts[batch].max()))
        if m > 1 and m * width > min(most_neighbors, 4 * counts[batch].sum() + (1 << 16)):
            middle = batch.start + m // 2
            waiting += [slice(middle, batch.stop), slice(batch.start, middle)]
            continue
        used = xp.arange(width) < move(counts[batch], xp)[:, None]
        run = slice(int(pairs.offsets[batch.start]), int(pairs.offsets[batch.stop]))
        table = Neighbors(xp.full((m, width), np.inf), xp.zeros((m, width), np.int64))
        table.distances[used], table.indices[used] = pairs.distances[run], pairs.indices[run]
        yield batch, table

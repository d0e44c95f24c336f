"""Spreads rows over the workers as shards, and lays out the tasks of a search among them."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
from dask.delayed import Delayed, delayed

from gknn.core import scaling
from gknn.core.checks import check_k
from gknn.core.resolve import resolve
from gknn.dask import cluster, tasks
from gknn.dask.blocks import Blocks

FAN_IN = 8  # results merged by one task

# encode(spans) gives the labels, as codes, of each run of rows, and the number of classes.
Encode = Callable[[list[range]], tuple[list[Any], int]]


class Sharded:
    """One `tasks.Shard` for each block of `X` that has rows. `options` are those of `Index`."""

    def __init__(
        self,
        X: Blocks,
        options: dict[str, Any],
        scale: str | None = None,
        encode: Encode | None = None,
    ) -> None:
        name = options["metric"] if isinstance(options["metric"], str) else None
        if name == "precomputed":
            raise ValueError("Precomputed distances cannot be sharded. Use gknn.Index.")
        blocks, first_row = self._read(X, allow_nan=name == "nan_euclidean")
        labels, self.n_classes = encode(self.spans) if encode else ([0] * len(blocks), 1)
        self.scaling = None if scale is None else scaling.learn(scale, partial(_over, blocks))
        if self.scaling is not None:
            blocks = [delayed(self.scaling.apply)(block) for block in blocks]
            first_row = self.scaling.apply(first_row)
        described = options["metric"], options["p"], options["metric_params"]
        self.metric = resolve(*described, first_row, partial(_over, blocks))

        build = delayed(partial(tasks.Shard, options=options | {"metric": self.metric}))
        shards = []
        for block, span, codes, home in zip(blocks, self.spans, labels, self._homes, strict=True):
            with cluster.on(home):
                shards.append(build(block, span.start, codes, self.n_classes))
        self.shards = cluster.start(shards)
        dask.compute(*map(delayed(len), self.shards))  # so that errors are raised here

    def __len__(self) -> int:
        return self.spans[-1].stop

    def search(self, Q: Any, k: int) -> tuple[Any, Any]:
        """Return the distances and indices of each query's `k` nearest, as the queries came."""
        queries, found = self.nearest(Q, k)
        found = [delayed(tasks.untagged)(each, self.n_classes) for each in found]
        distances, indices = queries.arrays(found, *tasks.nothing(k))
        return distances, indices

    def nearest(self, Q: Any, k: int) -> tuple[Blocks, list[Delayed]]:
        """Return the queries in blocks, and for each a task that finds its neighbours' tags."""
        k, homes = check_k(k, len(self), Q is None), cluster.homes(self.shards)
        if Q is None:
            queries = self._own_rows()
        else:
            queries = Q if isinstance(Q, Blocks) else Blocks(Q, "Q", result_size=k // 4)
        if None not in (queries.columns, self.columns) and queries.columns != self.columns:
            raise ValueError(f"Q has the columns {queries.columns}, but X had {self.columns}.")
        found = []
        for i, (block, span) in enumerate(zip(queries.pieces, queries.spans(), strict=True)):
            first = span.start
            if not span:
                found.append(delayed(tasks.nothing)(k))
            elif Q is None:
                own = delayed(getattr)(self.shards[i], "tags")
                found.append(delayed(tasks.others)(self._search(block, k + 1, first, homes), own))
            else:
                rows = delayed(tasks.read)(block, "Q", first, self.metric.allow_nan, self.width)
                rows = rows if self.scaling is None else delayed(self.scaling.apply)(rows)
                found.append(self._search(rows, k, first, homes))
        return queries, found

    def _read(self, given: Blocks, allow_nan: bool) -> tuple[list[Delayed], Any]:
        """Bring the rows into the workers' memory, checked; return their blocks and the first."""
        given.keep()
        spans, self.columns = given.spans(), given.columns
        used, self.spans = [i for i, span in enumerate(spans) if span], list(filter(None, spans))
        if not used:
            raise ValueError("X is empty: it has no rows.")
        self._homes = cluster.spread([given.pieces[i] for i in used], list(map(len, self.spans)))
        blocks = []
        for i, home in zip(used, self._homes, strict=True):
            with cluster.on(home):
                blocks.append(delayed(tasks.read)(given.pieces[i], "X", spans[i].start, allow_nan))
        blocks = cluster.start(blocks)
        first_row = _over(blocks, itemgetter(slice(1)))[0]
        self.width = first_row.shape[1]
        return blocks, first_row

    def _search(self, queries: Delayed, k: int, first: int, homes: list[str | None]) -> Delayed:
        results = []
        for shard, home in zip(self.shards, homes, strict=True):
            with cluster.on(home):
                key = f"{cluster.SEARCH}-{uuid4().hex}"
                results.append(
                    delayed(tasks.Shard.search)(shard, queries, k, first, dask_key_name=key)
                )
        while len(results) > 1:
            groups = (results[i : i + FAN_IN] for i in range(0, len(results), FAN_IN))
            results = [delayed(tasks.merge_all)(k, *group) for group in groups]
        return results[0]

    def _own_rows(self) -> Blocks:
        rows = map(delayed(tasks.Shard.rows), self.shards)
        shapes = ((len(span), self.width) for span in self.spans)
        return Blocks(
            da.concatenate(list(map(partial(da.from_delayed, dtype=float), rows, shapes))), "Q"
        )


def _over(blocks: list[Delayed], task: Callable[[Any], Any]) -> tuple[Any, ...]:
    return dask.compute(*map(delayed(task), blocks), optimize_graph=False)

"""What the workers do: check rows, hold an index of some, search it, and merge results."""

from functools import reduce
from typing import Any

import numpy as np

from gknn.backends import Array, Budget, to_host
from gknn.core.checks import as_rows, check_rows
from gknn.core.columns import naming_columns
from gknn.core.layout import is_sparse, stored
from gknn.core.topk import Neighbors, merge, without_self
from gknn.dask.blocks import renumbering
from gknn.dask.cluster import whole_worker
from gknn.index import Index


def read(block: Any, name: str, first: int, allow_nan: bool, width: int | None = None) -> Array:
    """Return the block of `name` that starts at row `first`, checked and on the host."""
    with renumbering(first.__add__), naming_columns(block):
        rows = to_host(as_rows(block, name, width))
        check_rows(rows, name, allow_nan)
    return rows


class Shard:
    """An index of consecutive rows, which it reports by their tags.

    A row's tag is its number in the whole, times the number of classes, plus its label. Merging
    carries tags along without looking at them, so labels reach the vote with no second journey.
    """

    def __init__(
        self, rows: Array, first: int, labels: Any, n_classes: int, options: dict[str, Any]
    ) -> None:
        with whole_worker(), renumbering(first.__add__):
            self.index = Index(rows, **options)
        self.tags = np.arange(first, first + len(self.index)) * n_classes + labels

    def __sizeof__(self) -> int:
        """Tell Dask roughly what the rows and a screen over them take."""
        return stored(self.index.data).nbytes * (4 if is_sparse(self.index.data) else 2)

    def __len__(self) -> int:
        return len(self.index)

    def rows(self) -> Array:
        return to_host(self.index.data)

    def search(self, queries: Array, k: int, first: int) -> Neighbors:
        """Return up to `k` neighbours of the queries whose numbers start at `first`."""
        with whole_worker(), renumbering(first.__add__):
            distances, indices = self.index.search(queries, min(k, len(self.index)))
        return Neighbors(distances, self.tags[indices])


def merge_all(k: int, *results: Neighbors) -> Neighbors:
    """Merge the results of shards that follow one another."""
    return reduce(lambda earlier, later: merge(earlier, later, k), results)


def others(found: Neighbors, own: np.ndarray) -> Neighbors:
    """Leave each query's `own` tag out of its result."""
    copy = Neighbors(found.distances.copy(), found.indices.copy())  # a task must not edit its input
    return without_self(copy, own, Budget())


def untagged(found: Neighbors, n_classes: int) -> Neighbors:
    """Turn tags into indices."""
    return Neighbors(found.distances, found.indices // n_classes)


def nothing(k: int) -> Neighbors:
    """Return the result for a block with no queries."""
    return Neighbors.nothing(0, k, np)

"""An index whose rows are sharded over Dask's workers."""

from typing import Any

from gknn.dask.blocks import Blocks
from gknn.dask.sharded import Sharded


class Index:
    """Exact search among the rows of a Dask array or data frame; the answers of `gknn.Index`.

    Each chunk of rows becomes a shard, whose index stays on one worker. A shard that is lost with
    its worker is built again from `X`.

    Parameters
    ----------
    X : Dask array or data frame, or rows in memory
        The rows.
    metric, p, metric_params, algorithm, backend, n_jobs, memory_limit
        As for `gknn.Index`, but each worker applies them for itself: it picks its own backend, and
        has `memory_limit` bytes and at most its own threads to work with.

    Examples
    --------
    >>> import dask.array as da
    >>> Index(da.arange(4, chunks=2).reshape(4, 1)).search([[1.75]], k=2)
    (array([[0.25, 0.75]]), array([[2, 1]]))
    """

    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        p: float = 2,
        backend: str = "auto",
        algorithm: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | None = None,
        *,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        options = {"metric": metric, "p": p, "metric_params": metric_params, "backend": backend}
        options |= {"algorithm": algorithm, "n_jobs": n_jobs, "memory_limit": memory_limit}
        self._sharded = Sharded(Blocks(X, "X"), options)
        self.metric, self.n_features = self._sharded.metric, self._sharded.width

    def __len__(self) -> int:
        return len(self._sharded)

    def __repr__(self) -> str:
        shape = f"{len(self)} rows, {self.n_features} features"
        return f"<Index of {shape}, {self.metric.name}, in {len(self._sharded.shards)} shards>"

    def search(self, Q: Any, k: int) -> tuple[Any, Any]:
        """Return the (n_queries, k) distances and indices of each query's `k` nearest.

        For Dask queries they are Dask arrays, which the cluster starts to compute at once. So they
        are with `Q=None`, where each row is a query and is left out of its own result.
        """
        return self._sharded.search(Q, k)

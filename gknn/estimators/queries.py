"""The two ways to ask for neighbours: the k nearest, and all within a radius."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from gknn.backends import Array, namespace, to_host
from gknn.core.checks import check_count
from gknn.core.topk import Neighbors
from gknn.estimators.base import NeighborsBase
from gknn.estimators.inputs import is_number
from gknn.index.radius import Pairs, split
from gknn.sharing import reads


class KNeighborsMixin(NeighborsBase):
    """Finds the `n_neighbors` nearest rows."""

    n_neighbors: Any

    @reads
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the (n_queries, k) distances and rows of the nearest, or the rows alone.

        With `X=None` each training row is a query, and is left out of its own result.
        """
        distances, rows = (self._deliver(table, X) for table in self._nearest(X, n_neighbors))
        return (distances, rows) if return_distance else rows

    @reads
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a SciPy CSR matrix of ones or distances, nearest first."""
        check_mode(mode)
        return self._k_graph(self._nearest(X, n_neighbors), mode)

    def _graph_with_self(self, k: int, mode: str) -> Any:
        """Return the graph of the training rows, each of which comes before its own copies."""
        check_mode(mode)
        found = self._index.search(self._index.data, self._count(k))
        distances, rows = map(to_host, found)
        own = rows == np.arange(len(rows))[:, None]
        own[:, -1] |= ~own.any(axis=1)  # pushed out by earlier copies
        moved = np.flatnonzero((distances[:, 0] == 0) & (distances[own] == 0))
        rows[moved, 1:] = rows[moved][~own[moved]].reshape(len(moved), k - 1)
        rows[moved, 0] = moved
        return self._k_graph(Neighbors(distances, rows), mode)

    def _k_graph(self, found: Neighbors, mode: str) -> Any:
        m, k = found.indices.shape
        pairs = Pairs(found.distances.ravel(), found.indices.ravel(), np.arange(m + 1) * k)
        return _graph(pairs, self.n_samples_fit_, mode)

    def _nearest(self, X: Any, k: int | None) -> Neighbors:
        queries = self._read_queries(X)
        k = self._count(k, X is None)
        with self._index.backend.active():
            return Neighbors(*self._index.search(self._scaled(queries), k))

    def _count(self, k: int | None = None, without_self: bool = False) -> int:
        """Return the number of neighbours to find, if there are that many."""
        k, n = check_count(self._k if k is None else k, "n_neighbors"), self.n_samples_fit_
        if k > n - without_self:
            raise ValueError(
                f"Expected n_neighbors {'<' if without_self else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n}. Cannot pick k = {k} neighbours from "
                f"n = {n - without_self} {'other ' * without_self}training rows."
            )
        return k

    @property
    def _k(self) -> Any:
        return self.n_neighbors

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_k()

    def _check_k(self) -> None:
        if self.n_neighbors is not None:
            check_count(self.n_neighbors, "n_neighbors")


class RadiusNeighborsMixin(NeighborsBase):
    """Finds the rows within `radius`, boundary included."""

    radius: Any

    @reads
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return the distances and rows within `radius`, or the rows alone, one array per query.

        They are in order of row or, with `sort_results`, of distance. `radius` may be one per
        query. With `X=None` each training row is a query, and is left out of its own result.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, offsets = self._within(X, radius, sort_results)
        rows = split(self._deliver(rows, X), offsets)
        return (split(self._deliver(distances, X), offsets), rows) if return_distance else rows

    @reads
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a SciPy CSR matrix of ones or distances."""
        check_mode(mode)
        return _graph(self._within(X, radius, sort_results), self.n_samples_fit_, mode)

    def _radius_graph_with_self(self, radius: float, mode: str) -> Any:
        check_mode(mode)
        return _graph(self._pairs(self._index.data, radius, False), self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: Any, by_distance: bool) -> Pairs:
        queries = self._read_queries(X)
        with self._index.backend.active():
            return self._pairs(self._scaled(queries), radius, by_distance)

    def _pairs(self, queries: Array | None, radius: Any, by_distance: bool) -> Pairs:
        pairs = self._index.pairs_within(queries, self.radius if radius is None else radius)
        with self._index.backend.active():
            return pairs if by_distance else _by_row(pairs, self.n_samples_fit_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        least = -np.inf if self._metric_is("inner_product") else 0
        if self.radius is not None and not (is_number(self.radius) and self.radius >= least):
            raise ValueError(f"radius must be a number of {least} or more, not {self.radius!r}.")


def check_mode(mode: Any) -> None:
    """Refuse an unknown kind of graph."""
    if not isinstance(mode, str) or mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )


def _by_row(pairs: Pairs, n_rows: int) -> Pairs:
    xp = namespace(pairs.indices)
    if xp is np:  # SciPy sorts each query's few rows, which is faster than one sort of them all
        graph = csr_array(tuple(pairs), shape=(len(pairs.offsets) - 1, n_rows))
        graph.sort_indices()
        return Pairs(graph.data, graph.indices.astype(np.int64, copy=False), pairs.offsets)
    owners = xp.searchsorted(pairs.offsets, xp.arange(len(pairs.indices)), side="right")
    order = xp.argsort(owners * n_rows + pairs.indices, kind="stable")
    return Pairs(pairs.distances[order], pairs.indices[order], pairs.offsets)


def _graph(pairs: Pairs, n_rows: int, mode: str) -> Any:
    distances, rows, offsets = map(to_host, pairs)
    values = distances if mode == "distance" else np.ones(len(rows))
    graph = csr_matrix((values, rows, offsets), shape=(len(offsets) - 1, n_rows))
    return csr_array(graph) if get_config().get("sparse_interface") == "sparray" else graph

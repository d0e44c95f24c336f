"""The two ways to ask for neighbours: the k nearest, and all within a radius."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from gknn.backends import backend_of, namespace, on_host, to_host
from gknn.core.columns import naming_columns
from gknn.core.topk import Neighbors
from gknn.estimators.base import NeighborsBase
from gknn.index.radius import Pairs, split
from gknn.model.model import Model


class KNeighborsMixin(NeighborsBase):
    """Finds the `n_neighbors` nearest rows."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the (n_queries, k) distances and indices of the nearest, or the indices alone.

        With `X=None` each training row is a query, and is left out of its own result.
        """
        found = self._nearest(self._fitted(), X, n_neighbors)
        distances, indices = (self._deliver(table, X) for table in found)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a SciPy CSR matrix of ones or distances, nearest first."""
        check_mode(mode)
        model = self._fitted()
        return as_graph(self._nearest(model, X, n_neighbors), model.training.shape[0], mode)

    def _nearest(self, model: Model, X: Any, k: int | None) -> Neighbors:
        with naming_columns(X):
            queries = None if X is None else self._read(X)
            return model.nearest(queries, self._rule().n_neighbors if k is None else k)


class RadiusNeighborsMixin(NeighborsBase):
    """Finds the rows within `radius`, boundary included."""

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return the distances and indices within `radius`, or the indices, one array per query.

        They are in order of index or, with `sort_results`, of distance. `radius` may be one per
        query. With `X=None` each training row is a query, and is left out of its own result.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, indices, offsets = self._within(self._fitted(), X, radius, sort_results)
        indices = split(self._deliver(indices, X), offsets)
        if not return_distance:
            return indices
        return split(self._deliver(distances, X), offsets), indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a SciPy CSR matrix of ones or distances."""
        check_mode(mode)
        model = self._fitted()
        return as_graph(self._within(model, X, radius, sort_results), model.training.shape[0], mode)

    def _within(self, model: Model, X: Any, radius: Any, by_distance: bool) -> Pairs:
        index = model.training.built.index
        radius = self._rule().radius if radius is None else radius
        with naming_columns(X):
            pairs = index.pairs_within(None if X is None else model.scaled(self._read(X)), radius)
        return pairs if by_distance else by_index(pairs, len(index))


def check_mode(mode: Any) -> None:
    """Refuse an unknown kind of graph."""
    if not isinstance(mode, str) or mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )


def by_index(pairs: Pairs, n_rows: int) -> Pairs:
    """Put each query's neighbours in order of row number."""
    if on_host(pairs.indices):  # SciPy sorts query by query, which is faster than one sort
        graph = csr_array(tuple(pairs), shape=(len(pairs.offsets) - 1, n_rows))
        graph.sort_indices()
        return Pairs(graph.data, graph.indices.astype(np.int64, copy=False), pairs.offsets)
    xp = namespace(pairs.indices)
    with backend_of(pairs.indices).active():
        owners = xp.searchsorted(pairs.offsets, xp.arange(len(pairs.indices)), side="right")
        order = xp.argsort(owners * n_rows + pairs.indices, kind="stable")
        return Pairs(pairs.distances[order], pairs.indices[order], pairs.offsets)


def as_graph(neighbors: Neighbors | Pairs, n_rows: int, mode: str) -> Any:
    """Return a SciPy CSR matrix of the distances, or of ones, in the order given."""
    if isinstance(neighbors, Neighbors):
        offsets = np.arange(len(neighbors.indices) + 1) * neighbors.k
        neighbors = Pairs(neighbors.distances.ravel(), neighbors.indices.ravel(), offsets)
    distances, indices, offsets = map(to_host, neighbors)
    values = distances if mode == "distance" else np.ones(len(indices))
    graph = csr_matrix((values, indices, offsets), shape=(len(offsets) - 1, n_rows))
    return csr_array(graph) if get_config().get("sparse_interface") == "sparray" else graph

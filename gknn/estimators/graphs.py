"""Neighbours without targets: the plain estimator, the transformers and the graph functions."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gknn.backends import Budget, to_host
from gknn.core.topk import Neighbors, without_self
from gknn.estimators.base import NeighborsBase
from gknn.estimators.queries import (
    KNeighborsMixin,
    RadiusNeighborsMixin,
    as_graph,
    by_index,
    check_mode,
)
from gknn.model.model import Model
from gknn.model.settings import same


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Finds the `n_neighbors` nearest rows, or all within `radius`.

    Every neighbours estimator has the attributes, and the parameters from `metric` on.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds.
    radius : float, default=1.0
        How far `radius_neighbors` reaches, boundary included.
    metric, p, metric_params, algorithm, backend, n_jobs, memory_limit
        As for `Index`. scikit-learn's names for `algorithm` leave the choice to gknn.
    scale : {None, "minmax", "zscore", "sigmoid"}, default=None
        The method of a `Scaler` that is learned in `fit` and applied to every query.
    leaf_size : int, default=30
        Accepted for scikit-learn's sake; it has no effect.

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
        The shape of the training rows.
    feature_names_in_ : ndarray of str
        Their column names, if they had any that are text.
    effective_metric_, effective_metric_params_
        The metric in use and its parameters, such as "euclidean" for "minkowski" with `p=2`.
    scaler_ : Scaler or None
        What `scale` has learned.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [9]]).kneighbors([[2]])
    (array([[1., 2.]]), array([[1, 0]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        backend: str = "auto",
        memory_limit: int | None = None,
    ) -> None:
        self._keep(locals())


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """Turns queries into a graph of their neighbours: a SciPy CSR matrix, nearest first."""

    mode: str

    @property
    def _n_features_out(self) -> int:  # which `get_feature_names_out` asks for
        return self.n_samples_fit_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_mode(self.mode)


class KNeighborsTransformer(Transformer, KNeighborsMixin):
    """Turns queries into a graph of their `n_neighbors` nearest rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones. With distances it holds one more neighbour,
        since a training row is its own nearest.
    n_neighbors, metric, scale, ...
        As for `NearestNeighbors`, whose attributes it has too.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [3], [9]]).transform([[2]]).toarray()
    array([[2., 1., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        backend: str = "auto",
        memory_limit: int | None = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Any) -> Any:
        """Return the (n_queries, n_samples_fit_) graph."""
        return self.kneighbors_graph(X, self._width(), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Return the graph of the rows `X`. Each lists itself first, even among duplicates."""
        return _graph_with_self(self.fit(X)._fitted(), self._width(), self.mode)

    def _width(self) -> int:
        return self._fitted().check_k(self._rule().n_neighbors) + (self.mode == "distance")


class RadiusNeighborsTransformer(Transformer, RadiusNeighborsMixin):
    """Turns queries into a graph of the rows within `radius`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    radius, metric, scale, ...
        As for `NearestNeighbors`, whose attributes it has too.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [3], [9]]).transform([[2]]).toarray()
    array([[2., 1., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        backend: str = "auto",
        memory_limit: int | None = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Any) -> Any:
        """Return the (n_queries, n_samples_fit_) graph."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **search: Any,
) -> Any:
    """Return the CSR graph from each row of `X` to its `n_neighbors` nearest.

    Parameters
    ----------
    X : array of shape (n_rows, n_features), or a fitted estimator
        The rows.
    mode : {"connectivity", "distance"}
        Whether the graph holds ones or distances.
    include_self : bool or "auto"
        Whether a row is its own first neighbour. "auto" means so in "connectivity" mode only.
    n_neighbors, **search
        As for `NearestNeighbors`.

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [9]], 1).indices.tolist()
    [1, 0, 1]
    """
    estimator = _fitted(X, KNeighborsMixin, search)
    if _includes_self(include_self, mode):
        k = estimator._rule().n_neighbors if n_neighbors is None else n_neighbors
        return _graph_with_self(estimator._fitted(), k, mode)
    return estimator.kneighbors_graph(None, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **search: Any,
) -> Any:
    """Return the CSR graph from each row of `X` to all within `radius`.

    Parameters
    ----------
    X, mode, include_self
        As for `kneighbors_graph`.
    radius, **search
        As for `NearestNeighbors`.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [3], [9]], 3).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    estimator = _fitted(X, RadiusNeighborsMixin, search)
    if not _includes_self(include_self, mode):
        return estimator.radius_neighbors_graph(None, radius, mode)
    check_mode(mode)
    index = estimator._fitted().training.built.index
    pairs = index.pairs_within(index.data, estimator.radius if radius is None else radius)
    return as_graph(by_index(pairs, len(index)), len(index), mode)


def _graph_with_self(model: Model, k: int, mode: str) -> Any:
    """Return the graph of the training rows, each of which comes before its own copies."""
    check_mode(mode)
    index = model.training.built.index
    found = Neighbors(*map(to_host, index.search(index.data, model.check_k(k))))
    is_copy, is_own = found.distances == 0, found.indices == np.arange(len(index))[:, None]
    # If every neighbour is a copy, they may have pushed the row itself out.
    moved = np.flatnonzero(is_copy[:, 0] & (is_copy[:, -1] | (is_copy & is_own).any(axis=1)))
    if k > 1 and len(moved):
        found.indices[moved, 1:] = without_self(found.pick(moved), moved, Budget()).indices
    found.indices[moved, 0] = moved
    return as_graph(found, len(index), mode)


def _fitted(X: Any, kind: type[NeighborsBase], search: dict[str, Any]) -> Any:
    asked = NearestNeighbors(**search)
    if not isinstance(X, kind):
        return asked.fit(X)
    X._fitted()
    for name, value in search.items():
        if name in ("metric", "p", "metric_params", "scale") and not same(value, getattr(X, name)):
            raise ValueError(f"Got {value} for {name}, but the estimator has {getattr(X, name)}.")
    return X


def _includes_self(include_self: Any, mode: str) -> bool:
    if include_self not in (True, False, "auto"):
        raise ValueError(f'include_self must be True, False or "auto", not {include_self!r}.')
    return mode == "connectivity" if include_self == "auto" else bool(include_self)

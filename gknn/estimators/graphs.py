"""Neighbours without targets: the plain estimator, the transformers and the graph functions."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gknn.estimators.base import NeighborsBase
from gknn.estimators.queries import KNeighborsMixin, RadiusNeighborsMixin, check_mode
from gknn.estimators.state import same


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Finds the `n_neighbors` nearest rows, or all within `radius`.

    The other parameters are those of `KNeighborsClassifier`.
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
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_mode(self.mode)


class KNeighborsTransformer(Transformer, KNeighborsMixin):
    """Turns queries into a graph of their `n_neighbors` nearest rows.

    In "distance" `mode` it holds one more, since a training row is its own nearest; in
    "connectivity" mode it holds ones. The other parameters are those of `KNeighborsClassifier`.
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
        return self.fit(X)._graph_with_self(self._width(), self.mode)

    def _width(self) -> int:
        self._check_fitted()
        return self._count() + (self.mode == "distance")


class RadiusNeighborsTransformer(Transformer, RadiusNeighborsMixin):
    """Turns queries into a graph of the rows within `radius`: of distances, or of ones.

    The other parameters are those of `KNeighborsClassifier`.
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

    `X` may be a fitted estimator. `search` holds parameters of `NearestNeighbors`, such as
    `metric`. `include_self="auto"` means true in "connectivity" mode only.
    """
    model = _fitted(X, KNeighborsMixin, search)
    if _includes_self(include_self, mode):
        return model._graph_with_self(model._count(n_neighbors), mode)
    return model.kneighbors_graph(None, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **search: Any,
) -> Any:
    """Return the CSR graph from each row of `X` to all within `radius`; see `kneighbors_graph`."""
    model = _fitted(X, RadiusNeighborsMixin, search)
    if _includes_self(include_self, mode):
        return model._radius_graph_with_self(radius, mode)
    return model.radius_neighbors_graph(None, radius, mode)


def _fitted(X: Any, kind: type[NeighborsBase], search: dict[str, Any]) -> Any:
    asked = NearestNeighbors(**search)
    if not isinstance(X, kind):
        return asked.fit(X)
    X._check_fitted()
    for name, value in search.items():
        if name in ("metric", "p", "metric_params", "scale") and not same(value, getattr(X, name)):
            raise ValueError(f"Got {value} for {name}, but the estimator has {getattr(X, name)}.")
    return X


def _includes_self(include_self: Any, mode: str) -> bool:
    if include_self not in (True, False, "auto"):
        raise ValueError(f'include_self must be True, False or "auto", not {include_self!r}.')
    return mode == "connectivity" if include_self == "auto" else bool(include_self)

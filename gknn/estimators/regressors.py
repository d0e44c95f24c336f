"""The regressors."""

from typing import Any, NamedTuple, Self, Unpack

from sklearn.base import RegressorMixin

from gknn.backends import Array, as_array, to_host
from gknn.core.columns import naming_columns
from gknn.core.vote import Weighting
from gknn.estimators.base import FitParams, Predictor
from gknn.estimators.queries import KNeighborsMixin, RadiusNeighborsMixin
from gknn.model.inputs import read_targets, read_weights
from gknn.model.regression import Regression


class Estimate(NamedTuple):
    """All that one search says about each query."""

    values: Array  # as from `predict`
    distances: Array  # (n_queries, k), to the rows that voted
    rows: Array  # their indices


class Regressor(RegressorMixin, Predictor):
    """Averages targets, for one output or several."""

    _task = Regression

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, **params: Unpack[FitParams]
    ) -> Self:
        """Add rows to those so far."""
        return self._learn(X, y, **params)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the outputs."""
        from sklearn.metrics import r2_score  # slow to import

        predicted = to_host(as_array(self.predict(X)))
        weights = read_weights(sample_weight, len(predicted))
        return float(r2_score(read_targets(y, len(predicted)), predicted, sample_weight=weights))


class KNeighborsRegressor(Regressor, KNeighborsMixin):
    """Gives each query the weighted mean target of its `n_neighbors` nearest rows.

    Parameters
    ----------
    n_neighbors, weights, temperature
        As for `KNeighborsClassifier`.
    metric, scale, ...
        As for `NearestNeighbors`, whose attributes it has too.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        temperature: float = 1.0,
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

    def vote(self, X: Any) -> Estimate:
        """Return the `values` of the queries `X`, and their voters' `distances` and `rows`."""
        model, rule = self._fitted(), self._rule()
        with naming_columns(X):
            found = model.voters(self._queries(X), rule)
        return Estimate(*(self._deliver(each, X) for each in (model.predict(found, rule), *found)))


class RadiusNeighborsRegressor(Regressor, RadiusNeighborsMixin):
    """Gives each query the weighted mean target within `radius`; NaN, and a warning, if none.

    Parameters
    ----------
    radius, weights, temperature
        As for `RadiusNeighborsClassifier`.
    metric, scale, ...
        As for `NearestNeighbors`, whose attributes it has too.

    Examples
    --------
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4], [8]])
    array([15., 90.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        temperature: float = 1.0,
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

"""The regressors."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin

from gknn.backends import Array, as_array, to_host
from gknn.core import vote
from gknn.core.topk import Neighbors
from gknn.core.vote import Weighting
from gknn.estimators.inputs import read_numbers, read_targets, read_weights
from gknn.estimators.predictors import KPredictor, Predictor, RadiusPredictor, side_by_side
from gknn.estimators.state import State
from gknn.estimators.targets import Column
from gknn.estimators.training import Settings
from gknn.sharing import reads


class Estimate(NamedTuple):
    """All that one search says about each query."""

    values: Array  # as from `predict`
    distances: Array  # (n_queries, k), to the rows that voted
    rows: Array


class Regressor(RegressorMixin, Predictor):
    """Averages targets, for one output or several."""

    _held = (*Predictor._held, "_is_2d")
    _outputs: list[Column]

    @reads
    def predict(self, X: Any) -> Array:
        """Return each query's value. With `X=None`, each training row's, from the others."""
        return self._average(lambda: self._tables(X), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the outputs."""
        from sklearn.metrics import r2_score

        predicted = to_host(as_array(self.predict(X)))
        weights = read_weights(sample_weight, len(predicted))
        return float(r2_score(read_targets(y, len(predicted)), predicted, sample_weight=weights))

    def _average(self, tables: Callable[[], Iterable[Neighbors]], X: Any) -> Array:
        n_unanswered = 0

        def count(found: Neighbors) -> Iterator[Array]:
            nonlocal n_unanswered
            weights = self._weigh(found)
            silent = self._unanswered(weights)
            n_unanswered += 0 if silent is None else int(silent.sum())
            for targets in self._outputs:
                means = vote.average(targets[found.indices], weights)
                if silent is not None:
                    means[silent] = np.nan
                yield means

        columns = self._gather(tables, count)
        if n_unanswered:
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                f"Their number is {n_unanswered}.",
                stacklevel=4,
            )
        with self._index.backend.active():
            return self._deliver(side_by_side(columns, self._is_2d), X)

    def _add_targets(self, y: np.ndarray, classes: Any, is_first: bool) -> None:
        columns = read_numbers(y, "y").reshape(len(y), -1).T
        if is_first:
            self._outputs, self._is_2d = list(map(Column, columns)), y.ndim == 2
        else:
            self._check_outputs(len(columns))
            self._outputs = list(map(Column.extended, self._outputs, columns))

    def _export(self) -> State:
        targets = side_by_side([column.values for column in self._outputs], self._is_2d)
        return super()._export() | {"targets": targets}

    def _load(self, state: Mapping[str, np.ndarray], settings: Settings) -> None:
        super()._load(state, settings)
        self._add_targets(read_targets(state["targets"], self.n_samples_fit_), None, is_first=True)


class KNeighborsRegressor(Regressor, KPredictor):
    """Gives each query the weighted mean target of its `n_neighbors` nearest rows.

    The parameters are those of `KNeighborsClassifier`.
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

    @reads
    def vote(self, X: Any) -> Estimate:
        """Return the values and the neighbours of the queries `X`, from one search."""
        found = self._search(X)
        values = self._average(lambda: self._batches(found), X)
        return Estimate(values, *(self._deliver(table, X) for table in found))


class RadiusNeighborsRegressor(Regressor, RadiusPredictor):
    """Gives each query the weighted mean target within `radius`; NaN, and a warning, if none.

    The other parameters are those of `KNeighborsClassifier`.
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

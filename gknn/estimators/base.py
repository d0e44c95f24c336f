"""What every neighbours estimator does: hold a model, and replace it when rows are added."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from gknn.backends import Array, kind_of, like
from gknn.core.checks import as_rows, check_count
from gknn.core.columns import naming_columns
from gknn.core.layout import is_sparse
from gknn.core.resolve import resolve
from gknn.estimators import attributes
from gknn.estimators.scaler import Scaler
from gknn.index import Plan
from gknn.model.classification import Classification
from gknn.model.inputs import is_number, read_targets
from gknn.model.model import Model, Queries, Task
from gknn.model.settings import Rule, Settings
from gknn.model.state import State
from gknn.planner import portable
from gknn.threads import lock_of

DENSE_ONLY = ("correlation", "haversine", "mahalanobis", "nan_euclidean", "seuclidean")
COLUMN_VECTOR = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."


class FitParams(TypedDict, total=False):
    """Keywords of `fit`. docs/estimators.md says why the signature must not name them."""

    sample_weight: Any


class NeighborsBase(MultiOutputMixin, BaseEstimator):
    """A method reads `_model` once, and so sees it before another thread's change or after."""

    leaf_size: int
    metric: Any
    metric_params: dict[str, Any] | None
    p: float | None
    scale: str | None
    _task: ClassVar[Task] = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows `X`."""
        return self._learn(X, y, anew=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows `X` to those so far."""
        return self._learn(X, y)

    @property
    def scaler_(self) -> Scaler | None:
        """What `scale` has learned from all the training rows."""
        learned = self._fitted().training.built.scaling
        return learned and Scaler(learned.method).restore_state(learned.arrays())

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with any that it has learned from the training rows."""
        training = self._fitted().training
        return training.settings.metric_params | training.built.index.metric.params

    def plan(self, n_queries: int, k: int) -> Plan:
        """Say which `backend` and `screen` a search of this size would use."""
        return self._fitted().training.built.index.plan(n_queries, k)

    def export_state(self) -> State:
        """Return all that `fit` has learned, as named NumPy arrays. Do not edit them.

        None has dtype object, unless the labels are objects other than strings, ints or floats.
        A parameter that has changed since `fit`, so that a restored copy would answer otherwise,
        raises `ValueError`.
        """
        model = self._fitted()
        model.training.settings.check_unchanged(vars(self))
        return model.arrays() | attributes.export_columns(self)

    def restore_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Become fitted, from what an estimator with the same parameters has exported.

        A read-only memory map under "rows" is used in place.
        """
        attributes.forget(self)
        self._check_parameters()
        model = Model.from_arrays(state, vars(self), self._task)
        attributes.restore_columns(self, state)
        self._hold(model)
        return self

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of an `__init__` as parameters."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _learn(
        self, X: Any, y: Any, classes: Any = None, anew: bool = False, **params: Any
    ) -> Self:
        with lock_of(self), naming_columns(X):
            if anew:
                attributes.forget(self)
            self._check_parameters()
            X = self._unwrapped(X)
            if self._task is Classification and (y := read_targets(y, None)).shape[1:] == (1,):
                warnings.warn(COLUMN_VECTOR, DataConversionWarning, stacklevel=3)
            if self.__sklearn_is_fitted__():
                model: Model = self._model.with_rows(self._read(X), y, classes, **params)
            else:
                rows, settings = self._as_rows(X), Settings.of(vars(self))
                model = Model.fit(settings, rows, self._task, y, classes, **params)
                model = replace(model, kind=kind_of(X))
                attributes.note_columns(self, X)
            self._hold(model)
        return self

    def _hold(self, model: Model) -> None:
        """Set the fitted attributes, and last the model that answers."""
        self.n_samples_fit_, self.n_features_in_ = model.training.shape
        self.effective_metric_ = model.training.settings.metric
        self._model = model

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _check_parameters(self) -> None:
        """Refuse bad parameters now, though a query would be the first to use them."""
        check_count(self.leaf_size, "leaf_size")
        rule, least = self._rule(), -np.inf if self._metric_is("inner_product") else 0
        if rule.n_neighbors is not None:
            check_count(rule.n_neighbors, "n_neighbors")
        if rule.radius is not None and not (is_number(rule.radius) and rule.radius >= least):
            raise ValueError(f"radius must be a number of {least} or more, not {rule.radius!r}.")
        if isinstance(self.metric_params, dict) and "p" in self.metric_params and self.p:
            message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
            warnings.warn(message, SyntaxWarning, stacklevel=2)

    def _rule(self) -> Rule:
        """Return the rule that the parameters give now. They may be set anew after `fit`."""
        return Rule.of(vars(self))

    def _as_rows(self, X: Any) -> Array:
        if is_sparse(X) and self._metric_is("precomputed") and X.format in ("bsr", "dia", "dok"):
            raise TypeError(
                f"A graph in {X.format!r} format is not supported due to its handling of explicit "
                "zeros. Use CSR."
            )
        return as_rows(X, "X")

    def _read(self, X: Any) -> Array:
        """View `X` as rows with the columns of the training rows."""
        rows = self._as_rows(X)
        attributes.check_columns(self, X, rows)
        return rows

    def _queries(self, X: Any) -> Queries:
        """Return what the model is to vote on."""
        return None if X is None else self._read(X)

    def _unwrapped(self, X: Any) -> Any:
        """Return `X`, or its rows if it is a fitted estimator or one of scikit-learn's trees."""
        if isinstance(X, NeighborsBase):
            built = X._fitted().training.built
            if built.scaling is not None:
                raise ValueError("X is an estimator that has scaled its rows. Pass the rows.")
            rows, metric = built.index.data, built.index.metric
        elif hasattr(X, "query_radius"):
            rows = np.asarray(X.data)
            metric = next(part for part in X.__getstate__() if hasattr(part, "pairwise"))
        else:
            return X
        theirs = resolve(metric, 2, None, rows)
        mine = resolve(self.metric, self.p or 2, self.metric_params, rows)
        if (theirs.name, theirs.p) != (mine.name, mine.p):
            raise ValueError(f"X was built for the metric {theirs.name}. Set metric to the same.")
        return rows

    def _deliver(self, result: Array, X: Any) -> Any:
        """Return `result` as the kind of array that the queries `X` are. Text stays on the host."""
        return like(result, self._model.kind if X is None else X)

    def _metric_is(self, name: str) -> bool:
        return isinstance(self.metric, str) and self.metric == name

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        def restore(state: State, parameters: dict[str, Any]) -> Model:
            return Model.from_arrays(state, portable(parameters), self._task)

        super().__setstate__(attributes.upgraded(pickled, restore))
        if self.__sklearn_is_fitted__():  # another thread may have added rows while it was pickled
            self._hold(self._model)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale is None and not any(map(self._metric_is, DENSE_ONLY))
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric_is("precomputed")
        tags.input_tags.allow_nan = self._metric_is("nan_euclidean")
        return tags


class Predictor(NeighborsBase):
    """What classifiers and regressors share."""

    __metadata_request__fit: ClassVar = {"sample_weight": None}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": None}

    def fit(self, X: Any, y: Any, **params: Unpack[FitParams]) -> Self:  # type: ignore[override]
        """Index the rows `X`, whose targets are `y`. A `sample_weight` multiplies a row's vote."""
        return self._learn(X, y, anew=True, **params)

    def predict(self, X: Any) -> Array:
        """Return each query's target. With `X=None`, each training row's, from the others."""
        with naming_columns(X):
            return self._deliver(self._fitted().predict(self._queries(X), self._rule()), X)

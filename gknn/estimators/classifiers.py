"""The classifiers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self, Unpack

import numpy as np
from sklearn.base import ClassifierMixin

from gknn.backends import Array, as_array, backend_of, to_host
from gknn.core.columns import naming_columns
from gknn.core.vote import Weighting
from gknn.estimators.base import FitParams, Predictor
from gknn.estimators.queries import KNeighborsMixin, RadiusNeighborsMixin
from gknn.model.classification import Classification
from gknn.model.inputs import read_weights
from gknn.model.model import Model, Queries
from gknn.model.settings import Rule


@dataclass(frozen=True, eq=False)
class Vote:
    """All that one search says about each query."""

    labels: Array  # as from `predict`
    tied: Array  # whether `tie_break` chose the label; shaped like `labels`
    distances: Array  # (n_queries, k), to the rows that voted
    rows: Array  # their indices
    _probabilities: Callable[[], Any] = field(repr=False)

    @cached_property
    def shares(self) -> Any:
        """What `predict_proba` returns; worked out when first asked for."""
        return self._probabilities()


class Classifier(ClassifierMixin, Predictor):
    """Votes on labels, for one output or several."""

    _task = Classification

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, **params: Unpack[FitParams]
    ) -> Self:
        """Add rows. New classes may come at any time; `classes` declares some beforehand."""
        return self._learn(X, y, classes, **params)

    def predict_proba(self, X: Any) -> Any:
        """Return each of `classes_`'s part of each query's vote; a list, for several outputs."""
        with naming_columns(X):
            return self._probabilities(self._fitted(), self._queries(X), self._rule(), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of queries whose labels are all right."""
        right = self._fitted().targets.are_right(to_host(as_array(self.predict(X))), y)
        return float(np.average(right, weights=read_weights(sample_weight, len(right))))

    def _probabilities(self, model: Model, queries: Queries, rule: Rule, X: Any) -> Any:
        tables = model.poll(queries, rule, model.targets.predict_proba)
        delivered = [self._deliver(table, X) for table in tables]
        return delivered if model.targets.is_2d else delivered[0]

    def _hold(self, model: Model) -> None:
        classes = [labels.classes for labels in model.targets.outputs]
        self.outputs_2d_ = model.targets.is_2d
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        super()._hold(model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(Classifier, KNeighborsMixin):
    """Gives each query the label that most of its `n_neighbors` nearest rows have.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    weights : {"uniform", "distance", "softmax"} or callable, default="uniform"
        A vote weighs 1; or 1 / d, with exact matches taking all; or exp(-d / temperature). A
        function takes an array of distances, and returns one of weights.
    temperature : float, default=1.0
        For "softmax".
    tie_break : {"label", "nearest"}, default="label"
        A tied vote goes to the first of `classes_`, or to the tied class with the nearest member.
    class_weight : dict or "balanced", or a list with one per output, default=None
        Multiplies each class's votes, or divides them by its size.
    metric, scale, ...
        As for `NearestNeighbors`, whose attributes it has too.

    Attributes
    ----------
    classes_ : ndarray, or a list with one per output
        The distinct labels, in order.
    outputs_2d_ : bool
        Whether `y` had several columns.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        temperature: float = 1.0,
        tie_break: str = "label",
        class_weight: Any = None,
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

    def vote(self, X: Any) -> Vote:
        """Return the `labels`, `tied`, `shares`, `distances` and `rows` of `X`, from one search."""
        model, rule = self._fitted(), self._rule()
        with naming_columns(X):
            found = model.voters(self._queries(X), rule)
        codes, tied = model.poll(found, rule, model.targets.elect)
        with backend_of(tied).active():
            results = model.targets.decode(codes), tied, *found
        labels, tied, distances, indices = (self._deliver(result, X) for result in results)
        probabilities = partial(self._probabilities, model, found, rule, X)
        return Vote(labels, tied, distances, indices, probabilities)


class RadiusNeighborsClassifier(Classifier, RadiusNeighborsMixin):
    """Gives each query the label that most rows within `radius` have.

    Parameters
    ----------
    radius : float, default=1.0
        How far the voters may be, boundary included.
    outlier_label : a label, one per output, or "most_frequent", default=None
        For a query with no row in reach. None raises an error.
    weights, temperature, tie_break, metric, scale, ...
        As for `KNeighborsClassifier`, whose attributes it has too.

    Attributes
    ----------
    outlier_label_ : list or None
        Each output's label for outliers.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(2, outlier_label="a").fit([[0], [5]], ["a", "b"])
    >>> model.predict([[4], [99]]).tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        temperature: float = 1.0,
        tie_break: str = "label",
        outlier_label: Any = None,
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

    def _hold(self, model: Model) -> None:
        self.outlier_label_ = model.targets.outlier_labels
        super()._hold(model)

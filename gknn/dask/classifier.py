"""The classifier whose training rows are sharded over Dask's workers."""

from typing import Any, Self

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gknn.core.checks import check_count
from gknn.core.topk import Neighbors
from gknn.core.vote import Weighting
from gknn.dask.blocks import Blocks, keep_together, renumbering
from gknn.dask.cluster import start
from gknn.dask.frames import Layout, are_text
from gknn.dask.sharded import Sharded
from gknn.model.classification import Classification
from gknn.model.inputs import read_targets
from gknn.model.labels import Labels, check_comparable
from gknn.model.lookup import Lookup
from gknn.model.settings import INDEX_OPTIONS, Rule, Settings

OPTIONS = ("metric", "p", "metric_params", *INDEX_OPTIONS)


class KNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """`gknn.KNeighborsClassifier` for one output, over the shards of a `gknn.dask.Index`.

    Queries in memory get NumPy arrays. A Dask array gets Dask arrays, and a Dask data frame a
    series or data frame with its index; the cluster starts to compute these at once.

    Parameters
    ----------
    n_neighbors, weights, temperature, tie_break, scale
        As for `gknn.KNeighborsClassifier`.
    metric, p, metric_params, algorithm, backend, n_jobs, memory_limit
        As for `gknn.dask.Index`.

    Attributes
    ----------
    classes_, n_samples_fit_, n_features_in_
        As for `gknn.KNeighborsClassifier`.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(4, chunks=2).reshape(4, 1)
    >>> KNeighborsClassifier(1).fit(X, ["a", "a", "b", "b"]).predict([[2.9]]).tolist()
    ['b']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        temperature: float = 1.0,
        tie_break: str = "label",
        algorithm: str = "auto",
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        backend: str = "auto",
        memory_limit: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.temperature = n_neighbors, weights, temperature
        self.tie_break, self.scale = tie_break, scale
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.algorithm, self.backend = algorithm, backend
        self.n_jobs, self.memory_limit = n_jobs, memory_limit

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows `X`, whose labels are `y`. The two need not be chunked alike."""
        settings, rule = Settings.of(vars(self)), Rule.of(vars(self))
        if rule.n_neighbors is not None:
            check_count(rule.n_neighbors, "n_neighbors")
        rows, given = keep_together(X, _required(y))
        classes = np.empty(0)

        def encode(spans: list[range]) -> tuple[list[Delayed], int]:
            nonlocal classes
            pairs = zip(_columns(given, spans), spans, strict=True)
            shards = start([delayed(_labels)(column, span.start) for column, span in pairs])
            classes, *others = dask.compute(*(labels.classes for labels in shards))
            for more in others:
                classes = _one_of_each(classes).including(more).classes
            return [delayed(_codes)(labels, classes) for labels in shards], len(classes)

        options = {name: getattr(self, name) for name in OPTIONS}
        self._sharded = Sharded(rows, options, settings.scale, encode)
        self._targets = Classification(settings, [_one_of_each(classes)], False, None)
        self.classes_ = classes
        self.n_samples_fit_, self.n_features_in_ = len(self._sharded), self._sharded.width
        return self

    def predict(self, X: Any) -> Any:
        """Return each query's label. With `X=None`, each training row's, by the others' vote."""
        queries, labels = self._poll(X, probabilities=False)
        return queries.like_given(labels, Layout(self.classes_[:0], are_text(self.classes_)))

    def predict_proba(self, X: Any) -> Any:
        """Return each of `classes_`'s part of each query's vote."""
        queries, probabilities = self._poll(X, probabilities=True)
        layout = Layout(np.empty((0, len(self.classes_))), classes=self.classes_)
        return queries.like_given(probabilities, layout)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the (n_queries, k) distances and indices of the nearest, or the indices alone."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, indices = self._sharded.search(X, k)
        return (distances, indices) if return_distance else indices

    def score(self, X: Any, y: Any) -> float:
        """Return the fraction of queries whose label is right."""
        y = _required(y)
        rows, given = (None, Blocks(y, "y")) if X is None else keep_together(X, y)
        queries, labels = self._poll(rows, probabilities=False)
        spans = queries.spans()
        pairs = zip(labels, spans, strict=True)
        truths = iter(_columns(given, [span for span in spans if span]))
        right = start([delayed(_n_right)(each, next(truths)) for each, span in pairs if span])
        return sum(dask.compute(*right)) / spans[-1].stop

    def _poll(self, X: Any, probabilities: bool) -> tuple[Blocks, list[Delayed]]:
        check_is_fitted(self)
        rule = delayed(Rule.of(vars(self)), traverse=False)
        targets = delayed(self._targets, traverse=False)
        queries, found = self._sharded.nearest(X, self.n_neighbors)
        return queries, [delayed(_vote)(each, targets, rule, probabilities) for each in found]


def _required(y: Any) -> Any:
    return y if dask.is_dask_collection(y) else read_targets(y, None)


def _columns(given: Blocks, spans: list[range]) -> list[Delayed]:
    """Return the `given` labels of each of `spans`, which together should cover them."""
    if (n_labels := given.spans()[-1].stop) != (n_rows := spans[-1].stop):
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {n_labels}.")
    return [delayed(_one_output)(column) for column in given.take(spans)]


def _one_output(y: np.ndarray) -> np.ndarray:
    if read_targets(y, None).size != len(y):
        raise ValueError(f"y must have one label for each row, but it has {y.shape[1]}.")
    return y.ravel()


def _labels(y: np.ndarray, first: int) -> Labels:
    with renumbering(first.__add__):
        return Labels.of(y)


def _codes(labels: Labels, classes: np.ndarray) -> np.ndarray:
    return labels.including(classes).codes.values


def _one_of_each(classes: np.ndarray) -> Labels:
    """Return labels in which row i has class i, so that a neighbour's code can be its index."""
    return Labels(classes, Lookup(np.arange(len(classes))))


def _vote(found: Neighbors, targets: Classification, rule: Rule, probabilities: bool) -> np.ndarray:
    tables = [Neighbors(found.distances, found.indices % len(targets.outputs[0].classes))]
    if probabilities:
        return targets.predict_proba(tables, rule)[0]
    return targets.predict(tables, rule)


def _n_right(predicted: np.ndarray, truth: np.ndarray) -> int:
    check_comparable(predicted, truth)
    return int((predicted == truth).sum())

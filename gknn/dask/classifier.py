"""The classifier whose training rows are sharded over Dask's workers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gknn import estimators
from gknn.core import vote
from gknn.core.topk import Neighbors
from gknn.core.vote import Weighting
from gknn.dask.blocks import Blocks, keep_together, renumbering
from gknn.dask.cluster import start
from gknn.dask.frames import Layout, are_text
from gknn.dask.sharded import Sharded
from gknn.estimators.inputs import read_targets
from gknn.estimators.targets import Labels, check_comparable

OPTIONS = "metric", "p", "metric_params", "backend", "algorithm", "n_jobs", "memory_limit"


class KNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """`gknn.KNeighborsClassifier` for one output, over the shards of a `gknn.dask.Index`.

    Queries in memory get NumPy arrays. A Dask array gets Dask arrays, and a Dask data frame a
    series or data frame with its index; the cluster starts to compute these at once.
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
        self._check_parameters()
        known = Labels(np.empty(0), np.empty(0, np.int64))
        rows, given = keep_together(X, _required(y))

        def encode(spans: list[range]) -> tuple[list[Delayed], int]:
            nonlocal known
            pairs = zip(_columns(given, spans), spans, strict=True)
            shards = start([delayed(_labels)(column, span.start) for column, span in pairs])
            first, *rest = dask.compute(*(labels.classes for labels in shards))
            known = Labels(first, np.empty(0, np.int64))
            for classes in rest:
                known.admit(classes)
            codes = [delayed(_codes)(labels, known.classes) for labels in shards]
            return codes, len(known.classes)

        options = {name: getattr(self, name) for name in OPTIONS}
        self._sharded = Sharded(rows, options, self.scale, encode)
        self.classes_ = known.classes
        self.n_samples_fit_, self.n_features_in_ = len(self._sharded), self._sharded.width
        return self

    def predict(self, X: Any) -> Any:
        """Return each query's label. With `X=None`, each training row's, by the others' vote."""
        queries, labels = self._predict(X)
        return queries.like_given(labels, Layout(self.classes_[:0], are_text(self.classes_)))

    def predict_proba(self, X: Any) -> Any:
        """Return each of `classes_`'s share of each query's vote."""
        queries, shares = self._poll(X, vote.probabilities)
        return queries.like_given(
            shares, Layout(np.empty((0, len(self.classes_))), classes=self.classes_)
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the (n_queries, k) distances and global rows of the nearest, or the rows alone."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, rows = self._sharded.search(X, k)
        return (distances, rows) if return_distance else rows

    def score(self, X: Any, y: Any) -> float:
        """Return the share of queries whose label is right."""
        rows, given = (
            (None, Blocks(_required(y), "y")) if X is None else keep_together(X, _required(y))
        )
        queries, labels = self._predict(rows)
        spans = queries.spans()
        pairs = zip(labels, spans, strict=True)
        truths = iter(_columns(given, [span for span in spans if span]))
        right = start([delayed(_n_right)(each, next(truths)) for each, span in pairs if span])
        return sum(dask.compute(*right)) / spans[-1].stop

    def _predict(self, X: Any) -> tuple[Blocks, list[Delayed]]:
        queries, elections = self._poll(X, partial(vote.elect, tie_break=self.tie_break))
        classes = delayed(self.classes_, traverse=False)
        return queries, [delayed(_winners)(election, classes) for election in elections]

    def _poll(self, X: Any, count: Callable[..., Any]) -> tuple[Blocks, list[Delayed]]:
        check_is_fitted(self)
        self._check_parameters()
        queries, found = self._sharded.nearest(X, self.n_neighbors)
        weigh = partial(vote.weigh, weighting=self.weights, temperature=self.temperature)
        poll = partial(_poll, weigh=weigh, count=count, n_classes=len(self.classes_))
        return queries, list(map(delayed(poll), found))

    def _check_parameters(self) -> None:
        estimators.KNeighborsClassifier(**self.get_params(deep=False))._check_parameters()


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
    labels = Labels(labels.classes, labels.codes.values)  # a task must not edit its input
    labels.admit(classes)
    return labels.codes.values


def _poll(found: Neighbors, weigh: Callable, count: Callable, n_classes: int) -> Any:
    weights = weigh(found.distances)
    if weights is not None and vote.unanswered(weights).any():
        raise ValueError("All neighbors of some query have zero weight, or are infinitely far.")
    return count(found.indices % n_classes, weights, n_classes)


def _winners(election: tuple[np.ndarray, np.ndarray], classes: np.ndarray) -> np.ndarray:
    return classes[election[0]]


def _n_right(predicted: np.ndarray, truth: np.ndarray) -> int:
    check_comparable(predicted, truth)
    return int((predicted == truth).sum())

"""Asks a saved model about a batch of queries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gknn.core import vote
from gknn.core.scaling import Scaling
from gknn.index import Index, Saved
from gknn.tables.models import Contents

_PLAIN_KINDS = ("KNeighborsClassifier", "KNeighborsRegressor")
_PLAIN_ARRAYS = {
    *("rows", *Scaling._fields, "targets", "labels_0", "file_rows"),
    *("classes_0", "classes_0_are_objects", "feature_names", "feature_names_are_objects"),
    *("unscaled_rows", "column_names"),
}


class Answer(NamedTuple):
    values: np.ndarray  # numbers, or positions among the labels
    shares: Callable[[], np.ndarray]
    distances: Any = None
    rows: Any = None


@dataclass(frozen=True)
class Asker:
    ask: Callable[[np.ndarray], Answer]
    labels: list[str]  # the classes, then any label for outliers; empty for regression
    index: Index
    k: int

    def no_answer(self) -> Answer:
        """Return the answer to no queries at all."""
        distances, shares = np.zeros((0, self.k)), np.zeros((0, len(self.labels)))
        return Answer(np.zeros(0), lambda: shares, distances, distances.astype(np.int64))


def asker(saved: Contents, backend: str) -> Asker:
    """Return a way to put queries to a model with one output."""
    given = saved.parameters
    is_plain = (
        saved.kind in _PLAIN_KINDS
        and set(saved.arrays) <= _PLAIN_ARRAYS
        and not (given.get("class_weight") or given["metric_params"])
        and given["metric"] != "nan_euclidean"  # which can leave a query with no voter
    )
    return (_directly if is_plain else _through_estimator)(saved, backend)


def _directly(saved: Contents, backend: str) -> Asker:
    """Call the scaling, the index and the vote, just as the estimator would.

    Importing scikit-learn, which the estimator needs, takes as long as a million queries.
    """
    given, arrays = saved.parameters, saved.arrays
    options = {name: given[name] for name in ("metric", "algorithm", "n_jobs", "memory_limit")}
    index = Index(Saved(arrays["rows"]), p=given["p"] or 2, backend=backend, **options)
    labels, k = _names(arrays.get("classes_0", ())), given["n_neighbors"]

    def ask(X: np.ndarray) -> Answer:
        if "centre" in arrays:
            X = Scaling.from_arrays(arrays).apply(X)
        distances, rows = index.search(X, k)
        weights = vote.weigh(distances, given["weights"], given["temperature"])
        if not labels:
            values = vote.average(arrays["targets"].ravel()[rows], weights)
        else:
            ballots = arrays["labels_0"][rows], weights, len(labels)
            values, _ = vote.elect(*ballots, given["tie_break"])
        return Answer(values, lambda: vote.probabilities(*ballots), distances, rows)

    return Asker(ask, labels, index, k)


def _through_estimator(saved: Contents, backend: str) -> Asker:
    model = saved.build(backend)
    vars(model).pop("feature_names_in_", None)  # the columns have been matched already
    outliers = getattr(model, "outlier_label_", None) or []
    labels = list(dict.fromkeys([*getattr(model, "classes_", []), *outliers]))
    positions = {label: position for position, label in enumerate(labels)}

    def coded(predictions: np.ndarray) -> np.ndarray:
        return np.array([positions[p] for p in predictions]) if labels else predictions.ravel()

    def ask(X: np.ndarray) -> Answer:
        if not hasattr(model, "vote"):
            return Answer(coded(model.predict(X)), lambda: model.predict_proba(X))
        found = model.vote(X)
        values = coded(found.labels if labels else found.values)
        return Answer(values, lambda: found.shares, found.distances, found.indices)

    k = getattr(model, "n_neighbors_", None) or getattr(model, "n_neighbors", 1)
    return Asker(ask, _names(labels), model._index, k)


def _names(labels: Any) -> list[str]:
    return [str(label) for label in labels]

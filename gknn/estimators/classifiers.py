"""The classifiers."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self, Unpack

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from gknn.backends import Array, as_array, move, namespace, to_host
from gknn.core import vote
from gknn.core.topk import Neighbors
from gknn.core.vote import Weighting
from gknn.estimators.inputs import check_choice, read_targets, read_weights
from gknn.estimators.predictors import (
    FitParams,
    KPredictor,
    Predictor,
    RadiusPredictor,
    side_by_side,
    times,
)
from gknn.estimators.state import State, pack, unpack
from gknn.estimators.targets import Column, Labels, check_comparable, checked_class_weight, joined
from gknn.estimators.training import Settings
from gknn.sharing import reads


@dataclass(frozen=True, eq=False)
class Vote:
    """All that one search says about each query."""

    labels: Array  # as from `predict`
    tied: Array  # whether `tie_break` chose the label; shaped like `labels`
    distances: Array  # (n_queries, k), to the rows that voted
    rows: Array
    _count_shares: Callable[[], Any] = field(repr=False)

    @cached_property
    def shares(self) -> Any:
        """What `predict_proba` returns; worked out when first asked for."""
        return self._count_shares()


class Classifier(ClassifierMixin, Predictor):
    """Votes on labels, for one output or several."""

    _held = (*Predictor._held, "_class_weights")
    tie_break: Any
    class_weight: Any = None
    _outputs: list[Labels]

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, **params: Unpack[FitParams]
    ) -> Self:
        """Add rows to those so far.

        New classes may come at any time; `classes` declares some before a row has them.
        """
        return self._write(lambda draft: draft._learn(X, y, classes, **params))

    @reads
    def predict(self, X: Any) -> Array:
        """Return each query's label. With `X=None`, each training row's, by the others' vote."""
        return self._elect(lambda: self._tables(X), X)[0]

    @reads
    def predict_proba(self, X: Any) -> Any:
        """Return each of `classes_`'s share of each query's vote; a list, for several outputs."""
        return self._shares(lambda: self._tables(X), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of queries whose labels are all right."""
        predicted = to_host(as_array(self.predict(X)))
        m = len(predicted)
        predicted, truth = predicted.reshape(m, -1), read_targets(y, m).reshape(m, -1)
        self._check_outputs(truth.shape[1])
        for labels, column in zip(self._outputs, truth.T, strict=True):
            check_comparable(labels.classes, column)
        weights = read_weights(sample_weight, m)
        return float(np.average((predicted == truth).all(axis=1), weights=weights))

    def _ballots(self, found: Neighbors) -> Iterator[tuple[Array, Array | None, int]]:
        """Yield, for each output, the voters' labels and weights, and the number of classes."""
        shared = self._weigh(found)
        for labels, by_class in zip(self._outputs, self._class_weights, strict=True):
            codes = labels.codes[found.indices]
            weights = shared if by_class is None else times(shared, by_class[codes])
            yield codes, weights, len(labels.classes)

    def _elect(self, tables: Callable[[], Iterable[Neighbors]], X: Any) -> tuple[Array, Array]:
        """Return the labels, and whether each was tied."""

        def count(found: Neighbors) -> Iterator[Array]:
            for codes, weights, n_classes in self._ballots(found):
                winners, tied = vote.elect(codes, weights, n_classes, self._tie_break)
                if (silent := self._unanswered(weights)) is not None:
                    winners[silent] = n_classes
                yield from (winners, tied)

        counted = self._gather(tables, count)
        with self._index.backend.active():
            labels = [self._decode(i, winners) for i, winners in enumerate(counted[::2])]
            results = (side_by_side(each, self.outputs_2d_) for each in (labels, counted[1::2]))
            return self._deliver(next(results), X), self._deliver(next(results), X)

    def _decode(self, output: int, winners: Array) -> Array:
        return _take(self._outputs[output].classes, winners)

    def _shares(self, tables: Callable[[], Iterable[Neighbors]], X: Any) -> Any:
        def count(found: Neighbors) -> Iterator[Array]:
            for codes, weights, n_classes in self._ballots(found):
                self._unanswered(weights)
                yield vote.probabilities(codes, weights, n_classes)

        counted = enumerate(self._gather(tables, count))
        with self._index.backend.active():
            shares = [self._deliver(self._fill(i, each), X) for i, each in counted]
        return shares if self.outputs_2d_ else shares[0]

    def _fill(self, output: int, shares: Array) -> Array:
        """Give shares to the queries that had no voter."""
        return shares

    @property
    def _tie_break(self) -> str:
        return self.tie_break

    def _check_rule(self) -> None:
        super()._check_rule()
        check_choice(self._tie_break, "tie_break", vote.TIE_BREAKS)

    def _has_vote(self) -> Callable[[Array], Array] | None:
        by_row = super()._has_vote()
        if any(each is None or each.values.all() for each in self._class_weights):
            return by_row

        def has_vote(rows: Array) -> Array:
            pairs = zip(self._outputs, self._class_weights, strict=True)
            weights = sum(each[labels.codes[rows]] for labels, each in pairs if each is not None)
            return weights > 0 if by_row is None else (weights > 0) & by_row(rows)

        return has_vote

    def _add_targets(self, y: np.ndarray, classes: Any, is_first: bool) -> None:
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        columns = y.reshape(len(y), -1).T
        declared = [classes] * len(columns) if classes is None or len(columns) == 1 else classes
        if len(declared) != len(columns):
            raise ValueError(f"classes must hold one list for each of the {len(columns)} outputs.")
        outputs = list(map(Labels.of, columns, declared))
        if is_first:
            for labels, given in zip(
                outputs, _by_output(self.class_weight, len(outputs)), strict=True
            ):
                labels.check_named(given)
        else:
            self._check_outputs(len(outputs))
            outputs = list(map(Labels.extended, self._outputs, outputs))
        self._adopt(outputs)

    def _adopt(self, outputs: list[Labels]) -> None:
        by_output = _by_output(self._build_in("class_weight"), len(outputs))
        weights = map(Labels.weights, outputs, by_output)
        self._class_weights = [None if w is None else Column(w) for w in weights]
        self._outputs, self.outputs_2d_ = outputs, len(outputs) > 1
        classes = [labels.classes for labels in outputs]
        self.classes_ = classes if self.outputs_2d_ else classes[0]

    def _export(self) -> State:
        state = super()._export()
        for i, labels in enumerate(self._outputs):
            state |= pack(f"classes_{i}", labels.classes) | {f"labels_{i}": labels.codes.values}
        return state

    def _load(self, state: Mapping[str, np.ndarray], settings: Settings) -> None:
        super()._load(state, settings)
        outputs: list[Labels] = []
        while not outputs or f"labels_{len(outputs)}" in state:
            classes = np.array(unpack(f"classes_{len(outputs)}", state))
            codes = np.array(read_targets(state[f"labels_{len(outputs)}"], self.n_samples_fit_))
            if codes.dtype != np.int64 or not 0 <= codes.min() <= codes.max() < len(classes):
                raise ValueError(f"The stored labels do not all name one of the classes {classes}.")
            outputs.append(Labels(classes, codes))
        self._adopt(outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(Classifier, KPredictor):
    """Gives each query the label that most of its `n_neighbors` nearest rows have.

    Parameters
    ----------
    weights, temperature
        "uniform"; "distance", for 1 / d, with exact matches taking all; "softmax", for
        exp(-d / temperature); or a function from an array of distances to one of weights.
    tie_break
        A tied vote goes to the first of `classes_` ("label"), or to the tied class with the
        nearest member ("nearest").
    class_weight
        A dict that multiplies each class's votes, or "balanced" to divide them by its size.
    scale
        None, or the method of a `Scaler` that is learned in `fit` and applied to every query.
    metric, p, metric_params, algorithm, backend, n_jobs, memory_limit
        As for `Index`. `leaf_size` has no effect.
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

    @reads
    def vote(self, X: Any) -> Vote:
        """Return the labels, ties, shares and neighbours of the queries `X`, from one search."""
        found = self._search(X)
        labels, tied = self._elect(lambda: self._batches(found), X)
        distances, rows = (self._deliver(table, X) for table in found)
        shares = partial(self._shares, partial(self._batches, found), X)
        return Vote(labels, tied, distances, rows, shares)


class RadiusNeighborsClassifier(Classifier, RadiusPredictor):
    """Gives each query the label that most rows within `radius` have.

    Parameters
    ----------
    outlier_label
        For a query with no row in reach: a label, one per output, "most_frequent", or None to
        raise an error.

    The others are those of `KNeighborsClassifier`.
    """

    outlier_label: Any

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

    def _adopt(self, outputs: list[Labels]) -> None:
        self.outlier_label_ = _outlier_labels(self._build_in("outlier_label"), outputs)
        super()._adopt(outputs)

    def _decode(self, output: int, winners: Array) -> Array:
        classes = self._outputs[output].classes
        if not bool((outliers := winners == len(classes)).any()):
            return _take(classes, winners)
        return _take(_with(classes, self._outlier_label(output, outliers)), winners)

    def _fill(self, output: int, shares: Array) -> Array:
        if bool((outliers := vote.unanswered(shares)).any()):
            is_theirs = self._outputs[output].classes == self._outlier_label(output, outliers)
            shares[outliers] = move(is_theirs.astype(np.float64), namespace(shares))
        return shares

    def _outlier_label(self, output: int, outliers: Array) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(to_host(outliers))}. Use a "
                "larger radius, or set outlier_label."
                + " Rows whose sample_weight is 0 do not count."
                * self._has_zeros
            )
        label = self.outlier_label_[output]
        if label not in self._outputs[output].classes:
            message = f"Outlier label {label} is not in training classes: its shares are all 0."
            warnings.warn(message, stacklevel=2)
        return label


def _by_output(given: Any, n_outputs: int) -> list[Any]:
    """Return the `given` class_weight for each output."""
    each = given if isinstance(given, list) else [given] * n_outputs
    if len(each) != n_outputs:
        raise ValueError(f"class_weight lists {len(each)} outputs, but y has {n_outputs}.")
    return list(map(checked_class_weight, each))


def _take(classes: np.ndarray, winners: Array) -> Array:
    if classes.dtype.kind not in "biuf" or classes.itemsize > 8:
        return classes[to_host(winners)]
    return move(classes, namespace(winners))[winners]


def _with(classes: np.ndarray, label: Any) -> np.ndarray:
    """Append `label` to `classes`, in their dtype if it fits."""
    longer = joined(classes, np.atleast_1d(label))
    narrow = longer.astype(classes.dtype)
    return narrow if np.array_equal(narrow, longer) else longer


def _outlier_labels(given: Any, outputs: list[Labels]) -> list[Any] | None:
    if given is None:
        return None
    if isinstance(given, str) and given == "most_frequent":
        return [labels.classes[labels.counts.argmax()] for labels in outputs]
    chosen = (
        list(given) if np.iterable(given) and not np.isscalar(given) else [given] * len(outputs)
    )
    if len(chosen) != len(outputs):
        raise ValueError(f"outlier_label lists {len(chosen)} outputs, but y has {len(outputs)}.")
    for label, labels in zip(chosen, outputs, strict=True):
        kinds = {np.asarray(label).dtype.kind, labels.classes.dtype.kind}
        if np.ndim(label) or not (len(kinds) == 1 or "O" in kinds or kinds <= set("biuf")):
            raise TypeError(f"outlier_label {label!r} is not one label like {labels.classes}.")
    return chosen

"""Counts the voters' labels, for one output or several."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from gknn.backends import Array, move, namespace, to_host
from gknn.core import vote
from gknn.core.layout import stack
from gknn.core.topk import Neighbors
from gknn.model.inputs import is_number, read_targets
from gknn.model.labels import Labels, check_comparable, joined
from gknn.model.lookup import Lookup
from gknn.model.settings import Rule, Settings
from gknn.model.state import State, pack, unpack
from gknn.model.targets import Targets, times


class Classification(Targets):
    """A code is a position among an output's classes. The next one stands for its outlier label."""

    outputs: list[Labels]

    def __init__(
        self, settings: Settings, outputs: list[Labels], is_2d: bool, sample_weight: Lookup | None
    ) -> None:
        super().__init__(settings, outputs, len(outputs) > 1, sample_weight)
        self.outlier_labels = _outlier_labels(settings.outlier_label, outputs)
        given = _by_output(settings.class_weight, len(outputs))
        self.class_weights = list(map(_class_weights, given, outputs))

    @classmethod
    def of(cls, settings: Settings, y: np.ndarray, weights: Lookup | None, classes: Any) -> Self:
        targets = super().of(settings, y, weights, classes)
        class_weights = _by_output(settings.class_weight, len(targets.outputs))
        for given, labels in zip(class_weights, targets.outputs, strict=True):
            _check_spelling(given, labels.classes)
        return targets

    @staticmethod
    def encode(y: np.ndarray, classes: Any) -> list[Labels]:
        columns = y.reshape(len(y), -1).T
        declared = [classes] * len(columns) if classes is None or len(columns) == 1 else classes
        if len(declared) != len(columns):
            raise ValueError(f"classes must hold one list for each of the {len(columns)} outputs.")
        return list(map(Labels.of, columns, declared))

    @classmethod
    def from_arrays(
        cls, state: Mapping[str, np.ndarray], settings: Settings, n_rows: int, weights: Any
    ) -> Self:
        outputs: list[Labels] = []
        while not outputs or f"labels_{len(outputs)}" in state:
            classes = np.array(unpack(f"classes_{len(outputs)}", state))
            codes = np.array(read_targets(state[f"labels_{len(outputs)}"], n_rows))
            if codes.dtype != np.int64 or not 0 <= codes.min() <= codes.max() < len(classes):
                raise ValueError(f"The stored labels do not all name one of the classes {classes}.")
            outputs.append(Labels(classes, Lookup(codes)))
        return cls(settings, outputs, len(outputs) > 1, weights)

    def arrays(self) -> State:
        state = super().arrays()
        for i, labels in enumerate(self.outputs):
            state |= pack(f"classes_{i}", labels.classes) | {f"labels_{i}": labels.codes.values}
        return state

    def predict(self, tables: Iterable[Neighbors], rule: Rule) -> Array:
        return self.decode(self.elect(tables, rule)[0])

    def elect(self, tables: Iterable[Neighbors], rule: Rule) -> tuple[list[Array], Array]:
        """Return each output's winning codes, and which votes were tied."""
        winners: list[list[Array]] = [[] for _ in self.outputs]
        ties: list[list[Array]] = [[] for _ in self.outputs]
        for i, codes, weights, n_classes in self._ballots(tables, rule):
            won, tied = vote.elect(codes, weights, n_classes, rule.tie_break)
            if (unanswered := self._unanswered(weights, rule)) is not None:
                won[unanswered] = n_classes
            winners[i].append(won)
            ties[i].append(tied)
        elected = list(map(stack, winners))
        for i, won in enumerate(elected if rule.by_radius else ()):
            if bool((outliers := won == len(self.outputs[i].classes)).any()):
                won[outliers] = self._outlier_code(i, outliers)
        return elected, self.side_by_side(list(map(stack, ties)))

    def decode(self, elected: list[Array]) -> Array:
        """Return the labels for each output's codes. Only numbers stay on a device."""
        columns = []
        for i, codes in enumerate(elected):
            classes = self.outputs[i].classes
            if self.outlier_labels and bool((codes == len(classes)).any()):
                classes = _appended(classes, self.outlier_labels[i])
            if classes.dtype.kind in "biuf" and classes.itemsize <= 8:
                columns.append(move(classes, namespace(codes))[codes])
            else:
                columns.append(classes[to_host(codes)])
        return self.side_by_side(columns)

    def predict_proba(self, tables: Iterable[Neighbors], rule: Rule) -> list[Array]:
        """Return, for each output, each class's part of each query's vote."""
        batches: list[list[Array]] = [[] for _ in self.outputs]
        for i, codes, weights, n_classes in self._ballots(tables, rule):
            self._unanswered(weights, rule)
            batches[i].append(vote.probabilities(codes, weights, n_classes))
        probabilities = list(map(stack, batches))
        for i, table in enumerate(probabilities if rule.by_radius else ()):
            if bool((outliers := vote.unanswered(table)).any()):
                is_theirs = np.arange(table.shape[1]) == self._outlier_code(i, outliers)
                table[outliers] = move(is_theirs.astype(np.float64), namespace(table))
        return probabilities

    def are_right(self, predicted: np.ndarray, y: Any) -> np.ndarray:
        """Tell for which queries every `predicted` label is the one in `y`."""
        m = len(predicted)
        truth = read_targets(y, m).reshape(m, -1)
        self.check_outputs(truth.shape[1])
        for labels, column in zip(self.outputs, truth.T, strict=True):
            check_comparable(labels.classes, column)
        return (predicted.reshape(m, -1) == truth).all(axis=1)

    def has_vote(self) -> Callable[[Array], Array] | None:
        by_row = super().has_vote()
        if not all(each and each.has_zeros for each in self.class_weights):
            return by_row

        def has_vote(indices: Array) -> Array:
            pairs = zip(self.outputs, self.class_weights, strict=True)
            weights = sum(each[labels.codes[indices]] for labels, each in pairs if each)
            return weights > 0 if by_row is None else (weights > 0) & by_row(indices)

        return has_vote

    def _ballots(
        self, tables: Iterable[Neighbors], rule: Rule
    ) -> Iterator[tuple[int, Array, Array | None, int]]:
        """For each batch and output, yield its number, the codes, the weights and n_classes."""
        for found in tables:
            shared = self._weigh(found, rule)
            for i, labels in enumerate(self.outputs):
                codes, by_class = labels.codes[found.indices], self.class_weights[i]
                weights = times(shared, by_class[codes]) if by_class else shared
                yield i, codes, weights, len(labels.classes)

    def _outlier_code(self, output: int, outliers: Array) -> int:
        if self.outlier_labels is None:
            has_zeros = self.sample_weight and self.sample_weight.has_zeros
            note = " Rows whose sample_weight is 0 do not count." if has_zeros else ""
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(to_host(outliers))}. Use a "
                f"larger radius, or set outlier_label.{note}"
            )
        label, classes = self.outlier_labels[output], self.outputs[output].classes
        if label in classes:
            return int(np.argmax(classes == label))
        message = f"Outlier label {label} is not in training classes: its shares are all 0."
        warnings.warn(message, stacklevel=2)
        return len(classes)


def _by_output(class_weight: Any, n_outputs: int) -> list[Any]:
    each = class_weight if isinstance(class_weight, list) else [class_weight] * n_outputs
    if len(each) != n_outputs:
        raise ValueError(f"class_weight lists {len(each)} outputs, but y has {n_outputs}.")
    return each


def _class_weights(given: Any, labels: Labels) -> Lookup | None:
    if given is None:
        return None
    if isinstance(given, str) and given == "balanced":
        counts = labels.counts
        return Lookup(counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1)))
    if isinstance(given, Mapping) and all(is_number(w) and 0 <= w < np.inf for w in given.values()):
        return Lookup(np.array([given.get(each, 1.0) for each in labels.classes.tolist()], float))
    raise ValueError(
        'class_weight must be None, "balanced" or a dict from classes to weights of 0 or more, '
        f"not {given!r}."
    )


def _check_spelling(class_weight: Any, classes: np.ndarray) -> None:
    """Refuse a dict that both misses a class and names a stranger: one is surely misspelt."""
    if isinstance(class_weight, Mapping):
        named, known = set(class_weight), set(classes.tolist())
        if named - known and known - named:
            raise ValueError(f"class_weight names {named - known}, but the classes are {classes}.")


def _outlier_labels(given: Any, outputs: list[Labels]) -> list[Any] | None:
    if given is None:
        return None
    if isinstance(given, str) and given == "most_frequent":
        return [labels.classes[labels.counts.argmax()] for labels in outputs]
    is_list = np.iterable(given) and not np.isscalar(given)
    chosen = list(given) if is_list else [given] * len(outputs)
    if len(chosen) != len(outputs):
        raise ValueError(f"outlier_label lists {len(chosen)} outputs, but y has {len(outputs)}.")
    for label, labels in zip(chosen, outputs, strict=True):
        kinds = {np.asarray(label).dtype.kind, labels.classes.dtype.kind}
        if np.ndim(label) or not (len(kinds) == 1 or "O" in kinds or kinds <= set("biuf")):
            raise TypeError(f"outlier_label {label!r} is not one label like {labels.classes}.")
    return chosen


def _appended(classes: np.ndarray, label: Any) -> np.ndarray:
    """Append `label` to `classes`, in their dtype if it fits."""
    longer = joined(classes, np.atleast_1d(label))
    narrow = longer.astype(classes.dtype)
    return narrow if np.array_equal(narrow, longer) else longer

"""What each training row votes with: its label or value, and its weight."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from gknn.backends import Array, move, namespace
from gknn.estimators.inputs import exact_array, is_number, may_be_rounded
from gknn.sharing import snapshot


class Column:
    """A value per training row, on the host and wherever else it has been asked for."""

    def __init__(self, values: np.ndarray) -> None:
        self._buffers: dict[ModuleType, Array] = {np: np.ascontiguousarray(values)}
        self._length = len(values)

    def __getitem__(self, rows: Array) -> Array:
        """Return the values of `rows`, where those are."""
        xp = namespace(rows)
        if xp not in self._buffers:
            self._buffers[xp] = move(self._buffers[np], xp)
        return self._buffers[xp][rows]

    @property
    def values(self) -> np.ndarray:
        return self._buffers[np][: self._length]

    def extended(self, values: np.ndarray) -> "Column":
        """Return these and then `values`. Room doubles, so the cost follows the number added."""
        longer, start, stop = snapshot(self), self._length, self._length + len(values)
        longer._buffers, longer._length = dict(self._buffers), stop
        for xp, buffer in list(longer._buffers.items()):
            if stop > len(buffer):
                longer._buffers[xp] = xp.zeros(2 * stop, buffer.dtype)
                longer._buffers[xp][:start] = buffer[:start]
            longer._buffers[xp][start:stop] = move(values, xp)
        return longer


class Labels:
    """One output's classes, in order, and the position among them of each row's label."""

    def __init__(self, classes: np.ndarray, codes: np.ndarray) -> None:
        self.classes, self.codes = classes, Column(codes)
        self.counts = np.bincount(codes, minlength=len(classes))

    @classmethod
    def of(cls, labels: np.ndarray, declared: Any = None) -> "Labels":
        """Encode `labels`. The `declared` classes count too, even if no row has them."""
        classes, codes = _encode(labels)
        _check_classes(classes, codes)
        encoded = cls(classes, codes)
        if declared is not None:
            encoded.admit(exact_array(declared))
        return encoded

    def admit(self, classes: np.ndarray) -> np.ndarray:
        """Add any of `classes` that are new, and return the positions of them all."""
        merged, positions = self.merged(classes)
        old, new = np.split(positions, [len(self.classes)])
        if (old != np.arange(len(old))).any():
            self.codes = Column(old[self.codes.values])
        counts, self.counts = self.counts, np.zeros(len(merged), np.int64)
        self.classes, self.counts[old] = merged, counts
        return new

    def merged(self, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encode these classes followed by `classes`."""
        check_comparable(self.classes, classes)
        return _encode(joined(self.classes, classes))

    def extended(self, more: "Labels") -> "Labels":
        """Return these rows and then those of `more`."""
        longer = snapshot(self)
        positions = longer.admit(more.classes)
        longer.codes = longer.codes.extended(positions[more.codes.values])
        longer.counts[positions] += more.counts
        return longer

    def weights(self, class_weight: Any) -> np.ndarray | None:
        """Return the weight of each class."""
        if class_weight is None:
            return None
        if isinstance(class_weight, Mapping):
            return np.array([class_weight.get(each, 1.0) for each in self.classes.tolist()], float)
        return self.counts.sum() / (np.count_nonzero(self.counts) * np.maximum(self.counts, 1))

    def check_named(self, class_weight: Any) -> None:
        """Refuse a dict that both misses a class and names a stranger: one is surely misspelt."""
        if isinstance(class_weight, Mapping):
            named, classes = set(class_weight), set(self.classes.tolist())
            if named - classes and classes - named:
                raise ValueError(
                    f"class_weight names {named - classes}, but the classes are {self.classes}."
                )


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return two arrays of labels as one, in a dtype that keeps all of them apart."""
    both = np.concatenate([first, second])
    if first.dtype != second.dtype and may_be_rounded(both):
        return np.concatenate([first.astype(object), second.astype(object)])
    return both


def checked_class_weight(given: Any) -> Any:
    """Return `given`, if it is None, "balanced" or a dict of weights."""
    if isinstance(given, Mapping):
        if all(is_number(weight) and 0 <= weight < np.inf for weight in given.values()):
            return given
    elif given is None or (isinstance(given, str) and given == "balanced"):
        return given
    raise ValueError(
        'class_weight must be None, "balanced" or a dict from classes to weights of 0 or more, '
        f"not {given!r}."
    )


def check_comparable(known: np.ndarray, given: np.ndarray) -> None:
    """Refuse numbers where the labels are text, and text where they are numbers."""
    if {_sort_of(known), _sort_of(given)} == {"text", "numbers"}:
        raise ValueError(f"The classes are {_sort_of(known)}, but y holds {_sort_of(given)}.")


def _sort_of(labels: np.ndarray) -> str | None:
    types = set(map(type, labels.ravel())) if labels.dtype == object else {labels.dtype.type}
    if all(issubclass(each, str | bytes) for each in types):
        return "text"
    is_numeric = all(issubclass(each, int | float | np.number | np.bool_) for each in types)
    return "numbers" if is_numeric else None


def _encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels in order, and the position of each label among them."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    try:
        distinct = set(labels)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: labels must be hashable, but y has {error}"
        ) from None
    try:
        classes = sorted(distinct)
    except TypeError:
        classes = sorted(distinct, key=repr)
    positions = {label: position for position, label in enumerate(classes)}
    codes = np.fromiter(map(positions.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(classes, object, len(classes)), codes


def _check_classes(classes: np.ndarray, codes: np.ndarray) -> None:
    if classes.dtype.kind not in "fOmM":
        return
    for position, label in enumerate(classes):
        is_float = isinstance(label, float | np.floating)
        if _is_missing(label) or (is_float and np.isinf(label)):
            what = str(label) if not is_float else "NaN" if np.isnan(label) else "infinity"
            raise ValueError(f"y contains {what} at row {np.argmax(codes == position)}.")
        if is_float and label != int(label):
            raise ValueError(
                f"Unknown label type: y is continuous, with values such as {label}. Use a "
                "regressor, or turn the labels into text."
            )


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA
        return True

"""Encodes labels of any type as positions among their sorted classes."""

from typing import Any

import numpy as np

from gknn.model.inputs import exact_array, may_be_rounded
from gknn.model.lookup import Lookup


class Labels:
    """One output's classes, how many rows have each, and each row's position among them."""

    def __init__(self, classes: np.ndarray, codes: Lookup, counts: Any = None) -> None:
        if counts is None:
            counts = np.bincount(codes.values, minlength=len(classes))
        self.classes, self.codes, self.counts = classes, codes, counts

    @classmethod
    def of(cls, labels: np.ndarray, declared: Any = None) -> "Labels":
        """Encode `labels`. The `declared` classes count too, even if no row has them."""
        classes, codes = _encode(labels)
        _check_classes(classes, codes)
        encoded = cls(classes, Lookup(codes))
        return encoded if declared is None else encoded.including(exact_array(declared))

    def including(self, classes: np.ndarray) -> "Labels":
        """Return the same rows, with any of `classes` that are new among the classes."""
        check_comparable(self.classes, classes)
        merged, positions = _encode(joined(self.classes, classes))
        old, codes = positions[: len(self.classes)], self.codes
        if (old != np.arange(len(old))).any():
            codes = Lookup(old[codes.values])
        counts = np.zeros(len(merged), np.int64)
        counts[old] = self.counts
        return Labels(merged, codes, counts)

    def extended(self, more: "Labels") -> "Labels":
        """Return these rows and then those of `more`."""
        known = self.including(more.classes)
        positions = _encode(joined(known.classes, more.classes))[1][len(known.classes) :]
        counts = known.counts.copy()
        counts[positions] += more.counts
        codes = known.codes.extended(Lookup(positions[more.codes.values]))
        return Labels(known.classes, codes, counts)


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return two arrays of labels as one, in a dtype that keeps all of them apart."""
    both = np.concatenate([first, second])
    if first.dtype != second.dtype and may_be_rounded(both):
        return np.concatenate([first.astype(object), second.astype(object)])
    return both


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

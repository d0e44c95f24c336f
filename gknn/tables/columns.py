"""Finds a model's columns in a table, and turns them into the matrix that is searched."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gknn.tables import cells
from gknn.tables.ids import has_fractions, marked_ids
from gknn.tables.readers import blanked
from gknn.tables.table import Table, counted, find_names, listing
from gknn.tables.typed import from_arrow
from gknn.tables.words import encode_words

Fault = tuple[int, int, str]  # a cell's row and column, and what is wrong with it
_TALLIED = {
    "filled": "Filled empty cells with the training rows' median or commonest value",
    "new": "Categories that no training row has, and so match none",
}


@dataclass(frozen=True)
class Feature:
    """One column that the model uses."""

    name: str
    position: int  # in the training file, from 0
    fill: float | str | None = None  # stands in for a missing cell; None makes that an error
    categories: Sequence[str] | None = None  # None for numbers
    unit: str = ""

    @property
    def encoded_names(self) -> list[str]:
        return [f"{self.name}={word}" for word in self.categories or ()] or [self.name]


class Match(NamedTuple):
    """Where a file has each thing."""

    features: list[int]
    label: int | None
    row_id: int | None


@dataclass(frozen=True)
class Columns:
    """How the columns of a file become the columns of the matrix that is searched."""

    features: Sequence[Feature]
    width: int  # of the training file
    named: bool  # whether that file had a header
    label: str | None = None
    label_position: int | None = None
    id_position: int | None = None
    id_name: str | None = None
    as_typed: bool = False
    is_array: bool = False
    missing: Sequence[str] = ()  # the user's own markers for a missing cell
    decimal: str | None = None  # the training file's mark, if it showed one
    encoding: str | None = None  # the training file's, unless it is Unicode

    @property
    def encoded_names(self) -> list[str]:
        """One name for each column of the matrix."""
        return [name for feature in self.features for name in feature.encoded_names]

    @property
    def one_hot(self) -> np.ndarray:
        """Whether each column of the matrix stands for a category."""
        return np.array([bool(f.categories) for f in self.features for _ in f.encoded_names])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Columns":
        features = [Feature(**feature) for feature in saved["features"]]
        return cls(**{**saved, "features": features})

    def transform(self, frame: Any) -> Any:
        """Return what the model takes, from a data frame, an Arrow table or a dict of columns."""
        table = blanked(from_arrow(pa.table(frame), "The table"), self.missing)
        matrix = self.encode(table, self.match(table).features, Counter())
        return pa.table(list(matrix.T), names=self.encoded_names) if self.named else matrix

    def match(self, table: Table, chosen_id: str | None = None) -> Match:
        """Find the features, the label and the id in another file."""
        row_id = None if chosen_id is None else table.find(chosen_id)
        by_name = self.named and table.header is not None
        return (self._match_names if by_name else self._match_order)(table, row_id)

    def _match_names(self, table: Table, row_id: int | None) -> Match:
        wanted = [feature.name for feature in self.features]
        others = [self.label or "", self.id_name or ""]
        *found, label, as_trained = find_names(wanted + others, table.names)
        if lacking := [name for name, at in zip(wanted, found, strict=True) if at is None]:
            raise ValueError(
                f"{table.source} lacks the {'column' if len(lacking) == 1 else 'columns'} "
                f"{listing(lacking)}. It has {listing(table.names)}."
            )
        row_id = as_trained if row_id is None else row_id
        if row_id is None:
            row_id = next((j for j in marked_ids(table) if j not in [*found, label]), None)
        return Match([at for at in found if at is not None], label, row_id)

    def _match_order(self, table: Table, chosen_id: int | None) -> Match:
        """The columns must be the training file's, those without the label, or the features."""
        row_id = next(iter(marked_ids(table)), None) if chosen_id is None else chosen_id
        used = [feature.position for feature in self.features]
        trained = list(range(self.width))
        layouts = [trained, [j for j in trained if j != self.label_position], used]

        def first_fit(has_own_id: bool) -> Match | None:
            here = [j for j in range(table.width) if not (has_own_id and j == row_id)]
            for layout in layouts:
                there = [j for j in layout if not (has_own_id and j == self.id_position)]
                if len(there) == len(here):
                    place: dict[int | None, int] = dict(zip(there, here, strict=True))
                    features = [place[j] for j in used]
                    own_id = place.get(self.id_position) if row_id in [None, *features] else row_id
                    return Match(features, place.get(self.label_position), own_id)
            return None

        as_it_is = first_fit(has_own_id=False)
        if as_it_is and row_id not in as_it_is.features:
            # Rows that have the label but lack the id are as wide as the other way round.
            is_guessed = as_it_is.label is None and as_it_is.row_id not in (None, row_id)
            if is_guessed and has_fractions(table, as_it_is.row_id or 0):
                raise ValueError(
                    f"{table.source} has fractions where the training file had its id. Add the "
                    "ids, leave out the labels, or pass --id if that column is the id."
                )
            return as_it_is
        with_id = None if row_id is None else first_fit(has_own_id=True)
        if as_it_is and with_id and table.header is None and chosen_id is None:
            raise ValueError(
                f"The first column of {table.source} counts the rows, so it may be an id or a "
                "feature. Add a header that calls it id if it is one, and anything else if not."
            )
        if found := with_id or as_it_is:
            return found
        raise ValueError(
            f"{table.source} has {counted(table.width, 'column')}, but the model takes "
            f"{counted(len(used), 'feature')}: {listing([f.name for f in self.features])}."
        )

    def encode(self, table: Table, positions: Sequence[int], tally: Counter) -> np.ndarray:
        """Return the matrix. `tally` counts the cells that were "filled" or "new", by feature."""
        if table.is_array and not any(feature.categories for feature in self.features):
            whole = list(positions) == list(range(table.width))
            matrix = table.cells if whole else table.cells.take(positions, axis=1)
            if matrix.dtype.kind != "f" or np.isfinite(matrix).all():
                return matrix
        matrix = np.zeros((len(table), len(self.encoded_names)), order="F")
        start, faults = 0, []
        for feature, position in zip(self.features, positions, strict=True):
            if feature.categories is None:
                values, fault = _numbers(table, position, feature.unit)
                faults += [fault] if fault else []
                missing = np.isnan(values)
                if feature.fill is None and missing.any() and not faults:
                    raise table.fault(int(missing.argmax()), position, "is missing or NaN.")
                matrix[:, start] = np.where(missing, feature.fill or 0.0, values)
            else:
                text = cells.as_text(table.column(position), keep=feature.categories)
                missing = np.asarray(text.is_null())
                text = text.fill_null(feature.fill)
                codes = encode_words(text, feature.categories, as_typed=self.as_typed)
                known = np.flatnonzero(codes < len(feature.categories))
                matrix[known, start + codes[known]] = 1
                tally["new", feature.name] += len(table) - len(known)
            tally["filled", feature.name] += int(missing.sum())
            start += len(feature.encoded_names)
        if faults:
            raise table.fault(*faults[0], others=[fault[:2] for fault in faults[1:]])
        return np.ascontiguousarray(matrix)


def tally_notes(tally: Counter) -> list[str]:
    """Say what `Columns.encode` did about missing cells and new categories."""
    notes = []
    for what, sentence in _TALLIED.items():
        if found := [f"{n:,} in {name}" for (kind, name), n in tally.items() if kind == what and n]:
            notes.append(f"{sentence}: {listing(found)}.")
    return notes


def read_numbers(table: Table, position: int, unit: str = "") -> np.ndarray:
    """Return a column of numbers, with NaN for missing cells. Anything else is an error."""
    values, fault = _numbers(table, position, unit)
    if fault:
        raise table.fault(*fault)
    return values


def _numbers(table: Table, position: int, unit: str) -> tuple[np.ndarray, Fault | None]:
    """Return a column's numbers, and the first cell that is neither a finite one nor missing."""
    column = table.column(position)
    values, strays = cells.as_numbers(column, table.decimal, unit)
    if not (wrong := strays | np.isinf(values)).any():
        return values, None
    row = int(wrong.argmax())
    if not strays[row]:
        problem = "is infinite."
    elif cells.as_numbers(column[row : row + 1], ".", unit)[1].any():
        problem = "is not a number. Mend it, or see --missing, --drop and --category."
    else:
        problem = cells.EITHER_MARK
    return values, (row, position, problem)

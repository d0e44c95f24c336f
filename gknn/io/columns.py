"""Turns a table's columns into features, in a way that is learned from the training rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.io import cells
from gknn.io.readers import from_arrow
from gknn.io.table import Table, counted, find_name, listing
from gknn.io.words import encode_words, vocabulary

MOST_CATEGORIES = 100  # a column with more distinct words is free text
MOST_FORCED_CATEGORIES = 2000
_ID_NAMES = {"id", "编号", "序号", "unnamed: 0", "__index_level_0__"}
_DATE_NAME = r"(^|[ _])(date|timestamp)($|[ _])|日期"


@dataclass(frozen=True)
class Feature:
    """One column that the model uses."""

    name: str
    position: int  # in the training file, from 0
    fill: float | str | None = None  # stands in for a missing cell; None makes that an error
    categories: Sequence[str] | None = None  # None for numbers
    unit: str = ""


@dataclass(frozen=True)
class Columns:
    """How the columns of a file become the columns of the matrix that is searched."""

    features: Sequence[Feature]
    width: int  # of the training file
    named: bool  # whether that file had a header
    label: str | None = None
    label_position: int | None = None
    id_position: int | None = None
    as_typed: bool = False
    is_array: bool = False

    @property
    def encoded_names(self) -> list[str]:
        """One name for each column of the matrix."""
        return [
            feature.name if word is None else f"{feature.name}={word}"
            for feature in self.features
            for word in feature.categories or [None]
        ]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Columns":
        return cls(**{**saved, "features": [Feature(**feature) for feature in saved["features"]]})

    def transform(self, frame: Any) -> Any:
        """Return what the model takes, from a data frame, an Arrow table or a dict of columns."""
        table = from_arrow(pa.table(frame), "The table")
        matrix = self.encode(table, self.match(table)[0], Counter())
        return pa.table(list(matrix.T), names=self.encoded_names) if self.named else matrix

    def match(self, table: Table) -> tuple[list[int], int | None, int | None]:
        """Find the features, the label and the id in another file.

        Where both files have a header, they are found by name. Otherwise the columns must be
        those of the training file, those without the label, or just the features.
        """
        row_id = find_id(table)
        if self.named and table.header:
            names = [table.name(position) for position in range(table.width)]
            exact = {name: position for position, name in enumerate(names)}
            found = [exact.get(f.name) or find_name(f.name, names) for f in self.features]
            if lacking := [
                f.name for f, at in zip(self.features, found, strict=True) if at is None
            ]:
                raise ValueError(
                    f"{table.source} lacks the {'column' if len(lacking) == 1 else 'columns'} "
                    f"{listing(lacking)}. It has {listing(names)}."
                )
            label = find_name(self.label, names) if self.label else None
            return (
                [at for at in found if at is not None],
                label,
                None if row_id in found else row_id,
            )
        used = [feature.position for feature in self.features]
        everything = list(range(self.width))
        layouts = [everything, [j for j in everything if j != self.label_position], used]
        here = list(range(table.width))
        options = [(here, layout) for layout in layouts]
        if row_id is not None:
            without_id = [j for j in here if j != row_id]
            others = [
                (without_id, [j for j in layout if j != self.id_position]) for layout in layouts
            ]
            options = others + options if table.header else options + others
        for positions, layout in options:
            if len(positions) == len(layout):
                place: dict[int | None, int] = dict(zip(layout, positions, strict=True))
                found_id = place.get(self.id_position) if positions is here else row_id
                return [place[j] for j in used], place.get(self.label_position), found_id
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
        start = 0
        for feature, position in zip(self.features, positions, strict=True):
            if feature.categories is None:
                values = read_numbers(table, position, feature.unit)
                missing = np.isnan(values)
                if feature.fill is None and missing.any():
                    raise table.fault(missing.argmax(), position, "is missing or NaN.")
                matrix[:, start] = np.where(missing, feature.fill or 0.0, values)
            else:
                text = cells.as_text(table.column(position))
                missing = np.asarray(text.is_null())
                text = text.fill_null(feature.fill)
                codes = encode_words(text, feature.categories, as_typed=self.as_typed)
                known = np.flatnonzero(codes < len(feature.categories))
                matrix[known, start + codes[known]] = 1
                tally["new", feature.name] += len(table) - len(known)
            tally["filled", feature.name] += int(missing.sum())
            start += len(feature.categories or [None])
        return np.ascontiguousarray(matrix)


def tally_notes(tally: Counter) -> list[str]:
    """Say what `Columns.encode` did about missing cells and new categories."""
    wording = {
        "filled": "Filled empty cells with the training rows' median or commonest value: {}.",
        "new": "Categories that no training row has, and so match none: {}.",
    }
    return [
        sentence.format(listing(found))
        for what, sentence in wording.items()
        if (
            found := [f"{n:,} in {name}" for (kind, name), n in tally.items() if kind == what and n]
        )
    ]


def read_numbers(table: Table, position: int, unit: str = "") -> np.ndarray:
    """Return a column of numbers, with NaN for missing cells. Anything else is an error."""
    column = table.column(position)
    values, strays = cells.as_numbers(column, table.decimal, unit)
    if strays.any():
        row = strays.argmax()
        if not cells.as_numbers(column[row : row + 1], ".", unit)[1].any():
            problem = "may have a decimal comma or thousands. Pass --decimal , or --decimal ."
            raise table.fault(row, position, problem)
        raise table.fault(
            row,
            position,
            "is not a number. Mend it, or train with this column in --drop or --category.",
        )
    if np.isinf(values).any():
        raise table.fault(np.isinf(values).argmax(), position, "is infinite.")
    return values


def is_empty(table: Table, position: int) -> bool:
    column = table.column(position)
    if table.is_array or pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return False
    return all(cells.as_text(part).null_count == len(part) for part in (column[:64], column))


def counts_rows(table: Table, position: int) -> bool:
    """Say whether a column goes up by one from 0 or 1, row after row."""
    column = table.column(position)
    if len(table) < 4 or not _is_plain(column):
        return False
    parts = (cells.as_numbers(part, ".")[0] for part in (column[:4], column))
    return all(values[0] in (0, 1) and (np.diff(values) == 1).all() for values in parts)


def find_id(table: Table) -> int | None:
    """Return the column that tells the rows apart: one called id, or an unnamed first one."""
    if table.is_array or table.width < 2:
        return None
    for position, name in enumerate(table.header or ()):
        if cells.loose(name) in _ID_NAMES:
            return position
    if table.header is None:
        return 0 if counts_rows(table, 0) else None
    if table.header[0] or not _is_plain(table.column(0)):
        return None
    text = cells.as_text(table.column(0))
    is_index = not text.null_count and not cells.matches(text, r"-?\d*[.,]\d*[1-9]\d*").any()
    return 0 if is_index else None


def learn_features(
    table: Table, positions: Sequence[int], forced: Collection[int], *, as_typed: bool
) -> tuple[list[Feature], list[str]]:
    """Decide what each column is, from the training rows. Return the features, and notes."""
    features, notes, left_out = [], [], []
    for position in positions:
        name = table.name(position)
        kind = "category" if position in forced else "array" if table.is_array else None
        kind, unit = (kind, "") if kind else _kind(table, position)
        if kind == "array":
            features.append(Feature(name, position))
        elif kind == "number":
            median = float(np.nanmedian(read_numbers(table, position, unit)))
            features.append(Feature(name, position, median, unit=unit))
            if unit:
                notes.append(f"Read {name} as numbers, without the unit {unit}.")
            if counts_rows(table, position):
                notes.append(f"{name} counts the rows. If it is no measurement, --drop it.")
        elif kind == "category" and not is_empty(table, position):
            text = cells.as_text(table.column(position))
            words, merges = vocabulary(text, as_typed=as_typed)
            if len(words) > MOST_FORCED_CATEGORIES:
                raise ValueError(
                    f"{name} has {len(words):,} categories, and the limit is "
                    f"{MOST_FORCED_CATEGORIES:,}. Group them, or --drop the column."
                )
            codes = encode_words(text.drop_null(), words, as_typed=as_typed)
            features.append(Feature(name, position, words[np.bincount(codes).argmax()], words))
            notes += merges
        elif kind != "empty" or (table.header and table.header[position]):
            left_out.append(f"{name} ({'empty' if kind == 'category' else kind})")
    if left_out:
        notes.append(f"Left out {listing(left_out)}.")
    if encoded := [f"{f.name} ({len(f.categories)})" for f in features if f.categories]:
        notes.append(f"One-hot encoded the categories of {listing(encoded)}.")
    return features, notes


def _is_plain(column: pa.Array) -> bool:
    """Say whether a column holds numbers or words, rather than dates, lists or bytes."""
    kind = column.type
    wordy = (
        pa.types.is_string,
        pa.types.is_large_string,
        pa.types.is_string_view,
        pa.types.is_boolean,
    )
    return cells.is_stored_number(column) or any(test(kind) for test in wordy)


def _kind(table: Table, position: int) -> tuple[str, str]:
    """Return what a column holds, and the unit if that is numbers typed with one."""
    column = table.column(position)
    if is_empty(table, position):
        return "empty", ""
    if not _is_plain(column):
        return "dates" if pa.types.is_temporal(column.type) else f"of type {column.type}", ""
    if pa.types.is_boolean(column.type):
        return "category", ""
    values, words = cells.as_numbers(column, ".")
    if not words.any():
        # A spreadsheet's count of days, or 20240131, is a date only by its column's name.
        is_date = re.search(_DATE_NAME, cells.loose(table.name(position)))
        return "dates" if is_date and np.nanmin(values) > 10_000 else "number", ""
    found = pc.value_counts(cells.as_text(column).drop_null())
    distinct, counts = found.field("values"), np.asarray(found.field("counts"))
    if cells.are_dates(distinct):
        return "dates", ""
    unit = cells.shared_unit(distinct[:1000].to_pylist())
    numeric = ~cells.as_numbers(distinct, ".", unit)[1]
    if 2 * counts[numeric].sum() >= counts.sum() or numeric.mean() > 0.5:
        return "number", unit
    seldom_repeats = len(distinct) > 10 and 2 * len(distinct) > counts.sum()
    never_repeats = len(distinct) == counts.sum() > 3
    is_text = len(distinct) > MOST_CATEGORIES or seldom_repeats or never_repeats
    return "free text" if is_text else "category", ""

"""Finds the labels, in a column or in a file of their own, and judges whether they can be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import lgamma, log

import numpy as np
import pyarrow as pa

from gknn.tables import cells
from gknn.tables.ids import chosen_ids, find_ids, is_code
from gknn.tables.kinds import MOST_CATEGORIES, count_values, seldom_repeat
from gknn.tables.readers import labels_beside, read_table
from gknn.tables.table import Choices, Reading, Table, counted, listing
from gknn.tables.words import kept_markers


@dataclass(frozen=True)
class Labelled:
    """A table, and a second of the same length (or the same) that has the labels in one column."""

    table: Table
    labels: Table
    position: int
    inside: bool  # whether the labels are a column of `table`
    kept: Sequence[str] = ()  # labels, such as NA, that elsewhere mark a missing cell

    def __len__(self) -> int:
        return len(self.table)

    def column(self) -> pa.Array:
        column = self.labels.column(self.position)
        if not cells.has_text(column):
            raise ValueError(
                f"{self.labels.source}: {self.labels.name(self.position)} is of type "
                f"{column.type}, so cannot be the label. Pick one with --label."
            )
        return column

    def text(self) -> pa.Array:
        return cells.as_text(self.column(), self.kept)

    def without_unlabelled(self) -> "Labelled":
        keep = np.flatnonzero(np.asarray(self.text().is_valid()))
        if len(keep) == len(self):
            return self
        if not len(keep):
            name = self.labels.name(self.position)
            raise ValueError(f"{self.labels.source} has no labels in {name}. See --label.")
        note = f"Left out {counted(len(self) - len(keep), 'row')} without a label."
        table = self.table.take(keep).noting(note)
        return replace(self, table=table, labels=table if self.inside else self.labels.take(keep))


def read_labelled(name: str, labels: str | None, reading: Reading, choices: Choices) -> Labelled:
    """Read a file with its labels: the file `labels`, another array of an .npz, or a column."""
    table = read_table(name, replace(reading, missing=tuple(choices.missing)))
    if choices.label is None and labels is None:
        labels = labels_beside(table)
        if labels is None and table.is_array and table.notes:  # images have no last column
            raise ValueError(f"{name} holds no labels. Name the file that does with --labels.")
    if labels is not None:
        data = with_labels_from(labels, table, reading, choices.label)
    else:
        data = Labelled(table, table, _find_label(table, choices), inside=True)
    if not choices.regress:
        kept, notes = kept_markers(data.column(), choices)
        name = data.labels.name(data.position)
        data = replace(data, table=table.noting(*(note.format(name) for note in notes)), kept=kept)
    return data.without_unlabelled()


def with_labels_from(name: str, table: Table, reading: Reading, column: str | None) -> Labelled:
    def read(header: bool | None) -> Table:
        own = Reading(encoding=reading.encoding, keep_totals=reading.keep_totals, phrases=True)
        return read_table(name, replace(own, header=header))

    # A lone column of words does not show whether it has a header, but its length does.
    labels = read(header=False)
    words = cells.as_numbers(labels.column(labels.width - 1), ".")[1]
    above_numbers = words[0] and not words[1:].any() and len(words) > 2
    # An empty label takes a row away, and a header must not make up for it.
    above_a_gap = words[0] and len(labels) > 2 and (np.diff(labels.row_numbers[1:]) > 1).any()
    if len(labels) > len(table) or above_numbers or (above_a_gap and read(header=None).header):
        labels = read(header=True)
    if len(labels) != len(table):
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')}, but {name} has "
            f"{counted(len(read(header=None)), 'label')}."
        )
    others = sorted(set(range(labels.width)) - set(find_ids(labels, others=1)))
    if column is None and len(others) != 1:
        raise ValueError(f"{name} has {labels.width} columns. Pick the labels with --label.")
    _check_same_order(table, labels)
    position = others[0] if column is None else labels.find(column)
    return Labelled(table, labels, position, inside=False)


def _check_same_order(table: Table, labels: Table) -> None:
    """Refuse labels that have the ids of the rows, but in another order."""
    if not (ours := find_ids(table)) or not (theirs := find_ids(labels, others=1)):
        return
    wanted = cells.as_text(table.column(ours[0])).to_pylist()
    given = cells.as_text(labels.column(theirs[0])).to_pylist()
    if given != wanted and set(given) == set(wanted):
        row = next(i for i, each in enumerate(given) if each != wanted[i])
        problem = f"is {wanted[row]!r} in {table.source}. Sort both files by their ids."
        raise labels.fault(row, theirs[0], problem)


def is_measurement(data: Labelled, choices: Choices) -> bool:
    """Say whether the labels are numbers to predict rather than classes.

    Raises
    ------
    ValueError
        If they may be either, are all alike, or are words that seldom repeat.
    """
    text, name = data.text(), data.labels.name(data.position)
    column = f"The label column of {data.labels.source}, {name},"
    n_distinct = len(text.unique())
    values, words = cells.as_numbers(text, data.labels.decimal or ".")
    if n_distinct == 1:
        raise ValueError(f"{column} has only one class, {text[0]}. {_pick_another(data.labels)}.")
    if 2 * words.sum() > len(words):
        if data.inside and n_distinct > max(20, 0.9 * len(text)):
            raise ValueError(
                f"{column} looks like free text: its values seldom repeat. "
                f"{_pick_another(data.labels)}, or name it in --category if they are classes."
            )
        return False
    distinct, counts = np.unique(values[~words], return_counts=True)
    are_rare = 2 * len(distinct) > len(values)
    if has_fractions := (distinct != np.round(distinct)).any():
        continuous = len(distinct) > 12 or (are_rare and len(distinct) > 3)
    else:  # whole numbers in a file of their own are meant as classes
        thin_tails = len(distinct) > 40 and (counts == 1).mean() > 0.05
        continuous = data.inside and (thin_tails or (are_rare and len(distinct) > 20))
    if not continuous or data.position in data.labels.nominal:
        return False
    # Classes are numbered in turn. Measurements skip many numbers, or bunch and skip some.
    span, quartiles = np.ptp(distinct), np.percentile(values[~words], [25, 75])
    skips = span > len(distinct) * (1 if 3 * np.ptp(quartiles) < span else 1.5)
    are_amounts = has_fractions or (skips and not is_code(data.labels, data.position))
    if data.inside and choices.label is not None and are_amounts:
        return True
    raise ValueError(
        f"{column} looks continuous: it has {len(distinct):,} different numbers. "
        f"{_pick_another(data.labels)}, predict a number with --regress, or name it in --category "
        "if they are classes."
    )


def find_copies(table: Table, positions: Sequence[int], y: np.ndarray) -> list[int]:
    """Return the columns that pair off one to one with the classes `y`, beyond what chance would.

    If all of `positions` do, they are what the classes are meant to be learned from.
    """
    if table.is_array:
        return []
    copies, n_classes = [], y.max() + 1
    for position in positions:
        column = table.column(position)
        if not cells.is_plain(column) or len(count_values(column[:200])[1]) > n_classes:
            continue
        codes = cells.as_text(column).dictionary_encode()
        classes = y[np.asarray(codes.is_valid())]
        pairs = np.asarray(codes.indices.drop_null(), np.int64) * n_classes + classes
        sizes = np.unique(classes, return_counts=True)[1]
        if len(np.unique(pairs)) == len(codes.dictionary) == len(sizes) == n_classes:
            # Shuffled, the column still pairs off if values stay in a class, or swap equal classes.
            ways = sum(lgamma(n + 1) for n in [*sizes, *np.bincount(sizes)])
            if ways - lgamma(len(classes) + 1) < log(0.01 / len(positions)):
                copies.append(position)
    return copies if len(copies) < len(positions) else []


def _find_label(table: Table, choices: Choices) -> int:
    """Pick the chosen column, or one called label or target, or else the last unless in doubt."""
    if choices.label is not None:
        return table.find(choices.label)
    ignored = {*chosen_ids(table, choices), *map(table.find, choices.drop)}
    names = [cells.loose(name) for name in table.header or ()]
    named = [j for j, name in enumerate(names) if name in ("label", "target") and j not in ignored]
    candidates = named or [j for j in range(table.width) if j not in ignored]
    position = next((j for j in reversed(candidates) if not table.is_empty(j)), None)
    if position is None:
        raise ValueError(f"{table.source} has no column with labels in it. See --label.")
    is_meant = named or position in map(table.find, choices.category)
    if not is_meant and (doubt := _doubt(table, position, choices)):
        raise ValueError(
            f"The last column of {table.source}, {table.name(position)}, may not be the label: "
            f"{doubt}. {_pick_another(table)}, or name that one if it is."
        )
    return position


def _doubt(table: Table, position: int, choices: Choices) -> str | None:
    """Say why a column looks like side notes, names or dates, if it does."""
    column = table.column(position)
    if not cells.has_text(column):
        return f"it is of type {column.type}"
    distinct, counts = count_values(column, kept_markers(column, choices)[0])
    if 2 * counts.sum() < len(table):
        return f"only {counts.sum():,} of its {len(table):,} cells are filled"
    if cells.are_dates(distinct):
        return "it holds dates"
    if not choices.regress and seldom_repeat(counts) and cells.as_numbers(distinct, ".")[1].all():
        return f"it has {len(counts):,} different values in {len(table):,} rows"
    return None


def _pick_another(table: Table) -> str:
    """Point to --label, and to the columns that could be classes."""
    names = []
    for position in range(0 if table.is_array else table.width):
        if cells.is_plain(column := table.column(position)):
            counts = count_values(column)[1]
            is_full = 2 * counts.sum() >= len(table)
            if is_full and 1 < len(counts) <= min(MOST_CATEGORIES, counts.sum() / 2):
                names.append((len(counts), table.name(position)))
    examples = f" (such as {listing([name for _, name in sorted(names)], 6)})" if names else ""
    return f"Pick another with --label{examples}"

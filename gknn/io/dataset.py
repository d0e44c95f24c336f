"""From a labelled file to the matrices and targets that an estimator takes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gknn.io import cells
from gknn.io.columns import Columns, learn_features, read_numbers, tally_notes
from gknn.io.kinds import find_id, find_ids, is_empty
from gknn.io.queries import reading_for
from gknn.io.readers import labels_beside, read_table
from gknn.io.table import Choices, Reading, Table, counted, find_names, listing
from gknn.io.words import encode_words, kept_markers, vocabulary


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

    def take(self, which: np.ndarray) -> "Labelled":
        table = self.table.take(which)
        return replace(self, table=table, labels=table if self.inside else self.labels.take(which))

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
        return self.take(keep).noting(note)

    def noting(self, *notes: str) -> "Labelled":
        return replace(self, table=self.table.noting(*notes))


@dataclass(frozen=True)
class Samples:
    X: np.ndarray
    y: np.ndarray  # numbers to predict, or positions in `Dataset.classes`
    rows: np.ndarray  # the number of each row in its file


@dataclass(frozen=True)
class Dataset:
    source: str
    columns: Columns
    train: Samples
    test: Samples | None
    classes: list[str] | None  # None for regression; those that only test rows have come last
    notes: list[str]


def read_labelled(name: str, labels: str | None, reading: Reading, choices: Choices) -> Labelled:
    """Read a file with its labels: the file `labels`, another array of an .npz, or a column."""
    table = read_table(name, replace(reading, missing=tuple(choices.missing)))
    if choices.label is None and labels is None and table.is_array:
        labels = labels_beside(name, len(table))
        if labels is None and table.notes:  # images have no last column to speak of
            raise ValueError(f"{name} holds no labels. Name the file that does with --labels.")
    if labels is not None:
        data = _with_labels_from(labels, table, reading, choices.label)
    else:
        data = Labelled(table, table, _find_label(table, choices), inside=True)
    if not choices.regress:
        kept, notes = kept_markers(data.column(), data.labels.name(data.position), choices)
        data = replace(data, kept=kept).noting(*notes)
    return data.without_unlabelled()


def split(data: Labelled, test_size: float, seed: int) -> tuple[Labelled, Labelled]:
    """Hold out a random share of the rows. Both parts keep the order of the file."""
    n_test = max(1, round(test_size * len(data)))
    if n_test >= len(data):
        raise ValueError(
            f"Holding out {n_test} of {counted(len(data), 'row')} leaves none to train on. "
            f"Lower --test-size, or add rows."
        )
    order = np.random.default_rng(seed).permutation(len(data))
    return data.take(np.sort(order[n_test:])), data.take(np.sort(order[:n_test]))


def prepare(
    data: Labelled,
    choices: Choices,
    *,
    hold_out: tuple[float, int] | None = None,
    test_files: tuple[str, str | None, Reading] | None = None,
) -> Dataset:
    """Encode `data`, learning from its training rows only.

    The test rows, if any, are held out by (share, seed) or read from (data, labels, reading).
    """
    forced = {data.table.find(name) for name in choices.category}
    if not choices.regress and not (data.inside and data.position in forced):
        _check_classes(data)
    train, test = split(data, *hold_out) if hold_out else (data, None)
    columns, notes = _learn_columns(train, find_ids(data.table), forced, choices)
    notes = [*data.table.notes, *notes]
    positions = test_positions = [feature.position for feature in columns.features]
    if test_files:
        column = None if data.inside else choices.label
        test, test_positions = _read_test(*test_files, columns, column)
        test = replace(test, kept=data.kept).without_unlabelled()
        notes += [f"{test.table.source}: {note}" for note in test.table.notes if note not in notes]
    classes = None
    if not choices.regress:
        classes, merges = vocabulary(train.text(), as_typed=choices.as_typed)
        notes += merges
        if test is not None and (new := _new_classes(test, classes, choices.as_typed)):
            classes += new
            notes.append(f"No training row has the test rows' label {listing(new)}.")
    tally: Counter = Counter()

    def samples(part: Labelled, positions: list[int]) -> Samples:
        if classes is None:
            unit = cells.shared_unit(train.text()[:1000].to_pylist())
            y = read_numbers(part.labels, part.position, unit)
        else:
            y = encode_words(part.text(), classes, as_typed=choices.as_typed)
        return Samples(columns.encode(part.table, positions, tally), y, part.table.rows)

    training = samples(train, positions)
    testing = None if test is None else samples(test, test_positions)
    return Dataset(
        data.table.source, columns, training, testing, classes, notes + tally_notes(tally)
    )


def _find_label(table: Table, choices: Choices) -> int:
    """Pick the chosen column, or one called label or target, or the last that could be a label."""
    if choices.label is not None:
        return table.find(choices.label)
    ignored = {*find_ids(table), *map(table.find, choices.drop)}
    names = [cells.loose(name) for name in table.header or ()]
    named = [j for j, name in enumerate(names) if name in ("label", "target") and j not in ignored]
    candidates = named or [j for j in range(table.width) if j not in ignored]
    position = next((j for j in reversed(candidates) if not is_empty(table, j)), None)
    if position is None:
        raise ValueError(f"{table.source} has no column with labels in it. See --label.")
    return position


def _with_labels_from(name: str, table: Table, reading: Reading, column: str | None) -> Labelled:
    def read(header: bool | None) -> Table:
        return read_table(name, Reading(encoding=reading.encoding, header=header, phrases=True))

    # A lone column of words does not show whether it has a header, but its length does.
    labels = read(header=False)
    words = cells.as_numbers(labels.column(labels.width - 1), ".")[1]
    above_numbers = words[0] and not words[1:].any() and len(words) > 2
    # An empty label takes a row away, and a header must not make up for it.
    above_a_gap = words[0] and len(labels) > 2 and (np.diff(labels.rows[1:]) > 1).any()
    if len(labels) > len(table) or above_numbers or (above_a_gap and read(header=None).header):
        labels = read(header=True)
    if len(labels) != len(table):
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')}, but {name} has "
            f"{counted(len(read(header=None)), 'label')}."
        )
    if column is None and labels.width > 1 + len(find_ids(labels)):
        raise ValueError(f"{name} has {labels.width} columns. Pick the labels with --label.")
    _check_same_order(table, labels)
    return Labelled(table, labels, _find_label(labels, Choices(column)), inside=False)


def _check_same_order(table: Table, labels: Table) -> None:
    """Refuse labels that have the ids of the rows, but in another order."""
    ours, theirs = find_id(table), find_id(labels)
    if ours is None or theirs is None:
        return
    wanted = cells.as_text(table.column(ours)).to_pylist()
    given = cells.as_text(labels.column(theirs)).to_pylist()
    if given != wanted and set(given) == set(wanted):
        row = next(i for i, each in enumerate(given) if each != wanted[i])
        problem = f"is {wanted[row]!r} in {table.source}. Sort both files by their ids."
        raise labels.fault(row, theirs, problem)


def _read_test(
    name: str, labels: str | None, reading: Reading, columns: Columns, column: str | None
) -> tuple[Labelled, list[int]]:
    table = read_table(name, reading_for(columns, reading))
    positions, label, _ = columns.match(table)
    if labels is None and label is None and table.is_array:
        labels = labels_beside(name, len(table))
    if labels is not None:
        return _with_labels_from(labels, table, reading, column), positions
    if label is None:
        raise ValueError(f"{name} has no labels. Add them, or name their file with --test-labels.")
    return Labelled(table, table, label, inside=True), positions


def _learn_columns(
    train: Labelled, ids: list[int], forced: set[int], choices: Choices
) -> tuple[Columns, list[str]]:
    table = train.table
    label = train.position if train.inside else None
    dropped = sorted(set(map(table.find, choices.drop)))
    if label in dropped:
        raise ValueError(f"{table.name(train.position)} cannot be both the label and dropped.")
    ids = [j for j in ids if j != label]
    copy = None  # of labels that come from another file
    if not train.inside and train.labels.header and table.header:
        copy = find_names([train.labels.header[train.position]], table.names)[0]
    ignored = {label, copy, *ids, *dropped}
    wanted = dict.fromkeys(map(table.find, choices.only)) or range(table.width)
    candidates = [j for j in wanted if j not in ignored]
    features, notes = learn_features(table, candidates, forced, choices)
    if dropped:
        notes.insert(0, f"Dropped {listing([table.name(j) for j in dropped])}.")
    if copy is not None and copy not in dropped:
        notes.insert(0, f"Left out {table.name(copy)}, which has the name of the labels.")
    for row_id in (j for j in ids if j not in dropped):
        notes.insert(0, f"Left out {table.name(row_id)}, which only tells the rows apart.")
    if not features:
        advice = " ".join(notes) or "If it has several columns, pass --separator."
        raise ValueError(f"{table.source} has no feature beside the label. {advice}")
    name = train.labels.name(train.position) if train.inside else train.labels.source
    named = table.header is not None
    columns = Columns(
        features,
        table.width,
        named,
        name,
        label,
        ids[0] if ids else None,
        choices.as_typed,
        table.is_array,
        choices.missing,
        table.decimal,
        table.encoding,
    )
    return columns, notes


def _new_classes(test: Labelled, classes: list[str], as_typed: bool) -> list[str]:
    text = test.text()
    unknown = encode_words(text, classes, as_typed=as_typed) == len(classes)
    return vocabulary(text.filter(unknown), as_typed=as_typed)[0]


def _check_classes(data: Labelled) -> None:
    """Refuse labels that are all alike, seldom repeat, or are numbers that take many values."""
    text = data.text()
    column = f"The label column of {data.labels.source}, {data.labels.name(data.position)},"
    if len(text.unique()) == 1:
        raise ValueError(f"{column} has only one class, {text[0]}. Pick another with --label.")
    values, words = cells.as_numbers(text, data.labels.decimal or ".")
    if 2 * words.sum() > len(words):
        if data.inside and len(text.unique()) > max(20, 0.9 * len(text)):
            raise ValueError(
                f"{column} looks like free text: its values seldom repeat. Pick another with "
                "--label, or name it in --category if they are classes."
            )
        return
    distinct, counts = np.unique(values[~words], return_counts=True)
    seldom_repeat = 2 * len(distinct) > len(values)
    if (distinct != np.round(distinct)).any():
        continuous = len(distinct) > 12 or (seldom_repeat and len(distinct) > 3)
    elif not data.inside:  # whole numbers in a file of their own are meant as classes
        return
    else:
        thin_tails = len(distinct) > 40 and (counts == 1).mean() > 0.05
        continuous = thin_tails or (seldom_repeat and len(distinct) > 20)
    if continuous:
        raise ValueError(
            f"{column} looks continuous: it has {len(distinct):,} different numbers. Pick another "
            "with --label, predict a number with --regress, or name it in --category if they are "
            "classes."
        )

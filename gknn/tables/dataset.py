"""From a labelled file to the matrices and targets that a model takes."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from gknn.tables.cells import shared_unit
from gknn.tables.columns import Columns, read_numbers, tally_notes
from gknn.tables.features import learn_features
from gknn.tables.ids import chosen_ids, spare_ids
from gknn.tables.labels import Labelled, find_copies, is_measurement, with_labels_from
from gknn.tables.queries import reading_for
from gknn.tables.readers import labels_beside, read_table
from gknn.tables.table import Choices, Reading, counted, find_names, listing
from gknn.tables.words import encode_words, vocabulary


@dataclass(frozen=True)
class Samples:
    X: np.ndarray
    y: np.ndarray  # numbers to predict, or positions in `Dataset.classes`
    row_numbers: np.ndarray  # in the file

    def take(self, which: np.ndarray) -> "Samples":
        return Samples(self.X[which], self.y[which], self.row_numbers[which])


@dataclass(frozen=True)
class Dataset:
    source: str
    columns: Columns
    train: Samples
    test: Samples | None
    classes: list[str] | None  # None for regression; those that only test rows have come last
    notes: list[str]


def split(n_rows: int, test_size: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Hold out a random fraction of the rows. Both parts keep the order of the file."""
    n_test = max(1, round(test_size * n_rows))
    if n_test >= n_rows:
        raise ValueError(
            f"Holding out {n_test} of {counted(n_rows, 'row')} leaves none to train on. "
            f"Lower --test-size, or add rows."
        )
    order = np.random.default_rng(seed).permutation(n_rows)
    return np.sort(order[n_test:]), np.sort(order[:n_test])


def prepare(
    data: Labelled,
    choices: Choices,
    *,
    hold_out: tuple[float, int] | None = None,
    test_files: tuple[str, str | None, Reading] | None = None,
) -> Dataset:
    """Encode `data`, learning from its training rows only.

    The test rows, if any, are held out by (fraction, seed) or read from (data, labels, reading).
    """
    notes, classes = list(data.table.notes), None
    is_forced = data.inside and data.position in map(data.table.find, choices.category)
    train, held_out = split(len(data), *hold_out) if hold_out else (None, None)
    labels = data.text() if train is None else data.text().take(train)
    if not choices.regress and (is_forced or not is_measurement(data, choices)):
        classes, merges = vocabulary(labels, as_typed=choices.as_typed)
        notes += merges
    elif not choices.regress:
        notes.append("The label is a measurement. If its numbers are classes, pass --category.")
    y = None if classes is None else encode_words(labels, classes, as_typed=choices.as_typed)
    columns, about_columns = _learn_columns(data, train, y, choices)
    notes += about_columns
    test = data  # the file that has any test rows
    if test_files:
        test, positions = _read_test(*test_files, columns, None if data.inside else choices.label)
        test = replace(test, kept=data.kept).without_unlabelled()
        notes += [f"{test.table.source}: {note}" for note in test.table.notes if note not in notes]
    if classes is not None and (new := _new_classes(test, classes, choices.as_typed)):
        classes += new
        notes.append(f"No training row has the test rows' label {listing(new)}.")
    tally: Counter = Counter()

    def samples(file: Labelled, positions: list[int]) -> Samples:
        if classes is None:
            y = read_numbers(file.labels, file.position, shared_unit(labels[:1000].to_pylist()))
        else:
            y = encode_words(file.text(), classes, as_typed=choices.as_typed)
        return Samples(columns.encode(file.table, positions, tally), y, file.table.row_numbers)

    training = samples(data, [feature.position for feature in columns.features])
    testing = samples(test, positions) if test_files else None
    if train is not None and held_out is not None:
        training, testing = training.take(train), training.take(held_out)
    notes += tally_notes(tally)
    return Dataset(data.table.source, columns, training, testing, classes, notes)


def _read_test(
    name: str, labels: str | None, reading: Reading, columns: Columns, column: str | None
) -> tuple[Labelled, list[int]]:
    table = read_table(name, reading_for(columns, reading))
    positions, label, _ = columns.match(table)
    if labels is None and label is None:
        labels = labels_beside(table)
    if labels is not None:
        return with_labels_from(labels, table, reading, column), positions
    if label is None:
        raise ValueError(f"{name} has no labels. Add them, or name their file with --test-labels.")
    return Labelled(table, table, label, inside=True), positions


def _learn_columns(
    data: Labelled, train: np.ndarray | None, y: np.ndarray | None, choices: Choices
) -> tuple[Columns, list[str]]:
    """Learn from the rows `train`, or from all. `y` is their classes, if they have any."""
    table = data.table if train is None else data.table.take(train)
    label = data.position if data.inside else None
    dropped = sorted(set(map(table.find, choices.drop)))
    ids = chosen_ids(data.table, choices)
    if label in dropped or (choices.id is not None and label == ids[0]):
        role = "dropped" if label in dropped else "the id"
        raise ValueError(f"{table.name(data.position)} cannot be both the label and {role}.")
    ids = [j for j in ids if j != label]
    reasons = dict.fromkeys(ids, "only tells the rows apart (see --keep)")
    if not data.inside and data.labels.header and table.header:
        copy = find_names([data.labels.header[data.position]], table.names)[0]
        if copy is not None:
            reasons[copy] = "has the name of the labels"
    wanted = dict.fromkeys(map(table.find, choices.only)) or range(table.width)
    candidates = [j for j in wanted if j != label and j not in reasons and j not in dropped]
    if y is not None:
        copies = set(find_copies(table, candidates, y)) - choices.features_in(table)
        reasons |= dict.fromkeys(sorted(copies), "only repeats the label (see --keep)")
    features, about = learn_features(table, [j for j in candidates if j not in reasons], choices)
    notes = [f"Left out {table.name(j)}, which {reasons[j]}." for j in reasons if j not in dropped]
    if dropped:
        notes.append(f"Dropped {listing([table.name(j) for j in dropped])}.")
    notes += about
    if not features:
        advice = " ".join(notes) or "If it has several columns, pass --separator."
        raise ValueError(f"{table.source} has no feature beside the label. {advice}")
    taken = {*reasons, *(feature.position for feature in features)}
    ids = ids or spare_ids(table, [j for j in candidates if j not in taken])
    columns = Columns(
        features,
        table.width,
        named=table.header is not None,
        label=table.name(data.position) if data.inside else data.labels.source,
        label_position=label,
        id_position=ids[0] if ids else None,
        id_name=table.header[ids[0]] if ids and table.header else None,
        as_typed=choices.as_typed,
        is_array=table.is_array,
        missing=choices.missing,
        decimal=table.decimal,
        encoding=table.encoding,
    )
    return columns, notes


def _new_classes(test: Labelled, classes: list[str], as_typed: bool) -> list[str]:
    text = test.text()
    unknown = encode_words(text, classes, as_typed=as_typed) == len(classes)
    return vocabulary(text.filter(unknown), as_typed=as_typed)[0]

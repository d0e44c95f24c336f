"""Learns, from the training rows, how each column becomes a feature."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gknn.tables import cells
from gknn.tables.columns import Feature
from gknn.tables.kinds import kind_of
from gknn.tables.table import Choices, Table, listing
from gknn.tables.words import encode_words, kept_markers, vocabulary

MOST_FORCED_CATEGORIES = 2000


def learn_features(
    table: Table, positions: Sequence[int], choices: Choices
) -> tuple[list[Feature], list[str]]:
    """Decide what each column is, from the training rows. Return the features, and notes."""
    features, left_out = [], []
    notes: list[str] = []
    forced, kept = (set(map(table.find, names)) for names in (choices.category, choices.keep))
    doubts = defaultdict(list)  # the columns that each note is about
    for position in positions:
        name = table.name(position)
        if position in forced and not table.is_empty(position):
            kind, unit = "category", ""
        elif table.is_array:
            features.append(Feature(name, position))
            continue
        else:
            kind, unit = kind_of(table, position, keep=position in kept)
        if kind == "number":
            features.append(_learn_numbers(table, position, unit, notes))
        elif kind == "category":
            markers, about = kept_markers(table.column(position), choices)
            features.append(_learn_categories(table, position, markers, choices.as_typed, notes))
            for note in about:
                doubts[note].append(name)
        elif kind != "empty" or (table.header and table.header[position]):
            left_out.append(f"{name} ({kind})")
    notes += [note.format(listing(names)) for note, names in doubts.items()]
    if left_out:
        notes.append(f"Left out {listing(left_out)}.")
    if encoded := [f"{f.name} ({len(f.categories)})" for f in features if f.categories]:
        notes.append(f"One-hot encoded the categories of {listing(encoded)}.")
    return features, list(dict.fromkeys(notes))


def _learn_numbers(table: Table, position: int, unit: str, notes: list[str]) -> Feature:
    """Stray words are passed over here, since `Columns.encode` reports all of them at once."""
    name = table.name(position)
    values, _ = cells.as_numbers(table.column(position), table.decimal or ".", unit)
    negatives = values[values < 0]
    if len(negatives) > 2 and negatives.min() == negatives.max() <= -9:
        notes.append(f"If {negatives[0]:g} marks a missing value, pass --missing {negatives[0]:g}.")
    if unit:
        notes.append(f"Read {name} as numbers, without the unit {unit}.")
    if len(table) > 3 and np.ptp(values - table.row_numbers) == 0:
        notes.append(f"{name} counts the rows. If it is no measurement, --drop it.")
    return Feature(name, position, float(np.nanmedian(values)), unit=unit)


def _learn_categories(
    table: Table, position: int, markers: list[str], as_typed: bool, notes: list[str]
) -> Feature:
    name, text = table.name(position), cells.as_text(table.column(position), markers).drop_null()
    words, merges = vocabulary(text, as_typed=as_typed)
    if len(words) > MOST_FORCED_CATEGORIES:
        raise ValueError(
            f"{name} has {len(words):,} categories, and the limit is {MOST_FORCED_CATEGORIES:,}. "
            "Group them, or --drop the column."
        )
    notes += merges
    commonest = np.bincount(encode_words(text, words, as_typed=as_typed)).argmax()
    return Feature(name, position, words[commonest], words)

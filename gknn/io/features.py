"""Learns, from the training rows, how each column becomes a feature."""

from collections.abc import Sequence

import numpy as np

from gknn.io import cells
from gknn.io.columns import Feature
from gknn.io.kinds import is_empty, kind_of
from gknn.io.table import Choices, Table, listing
from gknn.io.words import encode_words, kept_markers, vocabulary

MOST_FORCED_CATEGORIES = 2000


def learn_features(
    table: Table, positions: Sequence[int], choices: Choices
) -> tuple[list[Feature], list[str]]:
    """Decide what each column is, from the training rows. Return the features, and notes."""
    features, left_out = [], []
    notes: list[str] = []
    forced, kept = (set(map(table.find, names)) for names in (choices.category, choices.keep))
    for position in positions:
        if position in forced and not is_empty(table, position):
            features.append(_learn_categories(table, position, choices, notes))
            continue
        if table.is_array:
            features.append(Feature(table.name(position), position))
            continue
        kind, unit = kind_of(table, position, keep=position in kept)
        if kind == "number":
            features.append(_learn_numbers(table, position, unit, notes))
        elif kind == "category":
            features.append(_learn_categories(table, position, choices, notes))
        elif kind != "empty" or (table.header and table.header[position]):
            left_out.append(f"{table.name(position)} ({kind})")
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
    if len(table) > 3 and np.ptp(values - table.rows) == 0:
        notes.append(f"{name} counts the rows. If it is no measurement, --drop it.")
    return Feature(name, position, float(np.nanmedian(values)), unit=unit)


def _learn_categories(table: Table, position: int, choices: Choices, notes: list[str]) -> Feature:
    name, column, as_typed = table.name(position), table.column(position), choices.as_typed
    kept, doubts = kept_markers(column, name, choices)
    text = cells.as_text(column, kept).drop_null()
    words, merges = vocabulary(text, as_typed=as_typed)
    if len(words) > MOST_FORCED_CATEGORIES:
        raise ValueError(
            f"{name} has {len(words):,} categories, and the limit is {MOST_FORCED_CATEGORIES:,}. "
            "Group them, or --drop the column."
        )
    notes += doubts + merges
    commonest = np.bincount(encode_words(text, words, as_typed=as_typed)).argmax()
    return Feature(name, position, words[commonest], words)

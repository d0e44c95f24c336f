"""What a column holds: numbers, categories, dates, free text or nothing."""

import re
from collections.abc import Container

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.tables import cells
from gknn.tables.ids import is_code
from gknn.tables.table import Table

MOST_CATEGORIES = 100  # a column with more distinct words is free text
_MOST_STEPS = 25  # of a count that ends in a word
_DATE_NAME = r"(^|[ _])(date|timestamp)($|[ _])|日期"


def kind_of(table: Table, position: int, *, keep: bool = False) -> tuple[str, str]:
    """Return what a column holds, and the unit if that is numbers typed with one.

    With `keep`, it is numbers if at least half of it is, and else categories.
    """
    column = table.column(position)
    if table.is_empty(position):
        return "empty", ""
    if not cells.is_plain(column):
        return "dates" if pa.types.is_temporal(column.type) else f"of type {column.type}", ""
    values, words = cells.as_numbers(column, table.decimal or ".")
    are_names = not keep and (position in table.nominal or is_code(table, position))
    if not words.any() and not are_names:
        # A spreadsheet's count of days, or 20240131, is a date only by its column's name.
        is_date = not keep and re.search(_DATE_NAME, cells.loose(table.name(position)))
        return "dates" if is_date and np.nanmin(values) > 10_000 else "number", ""
    distinct, counts = count_values(column)
    if not keep and cells.are_dates(distinct):
        return "dates", ""
    unit = cells.shared_unit(distinct[:1000].to_pylist())
    values, words = cells.as_numbers(distinct, table.decimal or ".", unit)
    if not are_names and (2 * counts[~words].sum() >= counts.sum() or words.mean() < 0.5):
        is_whole = not (values[np.isfinite(values)] % 1).any()
        if keep or not is_whole or not _words_belong(distinct, counts, words):
            return "number", unit
    never_repeats = len(counts) == counts.sum() > 3
    if keep or not (len(counts) > MOST_CATEGORIES or seldom_repeat(counts) or never_repeats):
        return "category", ""
    return "too many codes" if are_names else "free text", ""


def count_values(column: pa.Array, keep: Container[str] = ()) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells that are not missing, as text, and how often each comes."""
    found = pc.value_counts(cells.as_text(column, keep).drop_null())
    return found.field("values"), np.asarray(found.field("counts"))


def seldom_repeat(counts: np.ndarray) -> bool:
    return len(counts) > 10 and 2 * len(counts) > counts.sum()


def _words_belong(distinct: pa.Array, counts: np.ndarray, words: np.ndarray) -> bool:
    """Say whether the words among whole numbers are values like them, rather than slips.

    They are if one comes back in a short scale (0, 1, 2, 3+), or if many are codes (PC 17599).
    """
    steps = words & (counts > 1) & cells.matches(distinct, r"[\pL\pN<>≤≥].*")
    codes = words & cells.matches(distinct, r"\pL.*\d.*|.*\d.*\pL.*\d.*")
    is_scale = steps.any() and len(counts) <= _MOST_STEPS and not seldom_repeat(counts)
    return bool(is_scale or codes.sum() >= max(2, len(counts) / 20))

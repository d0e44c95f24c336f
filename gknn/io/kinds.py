"""What a column holds: numbers, categories, dates, free text, ids or nothing."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.io import cells
from gknn.io.table import Table

MOST_CATEGORIES = 100  # a column with more distinct words is free text
_ID_NAMES = {"id", "编号", "序号", "unnamed: 0", "__index_level_0__"}
_DATE_NAME = r"(^|[ _])(date|timestamp)($|[ _])|日期"


def kind_of(table: Table, position: int) -> tuple[str, str]:
    """Return what a column holds, and the unit if that is numbers typed with one."""
    column = table.column(position)
    if is_empty(table, position):
        return "empty", ""
    if not cells.is_plain(column):
        return "dates" if pa.types.is_temporal(column.type) else f"of type {column.type}", ""
    values, words = cells.as_numbers(column, table.decimal or ".")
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


def is_empty(table: Table, position: int) -> bool:
    column = table.column(position)
    if table.is_array or not cells.is_plain(column):
        return column.null_count == len(column)
    return all(cells.as_text(part).null_count == len(part) for part in (column[:64], column))


def counts_rows(table: Table, position: int) -> bool:
    """Say whether a column goes up by one from 0 or 1, row after row."""
    column = table.column(position)
    if len(table) < 4 or not cells.is_plain(column):
        return False
    parts = (cells.as_numbers(part, ".")[0] for part in (column[:4], column))
    return all(values[0] in (0, 1) and (np.diff(values) == 1).all() for values in parts)


def find_ids(table: Table) -> list[int]:
    """Return the columns that tell the rows apart: those called id, then an unnamed first one."""
    if table.is_array or table.width < 2:
        return []
    if table.header is None:
        return [0] if counts_rows(table, 0) else []
    named = [j for j, name in enumerate(table.header) if cells.loose(name) in _ID_NAMES]
    if table.header[0] or not cells.is_plain(table.column(0)):
        return named
    text = cells.as_text(table.column(0))
    is_index = not text.null_count and not cells.matches(text, r"-?\d*[.,]\d*[1-9]\d*").any()
    return [*named, 0] if is_index else named


def find_id(table: Table) -> int | None:
    """Return the id column that `predict` copies."""
    return next(iter(find_ids(table)), None)

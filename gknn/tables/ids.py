"""Finds the columns that only tell the rows apart. None is a feature, and `predict` copies one."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from gknn.tables import cells
from gknn.tables.table import Choices, Table

# These are matched against the words of a name, so OrderId and order_id are both "order id".
_INDEX = "unnamed 0|index level 0"  # as pandas calls one that has no name
_ALWAYS_ID = f"id|编号|序号|{_INDEX}"
_ID = "(.* )?(id|uid|uuid|guid|identifier)|id .*|.*(编号|序号)"
_JOINED_ID = r"(\w{4,}|row|doc|p)id"  # customerid, but also liquid
_CODE = f"{_ID}|(.* )?(zip|(zip|post|pin|bar|(?<!of ))code)"
_MAYBE_ID = f"{_CODE}|{_JOINED_ID}|(.* )?(no|nr|num|number|key)|index|idx|row|serial|sno"
_AXIS = "(.* )?(x|t|time|age|hour|day|week|month|year)s?"


def is_code(table: Table, position: int) -> bool:
    """Say whether a column's name, such as store_id, makes its whole numbers mere names."""
    return _is_called(table, position, _CODE) and not has_fractions(table, position)


def marked_ids(table: Table) -> list[int]:
    """Return the columns that a file marks as ids, by name or as its index.

    These need no judgement of many rows, so they are also found in a small batch of queries.
    """
    if table.is_array or table.width < 2:
        return []
    if table.header is None:
        return [0] if _counts_from_one(table, gaps=False) else []
    named = [j for j in range(table.width) if _is_named_id(table, j)]
    index = list(table.index)
    if not table.header[0] and cells.is_plain(column := table.column(0)):
        index += [] if cells.as_text(column).null_count or has_fractions(table, 0) else [0]
    return _named_first(table, named + index)


def find_ids(table: Table, others: int = 2) -> list[int]:
    """Return the marked ids of a whole file, and the columns that its rows show to be ids.

    The latter are looked for only if the file has `others` more columns: a label and a feature.
    """
    found = marked_ids(table)
    if not table.is_array and table.width - len(found) > others and len(table) >= 4:
        named = (j for j in range(table.width) if _is_called(table, j, _MAYBE_ID))
        found += [j for j in named if _tells_rows_apart(table, j)]
        found += [0] if _numbers_the_rows(table) else []
    return _named_first(table, found)


def chosen_ids(table: Table, choices: Choices) -> list[int]:
    """Return the user's id, then those that are found and that the user does not want to use."""
    given = [] if choices.id is None else [table.find(choices.id)]
    settled = {*given, *choices.features_in(table)}
    return given + [j for j in find_ids(table) if j not in settled]


def spare_ids(table: Table, unused: Sequence[int]) -> list[int]:
    """Return the `unused` columns that can stand in for an id: by name, or by being the first."""
    named = [j for j in unused if _is_called(table, j, f"{_ID}|{_JOINED_ID}")]
    found = named or [j for j in unused if j == 0]
    return [j for j in found if cells.has_text(table.column(j)) and not table.is_empty(j)]


def _named_first(table: Table, positions: list[int]) -> list[int]:
    return sorted(dict.fromkeys(positions), key=lambda j: _is_called(table, j, f"|{_INDEX}"))


def _is_called(table: Table, position: int, pattern: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", table.header[position]) if table.header else ""
    return re.fullmatch(pattern, " ".join(re.findall(r"[^\W_]+", cells.loose(name)))) is not None


def _is_named_id(table: Table, position: int) -> bool:
    """An id may repeat if it leads the row, as a patient's does over many visits."""
    if not _is_called(table, position, f"{_ALWAYS_ID}|{_ID}"):
        return False
    if _is_called(table, position, _ALWAYS_ID) or not cells.is_plain(table.column(position)):
        return True
    leads = position == 0 and len(table.column(0).unique()) > 10
    return (leads and not has_fractions(table, 0)) or _tells_rows_apart(table, position)


def _tells_rows_apart(table: Table, position: int) -> bool:
    column = table.column(position)
    if not cells.is_plain(column) or has_fractions(table, position):
        return False
    return pc.count_distinct(cells.as_text(column)).as_py() >= 0.9 * len(table)


def has_fractions(table: Table, position: int) -> bool:
    values, _ = cells.as_numbers(table.column(position), table.decimal or ".")
    return bool((values[np.isfinite(values)] % 1).any())


def _numbers_the_rows(table: Table) -> bool:
    """Say whether the first column has whole numbers too close together not to repeat by chance.

    n measurements among `span` values would have about n² / 2 span pairs of equal ones.
    """
    column = table.column(0)
    if _is_called(table, 0, _AXIS) or not cells.is_plain(column) or has_fractions(table, 0):
        return False
    values = np.sort(cells.as_numbers(column, ".")[0])
    if not np.isfinite(values).all() or np.diff(values).min() != 1:
        return False
    are_years = values[0] > 1700 and values[-1] < 2100
    beyond_chance = len(values) ** 2 >= 14 * (np.ptp(values) + 1) and not are_years
    return beyond_chance or (table.header is None and _counts_from_one(table, gaps=True))


def _counts_from_one(table: Table, *, gaps: bool) -> bool:
    """Say whether the first column rises from 0 or 1 by ones, or with `gaps` by small steps."""
    column = table.column(0)
    if len(table) < 4 or not cells.is_plain(column):
        return False
    if cells.as_numbers(column[:1], ".")[0][0] not in (0, 1):
        return False
    steps = np.diff(cells.as_numbers(column, ".")[0])
    return bool((steps >= 1).all() and (steps - 1).sum() <= gaps * 2 * (len(table) - 4))

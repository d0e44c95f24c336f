"""Finds where a table starts among rows of text, and whether its first row names the columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.tables.cells import MISSING, is_number, loose, shared_unit, tidy
from gknn.tables.table import Reading, Table, counted

Row = list[str]
SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 50


@dataclass(frozen=True)
class Layout:
    """The shape of a table, as its first rows show it."""

    start: int  # how many rows come before the data
    width: int
    header: tuple[str, ...] | None
    notes: tuple[str, ...]


def usual_width(rows: Sequence[Row]) -> int:
    """Return the commonest number of cells among rows that have any. Later rows win a tie."""
    widths = Counter(len(row) for row in reversed(rows) if any(row))
    return max(widths, key=widths.__getitem__, default=0)


def find_layout(rows: Sequence[Row], reading: Reading, source: str) -> Layout:
    """Tell the title, the header and the data apart in a file's first rows, of trimmed cells."""
    below = rows[reading.skip or 0 :]
    if not any(map(any, below)):
        return Layout(len(rows), 0, None, ())
    sample = _Sample(below)
    top = range(min(len(below), _MOST_TITLE_ROWS))
    expected = set(map(loose, reading.expected or ()))
    named = [i for i in top if expected and expected <= set(map(loose, below[i]))]
    if named:
        first = named[0]
    elif reading.skip is None:
        first = sample.first_row(top)
    else:
        first = next(i for i, row in enumerate(below) if any(row))
    number = (reading.skip or 0) + first + 1
    if (has_header := reading.header) is None:
        has_header = bool(named) or sample.is_header(first)
    if has_header is None:
        raise ValueError(
            f"{source}, row {number} mixes names and numbers, so it may be the header or a row of "
            f"data with a stray word: {', '.join(below[first][:8])}. Pass --header or --no-header."
        )
    # With no header, a row of empty cells at the top may have been meant as a record.
    titles = sum(any(row) or (len(row) > 1 and not has_header) for row in rows[: number - 1])
    notes = (f"Skipped {counted(titles, 'row')} above the table.",) if titles else ()
    if not has_header:
        return Layout(number - 1, sample.width, None, notes)
    names = _names(sample, first, source, number)
    width = max(sample.width, extent(names))
    return Layout(number, width, distinct_names(names[:width]), notes)


def _names(sample: "_Sample", first: int, source: str, number: int) -> Row:
    """Return a name for each column from the header, which is row `number` of the file."""
    names = sample.rows[first]
    if len(sample.units) > 1 and first + 2 < len(sample.rows) and sample.has_names(first + 1):
        raise ValueError(
            f"{source}, rows {number} and {number + 1} both look like a header. Pass --skip "
            f"{number} if the first is a title, or delete the second if it holds units."
        )
    if names[0] == "#" and len(names) > sample.width:  # as NumPy's savetxt writes it
        names = names[1:]
    if len(names) == sample.width - 1 and sample.has_row_names(first + 1):  # as R writes tables
        return ["", *names]
    if len(names) < sample.width or extent(names) > sample.usual:
        raise ValueError(
            f"{source}, row {number} has {counted(len(names), 'name')}, but the rows below it have "
            f"{sample.width} cells. Name each column once, or pass --skip {number} for a title."
        )
    return names


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Tidy the names, and number those that repeat."""
    seen: Counter[str] = Counter()
    result = []
    for name in map(tidy, names):
        seen[name] += 1
        result.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return tuple(result)


def text_columns(rows: Sequence[Row], width: int) -> list[pa.Array]:
    return [pa.array([row[j] for row in rows], pa.string()) for j in range(width)]


def text_table(source: str, columns: list[pa.Array], first_row: int, layout: Layout) -> Table:
    """Return consecutive rows of text as a table, trimmed and without the empty rows."""
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = np.zeros(len(columns[0]) if columns else 0, bool)
    for column in columns:
        filled |= np.asarray(pc.binary_length(column)) > 0
        if filled.all():
            break
    cells = pa.table(columns, names=[""] * len(columns))
    cells = cells if filled.all() else cells.filter(filled)
    numbers, empty = (first_row + np.flatnonzero(which) for which in (filled, ~filled))
    return Table(source, cells, numbers, layout.header, notes=layout.notes, empty_row_numbers=empty)


def extent(row: Row) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((j + 1 for j in reversed(range(len(row))) if row[j]), 0)


class _Sample:
    """The first rows of a file. Their later half shows what a row of data looks like."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        filled = [row for row in rows if any(row)]
        self.usual = usual = usual_width(filled)
        body = [row for row in filled[len(filled) // 2 :] if len(row) >= usual] or filled
        self.width = min(usual, max(map(extent, body)))
        self.used = [j for j in range(self.width) if any(j < len(r) and r[j] for r in body)]
        self.units: dict[int, str] = {}  # by numeric column
        for j in self.used:
            values = [row[j] for row in body if j < len(row) and row[j] not in MISSING]
            if 2 * sum(map(is_number, values)) >= len(values) > 0:
                self.units[j] = ""
            elif unit := shared_unit(values):
                self.units[j] = unit

    def _filled(self, row: Row) -> int:
        return sum(bool(row[j]) for j in self.used if j < len(row))

    def _count(self, row: Row) -> tuple[int, int]:
        """Count the numbers and the words that `row` has in the numeric columns."""
        filled = [j for j in self.units if j < len(row) and row[j] not in MISSING]
        numbers = sum(is_number(row[j].removesuffix(self.units[j]).strip()) for j in filled)
        return numbers, len(filled) - numbers

    def first_row(self, top: range) -> int:
        """Return the table's first row: the first of the fullest, or a row above it that fits."""
        first = max(top, key=lambda i: (self._filled(self.rows[i]), -i))
        for below in takewhile(lambda i: not self._is_data(self.rows[i]), top[first:]):
            # A title with separators in it is told by its length, or by an empty row under it.
            is_apart = extent(self.rows[first]) > self.usual or not any(self.rows[below - 1])
            if below > first and is_apart and self.has_names(below):
                first = below
        for above in (i for i in reversed(range(first)) if any(self.rows[i])):
            if self._is_all_words(self.rows[first]) or not self._fits(self.rows[above]):
                break
            first = above
        return first

    def has_names(self, number: int) -> bool:
        """Say whether a row is surely no data, and could be the header."""
        row, later = self.rows[number], self._below(number)
        is_full = self._filled(row) >= len(self.used) - 1 and len(row) >= self.width
        return is_full and self._is_all_words(row) and not any(self._recurrences(row, later))

    def _below(self, number: int) -> list[Row]:
        return [row for row in self.rows[number + 1 :] if len(row) >= self.width]

    def _is_data(self, row: Row) -> bool:
        numbers, words = self._count(row)
        return len(row) >= self.width and numbers > 0 and words == 0

    def _is_all_words(self, row: Row) -> bool:
        numbers, words = self._count(row)
        return words > 0 and numbers == 0

    def _fits(self, row: Row) -> bool:
        """Say whether a row with gaps is data or a header, rather than a title."""
        filled, is_whole = self._filled(row), len(row) >= self.width
        lacks_first_name = is_whole and not row[self.used[0]] and filled == len(self.used) - 1
        is_mostly_full = filled >= max(2, len(self.used) // 2 + 1)
        return self._is_data(row) or lacks_first_name or is_mostly_full

    def is_header(self, first: int) -> bool | None:
        """Say whether a row names the columns. None means that it could be either."""
        row, later = self.rows[first], self._below(first)
        if not later:
            return not any(map(is_number, row))
        if self._is_all_words(row):
            return True
        recurs = self._recurrences(row, later)
        if not self.units:
            return 2 * sum(recurs) < len(recurs) or not recurs
        if any(recurs):
            return False
        # The names may be a series of numbers: years, wavelengths, or 0, 1, 2 as pandas has them.
        numbers, words = self._count(row)
        series = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
        steps = set(np.diff(series).tolist())
        if len(series) < numbers or len(steps) != 1 or min(steps) <= 0:
            return None if words else False
        from_zero = series[:3] == [0, 1, 2] and (len(series) > 4 or "." in "".join(later[0]))
        return words > 0 or from_zero or (bool(recurs) and len(later) >= 20)

    def _recurrences(self, row: Row, later: Sequence[Row]) -> list[bool]:
        """Say, for each column of categories, whether the cell comes back. A name would not."""
        found = []
        for j in (j for j in self.used if j not in self.units and j < len(row) and row[j]):
            values = {loose(other[j]) for other in later}
            if loose(row[j]) in values or 2 * len(values) <= len(later):
                found.append(loose(row[j]) in values)
        return found

    def has_row_names(self, start: int) -> bool:
        names = [row[0] for row in self.rows[start:] if any(row)]
        return len(set(names)) == len(names) and not any("." in n and is_number(n) for n in names)

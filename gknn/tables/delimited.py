"""Reads delimited text, a few megabytes at a time."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gknn.tables import header
from gknn.tables.cells import is_number
from gknn.tables.header import SAMPLE_ROWS, Row, usual_width
from gknn.tables.table import Reading, Table, counted


@dataclass(frozen=True)
class Separator:
    character: str
    runs: bool = False  # several in a row count as one

    def collapse(self, text: str) -> str:
        """Leave one separator in place of each run, and none at either end of a line."""
        if not self.runs:
            return text
        one = self.character
        text = text.replace("\t", one)
        while one + one in text:
            text = text.replace(one + one, one)
        return text.replace(f"\n{one}", "\n").replace(f"{one}\n", "\n").removeprefix(one)

    def rows(self, text: str, *, strict: bool = False) -> Iterator[Row]:
        lines = io.StringIO(self.collapse(text))
        return csv.reader(lines, delimiter=self.character, skipinitialspace=True, strict=strict)


_NAMED = {"tab": Separator("\t"), "tabs": Separator("\t", True), "blanks": Separator(" ", True)}
# In order of preference, where several split the rows equally well.
_USUAL = [_NAMED["tab"], *map(Separator, ";|,"), _NAMED["tabs"], _NAMED["blanks"]]


def read_delimited(chunks: Iterator[str], source: str, reading: Reading) -> Iterator[Table]:
    text, skip = next(chunks), reading.skip or 0
    separator = _separator(reading, text.split("\n", skip)[-1])
    sample = _sample(text, separator, skip + SAMPLE_ROWS)
    layout = header.find_layout(sample, reading, source)
    splitter = _Splitter(source, separator, layout.width, usual_width(sample[skip:]))
    # A blank line is no record, except in a single column that is not double-spaced.
    fewest_cells = 2 if layout.width > 1 else 0 if any(map(any, sample[1::2])) else 1
    next_row = layout.start + 1
    for chunk in chain([_without_rows(text, separator, layout.start)], chunks):
        columns = splitter.split(chunk, next_row)
        table = header.text_table(source, columns, next_row, layout)
        empty = table.empty_row_numbers
        if len(empty) and reading.expected is not None:  # only queries need their empty records
            lengths = np.array(list(map(len, separator.rows(chunk))))
            empty = empty[lengths[empty - next_row] >= fewest_cells]
        yield replace(table, separator=separator.character, empty_row_numbers=empty)
        next_row += len(table) + len(table.empty_row_numbers)


def _sample(text: str, separator: Separator, n_rows: int) -> list[Row]:
    """Return the first rows, trimmed, as far as they can be split."""
    *lines, _ = text.split("\n", n_rows)
    rows = []
    with suppress(csv.Error):  # reported with its row number, if this separator is chosen
        for row in separator.rows("\n".join(lines) + "\n"):
            rows.append([cell.strip() for cell in row])
    return rows


def _separator(reading: Reading, text: str) -> Separator:
    if (given := reading.separator) is not None:
        given = {"\\t": "tab", " ": "blanks"}.get(given, given)
        if given not in _NAMED and (len(given) != 1 or given in '"\r\n'):
            choices = "one character, tab, tabs or blanks"
            raise ValueError(f"--separator takes {choices}, not {given!r}.")
        return _NAMED.get(given) or Separator(given)
    head = text[: text.find("\n", 1 << 15) + 1 or None]
    head = head if head.count("\n") >= 8 else text
    usual = _USUAL[:-1] if reading.phrases else _USUAL
    unusual = sorted(set(re.findall(r"""[^\w\s.,;|"'()/?%$=+-]""", head[:4096])))
    for candidates, least in [(usual, 0.0), ([Separator(c) for c in unusual[:8]], 2.5)]:
        scores = {c: _score(c, _sample(head, c, SAMPLE_ROWS)) for c in candidates}
        if max(scores.values(), default=0) > least:
            return max(scores, key=scores.__getitem__)
    return _NAMED["tab"]  # a single column


def _score(separator: Separator, rows: list[Row]) -> float:
    """Rate a split: rows of one length, no other separator left in the cells, many numbers."""
    rows = [row for row in rows if any(row)]
    width = usual_width(rows)
    even = [row for row in rows if len(row) == width]
    cells = [cell for row in even[-20:] for cell in row if cell]
    words = [cell for cell in cells if not is_number(cell)]
    if width < 2 or (separator.character == " " and width == 2 and words == cells):
        return 0.0
    others = set("\t;|,") - {separator.character}
    unsplit = sum(not others.isdisjoint(word) for word in words)
    base = 1.4 if separator.character == " " else 1.5  # blanks are also found inside cells
    return base + 2 * len(even) / len(rows) - (unsplit + len(words) / 2) / len(cells)


def _without_rows(text: str, separator: Separator, n_rows: int) -> str:
    reader = csv.reader(io.StringIO(text), delimiter=separator.character, skipinitialspace=True)
    list(islice(reader, n_rows))  # a row may take up several lines
    return text.split("\n", reader.line_num)[-1]


@dataclass(frozen=True)
class _Splitter:
    """Splits rows into columns: with Arrow where they are regular, and else one by one."""

    source: str
    separator: Separator
    width: int
    usual: int  # more than `width` where rows end in separators

    def split(self, text: str, first_row: int) -> list[pa.Array]:
        return self._regular(text) or self._one_by_one(text, first_row)

    def _regular(self, text: str) -> list[pa.Array] | None:
        character = self.separator.character
        text = self.separator.collapse(text)
        quoted_oddly = '"' in text and (text.count('"') % 2 or f'{character} "' in text)
        if quoted_oddly or not character.isascii() or self.usual < self.width:
            return None
        names = list(map(str, range(self.usual)))
        data = text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=character, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        overflows = any(extra.unique().to_pylist() != [""] for extra in columns[self.width :])
        return None if overflows or len(table) != data.count(b"\n") else columns[: self.width]

    def _one_by_one(self, text: str, first_row: int) -> list[pa.Array]:
        rows: list[Row] = []
        try:
            for row in self.separator.rows(text, strict=True):
                rows.append(self._fitted(row, first_row + len(rows)))
        except csv.Error as error:
            raise ValueError(
                f"{self.source}, row {first_row + len(rows)}: a quotation mark is not closed, or "
                f"a cell is too long ({error})."
            ) from error
        return header.text_columns(rows, self.width)

    def _fitted(self, row: Row, number: int) -> Row:
        if len(row) >= self.width and not "".join(row[self.width :]).strip():
            return row
        filled = [cell for cell in row if cell.strip()]
        if not filled:
            return [""] * self.width
        if self.separator.character == "\t" and len(filled) == self.width:  # a doubled tab
            return filled
        raise ValueError(
            f"{self.source}, row {number} has {counted(len(row), 'cell')}, but the table has "
            f"{counted(self.width, 'column')}. Mend that row, or pass --separator if "
            f"{self.separator.character!r} is not what separates the cells."
        )

"""What every reader returns, and what the user can say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gknn.tables.cells import as_text, is_plain, loose


@dataclass(frozen=True)
class Reading:
    """How to read a file. Whatever is left at None is worked out from its first rows."""

    separator: str | None = None  # one character, "tab", "tabs" or "blanks"
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None  # rows above the table
    keep_totals: bool = False  # a last row that starts with Total is data
    missing: tuple[str, ...] = ()  # more ways to write that a cell is missing
    usual_decimal: str | None = None  # that of the training file
    usual_encoding: str | None = None  # likewise; it holds for queries that are not Unicode
    phrases: bool = False  # blanks are not tried as the separator
    # For queries, the model's names, if any. A row that holds them all is the header.
    expected: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns, each by name or by number from 1."""

    label: str | None = None
    drop: Sequence[str] = ()
    category: Sequence[str] = ()
    regress: bool = False
    as_typed: bool = False
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    id: str | None = None
    keep: Sequence[str] = ()  # features, whatever they look like
    only: Sequence[str] = ()  # if any, the other columns are no features

    def features_in(self, table: "Table") -> set[int]:
        """Return the columns that the user has asked for, which no guess may leave out."""
        return set(map(table.find, [*self.keep, *self.category, *self.only]))


@dataclass(frozen=True)
class Table:
    """Some rows of a file, with their cells as they were typed or stored."""

    source: str
    cells: Any  # an Arrow table; or a NumPy array of numbers, which keeps its dtype
    row_numbers: np.ndarray  # in the file, as a spreadsheet would show it
    header: tuple[str, ...] | None = None
    decimal: str | None = None  # settles cells such as 1,234, where the file tells
    notes: tuple[str, ...] = ()
    separator: str | None = None
    encoding: str | None = None  # unless it is Unicode
    nominal: tuple[int, ...] = ()  # the columns that the file declares to be categories
    index: tuple[int, ...] = ()  # and those that were a data frame's index
    beside: tuple[str, ...] = ()  # the other arrays of an .npz file that have a value for each row
    # The numbers of the records that are not in `cells`, because all their cells are empty.
    empty_row_numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    @property
    def is_array(self) -> bool:
        return isinstance(self.cells, np.ndarray)

    def column(self, position: int) -> pa.Array:
        if isinstance(self.cells, np.ndarray):
            values = self.cells[:, position]
            return pa.array(values.astype(np.float32) if values.dtype == np.float16 else values)
        return self.cells.column(position).combine_chunks()

    def is_empty(self, position: int) -> bool:
        column = self.column(position)
        if self.is_array or not is_plain(column):
            return column.null_count == len(column)
        return all(as_text(part).null_count == len(part) for part in (column[:64], column))

    def name(self, position: int) -> str:
        return (self.header and self.header[position]) or f"column {position + 1}"

    @property
    def names(self) -> list[str]:
        return list(map(self.name, range(self.width)))

    def noting(self, *notes: str) -> "Table":
        return replace(self, notes=(*self.notes, *notes))

    def take(self, which: np.ndarray) -> "Table":
        """Return the rows at the positions `which`."""
        cells = self.cells[which] if self.is_array else self.cells.take(which)
        return replace(self, cells=cells, row_numbers=self.row_numbers[which])

    def find(self, wanted: str) -> int:
        """Return the position of the column that a user gave by name, or by number from 1."""
        if (position := find_names([wanted], self.names)[0]) is not None:
            return position
        if wanted.isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        by_name = f"one of {listing(self.names)}, or " if self.header else ""
        raise ValueError(
            f"{self.source} has no column {wanted!r}. "
            f"Give {by_name}a number from 1 to {self.width}."
        )

    def lack_of_rows(self) -> ValueError:
        advice = " below its header. If that row is data, pass --no-header" if self.header else ""
        return ValueError(f"{self.source} has no rows{advice}.")

    def fault(
        self, row: int, position: int, problem: str, others: Sequence[tuple[int, int]] = ()
    ) -> ValueError:
        """Return an error that points at one cell and quotes it, and likewise at `others`."""

        def quoted(row: int, position: int) -> str:
            cell = shortened(str(self.column(position)[row].as_py()))
            name = f" ({self.header[position]})" if self.header and self.header[position] else ""
            return f"row {self.row_numbers[row]}, column {position + 1}{name}: {cell!r}"

        more = f" So too {'; '.join(quoted(*cell) for cell in others)}." if others else ""
        return ValueError(f"{self.source}, {quoted(row, position)} {problem}{more}")


def join(parts: Sequence[Table]) -> Table:
    """Return the consecutive batches of one file as one table."""
    if len(parts) == 1:
        return parts[0]
    concatenate = np.concatenate if parts[0].is_array else pa.concat_tables
    cells = concatenate([part.cells for part in parts])
    numbers = np.concatenate([part.row_numbers for part in parts])
    empty_row_numbers = np.concatenate([part.empty_row_numbers for part in parts])
    return replace(parts[-1], cells=cells, row_numbers=numbers, empty_row_numbers=empty_row_numbers)


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Return where each of `wanted` is among `names`, if need be in another case or spacing."""
    exact = {name: position for position, name in enumerate(names)}
    alike: dict[str, int | None] = {}
    for name in exact.keys() - set(wanted):
        alike[loose(name)] = None if loose(name) in alike else exact[name]
    return [exact[name] if name in exact else alike.pop(loose(name), None) for name in wanted]


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def listing(items: Sequence[str], most: int = 12) -> str:
    """Join `items` for a message, and count those that do not fit."""
    shown = ", ".join(shortened(item, 60) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(n: int, noun: str) -> str:
    ending = "" if n == 1 else "es" if noun.endswith("s") else "s"
    return f"{n:,} {noun}{ending}"

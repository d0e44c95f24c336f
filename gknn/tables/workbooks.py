"""Reads a sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from gknn.tables.header import SAMPLE_ROWS, Row, extent, find_layout, text_columns, text_table
from gknn.tables.table import Reading, Table, listing

# A sheet is loaded as one grid, from A1 to its furthest cell, at 32 bytes for each place.
MOST_EMPTY_CELLS = 1 << 23
_XLSX_SHEET = re.compile(r"xl/worksheets/[^/]*\.xml")
_XLSX_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)><(?!/)')
_ODS_MERGE = re.compile(rb'number-rows-spanned="(?!1")')


def read_workbook(
    stream: IO[bytes], members: list[str], source: str, wanted: str | None, reading: Reading
) -> Iterator[Table]:
    """Read the sheet called `wanted`, or else the first visible one that holds a table.

    `members` are the files inside the workbook, which is a ZIP archive unless it is an .xls.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    for member in filter(_XLSX_SHEET.fullmatch, members):
        _check_spread(_pieces(stream, member), source)
    is_ods = "content.xml" in members
    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if wanted is not None and wanted not in book.sheet_names:
            raise ValueError(f"Cannot read {source}: the sheets are {listing(book.sheet_names)}.")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets, merged = {}, {}
        for name in [wanted] if wanted else shown or book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
            sheets[name], merged[name] = _text_rows(sheet), is_ods or sheet.merged_cell_ranges
            if sum(len(row) - row.count("") > 1 for row in sheets[name][:SAMPLE_ROWS]) > 1:
                break
    except CalamineError as error:
        raise ValueError(f"{source} is a damaged or locked workbook ({error}).") from error
    name = max(sheets, key=lambda name: sum(map(len, sheets[name])))
    rows, notes = sheets[name], []
    if wanted is None and (others := [other for other in book.sheet_names if other != name]):
        notes.append(f"Read the sheet {name}. For another, write {source}:SHEET.")
        source = f"{source}:{name} (other sheets: {listing(others)})"  # so every message has them
    layout = find_layout(rows[: (reading.skip or 0) + SAMPLE_ROWS], reading, source)
    width = len(rows[0]) if rows else 0
    if is_ods:
        _check_no_merges(stream, rows[layout.start :], source)
    else:
        _fill_merged(rows, merged[name], layout.start)
    header = layout.header and (*layout.header, *[""] * (width - layout.width))
    columns = text_columns(rows[layout.start :], width)
    table = text_table(source, columns, layout.start + 1, replace(layout, header=header))
    yield table.noting(*notes)


def _text_rows(sheet: Any) -> list[Row]:
    """Return the rows, all as long as the longest that shows anything."""
    rows = []
    for values in sheet.to_python(skip_empty_area=False):
        row = [] if values.count("") == len(values) else list(map(_cell_text, values))
        rows.append(row[: extent(row)])
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _cell_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value).strip()
    # The stored number 1.234 must not pass for thousands among typed decimal commas.
    return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(value).removesuffix(".0"))


def _fill_merged(rows: list[Row], ranges: Any, start: int) -> None:
    """Give each row of data the value of a cell that is merged down into it."""
    used = list(map(any, rows))
    for (top, left), (bottom, _) in ranges:
        for below in range(top + 1, min(bottom + 1, len(rows))):
            if top >= start and used[below] and left < len(rows[top]):
                rows[below][left] = rows[top][left]


def _check_no_merges(stream: IO[bytes], rows: list[Row], source: str) -> None:
    """Refuse gaps that may be merged cells, whose place the library cannot tell in an .ods file."""
    columns = zip(*filter(any, rows), strict=True)
    has_gaps = any(any(column) and not all(column) for column in columns)
    if has_gaps and any(map(_ODS_MERGE.search, _pieces(stream, "content.xml"))):
        raise ValueError(f"{source} has cells merged downward. Save it as .xlsx, or split them.")


def _check_spread(sheet: Iterator[bytes], source: str) -> None:
    """Refuse an .xlsx sheet with a stray cell so far out that its grid would fill the memory."""
    filled, last_row, last_column = 0, 0, b""
    for piece in sheet:
        if found := _XLSX_CELL.findall(piece):
            filled, last_row = filled + len(found), max(last_row, int(found[-1][1]))
            last_column = max(last_column, *(c.rjust(3, b"@") for c in dict(found)))
    width = sum((letter - ord("@")) * 26**i for i, letter in enumerate(last_column[::-1]))
    if width * last_row > max(MOST_EMPTY_CELLS, 10 * filled):
        raise ValueError(
            f"{source} has a sheet of {filled:,} cells that reach as far as column "
            f"{last_column.decode().lstrip('@')} and row {last_row:,}. Clear what lies outside "
            "the table, or save the table as CSV."
        )


def _pieces(stream: IO[bytes], member: str) -> Iterator[bytes]:
    """Yield the XML of a member, in pieces that overlap by more than a tag."""
    with zipfile.ZipFile(stream).open(member) as xml:
        piece = b""
        while more := xml.read(1 << 20):
            yield (piece := piece[-200:] + more)

"""Reads a sheet of an Excel or OpenDocument workbook."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from gknn.io.header import SAMPLE_ROWS, find_layout, settle_decimal, text_columns, text_table
from gknn.io.table import Reading, Table, listing


def read_workbook(
    stream: IO[bytes], source: str, wanted: str | None, reading: Reading
) -> Iterator[Table]:
    """Read the sheet called `wanted`, or else the first that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if wanted is not None and wanted not in book.sheet_names:
            raise ValueError(f"Cannot read {source}: the sheets are {listing(book.sheet_names)}.")
        sheets = {}
        for name in book.sheet_names if wanted is None else [wanted]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            sheets[name] = sheet.to_python(skip_empty_area=False)
            if sum(len(row) - row.count("") > 1 for row in sheets[name][:SAMPLE_ROWS]) > 1:
                break
    except CalamineError as error:
        raise ValueError(
            f"{source} is not a workbook or an .npz file, or is damaged ({error})."
        ) from error
    name = max(sheets, key=lambda name: len(sheets[name]) * len(sheets[name] and sheets[name][0]))
    rows = [list(map(_cell_text, row)) for row in sheets[name]]
    layout = find_layout(rows[: (reading.skip or 0) + SAMPLE_ROWS], reading, source)
    width = len(rows[0])
    header = layout.header and (*layout.header, *[""] * (width - layout.width))
    notes = layout.notes
    if wanted is None and len(book.sheet_names) > 1:
        notes += (f"Read the sheet {name}. For another, write {source}:SHEET.",)
    layout = replace(layout, header=header, notes=notes)
    table = text_table(
        source, text_columns(rows[layout.start :], width), layout.start + 1, layout, None
    )
    yield replace(table, decimal=settle_decimal(table, reading))


def _cell_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    # The stored number 1.234 must not pass for thousands among typed decimal commas.
    return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(value).removesuffix(".0"))

"""Opens a file of any kind as tables. The kind is told by the content, not by the name."""

import gzip
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from gknn.io import arrays
from gknn.io.cells import loose
from gknn.io.delimited import read_delimited
from gknn.io.header import (
    SAMPLE_ROWS,
    distinct_names,
    find_layout,
    settle_decimal,
    text_columns,
    text_table,
)
from gknn.io.table import Reading, Table, join, listing

_PARQUET_CELLS = 1 << 20  # in a batch
_TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计"}


def split_name(name: str) -> tuple[Path, str | None]:
    """Split `book.xlsx:Sheet2` or `data.npz:x_train` into the file and the part."""
    path, _, part = name.rpartition(":")
    if path and not Path(name).exists() and Path(path).is_file():
        return Path(path), part
    return Path(name), None


def read_table(name: str, reading: Reading) -> Table:
    """Read a whole file."""
    table = join(list(read_batches(name, reading)))
    if table.is_array:
        return table
    last = [str(column[-1].as_py()) for column in table.cells.columns]
    position = next((j for j, cell in enumerate(last) if cell), 0)
    if len(table) > 2 and loose(last[position]).rstrip(":") in _TOTALS:
        above = table.take(np.arange(len(table) - 1))
        if last[position] not in above.column(position).to_pylist():
            return replace(
                above, notes=(*above.notes, f"Left out the totals, row {table.rows[-1]}.")
            )
    return table


def read_batches(name: str, reading: Reading) -> Iterator[Table]:
    """Yield a file's rows in batches of bounded size, none of them empty.

    Raises
    ------
    ValueError
        If the file has no rows or cannot be understood. The message names the cause.
    """
    path, part = split_name(name)
    n_rows = 0
    try:
        with ExitStack() as stack:
            for batch in _batches(_open(path, stack), name, part, reading):
                n_rows += len(batch)
                if len(batch):
                    yield batch
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, pa.ArrowInvalid) as error:
        raise ValueError(f"{name} is cut short or damaged ({error}).") from error
    if not n_rows:
        raise ValueError(
            f"{name} has no rows below its header. If that row is data, pass --no-header."
        )


def labels_beside(name: str, n_rows: int) -> str | None:
    """Return the name of the one array of an .npz file that can be the labels of its rows."""
    path, part = split_name(name)
    if not path.is_file() or not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        shapes = arrays.npz_shapes(archive)
    found = [key for key, shape in shapes.items() if shape in [(n_rows,), (n_rows, 1)]]
    found = [key for key in found if key != part and len(shapes) > 1]
    if len(found) > 1:
        raise ValueError(
            f"Any of {listing(found)} in {path} could be the labels. "
            f"Pick one, as in --labels {path}:{found[0]}."
        )
    return f"{path}:{found[0]}" if found else None


def from_arrow(cells: pa.Table, source: str, first_row: int = 1) -> Table:
    """Return typed columns, as Parquet files and data frames have them, as a table."""
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in cells.columns
    ]
    rows = np.arange(first_row, first_row + len(cells))
    return Table(
        source, pa.table(columns, cells.column_names), rows, distinct_names(cells.column_names)
    )


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    """Open `path` as a stream that can go back to its start, and unzip it if it is gzipped."""
    stream: IO[bytes] = stack.enter_context(open(0 if str(path) == "-" else path, "rb"))  # noqa: SIM115
    if not stream.seekable():
        pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, stream)
    return stack.enter_context(gzip.open(stream)) if _start(stream)[:2] == b"\x1f\x8b" else stream  # type: ignore[return-value]


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def _batches(stream: IO[bytes], source: str, part: str | None, reading: Reading) -> Iterator[Table]:
    start = _start(stream)
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(stream)
        if all(member.endswith(".npy") for member in archive.namelist()):
            return arrays.read_npz(archive, source, part)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(stream, source, part, reading)
    if part is not None:
        raise ValueError(f"Cannot read {source}: only workbooks and .npz files have named parts.")
    if start.startswith(b"PAR1"):
        return _read_parquet(stream, source, reading)
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(stream, source)
    if len(start) > 3 and start[:2] == b"\0\0" and start[2] in arrays.IDX_TYPES:
        return arrays.read_idx(stream, source)
    return read_delimited(stream, source, reading)


def _read_parquet(stream: IO[bytes], source: str, reading: Reading) -> Iterator[Table]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    first_row = 1
    for batch in file.iter_batches(max(1024, _PARQUET_CELLS // max(1, len(file.schema_arrow)))):
        table = from_arrow(pa.table(batch), source, first_row)
        yield replace(table, decimal=reading.decimal)
        first_row += len(batch)


def _read_workbook(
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

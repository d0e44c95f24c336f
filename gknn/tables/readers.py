"""Opens a file of any kind as tables. The kind is told by the content, not by the name."""

import gzip
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gknn.tables import arrays, formats, text, typed
from gknn.tables.cells import is_number, is_plain, loose, without
from gknn.tables.decimals import with_decimal_mark
from gknn.tables.table import Reading, Table, join, listing
from gknn.tables.workbooks import read_workbook

_TOTALS = {"total", "totals", "grand total", "sum", "合计", "总计"}


def split_name(name: str) -> tuple[Path, str | None]:
    """Split `book.xlsx:Sheet2` or `data.npz:x_train` into the file and the part."""
    path, _, part = name.rpartition(":")
    if path and not Path(name).exists() and Path(path).is_file():
        return Path(path), part
    return Path(name), None


def read_table(name: str, reading: Reading) -> Table:
    """Read a whole file, which must have rows."""
    table = join(list(read_batches(name, reading)))
    if not len(table):
        raise table.lack_of_rows()
    return table


def read_batches(name: str, reading: Reading) -> Iterator[Table]:
    """Yield a file's rows in batches of bounded size. If it has none, yield one empty batch.

    Raises
    ------
    ValueError
        If the file cannot be understood. The message names the cause.
    """
    path, part = split_name(name)
    held: list[Table] = []  # until it is known whether they are the last
    try:
        with _opened(path) as stream:
            for batch in with_decimal_mark(_batches(stream, name, part, reading), reading):
                if len(batch) and any(map(len, held)):
                    yield join(held)
                    held = []
                held.append(blanked(batch, reading.missing))
    except (EOFError, OSError, zlib.error, zipfile.BadZipFile, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # the system's own, such as a missing file
            raise
        raise ValueError(f"{name} is cut short or damaged ({error}).") from error
    yield join(held) if reading.keep_totals else _without_totals(join(held))


def blanked(table: Table, markers: Sequence[str]) -> Table:
    """Return `table` with the cells that hold one of `markers` made missing."""
    if table.is_array and any(map(is_number, markers)):
        raise ValueError(f"--missing is for tables, but {table.source} is an array.")
    if table.is_array or not markers:
        return table
    columns = [without(table.column(j), markers, table.decimal) for j in range(table.width)]
    return replace(table, cells=pa.table(columns, table.cells.column_names))


def labels_beside(table: Table) -> str | None:
    """Return the name of the one array of an .npz file that can be the labels of its rows."""
    if not (found := table.beside):
        return None
    path, _ = split_name(table.source)
    if not path.is_file():  # a pipe, which cannot be read again
        raise ValueError(f"Cannot read the labels, {listing(found)}, from a pipe. Name the file.")
    if len(found) > 1:
        raise ValueError(
            f"Any of {listing(found)} in {path} could be the labels. "
            f"Pick one, as in --labels {path}:{found[0]}."
        )
    return f"{path}:{found[0]}"


def _without_totals(table: Table) -> Table:
    if table.is_array or len(table) < 3:
        return table
    ends = [column[-1:] for column in table.cells.columns]
    last = [str(end[0].as_py() or "") if is_plain(end) else "" for end in ends]
    position = next((j for j, cell in enumerate(last) if cell), 0)
    if loose(last[position]).rstrip(":") not in _TOTALS:
        return table
    above = table.take(np.arange(len(table) - 1))
    if table.width == 1 or last[position] in above.column(position).to_pylist():  # a category
        return table
    return above.noting(f"Left out the totals, row {table.row_numbers[-1]} (see --keep-totals).")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open `path` as a stream that can go back to its start, and unzip it if it is gzipped."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(open(0 if str(path) == "-" else path, "rb"))
        if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):  # Windows calls a pipe seekable
            pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, stream)
        is_zipped = _start(stream).startswith(b"\x1f\x8b")
        yield stack.enter_context(gzip.open(stream)) if is_zipped else stream


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(512)
    stream.seek(0)
    return start


def _batches(stream: IO[bytes], source: str, part: str | None, reading: Reading) -> Iterator[Table]:
    start = _start(stream)
    members = zipfile.ZipFile(stream).namelist() if start.startswith(b"PK\x03\x04") else []
    if members and all(member.endswith(".npy") for member in members):
        return arrays.read_npz(zipfile.ZipFile(stream), source, part)
    if "model.json" in members:
        raise ValueError(f"{source} is a model. Only gknn predict takes one, before QUERIES.")
    is_xls = start.startswith(b"\xd0\xcf\x11\xe0")
    if is_xls or any(member.startswith(("xl/", "content.xml")) for member in members):
        return read_workbook(stream, members, source, part, reading)
    if part is not None:
        formats.refuse_others(start, source)
        raise ValueError(f"Cannot read {source}: only workbooks and .npz files have named parts.")
    if start.startswith(b"PAR1"):
        return typed.read_parquet(stream, source)
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(stream, source)
    if len(start) > 3 and start[:2] == b"\0\0" and start[2] in arrays.IDX_TYPES:
        return arrays.read_idx(stream, source)
    formats.refuse_others(start, source)
    return _read_text(stream, source, reading)


def _read_text(stream: IO[bytes], source: str, reading: Reading) -> Iterator[Table]:
    encoding = text.find_encoding(stream, reading)
    chunks = text.read_chunks(stream, encoding, source)
    first = next(chunks, "").removeprefix("\ufeff")
    read = formats.text_reader(first, source, reading)
    note = f"Read as {encoding}. If words look garbled, pass --encoding."
    for table in read(chain([first], chunks), source, reading):
        yield table if text.is_unicode(encoding) else replace(table.noting(note), encoding=encoding)

"""Writes batches of results as CSV or Parquet."""

import gzip
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.tables.atomic import whole_file
from gknn.tables.cells import has_text, matches

_FORMULA = r"(?s)(?:[=@\t\r]|[+-]+[^+-]).*"
_SIGNED_NUMBER = r"[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".npy", ".npz", ".json", ".jsonl", ".zip", ".gknn")
Write = Callable[[Any], object]  # takes bytes


def write_file(batches: Iterable[pa.Table], path: str, *, plain: bool = False) -> int:
    """Write Parquet, or else as `write_csv` does, with tabs and gzip if the name says so."""
    name, is_zipped = path.lower().removesuffix(".gz"), path.lower().endswith(".gz")
    is_parquet = name.endswith((".parquet", ".pq"))
    if name.endswith(_OTHER_FORMATS) or (is_parquet and is_zipped):
        raise ValueError(f"Cannot write {path}. End the name in .csv, .tsv, .csv.gz or .parquet.")
    separator = "\t" if name.endswith(".tsv") else ","
    with whole_file(path) as stream:
        if is_parquet:
            _write_parquet(batches, stream)
            return 0
        if not is_zipped:
            return write_csv(batches, stream.write, separator, plain=plain)
        with gzip.GzipFile("", "wb", 6, stream, mtime=0) as zipped:
            return write_csv(batches, zipped.write, separator, plain=plain)


def write_csv(
    batches: Iterable[pa.Table], write: Write, separator: str = ",", *, plain: bool = False
) -> int:
    """Write UTF-8 with a header. Arrow's own writer would put every word in quotes.

    Unless `plain`, an apostrophe goes before each cell that a spreadsheet would run. Return how
    many cells got one.
    """
    n_guarded = 0
    for number, batch in enumerate(batches):
        columns = [column.combine_chunks() for column in batch.columns]
        header = [[pa.array([name]) for name in batch.column_names]] if number == 0 else []
        for block in (block for block in [*header, columns] if len(block[0])):
            cells, guarded = zip(*(_cells(each, separator, plain) for each in block), strict=True)
            n_guarded += sum(guarded)
            lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
            together = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
            write(pc.binary_join(together, "\n")[0].as_buffer())
            write(b"\n")
    return n_guarded


def _cells(column: pa.Array, separator: str, plain: bool) -> tuple[pa.Array, int]:
    """Return a column as CSV cells, and how many of them got an apostrophe."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.string()), 0
    is_coded = pa.types.is_dictionary(column.type)
    text = _spelled(column.dictionary if is_coded else column)
    guarded = np.zeros(len(text), bool)
    if pc.any(pc.match_substring_regex(text, rf'^[=@+\t-]|["\r\n{separator}]')).as_py():
        if not plain:
            guarded = matches(text, _FORMULA) & ~matches(text, _SIGNED_NUMBER)
        text = pc.if_else(guarded, pc.binary_join_element_wise("'", text, ""), text)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f'["\r\n{separator}]'), quoted, text)
    if is_coded:
        return text.take(column.indices), int(guarded[np.asarray(column.indices)].sum())
    return text, int(guarded.sum())


def _spelled(column: pa.Array) -> pa.Array:
    """Return a column as text. An id in a Parquet file may be a UUID or plain bytes."""
    if has_text(column):
        return column.cast(pa.string())
    values = (each.hex() if isinstance(each, bytes) else each for each in column.to_pylist())
    return pa.array([None if each is None else str(each) for each in values], pa.string())


def _write_parquet(batches: Iterable[pa.Table], stream: IO[bytes]) -> None:
    import pyarrow.parquet

    batches = iter(batches)
    first = next(batches)
    # Without Arrow's own schema, labels read back as plain text rather than as categories.
    with pyarrow.parquet.ParquetWriter(stream, first.schema, store_schema=False) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)

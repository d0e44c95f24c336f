"""Writes batches of results as CSV or Parquet."""

import gzip
from collections.abc import Iterable
from itertools import chain
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gknn.io.atomic import whole_file

_FORMULA = r"^(?:[=@\t\r]|[+-]+[^+-])"
_SIGNED_NUMBER = r"^[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?$"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".npy", ".npz", ".json", ".zip", ".gknn")


class Sink(Protocol):
    def write(self, data: Any, /) -> int: ...


def write_file(batches: Iterable[pa.Table], path: str) -> None:
    """Write Parquet, or CSV or tab-separated text with or without gzip, as the name says."""
    name = path.lower()
    if name.endswith(_OTHER_FORMATS):
        raise ValueError(f"Cannot write {path}. End the name in .csv, .tsv, .csv.gz or .parquet.")
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with whole_file(path) as stream:
        if name.endswith((".parquet", ".pq")):
            _write_parquet(batches, stream)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as zipped:
                write_csv(batches, zipped, separator)
        else:
            write_csv(batches, stream, separator)


def write_csv(batches: Iterable[pa.Table], stream: Sink, separator: str = ",") -> None:
    """Write UTF-8 with a header. Arrow's own writer would put every word in quotes."""
    for number, batch in enumerate(batches):
        if number == 0:
            names = _cells(pa.array(batch.column_names), separator).to_pylist()
            stream.write(f"{separator.join(names)}\n".encode())
        columns = [_cells(column.combine_chunks(), separator) for column in batch.columns]
        lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
        together = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
        stream.write(pc.binary_join(together, "\n")[0].as_buffer())
        stream.write(b"\n")


def _cells(column: pa.Array, separator: str) -> pa.Array:
    """Return a column as CSV cells that a spreadsheet shows rather than runs."""
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary, separator).take(column.indices)
    text = column.cast(pa.string())
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    if not pc.any(pc.match_substring_regex(text, rf'^[=@+\t-]|["\r\n{separator}]')).as_py():
        return text
    formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
    )
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{separator}]'), quoted, text)


def _write_parquet(batches: Iterable[pa.Table], stream: IO[bytes]) -> None:
    import pyarrow.parquet

    batches = iter(batches)
    first = next(batches)
    # Without Arrow's own schema, labels read back as plain text rather than as categories.
    with pyarrow.parquet.ParquetWriter(stream, first.schema, store_schema=False) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)

"""Reads the formats that name their columns and type their cells, each through its library."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa

from gknn.tables.header import distinct_names
from gknn.tables.table import Reading, Table
from gknn.tables.text import LONGEST_ROW

_PARQUET_VALUES = 1 << 20  # in a batch
MOST_LIBSVM_COLUMNS, MOST_LIBSVM_VALUES = 100_000, 1 << 28


def from_arrow(cells: pa.Table, source: str, first_row: int = 1, total: int = 0) -> Table:
    """Return typed columns as a table. They may be one batch out of `total` rows."""
    columns, names = list(map(_decoded, cells.columns)), cells.column_names
    row_numbers = np.arange(first_row, first_row + len(cells))
    index = []
    for level in (cells.schema.pandas_metadata or {}).get("index_columns", ()):
        if level in names:
            index.append(names.index(level))
        elif isinstance(level, dict) and level["name"] is not None:  # a range, which is not stored
            steps = range(level["start"], level["stop"], level["step"])
            if len(steps) == (total or len(cells)):  # else rows were removed since
                index.append(len(names))
                names.append(str(level["name"]))
                columns.append(pa.array(steps.start + steps.step * (row_numbers - 1)))
    header = distinct_names(names)
    return Table(source, pa.table(columns, names), row_numbers, header, index=tuple(index))


def read_parquet(stream: IO[bytes], source: str) -> Iterator[Table]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    if not file.metadata.num_rows:
        yield from_arrow(file.read(), source)
    first_row = 1
    for batch in file.iter_batches(max(1024, _PARQUET_VALUES // max(1, len(file.schema_arrow)))):
        yield from_arrow(pa.table(batch), source, first_row, file.metadata.num_rows)
        first_row += len(batch)


def read_json_lines(chunks: Iterator[str], source: str, _: Reading) -> Iterator[Table]:
    import pyarrow.json

    data = _encoded(chunks)
    with _read_as("JSON Lines", source, pa.ArrowInvalid):
        cells = pyarrow.json.read_json(data, pyarrow.json.ReadOptions(block_size=LONGEST_ROW))
    rounded = [
        f"Rounded the numbers in {name}, which exceed 64 bits. Put quotes around ids and labels."
        for name, column in zip(cells.column_names, cells.columns, strict=True)
        if column.type == pa.float64() and (np.abs(column.to_numpy()) >= 2**63).any()
    ]
    yield from_arrow(cells, source).noting(*rounded)


def read_arff(chunks: Iterator[str], source: str, _: Reading) -> Iterator[Table]:
    import arff

    with _read_as("ARFF", source, arff.ArffException):
        file = arff.loads("".join(chunks))
    names = [name for name, _ in file["attributes"]]
    columns = [pa.array([row[j] for row in file["data"]]) for j in range(len(names))]
    nominal = [j for j, (_, kind) in enumerate(file["attributes"]) if isinstance(kind, list)]
    yield replace(from_arrow(pa.table(columns, names), source), nominal=tuple(nominal))


def read_libsvm(chunks: Iterator[str], source: str, reading: Reading) -> Iterator[Table]:
    """Name each column by its index, since a file does not show the columns that are all 0."""
    from sklearn.datasets import load_svmlight_file

    data = _encoded(chunks)
    with _read_as("LIBSVM", source, ValueError, OverflowError):
        X, y = load_svmlight_file(data, zero_based=True)
    first, end = X.indices.min(initial=1), X.shape[1]
    if reading.expected is not None:
        indices = [name.removeprefix("index ") for name in reading.expected]
        if not indices or any(index in reading.expected for index in indices):
            raise ValueError(f"{source} is a LIBSVM file, so the training file must be one too.")
        first, end = min(map(int, indices)), max(map(int, indices)) + 1
    if end > MOST_LIBSVM_COLUMNS or end * len(y) > MOST_LIBSVM_VALUES:
        raise ValueError(
            f"{source} has {len(y):,} rows and indices up to {end - 1:,}, but commands take "
            f"{MOST_LIBSVM_COLUMNS:,} columns and {MOST_LIBSVM_VALUES:,} cells. In Python, gknn "
            "takes the sparse matrix from scikit-learn's load_svmlight_file."
        )
    X.resize(len(y), end)
    header = (*(f"index {j}" for j in range(first, end)), "label")
    yield Table(source, np.c_[X[:, first:].toarray(), y], np.arange(1, len(y) + 1), header)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    plainer = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    return column.cast(next((new for old, new in plainer.items() if kind == old), kind))


def _encoded(chunks: Iterator[str]) -> io.BytesIO:
    return io.BytesIO(b"".join(chunk.encode() for chunk in chunks))


@contextmanager
def _read_as(name: str, source: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise ValueError(
            f"Cannot read {source} as {name} ({error}). If it is delimited text, pass --separator."
        ) from error

"""Reads the rows to be labelled, so that each record of the file gets its own answer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gknn.tables.columns import Columns
from gknn.tables.readers import read_batches
from gknn.tables.table import Reading, Table, counted


def reading_for(columns: Columns, reading: Reading) -> Reading:
    """Return `reading`, told what the training file was like."""
    return replace(
        reading,
        expected=tuple(feature.name for feature in columns.features) if columns.named else (),
        missing=(*reading.missing, *columns.missing),
        usual_decimal=columns.decimal,
        usual_encoding=columns.encoding,
    )


def read_queries(name: str, columns: Columns, reading: Reading) -> Iterator[Table]:
    """Yield the batches, with each empty record above the last row as a row of missing cells."""
    empty = np.zeros(0, int)
    for batch in read_batches(name, reading_for(columns, reading)):
        if not len(batch):
            # Where the model has no names to look for, one row of categories passes for a header.
            takes_words = not columns.named and any(f.categories for f in columns.features)
            if takes_words and batch.header and reading.header is None:
                raise batch.lack_of_rows()
            yield batch.noting(f"{name} has no rows.")
            continue
        empty = np.concatenate([empty, batch.empty_row_numbers])
        above, empty = np.split(empty, [np.searchsorted(empty, batch.row_numbers[-1])])
        if len(above):
            numbers = np.concatenate([batch.row_numbers, above])
            order = np.argsort(numbers)
            cells = batch.cells.take(pa.array(order, mask=order >= len(batch)))
            batch = replace(batch, cells=cells, row_numbers=numbers[order])
        yield batch
    if len(empty):
        note = f"Left out {counted(len(empty), 'empty row')} at the end."
        yield batch.take(np.zeros(0, int)).noting(note)

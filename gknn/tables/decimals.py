"""Finds a file's decimal mark, which settles what 1.234 and 1,234 mean."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gknn.tables.cells import EITHER_MARK, UNIT, WITH_COMMA, WITH_POINT, matches
from gknn.tables.table import Reading, Table

_DOUBTFUL = rf"[-+(]?[$€£¥]?\s?[1-9]\d{{0,2}}\.\d{{3}}{UNIT}?"


def with_decimal_mark(batches: Iterable[Table], reading: Reading) -> Iterator[Table]:
    """Give each batch the mark that the file has shown so far, or else the training file's.

    Raises
    ------
    ValueError
        If 1.234 would be read with decimals, although commas may be the mark: the file has
        semicolons, or it or the training file shows a decimal comma, however late.
    """
    mark, usual, shown, doubt = reading.decimal, reading.usual_decimal, set[str](), None
    for batch in batches:
        if reading.decimal is None and len(shown) != 1 and not batch.is_array:
            semicolons, has_commas = batch.separator == ";", bool(_holding(batch, b","))
            marked = _holding(batch, b".", b",")
            n_first = 4000 if has_commas else 8  # these rows mostly tell, which spares the rest
            first = [column[:n_first] for column in marked.values()]
            shown |= _marks(first) or _marks(marked.values())
            if len(shown) != 1:
                doubt = doubt or _first_doubt(batch, marked)
            if doubt and shown != {"."} and (semicolons or "," in (usual, *shown)):
                raise doubt
            if not shown:
                mark = None if semicolons and usual == "." else usual
            elif shown == {"."}:  # points alone do not show that commas are for thousands
                mark = "." if has_commas or usual else None
            else:
                mark = "," if shown == {","} else None
        yield replace(batch, decimal=mark)


def _holding(table: Table, *marks: bytes) -> dict[int, pa.Array]:
    """Return the columns of text that have one of `marks` somewhere, by position."""
    found = {}
    for position, column in enumerate(table.cells.columns):
        if column.type in (pa.string(), pa.large_string()):
            texts = [bytes(chunk.buffers()[2] or b"") for chunk in column.chunks]
            if any(mark in text for text in texts for mark in marks):
                found[position] = table.column(position).cast(pa.string())
    return found


def _marks(columns: Iterable[pa.Array]) -> set[str]:
    """Return the marks that some cell needs in order to be a number."""
    text = pa.chunked_array(list(columns), pa.string())
    point, comma = (matches(text, f"[-($€£¥]*{form}{UNIT}?") for form in (WITH_POINT, WITH_COMMA))
    return {mark for mark, only in [(".", point & ~comma), (",", comma & ~point)] if only.any()}


def _first_doubt(table: Table, columns: dict[int, pa.Array]) -> ValueError | None:
    """Point at a cell such as 1.234 in a column that does not show decimal points."""
    for position, column in columns.items():
        indices = np.flatnonzero(matches(column, _DOUBTFUL))
        if len(indices) and _marks([column]) != {"."}:
            return table.fault(indices[0], position, EITHER_MARK)
    return None

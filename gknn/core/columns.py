"""The names of a data frame's columns: their order is checked, and errors use them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Names = tuple[str, ...]  # empty if the columns have none


def names_of(data: Any) -> Names:
    """Return the column names of a pandas, Polars or Dask frame or an Arrow table, as text."""
    if not hasattr(type(data), "columns"):
        return ()
    names = data.column_names if hasattr(type(data), "column_names") else data.columns
    return tuple(map(str, names))


def check_order(known: Names, given: Names) -> None:
    """Refuse columns that have moved. Numbers that are not all the `known` ones go by position."""
    if known == given or not (known and given):
        return
    is_shuffled, names = sorted(known) == sorted(given), set(known)
    for position, (expected, name) in enumerate(zip(known, given, strict=False)):
        if name != expected and name in names and (is_shuffled or not name.isdigit()):
            raise ValueError(
                f"The columns must be in the order of the training rows, but {name!r} is at "
                f"position {position}, not {known.index(name)}. Reorder them."
            )


@contextmanager
def naming_columns(data: Any) -> Iterator[None]:
    """Make an error about a value of `data` give its column's name as well as its number."""
    try:
        yield
    except ValueError as error:
        names, place = names_of(data), re.search(r"at row \d+, column (\d+)(?=\. )", str(error))
        if names and place:
            error.args = (str(error).replace(place[0], f"{place[0]} ({names[int(place[1])]!r})"),)
        raise

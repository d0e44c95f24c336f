"""Gives predictions back as data frames whose rows go with the rows of the queries.

Dask computes a frame anew for each use, and may then order or divide its rows otherwise. It also
joins frames from two sources by their index, which Parquet parts often repeat. So predictions are
derived from the frame of queries itself, and each row looks its own up by its values.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from gknn.core.checks import as_rows
from gknn.dask.cluster import start


class Answers(NamedTuple):
    """Predictions, in the order of their queries' fingerprints."""

    fingerprints: np.ndarray
    values: np.ndarray


class Layout(NamedTuple):
    """What answers look like, which Dask must know before there are any."""

    empty: np.ndarray  # the answer to no queries
    is_text: bool = False
    classes: Any = None  # that name the columns, if those are probabilities

    def like(self, queries: Any) -> Any:
        """Return the answer to none of the rows of the Dask frame `queries`."""
        from dask.dataframe.utils import make_meta  # slow to import, as is pandas

        return self.framed(self.empty, make_meta(queries).index)

    def framed(self, values: np.ndarray, index: Any) -> Any:
        """Return answers as a pandas series or, if each is a row of values, as a data frame."""
        import pandas as pd

        dtype = "string" if self.is_text else values.dtype
        if values.ndim == 1:
            return pd.Series(values, index, dtype, name="prediction")
        numbered = (f"prediction_{i}" for i in range(values.shape[1]))
        names = map(str, numbered if self.classes is None else self.classes)
        return pd.DataFrame(values, index, list(names), dtype)


def are_text(labels: Iterable[Any]) -> bool:
    return all(isinstance(label, str) for label in labels)


def beside(queries: Any, blocks: list[Delayed], results: list[Delayed], layout: Layout) -> Any:
    """Start `results`, which answer the `blocks` of `queries`, and return them as a Dask frame."""
    (answers,) = start([delayed(_collect)(list(map(delayed(_fingerprints), blocks)), results)])
    look_up, empty = partial(_look_up, layout=layout), layout.like(queries)
    return queries.map_partitions(look_up, answers, meta=empty, enforce_metadata=False)


def _fingerprints(block: Any) -> np.ndarray:
    import pandas as pd

    if not len(block):
        return np.empty(0, np.uint64)
    rows = pd.DataFrame(as_rows(block, "Q"), dtype=np.float64)
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


def _collect(fingerprints: list[np.ndarray], results: list[np.ndarray]) -> Answers:
    values = np.concatenate(results)
    distinct, first, copies = np.unique(np.concatenate(fingerprints), True, True)
    if (values[first[copies]] != values).any():
        raise ValueError("Two queries share a fingerprint. Pass them as a Dask array instead.")
    return Answers(distinct, values[first])


def _look_up(block: Any, answers: Answers, layout: Layout) -> Any:
    wanted = _fingerprints(block)
    places = np.searchsorted(answers.fingerprints[:-1], wanted)
    if (answers.fingerprints[places] != wanted).any():
        raise ValueError("The queries have other rows each time they are computed. Persist them.")
    return layout.framed(answers.values[places], block.index)

"""An estimator's training rows, and the scaler and index that are made from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import Array, Backend, to_host
from gknn.core.layout import is_sparse, stack
from gknn.core.layout import pieces as pieces_of
from gknn.estimators.inputs import is_number
from gknn.estimators.scaler import Scaler, beside
from gknn.index import Index, Saved
from gknn.index.maps import GuardedRows, is_mapped
from gknn.sharing import lock_of, snapshot


class Settings(NamedTuple):
    """The parameters that shape the index, as they were at `fit`."""

    scale: str | None
    metric: Any
    metric_params: dict[str, Any]
    learns_spread: bool  # the metric takes variances or a covariance from the rows
    options: dict[str, Any]  # the other arguments of `Index`

    def build_index(self, rows: Array | Saved, **learned: Any) -> Index:
        return Index(rows, self.metric, metric_params=self.metric_params | learned, **self.options)


@dataclass(frozen=True)
class Built:
    """What a query goes through."""

    scaler: Scaler | None
    index: Index


class Batch(NamedTuple):
    """Rows before scaling, and the batch that came before them."""

    rows: GuardedRows
    earlier: "Batch | None" = None

    def in_order(self) -> list[Array]:
        batches: list[Batch] = [self]
        while earlier := batches[-1].earlier:
            batches.append(earlier)
        return [batch.rows.read() for batch in reversed(batches)]


class Training:
    """It never changes: adding rows gives another.

    Where a scaler or a metric learns from the rows, it learns from them all again when it is next
    needed. So many small batches cost no more than one large one, and give the same answers.
    """

    def __init__(self, settings: Settings, built: Built, unscaled: Array | None = None) -> None:
        given, copies = settings.metric_params, built.index.metric.params
        own = {name: copies.get(name, value) for name, value in given.items() if value is not None}
        self.settings, self.n_rows = settings._replace(metric_params=given | own), len(built.index)
        self.backend, self.metric = built.index.backend, built.index.metric  # for checking rows
        self._built: Built | None = built
        self._plain_columns = built.scaler._scaling.plain_columns if built.scaler else None
        self._batches = None if unscaled is None else Batch(_own(unscaled))

    @classmethod
    def of(cls, rows: Array, settings: Settings) -> "Training":
        return cls(settings, _build([rows], settings), rows if settings.scale else None)

    @property
    def built(self) -> Built:
        if self._built is None:
            with lock_of(self):
                self._built = self._built or _build(
                    self._unscaled(), self.settings, self._plain_columns
                )
        return self._built

    def with_rows(self, rows: Array) -> "Training":
        """Return the training rows so far, and then the checked `rows`."""
        longer = snapshot(self)
        longer.n_rows += rows.shape[0]
        if not (self.settings.scale or self.settings.learns_spread):
            longer._built = Built(None, snapshot(self.built.index))
            longer._built.index.add(rows)
            return longer
        with self.backend.active():
            earlier = self._batches or Batch(GuardedRows(self._unscaled()[0]))
            longer._built, longer._batches = None, Batch(_own(rows), earlier)
        return longer

    def unscaled_rows(self) -> Array | None:
        """Return the rows as they were given, if the index has them scaled and they are known."""
        if self.settings.scale is None or self._batches is None:
            return None
        with self.backend.active():
            return _joined(self._unscaled(), self.settings)

    def _unscaled(self) -> list[Array]:
        if self._batches is not None:
            return self._batches.in_order()
        scaler, rows = self.built.scaler, self.built.index.data
        # A model file need not hold the rows as they were given; these differ only by rounding.
        with self.backend.active():
            return [rows if scaler is None else scaler._scaling.undo(rows)]


def _own(rows: Array) -> GuardedRows:
    """Return dense `rows` that the caller cannot edit."""
    if is_sparse(rows):
        return GuardedRows(rows.toarray())
    with beside(rows):
        return GuardedRows(rows if is_mapped(rows) else rows.copy())


def _build(batches: list[Array], settings: Settings, plain_columns: Any = None) -> Built:
    rows = _joined(batches, settings)
    if settings.scale is None:
        return Built(None, settings.build_index(rows))
    scaler = Scaler(settings.scale)._learn(rows, settings.metric == "nan_euclidean", plain_columns)
    if not _stay_on_disk([rows], settings):
        return Built(scaler, settings.build_index(scaler._apply(rows)))
    scaled = (scaler._apply(rows[piece]) for piece in pieces_of(rows))
    return Built(
        scaler, settings.build_index(_on_disk(scaled, rows.shape[1], np.dtype(np.float64)))
    )


def _joined(batches: list[Array], settings: Settings) -> Array:
    if len(batches) == 1 or not _stay_on_disk(batches, settings):
        return stack(batches)
    pieces = (to_host(rows[piece]) for rows in batches for piece in pieces_of(rows))
    return _on_disk(pieces, batches[0].shape[1], np.result_type(*{rows.dtype for rows in batches}))


def _stay_on_disk(batches: list[Array], settings: Settings) -> bool:
    """Tell whether there is a memory map among `batches` that is too large to copy."""
    limit = settings.options["memory_limit"]
    room = limit if is_number(limit) and limit else Backend().working_memory()
    return any(is_mapped(rows) and 8 * rows.size > room for rows in batches)


def _on_disk(pieces: Iterator[np.ndarray], width: int, dtype: np.dtype) -> np.ndarray:
    """Return `pieces`, one after another, as a map of a file that has no name."""
    with TemporaryFile() as file:
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, dtype).data)
        file.flush()
        return np.memmap(file, dtype, "r").reshape(-1, width)

"""The training rows, and the scaling and the index that are made from them."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from gknn.backends import Array, Backend, backend_of, to_host
from gknn.core import scaling
from gknn.core.checks import check_rows
from gknn.core.layout import is_sparse, pieces, stack
from gknn.core.metrics import Metric
from gknn.core.scaling import Scaling
from gknn.index import Index, Saved
from gknn.index.maps import GuardedRows, is_mapped
from gknn.model.inputs import check_choice, is_number
from gknn.model.settings import INDEX_OPTIONS, LEARNED, Settings
from gknn.model.state import State, pack, unpack
from gknn.threads import lock_of


@dataclass(frozen=True)
class Built:
    """What a query goes through."""

    scaling: Scaling | None
    index: Index

    def scaled(self, rows: Array) -> Array:
        return rows if self.scaling is None else self.scaling.apply(dense_only(rows))


class Batch(NamedTuple):
    """Rows before scaling, and the batch that came before them."""

    rows: GuardedRows
    earlier: "Batch | None" = None


@dataclass(eq=False)
class Training:
    """It never changes: adding rows gives another.

    Where a scaling or a metric learns from the rows, it learns from them all again when it is next
    needed. So many small batches cost no more than one large one, and give the same answers.
    """

    settings: Settings
    shape: tuple[int, int]
    backend: Backend
    metric: Metric  # as first built; for checking rows
    _last_batch: Batch | None
    _built: Built | None  # None until it is next needed

    @classmethod
    def of(cls, rows: Array, settings: Settings) -> "Training":
        if settings.scale is not None and settings.metric_name == "haversine":
            raise ValueError("Latitudes and longitudes cannot be scaled. Set scale=None.")
        return cls._around(_build([rows], settings), settings, rows if settings.scale else None)

    @classmethod
    def from_arrays(cls, state: Mapping[str, np.ndarray], settings: Settings) -> "Training":
        learned = read_scaling(state) if "centre" in state else None
        scale, plain = (learned.method, learned.plain_columns) if learned else (None, None)
        settings = replace(settings, scale=scale, plain_columns=plain)
        name = LEARNED.get(settings.metric_name)
        spread = {name: state[name]} if name else {}
        index = _index(Saved(unpack("rows", state)), settings, **spread)
        return cls._around(Built(learned, index), settings, state.get("unscaled_rows"))

    @classmethod
    def _around(cls, built: Built, settings: Settings, unscaled: Array | None) -> "Training":
        index, params = built.index, dict(settings.metric_params)
        for name, own in index.metric.params.items():  # which the caller cannot edit
            if params.get(name) is not None:
                params[name] = own
        batch = None if unscaled is None else Batch(_own(unscaled))
        settings = replace(settings, metric_params=params)
        shape = len(index), index.n_features
        return cls(settings, shape, index.backend, index.metric, batch, built)

    def arrays(self) -> State:
        learned, index = self.built.scaling, self.built.index
        state = pack("rows", index.data) | (learned.arrays() if learned else {})
        if learned and self._last_batch is not None:
            with self.backend.active():
                state |= pack("unscaled_rows", _joined(self._unscaled(), self.settings))
        if name := LEARNED.get(self.settings.metric_name):
            state[name] = index.metric.params[name]
        return state

    @property
    def built(self) -> Built:
        if self._built is None:
            with lock_of(self):
                self._built = self._built or _build(self._unscaled(), self.settings)
        return self._built

    def with_rows(self, rows: Array) -> "Training":
        """Return the training rows so far, and then `rows`."""
        settings, shape = self.settings, (self.shape[0] + rows.shape[0], self.shape[1])
        is_given = any(value is not None for value in settings.metric_params.values())
        if settings.scale is None and (is_given or settings.metric_name not in LEARNED):
            index = copy(self.built.index)
            index.add(rows)
            return replace(self, shape=shape, _built=Built(None, index))
        with self.backend.active():
            earlier = self._last_batch or Batch(GuardedRows(self._unscaled()[0]))
            batch = Batch(_own(self.checked(self.backend.reach(rows))), earlier)
        return replace(self, shape=shape, _last_batch=batch, _built=None)

    def checked(self, rows: Array) -> Array:
        """Return unscaled `rows`, if they have no bad value."""
        with backend_of(rows).active():
            check_rows(rows, "X", self.metric.allow_nan, self.metric.is_precomputed)
            if self.settings.scale is None:
                self.metric.check_coordinates(rows, "X")
        return rows

    def _unscaled(self) -> list[Array]:
        batches, batch = [], self._last_batch
        while batch is not None:
            batches.append(batch.rows.read())
            batch = batch.earlier
        if batches:
            return batches[::-1]
        # A model file need not hold the rows as they were given; these differ only by rounding.
        learned, index = self.built.scaling, self.built.index
        return [learned.undo(index.data) if learned else index.data]


def learn_scaling(method: str, rows: Array, allow_nan: bool = False) -> Scaling:
    """Check `rows`, and learn their columns' scaling."""
    with backend_of(rows).active():
        check_rows(dense_only(rows), "X", allow_nan)
        return scaling.learn(method, lambda task: [task(rows)])


def read_scaling(state: Mapping[str, np.ndarray]) -> Scaling:
    learned = Scaling.from_arrays(state)
    check_choice(learned.method, "method", scaling.METHODS)
    return learned


def dense_only(rows: Array) -> Array:
    """Return `rows`, if they can be scaled."""
    if is_sparse(rows):
        raise ValueError("gknn scales dense rows only. Scale sparse ones with MaxAbsScaler.")
    return rows


def _own(rows: Array) -> GuardedRows:
    """Return dense `rows` that the caller cannot edit."""
    if is_sparse(rows):
        return GuardedRows(rows.toarray())
    with backend_of(rows).active():
        return GuardedRows(rows if is_mapped(rows) else rows.copy())


def _build(batches: list[Array], settings: Settings) -> Built:
    rows = _joined(batches, settings)
    if settings.scale is None:
        return Built(None, _index(rows, settings))
    allow_nan = settings.metric_name == "nan_euclidean"
    learned = learn_scaling(settings.scale, rows, allow_nan).leaving(settings.plain_columns)
    if _stay_on_disk([rows], settings):
        parts = (learned.apply(rows[piece]) for piece in pieces(rows))
        scaled = _on_disk(parts, rows.shape[1], np.dtype(np.float64))
    else:
        with backend_of(rows).active():
            scaled = learned.apply(rows)
    return Built(learned, _index(scaled, settings))


def _index(rows: Array | Saved, settings: Settings, **learned: Any) -> Index:
    options = {name: getattr(settings, name) for name in INDEX_OPTIONS}
    index = Index(rows, settings.metric, metric_params=settings.metric_params | learned, **options)
    index.query_name = "X"
    return index


def _joined(batches: list[Array], settings: Settings) -> Array:
    if len(batches) == 1 or not _stay_on_disk(batches, settings):
        return stack(batches)
    parts = (to_host(rows[piece]) for rows in batches for piece in pieces(rows))
    return _on_disk(parts, batches[0].shape[1], np.result_type(*{rows.dtype for rows in batches}))


def _stay_on_disk(batches: list[Array], settings: Settings) -> bool:
    """Tell whether there is a memory map among `batches` that is too large to copy."""
    limit = settings.memory_limit
    most_bytes = limit if is_number(limit) and limit else Backend().working_memory()
    return any(is_mapped(rows) and 8 * rows.size > most_bytes for rows in batches)


def _on_disk(parts: Iterator[np.ndarray], width: int, dtype: np.dtype) -> np.ndarray:
    """Return `parts`, one after another, as a map of a file that has no name."""
    with TemporaryFile() as file:
        for part in parts:
            file.write(np.ascontiguousarray(part, dtype).data)
        file.flush()
        return np.memmap(file, dtype, "r").reshape(-1, width)

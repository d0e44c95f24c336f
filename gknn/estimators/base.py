"""What every neighbours estimator does: hold an index, and the scaler in front of it."""

from collections.abc import Iterator, Mapping
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin

from gknn.backends import Array, Backend, kind_of, like, namespace
from gknn.core import scaling
from gknn.core.checks import check_count
from gknn.core.resolve import resolve
from gknn.estimators.inputs import check_cells, check_choice, is_number, read_metric, read_rows
from gknn.estimators.scaler import Scaler
from gknn.estimators.state import State, Stateful, pack, same, unpack
from gknn.index import Index, Plan
from gknn.index.part import is_mapped

DENSE_ONLY = ("correlation", "haversine", "mahalanobis", "nan_euclidean", "seuclidean")
LEARNED = {"seuclidean": ("V",), "mahalanobis": ("VI",)}


class Neighbors(MultiOutputMixin, Stateful):
    """The parameters that all share.

    Parameters
    ----------
    metric, p, metric_params, algorithm, backend, n_jobs, memory_limit
        As for `Index`. scikit-learn's names for `algorithm` leave the choice to gknn.
    leaf_size
        Accepted for scikit-learn's sake; it has no effect.
    scale
        None, or the method of a `Scaler` that is learned in `fit` and applied to every query.
    """

    _held: tuple[str, ...] = ("_index", "_kind")
    algorithm: str
    backend: str
    leaf_size: int
    memory_limit: int | None
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    p: float | None
    scale: str | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows `X`."""
        self._forget()
        return self.partial_fit(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows `X` to those so far. The scaler keeps what it learned from the first."""
        self._add(self._read_new(X), X)
        return self

    def plan(self, n_queries: int, k: int) -> Plan:
        """Say which backend and screen a search of this size would use."""
        self._check_fitted()
        return self._index.plan(n_queries, k)

    def _changed(self) -> Iterator[str]:
        yield from super()._changed()
        p = None if "p" in (self.metric_params or ()) else self.p
        metric, params = read_metric(self.metric, p, self.metric_params)
        used = self.effective_metric_params_
        if metric != self.effective_metric_ or params.get("p") not in (None, used.get("p")):
            yield "metric or p"
        if isinstance(metric, str) and not same(params.get("w"), used.get("w")):
            yield "metric_params"

    def _check_parameters(self) -> None:
        """Refuse bad parameters, other than those that the index checks."""
        check_count(self.leaf_size, "leaf_size")
        check_choice(self.scale, "scale", (None, *scaling.METHODS))
        if self.scale is not None and self._metric_is("precomputed"):
            raise ValueError("Precomputed distances have no columns to scale. Set scale=None.")

    def _read_new(self, X: Any) -> Array:
        """Return the training rows in `X`, which may be a fitted estimator or a tree."""
        self._check_parameters()
        if isinstance(X, Neighbors) or hasattr(X, "query_radius"):
            X = self._rows_of(X)
        return self._read(X, reset=not self.__sklearn_is_fitted__())

    def _read(self, X: Any, reset: bool) -> Array:
        if self._metric_is("precomputed") and issparse(X) and X.format in ("bsr", "dia", "dok"):
            raise TypeError(
                f"A graph in {X.format!r} format is not supported due to its handling of explicit "
                "zeros. Use CSR."
            )
        return read_rows(self, X, reset)

    def _rows_of(self, other: Any) -> Array:
        if isinstance(other, Neighbors):
            other._check_fitted()
            if other.scaler_ is not None:
                raise ValueError("X is an estimator that has scaled its rows. Pass the rows.")
            rows, metric = other._index.data, other._index.metric
        else:
            rows = np.asarray(other.data)
            metric = next(part for part in other.__getstate__() if hasattr(part, "pairwise"))
        theirs = resolve(metric, 2, None, rows)
        mine = resolve(self.metric, self.p or 2, self.metric_params, rows)
        if (theirs.name, theirs.p) != (mine.name, mine.p):
            raise ValueError(f"X was built for the metric {theirs.name}. Set metric to the same.")
        return rows

    def _add(self, rows: Array, given: Any) -> None:
        """Index `rows`, which are a view of what the user has `given`."""
        if self.__sklearn_is_fitted__():
            self._index.add(self._scaled_to_keep(self._checked(rows)))
            self.n_samples_fit_ = len(self._index)
            return
        self._note_metric()
        self.scaler_: Scaler | None = None
        if self.scale is not None:
            self.scaler_ = Scaler(self.scale)._learn(rows, self._metric_is("nan_euclidean"))
        self._build(self._scaled_to_keep(rows), self.backend)
        self._kind = kind_of(given)

    def _note_metric(self) -> None:
        effective = read_metric(self.metric, self.p, self.metric_params)
        self.effective_metric_, self.effective_metric_params_ = effective

    def _build(self, rows: Array, backend: str) -> None:
        metric, params = self.effective_metric_, self.effective_metric_params_
        options = backend, self.algorithm, self.n_jobs, self.memory_limit
        self._index = Index(rows, metric, 2, *options, metric_params=params)
        self.effective_metric_params_ = params | self._index.metric.params  # and any learned
        self.n_samples_fit_, self.n_features_in_ = rows.shape
        self._kind = None  # of the results for X=None

    def _read_queries(self, X: Any) -> Array | None:
        """Return the checked queries, not yet scaled. None stands for the training rows."""
        self._check_fitted()
        return None if X is None else self._checked(self._read(X, reset=False))

    def _checked(self, rows: Array) -> Array:
        backend, metric = self._index.backend, self._index.metric
        with backend.active():
            rows = rows if namespace(rows) is np else backend.put(rows)
            check_cells(rows, metric.allow_nan, metric.is_precomputed)
        return rows

    def _scaled(self, rows: Array | None) -> Array | None:
        return rows if rows is None or self.scaler_ is None else self.scaler_._apply(rows)

    def _scaled_to_keep(self, rows: Array) -> Array:
        """Scale training rows. A large memory map gives another, of a file that has no name."""
        limit = self.memory_limit if is_number(self.memory_limit) else None
        room = limit or Backend().working_memory()
        if self.scaler_ is None or not is_mapped(rows) or 8 * rows.size <= room:
            return self._scaled(rows)
        with TemporaryFile() as file:
            for piece in scaling.pieces(rows):
                file.write(self.scaler_._apply(rows[piece]).data)
            file.flush()
            return np.memmap(file, np.float64, "r", shape=rows.shape)

    def _deliver(self, result: Array, X: Any) -> Any:
        """Return `result` as the kind of array that the queries `X` are. Text stays on the host."""
        return like(result, self._kind if X is None else X)

    def _metric_is(self, name: str) -> bool:
        return isinstance(self.metric, str) and self.metric == name

    def _export(self) -> State:
        scaler = {} if self.scaler_ is None else self.scaler_._export()
        learned = {name: self.effective_metric_params_[name] for name in self._learned_names()}
        return pack("rows", self._index.data) | scaler | learned

    def _learned_names(self) -> tuple[str, ...]:
        """Name the parameters that the metric may have learned from the first rows."""
        metric = self.effective_metric_
        return LEARNED.get(metric, ()) if isinstance(metric, str) else ()

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._check_parameters()
        self._note_metric()
        self.effective_metric_params_ |= {name: state[name] for name in self._learned_names()}
        self._load(state, self.backend)

    def _revive(self, state: State) -> None:
        self._load(state, "numpy" if self.backend == "numpy" else "auto")  # a GPU is not required

    def _load(self, state: Mapping[str, np.ndarray], backend: str) -> None:
        self.scaler_ = None
        if "centre" in state:
            self.scaler_ = Scaler(state["method"].item())
            self.scaler_._restore(state)
        self._build(unpack("rows", state), backend)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale is None and not any(map(self._metric_is, DENSE_ONLY))
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric_is("precomputed")
        tags.input_tags.allow_nan = self._metric_is("nan_euclidean")
        return tags

"""What every neighbours estimator does: hold an index, and the scaler in front of it."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin

from gknn.backends import Array, kind_of, like, namespace
from gknn.core import scaling
from gknn.core.checks import check_count
from gknn.core.columns import naming_columns
from gknn.core.resolve import resolve
from gknn.estimators.inputs import check_cells, check_choice, read_metric, read_rows
from gknn.estimators.scaler import Scaler
from gknn.estimators.state import State, Stateful, pack, same, unpack
from gknn.estimators.training import Built, Settings, Training
from gknn.index import Index, Plan, Saved
from gknn.planner import portable

DENSE_ONLY = ("correlation", "haversine", "mahalanobis", "nan_euclidean", "seuclidean")
LEARNED = {"seuclidean": ("V",), "mahalanobis": ("VI",)}


def learned_names(metric: Any) -> tuple[str, ...]:
    """Name the parameters that `metric` learns from the rows, unless they are given."""
    return LEARNED.get(metric, ()) if isinstance(metric, str) else ()


class NeighborsBase(MultiOutputMixin, Stateful):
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

    _held: tuple[str, ...] = ("_training", "_kind")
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
        """Add the rows `X` to those so far."""
        return self._write(lambda draft: draft._add(draft._read_new(X), X))

    @property
    def scaler_(self) -> Scaler | None:
        """What `scale` has learned from all the training rows."""
        return self._training.built.scaler

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with any that it has learned from the training rows."""
        return self._training.settings.metric_params | self._index.metric.params

    @property
    def _index(self) -> Index:
        return self._training.built.index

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
        if isinstance(X, NeighborsBase) or hasattr(X, "query_radius"):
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
        if isinstance(other, NeighborsBase):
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
        with naming_columns(given):
            if self.__sklearn_is_fitted__():
                self._adopt_rows(self._training.with_rows(self._checked(rows, given)))
            elif self.scale is not None and self._metric_is("haversine"):
                raise ValueError("Latitudes and longitudes cannot be scaled. Set scale=None.")
            else:
                self._adopt_rows(Training.of(rows, self._settings(self.backend, *self._metric())))
                self._kind = kind_of(given)  # of the results for X=None

    def _metric(self) -> tuple[Any, dict[str, Any]]:
        return read_metric(self.metric, self.p, self.metric_params)

    def _settings(self, backend: str, metric: Any, params: dict[str, Any]) -> Settings:
        options = {name: getattr(self, name) for name in ("algorithm", "n_jobs", "memory_limit")}
        learns = bool(learned_names(metric)) and all(value is None for value in params.values())
        return Settings(self.scale, metric, params, learns, options | {"backend": backend})

    def _adopt_rows(self, training: Training) -> None:
        self._training, self.effective_metric_ = training, training.settings.metric
        self.n_samples_fit_ = training.n_rows

    def _read_queries(self, X: Any) -> Array | None:
        """Return the checked queries, not yet scaled. None stands for the training rows."""
        self._check_fitted()
        return None if X is None else self._checked(self._read(X, reset=False), X)

    def _checked(self, rows: Array, given: Any) -> Array:
        backend, metric = self._training.backend, self._training.metric
        with backend.active(), naming_columns(given):
            rows = rows if namespace(rows) is np else backend.put(rows)
            check_cells(rows, metric.allow_nan, metric.is_precomputed)
            if self._training.settings.scale is None:
                metric.check_coordinates(rows, "X")
        return rows

    def _scaled(self, rows: Array | None) -> Array | None:
        return rows if rows is None or self.scaler_ is None else self.scaler_._apply(rows)

    def _deliver(self, result: Array, X: Any) -> Any:
        """Return `result` as the kind of array that the queries `X` are. Text stays on the host."""
        return like(result, self._kind if X is None else X)

    def _metric_is(self, name: str) -> bool:
        return isinstance(self.metric, str) and self.metric == name

    def _export(self) -> State:
        state = pack("rows", self._index.data)
        if self.scaler_ is not None:
            state |= self.scaler_._export()
        if (unscaled := self._training.unscaled_rows()) is not None:
            state |= pack("unscaled_rows", unscaled)
        params = self.effective_metric_params_
        return state | {name: params[name] for name in learned_names(self.effective_metric_)}

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._check_parameters()
        self._load(state, self._settings(self.backend, *self._metric()))

    def __getstate__(self) -> dict[str, Any]:
        attributes = super().__getstate__()
        if "_state" in attributes:  # the parameters may have been set anew since `fit`
            attributes["effective_metric_params_"] = self._training.settings.metric_params
        return attributes

    def _revive(self, state: State) -> None:
        self.__dict__.pop("scaler_", None)
        metric = self.effective_metric_, self.__dict__.pop("effective_metric_params_")
        backend = "numpy" if self.backend == "numpy" else "auto"  # a GPU is not required
        self._load(state, self._settings(backend, *metric))

    def _load(self, state: Mapping[str, np.ndarray], settings: Settings) -> None:
        scaler = None
        if "centre" in state:
            scaler = Scaler(state["method"].item())
            scaler._restore(state)
        options = settings.options | {"algorithm": portable(self.algorithm)}
        settings = settings._replace(scale=scaler.method if scaler else None, options=options)
        learned = {name: state[name] for name in learned_names(settings.metric)}
        index = settings.build_index(Saved(unpack("rows", state)), **learned)
        self._adopt_rows(Training(settings, Built(scaler, index), state.get("unscaled_rows")))
        self.n_features_in_, self._kind = index.n_features, None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale is None and not any(map(self._metric_is, DENSE_ONLY))
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric_is("precomputed")
        tags.input_tags.allow_nan = self._metric_is("nan_euclidean")
        return tags

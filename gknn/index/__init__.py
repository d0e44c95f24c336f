"""The index: checks what a user gives it, keeps the rows, and starts each search."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from gknn import backends
from gknn.backends import Array, Backend, as_array, kind_of, like, move, namespace, to_host
from gknn.core.checks import as_rows, check_count, check_k, check_rows, unmasked
from gknn.core.columns import Names, check_order, names_of, naming_columns
from gknn.core.layout import is_sparse
from gknn.core.metrics import Metric
from gknn.core.resolve import resolve
from gknn.core.topk import without_self
from gknn.index import placement
from gknn.index.contents import Contents
from gknn.index.placement import budget_for
from gknn.index.radius import Pairs, gather, split
from gknn.index.search import Search
from gknn.index.segment import Segment
from gknn.planner import HINTS, portable
from gknn.screens.cuda.fused import Fused
from gknn.threads import lock_of


class Plan(NamedTuple):
    """Where and how a search would run."""

    backend: str
    screen: str


class Saved(NamedTuple):
    """The rows of a pickle or a model file, as `X`. What was accepted once is not refused now."""

    rows: Array
    columns: Names = ()


class Index:
    """Exact nearest-neighbour search among the rows of `X`.

    Neighbours are ordered by distance, then by index. Only the rows and the metric bear on them.

    Parameters
    ----------
    X
        (n_rows, n_features) real numbers, dense or in a SciPy sparse matrix. They are copied,
        unless `X` is a read-only memory map.
    metric, p, metric_params
        The distance: a name, a function of two rows, or "precomputed". `p` is the power of
        "minkowski". Sparse rows, functions and precomputed distances stay on the host.
    backend
        "numpy", "cupy", or "auto" for whichever would finish each search sooner.
    algorithm
        "auto" picks the fastest screen. "reference" measures every pair. A screen's name forces it.
    n_jobs
        Threads; by default, every usable core.
    memory_limit
        Bytes that a search may use beyond the index and the results.

    Attributes
    ----------
    n_features
        The width of the rows. `len(index)` is their number, and `data` the rows themselves.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    query_name = "Q"  # in errors

    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        p: float = 2,
        backend: str = "auto",
        algorithm: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | None = None,
        *,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        if memory_limit is not None and not (
            isinstance(memory_limit, int | float | np.number) and 1 <= memory_limit < np.inf
        ):
            raise ValueError(f"memory_limit must be a number of bytes, not {memory_limit!r}.")
        is_saved = isinstance(X, Saved)
        self.columns: Names = X.columns if is_saved else names_of(X)
        X = X.rows if is_saved else X
        self.params: dict[str, Any] = {
            "metric": metric,
            "p": p,
            "backend": backend,
            "algorithm": algorithm,
            "n_jobs": n_jobs,
            "memory_limit": memory_limit,
            "metric_params": metric_params,
        }
        if is_saved:  # on a machine that may have had other screens
            self.params["algorithm"] = portable(self.params)["algorithm"]
        self._n_expected = 0
        self._kind = kind_of(X)  # of the results for Q=None
        with naming_columns(X):
            rows = as_rows(X, "X")
            self.n_features: int = rows.shape[1]
            self._contents = self._first_contents(rows)
        if not is_saved:
            with self.backend.active():
                self.metric.check_coordinates(self.data, "X")

    def _first_contents(self, rows: Array) -> Contents:
        """Settle the backend and the metric, and keep `rows`."""
        params, algorithm = self.params, self.params["algorithm"]
        self._may_move = backends.allows_gpu(params["backend"])
        needs_gpu = self._may_move and algorithm == Fused.name and backends.device.is_usable()
        backend = backends.select("cupy" if needs_gpu else params["backend"], rows)
        with backends.backend_of(rows).active():
            metric = resolve(params["metric"], params["p"], params["metric_params"], rows)
        params["metric_params"] = metric.params or None  # with any that were learned
        backend = backend if metric.is_dense_formula else Backend()
        self._may_move &= backend.is_host and metric.is_dense_formula and algorithm in HINTS
        if metric.is_precomputed and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but X has shape {rows.shape}.")
        with backend.active():
            budget = budget_for(self.params, backend, metric)
            return Contents([Segment(backend.reach(rows), metric, algorithm, budget)])

    def __len__(self) -> int:
        return len(self._contents)

    def __repr__(self) -> str:
        shape = f"{len(self)} rows, {self.n_features} features"
        return f"<Index of {shape}, {self.metric.name}, on {self.backend.name}>"

    def __copy__(self) -> "Index":
        """Return an index of the same rows, at no cost. Adding to one leaves the other as it is."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        # Host arrays only, so that what is pickled on a GPU opens without one.
        rows = self.data
        rows = rows if is_sparse(rows) else np.asarray(to_host(rows))
        return _rebuild, (rows, portable(self.params), self.columns)

    @property
    def backend(self) -> Backend:
        """Where the rows are kept. `plan` says where a search would run."""
        return self._contents.backend

    @property
    def metric(self) -> Metric:
        """The distance, with any parameters that it has learned from the rows."""
        return self._contents.metric

    @property
    def data(self) -> Array:
        """The rows, with the values that they were given. Do not edit them."""
        return self._contents.rows

    def add(self, more_rows: Any) -> None:
        """Append rows; they take the next indices."""
        if self.metric.is_precomputed:
            raise ValueError("Rows cannot be added to precomputed distances. Build a new index.")
        check_order(self.columns, names_of(more_rows))
        with lock_of(self), naming_columns(more_rows):
            rows, before = as_rows(more_rows, "X", self.n_features), self._contents
            after = self._with_rows(before, rows)
            after.on_gpu = before.on_gpu and self._with_rows(before.on_gpu, rows)
            self._contents = after

    def _with_rows(self, contents: Contents, rows: Array) -> Contents:
        with (backend := contents.backend).active():
            budget = budget_for(self.params, backend, contents.metric)
            return contents.with_rows(backend.reach(rows), budget)

    def expect(self, n_queries: int) -> None:
        """Plan as for `n_queries` at once, though they will come in batches."""
        self._n_expected = int(n_queries)
        self._contents.shortcuts.by_call.clear()

    def plan(self, n_queries: int, k: int) -> Plan:
        """Say which `backend` and `screen` a search of this size would use."""
        contents = self._contents
        n_queries, k = check_count(n_queries, "n_queries"), check_k(k, len(contents))
        n_queries = max(n_queries, self._n_expected)
        if self._may_move:
            contents = placement.place(contents, self.params, None, n_queries, k)
        with (backend := contents.backend).active():
            budget = budget_for(self.params, backend, contents.metric)
            _, route = placement.plan(contents, n_queries, k, budget)
        return Plan(backend.name, route.screen.name)

    def placed_for(self, queries: Array | None, k: int | None) -> "Index":
        """Return an index of the same rows, fixed to the backend that suits these `queries`.

        @private: it is for models, and so left out of the API reference.
        """
        if not self._may_move:
            return self
        placed = copy(self)
        placed._contents, placed._may_move = self._placed(placed._contents, queries, k), False
        return placed

    def search(self, Q: Any, k: int) -> tuple[Array, Array]:
        """Return the (n_queries, k) float64 distances and int64 indices of the `k` nearest rows.

        With `Q=None` each row is a query, and is left out of its own result.
        """
        contents = self._contents
        if type(Q) is np.ndarray and type(k) is int and (quick := contents.shortcuts.answer(Q, k)):
            return quick.distances, quick.indices
        k = check_k(k, len(contents), without_self=Q is None)
        n_wanted = k + 1 if Q is None else k
        search = self._checked_search(contents, Q, n_wanted)
        with search.budget.backend.active():
            if contents.metric.is_precomputed and is_sparse(search.queries):
                _check_graph(search.queries, n_wanted)
            found = search.run(n_wanted)
            if Q is None:
                own = namespace(found.indices).arange(len(contents))
                found = without_self(found, own, search.budget)
            given = self._kind if Q is None else Q
            return like(found.distances, given), like(found.indices, given)

    def within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices within `radius`, boundary included, nearest first.

        Each is an object array that holds one array per query. `radius` may be one per query too.
        With `Q=None` each row is a query, and is left out of its own result.
        """
        distances, indices, offsets = self.pairs_within(Q, radius)
        return split(distances, offsets), split(indices, offsets)

    def pairs_within(self, Q: Any, radius: Any) -> Pairs:
        """Return what `within` does, laid end to end as in a CSR matrix."""
        search = self._checked_search(self._contents, Q, None)
        with search.budget.backend.active():
            radii = _check_radius(radius, search.queries.shape[0], self.metric)
            pairs = gather(search, move(radii, namespace(search.queries)), skip_self=Q is None)
            return Pairs(*(like(array, self._kind if Q is None else Q) for array in pairs))

    def _placed(self, contents: Contents, queries: Array, k: int | None) -> Contents:
        """Return `contents` on the backend that suits these queries; None stands for the rows."""
        if not self._may_move:
            return contents
        n_queries = max(len(contents) if queries is None else queries.shape[0], self._n_expected)
        return placement.place(contents, self.params, queries, n_queries, k)

    def _checked_search(self, contents: Contents, Q: Any, k: int | None) -> Search:
        """Check `Q`, and settle where its `k` nearest, or those in a radius, are searched for."""
        metric, name = contents.metric, self.query_name
        if metric.n_features not in (None, self.n_features):
            raise ValueError(
                f"{metric.name.title()} distance only valid in {metric.n_features} dimensions, "
                f"but the rows have {self.n_features} features."
            )
        check_order(self.columns, names_of(Q))
        with naming_columns(Q):
            queries = None if Q is None else as_rows(Q, name, self.n_features)
            contents = self._placed(contents, queries, k)
            with (backend := contents.backend).active():
                budget = budget_for(self.params, backend, metric)
                if queries is None:
                    return Search(contents, *contents.as_queries(), budget, self._n_expected)
                queries = backend.reach(queries)
                sizes = check_rows(queries, name, metric.allow_nan, metric.is_precomputed, budget)
                metric.check_coordinates(queries, name)
        return Search(contents, queries, metric.is_extreme(sizes), budget, self._n_expected)


def _rebuild(rows: Array, params: dict[str, Any], columns: Names = ()) -> Index:
    return Index(Saved(rows, columns), **params)


def _check_radius(radius: Any, n_queries: int, metric: Metric) -> np.ndarray:
    radii = to_host(as_array(unmasked(radius, "radius")))
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (n_queries,)):
        raise ValueError(
            f"radius must be a number, or one for each of the {n_queries} queries, but it has "
            f"dtype {radii.dtype} and shape {radii.shape}."
        )
    if not (radii >= (-np.inf if metric.name == "inner_product" else 0)).all():
        raise ValueError(f"radius must be 0 or more, not {radii.min()}.")
    return np.full(n_queries, radii, np.float64)


def _check_graph(graph: Array, k: int) -> None:
    if (counts := np.diff(graph.indptr)).min() < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()} "
            f"in the precomputed graph, such as row {counts.argmin()}. Lower k, or add edges."
        )

"""The index: plans a search, and runs it in batches of queries over blocks of rows."""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gknn import backends
from gknn.backends import Array, as_array, kind_of, like, move, namespace, to_host
from gknn.core.checks import as_rows, check_count, check_k, unmasked
from gknn.core.columns import Names, check_order, names_of, naming_columns
from gknn.core.covariance import in_pieces
from gknn.core.layout import is_sparse, row_cells, stack
from gknn.core.metrics import Metric
from gknn.core.resolve import resolve
from gknn.core.topk import Found, merge, without_self
from gknn.index.block import Block
from gknn.index.chain import Chain
from gknn.index.part import Part, inspect, points_of, prepare
from gknn.index.radius import Pairs, gather, split
from gknn.planner import portable
from gknn.screens.base import Resources
from gknn.sharing import lock_of, reads
from gknn.threads import slices, thread_count

LEAST_MEMORY = 1 << 20
BATCH_SECONDS = 0.5  # between reports of progress

# The threads that a scheduler, such as Dask's, has granted to the calling task.
thread_share: ContextVar[int | None] = ContextVar("thread_share", default=None)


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

    Neighbours are ordered by distance, then by row. No argument after `p` changes any result.

    Parameters
    ----------
    X
        (n_rows, n_features) real numbers, dense or in a SciPy sparse matrix. They are copied,
        unless `X` is a read-only memory map.
    metric, p, metric_params
        The distance: a name, a function of two rows, or "precomputed". `p` is the power of
        "minkowski". Sparse rows, functions and precomputed distances stay on the host.
    backend
        "numpy", "cupy", or "auto" for a working GPU if there is one.
    algorithm
        "auto" picks the fastest screen. "reference" measures every pair. A screen's name forces it.
    n_jobs
        Threads; by default, every usable core.
    memory_limit
        Bytes that a search may use beyond the index and the results.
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
        self.params: dict[str, Any] = {
            "metric": metric,
            "p": p,
            "backend": backend,
            "algorithm": algorithm,
            "n_jobs": n_jobs,
            "memory_limit": memory_limit,
            "metric_params": metric_params,
        }
        if memory_limit is not None and not (
            isinstance(memory_limit, int | float | np.number) and 1 <= memory_limit < np.inf
        ):
            raise ValueError(f"memory_limit must be a number of bytes, not {memory_limit!r}.")
        self._expected = 0
        if isinstance(X, Saved):
            self.params["algorithm"], self.columns = portable(algorithm), X.columns
            self._start(X.rows)
        else:
            self.columns = names_of(X)
            with naming_columns(X):
                self._start(X)
            with self.backend.active():
                self.metric.check_coordinates(self.data, "X")

    def _start(self, X: Any) -> None:
        """Settle the backend and the metric, and keep the rows of `X`."""
        rows, params = as_rows(X, "X"), self.params
        self.backend = backends.select(params["backend"], rows)
        self.n_features: int = rows.shape[1]
        self._kind = kind_of(X)  # of results for Q=None
        with self.backend.active():
            self.metric = resolve(params["metric"], params["p"], params["metric_params"], rows)
        params["metric_params"] = self.metric.params or None  # with any that were learned
        if not self.metric.is_dense_formula:
            self.backend = backends.select("numpy")
        if self.metric.is_precomputed and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but X has shape {rows.shape}.")
        with self.backend.active():
            self._parts = [self._part(rows, self.metric)]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __repr__(self) -> str:
        shape = f"{len(self)} rows, {self.n_features} features"
        return f"<Index of {shape}, {self.metric.name}, on {self.backend.name}>"

    @reads
    def __reduce__(self) -> tuple[Any, ...]:
        # Host arrays only, so that what is pickled on a GPU opens without one.
        params = self.params | {"backend": "numpy" if self.params["backend"] == "numpy" else "auto"}
        rows = self.data
        return _rebuild, (
            rows if is_sparse(rows) else np.asarray(to_host(rows)),
            params,
            self.columns,
        )

    @property
    def data(self) -> Array:
        """The rows, with the values that they were given. Do not edit them."""
        return stack([part.rows for part in self._parts])

    def add(self, more_rows: Any) -> None:
        """Append rows; they take the next row numbers."""
        if self.metric.is_precomputed:
            raise ValueError("Rows cannot be added to precomputed distances. Build a new index.")
        check_order(self.columns, names_of(more_rows))
        with lock_of(self), self.backend.active(), naming_columns(more_rows):
            rows, metric = as_rows(more_rows, "X", self.n_features), self.metric
            if is_sparse(rows) != metric.sparse:
                rows = prepare(rows, metric, on_cpu=True)
            parts = [*self._parts, self._part(rows, metric)]
            metric.check_coordinates(rows, "X")
            if (before := metric.origin) is not None:
                metric = replace(metric, origin=(after := before.including(in_pieces(rows))))
                if (after.point != before.point).any():
                    parts = [part.under(metric) for part in parts]
            # Parts at least halve in size along the list. So there are few of them, and a row is
            # copied only a logarithmic number of times.
            joined = 1
            while joined < len(parts) and not any(p.is_mapped for p in parts[-joined - 1 :]):
                if len(parts[-joined - 1]) > 2 * sum(map(len, parts[-joined:])):
                    break
                joined += 1
            if joined > 1:
                parts[-joined:] = [
                    self._part(stack([part.rows for part in parts[-joined:]]), metric)
                ]
            vars(self).update(metric=metric, _parts=parts)

    def expect(self, n_queries: int) -> None:
        """Plan as for `n_queries` at once, though they will come in batches."""
        self._expected = int(n_queries)

    @reads
    def plan(self, n_queries: int, k: int) -> Plan:
        """Say which backend and screen a search of this size would use."""
        n_queries, k = check_count(n_queries, "n_queries"), check_k(k, len(self))
        with self.backend.active():
            resources, part = self._resources(), max(self._parts, key=len)
            block = next(part.blocks(resources))
            share = len(block.points) / len(self)
            _, choice = block.plan(
                max(n_queries, self._expected), k, part.delicate, resources, share
            )
        return Plan(self.backend.name, choice.screen.name)

    def search(self, Q: Any, k: int) -> tuple[Array, Array]:
        """Return the (n_queries, k) float64 distances and int64 rows of each query's `k` nearest.

        With `Q=None` each row is a query, and is left out of its own result.
        """
        if type(Q) is np.ndarray and type(k) is int and (block := self._block_for_shortcuts()):
            found = block.repeat(Q, k)
            if found is not None:
                return found.distances, found.rows
        return self._check_and_search(Q, k)

    def _block_for_shortcuts(self) -> Block | None:
        parts = self._parts
        return parts[0].only_block if len(parts) == 1 and not self._expected else None

    @reads
    def _check_and_search(self, Q: Any, k: int) -> tuple[Array, Array]:
        k = check_k(k, len(self), Q is None)
        with self.backend.active():
            resources = self._resources()
            queries, delicate = self._queries(Q, resources)
            if self.metric.is_precomputed and is_sparse(queries):
                _check_graph(queries, k + (Q is None))
            found = self._search(queries, delicate, k + (Q is None), resources)
            if Q is None:
                own = namespace(found.rows).arange(len(self))
                found = without_self(found, own, resources.tile_bytes, resources.threads)
            given = self._kind if Q is None else Q
            return like(found.distances, given), like(found.rows, given)

    def within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and rows within `radius`, boundary included, nearest first.

        Each is an object array that holds one array per query. `radius` may be one per query too.
        With `Q=None` each row is a query, and is left out of its own result.
        """
        distances, rows, offsets = self.pairs_within(Q, radius)
        return split(distances, offsets), split(rows, offsets)

    @reads
    def pairs_within(self, Q: Any, radius: Any) -> Pairs:
        """Return what `within` does, laid end to end as in a CSR matrix."""
        with self.backend.active():
            resources = self._resources()
            queries, delicate = self._queries(Q, resources)
            xp = namespace(queries)
            radii = move(self._check_radius(radius, queries.shape[0]), xp)

            def search(numbers: Array, k: int) -> Found:
                return self._search(queries[numbers], delicate, k, resources, radii[numbers])

            query_bytes = self._query_cells(queries) * queries.dtype.itemsize
            memory = resources.memory // 4
            pairs = gather(search, radii, len(self), query_bytes, memory, Q is None, xp)
            return Pairs(*(like(array, self._kind if Q is None else Q) for array in pairs))

    def _search(
        self,
        queries: Array,
        delicate: bool,
        k: int,
        resources: Resources,
        radii: Array | None = None,
    ) -> Found:
        """Search every block. Results are made where the queries are."""
        backend = self.backend
        xp, home, m = backend.xp, namespace(queries), queries.shape[0]
        parts, n_rows, first_row = self._parts, len(self), 0
        result = Found.empty(m, k, home)
        # Half of the memory is for a batch and its results, and half for the screen.
        resources = Resources(backend, resources.host_threads, resources.memory // 2)
        query_bytes = 24 * self._query_cells(queries) + 64

        for part in parts:
            for whole in part.blocks(resources):
                share, care = len(whole.points) / n_rows, delicate or part.delicate
                block, choice = whole.plan(max(m, self._expected), k, care, resources, share)
                timely = max(512 * resources.threads, BATCH_SECONDS / choice.seconds)
                in_place = home is xp and not first_row
                fitting = resources.memory / (query_bytes + (0 if in_place else 96 * k))
                batches = slices(m, min(fitting, timely, backend.upload_rows(queries)))
                pieces = (prepare(queries[batch], self.metric, xp is np) for batch in batches)
                for batch, rows in zip(batches, backend.stream(pieces), strict=True):
                    points = points_of(rows, self.metric, care)
                    limits = xp.full(len(points), np.inf) if radii is None else radii[batch]
                    limits = backend.put(limits)
                    if first_row:  # what earlier blocks found is a limit for this one
                        limits = xp.fmin(limits, backend.put(result.distances[batch, -1].copy()))
                    found = result.pick(batch) if in_place else Found.empty(len(points), k, xp)
                    block.search(choice, points, limits, found, resources, share)
                    if first_row:
                        _merge_into(result.pick(batch), found, first_row, limits)
                    elif not in_place:
                        result.put(batch, Found(*(move(array, home) for array in found)))
                if (
                    block is self._block_for_shortcuts()
                    and not care
                    and type(queries) is np.ndarray
                ):
                    block.offer_shortcut(choice, queries, k, resources)
                whole.note_served(m)
                first_row += len(whole.points)
                del whole, block  # before the next one is loaded
        return result

    def _query_cells(self, queries: Array) -> int:
        """Return how many numbers a query takes up while it is searched for."""
        stays_as_it_is = self.metric.sparse or self.metric.is_precomputed
        return row_cells(queries) if stays_as_it_is else self.n_features

    def _resources(self) -> Resources:
        limit = self.params["memory_limit"]
        memory = self.backend.working_memory() if limit is None else max(int(limit), LEAST_MEMORY)
        threads = thread_count(n_jobs := self.params["n_jobs"])
        if share := thread_share.get():
            threads = share if n_jobs is None or n_jobs < 0 else min(threads, share)
        if self.metric.function and n_jobs is None:  # it need not be safe to call from threads
            threads = 1
        # Half is set aside for a block of streamed rows and for the results of a radius search.
        return Resources(self.backend, threads, memory // 2)

    def _part(self, rows: Array, metric: Metric) -> Part:
        resources = self._resources()
        room = None if self.params["memory_limit"] is None else resources.memory
        return Part(rows, metric, self.params["algorithm"], resources, room)

    def _queries(self, Q: Any, resources: Resources) -> tuple[Array, bool]:
        """Return the checked queries, and whether they are delicate."""
        if (width := self.metric.n_features) not in (None, self.n_features):
            raise ValueError(
                f"{self.metric.name.title()} distance only valid in {width} dimensions, but the "
                f"rows have {self.n_features} features."
            )
        if Q is None:
            pieces = [part.rows for part in self._parts]
            rows = self.data if len(pieces) == 1 or self.metric.sparse else Chain(pieces)
            return rows, any(part.delicate for part in self._parts)
        check_order(self.columns, names_of(Q))
        with naming_columns(Q):
            queries = as_rows(Q, self.query_name, self.n_features)
            if namespace(queries) is not np:
                queries = self.backend.put(queries)
            span = inspect(queries, self.query_name, self.metric, resources)
            self.metric.check_coordinates(queries, self.query_name)
        return queries, self.metric.is_delicate(span)

    def _check_radius(self, radius: Any, n_queries: int) -> np.ndarray:
        radii = to_host(as_array(unmasked(radius, "radius")))
        if radii.dtype.kind not in "iuf" or radii.shape not in ((), (n_queries,)):
            raise ValueError(
                f"radius must be a number, or one for each of the {n_queries} queries, but it has "
                f"dtype {radii.dtype} and shape {radii.shape}."
            )
        if not (radii >= (-np.inf if self.metric.name == "inner_product" else 0)).all():
            raise ValueError(f"radius must be 0 or more, not {radii.min()}.")
        return np.full(n_queries, radii, np.float64)


def _merge_into(result: Found, found: Found, first_row: int, limits: Array) -> None:
    """Merge what a later block has `found` into `result`, for the queries that it can change."""
    xp, home = namespace(found.rows), namespace(result.rows)
    if len(changed := xp.flatnonzero(found.distances[:, 0] <= limits)):
        later, which = found.pick(changed), move(changed, home)
        earlier = Found(*(move(array, xp) for array in result.pick(which)))
        merged = merge(earlier, Found(later.distances, later.rows + first_row), found.k)
        result.put(which, Found(*(move(array, home) for array in merged)))


def _rebuild(rows: Array, params: dict[str, Any], columns: Names = ()) -> Index:
    return Index(Saved(rows, columns), **params)


def _check_graph(graph: Array, k: int) -> None:
    if (counts := np.diff(graph.indptr)).min() < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()} "
            f"in the precomputed graph, such as row {counts.argmin()}. Lower k, or add edges."
        )

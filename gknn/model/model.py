"""The model that the estimators and the command line hold."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from gknn.backends import Array, Backend, backend_of, on_host
from gknn.core.checks import check_count
from gknn.core.layout import stack
from gknn.core.topk import Neighbors
from gknn.model.inputs import read_targets, read_weights
from gknn.model.lookup import Lookup
from gknn.model.settings import Rule, Settings
from gknn.model.state import State
from gknn.model.targets import Targets
from gknn.model.training import Built, Training, dense_only
from gknn.model.voters import Voters
from gknn.planner import portable
from gknn.threads import slices

T = TypeVar("T")
Task = type[Targets] | None  # `Classification`, `Regression`, or None only to search
Queries = Array | Neighbors | None  # rows; their voters, found earlier; or the training rows


@dataclass(frozen=True, eq=False)
class Model:
    """Training rows and their targets. It never changes, so threads may share it."""

    training: Training
    targets: Any  # an instance of the task, or None
    kind: Any = None  # the kind of array that the rows came as; see `backends.kind_of`

    @classmethod
    def fit(
        cls,
        settings: Settings,
        rows: Array,
        task: Task = None,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
    ) -> "Model":
        """Scale and index `rows`. `classes` declares some that `y` may lack."""
        if task is None:
            return cls(Training.of(rows, settings), None)
        weights, y = _weights(sample_weight, rows.shape[0]), read_targets(y, rows.shape[0])
        return cls(Training.of(rows, settings), task.of(settings, y, weights, classes))

    def with_rows(self, rows: Array, y: Any, classes: Any, sample_weight: Any = None) -> "Model":
        """Return the model that `fit` would give for the rows so far and then these."""
        training, targets, n = self.training.with_rows(rows), self.targets, rows.shape[0]
        if targets is not None:
            weights, y = _weights(sample_weight, n, may_vanish=True), read_targets(y, n)
            targets = targets.extended(y, weights, classes, self.training.shape[0])
        return replace(self, training=training, targets=targets)

    def arrays(self) -> State:
        """Return all that has been learned, as named in docs/model-format.md."""
        return self.training.arrays() | (self.targets.arrays() if self.targets else {})

    @classmethod
    def from_arrays(
        cls, state: Mapping[str, np.ndarray], parameters: Mapping[str, Any], task: Task
    ) -> "Model":
        """Undo `arrays`, for a model that was fitted with `parameters`."""
        training = Training.from_arrays(state, Settings.of(parameters))
        if task is None:
            return cls(training, None)
        n_rows = training.shape[0]
        weights = _weights(state.get("sample_weight"), n_rows)
        return cls(training, task.from_arrays(state, training.settings, n_rows, weights))

    def __reduce__(self) -> tuple[Any, ...]:
        parameters = portable(vars(self.training.settings)) | {"p": None}
        task = type(self.targets) if self.targets else None
        return Model.from_arrays, (self.arrays(), parameters, task)

    def check_k(self, k: Any, without_self: bool = False) -> int:
        """Return `k` as an int, if there are that many neighbours."""
        k, n = check_count(k, "n_neighbors"), self.training.shape[0]
        if k > n - without_self:
            raise ValueError(
                f"Expected n_neighbors {'<' if without_self else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n}. Cannot pick k = {k} neighbours from "
                f"n = {n - without_self} {'other ' * without_self}training rows."
            )
        return k

    def nearest(self, queries: Array | None, k: Any) -> Neighbors:
        """Return each query's `k` nearest rows, whatever their weights."""
        try:
            k = self.check_k(k, queries is None)
        except ValueError:
            self._name_bad_value(queries)
            raise
        return Neighbors(*self.training.built.index.search(self.scaled(queries), k))

    def scaled(self, queries: Array | None) -> Array | None:
        """Return `queries` ready for the index, which checks them itself."""
        if queries is None or self.training.settings.scale is None:
            return queries
        self._check_before_scaling(queries)
        with backend_of(queries).active():
            return self.training.built.scaled(queries)

    def predict(self, queries: Queries, rule: Rule) -> Array:
        """Return each query's label or value."""
        return self.poll(queries, rule, self.targets.predict)

    def voters(self, queries: Queries, rule: Rule) -> Neighbors:
        """Return each query's nearest voters. They can vote again, under any k up to this one."""
        return self.poll(queries, rule, _joined)

    def poll(
        self, queries: Queries, rule: Rule, tally: Callable[[Iterable[Neighbors], Rule], T]
    ) -> T:
        """Have `tally` count the votes on `queries`. Each batch is searched when it asks for it."""
        if isinstance(queries, Neighbors):
            with (backend := backend_of(queries.indices)).active():
                return tally(_batches(queries, rule.n_neighbors, backend), rule)
        if queries is not None and self.training.settings.scale is not None:
            self._check_before_scaling(queries)
        try:
            k = None if rule.by_radius else self.check_k(rule.n_neighbors, queries is None)
            built = self.training.built
            built = Built(built.scaling, built.index.placed_for(queries, k))
            with (backend := built.index.backend).active():
                voters = Voters(built, backend.reach(queries), self.targets.has_vote())
                tables = voters.within(rule.radius) if k is None else voters.nearest(k)
                if callable(rule.weights) and on_host(queries) and self.training.backend.is_host:
                    tables = (found.moved(np) for found in tables)  # whichever device searched
                return tally(tables, rule)
        except ValueError:
            self._name_bad_value(queries)
            raise

    def _check_before_scaling(self, queries: Array) -> None:
        """Scaling could hide a bad value from the index's own check."""
        dense_only(self.training.checked(queries))

    def _name_bad_value(self, queries: Array | None) -> None:
        """Raise for any bad value, by its place in all `queries`: the index sees only a batch."""
        if queries is not None:
            self.training.checked(queries)


def _batches(found: Neighbors, k: int, backend: Backend) -> Iterable[Neighbors]:
    for batch in slices(len(found.indices), 8 * backend.tile_values / (k + 4)):
        yield Neighbors(found.distances[batch, :k], found.indices[batch, :k])


def _weights(sample_weight: Any, n_rows: int, may_vanish: bool = False) -> Lookup | None:
    weights = read_weights(sample_weight, n_rows, may_vanish)
    return None if weights is None else Lookup(weights)


def _joined(tables: Iterable[Neighbors], _: Rule) -> Neighbors:
    distances, indices = zip(*tables, strict=True)
    return Neighbors(stack(list(distances)), stack(list(indices)))

"""What classifiers and regressors share: targets, weights, and the search for voters."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np

from gknn.backends import Array, as_array, move, namespace
from gknn.core import vote
from gknn.core.layout import stack
from gknn.core.topk import Neighbors
from gknn.core.vote import Weighting
from gknn.estimators.base import NeighborsBase
from gknn.estimators.inputs import check_choice, is_number, read_targets, read_weights
from gknn.estimators.queries import KNeighborsMixin, RadiusNeighborsMixin
from gknn.estimators.state import State
from gknn.estimators.targets import Column
from gknn.estimators.training import Settings
from gknn.estimators.voters import Voters
from gknn.index.radius import split
from gknn.threads import slices


class FitParams(TypedDict, total=False):
    """Keywords of `fit`.

    scikit-learn takes a `sample_weight` in a signature as a promise that a weight of 2 is the row
    twice over, and bagging then weighs rows instead of drawing them. A weighted row fills just one
    of the k places, so the signature makes no such promise.
    """

    sample_weight: Any


class Predictor(NeighborsBase):
    """Lets neighbours vote.

    Parameters
    ----------
    weights
        "uniform"; "distance", for 1 / d, with exact matches taking all; "softmax", for
        exp(-d / temperature); or a function from an array of distances to one of weights.
    """

    _held: tuple[str, ...] = (*NeighborsBase._held, "_outputs", "_sample_weight", "_has_zeros")
    __metadata_request__fit: ClassVar = {"sample_weight": None}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": None}
    weights: Any
    temperature: float
    _sample_weight: Column | None
    _outputs: list[Any]

    def fit(self, X: Any, y: Any, **params: Unpack[FitParams]) -> Self:  # type: ignore[override]
        """Index the rows `X`, whose targets are `y`. A `sample_weight` multiplies a row's vote."""
        self._forget()
        return self.partial_fit(X, y, **params)

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, **params: Unpack[FitParams]
    ) -> Self:
        """Add rows to those so far."""
        return self._write(lambda draft: draft._learn(X, y, None, **params))

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        rows = self._read_new(X)
        weights = read_weights(sample_weight, rows.shape[0], may_vanish=not is_first)
        targets = read_targets(y, rows.shape[0])
        self._add(rows, X)
        with self._training.backend.active():
            self._add_targets(targets, classes, is_first)
            self._add_weights(weights, rows.shape[0], is_first)
        return self

    def _add_targets(self, y: np.ndarray, classes: Any, is_first: bool) -> None:
        """Check and store the targets `y`."""
        raise NotImplementedError

    def _check_outputs(self, n_outputs: int) -> None:
        if n_outputs != len(self._outputs):
            raise ValueError(f"y has {n_outputs} outputs, but so far it had {len(self._outputs)}.")

    def _add_weights(self, weights: np.ndarray | None, n_new: int, is_first: bool) -> None:
        if is_first:
            self._sample_weight, self._has_zeros = None, False
        if weights is not None and self._sample_weight is None:
            self._sample_weight = Column(np.ones(self.n_samples_fit_ - n_new))
        if self._sample_weight is not None:
            weights = np.ones(n_new) if weights is None else weights
            self._sample_weight = self._sample_weight.extended(weights)
            self._has_zeros |= not weights.all()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_rule()
        if not (is_number(self.temperature) and 0 < self.temperature < np.inf):
            raise ValueError(f"temperature must be a number above 0, not {self.temperature!r}.")

    def _check_rule(self) -> None:
        check_weighting(self._weighting)

    @property
    def _weighting(self) -> Weighting:
        return self.weights

    def _voters(self, X: Any) -> Voters:
        queries = self._read_queries(X)
        self._check_rule()  # it can be set after `fit`
        scaled = None if self.scaler_ is None else self._scaled
        return Voters(self._index, queries, scaled, self._has_vote())

    def _has_vote(self) -> Callable[[Array], Array] | None:
        """Return a test of which rows have any weight, or None if all have."""
        weights = self._sample_weight
        return (lambda rows: weights[rows] > 0) if weights is not None and self._has_zeros else None

    def _tables(self, X: Any) -> Iterable[Neighbors]:
        """Yield the voters on the queries `X`, batch after batch."""
        raise NotImplementedError

    def _weigh(self, found: Neighbors) -> Array | None:
        weights = vote.weigh(found.distances, self._table_weighting(), self.temperature)
        by_row = self._sample_weight
        return weights if by_row is None else times(weights, by_row[found.indices])

    def _table_weighting(self) -> Weighting:
        return self._weighting

    def _unanswered(self, weights: Array | None) -> Array | None:
        """Return which queries have no voter, or None if all have one."""
        silent = None if weights is None else vote.unanswered(weights)
        return silent if silent is not None and bool(silent.any()) else None

    def _gather(
        self, tables: Callable[[], Iterable[Neighbors]], count: Callable[[Neighbors], Any]
    ) -> list:
        """Join, over all batches, each of the arrays that `count` returns for one."""
        self._check_fitted()
        with self._index.backend.active():
            counted = [tuple(count(found)) for found in tables()]
            return [stack(list(parts)) for parts in zip(*counted, strict=True)]

    def _export(self) -> State:
        weights = self._sample_weight
        return super()._export() | ({} if weights is None else {"sample_weight": weights.values})

    def _load(self, state: Mapping[str, np.ndarray], settings: Settings) -> None:
        super()._load(state, settings)
        weights = read_weights(state.get("sample_weight"), self.n_samples_fit_)
        self._add_weights(weights, self.n_samples_fit_, is_first=True)


class KPredictor(KNeighborsMixin, Predictor):
    """Lets the k nearest vote."""

    def _tables(self, X: Any) -> Iterable[Neighbors]:
        return self._voters(X).nearest(self._count(without_self=X is None))

    def _search(self, X: Any) -> Neighbors:
        """Return the voters on all the queries `X`."""
        return Neighbors(*self._gather(lambda: self._tables(X), tuple))

    def _batches(self, found: Neighbors) -> Iterator[Neighbors]:
        """Cut `found` into tables that are small enough to vote on."""
        m, k = found.indices.shape
        for batch in slices(m, self._index.backend.tile_values * 8 / (k + 4)):
            yield Neighbors(found.distances[batch], found.indices[batch])

    def _unanswered(self, weights: Array | None) -> None:
        if super()._unanswered(weights) is None:
            return
        if self._index.metric.allow_nan and not callable(self._weighting):
            raise ValueError("A query has no column in common with any training row.")
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )


class RadiusPredictor(RadiusNeighborsMixin, Predictor):
    """Lets all within the radius vote."""

    def _tables(self, X: Any) -> Iterable[Neighbors]:
        return self._voters(X).within(self.radius)

    def _table_weighting(self) -> Weighting:
        function = self.weights

        def on_ragged(distances: Array) -> Array:
            """Call the function as scikit-learn does: on an object array of one array per query."""
            xp, present = namespace(distances), distances < np.inf
            offsets = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(present.sum(axis=1))])
            ragged = function(split(distances[present], offsets))
            weights = xp.zeros(distances.shape)
            weights[present] = xp.concatenate([move(as_array(each), xp) for each in ragged])
            return weights

        return on_ragged if callable(function) else function


def check_weighting(weighting: Any) -> None:
    """Refuse an unknown value of `weights`."""
    if not (weighting is None or callable(weighting)):
        check_choice(weighting, "weights", vote.WEIGHTINGS)


def times(weights: Array | None, factors: Array) -> Array:
    """Multiply `weights`, for which None stands for ones, by `factors`."""
    return factors if weights is None else weights * factors


def side_by_side(columns: list[Array], is_2d: bool) -> Array:
    """Return one array per output as a single array."""
    return namespace(columns[0]).stack(columns, axis=1) if is_2d else columns[0]

"""What the training rows vote with, and how much each neighbour's vote weighs."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from gknn.backends import Array, as_array, move, namespace
from gknn.core import vote
from gknn.core.topk import Neighbors
from gknn.index.radius import split
from gknn.model.lookup import Lookup
from gknn.model.settings import Rule, Settings
from gknn.model.state import State


class Targets:
    """What `Classification` and `Regression` share. It never changes: adding rows gives another.

    `outputs` has the rows' targets for each column of `y`, and `is_2d` is whether results do.
    """

    def __init__(
        self, settings: Settings, outputs: list[Any], is_2d: bool, sample_weight: Lookup | None
    ) -> None:
        self.settings, self.outputs = settings, outputs
        self.is_2d, self.sample_weight = is_2d, sample_weight

    @classmethod
    def of(cls, settings: Settings, y: np.ndarray, weights: Lookup | None, classes: Any) -> Self:
        return cls(settings, cls.encode(y, classes), y.ndim == 2, weights)

    @staticmethod
    def encode(y: np.ndarray, classes: Any) -> list[Any]:
        """Check `y`, and return it as `outputs`."""
        raise NotImplementedError

    @classmethod
    def from_arrays(
        cls, state: Mapping[str, np.ndarray], settings: Settings, n_rows: int, weights: Any
    ) -> Self:
        raise NotImplementedError

    def arrays(self) -> State:
        return {} if self.sample_weight is None else {"sample_weight": self.sample_weight.values}

    def predict(self, tables: Iterable[Neighbors], rule: Rule) -> Array:
        """Return the outcome of each query's vote, given its voters batch after batch."""
        raise NotImplementedError

    def extended(self, y: np.ndarray, weights: Lookup | None, classes: Any, n_rows: int) -> Self:
        """Return the targets of these `n_rows` rows, and then `y`."""
        more = self.encode(y, classes)
        self.check_outputs(len(more))
        outputs = [old.extended(new) for old, new in zip(self.outputs, more, strict=True)]
        if weights or self.sample_weight:
            earlier = self.sample_weight or Lookup(np.ones(n_rows))
            weights = earlier.extended(weights or Lookup(np.ones(len(y))))
        return type(self)(self.settings, outputs, self.is_2d, weights)

    def check_outputs(self, n_outputs: int) -> None:
        if n_outputs != len(self.outputs):
            raise ValueError(f"y has {n_outputs} outputs, but so far it had {len(self.outputs)}.")

    def side_by_side(self, columns: list[Array]) -> Array:
        """Return one array per output as a single array."""
        return namespace(columns[0]).stack(columns, axis=1) if self.is_2d else columns[0]

    def has_vote(self) -> Callable[[Array], Array] | None:
        """Return a test of which rows have any weight, or None if all have."""
        weights = self.sample_weight
        return (lambda indices: weights[indices] > 0) if weights and weights.has_zeros else None

    def _weigh(self, found: Neighbors, rule: Rule) -> Array | None:
        weighting = rule.weights
        if rule.by_radius and callable(weighting):
            weighting = partial(_call_on_ragged, weighting)
        weights = vote.weigh(found.distances, weighting, rule.temperature)
        return times(weights, self.sample_weight[found.indices]) if self.sample_weight else weights

    def _unanswered(self, weights: Array | None, rule: Rule) -> Array | None:
        """Return which queries have no voter, or None if all have. Only a radius may be empty."""
        if weights is None or float(weights.max(axis=1).min()) > 0:
            return None
        if rule.by_radius:
            return vote.unanswered(weights)
        if self.settings.metric_name == "nan_euclidean" and not callable(rule.weights):
            raise ValueError("A query has no column in common with any training row.")
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )


def times(weights: Array | None, factors: Array) -> Array:
    """Multiply `weights`, for which None stands for ones, by `factors`."""
    return factors if weights is None else weights * factors


def _call_on_ragged(function: Callable[[Array], Any], distances: Array) -> Array:
    """Call `function` as scikit-learn does: on an object array of one array per query."""
    xp, present = namespace(distances), distances < np.inf
    offsets = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(present.sum(axis=1))])
    ragged = function(split(distances[present], offsets))
    weights = xp.zeros(distances.shape)
    weights[present] = xp.concatenate([move(as_array(each), xp) for each in ragged])
    return weights

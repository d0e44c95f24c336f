"""Averages the voters' values, for one output or several."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from gknn.backends import Array
from gknn.core import vote
from gknn.core.layout import stack
from gknn.core.topk import Neighbors
from gknn.model.inputs import read_numbers, read_targets
from gknn.model.lookup import Lookup
from gknn.model.settings import Rule, Settings
from gknn.model.state import State
from gknn.model.targets import Targets


class Regression(Targets):
    """Each output is a float64 value per row."""

    outputs: list[Lookup]

    @staticmethod
    def encode(y: np.ndarray, classes: Any) -> list[Lookup]:
        return list(map(Lookup, read_numbers(y, "y").reshape(len(y), -1).T))

    @classmethod
    def from_arrays(
        cls, state: Mapping[str, np.ndarray], settings: Settings, n_rows: int, weights: Any
    ) -> Self:
        return cls.of(settings, read_targets(state["targets"], n_rows), weights, None)

    def arrays(self) -> State:
        values = self.side_by_side([output.values for output in self.outputs])
        return super().arrays() | {"targets": values}

    def predict(self, tables: Iterable[Neighbors], rule: Rule) -> Array:
        batches, n_unanswered = [], 0
        for found in tables:
            weights = self._weigh(found, rule)
            unanswered = self._unanswered(weights, rule)
            means = [vote.average(output[found.indices], weights) for output in self.outputs]
            batches.append(self.side_by_side(means))
            if unanswered is not None:
                batches[-1][unanswered] = np.nan
                n_unanswered += int(unanswered.sum())
        if n_unanswered:
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                f"Their number is {n_unanswered}.",
                stacklevel=4,
            )
        return stack(batches)

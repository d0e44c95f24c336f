"""The scaler."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gknn.backends import Array, like
from gknn.core import scaling
from gknn.estimators.inputs import check_cells, check_choice, read_rows
from gknn.estimators.state import State, Stateful


class Scaler(OneToOneFeatureMixin, TransformerMixin, Stateful):
    """Brings columns to one scale, as float64, on the device where they are.

    Parameters
    ----------
    method
        "minmax" maps the training rows to [0, 1], "zscore" to mean 0 and standard deviation 1, and
        "sigmoid" to the logistic function of the z-score. A constant column becomes 0.

    Attributes
    ----------
    centre_, spread_
        Each column's minimum and range, or its mean and standard deviation.
    """

    _held = ("_scaling",)

    def __init__(self, method: str = "minmax") -> None:
        self.method = method

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's centre and spread."""
        self._forget()
        check_choice(self.method, "method", scaling.METHODS)
        return self._learn(read_rows(self, X, reset=True))

    def transform(self, X: Any) -> Array:
        """Return `X` scaled."""
        return like(self._apply(self._read(X)), X)

    def inverse_transform(self, X: Any) -> Array:
        """Return scaled rows `X` in their first units."""
        self._check_fitted()
        unnamed = Scaler()
        unnamed.n_features_in_ = self.n_features_in_
        rows = read_rows(unnamed, X.to_numpy() if hasattr(X, "columns") else X, reset=False)
        _check(rows)
        return like(self._scaling.undo(rows), X)

    def _read(self, X: Any) -> Array:
        self._check_fitted()
        rows = read_rows(self, X, reset=False)
        _check(rows)
        return rows

    def _learn(self, rows: Array, allow_nan: bool = False) -> Self:
        _check(rows, allow_nan)
        return self._adopt(scaling.learn(self.method, lambda task: [task(rows)]))

    def _apply(self, rows: Array, allow_nan: bool = False) -> Array:
        if issparse(rows):
            raise ValueError(SPARSE)
        return self._scaling.apply(rows)

    def _adopt(self, learned: scaling.Scaling) -> Self:
        self._scaling = learned
        self.centre_, self.spread_ = learned.centre, learned.spread
        self.n_features_in_ = len(learned.centre)
        return self

    def _export(self) -> State:
        return {name: np.asarray(value) for name, value in self._scaling._asdict().items()}

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        method = state["method"].item()
        check_choice(method, "method", scaling.METHODS)
        self._adopt(scaling.Scaling(method, np.array(state["centre"]), np.array(state["spread"])))


SPARSE = "Scaling would make sparse input dense. Pass dense rows, or do not scale."


def _check(rows: Array, allow_nan: bool = False) -> None:
    if issparse(rows):
        raise ValueError(SPARSE)
    check_cells(rows, allow_nan)

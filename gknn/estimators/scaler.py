"""The scaler."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gknn.backends import Array, like, namespace, select
from gknn.core import scaling
from gknn.core.checks import as_rows
from gknn.core.columns import naming_columns
from gknn.estimators.inputs import check_cells, check_choice, read_rows
from gknn.estimators.state import State, Stateful


class Scaler(OneToOneFeatureMixin, TransformerMixin, Stateful):
    """Brings columns to one scale, as float64, on the device where they are.

    Parameters
    ----------
    method
        "minmax" maps the training rows to [0, 1], "zscore" to mean 0 and standard deviation 1, and
        "sigmoid" to the logistic function of the z-score. A constant column becomes 0.
    with_mean
        False only divides by the spread, so that 0 stays 0, as angles and products may need.

    Attributes
    ----------
    centre_, spread_
        Each column's minimum and range, or its mean and standard deviation.
    """

    _held = ("_scaling",)

    def __init__(self, method: str = "minmax", *, with_mean: bool = True) -> None:
        self.method, self.with_mean = method, with_mean

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's centre and spread."""
        self._forget()
        check_choice(self.method, "method", scaling.METHODS)
        if not isinstance(self.with_mean, bool | np.bool_):
            raise ValueError(f"with_mean must be True or False, not {self.with_mean!r}.")
        with naming_columns(X):
            return self._learn(read_rows(self, X, reset=True))

    def transform(self, X: Any) -> Array:
        """Return `X` scaled."""
        self._check_fitted()
        rows = read_rows(self, X, reset=False)
        with beside(rows), naming_columns(X):
            check_cells(rows)
            return like(self._scaling.apply(rows), X)

    def inverse_transform(self, X: Any) -> Array:
        """Return the scaled rows `X` in their first units."""
        self._check_fitted()
        rows = as_rows(X, "X")
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {rows.shape[1]} features, not {self.n_features_in_}.")
        with beside(rows):
            check_cells(rows)
            return like(self._scaling.undo(rows), X)

    def _learn(self, rows: Array, allow_nan: bool = False, plain_columns: Any = None) -> Self:
        with beside(rows):
            check_cells(rows, allow_nan)
            learned = scaling.learn(self.method, lambda task: [task(rows)]).leaving(plain_columns)
        origin = np.zeros_like(learned.centre)
        return self._adopt(learned if self.with_mean else learned._replace(centre=origin))

    def _apply(self, rows: Array) -> Array:
        """Scale rows that have been checked."""
        with beside(rows):
            return self._scaling.apply(rows)

    def _adopt(self, learned: scaling.Scaling) -> Self:
        self._scaling = learned
        self.centre_, self.spread_ = learned.centre, learned.spread
        self.n_features_in_ = len(learned.centre)
        return self

    def _export(self) -> State:
        return self._scaling.arrays()

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        learned = scaling.Scaling.from_arrays(state)
        check_choice(learned.method, "method", scaling.METHODS)
        self._adopt(learned)


def beside(rows: Array) -> AbstractContextManager:
    """Return a context in which new arrays are made where the dense `rows` are."""
    if issparse(rows):
        raise ValueError("gknn scales dense rows only. Scale sparse ones with MaxAbsScaler.")
    return select("numpy" if namespace(rows) is np else "cupy", rows).active()

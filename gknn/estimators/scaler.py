"""The scaler."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gknn.backends import Array, backend_of, like
from gknn.core.checks import as_rows, check_rows
from gknn.core.columns import naming_columns
from gknn.core.scaling import METHODS, Scaling
from gknn.estimators import attributes
from gknn.model.inputs import check_choice
from gknn.model.state import State
from gknn.model.training import dense_only, learn_scaling, read_scaling


class Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Brings columns to one scale, as float64, on the device where they are.

    Parameters
    ----------
    method : {"minmax", "zscore", "sigmoid"}, default="minmax"
        "minmax" maps the training rows to [0, 1], "zscore" to mean 0 and standard deviation 1, and
        "sigmoid" to the logistic function of the z-score. A constant column becomes 0.
    with_mean : bool, default=True
        False only divides by the spread, so that 0 stays 0, as angles and products may need.

    Attributes
    ----------
    centre_, spread_ : ndarray of shape (n_features_in_,)
        Each column's minimum and range, or its mean and standard deviation.

    Examples
    --------
    >>> Scaler().fit([[0, 10], [4, 30]]).transform([[1, 20]])
    array([[0.25, 0.5 ]])
    """

    def __init__(self, method: str = "minmax", *, with_mean: bool = True) -> None:
        self.method, self.with_mean = method, with_mean

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's centre and spread."""
        attributes.forget(self)
        check_choice(self.method, "method", METHODS)
        if not isinstance(self.with_mean, bool | np.bool_):
            raise ValueError(f"with_mean must be True or False, not {self.with_mean!r}.")
        with naming_columns(X):
            learned = learn_scaling(self.method, as_rows(X, "X"))
        attributes.note_columns(self, X)
        origin = np.zeros_like(learned.centre)
        return self._hold(learned if self.with_mean else learned._replace(centre=origin))

    def transform(self, X: Any) -> Array:
        """Return `X` scaled."""
        check_is_fitted(self)
        with naming_columns(X):
            rows = as_rows(X, "X")
            attributes.check_columns(self, X, rows)
            return like(_checked(self._model.apply, rows), X)

    def inverse_transform(self, X: Any) -> Array:
        """Return the scaled rows `X` in their first units."""
        check_is_fitted(self)
        rows = as_rows(X, "X")
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {rows.shape[1]} features, not {self.n_features_in_}.")
        return like(_checked(self._model.undo, rows), X)

    def export_state(self) -> State:
        """Return all that `fit` has learned, as named NumPy arrays. Do not edit them."""
        check_is_fitted(self)
        return self._model.arrays() | attributes.export_columns(self)

    def restore_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Become fitted, from what a scaler has exported."""
        attributes.forget(self)
        attributes.restore_columns(self, state)
        return self._hold(read_scaling(state))

    def _hold(self, learned: Scaling) -> Self:
        self.centre_, self.spread_ = learned.centre, learned.spread
        self.n_features_in_, self._model = len(learned.centre), learned
        return self

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        super().__setstate__(attributes.upgraded(pickled, lambda state, _: read_scaling(state)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")


def _checked(change: Callable[[Array], Array], rows: Array) -> Array:
    with backend_of(rows).active():
        check_rows(dense_only(rows), "X")
        return change(rows)

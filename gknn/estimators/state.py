"""An estimator's fitted state as named host arrays, for model files and pickles alike."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gknn.backends import Array, to_host

State = dict[str, np.ndarray]


class Stateful(BaseEstimator):
    """An estimator that is its parameters plus some arrays."""

    _held: tuple[str, ...] = ()  # private attributes that `fit` sets; the first marks success

    def export_state(self) -> State:
        """Return all that `fit` has learned. Do not edit the arrays.

        None has dtype object, unless the labels are objects other than strings, ints or floats.
        """
        self._check_fitted()
        state = self._export()
        if hasattr(self, "feature_names_in_"):
            state |= pack("feature_names", self.feature_names_in_)
        return state

    def restore_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Become fitted, from what an estimator with the same parameters has exported.

        A read-only memory map under "rows" is used in place.
        """
        self._forget()
        if "feature_names" in state:
            self.feature_names_in_ = unpack("feature_names", state)
        self._restore(state)
        return self

    def _export(self) -> State:
        raise NotImplementedError

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        raise NotImplementedError

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of an `__init__` as parameters."""
        self.__dict__.update({name: v for name, v in arguments.items() if name != "self"})

    def _fitted_attributes(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name in self._held or name[-1] == "_"}

    def _forget(self) -> None:
        for name in self._fitted_attributes():
            delattr(self, name)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._held[0])

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: v for name, v in vars(self).items() if name not in self._held}
        return attributes | ({"_state": self._export()} if self.__sklearn_is_fitted__() else {})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        if "_state" in attributes:
            self._revive(self.__dict__.pop("_state"))

    def _revive(self, state: State) -> None:
        """Restore after unpickling."""
        self._restore(state)


def pack(name: str, values: Array) -> State:
    """Return dense or sparse `values` as plain host arrays, whose names start with `name`."""
    if issparse(values):
        values = values.tocsr()
        parts = ("data", "indices", "indptr", "shape")
        return {f"{name}_{part}": np.asarray(getattr(values, part)) for part in parts}
    values = to_host(values)
    if values.dtype == object and set(map(type, values)) in ({str}, {int}, {float}, {bool}):
        plain = np.array(values.tolist())
        if plain.tolist() == values.tolist():
            return {name: plain, f"{name}_are_objects": np.array(True)}
    return {name: values}


def unpack(name: str, state: Mapping[str, np.ndarray]) -> Array:
    """Undo `pack`."""
    if f"{name}_indptr" in state:
        parts = tuple(state[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
        matrix = csr_array(parts, shape=tuple(state[f"{name}_shape"].tolist()), copy=True)
        matrix.check_format()
        return matrix
    return np.array(state[name], object) if f"{name}_are_objects" in state else state[name]

"""An estimator's fitted state as named host arrays, for model files and pickles alike."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gknn.backends import Array, as_array, to_host
from gknn.core.columns import Names
from gknn.sharing import lock_of, reads, snapshot

State = dict[str, np.ndarray]


class Stateful(BaseEstimator):
    """An estimator that is its parameters plus some arrays."""

    _held: tuple[str, ...] = ()  # private attributes that `fit` sets; the first marks success
    _built_in_: Mapping[str, Any] = {}  # parameters that `fit` has used up, as they were then
    _columns: Names = ()  # of a data frame, unless `feature_names_in_` has them

    @reads
    def export_state(self) -> State:
        """Return all that `fit` has learned. Do not edit the arrays.

        None has dtype object, unless the labels are objects other than strings, ints or floats.

        Raises
        ------
        ValueError
            If a parameter has changed since `fit`, so that a restored copy would answer otherwise.
        """
        self._check_fitted()
        if changed := next(self._changed(), None):
            raise ValueError(f"{changed} has changed since fit. Fit again, or set it back.")
        state = self._export()
        if hasattr(self, "feature_names_in_"):
            state |= pack("feature_names", self.feature_names_in_)
        return state | pack_names(self._columns)

    def restore_state(self, state: Mapping[str, np.ndarray]) -> Self:
        """Become fitted, from what an estimator with the same parameters has exported.

        A read-only memory map under "rows" is used in place.
        """
        self._forget()
        if "feature_names" in state:
            self.feature_names_in_ = unpack("feature_names", state)
        self._columns = unpack_names(state)
        self._restore(state)
        return self

    def _export(self) -> State:
        raise NotImplementedError

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        raise NotImplementedError

    def _build_in(self, name: str) -> Any:
        """Return a parameter that is used now, and not again at each query."""
        if name in vars(self):  # some subclasses lack it
            self._built_in_ = {**self._built_in_, name: _copied(getattr(self, name))}
        return getattr(self, name)

    def _changed(self) -> Iterator[str]:
        """Name the parameters that no longer say what `fit` did."""
        return (name for name, old in self._built_in_.items() if not same(old, getattr(self, name)))

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of an `__init__` as parameters."""
        self.__dict__.update({name: v for name, v in arguments.items() if name != "self"})

    def _fitted_attributes(self) -> dict[str, Any]:
        private = (*self._held, "_columns")
        return {name: v for name, v in vars(self).items() if name in private or name[-1] == "_"}

    def _forget(self) -> None:
        with lock_of(self):
            fitted = self._fitted_attributes()
            self.__dict__ = {name: v for name, v in vars(self).items() if name not in fitted}

    def _write(self, change: Callable[[Any], object]) -> Self:
        """Have `change` fit a copy further, and then take on all that it learned, in one step."""
        with lock_of(self):
            change(draft := snapshot(self))
            self.__dict__.update(draft._fitted_attributes())
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._held[0])

    @reads
    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: v for name, v in vars(self).items() if name not in self._held}
        return attributes | ({"_state": self._export()} if self.__sklearn_is_fitted__() else {})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        if "_state" in attributes:
            present = {name: getattr(self, name) for name in self._built_in_}
            self.__dict__.update(self._built_in_)
            self._revive(self.__dict__.pop("_state"))
            self.__dict__.update(present)

    def _revive(self, state: State) -> None:
        """Restore after unpickling."""
        self._restore(state)


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_copied, value))
    return dict(value) if isinstance(value, Mapping) else value


def same(a: Any, b: Any) -> bool:
    """Tell whether two values of a parameter are equal."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    a, b = to_host(as_array(a)), to_host(as_array(b))
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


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


def pack_names(columns: Names) -> State:
    return {"column_names": np.array(columns)} if columns else {}


def unpack_names(state: Mapping[str, np.ndarray]) -> Names:
    return tuple(map(str, state.get("column_names", ())))

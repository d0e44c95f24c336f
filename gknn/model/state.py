"""Turns any part of a fitted state into plain, named host arrays, and back."""

from collections.abc import Mapping

import numpy as np

from gknn.backends import Array, to_host
from gknn.core.columns import Names
from gknn.core.layout import is_sparse

State = dict[str, np.ndarray]


def pack(name: str, values: Array) -> State:
    """Return dense or sparse `values` as plain host arrays, whose names start with `name`."""
    if is_sparse(values):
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
        from scipy.sparse import csr_array  # slow to import, and only sparse rows need it

        parts = tuple(state[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
        matrix = csr_array(parts, shape=tuple(state[f"{name}_shape"].tolist()), copy=True)
        matrix.check_format()
        return matrix
    return np.array(state[name], object) if f"{name}_are_objects" in state else state[name]


def pack_names(columns: Names) -> State:
    return {"column_names": np.array(columns)} if columns else {}


def unpack_names(state: Mapping[str, np.ndarray]) -> Names:
    return tuple(map(str, state.get("column_names", ())))

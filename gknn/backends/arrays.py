"""Tells where an array lives and moves it."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from gknn.backends import tensors
from gknn.backends.elementwise import elementwise

Array = Any  # a NumPy or CuPy array


def namespace(array: Any) -> ModuleType:
    """Return CuPy for one of its arrays, and NumPy for anything else."""
    if type(array) is np.ndarray:
        return np
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def on_host(array: Any) -> bool:
    """Tell whether `array` is anything but CuPy's."""
    return namespace(array) is np


def as_array(data: Any) -> Array:
    """View `data` as an array, on the device where it already is."""
    if type(data) is np.ndarray:
        return data
    if tensors.is_torch(data) or tensors.is_jax(data):
        return tensors.view(data)
    return np.asanyarray(data) if on_host(data) else data


def to_host(array: Array) -> np.ndarray:
    """Return `array` as a NumPy array."""
    return array if on_host(array) else array.get()


def move(array: Array, xp: ModuleType) -> Array:
    """Return `array` as an array of `xp`, copied only if it lives elsewhere."""
    if xp is np:
        return to_host(array)
    if on_host(array):
        return xp.asarray(array.astype(device_dtype(array.dtype), copy=False))
    if array.device.id == xp.cuda.Device().id:
        return array
    # A copy between two GPUs waits for no work on its source, nor does later work there for it.
    with array.device:
        array = xp.ascontiguousarray(array)
        xp.cuda.get_current_stream().synchronize()
    copy = xp.asarray(array)
    xp.cuda.get_current_stream().synchronize()
    return copy


def device_dtype(dtype: np.dtype) -> np.dtype:
    """Return what a GPU holds `dtype` as. It has no long double, and distances need none."""
    return np.dtype(np.float64) if dtype.char == "g" else dtype.newbyteorder("=")


def like(result: Array, given: Any) -> Any:
    """Return `result` as the kind of array that the user has `given`, on the same device.

    Text and other objects stay on the host. JAX would narrow float64, so it gets CuPy or NumPy.
    """
    if type(result) is type(given) is np.ndarray:
        return result
    if result.dtype.kind not in "biuf" or result.dtype.itemsize > 8:
        return result
    if tensors.is_torch(given):
        if not on_host(result) and tensors.is_shared_with_cupy(given):
            result = like(result, tensors.view(given.new_empty(1)))
        return tensors.to_torch(result, given)
    if tensors.is_jax(given):
        given = kind_of(given)
    if (xp := namespace(given)) is np:
        return to_host(result)
    with given.device:
        return move(result, xp)


def kind_of(given: Any) -> Any:
    """Return something that `like` treats as it does `given`, and that holds none of its memory."""
    if type(given) is np.ndarray:
        return None
    if tensors.is_torch(given):
        return given.new_empty(0)
    if tensors.is_jax(given) and tensors.is_shared_with_cupy(given):
        given = tensors.view(given)
    if (xp := namespace(given)) is np:
        return None
    with given.device:
        return xp.empty(1)


def widen(array: Array) -> Array:
    """Return a C-ordered float64 copy of `array`, with every value kept."""
    if on_host(array) or array.dtype != np.float32:
        return array.astype(np.float64, order="C")
    return elementwise(_itself, array)  # which keeps subnormals, as CuPy's cast does not


def _itself(values: Array) -> Array:
    return values


def concatenate(pieces: list[Array]) -> Array:
    """Join `pieces`, with every value kept; on the host if any of them is there."""
    xp = np if any(map(on_host, pieces)) else namespace(pieces[0])
    pieces = [move(piece, xp) for piece in pieces]
    if xp is not np and xp.result_type(*pieces) == np.float64:
        pieces = [piece if piece.dtype == np.float64 else widen(piece) for piece in pieces]
    return xp.concatenate(pieces)


def repeat(values: Array, counts: Array, total: int) -> Array:
    """Return each of `values` its count of times, `total` in all."""
    if (xp := namespace(values)) is np:
        return np.repeat(values, counts)
    return values[xp.searchsorted(xp.cumsum(counts), xp.arange(total), side="right")]

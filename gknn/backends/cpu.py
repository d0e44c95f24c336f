"""The NumPy backend, which is also the interface of the other."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from types import ModuleType

import numpy as np

from gknn.backends.arrays import Array, move, on_host
from gknn.limits import usable_memory


class Backend:
    """Where the arrays of one index live."""

    name = "numpy"
    xp: ModuleType = np
    is_host = True
    tile_values = 1 << 16  # array code runs fastest on pieces of about this size
    stored_dtypes: tuple[type, ...] = (np.uint8, np.float32, np.float64)  # that its kernels read

    def threads(self, host_threads: int) -> int:
        """Return how many threads should work on this backend's arrays."""
        return host_threads

    def stored_dtype(self, dtype: np.dtype) -> np.dtype:
        """Return the narrowest dtype to keep rows of `dtype` in."""
        return _first_to_hold(dtype, self.stored_dtypes)

    def active(self) -> AbstractContextManager:
        """Return a context in which new arrays are made on this backend's device."""
        return nullcontext()

    def put(self, array: Array) -> Array:
        """Return `array` on this backend."""
        return move(array, self.xp)

    def reach(self, array: Array) -> Array:
        """Return `array` where this backend can read it: as it is on the host, or else here."""
        return array if on_host(array) else self.put(array)

    def stream(self, arrays: Iterable[Array]) -> Iterator[Array]:
        """Yield each of `arrays` on this backend."""
        return map(self.put, arrays)

    def upload_rows(self, array: Array) -> float:
        """Return how many rows of `array` to `stream` at a time."""
        return np.inf

    def working_memory(self) -> int:
        """Return the bytes that a search may use when the user has set no limit."""
        return 256 << 20

    def capacity(self) -> int:
        """Return the bytes of rows and screens that it is reasonable to keep here."""
        return usable_memory() // 4


@cache
def _first_to_hold(dtype: np.dtype, choices: tuple[type, ...]) -> np.dtype:
    return np.dtype(next((each for each in choices if np.can_cast(dtype, each)), choices[-1]))

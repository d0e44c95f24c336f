"""The CuPy backend."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gknn.backends.arrays import Array, namespace
from gknn.backends.cpu import Backend
from gknn.backends.device import obstacle
from gknn.backends.upload import one_ahead, upload

UPLOAD_BYTES = 1 << 25  # of host rows in a batch; the GPU works while the next is copied


class GpuBackend(Backend):
    """One CUDA device."""

    name = "cupy"
    is_host = False
    tile_values = 1 << 25
    stored_dtypes = (np.uint8, np.float16, np.float32, np.float64)

    def __init__(self, data: Any = None) -> None:
        if reason := obstacle():
            raise ValueError(
                f"The cupy backend needs an NVIDIA GPU, but {reason}. Install a driver and "
                "gknn's cuda12 or cuda13 extra, or use the numpy backend."
            )
        import cupy

        self.xp = cupy
        self.device_id = (data.device if namespace(data) is cupy else cupy.cuda.Device()).id

    def threads(self, host_threads: int) -> int:
        return 1

    def active(self) -> AbstractContextManager:
        return self.xp.cuda.Device(self.device_id)

    def put(self, array: Array) -> Array:
        return upload(array, self.xp)

    def stream(self, arrays: Iterable[Array]) -> Iterator[Array]:
        return one_ahead(arrays, self.xp)

    def upload_rows(self, array: Array) -> float:
        if namespace(array) is self.xp:
            return array.shape[0]
        return UPLOAD_BYTES / (array.shape[1] * array.dtype.itemsize)

    def working_memory(self) -> int:
        return min(max(self._free() // 4, 1 << 20), 4 << 30)

    def capacity(self) -> int:
        return self._free() // 2

    def _free(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

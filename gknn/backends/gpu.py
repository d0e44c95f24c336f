"""The CuPy backend, and whether it can run."""

import sys
import warnings
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from typing import Any

from gknn.backends.arrays import namespace
from gknn.backends.cpu import Backend

NOT_INSTALLED = "CuPy is not installed"


@cache
def obstacle() -> str | None:
    """Say why CuPy cannot compute here; None if it can."""
    if sys.modules.get("cupy") is None and find_spec("cupy") is None:
        return NOT_INSTALLED
    try:
        import cupy

        if not cupy.cuda.is_available():
            return "CuPy finds no CUDA device"
        (cupy.arange(2) + 1).get()  # needs the driver, the compiler and its headers
    except Exception as error:  # a broken CUDA install can raise nearly anything
        return f"CuPy cannot run: {' '.join(str(error).split())}"
    return None


@cache
def is_usable() -> bool:
    """Tell whether there is a working GPU; warn, once, if CuPy is there without one."""
    if obstacle() not in (None, NOT_INSTALLED):
        warnings.warn(f"gknn is using the CPU. {obstacle()}.", RuntimeWarning, stacklevel=2)
    return obstacle() is None


def describe() -> dict[str, str]:
    """Name CuPy's version and each device, or what is in the way."""
    if reason := obstacle():
        return {"cupy": f"not in use: {reason}"}
    import cupy

    runtime = cupy.cuda.runtime
    cards = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return {"cupy": cupy.__version__} | {
        f"device {i}": f"{card['name'].decode()}, {card['totalGlobalMem'] >> 20:,} MiB"
        for i, card in enumerate(cards)
    }


class GpuBackend(Backend):
    """One CUDA device."""

    name = "cupy"
    tile_bytes = 1 << 28

    def __init__(self, data: Any = None) -> None:
        if reason := obstacle():
            raise ValueError(
                f"The cupy backend needs an NVIDIA GPU, but {reason}. Install a driver and "
                "gknn's cuda12 or cuda13 extra, or use the numpy backend."
            )
        import cupy

        self.xp = cupy
        self.device_id = (data.device if namespace(data) is cupy else cupy.cuda.Device()).id

    def active(self) -> AbstractContextManager:
        return self.xp.cuda.Device(self.device_id)

    def working_memory(self) -> int:
        return min(self._free() // 4, 4 << 30)

    def capacity(self) -> int:
        return self._free() // 2

    def _free(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

"""Whether CuPy can run, and on what."""

import sys
import warnings
from functools import cache
from importlib.util import find_spec

NOT_INSTALLED = "CuPy is not installed"


@cache
def is_installed() -> bool:
    """Tell whether there is a CuPy, without importing it."""
    return sys.modules.get("cupy") is not None or find_spec("cupy") is not None


def is_started() -> bool:
    """Tell whether this process has paid for importing CuPy and trying the GPU."""
    return obstacle.cache_info().currsize > 0


@cache
def obstacle() -> str | None:
    """Say why CuPy cannot compute here; None if it can."""
    if not is_installed():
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

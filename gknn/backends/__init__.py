"""Picks the array library, moves arrays and knows the free memory. All else is blind to it."""

import os
from typing import Any

import numpy as np

from gknn.backends import device, gpu
from gknn.backends.arrays import (
    Array,
    as_array,
    kind_of,
    like,
    move,
    namespace,
    on_host,
    to_host,
    widen,
)
from gknn.backends.budget import Budget
from gknn.backends.cpu import Backend

__all__ = [
    "Array",
    "Backend",
    "Budget",
    "allows_gpu",
    "as_array",
    "backend_of",
    "describe",
    "kind_of",
    "like",
    "move",
    "namespace",
    "on_host",
    "select",
    "to_host",
    "widen",
]

NAMES = ("auto", "numpy", "cupy")


def select(name: str = "auto", data: Any = None) -> Backend:
    """Return the backend called `name`, on the device of `data`; for "auto", where that is."""
    name = _meaning(name)
    is_gpu = not on_host(data) if name == "auto" else name == "cupy"
    return gpu.GpuBackend(data) if is_gpu else Backend()


def allows_gpu(name: str) -> bool:
    """Tell whether `name` leaves it to the planner to take a search to a GPU."""
    return _meaning(name) == "auto" and device.is_installed()


def _meaning(name: str) -> str:
    source = "backend"
    if name == "auto":
        source, name = "GKNN_BACKEND", os.environ.get("GKNN_BACKEND", "").lower() or "auto"
    if name not in NAMES:
        raise ValueError(f"{source} must be one of {', '.join(NAMES)}, not {name!r}.")
    return name


def backend_of(array: Array) -> Backend:
    """Return the backend that `array` is on."""
    return Backend() if on_host(array) else gpu.GpuBackend(array)


def describe() -> dict[str, str]:
    """Say which backends and devices there are, and why the GPU is not in use if it is not."""
    is_open = allows_gpu("auto") and device.obstacle() is None
    auto = "numpy or cupy, whichever is sooner" if is_open else select().name
    return {"numpy": np.__version__, **device.describe(), "auto": auto}

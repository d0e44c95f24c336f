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
    """Return the backend called `name`; a GPU backend uses the device that `data` is on."""
    source = "backend"
    if name == "auto":
        source, name = "GKNN_BACKEND", os.environ.get("GKNN_BACKEND", "").lower() or "auto"
    if name not in NAMES:
        raise ValueError(f"{source} must be one of {', '.join(NAMES)}, not {name!r}.")
    if name == "cupy" or (name == "auto" and device.is_usable()):
        return gpu.GpuBackend(data)
    return Backend()


def backend_of(array: Array) -> Backend:
    """Return the backend that `array` is on."""
    return Backend() if on_host(array) else gpu.GpuBackend(array)


def describe() -> dict[str, str]:
    """Say which backends and devices there are, and why the GPU is not in use if it is not."""
    return {"numpy": np.__version__, **device.describe(), "auto": select().name}

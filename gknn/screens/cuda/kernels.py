"""Compiles kernels for a device and launches them."""

import re
from importlib.resources import files
from math import ceil
from types import ModuleType
from typing import Any

import numpy as np

from gknn.backends.elementwise import OPTIONS

TILE = 128  # queries, and rows, in a slab
CHUNK = 32  # coordinates in a slab, which pass through shared memory at once
QUEUE_BYTES = 1408  # for the hits that a warp holds back
THREADS = 128
FAR = 2.0**100  # the score of a row that fp16 cannot hold; padding scores minus this

SCALARS = {"int": np.int32, "long long": np.int64, "double": np.float64}


def read(*names: str) -> str:
    """Return the text of these CUDA files."""
    return "".join((files(__package__) / name).read_text("ascii") for name in names)


def with_header(code: str) -> str:
    """Put what all kernels share in front of `code`."""
    sizes = f"constexpr int {TILE = }, {CHUNK = }, {QUEUE_BYTES = }, {THREADS = };\n"
    return f"{sizes}constexpr float FAR = {FAR.hex()}f;\n{read('ptx.cuh', 'common.cuh')}{code}"


def signatures(code: str) -> dict[str, dict[str, str]]:
    """Return the C type of each parameter of each kernel, by name and in order."""
    found = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(([^)]*)\)", code)
    return {
        kernel: {name: kind for kind, name in re.findall(r"\s*([^,]+) (\w+)(?:,|$)", parameters)}
        for kernel, parameters in found
    }


def warp_each(n: int) -> tuple[int]:
    """Return a grid that has a warp for each of `n` items."""
    return (ceil(32 * n / THREADS),)


class Kernels:
    """The kernels in `code`, compiled for the current device."""

    def __init__(self, xp: ModuleType, code: str, options: tuple[str, ...] = ()) -> None:
        module = xp.RawModule(code=with_header(code), options=OPTIONS + options)
        self.xp, self._signatures = xp, signatures(code)
        self._functions = {name: module.get_function(name) for name in self._signatures}
        facts = xp.cuda.Device().attributes
        self.processors: int = facts["MultiProcessorCount"]
        for function in self._functions.values():
            function.max_dynamic_shared_size_bytes = facts["MaxSharedMemoryPerBlockOptin"]

    def launch(
        self, name: str, grid: tuple[int, ...], threads: int, shared: int = 0, /, **values: Any
    ) -> None:
        """Queue a kernel. CuPy checks no argument, so each is given by name and cast here."""
        arguments = [
            SCALARS[kind](values[parameter]) if kind in SCALARS else values[parameter]
            for parameter, kind in self._signatures[name].items()
        ]
        self._functions[name](grid, (threads,), tuple(arguments), shared_mem=shared)

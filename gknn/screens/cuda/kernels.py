"""Compiles the kernels for a device and launches them."""

import re
from functools import cache
from importlib.resources import files
from types import ModuleType
from typing import Any

import numpy as np

TILE = 128  # queries, and rows, that a block scores at once
CHUNK = 32  # coordinates that pass through shared memory at once
STAGES = 3  # chunks that are in shared memory or on their way there
QUEUE = 128  # hits that a warp can hold back
THREADS = 128
FAR = 2.0**100  # the score of a row that fp16 cannot hold; padding scores minus this

FILES = ("ptx.cuh", "common.cuh", "encode.cu", "scan.cu", "tighten.cu", "finish.cu")
OPTIONS = ("--std=c++17", "--fmad=false")  # a fused multiply-add would change a distance's bits
SCALARS = {"int": np.int32, "long long": np.int64, "double": np.float64}


@cache
def source() -> str:
    """Return the CUDA source of all the kernels."""
    sizes = f"{TILE = }, {CHUNK = }, {STAGES = }, {QUEUE = }, {THREADS = }"
    head = f"constexpr int {sizes};\nconstexpr float FAR = {FAR.hex()}f;\n"
    return head + "".join((files(__package__) / name).read_text("ascii") for name in FILES)


def signatures() -> dict[str, dict[str, str]]:
    """Return the C type of each parameter of each kernel, by name and in order."""
    found = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(([^)]*)\)", source())
    return {
        kernel: {name: kind for kind, name in re.findall(r"\s*([^,]+) (\w+)(?:,|$)", parameters)}
        for kernel, parameters in found
    }


class Kernels:
    """The kernels, and the facts about the current device that launching them takes."""

    def __init__(self, xp: ModuleType) -> None:
        module = xp.RawModule(code=source(), options=OPTIONS)
        self.xp, self._signatures = xp, signatures()
        self._functions = {name: module.get_function(name) for name in self._signatures}
        facts = xp.cuda.Device().attributes
        self.processors: int = facts["MultiProcessorCount"]
        # What a block may take and still leave room for a second; the system keeps 1 KiB of each.
        self.shared_bytes: int = facts["MaxSharedMemoryPerMultiprocessor"] // 2 - 1024
        most = facts["MaxSharedMemoryPerBlockOptin"]
        self._functions["scan"].max_dynamic_shared_size_bytes = most

    def launch(
        self, name: str, grid: tuple[int, ...], threads: int, shared: int = 0, /, **values: Any
    ) -> None:
        """Queue a kernel. CuPy checks no argument, so each is given by name and cast here."""
        arguments = tuple(
            values[parameter] if kind.endswith("*") else SCALARS[kind](values[parameter])
            for parameter, kind in self._signatures[name].items()
        )
        self._functions[name](grid, (threads,), arguments, shared_mem=shared)

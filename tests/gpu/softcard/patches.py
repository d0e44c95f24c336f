"""The few changes to CuPy itself: some to make it run here, and some to check it more strictly."""

import os
import re
from importlib import import_module

import numpy as np

from . import build, calls, card, kernels, libraries, memory
from .streams import stream_of

GAP_BYTES = 512  # after each array, which no kernel may touch


def before_import():
    os.environ.update(
        CUPY_COMPILE_WITH_PTX="1",
        CUPY_ACCELERATORS="",  # CUB comes as machine code
        CUPY_NVRTC_USE_PCH="1",  # which halves the time that a ufunc takes to compile
        CUPY_CACHE_DIR=str(build.CACHE / "ptx"),
    )
    import_module("cupy_backends.cuda.libs.cublas")  # or CuPy would look for the real library


def after_import(cupy):
    thrust = import_module("cupy.cuda.thrust")
    thrust.sort, thrust.argsort = libraries.sort, libraries.argsort
    _keep_partition_in_step(import_module("cupy.cuda.compiler"))
    _fence_each_array(cupy)
    _check_raw_arguments(cupy)


def _keep_partition_in_step(compiler):
    """CuPy's `partition` counts on the lanes of a warp moving together, which here they do not."""
    original = compiler._compile_using_nvrtc_no_warning

    def compile_in_step(source, *arguments, **options):
        source = re.sub(r"bitonic_sort_step<.*;", r"__syncwarp(); \g<0> __syncwarp();", source)
        return original(source, *arguments, **options)

    compiler._compile_using_nvrtc_no_warning = compile_in_step


def _fence_each_array(cupy):
    """The pool cuts arrays out of larger allocations, so the card is told where each one ends."""
    pool = cupy.get_default_memory_pool()

    def allocate(size):
        if not size:
            return pool.malloc(0)
        pointer = pool.malloc(size + GAP_BYTES)
        handle = cupy.cuda.get_current_stream().ptr
        with calls.lock:  # in its turn, since work in the queue may still use this memory
            stream_of(handle).add(
                memory.claim, pointer.device_id, pointer.ptr, size + GAP_BYTES, size
            )
        return pointer

    cupy.cuda.set_allocator(allocate)


def _check_raw_arguments(cupy):
    """CuPy passes whatever it is given to a raw kernel, and an array as a bare pointer."""
    raw_kernel, raw_module = cupy.RawKernel, cupy.RawModule

    def size_of(argument):
        if isinstance(argument, cupy.ndarray):
            return 8 if argument.flags.c_contiguous else "a strided array"
        return argument.nbytes if isinstance(argument, np.generic) else type(argument).__name__

    def check(function, grid, arguments):
        given, taken = list(map(size_of, arguments)), function.parameter_bytes
        if given != taken:
            raise card.Fault(f"{function.name} takes arguments of {taken} bytes, not {given}")
        if 0 in grid:
            raise card.Fault(f"{function.name} has an empty grid, which CuPy would run as 1")

    class Checked:
        def __init__(self, kernel):
            vars(self)["_kernel"] = kernel

        def __getattr__(self, name):
            return getattr(self._kernel, name)

        def __setattr__(self, name, value):
            setattr(self._kernel, name, value)

        def __call__(self, grid, block, args, **options):
            if calls.guarded(check, kernels.functions[self._kernel.kernel.ptr], grid, args):
                raise TypeError(card.faults[-1])
            self._kernel(grid, block, args, **options)

    class RawModule(raw_module):
        def get_function(self, name):
            return Checked(super().get_function(name))

    cupy.RawKernel = lambda *arguments, **options: Checked(raw_kernel(*arguments, **options))
    cupy.RawModule = RawModule

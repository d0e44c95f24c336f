"""A software card, on which real CuPy and the PTX that NVRTC writes run on the CPU.

CuPy takes CUDA's entry points from `cuda.bindings`. `install` swaps them for the ones here:

    card.py       what the card is, what it has counted and what has gone wrong
    calls.py      makes Python functions into entry points
    driver.py     swaps the entry points, and answers questions about the devices
    memory.py     allocations and copies
    streams.py    queues of work, which is done as late as it may be
    kernels.py    loading and launching
    libraries.py  NumPy in place of cuBLAS and Thrust, which come as machine code
    patches.py    the few changes to CuPy itself
    build.py      compiles C, and keeps what it has compiled
    ptx/          translates PTX to C
    chip/         runs that C: lanes, address checks, asynchronous copies and tensor cores
"""

import os
import platform
import shutil
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.metadata import distributions
from pathlib import Path

PACKAGES = ("cupy-cuda13x", "cuda-bindings", "nvmath-python", "nvidia-cuda-nvrtc")


def obstacle():
    """Say why the card cannot run here; None if it can."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the software card needs x86-64 Linux"
    if not all(any(distributions(name=name)) for name in PACKAGES):
        return "the software card needs the softcard extra"
    if not shutil.which("gcc"):
        return "the software card needs gcc 12 or later"
    if not {"avx2", "f16c", "fma"} <= set(Path("/proc/cpuinfo").read_text().split()):
        return "the software card needs AVX2"
    return None


def is_installed():
    return _Finder in sys.meta_path


def install():
    """Put the card under CuPy when that is imported. Until then, this costs nothing."""
    if not is_installed():
        assert "cupy" not in sys.modules, "the software card must be installed before CuPy loads"
        sys.meta_path.insert(0, _Finder)


def environment():
    """Return the environment in which a new Python process, and its children, have the card."""
    paths = [str(Path(__file__).parents[1] / "autostart"), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def take_faults():
    """Do the work that is still queued, and return the faults so far, which are then forgiven."""
    from . import card, streams

    streams.finish()
    faults, card.faults = card.faults, []
    return faults


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        from . import driver, patches

        driver.start()
        patches.before_import()
        super().exec_module(module)
        patches.after_import(module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "cupy" and (spec := PathFinder.find_spec(name)):
            spec.loader = _Loader(name, spec.origin)
            return spec
        return None

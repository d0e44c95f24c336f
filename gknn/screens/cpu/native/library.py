"""Finds the kernels that were built from this source, and loads those for this processor."""

import ctypes
import platform
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gknn.screens.cpu.native.isa import IS_ARM, InstructionSet, instruction_set, lacking

FOLDER = Path(__file__).parent / "built"
FAILURE = "failure.txt"  # why the kernels could not be built, if so
PACKAGE = Path(__file__).parents[3]
SOURCES = (
    "screens/cpu/**/*.py",
    "screens/matmul.py",
    "screens/space.py",
    "core/elementary.py",
    "core/formulas.py",
    "core/topk.py",
)

# What the entry points use of Python. These functions are in its stable ABI.
PYTHON_FUNCTIONS = [
    "PyErr_Occurred",
    "PyErr_SetString",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyFloat_AsDouble",
    "PyLong_AsLongLong",
    "PyObject_IsTrue",
    "PyObject_RichCompareBool",
    "PyTuple_GetItem",
    "PyTuple_Size",
    "PyType_IsSubtype",
]
DTYPES = ("float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool")
PYTHON_OBJECTS = {
    "ndarray": np.ndarray,
    "TypeError": TypeError,
    "RuntimeError": RuntimeError,
    **{name: np.dtype(name) for name in DTYPES},
}
HEADER_BYTES = ctypes.c_int64(object.__basicsize__)  # that come before any object's own fields


def file_name(isa: InstructionSet) -> str:
    """Return a name that changes with the source, so that older kernels are never found."""
    return f"{isa.name}.{_fingerprint():08x}.zlib"


@cache
def obstacle() -> str | None:
    """Return why the kernels cannot run here, or None if they can."""
    try:
        if missing := lacking(isa := instruction_set()):
            return f"this processor lacks {', '.join(missing)}"
        if (FOLDER / file_name(isa)).exists():
            _load()
            return None
        if (FOLDER / FAILURE).exists():
            return f"they could not be built: {(FOLDER / FAILURE).read_text('utf-8').strip()}"
    except (ImportError, OSError, RuntimeError, zlib.error) as error:
        return f"they could not be loaded: {error}"
    command = f"python -m {__package__}.build best"
    return f"they have not been built from this source. Install gknn again, or run: {command}"


@cache
def entry_point(name: str) -> Callable[[tuple], int]:
    """Return the machine code of a kernel, as a function of the tuple of its arguments."""
    if reason := obstacle():
        raise RuntimeError(f"gknn's kernels cannot run: {reason}.")
    library = _load()
    function: Any = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object)(library[name])
    function.library = library  # whose end would free the code
    return function


@cache
def _load() -> Any:
    from llvmlite import binding  # which loads LLVM; a search on a GPU never needs that

    # Inflating checks the contents, so a damaged file is an exception rather than a crash.
    contents = zlib.decompress((FOLDER / file_name(instruction_set())).read_bytes())
    names, _, code = contents.partition(b"\n")
    linker = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in names.decode().split():
        linker.export_symbol(name)
    for name in PYTHON_FUNCTIONS:
        address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
        linker.import_symbol(f"gknn_{name}", address)
    for name, value in PYTHON_OBJECTS.items():
        linker.import_symbol(f"gknn_{name}", id(value))
    linker.import_symbol("gknn_header_bytes", ctypes.addressof(HEADER_BYTES))
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # LLVM's older linker may put data beyond the reach of Arm's instructions, and then aborts.
    engine = binding.create_lljit_compiler(use_jit_link=IS_ARM)
    library = linker.link(engine, "gknn")
    library.engine = engine
    return library


@cache
def _fingerprint() -> int:
    total = zlib.crc32(f"{sys.platform} {platform.machine()}".encode())
    for pattern in SOURCES:
        for source in sorted(PACKAGE.glob(pattern), key=Path.as_posix):
            total = zlib.crc32(source.read_bytes(), total)
    return total

"""The kernels compile for every architecture, with CuPy's options, and keep to their registers."""

import ctypes
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from gknn.screens.cuda import kernels

pytestmark = pytest.mark.nvrtc


@cache
def library():
    """Load the compiler from NVIDIA's wheel. CuPy's own route to it needs a driver."""
    spec = find_spec("nvidia")
    for folder in spec.submodule_search_locations if spec else ():
        for path in sorted(Path(folder).glob("*/lib/libnvrtc.so.*"), reverse=True):
            ctypes.CDLL(str(next(path.parent.glob("libnvrtc-builtins.so.*"))))
            return ctypes.CDLL(str(path))
    pytest.skip("nvidia-cuda-nvrtc is not installed")


@cache
def compiled(arch):
    """Return the assembler's report and the PTX."""
    nvrtc, program = library(), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), kernels.source().encode(), None, 0, None, None)
    options = [*kernels.OPTIONS, "-ftz=true", f"-arch=sm_{arch}", "--ptxas-options=-v"]
    array = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), array)

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    assert status == 0, fetch("ProgramLog")
    return fetch("ProgramLog"), fetch("PTX")


@pytest.fixture(params=[75, 80, 90, 100, 120], ids="sm_{}".format)
def arch(request):
    return request.param


def test_nothing_leaves_the_registers(arch):
    report, _ = compiled(arch)
    usage = dict(re.findall(r"Function properties for (\w+)\n\D*(.*)", report))
    clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert usage == dict.fromkeys(kernels.signatures(), clean)
    assert "warning" not in report


def test_the_scan_is_on_the_tensor_cores(arch):
    _, ptx = compiled(arch)
    assert ("m16n8k16" if arch >= 80 else "m16n8k8") in ptx
    assert ("cp.async.cg" in ptx) == (arch >= 80)


def test_distances_round_as_on_the_host(arch):
    _, ptx = compiled(arch)
    (measure,) = (entry for entry in ptx.split(".entry ") if entry.startswith("measure("))
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|sqrt|fma|mad|rcp)\S*\.f64", measure))
    assert arithmetic == {f"{op}.rn.f64" for op in ("add", "sub", "mul", "div", "sqrt")}

"""The kernels compile for every architecture, with CuPy's options, and keep to their registers."""

import ctypes
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from gknn.core import formulas
from gknn.screens.cuda import direct, kernels, scans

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
def compiled(code, arch):
    """Return the assembler's report and the PTX."""
    nvrtc, program = library(), ctypes.c_void_p()
    whole = kernels.with_header(code).encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), whole, None, 0, None, None)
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


# Each architecture with the scan that it runs; with an old compiler, sm_90 runs the portable one.
SCANS = dict.fromkeys(["75", "80", "90", "100", "120"], scans.FusedKernels)
SCANS["90a"] = scans.HopperKernels
FORMULAS = {name: f for name, f in vars(formulas).items() if isinstance(f, formulas.Formula)}
ROUNDED = {f"{operation}.rn.f64" for operation in ("add", "sub", "mul", "div", "sqrt")}
each_arch = pytest.mark.parametrize("arch", SCANS, ids="sm_{}".format)


def arithmetic(ptx, kernel):
    (entry,) = (entry for entry in ptx.split(".entry ") if entry.startswith(f"{kernel}("))
    return set(re.findall(r"\b(?:add|sub|mul|div|sqrt|fma|mad|rcp)\S*\.f64", entry))


@each_arch
def test_nothing_leaves_the_registers(arch):
    report, _ = compiled(source := SCANS[arch].source(), arch)
    usage = dict(re.findall(r"Function properties for (\w+)\n\D*(.*)", report))
    clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert usage == dict.fromkeys(kernels.signatures(source), clean)
    assert "warning" not in report
    assert "Performance Loss" not in report


@each_arch
def test_the_scan_is_on_the_tensor_cores(arch):
    _, ptx = compiled(SCANS[arch].source(), arch)
    assert {"75": "m16n8k8", "90a": "m64n128k16"}.get(arch, "m16n8k16") in ptx
    assert ("cp.async" in ptx) == (arch != "75")


@each_arch
def test_distances_round_as_on_the_host(arch):
    assert arithmetic(compiled(SCANS[arch].source(), arch)[1], "measure") == ROUNDED
    _, ptx = compiled(direct.source(formulas.NAN_EUCLIDEAN, 2, direct.USUAL_LEVELS, False), arch)
    assert arithmetic(ptx, "compare") == ROUNDED


@pytest.mark.parametrize("name", sorted(FORMULAS.keys() - {"NONE"}))
def test_every_formula_compiles_without_spills(name):
    report, _ = compiled(direct.source(FORMULAS[name], 3, direct.USUAL_LEVELS, False), "90")
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}


@pytest.mark.parametrize("arch", ["75", "120"], ids="sm_{}".format)
def test_the_float32_trial_compiles_without_spills(arch):
    report, ptx = compiled(direct.source(formulas.EUCLIDEAN, 2, direct.USUAL_LEVELS, True), arch)
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    assert "fma.rn.ftz.f32" in ptx
    assert "fma.rn.f64" not in ptx

"""Gives the stand-in `RawModule` and `RawKernel`, whose kernels run on the CPU, under sanitizers.

The source is built with the shims into a program that serves launches through a pipe.
"""

import atexit
import os
import re
import shutil
import struct
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from . import standin

FLAGS = """-std=c++17 -O2 -g1 -ffp-contract=off -fno-strict-aliasing -fcf-protection=none
    -fsanitize=address,undefined -fno-sanitize-recover=all --param=asan-stack=0"""
SHIMS = ("shim.h", "shim_hopper.h")
_lock = threading.Lock()


def _compile(code):
    folder = tempfile.mkdtemp(prefix="gknn-emulator-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    program = Path(folder, "kernels")
    command = ["g++", *FLAGS.split(), "-x", "c++", "-", "-o", program]
    result = subprocess.run(command, input=code, text=True, capture_output=True)
    return program, result.stderr if result.returncode else None


@cache
def has_compiler():
    probe = "int main() { _Float16 x = 0; return __builtin_bit_cast(short, x); }"
    return shutil.which("g++") is not None and _compile(probe)[1] is None


@cache
def _build(code):
    if not has_compiler():
        pytest.skip("the emulator needs g++ 12 or later, with its sanitizers")
    names = re.findall(r"__global__ void (?:\w+\(.*?\) )?(\w+)\(", code)
    shim = "".join(Path(__file__).with_name(name).read_text() for name in SHIMS)
    program, errors = _compile(f"{shim}{code}int main() {{ serve({', '.join(names)}); }}")
    if errors:
        pytest.fail(errors)
    return program, names


@cache
def _server(program, process_id):
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([program], env=environment, **pipes)
    atexit.register(server.communicate)
    return server


class RawModule:
    def __init__(self, *, code, options):
        self.program, self.names = _build(code)

    def get_function(self, name):
        return Function(self.program, self.names.index(name))


def RawKernel(code, name):
    return RawModule(code=code, options=()).get_function(name)


class Function:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, program, number):
        self.program, self.number = program, number

    def __call__(self, grid, block, args, *, shared_mem=0):
        card, grid, (n_threads,) = standin.cuda.card, (*grid, 1, 1)[:3], block
        assert all(type(size) is int and size > 0 for size in grid), grid
        assert max(grid[1:]) < 1 << 16, grid
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= card.shared_bytes
        hosts = [arg.host if isinstance(arg, standin.ndarray) else arg for arg in args]
        assert all(isinstance(arg, standin.ndarray | np.generic) for arg in args)
        assert all(host.flags.c_contiguous for host in hosts)
        header = struct.pack("7i", self.number, *grid, n_threads, shared_mem, card.fraction_bits)
        with _lock:
            try:
                _exchange(_server(self.program, os.getpid()), header, hosts)
            except BaseException:
                _server.cache_clear()
                raise


def _exchange(server, header, hosts):
    server.stdin.write(header)
    for host in hosts:
        server.stdin.write(struct.pack("N", host.nbytes) + host.tobytes())
    server.stdin.flush()
    for host in hosts:
        if not (length := server.stdout.read(8)):
            pytest.fail("The emulated kernel was stopped; its report is on standard error.")
        if size := struct.unpack("N", length)[0]:
            host.reshape(-1).view(np.uint8)[:] = np.frombuffer(server.stdout.read(size), np.uint8)

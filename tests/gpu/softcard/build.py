"""Compiles the chip and each module of PTX, into a cache that processes can share."""

import ctypes
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path

from . import ptx

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("SOFTCARD_CACHE") or Path.home() / ".cache/gknn-softcard").resolve()

FLAGS = """-shared -fPIC -pipe -mavx2 -mfma -mf16c -fwrapv -fno-strict-aliasing -ffp-contract=off
    -fno-math-errno -fno-plt -fno-semantic-interposition -fno-stack-protector -fcf-protection=none
    -U_FORTIFY_SOURCE -Werror=implicit-function-declaration"""
CHIP_FLAGS = "-O3 -fno-trapping-math -Wl,-Bsymbolic -Wl,--no-as-needed -lm"
MODULE_FLAGS = "-O1 -nostdlib -fno-asynchronous-unwind-tables -lgcc"  # a run compiles hundreds


@cache
def folder():
    """Return the part of the cache that belongs to this version of the card."""
    sources = [Path(__file__), *sorted(HERE.glob("chip/*")), *sorted(HERE.glob("ptx/*.py"))]
    path = CACHE / _digest(b"".join(map(Path.read_bytes, sources)))
    path.mkdir(parents=True, exist_ok=True)
    return path


@cache
def chip():
    """Return the library that is made of `chip/`."""
    target = folder() / "chip.so"
    if not target.exists():
        _compile(target, [*HERE.glob("chip/*.c"), *CHIP_FLAGS.split()])
    return ctypes.CDLL(target)


@cache
def module(text):
    """Return the library that is made of this PTX."""
    target = folder() / f"{_digest(text)}.so"
    if not target.exists():
        inputs = ["-xc", "-", "-xnone", chip()._name, "-I", HERE / "chip"]
        _compile(target, [*inputs, *MODULE_FLAGS.split()], ptx.translate(text.decode()))
    return ctypes.CDLL(target)


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:24]


def _compile(target, arguments, code=""):
    unfinished = target.with_suffix(f".{os.getpid()}")
    command = ["gcc", *FLAGS.split(), *arguments, "-o", unfinished]
    done = subprocess.run(command, input=code, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"gcc failed:\n{done.stderr[:4000]}")
    unfinished.replace(target)

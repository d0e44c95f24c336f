"""Small operations that kernels need and Python has no word for, and arrays to give them."""

import ctypes
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir

from gknn.screens.cpu.native.emit import F64, I8, I32, I64, Builder, Value, address, call, loop
from gknn.screens.cpu.native.language import emitted, inlined
from gknn.screens.cpu.native.types import Vector
from gknn.screens.cpu.native.vectors import Lanes, Step, along

NONE = np.zeros(0)  # in place of an array that is not needed


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return an empty array, of items of 4 bytes or more, that starts on a cache line."""
    raw: Any = np.empty(prod(shape) + 16, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)


@emitted(int)
def lowest_bit(b: Builder, bits: Value) -> Value:
    """Return the position of the lowest bit that is set."""
    return b.cttz(bits, ir.IntType(1)(1))


@inlined
def prefetch(row: Vector) -> None:
    """Start to bring a contiguous array into the cache."""
    _prefetch(row, row.nbytes)


@emitted()
def _prefetch(b: Builder, data: Value, n_bytes: Value) -> None:
    start = b.bitcast(data, I8.as_pointer())
    with loop(b, b.add(n_bytes, I64(63)), 64) as offset:
        line = address(b, start, offset)
        call(b, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))


@emitted(float)
def dot(b: Builder, x: Value, y: Value) -> Value:
    """Return the dot product of `x` and the start of `y`, summed in whatever order is fastest."""

    def add(step: Step, total: Lanes) -> tuple[Lanes]:
        return (step.read(x).times_plus(step.read(y), total),)

    return along(b, x.length, add, 1)[0].sum()


@emitted(float)
def larger(b: Builder, x: Value, y: Value) -> Value:
    """Return `max(x, y)` of two floats that are not NaN, in a form that vectorises in a loop."""
    first = b.fcmp_ordered(">", x, y, flags=("nnan", "nsz"))
    return b.select(first, x, y, flags=("nnan", "nsz"))


@emitted(float)
def next_after(b: Builder, value: Value, towards: Value) -> Value:
    """Return `np.nextafter(value, towards)`, which would call into Numba's own library."""
    return call(b, "nextafter", F64, value, towards)

"""How gknn's kernels are compiled: without the GIL, allocation or reference counts, and cached."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_jitable,
    register_model,
    unbox,
)

from gknn.screens.cpu import startup

Vector = np.ndarray  # of any shape, as a kernel takes it
NONE = np.zeros(0)  # in place of an array that is not needed
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F64 = ir.DoubleType()
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

intrinsic: Any = numba.extending.intrinsic  # callers leave out the first argument

# Casts for kernels. An unsigned index is faster, as it cannot count from the end.
signed: Any = np.int64
unsigned: Any = np.uint64

# Functions that only kernels call.
helper = register_jitable(fastmath=False, **OPTIONS)
inlined = register_jitable(fastmath=False, forceinline=True, **OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, and keep the code in `startup.directory()`."""
    folder = startup.directory()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    # Numba reads its setting while it decorates, and offers no other way to pick the folder.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        cache = os.access(folder, os.W_OK)
        compiled = numba.njit(nogil=True, cache=cache, no_cfunc_wrapper=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual
    # Before it reads a cache, Numba would set up its whole compiler. That doubles the wait, and
    # kernels that allocate nothing have no use for it.
    if read := getattr(getattr(compiled, "_cache", None), "_load_overload", None):
        compiled._cache.load_overload = read
    return compiled


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that one compiled kernel serves writable arrays and maps."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.setflags(write=False)
    return view


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return an empty array, of items of 4 bytes or more, that starts on a cache line."""
    raw: Any = np.empty(prod(shape) + 16, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)


class Constant:
    """Values that a kernel takes as one argument but is compiled for; it reads them by name."""

    def __init__(self, name: str, **values: Any) -> None:
        self.__dict__.update(values)
        self._numba_type_ = _ConstantType(name, values)


class _ConstantType(types.Dummy):
    def __init__(self, name: str, values: dict[str, Any]) -> None:
        self.values = values
        super().__init__(f"Constant({name})")


register_model(_ConstantType)(models.OpaqueModel)
unbox(_ConstantType)(lambda _, __, c: NativeValue(c.context.get_dummy_value()))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _ConstantType

    def generic_resolve(self, constant: _ConstantType, name: str) -> Any:
        return numba.typeof(constant.values[name]) if name in constant.values else None


@lower_getattr_generic(_ConstantType)
def _read(context: Any, _: Any, constant: _ConstantType, __: Any, name: str) -> ir.Value:
    return context.get_constant(numba.typeof(constant.values[name]), constant.values[name])


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call of the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def splat(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    """Emit a vector with `value` in every lane."""
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(I32, lanes)([0] * lanes))


def pick(builder: ir.IRBuilder, sign: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """Emit the larger (">") or the smaller ("<") of two floats, or of each pair of lanes."""
    return builder.select(builder.fcmp_ordered(sign, x, y), x, y)


def address(builder: ir.IRBuilder, base: ir.Value, offset: Any, lanes: int = 0) -> ir.Value:
    """Emit the address of `base[offset]`, or of the vector of `lanes` items that starts there."""
    pointer = builder.gep(base, [offset if isinstance(offset, ir.Value) else I64(offset)])
    if not lanes:
        return pointer
    return builder.bitcast(pointer, ir.VectorType(base.type.pointee, lanes).as_pointer())


def load(builder: ir.IRBuilder, base: ir.Value, offset: Any, lanes: int = 0) -> ir.Value:
    """Emit a load from `address`, which need not be aligned."""
    return builder.load(address(builder, base, offset, lanes), align=1)


def store(builder: ir.IRBuilder, vector: ir.Value, base: ir.Value, offset: Any) -> None:
    """Emit a store of `vector` at `base[offset]`, which need not be aligned."""
    builder.store(vector, address(builder, base, offset, vector.type.count), align=1)


def unpack(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> list[Any]:
    """Return an intrinsic's arguments, with a pointer to its data in place of each array."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def as_bits(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    """Emit an int64 with one bit for each lane of a comparison."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), I64)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def prefetch(_: Any, row: Any) -> Any:
    """Start to bring a contiguous array into the cache."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, b, arguments[0])
        start = b.bitcast(array.data, I8.as_pointer())
        end = b.add(b.mul(array.nitems, array.itemsize), I64(63))
        with cgutils.for_range_slice(b, I64(0), end, I64(64)) as (offset, _):
            line = address(b, start, offset)
            call(b, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))

    return types.none(row), emit


@intrinsic
def plus(_: Any, total: Any, term: Any) -> Any:
    """Add to a sum that the compiler may reorder, and so vectorise. All else keeps its order."""
    return (
        types.float64(types.float64, types.float64),
        lambda _, b, __, args: b.fadd(*args, flags=("reassoc", "nsz")),
    )


@intrinsic
def plus_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return `plus(total, a * b)`, in one instruction where there is one."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        result = call(builder, "llvm.fmuladd.f64", F64, *arguments[1:], arguments[0])
        result.fastmath.update(("reassoc", "nsz"))
        return result

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Return `max(a, b)` of two floats that are not NaN, in a form that vectorises in a loop."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        first = builder.fcmp_ordered(">", *arguments, flags=("nnan", "nsz"))
        return builder.select(first, *arguments, flags=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), emit

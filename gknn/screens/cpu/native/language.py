"""The words that kernels are written in.

A kernel is Python that Numba can compile, and that allocates nothing. These decorators only note
what each function is, for `compiler`; so importing a kernel costs a user nothing.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np

from gknn.screens.cpu.native import library

Function = TypeVar("Function", bound=Callable[..., Any])
T = TypeVar("T")

# What a kernel takes from Python: these C-ordered arrays, int, float, bool, and tuples of them.
F64_1D = Annotated[np.ndarray, np.float64, 1]
F64_2D = Annotated[np.ndarray, np.float64, 2]
F64_3D = Annotated[np.ndarray, np.float64, 3]
F32_2D = Annotated[np.ndarray, np.float32, 2]
F32_3D = Annotated[np.ndarray, np.float32, 3]
I64_1D = Annotated[np.ndarray, np.int64, 1]
I64_2D = Annotated[np.ndarray, np.int64, 2]
I32_1D = Annotated[np.ndarray, np.int32, 1]
I32_2D = Annotated[np.ndarray, np.int32, 2]
I32_3D = Annotated[np.ndarray, np.int32, 3]
I16_1D = Annotated[np.ndarray, np.int16, 1]
I8_1D = Annotated[np.ndarray, np.int8, 1]
U8_2D = Annotated[np.ndarray, np.uint8, 2]
BOOL_1D = Annotated[np.ndarray, np.bool_, 1]
BOOL_2D = Annotated[np.ndarray, np.bool_, 2]
ReadOnly = Annotated[T, "read-only"]  # the kernel cannot write to it, so it may be a memory map

Vector = np.ndarray  # of any dtype and shape, between functions that only kernels call

# Casts for kernels. An unsigned index is faster, as it cannot count from the end.
signed: Any = np.int64
unsigned: Any = np.uint64


class Switch(NamedTuple):
    """A function that hands its call on to one of `cases`, by its first argument."""

    cases: dict[int, Callable[..., Any]]  # the last also serves any other value
    passes_value: bool  # the cases take that argument too


KERNELS: dict[str, Callable[..., Any]] = {}  # by the name of their entry point
HELPERS: dict[Callable[..., Any], bool] = {}  # whether each is always inlined
CONSTANTS: list[Callable[[], Any]] = []
EMITTERS: dict[Callable[..., Any], Any] = {}  # the type that each returns
SWITCHES: dict[Callable[..., Any], Switch] = {}


def kernel(function: Function) -> Function:
    """Give Python a way into `function`, which returns an int or nothing.

    The arguments are checked against its annotations, and it runs without the GIL.
    """
    name = f"{function.__module__}.{function.__name__}"
    KERNELS[name] = function

    @wraps(function)
    def call(*arguments: Any) -> int:
        return library.entry_point(name)(arguments)

    return cast(Function, call)


def helper(function: Function) -> Function:
    """Let kernels call `function`, and compile it once for them all."""
    HELPERS[function] = False
    return function


def inlined(function: Function) -> Function:
    """Let kernels call `function`, and compile it into each of them."""
    HELPERS[function] = True
    return function


def constant(function: Callable[[], T]) -> Callable[[], T]:
    """Let kernels call `function`, and compile in what it returns when they are built."""
    CONSTANTS.append(function)
    return function


def emitted(returns: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that writes LLVM's instructions itself; see `emit`.

    It is handed a builder and then the caller's arguments: integers as int64, floats as float64,
    an array as a pointer to its data, and a function of floats as a way to emit a call of that.
    """

    def note(function: Callable[..., Any]) -> Callable[..., Any]:
        EMITTERS[function] = returns
        return function

    return note


def one_of(functions: Iterable[Callable[..., Any]]) -> Any:
    """Return `f`, such that in a kernel `f(i, *arguments)` is `functions[i](*arguments)`."""
    return _switch(Switch(dict(enumerate(functions)), passes_value=False))


def specialised(function: Callable[..., Any], values: Iterable[int]) -> Any:
    """Return an inlined `function`, compiled for each of the `values` of its first argument.

    So its inner loops do not branch on that argument.
    """
    return _switch(Switch(dict.fromkeys(values, function), passes_value=True))


def _switch(switch: Switch) -> Any:
    def stand_in(*_: Any) -> Any:
        raise NotImplementedError("Only a kernel can call this.")

    SWITCHES[stand_in] = switch
    return stand_in

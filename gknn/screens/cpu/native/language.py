"""The words that kernels are written in.

A kernel is Python that Numba can compile, and that allocates nothing. These decorators only note
what each function is, for `compiler`; so importing a kernel costs a user nothing.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from gknn.screens.cpu.native import library

Function = TypeVar("Function", bound=Callable[..., Any])
T = TypeVar("T")

# Casts for kernels. An unsigned index is faster, as it cannot count from the end.
signed: Any = np.int64
unsigned: Any = np.uint64


class Switch(NamedTuple):
    """A function that hands its call on to one of `cases`, by its first argument."""

    cases: dict[int, Callable[..., Any]]  # the last also serves any other value
    passes_value: bool  # the cases take that argument too


KERNELS: dict[str, Callable[..., Any]] = {}  # by the name of their entry point
HELPERS: dict[Callable[..., Any], bool] = {}  # whether each is always inlined
TWINS: dict[Callable[..., Any], Callable[..., Any]] = {}  # to compile in place of some helpers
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
    an array as a pointer to its data that has its `length`, and a function of floats as a way to
    emit a call of that.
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

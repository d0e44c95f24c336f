"""Writes an elementwise function out in CUDA C++, by running it on symbols.

So one definition serves NumPy and a GPU, where it is one launch however many steps it has.
"""

from collections.abc import Callable
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from gknn.backends.arrays import Array, namespace

OPTIONS = ("--std=c++17", "--fmad=false")  # a fused multiply-add would change the bits
OPERATIONS = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
    np.equal: "{} == {}",
    np.not_equal: "{} != {}",
    np.less: "{} < {}",
    np.greater: "{} > {}",
    np.bitwise_and: "{} & {}",
    np.bitwise_xor: "{} ^ {}",
    np.left_shift: "(long long)((unsigned long long){} << {})",
    np.right_shift: "{} >> {}",
    np.absolute: "fabs({})",
    np.sqrt: "sqrt({})",
    np.fmod: "fmod({}, {})",
    np.sin: "sin({})",
    np.power: "pow({}, {})",
    np.fmax: "fmax({}, {})",
    np.maximum: "{0} < {1} ? {1} : {0}",  # only the first is ever NaN, and it stays so
    np.minimum: "{0} > {1} ? {1} : {0}",
    np.where: "{} ? {} : {}",
}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A C++ value. Each operation on it adds a line to `lines`, and names the result."""

    def __init__(self, name: str, lines: list[str]) -> None:
        self.name, self.lines = name, lines

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Symbol":
        return self._step(OPERATIONS[ufunc], *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, _: Any) -> "Symbol":
        return self._step(OPERATIONS[function], *inputs)

    def view(self, dtype: type) -> "Symbol":
        cast = "__double_as_longlong" if dtype is np.int64 else "__longlong_as_double"
        return self._step(cast + "({})", self)

    def _step(self, form: str, *inputs: Any) -> "Symbol":
        result = Symbol(f"step{len(self.lines)}", self.lines)
        self.lines.append(f"const auto {result.name} = {form.format(*map(_spelling, inputs))};")
        return result


def _spelling(value: Symbol | float) -> str:
    if isinstance(value, Symbol):
        return value.name
    if isinstance(value, int):
        return f"({value}LL)"
    return f"__longlong_as_double({np.float64(value).view(np.int64)}LL)"


def trace(function: Callable[..., Any], names: list[str]) -> tuple[str, list[str]]:
    """Return the statements that apply `function` to these C++ values, and its results' names."""
    lines: list[str] = []
    result = function(*(Symbol(name, lines) for name in names))
    results = result if isinstance(result, tuple) else (result,)
    return "\n".join(lines), [each.name for each in results]


def elementwise(function: Callable[..., Any], *arrays: Array | float) -> Any:
    """Return `function(*arrays)`, for float64 arrays that broadcast; the first is not a scalar."""
    if (xp := namespace(arrays[0])) is np:
        with np.errstate(all="ignore"):
            return function(*arrays)
    return _kernel(xp, function, len(arrays))(*arrays)


@lru_cache(64)
def _kernel(xp: ModuleType, function: Callable[..., Any], n_arguments: int) -> Any:
    inputs = [f"in{i}" for i in range(n_arguments)]
    code, results = trace(function, inputs)
    outputs = [f"out{i}" for i in range(len(results))]
    code += "".join(map("\n{} = {};".format, outputs, results))
    lists = (", ".join(f"float64 {name}" for name in names) for names in (inputs, outputs))
    return xp.ElementwiseKernel(*lists, code, "gknn_" + function.__name__, options=OPTIONS)

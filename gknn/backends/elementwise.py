"""Writes an elementwise function out in CUDA C++, by running it on symbols.

So one definition serves NumPy and a GPU, where it is one launch however many steps it has.
"""

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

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
    np.less_equal: "{} <= {}",
    np.greater: "{} > {}",
    np.bitwise_and: "{} & {}",
    np.bitwise_xor: "{} ^ {}",
    np.left_shift: "(long long)((unsigned long long){} << {})",
    np.right_shift: "{} >> {}",
    np.absolute: "fabs({})",
    np.sqrt: "sqrt({})",
    np.fmod: "fmod({}, {})",
    np.sin: "sin({})",
    np.power: "pow({}, (double){})",
    np.fmax: "fmax({}, {})",
    np.maximum: "{0} < {1} ? {1} : {0}",  # only the first is ever NaN, and it stays so
    np.minimum: "{0} > {1} ? {1} : {0}",
    np.where: "{} ? {} : {}",
}
# CuPy's own cast would flush float32 subnormals to zero.
WIDEN = """
template <class Stored> __device__ double widen(Stored value) { return value; }
template <> __device__ double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}
"""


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


def elementwise(function: Callable[..., Any], first: Any, *others: Any, **constants: Any) -> Any:
    """Apply `function` to an array, in float64, and to `others` that broadcast against it.

    The result is C-ordered. A GPU compiles `function` anew for each value of `constants`.
    """
    if isinstance(first, np.ndarray | np.generic):
        return function(np.asarray(first, np.float64, order="C"), *others, **constants)
    inputs = [each if hasattr(each, "dtype") else np.float64(each) for each in (first, *others)]
    return _kernel(function, tuple(each.dtype for each in inputs), **constants)(*inputs)


@lru_cache(256)
def _kernel(function: Callable[..., Any], dtypes: tuple[np.dtype, ...], **constants: Any) -> Any:
    inputs = ", ".join(f"{dtype} in{i}" for i, dtype in enumerate(dtypes))
    widened = [f"widen(in{i})" for i in range(len(dtypes))]
    code, results = trace(partial(function, **constants), widened)
    outputs = ", ".join(f"float64 out{i}" for i in range(len(results)))
    code += "".join(f"\nout{i} = {result};" for i, result in enumerate(results))
    make, name = sys.modules["cupy"].ElementwiseKernel, f"gknn_{function.__name__.strip('_')}"
    return make(inputs, outputs, code, name, preamble=WIDEN, options=OPTIONS)

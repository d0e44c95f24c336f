"""Writes a formula out in CUDA C++, by running its own functions on symbols."""

from typing import Any

import numpy as np

from gknn.core.formulas import Formula

OPERATIONS = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.equal: "({} == {})",
    np.not_equal: "({} != {})",
    np.bitwise_and: "({} & {})",
    np.bitwise_xor: "({} ^ {})",
    np.absolute: "fabs({})",
    np.sqrt: "sqrt({})",
    np.sin: "sin({})",
    np.arcsin: "asin({})",
    np.power: "pow({}, {})",
    np.fmax: "fmax({}, {})",
    np.maximum: "fmax({}, {})",  # no formula gives these two a NaN
    np.minimum: "fmin({}, {})",
}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A C++ expression. Arithmetic on it gives a longer one."""

    def __init__(self, code: str) -> None:
        self.code = code

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Symbol":
        operands = (x.code if isinstance(x, Symbol) else float(x).hex() for x in inputs)
        return Symbol(OPERATIONS[ufunc].format(*operands))


def translate(formula: Formula, p: float) -> str:
    """Return the definitions that direct.cu needs."""
    terms = [term(Symbol("a"), Symbol("b"), p).code for term in formula.terms]
    choices = "".join(f"which == {i} ? {term} : " for i, term in enumerate(terms))
    totals = [Symbol(f"totals[{i}]") for i in range(len(terms))]
    finish = formula.finish(totals, Symbol("n_features"), p).code
    ceiling = formula.ceiling(Symbol("distance"), p).code if formula.ceiling else "infinity()"
    join = "a > b ? a : b" if formula.peak else "a + b"
    return f"""
constexpr int N_TERMS = {len(terms)};
__device__ double term(int which, double a, double b) {{ return {choices}0.0; }}
__device__ double join(double a, double b) {{ return {join}; }}
__device__ double finish(const double* totals, double n_features) {{ return {finish}; }}
__device__ double ceiling(double distance) {{ return {ceiling}; }}
"""

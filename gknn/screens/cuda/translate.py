"""Writes a formula out in CUDA C++, from its own functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gknn.backends.elementwise import trace
from gknn.core.formulas import Formula, widest_gap
from gknn.core.measure import finish

LONGEST_INLINED = 20  # lines; direct.cu calls these functions in up to hundreds of places


def translate(formula: Formula, p: float) -> str:
    """Return the definitions that direct.cu needs."""
    terms = dict(enumerate(formula.terms))
    code = [_define(f"term{i}", partial(term, p=p), ["a", "b"]) for i, term in terms.items()]
    parameters = ["total0", "n_features", *(f"total{i}" for i in terms if i)]
    code.append(_define("finish_each", partial(finish, formula=formula, p=p), parameters))
    if formula.ceiling:
        code.append(_define("ceiling", partial(formula.ceiling, p=p), ["distance"]))
    else:
        code.append("__device__ double ceiling(double) { return infinity(); }")
    choices = "".join(f"which == {i} ? term{i}(a, b) : " for i in terms)
    others = "".join(f", totals[{i}]" for i in terms if i)
    peak = next((i for i, term in terms.items() if term is widest_gap), -1)
    return f"""
{"".join(code)}
constexpr int N_TERMS = {len(terms)}, PEAK = {peak};
__device__ double term(int which, double a, double b) {{ return {choices}0.0; }}
__device__ double finish(double* totals, double d) {{ return finish_each(totals[0], d{others}); }}
"""


def _define(name: str, function: Callable[..., Any], parameters: list[str]) -> str:
    statements, (result,) = trace(function, parameters)
    manner = "__noinline__" if statements.count("\n") > LONGEST_INLINED else "__forceinline__"
    head = f"{name}({', '.join(f'double {each}' for each in parameters)})"
    return f"__device__ {manner} double {head} {{\n{statements}\nreturn {result};\n}}\n"

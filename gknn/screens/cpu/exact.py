"""The compiled twin of the shared path: the same formulas, summed in the same way."""

from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from gknn.core import formulas
from gknn.core.points import Points
from gknn.screens.base import Resources
from gknn.screens.cpu.jit import (
    OPTIONS,
    Constant,
    Vector,
    aligned,
    frozen,
    inlined,
    intrinsic,
    kernel,
    load,
    pick,
    unpack,
)
from gknn.threads import run, shares, worth_threads

UNROLLED = 16


@cache
def compiled(formula: formulas.Formula, width: int = 0) -> Constant:
    """Return `formula` as kernels take it; the tree's are compiled for a `width` too."""
    parts = (*formula.terms, formula.finish, formula.ceiling)
    name = " ".join(getattr(part, "__name__", "") for part in parts) + f" {formula.peak} {width}"
    facts = {"n_terms": len(formula.terms), "peak": formula.peak, "width": width}
    return Constant(name, formula=formula, grows=formula.ceiling is not None, **facts)


def term(formula: Any, i: int, a: float, b: float, p: float) -> Any:
    """In a kernel, evaluate `formula.terms[i]`."""


def finish(formula: Any, totals: Any, n_features: int, p: float) -> Any:
    """In a kernel, evaluate `formula.finish`."""


def ceiling(formula: Any, distance: float, p: float) -> Any:
    """In a kernel, evaluate `formula.ceiling`."""


_in_kernels = cache(inlined)
_overload: dict[str, Any] = {"jit_options": OPTIONS | {"forceinline": True}, "strict": False}


@overload(term, **_overload)
def _term(formula: Any, i: Any, a: Any, b: Any, p: Any) -> Any:
    t0, t1, t2 = map(_in_kernels, (formula.values["formula"].terms * 3)[:3])
    return lambda formula, i, a, b, p: (
        t0(a, b, p) if i == 0 else t1(a, b, p) if i == 1 else t2(a, b, p)
    )


@overload(finish, **_overload)
def _finish(formula: Any, totals: Any, n_features: Any, p: Any) -> Any:
    function = _in_kernels(formula.values["formula"].finish)
    return lambda formula, totals, n_features, p: function(totals, n_features, p)


@overload(ceiling, **_overload)
def _ceiling(formula: Any, distance: Any, p: Any) -> Any:
    function = _in_kernels(formula.values["formula"].ceiling)
    return lambda formula, distance, p: function(distance, p)


@inlined
def combine(formula: Any, a: float, b: float) -> float:
    return (a if a > b else b) if formula.peak else a + b


@inlined
def total_up(formula: Any, p: float, a: Vector, b: Vector, lanes: int, totals: Vector) -> None:
    """Fold each term over `a` and `b`, laid out (feature, lane), into `totals[term, :lanes]`."""
    for t in range(formula.n_terms):
        out, width = totals[t], len(a) // lanes
        half = width // 2 * lanes
        far_a, far_b = a[len(a) - half :], b[len(a) - half :]
        for i in range(half):  # the first fold is done as the terms are made
            near = term(formula, t, a[i], np.float64(b[i]), p)
            out[i] = combine(formula, near, term(formula, t, far_a[i], np.float64(far_b[i]), p))
        for i in range(half, len(a) - half):
            out[i] = term(formula, t, a[i], np.float64(b[i]), p)
        width -= width // 2
        while width > (UNROLLED if lanes == 1 else 1):
            half = width // 2
            far = out[(width - half) * lanes :]
            for i in range(half * lanes):
                out[i] = combine(formula, out[i], far[i])
            width -= half
        if lanes == 1:
            out[0] = _fold_few(formula, out, width)


def emit_fold(b: ir.IRBuilder, formula: Any, terms: list[ir.Value]) -> ir.Value:
    """Emit `core.measure.fold`, unrolled."""
    combine = partial(pick, b, ">") if formula.values["peak"] else b.fadd
    while half := len(terms) // 2:
        terms = [*map(combine, terms[:half], terms[-half:]), *terms[half:-half]]
    return terms[0]


@intrinsic
def _fold_few(_: Any, formula: Any, terms: Any, count: Any) -> Any:
    """Fold up to `UNROLLED` terms in registers."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        _, terms, count = unpack(context, b, signature, arguments)
        total, end = cgutils.alloca_once_value(b, load(b, terms, 0)), b.append_basic_block()
        switch = b.switch(count, end)
        for n in range(2, UNROLLED + 1):
            switch.add_case(n, case := b.append_basic_block())
            b.position_at_end(case)
            b.store(emit_fold(b, formula, [load(b, terms, i) for i in range(n)]), total)
            b.branch(end)
        b.position_at_end(end)
        return b.load(total)

    return types.float64(formula, terms, types.int64), emit


@inlined
def allow_for_zeros(distance: float, length: float, other_length: float) -> float:
    """Apply the rule for unit metrics of `Points.distances`."""
    return 1.0 if (length == 0) != (other_length == 0) else distance


@kernel
def _measure_lengths(euclidean: Any, values: Vector, scratch: Vector, lengths: Vector) -> None:
    for row in range(len(values)):
        total_up(euclidean, 2.0, scratch[1], values[row], 1, scratch)
        lengths[row] = np.sqrt(scratch[0, 0])


def learn_lengths(points: Points, resources: Resources, like: Points | None = None) -> None:
    """Work out `points.lengths`, faster than the shared path would.

    Given other points, do so only if the kernel has run on those, and need not be compiled anew.
    """
    if points.known_lengths is not None or points.delicate:
        return
    if like is not None and (
        like.known_lengths is None or like.values.dtype != points.values.dtype
    ):
        return
    values, lengths = frozen(points.values), np.empty(len(points))

    def measure(some: slice) -> None:
        scratch = aligned((2, points.n_features), np.float64)
        scratch[1] = 0
        _measure_lengths(compiled(formulas.EUCLIDEAN), values[some], scratch, lengths[some])

    threads = worth_threads(values.size * 3e-10, resources.threads)
    run(measure, shares(len(points), (1 << 20) / points.n_features, threads), threads)
    points.known_lengths = lengths

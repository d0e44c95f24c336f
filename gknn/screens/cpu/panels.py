"""Multiplies rows by a panel of float32 columns, in registers.

No BLAS is called: its threads would spin for a while afterwards, in the way of the search.
"""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gknn.screens.cpu import jit
from gknn.screens.cpu.isa import instruction_set
from gknn.screens.cpu.jit import I64, intrinsic

GROUP = 6  # rows whose products are in registers at once


@cache
def layout() -> Any:
    """Return the constants that kernels are compiled for."""
    across = instruction_set().across
    return jit.Constant(f"{across} across", across=across)


@intrinsic
def multiply(_: Any, shape: Any, rows: Any, width: Any, panel: Any, out: Any) -> Any:
    """Write the (GROUP, across) product of the first rows and a (width, across) panel."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _, rows, width, panel, out = jit.unpack(context, b, signature, arguments)
        across = shape.values["across"]
        kind = ir.VectorType(ir.FloatType(), across)
        cells = [cgutils.alloca_once_value(b, kind(None)) for _ in range(GROUP)]
        with cgutils.for_range(b, width) as loop:
            columns = jit.load(b, panel, b.mul(loop.index, I64(across)), across)
            for i, cell in enumerate(cells):
                value = jit.load(b, rows, b.add(b.mul(width, I64(i)), loop.index))
                terms = jit.splat(b, value, across), columns, b.load(cell)
                b.store(jit.call(b, f"llvm.fmuladd.v{across}f32", kind, *terms), cell)
        for i, cell in enumerate(cells):
            jit.store(b, b.load(cell), out, i * across)

    return types.none(shape, rows, types.int64, panel, out), emit

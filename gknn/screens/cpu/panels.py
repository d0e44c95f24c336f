"""Multiplies rows by a panel of float32 columns, in registers.

No BLAS is called: its threads would spin for a while afterwards, in the way of the search.
"""

from llvmlite import ir

from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F32, I64, Builder, Value
from gknn.screens.cpu.native.isa import instruction_set
from gknn.screens.cpu.native.language import constant, emitted

GROUP = 6  # rows whose products are in registers at once


@constant
def panel_columns() -> int:
    """Return how many columns a panel has: two vectors."""
    return 2 * instruction_set().lanes


@emitted()
def multiply(b: Builder, rows: Value, width: Value, panel: Value, out: Value) -> None:
    """Write the (GROUP, across) product of the first rows and a (width, across) panel."""
    across = panel_columns()
    kind = ir.VectorType(F32, across)
    running = [emit.variable(b, kind(None)) for _ in range(GROUP)]
    with emit.loop(b, width) as j:
        columns = emit.load(b, panel, b.mul(j, I64(across)), across)
        for i, total in enumerate(running):
            value = emit.load(b, rows, b.add(b.mul(width, I64(i)), j))
            terms = emit.splat(b, value, across), columns, b.load(total)
            b.store(emit.call(b, f"llvm.fmuladd.v{across}f32", kind, *terms), total)
    for i, total in enumerate(running):
        emit.store(b, b.load(total), out, i * across)

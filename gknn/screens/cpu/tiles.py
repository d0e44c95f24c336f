"""Emits the int8 screen's inner loop, for every instruction set and norm.

A tile's codes are int32 words of four features each, laid out (step, row). A group of queries is
laid out (step, query). Each pair's sum stays in a register, and the nearer the pair, the larger:

    Euclidean   the dot product of the codes
    Manhattan   sum(min(a, b)) - sum(b) // 2,  as |a - b| = a + b - 2 min(a, b)
    Chebyshev   -max(|a - b|)
"""

from functools import cache, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gknn.screens.cpu import isa as sets
from gknn.screens.cpu.int8 import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from gknn.screens.cpu.jit import (
    F64,
    I8,
    I16,
    I32,
    I64,
    Constant,
    address,
    as_bits,
    call,
    intrinsic,
    load,
    pick,
    splat,
    store,
    unpack,
)

# What is known of each tile, and of each query in a group. With r = RADIUS + ERROR, squared for the
# Euclidean norm, a row can be near enough only if
#     sum >= BIAS + (BASE + FLOOR - r) * FACTOR * PER_STEP
FLOOR, ERROR, PER_STEP, STEP, INNER, OUTER = range(6)
BASE, RADIUS, FACTOR, BIAS, QUERY_ERROR, EXCESS, SIZE = range(7)
SLOTS = 8  # the length of a tile's facts, and of each list of a group's


@cache
def shape_of(isa: sets.InstructionSet, norm: int) -> Any:
    """Return the constants that the int8 kernels are compiled for."""
    levels, bias = {
        EUCLIDEAN: (isa.levels, isa.bias),
        MANHATTAN: (127, 128 if isa.bias else 0),
        CHEBYSHEV: (63, 0),  # so that a difference fits in a byte
    }[norm]
    sizes = {"rows": isa.lanes * isa.vectors, "queries": isa.queries}
    return Constant(f"{isa.name}, {norm}", isa=isa, norm=norm, levels=levels, bias=bias, **sizes)


def _pick_whole(
    b: ir.IRBuilder, sign: str, x: ir.Value, y: ir.Value, signed: bool = True
) -> ir.Value:
    """Emit the larger (">") or smaller ("<") in each lane."""
    return b.select((b.icmp_signed if signed else b.icmp_unsigned)(sign, x, y), x, y)


def add_products(b: ir.IRBuilder, isa: Any, sums: ir.Value, x: ir.Value, q: ir.Value) -> ir.Value:
    """Emit `sums` plus, in each lane, the dot product of four bytes of `x` and of `q`."""
    words, n = sums.type, isa.lanes
    if isa in (sets.AVX512_VNNI, sets.AVX_VNNI):
        from llvmlite.binding import llvm_version_info

        if llvm_version_info < (22,):  # which declares the bytes as words
            x, q = b.bitcast(x, words), b.bitcast(q, words)
        return call(b, f"llvm.x86.avx512.vpdpbusd.{32 * n}", words, sums, x, q)
    if isa == sets.ARM_DOT:
        return call(b, "llvm.aarch64.neon.sdot.v4i32.v16i8", words, sums, x, q)
    if isa == sets.AVX2:
        halves = ir.VectorType(I16, 2 * n)
        pairs = call(b, "llvm.x86.avx2.pmadd.ub.sw", halves, x, q)
        return b.add(sums, call(b, "llvm.x86.avx2.pmadd.wd", words, pairs, halves([1] * 2 * n)))
    wide = ir.VectorType(I32, 4 * n)
    products = b.mul(b.sext(x, wide), b.sext(q, wide))
    quarters = (words(list(range(i, 4 * n, 4))) for i in range(4))
    return reduce(b.add, (b.shuffle_vector(products, products, at) for at in quarters), sums)


def _step(b: ir.IRBuilder, shape: dict, sums: ir.Value, x: ir.Value, q: ir.Value) -> ir.Value:
    """Emit `sums` updated with four more features."""
    isa, octets = shape["isa"], ir.VectorType(I8, 4 * sums.type.count)
    x, q = b.bitcast(x, octets), b.bitcast(q, octets)
    if shape["norm"] == EUCLIDEAN:
        return add_products(b, isa, sums, x, q)
    if shape["norm"] == MANHATTAN:
        least = _pick_whole(b, "<", x, q, signed=not shape["bias"])
        return add_products(b, isa, sums, least, octets([1] * octets.count))
    gaps = call(b, f"llvm.abs.v{octets.count}i8", octets, b.sub(x, q), ir.IntType(1)(0))
    return b.bitcast(_pick_whole(b, ">", b.bitcast(sums, octets), gaps), sums.type)


def _peak(b: ir.IRBuilder, sums: ir.Value) -> ir.Value:
    """Emit the largest of each lane's four bytes."""
    words, octets = sums.type, ir.VectorType(I8, 4 * sums.type.count)
    for bits in (16, 8):
        pair = (b.bitcast(v, octets) for v in (sums, b.lshr(sums, words([bits] * words.count))))
        sums = b.bitcast(_pick_whole(b, ">", *pair), words)
    return b.and_(sums, words([255] * words.count))


def emit_bars(b: ir.IRBuilder, shape: dict, tile: ir.Value, group: ir.Value, out: ir.Value) -> None:
    """Emit the body of `set_bars`."""
    n = 4 if shape["queries"] == 4 else SLOTS
    floor, error, per_step = (splat(b, load(b, tile, i), n) for i in (FLOOR, ERROR, PER_STEP))
    base, radius, factor, bias = (load(b, group, i * SLOTS, n) for i in range(4))
    reach = b.fadd(radius, error)
    reach = b.fmul(reach, reach) if shape["norm"] == EUCLIDEAN else reach
    bars = b.fsub(b.fmul(b.fsub(reach, b.fadd(base, floor)), b.fmul(factor, per_step)), bias)
    for sign, end in ((">", -(2.0**30)), ("<", 2.0**30)):  # beyond any sum
        bars = pick(b, sign, bars, ir.VectorType(F64, n)([end] * n))
    # Sums are whole, so rounding toward zero loses none that reaches its bar.
    store(b, b.fptosi(bars, ir.VectorType(I32, n)), out, 0)


def emit_tile(b: ir.IRBuilder, shape: dict, seats: int, steps: ir.Value, *pointers: Any) -> Any:
    """Emit the body of `score_tile`, for the first `seats` queries of a group."""
    codes, terms, q_codes, negated_bars, out, masks = pointers
    isa, norm, lanes = shape["isa"], shape["norm"], shape["isa"].lanes
    vectors, zero = range(0, shape["rows"], lanes), ir.VectorType(I32, lanes)(None)

    def head_start(i: int) -> ir.Value:
        # An atomic load is done anew each time, so the value need not wait in a register.
        return splat(b, b.load_atomic(address(b, negated_bars, i), "monotonic", 4), lanes)

    def first_sums(i: int) -> list[ir.Value]:
        start = zero if norm == CHEBYSHEV else head_start(i)
        return [
            b.add(start, load(b, terms, v, lanes)) if norm == MANHATTAN else start for v in vectors
        ]

    cells = [[cgutils.alloca_once_value(b, v) for v in first_sums(i)] for i in range(seats)]
    b.assume(b.icmp_signed(">", steps, I64(0)))
    with cgutils.for_range(b, steps) as loop:
        xs = address(b, codes, b.mul(loop.index, I64(shape["rows"])))
        qs = address(b, q_codes, b.mul(loop.index, I64(isa.queries)))
        rows = [load(b, xs, v, lanes) for v in vectors]
        for i, row_cells in enumerate(cells):
            query = splat(b, load(b, qs, i), lanes)
            for cell, x in zip(row_cells, rows, strict=True):
                b.store(_step(b, shape, b.load(cell), x, query), cell)

    # Each sum started from minus its bar, so a row has passed if its sign bit is clear.
    leads = [[b.load(cell) for cell in row_cells] for row_cells in cells]
    if norm == CHEBYSHEV:
        leads = [[b.sub(head_start(i), _peak(b, v)) for v in row] for i, row in enumerate(leads)]

    def passed(vector: ir.Value) -> ir.Value:
        return as_bits(b, b.icmp_signed(">=", vector, zero))

    def when_any(some: list[ir.Value]) -> Any:
        return b.if_then(b.icmp_unsigned("!=", passed(reduce(b.and_, some)), I64(0)), likely=False)

    which = cgutils.alloca_once_value(b, I64(0))
    with when_any([vector for row in leads for vector in row]):
        for i, row in enumerate(leads):
            with when_any(row):
                mask, start = I64(0), head_start(i)
                for v, vector in zip(vectors, row, strict=True):
                    store(b, b.sub(vector, start), out, i * shape["rows"] + v)
                    mask = b.or_(mask, b.shl(passed(vector), I64(v)))
                b.store(mask, address(b, masks, i))
                b.store(b.or_(b.load(which), I64(1 << i)), which)
    return b.load(which)


@intrinsic
def set_bars(_: Any, shape: Any, tile: Any, group: Any, out: Any) -> Any:
    """Write, for each query of a group, minus the least sum that a row of the tile needs."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        emit_bars(b, shape.values, *unpack(context, b, signature, arguments)[1:])

    return types.none(shape, tile, group, out), emit


@intrinsic
def score_tile(
    _: Any,
    shape: Any,
    is_lone: Any,
    steps: Any,
    codes: Any,
    terms: Any,
    q_codes: Any,
    bars: Any,
    sums: Any,
    masks: Any,
) -> Any:
    """Score a tile against a group, and return a bit for each query that some row may be near.

    For those queries, write `sums[query, row]`, and a bit for each such row in `masks[query]`.
    A query that `is_lone` in its group is scored alone.
    """

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        _, is_lone, *others = unpack(context, b, signature, arguments)
        which = cgutils.alloca_once(b, I64)
        with b.if_else(is_lone) as branches:
            for branch, seats in zip(branches, (1, shape.values["queries"]), strict=True):
                with branch:
                    b.store(emit_tile(b, shape.values, seats, *others), which)
        return b.load(which)

    return types.int64(shape, is_lone, steps, codes, terms, q_codes, bars, sums, masks), emit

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
    splat,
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


def _pick(b: ir.IRBuilder, sign: str, x: ir.Value, y: ir.Value, signed: bool = True) -> ir.Value:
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
        least = _pick(b, "<", x, q, signed=not shape["bias"])
        return add_products(b, isa, sums, least, octets([1] * octets.count))
    gaps = call(b, f"llvm.abs.v{octets.count}i8", octets, b.sub(x, q), ir.IntType(1)(0))
    return b.bitcast(_pick(b, ">", b.bitcast(sums, octets), gaps), sums.type)


def _negated_peak(b: ir.IRBuilder, sums: ir.Value) -> ir.Value:
    """Emit minus the largest of each lane's four bytes."""
    words, octets = sums.type, ir.VectorType(I8, 4 * sums.type.count)
    for bits in (16, 8):
        pair = (b.bitcast(v, octets) for v in (sums, b.lshr(sums, words([bits] * words.count))))
        sums = b.bitcast(_pick(b, ">", *pair), words)
    return b.sub(words(None), b.and_(sums, words([255] * words.count)))


def _least_sums(b: ir.IRBuilder, norm: int, n: int, tile: ir.Value, group: ir.Value) -> ir.Value:
    """Emit, for `n` queries, the least sum that a row of the tile needs, rounded down."""
    floor, error, per_step = (splat(b, load(b, tile, i), n) for i in (FLOOR, ERROR, PER_STEP))
    base, radius, factor, bias = (load(b, group, i * SLOTS, n) for i in range(4))
    reach = b.fadd(radius, error)
    reach = b.fmul(reach, reach) if norm == EUCLIDEAN else reach
    least = b.fadd(b.fmul(b.fsub(b.fadd(base, floor), reach), b.fmul(factor, per_step)), bias)
    for sign, end in ((">", 1 - 2.0**31), ("<", 2.0**31 - 1)):
        ends = ir.VectorType(F64, n)([end] * n)
        least = b.select(b.fcmp_ordered(sign, least, ends), least, ends)
    return b.sub(b.fptosi(least, ir.VectorType(I32, n)), ir.VectorType(I32, n)([1] * n))


def emit_tile(b: ir.IRBuilder, shape: dict, steps: ir.Value, *pointers: ir.Value) -> ir.Value:
    """Emit the body of `score_tile`."""
    codes, terms, tile, q_codes, group, out, masks = pointers
    isa, norm, lanes = shape["isa"], shape["norm"], shape["isa"].lanes
    vectors = range(0, shape["rows"], lanes)
    least = _least_sums(b, norm, 4 if isa.queries == 4 else SLOTS, tile, group)

    zero = ir.VectorType(I32, lanes)(None)
    first = [load(b, terms, v, lanes) if norm == MANHATTAN else zero for v in vectors]
    cells = [[cgutils.alloca_once_value(b, v) for v in first] for _ in range(isa.queries)]
    b.assume(b.icmp_signed(">", steps, I64(0)))
    with cgutils.for_range(b, steps) as loop:
        xs = address(b, codes, b.mul(loop.index, I64(shape["rows"])))
        qs = address(b, q_codes, b.mul(loop.index, I64(isa.queries)))
        rows = [load(b, xs, v, lanes) for v in vectors]
        for i, row_cells in enumerate(cells):
            query = splat(b, load(b, qs, i), lanes)
            for cell, x in zip(row_cells, rows, strict=True):
                b.store(_step(b, shape, b.load(cell), x, query), cell)

    sums = [[b.load(cell) for cell in row_cells] for row_cells in cells]
    if norm == CHEBYSHEV:
        sums = [[_negated_peak(b, v) for v in row] for row in sums]
    bars = [splat(b, b.extract_element(least, I32(i)), lanes) for i in range(isa.queries)]
    passed = [
        b.icmp_signed(">=", reduce(lambda x, y: _pick(b, ">", x, y), row), bar)
        for row, bar in zip(sums, bars, strict=True)
    ]

    def when_any(flags: ir.Value) -> Any:
        return b.if_then(b.icmp_unsigned("!=", as_bits(b, flags), I64(0)), likely=False)

    which = cgutils.alloca_once_value(b, I64(0))
    with when_any(reduce(b.or_, passed)):
        for i, (row, bar) in enumerate(zip(sums, bars, strict=True)):
            with when_any(passed[i]):
                mask = I64(0)
                for v, vector in zip(vectors, row, strict=True):
                    b.store(vector, address(b, out, i * shape["rows"] + v, lanes), align=1)
                    bits = as_bits(b, b.icmp_signed(">=", vector, bar))
                    mask = b.or_(mask, b.shl(bits, I64(v)))
                b.store(mask, address(b, masks, i))
                b.store(b.or_(b.load(which), I64(1 << i)), which)
    return b.load(which)


@intrinsic
def score_tile(
    _: Any,
    shape: Any,
    steps: Any,
    codes: Any,
    terms: Any,
    tile: Any,
    q_codes: Any,
    group: Any,
    sums: Any,
    masks: Any,
) -> Any:
    """Score a tile against a group, and return a bit for each query that some row may be near.

    For those queries, write `sums[query, row]`, and a bit for each such row in `masks[query]`.
    """

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return emit_tile(b, shape.values, *unpack(context, b, signature, arguments)[1:])

    return types.int64(shape, steps, codes, terms, tile, q_codes, group, sums, masks), emit

"""Emits the int8 screen's inner loop, for every instruction set and norm.

A tile's codes are int32 words of four features each, laid out (step, row). A group of queries is
laid out (step, query). Each pair's sum stays in a register, and the nearer the pair, the larger:

    Euclidean   the dot product of the codes
    Manhattan   sum(min(a, b)) - sum(b) // 2,  as |a - b| = a + b - 2 min(a, b)
    Chebyshev   -max(|a - b|)
"""

from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir

from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native import isa as sets
from gknn.screens.cpu.native.emit import F64, I8, I16, I32, I64, Builder, Value, call, load, splat
from gknn.screens.cpu.native.isa import instruction_set
from gknn.screens.cpu.native.language import constant, emitted

NORMS = CHEBYSHEV, MANHATTAN, EUCLIDEAN = range(3)

# What is known of each tile, and of each query in a group. With r = RADIUS + ERROR, squared for the
# Euclidean norm, a row can be near enough only if
#     sum >= BIAS + (BASE + FLOOR - r) * FACTOR * PER_STEP
FLOOR, ERROR, PER_STEP, STEP, INNER, OUTER = range(6)
BASE, RADIUS, FACTOR, BIAS, QUERY_ERROR, EXCESS, SIZE = range(7)
SLOTS = 8  # the length of a tile's facts, and of each list of a group's


class Coding(NamedTuple):
    """How rows are turned into bytes."""

    levels: int  # the largest code
    bias: int  # added to each


@constant
def codings() -> tuple[Coding, Coding, Coding]:
    """Return the coding for each norm. Under Chebyshev, a difference must fit in a byte."""
    isa = instruction_set()
    return Coding(63, 0), Coding(127, 128 if isa.bias else 0), Coding(isa.levels, isa.bias)


@constant
def tile_rows() -> int:
    return instruction_set().lanes * instruction_set().vectors


@constant
def group_queries() -> int:
    return instruction_set().queries


def _pick_whole(b: Builder, sign: str, x: Value, y: Value, signed: bool = True) -> Value:
    """Emit the larger (">") or smaller ("<") in each lane."""
    return b.select((b.icmp_signed if signed else b.icmp_unsigned)(sign, x, y), x, y)


def add_products(b: Builder, sums: Value, x: Value, q: Value) -> Value:
    """Emit `sums` plus, in each lane, the dot product of four bytes of `x` and of `q`."""
    isa = instruction_set()
    words, n = sums.type, isa.lanes
    if isa in (sets.AVX512_VNNI, sets.AVX_VNNI):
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


def _step(b: Builder, norm: int, sums: Value, x: Value, q: Value) -> Value:
    """Emit `sums` updated with four more features."""
    raw = ir.VectorType(I8, 4 * sums.type.count)
    x, q = b.bitcast(x, raw), b.bitcast(q, raw)
    if norm == EUCLIDEAN:
        return add_products(b, sums, x, q)
    if norm == MANHATTAN:
        least = _pick_whole(b, "<", x, q, signed=not codings()[norm].bias)
        return add_products(b, sums, least, raw([1] * raw.count))
    gaps = call(b, f"llvm.abs.v{raw.count}i8", raw, b.sub(x, q), ir.IntType(1)(0))
    return b.bitcast(_pick_whole(b, ">", b.bitcast(sums, raw), gaps), sums.type)


def _peak(b: Builder, sums: Value) -> Value:
    """Emit the largest of each lane's four bytes."""
    words, raw = sums.type, ir.VectorType(I8, 4 * sums.type.count)
    for bits in (16, 8):
        pair = (b.bitcast(v, raw) for v in (sums, b.lshr(sums, words([bits] * words.count))))
        sums = b.bitcast(_pick_whole(b, ">", *pair), words)
    return b.and_(sums, words([255] * words.count))


@emitted()
def set_bars(b: Builder, norm: Value, tile: Value, group: Value, out: Value) -> None:
    """Write, for each query of a group, minus the least sum that a row of the tile needs."""
    n = 4 if group_queries() == 4 else SLOTS
    floor, error, per_step = (splat(b, load(b, tile, i), n) for i in (FLOOR, ERROR, PER_STEP))
    base, radius, factor, bias = (load(b, group, i * SLOTS, n) for i in range(4))
    reach = b.fadd(radius, error)
    reach = b.select(b.icmp_signed("==", norm, I64(EUCLIDEAN)), b.fmul(reach, reach), reach)
    bars = b.fsub(b.fmul(b.fsub(reach, b.fadd(base, floor)), b.fmul(factor, per_step)), bias)
    for sign, end in ((">", -(2.0**30)), ("<", 2.0**30)):  # beyond any sum
        bars = emit.pick(b, sign, bars, ir.VectorType(F64, n)([end] * n))
    # Sums are whole, so rounding toward zero loses none that reaches its bar.
    emit.store(b, b.fptosi(bars, ir.VectorType(I32, n)), out, 0)


def _emit_tile(b: Builder, norm: int, pointers: tuple, n_queries: int) -> Value:
    """Emit the body of `score_tile`, for the first `n_queries` queries of a group."""
    codes, terms, q_codes, negated_bars, out, masks = pointers
    lanes, steps = instruction_set().lanes, codes.length
    vectors, zero = range(0, tile_rows(), lanes), ir.VectorType(I32, lanes)(None)

    def head_start(i: int) -> Value:
        # An atomic load is done anew each time, so the value need not wait in a register.
        return splat(b, b.load_atomic(emit.address(b, negated_bars, i), "monotonic", 4), lanes)

    def first_sums(i: int) -> list[Value]:
        start = zero if norm == CHEBYSHEV else head_start(i)
        return [
            b.add(start, load(b, terms, v, lanes)) if norm == MANHATTAN else start for v in vectors
        ]

    running = [[emit.variable(b, v) for v in first_sums(i)] for i in range(n_queries)]
    b.assume(b.icmp_signed(">", steps, I64(0)))
    with emit.loop(b, steps) as step:
        xs = emit.address(b, codes, b.mul(step, I64(tile_rows())))
        qs = emit.address(b, q_codes, b.mul(step, I64(group_queries())))
        rows = [load(b, xs, v, lanes) for v in vectors]
        for i, query_sums in enumerate(running):
            query = splat(b, load(b, qs, i), lanes)
            for total, x in zip(query_sums, rows, strict=True):
                b.store(_step(b, norm, b.load(total), x, query), total)

    # Each sum started from minus its bar, so a row has passed if its sign bit is clear.
    leads = [[b.load(total) for total in query_sums] for query_sums in running]
    if norm == CHEBYSHEV:
        leads = [[b.sub(head_start(i), _peak(b, v)) for v in row] for i, row in enumerate(leads)]

    def passed(vector: Value) -> Value:
        return emit.as_bits(b, b.icmp_signed(">=", vector, zero))

    def when_any(some: list[Value]) -> Any:
        return b.if_then(b.icmp_unsigned("!=", passed(reduce(b.and_, some)), I64(0)), likely=False)

    which = emit.variable(b, I64(0))
    with when_any([vector for row in leads for vector in row]):
        for i, row in enumerate(leads):
            with when_any(row):
                mask, start = I64(0), head_start(i)
                for v, vector in zip(vectors, row, strict=True):
                    emit.store(b, b.sub(vector, start), out, i * tile_rows() + v)
                    mask = b.or_(mask, b.shl(passed(vector), I64(v)))
                b.store(mask, emit.address(b, masks, i))
                b.store(b.or_(b.load(which), I64(1 << i)), which)
    return b.load(which)


@emitted(int)
def score_tile(b: Builder, norm: Value, is_lone: Value, *pointers: Value) -> Value:
    """Score a tile against a group, and return a bit for each query that some row may be near.

    For those queries, write `sums[query, row]`, and a bit for each such row in `masks[query]`.
    The `pointers` are to the tile's codes and terms, the group's codes and bars, and those two.
    A query that `is_lone` in its group is scored alone.
    """
    n_queries = b.select(is_lone, I64(1), I64(group_queries()))

    def for_norm(norm: int) -> Value:
        for_n_queries = partial(_emit_tile, b, norm, pointers)
        return emit.switch(b, n_queries, (1, group_queries()), for_n_queries)

    return emit.switch(b, norm, NORMS, for_norm)

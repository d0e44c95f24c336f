"""Short ways to write LLVM's instructions, for the inner loops that need whole vectors.

Throughout, `b` is an `ir.IRBuilder`, and a function that "emits" a value returns its `ir.Value`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def call(b: Builder, name: str, result: ir.Type, *arguments: Value) -> Value:
    """Emit a call of one of LLVM's intrinsics, or of a function in a library."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(b.module.globals.get(name) or ir.Function(b.module, kind, name), arguments)


def variable(b: Builder, value: Value) -> Value:
    """Emit a place that holds `value` for now."""
    with b.goto_entry_block():
        place = b.alloca(value.type)
    b.store(value, place)
    return place


@contextmanager
def while_true(b: Builder, condition: Callable[[], Value]) -> Iterator[None]:
    """Emit `while condition()` around what is emitted in this context."""
    test, body, end = (b.append_basic_block() for _ in range(3))
    b.branch(test)
    b.position_at_end(test)
    b.cbranch(condition(), body, end)
    b.position_at_end(body)
    yield
    b.branch(test)
    b.position_at_end(end)


@contextmanager
def loop(b: Builder, stop: Value, step: int = 1) -> Iterator[Value]:
    """Emit `for i in range(0, stop, step)` around what is emitted in this context."""
    counter = variable(b, I64(0))
    with while_true(b, lambda: b.icmp_signed("<", b.load(counter), stop)):
        yield (i := b.load(counter))
        b.store(b.add(i, I64(step), flags=["nsw"]), counter)


def switch(b: Builder, value: Value, cases: Iterable[int], emit: Callable[[int], Value]) -> Value:
    """Emit `emit(case)` for the case that equals `value`; the last also serves any other."""
    blocks = {case: b.append_basic_block() for case in cases}
    branches, end = b.switch(value, [*blocks.values()][-1]), b.append_basic_block()
    results = []
    for case, block in blocks.items():
        branches.add_case(case, block)
        b.position_at_end(block)
        results.append((emit(case), b.block))
        b.branch(end)
    b.position_at_end(end)
    result = b.phi(results[0][0].type)
    for incoming in results:
        result.add_incoming(*incoming)
    return result


def splat(b: Builder, value: Value, lanes: int) -> Value:
    """Emit a vector with `value` in every lane."""
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    first = b.insert_element(empty, value, I32(0))
    return b.shuffle_vector(first, empty, ir.VectorType(I32, lanes)([0] * lanes))


def pack(b: Builder, *values: Value) -> Value:
    """Emit a tuple of `values`, which are of one type."""
    packed = ir.ArrayType(values[0].type, len(values))(ir.Undefined)
    for i, value in enumerate(values):
        packed = b.insert_value(packed, value, i)
    return packed


def pick(b: Builder, sign: str, x: Value, y: Value) -> Value:
    """Emit the larger (">") or the smaller ("<") of two floats, or of each pair of lanes."""
    return b.select(b.fcmp_ordered(sign, x, y), x, y)


def address(b: Builder, base: Value, offset: Any, lanes: int = 0) -> Value:
    """Emit the address of `base[offset]`, or of the vector of `lanes` items that starts there."""
    pointer = b.gep(base, [I64(offset) if isinstance(offset, int) else offset])
    if not lanes:
        return pointer
    return b.bitcast(pointer, ir.VectorType(base.type.pointee, lanes).as_pointer())


def load(b: Builder, base: Value, offset: Any, lanes: int = 0) -> Value:
    """Emit a load from `address`, which need not be aligned."""
    return b.load(address(b, base, offset, lanes), align=1)


def store(b: Builder, vector: Value, base: Value, offset: Any) -> None:
    """Emit a store of `vector` at `base[offset]`, which need not be aligned."""
    b.store(vector, address(b, base, offset, vector.type.count), align=1)


def store_whole(b: Builder, vector: Value, base: Value, offset: Any) -> None:
    """Emit a `store` of a vector in which some lanes keep the value that they were loaded with.

    LLVM would store only the others, under a mask. That is many times slower on some processors,
    and the next load must wait for it. So the vector goes through a fence that hides its origin.
    """
    element = F64 if vector.type.element == F64 else F32
    floats = b.bitcast(vector, ir.VectorType(element, vector.type.count))
    name = f"llvm.arithmetic.fence.v{vector.type.count}{element.intrinsic_name}"
    store(b, b.bitcast(call(b, name, floats.type, floats), vector.type), base, offset)


def as_bits(b: Builder, flags: Value) -> Value:
    """Emit an int64 with one bit for each lane of a comparison."""
    return b.zext(b.bitcast(flags, ir.IntType(flags.type.count)), I64)

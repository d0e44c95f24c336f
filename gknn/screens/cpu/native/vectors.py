"""Loops along one row, written as plain arithmetic and emitted as whole vectors.

LLVM's own vector loops end in two slower ones, and add up their lanes after each. On a row of a
hundred values that is most of the time. These end in one masked step, and add up once.
"""

from collections.abc import Callable
from functools import partialmethod
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F32, F64, I8, I32, I64, Builder, Value
from gknn.screens.cpu.native.isa import instruction_set

Operand: TypeAlias = "Lanes | Value | float"  # a scalar is put in every lane


class Lanes:
    """A vector of float64. Arithmetic on it emits the instructions, and rounds as NumPy does."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value, self.count = b, value, value.type.count

    def _vector(self, other: Operand) -> Value:
        if isinstance(other, Lanes):
            return other.value
        return emit.splat(self.b, F64(other) if isinstance(other, float) else other, self.count)

    def _apply(self, instruction: str, other: Operand) -> "Lanes":
        return Lanes(self.b, getattr(self.b, instruction)(self.value, self._vector(other)))

    def _call(self, name: str, *others: Operand) -> "Lanes":
        operands = self.value, *map(self._vector, others)
        name = f"llvm.{name}.v{self.count}f64"
        return Lanes(self.b, emit.call(self.b, name, self.value.type, *operands))

    def _pick(self, sign: str, other: Operand) -> "Lanes":
        return Lanes(self.b, emit.pick(self.b, sign, self.value, self._vector(other)))

    def _reduce(self, combine: Callable[["Lanes", "Lanes"], "Lanes"]) -> Value:
        lanes = self
        while half := lanes.count // 2:
            masks = (ir.VectorType(I32, half)([*range(at, at + half)]) for at in (0, half))
            halves = (self.b.shuffle_vector(lanes.value, lanes.value, mask) for mask in masks)
            lanes = combine(*(Lanes(self.b, each) for each in halves))
        return self.b.extract_element(lanes.value, I32(0))

    __add__ = partialmethod(_apply, "fadd")
    __sub__ = partialmethod(_apply, "fsub")
    __mul__ = partialmethod(_apply, "fmul")
    __truediv__ = partialmethod(_apply, "fdiv")
    __abs__ = partialmethod(_call, "fabs")
    times_plus = partialmethod(_call, "fmuladd")  # self * x + y, rounded once or twice
    larger = partialmethod(_pick, ">")
    smaller = partialmethod(_pick, "<")

    def __neg__(self) -> "Lanes":
        return Lanes(self.b, self.b.fneg(self.value))

    def sum(self) -> Value:
        return self._reduce(Lanes.__add__)

    def max(self) -> Value:
        return self._reduce(Lanes.larger)


class Step(NamedTuple):
    """One turn of a loop. Lanes past the end of the row read as 0, and are not written."""

    b: Builder
    start: Value
    n_lanes: int
    mask: Value | None = None

    def read(self, array: Value) -> Lanes:
        """Read uint8, float32 or float64."""
        b, kind = self.b, ir.VectorType(array.type.pointee, self.n_lanes)
        place = emit.address(b, array, self.start, self.n_lanes)
        if self.mask is None:
            value = b.load(place, align=1)
        else:
            value = emit.call(b, _masked("load", kind), kind, place, I32(1), self.mask, kind(None))
        if kind.element == I8:
            value = b.sitofp(b.zext(value, self._of(I32)), self._of(F64))
        return Lanes(b, b.fpext(value, self._of(F64)) if kind.element == F32 else value)

    def write(self, array: Value, lanes: Lanes) -> None:
        """Write float32 or float64; or to bytes, the lowest eight bits of each float."""
        b, value, kind = self.b, lanes.value, self._of(array.type.pointee)
        if kind.element == I8:
            value = b.trunc(b.bitcast(value, self._of(I64)), kind)
        elif kind.element == F32:
            value = b.fptrunc(value, kind)
        place = emit.address(b, array, self.start, self.n_lanes)
        if self.mask is None:
            b.store(value, place, align=1)
        else:
            emit.call(b, _masked("store", kind), ir.VoidType(), value, place, I32(1), self.mask)

    def _of(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.n_lanes)


def _masked(verb: str, kind: ir.VectorType) -> str:
    return f"llvm.masked.{verb}.v{kind.count}{kind.element.intrinsic_name}.p0"


def along(
    b: Builder, length: Value, body: Callable[..., tuple], n_totals: int = 0, n_lanes: int = 0
) -> list[Lanes]:
    """Emit `totals = body(step, *totals)` along a row of `length`, from totals of 0."""
    n_lanes = n_lanes or instruction_set().lanes  # which is two vectors of float64
    totals = [emit.variable(b, ir.VectorType(F64, n_lanes)(None)) for _ in range(n_totals)]

    def take(step: Step) -> None:
        results = body(step, *(Lanes(b, b.load(total)) for total in totals))
        for total, result in zip(totals, results, strict=True):
            b.store(result.value, total)

    whole = b.and_(length, I64(-n_lanes))
    with emit.loop(b, whole, n_lanes) as start:
        take(Step(b, start, n_lanes))
    with b.if_then(b.icmp_signed("<", whole, length)):
        rest = emit.splat(b, b.trunc(b.sub(length, whole), I32), n_lanes)
        take(Step(b, whole, n_lanes, b.icmp_signed("<", rest.type([*range(n_lanes)]), rest)))
    return [Lanes(b, b.load(total)) for total in totals]

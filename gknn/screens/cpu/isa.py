"""The instruction sets that kernels are emitted for, and which one this processor has."""

import os
from functools import cache
from typing import NamedTuple


class InstructionSet(NamedTuple):
    """How to multiply bytes, and the tile of rows and queries whose sums fill the registers."""

    name: str
    feature: str  # LLVM's name for what the processor must have
    lanes: int  # rows in a vector
    vectors: int  # vectors of rows in a tile
    queries: int  # queries in a tile
    speed: float  # products per second on one core, roughly
    float_speed: float  # and in float32
    levels: int = 127  # the largest code of a row
    bias: int = 128  # added to rows' codes, where the instruction wants them unsigned

    @property
    def across(self) -> int:
        """The columns in a panel of float32: two vectors."""
        return 2 * self.lanes


AVX512_VNNI = InstructionSet("AVX-512 VNNI", "avx512vnni", 16, 4, 6, 2e11, 5e10)
AVX_VNNI = InstructionSet("AVX-VNNI", "avxvnni", 8, 2, 6, 1.6e11, 4.5e10)
# Pairs of products saturate at 16 bits, so rows get 7 bits: 2 * 127 * 127 < 2^15.
AVX2 = InstructionSet("AVX2", "avx2", 8, 2, 4, 9e10, 4.5e10, levels=63, bias=64)
ARM_DOT = InstructionSet("Arm dot product", "dotprod", 4, 4, 4, 9e10, 2.5e10, bias=0)
PORTABLE = InstructionSet("portable", "", 4, 2, 4, 8e9, 1e10, bias=0)
INSTRUCTION_SETS = (AVX512_VNNI, AVX_VNNI, AVX2, ARM_DOT, PORTABLE)


@cache
def features() -> frozenset[str]:
    """Return the processor features that Numba compiles for."""
    if os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic":
        return frozenset()
    if (listed := os.environ.get("NUMBA_CPU_FEATURES")) is None:
        from llvmlite import binding

        listed = ""
        if os.environ.get("NUMBA_ENABLE_AVX") != "0":
            try:
                listed = binding.get_host_cpu_features().flatten()
            except RuntimeError:  # LLVM cannot list them on every system
                listed = ""
        if not listed and binding.get_host_cpu_name().startswith("apple-m"):
            listed = "+dotprod"
    return frozenset(feature[1:] for feature in listed.split(",") if feature.startswith("+"))


@cache
def instruction_set() -> InstructionSet:
    """Return the best one that this processor has."""
    return next((isa for isa in INSTRUCTION_SETS if isa.feature in features()), PORTABLE)

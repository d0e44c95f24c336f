"""The instruction sets that kernels are built for, and which of them this processor has."""

import os
import platform
from functools import cache
from typing import NamedTuple

import numpy as np


class InstructionSet(NamedTuple):
    """How to multiply bytes, and the tile of rows and queries whose sums fill the registers."""

    name: str
    features: str  # LLVM's names for all that the processor must have
    lanes: int  # rows in a vector
    vectors: int  # vectors of rows in a tile
    queries: int  # queries in a tile
    pace: float  # at which it multiplies bytes, roughly, as a share of the fastest set's
    float_pace: float  # and float32
    levels: int = 127  # the largest code of a row
    bias: int = 128  # added to rows' codes, where the instruction wants them unsigned


IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
_SSE4 = "sse4.2 popcnt"
_AVX2 = f"{_SSE4} avx2 fma bmi bmi2 lzcnt"
_AVX512 = f"{_AVX2} avx512f avx512bw avx512dq avx512vl"

AVX512_VNNI = InstructionSet("avx512-vnni", f"{_AVX512} avx512vnni", 16, 4, 6, 1.0, 1.0)
AVX_VNNI = InstructionSet("avx-vnni", f"{_AVX2} avxvnni", 8, 2, 6, 0.8, 0.9)
# Pairs of products saturate at 16 bits, so rows get 7 bits: 2 * 127 * 127 < 2^15.
AVX2 = InstructionSet("avx2", _AVX2, 8, 2, 4, 0.6, 0.9, levels=63, bias=64)
ARM_DOT = InstructionSet("arm-dot", "dotprod", 4, 4, 4, 0.45, 0.5, bias=0)
PORTABLE = InstructionSet("portable", _SSE4 if IS_X86 else "", 4, 2, 4, 0.04, 0.2, bias=0)

# Those of this machine's architecture, best first.
INSTRUCTION_SETS = (*[AVX512_VNNI, AVX_VNNI, AVX2] * IS_X86, *[ARM_DOT] * IS_ARM, PORTABLE)


@cache
def instruction_set() -> InstructionSet:
    """Return the one that `GKNN_INSTRUCTIONS` names, or else the best that this processor has."""
    if not (name := os.environ.get("GKNN_INSTRUCTIONS", "").lower()):
        return next((isa for isa in INSTRUCTION_SETS if not lacking(isa)), PORTABLE)
    by_name = {isa.name: isa for isa in INSTRUCTION_SETS}
    if name not in by_name:
        raise ValueError(f"GKNN_INSTRUCTIONS must be one of {', '.join(by_name)}, not {name!r}.")
    return by_name[name]


def lacking(isa: InstructionSet) -> list[str]:
    """Return the features of `isa` that this processor does not have."""
    return [feature for feature in isa.features.split() if feature not in _features()]


@cache
def _features() -> frozenset[str]:
    if IS_ARM:  # LLVM does not list this feature there
        found = np.show_config(mode="dicts")["SIMD Extensions"]
        return frozenset(["dotprod"] * ("ASIMDDP" in found["baseline"] + found.get("found", [])))
    from llvmlite import binding  # which loads LLVM; a search on a GPU never needs that

    return frozenset(name for name, has in binding.get_host_cpu_features().items() if has)

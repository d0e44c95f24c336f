"""The kernels of each instruction set, and the int8 loop for processors that this may not be."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding, ir

from gknn.screens.cpu.int8 import tiles
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from gknn.screens.cpu.native import isa, library, target
from gknn.screens.cpu.native.emit import F64, I8, I32, I64

as_built = pytest.mark.skipif(binding.llvm_version_info < (22,), reason="needs the build's LLVM")
ARM = "aarch64-unknown-linux-gnu"
X86 = "x86_64-unknown-linux-gnu"
STEPS = 9
POINTEES = F64, F64, I32, I32, I32, I32, I32, I64
SLOT = 4096  # bytes for each argument in the emulated program's one buffer


CHECK = """
import numpy as np
from contract import Trial, make
from gknn.planner import Bits, Direct, Float32, Int8, Tree
for metric in ("euclidean", "manhattan", "chebyshev", "cosine"):
    for kind in ("normal", "ties", "offset", "heavy tails"):
        rows = make(kind, 1530, 37)
        for screen in (Int8, Direct, *[Float32] * (metric in ("euclidean", "cosine"))):
            Trial("numpy", screen).check(rows[:1500], rows[1500:], 7, metric, share=0.5)
        for width in (2, 3, 11) * (metric != "cosine"):
            Trial("numpy", Tree).check(rows[:1500, :width], rows[1500:, :width], 7, metric)
    corners = np.sign(rows - np.median(rows))  # every product is as large as it can be
    Trial("numpy", Int8).check(corners[:300], corners[-30:], 7, metric)
Trial("numpy", Bits).check(corners[:300] > 0, corners[-30:] > 0, 7, "jaccard")
for screen in (Tree, Direct):
    Trial("numpy", screen).check(rows[:300, :5], rows[-30:, :5], 7, "minkowski", p=2.5)
print("agreed")
"""


@pytest.mark.parametrize("each", isa.INSTRUCTION_SETS, ids=lambda each: each.name)
def test_each_set_that_this_processor_has_gives_the_references_bits(each):
    def run(*arguments):
        settings = os.environ | {"GKNN_INSTRUCTIONS": each.name}
        options = {"env": settings, "cwd": Path(__file__).parents[2], "text": True}
        return subprocess.check_output([sys.executable, *arguments], **options)

    if not (library.FOLDER / library.file_name(each)).exists() and "CI" not in os.environ:
        pytest.skip("an editable install builds only this processor's set")
    if isa.lacking(each):
        assert "this processor lacks" in run("-m", "gknn", "info")
    else:
        assert run("-c", CHECK) == "agreed\n"


@pytest.fixture
def emit_for(monkeypatch):
    return lambda each: monkeypatch.setattr(tiles, "instruction_set", lambda: each)


def module_with_tile(norm):
    module = ir.Module()
    kind = ir.FunctionType(I64, [I64, *(pointee.as_pointer() for pointee in POINTEES)])
    function = ir.Function(module, kind, "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    steps, tile, group, *others = function.args
    tiles.set_bars(builder, I64(norm), tile, group, others[3])
    others[0].length = steps
    builder.ret(tiles.score_tile(builder, I64(norm), ir.IntType(1)(0), *others))
    return module, function


def optimised(module, triple, cpu):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, codemodel="small")
    module.triple = triple
    parsed = binding.parse_assembly(str(module))
    target.optimise(parsed, machine)
    return machine, parsed


@as_built
@pytest.mark.parametrize(
    ("instruction_set", "triple", "cpu", "instruction"),
    [
        (isa.AVX512_VNNI, X86, "cascadelake", r"vpdpbusd.*zmm"),
        (isa.AVX_VNNI, X86, "alderlake", r"\{vex\}\s+vpdpbusd.*ymm"),
        (isa.AVX2, X86, "haswell", r"vpmaddubsw.*ymm"),
        (isa.ARM_DOT, ARM, "neoverse-n1", r"sdot"),
        (isa.ARM_DOT, "arm64-apple-macosx13", "apple-m1", r"sdot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_loop_multiplies_bytes_in_registers(
    instruction_set, triple, cpu, instruction, emit_for
):
    emit_for(instruction_set)
    machine, module = optimised(module_with_tile(EUCLIDEAN)[0], triple, cpu)
    blocks = re.split(r"^\.?LBB\w+:", machine.emit_assembly(module), flags=re.MULTILINE)
    loop = max(blocks, key=lambda block: len(re.findall(instruction, block)))
    loop = re.split(r"^\s+(?:j\w+|b\.\w+|cbn?z)\s", loop, flags=re.MULTILINE)[0]
    assert len(re.findall(instruction, loop)) >= instruction_set.vectors * instruction_set.queries
    assert not re.search(r"%rsp|\[sp", loop)


def program(norm):
    """Return a module that scores one tile in the static buffer `data`."""
    module, tile = module_with_tile(norm)
    data = ir.GlobalVariable(module, ir.ArrayType(I8, SLOT * len(POINTEES)), "data")
    data.initializer, data.align = data.value_type(None), 64
    main = ir.Function(module, ir.FunctionType(I64, []), "score")
    b = ir.IRBuilder(main.append_basic_block())
    slots = [b.gep(data, [I64(0), I64(SLOT * i)]) for i in range(len(POINTEES))]
    pointers = [b.bitcast(slot, kind.as_pointer()) for slot, kind in zip(slots, POINTEES)]  # noqa: B905
    b.ret(b.call(tile, [I64(STEPS), *pointers]))
    return module


START = f"""
.macro transfer file, call
    mov x0, \\file; ldr x1, =data; mov x2, {SLOT * len(POINTEES)}; mov x8, \\call; svc 0
.endm
.global _start
_start: transfer 0, 63; bl score; transfer 1, 64; mov x0, 0; mov x8, 93; svc 0
"""


def under_qemu(module, given, folder):
    if not all(map(shutil.which, ["qemu-aarch64", "aarch64-linux-gnu-ld"])):
        pytest.skip("needs qemu-user and binutils for aarch64")
    machine, parsed = optimised(module, ARM, "neoverse-n1")
    (folder / "tile.o").write_bytes(machine.emit_object(parsed))
    (folder / "start.s").write_text(START)
    (folder / "input").write_bytes(given)
    script = (
        "aarch64-linux-gnu-as start.s -o start.o && aarch64-linux-gnu-ld start.o tile.o -o tile"
        " && qemu-aarch64 -cpu max tile < input"
    )
    return subprocess.check_output(script, shell=True, cwd=folder)


def in_the_512_bit_encoding(module, given, _):
    if isa.lacking(isa.AVX512_VNNI):
        pytest.skip("needs AVX-512 VNNI")
    parsed, machine = binding.parse_assembly(str(module)), target.machine(isa.AVX512_VNNI)
    engine = binding.create_mcjit_compiler(parsed, machine)
    score = ctypes.CFUNCTYPE(ctypes.c_int64)(engine.get_function_address("score"))
    ctypes.memmove(data := engine.get_global_value_address("data"), given, len(given))
    score()
    return ctypes.string_at(data, len(given))


@as_built
@pytest.mark.parametrize("norm", [EUCLIDEAN, MANHATTAN, CHEBYSHEV])
@pytest.mark.parametrize(
    ("each", "run"),
    [(isa.ARM_DOT, under_qemu), (isa.AVX_VNNI, in_the_512_bit_encoding)],
    ids=["arm-dot", "avx-vnni"],
)
def test_the_loop_gives_the_right_sums(each, run, norm, emit_for, tmp_path):
    emit_for(each)
    (levels, bias), random = tiles.codings()[norm], np.random.default_rng(0)
    n_rows, n_queries = tiles.tile_rows(), tiles.group_queries()
    x, q = (random.integers(-levels, levels + 1, (STEPS, n, 4)) for n in (n_rows, n_queries))
    x, q = x + bias, q + bias * (norm == MANHATTAN)
    a, b = q[:, :, None], x[:, None]
    terms = random.integers(-99, 99, n_rows).astype(np.int32)
    expected = {
        EUCLIDEAN: (a * b).sum(axis=(0, 3)),
        MANHATTAN: np.minimum(a, b).sum(axis=(0, 3)) + terms,
        CHEBYSHEV: -np.abs(a - b).max(axis=(0, 3)),
    }[norm]
    group = np.zeros((tiles.SLOTS, tiles.SLOTS))
    group[tiles.BIAS, :n_queries] = least = np.sort(expected, axis=1)[:, n_rows // 2]
    x, q = x.astype(np.int8), q.astype(np.int8)
    arguments = [np.zeros(tiles.SLOTS), group, x, terms, q, *np.zeros((3, 1))]

    output = run(
        program(norm), b"".join(v.tobytes().ljust(SLOT, b"\0") for v in arguments), tmp_path
    )
    sums = np.frombuffer(output, np.int32, expected.size, 6 * SLOT).reshape(expected.shape)
    np.testing.assert_array_equal(sums, expected)
    masks = (expected >= least[:, None]) @ (1 << np.arange(n_rows))
    np.testing.assert_array_equal(np.frombuffer(output, np.int64, n_queries, 7 * SLOT), masks)

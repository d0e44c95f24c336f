"""The int8 screen's inner loop, compiled for processors that this machine may not be."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from llvmlite import binding, ir

from gknn.screens.cpu import isa, tiles
from gknn.screens.cpu.int8 import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from gknn.screens.cpu.jit import F64, I8, I32, I64

ARM = "aarch64-unknown-linux-gnu"
X86 = "x86_64-unknown-linux-gnu"
STEPS = 9
POINTEES = F64, F64, I32, I32, I32, I32, I32, I64
SLOT = 4096  # bytes for each argument in the emulated program's one buffer


def module_with_tile(instruction_set, norm):
    module = ir.Module()
    kind = ir.FunctionType(I64, [I64, *(pointee.as_pointer() for pointee in POINTEES)])
    function = ir.Function(module, kind, "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    shape = tiles.shape_of(instruction_set, norm)._numba_type_.values
    steps, tile, group, *others = function.args
    tiles.emit_bars(builder, shape, tile, group, others[3])
    builder.ret(tiles.emit_tile(builder, shape, shape["queries"], steps, *others))
    return module, function


def optimised(module, triple, cpu):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, codemodel="small")
    module.triple = triple
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    return machine, parsed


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
def test_the_loop_multiplies_bytes_in_registers(instruction_set, triple, cpu, instruction):
    machine, module = optimised(module_with_tile(instruction_set, EUCLIDEAN)[0], triple, cpu)
    blocks = re.split(r"^\.?LBB\w+:", machine.emit_assembly(module), flags=re.MULTILINE)
    loop = max(blocks, key=lambda block: len(re.findall(instruction, block)))
    loop = re.split(r"^\s+(?:j\w+|b\.\w+|cbn?z)\s", loop, flags=re.MULTILINE)[0]
    assert len(re.findall(instruction, loop)) >= instruction_set.vectors * instruction_set.queries
    assert not re.search(r"%rsp|\[sp", loop)


def program(norm):
    """Return a module that scores one tile in the static buffer `data`."""
    module, tile = module_with_tile(isa.ARM_DOT, norm)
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


@pytest.mark.parametrize("norm", [EUCLIDEAN, MANHATTAN, CHEBYSHEV])
def test_arm_code_gives_the_right_sums_under_qemu(norm, tmp_path):
    if not all(map(shutil.which, ["qemu-aarch64", "aarch64-linux-gnu-ld"])):
        pytest.skip("needs qemu-user and binutils for aarch64")
    shape, random = tiles.shape_of(isa.ARM_DOT, norm), np.random.default_rng(0)
    x, q = (
        random.integers(-shape.levels, shape.levels + 1, (STEPS, n, 4)).astype(np.int8)
        for n in (shape.rows, shape.queries)
    )
    a, b = q.astype(int)[:, :, None], x.astype(int)[:, None]
    terms = random.integers(-99, 99, shape.rows).astype(np.int32)
    expected = {
        EUCLIDEAN: (a * b).sum(axis=(0, 3)),
        MANHATTAN: np.minimum(a, b).sum(axis=(0, 3)) + terms,
        CHEBYSHEV: -np.abs(a - b).max(axis=(0, 3)),
    }[norm]
    group = np.zeros((tiles.SLOTS, tiles.SLOTS))
    group[tiles.BIAS, : shape.queries] = least = np.sort(expected, axis=1)[:, shape.rows // 2]
    arguments = [np.zeros(tiles.SLOTS), group, x, terms, q, *np.zeros((3, 1))]
    (tmp_path / "input").write_bytes(b"".join(v.tobytes().ljust(SLOT, b"\0") for v in arguments))

    machine, module = optimised(program(norm), ARM, "neoverse-n1")
    (tmp_path / "tile.o").write_bytes(machine.emit_object(module))
    (tmp_path / "start.s").write_text(START)
    script = (
        "aarch64-linux-gnu-as start.s -o start.o && aarch64-linux-gnu-ld start.o tile.o -o tile"
        " && qemu-aarch64 -cpu max tile < input > output"
    )
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    output = (tmp_path / "output").read_bytes()
    sums = np.frombuffer(output, np.int32, expected.size, 6 * SLOT).reshape(expected.shape)
    np.testing.assert_array_equal(sums, expected)
    masks = (expected >= least[:, None]) @ (1 << np.arange(shape.rows))
    np.testing.assert_array_equal(np.frombuffer(output, np.int64, shape.queries, 7 * SLOT), masks)

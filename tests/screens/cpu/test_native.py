"""Loading the kernels, doing without them, and the checks on the way into one."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gknn
from gknn.screens.cpu import rows
from gknn.screens.cpu.native import library
from gknn.screens.cpu.native.isa import instruction_set

PACKAGE = Path(gknn.__file__).parent
SEARCH = """
import sys, numpy as np, gknn
from gknn import planner
from gknn.cli import main

planner.LARGE_SECONDS = 1e-3
X = np.random.default_rng(0).random((3000, 20))
for n in (20, 3000, 3000):
    index = gknn.Index(X[:n])
    assert (index.search(X[:n], 1)[1][:, 0] == np.arange(n)).all()
    print("searched", n, file=sys.stderr)
print(index.plan(3000, 1).screen, "numba" in sys.modules)
main(["info"])
"""


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, which `search` imports."""
    return Path(shutil.copytree(PACKAGE, tmp_path / "gknn"))


def search(folder, **settings):
    settings = os.environ | {"GKNN_BACKEND": "numpy", "PYTHONWARNINGS": "always"} | settings
    command = [sys.executable, "-B", "-c", SEARCH]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_search_needs_no_numba_and_writes_nothing(copy, tmp_path):
    before, home = sorted(tmp_path.rglob("*")), str(tmp_path)
    done = search(tmp_path, HOME=home, XDG_CACHE_HOME=home, TMPDIR=home, NUMBA_DISABLE_JIT="1")
    assert done.stdout.split()[:2] in (["int8", "False"], ["float32", "False"])
    assert "loaded" in done.stdout
    assert "Warning" not in done.stderr
    assert sorted(tmp_path.rglob("*")) == before


def edit_a_formula(package, _):
    with (package / "core" / "formulas.py").open("a") as file:
        file.write("# edited\n")


def cut(_, built):
    built.write_bytes(built.read_bytes()[:-100])


def flip_a_bit(_, built):
    contents = bytearray(built.read_bytes())
    contents[len(contents) // 2] ^= 1
    built.write_bytes(contents)


def fail_to_build(_, built):
    built.unlink()
    built.with_name(library.FAILURE).write_text("No module named 'numba'")


def break_llvmlite(package, _):
    shutil.copytree(
        Path(sys.modules["llvmlite"].__file__).parent / "ir", package / "../llvmlite/ir"
    )
    (package / "../llvmlite/__init__.py").write_text("ir_layer_typed_pointers_enabled = True")


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (edit_a_formula, "have not been built from this source"),
        (cut, "could not be loaded"),
        (flip_a_bit, "could not be loaded"),
        (fail_to_build, "could not be built: No module named 'numba'"),
        (break_llvmlite, "could not be loaded"),
    ],
)
def test_without_kernels_it_still_answers_and_one_large_job_says_why(copy, harm, reason):
    built = copy / library.FOLDER.relative_to(PACKAGE) / library.file_name(instruction_set())
    harm(copy, built)
    done = search(copy.parent)
    assert done.stdout.startswith("matmul")
    assert reason in done.stdout
    small, large = done.stderr.split("searched 20")
    assert (small.count(reason), large.count(reason)) == (0, 1)


def test_an_unknown_instruction_set_is_named(tmp_path):
    with pytest.raises(AssertionError, match=r"GKNN_INSTRUCTIONS must be one of .*portable"):
        search(tmp_path, GKNN_INSTRUCTIONS="mmx")


def read_only(array):
    array.setflags(write=False)
    return array


VALUES = np.array([[3.0, 4.0], [5.0, 12.0]])


@pytest.mark.parametrize(
    "lengths",
    [
        np.empty(2, np.float32),
        np.empty(2, ">f8"),
        np.empty((2, 1)),
        np.empty(4)[::2],
        np.empty(17, np.uint8)[1:].view(np.float64),
        read_only(np.empty(2)),
        [0.0, 0.0],
        None,
    ],
    ids=["dtype", "byte order", "axes", "stride", "alignment", "read-only", "list", "None"],
)
def test_a_wrong_array_is_an_exception_that_names_it(lengths):
    wanted = "lengths of .*_measure_lengths must be a writable, C-ordered, 1-D array of float64"
    with pytest.raises(TypeError, match=wanted):
        rows._measure_lengths(rows.Rows.of(VALUES), np.zeros((2, 2)), lengths)


def test_other_wrong_arguments_are_exceptions_too():
    given, scratch, lengths = rows.Rows.of(read_only(VALUES.copy())), np.zeros((2, 2)), np.empty(2)
    with pytest.raises(TypeError, match="must be a tuple of 3"):
        rows._measure_lengths(given, scratch)
    with pytest.raises(TypeError, match=r"rows of .* must be a tuple of 5"):
        rows._measure_lengths(VALUES, scratch, lengths)
    with pytest.raises(TypeError, match=r"itemsize in rows of .* must be a int64"):
        rows._measure_lengths(given._replace(itemsize=8.0), scratch, lengths)
    with pytest.raises(TypeError, match="cannot read rows of int32"):
        rows.Rows.of(VALUES.astype(np.int32))
    rows._measure_lengths(given, scratch, lengths)
    assert lengths.tolist() == [5, 13]


@pytest.mark.parametrize("algorithm", ["int8", "float32", "tree", "direct"])
def test_rows_in_a_map_at_an_odd_offset(algorithm, tmp_path):
    X = np.random.default_rng(0).random((300, 5))
    (tmp_path / "rows").write_bytes(b"abc" + X.tobytes())
    mapped = np.memmap(tmp_path / "rows", np.float64, "r", offset=3, shape=X.shape)
    found = gknn.Index(mapped, algorithm=algorithm).search(mapped, 3)
    np.testing.assert_equal(found, gknn.Index(X, algorithm="reference").search(X, 3))


def test_no_imports_go_in_a_circle():
    def name_of(path):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)

    sources = {name_of(path).removesuffix(".__init__"): path for path in PACKAGE.rglob("*.py")}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in sources else node.module

    order = graphlib.TopologicalSorter({name: [*imported(path)] for name, path in sources.items()})
    assert {*order.static_order()} >= {*sources}

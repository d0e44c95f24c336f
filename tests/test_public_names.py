"""The public names load lazily, and yet a type checker sees them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gknn

PACKAGE = Path(gknn.__file__).parent


def test_importing_gknn_imports_nothing_more():
    code = "import sys, gknn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith(("gknn", "numpy", "sklearn"))] == ["gknn"]


def test_every_public_name_loads():
    assert {*gknn.__all__, "dask", "plot", "progress"} == set(dir(gknn))
    for name in dir(gknn):
        assert getattr(gknn, name).__name__.removeprefix("gknn.") == name
    with pytest.raises(AttributeError, match="no attribute 'Indx'"):
        _ = gknn.Indx


def test_the_package_says_that_it_has_types():
    assert (PACKAGE / "py.typed").is_file()


def test_mypy_catches_misspellings_and_nothing_else(tmp_path):
    right = [f"gknn.{name}" for name in dir(gknn)]
    right += ["gknn.KNeighborsClassifier(weights='distance')", "from gknn import *", "Index"]
    wrong = ["gknn.KNeighborsClassifier(wieghts='distance')", "gknn.Indx"]
    (tmp_path / "user.py").write_text("\n".join(["import gknn", *right, *wrong]))
    # Other libraries' types are left unread, which saves most of the time.
    options = ["--no-site-packages", "--follow-imports=silent", "--no-implicit-reexport"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "user.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(PACKAGE.parent)},
        capture_output=True,
        text=True,
    )
    errors = [line for line in result.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 2, result.stdout + result.stderr
    assert 'Unexpected keyword argument "wieghts"' in errors[0]
    assert 'has no attribute "Indx"' in errors[1]

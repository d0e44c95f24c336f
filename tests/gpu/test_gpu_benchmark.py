"""The command for a GPU, as far as it runs on the emulator."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"


@pytest.fixture
def names():
    """The script's own globals."""
    return runpy.run_path(str(SCRIPT))["main"].__globals__


@pytest.mark.emulated
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_shape_is_timed_beside_its_peers(tensor_cores, names, capsys, metric):
    def broken(*arguments):
        raise RuntimeError("out of order")

    names["SHAPES"]["small"] = names["Shape"](4, 100, 8, 3, metric)
    names["PEERS"] = {
        "broken": broken,
        "careless": lambda *arguments: lambda: np.full((4, 3), -1),
        "torch": names["with_torch"],
    }
    assert names["main"](["--only", "small"]) == 0
    table = re.sub(r"\d+\.\d\d", "ms", capsys.readouterr().out)
    assert "by ['fused']" in table
    assert "| gknn search, device queries | ms | 0 |" in table
    assert "| gknn predict, host queries | ms | |" in table
    assert "| the same bits |" in table
    assert "| broken | | RuntimeError('out of order') |" in table
    assert "| careless | ms | 12 |" in table
    assert ("| torch | ms | 0 |" if find_spec("torch") else "| torch | | not installed |") in table


@pytest.mark.emulated
def test_the_kernels_step(tensor_cores, names, capsys):
    assert names["main"](["--only", "kernels"]) == 0
    assert "the trial passes" in capsys.readouterr().out


def test_the_report_goes_on_past_failures(cupy, names, tmp_path):
    python = [sys.executable, "-uc"]
    names["SELF"], names["SHAPES"] = [*python, "print('| a table |')"], {"shape": None}
    names["checklist"] = lambda: {
        "crash": [*python, "raise SystemExit('last words')"],
        "hang": [*python, "import time; time.sleep(60)"],
        "tool": ["no-such-tool"],
    }
    assert names["main"](["-o", str(tmp_path / "report.md"), "--seconds", "5"]) == 1
    report = (tmp_path / "report.md").read_text()
    verdicts = re.findall(r"\*\*(.*)\*\*", report)
    assert verdicts == ["FAILED", "TIMED OUT", "not run", "passed"]
    assert "last words" in report
    assert "| a table |" in report


def test_the_checklist_names_real_files(names):
    words = [word for command in names["checklist"]().values() for word in command]
    files = [names["ROOT"] / word for word in words if word.endswith(".py")]
    assert files
    assert [file for file in files if not file.exists()] == []


def test_it_refuses_to_run_without_a_gpu(names, capsys):
    names["device"] = SimpleNamespace(obstacle=lambda: "there is none")
    with pytest.raises(SystemExit, match="2"):
        names["main"]([])
    assert capsys.readouterr().err == "This needs a GPU, but there is none.\n"


def test_mnist_is_read(data, names):
    queries, rows = names["load"]("mnist", names["SHAPES"]["mnist"])
    assert (queries.shape, rows.shape, rows.max()) == ((10_000, 784), (60_000, 784), 255)

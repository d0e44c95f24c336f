"""The command for a GPU, step by step and at toy sizes."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def names(monkeypatch):
    """The script's own globals."""
    monkeypatch.syspath_prepend(ROOT)
    return runpy.run_path(str(ROOT / "benchmarks/gpu/__main__.py"))["main"].__globals__


def without_times(lines):
    return [re.sub(r"(?<=[ *])[\d,.]+(?= \(| \||x)", "ms", line) for line in lines]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_shape_is_timed_beside_its_peers(tensor_cores, names, monkeypatch, capsys, metric):
    def broken(*arguments):
        raise RuntimeError("out of order")

    timings = names["timings"]
    careless = {"broken": broken, "careless": lambda *arguments: lambda: np.full((4, 3), -1)}
    monkeypatch.setattr(timings.peers, "PEERS", careless)
    head, row = without_times(timings.searches([timings.Shape("towns", 100, 4, 8, 3, metric)]))
    assert "| CPU | auto, with the build | broken | careless | Lead |" in head
    assert re.search(r"( \| ms){6} \(\w+\) \|  \| ms \(100 %\) \| \*\*msx\*\* \|$", row)
    assert "RuntimeError('out of order')" in capsys.readouterr().err


def test_votes_and_first_calls_are_timed(tensor_cores, names, monkeypatch):
    timings = names["timings"]
    shape = timings.Shape("incomes", 100, 4, 8, 3)
    assert without_times(timings.votes([shape]))[2] == "| regressor | ms | ms | ms |"
    monkeypatch.setattr(timings, "FIRST_CALLS", {"sum": "Q @ X.T + k", "absent": "import absent"})
    rows = without_times(timings.first_calls([shape]))[1:]
    assert rows == ["| sum | ms | ms |", "| absent |  |  |"]


def test_the_kernels_step(tensor_cores, names, capsys):
    assert names["main"](["--only", "kernels"]) == 0
    assert "the trial passes" in capsys.readouterr().out


def test_the_report_goes_on_past_failures(cupy, names, tmp_path):
    python = [sys.executable, "-uc"]
    names["SELF"], names["TABLES"] = [*python, "print('| a table |')"], {"shape": None}
    names["checklist"] = lambda toy: {
        "crash": [*python, "raise SystemExit('last words')"],
        "hang": [*python, "import time; time.sleep(60)"],
        "tool": ["no-such-tool"],
    }
    assert names["main"](["-o", str(tmp_path / "report.md"), "--seconds", "8"]) == 1
    report = (tmp_path / "report.md").read_text()
    verdicts = re.findall(r"\*\*(.*)\*\*", report)
    assert verdicts == ["FAILED", "TIMED OUT", "not run", "passed"]
    assert "last words" in report
    assert "| a table |" in report


def test_the_checklist_names_real_files(names):
    words = [word for command in names["checklist"](False).values() for word in command]
    files = [names["ROOT"] / word for word in words if word.startswith("tests/")]
    assert files
    assert [file for file in files if not file.exists()] == []


def test_it_refuses_to_run_without_a_gpu(names, capsys):
    names["device"] = SimpleNamespace(obstacle=lambda: "there is none")
    with pytest.raises(SystemExit, match="2"):
        names["main"]([])
    assert capsys.readouterr().err == "This needs a GPU, but there is none.\n"


def test_mnist_is_read(data, names):
    rows, queries = names["timings"].load(names["GROUPS"]["batches"][3])
    assert (queries.shape, rows.shape, rows.max()) == ((10_000, 784), (60_000, 784), 255)

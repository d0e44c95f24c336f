import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import gknn
from gknn import check, progress
from gknn.cli.console import Report, working
from gknn.model.files import ModelFile

GKNN = [sys.executable, "-m", "gknn"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate absent.csv", "absent.csv: No such file"),
        ("evaluate .", "directory"),
        ("evaluate train.csv -k 0", "1 or more, or auto"),
        ("evaluate train.csv -k 181", "k = 181 neighbours from 180 training rows"),
        ("evaluate train.csv --metric nearest", "Unknown metric 'nearest'. --metric takes bray"),
        ("evaluate train.csv --metric pyfunc", "--metric takes"),
        ("tune train.csv --metric precomputed --scale minmax", "Pass --scale none"),
        ("fit train.csv -o i.gknn --metric inner_product --weights distance", "--weights uniform"),
        ("evaluate train.csv --test-size 2", "between 0 and 1"),
        ("evaluate train.csv --test-size 0.999", "leaves none to train on"),
        ("evaluate train.csv --test-labels test.csv", "needs --test"),
        (
            "evaluate train.csv --drop kind",
            r"--label \(such as kind\), predict .* --regress",
        ),
        ("plot train.csv --label a -o p.png --regions", "the label is a number to predict"),
        ("evaluate m.gknn", "is a model"),
        ("evaluate train.csv --regress", r"row \d+, column 4 \(kind\): '...' is not a number"),
        ("evaluate train.csv --encoding klingon", "as klingon text"),
        ("evaluate train.csv --separator ::", "one character"),
        ("fit train.csv", "required: -o"),
        ("fit train.csv -o absent/m.gknn", "no folder absent"),
        ("predict train.csv m.gknn", "not a gknn model"),
        ("predict m.gknn test.csv --json", "-o"),
        ("predict m.gknn test.csv -o p.xlsx", ".csv, .tsv"),
        ("predict m.gknn test.csv -o p.jsonl", ".csv, .tsv"),
        ("predict m.gknn test.csv -o p.parquet.gz", ".csv, .tsv"),
        ("predict index.gknn test.csv", "no labels to predict"),
        ("plot train.csv -o p.doc", ".png"),
        ("plot train.csv -o p.png --regions", "Pick two with --features"),
        ("plot train.csv -o p.png --query 1 2", "one for each of 3 features: a, b, c"),
        ("plot train.csv -o p.png --features a", "at least 2 features"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(cli, frames, command, cause):
    cli("fit train.csv -o m.gknn")
    gknn.save(gknn.Index(np.eye(3)), "index.gknn")
    result = cli(command)
    assert result.status in (1, 2)
    assert result.out == ""
    assert re.fullmatch(f"gknn: error: .*{cause}.*\n", result.err)


def test_the_examples_in_the_help_are_valid(cli):
    from gknn.cli.parser import build_parser

    for command in ["", "demo", "evaluate", "tune", "fit", "predict", "plot", "info"]:
        examples = cli(f"{command} --help").out.partition("examples:\n")[2].splitlines()
        assert examples
        assert all(build_parser().parse_args(line.split()[1:]).command for line in examples)


def imported_by(*words):
    done = subprocess.run([sys.executable, "-X", "importtime", *GKNN[1:], *words], **PIPES)
    assert done.returncode == 0, done.stderr
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_help_and_predict_import_nothing_slow(cli, frames):
    assert not imported_by("--help") & {"numpy", "pyarrow"}
    cli("fit train.csv -o m.gknn")
    slow = {"sklearn", "pandas.core", "matplotlib", "numba"}
    assert not imported_by("predict", "m.gknn", "test.csv") & slow


@pytest.mark.parametrize(
    "command",
    [
        "evaluate train.csv -k auto",
        "tune train.csv",
        "fit train.csv --scale zscore -o m.gknn",
        "predict radius.gknn rows.csv --proba -o out.parquet",
        "predict chosen.gknn rows.csv --neighbors",
    ],
)
def test_no_model_needs_scikit_learn(cli, frames, command):
    X, y = [[0], [1], [8], [9]], [0, 0, 1, 1]
    Path("rows.csv").write_text("x\n1\n50\n")
    gknn.save(gknn.RadiusNeighborsClassifier(outlier_label=1).fit(X, y), "radius.gknn")
    gknn.save(gknn.KNeighborsClassifierCV([1, 3]).fit(X, y), "chosen.gknn")
    assert not imported_by(*command.split()) & {"sklearn", "scipy", "pandas.core"}


@pytest.mark.parametrize("kind", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_a_saved_model_lists_every_parameter_with_the_estimators_default(cli, kind):
    Path("t.csv").write_text("x,y\n" + "".join(f"{i / 2},{i % 2}\n" for i in range(8)))
    cli("fit t.csv --scale none -o m.gknn" + " --regress" * kind.endswith("Regressor"))
    expected = getattr(gknn, kind)(metric="euclidean").get_params()
    del expected["backend"]
    assert ModelFile.read("m.gknn").parameters == expected


def test_argparse_still_has_the_private_pattern_that_the_parser_replaces():
    assert hasattr(argparse.ArgumentParser(), "_negative_number_matcher")


def test_queries_from_a_pipe_in_an_ascii_locale(cli):
    Path("t.csv").write_bytes("x,y\n0,是\n9,否\n".encode())
    cli("fit t.csv -k 1 -o m.gknn")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [*GKNN, "predict", "m.gknn", "-"]
    done = subprocess.run(command, input=b"x\n8\n1\n", env=env, capture_output=True)
    assert (done.stdout.decode(), done.stderr) == ("prediction\n否\n是\n", b"")


def test_a_piped_npz_does_not_have_its_last_column_taken_for_the_labels(cli):
    np.savez("d.npz", X=np.eye(8), y=np.arange(8) % 2)
    content = Path("d.npz").read_bytes()
    done = subprocess.run([*GKNN, "tune", "-"], input=content, capture_output=True)
    assert (done.returncode, b"the labels, y, from a pipe" in done.stderr) == (1, True)


@posix
def test_a_closed_pipe_ends_it_quietly(cli, frames):
    cli("fit train.csv -o m.gknn")
    with subprocess.Popen([*GKNN, "predict", "m.gknn", "test.csv"], **PIPES) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@posix
def test_a_full_disk_leaves_the_earlier_output(cli, frames):
    import resource

    cli("fit train.csv -o m.gknn")
    Path("p.csv").write_text("earlier")
    done = subprocess.run(
        [*GKNN, "predict", "m.gknn", "test.csv", "--neighbors", "-o", "p.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        **PIPES,
    )
    assert (done.returncode, done.stderr) == (1, "gknn: error: p.csv: File too large\n")
    assert (Path("p.csv").read_text(), list(Path().glob(".*"))) == ("earlier", [])


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_ctrl_c_stops_a_long_search_and_leaves_the_earlier_output(cli, name, status):
    X = np.random.default_rng(0).normal(size=(30_000, 32))
    gknn.save(gknn.KNeighborsRegressor(algorithm="reference").fit(X, X[:, 0]), "m.gknn")
    np.save("queries.npy", X)
    Path("p.csv").write_text("earlier")
    with subprocess.Popen(
        [*GKNN, "predict", "m.gknn", "queries.npy", "-o", "p.csv"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it
        **PIPES,
    ) as process:
        while not list(Path().glob(".*")) and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.3)
        process.send_signal(getattr(signal, name))
        _, err = process.communicate(timeout=5)
    assert (process.returncode, "Traceback" in err) == (status, False)
    assert (Path("p.csv").read_text(), list(Path().glob(".*"))) == ("earlier", [])


@pytest.mark.parametrize("on_terminal", [True, False])
def test_slow_work_shows_a_bar_only_on_a_terminal(capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    with working("Testing", 10) as work:
        time.sleep(0.55)
        progress.report("int8", 4.5)
        progress.report("matmul", 1)
    out, err = capsys.readouterr()
    work.describe(report := Report(), "numpy")
    assert report.facts["screen"] == "int8"
    assert (out, "Testing:  40%" in err) == ("", on_terminal)


def test_the_demo_votes_as_a_count_by_hand_does(cli):
    from gknn.cli.demo import classroom_points

    outcomes = set()
    for seed in [0, 1, 7]:
        X, y = classroom_points(seed)
        assert (X[y == "C"] >= (7, 0)).all()
        assert (X[y == "C"] <= (12, 7)).all()
        nearest = sorted(range(30), key=lambda i: (X[i, 0] - 10) ** 2 + (X[i, 1] - 10) ** 2)[:4]
        votes = {name: list(y[nearest]).count(name) for name in "ABC"}
        is_tied = list(votes.values()).count(max(votes.values())) > 1
        out = cli(f"demo --seed {seed}").out
        assert "Votes: A {A}, B {B}, C {C}".format(**votes) in out
        assert f"(10, 10) is in class {max(votes, key=votes.get)}." in out
        assert ("It is a tie" in out) == is_tied
        assert float(re.search(r"Accuracy +([\d.]+) %", out)[1]) > 95
        outcomes.add(is_tied)
    assert outcomes == {True, False}


@pytest.mark.parametrize("agreed", [True, False])
def test_info_fails_if_a_check_does(cli, monkeypatch, agreed):
    outcome = check.Outcome("numpy", "int8", "ties", agreed, seconds=0.1)
    monkeypatch.setattr(check, "run", lambda: [outcome])
    result = cli("info --check")
    assert (result.status, "DIFFERS" in result.out) == (not agreed, not agreed)
    assert {"gknn", "instruction set", "cupy"} <= set(cli("info --json").json)


@pytest.mark.parametrize(
    ("typed", "point"),
    [
        ("-1,2", [-1, 2]),
        ("-1, -2", [-1, -2]),
        ("-1e-3 -.5", [-0.001, -0.5]),
        ("-1,5 -2,5", [-1.5, -2.5]),
        ("-999 2 --missing -999", [4, 2]),
    ],
)
def test_a_query_may_be_negative_or_missing(cli, tmp_path, monkeypatch, typed, point):
    (tmp_path / "t.csv").write_text("a,b,y\n1,5,p\n4,3,q\n9,8,p\n")
    drawn = []
    monkeypatch.setattr("gknn.cli.plot.save_picture", lambda ax, _: drawn.extend(ax.collections))
    assert cli(f"plot t.csv -k 1 -o p.png --query {typed}").status == 0
    assert [c.get_offsets().tolist() for c in drawn if c.get_gid() == "query"] == [[point]]

"""Times the command line against the pandas + scikit-learn script that does the same job.

Run it as `python -m benchmarks.cli`. Each time is the least of several whole processes, start-up
included. `evaluate` needs the data sets in the folder that GKNN_DATA names.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PREDICT = """
import sys
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

train, queries = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
X, y = train.drop(columns="kind"), train["kind"]
scaler = MinMaxScaler().fit(X)
model = KNeighborsClassifier(5, n_jobs=-1).fit(scaler.transform(X), y)
labels = model.predict(scaler.transform(queries[X.columns]))
pd.DataFrame({"prediction": labels}).to_csv(sys.argv[3], index=False)
"""
EVALUATE = """
import sys
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

table = pd.read_csv(sys.argv[1], sep="\\t", header=None)
order = np.random.default_rng(0).permutation(len(table))  # the same split as gknn's
test, train = table.iloc[order[: len(table) // 10]], table.iloc[order[len(table) // 10 :]]
scaler = MinMaxScaler().fit(train.iloc[:, :-1])
model = KNeighborsClassifier(5).fit(scaler.transform(train.iloc[:, :-1]), train.iloc[:, -1])
labels = model.predict(scaler.transform(test.iloc[:, :-1]))
confusion_matrix(test.iloc[:, -1], labels)
print(accuracy_score(test.iloc[:, -1], labels))
"""
DIGITS = """
import gzip, sys
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

X, y, Q, truth = (
    np.frombuffer(gzip.open(path).read(), np.uint8, offset=offset)
    for path, offset in zip(sys.argv[1:], [16, 8, 16, 8])
)
X, Q = (pixels.reshape(-1, 784).astype(np.float32) for pixels in (X, Q))
print(KNeighborsClassifier(5).fit(X, y).score(Q, truth))
"""
# Made in a process of its own, since a child's peak memory starts at its parent's.
GENERATE = """
import sys
import numpy as np
import pandas as pd

n_train, n_queries, width = map(int, sys.argv[1:4])
rng = np.random.default_rng(0)
centres, units = rng.normal(size=(3, width)), 10.0 ** (np.arange(width) % 4)
for n, path in [(n_train, sys.argv[4]), (n_queries, sys.argv[5])]:
    kinds = rng.integers(3, size=n)
    rows = ((centres[kinds] + rng.normal(size=(n, width))) * units).round(4)
    table = pd.DataFrame(rows).add_prefix("x")
    if path == sys.argv[4]:
        table["kind"] = np.array(["low", "middle", "high"])[kinds]
    table.to_csv(path, index=False)
"""
GKNN = ("-m", "gknn")
SHAPES = [(1_000, 3), (20_000, 8)]  # training rows and features


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(*arguments: object) -> Run:
    """Run Python once, and return its time, peak memory and output."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6, output)


def row(job: str, ours: Run, peer: Run | None, answers: str = "") -> None:
    cells = [job, f"{ours.seconds:.2f} s", f"{ours.megabytes:.0f} MB", "", "", "", answers]
    if peer:
        ratio = peer.seconds / ours.seconds
        cells[3:6] = f"{peer.seconds:.2f} s", f"{peer.megabytes:.0f} MB", f"{ratio:.1f}x"
    print(f"| {' | '.join(cells)} |", flush=True)


def predict(folder: Path, n_train: int, width: int, n_queries: int, repeats: int) -> None:
    train, queries, more, model, ours, theirs = (
        folder / name for name in ["t.csv", "q.csv", "more.csv", "m.gknn", "ours.csv", "theirs.csv"]
    )
    run("-c", GENERATE, n_train, n_queries, width, train, queries)
    run(*GKNN, "fit", train, "-o", model)
    run(*GKNN, "predict", model, queries, "-o", ours)  # compiles the kernels, once on a machine
    timed = min(run(*GKNN, "predict", model, queries, "-o", ours) for _ in range(repeats))
    peer = run("-c", PREDICT, train, queries, theirs)
    for _ in range(repeats - 1 if peer.seconds < 10 else 0):
        peer = min(peer, run("-c", PREDICT, train, queries, theirs))
    job = f"`predict`, {n_train:,} x {width} model"
    row(f"{job}, {n_queries:,} rows", timed, peer, f"{differences(ours, theirs):,} differ")
    repeat_rows(queries, more)
    repeat_rows(theirs, expected := folder / "expected.csv")
    timed = run(*GKNN, "predict", model, more, "-o", ours)
    row(f"{job}, {10 * n_queries:,} rows", timed, None, f"{differences(ours, expected):,} differ")


def repeat_rows(source: Path, target: Path) -> None:
    """Write the rows of a table ten times over, under one header."""
    with target.open("wb") as out:
        for turn in range(10):
            with source.open("rb") as rows:
                header = rows.readline()
                out.write(b"" if turn else header)
                shutil.copyfileobj(rows, out)


def differences(one: Path, other: Path) -> int:
    with one.open() as left, other.open() as right:
        return sum(a != b for a, b in zip(left, right, strict=True))


def evaluate(folder: Path, dating: Path, repeats: int) -> None:
    turns = [
        (run(*GKNN, "evaluate", dating, "--json"), run("-c", EVALUATE, dating))
        for _ in range(repeats)
    ]
    ours, peer = map(min, zip(*turns, strict=True))
    accuracies = f"accuracy {json.loads(ours.output)['accuracy']} and {float(peer.output)}"
    row("`evaluate`, dating file", ours, peer, accuracies)


def mnist(folder: Path, repeats: int) -> None:
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
    X, y, Q, truth = files = [folder / f"{name}-ubyte.gz" for name in names]
    command = *GKNN, "evaluate", X, "--labels", y, "--test", Q, "--test-labels", truth, "--json"
    ours, peer = min(run(*command) for _ in range(repeats)), run("-c", DIGITS, *files)
    accuracies = f"accuracy {json.loads(ours.output)['accuracy']} and {float(peer.output)}"
    row("`evaluate`, MNIST", ours, peer, accuracies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="how many queries")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| Job | gknn | Memory | Script | Memory | Speed-up | Answers |")
    print("|---|---:|---:|---:|---:|---:|---|")
    with tempfile.TemporaryDirectory() as name:
        # Both sides get Python's bytecode, as after `pip install`, whatever the environment has.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(name, "bytecode"))
        run("-c", "import pandas, sklearn.neighbors, gknn.estimators, gknn.cli.evaluate")
        row("`--help`", min(run(*GKNN, "--help") for _ in range(3 * args.repeats)), None)
        if data := os.environ.get("GKNN_DATA"):
            evaluate(Path(name), Path(data, "dating", "datingTestSet.txt"), args.repeats)
            mnist(Path(data, "mnist"), args.repeats)
        else:
            print("GKNN_DATA is not set, so `evaluate` is left out.", file=sys.stderr)
        for n_train, width in SHAPES:
            predict(Path(name), n_train, width, args.rows, args.repeats)


if __name__ == "__main__":
    main()

"""Times `gknn predict` on a row of each kind of workload, beside a script around each peer."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cli import GKNN, differences, run
from benchmarks.searches import label, load
from benchmarks.workloads import SECTIONS

ROWS = [
    ("batch", 0),
    ("batch", 2),
    ("batch", 7),
    ("few", 2),
    ("many", 2),
    ("norms", 2),
    ("ties", 2),
]
SCRIPT = """
import sys
import numpy as np
from benchmarks import peers

X, y, Q = map(np.load, sys.argv[1:4])
out, peer, metric, k = sys.argv[4:]
task = peers.Task(X, Q, metric, int(k))
build, Q = peers.usual_setting(peer, task)(task)
votes = 2 * y[build()(Q)].sum(axis=1) > task.k
open(out, "w").write("\\n".join(["prediction", *np.where(votes, "1", "0").tolist(), ""]))
"""


def time_row(folder: Path, section: str, number: int) -> None:
    task = load(row := SECTIONS[section].rows[number])
    X, y, Q, model, ours, theirs = (
        folder / name for name in ["X.npy", "y.npy", "Q.npy", "m.gknn", "ours.csv", "theirs.csv"]
    )
    middle = task.X[:, task.X.shape[1] // 2]
    for path, array in ((X, task.X), (y, (middle > middle.mean()).astype(int)), (Q, task.Q)):
        np.save(path, array)
    run(*GKNN, "fit", X, "--labels", y, "-o", model, "-k", task.k, "--metric", task.metric)
    least = min(run(*GKNN, "predict", model, Q, "-o", ours) for _ in range(4)).seconds
    best, peer = min(
        (run("-c", SCRIPT, X, y, Q, theirs, name, task.metric, task.k).seconds, name)
        for name in [peer for peer in SECTIONS[section].peers if peer != "scikit-learn"] * 2
    )
    run("-c", SCRIPT, X, y, Q, theirs, peer, task.metric, task.k)
    cells = f"{least:.2f} s | {peer}, {best:.2f} s | {best / least:.1f}x"
    print(f"| {label(row, task)} | {cells} | {differences(ours, theirs):,} |", flush=True)


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Data | Shape | gknn | Fastest script | Speed-up | Labels that differ |")
    print("|---|---|--:|--:|--:|--:|")
    for section, number in ROWS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                time_row(Path(folder), section, number)
            except (FileNotFoundError, ImportError) as error:
                print(f"Skipped a row of {section}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Times a first job: a new process with an empty home, from before the import to the answer."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import datasets
from benchmarks.searches import label, load
from benchmarks.timing import milliseconds
from benchmarks.workloads import FLAT, TREES, made, real

ROWS = [
    made("normal", 100_000, 5000, 128, peers=FLAT),
    made("normal", 70_000, 2500, 384, metric="cosine", peers=FLAT),
    real("sentence embeddings", datasets.sentences, FLAT, metric="cosine"),
    made("log-normal", 300_000, 4000, 40, "float64", k=30, peers=FLAT),
    made("uniform", 100_000, 2000, 96, "uint8", metric="manhattan", peers=FLAT),
    made("uniform", 500_000, 200_000, 3, "float64", peers=TREES),
    made("uniform", 1_000_000, 500_000, 2, peers=TREES),
    made("uniform", 400_000, 100_000, 4, peers=TREES),
]
# Importing `peers` imports no library but NumPy; each contender imports its own.
SCRIPT = """
import sys, time
import numpy as np
from benchmarks import peers

folder, name, metric, k = sys.argv[1:]
task = peers.Task(np.load(f"{folder}/X.npy"), np.load(f"{folder}/Q.npy"), metric, int(k))
if name == "Faiss":
    task = task._replace(X=task.X.astype(np.float32), Q=task.Q.astype(np.float32))
for _ in range(3):
    began = time.perf_counter()
    build, Q = peers.index(task) if name == "Index" else peers.usual_setting(name, task)(task)
    build()(Q)
    print(time.perf_counter() - began)
    if name != "Index":
        break
"""


def in_a_new_process(*arguments: object) -> list[float]:
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"HOME": home, "XDG_CACHE_HOME": home}
        output = subprocess.check_output(
            [sys.executable, "-c", SCRIPT, *map(str, arguments)], env=env
        )
    return list(map(float, output.split()))


def time_row(row, folder: Path) -> tuple[float, float]:
    """Print a line, and return the lead and what a first call costs beyond a warm one."""
    task = load(row)
    np.save(folder / "X.npy", task.X)
    np.save(folder / "Q.npy", task.Q)
    runs = {name: [] for name in ("Index", *row.peers)}
    for name in [*runs] * 3:
        runs[name].append(in_a_new_process(folder, name, task.metric, task.k))
    ours = runs.pop("Index")
    first, warm = min(times[0] for times in ours), min(min(times[1:]) for times in ours)
    (best,), peer = min((min(times), name) for name, times in runs.items())
    cells = f"{milliseconds(first)} | {milliseconds(warm)} | {peer}, {milliseconds(best)}"
    print(f"| {label(row, task)} | {cells} | **{best / first:.1f}x** |", flush=True)
    return best / first, first - warm


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # installing a package writes its bytecode
    print("| Data | Shape | Index | Index, warm | Fastest peer | Lead |\n|---|---|--:|--:|--:|--:|")
    results = []
    for row in ROWS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                results.append(time_row(row, Path(folder)))
            except (FileNotFoundError, ImportError) as error:
                print(f"Skipped {row.name}: {error}", file=sys.stderr)
    leads, extras = zip(*results, strict=True)
    least, most = milliseconds(min(extras)), milliseconds(max(extras))
    print(f"\nGeometric mean {geometric_mean(leads):.1f}x, least {min(leads):.1f}x.")
    print(f"A first call takes {least} to {most} ms more than a warm one.")


if __name__ == "__main__":
    main()

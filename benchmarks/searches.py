"""Times one section of `workloads` in this process, checks the answers, and prints Markdown."""

import sys
from operator import itemgetter
from statistics import geometric_mean
from typing import Any

import numpy as np

import gknn
from benchmarks import peers
from benchmarks.timing import best_time, milliseconds
from benchmarks.workloads import SECTIONS, Row, Section

CHECKED = 200  # queries, spread over each task, on which answers are compared
OURS = {"Index": peers.index, "estimator": peers.estimator}


def time_of(contender: peers.Contender, batch: int | None = None) -> tuple[float, Any]:
    """Time build and search or, given a `batch`, one search of so many on a built index."""
    build, Q = contender
    if not batch:
        return best_time(lambda: build()(Q))
    search = build()
    for _ in range(2):  # in the first round, gknn may still be building for a long run of calls
        seconds, answers = best_time(
            lambda: [search(Q[i : i + batch]) for i in range(0, 40, batch)]
        )
    return seconds * batch / 40, np.vstack(answers)


def count_wrong(task: peers.Task, answers: dict[str, Any]) -> dict[str, int]:
    """Count, for each library, the rows that it should not have given or, in a radius, missed.

    The judge is the reference. A tie with the k-th neighbour is not wrong.
    """
    Q, m = task.X if task.Q is None else task.Q, len(answers["Index"])
    picks = np.unique(np.linspace(0, m - 1, min(CHECKED, int(3e9 / task.X.size) + 8), dtype=int))
    judge = gknn.Index(task.X, task.metric, backend="numpy", algorithm="reference")
    wrong = dict.fromkeys(answers, 0)
    if task.radius is not None:
        for q, truth in zip(picks, judge.within(Q[picks], task.radius)[1], strict=True):
            for name, answer in answers.items():
                wrong[name] += len(set(truth) ^ set(answer[q]))
        return wrong
    distances, rows = judge.search(Q[picks], task.k + (task.Q is None))
    for q, bar, truth in zip(picks, distances[:, -1], rows, strict=True):
        for name, answer in answers.items():
            if len(others := np.setdiff1d(answer[q], truth)):
                found = gknn.Index(task.X[others], task.metric, algorithm="reference")
                beyond = found.search(Q[q : q + 1], len(others))[0] > bar
                wrong[name] += len(others) if name in OURS else int(beyond.sum())
    return wrong


def load(row: Row) -> peers.Task:
    X, Q = row.load()
    return peers.Task(X, None if row.itself else Q, **row.options)


def n_queries(row: Row, task: peers.Task) -> int:
    return row.batch or len(task.X if task.Q is None else task.Q)


def label(row: Row, task: peers.Task) -> str:
    m = n_queries(row, task)
    notes = [
        f"{value}" if key == "metric" else f"{key} = {value}" for key, value in row.options.items()
    ]
    name = ", ".join([row.name, *notes, *["self"] * row.itself])
    return f"{name} | {len(task.X):,} × {m:,} × {task.X.shape[1]:,}, {task.X.dtype}"  # noqa: RUF001


def time_row(row: Row, section: Section, names: list[str]) -> tuple[str, float]:
    task = load(row)
    timed = {name: time_of(make(task), row.batch) for name, make in OURS.items()}
    for name in row.peers or section.peers:
        tried = peers.settings(name, task, n_queries(row, task))
        timed[name] = min((time_of(make(task), row.batch) for make in tried), key=itemgetter(0))
    wrong = count_wrong(task, {name: answer for name, (_, answer) in timed.items()})
    if any(wrong[name] for name in OURS):
        raise AssertionError(f"gknn is wrong on {row.name}")
    ratio = min(timed[name][0] for name in timed if name not in OURS) / timed["Index"][0]
    cells = [
        milliseconds(timed[name][0]) + (f" ({wrong[name]})" if wrong[name] else "")
        if name in timed
        else ""
        for name in names
    ]
    return f"| {label(row, task)} | {' | '.join(cells)} | **{ratio:.1f}x** |", ratio


def main(name: str, *only: str) -> None:
    section, ratios = SECTIONS[name], []
    rivals = [peer for row in section.rows for peer in row.peers or section.peers]
    names = [*OURS, *dict.fromkeys(rivals)]
    print(f"| Data | Shape | {' | '.join(names)} | Lead |\n|---|---|{'--:|' * (len(names) + 1)}")
    for i, row in enumerate(section.rows):
        if not only or str(i) in only:
            try:
                line, ratio = time_row(row, section, names)
            except (FileNotFoundError, ImportError) as error:
                print(f"Skipped {row.name}: {error}", file=sys.stderr)
                continue
            print(line, flush=True)
            ratios.append(ratio)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")


if __name__ == "__main__":
    main(*sys.argv[1:])

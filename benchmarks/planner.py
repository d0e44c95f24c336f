"""Times every screen on some workloads, to see how near the best the planner's choice is."""

import sys
from time import perf_counter

import gknn
from benchmarks import peers
from benchmarks.searches import label, load, n_queries, time_of
from benchmarks.timing import milliseconds
from benchmarks.workloads import SECTIONS

SCREENS = ("auto", "tree", "bits", "int8", "float32", "matmul", "direct")


def main(*names: str) -> None:
    count, misses = 0, []
    for name in names or ["drawn"]:
        for row in SECTIONS[name].rows:
            try:
                task = load(row)
            except (FileNotFoundError, ImportError):
                continue
            Q, times = task.X if task.Q is None else task.Q, {}
            for screen in SCREENS:
                try:
                    index = gknn.Index(task.X, task.metric, backend="numpy", algorithm=screen)
                except ValueError:
                    continue
                index.search(task.X[:2], task.k)  # builds
                # A sample of the queries shows which screens are not worth timing in full.
                began = perf_counter()
                index.search(Q[:64], task.k)
                guess = (perf_counter() - began) * n_queries(row, task) / 64
                if screen == "auto" or guess < 4 * times["auto"] + 0.01:
                    times[screen] = time_of(peers.index(task, screen), row.batch)[0]
            count, best = count + 1, min(times, key=times.__getitem__)
            if times["auto"] > 1.25 * times[best]:
                auto, least = milliseconds(times["auto"]), milliseconds(times[best])
                planned = gknn.Index(task.X, task.metric).plan(n_queries(row, task), task.k).screen
                misses.append(f"| {label(row, task)} | {planned}, {auto} | {best}, {least} |")
    print(
        f"The planner is within 25 % of the best screen on {count - len(misses)} of {count} rows."
    )
    if misses:
        print("\n| Data | Shape | Planned | Best |\n|---|---|--:|--:|", *misses, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

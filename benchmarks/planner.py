"""Times every screen on each workload, to see how near the best the planner's choice is."""

import sys
from time import perf_counter

import gknn
from benchmarks import peers
from benchmarks.searches import best_time, label, load, milliseconds
from benchmarks.workloads import SECTIONS

SCREENS = ("tree", "int8", "matmul")


def main(*names: str) -> None:
    count, misses = 0, []
    for name in names or [name for name, section in SECTIONS.items() if not section.avx2]:
        for row in SECTIONS[name].rows:
            try:
                task = load(row)
            except (FileNotFoundError, ImportError):
                continue
            Q, times = task.X if task.Q is None else task.Q, {}
            for screen in (*SCREENS, "auto"):
                try:
                    index = gknn.Index(task.X, task.metric, backend="numpy", algorithm=screen)
                except ValueError:
                    continue
                index.search(task.X[:20], task.k)  # compiles and builds
                # A sample of the queries shows which screens are not worth timing in full.
                began = perf_counter()
                index.search(Q[:200], task.k)
                guess = (perf_counter() - began) * (row.batch or len(Q)) / 200
                if screen == "auto" or guess < 8 * min(times.values(), default=1):
                    times[screen] = best_time(peers.index(task, screen), row.batch, 0.6)[0]
            count, best = count + 1, min(times, key=times.__getitem__)
            if times["auto"] > 1.25 * times[best]:
                auto, least = milliseconds(times["auto"]), milliseconds(times[best])
                misses.append(f"| {label(row, task)} | {auto} | {best}, {least} |")
    print(
        f"The planner is within 25 % of the best screen on {count - len(misses)} of {count} rows."
    )
    if misses:
        print("\n| Data | Shape | Planned | Best |\n|---|---|--:|--:|", *misses, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

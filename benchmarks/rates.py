"""Refits the planner's rates: times each screen on random jobs, and solves for each step's seconds.

Run as `python -m benchmarks.rates`. With `--write`, the results replace those in the package.
"""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from time import perf_counter

import numpy as np
from scipy.optimize import nnls

from benchmarks import datasets
from gknn import planner
from gknn.backends import Budget
from gknn.core.metrics import METRICS
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.planner import rates
from gknn.screens.base import Job
from gknn.threads import thread_count

N_JOBS, MOST_SECONDS = 150, 0.06
DTYPES = "float32", "float32", "float64", "uint8"
PULL = 0.15  # toward the rates as they were, so that a step that seldom counts keeps a sane one


def jobs(kind: str) -> Iterator[tuple[Job, Points]]:
    random, budget = Random(0), Budget(host_threads=thread_count(None))
    for _ in range(N_JOBS):
        widths = random.choice([(2, 16), (8, 1000), (8, 1000)])
        ranges = (300, 200_000), (1, 5000), widths, (1, 60)
        n, m, d, k = (round(low * (high / low) ** random.random()) for low, high in ranges)
        X, Q = datasets.generated(kind, min(n, 10**7 // d), m, d, random.choice(DTYPES))
        metric = METRICS[random.choice(["euclidean", "euclidean", "cosine"])]
        yield Job(Points(X, metric), m, k, False, budget), Points(Q, metric)


def least_time(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.03:
        began = perf_counter()
        work()
        times.append(perf_counter() - began)
    return min(times)


def timings(screen: type) -> Iterator[tuple[dict[str, float], float]]:
    """Yield the steps of some builds and searches, and the seconds that each took."""
    for job, queries in jobs("binary" if screen.name == "bits" else "normal"):
        if not screen.serves(job):
            continue
        (build, query), m = screen.work(job), job.n_queries
        search = {step: count * m for step, count in query.items()}
        if not {*build, *search} <= {*rates.MEASURED}:
            return
        if planner.seconds_for(build) + planner.seconds_for(search) < MOST_SECONDS:
            make = partial(screen, job.points, job.budget)
            todo = queries, np.full(m, np.inf), Neighbors.empty(m, job.k, np), job.budget
            yield search, least_time(partial(make().search, *todo))
            if build:
                yield build, least_time(make)


def fit(timed: list[tuple[dict[str, float], float]]) -> tuple[dict[str, float], str]:
    """Solve for the seconds of each step in `timed`, and say how well those foretell it."""
    names = [step for step in rates.RATES if any(step in steps for steps, _ in timed)]
    old = np.array([rates.RATES[step] for step in names])
    rows = [[steps.get(step, 0.0) / seconds for step in names] * old for steps, seconds in timed]
    equations = np.vstack([rows, PULL * np.eye(len(old))])
    factors, _ = nnls(equations, np.r_[np.ones(len(rows)), np.full(len(old), PULL)])
    share = np.mean(np.abs(np.log(rows @ factors)) < np.log(1.5))
    fitted = dict(zip(names, old * np.maximum(factors, 0.1), strict=True))
    return fitted, f"{share:.0%} of {len(rows)} timings are foretold within 1.5x."


def main() -> None:
    # One screen at a time, as a BLAS's threads would slow the next.
    fitted, summary = fit([timing for screen in planner.SCREENS for timing in timings(screen)])
    print(summary)
    text = (path := Path(rates.__file__)).read_text()
    for step, seconds in fitted.items():
        print(f"{step:24} {rates.RATES[step]:8.2g} {seconds:8.2g}")
        text = re.sub(f'"{step}": .*,', f'"{step}": {seconds:.1e},'.replace("e-0", "e-"), text)
    if "--write" in sys.argv:
        path.write_text(text)


if __name__ == "__main__":
    main()

"""Refits the planner's rates for a GPU, by timing whole searches of host arrays."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import gknn
from benchmarks import rates
from benchmarks.gpu.shapes import Shape, load
from benchmarks.gpu.timings import header, line, median_time
from gknn.backends import Budget
from gknn.core.metrics import METRICS
from gknn.core.points import Points
from gknn.planner.devices import gpu_work
from gknn.planner.rates import RATES
from gknn.screens.base import Job

START = """
import time, gknn
gknn.Index([[0.0]], backend="numpy")
began = time.perf_counter()
gknn.Index([[0.0]], backend="cupy").search([[0.0]], 1)
print(time.perf_counter() - began)
"""


def timings(shape: Shape) -> Iterator[tuple[dict[str, float], float]]:
    """Yield the steps of a build and of a search, and the seconds that each took."""
    (X, Q), k = load(shape), shape.k
    build, query = gpu_work(Job(Points(X, METRICS[shape.metric]), len(Q), k, False, Budget()))
    make = partial(gknn.Index, X, shape.metric, backend="cupy")
    search_seconds, _ = median_time(partial(make().search, Q, k))
    yield {step: count * len(Q) for step, count in query.items()}, search_seconds
    both_seconds, _ = median_time(lambda: make().search(Q, k))
    yield build, max(both_seconds - search_seconds, 0.05 * both_seconds)


def refit(shapes: list[Shape]) -> Iterator[str]:
    """Yield a table of the rates as they are, and as gknn/planner/rates.py should have them."""
    cases = [shape._replace(metric=name) for shape in shapes for name in ("euclidean", "manhattan")]
    fitted, summary = rates.fit([timing for case in cases for timing in timings(case)])
    fitted["GPU start"] = float(subprocess.check_output([sys.executable, "-c", START]))
    yield f"{summary}\n\n{header('Step', 'Seconds now', 'Refitted')}"
    for step, seconds in fitted.items():
        yield line(step, f"{RATES[step]:.2g}", f"{seconds:.2g}")

"""The one way in which benchmarks time a call."""

import time
from collections.abc import Callable
from typing import Any


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the least time of as many runs as fit in a second, and the result.

    There are two runs at least, unless the first takes over 4 s.
    """
    times: list[float] = []
    while not times or sum(times) < 1 or (len(times) < 2 and times[0] < 4):
        result, began = None, time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    time.sleep(0.15)  # for its threads to stop spinning
    return min(times), result


def milliseconds(seconds: float) -> str:
    decimals = sum(seconds < bound for bound in (2e-2, 2e-3, 2e-4, 2e-5))
    return f"{seconds * 1e3:,.{decimals}f}"

"""Settles where a search runs, and the threads and memory that it may use there."""

from typing import Any

from gknn import backends
from gknn.backends import Array, Backend, Budget, device, on_host
from gknn.core.metrics import Metric
from gknn.index.block import Route
from gknn.index.contents import Contents
from gknn.index.segment import Segment
from gknn.planner.devices import gpu_is_sooner
from gknn.screens.base import Job
from gknn.threads import thread_count

USUAL_IN_RADIUS = 32  # neighbours


def budget_for(params: dict[str, Any], backend: Backend, metric: Metric) -> Budget:
    """Return what one call may use, under an index's `params`."""
    n_jobs = params["n_jobs"]
    if n_jobs is None and metric.function:  # it need not be safe to call from threads
        n_jobs = 1
    return Budget(backend, thread_count(n_jobs), params["memory_limit"])


def plan(contents: Contents, n_queries: int, k: int, budget: Budget) -> tuple[Job, Route]:
    """Plan a search of one of the largest blocks, which stands for them all."""
    block = next(max(contents.segments, key=len).blocks(budget))
    points = block.points
    job = Job(points, n_queries, k, points.extreme, budget, len(points) / len(contents))
    return job._replace(n_earlier=block.history.n_earlier(n_queries)), block.plan(job)


def place(
    contents: Contents, params: dict[str, Any], queries: Array, n_queries: int, k: int | None
) -> Contents:
    """Return host `contents`, or their copy on a GPU if the queries are there or it is sooner."""
    if on_host(queries):
        budget = budget_for(params, contents.backend, contents.metric)
        job, route = plan(contents, n_queries, min(k or USUAL_IN_RADIUS, len(contents)), budget)
        is_built = route.screen in route.block.screens
        seconds = route.build_seconds * (not is_built) + job.n_in_all * route.seconds
        copy = contents.on_gpu
        has_rows = copy is not None and not any(segment.streams for segment in copy.segments)
        if not (gpu_is_sooner(job, seconds, has_rows) and device.is_usable()):
            return contents
    if contents.on_gpu is None:
        with (backend := backends.select("cupy", queries)).active():
            budget = budget_for(params, backend, contents.metric)
            segments = [Segment(s.rows, s.metric, s.algorithm, budget) for s in contents.segments]
        contents.on_gpu = Contents(segments)
    return contents.on_gpu

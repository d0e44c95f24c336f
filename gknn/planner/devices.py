"""Weighs the GPU against the CPU, for rows that are on the host. It does not import CuPy."""

from gknn.backends import device
from gknn.planner import seconds_for
from gknn.screens.base import Job, Work
from gknn.screens.cuda.direct import GpuDirect
from gknn.screens.cuda.fused import Fused
from gknn.screens.cuda.lists import is_within_limits

DOUBT = 2.0  # a card may be so many times slower than its rates say


def gpu_work(job: Job) -> Work:
    """Estimate the steps that `job` takes on a GPU that has been started, with the copies."""
    build, query = (Fused if job.points.metric.is_dot_product else GpuDirect).work(job)
    (n, d), itemsize = job.points.values.shape, job.points.values.itemsize
    return Work(
        build | {"GPU byte": n * d * itemsize, "GPU call": 4},
        query | {"GPU byte": d * itemsize + 16 * job.k, "GPU call": 1 / job.n_queries},
    )


def gpu_is_sooner(job: Job, cpu_seconds: float, has_rows: bool) -> bool:
    """Tell whether a GPU would do `job` in less than `cpu_seconds`; it may have the rows already.

    `job` may be for one block of the rows, and then so is that time.
    """
    if not is_within_limits(job):
        return False
    build, query = map(seconds_for, gpu_work(job))
    start = 0.0 if device.is_started() else seconds_for({"GPU start": job.share})
    return start + DOUBT * (build * (not has_rows) + job.n_in_all * query) < cpu_seconds

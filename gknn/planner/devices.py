"""Weighs the GPU against the CPU, for rows that are on the host. It does not import CuPy."""

from gknn.backends import device
from gknn.planner import seconds_for
from gknn.screens.base import Job
from gknn.screens.cuda.direct import GpuDirect
from gknn.screens.cuda.fused import Fused
from gknn.screens.cuda.lists import is_within_limits

DOUBT = 2.0  # the GPU must look so many times sooner, since its rates suit some cards only


def gpu_is_sooner(job: Job, cpu_seconds: float, has_rows: bool) -> bool:
    """Tell whether a GPU would do `job` in less than `cpu_seconds`; it may have the rows already.

    `job` may be for one block of the rows, and then so is that time.
    """
    if not is_within_limits(job):
        return False
    build, query = (Fused if job.points.metric.is_dot_product else GpuDirect).work(job)
    (n, d), itemsize = job.points.values.shape, job.points.values.itemsize
    once = {} if has_rows else build | {"GPU byte": n * d * itemsize, "GPU call": 4}
    once["GPU start"] = 0 if device.is_started() else job.share
    query = query | {"GPU byte": d * itemsize + 16 * job.k, "GPU call": 1 / job.n_queries}
    return DOUBT * (seconds_for(once) + job.n_in_all * seconds_for(query)) < cpu_seconds

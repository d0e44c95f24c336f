"""The cores and memory that this process may use: the machine's, or its container's if less."""

import os
from contextlib import suppress
from functools import cache
from math import ceil, inf
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ceil(min(cores or 1, _container_cores()))


def usable_memory() -> int:
    """Return a number of bytes."""
    if not hasattr(os, "sysconf"):
        return 8 << 30
    return int(min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), _container_memory()))


@cache
def _container_cores() -> float:
    limit = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return limit[0] / limit[1] if limit and limit[0] > 0 else inf


@cache
def _container_memory() -> float:
    return min(_numbers("memory.max") + _numbers("memory/memory.limit_in_bytes"), default=inf)


def _numbers(*names: str) -> list[int]:
    """Read files of either version of Linux's control groups, where "max" means no limit."""
    with suppress(OSError, ValueError):
        return [int(word) for name in names for word in (CGROUP / name).read_text().split()]
    return []

"""Which worker a task runs on, and how many threads it has there."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import dask
from dask.delayed import Delayed
from distributed import Client, default_client, futures_of, get_worker, stealing

from gknn.threads import granted_threads

SEARCH = "gknn-search"  # the name of the tasks that must stay with their shard

_turns: dict[str | None, threading.Lock] = {}


@contextmanager
def whole_worker() -> Iterator[None]:
    """Let one task at a time compute, with all of its worker's threads.

    So one shard can keep a worker busy, and many neither crowd its cores nor overfill its GPU.
    """
    try:
        worker = get_worker()
        address, threads = worker.address, worker.state.nthreads
    except ValueError:  # a local scheduler
        address, threads = None, None
    with _turns.setdefault(address, threading.Lock()):
        token = granted_threads.set(threads)
        try:
            yield
        finally:
            granted_threads.reset(token)


def current_client() -> Client | None:
    """Return the client of the cluster in use, or None under a local scheduler."""
    try:
        return default_client()
    except ValueError:
        return None


def start(tasks: list[Delayed]) -> list[Delayed]:
    """Begin computing `tasks`, and keep their results. Optimising would lose what `on` says."""
    return list(dask.persist(*tasks, optimize_graph=False))


def on(worker: str | None) -> AbstractContextManager:
    """Have the tasks made in this context run on `worker`, for as long as it lives."""
    return dask.annotate(workers=[worker], allow_other_workers=True) if worker else nullcontext()


def homes(started: list[Delayed]) -> list[str | None]:
    """Return a worker that holds each result, if any does."""
    if (client := current_client()) is None:
        return [None] * len(started)
    holders = client.who_has(futures_of(started))
    return [min(holders.get(task.key) or [None]) for task in started]


def spread(started: list[Delayed], sizes: list[int]) -> list[str | None]:
    """Choose a worker for each block: the one that holds it, unless that has its quota already."""
    chosen, client = homes(started), current_client()
    if client is None or not (threads := client.nthreads()):
        return chosen
    client.run_on_scheduler(_forbid_stealing)
    quota = {worker: sum(sizes) * n / sum(threads.values()) for worker, n in threads.items()}
    for i in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        home = chosen[i]
        if home is None or quota.get(home, 0) < 0.75 * sizes[i]:
            home = chosen[i] = max(quota, key=quota.__getitem__)
        quota[home] -= sizes[i]
    return chosen


def _forbid_stealing() -> None:
    # An idle worker may take over any task that is allowed to run elsewhere, and would copy the
    # shard to do so. Dask's own list of exempt names is the only way to stop that alone.
    # It is not a documented name, so a test fails if it changes.
    exempt: set[str] = getattr(stealing, "fast_tasks", set())
    exempt.add(SEARCH)

"""Splits work into slices and runs them on threads.

A call takes helpers that are idle and starts any more that it needs, so it never queues behind
another. Helpers end after a moment without work.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from numbers import Integral
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from gknn.limits import usable_cores

T = TypeVar("T")
LEAST_SECONDS = 1e-4  # of work, that repay waking a helper
IDLE_SECONDS = 0.5

# The threads that a scheduler, such as Dask's, has granted to the calling task.
granted_threads: ContextVar[int | None] = ContextVar("granted_threads", default=None)

_idle: list[SimpleQueue] = []  # the inboxes of helpers that are waiting
_locks: WeakKeyDictionary[Any, AbstractContextManager] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # other threads do not come along
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_locks.clear)


def lock_of(shared: Any) -> AbstractContextManager:
    """Return the lock with which threads take turns to change `shared`."""
    return _locks.setdefault(shared, threading.RLock())


def thread_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads: None and -1 mean every usable core, -2 one less."""
    if n_jobs is not None and (not isinstance(n_jobs, (int, Integral)) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    granted = granted_threads.get()
    if n_jobs is not None and n_jobs > 0:
        return int(min(n_jobs, granted or n_jobs))
    told = os.environ.get("OMP_NUM_THREADS", "")  # as joblib tells its workers
    usable = min(usable_cores(), int(told)) if told.isdigit() else usable_cores()
    return granted or max(1, usable + 1 + (n_jobs or -1))


def slices(n: int, most: float, multiple: int = 1) -> list[slice]:
    """Cut `range(n)` into even slices of about `most` items, each a `multiple` but the last."""
    if 0 < n <= most:
        return [slice(0, n)]
    count = max(1, -(-n // max(1, int(min(most, n)))))
    size = max(1, -(-n // (count * multiple))) * multiple
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def thread_slices(n: int, most: float, threads: int, multiple: int = 1) -> list[slice]:
    """Cut as `slices` does, into a number of slices that keeps all `threads` busy alike."""
    count = -(-n // (max(1, int(most)) * threads)) * threads
    return slices(n, -(-n // count), multiple if most >= 2 * multiple else 1)


def worth_threads(seconds: float, threads: int) -> int:
    """Return how many of `threads` to start for so much work."""
    return max(1, min(threads, int(seconds / LEAST_SECONDS)))


def run(task: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    """Return `[task(item) for item in items]`, computed on up to `threads` threads.

    The calling thread is one of them, so Ctrl-C takes effect when its current item ends.
    """
    if threads <= 1 or len(items) <= 1 or sys.is_finalizing():  # when helpers are frozen
        return list(map(task, items))
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while True:
                try:
                    i = waiting.pop()
                except IndexError:
                    return
                results[i] = task(items[i])
        except BaseException as error:
            errors.append(error)
        finally:
            waiting.clear()

    done: SimpleQueue = SimpleQueue()
    for _ in items[1:threads]:
        _helper().put((work, done))
    work()
    for _ in items[1:threads]:
        done.get()
    if errors:
        raise errors[0]
    return results


def _helper() -> SimpleQueue:
    """Return the inbox of a thread that has nothing else to do."""
    with suppress(IndexError):
        return _idle.pop()
    inbox: SimpleQueue = SimpleQueue()
    threading.Thread(target=_help, args=[inbox], name="gknn", daemon=True).start()
    return inbox


def _help(inbox: SimpleQueue) -> None:
    while True:
        try:
            work, done = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # a caller has just taken this helper
                return _idle.remove(inbox)
            continue
        work()
        del work  # and with it, the caller's arrays
        _idle.append(inbox)
        done.put(None)

"""Lets threads share an index or an estimator: a reader sees it before a change, or after.

A writer makes new values rather than editing those that a reader may hold, and then replaces the
attributes in one step. A reader works on a snapshot, and so never waits.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

_locks: WeakKeyDictionary[Any, AbstractContextManager] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # the threads that hold them do not come along
    os.register_at_fork(after_in_child=_locks.clear)


def snapshot(shared: T) -> T:
    """Return an object with the attributes that `shared` has now."""
    copy = object.__new__(type(shared))
    copy.__dict__ = shared.__dict__.copy()
    return copy


def reads(method: Method) -> Method:
    """Run `method` on a snapshot."""

    @wraps(method)
    def on_snapshot(self: Any, *arguments: Any, **options: Any) -> Any:
        return method(snapshot(self), *arguments, **options)

    return cast(Method, on_snapshot)


def lock_of(shared: Any) -> AbstractContextManager:
    """Return the lock with which the writers of `shared` take turns."""
    return _locks.setdefault(shared, threading.RLock())

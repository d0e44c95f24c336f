"""Lets threads share an index or an estimator: a reader sees it before a change, or after.

A writer makes new values rather than editing those that a reader may hold, and then replaces the
attributes in one step. A reader works on a snapshot, and so never waits.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gknn.threads import lock_of as lock_of

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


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

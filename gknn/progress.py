"""Lets a caller follow the searches that it starts, however deep they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Call `watcher(screen, n_queries)` in this thread each time a screen answers some queries.

    Where the rows are searched in blocks, each block counts for its share of a query.
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(screen: str, n_queries: float) -> None:
    """Tell the watcher, if there is one, that `screen` has answered `n_queries` more."""
    if watcher := _watcher.get():
        watcher(screen, n_queries)

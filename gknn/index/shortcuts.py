"""Remembers how small calls were answered, so that more like them skip the checks and the plan."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gknn import progress
from gknn.backends import Array
from gknn.core.checks import ORDINARY
from gknn.core.topk import Neighbors
from gknn.index.block import Block, History, Route
from gknn.screens.base import Job

FEW_QUERIES, QUICK_SECONDS = 32, 2e-4  # past these, threads gain more than a shortcut does
MOST_SHORTCUTS = 8


class Remembered(NamedTuple):
    """A screen's shortcut for one shape of queries and one k."""

    shortcut: Callable[[Array], Neighbors | None]
    screen: str
    history: History
    until: int  # so many earlier queries call for a new plan


class Shortcuts:
    """Those of an index whose rows are one block."""

    def __init__(self) -> None:
        self.by_call: dict[tuple, Remembered] = {}

    def offer(self, block: Block, route: Route, job: Job, Q: Array) -> None:
        """Remember the call that has just taken `route`, if it is a small and plain one."""
        if not block.history.n_calls or route.block is not block or type(Q) is not np.ndarray:
            return
        (m, width), k, metric = Q.shape, job.k, block.points.metric
        fitting = job.budget.fitting(128 * (k + width + 16)) / MOST_SHORTCUTS
        is_quick = m == 1 or m * route.seconds < QUICK_SECONDS
        is_plain = not (metric.embed or job.extreme or metric.is_extreme(ORDINARY))
        if not (m <= min(FEW_QUERIES, fitting) and is_quick and is_plain):
            return
        screen = block.screens.get(route.screen)
        if screen and (shortcut := screen.shortcut(m, k, job.budget)):
            if len(self.by_call) >= MOST_SHORTCUTS:
                self.by_call.clear()
            until = 1 << block.history.n_earlier(m).bit_length()
            remembered = Remembered(shortcut, route.screen.name, block.history, until)
            self.by_call[Q.shape, Q.dtype, k] = remembered

    def answer(self, Q: np.ndarray, k: int) -> Neighbors | None:
        """Answer unchecked queries as the last like them were, if there is a shortcut for that."""
        key = Q.shape, Q.dtype, k
        remembered = self.by_call.pop(key, None)  # so that no other thread has it meanwhile
        if remembered is None:
            return None
        shortcut, screen, history, until = remembered
        if history.n_earlier(m := len(Q)) >= until:
            return None
        found = shortcut(Q)
        self.by_call[key] = remembered
        if found is not None:
            history.add(m)
            progress.report(screen, m)
        return found

"""Rows that are on the backend all at once, and the screens built over them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gknn import planner, progress
from gknn.backends import Array
from gknn.core import duplicates
from gknn.core.checks import ORDINARY
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.planner import Choice
from gknn.screens.base import Job, Resources, Screen
from gknn.threads import slices

FEW_QUERIES, QUICK_SECONDS = 32, 2e-4  # past these, threads gain more than a shortcut does
MOST_SHORTCUTS = 8


class Repeat(NamedTuple):
    """A screen's shortcut for one shape of queries and one k."""

    shortcut: Callable[[Array], Found | None]
    screen: str
    until: int  # so many earlier queries call for a new plan


class Block:
    """Builds each screen when it is first needed. Threads that race build it twice, harmlessly."""

    def __init__(self, points: Points, algorithm: str, numbers: Array | None = None) -> None:
        self.points, self.algorithm = points, algorithm
        self.numbers = numbers  # of these rows in the block that they were picked from
        self._screens: dict[type[Screen], Screen] = {}
        self._n_calls = self._n_served = 0
        self._n_handed_on: dict[type[Screen], int] = {}  # few in each batch may be many in all
        self._last_plan: tuple[tuple, Choice] | None = None
        self._shortcuts: dict[tuple, Repeat] = {}
        self._crowds: duplicates.Crowds | None = None
        self._thinned: tuple[int, Block] | None = None

    def plan(
        self, n_queries: int, k: int, delicate: bool, resources: Resources, share: float
    ) -> tuple["Block", Choice]:
        """Return the block to search, and how."""
        earlier = self._n_earlier(n_queries)
        key = n_queries.bit_length(), earlier.bit_length(), k, delicate
        if (last := self._last_plan) is not None and last[0] == key:
            return self, last[1]
        job = Job(self.points, n_queries, k, delicate, resources, share, earlier)
        if (block := self._without_crowds(job)) is not self:
            crowded = self._crowds is not None and self._crowds.common >= _many(k)
            job = job._replace(points=block.points, crowded=crowded)
        choice = planner.choose(job, self.algorithm, block._screens)
        if block is self:
            self._last_plan = key, choice
        return block, choice

    def note_served(self, n_queries: int) -> None:
        self._n_calls, self._n_served = self._n_calls + 1, self._n_served + n_queries

    def offer_shortcut(self, choice: Choice, Q: Array, k: int, resources: Resources) -> None:
        """Let `repeat` answer small calls like the one that `choice` has just served."""
        m, metric = len(Q), self.points.metric
        most_bytes = 1024 * m * (k + Q.shape[1] + 16)  # of a shortcut's scratch
        is_small = m <= FEW_QUERIES and MOST_SHORTCUTS * most_bytes <= resources.memory
        is_quick = m == 1 or m * choice.seconds < QUICK_SECONDS
        is_plain = not (metric.embed or self.points.delicate or metric.is_delicate(ORDINARY))
        if not (self._n_calls and is_small and is_quick and is_plain):
            return
        if shortcut := self._screens[choice.screen].shortcut(m, k, resources):
            if len(self._shortcuts) >= MOST_SHORTCUTS:
                self._shortcuts.clear()
            until = 1 << self._n_earlier(m).bit_length()
            self._shortcuts[Q.shape, Q.dtype, k] = Repeat(shortcut, choice.screen.name, until)

    def repeat(self, Q: np.ndarray, k: int) -> Found | None:
        """Answer unchecked queries as the last like them were, if there is a shortcut for that."""
        key = Q.shape, Q.dtype, k
        repeat = self._shortcuts.pop(key, None)  # so that no other thread has it meanwhile
        if repeat is None or self._n_earlier(m := len(Q)) >= repeat.until:
            return None
        found = repeat.shortcut(Q)
        self._shortcuts[key] = repeat
        if found is not None:
            self.note_served(m)
            progress.report(repeat.screen, m)
        return found

    def search(
        self,
        choice: Choice,
        queries: Points,
        limits: Array,
        found: Found,
        resources: Resources,
        share: float,
    ) -> None:
        """Fill `found` with one screen, and with more precise ones for the queries it hands on.

        In reports of progress, a query counts as `share` of one.
        """
        screen, k, xp = choice.screen, found.k, resources.backend.xp
        if screen not in self._screens:
            self._screens[screen] = screen(self.points, resources)
        rest = self._screens[screen].search(queries, limits, found, resources)
        if screen.compiled and queries.delicate:
            rest = xp.union1d(rest, self._misjudged(queries, found, resources.tile_bytes))
        if len(rest) < len(queries):
            progress.report(screen.name, (len(queries) - len(rest)) * share)
        if self.numbers is not None:
            found.rows[rest] = 0
            for batch in slices(len(queries), resources.tile_bytes / (8 * k)):
                found.rows[batch] = self.numbers[found.rows[batch]]
        if not len(rest):
            return
        earlier = self._n_handed_on.get(screen, 0)
        self._n_handed_on[screen] = earlier + len(rest)
        job = Job(self.points, len(rest), k, queries.delicate, resources, share, earlier)
        choice = planner.choose(job, self.algorithm, self._screens, after=screen)
        for batch in slices(len(rest), resources.memory / (64 * k)):
            some = rest[batch]
            again = Found.empty(len(some), k, xp)
            self.search(choice, queries[some], limits[some], again, resources, share)
            found.put(some, again)

    def _n_earlier(self, n_queries: int) -> int:
        return min(self._n_served, self._n_calls * n_queries)  # one batch is not many calls

    def _misjudged(self, queries: Points, found: Found, room: int) -> Array:
        """Return the queries with a distance whose squares vanished, in part, in a kernel."""
        wrong = np.zeros(len(queries), bool)
        for batch in slices(len(queries), room / (8 * found.k * queries.n_features)):
            distances, rows = found.pick(batch)
            owners, places = np.nonzero(distances < 2.0**-469)
            true = queries.distances(owners + batch.start, self.points, rows[owners, places])
            wrong[batch][owners[true > 0]] = True
        return np.flatnonzero(wrong)

    def _without_crowds(self, job: Job) -> "Block":
        """Return a block without the rows that have k earlier copies, if those are many."""
        if self._thinned is not None and job.k <= self._thinned[0]:
            return self._thinned[1]
        n, values, room = len(self.points), self.points.values, job.resources.tile_bytes
        if self.algorithm == "reference" or not job.is_dense_formula:
            return self
        if job.n_in_all < 64 or n * job.n_in_all < 1 << 22:
            return self
        if self._crowds is None:
            self._crowds = duplicates.crowd_sizes(values, room)
        # A crowd that holds few of the rows counts too, once enough queries will land in it.
        if max(self._crowds.common, self._crowds.mean * min(1, job.n_in_all / n)) < _many(job.k):
            return self
        xp = job.resources.backend.xp
        numbers = xp.flatnonzero(duplicates.earlier_copies(values, room) < job.k)
        self._thinned = thinned = job.k, Block(self.points[numbers], self.algorithm, numbers)
        return thinned[1]


def _many(k: int) -> int:
    """Return how many copies of a row make it worth keeping only `k`."""
    return 4 * k + 32

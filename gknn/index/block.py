"""Rows that are on the backend all at once, and the screens built over them."""

from time import perf_counter

from gknn import progress, screens
from gknn.backends import Array
from gknn.core import duplicates
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Job, Resources, Screen
from gknn.screens.cpu import startup


class Block:
    """Builds each screen when it is first needed. Threads that race build it twice, harmlessly."""

    def __init__(self, points: Points, algorithm: str, numbers: Array | None = None) -> None:
        self.points, self.algorithm = points, algorithm
        self.numbers = numbers  # of these rows in the block that they were picked from
        self._screens: dict[type[Screen], Screen] = {}
        self._n_served = 0
        self._crowd_size: float | None = None
        self._thinned: tuple[int, Block] | None = None

    def plan(
        self, n_queries: int, k: int, delicate: bool, resources: Resources, share: float
    ) -> tuple["Block", type[Screen], float]:
        """Return the block to search, the screen to use, and the seconds that a query will take."""
        # Past queries are the best guide to how many more will share the cost of building.
        job = Job(self.points, n_queries + self._n_served, k, delicate, resources, share)
        block = self._without_crowds(job)
        job = job._replace(points=block.points)
        screen = screens.choose(job, self.algorithm, set(block._screens))
        return block, screen, screen.cost(job).query

    def note_served(self, n_queries: int) -> None:
        self._n_served += n_queries

    def search(
        self,
        screen: type[Screen],
        queries: Points,
        k: int,
        limits: Array,
        resources: Resources,
        share: float,
    ) -> Found:
        """Search with `screen`, then with more precise ones for the queries that it hands on.

        In reports of progress, a query counts as `share` of one.
        """
        began = perf_counter()
        if screen not in self._screens:
            self._screens[screen] = screen(self.points, resources)
        found, rest = self._screens[screen].search(queries, k, limits, resources)
        if screen.compiled:
            startup.note_started(screen.__name__, self.points)
        else:
            startup.note_spent(perf_counter() - began)
        if len(rest) < len(queries):
            progress.report(screen.name, (len(queries) - len(rest)) * share)
        if self.numbers is not None:
            found = Found(found.distances, self.numbers[found.rows])
        if len(rest):
            job = Job(self.points, len(rest), k, queries.delicate, resources, share)
            screen = screens.choose(job, self.algorithm, set(self._screens), after=screen)
            found.put(rest, self.search(screen, queries[rest], k, limits[rest], resources, share))
        return found

    def _without_crowds(self, job: Job) -> "Block":
        """Return a block without the rows that have k earlier copies, if those are many."""
        if self._thinned is not None and job.k <= self._thinned[0]:
            return self._thinned[1]
        n, values, room = len(self.points), self.points.values, job.resources.tile_bytes
        if self.algorithm == "reference" or not job.is_dense_formula:
            return self
        if job.n_queries < 64 or n * job.n_queries < 1 << 22:
            return self
        if self._crowd_size is None:
            self._crowd_size = duplicates.crowd_size(values, room)
        if self._crowd_size < 4 * job.k + 32:
            return self
        xp = job.resources.backend.xp
        numbers = xp.flatnonzero(duplicates.earlier_copies(values, room) < job.k)
        self._thinned = thinned = job.k, Block(self.points[numbers], self.algorithm, numbers)
        return thinned[1]

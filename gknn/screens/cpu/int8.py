"""The int8 screen: byte arithmetic in registers, for dot-product metrics, Manhattan and Chebyshev.

The bound
---------
Rows belong to cells (`cells`). Subtract a cell's centre from a row x and a query q, and round each
to whole steps, giving x' and q'. The norms of the rounding errors, e_x and e_q, are measured, not
modelled. The distance D' between x' and q' comes from integer sums, which are exact. By the
triangle inequality, in any norm,

    D' - e_x - e_q  <=  D(q, x).

A row is dropped only if that bound exceeds the query's radius. So is a run of tiles whose shell
around the centre is farther from the query than the radius. (Manhattan and Chebyshev queries are
first clipped to the box that holds the rows, which moves them no farther from any row.)

All else is float64, on terms no larger than (|x'| + |q'| + e)², or the same unsquared, and sums
of at most 2^16 of them; so it errs by under 2^-36 of the sizes, or 2^-48 of their squares in D'².
Each error is raised by 2^-20 of its vector's size, which covers both: (r + pad)² >= r² + pad².
Dividing by a length as a product moves a row by 2^-52 of its own, which `SLIP` covers.

The radius
----------
The radius starts at the query's limit and shrinks to the k-th smallest *guess* at a distance.
Rounding errors nearly cancel in many dimensions, so a guess allows for only part of them, and
nothing rests on it: once the shortlist is measured, the answer stands only if the k-th distance
is within the radius that was used. Other queries go round again, allowing for all of the error
and with longer lists. Those that still overflow are handed on.
"""

from math import sqrt
from typing import Any

import numpy as np

from gknn.backends import Array
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.screens.cpu.isa import instruction_set
from gknn.screens.space import Space
from gknn.threads import run, slices

CHEBYSHEV, MANHATTAN, EUCLIDEAN = range(3)  # the norms
OTHER_NORMS = {formulas.MANHATTAN: MANHATTAN, formulas.CHEBYSHEV: CHEBYSHEV}
MOST_FEATURES = 60_000  # sums of products must fit in 32 bits
SLIP = 2.0**-48
NONE = np.zeros(0)


class Int8(Screen):
    """Keeps one byte for each value, beside the rows themselves."""

    name = "int8"
    compiled = True

    def __init__(self, points: Points, resources: Resources) -> None:
        from gknn.screens.cpu import cells, codes, exact, jit, tiles

        super().__init__(points, resources)
        metric = points.metric
        if metric.unit or metric.formula is formulas.INNER_PRODUCT:
            exact.learn_lengths(points, resources)
        self.space = space = Space(points)
        self.isa = instruction_set()
        self.shape = tiles.shape_of(self.isa, OTHER_NORMS.get(metric.formula, EUCLIDEAN))
        extras = (NONE if part is None else part for part in (space.divisors, space.lifts))
        self.source = cells.Source(jit.frozen(points.values), *extras)
        self.cells, self.codes = codes.encode_rows(self.shape, self.source, resources)

    @classmethod
    def serves(cls, job: Job) -> bool:
        if not (job.on_cpu and job.is_dense_formula) or job.delicate:
            return False
        metric = job.points.metric
        has_norm = metric.is_dot_product or metric.formula in OTHER_NORMS
        return has_norm and job.points.n_features <= MOST_FEATURES

    @classmethod
    def cost(cls, job: Job) -> Cost:
        n, d, threads = len(job.points), job.points.n_features, job.resources.threads
        speed = instruction_set().speed / (1 if job.points.metric.is_dot_product else 2)
        scan = n * (d + 8) / speed * max(1, 6 * threads / job.n_queries)
        finish = 1e-6 + job.k * (d * 6e-10 + 2.5e-7)
        return Cost(3e-4 + n * (4e-8 + d * 1e-9 / threads), (scan + finish) / threads)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return n_features + n_features // 8 + 96

    def search(
        self, queries: Points, k: int, limits: Array, resources: Resources
    ) -> tuple[Found, Array]:
        m, n, width = len(queries), len(self.points), self.space.width
        found = Found(np.empty((m, k)), np.empty((m, k), np.int64))
        limits, proven = limits.copy(), np.zeros(m, bool)
        homes = self._homes(queries, resources)
        waiting = np.argsort(homes, kind="stable")  # queries in one batch visit the same cells
        caution = 1.0 if self.shape.norm == CHEBYSHEV else min(1.0, 3 / sqrt(width))
        room = 640 + 6 * k

        def attempt(numbers: Array) -> None:
            some = queries[numbers]
            best, radii = self._attempt(some, homes[numbers], k, limits[numbers], caution, room)
            found.put(numbers, best)
            limits[numbers] = np.fmin(limits[numbers], best.distances[:, -1])
            proven[numbers] = self._reach(some, limits[numbers]) <= radii

        for _ in range(3):
            room = min(room, 2 * n + 128) | 8  # odd in cache lines, so that lists do not collide
            fitting = resources.memory / resources.threads / (20 * room + 16 * k + 32 * width)
            batches = self._batches(len(waiting), fitting, resources.threads)
            run(attempt, [waiting[batch] for batch in batches], resources.threads)
            waiting = waiting[~proven[waiting]]
            if not len(waiting) or (caution > 1 and room * 16 > n):
                break
            caution, room = 1.25, max(room, min(8 * room, n // 8, int(room * fitting)))
        return found, np.sort(waiting)

    def _batches(self, m: int, fitting: float, threads: int) -> list[slice]:
        """Cut `m` queries into batches that fit, end soon, and keep all threads busy alike."""
        seconds = len(self.points) * (self.space.width + 8) / self.isa.speed
        most = max(1.0, min(fitting, 384, 0.2 / seconds))
        if m * seconds < 2e-4 and m <= most:
            return slices(m, m)
        count = -(-m // (int(most) * threads)) * threads
        return slices(m, -(-m // count), self.shape.queries if most > 12 else 1)

    def _homes(self, queries: Points, resources: Resources) -> Array:
        """Return each query's own cell."""
        from gknn.screens.cpu.cells import SKETCH, locate

        homes = np.zeros(len(queries), np.int16)

        def find(some: slice) -> None:
            locate(self.cells, self.space.queries(queries[some]), np.empty(SKETCH), homes[some])

        needed = len(queries) if len(self.cells.centres) > 1 else 1  # one, to have it compiled
        run(find, slices(needed, resources.tile_bytes / 8 / self.space.width), resources.threads)
        return homes

    def _reach(self, queries: Points, distances: Array) -> Array:
        """Return radii, in the codes' norm, that hold all rows within the defined `distances`."""
        if self.shape.norm != EUCLIDEAN:
            return self.space.pad(distances)
        return self.space.reach(queries, distances) + SLIP * self.points.metric.unit

    def _attempt(
        self, queries: Points, homes: Array, k: int, limits: Array, caution: float, room: int
    ) -> tuple[Found, Any]:
        """Shortlist and measure. Return the best found, and the radii within which it is sure."""
        from gknn.screens.cpu import exact, scan

        m, metric, points = len(queries), self.points.metric, self.space.queries(queries)
        lists = scan.Shortlists.empty(self._reach(queries, limits), k, room)
        visitors = scan.Visitors.empty(self.shape, m, self.codes.words.shape[1])
        doubt = caution, 2 * (self.space.pad(0.0) + SLIP * metric.unit)
        scan.scan(self.shape, self.cells, self.codes, points, homes, k, doubt, visitors, lists)

        if self.space.lifts is not None:
            points = np.ascontiguousarray(queries.columns(slice(None)).T)
        best = Found(np.empty((m, k)), np.empty((m, k), np.int64))
        exact.rank(
            exact.compiled(metric.formula),
            self.source.values,
            self.points.lengths if metric.unit else NONE,
            points,
            queries.lengths if metric.unit else NONE,
            lists.rows,
            lists.counts,
            np.empty((2, queries.n_features)),
            *best,
        )
        return best, lists.radii

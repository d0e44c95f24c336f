"""The int8 screen: byte arithmetic in registers, for dot-product metrics, Manhattan and Chebyshev.

The bound
---------
Rows belong to `clusters`. Subtract a cluster's centre from a row x and a query q, and round each
to whole steps, giving x' and q'. The norms of the rounding errors, e_x and e_q, are measured, not
modelled. The distance D' between x' and q' comes from integer sums, which are exact. By the
triangle inequality, in any norm,

    D' - e_x - e_q  <=  D(q, x).

A row is dropped only if that bound exceeds the query's radius. So is a run of tiles whose shell
around the centre is farther from the query than the radius, and a cluster that lies behind a plane
that far away. (Manhattan and Chebyshev queries are first clipped to the box that holds the rows,
which moves them no farther from any row.)

For the Euclidean norm there is a second bound, which is the better when D exceeds |x| and |q|:

    |q|² + |x|² - 2 q'·x' - 2 (e_q |x'| + e_x |q|)  <=  D².

All else is float64, on terms no larger than (|x'| + |q'| + e)², or the same unsquared, and sums
of at most 2^15 of them; so it errs by under 2^-36 of the sizes, or 2^-48 of their squares in D'².
Each error is raised by 2^-20 of its vector's size, which covers both: (r + pad)² >= r² + pad².

The radius
----------
The radius starts at the query's limit and shrinks to the k-th smallest *guess* at a distance, or
further if the shortlist would overflow; a pilot sweep of a few tiles makes an early start on that.
Rounding errors nearly cancel in many dimensions, so a guess allows for only part of them. Nothing
rests on a guess: once the shortlist is measured, the answer stands only if the k-th distance is
within the last radius. Other queries go round again, allowing for all of the error and with longer
lists. Those that fail again are handed on.

Where rows lie near a subspace, it is their projections that are encoded (`axes`). A guess then
adds what was left out of the two, as if those parts were at right angles.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from gknn.backends import Array, Budget
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import NONE
from gknn.screens.cpu.int8 import axes, clusters, codes, ranking, scan
from gknn.screens.cpu.int8.scan import ScanSettings
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN, MANHATTAN, group_queries
from gknn.screens.cpu.native.isa import instruction_set
from gknn.screens.cpu.rows import Operands, Queries, Rows, learn_lengths, space_of
from gknn.screens.cpu.shortcut import Answer, Shortcut
from gknn.screens.cpu.top_k import TopK
from gknn.threads import run, thread_slices, worth_threads

OTHER_NORMS = {formulas.MANHATTAN: MANHATTAN, formulas.CHEBYSHEV: CHEBYSHEV}
MOST_FEATURES = 1 << 15  # sums of products must fit in 31 bits
ENTRY_VALUES = 5  # for a row on a shortlist, and as much again to spare


class Coordinates(NamedTuple):
    """Queries in the coordinates that were encoded."""

    points: Array
    own_clusters: Array  # each one's cluster
    tails: Array  # the squared length of what a projection left out
    slips: Array  # how much farther than they truly are these coordinates may put its rows

    @classmethod
    def of(cls, points: Array) -> "Coordinates":
        """Return `points` as they are, in the first cluster for now."""
        m = len(points)
        return cls(points, np.zeros(m, np.int16), np.zeros(m), np.zeros(m))


class Int8(Screen):
    """Keeps one byte for each value, beside the rows themselves."""

    name = "int8"
    compiled = True
    projects = False

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        self.space, self.rows = space_of(points, budget)
        self.isa = instruction_set()
        self.norm = OTHER_NORMS.get(points.metric.formula, EUCLIDEAN)
        source, self.axes, self.tails, self.stretch = self.rows, None, NONE, 1.0
        if self.projects and (found := axes.find_axes(self.space, budget.threads)):
            heads, tails, lengths = found.project(self.rows, budget.threads)
            if np.isfinite(lengths).all():
                source, self.axes, self.tails = Rows.of(heads), found, tails
                self.stretch = found.scale * (1 + found.slip)
        self.clusters, self.codes = codes.encode_rows(self.norm, source, budget)
        if self.axes is not None:
            self.tails = self.tails[self.codes.indices.ravel()]
        self.width = self.clusters.centres.shape[1]

    @classmethod
    def serves(cls, job: Job) -> bool:
        if not job.has_kernels:
            return False
        metric = job.points.metric
        has_norm = metric.is_dot_product or metric.formula in OTHER_NORMS
        return has_norm and job.points.n_features <= MOST_FEATURES

    @classmethod
    def work(cls, job: Job) -> Work:
        (n, d), m, threads = job.points.values.shape, job.n_queries, job.budget.threads
        pace = instruction_set().pace / (1 if job.points.metric.is_dot_product else 2)
        # With few features, most clusters are out of a query's reach.
        n_visited = min(n, 7000 * 1.55 ** min(d, 16) * max(1, n / 1e6))
        in_a_query = {
            "int8 query": 1,
            "int8 query value": d,
            "int8 product": n_visited * (d + 8) / pace * max(1, 6 * threads / m),
            "int8 neighbour": job.k,
            "int8 neighbour value": job.k * d,
        }
        query = {step: count / threads for step, count in in_a_query.items()}
        build = {"int8 build": 1, "int8 row": n, "int8 value": n * d / threads}
        return Work(build, query | {"int8 call": job.call_share})

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return n_features + n_features // 8 + 96

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        located = self._locate(queries, budget)
        waiting = located.own_clusters.argsort(kind="stable")  # so that a batch visits few clusters
        radii = self._reach(queries, located, limits)
        seconds = len(self.points) * (self.width + 8) * 5e-12 / self.isa.pace + found.k * 2e-7

        for attempt in range(3):
            m = len(waiting)
            if not (settings := self._settings(attempt, m, found.k, limits, budget)):
                break
            width = ENTRY_VALUES * settings.capacity + 6 * self.space.width
            fitting = budget.fitting_per_thread(width + len(self.clusters.nodes) / 4)
            most = min(fitting, 384, 0.2 / seconds)
            threads = worth_threads(m * seconds, budget.threads)
            batches = [waiting[batch] for batch in thread_slices(m, most, threads, group_queries())]
            run(partial(self._attempt, queries, located, settings, radii, found), batches, threads)
            limits = np.fmin(limits, found.distances[:, -1])
            needed = self._reach(queries, located, limits)
            waiting, radii = waiting[(needed > radii)[waiting]], needed
            if not len(waiting):
                return waiting
        return np.sort(waiting)

    def shortcut(self, m: int, k: int, budget: Budget) -> Shortcut | None:
        limits, indices = np.full(m, np.inf), np.arange(m)
        settings = self._settings(0, m, k, limits, budget)
        if self.axes is not None or self.space.lifts is not None or settings is None:
            return None

        def prepare(queries: Queries) -> Answer:
            formula = exact.formula_for(self.points, self.points)
            located = Coordinates.of(queries.values)
            attempt = self._prepare(located, Operands.of(formula, self.rows, queries), settings)
            as_rows, as_points = Rows.of(queries.values), Points(queries.values, self.points.metric)

            def answer(found: Neighbors) -> bool:
                if len(self.clusters.centres) > 1:
                    located.own_clusters[:] = clusters.locate(self.clusters, as_rows, slice(0, m))
                radii = attempt(limits, indices, found)
                return bool((self.space.reach(as_points, found.distances[:, -1]) <= radii).all())

            return answer

        return Shortcut(self.points, m, k, prepare)

    def _settings(
        self, attempt: int, m: int, k: int, limits: Array, budget: Budget
    ) -> ScanSettings | None:
        """Return bold settings at first, then cautious ones and long lists for `m` stragglers."""
        n = len(self.points)
        stride = max(24, int(n * self.width / (2e4 * k)))
        capacity = min((640 + 6 * k) * (1 if self.axes is None else 3), 2 * n + 128)
        if not attempt:
            is_limited = limits.max() < np.inf
            pilot_k = k if is_limited else ceil(k / stride + 3 * sqrt(k / stride) + 1)
            error_share = 1.0 if self.norm == CHEBYSHEV else min(1.0, 3 / sqrt(self.width))
            # With that bit set, lists do not start in the same cache sets.
            return ScanSettings(k, capacity | 8, stride, pilot_k, error_share, 1.05)
        if attempt > 1 and n <= 128 * capacity:
            return None
        # A few stragglers may measure many rows: that is quicker than building another screen.
        wanted = max(min(8**attempt * capacity, n // 8), min(2 * n + 128, 200_000 // m))
        longer = max(capacity, min(wanted, int(budget.fitting_per_thread(ENTRY_VALUES))))
        return ScanSettings(k, longer | 8, stride, k, 1.25, 2.0)

    def _locate(self, queries: Points, budget: Budget) -> Coordinates:
        m = len(queries)
        learn_lengths(queries, budget)
        located = Coordinates.of(np.empty((m, self.width)))
        as_rows = Rows.of(located.points)

        def place(some: slice) -> None:
            points = self.space.queries(queries[some])
            if self.axes is not None:
                points, located.tails[some], lengths = self.axes.project(Rows.of(points), 1)
                located.slips[some] = 2 * self.axes.slip * lengths + axes.UNDERFLOW
            located.points[some] = points
            located.own_clusters[some] = clusters.locate(self.clusters, as_rows, some)

        threads = worth_threads(m * self.space.width * 1e-9, budget.threads)
        run(place, budget.tiles(m, self.space.width), threads)
        return located

    def _reach(self, queries: Points, located: Coordinates, distances: Array) -> Array:
        """Return radii, among the codes, that hold all rows within the defined `distances`."""
        radii = self.space.reach(queries, distances)
        return radii if self.axes is None else radii * self.stretch + located.slips

    def _attempt(
        self,
        queries: Points,
        located: Coordinates,
        settings: ScanSettings,
        radii: Array,
        found: Neighbors,
        indices: Array,
    ) -> None:
        """Answer the queries `indices`, and shrink their `radii` to within where that is sure."""
        some = Coordinates(*(array.take(indices, axis=0) for array in located))
        if self.axes is None and self.space.lifts is None:  # they are measured where they lie
            lengths = queries.lengths[indices] if queries.metric.unit else NONE
            measured = Queries(some.points, lengths)
        else:
            measured = Queries.of(queries[indices])
        operands = Operands.of(exact.formula_for(self.points, queries), self.rows, measured)
        radii[indices] = self._prepare(some, operands, settings)(radii[indices], indices, found)

    def _prepare(
        self, located: Coordinates, operands: Operands, settings: ScanSettings
    ) -> Callable[[Array, Array, Neighbors], Array]:
        """Return `attempt(radii, indices, found)`, which gives the radii that it is sure of."""
        points, own_clusters, tails, slips = located
        lists = scan.Shortlists.empty(len(points), settings.capacity)
        encoded = scan.EncodedQueries.empty(len(points), self.codes.words.shape[1], self.clusters)
        margins = 2 * (slips + self.space.margin * self.stretch)
        guessing = scan.Guessing(settings, margins, tails, self.tails)
        nearest, searched = TopK.empty(1, settings.k), (self.norm, self.clusters, self.codes)

        def attempt(radii: Array, indices: Array, found: Neighbors) -> Array:
            lists.radii[:] = radii
            scan.scan(*searched, points, own_clusters, guessing, encoded, lists)
            ranking.rank(self.norm, operands, lists, margins, self.stretch, nearest, indices, found)
            return lists.radii

        return attempt


class ProjectedInt8(Int8):
    """Looks for principal axes first, which pays when rows are wide and queries are many."""

    projects = True

    @classmethod
    def serves(cls, job: Job) -> bool:
        is_wide = 96 <= job.points.n_features <= 8192
        return is_wide and job.points.metric.is_dot_product and super().serves(job)

    @classmethod
    def work(cls, job: Job) -> Work:
        n, d, threads = len(job.points), job.points.n_features, job.budget.threads
        build, query = super().work(job)
        build |= {"axes feature": d, "axes product": n * d * min(d / 3, 128) / threads}
        query = {step: count * 0.4 for step, count in query.items()}  # as is usual where it helps
        return Work(build, query | {"axes neighbour value": job.k * d / threads})

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return super().row_bytes(n_features) + min(n_features, 800)

"""The int8 screen: byte arithmetic in registers, for dot-product metrics, Manhattan and Chebyshev.

The bound
---------
Rows belong to cells (`cells`). Subtract a cell's centre from a row x and a query q, and round each
to whole steps, giving x' and q'. The norms of the rounding errors, e_x and e_q, are measured, not
modelled. The distance D' between x' and q' comes from integer sums, which are exact. By the
triangle inequality, in any norm,

    D' - e_x - e_q  <=  D(q, x).

A row is dropped only if that bound exceeds the query's radius. So is a run of tiles whose shell
around the centre is farther from the query than the radius, and a cell that lies behind a plane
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

from functools import partial
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from gknn.backends import Array
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.screens.cpu.isa import instruction_set
from gknn.threads import run, shares, slices, worth_threads

CHEBYSHEV, MANHATTAN, EUCLIDEAN = range(3)  # the norms
OTHER_NORMS = {formulas.MANHATTAN: MANHATTAN, formulas.CHEBYSHEV: CHEBYSHEV}
MOST_FEATURES = 1 << 15  # sums of products must fit in 31 bits
ENTRY_BYTES = 20  # of a shortlist


class Tactics(NamedTuple):
    """How boldly one attempt shrinks the radii."""

    k: int
    room: int  # rows on a shortlist
    stride: int  # between the tiles of a pilot sweep
    pilot_k: int  # the guess in that sweep which sets the radius; with k, there is no sweep
    error_share: float  # of the rounding errors, that a guess allows for
    tail_share: float  # and of what a projection left out


class Placed(NamedTuple):
    """Queries in the coordinates that were encoded."""

    points: Array
    homes: Array  # each one's cell
    tails: Array  # the squared length of what a projection left out
    slips: Array  # how much farther than they truly are these coordinates may put its rows


class Int8(Screen):
    """Keeps one byte for each value, beside the rows themselves."""

    name = "int8"
    compiled = True
    projects = False

    def __init__(self, points: Points, resources: Resources) -> None:
        from gknn.screens.cpu import axes, codes, jit, rows, tiles

        super().__init__(points, resources)
        self.space, self.rows = rows.space_of(points, resources)
        self.isa = instruction_set()
        self.shape = tiles.shape_of(self.isa, OTHER_NORMS.get(points.metric.formula, EUCLIDEAN))
        source, self.axes, self.tails, self.stretch = self.rows, None, jit.NONE, 1.0
        if self.projects and (found := axes.find_axes(self.space, resources.threads)):
            heads, tails, lengths = found.project(self.rows, resources.threads)
            if np.isfinite(lengths).all():
                source, self.axes, self.tails = rows.Rows.of(heads), found, tails
                self.stretch = found.scale * (1 + found.slip)
        self.cells, self.codes = codes.encode_rows(self.shape, source, resources)
        if self.axes is not None:
            self.tails = self.tails[self.codes.rows.ravel()]
        self.width = self.cells.centres.shape[1]

    @classmethod
    def serves(cls, job: Job) -> bool:
        if not job.is_compilable:
            return False
        metric = job.points.metric
        has_norm = metric.is_dot_product or metric.formula in OTHER_NORMS
        return has_norm and job.points.n_features <= MOST_FEATURES

    @classmethod
    def cost(cls, job: Job) -> Cost:
        n, d, threads = len(job.points), job.points.n_features, job.resources.threads
        speed = instruction_set().speed / (1 if job.points.metric.is_dot_product else 2)
        scan = n * (d + 8) / speed * max(1, 6 * threads / job.n_queries)
        finish = 1.5e-6 + d * 5e-9 + job.k * (d * 4.5e-10 + 8e-8)
        return Cost(2e-4 + n * (5e-8 + d * 1.5e-9 / threads), (scan + finish) / threads)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return n_features + n_features // 8 + 96

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        placed, memory = self._place(queries, resources), resources.memory / 2 / resources.threads
        waiting = placed.homes.argsort(kind="stable")  # so that a batch visits few cells
        radii = self._reach(queries, placed, limits)
        seconds = len(self.points) * (self.width + 8) / self.isa.speed + found.k * 2e-7

        for attempt in range(3):
            if not (tactics := self._tactics(attempt, m := len(waiting), found.k, limits, memory)):
                break
            others = 24 * self.space.width + len(self.cells.nodes)
            most = min(memory / (ENTRY_BYTES * tactics.room + others), 384, 0.2 / seconds)
            threads = worth_threads(m * seconds, resources.threads)
            batches = [waiting[batch] for batch in shares(m, most, threads, self.shape.queries)]
            run(partial(self._attempt, queries, placed, tactics, radii, found), batches, threads)
            limits = np.fmin(limits, found.distances[:, -1])
            needed = self._reach(queries, placed, limits)
            waiting, radii = waiting[(needed > radii)[waiting]], needed
            if not len(waiting):
                return waiting
        return np.sort(waiting)

    def _tactics(
        self, attempt: int, m: int, k: int, limits: Array, memory: float
    ) -> Tactics | None:
        """Return bold tactics at first, then cautious ones with longer lists for `m` stragglers."""
        n = len(self.points)
        stride = max(24, int(n * self.width / (2e4 * k)))
        room = min((640 + 6 * k) * (1 if self.axes is None else 3), 2 * n + 128)
        if not attempt:
            is_limited = limits.max() < np.inf
            pilot_k = k if is_limited else ceil(k / stride + 3 * sqrt(k / stride) + 1)
            error_share = 1.0 if self.shape.norm == CHEBYSHEV else min(1.0, 3 / sqrt(self.width))
            # With that bit set, lists do not start in the same cache sets.
            return Tactics(k, room | 8, stride, pilot_k, error_share, 1.05)
        if attempt > 1 and n <= 128 * room:
            return None
        # A few stragglers may measure many rows: that is quicker than building another screen.
        wanted = max(min(8**attempt * room, n // 8), min(2 * n + 128, 200_000 // m))
        longer = max(room, min(wanted, int(memory / ENTRY_BYTES)))
        return Tactics(k, longer | 8, stride, k, 1.25, 2.0)

    def _place(self, queries: Points, resources: Resources) -> Placed:
        from gknn.screens.cpu import axes, cells, exact, rows

        m = len(queries)
        exact.learn_lengths(queries, resources, like=self.points)
        placed = Placed(np.empty((m, self.width)), np.empty(m, np.int16), np.zeros(m), np.zeros(m))

        def place(some: slice) -> None:
            points = self.space.queries(queries[some])
            if self.axes is not None:
                points, placed.tails[some], lengths = self.axes.project(rows.Rows.of(points), 1)
                placed.slips[some] = 2 * self.axes.slip * lengths + axes.UNDERFLOW
            placed.points[some] = points
            placed.homes[some] = cells.locate(self.cells, rows.Rows.of(placed.points), some)

        threads = worth_threads(m * self.space.width * 1e-9, resources.threads)
        run(place, slices(m, resources.tile_bytes / 8 / self.space.width), threads)
        return placed

    def _reach(self, queries: Points, placed: Placed, distances: Array) -> Array:
        """Return radii, among the codes, that hold all rows within the defined `distances`."""
        radii = self.space.reach(queries, distances)
        return radii if self.axes is None else radii * self.stretch + placed.slips

    def _attempt(
        self,
        queries: Points,
        placed: Placed,
        tactics: Tactics,
        radii: Array,
        found: Found,
        numbers: Array,
    ) -> None:
        """Answer the queries `numbers`, and shrink their `radii` to within where that is sure."""
        from gknn.screens.cpu import exact, kept, ranking, rows, scan

        points, homes, tails, slips = (array.take(numbers, axis=0) for array in placed)
        lists = scan.Shortlists.empty(radii[numbers], tactics.room)
        visitors = scan.Visitors.empty(
            self.shape, len(homes), self.codes.words.shape[1], self.cells
        )
        margins = 2 * (slips + self.space.margin * self.stretch)
        guessing = scan.Guessing(tactics, margins, tails, self.tails)
        scan.scan(self.shape, self.cells, self.codes, points, homes, guessing, visitors, lists)
        radii[numbers] = lists.radii

        if self.axes is None and self.space.divisors is None and self.space.lifts is None:
            measured = rows.Queries(points, self.rows.lengths)
        else:
            measured = rows.Queries.of(queries[numbers])
        pairs = exact.compiled(queries.metric.formula), self.rows, measured, lists
        scratch = np.empty((2, queries.n_features)), kept.Kept.empty(1, tactics.k)
        ranking.rank(self.shape, *pairs, margins, self.stretch, *scratch, numbers, *found)


class ProjectedInt8(Int8):
    """Looks for principal axes first, which pays when rows are wide and queries are many."""

    projects = True

    @classmethod
    def serves(cls, job: Job) -> bool:
        is_wide = 96 <= job.points.n_features <= 8192
        return is_wide and job.points.metric.is_dot_product and super().serves(job)

    @classmethod
    def cost(cls, job: Job) -> Cost:
        n, d, plain = len(job.points), job.points.n_features, super().cost(job)
        build = plain.build + d * 4e-5 + n * d * min(d / 3, 128) / 4e10 / job.resources.threads
        return Cost(build, plain.query * 0.4 + job.k * d * 1.5e-9 / job.resources.threads)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return super().row_bytes(n_features) + min(n_features, 800)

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
that far away. (Manhattan and Chebyshev queries are
first clipped to the box that holds the rows, which moves them no farther from any row.)

For the Euclidean norm there is a second bound, which is the better when D exceeds |x| and |q|:

    |q|² + |x|² - 2 q'·x' - 2 (e_q |x'| + e_x |q|)  <=  D².

All else is float64, on terms no larger than (|x'| + |q'| + e)², or the same unsquared, and sums
of at most 2^15 of them; so it errs by under 2^-36 of the sizes, or 2^-48 of their squares in D'².
Each error is raised by 2^-20 of its vector's size, which covers both: (r + pad)² >= r² + pad².
Dividing by a length as a product moves a row by 2^-52 of its own, which `SLIP` covers.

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

from collections.abc import Iterator
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from gknn.backends import Array, widen
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.screens.cpu.isa import instruction_set
from gknn.screens.space import Space
from gknn.threads import run, slices

CHEBYSHEV, MANHATTAN, EUCLIDEAN = range(3)  # the norms
OTHER_NORMS = {formulas.MANHATTAN: MANHATTAN, formulas.CHEBYSHEV: CHEBYSHEV}
MOST_FEATURES = 1 << 15  # sums of products must fit in 31 bits
SLIP = 2.0**-48
ENTRY_BYTES = 20  # of a shortlist
NONE = np.zeros(0)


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

    def pick(self, numbers: Array) -> "Placed":
        return Placed(*(array[numbers] for array in self))


class Int8(Screen):
    """Keeps one byte for each value, beside the rows themselves."""

    name = "int8"
    compiled = True
    projects = False

    def __init__(self, points: Points, resources: Resources) -> None:
        from gknn.screens.cpu import axes, cells, codes, exact, jit, tiles

        super().__init__(points, resources)
        metric, self.values = points.metric, jit.frozen(points.values)
        if metric.unit or metric.formula is formulas.INNER_PRODUCT:
            exact.learn_lengths(points, resources)
        self.space = space = Space(points)
        self.isa = instruction_set()
        self.shape = tiles.shape_of(self.isa, OTHER_NORMS.get(metric.formula, EUCLIDEAN))
        source, self.tails = cells.Source.of(self.values, space.divisors, space.lifts), NONE
        self.axes = axes.find_axes(space, resources.threads) if self.projects else None
        if self.axes is not None:
            projection = self.axes.project(source, resources.threads)
            if np.isfinite(projection.lengths).all():
                source = cells.Source.of(projection.heads)
                self.tails = projection.tails
            else:
                self.axes = None
        self.cells, self.codes = codes.encode_rows(self.shape, source, resources)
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
        finish = 1.5e-6 + job.k * (d * 6e-10 + 1.3e-7)
        return Cost(5e-4 + n * (3e-8 + d * 1.5e-9 / threads), (scan + finish) / threads)

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return n_features + n_features // 8 + 96

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        limits, proven = limits.copy(), np.zeros(len(queries), bool)
        placed = self._place(queries, resources)
        waiting = np.argsort(placed.homes, kind="stable")  # so that a batch visits few cells
        memory = resources.memory / 2 / resources.threads
        is_limited = bool((limits < np.inf).all())

        for tactics in self._tactics(found.k, is_limited, memory, proven):

            def attempt(numbers: Array, tactics: Tactics = tactics) -> None:
                some, where = queries[numbers], placed.pick(numbers)
                best, radii = self._attempt(some, where, limits[numbers], tactics)
                found.put(numbers, best)
                limits[numbers] = limit = np.fmin(limits[numbers], best.distances[:, -1])
                proven[numbers] = self._reach(some, where, limit) <= radii

            others = 16 * found.k + 24 * self.space.width + len(self.cells.nodes)
            fitting = memory / (ENTRY_BYTES * tactics.room + others)
            batches = self._batches(len(waiting), fitting, resources.threads)
            run(attempt, [waiting[batch] for batch in batches], resources.threads)
            waiting = waiting[~proven[waiting]]
            if not len(waiting):
                break
        return np.sort(waiting)

    def _tactics(self, k: int, is_limited: bool, memory: float, proven: Array) -> Iterator[Tactics]:
        """Yield bold tactics, then cautious ones with longer lists for those not yet `proven`."""
        n = len(self.points)
        stride = max(24, int(n * self.width / (2e4 * k)))
        pilot_k = k if is_limited else ceil(k / stride + 3 * sqrt(k / stride) + 1)
        error_share = 1.0 if self.shape.norm == CHEBYSHEV else min(1.0, 3 / sqrt(self.width))
        room = min((640 + 6 * k) * (1 if self.axes is None else 3), 2 * n + 128)
        # With that bit set, lists do not start in the same cache sets.
        yield Tactics(k, room | 8, stride, pilot_k, error_share, 1.05)
        for growth in (8, 64) if n > 128 * room else (8,):
            # A few stragglers may measure many rows: that is quicker than building another screen.
            wanted = max(
                min(growth * room, n // 8), min(2 * n + 128, 200_000 // int((~proven).sum()))
            )
            longer = max(room, min(wanted, int(memory / ENTRY_BYTES)))
            yield Tactics(k, longer | 8, stride, k, 1.25, 2.0)

    def _batches(self, m: int, fitting: float, threads: int) -> list[slice]:
        """Cut `m` queries into batches that fit, end soon, and keep all threads busy alike."""
        seconds = len(self.points) * (self.width + 8) / self.isa.speed
        most = max(1.0, min(fitting, 384, 0.2 / seconds))
        if m * seconds < 2e-4 and m <= most:
            return slices(m, m)
        count = -(-m // (int(most) * threads)) * threads
        return slices(m, -(-m // count), self.shape.queries if most > 12 else 1)

    def _place(self, queries: Points, resources: Resources) -> Placed:
        from gknn.screens.cpu import axes, cells, exact

        m = len(queries)
        if self.points.known_lengths is not None and queries.values.dtype == self.values.dtype:
            exact.learn_lengths(queries, resources)  # whose kernel is compiled already
        points, homes = np.empty((m, self.space.width)), np.empty(m, np.int16)
        tails, slips = np.zeros(m), np.full(m, SLIP * self.points.metric.unit)
        pieces = slices(m, resources.tile_bytes / 8 / self.space.width)

        def fill(some: slice) -> None:
            points[some] = self.space.queries(queries[some])

        run(fill, pieces, resources.threads)
        if self.axes is not None:
            heads, tails, lengths = self.axes.project(cells.Source.of(points), resources.threads)
            slips = slips * self.axes.scale * 2 + 2 * self.axes.slip * lengths + axes.UNDERFLOW
            points = widen(heads)
        cells.locate(self.cells, points, np.empty(cells.SKETCH), homes)
        return Placed(points, homes, tails, slips)

    def _reach(self, queries: Points, placed: Placed, distances: Array) -> Array:
        """Return radii, among the codes, that hold all rows within the defined `distances`."""
        if self.shape.norm != EUCLIDEAN:
            with np.errstate(over="ignore"):
                return self.space.pad(distances)
        return self.space.reach(queries, distances) * self._stretch + placed.slips

    @property
    def _stretch(self) -> float:
        return 1.0 if self.axes is None else self.axes.scale * (1 + self.axes.slip)

    def _attempt(
        self, queries: Points, placed: Placed, limits: Array, tactics: Tactics
    ) -> tuple[Found, Array]:
        """Shortlist and measure. Return the best found, and the radii within which it is sure."""
        from gknn.screens.cpu import exact, kept, ranking, scan

        m, metric = len(queries), self.points.metric
        lists = scan.Shortlists.empty(self._reach(queries, placed, limits), tactics.room)
        visitors = scan.Visitors.empty(self.shape, m, self.codes.words.shape[1], self.cells)
        margins = 2 * (placed.slips + self.space.pad(0.0) * self._stretch)
        guessing = scan.Guessing(*tactics, margins, placed.tails, self.tails)
        scan.scan(self.shape, self.cells, self.codes, *placed[:2], guessing, visitors, lists)

        points = placed.points
        if self.axes is not None or self.space.lifts is not None:
            points = widen(queries.values)
            if metric.unit:
                points /= queries.divisors[:, None]
        best = Found.empty(m, tactics.k, np)
        ranking.rank(
            self.shape,
            exact.compiled(metric.formula),
            ranking.Rows(self.values, self.points.lengths if metric.unit else NONE),
            ranking.Rows(points, queries.lengths if metric.unit else NONE),
            lists,
            margins,
            self._stretch,
            np.empty((2, queries.n_features)),
            kept.Kept.empty(1, tactics.k),
            *best,
        )
        return best, lists.radii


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

"""The GPU's direct screen: every pair, tested against its query's bar where it is measured.

Rows are visited in stages of growing size, in the fused table's scattered order. A pair is listed
only if it beats its query's k-th neighbour so far, by distance and then by row, so neither ties
nor tight clusters fill a list.

Where float64 is slow, a norm of the gaps is first taken in float32, and only pairs that may be
within the bar are measured. Rounding moves a query q and a row x by 2^-24 of their norms, and
|x| <= |q| + D; so it adds less than 2^-23 (|q| + D) to their distance D. The d terms and their sum
then err by (d + 3) 2^-24 of the total, to first order. `rough_bar` allows twice all that, and 2^-50
for what underflows. Near overflow it lets every pair through.
"""

from functools import cache
from itertools import pairwise
from math import ceil
from types import ModuleType

import numpy as np

from gknn.backends import Array, Budget, namespace
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cuda import trial
from gknn.screens.cuda.finish import leaves, pick
from gknn.screens.cuda.kernels import THREADS, Kernels, read
from gknn.screens.cuda.lists import (
    ENTRY_VALUES,
    can_list,
    capacity_for,
    growth_for,
    overflowed,
    stage_ends,
)
from gknn.screens.cuda.scans import run_length
from gknn.screens.cuda.table import round_up, scattering_step
from gknn.screens.cuda.translate import translate
from gknn.threads import slices

QUERIES, ROWS, LEAVES = 32, 64, 16  # that a block measures at once
USUAL_LEVELS = 6  # so that one compiled kernel serves up to 1,024 features
SHARED_BYTES = (2 * 8 + 4) * LEAVES * (QUERIES + ROWS) + 32 * QUERIES
ROUGH_POWERS = {formulas.squared_gap: 2, formulas.gap: 1, formulas.widest_gap: 1}


@cache
def source(formula: formulas.Formula, p: float, levels: int, rough: bool) -> str:
    """Return the kernels for one formula, and for up to 2^`levels` groups of leaves."""
    power = ROUGH_POWERS.get(formula.terms[0], 0) if rough and formula.ceiling else 0
    sizes = f"{QUERIES = }, {ROWS = }, {LEAVES = }, LEVELS = {levels}, ROUGH_POWER = {power}"
    return f"constexpr int {sizes};{translate(formula, p)}{read('direct.cu')}"


def has_slow_float64(xp: ModuleType) -> bool:
    return xp.cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"] > 4


@cache
def _kernels(xp: ModuleType, device: int, code: str) -> Kernels:
    return Kernels(xp, code)


class GpuDirect(Screen):
    """For the metrics that tensor cores cannot score, and the queries that they cannot resolve."""

    name = "direct"

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        xp, metric = budget.backend.xp, points.metric
        self.step = scattering_step(len(points))
        self.table = _by_feature(points, ROWS, self.step, budget)
        self.leaves = xp.asarray(leaves(points.n_features, LEAVES))
        # The driver sets aside memory for every level, for every thread that the card can hold.
        levels = max(USUAL_LEVELS, (len(self.leaves) // LEAVES - 1).bit_length())
        code = source(metric.formula, metric.p, levels, has_slow_float64(xp))
        self.kernels = _kernels(xp, xp.cuda.Device().id, code)

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.is_dense_formula and can_list(job) and trial.passed(job.budget.backend.xp)

    @classmethod
    def work(cls, job: Job) -> Work:
        (n, d), cost = job.points.values.shape, job.points.metric.cost
        return Work({"GPU direct value": n * d}, {"GPU direct term": n * (d * cost + 8)})

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return 8 * n_features + 8

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        capacity, counts = capacity_for(found.k, len(self.points)), []
        most = budget.fitting(2 * (ENTRY_VALUES * capacity + queries.n_features))
        for batch in slices(len(queries), most):
            some = queries[batch]
            table = _by_feature(some, QUERIES, 1, budget)
            counts.append(self._fill(some, table, limits[batch], found.pick(batch), capacity))
        return overflowed(counts, capacity)

    def _fill(
        self, queries: Points, table: Array, limits: Array, found: Neighbors, capacity: int
    ) -> Array:
        """Run the stages, and return the lengths of the lists. No step waits for the device."""
        kernels, points, unit = self.kernels, self.points, self.points.metric.unit
        xp, (m, k), n_across = kernels.xp, found.indices.shape, table.shape[1] // QUERIES
        lists = {
            "entries": xp.empty((m, capacity, 2), np.int32),
            "keys": xp.empty((m, capacity), np.int64),
            "counts": xp.zeros(m, np.int32),
            "capacity": capacity,
        }
        found.distances[...] = np.nan
        ends = stage_ends(self.table.shape[1] // ROWS, ceil(2 * k / ROWS), growth_for(k, capacity))
        for start, end in pairwise([0, *ends]):
            if start:
                kernels.launch("relist", (m,), THREADS, k=k, **found._asdict(), **lists)
            run = run_length(end - start, n_across, 2 * kernels.processors, 1)
            kernels.launch(
                "compare",
                (n_across, ceil((end - start) / run)),
                THREADS,
                SHARED_BYTES,
                query_table=table,
                query_lengths=queries.lengths if unit else limits,  # not read unless unit
                n_queries=m,
                row_table=self.table,
                row_lengths=points.lengths if unit else limits,
                n_rows=len(points),
                step=self.step,
                n_features=points.n_features,
                leaves=self.leaves,
                n_groups=len(self.leaves) // LEAVES,
                is_unit=unit,
                first_tile=start,
                end_tile=end,
                run=run,
                limits=limits,
                k=k,
                **found._asdict(),
                **lists,
            )
            pick(trial.current_kernels(xp), found, lists)
        return lists["counts"]


def _by_feature(points: Points, tile: int, step: int, budget: Budget) -> Array:
    """Return float64 (n_features, places), in whole tiles; place i holds row `i * step % n`."""
    xp, n = namespace(points.values), len(points)
    table = xp.zeros((points.n_features, round_up(n, tile)))
    for piece in budget.tiles(n, points.n_features):
        which = piece if step == 1 else xp.arange(piece.start, piece.stop) * step % n
        table[:, piece] = points.columns(which)
    return table

"""Every pair, compiled: for the metrics and data that no bound helps with."""

import numpy as np

from gknn.backends import Array, Budget
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import NONE
from gknn.screens.cpu.direct.sweep import Scratch, sweep
from gknn.screens.cpu.rows import Operands, Queries, Rows, learn_lengths
from gknn.screens.cpu.top_k import TopK
from gknn.threads import run, thread_slices, worth_threads

LARGEST_P = 256  # a root's rounding, to this power, is within `exact.SLACK`


class Direct(Screen):
    """Measures several rows at once, as the reference does. It keeps nothing."""

    name = "direct"
    compiled = True

    @classmethod
    def serves(cls, job: Job) -> bool:
        metric = job.points.metric
        if metric.formula is formulas.MINKOWSKI and metric.p <= LARGEST_P and not metric.embed:
            job = job._replace(extreme=False)  # it hands on any query that needs more care
        return job.has_kernels

    @classmethod
    def work(cls, job: Job) -> Work:
        (n, d), metric, m = job.points.values.shape, job.points.metric, job.n_queries
        n_terms, threads = d * metric.cost, min(job.budget.threads, m)
        query = {
            "direct call": 1 / m,
            "direct row value": n * (d + 5) / m,
            "direct term": n * (n_terms + 5) / threads,
            "direct neighbour": job.k / threads,
        }
        return Work({}, query)

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        m, points, metric = len(queries), self.points, self.points.metric
        handed_on = np.zeros(m, bool)
        learn_lengths(points, budget)
        learn_lengths(queries, budget)
        rows = Rows.of(points.values, points.lengths if metric.unit else NONE)

        def answer(batch: slice) -> None:
            some = queries[batch]
            sweep(
                Operands.of(exact.formula_for(points, queries), rows, Queries.of(some)),
                np.ascontiguousarray(limits[batch]),
                Scratch.empty(handed_on[batch], points.n_features, budget.tile_values),
                TopK.empty(len(some), found.k),
                found.pick(batch),
            )

        seconds = len(points) * (points.n_features * metric.cost + 6) * 2e-10
        fitting = budget.tile_values / (points.n_features + found.k)
        threads = worth_threads(m * seconds, budget.threads)
        run(answer, thread_slices(m, min(128, 0.02 / seconds + 8, fitting), threads), threads)
        return np.flatnonzero(handed_on)

"""Every pair, compiled: for the metrics and data that no bound helps with."""

import numpy as np

from gknn.backends import Array
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.threads import run, shares, worth_threads


class Direct(Screen):
    """Measures several rows at once, as the reference does. It keeps nothing."""

    name = "direct"
    compiled = True

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.is_compilable

    @classmethod
    def cost(cls, job: Job) -> Cost:
        (n, d), metric = job.points.values.shape, job.points.metric
        cells = d * len(metric.formula.terms)
        if metric.formula is formulas.MINKOWSKI and metric.p not in formulas.EASY_P:
            cells *= 90  # Numba calls pow for one value at a time
        query = (n * (cells + 5) * 2.2e-10 + job.k * 2e-7) / min(
            job.resources.threads, job.n_queries
        )
        return Cost(0.0, query + n * (d * 1e-9 + 5e-9) / job.n_queries)

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        from gknn.screens.cpu import exact, jit, kept, rows, sweep

        m, points, metric = len(queries), self.points, self.points.metric
        if metric.unit:
            exact.learn_lengths(points, resources)

        def answer(batch: slice) -> None:
            some = queries[batch]
            sweep.sweep(
                exact.compiled(metric.formula),
                metric.p,
                jit.frozen(points.values),
                points.lengths if metric.unit else jit.NONE,
                *rows.Queries.of(some),
                np.array(limits[batch]),
                sweep.Scratch.empty(len(some), points.n_features, resources.tile_bytes),
                kept.Kept.empty(len(some), found.k),
                *found.pick(batch),
            )

        seconds = len(points) * (points.n_features + 6) * 2e-10
        fitting = resources.tile_bytes / (8 * (points.n_features + found.k))
        threads = worth_threads(m * seconds, resources.threads)
        run(answer, shares(m, min(128, 0.02 / seconds + 8, fitting), threads), threads)
        return np.arange(0)

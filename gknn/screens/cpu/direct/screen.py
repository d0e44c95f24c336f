"""Every pair, compiled: for the metrics and data that no bound helps with."""

import numpy as np

from gknn.backends import Array
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Job, Resources, Screen, Work
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import NONE
from gknn.screens.cpu.direct.sweep import Scratch, sweep
from gknn.screens.cpu.kept import Kept
from gknn.screens.cpu.rows import Queries, Rows, learn_lengths
from gknn.threads import run, shares, worth_threads


class Direct(Screen):
    """Measures several rows at once, as the reference does. It keeps nothing."""

    name = "direct"
    compiled = True

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.has_kernels

    @classmethod
    def work(cls, job: Job) -> Work:
        (n, d), metric, m = job.points.values.shape, job.points.metric, job.n_queries
        n_terms, threads = d * len(metric.formula.terms), min(job.resources.threads, m)
        if metric.formula is formulas.MINKOWSKI and metric.p not in formulas.EASY_P:
            n_terms *= 90  # pow takes one value at a time
        query = {
            "direct call": 1 / m,
            "direct row value": n * (d + 5) / m,
            "direct term": n * (n_terms + 5) / threads,
            "direct neighbour": job.k / threads,
        }
        return Work({}, query)

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        m, points, metric = len(queries), self.points, self.points.metric
        learn_lengths(points, resources)
        learn_lengths(queries, resources)
        rows = Rows.of(points.values, points.lengths if metric.unit else NONE)

        def answer(batch: slice) -> None:
            some = queries[batch]
            sweep(
                exact.numbered(metric.formula, metric.p),
                rows,
                Queries.of(some),
                np.ascontiguousarray(limits[batch]),
                Scratch.empty(len(some), points.n_features, resources.tile_bytes),
                Kept.empty(len(some), found.k),
                *found.pick(batch),
            )

        seconds = len(points) * (points.n_features + 6) * 2e-10
        fitting = resources.tile_bytes / (8 * (points.n_features + found.k))
        threads = worth_threads(m * seconds, resources.threads)
        run(answer, shares(m, min(128, 0.02 / seconds + 8, fitting), threads), threads)
        return np.arange(0)

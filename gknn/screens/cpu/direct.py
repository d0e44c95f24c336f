"""Every pair, compiled: for the metrics and data that no bound helps with."""

import numpy as np

from gknn.backends import Array
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.threads import run, slices


class Direct(Screen):
    """Measures several rows at once, as the reference does. It keeps nothing."""

    name = "direct"
    compiled = True

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.on_cpu and job.is_dense_formula and not job.delicate

    @classmethod
    def cost(cls, job: Job) -> Cost:
        points, threads = job.points, job.resources.threads
        cells = points.n_features * (len(points.metric.formula.terms) + 8 / job.n_queries)
        return Cost(1e-4, (len(points) * (cells + 6) * 1.5e-10 + job.k * 3e-7) / threads)

    def search(
        self, queries: Points, k: int, limits: Array, resources: Resources
    ) -> tuple[Found, Array]:
        from gknn.screens.cpu import exact, jit, sweep

        m, points, metric = len(queries), self.points, self.points.metric
        found = Found(np.empty((m, k)), np.empty((m, k), np.int64))
        if metric.unit:
            exact.learn_lengths(points, resources)

        def answer(batch: slice) -> None:
            some = queries[batch]
            sweep.sweep(
                exact.compiled(metric.formula),
                metric.p,
                jit.frozen(points.values),
                points.lengths if metric.unit else np.zeros(0),
                np.ascontiguousarray(some.columns(slice(None)).T),
                some.lengths if metric.unit else np.zeros(0),
                np.array(limits[batch]),
                sweep.Scratch.empty(len(some), points.n_features, resources.tile_bytes),
                found.distances[batch],
                found.rows[batch],
            )

        cells = len(points) * (points.n_features + 6)
        most = min(128, 1e8 / cells + 8, resources.tile_bytes / (8 * points.n_features))
        run(
            answer, slices(m, min(most, max(m / resources.threads, 1e6 / cells))), resources.threads
        )
        return found, np.arange(0)

"""No screen at all: every query against every row. It is `gknn.algorithm`, in tiles."""

import numpy as np

from gknn.backends import Array, Budget
from gknn.core.layout import is_sparse
from gknn.core.points import Points
from gknn.core.topk import Neighbors, k_smallest, merge, nearest_pairs
from gknn.screens.base import Job, Screen, Work
from gknn.threads import run, slices


class Reference(Screen):
    """Measures a span of rows at a time, and merges each span's nearest with those so far."""

    name = "reference"

    @classmethod
    def serves(cls, job: Job) -> bool:
        return not job.points.metric.is_precomputed

    @classmethod
    def work(cls, job: Job) -> Work:
        step = "reference value" if job.on_cpu else "GPU reference value"
        step = step if job.is_dense_formula else "slow reference value"
        n_values = len(job.points) * (job.points.values_per_row * job.points.metric.cost + 6)
        return Work({}, {step: n_values, "reference call": 1 / job.n_queries})

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        xp, points, k = budget.backend.xp, self.points, found.k
        spans = slices(len(points), max(k, budget.tile_values / min(len(queries), 16)))

        def table(mine: Array, span: slice) -> Array:
            theirs = xp.arange(span.start, span.stop)
            distances = xp.empty((len(mine), len(theirs)))
            for tile in budget.tiles(len(theirs), len(mine) * points.values_per_row / 2):
                distances[:, tile] = queries.distances(mine[:, None], points, theirs[None, tile])
            return distances

        # Span by span, so that no task is long, however many rows there are.
        for span in spans:

            def answer(batch: slice, span: slice = span) -> None:
                best = k_smallest(table(xp.arange(batch.start, batch.stop), span), k)
                if span.start:
                    so_far = found.pick(batch)
                    best = merge(so_far, Neighbors(best.distances, best.indices + span.start), k)
                found.put(batch, best)

            widest = max(k, spans[0].stop, points.values_per_row)
            run(answer, budget.tiles(len(queries), widest), budget.threads)
        return xp.arange(0)


class Precomputed(Screen):
    """The reference where each query lists its distances. A sparse one may list fewer than k."""

    name = "reference"

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.points.metric.is_precomputed

    @classmethod
    def work(cls, job: Job) -> Work:
        return Work({}, {"precomputed pair": len(job.points)})

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        k, given = found.k, queries.values

        def from_table(batch: slice) -> None:
            found.put(batch, k_smallest(np.asarray(given[batch], np.float64), k))

        def from_graph(batch: slice) -> None:
            edges = given[batch].tocoo()
            found.put(batch, nearest_pairs(edges.row, edges.col, edges.data, edges.shape[0], k))

        if is_sparse(given):
            answer, width = from_graph, max(k, np.diff(given.indptr).max())
        else:
            answer, width = from_table, len(self.points)
        n_pairs = min(budget.fitting_per_thread(12), 1 << 18)  # every pair may tie
        run(answer, slices(len(queries), n_pairs / width), budget.threads)
        return np.arange(0)

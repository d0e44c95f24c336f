"""No screen at all: every query against every row. This is the specification."""

import numpy as np

from gknn.backends import Array
from gknn.core.layout import is_sparse
from gknn.core.points import Points
from gknn.core.topk import Found, k_smallest, merge, nearest_pairs
from gknn.screens.base import Job, Resources, Screen, Work
from gknn.threads import run, slices


class Reference(Screen):
    """The shared path, in tiles."""

    name = "reference"

    @classmethod
    def serves(cls, job: Job) -> bool:
        return not job.points.metric.is_precomputed

    @classmethod
    def work(cls, job: Job) -> Work:
        step = "reference value" if job.on_cpu else "GPU reference value"
        step = step if job.is_dense_formula else "slow reference value"
        n_values = len(job.points) * (job.points.row_cells + 6)
        return Work({}, {step: n_values, "reference call": 1 / job.n_queries})

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        xp, points, k = resources.backend.xp, self.points, found.k
        cells = resources.tile_bytes // 8
        spans = slices(len(points), max(k, cells / min(len(queries), 16)))

        def table(mine: Array, span: slice) -> Array:
            rows = xp.arange(span.start, span.stop)
            distances = xp.empty((len(mine), len(rows)))
            for piece in slices(len(rows), 2 * cells / (len(mine) * points.row_cells)):
                distances[:, piece] = queries.distances(mine[:, None], points, rows[None, piece])
            return distances

        # Span by span, so that no task is long, however many rows there are.
        for span in spans:

            def answer(batch: slice, span: slice = span) -> None:
                best = k_smallest(table(xp.arange(batch.start, batch.stop), span), k)
                if span.start:
                    so_far = found.pick(batch)
                    best = merge(so_far, Found(best.distances, best.rows + span.start), k)
                found.put(batch, best)

            widest = max(k, spans[0].stop, points.row_cells)
            run(answer, slices(len(queries), cells / widest), resources.threads)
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

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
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
        room = min(resources.memory / (96 * resources.threads), 1 << 18)  # every pair may tie
        run(answer, slices(len(queries), room / width), resources.threads)
        return np.arange(0)

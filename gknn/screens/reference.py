"""No screen at all: every query against every row. This is the specification."""

from gknn.backends import Array
from gknn.core.points import Points
from gknn.core.topk import Found, k_smallest, merge
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.threads import run, slices


class Reference(Screen):
    """The shared path, in tiles."""

    name = "reference"

    @classmethod
    def serves(cls, job: Job) -> bool:
        return True

    @classmethod
    def cost(cls, job: Job) -> Cost:
        pair = (job.points.n_features + 6) * (1.5e-9 if job.on_cpu else 3e-11)
        return Cost(0.0, len(job.points) * pair)

    def search(
        self, queries: Points, k: int, limits: Array, resources: Resources
    ) -> tuple[Found, Array]:
        xp, points = resources.backend.xp, self.points
        found = Found.nothing(len(queries), k, xp)
        cells = resources.tile_bytes // 8
        spans = slices(len(points), max(k, cells / min(len(queries), 16)))

        def table(mine: Array, span: slice) -> Array:
            rows = xp.arange(span.start, span.stop)
            distances = xp.empty((len(mine), len(rows)))
            for piece in slices(len(rows), 2 * cells / (len(mine) * points.n_features)):
                distances[:, piece] = queries.distances(mine[:, None], points, rows[None, piece])
            return distances

        # Span by span, so that no task is long, however many rows there are.
        for span in spans:

            def answer(batch: slice, span: slice = span) -> None:
                best = k_smallest(table(xp.arange(batch.start, batch.stop), span), k)
                if span.start:
                    so_far = Found(found.distances[batch], found.rows[batch])
                    best = merge(so_far, Found(best.distances, best.rows + span.start), k)
                found.put(batch, best)

            widest = max(k, spans[0].stop, points.n_features)
            run(answer, slices(len(queries), cells / widest), resources.threads)
        return found, xp.arange(0)

"""The float32 screen: `matmul`'s scores and bound, compiled, with nothing to build.

It is for jobs with too few rows, or too few queries, to repay the int8 screen's codes. Each batch
of queries takes a centre among its own. Nothing is scaled, so values that float32 cannot square
are handed on, as is any query that would measure more than a small share of the rows.
"""

from math import log

import numpy as np

from gknn.backends import Array
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.base import Cost, Job, Resources, Screen
from gknn.screens.cpu.isa import instruction_set
from gknn.screens.matmul import Matmul32
from gknn.threads import run, shares, worth_threads


class Floats(Screen):
    """Scores the rows where they lie, against panels of queries."""

    name = "float32"
    compiled = True

    def __init__(self, points: Points, resources: Resources) -> None:
        from gknn.screens.cpu import rows

        super().__init__(points, resources)
        self.space, self.rows = rows.space_of(points, resources)

    @classmethod
    def serves(cls, job: Job) -> bool:
        return job.is_compilable and Matmul32.serves(job)

    @classmethod
    def cost(cls, job: Job) -> Cost:
        isa, (n, d), m, k = instruction_set(), job.points.values.shape, job.n_queries, job.k
        scan = n * (d + 10) / isa.float_speed
        runs = max(1, n * max(d + 32, 85) / 2**17)  # in each of which more rows are measured
        finish = min(n, k * (1 + log(runs) + 12 * k / n)) * (d * 2.2e-10 + 4.5e-8) + d * 1.5e-9
        threads = worth_threads(m * (scan + finish), job.resources.threads)
        seats = -(-m // (2 * isa.lanes * threads)) * 2 * isa.lanes  # for the busiest thread
        reading = n * (d * 3.5e-10 + 6e-9)
        return Cost(0.0, (reading + seats * scan + min(m, seats) * finish) / m)

    def search(self, queries: Points, limits: Array, found: Found, resources: Resources) -> Array:
        from gknn.screens.cpu import exact, kept, panels, products, rows

        m, k, space, shape = len(queries), found.k, self.space, panels.layout()
        formula = exact.compiled(queries.metric.formula)
        bound = Matmul32.error_share(space.width), space.margin
        exact.learn_lengths(queries, resources, like=self.points)
        reach, loose = space.reach(queries, limits), np.zeros(m, bool)

        def answer(batch: slice) -> None:
            some = queries[batch]
            measured = rows.Queries.of(some)
            points = measured.values if space.lifts is None else space.queries(some)
            scratch = products.Scratch.empty(shape, len(self.points), points, k, resources)
            todo = measured, points, reach[batch], *bound
            out = kept.Kept.empty(len(some), k), *found.pick(batch), loose[batch]
            products.search(shape, formula, self.rows, *todo, scratch, *out)

        seconds = len(self.points) * (space.width + 10) / instruction_set().float_speed + k * 5e-8
        fitting = 4 * resources.tile_bytes / (20 * (space.width + k) + 64)
        threads = worth_threads(m * seconds, resources.threads)
        run(answer, shares(m, min(fitting, 0.2 / seconds), threads, shape.across), threads)
        return loose.nonzero()[0]

"""The fused screen: fp16 tensor cores, with each score tested where it is made.

A sample of the rows gives each query a first bar. The rows are then scanned in stages of growing
size; those that reach the bar go on the query's list, and between stages the bar is raised. The
host waits once for each search, to learn which queries are handed on.

The bound
---------
Take coordinates from `EuclideanSpace`, centre them, scale them by a power of two and round them to
fp16. Call the results q and x, their padded width d, their distance H, and the true scaled distance
D. Their sizes are a = |q| + phi and b = |x| + phi, where phi = √width / 8 stands for the
coordinates that were too small to keep.

Rounding is measured, not assumed: it moved the query by e, and no row by more than rho b. So

    |D - H| <= e + rho b.                                                                   (1)

The tensor cores add q·x to -|x|²/2, held in float32, to give the score s. Their sum is taken to
err by at most d 2^-22 (|x|²/2 + ab). That is about three times the worst case of the models that
Khattak and Mikaitis measured (arXiv 2512.07004), but no promise of NVIDIA's, so `trial` tests it
on each device. With the rounding of |x|², C = |q|² - 2s obeys

    |C - H²| <= g b (b + 2a),    g = (d + 1) 2^-22.                                         (2)

It remains to bound b without knowing the row. It is at most the table's largest, and b <= a + H.

- Given a score: by (2), |C - H²| <= g (5a² + 3H²), so H² <= (C + 5ga²) / (1 - 3g). That bounds b,
  and then (2) and (1) bound D. So any k scores give a radius R that holds the k nearest.
- Given R: by (1), a row within it has H <= (R + e + rho a) / (1 - rho). That bounds b, and then
  (1) and (2) bound C. So its score is at least a certain bar, and a row below the bar is out.

A row that fp16 cannot hold is on every list and counts toward no radius. Such a query is handed
on, and so is one whose list overflows.
"""

from gknn.backends import Array, Budget
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cuda import trial
from gknn.screens.cuda.finish import Finisher
from gknn.screens.cuda.kernels import CHUNK, TILE
from gknn.screens.cuda.lists import ENTRY_VALUES, Lists, can_list, capacity_for, overflowed
from gknn.screens.cuda.table import Table, round_up
from gknn.threads import slices


class Fused(Screen):
    """The GPU's main path."""

    name = "fused"

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        kernels = trial.current_kernels(budget.backend.xp)
        self.table = Table(points, kernels, budget)
        self.finisher = Finisher(points, kernels)

    @classmethod
    def serves(cls, job: Job) -> bool:
        is_dot_product = job.points.metric.is_dot_product
        return is_dot_product and can_list(job) and trial.passed(job.budget.backend.xp)

    @classmethod
    def work(cls, job: Job) -> Work:
        n, d = len(job.points), job.points.n_features
        return Work({"GPU fused value": n * d}, {"GPU fused product": n * (d + CHUNK)})

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return 2 * round_up(n_features + 1, CHUNK) + 64

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        table, k = self.table, found.k
        capacity, counts = capacity_for(k, table.n_rows), []
        most = budget.fitting(2 * (ENTRY_VALUES * capacity + 3 * table.n_chunks * CHUNK))
        for batch in slices(len(queries), most, TILE if most >= 4 * TILE else 1):
            some = queries[batch]
            lists = Lists(table, table.round(some), capacity)
            lists.fill(k, table.space.reach(some, limits[batch]))
            self.finisher.rank(some, lists, found.pick(batch))
            counts.append(lists.counts)
            del lists  # before the next batch's are made
        return overflowed(counts, capacity)

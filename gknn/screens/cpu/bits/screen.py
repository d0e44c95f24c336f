"""The bits screen: for the boolean metrics, and for others on rows of 0 and 1.

The bound
---------
Each total of such a pair is a whole number that follows from three others: the sizes of the two
rows, and how many bits they share. So distances are the reference's, with no rounding on the way.

Every distance here falls as more bits are shared, and rises with the row's size while they stay the
same. Rounding keeps that order. So a query's bar and a panel's least size say how many bits a row
must share, and if the panel's largest row has fewer, it is not read.
"""

import numpy as np

from gknn.backends import Array, Budget
from gknn.core import formulas as f
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.base import Job, Screen, Work
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import aligned
from gknn.screens.cpu.bits import scan
from gknn.screens.cpu.bits.scan import LANES
from gknn.screens.cpu.top_k import TopK
from gknn.threads import run, thread_slices, worth_threads

BOOLEAN = (f.JACCARD, f.DICE, f.SOKAL_SNEATH, f.ROGERS_TANIMOTO, f.RUSSELL_RAO, f.YULE)
# The boolean term that each of these formulas has on rows of 0 and 1.
ON_BINARY_ROWS = dict.fromkeys([f.HAMMING, f.MANHATTAN, f.EUCLIDEAN, f.SQEUCLIDEAN], f.just_one)
ON_BINARY_ROWS[f.INNER_PRODUCT] = f.both
MOST_FEATURES = 1 << 26  # Yule's products of two counts must be exact


class Bits(Screen):
    """Keeps one bit for each value, beside the rows themselves."""

    name = "bits"
    compiled = True

    def __init__(self, points: Points, budget: Budget) -> None:
        super().__init__(points, budget)
        formula, n = points.metric.formula, len(points)
        self.needs_binary = formula in ON_BINARY_ROWS
        terms = (ON_BINARY_ROWS[formula],) if self.needs_binary else formula.terms
        self.formula = exact.numbered(formula._replace(terms=terms))
        words, sizes = _packed(points.values, budget)
        order = sizes.astype(np.min_scalar_type(points.n_features)).argsort(kind="stable")
        order = np.pad(order, (0, -n % LANES), "edge").reshape(-1, LANES)
        panels = aligned((len(order), words.shape[1], LANES), np.int64)

        def fill(some: slice) -> None:
            panels[some] = words.take(order[some], axis=0).swapaxes(1, 2)

        threads = worth_threads(words.size * 2e-9, budget.threads)
        run(fill, budget.tiles(len(order), panels[0].size), threads)
        self.table = scan.Table(panels, sizes[order], order, points.n_features)
        self.table.indices.ravel()[n:] = -1

    @classmethod
    def serves(cls, job: Job) -> bool:
        points, formula = job.points, job.points.metric.formula
        if not job.has_kernels or points.n_features > MOST_FEATURES:
            return False
        return formula in BOOLEAN or (formula in ON_BINARY_ROWS and points.is_binary)

    @classmethod
    def work(cls, job: Job) -> Work:
        (n, d), threads = job.points.values.shape, job.budget.threads
        busy = min(threads, job.n_queries)
        build = {"bits build": 1, "bits row": n, "bits value": n * d / threads}
        query = {"bits word": n * (d / 64 + 1) / busy, "bits neighbour": job.k / busy}
        return Work(build, query | {"bits call": 1 / job.n_queries})

    @classmethod
    def row_bytes(cls, n_features: int) -> int:
        return n_features // 4 + 56

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        (words, sizes), m = _packed(queries.values, budget), len(queries)
        limits, handed_on = np.array(limits), np.zeros(m, bool)
        if self.needs_binary and not queries.is_binary:
            handed_on = ((queries.values != 0) & (queries.values != 1)).any(axis=1)
            limits[handed_on] = -np.inf  # so that no row is read for them

        def answer(some: slice) -> None:
            scratch = np.zeros(some.stop - some.start, np.int64), np.empty(LANES, np.int64)
            batch = scan.Batch(words[some], sizes[some], limits[some], *scratch)
            nearest = TopK.empty(len(batch.words), found.k)
            scan.scan(self.formula, self.table, batch, nearest, found.pick(some))

        seconds = self.table.words.size * 3e-10 + found.k * 2e-7
        threads = worth_threads(m * seconds, budget.threads)
        most = min(128, 0.1 / seconds, budget.tile_values / found.k)
        run(answer, thread_slices(m, most, threads), threads)
        return np.flatnonzero(handed_on)


def _packed(values: Array, budget: Budget) -> tuple[Array, Array]:
    """Return rows as words, with a bit for each value that is not 0, and each row's size."""
    n, d = values.shape
    words, sizes = np.zeros((n, -(-d // 64)), np.int64), np.empty(n, np.int64)

    def pack(some: slice) -> None:
        flags = values[some] if values.dtype == np.uint8 else values[some] != 0
        words[some].view(np.uint8)[:, : -(-d // 8)] = np.packbits(flags, axis=1)
        scan.find_sizes(words[some], sizes[some])

    run(pack, budget.tiles(n, d / 8), worth_threads(n * d * 2e-10, budget.threads))
    return words, sizes

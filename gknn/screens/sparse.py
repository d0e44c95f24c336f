"""The screen for sparse rows: an inverted index, which visits only the columns that rows share.

The bound
---------
For a formula that sums one term t, with t(0, 0) = 0, the total of a pair is

    T = own(q) + own(x) + the sum, over shared columns, of t(a, b) - t(a, 0) - t(0, b),

where own(x) is the total of x against zeros. For squared gaps the summand is -2ab.

Let size(x) be the sum of |b|^p, with p = 2 for the inner product. The magnitudes of everything
added here, or by the defined distance, come to less than 2^(p + 1) (size(q) + size(x)), and each
of the fewer than 4c + 16 roundings on the way costs 2^-53 of that, where c is the most values
that the two rows store. `g` is eight times the product, which also covers the few roundings that
can make unequal totals into equal distances. So the score

    s = own(x) - g size(x) + the sum over shared columns

obeys  s - g size(q) <= T - own(q) <= s + 2g size(x) + g size(q).  Any k rows bound the k-th total
from above, and a row whose lower bound passes that is out. Nothing overflows or vanishes, since
extreme values are left to the reference unless rows are first scaled to unit length.

Often a query shares a column with fewer than k rows, and all the rest tie or nearly so. Their
distances are known exactly without measuring, so just the first k of them are shortlisted.
"""

from typing import Any

import numpy as np

from gknn.backends import Array, Budget
from gknn.core import formulas
from gknn.core.layout import weighted_slices
from gknn.core.points import Points
from gknn.core.sparse import SparsePoints
from gknn.core.topk import Neighbors, k_smallest, rank
from gknn.screens.base import Job, Screen, Work
from gknn.threads import run

PRODUCTS = {formulas.squared_gap: -2.0, formulas.product: -1.0}  # the summand, over ab
COMMON = 1 / 16  # columns that such a share of the rows use are held dense
GROUP = 16  # the k-th score is bounded through the least of each group of so many


class Sparse(Screen):
    """Holds, for each column in use, the rows that use it."""

    name = "sparse"

    def __init__(self, points: Points, budget: Budget) -> None:
        from scipy.sparse import csr_array

        super().__init__(points, budget)
        assert isinstance(points, SparsePoints)
        self.term, self.most_stored = points.metric.formula.terms[0], int(points.counts.max())
        values, self.own, self.sizes = self._describe(points)
        order = _order(points.values.indices)
        columns = points.values.indices[order]
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        # A last, empty list of rows stands for every column that is not in use.
        self.columns = np.append(columns[starts], points.n_features)
        owners = np.repeat(np.arange(len(points), dtype=np.int32), points.counts)
        offsets = np.append(starts, [len(order)] * 2).astype(points.values.indptr.dtype)
        shape = len(self.columns), len(points)
        self.lists = csr_array((values[order], owners[order], offsets), shape=shape)
        self.list_sizes = np.diff(offsets)
        common = (self.list_sizes > COMMON * len(points)) & (self.term in PRODUCTS)
        self.dense = self.lists[np.flatnonzero(common)].toarray()
        self.dense_row = np.where(common, np.cumsum(common) - 1, -1)

    @classmethod
    def serves(cls, job: Job) -> bool:
        metric = job.points.metric
        if not metric.sparse or (job.extreme and not metric.unit):
            return False
        is_sum = metric.formula.ceiling is not None and metric.formula is not formulas.CHEBYSHEV
        return (is_sum and metric.p <= 16) or metric.formula is formulas.INNER_PRODUCT

    @classmethod
    def work(cls, job: Job) -> Work:
        n, width = len(job.points), job.points.values_per_row
        build = {"sparse build": 1.0, "sparse value": n * width}
        return Work(build, {"sparse row": n, "sparse value": job.k * width})

    def search(self, queries: Points, limits: Array, found: Neighbors, budget: Budget) -> Array:
        assert isinstance(queries, SparsePoints)
        k, (values, own, sizes) = found.k, self._describe(queries)
        offsets, columns = queries.values.indptr, queries.values.indices
        places = np.searchsorted(self.columns, columns)
        places[self.columns[places] != columns] = len(self.columns) - 1
        visits = np.append(0, np.cumsum(self.list_sizes[places] * (self.dense_row[places] < 0)))
        work = np.diff(visits[offsets]) + len(self.points) + k

        def answer(batch: slice) -> None:
            some = queries[batch]
            stored = slice(offsets[batch.start], offsets[batch.stop])
            scores = self._shared(some.values.indptr, places[stored], values[stored])
            inside = self._shortlist(scores, some, own[batch], sizes[batch], k, limits[batch])
            for i in np.flatnonzero(np.count_nonzero(inside, axis=1) > 2 * k + 32):
                lists = places[offsets[batch.start + i] : offsets[batch.start + i + 1]]
                self._thin(inside[i], lists, queries, batch.start + i, k)
            owners, rows = np.divmod(np.flatnonzero(inside), len(self.points))
            found.put(batch, rank(some, self.points, owners, rows, k, budget))

        most = min(budget.fitting_per_thread(8), 1 << 20)
        run(answer, weighted_slices(work, most), budget.threads)
        return np.arange(0)

    def _describe(self, points: SparsePoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the stored values as the formula sees them, and each row's own total and size."""
        values = points.values.data
        if points.metric.unit:
            divisors = np.repeat(points.divisors, points.counts)
            return values / divisors, (points.lengths > 0) * 1.0, np.ones(len(points))
        if self.term is formulas.product:
            return values, np.zeros(len(points)), points.total_against_zeros(formulas.squared_gap)
        return values, points.own_totals[0], points.own_totals[0]

    def _shared(self, offsets: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the (n_queries, n_rows) sums over shared columns."""
        m, p = len(offsets) - 1, self.points.metric.p
        dense_row = self.dense_row[places]
        common = dense_row >= 0
        lists = self.lists[np.where(common, len(self.columns) - 1, places)]
        if self.term in PRODUCTS:
            values = values * PRODUCTS[self.term]
        a, b = np.repeat(values, np.diff(lists.indptr)), lists.data
        if self.term in PRODUCTS:
            b *= a
        else:
            b = self.term(a, b, p) - self.term(a, 0.0, p) - self.term(0.0, b, p)
        # One query's lists, end to end, are a row whose repeated columns `toarray` adds up.
        shape = m, len(self.points)
        sums = type(lists)((b, lists.indices, lists.indptr[offsets]), shape=shape).toarray()
        if common.any():
            entries = values[common], dense_row[common], np.append(0, np.cumsum(common))[offsets]
            sums += type(lists)(entries, shape=(m, len(self.dense))) @ self.dense
        return sums

    def _shortlist(
        self, scores: np.ndarray, queries: Points, own: Array, sizes: Array, k: int, limits: Array
    ) -> np.ndarray:
        """Mark the pairs that the bound cannot rule out, given their sums over shared columns."""
        metric, (m, n) = queries.metric, scores.shape
        longest = self.most_stored + int(np.diff(queries.values.indptr).max())
        g = (4 * longest + 16) * 2.0 ** (metric.p - 49)
        # A row of zeros is at right angles to the others, as if it had unit length.
        scores += (1.0 if metric.unit else self.own) - g * self.sizes
        with np.errstate(over="ignore"):
            reach = (metric.formula.ceiling or formulas.itself)(limits, metric.p)
            bars = np.maximum(reach * (1 + g), reach * (1 - g)) - own
        if n >= k:
            group = GROUP if n >= 4 * GROUP * k else 1
            end = n - n % group
            upper = scores[:, :end].reshape(m, group, -1).min(axis=1)
            upper += 2 * g * self.sizes[:end].reshape(group, -1).max(axis=0)
            bars = np.minimum(bars, np.partition(upper, k - 1, axis=1)[:, k - 1] + g * sizes)
        if metric.unit:
            bars[own == 0] = np.inf
        return scores <= (bars + g * sizes)[:, None]

    def _thin(self, inside: np.ndarray, lists: Array, queries: Any, q: int, k: int) -> None:
        """Of the marked rows that share no column with query `q`, unmark all but the k nearest."""
        apart = inside.copy()
        apart[self.lists[lists].indices] = False
        if len(rows := np.flatnonzero(apart)) > k:
            inside[rows] = False
            nearest = k_smallest(queries.apart(q, self.points, rows)[None], k)
            inside[rows[nearest.indices[0]]] = True


def _order(columns: np.ndarray) -> np.ndarray:
    """Argsort. Sorting plain numbers, with the positions in their low bits, is much faster."""
    if columns.max(initial=0) >= 1 << 31 or len(columns) >= 1 << 32:
        return np.argsort(columns)
    return np.sort(columns.astype(np.int64) << 32 | np.arange(len(columns))) & 0xFFFFFFFF

"""Spares the screens what lengths make hard for them, under cosine and the inner product.

A query of zeros ties with nearly every row, so no bound helps it; but its answer is known. And
`screens.space` lifts all rows to the length of the longest, which crowds short ones together. So
uneven rows are searched in bands of like length, longest first. As q·x is at most |q| |x|, a
query stops at the first band whose rows are too short to matter.
"""

import numpy as np

from gknn import planner, progress
from gknn.backends import Array
from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Neighbors, keep_nearest, rank
from gknn.index.block import Block, Route
from gknn.screens.base import Job
from gknn.screens.cpu.rows import learn_lengths
from gknn.threads import slices

FEWEST_ROWS = 4096  # that are worth this care
STEP, MOST_BANDS = 1.5, 100  # a band's lengths are within this factor, but for the last band's
SLACK = 1 + 2.0**-30  # for the rounding of lengths and products


def search(route: Route, job: Job, queries: Points, limits: Array, found: Neighbors) -> None:
    """Do as `Block.search` does, on the way that has been planned."""
    block, metric = route.block, queries.metric
    is_product = metric.formula is formulas.INNER_PRODUCT
    is_left_to_us = block.algorithm in planner.HINTS and len(block.points) >= FEWEST_ROWS
    if not ((metric.unit or is_product) and is_left_to_us and job.has_kernels):
        return block.search(route.screen, job, queries, limits, found)
    learn_lengths(block.points, job.budget)
    learn_lengths(queries, job.budget)
    has_bands = is_product and len(_bands(block)) > 1
    if not has_bands and queries.lengths.all():
        return block.search(route.screen, job, queries, limits, found)

    zeros, others = np.flatnonzero(queries.lengths == 0), np.flatnonzero(queries.lengths)
    if len(zeros):
        found.put(zeros, _for_zeros(block, job, queries[zeros[:1]]))
    with progress.watching(lambda *_: None):
        for batch in slices(len(others), job.budget.fitting(16 * job.k + queries.n_features)):
            some = others[batch]
            if has_bands:
                found.put(some, _by_bands(block, job, queries[some], limits[some]))
            else:
                found.put(some, _search(block, job, queries[some], limits[some]))
    progress.report(route.screen.name, len(queries) * job.share)


def _for_zeros(block: Block, job: Job, query: Points) -> Neighbors:
    """Only rows of zeros can be nearer to a query of zeros than the first rows are."""
    points, k = block.points, job.k
    likely = np.union1d(np.arange(min(k, len(points))), np.flatnonzero(points.lengths == 0)[:k])
    distances, indices = rank(query, points, np.zeros_like(likely), likely, k, job.budget)
    return Neighbors(distances, indices if block.indices is None else block.indices[indices])


def _bands(block: Block) -> dict[int, Block | Array]:
    """Return each band's rows, by its number: their indices, until a search makes them a block."""
    if block.bands is None:
        lengths = block.points.lengths
        tops = lengths.max() / STEP ** np.arange(MOST_BANDS - 1, 0, -1)
        numbers = (len(tops) - tops.searchsorted(lengths)).astype(np.uint8)
        if np.mean(numbers < 2) > 0.5:  # most are long enough as they are
            block.bands = {}
            return block.bands
        order, ends = numbers.argsort(kind="stable"), np.cumsum(np.bincount(numbers))
        block.bands = {i: rows for i, rows in enumerate(np.split(order, ends[:-1])) if len(rows)}
    return block.bands


def _by_bands(block: Block, job: Job, queries: Points, limits: Array) -> Neighbors:
    best, bands = Neighbors.nothing(len(queries), job.k, np), _bands(block)
    longest = block.points.lengths.max()
    for number, band in bands.items():
        limits = np.fmin(limits, best.distances[:, -1])
        hopeful = np.flatnonzero(-queries.lengths * (longest / STEP**number * SLACK) <= limits)
        if not len(hopeful):
            break
        if not isinstance(band, Block):
            indices = band if block.indices is None else block.indices[band]
            band = bands[number] = Block(block.points[band], block.algorithm, indices)
        n_queries = -(-job.n_queries * len(hopeful) // len(queries))
        found = _search(band, job._replace(n_queries=n_queries), queries[hopeful], limits[hopeful])
        band.history.add(len(hopeful))
        best.put(hopeful, _merged(best.pick(hopeful), found))
    return best


def _search(block: Block, job: Job, queries: Points, limits: Array) -> Neighbors:
    job = job._replace(points=block.points, n_earlier=block.history.n_earlier(job.n_queries))
    found = Neighbors.empty(len(queries), job.k, np)
    screen = planner.choose(job, block.algorithm, block.screens).screen
    block.search(screen, job, queries, limits, found)
    return found


def _merged(first: Neighbors, second: Neighbors) -> Neighbors:
    """Merge results over rows whose indices interleave."""
    distances, indices = (np.hstack(pair) for pair in zip(first, second, strict=True))
    order = indices.argsort(axis=1)
    by_index = (np.take_along_axis(array, order, 1) for array in (distances, indices))
    return keep_nearest(Neighbors(*by_index), first.k)

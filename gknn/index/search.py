"""Runs one search: each block of rows in turn, against the queries in batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gknn.backends import Array, Budget, move, namespace
from gknn.core.layout import values_per_row
from gknn.core.points import Points
from gknn.core.topk import Neighbors, merge
from gknn.index import lengths
from gknn.index.block import Block, Route
from gknn.index.contents import Contents
from gknn.index.segment import points_of, prepare
from gknn.screens.base import Job
from gknn.threads import slices

BATCH_SECONDS = 0.5  # between reports of progress


@dataclass
class Search:
    """Checked queries, and what they are searched in and with."""

    contents: Contents
    queries: Array
    extreme: bool  # the queries are; see `Metric.is_extreme`
    budget: Budget
    n_expected: int = 0  # the queries to plan for, if more will come than these

    def run(self, k: int, radii: Array | None = None) -> Neighbors:
        """Return each query's `k` nearest, where the queries are; rows past `radii` may be out."""
        m, first_row = self.queries.shape[0], 0
        result = Neighbors.empty(m, k, namespace(self.queries))
        for block in self.contents.blocks(self.budget):
            self._search_block(block, first_row, radii, result)
            first_row += len(block.points)
            del block  # before the next one is loaded
        return result

    @property
    def query_width(self) -> int:
        """How many values a query takes up while it is searched for."""
        metric = self.contents.metric
        stays_as_it_is = metric.sparse or metric.is_precomputed
        return values_per_row(self.queries) if stays_as_it_is else self.queries.shape[1]

    def _search_block(
        self, block: Block, first_row: int, radii: Array | None, result: Neighbors
    ) -> None:
        backend, (m, k) = self.budget.backend, result.indices.shape
        share, extreme = len(block.points) / len(self.contents), block.points.extreme
        n_planned = max(m, self.n_expected)
        job = Job(block.points, n_planned, k, extreme or self.extreme, self.budget, share)
        route = block.plan(job)
        in_place = not first_row and namespace(result.indices) is backend.xp
        for batch, points in self._batches(job, route, in_place):
            limits = backend.xp.full(len(points), np.inf) if radii is None else radii[batch]
            limits = backend.put(limits)
            if first_row:  # what earlier blocks found is a limit for this one
                limits = backend.xp.fmin(limits, backend.put(result.distances[batch, -1].copy()))
            found = result.pick(batch) if in_place else Neighbors.empty(len(points), k, backend.xp)
            lengths.search(route, job, points, limits, found)
            if first_row:
                _merge_into(result.pick(batch), found, first_row, limits)
            elif not in_place:
                result.put(batch, found.moved(namespace(result.indices)))
        if radii is None and self.contents.is_one_lasting_block and not self.n_expected:
            self.contents.shortcuts.offer(block, route, job, self.queries)
        block.history.add(m)

    def _batches(self, job: Job, route: Route, in_place: bool) -> Iterator[tuple[slice, Points]]:
        """Yield the queries on the backend, in batches that fit in memory and end soon."""
        queries, metric, backend = self.queries, self.contents.metric, self.budget.backend
        fitting = self.budget.fitting(3 * self.query_width + 8 + (0 if in_place else 12 * job.k))
        timely = max(512 * self.budget.threads, BATCH_SECONDS / route.seconds)
        batches = slices(queries.shape[0], min(fitting, timely, backend.upload_rows(queries)))
        uploaded = backend.stream(prepare(queries[batch], metric, backend) for batch in batches)
        for batch, rows in zip(batches, uploaded, strict=True):
            yield batch, points_of(rows, metric, job.extreme)


def _merge_into(result: Neighbors, found: Neighbors, first_row: int, limits: Array) -> None:
    """Merge what a later block has `found` into `result`, for the queries that it can change."""
    xp, home = namespace(found.indices), namespace(result.indices)
    if len(changed := xp.flatnonzero(found.distances[:, 0] <= limits)):
        later, which = found.pick(changed), move(changed, home)
        later = Neighbors(later.distances, later.indices + first_row)
        result.put(which, merge(result.pick(which).moved(xp), later, found.k).moved(home))

"""Ranks shortlists in two kernels, where the shared path would take dozens and wait for several."""

from math import ceil
from typing import Any

import numpy as np

from gknn.backends.elementwise import elementwise
from gknn.core import formulas
from gknn.core.measure import finish
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.cuda.kernels import THREADS, Kernels
from gknn.screens.cuda.lists import Lists

# The formulas that `measure` finishes itself: a total times this factor, or with 0 its square root.
FACTORS = {
    formulas.EUCLIDEAN: 0.0,
    formulas.SQEUCLIDEAN: 1.0,
    formulas.HALF_SQEUCLIDEAN: 0.5,
    formulas.INNER_PRODUCT: -1.0,
}


def leaves(n_features: int, fewest: int) -> np.ndarray:
    """Order the features, with -1 for none, so that adding neighbours again and again is `fold`."""
    widths = [n_features]
    while widths[-1] > 1:
        widths.append(widths[-1] - widths[-1] // 2)
    order = np.zeros(1, np.int32)
    for width in widths[-2::-1]:  # undo each fold, from the last
        half = width // 2
        partners = np.where((order >= 0) & (order < half), order + width - half, -1)
        order = np.stack([order, partners], axis=1).ravel()
    return np.pad(order, (0, max(0, fewest - len(order))), constant_values=-1)


def pick(kernels: Kernels, into: Neighbors, lists: dict[str, Any]) -> None:
    """Write the nearest of the measured rows on each list `into` place, in order."""
    m, k = into.indices.shape
    grid = (m, min(_sharing(kernels, m), ceil(2 * k / THREADS)))
    kernels.launch("pick", grid, THREADS, k=k, **into._asdict(), **lists)


def _sharing(kernels: Kernels, n_queries: int) -> int:
    """Return how many blocks should share a list, so that few queries still fill the card."""
    return ceil(16 * kernels.processors / n_queries)


class Finisher:
    """Gives the bits of `core.topk.rank`, for the dot-product metrics."""

    def __init__(self, points: Points, kernels: Kernels) -> None:
        self.points, self.kernels = points, kernels
        self.rows = kernels.xp.ascontiguousarray(points.values)
        self.order = kernels.xp.asarray(leaves(points.n_features, 128).reshape(32, -1).T.copy())

    def rank(self, queries: Points, lists: Lists, into: Neighbors) -> None:
        """Measure the rows on `lists`, which are used up, and write the nearest `into` place."""
        kernels, points, metric = self.kernels, self.points, self.points.metric
        xp, (m, k) = kernels.xp, into.indices.shape
        keys, n_groups = xp.empty((m, lists.capacity), np.int64), len(self.order) // 4
        kernels.launch(
            "measure",
            (m, min(_sharing(kernels, m), k // 2 + 4)),
            THREADS,
            8 * THREADS * n_groups.bit_length(),
            queries=xp.ascontiguousarray(queries.values),
            query_itemsize=queries.values.itemsize,
            query_lengths=queries.lengths if metric.unit else keys,  # not read unless unit
            rows=self.rows,
            row_itemsize=self.rows.itemsize,
            row_lengths=points.lengths if metric.unit else keys,
            n_features=points.n_features,
            order=self.order,
            n_groups=n_groups,
            is_unit=metric.unit,
            is_product=metric.formula is formulas.INNER_PRODUCT,
            factor=FACTORS.get(metric.formula, 1.0),
            step=lists.table.step,
            n_rows=len(points),
            keys=keys,
            **lists.arguments,
        )
        if metric.formula not in FACTORS:  # the key of a total or a distance above 0 is its bits
            totals, width = keys.view(np.float64), points.n_features
            keys = elementwise(finish, totals, width, formula=metric.formula, p=2.0).view(np.int64)
        pick(kernels, into, lists.arguments | {"keys": keys})

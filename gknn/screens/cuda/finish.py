"""Ranks shortlists in two kernels, where the shared path would take dozens and wait for several."""

from math import ceil

import numpy as np

from gknn.core import formulas
from gknn.core.points import Points
from gknn.core.topk import Found
from gknn.screens.cuda.kernels import THREADS, Kernels
from gknn.screens.cuda.lists import Lists

# The formulas that `measure` can finish: a total times this factor, or with 0 its square root.
FACTORS = {
    formulas.EUCLIDEAN: 0.0,
    formulas.SQEUCLIDEAN: 1.0,
    formulas.HALF_SQEUCLIDEAN: 0.5,
    formulas.INNER_PRODUCT: -1.0,
}


def fold_order(n_features: int) -> np.ndarray:
    """Lay out the features, with -1 for none, so that balanced sums add them as `fold` does.

    Add neighbouring rows of the result, again and again, and then fold its 32 columns in halves.
    """
    widths = [n_features]
    while widths[-1] > 1:
        widths.append(widths[-1] - widths[-1] // 2)
    order = np.zeros((1, 1), np.int32)
    for width in widths[-2::-1] + [1] * (8 - len(widths)):  # undo each fold, from the last
        half = width // 2
        partners = np.where((order >= 0) & (order < half), order + width - half, -1)
        order = np.hstack([order, partners])
        order = order.reshape(-1, min(32, order.shape[1]))
    return order


class Finisher:
    """Gives the bits of `core.topk.rank`, for the formulas in `FACTORS`."""

    def __init__(self, points: Points, kernels: Kernels) -> None:
        self.points, self.kernels = points, kernels
        self.rows = kernels.xp.ascontiguousarray(points.values)
        self.order = kernels.xp.asarray(fold_order(points.n_features))

    def rank(self, queries: Points, lists: Lists, into: Found) -> None:
        """Measure the rows on `lists`, which are used up, and write the nearest `into` place."""
        kernels, points, metric = self.kernels, self.points, self.points.metric
        xp, (m, k) = kernels.xp, into.rows.shape
        keys = xp.empty((m, lists.capacity), np.int64)
        sharing = ceil(16 * kernels.processors / m)  # so that few queries still fill the card
        kernels.launch(
            "measure",
            (m, min(sharing, k // 2 + 4)),
            THREADS,
            queries=xp.ascontiguousarray(queries.values),
            query_itemsize=queries.values.itemsize,
            query_lengths=queries.lengths if metric.unit else keys,  # not read unless unit
            rows=self.rows,
            row_itemsize=self.rows.itemsize,
            row_lengths=points.lengths if metric.unit else keys,
            n_features=points.n_features,
            order=self.order,
            n_groups=len(self.order) // 4,
            is_unit=metric.unit,
            is_product=metric.formula is formulas.INNER_PRODUCT,
            factor=FACTORS[metric.formula],
            step=lists.table.step,
            n_rows=len(points),
            keys=keys,
            **lists.arguments,
        )
        grid = (m, min(sharing, ceil(2 * k / THREADS)))
        kernels.launch("pick", grid, THREADS, keys=keys, k=k, **into._asdict(), **lists.arguments)

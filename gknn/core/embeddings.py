"""Changes of coordinates that turn a metric into a plainer one.

Each takes float64 rows, which it may overwrite. A row's result depends on no other row, nor on
how a library orders a sum, so identical rows stay identical in any batch.
"""

import numpy as np

from gknn.backends import Array, move, namespace
from gknn.core.elementary import sin_and_cos
from gknn.core.measure import fold


def centred(rows: Array) -> Array:
    """Subtract from each row its own mean. A constant row becomes zeros, exactly."""
    rows = rows - rows[:, :1]
    return rows - (fold(rows.T.copy()) / rows.shape[1])[:, None]


def on_the_sphere(rows: Array) -> Array:
    """Turn latitudes and longitudes, in radians, into points on the unit sphere."""
    (height, ring), (sin, cos) = sin_and_cos(rows[:, 0]), sin_and_cos(rows[:, -1])
    return namespace(rows).stack([ring * cos, ring * sin, height], axis=1)


def scaled(rows: Array, factors: np.ndarray) -> Array:
    """Multiply each column by its factor."""
    rows *= move(factors, namespace(rows))
    return rows


def mixed(rows: Array, factors: np.ndarray) -> Array:
    """Multiply each row, as a column, by upper triangular `factors`, one feature at a time."""
    xp = namespace(rows)
    columns, triangle = rows.T.copy(), move(factors, xp)
    result = xp.zeros(columns.shape)
    for j in range(len(columns)):
        result[: j + 1] += triangle[: j + 1, j : j + 1] * columns[j]
    return result.T.copy()

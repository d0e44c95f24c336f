"""Changes of coordinates that turn a metric into a plainer one.

Each takes float64 rows, which it may overwrite. A row's result depends on no other row, nor on
how a library orders a sum, so identical rows stay identical in any batch.
"""

import numpy as np

from gknn.backends import Array, move, namespace, twins
from gknn.backends.elementwise import elementwise
from gknn.core.elementary import sin_and_cos
from gknn.core.measure import fold


def centred(rows: Array) -> Array:
    """Subtract from each row its own mean. A constant row becomes zeros, exactly."""
    rows = rows - rows[:, :1]
    return elementwise(_less_mean, rows, fold(rows.T.copy())[:, None], rows.shape[1])


def _less_mean(values: Array, total: Array, count: int) -> Array:
    return values - total / count


def on_the_sphere(rows: Array) -> Array:
    """Turn latitudes and longitudes, in radians, into points on the unit sphere."""
    return namespace(rows).stack(elementwise(_on_the_sphere, rows[:, 0], rows[:, -1]), axis=1)


def _on_the_sphere(latitude: Array, longitude: Array) -> tuple[Array, Array, Array]:
    (height, ring), (sin, cos) = sin_and_cos(latitude), sin_and_cos(longitude)
    return ring * cos, ring * sin, height


def scaled(rows: Array, factors: np.ndarray) -> Array:
    """Multiply each column by its factor."""
    rows *= move(factors, namespace(rows))
    return rows


@twins.on_gpu(twins.mixed)
def mixed(rows: Array, factors: np.ndarray) -> Array:
    """Multiply each row, as a column, by upper triangular `factors`, one feature at a time."""
    columns = rows.T.copy()
    result = np.zeros(columns.shape)
    for j in range(len(columns)):
        result[: j + 1] += factors[: j + 1, j : j + 1] * columns[j]
    return result.T.copy()

"""The whole classifier: broadcast distances, top-k, bincount vote. Start reading here.

The same lines run on NumPy arrays and on CuPy arrays, and give the same bits. They hold every pair
in memory at once, so they suit small inputs only. The rest of the package is faster ways to these
answers, and wrappers around those; the tests hold it all to this file.

>>> X, labels = np.array([[0.0], [1.0], [5.0], [6.0]]), np.array([0, 0, 1, 1])
>>> classify(X, labels, np.array([[0.4], [4.0]]), k=3)
array([0, 1])
"""

import numpy as np

from gknn.backends import Array, namespace
from gknn.core import vote
from gknn.core.metrics import METRICS, Metric
from gknn.core.points import Points
from gknn.core.topk import Neighbors, keep_nearest

EUCLIDEAN = METRICS["euclidean"]


def all_distances(X: Array, Q: Array, metric: Metric = EUCLIDEAN) -> Array:
    """Return the (n_queries, n_rows) float64 distances from the queries `Q` to the rows `X`."""
    xp = namespace(X)
    # Nothing has checked these values, so they are given the care that extreme ones need.
    rows, queries = Points.of(X, metric, extreme=True), Points.of(Q, metric, extreme=True)
    # A column of queries against a row of rows: the indices broadcast to every pair.
    return queries.distances(xp.arange(len(Q))[:, None], rows, xp.arange(len(X))[None, :])


def nearest(X: Array, Q: Array, k: int, metric: Metric = EUCLIDEAN) -> Neighbors:
    """Return each query's `k` nearest rows, ordered by distance and then by index."""
    xp = namespace(X)
    distances = all_distances(X, Q, metric)
    indices = xp.zeros(distances.shape, np.int64) + xp.arange(len(X))
    return keep_nearest(Neighbors(distances, indices), k)


def classify(
    X: Array,
    labels: Array,
    Q: Array,
    k: int,
    metric: Metric = EUCLIDEAN,
    weighting: vote.Weighting = "uniform",
) -> Array:
    """Return the label that each query's neighbours elect. `labels` are whole numbers from 0."""
    distances, indices = nearest(X, Q, k, metric)
    weights = vote.weigh(distances, weighting)
    winners, _ = vote.elect(labels[indices], weights, n_classes=int(labels.max()) + 1)
    return winners

"""Each library's way to build an index and search it.

A peer is a function of a `Task`. It converts the data to what it needs, which is not timed, and
returns `build`, which returns `search(queries)`, and the queries to give that.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gknn

Contender = tuple[Callable[[], Callable[[Any], Any]], Any]
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


class Task(NamedTuple):
    """A search for the `k` nearest or, given a `radius`, for all within it."""

    X: np.ndarray
    Q: np.ndarray | None  # None: every row against the others
    metric: str = "euclidean"
    k: int = 10
    radius: float | None = None

    def for_peers(self, dtype: Any = None) -> tuple[np.ndarray, np.ndarray, int]:
        """Return float rows and queries, and a k that leaves room for a row's own number."""
        X = self.X.astype(dtype or np.result_type(self.X, np.float32), copy=False)
        Q = X if self.Q is None else self.Q.astype(X.dtype, copy=False)
        return X, Q, self.k + (self.Q is None)


def index(task: Task, algorithm: str = "auto") -> Contender:
    def build() -> Any:
        built = gknn.Index(task.X, task.metric, backend="numpy", algorithm=algorithm)
        if task.radius is None:
            return lambda Q: built.search(Q, task.k)[1]
        return lambda Q: built.within(Q, task.radius)[1]

    return build, task.Q


def _estimator(kind: Any, task: Task, X: Any, Q: Any, **options: Any) -> Contender:
    def build() -> Any:
        model = kind(n_neighbors=task.k, metric=task.metric, **options).fit(X)
        if task.radius is None:
            return lambda Q: model.kneighbors(Q)[1]
        return lambda Q: model.radius_neighbors(Q, task.radius)[1]

    return build, None if task.Q is None else Q


def estimator(task: Task) -> Contender:
    return _estimator(gknn.NearestNeighbors, task, task.X, task.Q, backend="numpy")


def sklearn(task: Task) -> Contender:
    from sklearn.neighbors import NearestNeighbors

    X, Q, _ = task.for_peers()
    # Only its trees need n_jobs, whose start-up would slow a small job down.
    return _estimator(NearestNeighbors, task, X, Q, n_jobs=-1 if len(X) > 5000 else None)


def intelex(task: Task) -> Contender:
    from sklearnex.neighbors import NearestNeighbors

    return _estimator(NearestNeighbors, task, *task.for_peers()[:2], algorithm="brute")


def faiss(task: Task, multiplies: bool = True) -> Contender:
    import faiss

    X, Q, k = task.for_peers(np.float32)
    kinds = {"euclidean": "L2", "manhattan": "L1", "chebyshev": "Linf"}
    kind = getattr(faiss, f"METRIC_{kinds.get(task.metric, 'INNER_PRODUCT')}")

    def unit(rows: np.ndarray) -> np.ndarray:
        if task.metric == "cosine":
            rows = rows.copy()
            faiss.normalize_L2(rows)
        return rows

    def build() -> Any:
        flat = faiss.IndexFlat(X.shape[1], kind)
        flat.add(unit(X))

        def search(Q: np.ndarray) -> Any:
            faiss.cvar.distance_compute_blas_threshold = 0 if multiplies else 1 << 30
            if task.radius is None:
                return flat.search(unit(Q), k)[1]
            ends, _, rows = flat.range_search(Q, task.radius**2)
            return np.split(rows, ends[1:-1].astype(np.int64))

        return search

    return build, Q


def faiss_binary(task: Task) -> Contender:
    """Search packed bits by their Hamming distance, which is the only one that it has."""
    import faiss

    X, Q = (np.packbits(rows, axis=1) for rows in (task.X, task.Q))

    def build() -> Any:
        flat = faiss.IndexBinaryFlat(8 * X.shape[1])
        flat.add(X)
        return lambda Q: flat.search(Q, task.k)[1]

    return build, Q


def pykdtree(task: Task, leaf_size: int) -> Contender:
    from pykdtree.kdtree import KDTree

    X, Q, k = task.for_peers()

    def build() -> Any:
        tree = KDTree(X, leaf_size)
        return lambda Q: tree.query(Q, k)[1]

    return build, Q


def ckdtree(task: Task, leaf_size: int, workers: int | None = THREADS) -> Contender:
    from scipy.spatial import cKDTree

    X, Q, k = task.for_peers(np.float64)
    options = {"p": POWERS[task.metric], "workers": workers}

    def build() -> Any:
        tree = cKDTree(X, leaf_size, balanced_tree=False, compact_nodes=False)
        if task.radius is None:
            return lambda Q: tree.query(Q, k, **options)[1]
        return lambda Q: tree.query_ball_point(Q, task.radius, return_sorted=False, **options)

    return build, Q


def quitefastmst(task: Task) -> Contender:
    from quitefastmst import knn_euclid

    X, Q, k = task.for_peers(np.float64)
    return lambda: lambda Q: knn_euclid(X, k, Q)[1], Q  # it keeps no index


def usual_setting(name: str, task: Task) -> Callable[[Task], Contender]:
    """Return the one setting of a peer that is timed where each run takes a process."""
    all_settings = settings(name, task, len(task.Q))
    return all_settings[len(all_settings) // 2]


def settings(name: str, task: Task, n_queries: int) -> list[Callable[[Task], Contender]]:
    """Return the peer `name` in each of the settings that may be its best."""
    if name == "Faiss":  # by default it multiplies matrices only for far larger batches than gain
        return [faiss] + [partial(faiss, multiplies=False)] * (n_queries <= 200)
    if name in ("pykdtree", "cKDTree"):
        tree = pykdtree if name == "pykdtree" else ckdtree
        if name == "cKDTree" and n_queries < 1000:  # starting its threads takes longer than these
            tree = partial(ckdtree, workers=1)
        sizes = (8, 16, 32) if task.X.shape[1] < 5 else (16, 32, 64)
        return [partial(tree, leaf_size=size) for size in sizes]
    others = {"intelex": intelex, "scikit-learn": sklearn, "quitefastmst": quitefastmst}
    return [(others | {"Faiss binary": faiss_binary})[name]]

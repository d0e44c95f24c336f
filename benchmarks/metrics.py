"""Times each named metric, sparse rows and radius search beside scikit-learn.

Run as `python -m benchmarks.metrics [CASE...]`. A time is for build and search. scikit-learn's is
that of its fastest algorithm, on every core.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import VALID_METRICS, NearestNeighbors

from benchmarks.timing import best_time, milliseconds
from gknn import Index

K = 10
PLAIN = "euclidean sqeuclidean manhattan chebyshev cosine correlation canberra braycurtis"
BOOLEAN = "hamming jaccard dice rogerstanimoto russellrao sokalsneath yule"


class Case(NamedTuple):
    label: str
    X: Any
    Q: Any
    metric: str
    params: dict[str, Any] | None = None
    radius: float | None = None


def tf_idf(n_rows: int, rng: np.random.Generator) -> Any:
    """Make documents of 100 words each, from two million that follow Zipf's law."""
    words = (2e6 ** rng.random(100 * n_rows)).astype(np.int32) - 1
    entries = np.ones(len(words)), (np.arange(len(words), dtype=np.int32) // 100, words)
    return TfidfTransformer().fit_transform(sparse.csr_array(entries, shape=(n_rows, 2_000_000)))


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    X, Q = rng.random((20_000, 32)), rng.random((1000, 32))
    for name in PLAIN.split():
        yield Case(name, X, Q, name)
    yield Case("minkowski, p = 3", X, Q[:300], "minkowski", {"p": 3})
    yield Case("minkowski, p = 2.5", X, Q[:300], "minkowski", {"p": 2.5})
    yield Case("minkowski, weighted", X, Q[:300], "minkowski", {"p": 2, "w": Q[0]})
    yield Case("seuclidean", X, Q, "seuclidean", {"V": X.var(axis=0)})
    yield Case("mahalanobis", X, Q[:100], "mahalanobis", {"VI": np.linalg.inv(np.cov(X.T))})
    holed = [np.where(rng.random(rows.shape) < 0.1, np.nan, rows) for rows in (X, Q)]
    yield Case("nan_euclidean", *holed, "nan_euclidean")
    for name in BOOLEAN.split():
        yield Case(name, X > 0.5, Q > 0.5, name)
    places = rng.uniform(-1.5, 1.5, (220_000, 2))
    yield Case("haversine", places[:200_000], places[200_000:], "haversine")
    yield Case("precomputed", cdist(X[:3000], X[:3000]), cdist(X[-6000:], X[:3000]), "precomputed")
    yield Case("radius", X, rng.random((5000, 32)), "euclidean", radius=1.6)
    yield Case(
        "radius, few features", *np.split(rng.random((250_000, 3)), [200_000]), "l2", None, 0.03
    )
    texts = tf_idf(52_000, rng)
    for name, n_queries in ("cosine", 2000), ("euclidean", 2000), ("manhattan", 200):
        yield Case(f"sparse {name}", texts[:50_000], texts[-n_queries:], name)


def ours(case: Case) -> Any:
    index = Index(case.X, case.metric, metric_params=case.params, backend="numpy")
    return index.search(case.Q, K) if case.radius is None else index.within(case.Q, case.radius)


def theirs(case: Case, algorithm: str, n_jobs: int | None) -> Any:
    model = NearestNeighbors(
        metric=case.metric, metric_params=case.params, algorithm=algorithm, n_jobs=n_jobs
    ).fit(case.X)
    if case.radius is None:
        return model.kneighbors(case.Q, K)
    return model.radius_neighbors(case.Q, case.radius, sort_results=True)


def compare(case: Case) -> str:
    """Return the table's row for `case`, having checked that the distances agree."""
    # Its trees win on few features only, and its threads do not help every metric.
    trees = [tree for tree in ("kd_tree", "ball_tree") if case.metric in VALID_METRICS[tree]]
    settings = [(tree, -1) for tree in trees if case.X.shape[1] <= 3]
    settings = settings or [("brute", -1), ("brute", None)]
    peer, expected = min(
        (best_time(partial(theirs, case, *each)) for each in settings), key=itemgetter(0)
    )
    mine, found = best_time(partial(ours, case))
    np.testing.assert_allclose(np.hstack(found[0]), np.hstack(expected[0]), atol=1e-6)
    n, d = case.X.shape
    size = f"{n:,} x {case.Q.shape[0]:,} x {d:,}"
    times = f"{milliseconds(mine)} | {milliseconds(peer)}"
    return f"| {case.label} | {size} | {times} | {peer / mine:.1f}x |"


def main(wanted: list[str]) -> None:
    warnings.simplefilter("ignore", SyntaxWarning)  # scikit-learn's, about p in metric_params
    print("| Case | Rows x queries x features | gknn (ms) | scikit-learn (ms) | Speed-up |")
    print("|---|---|--:|--:|--:|")
    for case in cases():
        if not wanted or any(word in case.label for word in wanted):
            print(compare(case), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

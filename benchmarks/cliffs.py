"""Times ordinary input that is awkward for a screen or a vote, beside the fastest peer."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import neighbors

import gknn
from benchmarks import datasets, peers
from benchmarks.searches import time_of
from benchmarks.timing import best_time, milliseconds

Timing = Callable[[], float]


def searches(X: Any, Q: Any, metric: str = "euclidean") -> tuple[Timing, str, Timing]:
    task = peers.Task(X, Q, metric)
    return lambda: time_of(peers.index(task))[0], "Faiss", lambda: time_of(peers.faiss(task))[0]


def estimators(use: Callable[[Any], Any]) -> tuple[Timing, str, Timing]:
    """`use` takes the module that has the classes."""

    def seconds(module: Any) -> float:
        return best_time(partial(use, module))[0]

    return partial(seconds, gknn), "scikit-learn", partial(seconds, neighbors)


def cases() -> Iterator[tuple[str, Timing, str, Timing]]:
    X, Q = datasets.generated("normal", 50_000, 1000, 64)
    long = X * np.where(np.arange(len(X)) % 20_000 == 7, 1e5, 1)[:, None].astype(np.float32)
    lengths = np.random.default_rng(0).lognormal(size=(len(X), 1)).astype(np.float32)
    yield "Inner product, log-normal lengths", *searches(X * lengths, Q, "inner_product")
    yield "Inner product, three rows 1e5 times longer", *searches(long, Q, "inner_product")
    yield "Queries of zeros, cosine", *searches(X, Q * 0, "cosine")
    yield "Queries of zeros, inner product", *searches(X, Q * 0, "inner_product")
    yield "Queries 1e7 times farther out", *searches(X, Q * 1e7)
    yield "240 rows of 120,000 features", *searches(*datasets.generated("normal", 240, 60, 120_000))

    wide, some = datasets.generated("normal", 5000, 300, 768)
    yield (
        "A radius that covers all of 5,000 rows of 768",
        *estimators(lambda m: m.NearestNeighbors(radius=99).fit(wide).radius_neighbors(some)),
    )
    y = np.random.default_rng(0).random((5000, 2000))
    yield (
        "A regressor with 2,000 outputs",
        *estimators(lambda m: m.KNeighborsRegressor().fit(X[:5000], y).predict(Q)),
    )

    def weighted(sample_weight: Any) -> float:
        fit = partial(gknn.KNeighborsClassifier().fit, X, np.arange(len(X)) % 3)
        return best_time(lambda: fit(sample_weight=sample_weight).predict(Q))[0]

    few = partial(weighted, np.arange(len(X)) % 1000 == 0)
    yield "Weights of zero on all but 50 rows", few, "gknn, unweighted", partial(weighted, None)


def main(wanted: list[str]) -> None:
    print("| Input | gknn | Beside | Lead |\n|---|--:|--:|--:|")
    for label, ours, peer, theirs in cases():
        if not wanted or any(word in label for word in wanted):
            mine, other = ours(), theirs()
            times = f"{milliseconds(mine)} | {peer}, {milliseconds(other)}"
            print(f"| {label} | {times} | {other / mine:.2f}x |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Runs every backend and screen of this machine against the reference, on hostile data."""

from collections import Counter
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from gknn import planner, progress
from gknn.backends import device
from gknn.index import Index


class Outcome(NamedTuple):
    """One screen on one case."""

    backend: str
    screen: str
    case: str  # with a note if other screens answered some queries, or an error was raised
    agreed: bool
    seconds: float  # to build and to search, once any kernels are compiled


class Case(NamedTuple):
    """Data, and a question to put to an index of it."""

    name: str
    X: Any
    ask: Callable[[Index], Any]
    metric: str = "euclidean"
    p: float = 2


def run() -> Iterator[Outcome]:
    """Yield the outcome of each case on each screen that serves it."""
    backends = ["numpy"] if device.obstacle() else ["numpy", "cupy"]
    names = dict.fromkeys(screen.name for screen in planner.SCREENS)
    for case in cases():
        expected = _bits(case.ask(_index(case, "numpy", "reference")))
        for backend in backends:
            for screen in names:
                is_oracle = (backend, screen) == ("numpy", "reference")
                if not is_oracle and (outcome := _compare(case, backend, screen, expected)):
                    yield outcome
    if "cupy" in backends:
        yield _compare_votes()


def cases() -> Iterator[Case]:
    """Yield the kinds of data on which fast searches go wrong."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)

    def nearest(name: str, values: Any, k: int, metric: str = "euclidean", p: float = 2) -> Case:
        return Case(name, values[30:], lambda index: index.search(values[:67], k), metric, p)

    def normal(d: int, n: int = 1531) -> np.ndarray:
        return rng.normal(size=(n, d))

    wild = normal(24)
    wild[[3, 40, 900]] *= 1e9
    clusters = np.tile(normal(17, 7), (220, 1)) * 1e4 + normal(17, 1540)
    directions = normal(129, 700)
    directions[[5, 50]] = 0
    grid = rng.integers(0, 3, (1531, 6)).astype(np.float64)
    counts = rng.integers(1, 4, (600, 300)) * (rng.random((600, 300)) < 0.03)

    yield nearest("ties", grid, 33)
    yield nearest("a large shared offset", 1.7e9 + normal(3), 5)
    yield nearest("tight, far-apart clusters", clusters, 5)
    yield nearest("outliers", wild, 10)
    yield nearest("k = 1,024", normal(9), 1024)
    yield nearest("float32 subnormals", (normal(12) * 1e-41).astype(np.float32), 4)
    yield nearest("squares that vanish", normal(5, 300) * 1e-200, 4)
    yield nearest("cosine, with rows of zeros", directions, 7, "cosine")
    yield nearest("inner product", normal(33) * rng.lognormal(size=(1531, 1)), 7, "inner_product")
    yield nearest("Manhattan ties", grid, 9, "manhattan")
    yield nearest("shared bits", grid > 1, 9, "jaccard")
    yield nearest("a fractional power", normal(7), 5, "minkowski", p=2.5)
    yield nearest("haversine", normal(2).clip(-1.5, 1.5), 5, "haversine")
    yield nearest("sparse rows", csr_array(counts), 5)
    yield Case("a radius, on its boundary", grid, lambda index: index.pairs_within(grid[:67], 1.0))


def _index(case: Case, backend: str, algorithm: str) -> Index:
    return Index(case.X, case.metric, case.p, backend=backend, algorithm=algorithm)


def _bits(arrays: Any) -> list[bytes]:
    return [array.tobytes() for array in arrays]


def _compare(case: Case, backend: str, screen: str, expected: list[bytes]) -> Outcome | None:
    """Return None if this screen does not serve this case on this backend."""
    others: Counter[str] = Counter()
    try:
        try:
            index = _index(case, backend, screen)
        except ValueError:  # the reference took the data, so it is the algorithm that is refused
            return None
        if index.plan(1, 1) != (backend, screen):
            return None
        with progress.watching(lambda name, n_queries: others.update([name])):
            first = _bits(case.ask(index))
        began = perf_counter()
        second = _bits(case.ask(_index(case, backend, screen)))
        seconds = perf_counter() - began
    except Exception as error:  # one failure must not hide the rest
        return Outcome(backend, screen, f"{case.name} (raised {error!r})", False, 0.0)
    share = "some" if others.pop(screen, 0) else "all"
    note = f" ({share} handed on to {', '.join(others)})" if others else ""
    return Outcome(backend, screen, case.name + note, first == second == expected, seconds)


def _compare_votes() -> Outcome:
    """Compare what comes before and after a search on the GPU: scaling and voting."""
    import cupy

    from gknn.estimators import KNeighborsClassifier

    rng, name = np.random.default_rng(0), "scaling and weighted votes"
    X, y = rng.lognormal(size=(900, 11)), rng.integers(0, 7, 900)

    def shares(backend: str, rows: Any) -> tuple[bytes, str]:
        model = KNeighborsClassifier(15, weights="distance", scale="zscore", backend=backend)
        model.fit(rows[67:], y[67:])
        return model.predict_proba(rows[:67]).tobytes(), model.plan(67, 15).screen

    try:
        shares("cupy", cupy.asarray(X))
        began = perf_counter()
        found, screen = shares("cupy", cupy.asarray(X))
        seconds = perf_counter() - began
    except Exception as error:
        return Outcome("cupy", "auto", f"{name} (raised {error!r})", False, 0.0)
    return Outcome("cupy", screen, name, found == shares("numpy", X)[0], seconds)

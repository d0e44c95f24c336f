"""The one fixture that runs a test on every backend and screen, and the data that tries them."""

from collections import Counter
from importlib import import_module
from math import inf
from typing import NamedTuple

import numpy as np
import pytest

import gknn
from gknn import progress
from gknn.backends import to_host
from gknn.screens.cpu.direct.screen import Direct
from gknn.screens.cpu.float32.screen import Float32
from gknn.screens.cpu.int8.screen import Int8, ProjectedInt8
from gknn.screens.cpu.tree.screen import Tree
from gknn.screens.cuda.direct import GpuDirect
from gknn.screens.cuda.fused import Fused
from gknn.screens.matmul import Matmul32, Matmul64
from gknn.screens.reference import Reference

DOT_PRODUCTS = ("euclidean", "cosine", "inner_product")
NORMS = ("euclidean", "manhattan", "chebyshev")
METRICS = (*DOT_PRODUCTS, "manhattan", "chebyshev")


class Case(NamedTuple):
    """A screen on a backend, and what it serves of the suite's metrics and widths."""

    id: str
    backend: str
    kind: type
    metrics: tuple[str, ...]
    most_features: float = inf

    def serves(self, metric="euclidean", width=1):
        return metric in self.metrics and width <= self.most_features

    def param(self, *values):
        marks = [pytest.mark.cupy] if self.backend == "cupy" else []
        return pytest.param(self, *values, id="-".join(map(str, (self.id, *values))), marks=marks)


# A screen that refuses what is declared here fails, and so does one that serves more.
CASES = [
    Case("numpy-reference", "numpy", Reference, METRICS),
    Case("numpy-matmul32", "numpy", Matmul32, DOT_PRODUCTS),
    Case("numpy-matmul64", "numpy", Matmul64, DOT_PRODUCTS),
    Case("numpy-int8", "numpy", Int8, METRICS),
    Case("numpy-float32", "numpy", Float32, DOT_PRODUCTS),
    Case("numpy-tree", "numpy", Tree, NORMS, most_features=16),
    Case("numpy-direct", "numpy", Direct, METRICS),
    Case("cupy-reference", "cupy", Reference, METRICS),
    Case("cupy-matmul", "cupy", Matmul64, DOT_PRODUCTS),
    Case("cupy-fused", "cupy", Fused, DOT_PRODUCTS),
    Case("cupy-direct", "cupy", GpuDirect, METRICS),
]
CUDA_SCREENS = (Fused, GpuDirect)
PROJECTED = ("numpy", ProjectedInt8)  # it serves wide rows only, so it has tests of its own


class Trial:
    """Searches with one screen first, and knows which screens answered."""

    def __init__(self, backend, kind):
        self.backend, self.kind, self.xp = backend, kind, import_module(backend)
        self.answered = Counter()

    def index(self, X, metric="euclidean", **options):
        """Build an index on this screen, which must serve the metric and the width."""
        return gknn.Index(X, metric, backend=self.backend, algorithm=self.kind.name, **options)

    def search(self, index, Q, k, share=1.0):
        """Search, and make sure that this screen itself answered that `share` of the queries."""
        self.answered.clear()
        with progress.watching(lambda name, count: self.answered.update({name: count})):
            distances, rows = index.search(Q, k)
        assert self.answered[self.kind.name] >= share * len(rows) - 1e-6, self.answered
        return to_host(distances), to_host(rows)

    def check(self, X, Q, k, metric="euclidean", share=1.0, **options):
        """Search, compare every bit with the reference on NumPy, and return the result."""
        found = self.search(self.index(X, metric, **options), Q, k, share)
        p = options.get("p", 2)
        oracle = gknn.Index(X, metric, p, backend="numpy", algorithm="reference")
        assert_same(found, oracle.search(Q, k))
        return found


def assert_same(found, expected):
    assert (found[0].dtype, found[1].dtype) == (np.float64, np.int64)
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_array_equal(found[0].view(np.int64), expected[0].view(np.int64))


def trial_of(backend, kind, monkeypatch):
    """Give screens that share a name one each, so that `algorithm` picks `kind` itself."""
    for twin in (Matmul32, ProjectedInt8):
        monkeypatch.setattr(twin, "name", twin.__name__)
    return Trial(backend, kind)


@pytest.fixture(params=[case.param() for case in CASES])
def screen(request, monkeypatch):
    """A `Trial` for each backend and screen in turn."""
    case = request.param
    if case.backend == "cupy":
        request.getfixturevalue("tensor_cores" if case.kind in CUDA_SCREENS else "cupy")
    return trial_of(case.backend, case.kind, monkeypatch)


def where_served(name, values, served=True):
    """Run a test on each "metric" or "width" in `values`, and each screen that serves it."""
    pairs = [(case, value) for case in CASES for value in values]
    params = [case.param(value) for case, value in pairs if case.serves(**{name: value}) == served]
    return pytest.mark.parametrize(("screen", name), params, indirect=["screen"])


def make(kind, n, d, seed=0):
    """Return `n` rows of a kind that is hard for some bound."""
    random = np.random.default_rng(seed)
    normal = random.standard_normal((n, d))
    if kind == "normal":
        return normal.astype(np.float32)
    if kind == "ties":
        return random.integers(0, 3, (n, d)).astype(np.uint8)
    if kind == "offset":
        return normal + 1.7e9
    if kind == "heavy tails":
        return np.exp(2 * normal).astype(np.float32)
    if kind == "clusters":
        return normal + 1e4 * random.standard_normal((12, d))[random.integers(12, size=n)]
    if kind == "outliers":
        return normal * np.where(random.random((n, 1)) < 0.01, 1e9, 1)
    if kind == "uneven columns":
        return normal * np.logspace(-3, 3, d)
    if kind == "zero rows":
        return (normal * (random.random((n, 1)) > 0.02)).astype(np.float32)
    if kind == "subnormal":
        return (normal * 1e-41).astype(np.float32)
    raise ValueError(kind)


KINDS = [
    "normal",
    "ties",
    "offset",
    "heavy tails",
    "clusters",
    "outliers",
    "uneven columns",
    "zero rows",
    "subnormal",
]

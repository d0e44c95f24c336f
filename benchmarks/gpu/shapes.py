"""The searches that are timed on a GPU, in groups that each get a process and a table."""

from typing import NamedTuple

import numpy as np

from benchmarks import datasets
from gknn import threads


class Shape(NamedTuple):
    kind: str  # of data
    n_rows: int
    n_queries: int
    n_features: int
    k: int = 10
    metric: str = "euclidean"

    def __str__(self) -> str:
        size = f"{self.n_rows:,} \u00d7 {self.n_queries:,} \u00d7 {self.n_features:,}"
        return f"{self.kind}, {size}, k = {self.k}, {self.metric}".removesuffix(", euclidean")

    def as_toy(self) -> "Shape":
        """Return a search of the same kind that a software card does in a moment."""
        return self._replace(n_rows=130, n_queries=2, n_features=min(self.n_features, 20))


def drawn(count: int) -> list[Shape]:
    """Return shapes that nobody has tuned to; `GKNN_SEED` gives others."""
    random = np.random.default_rng(datasets.SEED)
    least, most = np.log([[20_000, 100, 8, 1], [2_000_000, 30_000, 512, 32]])
    sizes = np.exp(random.uniform(least, most, (count, 4))).round().astype(int).tolist()
    return [Shape("normal", *size) for size in sizes]


MILLION = Shape("normal", 1_000_000, 10_000, 128)
GROUPS = {
    "batches": [
        MILLION,
        Shape("normal", 100_000, 16_384, 128, 16),
        Shape("normal", 200_000, 8_192, 256, 16),
        Shape("MNIST", 60_000, 10_000, 784, 5),
        Shape("normal", 1_000_000, 5_000, 768, 20, "cosine"),
        MILLION._replace(k=100),
        MILLION._replace(n_queries=1),
    ],
    "drawn": drawn(6),
    "awkward": [
        Shape("normal", 100_000, 2_000, 64, metric="manhattan"),
        Shape("normal", 50_000, 2_000, 128, metric="chebyshev"),
        Shape("normal", 1_000_000, 10_000, 3),
        Shape("normal", 2_000_000, 1_000_000, 2),
        Shape("towns", 1_000_000, 10_000, 2),
        Shape("incomes", 1_000_000, 10_000, 12),
        Shape("normal", 2_000, 100, 16),
    ],
}


def load(shape: Shape) -> datasets.Split:
    """Return float32 rows and queries."""
    if shape.kind == "MNIST":
        X, Q = datasets.mnist()
        return X[: shape.n_rows].astype(np.float32), Q[: shape.n_queries].astype(np.float32)
    values = np.empty((shape.n_rows + shape.n_queries, shape.n_features), np.float32)

    def fill(piece: slice) -> None:
        random = np.random.default_rng([piece.start, datasets.SEED])
        random.standard_normal(out=values[piece], dtype=np.float32)

    threads.run(fill, threads.slices(len(values), 1 << 15), threads.thread_count(None))
    random = np.random.default_rng(datasets.SEED)
    if shape.kind == "towns":  # a hundred, each a thousandth as wide as the map
        values += random.uniform(0, 1000, (100, shape.n_features))[np.arange(len(values)) % 100]
    elif shape.kind == "incomes":  # one column of a table that nobody has scaled
        values[:, 0] = random.lognormal(10.5, 0.6, len(values))
    return values[: shape.n_rows], values[shape.n_rows :]

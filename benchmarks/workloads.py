"""What is timed, and beside whom."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from random import Random
from typing import Any, NamedTuple

from benchmarks import datasets
from gknn.screens.cpu.native.isa import AVX512_VNNI, lacking

HAS_AVX512 = "avx512f" not in lacking(AVX512_VNNI)


class Row(NamedTuple):
    name: str
    load: Callable[[], datasets.Split]
    options: dict[str, Any]  # of its `peers.Task`
    peers: tuple[str, ...] | None = None  # if not its section's
    batch: int | None = None  # time only searches, of so many queries each, on a built index
    itself: bool = False  # every row against the others


class Section(NamedTuple):
    title: str
    peers: tuple[str, ...]
    rows: list[Row]


def real(name: str, load: Any, peers: Any = None, batch: Any = None, **options: Any) -> Row:
    return Row(name, load, options, peers, batch, options.pop("itself", False))


def made(kind: str, n: int, m: int, d: int, dtype: str = "float32", **options: Any) -> Row:
    return real(kind, partial(datasets.generated, kind, n, m, d, dtype), **options)


def drawn(count: int) -> list[Row]:
    """Draw shapes that nobody has tuned for, of up to a few seconds' work for a peer."""
    random, rows = Random(datasets.SEED), []
    while len(rows) < count:
        ranges = (2000, 500_000), (50, 20_000), (13, 1500)
        n, m, d = (round(low * (high / low) ** random.random()) for low, high in ranges)
        kind = random.choice(["normal", "uniform", "log-normal", "low-rank", "clustered"])
        dtype = random.choice(["float32", "float32", "float64", "uint8"])
        options = {"k": random.choice([1, 5, 10, 30])} | random.choice([{}, {"metric": "cosine"}])
        if n * m * d < 1e11 and (n + m) * d < 5e7:
            rows.append((n * m * d, made(kind, n, m, d, dtype, **options)))
    return [row for _, row in sorted(rows, key=itemgetter(0))]


FLAT = ("Faiss", "intelex")
TREES = ("pykdtree", "cKDTree", "quitefastmst")
BATCHES = [
    real("MNIST", datasets.mnist),
    real("MNIST", datasets.mnist, metric="cosine"),
    real("sentence embeddings", datasets.sentences, metric="cosine"),
    real("covertype, z-scored", datasets.covertype),
    made("normal", 200_000, 5000, 16),
    made("normal", 200_000, 5000, 32, metric="cosine"),
    made("normal", 100_000, 5000, 64, "float64"),
    made("normal", 100_000, 5000, 128),
    made("normal", 50_000, 5000, 1024, metric="cosine"),
    made("low-rank", 100_000, 5000, 256),
    made("log-normal", 100_000, 5000, 64),
    made("clustered", 100_000, 5000, 64),
]

SECTIONS = {
    "batch": Section("Batches with AVX-512 VNNI", (*FLAT, "scikit-learn"), BATCHES),
    # intelex cannot be held to AVX2.
    "avx2": Section("Batches with AVX2", FLAT[:1] if HAS_AVX512 else FLAT, BATCHES),
    "drawn": Section("Batches of random shapes", FLAT, drawn(16)),
    "few": Section(
        "Few features",
        TREES,
        [
            real("lidar scan", datasets.lidar, itself=True),
            made("uniform", 1_000_000, 500_000, 2, k=1),
            made("uniform", 1_000_000, 1_000_000, 3, "float64"),
            made("uniform", 1_000_000, 50_000, 6, "float64"),
            made("uniform", 1_000_000, 5000, 12),
            made("uniform", 10_000, 10_000, 2, "float64", k=5),
            made("uniform", 2500, 600, 2, "float64"),
            made("correlated", 300_000, 100_000, 8, "float64"),
            made("correlated", 300_000, 100_000, 12),
        ],
    ),
    "online": Section(
        "One query, and ten, on a built index",
        ("Faiss",),
        [
            row
            for batch in (1, 10)
            for row in (
                real("MNIST", datasets.mnist, batch=batch),
                real("sentence embeddings", datasets.sentences, metric="cosine", batch=batch),
                made("normal", 1_000_000, 1000, 128, batch=batch),
                made("normal", 50_000, 1000, 32, batch=batch),
                made("normal", 10_000, 1000, 16, batch=batch),
                made("uniform", 100_000, 1000, 3, "float64", batch=batch, peers=TREES[:2]),
            )
        ],
    ),
    "many": Section(
        "Many neighbours",
        FLAT,
        [
            real("MNIST", datasets.mnist, k=100),
            real("sentence embeddings", datasets.sentences, metric="cosine", k=200),
            made("normal", 200_000, 3000, 32, k=100),
            made("normal", 100_000, 3000, 128, k=1000),
            made("normal", 200_000, 3000, 32, k=1000),
        ],
    ),
    "norms": Section(
        "Manhattan and Chebyshev",
        FLAT,
        [
            real("covertype, z-scored", datasets.covertype, metric="manhattan"),
            made("normal", 100_000, 2000, 16, metric="manhattan"),
            made("log-normal", 100_000, 2000, 64, metric="manhattan"),
            made("normal", 30_000, 1000, 512, metric="manhattan"),
            made("normal", 100_000, 2000, 16, metric="chebyshev"),
            made("normal", 50_000, 2000, 128, metric="chebyshev"),
        ],
    ),
    "bits": Section(
        "Bits",
        ("Faiss binary",),
        [
            made("binary", 60_000, 400, 768, "bool", metric="hamming"),
            made("binary", 300_000, 2000, 256, "bool", metric="hamming"),
            made("binary", 500_000, 3000, 64, "bool", metric="hamming"),
            made("fingerprints", 80_000, 1500, 1024, "bool", metric="jaccard"),
            made("fingerprints", 30_000, 500, 2048, "bool", metric="dice"),
        ],
    ),
    "radius": Section(
        "Radius search, and every row against the others",
        ("Faiss", "scikit-learn"),
        [
            real("lidar scan", datasets.lidar, ("cKDTree", "scikit-learn"), radius=0.1),
            made("normal", 100_000, 5000, 32, radius=5.0),
            made("normal", 100_000, 5000, 128, radius=12.7),
            made("normal", 5000, 1000, 40, radius=6.5),
            made("normal", 30_000, 1, 64, itself=True),
            real("covertype, z-scored", datasets.covertype, itself=True),
        ],
    ),
    "ties": Section(
        "Ties and duplicates",
        FLAT,
        [
            real("letter recognition", datasets.letters, (*FLAT, *TREES)),
            made("binary", 100_000, 5000, 10, "uint8", peers=(*FLAT, *TREES)),
            made("binary", 100_000, 5000, 64, "uint8", peers=(*FLAT, "Faiss binary")),
            made("all equal", 100_000, 5000, 32),
        ],
    ),
    "small": Section(
        "A thousand rows",
        ("scikit-learn",),
        [
            made("normal", 1000, 100, 3, "float64", k=5),
            made("normal", 1000, 1000, 16, "float64", k=5),
            made("normal", 1000, 200, 64, "float64", k=5),
            made("normal", 1000, 250, 784, "uint8", k=5),
            made("normal", 1000, 100, 384, k=5, metric="cosine"),
        ],
    ),
}

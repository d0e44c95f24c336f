"""The rows and queries that benchmarks search. Real data comes from the folder `GKNN_DATA`."""

import gzip
import os
from pathlib import Path

import numpy as np

from benchmarks import embeddings

Split = tuple[np.ndarray, np.ndarray]
SEED = int(os.environ.get("GKNN_SEED", "3"))


def folder() -> Path:
    if "GKNN_DATA" not in os.environ:
        raise FileNotFoundError("GKNN_DATA is not set")
    return Path(os.environ["GKNN_DATA"])


def split(rows: np.ndarray, n_queries: int) -> Split:
    """Set random rows aside as queries."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[n_queries:], rows[:n_queries]


def generated(kind: str, n: int, m: int, d: int, dtype: str = "float32") -> Split:
    """Return `n` rows and `m` queries of `d` features."""
    random = np.random.default_rng([n, m, d, SEED])
    rows = random.standard_normal((n + m, d), np.float32)
    if kind == "uniform":
        rows = random.random((n + m, d))
    elif kind == "log-normal":
        rows = np.exp(rows)
    elif kind == "low-rank":  # a twelfth of the directions, and some noise
        rank = max(2, d // 12)
        rows = rows[:, :rank] @ random.standard_normal((rank, d)) + 0.1 * rows[:, ::-1]
    elif kind == "correlated":  # three causes behind all columns
        rows = rows[:, :3] @ random.standard_normal((3, d)) + 0.05 * rows[:, ::-1]
    elif kind == "clustered":  # tight, and far apart
        rows += 50 * random.standard_normal((100, d))[random.integers(100, size=n + m)]
    elif kind == "binary":
        rows = rows > 0
    elif kind == "fingerprints":  # a few bits are common, and most are rare
        chances = random.permutation(3 / (np.arange(d) + 4) ** 0.8).astype(np.float32)
        rows = random.random((n + m, d), np.float32) < chances * np.exp(0.3 * rows[:, :1])
    elif kind == "all equal":
        rows[:] = rows[0]
    if dtype == "uint8" and kind != "binary":
        rows = np.clip(128 + (rows - rows.mean()) * (32 / rows.std()), 0, 255)
    rows = rows.astype(dtype)
    return rows[:n], rows[n:]


def mnist() -> Split:
    def read(name: str) -> np.ndarray:
        packed = (folder() / "mnist" / f"{name}-images-idx3-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 784)

    return read("train"), read("t10k")


def sentences() -> Split:
    return split(embeddings.load(), 5000)


def covertype() -> Split:
    rows = np.loadtxt(folder() / "uci/covertype-train.csv", delimiter=",", skiprows=1)[:, 1:-1]
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)
    return split(rows.astype(np.float32), 3000)


def letters() -> Split:
    path = folder() / "uci/letter-recognition.data"
    rows = np.loadtxt(path, np.float32, delimiter=",", usecols=range(1, 17))
    return rows[:16_000], rows[16_000:]


def lidar() -> Split:
    rows = np.load(folder() / "points/lone-star-utm.npz")["xyz"]
    return rows, rows

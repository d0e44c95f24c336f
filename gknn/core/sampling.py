"""The one sampler. Its draws are the same every time, and steer speed, never an answer."""

from functools import lru_cache
from random import Random

import numpy as np


@lru_cache(16)
def _draws(bits: int) -> np.ndarray:
    # Importing NumPy's generators would take as long as a small search does many times over.
    return np.frombuffer(Random(0).randbytes(4 << bits), "<u4") * 2.0**-32


def fractions(count: int) -> np.ndarray:
    """Return `count` numbers between 0 and 1. Do not edit them."""
    return _draws(count.bit_length())[:count]


def indices(n: int, count: int) -> np.ndarray:
    """Return `count` rising indices below `n`, or all: one from each of so many even ranges."""
    count = min(n, count)
    edges = np.arange(count + 1) * n // count
    return edges[:-1] + (fractions(count) * (edges[1:] - edges[:-1])).astype(np.int64)

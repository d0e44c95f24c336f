"""Draws that are the same every time. They steer speed, never an answer."""

from functools import lru_cache

import numpy as np


@lru_cache(16)
def _draws(bits: int) -> np.ndarray:
    return np.random.default_rng(0).random(1 << bits)


def fractions(count: int) -> np.ndarray:
    """Return `count` numbers between 0 and 1. Do not edit them."""
    return _draws(count.bit_length())[:count]


def picks(n: int, count: int) -> np.ndarray:
    """Return `count` numbers below `n`, or all of them: one from each of so many even ranges."""
    count = min(n, count)
    edges = np.arange(count + 1) * n // count
    return edges[:-1] + (fractions(count) * (edges[1:] - edges[:-1])).astype(np.int64)

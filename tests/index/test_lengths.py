"""Queries of zeros, and inner products with uneven rows, against the reference."""

from collections import Counter

import numpy as np
import pytest
from contract import assert_same, make
from hypothesis import given
from hypothesis import strategies as st

import gknn
from gknn import progress

N = 4200
RANDOM = np.random.default_rng(0)
LENGTHS = {
    "even": np.ones(N),
    "log-normal": RANDOM.lognormal(size=N),
    "three long": np.where(np.arange(N) % 2000 == 7, 1e5, 1),
    "every size": 10.0 ** RANDOM.uniform(-30, 30, N),
    "whole, with ties and zeros": RANDOM.choice([0, 1, 2, 3, 6, 12], N),
    "all zeros": np.zeros(N),
}


@pytest.mark.parametrize("metric", ["inner_product", "cosine", "correlation"])
@given(
    lengths=st.sampled_from(list(LENGTHS)),
    kind=st.sampled_from(["normal", "ties"]),
    d=st.sampled_from([2, 9]),
    k=st.sampled_from([1, 7, 300]),
    sign=st.sampled_from([1, -1]),
)
def test_they_have_the_references_bits(metric, lengths, kind, d, k, sign):
    X, Q = make(kind, N, d) * LENGTHS[lengths][:, None], sign * 1.0 * make(kind, 12, d, seed=1)
    Q[[2, 5]] = 0
    index, answered = gknn.Index(X, metric), Counter()
    expected = gknn.Index(X, metric, algorithm="reference").search(Q, k)
    with progress.watching(lambda screen, count: answered.update({screen: count})):
        assert_same(index.search(Q, k), expected)
    assert answered.total() == pytest.approx(len(Q))
    for some in ([2], [2], [2], [0], [0], [0]):  # enough to be offered a shortcut
        assert_same(index.search(Q[some], k), [array[some] for array in expected])


@pytest.mark.parametrize("lengths", ["log-normal", "whole, with ties and zeros"])
def test_with_added_rows_copies_and_a_radius(lengths):
    X = np.tile(make("ties", N, 3) * LENGTHS[lengths][:, None], (3, 1))
    index = gknn.Index(X[: 2 * N + 100], "inner_product")
    index.add(X[2 * N + 100 :])
    reference, Q = gknn.Index(X, "inner_product", algorithm="reference"), X[:600] - 1
    expected = reference.search(Q, 4)
    assert_same(index.search(Q, 4), expected)
    found, within = (each.pairs_within(Q[:9], expected[0][:9, -1]) for each in (index, reference))
    assert [array.tolist() for array in found] == [array.tolist() for array in within]


def test_short_rows_are_never_read():
    X = make("normal", N, 16) * LENGTHS["every size"][:, None]
    index = gknn.Index(X, "inner_product")
    index.search(make("normal", 50, 16, seed=1), 3)
    (block,) = index._contents.segments[0]._blocks
    assert sum(len(band) for band in block.bands.values() if type(band) is np.ndarray) > 0.9 * N

"""A small call that is made again and again skips checks and plans, and must lose nothing by it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from contract import KINDS, assert_same, make
from hypothesis import given
from hypothesis import strategies as st

import gknn

SERVED = {
    "tree": ["euclidean", "manhattan", "chebyshev"],
    "int8": ["euclidean", "cosine", "manhattan", "chebyshev"],
    "float32": ["sqeuclidean", "cosine"],
}
each_screen = pytest.mark.parametrize("algorithm", SERVED)


def in_its_stride(X, Q, k, **options):
    index = gknn.Index(X, **options)
    for _ in range(33):
        index.search(Q, k)
    return index


@each_screen
@given(data=st.data(), kind=st.sampled_from(KINDS), m=st.integers(1, 9), k=st.integers(1, 200))
def test_every_call_gives_the_references_bits(algorithm, data, kind, m, k):
    metric, d = data.draw(st.sampled_from(SERVED[algorithm])), data.draw(st.integers(1, 16))
    X, Q = np.split(make(kind, 2500 + 12 * m, d), [2500])
    index = gknn.Index(X, metric, algorithm=algorithm)
    found = [index.search(batch, k) for batch in np.split(Q, 12)]
    expected = gknn.Index(X, metric, algorithm="reference").search(Q, k)
    assert_same([*map(np.vstack, zip(*found, strict=True))], expected)


@each_screen
def test_it_is_taken_and_reported(algorithm, monkeypatch):
    X, seen = make("normal", 3000, 8), []
    index = in_its_stride(X, X[:1], 4, algorithm=algorithm)
    monkeypatch.delattr(gknn.Index, "_checked_search")
    with gknn.progress.watching(lambda *report: seen.append(report)):
        assert index.search(X[7:8], 4)[1][0, 0] == 7
    assert seen == [(algorithm, 1)]


@each_screen
@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e200, 1e100, 1e-200])
def test_odd_values_get_the_usual_care(algorithm, odd):
    X, Q = np.vstack([np.zeros(8), make("normal", 3000, 8)]), np.zeros((1, 8))
    index = in_its_stride(X, Q, 4, algorithm=algorithm)
    Q[0, 5] = odd
    if odd <= 1e150:
        assert_same(index.search(Q, 4), gknn.Index(X, algorithm="reference").search(Q, 4))
    else:
        with pytest.raises(ValueError, match="row 0, column 5"):
            index.search(Q, 4)


def test_bad_calls_are_still_refused():
    X = make("normal", 3000, 3)
    index = in_its_stride(X, X[:1], 1)
    for Q, k in [(X[:1], True), (X[:1], 1.0), (X[0], 1), (np.ma.masked_all((1, 3), "f"), 1)]:
        with pytest.raises(ValueError, match=r"must be|masked"):
            index.search(Q, k)


def test_added_rows_are_found():
    X, Q = make("normal", 3000, 3), np.full((1, 3), 9, np.float32)
    index = in_its_stride(X, Q, 1)
    for rows in (Q - 1, np.vstack([X, Q])):  # which stay apart, and then are joined
        index.add(rows)
        assert [index.search(Q, 1)[1].item() for _ in range(4)] == [len(index) - 1] * 4


@each_screen
def test_threads_share_no_scratch(algorithm):
    X = make("normal", 20_000, 8)
    index = gknn.Index(X, algorithm=algorithm)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: index.search(X[i : i + 1], 3), range(1500)))
    assert_same([*map(np.vstack, zip(*found, strict=True))], index.search(X[:1500], 3))

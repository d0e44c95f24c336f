"""Where squared gaps vanish, each kernel gives the plain algorithm's bits by itself."""

import numpy as np
import pytest
from contract import assert_same, make
from hypothesis import given
from hypothesis import strategies as st

import gknn
from gknn import algorithm, progress


@pytest.mark.parametrize("screen", ["tree", "int8", "float32", "direct"])
@given(power=st.integers(-1070, -460), d=st.sampled_from([1, 2, 3, 7, 16, 45]), data=st.data())
def test_a_tiny_cluster_among_ordinary_rows(screen, power, d, data):
    d = min(d, 16) if screen == "tree" else d
    X, answered = make("normal", 600, d).astype(float), set()
    X[:40] *= 2.0**power * np.logspace(0, data.draw(st.integers(0, 30)), 40)[:, None]
    X[40:43] = X[3]
    with progress.watching(lambda name, _: answered.add(name)):
        found = gknn.Index(X, algorithm=screen).search(X[:60], 5)
    assert_same(found, algorithm.nearest(X, X[:60], 5))
    assert answered == {screen}


@pytest.mark.parametrize("screen", ["tree", "int8", "float32", "direct"])
def test_a_tiny_query_beside_float32_rows_of_zeros(screen):
    X = np.vstack([make("normal", 600, 3), np.zeros((2, 3), np.float32)])
    distances, indices = gknn.Index(X, algorithm=screen).search([[3e-200, 0, 4e-200]], 2)
    assert indices.tolist() == [[600, 601]]
    assert distances.tolist() == [[pytest.approx(5e-200, rel=1e-15, abs=0)] * 2]

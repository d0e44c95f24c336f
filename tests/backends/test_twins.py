"""What a GPU does in one kernel has the bits of the array code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gknn.backends.elementwise import elementwise
from gknn.core import checks, elementary, embeddings
from gknn.core.measure import fold

RANDOM = np.random.default_rng(0)
SIZES = np.r_[0, 1, 2.0 ** RANDOM.uniform(-1074, 1023, 500), RANDOM.uniform(0, 9, 500)]


def assert_same_bits(found, expected):
    assert found.get().tobytes() == expected.tobytes()


def everything(x):
    sin, cos = elementary.sin_and_cos(x)
    powers = elementary.power(x, 2.5), elementary.root(x, 0.3), elementary.exp(-x)
    return sin, cos, elementary.arcsin(np.abs(sin)), elementary.ln(x + 5e-324), *powers


def test_elementary_functions(cupy):
    with np.errstate(over="ignore", under="ignore"):
        expected = elementwise(everything, SIZES)
    for pair in zip(elementwise(everything, cupy.asarray(SIZES)), expected, strict=True):
        assert_same_bits(*pair)


@given(width=st.integers(1, 70), n=st.integers(1, 70), peak=st.booleans())
def test_sums(cupy, width, n, peak):
    values = np.random.default_rng([width, n]).lognormal(0, 5, (width + n, width))
    factors, rows = np.triu(values[:width]), values[width:]
    assert_same_bits(fold(cupy.asarray(rows).T, peak), fold(rows.T.copy(), peak))
    assert_same_bits(embeddings.mixed(cupy.asarray(rows), factors), embeddings.mixed(rows, factors))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("odd", [0, -9, 1e-300, -np.inf, np.nan])
def test_checks(cupy, dtype, odd):
    def outcome(rows, allow_nan):
        try:
            return checks.check_rows(rows, "X", allow_nan)
        except ValueError as error:
            return str(error)

    for rows in np.zeros((90, 7), dtype), RANDOM.normal(size=(90, 7)).astype(dtype):
        rows[77, 3] = odd
        for allow_nan in (False, True):
            assert outcome(cupy.asarray(rows), allow_nan) == outcome(rows, allow_nan)

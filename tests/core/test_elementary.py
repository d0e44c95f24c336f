"""gknn's own exp, powers and trigonometry, against `decimal` and the C library."""

import math
from decimal import Context, Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gknn import Index
from gknn.core import elementary

RANDOM = np.random.default_rng(0)
EXACTLY = Context(prec=50, Emin=-9999, Emax=9999)
EVERY_SIZE = np.r_[2.0 ** RANDOM.uniform(-1074, 1023, 300), RANDOM.uniform(0, 4, 300)]


def ulps(found, expected):
    """The worst error, in units in the last place of the expected floats."""
    expected = np.array(expected, float)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~is_finite], expected[~is_finite])
    found, expected = found[is_finite], expected[is_finite]
    return (abs(found - expected) / np.spacing(abs(expected))).max()


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(over="ignore", under="ignore"):
        yield


def test_exp():
    x = np.r_[RANDOM.uniform(-760, 720, 500), RANDOM.normal(size=500)]
    assert ulps(elementary.exp(x), [EXACTLY.exp(Decimal(each)) for each in x]) <= 1
    ends = elementary.exp(np.array([-np.inf, -1e300, 0, 1e300, np.inf, np.nan]))
    np.testing.assert_array_equal(ends, [0, 0, 1, np.inf, np.inf, np.nan])


def test_ln():
    assert ulps(elementary.ln(EVERY_SIZE), [EXACTLY.ln(Decimal(x)) for x in EVERY_SIZE]) <= 1
    np.testing.assert_array_equal(elementary.ln(np.array([1, np.nan])), [0, np.nan])


@pytest.mark.parametrize("p", [0.01, 0.3, 0.5, 1.0001, 2.5, 3, 5, 7.7])
def test_powers_and_roots(p):
    x = np.r_[EVERY_SIZE, EVERY_SIZE ** min(1 / p, p)]
    powers = [EXACTLY.power(Decimal(each), Decimal(p)) for each in x]
    assert ulps(elementary.power(x, p), powers) <= 2 + p
    roots = [EXACTLY.exp(min(EXACTLY.ln(Decimal(each)) / Decimal(p), 999)) for each in x]
    assert ulps(elementary.root(x, p), roots) <= 2 + 1 / p


@pytest.mark.parametrize("p", [1e-320, 1e-30, 1e30, 1e308])
def test_absurd_powers_give_their_limits(p):
    x = np.array([0, 1e-300, 0.9, 1, 1.1, 1e300])
    steep, flat = [0, 0, 0, 1, np.inf, np.inf], [0, 1, 1, 1, 1, 1]
    np.testing.assert_allclose(elementary.power(x, p), steep if p > 1 else flat, rtol=3e-16)
    np.testing.assert_allclose(elementary.root(x, p), flat if p > 1 else steep, rtol=3e-16)


def test_trigonometry():
    x = np.r_[
        RANDOM.uniform(-7, 7, 2000), RANDOM.uniform(-6e6, 6e6, 500), np.arange(-8, 9) * np.pi / 4
    ]
    for found, oracle in zip(elementary.sin_and_cos(x), (math.sin, math.cos), strict=True):
        assert ulps(found, list(map(oracle, x))) <= 2
    sin, cos = elementary.sin_and_cos(EVERY_SIZE)
    np.testing.assert_allclose(sin * sin + cos * cos, 1, rtol=1e-15)
    x = np.r_[RANDOM.random(2000), 1 - RANDOM.random(500) ** 8, 0, 1e-300, 0.5, 1]
    assert ulps(elementary.arcsin(x), list(map(math.asin, x))) <= 2


@given(st.floats(0.01, 300), st.integers(0, 2**32))
def test_a_pair_that_differs_in_one_feature_is_at_exactly_that_gap(p, seed):
    random = np.random.default_rng(seed)
    gaps = np.sort(np.r_[1:30, random.random(300), 10 ** random.uniform(-300, 140, 100)])
    index = Index(np.c_[gaps, np.zeros(len(gaps))], "minkowski", p)
    np.testing.assert_array_equal(index.search([[0, 0]], len(gaps))[0][0], gaps)


@given(st.sampled_from([5, 7.5, 40, 256]), st.sampled_from([1e-200, 1e-9, 1, 1e3, 1e100]))
def test_high_powers_have_the_references_bits_whether_or_not_they_overflow(p, scale):
    rows = np.random.default_rng(0).normal(size=(400, 5)) * scale
    rows[::7] *= 1e-3
    found, expected = (
        Index(rows, "minkowski", p, algorithm=name).search(rows[:9], 6)
        for name in ("direct", "reference")
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("algorithm", ["tree", "direct", "sparse"])
@pytest.mark.parametrize("p", [0.3, 0.5])
def test_a_subnormal_radius_keeps_its_boundary(algorithm, p):
    rows, origin = np.random.default_rng(0).integers(0, 9, (30, 2)) * 5e-324, np.zeros((30, 2))
    rows = csr_array(rows) if algorithm == "sparse" else rows
    radii = Index(rows, "minkowski", p, algorithm="reference").search(origin[:1], 30)[0][0]
    offsets = Index(rows, "minkowski", p, algorithm=algorithm).pairs_within(origin, radii).offsets
    assert np.diff(offsets).tolist() == np.searchsorted(radii, radii, "right").tolist()


def test_a_weight_of_minus_zero_is_zero():
    index = Index([[0, 1], [2, 3]], "minkowski", 0.5, metric_params={"w": [-0.0, 1]})
    assert index.search([[9, 1]], 2)[0].tolist() == [[0, 2]]

"""The GPU's direct screen against the host's reference."""

from collections import Counter

import numpy as np
import pytest
from contract import KINDS, assert_same, make
from hypothesis import given, settings
from hypothesis import strategies as st

import gknn
from gknn import progress
from gknn.core import formulas
from gknn.core.metrics import METRICS
from gknn.screens.cuda import direct

pytestmark = pytest.mark.usefixtures("tensor_cores")


def search(X, Q, k, metric, algorithm="direct", p=2):
    """Assert that the result is the reference's; return how many queries each screen answered."""
    answered = Counter()
    index = gknn.Index(X, metric, p, backend="cupy", algorithm=algorithm)
    with progress.watching(lambda screen, n: answered.update({screen: n})):
        distances, rows = index.search(Q, k)
    expected = gknn.Index(X, metric, p, backend="numpy", algorithm="reference").search(Q, k)
    assert_same((distances, rows), expected)
    return answered


@pytest.mark.parametrize("name", [name for name, m in METRICS.items() if m.formula.terms])
def test_every_metric(name):
    metric, rng = METRICS[name], np.random.default_rng(0)
    values = rng.uniform(-1, 1, (300, metric.n_features or 37))
    if metric.formula is not formulas.ARC:
        values = values.round() if name == "hamming" else values * (rng.random(values.shape) < 0.7)
        values[[3, 200]] = np.nan if metric.allow_nan else 0
    assert search(values[6:], values[:6], 9, name, p=2.5) == {"direct": 6}


@settings(max_examples=25)
@given(n=st.integers(1, 400), m=st.integers(1, 40), d=st.integers(1, 150), k=st.integers(1, 400))
def test_ragged_sizes_have_the_bits(n, m, d, k):
    rng = np.random.default_rng([n, m, d])
    values = rng.normal(size=(n + m, d)) * 10.0 ** rng.normal(size=d)
    assert search(values[:n], values[n:], min(k, n), "manhattan") == {"direct": m}


def test_rows_wider_than_the_usual_tree_of_sums():
    values = np.random.default_rng(0).lognormal(size=(9, 2100))
    assert search(values[2:], values[:2], 7, "manhattan") == {"direct": 2}


def test_neither_ties_nor_sorted_rows_fill_a_list():
    rng = np.random.default_rng(0)
    all_tie = rng.permuted(np.tile(np.arange(12.0), (9000, 1)), axis=1)
    assert search(all_tie, np.zeros((2, 12)), 5, "manhattan") == {"direct": 2}
    assert search(np.arange(9000.0)[:, None], [[-1], [1e4]], 5, "manhattan") == {"direct": 2}


def test_a_full_list_hands_on_its_query(monkeypatch):
    monkeypatch.setattr(direct, "scattering_step", lambda n: 1)
    answered = search(np.arange(9000.0)[:, None], [[-1], [1e4]], 5, "manhattan")
    assert answered == {"direct": 1, "reference": 1}


@pytest.fixture
def slow_float64(monkeypatch):
    monkeypatch.setattr(direct, "has_slow_float64", lambda xp: True)


@pytest.mark.parametrize("is_slow", [False, True], ids=["fast float64", "slow float64"])
@pytest.mark.parametrize("kind", ["towns", "incomes"])
def test_it_takes_the_lists_that_overflow_in_fp16(monkeypatch, kind, is_slow):
    monkeypatch.setattr(direct, "has_slow_float64", lambda xp: is_slow)
    rng = np.random.default_rng(0)
    if kind == "towns":
        rows = rng.normal(size=(6004, 2)) + 1e5 * rng.normal(size=(4, 2))[np.arange(6004) % 4]
    else:  # one unscaled column, in which many people have the same round value
        rows = np.c_[rng.choice([2e4, 3e4, 9e5], 6004), rng.normal(size=(6004, 5))]
    answered = search(rows[4:], rows[:4], 3, "euclidean", algorithm="fused")
    assert (answered["direct"] >= 2, answered["direct"] + answered["fused"]) == (True, 4)


@pytest.mark.usefixtures("slow_float64")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@settings(max_examples=25)
@given(
    kind=st.sampled_from(KINDS),
    d=st.sampled_from([1, 3, 17, 40]),
    scale=st.sampled_from([1, 1, 1 + 2.0**-30, 1e-3, 1e19, 1e38, 1e60]),
)
def test_the_float32_trial_drops_no_neighbour(metric, kind, d, scale):
    rows = make(kind, 405, d) * np.float64(scale)
    assert search(rows[5:], rows[:5], 4, metric) == {"direct": 5}


@pytest.mark.usefixtures("slow_float64")
@pytest.mark.parametrize("offset", [0, 1, 3000, 2.0**24])
def test_the_float32_trial_keeps_rows_that_differ_only_past_its_last_bit(offset):
    directions = np.random.default_rng(0).normal(size=(700, 3))
    rows = offset + directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert search(rows, np.full((1, 3), offset), 5, "euclidean") == {"direct": 1}


def test_a_radius_keeps_its_boundary():
    grid = np.random.default_rng(0).integers(0, 4, (700, 5))
    found, expected = (
        gknn.Index(grid, "manhattan", backend=backend, algorithm=name).pairs_within(grid[:9], 3)
        for backend, name in (("cupy", "direct"), ("numpy", "reference"))
    )
    assert [array.tolist() for array in found] == [array.tolist() for array in expected]

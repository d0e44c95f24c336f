"""Attacks on the float32 screen's own parts: its runs, panels, centre and limits."""

import numpy as np
import pytest
from contract import Trial, make
from hypothesis import given
from hypothesis import strategies as st

from gknn.screens.cpu.float32.screen import Float32

METRICS = ["euclidean", "cosine", "inner_product"]


@given(
    n=st.integers(1, 5000),
    m=st.integers(1, 70),
    d=st.integers(2, 40),
    k=st.sampled_from([1, 5, 6, 7, 160, 161, 400]),
    metric=st.sampled_from(METRICS),
    memory_limit=st.sampled_from([None, 1 << 20]),
)
def test_ragged_runs_and_panels(n, m, d, k, metric, memory_limit):
    X, Q = make("normal", n, d), make("normal", m, d, seed=1)
    Trial("numpy", Float32).check(X, Q, min(k, n), metric, share=0.9, memory_limit=memory_limit)


@given(seed=st.integers(0, 2**32), far=st.integers(0, 14), grain=st.integers(-30, -10))
def test_rows_that_float32_cannot_tell_apart_far_from_the_centre(seed, far, grain):
    """The middle query sets no centre, and its scores cancel down to their rounding."""
    random = np.random.default_rng(seed)
    Q = np.zeros((3, 24))
    Q[1] = random.standard_normal(24) * 2.0**far
    X = Q[1] + random.standard_normal(24) + random.standard_normal((60, 24)) * 2.0**grain
    Trial("numpy", Float32).check(X, Q, 4)


@pytest.mark.parametrize("place", [0, 20, 39])
def test_one_wild_query_is_handed_on_alone(place):
    X, Q = make("normal", 3000, 8).astype(float), make("normal", 40, 8, seed=1).astype(float)
    Q[place] = 1e40
    trial = Trial("numpy", Float32)
    trial.check(X, Q, 5, share=39 / 40)
    assert trial.answered["float32"] == 39


def test_a_query_that_ties_with_every_row_is_handed_on():
    trial = Trial("numpy", Float32)
    _, rows = trial.check(make("normal", 3000, 8), np.zeros((1, 8)), 3, "inner_product", share=0)
    assert (rows.tolist(), trial.answered["float32"]) == ([[0, 1, 2]], 0)

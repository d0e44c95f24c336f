"""The bits screen against the reference. It serves other metrics than the contract suite's."""

import numpy as np
import pytest
from contract import Trial
from hypothesis import given
from hypothesis import strategies as st

import gknn
from gknn.screens.cpu.bits.screen import Bits

BOOLEAN = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
ON_BINARY_ROWS = ["hamming", "manhattan", "euclidean", "sqeuclidean", "inner_product"]
bits = Trial("numpy", Bits)


def rows_of_every_size(n, d, seed=0):
    """Some are empty and some are full."""
    random = np.random.default_rng(seed)
    return random.random((n, d)) < random.uniform(-0.1, 1.1, (n, 1))


@pytest.mark.parametrize("metric", BOOLEAN + ON_BINARY_ROWS)
@given(
    n=st.integers(1, 300),
    d=st.sampled_from([1, 2, 5, 63, 64, 65, 300]),
    k=st.integers(1, 200),
    dtype=st.sampled_from([bool, np.float32, np.int64]),
)
def test_it_has_the_references_bits(metric, n, d, k, dtype):
    rows = rows_of_every_size(n + 7, d, seed=k).astype(dtype)
    bits.check(rows[7:], rows[:7], min(k, n), metric)


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_many_runs_threads_and_a_radius(metric):
    rows = np.random.default_rng(0).random((9000, 200)) < 0.1
    distances, _ = bits.check(rows, rows[:40], 9, metric, n_jobs=3, memory_limit=1 << 20)
    found, expected = (
        gknn.Index(rows, metric, algorithm=name).pairs_within(rows[:40], distances[:, -1])
        for name in ("bits", "reference")
    )
    assert [array.tolist() for array in found] == [array.tolist() for array in expected]


def test_any_value_but_zero_is_true():
    rows = np.random.default_rng(0).choice([0, -0.0, -3, 1e-30, 0.5], (200, 70))
    bits.check(rows, rows[:9], 5, "dice")
    bits.check(np.uint8(rows != 0) * 2, rows[:9], 5, "yule")


@pytest.mark.parametrize("metric", ON_BINARY_ROWS)
def test_other_values_than_0_and_1_go_to_another_screen(metric):
    rows = rows_of_every_size(200, 20) * 1.0
    queries = rows[:10].copy()
    queries[3, 15] = 0.5
    bits.check(rows, queries, 5, metric, share=0.9)
    rows[150, 15] = 2
    bits.check(rows, queries, 5, metric, share=0)
    assert not bits.answered["bits"]


def test_hashes_get_it():
    assert gknn.Index(rows_of_every_size(5000, 256), "hamming").plan(100, 5).screen == "bits"

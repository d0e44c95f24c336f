"""The fused screen on cards that the software card pretends to be."""

import warnings

import numpy as np
import pytest

import gknn
from gknn.screens.cuda import direct, kernels, scans, trial

X = np.random.default_rng(0).normal(size=(600, 200)).astype(np.float32)


def forget_the_card():
    trial.trusted_kernels.cache_clear()
    direct._kernels.cache_clear()


@pytest.fixture
def cp(cupy):
    """CuPy, on a card that has not had its trial."""
    forget_the_card()
    yield cupy
    forget_the_card()


def screen_that_answers():
    index = gknn.Index(X, backend="cupy")
    expected = gknn.Index(X, backend="numpy", algorithm="reference").search(X[:3], 4)
    np.testing.assert_array_equal(index.search(X[:3], 4), expected)
    return index.plan(1000, 4).screen


def assert_falls_back(cause):
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert [screen_that_answers(), screen_that_answers()] == ["matmul", "matmul"]
    assert len(caught) == 1


def test_coarse_tensor_cores_are_caught(cp, card, monkeypatch):
    monkeypatch.setattr(card, "fraction_bits", 21)
    assert_falls_back("tensor cores err by")


def test_a_compiler_error_is_caught(cp, monkeypatch):
    def refuse(**arguments):
        raise RuntimeError("no such architecture")

    monkeypatch.setattr(cp, "RawModule", refuse)
    assert_falls_back("no such architecture")


def test_a_miscompiled_kernel_is_caught(cp, monkeypatch):
    launch = kernels.Kernels.launch

    def misread(self, name, *shape, **values):
        launch(self, name, *shape, **values | {"is_unit": False})

    monkeypatch.setattr(kernels.Kernels, "launch", misread)
    assert_falls_back("cosine neighbours")


def test_a_full_card_is_not_distrusted(cp, monkeypatch):
    def no_room(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(cp, "zeros", no_room)
        with pytest.raises(MemoryError):
            screen_that_answers()
    assert screen_that_answers() == "fused"


def test_a_card_without_tensor_cores_is_no_cause_for_a_warning(cp, monkeypatch):
    class Pascal(cp.cuda.Device):
        compute_capability = "61"

    monkeypatch.setattr(cp.cuda, "Device", Pascal)
    with warnings.catch_warnings(action="error"):
        assert screen_that_answers() == "matmul"


@pytest.mark.parametrize(("kibibytes", "processors"), [(64, 1), (100, 40), (228, 132)])
def test_every_size_of_card(cp, card, monkeypatch, kibibytes, processors):
    class Device(cp.cuda.Device):  # CuPy asks for a device's attributes only once
        attributes = cp.cuda.Device().attributes | {
            "MultiProcessorCount": processors,
            "MaxSharedMemoryPerMultiprocessor": kibibytes << 10,
            "MaxSharedMemoryPerBlockOptin": kibibytes << 10,
        }

    monkeypatch.setattr(cp.cuda, "Device", Device)
    monkeypatch.setattr(card, "block_shared_bytes", kibibytes << 10)
    assert screen_that_answers() == "fused"


def test_the_hopper_scan_passes_its_trial_when_asked_for(cp, card, monkeypatch):
    monkeypatch.setenv("GKNN_WGMMA", "1")
    assert screen_that_answers() == "fused"
    assert isinstance(trial.current_kernels(cp), scans.HopperKernels) == (card.CAPABILITY == 90)


def test_the_host_waits_no_more_for_more_rows_or_queries(cp, card):
    def waits(n, m):
        index = gknn.Index(cp.asarray(X.reshape(-1, 8)[:n]), backend="cupy")
        queries = index.data[:m]
        index.search(queries, 1)
        with card.counting() as counts:
            index.search(queries, 1)
        return counts.waits

    assert waits(100, 1) == waits(3000, 300) == 2  # the check for NaN, and the queries handed on


@pytest.mark.parametrize("n_features", [32, 96, 128, 1024])
def test_two_blocks_of_the_scan_fit_in_100_kib(cp, monkeypatch, n_features):
    scan = trial.current_kernels(cp)
    monkeypatch.setattr(scan, "_block_bytes", (50 << 10) - 1024)
    ring = scan.ring(n_features // kernels.CHUNK)
    assert 2 * (ring.n_bytes + 1024) <= 100 << 10
    assert ring.queries_stay == (n_features <= 96)
    rows = X[:, :n_features]
    expected = gknn.Index(rows, backend="numpy").search(rows[:3], 4)
    np.testing.assert_array_equal(gknn.Index(rows, backend="cupy").search(rows[:3], 4), expected)

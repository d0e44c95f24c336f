"""The fused screen on cards that the emulator pretends to be."""

import warnings

import numpy as np
import pytest
from gpu.install import emulating

import gknn
from gknn.screens.cuda import kernels, trial

pytestmark = pytest.mark.emulated
X = np.random.default_rng(0).normal(size=(600, 200)).astype(np.float32)


@pytest.fixture
def cp():
    """The emulated CuPy, on a card that has not had its trial."""
    with emulating() as module:
        trial.trusted_kernels.cache_clear()
        yield module
        trial.trusted_kernels.cache_clear()


def screen_that_answers():
    index = gknn.Index(X, backend="cupy")
    expected = gknn.Index(X, backend="numpy", algorithm="reference").search(X[:3], 4)
    np.testing.assert_array_equal(index.search(X[:3], 4), expected)
    return index.plan(1000, 4).screen


def assert_falls_back(cause):
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert [screen_that_answers(), screen_that_answers()] == ["matmul", "matmul"]
    assert len(caught) == 1


def test_coarse_tensor_cores_are_caught(cp, monkeypatch):
    monkeypatch.setattr(cp.cuda.card, "fraction_bits", 21)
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
    monkeypatch.setattr(cp.cuda.card, "capability", "61")
    with warnings.catch_warnings(action="error"):
        assert screen_that_answers() == "matmul"


@pytest.mark.parametrize(("kibibytes", "processors"), [(64, 1), (100, 40), (228, 132)])
def test_every_size_of_card(cp, monkeypatch, kibibytes, processors):
    monkeypatch.setattr(cp.cuda.card, "shared_bytes", kibibytes << 10)
    monkeypatch.setattr(cp.cuda.card, "processors", processors)
    assert screen_that_answers() == "fused"


def test_the_host_waits_no_more_for_more_rows_or_queries(cp):
    def waits(n, m):
        index = gknn.Index(cp.asarray(X.reshape(-1, 8)[:n]), backend="cupy")
        queries = index.data[:m]
        index.search(queries, 1)
        before = cp.counts["waits"]
        index.search(queries, 1)
        return cp.counts["waits"] - before

    assert waits(100, 1) == waits(3000, 300) == 2  # the check for NaN, and the queries handed on

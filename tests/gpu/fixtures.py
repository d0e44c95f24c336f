"""Gives tests CuPy: on a GPU if there is one, and else on the software card."""

import ctypes
import sys
from importlib import import_module

import pytest

from gknn.backends import device
from gknn.screens.cuda import trial

from . import softcard
from .softcard import card as the_card


def _driver_finds_a_gpu():
    """Ask without CuPy, which the software card has to be installed ahead of."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0


HAS_GPU = _driver_finds_a_gpu() and not softcard.is_installed()
OBSTACLE = device.obstacle() if HAS_GPU else softcard.obstacle()  # to any test of CuPy

if not HAS_GPU and not OBSTACLE:
    softcard.install()
    the_card.is_visible = False  # but to the tests that ask for it


def _forget_what_was_found():
    device.obstacle.cache_clear()
    device.is_usable.cache_clear()
    if "cupy" in sys.modules:
        sys.modules["cupy"].cuda._available = None


@pytest.fixture
def cupy(monkeypatch):
    """CuPy, on a device. Any fault on the software card fails the test, even if it is caught."""
    if OBSTACLE:
        pytest.skip(OBSTACLE)
    monkeypatch.delenv("GKNN_BACKEND", raising=False)
    module = import_module("cupy")
    the_card.is_visible = True
    _forget_what_was_found()
    yield module
    the_card.is_visible = False
    _forget_what_was_found()
    if not HAS_GPU and (faults := softcard.take_faults()):
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture
def tensor_cores(cupy):
    """CuPy, on a device that the fused screen serves."""
    assert trial.passed(cupy)  # or there would be only a warning, and tests pass on another screen
    return cupy


@pytest.fixture
def card(cupy):
    """`softcard.card`, to count work with `card.counting()` or to monkeypatch its settings."""
    if HAS_GPU:
        pytest.skip("a real GPU is in use")
    return the_card


@pytest.fixture
def two_devices(cupy):
    """Two `cupy.cuda.Device`, of which the first is current."""
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is no second GPU")
    return cupy.cuda.Device(0), cupy.cuda.Device(1)

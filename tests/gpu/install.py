"""Puts the stand-in where gknn looks for CuPy, for a while."""

import sys
from contextlib import contextmanager

import pytest

from gknn.backends import device
from gknn.screens.cuda import direct, trial

from . import emulator, standin

OBSTACLE = device.obstacle()  # to a real GPU: asked before any stand-in can answer


def _forget():
    device.obstacle.cache_clear()
    device.is_usable.cache_clear()
    direct._kernels.cache_clear()  # the next test may pretend to have another card


@contextmanager
def standing_in():
    """Yield the stand-in, which is `cupy` meanwhile."""
    with pytest.MonkeyPatch.context() as patch:
        # A real CuPy that has no GPU loads parts of itself lazily, and must not find this one.
        for name in [name for name in sys.modules if name.startswith("cupyx")]:
            patch.delitem(sys.modules, name)
        patch.setitem(sys.modules, "cupy", standin)
        patch.setattr(standin, "RawModule", emulator.RawModule, raising=False)
        patch.setattr(standin, "RawKernel", emulator.RawKernel, raising=False)
        _forget()
        try:
            yield standin
        finally:
            _forget()


@contextmanager
def emulating():
    """Yield the stand-in, as `cupy` and with tensor cores."""
    with standing_in(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(standin.cuda.card, "capability", "80")
        # A failed trial is only a warning, which would let tests pass on another screen.
        assert trial.passed(standin)
        yield standin

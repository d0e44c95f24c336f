"""Which backend is picked, and what is said when the GPU cannot be used."""

import sys
import warnings

import pytest

import gknn
from gknn import backends
from gknn.backends import device


def test_auto_takes_a_working_gpu_unless_told_otherwise(card, monkeypatch):
    assert backends.select().name == backends.describe()["auto"] == "cupy"
    assert backends.describe()["device 0"] == "software card, 1,024 MiB"
    monkeypatch.setenv("GKNN_BACKEND", "numpy")
    assert (backends.select().name, backends.select("cupy").name) == ("numpy", "cupy")
    monkeypatch.setenv("GKNN_BACKEND", "tpu")
    with pytest.raises(ValueError, match="GKNN_BACKEND must be one of"):
        backends.select()


@pytest.mark.parametrize("cause", ["no CUDA device", "libnvrtc is missing"])
def test_a_cupy_that_cannot_run_is_warned_of_once(cupy, monkeypatch, cause):
    def arange(n):
        raise OSError(cause)

    monkeypatch.setattr(cupy, "arange", arange)
    monkeypatch.setattr(cupy.cuda, "is_available", lambda: cause != "no CUDA device")
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert [backends.select().name, backends.select().name] == ["numpy", "numpy"]
    assert len(caught) == 1
    assert cause in backends.describe()["cupy"]
    with pytest.raises(ValueError, match=f"{cause}.*cuda12 or cuda13"):
        gknn.Index([[0]], backend="cupy")


def test_no_cupy_is_no_cause_for_a_warning(cupy, monkeypatch):
    with monkeypatch.context() as patch, warnings.catch_warnings(action="error"):
        patch.setitem(sys.modules, "cupy", None)
        assert backends.select().name == "numpy"
    assert device.obstacle() == device.NOT_INSTALLED

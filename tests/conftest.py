import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import pytest
from contract import screen  # noqa: F401
from gpu import standin
from gpu.install import OBSTACLE, emulating, standing_in
from hypothesis import HealthCheck, settings

from gknn.backends.device import NOT_INSTALLED
from gknn.screens.cpu.native import library

settings.register_profile(
    "gknn",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("gknn")

# What no install can supply. Under --require-tools, a skip for any other reason is a failure.
FAIR_SKIPS = ("GPU", "cupy", "Hopper", "stand-in", "AVX-512", "GKNN_DATA")


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail unless the CuPy tests run on a real GPU"
    )
    parser.addoption(
        "--require-tools",
        action="store_true",
        help="fail a test that would skip for want of a package or a program",
    )


def pytest_configure(config):
    if config.getoption("--require-gpu") and OBSTACLE:
        raise pytest.UsageError(f"--require-gpu was given, but {OBSTACLE}.")
    if reason := library.obstacle():  # or every test of a kernel would skip
        raise pytest.UsageError(f"The kernels cannot be tested, since {reason}.")
    if OBSTACLE != NOT_INSTALLED:  # tests that do not ask for CuPy are the same on every machine
        os.environ["GKNN_BACKEND"] = "numpy"


def fail_an_unfair_skip(report, config):
    if config.getoption("--require-tools") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if not any(word in reason for word in FAIR_SKIPS):
            report.outcome, report.longrepr = "failed", f"--require-tools was given. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_an_unfair_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):  # a whole file may skip
    return fail_an_unfair_skip((yield), collector.config)


@pytest.fixture(autouse=True)
def no_stand_in_is_left_behind():
    yield
    assert sys.modules.get("cupy") is not standin


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if not (folder := os.environ.get("GKNN_DATA")):
        pytest.skip("GKNN_DATA is not set")
    return Path(folder)


def real_or(substitute, monkeypatch):
    monkeypatch.delenv("GKNN_BACKEND", raising=False)
    with substitute() if OBSTACLE else nullcontext(import_module("cupy")) as module:
        yield module


@pytest.fixture
def cupy(monkeypatch):
    """CuPy if there is a GPU; else the strict stand-in, installed as `cupy` for this test."""
    yield from real_or(standing_in, monkeypatch)


@pytest.fixture
def tensor_cores(monkeypatch):
    """CuPy on which the fused screen serves: a GPU's, or else the stand-in with the emulator."""
    yield from real_or(emulating, monkeypatch)


@pytest.fixture(params=["numpy", "cupy"])
def backend(request):
    """The name of each backend in turn."""
    if request.param == "cupy":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def xp(backend):
    """The array module of `backend`."""
    return import_module(backend)

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from contract import screen  # noqa: F401
from gpu.fixtures import HAS_GPU, OBSTACLE, card, cupy, tensor_cores, two_devices  # noqa: F401
from hypothesis import HealthCheck, settings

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
FAIR_SKIPS = ("GPU", "Hopper", "AVX-512", "GKNN_DATA")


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
    reason = OBSTACLE if HAS_GPU else "there is no real GPU"
    if config.getoption("--require-gpu") and reason:
        raise pytest.UsageError(f"--require-gpu was given, but {reason}.")
    if reason := library.obstacle():  # or every test of a kernel would skip
        raise pytest.UsageError(f"The kernels cannot be tested, since {reason}.")
    if find_spec("cupy"):  # tests that do not ask for CuPy are the same on every machine
        os.environ["GKNN_BACKEND"] = "numpy"


def pytest_itemcollected(item):
    if "cupy" in item.fixturenames:
        item.add_marker("cupy")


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


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if not (folder := os.environ.get("GKNN_DATA")):
        pytest.skip("GKNN_DATA is not set")
    return Path(folder)


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.cupy)])
def backend(request):
    """The name of each backend in turn."""
    if request.param == "cupy":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def xp(backend):
    """The array module of `backend`."""
    return import_module(backend)

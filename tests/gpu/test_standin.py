"""The stand-in refuses what CuPy refuses, and offers nothing that CuPy lacks."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import gknn

from . import standin as cp
from .install import OBSTACLE
from .standin import functions


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) + a,
        lambda a: a * [1, 2, 3],
        lambda a: np.ones(3)[a.astype(int)],
        lambda a: range(a.astype(int)[0]),
        lambda a: a.__setitem__(slice(None), np.ones(3)),
        lambda a: cp.concatenate([a, np.ones(3)]),
        lambda a: cp.sum(np.ones(3)),
        lambda a: a.max(initial=0),
        lambda a: cp.add(a, a, where=a > 0),
        lambda a: cp.take(a, cp.arange(1), mode="clip"),
        lambda a: cp.argsort(a, kind="quicksort"),
        lambda a: cp.lexsort((a, a)),
        lambda a: cp.partition(a * np.nan, 1),
        lambda a: cp.asarray(["text"]),
        lambda a: cp.errstate,
        lambda a: cp.minimum.accumulate(a),
    ],
)
def test_it_refuses(misuse):
    with pytest.raises((TypeError, ValueError, AttributeError)):
        misuse(cp.arange(3.0))


def test_numpy_hands_over_to_it():
    a = cp.asarray([4.0, 9.0])
    results = [np.sqrt(a), np.float64(5) < a, np.where(a > 5, a, 0.0), a.sum(), a[0]]
    assert all(isinstance(result, cp.ndarray) for result in results)
    assert [result.tolist() for result in results] == [[2, 3], [False, True], [0, 9], 13, 4]


def test_it_differs_where_cupy_may():
    values = np.random.default_rng(0).normal(size=(50, 1000))
    assert (cp.asarray(values).sum(axis=1).get() != values.sum(axis=1)).any()
    np.testing.assert_allclose(cp.asarray(values).cumsum(axis=1).get(), values.cumsum(axis=1))
    assert cp.argpartition(cp.zeros(5), 0)[0].item() != 0
    assert cp.asarray(np.float32([1e-40])).astype(np.float64).item() == 0
    assert np.isnan(cp.empty(1).item())


def test_it_offers_only_what_cupy_has():
    real = pytest.importorskip("cupy")
    for name, offered in functions.build().items():
        theirs = getattr(real, name)
        if hasattr(offered, "parameters") and inspect.isfunction(theirs):
            parameters = inspect.signature(theirs).parameters
            if not any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values()):
                assert offered.parameters == list(parameters)[: len(offered.parameters)], name
    public = {name for name in vars(cp.ndarray) if not name.startswith("_")} - {"host"}
    assert public <= set(dir(real.ndarray))


def test_the_fixture_gives_a_working_backend(backend, xp):
    distances, rows = gknn.Index(xp.asarray([[0.0], [3.0]]), backend=backend).search(None, 1)
    assert isinstance(rows, xp.ndarray)
    assert (distances.tolist(), rows.tolist()) == ([[3], [3]], [[1], [0]])


def test_require_gpu_fails_without_one():
    command = [sys.executable, "-m", "pytest", "--require-gpu", "--collect-only", "-q", __file__]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == (OBSTACLE is None)
    assert result.returncode == 0 or "--require-gpu was given, but" in result.stderr

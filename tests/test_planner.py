"""Which screen runs, as kernels start and queries add up."""

import numpy as np
import pytest
from contract import make

import gknn
from gknn.screens.cpu import startup


@pytest.fixture
def started(monkeypatch):
    """Plan as if every kernel were loaded."""
    monkeypatch.setattr(startup, "seconds", lambda variant: 0.0)
    monkeypatch.setattr(startup, "least_seconds", lambda: 0.0)


@pytest.fixture
def nothing_compiled(monkeypatch, tmp_path):
    monkeypatch.setattr(startup, "directory", lambda: tmp_path)
    monkeypatch.setattr(startup, "_started", set())
    monkeypatch.setattr(startup, "_lost", 0.0)


@pytest.mark.parametrize(
    ("n", "m", "d", "screen"),
    [(1000, 200, 32, "float32"), (50_000, 5000, 32, "int8"), (50_000, 5000, 3, "tree")],
)
def test_each_screen_gets_its_kind_of_job(started, n, m, d, screen):
    assert gknn.Index(make("normal", n, d), n_jobs=2).plan(m, 5) == ("numpy", screen)


def test_single_queries_soon_repay_a_build(started):
    index = gknn.Index(X := make("normal", 50_000, 64), n_jobs=2)
    assert index.plan(1, 5).screen != "int8"
    for row in X[:8]:
        index.search([row], 5)
    assert index.plan(1, 5).screen == "int8"


def test_small_jobs_get_kernels_only_after_losing_seconds_without(nothing_compiled):
    def screen():
        return gknn.Index(make("normal", 1000, 32), n_jobs=2).plan(200, 5).screen

    startup.note_lost(startup.PATIENCE_SECONDS - 0.1)
    assert screen() == "matmul"
    startup.note_lost(0.2)
    assert screen() == "float32"


def test_only_a_stopgap_counts_as_time_lost(nothing_compiled):
    X = make("normal", 1000, 32)
    gknn.Index(X, algorithm="matmul").search(X, 5)
    gknn.Index(X @ X.T + np.float32(999), "precomputed").search(None, 5)
    assert startup._lost == 0
    gknn.Index(X).search(X, 5)
    assert startup._lost > 0


def test_one_batch_does_not_count_as_many_single_queries(nothing_compiled):
    index = gknn.Index(make("normal", 100_000, 128), n_jobs=2)
    [block] = index._parts[0].blocks(index._resources())
    block.note_served(2000)
    assert index.plan(1, 5).screen != "int8"
    for _ in range(2000):
        block.note_served(1)
    assert index.plan(1, 5).screen == "int8"


def test_larger_jobs_in_earlier_processes_count_towards_compiling(nothing_compiled, monkeypatch):
    def screens_in_a_new_process():
        monkeypatch.setattr(startup, "_lost", 0.0)
        monkeypatch.setattr(startup, "_started", set())
        index = gknn.Index(make("normal", 100_000, 64), n_jobs=2)
        return index.plan(10, 5).screen, index.plan(3000, 5).screen

    assert screens_in_a_new_process() == ("matmul", "matmul")
    for _ in range(20):
        startup.note_lost(0.5)
    assert screens_in_a_new_process() == ("matmul", "int8")
    startup.note_started("some other kernels")
    assert screens_in_a_new_process() == ("matmul", "matmul")


@pytest.mark.parametrize("expected", [np.int64(5000), 5e3])
def test_expected_queries_are_planned_for(started, expected):
    index, seen = gknn.Index(X := make("normal", 50_000, 32), n_jobs=2), []
    index.expect(expected)
    with gknn.progress.watching(lambda screen, _: seen.append(screen)):
        index.search(X[:1], 5)
    assert seen == ["int8"]


def test_a_huge_k_is_kept_from_the_float32_screen(started):
    assert gknn.Index(make("normal", 100_000, 32), n_jobs=2).plan(64, 100_000).screen != "float32"

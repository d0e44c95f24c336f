"""Which screen runs, for each kind of job and as queries add up."""

import inspect

import numpy as np
import pytest
from contract import make

import gknn
from gknn import planner
from gknn.backends import Budget
from gknn.planner import devices, rates


@pytest.mark.parametrize(
    ("n", "m", "d", "screen"),
    [(1000, 200, 32, "float32"), (50_000, 5000, 32, "int8"), (50_000, 5000, 3, "tree")],
)
def test_each_screen_gets_its_kind_of_job(n, m, d, screen):
    assert gknn.Index(make("normal", n, d), n_jobs=2).plan(m, 5) == ("numpy", screen)


def test_single_queries_soon_repay_a_build():
    index = gknn.Index(X := make("normal", 50_000, 64), n_jobs=2)
    assert index.plan(1, 5).screen != "int8"
    for row in X[:8]:
        index.search([row], 5)
    assert index.plan(1, 5).screen == "int8"


def test_one_batch_does_not_count_as_many_single_queries():
    index = gknn.Index(make("normal", 1_000_000, 3), n_jobs=2)
    [block] = index._contents.blocks(Budget())
    block.history.add(2000)
    assert index.plan(1, 5).screen != "tree"
    for _ in range(2000):
        block.history.add(1)
    assert index.plan(1, 5).screen == "tree"


@pytest.mark.parametrize("expected", [np.int64(5000), 5e3])
def test_expected_queries_are_planned_for(expected):
    index, seen = gknn.Index(X := make("normal", 50_000, 32), n_jobs=2), []
    assert index.plan(1, 5).screen != "int8"
    index.expect(expected)
    with gknn.progress.watching(lambda screen, _: seen.append(screen)):
        index.search(X[:1], 5)
    assert seen == [index.plan(1, 5).screen] == ["int8"]


def test_a_huge_k_is_kept_from_the_float32_screen():
    assert gknn.Index(make("normal", 100_000, 32), n_jobs=2).plan(64, 100_000).screen != "float32"


def test_other_searches_change_no_plan():
    X, sizes = make("normal", 20_000, 24), (1, 30, 5000)
    before = [gknn.Index(X, n_jobs=2).plan(m, 5) for m in sizes]
    for algorithm in ("int8", "float32", "matmul"):
        gknn.Index(X, algorithm=algorithm).search(X[:500], 5)
    assert [gknn.Index(X, n_jobs=2).plan(m, 5) for m in sizes] == before


def test_every_rate_is_for_a_step_that_some_screen_counts():
    sources = "".join(map(inspect.getsource, [*planner.SCREENS, devices]))
    assert [step for step in rates.RATES if f'"{step}"' not in sources] == []

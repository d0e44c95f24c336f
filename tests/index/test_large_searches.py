"""Searches that are large enough to meet the slow paths, which must stay short."""

import numpy as np
import pytest
from contract import assert_same, make

import gknn
from gknn import planner
from gknn.backends import Budget
from gknn.screens.cpu.int8 import scan
from gknn.screens.cpu.int8.screen import Int8


@pytest.fixture
def review(monkeypatch):
    """Runs that part of the kernel as plain Python."""
    for name, function in {"larger": max, "next_after": np.nextafter, "unsigned": int}.items():
        monkeypatch.setattr(scan, name, function)
    return lambda lists, k: scan._review(lists, 0, k)


def full_list(lows):
    lists = scan.Shortlists.empty(1, len(lows) + 64)
    lists.radii[0] = 2.0
    lists.counts[0], lists.guesses[:], lists.lows[0, : len(lows)] = len(lows), 2.0, lows
    return lists


@pytest.mark.parametrize("least", [0.0, -1e100])
def test_a_full_shortlist_is_halved_at_once_however_close_its_bounds(review, least):
    lows = np.append(least, 1 + np.arange(20_000) * 2.0**-50)
    review(lists := full_list(lows), 10)
    assert 9_999 <= lists.counts[0] <= 11_250
    assert lists.counts[0] == (lows <= lists.radii[0]).sum()


def test_inner_products_with_rows_of_very_uneven_length():
    random = np.random.default_rng(0)
    X = make("normal", 30_000, 128) * np.exp(3 * random.standard_normal((30_000, 1)), dtype="f4")
    Q, index = make("normal", 20, 128, seed=1), gknn.Index(X, "inner_product", algorithm="int8")
    expected = gknn.Index(X, "inner_product", algorithm="reference").search(Q, 700)
    assert_same(index.search(Q, 700), expected)


def test_one_large_crowd_is_thinned_though_it_holds_few_of_the_rows():
    X = make("normal", 200_000, 2)
    X[::33] = 0
    index = gknn.Index(X, backend="numpy", algorithm="tree")
    distances, rows = index.search(X, 5)
    [block] = index._contents.blocks(Budget())
    assert len(block._thinned[1].points) == len(X) - len(X[::33]) + 5
    expected = gknn.Index(X, algorithm="reference").search(X[:40], 5)
    assert_same((distances[:40], rows[:40]), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_largest_radius_holds_every_row(metric):
    X = make("normal", 300, 8)
    _, rows = gknn.Index(X, metric, algorithm="int8").within(X[:2], np.finfo(float).max)
    assert [len(some) for some in rows] == [300, 300]


def test_queries_handed_on_a_few_at_a_time_are_planned_for_together(monkeypatch):
    planned, choose = [], planner.choose

    def spy(job, algorithm, built, after=None):
        if after is Int8:
            planned.append(job.n_in_all)
        return choose(job, algorithm, built, after)

    monkeypatch.setattr(planner, "choose", spy)
    index = gknn.Index(make("normal", 5000, 8), "inner_product", algorithm="int8")
    for _ in range(3):
        assert (index.search(np.zeros((2, 8)), 3)[1] == [0, 1, 2]).all()  # every row ties
    assert planned == [2, 4, 6]

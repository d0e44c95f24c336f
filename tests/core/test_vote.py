"""The one vote, against a count made one neighbour at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gknn.backends import to_host
from gknn.core import vote


def count(labels, weights, n_classes, tie_break):
    totals, whole = [0.0] * n_classes, 0.0
    for label, weight in zip(labels, weights, strict=True):
        totals[label] += weight
        whole += weight
    best = [label for label in range(n_classes) if totals[label] == max(totals)]
    nearest = next(label for label, w in zip(labels, weights, strict=True) if w and label in best)
    return nearest if tie_break == "nearest" else best[0], len(best) > 1, np.divide(totals, whole)


@pytest.mark.parametrize("tie_break", vote.TIE_BREAKS)
@given(
    seed=st.integers(0, 999),
    k=st.integers(1, 12),
    n_classes=st.sampled_from([1, 2, 5, 300]),
    kind=st.sampled_from(["none", "few", "any"]),
)
def test_labels_ties_and_shares_have_the_bits_of_a_plain_count(
    xp, tie_break, seed, k, n_classes, kind
):
    rng = np.random.default_rng(seed)
    labels = rng.choice(rng.integers(n_classes, size=4), (20, k))
    weights = {
        "none": np.ones((20, k)),
        "few": rng.choice([0, 0.1, 0.2, 0.3], (20, k)),
        "any": rng.lognormal(0, 9, (20, k)),
    }[kind]
    weights[:, -1] += ~weights.any(axis=1)
    ballots = xp.asarray(labels), None if kind == "none" else xp.asarray(weights), n_classes
    results = (*vote.elect(*ballots, tie_break), vote.probabilities(*ballots))
    expected = (count(*row, n_classes, tie_break) for row in zip(labels, weights, strict=True))
    for result, column in zip(results, zip(*expected, strict=True), strict=True):
        assert isinstance(result, xp.ndarray)
        assert np.array_equal(to_host(result), column)


def test_a_mean_is_added_up_in_neighbour_order(xp):
    values, weights = np.random.default_rng(0).lognormal(0, 5, (2, 30, 40))
    expected = np.cumsum(values * weights, axis=1)[:, -1] / np.cumsum(weights, axis=1)[:, -1]
    assert np.array_equal(to_host(vote.average(xp.asarray(values), xp.asarray(weights))), expected)


@pytest.mark.parametrize(
    ("distances", "weighting", "expected"),
    [
        ([1, 2, np.inf], "uniform", [0.5, 0.5, 0]),
        ([1, 3, np.inf], "distance", [0.75, 0.25, 0]),
        ([0, 0, 1e-300], "distance", [0.5, 0.5, 0]),
        ([5e-324, 15e-324, 1], "distance", [0.75, 0.25, 0]),
        ([1e6, 1e6 + np.log(3), np.inf], "softmax", [0.75, 0.25, 0]),
        ([-1e6, np.log(3) - 1e6, 0], "softmax", [0.75, 0.25, 0]),
        ([0, 1, np.inf], lambda d: 1 / d, [1, 0, 0]),
        ([0, 1, np.inf], lambda d: d * 0 + 1, [0.5, 0.5, 0]),
        ([np.inf] * 3, "softmax", [0, 0, 0]),
    ],
)
def test_weights_at_the_extremes(xp, distances, weighting, expected):
    weights = vote.weigh(xp.asarray(np.array([distances], float)), weighting)
    shares = vote.probabilities(xp.arange(3)[None], weights, 3)
    assert to_host(shares)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weighting", "message"),
    [
        ("distance", "softmax"),
        (lambda d: d, "negative weight"),
        (lambda d: d * np.nan, "NaN"),
        (lambda d: d[0], "shape"),
    ],
)
def test_weights_without_meaning_are_refused(weighting, message):
    with pytest.raises(ValueError, match=message):
        vote.weigh(np.array([[-1.0, 2.0]]), weighting)


def test_a_sum_that_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        vote.average(np.full((1, 2), 1e308), None)

"""Attacks on the int8 screen's own parts: its bound, instruction sets and projections."""

import numpy as np
import pytest
from contract import PROJECTED, assert_same, make, trial_of
from hypothesis import given
from hypothesis import strategies as st

import gknn
from gknn.backends import Budget
from gknn.screens.cpu.int8 import axes, scan
from gknn.screens.cpu.int8 import screen as int8

NORMS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


def built(index):
    """Return the screen that has been built for an index."""
    [block] = index._contents.blocks(Budget())
    return next(iter(block.screens.values()))


@pytest.mark.parametrize("metric", NORMS)
@given(seed=st.integers(0, 2**32), lean=st.floats(0.4, 0.5), width=st.integers(1, 70))
def test_no_lower_bound_exceeds_its_distance(metric, seed, lean, width, monkeypatch):
    """Values sit just short of halfway between two codes, so that rounding errors line up."""
    random, lists = np.random.default_rng(seed), []
    whole = random.integers(-126, 127, (100, width)) // random.choice([1, 60])
    X = whole + lean * random.choice([-1, 1], (100, 1)) * np.sign(whole)
    X[:, 0] = 127
    X = np.vstack([X, -X])
    Q = np.vstack([X[:9] * random.choice([1, 1.001, 30]), X[:9] - lean * np.sign(X[:9])])
    with monkeypatch.context() as patch:
        real = scan.scan
        patch.setattr(scan, "scan", lambda *arguments: (real(*arguments), lists.append(arguments)))
        gknn.Index(X, metric, algorithm="int8", n_jobs=1).search(Q, len(X))
    _, _, _, queries, *_, listed = lists[0]
    assert (listed.counts == len(X)).all()
    for query, rows, lows in zip(queries, listed.indices, listed.lows, strict=True):
        true = np.linalg.norm(X[rows[: len(X)]] - query, NORMS[metric], axis=1)
        assert (lows[: len(X)] <= true).all()


def test_a_radius_guessed_too_small_is_noticed(monkeypatch):
    X, Q = make("normal", 3000, 40), make("normal", 50, 40, seed=1)
    expected = gknn.Index(X, algorithm="reference").search(Q, 9)
    monkeypatch.setattr(int8, "sqrt", lambda _: -0.5)  # guesses now fall far short
    assert_same(gknn.Index(X, algorithm="int8").search(Q, 9), expected)


def test_the_widest_rows_do_not_overflow_the_sums(monkeypatch):
    X = np.random.default_rng(0).choice([-1, 1], (6, int8.MOST_FEATURES)).astype(np.float32)
    X[:2] = [[1], [-1]]
    trial_of("numpy", int8.Int8, monkeypatch).check(np.vstack([X, -X]), X, 3)


def test_tight_clusters_get_clusters_and_plain_data_none():
    counts = {}
    for kind in ("normal", "clusters"):
        index = gknn.Index(make(kind, 20_000, 32), algorithm="int8")
        index.search(make(kind, 1, 32), 1)
        counts[kind] = len(built(index).clusters.centres)
    assert counts["normal"] == 1
    assert counts["clusters"] >= 12


def low_rank(n, seed, noise=0.02):
    random = np.random.default_rng(seed)
    flat = random.standard_normal((n, 9)) @ np.random.default_rng(0).standard_normal((9, 130))
    return (flat + noise * random.standard_normal(flat.shape) + 5).astype(np.float32)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("noise", [0, 0.02, 0.3])
def test_projected_rows(metric, noise, monkeypatch):
    trial = trial_of(*PROJECTED, monkeypatch)
    X, Q = low_rank(2500, 1, noise), low_rank(60, 2, noise)
    Q[:10], Q[10:15], Q[15] = X[:10], make("normal", 5, 130) * 9, 1e30  # off the subspace too
    index = trial.index(X, metric)
    found = trial.search(index, Q, 8, share=0.9)
    assert built(index).axes is not None
    assert_same(found, gknn.Index(X, metric, algorithm="reference").search(Q, 8))


def test_rows_that_fill_their_space_are_not_projected(monkeypatch):
    index = trial_of(*PROJECTED, monkeypatch).index(make("normal", 2500, 130))
    index.search(make("normal", 1, 130), 1)
    assert built(index).axes is None


@given(seed=st.integers(0, 2**32), size=st.integers(-60, 40), aligned=st.booleans())
def test_a_projection_is_within_its_slip(seed, size, aligned):
    random = np.random.default_rng(seed)
    basis = np.linalg.qr(random.random((200, 8)))[0]
    X = (random.random((20, 8)) @ basis.T if aligned else random.random((20, 200))) * 2.0**size
    projector = axes.Axes(basis)
    heads, _, lengths = projector.project(axes.Rows.of(X), threads=1)
    assert (np.linalg.norm(heads - X @ basis, axis=1) <= projector.slip * lengths).all()

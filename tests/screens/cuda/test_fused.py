"""The fused screen against the host's reference."""

from collections import Counter
from itertools import compress

import numpy as np
import pytest
from gpu.fixtures import HAS_GPU
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gknn
from gknn import backends, progress
from gknn.backends import Budget
from gknn.core.measure import fold
from gknn.core.metrics import METRICS
from gknn.core.points import Points
from gknn.core.topk import Neighbors
from gknn.screens.cuda import finish, fused, lists, scans, trial
from gknn.screens.cuda.table import Table

pytestmark = pytest.mark.usefixtures("tensor_cores")


@pytest.fixture(params=[scans.FusedKernels, scans.HopperKernels], ids=["any card", "Hopper"])
def kernels(request, tensor_cores, monkeypatch):
    """The kernels with each scan in turn, which searches then use."""
    if request.param is scans.HopperKernels:
        # On a real card, where a fault in its barriers would hang, it has to be asked for.
        is_wanted = not HAS_GPU or type(trial.current_kernels(tensor_cores)) is request.param
        if tensor_cores.cuda.Device().compute_capability != "90" or not is_wanted:
            pytest.skip("this card is no Hopper, or GKNN_WGMMA is not set")
    compiled = request.param(tensor_cores)
    monkeypatch.setattr(trial, "current_kernels", lambda xp: compiled)
    return compiled


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def search(X, Q, k, metric="euclidean", **options):
    """Assert that the bits are the reference's; return how many queries each screen answered."""
    answered = Counter()
    index = gknn.Index(X, metric, backend="cupy", algorithm="fused", **options)
    with progress.watching(lambda screen, n: answered.update({screen: n})):
        found = index.search(Q, k)
    expected = gknn.Index(X, metric, backend="numpy", algorithm="reference").search(Q, k)
    assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]
    return answered


@pytest.mark.parametrize(
    ("n", "m", "d", "k"),
    [
        (1, 1, 1, 1),
        (2, 3, 2, 2),
        (127, 129, 31, 33),
        (128, 5, 32, 128),
        (129, 65, 33, 1),
        (257, 2, 97, 64),  # one chunk more than the ring holds
        (700, 3, 300, 5),  # the queries no longer stay in shared memory
        (5000, 1, 3, 10),  # a sample and two stages
        (3000, 2, 5, 1024),
        (300, 130, 250, 2),  # on Hopper, they just do
        (140, 4400, 2, 1),  # two bands
        (2100, 520, 4, 2),  # the stages of a large batch
    ],
)
def test_ragged_sizes(kernels, n, m, d, k):
    assert search(normal(n, d), normal(m, d, seed=1), k) == {"fused": m}


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "inner_product"])
def test_metrics_and_dtypes(metric, dtype):
    values = np.abs(normal(400, 21) * 40).astype(dtype)
    values[[2, 300]] = 0
    assert search(values[5:], values[:6].astype(np.float32), 7, metric) == {"fused": 6}


def test_float32_subnormals_are_kept():
    values = (normal(200, 4) * 1e-41).astype(np.float32)
    assert search(values, values[:9], 3) == {"fused": 9}


def test_another_kernel_finishes_other_formulas():
    places = np.random.default_rng(0).uniform(-1.5, 1.5, (900, 2))
    found, expected = (
        gknn.Index(places, "haversine", backend="cupy", algorithm=name).search(places[:7], 4)
        for name in ("fused", "reference")
    )
    np.testing.assert_array_equal(found, expected)
    crowd = np.vstack([np.zeros((1500, 2)), places[np.abs(places).min(axis=1) > 0.5]])
    assert search(crowd, crowd[1498:1505], 4, "haversine")["fused"] == 5


def test_ties_go_to_the_lower_row():
    values = np.random.default_rng(0).integers(0, 3, (3000, 7))
    assert search(values, values[:20], 33) == {"fused": 20}


def test_a_full_list_hands_on_its_query_alone(kernels):
    X = np.vstack([normal(600, 3), 50 + normal(1500, 3) * 1e-6])
    answered = search(X, X[597:602], 2)
    assert (answered["fused"], answered.total()) == (3, 5)


def test_values_beyond_fp16(kernels):
    X, Q = normal(900, 6), normal(4, 6, seed=1)
    X[[5, 800]] *= 1e9
    Q[0], Q[1] = X[800] * 0.9, 3e3
    answered = search(X, Q, 3)
    assert (answered["fused"], answered.total()) == (3, 4)
    assert search(X, Q[2:], 900) == {"fused": 2}


def test_sorted_rows_and_an_offset_keep_the_lists_short():
    X = 1.7e9 + np.sort(normal(6000, 2), axis=0)
    assert search(X, X[-5:], 8) == {"fused": 5}


def test_batches_and_streamed_blocks(tmp_path):
    np.save(tmp_path / "rows.npy", normal(2500, 8))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    answered = search(X, normal(30, 8, seed=1), 4, memory_limit=1 << 20)
    assert answered == {"fused": pytest.approx(30)}


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_a_limit_keeps_its_boundary_and_spares_the_rest(metric, tensor_cores):
    X, Q = normal(1000, 9), normal(6, 9, seed=1)
    distances, rows = gknn.Index(X, metric, backend="numpy", algorithm="reference").search(Q, 5)
    budget = Budget(backends.select("cupy"), 1, 1 << 26)
    points, queries = (Points(tensor_cores.asarray(a), METRICS[metric]) for a in (X, Q))
    limits = tensor_cores.asarray(distances[:, -1].copy())
    found = Neighbors.empty(len(queries), 50, budget.backend.xp)
    rest = fused.Fused(points, budget).search(queries, limits, found, budget)
    assert len(rest) == 0
    np.testing.assert_array_equal(found.indices.get()[:, :5], rows)
    assert np.isnan(found.distances.get()[:, 10:]).all()


def test_what_it_declines():
    X = normal(60000, 2)
    assert gknn.Index(X, backend="cupy", memory_limit=1 << 20).plan(1, 8192).screen != "fused"
    assert gknn.Index(X, backend="cupy").plan(1, 8192).screen == "fused"
    assert gknn.Index(X, backend="cupy").plan(1, 8193).screen != "fused"
    assert gknn.Index(X, "manhattan", backend="cupy").plan(1, 1).screen != "fused"
    assert gknn.Index(X * 1e-200, backend="cupy").plan(1, 1).screen != "fused"


@given(st.integers(1, 5000))
def test_the_leaves_add_up_as_the_fold(n_features):
    terms = normal(n_features) * 10.0 ** normal(n_features, seed=1)
    sums = np.append(terms, 0.0)[finish.leaves(n_features, 16)]
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    assert sums[0] == fold(terms)


@pytest.mark.parametrize("d", [128, 129, 513, 1100])
def test_wide_sums_have_the_bits(d):
    X = normal(12, d) * 10.0 ** normal(d)
    assert search(X, X[:2] + 1, 12) == {"fused": 2}


@given(st.integers(1, 1 << 23), st.integers(1, 10**6), st.integers(1, lists.MOST_NEIGHBOURS))
def test_stages_cover_the_rows(n_tiles, n_queries, k):
    capacity = lists.capacity_for(k, n_tiles * 128)
    sampled, ends = lists.stages(n_tiles, n_queries, k, capacity)
    assert sampled * lists.GROUPS <= capacity
    assert ends == sorted(set(ends))
    assert (ends[-1], min(len(ends), 13)) == (n_tiles, len(ends))


@settings(max_examples=120)
@given(
    seed=st.integers(0, 1000),
    d=st.sampled_from([1, 3, 32, 70]),
    offset=st.sampled_from([0, 1e-5, 1, 1000]),
    radius=st.sampled_from([1e-6, 1e-3, 1, 8, 3000]),
    lean=st.sampled_from([-9, 0, 9]),
    exact=st.tuples(st.booleans(), st.booleans()),
)
@example(seed=0, d=3, offset=1, radius=1, lean=9, exact=(False, True))
@example(seed=0, d=3, offset=1, radius=1, lean=-9, exact=(False, True))
@example(seed=0, d=70, offset=1, radius=3000, lean=-9, exact=(True, True))
@example(seed=0, d=70, offset=1e-3, radius=8, lean=-9, exact=(True, True))
def test_the_bound(kernels, seed, d, offset, radius, lean, exact):
    """Both of its halves, on rows all but equally far from the query.

    Vectors that fp16 holds `exact`ly take away the slack that would hide a missing term.
    """
    xp, rng, n = kernels.xp, np.random.default_rng(seed), 40
    query = offset * rng.uniform(1, 2, (1, d))
    directions = rng.normal(size=(n, d)) + lean
    X = query + radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    for array in compress((query, X), exact):
        array[:] = np.where(np.abs(array) < 2.0**-14, 0, array.astype(np.float16))
    distances = np.linalg.norm(X - query, axis=1)
    points, queries = (Points(xp.asarray(a), METRICS["euclidean"]) for a in (X, query[[0] * n]))
    table = Table(points, kernels, trial.BUDGET, (xp.zeros(d), 1.0))

    def listed(k, reaches):
        result = lists.Lists(table, table.round(queries), n)
        result.fill(k, xp.asarray(reaches))
        return result

    # Each row reaches the bar of its own distance.
    by_radius = listed(n + 1, distances)
    places, counts = by_radius.entries[..., 1].get(), by_radius.counts.get()
    assert all(i in places[i, : counts[i]] * table.step % n for i in range(n))
    # The radius that k scores give is no less than the k-th distance.
    for k in (1, n):
        bar = listed(k, np.full(n, np.inf)).bars[0]
        assert bar <= by_radius.bars[int(np.argsort(distances)[k - 1])]


@pytest.mark.parametrize("d", [32, 512, 2048])
def test_the_tensor_cores_keep_within_their_share_of_the_bound(kernels, d):
    assert 0 < trial.worst_error(kernels, *trial.hard_sums(d)) < 1


@pytest.mark.parametrize(("d", "most"), [(3, 11.5), (128, 13)])
def test_the_bound_is_tight_enough_to_be_of_use(kernels, d, most):
    xp, metric = kernels.xp, METRICS["euclidean"]
    table = Table(Points(xp.asarray(normal(4000, d)), metric), kernels, trial.BUDGET)
    listed = lists.Lists(table, table.round(Points(xp.asarray(normal(16, d, seed=1)), metric)), 999)
    listed.fill(10, xp.full(16, np.inf))
    assert 10 <= listed.counts.get().mean() < most

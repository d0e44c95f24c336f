"""Every backend and screen gives the reference's bits."""

import numpy as np
import pytest
from contract import CASES, CUDA_SCREENS, KINDS, METRICS, assert_same, make, where_served
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import gknn
from gknn import planner
from gknn.backends import to_host

WIDTHS = [1, 3, 17, 130, 777]


def reference(X, metric="euclidean"):
    return gknn.Index(X, metric, backend="numpy", algorithm="reference")


@pytest.mark.parametrize("metric", METRICS)
def test_the_reference_agrees_with_scipy(metric):
    X, Q = make("normal", 900, 37).astype(float), make("normal", 40, 37, seed=1).astype(float)
    name = {"manhattan": "cityblock"}.get(metric, metric)
    table = -Q @ X.T if metric == "inner_product" else cdist(Q, X, name)
    distances, rows = reference(X, metric).search(Q, 25)
    np.testing.assert_array_equal(rows, np.argsort(table, axis=1, kind="stable")[:, :25])
    np.testing.assert_allclose(distances, np.sort(table, axis=1)[:, :25], rtol=1e-12)


def test_the_reference_breaks_ties_by_row():
    X = make("ties", 3000, 16)
    table = cdist(X[:50], X)
    _, rows = reference(X).search(X[:50], 100)
    np.testing.assert_array_equal(rows, np.argsort(table, axis=1, kind="stable")[:, :100])


def test_every_screen_is_in_the_suite():
    left_out = {kind.__name__ for kind in set(planner.SCREENS) - {case.kind for case in CASES}}
    assert left_out == {"Bits", "ProjectedInt8", "Sparse", "Precomputed"}  # each has its own tests


@where_served("metric", METRICS, served=False)
def test_a_metric_that_is_not_declared_is_refused(screen, metric):
    with pytest.raises(ValueError, match="algorithm must be"):
        screen.index(make("normal", 50, 3), metric)


@where_served("width", WIDTHS, served=False)
def test_a_width_that_is_not_declared_is_refused(screen, width):
    with pytest.raises(ValueError, match="algorithm must be"):
        screen.index(make("normal", 50, width))


@where_served("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(screen, kind, metric):
    rows = make(kind, 1560, 16)
    # All rows tie, or all but do, in these; a screen may rightly hand them on.
    hopeless = (kind, metric) in {("ties", "chebyshev"), ("offset", "inner_product")}
    hopeless |= (kind, metric) == ("outliers", "inner_product")
    hopeless |= (kind, screen.kind.name) == ("subnormal", "float32")  # it scales nothing
    screen.check(rows[:1500], rows[1500:], 7, metric, share=0 if hopeless else 0.9)


@where_served("width", WIDTHS)
def test_ragged_widths(screen, width):
    screen.check(make("normal", 333, width), make("normal", 13, width, seed=1), 5)


@pytest.mark.parametrize("n", [65, 255, 256, 257])
@pytest.mark.parametrize("k", [1, 32, 33, 48, 49, 64, 65])
def test_sizes_around_powers_of_two(screen, n, k):
    screen.check(make("normal", n, 3), make("normal", 7, 3, seed=1), k)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", ">i4", "u8", "f2", ">f4", "f8", "g"])
def test_any_real_dtype(screen, dtype):
    rows = (make("ties", 300, 3) * 50).astype(dtype)
    found = screen.check(rows[:280], rows[280:], 9)
    wide = rows.astype(float)
    assert_same(found, reference(wide[:280]).search(wide[280:], 9))


@where_served("width", [1, 16, 128])
def test_a_large_shared_offset(screen, width):
    X, Q = np.full((3, width), 1.7e9), np.full((1, width), 1.7e9)
    X[:, 0] += [3, 2, 1]
    distances, rows = screen.check(X, Q, 3)
    assert (distances.tolist(), rows.tolist()) == ([[1, 2, 3]], [[2, 1, 0]])


@where_served("width", [16, 128])
@pytest.mark.parametrize("copies", [1, 1000])
def test_the_batch_size_changes_nothing(screen, copies, width):
    X, Q = np.zeros((2, width), np.float32), np.zeros((copies, width), np.float32)
    X[:, 0], Q[:, 0] = [10002, 10001], 10000
    distances, rows = screen.check(X, Q, 2)
    assert (distances == [1, 2]).all()
    assert (rows == [1, 0]).all()


@where_served("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (1000, 1), (0, 1e4)])
def test_a_row_is_at_distance_zero_from_its_copy(screen, metric, shift, stretch):
    X = make("normal", 200, 16) + np.float32(shift)
    X[:2] *= stretch
    distances, rows = screen.check(X, X.copy(), 1, metric)
    assert not distances.any()
    assert rows.ravel().tolist() == list(range(200))
    _, hits = screen.index(X, metric).within(X.copy(), 0)
    assert [to_host(hit).tolist() for hit in hits] == [[i] for i in range(200)]


def test_a_smaller_k_gives_the_start_of_a_larger(screen):
    X = make("ties", 3000, 16)
    distances, rows = screen.check(X, X[:20], 70)
    assert_same(screen.check(X, X[:20], 9), (distances[:, :9], rows[:, :9]))


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e19), ("f4", 1e-30), ("f8", 1e100)])
def test_squares_neither_overflow_nor_vanish(screen, dtype, size):
    X = np.array([[3 * size], [2 * size], [1e20 * size if dtype == "f8" else 4 * size]], dtype)
    distances, rows = screen.check(
        X, np.zeros((1, 1), dtype), 2, share=screen.kind.name != "float32"
    )
    assert (distances.tolist(), rows.tolist()) == ([[X[1, 0], X[0, 0]]], [[1, 0]])


def test_float64_squares_that_vanish(screen):
    distances, rows = screen.check([[3e-200], [2e-200], [1.0]], [[0.0]], 2, share=0)
    assert (distances.tolist(), rows.tolist()) == ([[2e-200, 3e-200]], [[1, 0]])


def test_tiny_values_among_ordinary_ones(screen):
    X = np.abs(make("normal", 400, 3).astype(float))
    X[::7, 1] = 1e-200
    X[:30] = np.arange(30.0)[::-1, None] // 2 * np.logspace(-170, -140, 30)[:, None]
    X[40:44] = X[44]
    screen.check(X, X, 4, share=0 if screen.kind in CUDA_SCREENS else 0.9)


def test_float64_is_not_narrowed(screen):
    distances, rows = screen.check([[2.0**24 + 1], [2.0**24]], [[2.0**24]], 1)
    assert (distances.tolist(), rows.tolist()) == ([[0]], [[1]])


def test_there_is_no_cap_on_k(screen):
    share = screen.kind.name != "float32"  # which leaves such a k to the others
    _, rows = screen.check(np.arange(6000.0)[:, None], [[0.0]], 5000, share=share)
    assert rows.tolist() == [list(range(5000))]


def test_self_among_duplicates(screen):
    distances, rows = screen.check([[7.0]] * 4, None, 1)
    assert (distances.ravel().tolist(), rows.ravel().tolist()) == ([0] * 4, [1, 0, 0, 0])


def test_crowds_of_copies(screen):
    X = make("ties", 20_000, 3)
    index = screen.index(X)
    for k in (3, 40, 2):
        assert_same(screen.search(index, X[:250], k), reference(X).search(X[:250], k))


def test_strided_fortran_and_read_only_input(screen):
    X = np.arange(12.0).reshape(3, 4)[:, ::2]
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for given_rows in (X, frozen):
        assert screen.check(given_rows, frozen[1:], 1)[1].tolist() == [[1], [2]]


@where_served("metric", ["cosine"])
def test_a_row_of_zeros_is_at_right_angles_to_all_others(screen, metric):
    X = np.array([[0.0, 0, 0], [1, 0, 0], [-1, 0, 0], [1, 2, 0], [0, 0, 0]])
    distances, rows = screen.check(X, X[:2], 5, metric)
    assert rows.tolist() == [[0, 4, 1, 2, 3], [1, 3, 0, 4, 2]]
    assert distances[0].tolist() == [0, 0, 1, 1, 1]
    assert screen.check(X[1:4], X[:1], 2, metric, share=0)[0].tolist() == [[1, 1]]


def test_a_radius_per_query(screen):
    _, rows = screen.index([[0.0], [1], [5]]).within([[0.0]] * 4, [0.5, 1, 9, 0.5])
    assert [to_host(hits).tolist() for hits in rows] == [[0], [0, 1], [0, 1, 2], [0]]


@where_served("metric", METRICS)
def test_within_is_search_cut_at_the_radius(screen, metric):
    X, Q = make("heavy tails", 1200, 16), make("heavy tails", 90, 16, seed=1)
    distances, rows = reference(X, metric).search(Q, len(X))
    radii = distances[np.arange(len(Q)), np.arange(len(Q)) ** 3 // 700]  # on a boundary, each
    for q, found in enumerate(zip(*screen.index(X, metric).within(Q, radii), strict=True)):
        inside = distances[q] <= radii[q]
        assert_same([to_host(part) for part in found], (distances[q, inside], rows[q, inside]))


@pytest.mark.parametrize(("n_jobs", "memory_limit"), [(1, None), (3, None), (2, 1 << 20)])
def test_threads_and_memory_change_nothing(screen, n_jobs, memory_limit):
    rows = make("clusters", 3400, 16)
    share = 0.8 if memory_limit else 1  # in short runs of rows, float32 meets far clusters first
    screen.check(
        rows[:3000], rows[3000:], 12, share=share, n_jobs=n_jobs, memory_limit=memory_limit
    )


def test_editing_the_rows_afterwards_changes_nothing(screen):
    X, Q = make("normal", 100, 3), make("normal", 9, 3, seed=1)
    expected, index = reference(X).search(Q, 4), screen.index(X)
    X[:] = 0
    assert_same(screen.search(index, Q, 4), expected)


def test_results_come_back_as_the_queries_came(screen):
    X = make("normal", 50, 3)
    index = screen.index(screen.xp.asarray(X))
    assert all(type(part) is np.ndarray for part in index.search(X, 2))
    assert all(type(part) is screen.xp.ndarray for part in index.search(screen.xp.asarray(X), 2))


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 400),
    k=st.integers(1, 20),
    grain=st.integers(-52, 0),
    size=st.integers(-100, 100),
    pick=st.integers(0, len(METRICS) - 1),
)
def test_near_ties_at_every_precision(screen, seed, n, k, grain, size, pick):
    """Rows lie on a shell around the query, apart by less than any screen can resolve."""
    served = next(case.metrics for case in CASES if case.kind is screen.kind)
    metric = served[pick % len(served)]
    random = np.random.default_rng(seed)
    query = random.standard_normal((1, 16)) * random.choice([0, 1, 1e3])
    spoke = random.standard_normal(16)
    shell = random.permuted(np.tile(spoke, (n, 1)), axis=1) * random.choice([-1, 1], (n, 16))
    X = query + shell * (1 + 2.0**grain * random.integers(-2, 3, (n, 1)))
    Q = np.vstack([query, X[:2]])
    in_range = screen.kind.name != "float32" or (size < 30 and n < 64)  # or it may hand all on
    screen.check(X * 2.0**size, Q * 2.0**size, min(k, n), metric, share=0.3 * in_range)

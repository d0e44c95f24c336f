"""Which backend a search gets, and what is said when the GPU cannot be used."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from contract import assert_same, make
from gpu import softcard
from scipy.sparse import csr_array

import gknn
from gknn import backends, progress
from gknn.backends import device, to_host
from gknn.planner import rates

X, Q = make("normal", 400, 8), make("normal", 9, 8, seed=1)


@pytest.fixture
def slow_cpu(tensor_cores, monkeypatch):
    """A CPU beside which the GPU is sooner for any job."""
    for step, seconds in rates.MEASURED.items():
        monkeypatch.setitem(rates.RATES, step, 1e9 * seconds)


def screens_of(call):
    seen = set()
    with progress.watching(lambda screen, _: seen.add(screen)):
        return call(), seen


def test_the_environment_says_what_auto_means(card, monkeypatch):
    assert backends.describe()["auto"] == "numpy or cupy, whichever is sooner"
    assert backends.describe()["device 0"] == "software card, 1,024 MiB"
    for name in ("numpy", "cupy"):
        monkeypatch.setenv("GKNN_BACKEND", name)
        assert gknn.Index(X).plan(10**9, 1).backend == backends.describe()["auto"] == name
    assert backends.select("numpy").name == "numpy"
    monkeypatch.setenv("GKNN_BACKEND", "tpu")
    with pytest.raises(ValueError, match="GKNN_BACKEND must be one of"):
        backends.select()


def test_small_jobs_do_not_even_import_cupy(card):
    script = "import sys; from gknn.cli import main; main(['demo']); print('cupy' in sys.modules)"
    done = subprocess.check_output([sys.executable, "-c", script], env=softcard.environment())
    assert b"numpy backend" in done
    assert done.split()[-1] == b"False"


@pytest.mark.parametrize(
    ("n_queries", "n_features", "metric", "plan"),
    [
        (10**6, 64, "euclidean", ("cupy", "fused")),
        (10**6, 64, "canberra", ("cupy", "direct")),
        (10**6, 2, "euclidean", ("numpy", "tree")),
        (10**6, 3, "manhattan", ("numpy", "tree")),
        (3, 64, "euclidean", ("numpy", "float32")),
    ],
)
def test_auto_weighs_both_devices(tensor_cores, n_queries, n_features, metric, plan):
    rows = make("normal", 1_000_000 // n_features * (1 + (n_features < 4)), n_features)
    assert gknn.Index(rows, metric, n_jobs=2).plan(n_queries, 10) == plan


def test_starting_the_gpu_counts_until_it_is_paid_for(cupy):
    index = gknn.Index(make("normal", 15_000, 64), n_jobs=2)
    assert (index.plan(20_000, 10).backend, device.is_started()) == ("numpy", False)
    assert device.is_usable()
    assert index.plan(20_000, 10).backend == "cupy"


def test_host_rows_go_to_the_gpu_once_and_follow_an_add(slow_cpu, card):
    index, host = gknn.Index(X[:300]), gknn.Index(X, backend="numpy", algorithm="reference")
    index.search(Q, 3)
    index.add(X[300:])
    with card.counting() as counts:
        index.plan(9, 3)
    assert counts.uploads == 0
    for queries in (Q, None):
        found, screens = screens_of(lambda queries=queries: index.search(queries, 3))
        assert_same(found, host.search(queries, 3))
        assert (screens, type(found[0]), type(index.data)) == ({"fused"}, np.ndarray, np.ndarray)
    np.testing.assert_array_equal(index.pairs_within(Q, 2.5)[1], host.pairs_within(Q, 2.5)[1])


@pytest.mark.parametrize("kind", [gknn.KNeighborsClassifier, gknn.RadiusNeighborsRegressor])
def test_a_model_votes_where_it_searches(slow_cpu, card, kind):
    auto, host = (
        kind(3, weights="distance", scale="sigmoid", backend=name).fit(X, np.arange(400) % 3)
        for name in ("auto", "numpy")
    )
    with card.counting() as counts:
        np.testing.assert_array_equal(auto.predict(Q), host.predict(Q))
    assert counts.kernels.keys() & {"elect", "tally"}


def test_what_is_on_a_device_stays_there(tensor_cores):
    on_device, expected = tensor_cores.asarray, gknn.Index(X, backend="numpy").search(Q, 3)
    for rows, queries in (on_device(X), Q), (X, on_device(Q)):
        found, screens = screens_of(lambda a=rows, b=queries: gknn.Index(a).search(b, 3))
        assert (screens, type(found[0])) == ({"fused"}, type(queries))
        assert_same([*map(to_host, found)], expected)


def test_a_screens_name_picks_its_device(slow_cpu):
    assert gknn.Index(X, algorithm="tree").plan(9, 3) == ("numpy", "tree")
    assert gknn.Index(X, algorithm="fused").plan(9, 3) == ("cupy", "fused")


@pytest.mark.parametrize("cause", ["no CUDA device", "libnvrtc is missing"])
def test_a_cupy_that_cannot_run_is_warned_of_once(cupy, monkeypatch, cause):
    def arange(n):
        raise OSError(cause)

    monkeypatch.setattr(cupy, "arange", arange)
    monkeypatch.setattr(cupy.cuda, "is_available", lambda: cause != "no CUDA device")
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert [gknn.Index(X).plan(10**9, 1).backend for _ in "12"] == ["numpy", "numpy"]
    assert len(caught) == 1
    assert cause in backends.describe()["cupy"]
    with pytest.raises(ValueError, match=f"{cause}.*cuda12 or cuda13"):
        gknn.Index([[0]], backend="cupy")


def test_no_cupy_is_no_cause_for_a_warning(cupy, monkeypatch):
    with monkeypatch.context() as patch, warnings.catch_warnings(action="error"):
        patch.setitem(sys.modules, "cupy", None)
        patch.setattr(device, "is_installed", device.is_installed.__wrapped__)
        assert gknn.Index(X).plan(10**9, 1).backend == "numpy"
        assert device.obstacle() == device.NOT_INSTALLED


@pytest.mark.parametrize("kind", [gknn.KNeighborsClassifier, gknn.RadiusNeighborsRegressor])
@pytest.mark.parametrize("sample_weight", [None, np.arange(400) % 4])
def test_sparse_queries_and_weights_functions_work_on_either(slow_cpu, kind, sample_weight):
    def weights(distances):
        assert isinstance(distances, np.ndarray)
        return distances * 0 + 1

    auto, host = (
        kind(3, weights=weights, backend=name).fit(X, X[:, 0] > 0, sample_weight=sample_weight)
        for name in ("auto", "numpy")
    )
    predicted, screens = screens_of(lambda: auto.predict(csr_array(Q)))
    assert (screens, predicted.tolist()) == ({"fused"}, host.predict(Q).tolist())


def test_candidate_weights_functions_get_host_arrays(slow_cpu):
    model = gknn.KNeighborsClassifierCV([3], weights=[np.asarray, "uniform"]).fit(X, X[:, 0] > 0)
    assert model.best_score_ > 0.8

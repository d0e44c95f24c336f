"""Arrays on their way to the device and back: pinned buffers, torch and JAX."""

import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from gpu.fixtures import HAS_GPU
from gpu.loans import lending_to_the_card
from gpu.softcard import card as the_card

import gknn
from gknn import backends, progress
from gknn.backends import as_array, like, tensors, to_host, upload

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 8)).astype(np.float32)
Y = RNG.integers(0, 4, 300)


def expected(rows, queries, k=3):
    return gknn.Index(rows, backend="numpy", algorithm="reference").search(queries, k)


def test_streamed_arrays_arrive_whole_and_in_order(cupy, monkeypatch):
    monkeypatch.setattr(upload, "BUFFER_BYTES", 1000)
    arrays = [X, X[:1], X[::2, ::3], cupy.asarray(X[5:]), X.astype(np.float16), Y[:125]]
    arrived = [array.get() for array in backends.select("cupy").stream(arrays)]
    for array, copy in zip(arrays, arrived, strict=True):
        np.testing.assert_array_equal(copy, to_host(array), strict=True)
    assert list(backends.select("cupy").stream([])) == []


def test_the_next_array_is_copied_while_this_one_is_in_use(cupy, monkeypatch):
    copied, run = threading.Event(), upload.run
    monkeypatch.setattr(upload, "BUFFER_BYTES", X.nbytes // 2)
    monkeypatch.setattr(upload, "thread_count", lambda n_jobs: 1)
    monkeypatch.setattr(upload, "run", lambda *args: (run(*args), copied.set()))
    n_threads = threading.active_count()
    stream = backends.select("cupy").stream([X[:1], X, X])
    next(stream)
    assert copied.wait(30)
    stream.close()
    assert threading.active_count() == n_threads


def test_many_host_queries_go_in_batches(cupy, monkeypatch):
    queries, batches = RNG.normal(size=(3000, 8)), []
    monkeypatch.setattr("gknn.backends.gpu.UPLOAD_BYTES", queries.nbytes // 3)
    with progress.watching(lambda screen, n_queries: batches.append(n_queries)):
        found = gknn.Index(X, backend="cupy").search(queries, 3)
    assert batches == [1000] * 3
    np.testing.assert_array_equal(found, expected(X, queries))


def test_large_arrays_pin_no_more_than_a_buffer(cupy, monkeypatch):
    sizes, allocate = [], cupy.cuda.alloc_pinned_memory
    monkeypatch.setattr(upload, "BUFFER_BYTES", 1024)
    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", lambda n: sizes.append(n) or allocate(n))
    np.testing.assert_array_equal(gknn.Index(X, backend="cupy").data.get(), X)
    np.testing.assert_array_equal(backends.select("cupy").put(X.astype(">f4")).get(), X)
    assert (sum(sizes), max(sizes) <= 1024) == (2 * X.nbytes, True)


def test_added_rows_keep_their_subnormals(cupy):
    index = gknn.Index(X.astype(np.float64), backend="cupy")
    index.add(X * np.float32(1e-41))
    np.testing.assert_array_equal(index.data.get()[300:], X * np.float32(1e-41))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, ">f4", ">i2", np.longdouble])
def test_host_dtypes_that_a_device_lacks_or_narrows(cupy, dtype):
    rows = np.asfortranarray((np.abs(X) * 9).round().astype(dtype))
    found = gknn.Index(rows, backend="cupy").search(rows[:9], 3)
    np.testing.assert_array_equal(found, expected(rows, rows[:9]))


@pytest.fixture
def pool(cupy):
    """CuPy's pool of memory, with no garbage in it, and with its limit lifted afterwards."""
    gc.collect()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(0)


def test_work_is_sized_to_the_free_memory(card, pool, monkeypatch):
    monkeypatch.setattr(card, "memory_bytes", pool.used_bytes() + (80 << 20))
    assert backends.select("cupy").working_memory() == 20 << 20
    pool.set_limit(pool.used_bytes() + (8 << 20))
    assert backends.select("cupy").working_memory() == 2 << 20
    rows = RNG.normal(size=(40000, 8))
    index = gknn.Index(rows, backend="cupy")
    assert isinstance(index.data, np.ndarray)  # too many for the card, so they stream
    np.testing.assert_array_equal(index.search(X[:9], 3), expected(rows, X[:9]))


def test_a_small_limit_on_the_pool(pool):
    share = 1 if HAS_GPU else 8  # the software card is slow
    rows = RNG.normal(size=(400_000 // share, 32))
    pool.set_limit(pool.total_bytes() + (64 << 20) // share)
    found = gknn.Index(rows, backend="cupy").search(rows[:99], 3)
    np.testing.assert_array_equal(found, expected(rows, rows[:99]))


def test_a_model_from_the_device_opens_without_one(cupy, tmp_path):
    model = gknn.KNeighborsClassifier(scale="zscore", backend="cupy").fit(cupy.asarray(X), Y)
    gknn.save(model, tmp_path / "saved")
    (tmp_path / "pickled").write_bytes(pickle.dumps(model))
    script = """import gknn, pickle
for model in gknn.load("saved"), pickle.load(open("pickled", "rb")):
    print(model.predict_proba(None).tolist())"""
    blind = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=blind)
    assert output.decode().splitlines() == [str(model.predict_proba(None).tolist())] * 2


def test_predict_stays_on_the_device(cupy):
    options = {"weights": "distance", "scale": "zscore", "tie_break": "nearest"}
    model = gknn.KNeighborsClassifier(backend="cupy", **options).fit(cupy.asarray(X), Y)
    queries = cupy.asarray(X[:99] + 1)
    model.predict(queries)  # which builds the screen
    with the_card.counting() as counts:  # which stay at 0 on a real GPU
        labels, shares = model.predict(queries), model.predict_proba(queries)
    assert counts.largest_download <= 4 * 99  # the length of each query's list
    assert isinstance(labels, cupy.ndarray)
    host = gknn.KNeighborsClassifier(backend="numpy", **options).fit(X, Y)
    assert (labels == cupy.asarray(host.predict(X[:99] + 1))).all()
    assert (shares == cupy.asarray(host.predict_proba(X[:99] + 1))).all()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def place(backend, monkeypatch):
    """The torch device that goes with `backend`. The software card borrows the host's memory."""
    if backend == "numpy" or HAS_GPU:
        yield "cpu" if backend == "numpy" else "cuda"
        return
    monkeypatch.setattr(tensors, "is_shared_with_cupy", lambda data: True)
    with lending_to_the_card():
        yield "cpu"


def test_a_tensor_comes_in_without_a_copy(torch, place, xp):
    tensor = torch.tensor(X, device=place, requires_grad=True)[::2]
    view = as_array(tensor)
    assert isinstance(view, xp.ndarray)
    assert (view.ctypes.data if xp is np else view.data.ptr) == tensor.data_ptr()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "bool"])
def test_torch_queries_get_torch_results(torch, place, backend, dtype):
    rows = torch.tensor(X * 5, device=place).to(getattr(torch, dtype))
    values, index = rows.double().cpu().numpy(), gknn.Index(rows, backend=backend)
    for queries, host_queries in ((rows[:9], values[:9]), (None, None)):
        found = index.search(queries, 3)
        assert [(t.dtype, t.device) for t in found] == [
            (torch.float64, rows.device),
            (torch.int64, rows.device),
        ]
        np.testing.assert_array_equal([t.cpu() for t in found], expected(values, host_queries))
    assert isinstance(index.search(values[:1], 1)[0], np.ndarray)
    assert [len(hits) for hits in index.within(rows[:2].float() + 99, 1)[1]] == [0, 0]


def test_estimators_answer_torch_with_torch(torch, place, backend):
    rows, labels = torch.tensor(X, device=place), torch.tensor(Y, device=place)
    for kind, method in (
        (gknn.KNeighborsClassifier, "predict"),
        (gknn.KNeighborsClassifier, "predict_proba"),
        (gknn.KNeighborsRegressor, "predict"),
    ):
        model = kind(scale="minmax", backend=backend).fit(rows, labels)
        host = kind(scale="minmax", backend="numpy").fit(X, Y)
        for queries, host_queries in ((rows[:9], X[:9]), (None, None)):
            result = getattr(model, method)(queries)
            assert result.device == rows.device
            np.testing.assert_array_equal(result.cpu(), getattr(host, method)(host_queries))
        assert model.score(rows, labels) == host.score(X, Y)
    assert gknn.Scaler().fit_transform(rows).device == rows.device


def test_text_stays_on_the_host(torch):
    assert like(np.array(["a"]), torch.zeros(1)).tolist() == ["a"]


def test_a_sparse_tensor_is_refused(torch):
    with pytest.raises(ValueError, match="sparse tensor"):
        gknn.Index(torch.eye(3).to_sparse())


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_torch_on_a_side_stream(torch, cupy):
    index = gknn.Index(X, backend="cupy")
    with torch.cuda.stream(torch.cuda.Stream()):
        queries, busy = torch.zeros(9, 8, device="cuda"), torch.ones(8192, 8192, device="cuda")
        values = torch.tensor(X[:9], device="cuda")
        queries += values + 0 * (busy @ busy)[0, 0]  # not ready for some milliseconds
        found = [tensor.cpu() for tensor in index.search(queries, 3)]
    np.testing.assert_array_equal(found, expected(X, X[:9]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_results_keep_their_64_bits(place, backend, xp, dtype):
    jax = pytest.importorskip("jax")
    if place == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU")
    rows = jax.device_put(X, jax.devices(place)[0]).astype(dtype)
    found, values = gknn.Index(rows, backend=backend).search(rows[:9], 3), np.float64(rows)
    assert isinstance(found[0], xp.ndarray)
    np.testing.assert_array_equal(list(map(to_host, found)), expected(values, values[:9]))

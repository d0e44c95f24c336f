"""Threads, forks, signals and memory."""

import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from contract import assert_same, make

import gknn
from gknn import threads

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"GKNN_BACKEND": "numpy"} | env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_importing_loads_nothing_heavy():
    assert python("import gknn, sys; print(*{'numpy', 'numba', 'scipy'} & set(sys.modules))") == []


def test_progress_can_be_watched_before_any_search():
    assert python("import gknn; print(gknn.progress.watching.__name__)") == ["watching"]


@posix
def test_a_forked_child_can_search():
    code = """
import gknn, os, numpy as np
X = np.random.default_rng(0).random((20_000, 16), np.float32)
for algorithm in ("int8", "matmul"):
    index = gknn.Index(X, algorithm=algorithm, n_jobs=2)
    before = index.search(X[:500], 3)[1]
    if not os.fork():
        os._exit(int((index.search(X[:500], 3)[1] != before).any()))
    print(os.wait()[1])
"""
    assert python(code) == ["0", "0"]


@posix
@pytest.mark.parametrize("algorithm", ["int8", "float32", "matmul", "reference"])
def test_ctrl_c_stops_a_long_search(algorithm):
    code = f"""
import gknn, signal, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).random((400_000, 64), np.float32)
index = gknn.Index(X, backend="numpy", algorithm="{algorithm}")
index.search(X[:1], 1)
print(flush=True)
index.search(None, 5)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        child.stdout.readline()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        try:  # the search would take many times this
            assert b"KeyboardInterrupt" in child.communicate(timeout=3)[1]
        finally:
            child.kill()


def test_one_index_serves_many_threads(screen):
    X = make("normal", 2000, 16)
    batches, index = np.split(X[:400], 8), screen.index(X)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda Q: index.search(Q, 5), batches))
    for Q, found in zip(batches, results, strict=True):
        assert_same(found, index.search(Q, 5))


@pytest.mark.parametrize(
    ("algorithm", "kind", "n", "m", "d", "k"),
    [
        ("int8", "normal", 20_000, 20_000, 64, 10),
        ("int8", "ties", 4000, 8000, 500, 5),
        ("int8", "ties", 30_000, 500, 16, 300),
        ("float32", "normal", 5000, 5000, 64, 10),
        ("float32", "ties", 3000, 500, 500, 200),
        ("float32", "normal", 200, 64, 5000, 3),
        ("int8", "normal", 2100, 2100, 2500, 3),
        ("matmul", "normal", 5000, 5000, 64, 10),
        ("matmul", "ties", 20_000, 300, 16, 50),
        ("tree", "normal", 20_000, 200_000, 3, 10),
        ("direct", "normal", 2000, 2000, 64, 10),
        ("reference", "ties", 2000, 300, 64, 100),
    ],
)
def test_working_memory_stays_within_the_limit(algorithm, kind, n, m, d, k):
    X, Q, limit = make(kind, n, d), make(kind, m, d, seed=1), 4 << 20
    index = gknn.Index(X, backend="numpy", algorithm=algorithm, memory_limit=limit)
    index.search(Q[:300], k)
    tracemalloc.start()
    distances, rows = index.search(Q, k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - distances.nbytes - rows.nbytes <= limit


def test_more_pairs_than_32_bits_can_count():
    X = make("normal", 70_000, 16)
    _, rows = gknn.Index(X, backend="numpy", algorithm="int8").search(X, 1)
    np.testing.assert_array_equal(rows.ravel(), np.arange(len(X)))


def test_an_error_on_another_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda i: 1 / (i - 7), range(20), 3)


def test_helpers_are_reused_and_then_end(monkeypatch):
    def helpers():
        return {thread for thread in threading.enumerate() if thread.name == "gknn"}

    def meet(_):  # no item ends until all three have a thread
        together.wait(timeout=20)
        return threading.current_thread()

    together = threading.Barrier(3)
    monkeypatch.setattr(threads, "_idle", [])
    first, second = (set(threads.run(meet, range(3), 3)) for _ in range(2))
    assert len(first & helpers()) == 2
    assert first == second
    for thread in first & helpers():
        thread.join(timeout=20)
    assert not first & helpers()


def test_a_task_may_run_tasks_of_its_own():
    sums = threads.run(lambda n: sum(threads.run(abs, range(-n, 0), 3)), range(6), 3)
    assert sums == [0, 1, 3, 6, 10, 15]


def test_a_search_while_python_shuts_down():
    code = """
import gknn, numpy as np
class Late:
    def __init__(self):
        self.index = gknn.Index(np.arange(3000.0)[:, None], algorithm="reference", n_jobs=2)
        self.index.search(None, 1)
    def __del__(self):
        print(self.index.search(None, 1)[1][-1, 0])
late = Late()
"""
    assert python(code) == ["2998"]

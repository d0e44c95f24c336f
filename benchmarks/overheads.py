"""Measures a first call, working memory, and the int8 screen's share of the processor's peak."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

import gknn
from benchmarks import datasets, peers
from benchmarks.timing import best_time, milliseconds
from gknn.screens.cpu import isa, jit, tiles
from gknn.threads import run

FIRST_CALL = """
import numpy as np, time
X = np.random.default_rng(0).random((1000, {d}))
for _ in range(30):
    began = time.perf_counter()
    {line}
    print(time.perf_counter() - began)
"""
LINES = {
    "Index": "import gknn; gknn.Index(X).search(X, 5)",
    "estimator": "import gknn; gknn.NearestNeighbors().fit(X).kneighbors(X)",
    "scikit-learn": "import sklearn.neighbors as s; s.NearestNeighbors().fit(X).kneighbors(X)",
}
CHAINS = 12


def first_calls() -> None:
    print("In a new process with nothing compiled, 1,000 rows against themselves (ms):\n")
    print(f"| Features | Call | {' | '.join(LINES)} |\n|--:|---|--:|--:|--:|")
    for d in (3, 16):
        first, later = dict.fromkeys(LINES, np.inf), dict.fromkeys(LINES, np.inf)
        for name in [*LINES] * 10:
            with tempfile.TemporaryDirectory() as empty:
                command = [sys.executable, "-c", FIRST_CALL.format(d=d, line=LINES[name])]
                env = os.environ | {"NUMBA_CACHE_DIR": empty}
                times = list(map(float, subprocess.check_output(command, env=env).split()))
            first[name], later[name] = min(first[name], times[0]), min(later[name], *times[1:])
        for call, least in (("first, with imports", first), ("later", later)):
            print(f"| {d} | {call} | {' | '.join(map(milliseconds, least.values()))} |")


def memory() -> None:
    print("\nPeak memory beyond the index and the results, by `tracemalloc`, k = 10 (MiB):\n")
    print("| Rows | Queries | Limit | Peak |\n|---|--:|--:|--:|")
    for kind, d in (("normal", 128), ("all equal", 32)):
        X, Q = datasets.generated(kind, 100_000, 50_000, d)
        for limit, m in ((16, 5000), (16, 50_000), (256, 50_000)):
            index = gknn.Index(X, algorithm="int8", memory_limit=limit << 20)
            index.search(Q[:m], 10)
            tracemalloc.start()
            results = sum(array.nbytes for array in index.search(Q[:m], 10))
            peak = (tracemalloc.get_traced_memory()[1] - results) / 2**20
            tracemalloc.stop()
            print(f"| {kind}, 100,000 by {d} | {m:,} | {limit} | {peak:.1f} |")


@jit.intrinsic
def _multiply(_, words, rounds):
    """Run the screen's multiply-add alone, in independent chains, with nothing to load."""

    def emit(context, b: ir.IRBuilder, signature, arguments):
        words, rounds = jit.unpack(context, b, signature, arguments)
        chosen = isa.instruction_set()
        cells = [
            cgutils.alloca_once_value(b, jit.load(b, words, i, chosen.lanes)) for i in range(CHAINS)
        ]
        factor = b.bitcast(b.load(cells[0]), ir.VectorType(jit.I8, 4 * chosen.lanes))
        with cgutils.for_range(b, rounds):
            for cell in cells:
                own = b.bitcast(b.load(cell), factor.type)
                b.store(tiles.add_products(b, chosen, b.load(cell), own, factor), cell)
        for i, cell in enumerate(cells):
            jit.store(b, b.load(cell), words, i)

    return numba.none(words, rounds), emit


def share_of_peak() -> None:
    spin, rounds = numba.njit(nogil=True)(lambda words, n: _multiply(words, n)), 50_000_000
    lists = np.ones((peers.THREADS, 64), np.int32)
    seconds, _ = best_time(lambda: run(lambda words: spin(words, rounds), lists, peers.THREADS))
    peak = peers.THREADS * rounds * CHAINS * 4 * isa.instruction_set().lanes / seconds
    print(
        f"\nThe processor's int8 peak, measured, is {peak / 1e9:.0f} G products a second.", end=" "
    )
    print("On normal data, where no row can be skipped:\n")
    print("| Rows | Search alone | Build and search |\n|---|--:|--:|")
    for n, d in ((200_000, 16), (100_000, 128), (50_000, 1024)):
        X, Q = datasets.generated("normal", n, 5000, d)
        build, _ = peers.index(peers.Task(X, Q), "int8")
        works = partial(build(), Q), lambda build=build, Q=Q: build()(Q)
        times = [best_time(work)[0] for work in works]
        shares = (f"{100 * X.size * len(Q) / time / peak:.0f} %" for time in times)
        print(f"| {n:,} by {d:,} | {' | '.join(shares)} |")


if __name__ == "__main__":
    first_calls()
    memory()
    share_of_peak()

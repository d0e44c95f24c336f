"""Measures a first call, working memory, and the int8 screen's share of the processor's peak."""

import ctypes
import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from llvmlite import binding, ir

import gknn
from benchmarks import datasets, peers
from benchmarks.timing import best_time, milliseconds
from gknn.screens.cpu.int8 import tiles
from gknn.screens.cpu.native import emit, target
from gknn.screens.cpu.native.isa import instruction_set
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
    print("In a new process, 1,000 rows against themselves (ms):\n")
    print(f"| Features | Call | {' | '.join(LINES)} |\n|--:|---|--:|--:|--:|")
    for d in (3, 16):
        first, later = dict.fromkeys(LINES, np.inf), dict.fromkeys(LINES, np.inf)
        for name in [*LINES] * 10:
            command = [sys.executable, "-c", FIRST_CALL.format(d=d, line=LINES[name])]
            times = list(map(float, subprocess.check_output(command).split()))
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


def spinner() -> Callable[[int, int], None]:
    """Return code that runs the screen's multiply-add alone, in independent chains."""
    lanes, module = instruction_set().lanes, ir.Module()
    kind = ir.FunctionType(ir.VoidType(), [emit.I32.as_pointer(), emit.I64])
    function = ir.Function(module, kind, "spin")
    b, (words, rounds) = ir.IRBuilder(function.append_basic_block()), function.args
    cells = [emit.variable(b, emit.load(b, words, i, lanes)) for i in range(CHAINS)]
    factor = b.bitcast(b.load(cells[0]), ir.VectorType(emit.I8, 4 * lanes))
    with emit.loop(b, rounds):
        for cell in cells:
            own = b.bitcast(b.load(cell), factor.type)
            b.store(tiles.add_products(b, b.load(cell), own, factor), cell)
    for i, cell in enumerate(cells):
        emit.store(b, b.load(cell), words, i)
    b.ret_void()

    parsed, machine = binding.parse_assembly(str(module)), target.machine(instruction_set())
    target.optimise(parsed, machine)
    engine = binding.create_mcjit_compiler(parsed, machine)
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(
        engine.get_function_address("spin")
    )
    spin.engine = engine  # whose end would free the code
    return spin


def share_of_peak() -> None:
    spin, rounds, lists = spinner(), 50_000_000, np.ones((peers.THREADS, 64), np.int32)
    places = [words.ctypes.data for words in lists]
    seconds, _ = best_time(lambda: run(lambda place: spin(place, rounds), places, peers.THREADS))
    peak = peers.THREADS * rounds * CHAINS * 4 * instruction_set().lanes / seconds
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

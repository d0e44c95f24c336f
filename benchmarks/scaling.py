"""Times a streamed memory map, growth in rows and queries, and one Dask worker against two.

Run as `python -m benchmarks.scaling [map] [growth] [dask]`.
"""

import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gknn
from benchmarks.timing import best_time

K, FEATURES = 10, 128
LIMIT = 32 << 20
ROWS, QUERIES = 10 * LIMIT // (4 * FEATURES), 5000

Index = partial(gknn.Index, backend="numpy")


def report(case: str, n_rows: int, n_queries: int, seconds: float, note: str = "") -> None:
    pace = n_rows * n_queries / seconds / 1e9
    print(
        f"| {case} | {n_rows:,} | {n_queries:,} | {seconds:.2f} | {pace:.2f} | {note} |", flush=True
    )


def check(found: Any, X: np.ndarray, Q: np.ndarray) -> None:
    """Compare the first few answers with the reference's."""
    expected = Index(X, algorithm="reference").search(Q[:3], K)
    np.testing.assert_array_equal([array[:3] for array in found], expected)


def streamed(X: np.ndarray, Q: np.ndarray) -> None:
    index = Index(X)
    searching, expected = best_time(lambda: index.search(Q, K))
    whole, _ = best_time(lambda: Index(X).search(Q, K))
    check(expected, X, Q)
    report("in memory, search", len(X), len(Q), searching)
    report("in memory, build and search", len(X), len(Q), whole)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)

        def search() -> Any:
            return Index(np.load(path, mmap_mode="r"), memory_limit=LIMIT).search(Q, K)

        seconds, found = best_time(search)
        tracemalloc.start()
        search()
        peak = tracemalloc.get_traced_memory()[1] - sum(array.nbytes for array in found)
        tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    note = f"{whole / seconds:.0%} of the speed; peak {peak / 2**20:.0f} of {LIMIT >> 20} MiB"
    report(f"map of {X.nbytes >> 20} MiB, build and search", len(X), len(Q), seconds, note)


def growth(X: np.ndarray, Q: np.ndarray) -> None:
    n, m, times = len(X), len(Q), []
    for n_rows, n_queries in (n, m), (n // 10, m), (n, m // 10):
        index = Index(X[:n_rows])
        seconds, found = best_time(partial(index.search, Q[:n_queries], K))
        check(found, X[:n_rows], Q)
        times.append(seconds)
        note = f"ten times the work takes {times[0] / seconds:.1f}x as long" * (len(times) > 1)
        report("growth, search", n_rows, n_queries, seconds, note)


def workers(X: np.ndarray, Q: np.ndarray) -> None:
    import dask.array as da
    from distributed import Client, LocalCluster

    expected, times = Index(X).search(Q, K), []
    with tempfile.TemporaryDirectory() as folder:
        da.to_npy_stack(folder, da.from_array(X, (-(-len(X) // 2), -1), name=False))
        for n in 1, 2:
            local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
            with (
                LocalCluster(n_workers=n, threads_per_worker=1, **local) as cluster,
                Client(cluster),
            ):
                index = gknn.dask.Index(da.from_npy_stack(folder, None), backend="numpy")
                seconds, found = best_time(partial(index.search, Q, K))
                del index
            np.testing.assert_array_equal(found, expected)
            times.append(seconds)
            note = f"{times[0] / seconds:.2f}x one worker" * (n > 1)
            report(f"Dask, {n} x one thread, search", len(X), len(Q), seconds, note)


def main(wanted: list[str]) -> None:
    rng = np.random.default_rng(0)
    X, Q = (rng.standard_normal((n, FEATURES), np.float32) for n in (ROWS, QUERIES))
    Index(X[:100_000], algorithm="int8").search(
        Q, K
    )  # kernels are compiled once on a machine, and not timed
    print(f"| Case (k = {K}, {FEATURES} features) | Rows | Queries | Seconds | 10⁹ pairs/s | |")
    print("|---|--:|--:|--:|--:|---|")
    for name, part in {"map": streamed, "growth": growth, "dask": workers}.items():
        if not wanted or name in wanted:
            part(X, Q)


if __name__ == "__main__":
    main(sys.argv[1:])

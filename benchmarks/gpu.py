"""Checks gknn on this machine's GPU, times it beside its peers, and writes a report.

Run as `python -m benchmarks.gpu`. Each step is a process of its own with a share of the time, so
that a crash or a hang costs only that step. The checks run side by side; the timings run alone.
"""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import gknn
from gknn import backends, progress, threads
from gknn.backends import as_array, device, to_host

ROOT = Path(__file__).parent.parent
SELF = [sys.executable, "-m", "benchmarks.gpu"]
Search = Callable[[], Any]  # returns the rows that it finds


class Shape(NamedTuple):
    n_queries: int
    n_rows: int
    n_features: int
    k: int
    metric: str = "euclidean"


SHAPES = {
    "million": Shape(10_000, 1_000_000, 128, 10),
    "flash-128": Shape(16_384, 100_000, 128, 16),
    "flash-256": Shape(8_192, 200_000, 256, 16),
    "mnist": Shape(10_000, 60_000, 784, 5),
    "one-query": Shape(1, 1_000_000, 128, 10),
    "points": Shape(10_000, 1_000_000, 3, 10),
    "embeddings": Shape(50_000, 1_000_000, 768, 20, "cosine"),
}


def check_kernels() -> None:
    """Run CuPy's own basics, then compile the kernels and give them their trial."""
    import cupy

    from gknn.screens.cuda import kernels, trial

    square = cupy.arange(4.0).reshape(2, 2)
    if cupy.sort(-(square @ square), axis=1).tolist() != [[-3, -2], [-11, -6]]:
        raise ArithmeticError("CuPy's ufunc, product or sort is wrong")
    compiled = kernels.Kernels(cupy)
    for width in (32, 160, 1024):
        share = trial.worst_error(compiled, *trial.hard_sums(width))
        print(f"error over bound at {width} features: {share:.3f}", flush=True)
    trial.run(compiled)
    began = perf_counter()
    trial.run(compiled)
    print(f"the trial passes, in {1e3 * (perf_counter() - began):.1f} ms")


def load(name: str, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 queries and rows."""
    if name == "mnist":
        folder = Path(os.environ["GKNN_DATA"], "mnist")
        files = (folder / f"{part}-images-idx3-ubyte.gz" for part in ("t10k", "train"))
        Q, X = (np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files)
        Q, X = Q.reshape(-1, 784)[: shape.n_queries], X.reshape(-1, 784)[: shape.n_rows]
        return Q.astype(np.float32), X.astype(np.float32)
    values = np.empty((shape.n_queries + shape.n_rows, shape.n_features), np.float32)

    def fill(piece: slice) -> None:
        np.random.default_rng(piece.start).standard_normal(out=values[piece], dtype=np.float32)

    threads.run(fill, threads.slices(len(values), 1 << 15), threads.thread_count(None))
    return values[: shape.n_queries], values[shape.n_queries :]


# Each peer takes CuPy queries and rows, does what can be done before the queries come, and
# returns its search.


def with_torch(Q: Any, X: Any, k: int) -> Search:
    import torch

    q, x = torch.from_dlpack(Q), torch.from_dlpack(X)
    squares = (x * x).sum(dim=1)

    def nearest(chunk: Any) -> Any:
        return torch.addmm(squares, chunk, x.T, alpha=-2).topk(k, largest=False).indices

    return lambda: torch.cat([nearest(chunk) for chunk in q.split(max(1, (1 << 29) // len(x)))])


def with_flashlib(Q: Any, X: Any, k: int, dtype: str, backend: str | None = None) -> Search:
    import flashlib
    import torch

    q, x = (torch.from_dlpack(array).to(getattr(torch, dtype)) for array in (Q, X))
    return lambda: flashlib.flash_knn(q, x, k, backend=backend)[1]


def with_cuvs(Q: Any, X: Any, k: int) -> Search:
    import cupy

    brute_force = import_module("cuvs.neighbors.brute_force")
    index = brute_force.build(X)
    return lambda: cupy.asarray(brute_force.search(index, Q, k)[1])


def with_faiss(Q: Any, X: Any, k: int) -> Search:
    import faiss

    if not hasattr(faiss, "StandardGpuResources"):
        raise ImportError("this Faiss has no GPU")
    resources, queries = faiss.StandardGpuResources(), Q.get()
    index = faiss.GpuIndexFlatL2(resources, X.shape[1])
    index.add(X.get())
    return lambda: (index.search(queries, k)[1], resources)[0]  # which must outlive the index


PEERS: dict[str, Callable[[Any, Any, int], Search]] = {
    "torch addmm + topk": with_torch,
    "FlashLib, float16": partial(with_flashlib, dtype="float16"),
    "cuVS": with_cuvs,
    "Faiss, host queries": with_faiss,
    "FlashLib, float32": partial(with_flashlib, dtype="float32"),
    "FlashLib CuTe, float16": partial(with_flashlib, dtype="float16", backend="cutedsl"),
}


def median_ms(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the median of up to 15 warm runs, which stop after half a second, and the result."""
    import cupy

    times: list[float] = []
    while len(times) < 16 and sum(times[1:]) < 0.5:
        cupy.cuda.Device().synchronize()
        began = perf_counter()
        result = work()
        cupy.cuda.Device().synchronize()
        times.append(perf_counter() - began)
    return 1e3 * float(np.median(times[1:])), result


def count_wrong(rows: np.ndarray, exact: np.ndarray) -> int:
    """Count the true neighbours that `rows` lacks, in whatever order it has the others."""
    return int((~(exact[:, :, None] == rows[:, None, :]).any(axis=2)).sum())


def compare(name: str, shape: Shape) -> Iterator[str]:
    """Yield the lines of one shape's table."""
    import cupy

    (Q, X), k = load(name, shape), shape.k
    queries, rows = cupy.asarray(Q), cupy.asarray(X)
    index, used = gknn.Index(rows, shape.metric, backend="cupy"), set()
    with progress.watching(lambda screen, n_queries: used.add(screen)):
        distances, exact = index.search(Q, k)
    yield f"{len(Q):,} x {len(X):,} x {X.shape[1]}, k = {k}, {shape.metric}, by {sorted(used)}\n"
    yield "| | ms | wrong neighbours |\n|---|---:|---:|"
    model = gknn.KNeighborsClassifier(k, metric=shape.metric, backend="cupy")
    model.fit(rows, np.arange(len(X)) % 10)
    for place, given in (("device", queries), ("host", Q)):
        ms, found = median_ms(partial(index.search, given, k))
        wrong = count_wrong(to_host(found[1]), exact)
        yield f"| gknn search, {place} queries | {ms:.2f} | {wrong} |"
        ms, _ = median_ms(partial(model.predict, given))
        yield f"| gknn predict, {place} queries | {ms:.2f} | |"
    del index, model

    some = slice(None, None, max(1, len(Q) // 32))
    on_cpu = gknn.Index(X, shape.metric, backend="numpy", algorithm="matmul").search(Q[some], k)
    if not (np.array_equal(on_cpu[0], distances[some]) and np.array_equal(on_cpu[1], exact[some])):
        raise ArithmeticError("the GPU's bits are not the CPU's")
    yield f"| gknn on the CPU, {len(on_cpu[0])} of the queries | | the same bits |"

    if shape.metric == "cosine":  # the peers are handed unit rows, free of charge
        queries, rows = (a / cupy.linalg.norm(a, axis=1, keepdims=True) for a in (queries, rows))
    cupy.get_default_memory_pool().free_all_blocks()
    for peer, prepare in PEERS.items():
        try:
            ms, found = median_ms(prepare(queries, rows, k))
            yield f"| {peer} | {ms:.2f} | {count_wrong(to_host(as_array(found)), exact)} |"
        except Exception as error:
            why = "not installed" if isinstance(error, ImportError) else repr(error)[:200]
            yield f"| {peer} | | {why} |"


class Step(NamedTuple):
    title: str
    verdict: str  # "passed", "FAILED", "TIMED OUT" or "not run"
    output: str


def attempt(title: str, command: list[str], seconds: float) -> Step:
    """Run `command`, and keep what it has printed even if it fails or is stopped."""
    if shutil.which(command[0]) is None:
        return Step(title, "not run", f"{command[0]} is not installed.")
    environment = {name: value for name, value in os.environ.items() if name != "CUPY_TF32"}
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        done = subprocess.run(command, cwd=ROOT, env=environment, timeout=seconds, **pipes)
        verdict, output = "FAILED" if done.returncode else "passed", done.stdout
    except subprocess.TimeoutExpired as stopped:
        verdict, output = "TIMED OUT", stopped.stdout or b""
    print(f"{verdict}: {title}", file=sys.stderr)
    return Step(title, verdict, output.decode(errors="replace").strip())


def checklist() -> dict[str, list[str]]:
    pytest = [sys.executable, "-m", "pytest", "--require-gpu", "-q", "-rsf", "--tb=short"]
    kernels = [*SELF, "--only", "kernels"]
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    return {
        "Kernels, and their error against the bound": kernels,
        "Parity with the CPU": [sys.executable, "-m", "gknn", "info", "--check"],
        "The fused screen": [*pytest, "tests/gpu/test_fused.py"],
        "Streams, torch, memory and saved models": [*pytest, "tests/gpu/test_transfers.py"],
        "The contract": [*pytest, "tests/test_contract.py", "-k", "cupy"],
        "Memory errors": [*sanitizer, "memcheck", *kernels],
        "Races": [*sanitizer, "racecheck", *kernels],
    }


def describe() -> str:
    facts = backends.describe()
    if device.obstacle() is None:
        cuda = import_module("cupy").cuda
        facts["CUDA driver"] = str(cuda.runtime.driverGetVersion())
        facts["NVRTC"] = ".".join(map(str, cuda.nvrtc.getVersion()))
    names = ("gknn", "torch", "flashlib", "cuvs", "faiss")
    facts |= {each.name: each.version for each in distributions() if each.name.startswith(names)}
    return "\n".join(f"- {name}: {value}" for name, value in facts.items())


def report(checks: list[Step], timings: list[Step]) -> str:
    parts = ["# gknn on a GPU", describe()]
    parts.append("\n".join(f"- **{step.verdict}**: {step.title}" for step in checks + timings))
    parts += [f"## {step.title}\n\n{step.output}" for step in timings]
    parts += [f"## {step.title}\n\n```\n{step.output[-12000:]}\n```" for step in checks]
    return "\n\n".join(parts) + "\n"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=285, help="for all steps together")
    parser.add_argument("--only", choices=["kernels", *SHAPES], help="run one step, here")
    args, began = parser.parse_args(arguments), perf_counter()
    if reason := device.obstacle():
        parser.exit(2, f"This needs a GPU, but {reason}.\n")
    if args.only == "kernels":
        check_kernels()
        return 0
    if args.only:
        for line in compare(args.only, SHAPES[args.only]):
            print(line, flush=True)
        return 0

    with ThreadPoolExecutor(len(commands := checklist())) as pool:
        checks = list(
            pool.map(partial(attempt, seconds=0.4 * args.seconds), commands, commands.values())
        )
    timings = []
    for n_done, name in enumerate(SHAPES):
        left = args.seconds - (perf_counter() - began)
        if name == "mnist" and not os.environ.get("GKNN_DATA"):
            timings.append(Step(name, "not run", "GKNN_DATA is not set."))
        else:  # early shapes, which also compile the peers' kernels, get more than an even share
            share = min(1.0, 1.5 / (len(SHAPES) - n_done))
            timings.append(attempt(name, [*SELF, "--only", name], max(1.0, left * share)))
        args.output.write_text(report(checks, timings), "utf-8")
    print(f"The report is in {args.output}.")
    return int(any(step.verdict.isupper() for step in checks + timings))


if __name__ == "__main__":
    sys.exit(main())

"""Times gknn and its peers on a GPU. Each table is yielded line by line, as Markdown."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

import gknn
from benchmarks.gpu import peers
from benchmarks.gpu.shapes import Shape, load
from benchmarks.timing import milliseconds
from gknn.backends import as_array, to_host

CPU_CELLS = 1.5e12  # rows x queries x features, above which the CPU gets only some queries
FIRST_CALL = """
import numpy as np, time
X = np.random.default_rng(0).random(({0.n_rows} + {0.n_queries}, {0.n_features}), np.float32)
X, Q, k = X[: {0.n_rows}], X[{0.n_rows} :], {0.k}
began = time.perf_counter()
{1}
print(time.perf_counter() - began)
"""
FIRST_CALLS = {
    "gknn": "import gknn; gknn.Index(X, backend='cupy').search(Q, k)",
    "gknn, auto": "import gknn; gknn.Index(X).search(Q, k)",
    "torch": """import torch; x, q = torch.tensor(X).cuda(), torch.tensor(Q).cuda()
s = (x * x).sum(1)
torch.cat([torch.addmm(s, c, x.T, alpha=-2).topk(k, 1, False)[1] for c in q.split(512)]).cpu()""",
}


def median_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the median of up to 15 warm runs, which stop after 0.2 s, and the result."""
    import cupy

    times: list[float] = []
    while len(times) < 16 and sum(times[1:]) < 0.2:
        cupy.cuda.Device().synchronize()
        began = perf_counter()
        result = work()
        cupy.cuda.Device().synchronize()
        times.append(perf_counter() - began)
    return float(np.median(times[1:])), result


def share_missed(rows: np.ndarray, exact: np.ndarray) -> float:
    """Return the share of true neighbours that `rows` lacks, in whatever order it has the rest."""
    return float((~(exact[:, :, None] == rows[:, None, :]).any(axis=2)).mean())


def line(*cells: Any) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*titles: str) -> str:
    return f"{line(*titles)}\n|---|{'--:|' * (len(titles) - 1)}"


def searches(shapes: list[Shape]) -> Iterator[str]:
    """Time each shape through gknn's interfaces, on the CPU, and with each peer."""
    ours = ("Index", "from the host", "classifier", "with the build", "CPU", "auto, with the build")
    yield header("Search", *ours, *peers.PEERS, "Lead")
    for shape in shapes:
        if shape.kind != "MNIST" or "GKNN_DATA" in os.environ:
            yield line(shape, *_search(shape))


def _search(shape: Shape) -> Iterator[str]:
    import cupy

    (X, Q), k = load(shape), shape.k
    rows, queries = cupy.asarray(X), cupy.asarray(Q)
    index = gknn.Index(rows, shape.metric, backend="cupy")
    seconds, found = median_time(partial(index.search, queries, k))
    distances, exact = map(to_host, found)
    yield milliseconds(seconds)
    yield milliseconds(median_time(partial(index.search, Q, k))[0])
    model = gknn.KNeighborsClassifier(k, metric=shape.metric, backend="cupy")
    model.fit(rows, np.arange(len(X)) % 10)
    yield milliseconds(median_time(partial(model.predict, queries))[0])
    del index, model

    def build_and_search(backend: str) -> str:
        make = partial(gknn.Index, X, shape.metric, backend=backend)
        return milliseconds(median_time(lambda: make().search(Q, k))[0])

    yield build_and_search("cupy")

    m = min(len(Q), int(CPU_CELLS / X.size))
    on_cpu = gknn.Index(X, shape.metric, backend="numpy")
    cpu_seconds, found = median_time(partial(on_cpu.search, Q[:m], k))
    if not (np.array_equal(found[0], distances[:m]) and np.array_equal(found[1], exact[:m])):
        raise ArithmeticError(f"the GPU's bits are not the CPU's on {shape}")
    yield milliseconds(cpu_seconds) + f" for {m:,}" * (m < len(Q))
    yield f"{build_and_search('auto')} ({gknn.Index(X, shape.metric).plan(len(Q), k).screen})"

    if shape.metric == "cosine":
        rows, queries = (a / cupy.linalg.norm(a, axis=1, keepdims=True) for a in (rows, queries))
    cupy.get_default_memory_pool().free_all_blocks()
    fastest = np.inf
    for peer, prepare in peers.PEERS.items():
        if not peers.serves(peer, shape):
            yield ""
            continue
        try:
            theirs, found = median_time(prepare(rows, queries, shape))
        except Exception as error:  # each peer has limits of its own, and errors of its own
            print(f"{peer} on {shape}: {error!r:.200}", file=sys.stderr)
            yield ""
            continue
        missed, fastest = share_missed(to_host(as_array(found)), exact), min(fastest, theirs)
        note = f" ({100 * missed:.2g} %)".replace("1e+02", "100") if missed else ""
        yield milliseconds(theirs) + note
    yield f"**{fastest / seconds:.1f}x**" if fastest < np.inf else ""


def votes(shapes: list[Shape]) -> Iterator[str]:
    """Time the estimators' other votes, beside the search that each rests on."""
    import cupy

    (shape,) = shapes
    X, Q = load(shape)
    rows, queries, y = cupy.asarray(X), cupy.asarray(Q), np.arange(len(X)) % 10
    nearest = gknn.Index(rows, backend="cupy").search(queries, shape.k)
    options: dict[str, Any] = {"weights": "distance", "backend": "cupy"}
    radius = float(np.median(to_host(nearest[0][:, -1])))
    by_radius = gknn.RadiusNeighborsClassifier(radius, outlier_label=0, **options)
    yield header(f"Weighted by distance: {shape}", "search", "predict", "predict on the CPU")
    for name, model, search in (
        ("classifier", gknn.KNeighborsClassifier(shape.k, **options), "kneighbors"),
        ("regressor", gknn.KNeighborsRegressor(shape.k, **options), "kneighbors"),
        ("classifier, in the median k-th distance", by_radius, "radius_neighbors"),
    ):
        model.fit(rows, y)
        calls = [partial(getattr(model, method), queries) for method in (search, "predict")]
        calls.append(partial(clone(model).set_params(backend="numpy").fit(X, y).predict, Q))
        yield line(name, *(milliseconds(median_time(call)[0]) for call in calls))


def first_calls(shapes: list[Shape]) -> Iterator[str]:
    """Time imports, upload and search in a new process, before and after CuPy has a cache."""
    (shape,) = shapes
    yield header(f"A new process: {shape}", "first on the machine", "second")
    for name, code in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL.format(shape, code)]
            environment = os.environ | {"CUPY_CACHE_DIR": cache}
            runs = [subprocess.run(command, env=environment, stdout=subprocess.PIPE) for _ in "12"]
        yield line(
            name, *("" if run.returncode else milliseconds(float(run.stdout)) for run in runs)
        )

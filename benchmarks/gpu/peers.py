"""Other libraries' searches on a GPU.

Each takes CuPy rows and queries, does what can be done before the queries come, and returns a
function that finds their neighbours. For cosine, it is handed unit rows.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from benchmarks.gpu.shapes import Shape
from benchmarks.peers import POWERS

Search = Callable[[], Any]


def with_torch(X: Any, Q: Any, shape: Shape, dtype: str) -> Search:
    import torch

    x, q = (torch.from_dlpack(array).to(getattr(torch, dtype)) for array in (X, Q))
    squares, p = (x * x).sum(dim=1), POWERS.get(shape.metric, 2)

    def nearest(chunk: Any) -> Any:
        table = torch.addmm(squares, chunk, x.T, alpha=-2) if p == 2 else torch.cdist(chunk, x, p)
        return table.topk(shape.k, largest=False).indices

    return lambda: torch.cat([nearest(chunk) for chunk in q.split(max(1, (1 << 29) // len(x)))])


def with_flashlib(X: Any, Q: Any, shape: Shape, dtype: str, backend: str | None = None) -> Search:
    import flashlib
    import torch

    x, q = (torch.from_dlpack(array).to(getattr(torch, dtype)) for array in (X, Q))
    return lambda: flashlib.flash_knn(q, x, shape.k, backend=backend)[1]


def with_cuvs(X: Any, Q: Any, shape: Shape) -> Search:
    import cupy

    brute_force = import_module("cuvs.neighbors.brute_force")
    index = brute_force.build(X)
    return lambda: cupy.asarray(brute_force.search(index, Q, shape.k)[1])


def with_faiss(X: Any, Q: Any, shape: Shape) -> Search:
    import faiss

    if not hasattr(faiss, "StandardGpuResources"):
        raise ImportError("this Faiss has no GPU")
    resources, queries = faiss.StandardGpuResources(), Q.get()
    index = faiss.GpuIndexFlatL2(resources, X.shape[1])
    index.add(X.get())
    return lambda: (index.search(queries, shape.k)[1], resources)[0]  # which must outlive it


PEERS: dict[str, Callable[[Any, Any, Shape], Search]] = {
    "torch": partial(with_torch, dtype="float32"),
    "torch, fp16": partial(with_torch, dtype="float16"),
    "FlashLib": partial(with_flashlib, dtype="float32"),
    "FlashLib, fp16": partial(with_flashlib, dtype="float16"),
    "FlashLib CuTe, fp16": partial(with_flashlib, dtype="float16", backend="cutedsl"),
    "cuVS": with_cuvs,
    "Faiss": with_faiss,
}


def serves(peer: str, shape: Shape) -> bool:
    """Tell whether `peer` is called for this metric."""
    return peer == "torch" or shape.metric in ("euclidean", "cosine")

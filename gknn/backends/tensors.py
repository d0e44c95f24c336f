"""Takes torch and JAX arrays in, and gives torch tensors back, without importing either."""

import sys
from typing import Any

import numpy as np

from gknn.backends import device


def is_torch(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return isinstance(data, getattr(torch, "Tensor", ()))


def is_jax(data: Any) -> bool:
    jax = sys.modules.get("jax")
    return isinstance(data, getattr(jax, "Array", ()))


def is_shared_with_cupy(data: Any) -> bool:
    """Tell whether a torch or JAX array lies whole on one GPU, and CuPy can run."""
    if is_torch(data):
        on_one_gpu = data.is_cuda
    else:
        on_one_gpu = [place.platform for place in data.devices()] == ["gpu"]
    return on_one_gpu and device.obstacle() is None


def view(data: Any) -> Any:
    """Return a torch or JAX array as a CuPy array on the same GPU, or else as a NumPy array.

    Nothing is copied, but for floats that NumPy lacks, such as bfloat16, and devices that CuPy
    cannot use.
    """
    if is_torch(data):
        torch = sys.modules["torch"]
        if data.layout != torch.strided:
            raise ValueError("a sparse tensor must be made dense, or a SciPy matrix")
        data = data.detach().resolve_conj().resolve_neg()
        if data.is_floating_point() and data.element_size() < 4 and data.dtype != torch.float16:
            data = data.float()
    elif data.dtype.type.__module__ != "numpy":
        data = data.astype(np.float32)
    if is_shared_with_cupy(data):
        return sys.modules["cupy"].from_dlpack(data)  # which waits for the work that makes it
    return data.cpu().numpy() if is_torch(data) else np.asarray(data)


def to_torch(array: Any, given: Any) -> Any:
    """Return an array as a tensor on the device of `given`. It is there already, or on the host."""
    torch = sys.modules["torch"]
    if isinstance(array, np.ndarray) or not is_shared_with_cupy(given):
        host = array if isinstance(array, np.ndarray) else array.get()
        native = np.require(host, host.dtype.newbyteorder("="), ["C", "W"])
        return torch.from_numpy(native).to(given.device)
    # The memory is torch's own and the copy is over on return, so that the tensor is safe on any
    # stream. CuPy would reuse memory of its own without a thought for torch's streams.
    cupy, dtype = sys.modules["cupy"], getattr(torch, array.dtype.name)
    tensor = torch.empty(array.shape, dtype=dtype, device=given.device)
    if array.size:
        target = cupy.from_dlpack(tensor)
        with target.device:
            target[...] = array
            cupy.cuda.get_current_stream().synchronize()
    return tensor

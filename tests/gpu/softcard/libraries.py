"""NumPy in place of cuBLAS and Thrust, which come as machine code and not as PTX."""

import ctypes
from ctypes import c_int, c_longlong
from math import prod

import numpy as np

from . import calls, card, memory
from .calls import entry_point, put
from .streams import handles, stream_of

DTYPES = {0: np.dtype(np.float32), 1: np.dtype(np.float64)}  # by cudaDataType

blas_streams = {}  # by cuBLAS's handle


def view(device, address, dtype, shape, steps=None):
    """Return memory of `device` as a NumPy array, whose `steps` count elements."""
    size = np.dtype(dtype).itemsize
    steps = steps or [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    last = sum((n - 1) * step for n, step in zip(shape, steps, strict=True))
    n_bytes = size * (last + 1) if prod(shape) else 0
    memory.check(address, n_bytes, device)
    buffer = (ctypes.c_char * n_bytes).from_address(address)
    return np.ndarray(shape, dtype, buffer, strides=[size * step for step in steps])


@entry_point
def cublasCreate(result):
    handle = next(handles)
    blas_streams[handle] = stream_of(0)
    put(result, handle)


@entry_point
def cublasSetStream(handle, stream):
    blas_streams[handle] = stream_of(stream)


@entry_point
def cublasGemmStridedBatchedEx(
    handle, a_is_transposed: c_int, b_is_transposed: c_int, m: c_int, n: c_int, k: c_int, alpha,
    a, a_type: c_int, a_leading: c_int, a_stride: c_longlong,
    b, b_type: c_int, b_leading: c_int, b_stride: c_longlong, beta,
    c, c_type: c_int, c_leading: c_int, c_stride: c_longlong, n_batches: c_int,
):  # fmt: skip
    stream, dtype = blas_streams[handle], DTYPES[c_type]
    factors = [np.frombuffer(ctypes.string_at(x, dtype.itemsize), dtype)[0] for x in (alpha, beta)]
    if factors != [1, 0] or not a_type == b_type == c_type:
        raise NotImplementedError("The software card has only plain products.")

    def matrices(address, shape, leading, stride, is_transposed=False):
        steps = (stride, leading, 1) if is_transposed else (stride, 1, leading)
        return view(stream.device, address, dtype, (n_batches, *shape), steps)

    def multiply():
        left = matrices(a, (m, k), a_leading, a_stride, a_is_transposed)
        right = matrices(b, (k, n), b_leading, b_stride, b_is_transposed)
        with np.errstate(all="ignore"):  # backward, so as not to share the host's order of sums
            product = left[:, :, ::-1].copy() @ right[:, ::-1].copy()
        matrices(c, (m, n), c_leading, c_stride)[...] = product

    card.counts.kernels["cuBLAS product"] += 1
    stream.add(multiply)


@entry_point
def cublasGemmEx(
    handle, a_is_transposed: c_int, b_is_transposed: c_int, m: c_int, n: c_int, k: c_int, alpha,
    a, a_type: c_int, a_leading: c_int,
    b, b_type: c_int, b_leading: c_int, beta,
    c, c_type: c_int, c_leading: c_int,
):  # fmt: skip
    cublasGemmStridedBatchedEx(
        handle, a_is_transposed, b_is_transposed, m, n, k, alpha,
        a, a_type, a_leading, 0,
        b, b_type, b_leading, 0, beta,
        c, c_type, c_leading, 0, 1,
    )  # fmt: skip


def _queue_a_sort(work, descending):
    import cupy

    if descending:
        raise NotImplementedError("The software card sorts only upward.")
    with calls.lock:
        stream = stream_of(cupy.cuda.get_current_stream().ptr)
        card.counts.kernels["Thrust sort"] += 1
        stream.add(work, stream.device)


def sort(dtype, values, keys, shape, descending):
    """Replaces `cupy.cuda.thrust.sort`."""

    def work(device):
        view(device, values, dtype, shape).sort(kind="stable")

    _queue_a_sort(work, descending)


def argsort(dtype, indices, values, keys, shape, descending):
    """Replaces `cupy.cuda.thrust.argsort`."""

    def work(device):
        order = view(device, values, dtype, shape).argsort(kind="stable")
        view(device, indices, np.int64, shape)[...] = order

    _queue_a_sort(work, descending)

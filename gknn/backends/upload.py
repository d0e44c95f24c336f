"""Copies host arrays to a GPU through small pinned buffers, and while it computes."""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType

import numpy as np

from gknn.backends.arrays import Array, device_dtype, move, namespace
from gknn.threads import run, thread_count, thread_slices

BUFFER_BYTES = 1 << 22
MOST_THREADS = 4  # one cannot fill buffers as fast as the bus empties them


def prepare_copy(array: np.ndarray, target: Array) -> Callable[[], Array]:
    """Return a function, for any thread to call, that fills `target` and then returns it."""
    cuda, device_id = namespace(target).cuda, target.device.id
    stream = cuda.Stream(non_blocking=True)
    # The pool may have handed out memory that work in the queue still reads.
    stream.wait_event(cuda.get_current_stream().record())

    def copy_piece(piece: slice) -> None:
        with cuda.Device(device_id), np.errstate(over="ignore"):
            part = target[piece]
            buffer = np.ndarray(part.shape, part.dtype, cuda.alloc_pinned_memory(part.nbytes))
            buffer[...] = array[piece]
            part.set(buffer, stream)
            stream.record().synchronize()

    def copy() -> Array:
        threads = min(MOST_THREADS, thread_count(None), 1 + 4 * target.nbytes // BUFFER_BYTES)
        most = len(array) * BUFFER_BYTES / target.nbytes
        run(copy_piece, thread_slices(len(array), most, threads), threads)
        return target

    return copy


def upload(array: Array, xp: ModuleType) -> Array:
    """Return `array` on the current device."""
    if not _is_large_and_on_the_host(array):
        return move(array, xp)
    return prepare_copy(array, xp.empty(array.shape, device_dtype(array.dtype)))()


def one_ahead(arrays: Iterable[Array], xp: ModuleType) -> Iterator[Array]:
    """Yield each of `arrays` on the current device; a thread copies the next in the meantime."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and only a GPU needs it

    arrays = iter(arrays)
    if (first := next(arrays, None)) is None:
        return
    ready = upload(first, xp)
    with ThreadPoolExecutor(1) as thread:
        for array in arrays:
            if _is_large_and_on_the_host(array):
                target = xp.empty(array.shape, device_dtype(array.dtype))
                coming = thread.submit(prepare_copy(array, target))
                yield ready
                ready = coming.result()
            else:
                yield ready
                ready = move(array, xp)
    yield ready


def _is_large_and_on_the_host(array: Array) -> bool:
    """CuPy's own copy is as quick for a small array, but it would pin the whole of a large one."""
    return isinstance(array, np.ndarray) and array.nbytes > BUFFER_BYTES // 2

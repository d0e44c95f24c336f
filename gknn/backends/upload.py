"""Copies host arrays to a GPU while it computes."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import numpy as np

from gknn.backends.arrays import Array

BUFFER_BYTES = 1 << 22


class Uploader:
    """Two pinned buffers and a stream: the host fills one while the device reads the other."""

    def __init__(self, xp: ModuleType) -> None:
        self.device_id = xp.cuda.Device().id
        self.xp, self.stream = xp, xp.cuda.Stream(non_blocking=True)
        pinned = (xp.cuda.alloc_pinned_memory(BUFFER_BYTES) for _ in range(2))
        self.buffers = [np.ndarray(BUFFER_BYTES, np.uint8, memory) for memory in pinned]

    def copy(self, array: np.ndarray, target: Array, after: Any) -> Array:
        """Fill `target` once the event `after` has passed, and return it when it is whole."""
        source = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        with self.xp.cuda.Device(self.device_id):
            cells = target.reshape(-1).view(np.uint8)
            self.stream.wait_event(after)
            read: list[Any] = [None, None]
            for turn, start in enumerate(range(0, len(source), BUFFER_BYTES)):
                piece = source[start : start + BUFFER_BYTES]
                buffer = self.buffers[turn % 2][: len(piece)]
                if read[turn % 2] is not None:
                    read[turn % 2].synchronize()
                buffer[:] = piece
                cells[start : start + len(piece)].set(buffer, self.stream)
                read[turn % 2] = self.stream.record()
            self.stream.synchronize()
        return target


def one_ahead(arrays: Iterable[Array], xp: ModuleType) -> Iterator[Array]:
    """Yield each of `arrays` on the current device; a thread copies the next in the meantime."""
    arrays, uploader = iter(arrays), None
    if (first := next(arrays, None)) is None:
        return
    ready = xp.asarray(first)
    with ThreadPoolExecutor(1) as thread:
        for array in arrays:
            if not isinstance(array, np.ndarray):
                yield ready
                ready = xp.asarray(array)
                continue
            uploader = uploader or Uploader(xp)
            # The pool may hand out memory that work in the queue still reads; hence the event.
            target = xp.empty(array.shape, array.dtype)
            after = xp.cuda.get_current_stream().record()
            coming = thread.submit(uploader.copy, array, target, after)
            yield ready
            ready = coming.result()
    yield ready

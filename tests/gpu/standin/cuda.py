"""The stand-in's `cupy.cuda`: one device, and streams that do their work as late as they may."""

from collections import deque
from types import SimpleNamespace

import numpy as np

from .array import counts

card = SimpleNamespace(
    free_bytes=1 << 30,
    pool_limit=0,
    capability="00",  # no tensor cores, until a test asks for them
    processors=2,
    shared_bytes=164 << 10,
    fraction_bits=24,  # that its tensor cores keep of each term
)


def is_available():
    return True


class Device:
    def __init__(self, device=None):
        if device not in (None, 0):
            raise RuntimeError("cudaErrorInvalidDevice")
        self.id = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def __eq__(self, other):
        return isinstance(other, Device)

    @property
    def compute_capability(self):
        return card.capability

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": card.processors,
            "MaxSharedMemoryPerMultiprocessor": card.shared_bytes,
            "MaxSharedMemoryPerBlockOptin": card.shared_bytes,
        }

    def synchronize(self):
        counts["waits"] += 1


class Stream:
    """Work on any stream but the current one is put off until something waits for it."""

    def __init__(self, null=False, non_blocking=False):
        self.waiting = deque()
        self.n_done = 0

    def __enter__(self):
        _current.append(self)
        return self

    def __exit__(self, *error):
        _current.pop()

    def enqueue(self, work):
        self.waiting.append(work)
        if self is _current[0]:
            self.advance(self.n_done + len(self.waiting))

    def advance(self, n_done):
        while self.n_done < n_done:
            self.waiting.popleft()()
            self.n_done += 1

    def record(self):
        return Event(self, self.n_done + len(self.waiting))

    def wait_event(self, event):
        self.enqueue(lambda: event.stream.advance(event.place))

    def synchronize(self):
        self.record().synchronize()


class Event:
    def __init__(self, stream, place):
        self.stream, self.place = stream, place

    def synchronize(self):
        counts["waits"] += self.stream is _current[0]
        self.stream.advance(self.place)


_current = [Stream()]


def get_current_stream():
    return _current[-1]


def alloc_pinned_memory(size):
    return np.full(size, 0xFF, np.uint8).data


pool = SimpleNamespace(
    free_bytes=lambda: 0,
    used_bytes=lambda: 0,
    get_limit=lambda: card.pool_limit,
    free_all_blocks=lambda: None,
)
runtime = SimpleNamespace(
    getDeviceCount=lambda: 1,
    getDeviceProperties=lambda device: {"name": b"stand-in", "totalGlobalMem": 1 << 30},
    memGetInfo=lambda: (card.free_bytes, 1 << 30),
    driverGetVersion=lambda: 0,
)
nvrtc = SimpleNamespace(getVersion=lambda: (13, 0))

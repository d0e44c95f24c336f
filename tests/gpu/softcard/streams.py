"""Streams and events. No work is done until the host waits for it, or for what follows it."""

from collections import deque
from ctypes import c_int, c_uint
from functools import partial
from itertools import count

from . import calls, card
from .calls import current_device, entry_point, put

NON_BLOCKING = 1


class Stream:
    """A queue of functions."""

    def __init__(self, device, is_blocking=False):
        self.device, self.is_blocking = device, is_blocking
        self.queue, self.n_done = deque(), 0
        self.partners = []  # the default stream and each blocking one wait for each other

    @property
    def end(self):
        return self.n_done + len(self.queue)

    def add(self, work, *arguments):
        for partner in self.partners:
            self.queue.append(partial(partner.advance, partner.end))
        self.queue.append(partial(work, *arguments))

    def advance(self, place):
        """Do the work up to `place`. After a fault, the rest would only meet garbage."""
        try:
            while self.n_done < place:
                self.n_done += 1
                self.queue.popleft()()
        except BaseException:
            self.n_done = self.end
            self.queue.clear()
            raise


defaults = [Stream(device) for device in range(card.N_DEVICES)]
created = {}  # by handle
events = {}  # by handle: a stream, and a place in it
handles = count(16)


def stream_of(handle):
    """The handles up to 2 are the names of the current device's default stream."""
    return created[handle] if handle > 2 else defaults[current_device()]


def wait_for(*places):
    """Block the host until each stream has reached its place."""
    card.counts.waits += any(stream.n_done < place for stream, place in places)
    for stream, place in places:
        stream.advance(place)


def synchronize(*streams):
    wait_for(*((stream, stream.end) for stream in streams))


def every_stream():
    return [*defaults, *created.values()]


def finish():
    """Do all the work that is left, so that its faults come to light."""
    for stream in every_stream():
        if stream.queue:
            calls.guarded(stream.advance, stream.end)


@entry_point
def cudaStreamCreateWithFlags(result, flags: c_uint):
    handle, default = next(handles), stream_of(0)
    created[handle] = stream = Stream(default.device, is_blocking=flags != NON_BLOCKING)
    if stream.is_blocking:
        stream.partners.append(default)
        default.partners.append(stream)
    put(result, handle)


@entry_point
def cudaStreamCreate(result):
    cudaStreamCreateWithFlags(result, 0)


@entry_point
def cudaStreamCreateWithPriority(result, flags: c_uint, priority: c_int):
    cudaStreamCreateWithFlags(result, flags)


@entry_point
def cudaStreamGetFlags(handle, flags):
    put(flags, NON_BLOCKING if handle > 2 and not created[handle].is_blocking else 0, c_uint)


@entry_point
def cudaStreamIsCapturing(handle, status):
    put(status, 0, c_int)


@entry_point
def cudaStreamQuery(handle):
    return calls.NOT_READY if stream_of(handle).queue else 0


@entry_point
def cudaStreamSynchronize(handle):
    synchronize(stream_of(handle))


@entry_point
def cudaDeviceSynchronize():
    synchronize(*(stream for stream in every_stream() if stream.device == current_device()))


@entry_point
def cudaStreamWaitEvent(handle, event, flags: c_uint):
    other, place = events[event]
    stream_of(handle).add(other.advance, place)


@entry_point
def cudaEventCreateWithFlags(result, flags: c_uint):
    handle = next(handles)
    events[handle] = stream_of(0), 0
    put(result, handle)


@entry_point
def cudaEventRecord(event, handle):
    stream = stream_of(handle)
    if stream.device != events[event][0].device:
        raise card.Refusal(calls.INVALID_HANDLE)
    events[event] = stream, stream.end


@entry_point
def cudaEventQuery(event):
    stream, place = events[event]
    return calls.NOT_READY if stream.n_done < place else 0


@entry_point
def cudaEventSynchronize(event):
    wait_for(events[event])

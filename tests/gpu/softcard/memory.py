"""Allocations and copies. What belongs to an allocation is recorded in `chip/memory.c`."""

import ctypes
import mmap
from contextlib import contextmanager
from ctypes import c_int, c_uint, c_uint64

from . import calls, card, streams
from .calls import chip, current_device, entry_point, put
from .streams import stream_of

chip.add_device.restype = c_uint64
chip.mark_valid.argtypes = (c_int, c_uint64, c_uint64, c_uint64)
chip.is_allocated.argtypes = (c_int, c_uint64, c_uint64)
chip.lend.argtypes = chip.discard.argtypes = (c_uint64, c_uint64)

SPAN_BYTES = c_uint64.in_dll(chip, "span_bytes").value
GARBAGE, MOST_GARBAGE = 0xFF, 16 << 20  # new memory starts with NaN, or with -1
PAGEABLE, PINNED, ON_DEVICE = range(3)

starts = [chip.add_device(device) for device in range(card.N_DEVICES)]
ends = starts.copy()  # of what each device has handed out; no address is used twice
sizes = [{} for _ in starts]  # of each device's allocations, by address
pinned = {}  # buffers, by address


def device_of(address):
    """Return the device that owns `address`, or None for the host."""
    for device, start in enumerate(starts):
        if start <= address < start + SPAN_BYTES:
            return device
    return 0 if chip.is_allocated(0, address, 1) else None  # on loan


def is_pinned(address):
    return any(start <= address < start + len(buffer) for start, buffer in pinned.items())


def check(address, size, device=None):
    """Fault unless these bytes lie in one allocation, on `device` if that is given."""
    owner = device_of(address) if device is None else device
    if size and (owner is None or not chip.is_allocated(owner, address, size)):
        raise card.Fault(
            f"{size} bytes at {address:#x} are outside every allocation, or in one that was "
            "made on another stream which has not been waited for"
        )


def claim(device, address, size, n_valid):
    """Make the first `n_valid` of `size` bytes an allocation of their own, full of garbage."""
    chip.mark_valid(device, address, size, n_valid)
    ctypes.memset(address, GARBAGE, min(n_valid, MOST_GARBAGE))


@contextmanager
def lending():
    """Yield `lend(address, size)`, which makes host memory pass for device 0's meanwhile."""
    try:
        yield chip.lend
    finally:
        streams.finish()
        c_int.in_dll(chip, "n_loans").value = 0


def free_bytes():
    return max(0, card.memory_bytes - sum(sizes[current_device()].values()))


@entry_point
def cudaMemGetInfo(free, total):
    put(free, free_bytes())
    put(total, card.memory_bytes)


@entry_point
def cudaMalloc(result, size):
    device = current_device()
    address, n_pages = ends[device], size // mmap.PAGESIZE + 2  # with a gap after it
    if size > free_bytes() or address + n_pages * mmap.PAGESIZE > starts[device] + SPAN_BYTES:
        raise card.Refusal(calls.OUT_OF_MEMORY)
    ends[device] += n_pages * mmap.PAGESIZE
    sizes[device][address] = size
    chip.mark_valid(device, address, size, size)
    put(result, address)


@entry_point
def cudaHostAlloc(result, size, flags: c_uint):
    buffer = mmap.mmap(-1, max(size, 1))
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    pinned[address] = buffer
    put(result, address)


@entry_point
def cudaFree(address):
    """This is `cudaFreeHost` too. Both wait for the device."""
    if not address:
        return
    streams.synchronize(*streams.every_stream())
    if pinned.pop(address, None) is None:
        device = device_of(address)
        size = sizes[device].pop(address)
        chip.mark_valid(device, address, size, 0)
        chip.discard(address, size)


class Attributes(ctypes.Structure):
    """The start of `cudaPointerAttributes`."""

    _fields_ = (("kind", c_int), ("device", c_int), ("on_device", c_uint64), ("on_host", c_uint64))


@entry_point
def cudaPointerGetAttributes(result: ctypes.POINTER(Attributes), address):
    if (device := device_of(address)) is not None:
        result[0] = Attributes(ON_DEVICE, device, address, 0)
    elif is_pinned(address):
        result[0] = Attributes(PINNED, 0, address, address)
    else:
        result[0] = Attributes(PAGEABLE, -2, 0, address)


def _copy(to, source, size, on_devices):
    for address in on_devices:
        check(address, size)
    ctypes.memmove(to, source, size)


@entry_point
def cudaMemcpyAsync(to, source, size, kind: c_int, handle):
    """Pageable memory is read, or written, before this returns. Pinned memory is not."""
    stream = stream_of(handle)
    if device_of(source) is None:
        card.counts.uploads += 1
        staged = source if is_pinned(source) else ctypes.string_at(source, size)
        stream.add(_copy, to, staged, size, [to])
    elif device_of(to) is None:
        card.counts.downloads += 1
        card.counts.largest_download = max(card.counts.largest_download, size)
        stream.add(_copy, to, source, size, [source])
        if not is_pinned(to):
            streams.synchronize(stream)
    else:
        card.counts.device_copies += 1
        stream.add(_copy, to, source, size, [to, source])


@entry_point
def cudaMemcpy(to, source, size, kind: c_int):
    cudaMemcpyAsync(to, source, size, kind, 0)
    if None in (device_of(to), device_of(source)):
        streams.synchronize(stream_of(0))


@entry_point
def cudaMemcpyPeerAsync(to, to_device: c_int, source, source_device: c_int, size, handle):
    """As CUDA documents it, this waits for no work on any other device."""
    cudaMemcpyAsync(to, source, size, 0, handle)


def _fill(address, value, size, device):
    check(address, size, device)
    ctypes.memset(address, value, size)


@entry_point
def cudaMemsetAsync(address, value: c_int, size, handle):
    card.counts.fills += 1
    stream = stream_of(handle)
    stream.add(_fill, address, value, size, stream.device)


@entry_point
def cudaMemset(address, value: c_int, size):
    cudaMemsetAsync(address, value, size, 0)

"""Swaps CUDA's entry points for the card's, and answers questions about the devices."""

import atexit
import ctypes
import os
import sys
from ctypes import c_int, c_void_p, py_object
from functools import cache
from importlib import import_module

from . import calls, card, kernels, libraries, memory, streams  # noqa: F401 - for their entry points
from .calls import chip, entry_point, entry_points, put

BINDINGS = ("cuda.bindings.cyruntime", "cuda.bindings.cydriver", "nvmath.bindings.cycublas")
NO_OPERATIONS = """cudaGetLastError cudaEventDestroy cudaStreamDestroy cuModuleUnload
    cublasDestroy"""
IN_C = {
    "cudaGetDevice": chip.get_device,
    "cudaSetDevice": chip.set_device,
    "cudaFree": chip.free_memory,
    "cudaFreeHost": chip.free_memory,
    **dict.fromkeys(NO_OPERATIONS.split(), chip.succeed),
}
VERSION = 13000
EXIT_CODE = 70  # of a process that has left a fault behind


@cache
def start():
    """Make every module that is imported from now on call the card."""
    c_int.in_dll(chip, "n_devices").value = card.N_DEVICES
    c_void_p.in_dll(chip, "on_free").value = _pointer(entry_points["cudaFree"]).value
    functions = entry_points | IN_C
    for bindings in map(import_module, BINDINGS):
        for name, capsule in bindings.__pyx_capi__.items():
            if name in functions:
                ctypes.pythonapi.PyCapsule_SetPointer(py_object(capsule), _pointer(functions[name]))
    atexit.register(_stop)


def _pointer(function):
    return ctypes.cast(function, c_void_p)


def _stop():
    streams.finish()
    c_void_p.in_dll(chip, "on_free").value = None
    if card.faults:
        print(f"The run fails, for {len(card.faults)} fault(s) on the card.", file=sys.stderr)
        sys.stdout.flush()
        os._exit(EXIT_CODE)


@entry_point
def cudaGetDeviceCount(count):
    if not card.is_visible:
        raise card.Refusal(calls.NO_DEVICE)
    put(count, card.N_DEVICES, c_int)


@entry_point
def cudaDeviceGetAttribute(value, attribute: c_int, device: c_int):
    from cuda.bindings.runtime import cudaDeviceAttr

    known = {
        "MaxThreadsPerBlock": 1024,
        "MaxSharedMemoryPerBlock": kernels.USUAL_SHARED_BYTES,
        "WarpSize": 32,
        "MultiProcessorCount": card.processors,
        "MaxThreadsPerMultiProcessor": 2048,
        "SingleToDoublePrecisionPerfRatio": 2 if card.CAPABILITY in (80, 90) else 64,
        "UnifiedAddressing": 1,
        "ComputeCapabilityMajor": card.CAPABILITY // 10,
        "ComputeCapabilityMinor": card.CAPABILITY % 10,
        "MaxSharedMemoryPerMultiprocessor": card.shared_bytes,
        "MaxSharedMemoryPerBlockOptin": card.block_shared_bytes,
    }
    numbered = {getattr(cudaDeviceAttr, f"cudaDevAttr{name}"): known[name] for name in known}
    put(value, numbered.get(attribute, 0), c_int)


class Properties(ctypes.Structure):
    """The start of `cudaDeviceProp`."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("identity", ctypes.c_char * 28),
        ("memory_bytes", ctypes.c_size_t),
        ("block_shared_bytes", ctypes.c_size_t),
        ("block_registers", c_int),
        ("warp_size", c_int),
        ("rest", ctypes.c_char * 400),
    )


@entry_point
def cudaGetDeviceProperties(properties: ctypes.POINTER(Properties), device: c_int):
    properties[0] = Properties(b"software card", memory_bytes=card.memory_bytes, warp_size=32)


@entry_point
def cudaDeviceCanAccessPeer(can, device: c_int, peer: c_int):
    put(can, 0, c_int)


@entry_point
def cudaDriverGetVersion(version):
    put(version, VERSION, c_int)


@entry_point
def cudaRuntimeGetVersion(version):
    put(version, VERSION, c_int)


@entry_point
def cuCtxGetCurrent(context):
    put(context, 1 + calls.current_device())


@cache
def _text(message):
    """Return a C string that lasts."""
    return ctypes.create_string_buffer(message.encode())


@entry_point
def cudaGetErrorName(code: c_int):
    return ctypes.addressof(_text(f"error {code} on the software card"))


@entry_point
def cudaGetErrorString(code: c_int):
    is_fault = code == calls.FAULT and card.faults
    return ctypes.addressof(_text(card.faults[-1] if is_fault else "the call was refused"))


@entry_point
def cuGetErrorName(code: c_int, name):
    put(name, cudaGetErrorName(code))


@entry_point
def cuGetErrorString(code: c_int, message):
    put(message, cudaGetErrorString(code))

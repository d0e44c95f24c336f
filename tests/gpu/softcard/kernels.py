"""Loads modules of PTX, and launches their kernels on the chip."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_uint, c_void_p
from dataclasses import dataclass
from math import prod

from . import build, calls, card
from .calls import chip, current_device, entry_point, put
from .streams import handles, stream_of

USUAL_SHARED_BYTES = 48 << 10
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # the number of that attribute
NOT_FOUND = 500


class Kernel(ctypes.Structure):
    """As in `chip/chip.h`."""

    _fields_ = (
        ("code", c_void_p * 3),
        ("needs_fibres", c_int),
        ("most_threads", c_int),
        ("shared_bytes", c_int),
        ("n_parameters", c_int),
        ("parameter_bytes", c_int * 64),
    )


class Launch(ctypes.Structure):
    """As in `chip/chip.h`."""

    _fields_ = (
        ("kernel", POINTER(Kernel)),
        ("arguments", POINTER(c_char_p)),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("device", c_int),
        ("fraction_bits", c_int),
    )


chip.run_grid.argtypes, chip.run_grid.restype = (POINTER(Launch),), c_char_p


@dataclass
class Function:
    """A kernel that is loaded on one device."""

    name: str
    kernel: Kernel
    device: int
    most_dynamic_bytes: int

    @property
    def parameter_bytes(self):
        return self.kernel.parameter_bytes[: self.kernel.n_parameters]


modules, functions = {}, {}  # by handle


@entry_point
def cuModuleLoadData(result, ptx: c_char_p):
    handle = next(handles)
    modules[handle] = build.module(ptx), current_device()
    put(result, handle)


@entry_point
def cuModuleGetFunction(result, module, name: c_char_p):
    (library, device), handle = modules[module], next(handles)
    try:
        kernel = Kernel.in_dll(library, f"kernel_{name.decode()}")
    except ValueError:
        raise card.Refusal(NOT_FOUND) from None
    room = USUAL_SHARED_BYTES - kernel.shared_bytes
    functions[handle] = Function(name.decode(), kernel, device, room)
    put(result, handle)


@entry_point
def cuFuncSetAttribute(handle, attribute: c_int, value: c_int):
    function = functions[handle]
    if attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES:
        if function.kernel.shared_bytes + value > card.block_shared_bytes:
            raise card.Refusal(calls.INVALID_VALUE)
        function.most_dynamic_bytes = value


@entry_point
def cuLaunchKernel(
    handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    dynamic_bytes: c_uint,
    stream_handle,
    arguments: POINTER(c_void_p),
    extra,
):
    function, stream = functions[handle], stream_of(stream_handle)
    name, kernel = function.name, function.kernel
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    if 0 in grid + block or max(grid[1:]) >= 1 << 16 or prod(block) > kernel.most_threads:
        raise card.Fault(f"{name} cannot have a grid of {grid} blocks of {block}")
    if dynamic_bytes > function.most_dynamic_bytes:
        raise card.Fault(f"{name} cannot have {dynamic_bytes} bytes of shared memory")
    if not function.device == stream.device == current_device():
        raise card.Fault(f"{name}, or its stream, belongs to another device")
    values = [ctypes.string_at(arguments[i], n) for i, n in enumerate(function.parameter_bytes)]
    launch = Launch(
        ctypes.pointer(kernel),
        (c_char_p * len(values))(*values),
        grid,
        block,
        kernel.shared_bytes + dynamic_bytes,
        stream.device,
        card.fraction_bits,
    )
    card.counts.kernels[name] += 1
    stream.add(_run, name, launch)


def _run(name, launch):
    if report := chip.run_grid(launch):
        raise card.Fault(f"{name}: {report.decode()}")

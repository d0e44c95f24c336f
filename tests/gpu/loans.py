"""Passes off the CPU builds of torch and JAX as CUDA ones, to the software card."""

import ctypes
from contextlib import contextmanager

import numpy as np
import pytest

CUDA = 2  # in DLPack's list of kinds of device

_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class OnDevice:
    """A host array whose DLPack capsule says that it is on device 0."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__()
        kind_of_device = _contents(capsule, b"dltensor") + 8  # which follows the data's address
        ctypes.c_int.from_address(kind_of_device).value = CUDA
        return capsule


@contextmanager
def lending_to_the_card():
    """Let `cupy.from_dlpack` take host arrays meanwhile, whose memory then counts as device 0's."""
    import cupy

    from .softcard import memory

    from_dlpack, borrowed = cupy.from_dlpack, []

    def borrow(array):
        start, end = np.lib.array_utils.byte_bounds(np.from_dlpack(array))
        lend(start, end - start)
        borrowed.append(array)  # until the card has done its work
        return from_dlpack(OnDevice(array))

    with memory.lending() as lend, pytest.MonkeyPatch.context() as patch:
        patch.setattr(cupy, "from_dlpack", borrow)
        yield

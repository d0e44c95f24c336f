"""Computes where an array already is."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from gknn.backends.arrays import Array, namespace


def beside(array: Array) -> AbstractContextManager:
    """Return a context in which new arrays are made on the device that holds `array`."""
    return nullcontext() if namespace(array) is np else array.device

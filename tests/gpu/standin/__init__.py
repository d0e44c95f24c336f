"""A strict stand-in for CuPy, so that the GPU's array code can be tested without a GPU.

It runs on NumPy, but refuses what CuPy refuses (host arrays as operands, implicit conversion,
NumPy-only functions and arguments) and differs where CuPy may (0-d results, the order of sums
and of ties, float32 subnormals). Where CuPy would give garbage in silence, it raises.
"""

from . import cuda, functions
from .array import counts, ndarray

__version__ = "stand-in"
__all__ = ["counts", "cuda", "get_default_memory_pool", "ndarray"]

globals().update(functions.build())


def get_default_memory_pool():
    return cuda.pool

"""What a kernel takes from Python: these C-ordered arrays, int, float, bool, and tuples of them."""

from typing import Annotated, TypeVar

import numpy as np

T = TypeVar("T")

F64_1D = Annotated[np.ndarray, np.float64, 1]
F64_2D = Annotated[np.ndarray, np.float64, 2]
F64_3D = Annotated[np.ndarray, np.float64, 3]
F32_2D = Annotated[np.ndarray, np.float32, 2]
F32_3D = Annotated[np.ndarray, np.float32, 3]
I64_1D = Annotated[np.ndarray, np.int64, 1]
I64_2D = Annotated[np.ndarray, np.int64, 2]
I64_3D = Annotated[np.ndarray, np.int64, 3]
I32_1D = Annotated[np.ndarray, np.int32, 1]
I32_2D = Annotated[np.ndarray, np.int32, 2]
I32_3D = Annotated[np.ndarray, np.int32, 3]
I16_1D = Annotated[np.ndarray, np.int16, 1]
I8_1D = Annotated[np.ndarray, np.int8, 1]
U8_2D = Annotated[np.ndarray, np.uint8, 2]
BOOL_1D = Annotated[np.ndarray, np.bool_, 1]
BOOL_2D = Annotated[np.ndarray, np.bool_, 2]
ReadOnly = Annotated[T, "read-only"]  # the kernel cannot write to it, so it may be a memory map

Vector = np.ndarray  # of any dtype and shape, between functions that only kernels call

"""Reads .npy, .npz and IDX files, some rows at a time."""

import math
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from gknn.tables.table import Table, listing

BATCH_BYTES = 1 << 24
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
Header = tuple[tuple[int, ...], bool, np.dtype]  # the shape, whether in Fortran's order, the dtype


def read_npy(stream: IO[bytes], source: str) -> Iterator[Table]:
    try:
        header = _npy_header(stream)
    except ValueError as error:
        raise ValueError(f"{source} is cut short or damaged ({error}).") from error
    yield from _batches(stream, source, header)


def read_idx(stream: IO[bytes], source: str) -> Iterator[Table]:
    _, code, ndim = struct.unpack(">HBB", stream.read(4))
    shape = struct.unpack(f">{ndim}I", _exactly(stream, 4 * ndim, source))
    yield from _batches(stream, source, (shape, False, np.dtype(IDX_TYPES[code])))


def read_npz(archive: zipfile.ZipFile, source: str, name: str | None) -> Iterator[Table]:
    """Read the array called `name`, or else the only one that can hold rows."""
    shapes = {}
    for member in archive.namelist():
        with archive.open(member) as stream:
            shapes[member.removesuffix(".npy")] = _npy_header(stream)[0]
    wide = [key for key, shape in shapes.items() if math.prod(shape[1:]) > 1] or list(shapes)
    if name not in shapes and (name is not None or len(wide) != 1):
        path = source.removesuffix(f":{name}")
        raise ValueError(
            f"{path} holds the arrays {listing(list(shapes))}. Pick one, as in {path}:{wide[0]}."
        )
    name = name or wide[0]
    length = shapes.pop(name)[:1]
    beside = tuple(key for key, shape in shapes.items() if shape in [length, (*length, 1)])
    with archive.open(f"{name}.npy") as stream:
        for table in read_npy(stream, source):
            yield replace(table, beside=beside)


def _npy_header(stream: IO[bytes]) -> Header:
    """Read as far as the first value."""
    version = npy.read_magic(stream)
    return (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(stream)


def _batches(stream: IO[bytes], source: str, header: Header) -> Iterator[Table]:
    shape, fortran, dtype = header
    if dtype.kind not in "biufUS":
        raise ValueError(
            f"{source} holds values of type {dtype}. Save real numbers, or text as "
            f"array.astype(str): pickled objects are never loaded."
        )
    if not shape or 0 in shape[1:]:
        raise ValueError(f"{source} has no rows: its array has the shape {shape}.")
    n_rows, width, start_of_data = shape[0], math.prod(shape[1:]), stream.tell()
    step = max(1, BATCH_BYTES // (width * max(dtype.itemsize, 2)))
    if fortran and isinstance(stream, zipfile.ZipExtFile):
        step = max(1, n_rows)  # going back in a compressed stream means reading it again
    for start in range(0, max(1, n_rows), step):
        count = min(step, n_rows - start)
        if fortran:
            data = bytearray()
            for column in range(width):
                stream.seek(start_of_data + (column * n_rows + start) * dtype.itemsize)
                data += _exactly(stream, count * dtype.itemsize, source)
        else:
            data = _exactly(stream, count * width * dtype.itemsize, source)
        values = np.ndarray((count, *shape[1:]), dtype, data, order="F" if fortran else "C")
        values = values.reshape(count, width).astype(dtype.newbyteorder("="), "C", copy=False)
        cells = values
        if dtype.kind in "US":
            cells = pa.table([pa.array(c.astype(str)) for c in values.T], names=[""] * width)
        notes = (f"Flattened each {' x '.join(map(str, shape[1:]))} block into a row.",)
        row_numbers = np.arange(start + 1, start + count + 1)
        yield Table(source, cells, row_numbers, notes=notes if len(shape) > 2 else ())


def _exactly(stream: IO[bytes], n_bytes: int, source: str) -> bytearray:
    data = bytearray()
    while len(data) < n_bytes:  # in pieces, since a damaged header can claim any size
        piece = stream.read(min(n_bytes - len(data), BATCH_BYTES))
        if not piece:
            raise ValueError(f"{source} is cut short: it ends before its last row.")
        data += piece
    return data

"""The container of a model file: an uncompressed ZIP of one JSON document and some .npy arrays."""

import json
import os
import struct
import zipfile
from collections.abc import Mapping
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from gknn.tables.atomic import whole_file

FORMAT, VERSION = "gknn-model", 1
_DOCUMENT = "model.json"
_ALIGNMENT = 64  # of each array's first value, so that it can be mapped
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ZIP64_FIELD = 20
FilePath = str | os.PathLike[str]


def write(path: FilePath, document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    head = {"format": FORMAT, "version": VERSION, "arrays": list(arrays)}
    text = json.dumps(head | dict(document), indent=1, allow_nan=False)
    with whole_file(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            used = archive.start_dir + _LOCAL_HEADER.size + len(member.filename) + _ZIP64_FIELD + 4
            padding = -used % _ALIGNMENT
            member.extra = struct.pack(f"<HH{padding}x", 0x6B67, padding)
            with archive.open(member, "w", force_zip64=True) as target:
                npy.write_array(target, np.asarray(array, order="C"), allow_pickle=False)


def read(path: FilePath, mode: Literal["r", "c"]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Check the whole file. Return its document, and its arrays as memory maps of that `mode`."""
    with open(path, "rb") as stream:
        if _DOCUMENT.encode() not in stream.read(64):
            raise ValueError(f"{path} is not a gknn model. Make one with gknn fit or gknn.save.")
        try:
            archive = zipfile.ZipFile(stream)
            for member in archive.infolist():  # first, since it might inflate to any size
                if member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{member.filename} has been compressed")
            document = json.loads(archive.read(_DOCUMENT))
            version = int(document["version"]) if document["format"] == FORMAT else 0
            if version == VERSION:
                if damaged := archive.testzip():
                    raise ValueError(f"the checksum of {damaged} is wrong")
                members = {name: archive.getinfo(f"{name}.npy") for name in document["arrays"]}
                return document, {name: _map(stream, m, mode) for name, m in members.items()}
        except Exception as error:  # a flipped bit makes zipfile raise errors of a dozen kinds
            raise damage(path, error) from error
    raise ValueError(
        f"{path} has model format {version}, but this gknn reads format {VERSION}. It was saved by "
        "a newer version: upgrade gknn."
    )


def damage(path: FilePath, error: Exception) -> ValueError:
    return ValueError(f"{path} is cut short or corrupt ({error}). Copy it or fit it again.")


def _map(stream: IO[bytes], member: zipfile.ZipInfo, mode: Literal["r", "c"]) -> np.ndarray:
    stream.seek(member.header_offset)
    stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
    npy.read_magic(stream)
    shape, fortran, dtype = npy.read_array_header_1_0(stream)
    if dtype.hasobject or fortran:
        raise ValueError(f"{member.filename} is not a plain array")
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.memmap(stream, dtype, mode, stream.tell(), shape or (1,)).reshape(shape)

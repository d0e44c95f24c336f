"""Rows in a read-only memory map, which are used in place for as long as the file is unchanged."""

import mmap
import os
from contextlib import suppress

import numpy as np

from gknn.backends import Array

SAMPLE = 8  # rows that are compared too, since a file's time moves in ticks


def is_mapped(rows: Array) -> bool:
    """Tell whether `rows` is a view, of whatever class, of a read-only memory map."""
    source = _bases(rows)[-1]
    return isinstance(source, mmap.mmap) and memoryview(source).readonly


class GuardedRows:
    """Rows that are ours alone, or else mapped from a file that is watched."""

    def __init__(self, rows: Array) -> None:
        self._rows, self.shape, self.is_mapped = rows, rows.shape, is_mapped(rows)
        if self.is_mapped:
            *views, self._map = _bases(rows)
            self._path = next(filter(None, (getattr(v, "filename", None) for v in views)), None)
            self._size, self._times, self._sample = self._map.size(), self._time(), self._look()

    def read(self) -> Array:
        """Return the rows, unless their file has changed."""
        if self.is_mapped and not self._is_intact():
            raise ValueError(
                f"{self._path or 'A mapped file'} has changed since its rows were indexed. Load it "
                "again. To replace a file that is in use, write a new one and rename it."
            )
        return self._rows

    def _is_intact(self) -> bool:
        if self._map.size() != self._size:  # first, as a read past the end would kill the process
            return False
        # A file that has been deleted, or replaced by renaming, lives on under its map.
        is_rewritten = any(
            self._times.get(file, time) != time for file, time in self._time().items()
        )
        return not is_rewritten and self._look() == self._sample

    def _time(self) -> dict[int, int]:
        """Return when the file that now has this path was written, under that file's number."""
        with suppress(OSError, TypeError):
            status = os.stat(self._path)  # type: ignore[arg-type]
            return {status.st_ino: status.st_mtime_ns}
        return {}

    def _look(self) -> bytes:
        return self._rows[:: len(self._rows) // SAMPLE + 1].tobytes()


def _bases(rows: Array) -> list:
    """Return `rows`, what they are a view of, and so on to the owner of the memory."""
    chain = [rows]
    while isinstance(last := chain[-1], np.ndarray | memoryview):
        chain.append(last.base if isinstance(last, np.ndarray) else last.obj)
    return chain

"""A list of values that can be looked up from any backend, and added to cheaply."""

from types import ModuleType

import numpy as np

from gknn.backends import Array, move, namespace
from gknn.threads import lock_of


class Lookup:
    """A value per row or per class. It never changes: adding values gives another."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.has_zeros = np.ascontiguousarray(values), not values.all()
        # A copy for each backend that has asked, which may have spare places after the values.
        self._buffers: dict[ModuleType, Array] = {np: self.values}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Lookup, (self.values,)

    def __getitem__(self, indices: Array) -> Array:
        """Return the values at `indices`, where those are."""
        xp, buffers = namespace(indices), self._buffers
        if xp not in buffers:
            buffers[xp] = move(self.values, xp)
        return buffers[xp][indices]

    def extended(self, more: "Lookup") -> "Lookup":
        """Return these values and then `more`. Buffers double, so the cost follows `more`."""
        start, stop = len(self.values), len(self.values) + len(more.values)
        with lock_of(self):  # only one longer list may take over the spare places
            buffers = dict(self._buffers)
            self._buffers = {xp: buffer[:start] for xp, buffer in buffers.items()}
        for xp, buffer in buffers.items():
            if stop > len(buffer):
                buffers[xp] = xp.zeros(2 * stop, buffer.dtype)
                buffers[xp][:start] = buffer[:start]
            buffers[xp][start:stop] = move(more.values, xp)
        longer = Lookup(more.values)
        longer.values, longer._buffers = buffers[np][:stop], buffers
        longer.has_zeros |= self.has_zeros
        return longer

"""A list of values that can be looked up from any backend, and added to cheaply."""

import numpy as np

from gknn.backends import Array, backend_of, move, namespace, on_host
from gknn.threads import lock_of


class Lookup:
    """A value per row or per class. It never changes: adding values gives another."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.has_zeros = np.ascontiguousarray(values), not values.all()
        # A copy for each device that has asked, which may have spare places after the values.
        self._buffers: dict[int | None, Array] = {None: self.values}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Lookup, (self.values,)

    def __getitem__(self, indices: Array) -> Array:
        """Return the values at `indices`, where those are."""
        device, buffers = None if on_host(indices) else indices.device.id, self._buffers
        if device not in buffers:
            buffers[device] = move(self.values, namespace(indices))
        return buffers[device][indices]

    def extended(self, more: "Lookup") -> "Lookup":
        """Return these values and then `more`. Buffers double, so the cost follows `more`."""
        start, stop = len(self.values), len(self.values) + len(more.values)
        with lock_of(self):  # only one longer list may take over the spare places
            buffers = dict(self._buffers)
            self._buffers = {device: buffer[:start] for device, buffer in buffers.items()}
        for device, buffer in buffers.items():
            with backend_of(buffer).active():
                xp = namespace(buffer)
                if stop > len(buffer):
                    buffers[device] = xp.zeros(2 * stop, buffer.dtype)
                    buffers[device][:start] = buffer[:start]
                buffers[device][start:stop] = move(more.values, xp)
        longer = Lookup(more.values)
        longer.values, longer._buffers = buffers[None][:stop], buffers
        longer.has_zeros |= self.has_zeros
        return longer

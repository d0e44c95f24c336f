"""The one memory budget. All other code counts values, and asks here how many items fit."""

from gknn.backends.cpu import Backend
from gknn.threads import slices

HOST = Backend()
LEAST_BYTES = 1 << 20
VALUE_BYTES = 8  # a value is a float64 or an int64, so a float32 counts as half of one


class Budget:
    """The threads and the memory that one call may use.

    Half of the memory is for a block of streamed rows, or for the results of a radius search. A
    quarter is for a batch of queries, and a quarter for the screen that searches for them.
    Throughout, `width` is the number of values that one item needs.
    """

    def __init__(
        self, backend: Backend = HOST, host_threads: int = 1, limit: float | None = None
    ) -> None:
        self.backend, self.host_threads, self._has_limit = backend, host_threads, bool(limit)
        self.threads = backend.threads(host_threads)
        self._bytes = max(int(limit), LEAST_BYTES) if limit else backend.working_memory()
        # A tile is one array of one thread's working set, which holds a dozen or so.
        self.tile_values = min(backend.tile_values, int(self.fitting_per_thread(16)))

    def fitting(self, width: float) -> float:
        """Return how many items fit in a batch's quarter of the memory, or in a screen's."""
        return self._bytes / 4 / (VALUE_BYTES * width)

    def fitting_per_thread(self, width: float) -> float:
        """Return how many items each thread may hold, so that those of all are `fitting`."""
        return self.fitting(width) / self.threads

    def tiles(self, n_items: int, width: float) -> list[slice]:
        """Cut `n_items` into slices of a tile each."""
        return slices(n_items, self.tile_values / width)

    def block_rows(self, row_bytes: int) -> float:
        """Return how many rows to stream at a time."""
        return (self._bytes / 2 if self._has_limit else self.backend.capacity()) / row_bytes

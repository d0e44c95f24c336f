"""Reads the parts of an index as one array of queries, without joining them."""

import numpy as np

from gknn.backends import Array, move, namespace, to_host


class Chain:
    """Dense arrays, one after another. To everything else it is an array on the host."""

    def __init__(self, pieces: list[Array]) -> None:
        self.pieces = pieces
        self.starts = np.cumsum([0, *map(len, pieces)])
        self.shape = int(self.starts[-1]), pieces[0].shape[1]
        self.dtype = np.result_type(*(piece.dtype for piece in pieces))

    def __getitem__(self, which: slice | np.ndarray) -> np.ndarray:
        """Return a slice of the rows, or those with the given, rising numbers."""
        numbers = np.arange(*which.indices(self.shape[0])) if isinstance(which, slice) else which
        rows = np.empty((len(numbers), self.shape[1]), self.dtype)
        edges = np.searchsorted(numbers, self.starts)
        for i in np.flatnonzero(np.diff(edges)):
            piece, some = self.pieces[i], slice(edges[i], edges[i + 1])
            rows[some] = to_host(piece[move(numbers[some] - self.starts[i], namespace(piece))])
        return rows

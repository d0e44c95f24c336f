"""Builds a k-d tree: complete, so that node i has children 2i and 2i + 1, with tight boxes."""

from typing import NamedTuple

import numpy as np

from gknn.screens.cpu.basics import larger, next_after
from gknn.screens.cpu.native.language import helper, inlined, kernel, signed, unsigned
from gknn.screens.cpu.native.types import (
    F64_1D,
    F64_2D,
    F64_3D,
    I8_1D,
    I32_1D,
    I32_2D,
    U8_2D,
    Vector,
)
from gknn.threads import run, slices

LEAF = 64  # rows in a leaf, on average, at the most
LANES = 32  # rows measured at once
SAMPLE = 31


class Nodes(NamedTuple):
    """The tree. Its root is node 1, and its leaves are the last half of the nodes."""

    columns: F64_2D  # (n_features, n + padding) the rows, in leaf order
    indices: I32_1D  # (n,) of those rows
    spans: I32_2D  # (n_nodes, 2) each node's first row, and one past its last
    boxes: F64_3D  # (n_nodes, 2, n_features) least and greatest values
    axes: I8_1D  # (n_nodes / 2,) along which each node is split
    pivots: F64_1D  # (n_nodes / 2,) and where


def build(values: Vector, threads: int) -> Nodes:
    """Split the top levels node by node, then the subtrees below them."""
    n, d = values.shape
    depth = ((n - 1) // LEAF).bit_length()
    n_leaves, width = 1 << depth, (n + LANES) // 16 * 16 + 24  # columns must not share cache sets
    nodes = Nodes(
        np.empty((d, width)),
        np.arange(n, dtype=np.int32),
        np.zeros((2 * n_leaves, 2), np.int32),
        np.empty((2 * n_leaves, 2, d)),
        np.zeros(n_leaves, np.int8),
        np.zeros(n_leaves),
    )
    nodes.columns[:, n:], nodes.spans[1, 1] = 0, n

    def transpose(some: slice) -> None:
        nodes.columns[:, some] = values[some].T

    threads = threads if n > 1 << 13 else 1
    run(transpose, slices(n, (1 << 16) / d), threads)
    top = min(depth, max((4 * threads - 1).bit_length(), depth - 14)) if threads > 1 else 0
    for level in range(top + 1):

        def grow(node: int, whole: bool = level == top) -> None:
            _grow(nodes, node, whole, np.empty(SAMPLE), np.empty((2, 128), np.uint8))

        run(grow, range(1 << level, 2 << level), threads)
    _join_top(nodes, 1 << top)
    return nodes


@kernel
def _grow(nodes: Nodes, root: int, whole: bool, sample: F64_1D, offsets: U8_2D) -> None:
    """Split `root`; with `whole`, all below it too, depth first, and give them their boxes."""
    node, n_leaves = root, len(nodes.axes)
    while True:
        while node < n_leaves:
            _split(nodes, node, sample, offsets)
            if not whole:
                return
            node *= 2
        first, last = nodes.spans[node, 0], nodes.spans[node, 1]
        for j in range(len(nodes.columns)):
            nodes.boxes[node, 0, j], nodes.boxes[node, 1, j] = _extent(nodes.columns[j, first:last])
        while node > root and node % 2:
            node //= 2
            _join_boxes(nodes.boxes, node)
        if node == root:
            return
        node += 1


@kernel
def _join_top(nodes: Nodes, n_nodes: int) -> None:
    for node in range(n_nodes - 1, 0, -1):
        _join_boxes(nodes.boxes, node)


@helper
def _join_boxes(boxes: Vector, node: int) -> None:
    for j in range(boxes.shape[2]):
        boxes[node, 0, j] = min(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
        boxes[node, 1, j] = max(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])


@inlined
def _extent(values: Vector) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for i in range(len(values)):
        low, high = -larger(-low, -values[i]), larger(high, values[i])
    return low, high


@helper
def _split(nodes: Nodes, node: int, sample: Vector, offsets: Vector) -> None:
    """Cut a node's rows near their median, along the axis on which a sample varies most."""
    first, last = signed(nodes.spans[node, 0]), signed(nodes.spans[node, 1])
    stride, axis, widest = 1 + (last - first) // (4 * SAMPLE if last - first > 999 else 16), 0, -1.0
    for j in range(len(nodes.columns) if last > first else 0):
        column, total, squares, count = nodes.columns[j], 0.0, 0.0, 0
        for i in range(first, last, stride):
            gap = column[unsigned(i)] - column[first]
            total, squares, count = total + gap, squares + gap * gap, count + 1
        spread = squares - total * total / count
        if spread > widest:
            axis, widest = j, spread

    column, middle, slack = nodes.columns[axis], (first + last) // 2, (last - first) // 8
    low, high, cut, pivot = first, last, middle, 0.0
    while high - low > 1:  # select, but stop once the cut is near enough to the middle
        pivot = _sample_quantile(column[low:high], middle - low, sample)
        cut = _partition(nodes, axis, low, high, pivot, offsets)
        if cut == low:  # the pivot is the least value: its copies can be cut anywhere
            cut = _partition(nodes, axis, low, high, next_after(pivot, np.inf), offsets)
            cut = min(cut, middle)
        if abs(cut - middle) <= slack:
            break
        low, high = (cut, high) if cut < middle else (low, cut)
    nodes.axes[node], nodes.pivots[node] = axis, pivot
    nodes.spans[2 * node, 0], nodes.spans[2 * node, 1] = first, cut
    nodes.spans[2 * node + 1, 0], nodes.spans[2 * node + 1, 1] = cut, last


@helper
def _sample_quantile(values: Vector, rank: int, sample: Vector) -> float:
    """Return one of `values` that about `rank` of them are below."""
    size = min(len(values), SAMPLE if len(values) > 256 else 11)
    stride = len(values) / size
    for i in range(size):
        sample[i] = values[unsigned((i + 0.5) * stride)]
    wanted, best = signed(rank / stride), -np.inf
    for i in range(size):
        below = 0
        for j in range(size):
            below += sample[j] < sample[i]
        best = larger(best, sample[i] if below <= wanted else -np.inf)
    return best


@helper
def _partition(nodes: Nodes, axis: int, low: int, high: int, pivot: float, offsets: Vector) -> int:
    """Move rows with a value below `pivot` to the front, and return where the others start.

    Misplaced rows are listed, a batch from each side, and swapped: no branch depends on a value.
    """
    column, cut, batch = nodes.columns[axis], low, offsets.shape[1]
    values = column[low:high]
    for i in range(len(values)):
        cut += values[i] < pivot
    left, right, n_left, n_right, at_left, at_right = low, cut, 0, 0, 0, 0
    left_base = right_base = 0
    while True:
        if at_left == n_left:
            if left == cut:
                return cut
            left_base, left = left, min(left + batch, cut)
            at_left, n_left = 0, _list(column[left_base:left], pivot, False, offsets[0])
        elif at_right == n_right:
            right_base, right = right, min(right + batch, high)
            at_right, n_right = 0, _list(column[right_base:right], pivot, True, offsets[1])
        else:
            count = min(n_left - at_left, n_right - at_right)
            these, those = offsets[0, at_left : at_left + count], offsets[1, at_right:]
            for j in range(len(nodes.columns)):
                _swap(nodes.columns[j, left_base:], these, nodes.columns[j, right_base:], those)
            _swap(nodes.indices[left_base:], these, nodes.indices[right_base:], those)
            at_left, at_right = at_left + count, at_right + count


@inlined
def _list(values: Vector, pivot: float, below: bool, out: Vector) -> int:
    count = unsigned(0)
    for i in range(len(values)):
        out[count] = i
        count += unsigned((values[i] < pivot) == below)
    return signed(count)


@inlined
def _swap(a: Vector, these: Vector, b: Vector, those: Vector) -> None:
    for i in range(len(these)):
        a[these[i]], b[those[i]] = b[those[i]], a[these[i]]

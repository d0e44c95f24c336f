"""Groups rows into clusters around centres, where the data has such structure.

Codes taken from a near centre are finer, and far clusters need not be visited. Any grouping is
correct, so this one is merely cheap: a sample, sketched down to a few features, is split in two
by 2-means again and again, and every row is sent down that tree.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gknn.core import sampling
from gknn.screens.cpu.basics import aligned, larger
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import F64, I64, Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined, kernel, signed, unsigned
from gknn.screens.cpu.native.types import F64_1D, F64_2D, I16_1D, I64_1D, I64_2D, Vector
from gknn.screens.cpu.native.vectors import Lanes, Step, along
from gknn.screens.cpu.rows import Rows, read_row, reciprocal, subtract, with_values

SKETCH = 32  # features in a sketch
ROWS_PER_SAMPLE = 24
FIRST_SAMPLES, MOST_SAMPLES = 1536, 16384
FEWEST_ROWS = 2048  # for more than one cluster
ABREAST = 32  # rows that go down the tree together
LEAST_TO_SPLIT = 20  # samples
WORTHWHILE = 0.4  # a node is split if its leaves hold less than this share of its scatter
PROBES, TIGHT = 8, 1 / 150  # a probe is in a tight group within this share of its mean square
LEFT, FIRST, LAST, CLUSTER = range(4)  # of a node; its right child follows its left


class Clusters(NamedTuple):
    """A tree of planes, and the centre of each of its leaves."""

    signs: F64_1D  # (width,) of each feature in the sketch
    nodes: I64_2D  # (n_nodes, 4); CLUSTER is -1 where the node is split
    planes: F64_2D  # (n_nodes, SKETCH + 1), scaled so that heights above them are distances
    leaves: I64_1D  # (n_clusters,) the node of each
    centres: F64_2D  # (n_clusters, width)


class Sample(NamedTuple):
    """Some rows, sketched."""

    indices: I64_1D
    signs: F64_1D
    sketches: F64_2D


def find_clusters(source: Rows, width: int, dual: int) -> Clusters:
    """Learn from a sample of the rows: a small one, unless that shows clusters to be worthwhile.

    Heights are distances in the norm whose `dual` is given, or less.
    """
    n, signs = len(source.raw), np.where(sampling.fractions(width) < 0.5, -1.0, 1.0)
    if n < FEWEST_ROWS:
        return _learn(source, _sample(source, signs, LEAST_TO_SPLIT - 1), dual, 0.0)
    most = min(MOST_SAMPLES, 16 + (1 << 21) // width)
    wanted = min(max(n // ROWS_PER_SAMPLE, 256), most)
    sample = _sample(source, signs, FIRST_SAMPLES if wanted > 1.5 * FIRST_SAMPLES else wanted)
    if _has_tight_groups(sample.sketches, np.empty(SKETCH)):  # too many, perhaps, for so few
        wanted = max(wanted, min(n // 3, 2 * FIRST_SAMPLES, most))
    elif len(sample.indices) < wanted:
        clusters = _learn(source, sample, dual, WORTHWHILE + 0.1)
        if len(clusters.centres) == 1:
            return clusters
    sample = sample if len(sample.indices) == wanted else _sample(source, signs, wanted)
    return _learn(source, sample, dual, WORTHWHILE)


def _sample(source: Rows, signs: Vector, count: int) -> Sample:
    indices = sampling.indices(len(source.raw), count)
    sample = Sample(indices, signs, aligned((len(indices), SKETCH), np.float64))
    _sketch_rows(source, *sample)
    return sample


@kernel
def _has_tight_groups(sketches: F64_2D, gaps: F64_1D) -> int:
    """Tell whether many samples have another that is far nearer than the rest."""
    n_tight = 0
    for probe in range(0, len(sketches), len(sketches) // PROBES + 1):
        least, total = np.inf, 0.0
        for other in range(len(sketches)):
            square = subtract(sketches[other], 1.0, sketches[probe], 1.0, gaps)[0]
            least, total = min(least, np.inf if other == probe else square), total + square
        n_tight += least < TIGHT * total / len(sketches)
    return 2 * n_tight >= PROBES


def _learn(source: Rows, sample: Sample, dual: int, worthwhile: float) -> Clusters:
    picks, signs, sketches = sample
    n_samples, width = len(picks), len(signs)
    nodes, planes = np.zeros((n_samples, 4), np.int64), np.zeros((n_samples, SKETCH + 1))
    order, scatter = np.arange(n_samples), np.empty((2, n_samples))
    means = np.empty((3, SKETCH))
    n_nodes = _grow(sketches, order, worthwhile, nodes, planes, scatter, means)
    nodes, planes = nodes[:n_nodes].copy(), planes[:n_nodes].copy()
    uses = np.bincount(np.arange(width) % SKETCH, minlength=SKETCH)  # of each weight in a plane
    planes /= np.maximum(np.abs(planes[:, :-1]).max(axis=1, keepdims=True), 2.0**-1000)
    norms = (np.abs(planes[:, :-1]) ** dual * uses).sum(axis=1, keepdims=True) ** (1 / dual)
    planes /= np.maximum(norms, 1.0)
    leaves = np.flatnonzero(nodes[:, CLUSTER] >= 0)
    clusters = Clusters(signs, nodes, planes, leaves, aligned((len(leaves), width), np.float64))
    clusters.centres[:] = 0
    _average(source, picks[order], clusters, np.empty((2, width)))
    return clusters


@helper
def mark_reached(
    clusters: Clusters, point: Vector, radius: float, sketch: Vector, out: Vector
) -> None:
    """Mark the nodes that a ball around `point` reaches into.

    A height errs by less than 2^-36 of its point's Manhattan length, which for a row in the ball
    is at most 2^15 times the widest coordinate of `point` and the radius together.
    """
    _sketch(point, 1.0, clusters.signs, sketch)
    widest = 0.0
    for j in range(len(point)):
        widest = larger(widest, abs(point[j]))
    radius += (radius + widest) * 2.0**-20 + 2.0**-480
    out[1:], out[0] = False, True
    for node in range(len(out)):
        if out[node] and clusters.nodes[node, CLUSTER] == -1:
            height, left = _height(clusters.planes[node], sketch), clusters.nodes[node, LEFT]
            out[left], out[left + 1] = height <= radius, -height <= radius


def locate(clusters: Clusters, source: Rows, some: slice) -> Vector:
    """Return the cluster of each of `some` rows."""
    own_clusters = np.zeros(some.stop - some.start, np.int16)
    scratch = aligned((ABREAST, SKETCH), np.float64), np.empty((2, ABREAST), np.int64)
    _descend(clusters, source, some.start, own_clusters, *scratch)
    return own_clusters


@kernel
def _descend(
    clusters: Clusters,
    source: Rows,
    first: int,
    own_clusters: I16_1D,
    sketches: F64_2D,
    at: I64_2D,
) -> None:
    """Send rows down the tree many at once, so that none waits for its own last step."""
    nodes, going = at[0], at[1]
    for start in range(0, len(own_clusters) if len(clusters.centres) > 1 else 0, ABREAST):
        n_going = min(ABREAST, len(own_clusters) - start)
        for i in range(n_going):
            _sketch_row(source, first + start + i, clusters.signs, sketches[i])
            nodes[i], going[i] = 0, i
        while n_going:
            still = unsigned(0)
            for j in range(n_going):
                i = unsigned(going[j])
                node = unsigned(nodes[i])
                goes_right = _height(clusters.planes[node], sketches[i]) > 0
                nodes[i] = clusters.nodes[node, LEFT] + goes_right
                own_clusters[start:][i] = cluster = clusters.nodes[unsigned(nodes[i]), CLUSTER]
                going[still] = i
                still += unsigned(cluster < 0)
            n_going = signed(still)


@emitted()
def _sketch(b: Builder, point: Value, factor: Value, signs: Value, out: Value) -> None:
    def add(step: Step, total: Lanes) -> tuple[Lanes]:
        return (step.read(point).times_plus(step.read(signs), total),)

    Step(b, I64(0), SKETCH).write(out, along(b, point.length, add, 1, SKETCH)[0] * factor)


@inlined
def _sketch_row(source: Rows, row: int, signs: Vector, out: Vector) -> None:
    with_values(_sketch, source, row, (reciprocal(source, row), signs, out))
    if len(source.lifts):
        out[source.n_features % SKETCH] += source.lifts[row] * signs[source.n_features]


@emitted(float)
def _height(b: Builder, plane: Value, sketch: Value) -> Value:
    whole = Step(b, I64(0), SKETCH)
    return b.fsub((whole.read(plane) * whole.read(sketch)).sum(), emit.load(b, plane, SKETCH))


@kernel
def _sketch_rows(source: Rows, picks: I64_1D, signs: F64_1D, out: F64_2D) -> None:
    for i in range(len(picks)):
        _sketch_row(source, picks[i], signs, out[i])


@emitted()
def _mean(b: Builder, sketches: Value, members: Value, out: Value) -> None:
    count, total = members.length, emit.variable(b, ir.VectorType(F64, SKETCH)(None))
    with emit.loop(b, count) as i:
        sketch = emit.load(b, sketches, b.mul(emit.load(b, members, i), I64(SKETCH)), SKETCH)
        b.store(b.fadd(b.load(total), sketch), total)
    Step(b, I64(0), SKETCH).write(out, Lanes(b, b.load(total)) / b.sitofp(count, F64))


@helper
def _bisect(sketches: Vector, members: Vector, means: Vector, plane: Vector) -> int:
    """Split `members` in place by 2-means, from `means`; return how many go left."""
    n_left = 0
    for _ in range(4):
        if n_left:
            _mean(sketches, members[:n_left], means[0])
            _mean(sketches, members[n_left:], means[1])
        plane[SKETCH] = 0.0
        for j in range(SKETCH):
            plane[j] = means[1, j] - means[0, j]
            plane[SKETCH] += plane[j] * (means[1, j] + means[0, j]) / 2
        n_left = 0
        for i in range(len(members)):
            members[i], members[n_left] = members[n_left], members[i]
            n_left += not _height(plane, sketches[members[n_left]]) > 0
        if n_left == 0 or n_left == len(members):
            return 0
    return n_left


@kernel
def _grow(
    sketches: F64_2D,
    order: I64_1D,
    worthwhile: float,
    nodes: I64_2D,
    planes: F64_2D,
    scatter: F64_2D,
    means: F64_2D,
) -> int:
    """Grow the whole tree, then keep the splits that pay. Return the number of nodes."""
    own, in_leaves = scatter[0], scatter[1]
    nodes[0, LAST], n_nodes, node = len(order), 1, 0
    while node < n_nodes:
        first, last = nodes[node, FIRST], nodes[node, LAST]
        members, seed = order[first:last], order[first]
        _mean(sketches, members, means[0])
        own[node] = 0.0
        for member in members:
            square = subtract(sketches[member], 1.0, means[0], 1.0, means[2])[0]
            own[node] += square
            seed = member if square * 2 > own[node] else seed  # an outlier, if there is one
        if len(members) >= LEAST_TO_SPLIT and n_nodes + 2 <= len(nodes):
            for j in range(SKETCH):  # start with the plane through the mean that faces the seed
                means[0, j], means[1, j] = 2 * means[0, j] - sketches[seed, j], sketches[seed, j]
            n_left = _bisect(sketches, members, means, planes[node])
            if n_left:
                nodes[node, LEFT] = n_nodes
                nodes[n_nodes, FIRST], nodes[n_nodes, LAST] = first, first + n_left
                nodes[n_nodes + 1, FIRST], nodes[n_nodes + 1, LAST] = first + n_left, last
                n_nodes += 2
        node += 1

    for node in range(n_nodes - 1, -1, -1):
        left = nodes[node, LEFT]
        in_leaves[node] = in_leaves[left] + in_leaves[left + 1] if left else own[node]
        nodes[node, CLUSTER] = -2  # out of reach, until its parent is split
    nodes[0, CLUSTER], n_clusters = -1, 0
    for node in range(n_nodes):
        if nodes[node, CLUSTER] == -1:
            if in_leaves[node] < worthwhile * own[node]:
                nodes[nodes[node, LEFT], CLUSTER] = nodes[nodes[node, LEFT] + 1, CLUSTER] = -1
            else:
                nodes[node, CLUSTER], n_clusters = n_clusters, n_clusters + 1
    return n_nodes


@kernel
def _average(source: Rows, picks: I64_1D, clusters: Clusters, scratch: F64_2D) -> None:
    """Set each centre to the mean of some of its cluster's samples; then again without outliers."""
    gaps, total = scratch[0], scratch[1]
    for cluster in range(len(clusters.leaves)):
        node = clusters.nodes[clusters.leaves[cluster]]
        centre, bound = clusters.centres[cluster], np.inf
        members = picks[node[FIRST] : node[LAST] : 1 + (node[LAST] - node[FIRST]) // 256]
        for _ in range(3):
            total[:], count, sizes = 0, 0, 0.0
            for row in members:
                size = np.sqrt(read_row(source, row, centre, 1.0, gaps)[0])
                for j in range(len(gaps) if size <= bound else 0):
                    total[j] += gaps[j]
                count, sizes = count + (size <= bound), sizes + size
            for j in range(len(gaps) if count else 0):
                centre[j] += total[j] / count
            bound = 3 * sizes / len(members)

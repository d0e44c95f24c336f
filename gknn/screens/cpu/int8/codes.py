"""Lays rows out in tiles, as bytes. `screen` has the reasoning."""

from typing import NamedTuple

import numpy as np

from gknn.backends import Budget
from gknn.screens.cpu.basics import aligned, prefetch
from gknn.screens.cpu.int8 import tiles as t
from gknn.screens.cpu.int8.clusters import Clusters, find_clusters, locate
from gknn.screens.cpu.int8.rounding import LEAST, PAD, round_row, size_of
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN, MANHATTAN, NORMS, codings, tile_rows
from gknn.screens.cpu.native.language import inlined, kernel, signed, specialised, unsigned
from gknn.screens.cpu.native.types import F64_1D, F64_2D, I16_1D, I32_2D, I32_3D, I64_1D, Vector
from gknn.screens.cpu.rows import Rows, read_row
from gknn.threads import run, thread_slices, worth_threads

# Rows are sorted by a key of their cluster, the first 20 bits of their size, and their index.
CLUSTER_BIT, SIZE_BIT = 50, 30
TASK_VALUES = 1 << 19
BLUR = 2.0**-8  # sizes that are closer than this may be out of order


class Codes(NamedTuple):
    """The rows, in zones: runs of tiles that share a centre, sorted by distance from it."""

    words: I32_3D  # (n_tiles, steps, rows) int32, four features each
    indices: I32_2D  # (n_tiles, rows) int32: which row is in each place; -1 for padding
    terms: I32_2D  # (n_tiles, rows) int32: |code|² (Euclidean) or -(sum(code) // 2) (Manhattan)
    tiles: F64_2D  # (n_tiles, SLOTS) facts
    zone_starts: I64_1D  # (n_zones + 1,) in tiles
    zone_clusters: I64_1D  # (n_zones,)


def encode_rows(norm: int, source: Rows, budget: Budget) -> tuple[Clusters, Codes]:
    """Group, sort and encode the rows."""
    n, width = len(source.raw), source.n_features + bool(len(source.lifts))
    clusters, steps = find_clusters(source, width, 1 if norm == CHEBYSHEV else 2), -(-width // 4)
    unsorted, extents = np.empty(n, np.int64), np.empty((n, 2))
    threads = worth_threads(n * (width + 32) * 3e-10, budget.threads)

    def survey(some: slice) -> None:
        own, gaps = locate(clusters, source, some), aligned((width,), np.float64)
        _survey(norm, source, clusters, some.start, own, unsorted[some], extents[some], gaps)

    run(survey, thread_slices(n, TASK_VALUES / width, threads), threads)
    keys = np.empty_like(unsorted)
    _sort(unsorted, keys, np.empty(1 << 11, np.int64))
    firsts = _zones(norm, keys, len(clusters.centres))
    starts = np.concatenate([[0], np.cumsum(-(-np.diff(firsts) // tile_rows()))])
    size = int(starts[-1]), tile_rows()
    codes = Codes(
        aligned((size[0], steps, tile_rows()), np.int32),
        np.empty(size, np.int32),
        aligned(size, np.int32),
        np.empty((size[0], t.SLOTS)),
        starts,
        keys[firsts[:-1]] >> CLUSTER_BIT,
    )
    zones = np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    def encode(some: slice) -> None:
        _fill_tiles(norm, codes, keys, firsts, extents, zones[some], some.start)
        words = np.zeros((tile_rows(), steps + 16), np.int32)
        _encode_tiles(norm, source, clusters, codes, zones[some], some.start, words)

    run(encode, thread_slices(len(zones), TASK_VALUES / width / tile_rows(), threads), threads)
    return clusters, codes


def _zones(norm: int, keys: Vector, n_clusters: int) -> Vector:
    """Return where each zone starts among the sorted keys, and where the last ends.

    Manhattan and Chebyshev need one step for a whole zone, so a new one starts wherever sizes have
    doubled again beyond the usual. Clipping a query costs the Manhattan bound nothing, so its
    innermost zone can be the tighter.
    """
    edges = keys.searchsorted(np.arange(n_clusters + 1) << CLUSTER_BIT)
    firsts = np.array(sorted(set(edges.tolist())))
    if norm == EUCLIDEAN:
        return firsts
    fifths = 1 if norm == MANHATTAN else 4
    usual = keys[firsts[:-1] + np.diff(firsts) * fifths // 5]
    doubled = usual[:, None] + (np.arange(1, 40) << SIZE_BIT + 9)
    return np.union1d(firsts, np.searchsorted(keys, doubled))


@kernel
def _sort(keys: I64_1D, spare: I64_1D, counts: I64_1D) -> None:
    """Sort keys whose indices already rise, in three passes that end in `spare`."""
    for shift in range(SIZE_BIT, 63, 11):
        counts[:], total = 0, 0
        for key in keys:
            counts[key >> shift & 2047] += 1
        for digit in range(len(counts)):
            counts[digit], total = total, total + counts[digit]
        for key in keys:
            spare[unsigned(counts[key >> shift & 2047])] = key
            counts[key >> shift & 2047] += 1
        keys, spare = spare, keys


@kernel
def _survey(
    norm: int,
    source: Rows,
    clusters: Clusters,
    first: int,
    own_clusters: I16_1D,
    keys: I64_1D,
    extents: F64_2D,
    gaps: F64_1D,
) -> None:
    """Give each row its key, and note its size and its widest gap from its centre."""
    for i in range(len(keys)):
        cluster = signed(own_clusters[i])
        extent = read_row(source, first + i, clusters.centres[cluster], 1.0, gaps)
        extents[i, 0] = size = size_of(norm, extent)
        extents[i, 1] = extent[1]
        size_bits = np.float64(size).view(np.int64) >> 43
        keys[i] = cluster << CLUSTER_BIT | size_bits << SIZE_BIT | first + i


@kernel
def _fill_tiles(
    norm: int,
    codes: Codes,
    keys: I64_1D,
    firsts: I64_1D,
    extents: F64_2D,
    zones: I64_1D,
    first: int,
) -> None:
    """Deal the sorted rows out to the tiles from `first` on, and choose their steps."""
    for tile in range(first, first + len(zones)):
        zone, facts, top, inner, outer = zones[tile - first], codes.tiles[tile], 0.0, np.inf, 0.0
        start, end = firsts[zone] + (tile - codes.zone_starts[zone]) * tile_rows(), firsts[zone + 1]
        for lane in range(tile_rows()):
            row = unsigned(keys[min(start + lane, end - 1)] & ((1 << SIZE_BIT) - 1))
            codes.indices[tile, lane] = signed(row) if start + lane < end else -1
            inner, outer = min(inner, extents[row, 0]), max(outer, extents[row, 0])
            top = max(top, extents[row, 1])
        if norm != EUCLIDEAN:
            top = extents[keys[end - 1] & ((1 << SIZE_BIT) - 1), 1] * (1 + BLUR)
        facts[t.STEP] = step = top * ((1 + PAD) / codings()[norm].levels) + LEAST
        facts[t.PER_STEP] = 1 / step
        facts[t.INNER], facts[t.OUTER] = inner * (1 - PAD), outer * (1 + PAD) + LEAST


@kernel
def _encode_tiles(
    norm: int,
    source: Rows,
    clusters: Clusters,
    codes: Codes,
    zones: I64_1D,
    first: int,
    words: I32_2D,
) -> None:
    for tile in range(first, first + len(zones)):
        centre = clusters.centres[codes.zone_clusters[zones[tile - first]]]
        following = codes.indices[min(tile + 1, first + len(zones) - 1)]
        _encode_tile(norm, source, centre, codes, tile, following, words)
        out = codes.words[tile]
        for j in range(len(out)):
            for lane in range(tile_rows()):
                out[j, lane] = words[lane, j]


@inlined
def _encode_tile_for(
    norm: int,
    source: Rows,
    centre: Vector,
    codes: Codes,
    tile: int,
    following: Vector,
    words: Vector,
) -> None:
    """Write the codes of a tile's rows to `words`, and fetch those of the `following` tile."""
    facts, indices, (levels, bias) = codes.tiles[tile], codes.indices[tile], codings()[norm]
    ahead = max(1, min(12, tile_rows(), 4096 // source.raw.shape[1]))
    step, worst, least, row = facts[t.STEP], 0.0, np.inf, 0
    grid = step, float(levels), float(bias)
    for lane in range(tile_rows()):
        later = lane + ahead
        coming = max(0, indices[later] if later < tile_rows() else following[later - tile_rows()])
        prefetch(source.raw[coming])
        if len(source.lengths):
            prefetch(source.lengths[coming:][:1])
        row = indices[lane] if indices[lane] >= 0 else row  # padding repeats the last row's codes
        out = words[lane].view(np.int8)
        error, _, total, squares = round_row(norm, source, row, centre, grid, out)
        biased = signed(total) + bias * len(centre)
        codes.terms[tile, lane] = squares if norm == EUCLIDEAN else -(biased >> 1)
        worst, least = max(worst, error), min(least, squares)
    worst = np.sqrt(worst) if norm == EUCLIDEAN else worst
    facts[t.FLOOR] = least * step * step if norm == EUCLIDEAN else 0.0
    facts[t.ERROR] = worst + PAD * (worst + facts[t.OUTER]) + LEAST


_encode_tile = specialised(_encode_tile_for, NORMS)

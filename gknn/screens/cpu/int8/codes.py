"""Lays rows out in tiles and rounds them, and queries, to bytes. `screen` has the reasoning."""

from typing import NamedTuple

import numpy as np

from gknn.backends import Budget
from gknn.screens.cpu.basics import aligned, larger, plus, plus_product, prefetch
from gknn.screens.cpu.int8 import tiles as t
from gknn.screens.cpu.int8.clusters import Clusters, find_clusters, locate
from gknn.screens.cpu.int8.tiles import CHEBYSHEV, EUCLIDEAN, MANHATTAN, NORMS, codings, tile_rows
from gknn.screens.cpu.native.language import (
    F64_1D,
    F64_2D,
    I16_1D,
    I32_2D,
    I32_3D,
    I64_1D,
    Vector,
    helper,
    inlined,
    kernel,
    signed,
    specialised,
    unsigned,
)
from gknn.screens.cpu.rows import Extent, Rows, read_row
from gknn.threads import run, thread_slices, worth_threads

PAD = 2.0**-20  # of a vector's size, added to its error: it outweighs all float64 rounding
LEAST = 2.0**-480  # added to each error and step: it outweighs all that underflows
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
    unsorted, tops = np.empty(n, np.int64), np.empty(n)
    threads = worth_threads(n * (width + 32) * 3e-10, budget.threads)

    def survey(some: slice) -> None:
        own_clusters, gaps = locate(clusters, source, some), aligned((width,), np.float64)
        _survey(norm, source, clusters, some.start, own_clusters, unsorted[some], tops[some], gaps)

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
        _fill_tiles(norm, codes, keys, firsts, tops, zones[some], some.start)
        scratch = no_gaps(steps), np.empty((tile_rows(), steps + 16), np.int32)
        _encode_tiles(norm, source, clusters, codes, zones[some], some.start, *scratch)

    run(encode, thread_slices(len(zones), TASK_VALUES / width / tile_rows(), threads), threads)
    return clusters, codes


def no_gaps(steps: int) -> Vector:
    """Return scratch for a point's gaps from a centre, in whole words; the padding stays 0."""
    gaps = aligned((4 * steps,), np.float64)
    gaps[-4:] = 0
    return gaps


def _zones(norm: int, keys: Vector, n_clusters: int) -> Vector:
    """Return where each zone starts among the sorted keys, and where the last ends.

    Manhattan and Chebyshev need one step for a whole zone, so a new one starts wherever sizes have
    doubled again beyond the usual. Clipping a query costs the Manhattan bound nothing, so its
    innermost zone can be the tighter.
    """
    firsts = np.array(
        sorted(set(keys.searchsorted(np.arange(n_clusters + 1) << CLUSTER_BIT).tolist()))
    )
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


@inlined
def size_of(norm: int, extent: Extent) -> float:
    """Return a distance from a centre that is at most the metric's."""
    return np.sqrt(extent[0]) if norm == EUCLIDEAN else extent[1]


@kernel
def _survey(
    norm: int,
    source: Rows,
    clusters: Clusters,
    first: int,
    own_clusters: I16_1D,
    keys: I64_1D,
    tops: F64_1D,
    gaps: F64_1D,
) -> None:
    """Give each row its key, and note its widest gap from its centre."""
    for i in range(len(keys)):
        cluster = signed(own_clusters[i])
        extent = read_row(source, first + i, clusters.centres[cluster], 1.0, gaps)
        size, tops[i] = size_of(norm, extent), extent[1]
        keys[i] = (
            cluster << CLUSTER_BIT | np.float64(size).view(np.int64) >> 43 << SIZE_BIT | first + i
        )


@inlined
def _round_for(
    norm: int, gaps: Vector, step: float, levels: float, bias: int, out: Vector
) -> tuple[float, float, float, float]:
    """Write the codes of `gaps`, clipped to `levels` steps.

    Return the norms of the rounding error and of what was clipped off, and the sums of the
    levels and of their squares.
    """
    error = excess = total = squares = 0.0
    per_step, edge = 1.0 / step, levels * step
    for j in range(len(gaps)):
        value = gaps[j]
        if norm != EUCLIDEAN:
            over, value = larger(abs(value) - edge, 0.0), larger(-larger(-value, -edge), -edge)
            excess = plus(excess, over) if norm == MANHATTAN else larger(excess, over)
        level = np.rint(value * per_step)
        out[j] = np.int32(level) + np.int32(bias)
        miss = abs(value - level * step)
        if norm == CHEBYSHEV:
            error = larger(error, miss)
        else:
            error = plus_product(error, miss, miss if norm == EUCLIDEAN else 1.0)
        total, squares = plus(total, level), plus_product(squares, level, level)
    return (np.sqrt(error) if norm == EUCLIDEAN else error), excess, total, squares


_round = specialised(_round_for, NORMS)


@kernel
def _fill_tiles(
    norm: int, codes: Codes, keys: I64_1D, firsts: I64_1D, tops: F64_1D, zones: I64_1D, first: int
) -> None:
    """Deal the sorted rows out to the tiles from `first` on, and choose their steps."""
    for tile in range(first, first + len(zones)):
        zone, top = zones[tile - first], 0.0
        start, end = firsts[zone] + (tile - codes.zone_starts[zone]) * tile_rows(), firsts[zone + 1]
        for lane in range(tile_rows()):
            row = keys[min(start + lane, end - 1)] & ((1 << SIZE_BIT) - 1)
            codes.indices[tile, lane], top = row if start + lane < end else -1, max(top, tops[row])
        if norm != EUCLIDEAN:
            top = tops[keys[end - 1] & ((1 << SIZE_BIT) - 1)] * (1 + BLUR)
        codes.tiles[tile, t.STEP] = top * ((1 + PAD) / codings()[norm].levels) + LEAST


@kernel
def _encode_tiles(
    norm: int,
    source: Rows,
    clusters: Clusters,
    codes: Codes,
    zones: I64_1D,
    first: int,
    gaps: F64_1D,
    words: I32_2D,
) -> None:
    ahead, levels = max(1, min(12, 1024 // len(gaps))), float(codings()[norm].levels)
    last_place = (first + len(zones)) * tile_rows() - 1
    for tile in range(first, first + len(zones)):
        centre = clusters.centres[codes.zone_clusters[zones[tile - first]]]
        facts, out = codes.tiles[tile], codes.words[tile]
        step, worst, least, inner, outer, size = facts[t.STEP], 0.0, np.inf, np.inf, 0.0, 0.0
        for lane in range(tile_rows()):
            coming = codes.indices[
                divmod(min(tile * tile_rows() + lane + ahead, last_place), tile_rows())
            ]
            prefetch(source.raw[max(coming, 0)])
            if len(source.lengths):
                prefetch(source.lengths[max(coming, 0) :][:1])
            if codes.indices[tile, lane] >= 0:  # padding repeats the last row's codes
                size = size_of(norm, read_row(source, codes.indices[tile, lane], centre, 1.0, gaps))
            raw = words[lane].view(np.int8)
            error, _, total, squares = _round(norm, gaps, step, levels, codings()[norm].bias, raw)
            biased = signed(total) + codings()[norm].bias * len(gaps)
            codes.terms[tile, lane] = squares if norm == EUCLIDEAN else -(biased >> 1)
            worst, least = max(worst, error), min(least, squares)
            inner, outer = min(inner, size), max(outer, size)
        for j in range(len(out)):
            for lane in range(tile_rows()):
                out[j, lane] = words[lane, j]
        facts[t.FLOOR] = least * step * step if norm == EUCLIDEAN else 0.0
        facts[t.ERROR] = worst + PAD * (worst + outer) + LEAST
        facts[t.PER_STEP], facts[t.INNER] = 1 / step, inner * (1 - PAD)
        facts[t.OUTER] = outer * (1 + PAD) + LEAST


@helper
def encode_query(
    norm: int, gaps: Vector, extent: Extent, zone_step: float, raw: Vector, facts: Vector
) -> None:
    """Write a query's codes, and all its facts but the radius, for one zone."""
    size, top = size_of(norm, extent), extent[1]
    if norm == EUCLIDEAN:
        step = top * ((1 + PAD) / 127) + LEAST
        error, excess, total, squares = _round(norm, gaps, step, 127.0, 0, raw)
        base, factor, bias = squares * step * step, 0.5 / step, codings()[norm].bias * total
    else:
        step, levels, bias = zone_step, float(codings()[norm].levels), 0.0
        error, excess, total, _ = _round(norm, gaps, step, levels, codings()[norm].bias, raw)
        base, factor = 0.0, 1.0
        if norm == MANHATTAN:  # what was clipped off adds the same to every row of the zone
            base, factor = (total + codings()[norm].bias * len(gaps)) * step + excess, 0.5
            error, excess = error + step + PAD * excess, 0.0
    facts[t.BASE], facts[t.FACTOR], facts[t.BIAS] = base, factor, bias
    facts[t.QUERY_ERROR] = error + PAD * (error + size) + LEAST
    facts[t.EXCESS], facts[t.SIZE] = excess, size

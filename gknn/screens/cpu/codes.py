"""Lays rows out in tiles and rounds them, and queries, to bytes. `int8` has the reasoning."""

from typing import Any, NamedTuple

import numpy as np

from gknn.screens.base import Resources
from gknn.screens.cpu import tiles as t
from gknn.screens.cpu.cells import (
    SKETCH,
    Cells,
    Source,
    cell_of,
    find_cells,
    offset_sizes,
    read_row,
)
from gknn.screens.cpu.int8 import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from gknn.screens.cpu.jit import helper, kernel, larger, plus, prefetch
from gknn.threads import run, slices

Vector = np.ndarray
PAD = 2.0**-20  # of a vector's size, added to its error: it outweighs all float64 rounding
LEAST = 2.0**-480  # added to each error and step: it outweighs all that underflows


class Codes(NamedTuple):
    """The rows, in zones: runs of tiles that share a centre, sorted by distance from it."""

    words: Vector  # (n_tiles, steps, rows) int32, four features each
    rows: Vector  # (n_tiles, rows) int32: which row is in each place; -1 for padding
    terms: Vector  # (n_tiles, rows) int32: |code|² (Euclidean) or -(sum(code) // 2) (Manhattan)
    tiles: Vector  # (n_tiles, SLOTS) facts
    zone_starts: Vector  # (n_zones + 1,) in tiles
    zone_cells: Vector  # (n_zones,)


def aligned(shape: tuple[int, ...], dtype: type) -> Vector:
    """Return an empty array that starts on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def encode_rows(shape: Any, source: Source, resources: Resources) -> tuple[Cells, Codes]:
    """Group, sort and encode the rows."""
    n, width = len(source.values), source.values.shape[1] + bool(len(source.lifts))
    cells, steps = find_cells(source, width), -(-width // 4)
    keys, tops = np.empty(n, np.uint64), np.empty(n)

    def survey(some: slice) -> None:
        scratch = np.empty(width), np.empty(SKETCH)
        _survey(shape, source, cells, some.start, keys[some], tops[some], *scratch)

    run(survey, slices(n, (1 << 19) / width), resources.threads)
    keys.sort()
    order = (keys & np.uint64((1 << 30) - 1)).view(np.int64)
    homes, tops = (keys >> np.uint64(50)).view(np.int64), tops[order]
    is_first = np.diff(homes, prepend=-1) != 0
    if shape.norm != EUCLIDEAN:
        sorted_tops = (keys >> np.uint64(30) << np.uint64(44) >> np.uint64(1)).view(np.float64)
        is_first |= np.diff(_octaves(shape, sorted_tops, np.flatnonzero(is_first)), prepend=0) != 0
    firsts = np.flatnonzero(is_first)
    sizes = np.diff(firsts, append=n)
    zone_tiles = -(-sizes // shape.rows)
    starts = np.concatenate([[0], np.cumsum(zone_tiles)])
    n_tiles = int(starts[-1])

    places = np.arange(n) + np.repeat(starts[:-1] * shape.rows - firsts, sizes)
    rows, tiles = np.full((n_tiles, shape.rows), -1, np.int32), np.empty((n_tiles, t.SLOTS))
    rows.ravel()[places] = order
    if shape.norm == EUCLIDEAN:
        tops = np.maximum.reduceat(tops, np.flatnonzero(places % shape.rows == 0))
    else:  # these norms need rows and queries in the same steps, so a zone has only one
        tops = np.repeat(np.maximum.reduceat(tops, firsts), zone_tiles)
    tiles[:, t.STEP] = tops * ((1 + PAD) / shape.levels) + LEAST
    words = aligned((n_tiles, steps, shape.rows), np.int32)
    codes = Codes(words, rows, aligned(rows.shape, np.int32), tiles, starts, homes[firsts])
    tile_cells = np.repeat(codes.zone_cells, zone_tiles)

    def encode(some: slice) -> None:
        scratch = np.empty(width), np.zeros(4 * steps, np.int8)
        _encode_tiles(shape, source, cells, codes, some.start, tile_cells[some], *scratch)

    run(encode, slices(n_tiles, (1 << 19) / (width * shape.rows)), resources.threads)
    return cells, codes


def _octaves(shape: Any, tops: Vector, firsts: Vector) -> Vector:
    """Return how many doublings each row's widest gap lies beyond those usual in its cell.

    Clipping a query costs the Manhattan bound nothing, so its innermost zone can be the tighter.
    """
    sizes = np.diff(firsts, append=len(tops))
    twentieths = 4 if shape.norm == MANHATTAN else 16
    usual = np.repeat(tops[firsts + sizes * twentieths // 20], sizes) + LEAST
    return np.frexp(np.maximum(tops / usual, 1.0))[1]


@helper
def size_of(shape: Any, point: Vector, centre: Vector) -> tuple[float, float]:
    """Return a distance from `centre` that is at most the metric's, and the widest gap."""
    length, top = offset_sizes(point, centre)
    return (length if shape.norm == EUCLIDEAN else top), top


@kernel
def _survey(
    shape: Any,
    source: Source,
    cells: Cells,
    first: int,
    keys: Vector,
    tops: Vector,
    point: Vector,
    sketch: Vector,
) -> None:
    """Give each row a key that sorts by cell (14 bits), size (20 bits) and number (30 bits)."""
    for i in range(len(keys)):
        read_row(source, first + i, point)
        cell = cell_of(cells, point, sketch)
        size, tops[i] = size_of(shape, point, cells.centres[cell])
        keys[i] = (cell << 50) | (np.float64(size).view(np.int64) >> 43 << 30) | (first + i)


@helper
def _round(
    shape: Any, point: Vector, centre: Vector, step: float, levels: float, bias: int, out: Vector
) -> tuple[float, float, float, float]:
    """Write the codes of `point - centre`, clipped to `levels` steps.

    Return the norms of the rounding error and of what was clipped off, and the sums of the
    levels and of their squares.
    """
    error = excess = total = squares = 0.0
    per_step, edge = 1.0 / step, levels * step
    for j in range(len(point)):
        value = point[j] - centre[j]
        if shape.norm != EUCLIDEAN:
            over, value = larger(abs(value) - edge, 0.0), larger(-larger(-value, -edge), -edge)
            excess = plus(excess, over) if shape.norm == MANHATTAN else larger(excess, over)
        level = np.rint(value * per_step)
        out[j] = np.int32(level) + np.int32(bias)
        miss = abs(value - level * step)
        if shape.norm == CHEBYSHEV:
            error = larger(error, miss)
        else:
            error = plus(error, miss * miss if shape.norm == EUCLIDEAN else miss)
        total, squares = plus(total, level), plus(squares, level * level)
    return (np.sqrt(error) if shape.norm == EUCLIDEAN else error), excess, total, squares


@kernel
def _encode_tiles(
    shape: Any,
    source: Source,
    cells: Cells,
    codes: Codes,
    first: int,
    tile_cells: Vector,
    point: Vector,
    octets: Vector,
) -> None:
    words, ahead = octets.view(np.int32), max(1, min(12, 1024 // len(point)))
    places = codes.rows.reshape(-1)
    for tile in range(first, first + len(tile_cells)):
        centre, facts, out = (
            cells.centres[tile_cells[tile - first]],
            codes.tiles[tile],
            codes.words[tile],
        )
        step, worst, least, inner, outer = facts[t.STEP], 0.0, np.inf, np.inf, 0.0
        for lane in range(shape.rows):
            coming = places[min(tile * shape.rows + lane + ahead, len(places) - 1)]
            prefetch(source.values[max(coming, 0)])
            if codes.rows[tile, lane] >= 0:  # padding repeats the last row's codes
                read_row(source, codes.rows[tile, lane], point)
            size, _ = size_of(shape, point, centre)
            error, _, total, squares = _round(
                shape, point, centre, step, float(shape.levels), shape.bias, octets
            )
            for j in range(len(words)):
                out[j, lane] = words[j]
            biased = np.int64(total) + shape.bias * len(point)
            codes.terms[tile, lane] = squares if shape.norm == EUCLIDEAN else -(biased >> 1)
            worst, least = max(worst, error), min(least, squares)
            inner, outer = min(inner, size), max(outer, size)
        facts[t.FLOOR] = least * step * step if shape.norm == EUCLIDEAN else 0.0
        facts[t.ERROR] = worst + PAD * (worst + outer) + LEAST
        facts[t.PER_STEP], facts[t.INNER] = 1 / step, inner * (1 - PAD)
        facts[t.OUTER] = outer * (1 + PAD) + LEAST


@helper
def encode_query(
    shape: Any, point: Vector, centre: Vector, zone_step: float, octets: Vector, facts: Vector
) -> None:
    """Write a query's codes, and all its facts but the radius, for one zone."""
    size, top = size_of(shape, point, centre)
    if shape.norm == EUCLIDEAN:
        step = top * ((1 + PAD) / 127) + LEAST
        error, excess, total, squares = _round(shape, point, centre, step, 127.0, 0, octets)
        base, factor, bias = squares * step * step, 0.5 / step, shape.bias * total
    else:
        step, levels, bias = zone_step, float(shape.levels), 0.0
        error, excess, total, _ = _round(shape, point, centre, step, levels, shape.bias, octets)
        base, factor = 0.0, 1.0
        if shape.norm == MANHATTAN:  # what was clipped off adds the same to every row of the zone
            base, factor = (total + shape.bias * len(point)) * step + excess, 0.5
            error, excess = error + step + PAD * excess, 0.0
    facts[t.BASE], facts[t.FACTOR], facts[t.BIAS] = base, factor, bias
    facts[t.QUERY_ERROR] = error + PAD * (error + size) + LEAST
    facts[t.EXCESS], facts[t.SIZE] = excess, size

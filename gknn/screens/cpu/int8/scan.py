"""The int8 screen's search: visits zones, scores tiles, and keeps the rows that may be near."""

from typing import NamedTuple

import numpy as np

from gknn.screens.cpu.basics import larger, lowest_bit, next_after, prefetch
from gknn.screens.cpu.int8 import tiles as t
from gknn.screens.cpu.int8.clusters import SKETCH, Clusters, mark_reached
from gknn.screens.cpu.int8.codes import BLUR, Codes
from gknn.screens.cpu.int8.rounding import PAD, encode_query, size_of
from gknn.screens.cpu.int8.tiles import EUCLIDEAN, group_queries, tile_rows
from gknn.screens.cpu.native.language import helper, inlined, kernel, signed, specialised, unsigned
from gknn.screens.cpu.native.types import (
    BOOL_2D,
    F64_1D,
    F64_2D,
    F64_3D,
    I8_1D,
    I16_1D,
    I32_2D,
    I32_3D,
    I64_1D,
    I64_2D,
    Vector,
)
from gknn.screens.cpu.rows import subtract

RUN_BYTES = 1 << 17  # of codes that all queries visit in turn, so that they stay in cache
RUN_TILES = 32


class ScanSettings(NamedTuple):
    """How boldly one attempt shrinks the radii."""

    k: int
    capacity: int  # rows on a shortlist
    stride: int  # between the tiles of a pilot sweep
    pilot_k: int  # the guess in that sweep which sets the radius; with k, there is no sweep
    error_share: float  # of the rounding errors, that a guess allows for
    tail_share: float  # and of what a projection left out


class Shortlists(NamedTuple):
    """For each query, the rows whose lower bounds have been within its radius."""

    radii: F64_1D  # (m,) only ever shrink; a query whose radius is negative has given up
    counts: I64_1D  # (m,)
    review_at: I64_1D  # (m,) the count at which the radius is next tightened
    indices: I32_2D  # (m, capacity)
    lows: F64_2D  # (m, capacity) bounds on their distances
    guesses: F64_2D  # (m, capacity) distances that they are unlikely to exceed

    @classmethod
    def empty(cls, m: int, capacity: int) -> "Shortlists":
        lists = np.empty((m, capacity), np.int32), np.empty((m, capacity)), np.empty((m, capacity))
        return cls(np.empty(m), np.empty(m, np.int64), np.empty(m, np.int64), *lists)


class Guessing(NamedTuple):
    """An attempt's `ScanSettings`, and what else goes into a guess at a distance."""

    settings: ScanSettings
    margins: F64_1D  # (m,) added to each guess
    query_tails: F64_1D  # (m,) squared lengths that a projection left out
    row_tails: F64_1D  # for each place in the tiles; empty if there was no projection


class EncodedQueries(NamedTuple):
    """The queries that visit a zone, encoded for it in groups."""

    indices: I64_2D  # (n_groups, queries)
    words: I32_3D  # (n_groups, steps, queries)
    facts: F64_3D  # (n_groups, SLOTS, SLOTS): fact, query
    reached: BOOL_2D  # (m, n_nodes) which nodes of the clusters' tree each query's ball reaches
    sketch: F64_1D  # the rest is scratch
    bars: I32_2D
    gaps: F64_1D
    raw: I8_1D
    sums: I32_2D
    masks: I64_1D

    @classmethod
    def empty(cls, m: int, steps: int, clusters: Clusters) -> "EncodedQueries":
        size, n_groups = group_queries(), -(-m // group_queries())
        return cls(
            np.empty((n_groups, size), np.int64),
            np.zeros((n_groups, steps, size), np.int32),
            np.zeros((n_groups, t.SLOTS, t.SLOTS)),
            np.empty((m, len(clusters.nodes)), bool),
            np.empty(SKETCH),
            np.empty((2, t.SLOTS), np.int32),
            np.empty(4 * steps),
            np.zeros(4 * steps, np.int8),
            np.empty((size, tile_rows()), np.int32),
            np.empty(size, np.int64),
        )


@kernel
def scan(
    norm: int,
    clusters: Clusters,
    codes: Codes,
    points: F64_2D,
    own_clusters: I16_1D,
    guessing: Guessing,
    encoded: EncodedQueries,
    lists: Shortlists,
) -> None:
    """Fill `lists`."""
    settings = guessing.settings
    n_zones, steps, stride = len(codes.zone_clusters), codes.words.shape[1], settings.stride
    run = max(1, min(RUN_TILES, RUN_BYTES // (4 * steps * tile_rows())))
    lists.counts[:], lists.review_at[:] = 0, 0
    for visit in range(2 * n_zones):  # each query goes to its own cluster first
        zone = visit % n_zones
        for q in range(len(points) if visit == n_zones else 0):
            mark_reached(clusters, points[q], lists.radii[q], encoded.sketch, encoded.reached[q])
        first, last = codes.zone_starts[zone], codes.zone_starts[zone + 1]
        cluster, step = codes.zone_clusters[zone], codes.tiles[first, t.STEP]
        centre, (inner, outer) = clusters.centres[cluster], _shell(codes.tiles[first:last])
        n_encoded, reached = 0, encoded.reached[:, clusters.leaves[cluster]]
        for q in range(len(points)):
            is_own = own_clusters[q] == cluster
            is_due = is_own if visit < n_zones else reached[q] & (not is_own)
            if is_due and lists.radii[q] >= 0:
                extent = subtract(points[q], 1.0, centre, 1.0, encoded.gaps)
                if _touches(size_of(norm, extent), lists.radii[q], inner, outer):
                    group, i = divmod(n_encoded, group_queries())
                    own = encoded.facts[group, :, i]
                    encode_query(norm, points[q], centre, extent, step, encoded.raw, own)
                    _assign(encoded, group, i, q, lists.radii[q])
                    n_encoded += 1

        if not n_encoded:
            continue
        # A pilot sweep of every so-many-th tile finds a radius that should hold k rows of all.
        are_empty = visit < n_zones and (zone == 0 or codes.zone_clusters[zone - 1] != cluster)
        has_pilot = are_empty and settings.pilot_k < settings.k and last - first >= 2 * stride
        for is_pilot in range(has_pilot, -1, -1):
            k, hop = (settings.pilot_k, stride) if is_pilot else (settings.k, 1)
            for start in range(first + hop // 2, last, run * hop):
                tiles = start, min(start + run * hop, last), hop
                _sweep(norm, codes, tiles, encoded, n_encoded, k, guessing, lists)
            for place in range(n_encoded if is_pilot else 0):
                group, i = divmod(place, group_queries())
                q, facts = encoded.indices[group, i], encoded.facts[group]
                _review(lists, q, k)
                lists.counts[q], lists.review_at[q] = 0, settings.k
                facts[t.RADIUS, i] = lists.radii[q] + facts[t.QUERY_ERROR, i]

    for q in range(len(points)):
        _review(lists, q, settings.k)


@inlined
def _sweep_for(
    norm: int,
    codes: Codes,
    tiles: tuple[int, int, int],
    encoded: EncodedQueries,
    n_encoded: int,
    k: int,
    guessing: Guessing,
    lists: Shortlists,
) -> None:
    """Score a range of tiles, few enough to stay in the cache, against each group in turn."""
    start, stop, hop = tiles
    (inner, outer), sums, masks = _shell(codes.tiles[start:stop]), encoded.sums, encoded.masks
    if hop == 1 and n_encoded > 32:  # enough to pass a row in most of these lines
        prefetch(codes.indices[start:stop])
        prefetch(codes.terms[start:stop])
        prefetch(guessing.row_tails[start * tile_rows() : stop * tile_rows()])
    for group in range(-(-n_encoded // group_queries())):
        facts, words, wanted = encoded.facts[group], encoded.words[group], False
        n_in_group = min(group_queries(), n_encoded - group * group_queries())
        for i in range(n_in_group):
            wanted |= _touches(facts[t.SIZE, i], facts[t.RADIUS, i], inner, outer)
        if not wanted:
            continue
        tile, end = unsigned(start), unsigned(stop)
        bars, next_bars = encoded.bars[0], encoded.bars[1]
        t.set_bars(norm, codes.tiles[tile], facts, bars)
        while tile < end:
            # Bars take long to work out, so each tile's are started a turn early.
            following = codes.tiles[min(tile + unsigned(hop), end - unsigned(1))]
            t.set_bars(norm, following, facts, next_bars)
            rows, terms = codes.words[tile], codes.terms[tile]
            which = t.score_tile(norm, n_in_group == 1, rows, terms, words, bars, sums, masks)
            while which:
                i, which = unsigned(lowest_bit(which)), which & (which - 1)
                _collect(norm, codes, tile, encoded, unsigned(group), i, k, guessing, lists)
                t.set_bars(norm, following, facts, next_bars)
            tile, bars, next_bars = tile + unsigned(hop), next_bars, bars


_sweep = specialised(_sweep_for, t.NORMS)


@inlined
def _touches(size: float, radius: float, inner: float, outer: float) -> bool:
    """Tell whether a ball at `size` from a centre meets a shell around that centre."""
    return (size * (1 - PAD) - radius <= outer) & (size * (1 + PAD) + radius >= inner)


@inlined
def _shell(tiles: Vector) -> tuple[float, float]:
    """Bound these tiles' distances from their centre."""
    return tiles[0, t.INNER] * (1 - BLUR), tiles[len(tiles) - 1, t.OUTER] * (1 + BLUR)


@inlined
def _assign(encoded: EncodedQueries, group: int, i: int, q: int, radius: float) -> None:
    """Give the query that has just been encoded place `i` of `group`, which is now the last."""
    words, out, facts = encoded.raw.view(np.int32), encoded.words[group], encoded.facts[group]
    for j in range(len(words)):
        out[j, i] = words[j]
    encoded.indices[group, i], facts[t.RADIUS, i] = q, radius + facts[t.QUERY_ERROR, i]
    for empty in range(i + 1, group_queries()):
        _dismiss(facts, empty)


@inlined
def _dismiss(facts: Vector, i: int) -> None:
    """Let no row pass for this place."""
    facts[t.BASE, i], facts[t.RADIUS, i], facts[t.FACTOR, i] = np.inf, -1.0, 1.0


@inlined
def _collect(
    norm: int,
    codes: Codes,
    tile: int,
    encoded: EncodedQueries,
    group: int,
    i: int,
    k: int,
    guessing: Guessing,
    lists: Shortlists,
) -> None:
    """Add the rows that passed the tile's test to a query's list, if they pass their own."""
    q, facts, step = encoded.indices[group, i], encoded.facts[group], codes.tiles[tile, t.STEP]
    base, bias, unit = facts[t.BASE, i], facts[t.BIAS, i], step / facts[t.FACTOR, i]
    error = facts[t.QUERY_ERROR, i] + codes.tiles[tile, t.ERROR]
    doubt = guessing.settings.error_share * error + guessing.margins[q] + facts[t.EXCESS, i]
    radius, size, known = lists.radii[q], facts[t.SIZE, i], codes.tiles[tile]
    slack = facts[t.QUERY_ERROR, i] * (known[t.OUTER] + known[t.ERROR]) + known[t.ERROR] * size
    shift = (size * size + known[t.INNER] * known[t.INNER] - 2 * slack) - base * (1 + PAD)
    shift -= PAD * size * size
    listed, lows, guesses = lists.indices[q], lists.lows[q], lists.guesses[q]
    mask, count = encoded.masks[i], lists.counts[q]
    while mask:
        lane, mask = unsigned(lowest_bit(mask)), mask & (mask - 1)
        distance = base - (encoded.sums[i, lane] - bias) * unit
        low = distance - error
        if norm == EUCLIDEAN:
            low = -np.inf
            if len(encoded.raw) >= 96:  # only then is the second bound often the better
                low = np.sqrt(larger(distance + shift, 0.0))
            distance = np.sqrt(larger(distance + codes.terms[tile, lane] * step * step, 0.0))
            low = larger(low, distance - error)
        at, row, guess = unsigned(count), codes.indices[tile, lane], distance
        if len(guessing.row_tails):
            place = tile * unsigned(tile_rows()) + lane
            tails = guessing.query_tails[q] + guessing.row_tails[place]
            guess = np.sqrt(distance * distance + guessing.settings.tail_share * tails)
        listed[at], lows[at], guesses[at] = row, low, guess + doubt
        count += (low <= radius) & (row >= 0)
    lists.counts[q] = count
    if count >= lists.review_at[q]:
        _review(lists, q, k)
        facts[t.RADIUS, i] = lists.radii[q] + facts[t.QUERY_ERROR, i]
        if lists.radii[q] < 0:
            _dismiss(facts, i)


@helper
def _review(lists: Shortlists, q: int, k: int) -> None:
    """Shrink a query's radius to about its k-th guess, and further if its list is still long."""
    listed, lows, guesses = lists.indices[q], lists.lows[q], lists.guesses[q]
    count = lists.counts[q]
    if count < k:
        lists.review_at[q] = k
        return
    capacity = len(listed) - 64  # a tile's rows must always fit
    radius = max(0.0, _about_kth(guesses[:count], k, lists.radii[q], 12))
    while True:
        kept = unsigned(0)
        for i in range(count):
            low = lows[i]
            listed[kept], lows[kept], guesses[kept] = listed[i], low, guesses[i]
            kept += unsigned(low <= radius)
        count = signed(kept)
        if count * 4 < capacity * 3 or radius < 0:
            break
        # To the last bit if need be: bounds that differ only there must not leave one by one.
        radius = next_after(_about_kth(lows[:count], count // 2, radius, 64), -np.inf)
    lists.radii[q], lists.counts[q] = radius, count if radius >= 0 else 0
    lists.review_at[q] = min(count + max(count // 2, 4), capacity)


@helper
def _about_kth(values: Vector, k: int, most: float, halvings: int) -> float:
    """Return `most`, or something less that `k` of `values`, and few more, do not exceed."""
    low = high = values[0]
    for i in range(len(values)):
        low, high = -larger(-low, -values[i]), larger(high, values[i])
    high = min(high, most)
    low = max(low, -abs(high))  # one negative radius is as good as another
    for _ in range(halvings):
        middle, count = (low + high) / 2, 0
        for i in range(len(values)):
            count += values[i] <= middle
        if count < k:
            low = middle
        else:
            high = min(high, middle)
            if count <= k + k // 8:
                break
    return high

"""The kernels of the bits screen. A row's size is the number of its bits that are set."""

from typing import NamedTuple

from llvmlite import ir

from gknn.core import formulas
from gknn.core.topk import Neighbors
from gknn.screens.cpu import exact
from gknn.screens.cpu.basics import lowest_bit
from gknn.screens.cpu.exact import Formula
from gknn.screens.cpu.native import emit
from gknn.screens.cpu.native.emit import I64, Builder, Value
from gknn.screens.cpu.native.language import emitted, helper, inlined, kernel
from gknn.screens.cpu.native.types import F64_1D, I64_1D, I64_2D, I64_3D, ReadOnly
from gknn.screens.cpu.top_k import TopK, clear, farthest, offer, settle

LANES = 32  # rows in a panel
RUN_WORDS = 1 << 14  # that all queries visit in turn, so that they stay in cache
JUST_ONE, BOTH = map(exact.TOTALS.index, (formulas.just_one, formulas.both))


class Table(NamedTuple):
    """Packed rows, in panels, by rising size."""

    words: I64_3D  # (n_panels, n_words, LANES)
    sizes: I64_2D  # (n_panels, LANES)
    indices: I64_2D  # (n_panels, LANES) which row is in each place; -1 for padding
    n_features: int


class Batch(NamedTuple):
    """Packed queries, and one thread's working arrays."""

    words: I64_2D
    sizes: I64_1D
    limits: ReadOnly[F64_1D]
    counts: I64_1D  # of the neighbours kept, from 0
    shared: I64_1D  # (LANES,)


@kernel
def find_sizes(words: I64_2D, sizes: I64_1D) -> None:
    for row in range(len(words)):
        size = 0
        for word in words[row]:
            size += _count_bits(word)
        sizes[row] = size


@kernel
def scan(formula: Formula, table: Table, batch: Batch, nearest: TopK, out: Neighbors) -> None:
    """Answer the queries of `batch`."""
    (n_panels, n_words, _), d, shared = table.words.shape, table.n_features, batch.shared
    run = RUN_WORDS // (n_words * LANES) + 1
    for q in range(len(batch.words)):
        clear(nearest, q)
    for start in range(0, n_panels, run):
        for q in range(len(batch.words)):
            mine, count = batch.sizes[q], batch.counts[q]
            least_size, needed = -1, 0
            for panel in range(start, min(start + run, n_panels)):
                sizes = table.sizes[panel]
                if sizes[0] != least_size:
                    least_size, bar = sizes[0], farthest(nearest, q, count, batch.limits[q])
                    needed = _least_shared(formula, d, mine, least_size, bar)
                if needed > min(mine, sizes[LANES - 1]):
                    continue
                mask = _compare(table.words[panel], batch.words[q], needed, shared)
                while mask:
                    lane, mask = lowest_bit(mask), mask & (mask - 1)
                    distance = _distance(formula, d, mine, sizes[lane], shared[lane])
                    bar = farthest(nearest, q, count, batch.limits[q])
                    if distance <= bar and table.indices[panel, lane] >= 0:
                        count = offer(nearest, q, count, distance, table.indices[panel, lane])
                        if farthest(nearest, q, count, bar) < bar:
                            least_size = -1  # so that more is needed from the next panel
            batch.counts[q] = count
    for q in range(len(batch.words)):
        settle(nearest, q, batch.counts[q], out, q)


@helper
def _least_shared(formula: Formula, d: int, mine: int, least_size: int, bar: float) -> int:
    """Return how many bits a row of at least that size must share, to be within `bar`."""
    low, high = max(0, mine + least_size - d), mine + 1
    while low < high:
        shared = (low + high) // 2
        if _distance(formula, d, mine, max(least_size, shared), shared) <= bar:
            high = shared
        else:
            low = shared + 1
    return low


@helper
def _distance(formula: Formula, d: int, mine: int, theirs: int, shared: int) -> float:
    first, second, third = formula.totals
    counts = mine, theirs, shared
    totals = _total(first, counts), _total(second, counts), _total(third, counts)
    return exact.finish(formula.finish, totals, d, formula.p)


@inlined
def _total(total: int, counts: tuple[int, int, int]) -> float:
    mine, theirs, shared = counts
    if total == JUST_ONE:
        return float(mine + theirs - 2 * shared)
    return float(shared if total == BOTH else mine - shared)


@emitted(int)
def _count_bits(b: Builder, word: Value) -> Value:
    return b.ctpop(word)


@emitted(int)
def _compare(b: Builder, panel: Value, query: Value, needed: Value, shared: Value) -> Value:
    """Write how many bits each row shares; return a bit for each that shares enough."""
    kind = ir.VectorType(I64, LANES)
    total = emit.variable(b, kind(None))
    with emit.loop(b, query.length) as j:
        rows = emit.load(b, panel, b.mul(j, I64(LANES)), LANES)
        both = b.and_(rows, emit.splat(b, emit.load(b, query, j), LANES))
        b.store(b.add(b.load(total), emit.call(b, f"llvm.ctpop.v{LANES}i64", kind, both)), total)
    emit.store(b, b.load(total), shared, 0)
    return emit.as_bits(b, b.icmp_signed(">=", b.load(total), emit.splat(b, needed, LANES)))

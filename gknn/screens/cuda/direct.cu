// Measures every pair in float64, with the shared path's bits, and lists those that beat their
// query's k-th neighbour so far. The formula's functions come from translate.py.
//
// A block takes QUERIES queries along a run of tiles of ROWS rows, and each thread has 4 x 4 pairs.
// Features come in the order of `leaves`, LEAVES at a time, through two slots in shared memory.

static_assert(QUERIES == 32 && ROWS == 64 && THREADS == 128, "compare is written for this shape");

struct Slot {
    double2 queries[LEAVES][QUERIES / 2], rows[LEAVES][ROWS / 2];
};

__device__ __forceinline__ double join(int which, double a, double b) {
    return which == PEAK ? (a > b ? a : b) : a + b;
}

// One total for each of a thread's pairs.
struct Totals {
    double of[4][4];

    __device__ __forceinline__ void add(int which, const Totals& other) {
#pragma unroll
        for (int i = 0; i < 16; ++i)
            of[i / 4][i % 4] = join(which, of[i / 4][i % 4], other.of[i / 4][i % 4]);
    }
};

// Add up N leaves, from `first` on, as a balanced tree. `present` has a bit for each real one.
template <int N>
__device__ __forceinline__ Totals add_up(int which, const Slot& slot, int first, unsigned present) {
    Totals totals;
    if constexpr (N == 1) {
        const double2* const queries = slot.queries[first] + threadIdx.x / 16 * 2;
        const double2* const rows = slot.rows[first] + threadIdx.x % 16;
        const double a[4] = {queries[0].x, queries[0].y, queries[1].x, queries[1].y};
        const double b[4] = {rows[0].x, rows[0].y, rows[16].x, rows[16].y};
#pragma unroll
        for (int i = 0; i < 16; ++i) totals.of[i / 4][i % 4] = term(which, a[i / 4], b[i % 4]);
    } else {
        totals = add_up<N / 2>(which, slot, first, present);
        const int second = first + N / 2;
        if (present >> second & 1) totals.add(which, add_up<N / 2>(which, slot, second, present));
    }
    return totals;
}

// With a ROUGH_POWER, the first term is |a - b| to that power, and is tried in float32 first.
struct RoughSlot {
    float4 queries[LEAVES][QUERIES / 4];
    float2 rows[LEAVES][ROWS / 2];
};

// Add a slot's terms to the float32 totals of a thread's pairs. The whole block must call this.
__device__ __forceinline__ void add_roughly(
    float (&totals)[16], const Slot& slot, RoughSlot& rough, unsigned present) {
    for (int i = threadIdx.x; i < LEAVES * (QUERIES + ROWS); i += THREADS)
        ((float*)&rough)[i] = ((const double*)&slot)[i];
    __syncthreads();
    for (present &= (1u << LEAVES) - 1; present; present &= present - 1) {
        const int leaf = __ffs(present) - 1;
        const float4 q = rough.queries[leaf][threadIdx.x / 16];
        const float2* const rows = rough.rows[leaf] + threadIdx.x % 16;
        const float a[4] = {q.x, q.y, q.z, q.w}, b[4] = {rows[0].x, rows[0].y, rows[16].x, rows[16].y};
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            const float gap = fabsf(a[i / 4] - b[i % 4]);
            totals[i] = ROUGH_POWER == 2 ? fmaf(gap, gap, totals[i])
                        : PEAK == 0      ? fmaxf(totals[i], gap)
                                         : totals[i] + gap;
        }
    }
}

// Return a float32 total that no pair with a float64 one within `total` exceeds; see direct.py.
__device__ float rough_bar(double total, const double* query, long long stride, int n_features) {
    double size = 0.0, norm = ROUGH_POWER == 2 ? sqrt(total) : total;
    for (int feature = 0; feature < n_features; ++feature) size += fabs(query[feature * stride]);
    norm = (norm + size * 0x1p-22 + 0x1p-50) * (1 + (n_features + 4) * 0x1p-22);
    return size + norm > 0x1p50 ? infinity() : ROUGH_POWER == 2 ? norm * norm : norm;
}

// Add up one pair's terms in float64, as the tree of `add_up` does.
__device__ __noinline__ double total_of(
    const double* query, long long query_stride, const double* row, long long row_stride,
    const int* leaves, int n_leaves) {
    double total, waiting[LEVELS + 5];  // sums of 2^level leaves with no partner
    for (int leaf = 0; leaf < n_leaves; ++leaf) {
        const int feature = leaves[leaf];
        total = feature < 0 ? 0.0 : term(0, query[feature * query_stride], row[feature * row_stride]);
        int level = 0;
        for (; leaf >> level & 1; ++level) total = join(0, total, waiting[level]);
        waiting[level] = total;
    }
    return total;
}

// What a row must beat: the k-th neighbour so far, if there is one within the limit.
struct Bar {
    double distance, total;  // no pair within that distance has a larger total
    long long row;
    float rough_total;
};

// Both tables are [feature][vector], and padded to whole tiles. The grid is (tiles of queries,
// runs). `distances` and `indices` hold what `pick` has found so far.
extern "C" __global__ void __launch_bounds__(THREADS, 2) compare(
    const double* query_table, const double* query_lengths, int n_queries,
    const double* row_table, const double* row_lengths, long long n_rows, long long step,
    int n_features, const int* leaves, int n_groups, int is_unit,
    int first_tile, int end_tile, int run,
    const double* limits, const double* distances, const long long* indices, int k,
    Entry* entries, int* counts, int capacity, long long* keys) {
    first_tile += blockIdx.y * run;
    end_tile = min(end_tile, first_tile + run);
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const long long query_stride = gridDim.x * QUERIES, row_stride = (n_rows + ROWS - 1) / ROWS * ROWS;
    Slot* const slots = (Slot*)shared_memory();
    Bar* const bars = (Bar*)(slots + 2);
    RoughSlot& rough_slot = *(RoughSlot*)(bars + QUERIES);

    if (const long long query = blockIdx.x * QUERIES + lane; warp == 0 && query < n_queries) {
        const double kth = distances[query * k + k - 1], bar = fmin(kth, limits[query]);
        constexpr double MARGIN = 1 + 0x1p-40;  // covers the rounding in `finish` and `ceiling`
        bars[lane] = {bar, ceiling(bar * MARGIN) * MARGIN, bar == kth ? indices[query * k + k - 1] : n_rows};
        if (ROUGH_POWER)
            bars[lane].rough_total = rough_bar(bars[lane].total, query_table + query, query_stride, n_features);
    }

    // Return a bit for each of the group's leaves that is a real feature.
    const auto fetch_into = [&](Slot& slot, long long tile, int group) {
        const int* const features = leaves + group * LEAVES;
#pragma unroll
        for (int leaf = warp; leaf < LEAVES; leaf += WARPS) {
            const int feature = features[leaf];
            if (feature < 0 || tile == end_tile) continue;
            const double* const row = row_table + feature * row_stride + tile * ROWS;
            const double* const query = query_table + feature * query_stride + blockIdx.x * QUERIES;
            start_copy((uint4*)slot.rows[leaf] + lane, (const uint4*)row + lane);
            if (lane < QUERIES / 2) start_copy((uint4*)slot.queries[leaf] + lane, (const uint4*)query + lane);
        }
        group_copies();
        return __ballot_sync(ALL_LANES, features[lane % LEAVES] >= 0);
    };

    const int first_query = blockIdx.x * QUERIES + threadIdx.x / 16 * 4;
    unsigned coming = fetch_into(slots[0], first_tile, 0);
    int turn = 0;
    for (int tile = first_tile; tile < end_tile; ++tile) {
        Totals totals[N_TERMS], waiting[LEVELS][N_TERMS];  // sums of 2^level groups with no partner
        float rough_totals[16] = {};
#pragma unroll 1
        for (int group = 0; group < n_groups; ++group, turn ^= 1) {
            await_copies<0>();
            __syncthreads();  // this slot is full, and every warp has read the other
            const unsigned present = coming;
            const bool is_last = group + 1 == n_groups;
            coming = fetch_into(slots[turn ^ 1], tile + is_last, is_last ? 0 : group + 1);
            if (ROUGH_POWER) add_roughly(rough_totals, slots[turn], rough_slot, present);
            if (ROUGH_POWER || first_query >= n_queries) continue;

            const int n_joins = __ffs(~group) - 1;
#pragma unroll
            for (int which = 0; which < N_TERMS; ++which) {
                totals[which] = present ? add_up<LEAVES>(which, slots[turn], 0, present) : Totals{};
#pragma unroll 1
                for (int level = 0; level < n_joins; ++level) totals[which].add(which, waiting[level][which]);
                if (!is_last) waiting[n_joins][which] = totals[which];
            }
        }

#pragma unroll
        for (int i = 0; i < 16; ++i) {
            const long long query = first_query + i / 4;
            const Bar& bar = bars[query % QUERIES];
            const int place = tile * ROWS + lane % 16 * 2 + i % 2 + i % 4 / 2 * 32;
            if (query >= n_queries || (ROUGH_POWER && rough_totals[i] > bar.rough_total)) continue;
            double mine[N_TERMS];
#pragma unroll
            for (int which = 0; which < N_TERMS; ++which)
                mine[which] = !ROUGH_POWER ? totals[which].of[i / 4][i % 4] : total_of(
                    query_table + query, query_stride, row_table + place, row_stride, leaves, n_groups * LEAVES);
            if (mine[0] > bar.total || place >= n_rows) continue;
            double distance = finish(mine, n_features);
            if (distance > bar.distance) continue;

            const long long row = place * step % n_rows;
            if (is_unit && (query_lengths[query] == 0) != (row_lengths[row] == 0)) distance = 1.0;
            if (distance > bar.distance || (distance == bar.distance && row > bar.row)) continue;
            if (const int slot = atomicAdd(counts + query, 1); slot < capacity) {
                entries[query * capacity + slot].place = (int)row;
                keys[query * capacity + slot] = sortable(__double_as_longlong(distance));
            }
        }
    }
}

// Start each list afresh with what `pick` has found, unless it has overflowed. A block to a query.
extern "C" __global__ void relist(
    const double* distances, const long long* indices, int k,
    Entry* entries, int* counts, int capacity, long long* keys) {
    const long long query = blockIdx.x;
    const int count = counts[query];
    __syncthreads();
    if (count > capacity) return;
    for (int i = threadIdx.x; i < min(count, k); i += THREADS) {
        entries[query * capacity + i].place = (int)indices[query * k + i];
        keys[query * capacity + i] = sortable(__double_as_longlong(distances[query * k + i]));
    }
    if (threadIdx.x == 0) counts[query] = min(count, k);
}

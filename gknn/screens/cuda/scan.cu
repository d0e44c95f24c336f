// Scores rows against queries on the tensor cores, and lists those that reach their query's bar.
//
// A block takes one tile of queries along a run of tiles of rows. Each of its four warps holds
// 64 x 64 scores in registers, and no score leaves them unless it passes. Slabs come through a
// ring of two or three slots in shared memory; the queries' slabs stay there if they all fit.

static_assert(TILE == 128 && CHUNK == 32 && THREADS == 128, "scan is written for this shape");

// A lane's share of 64 queries and 64 rows, over 16 coordinates.
struct Fragments {
    uint4 queries[4], rows[4];

    __device__ __forceinline__ void load(const uint4* query_slab, const uint4* row_slab, int half) {
        const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        const int crossed = lane % 8 + lane / 16 * 8 + lane / 8 % 2 * 16;  // `mma`'s left operand
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int start = half * (SLAB / 2) + i * 32;
            queries[i] = load_squares(query_slab + start + warp / 2 * 128 + crossed);
            rows[i] = load_squares(row_slab + start + warp % 2 * 128 + lane);
        }
    }

    __device__ __forceinline__ void multiply(float (&scores)[4][8][4]) const {
#pragma unroll
        for (int i = 0; i < 4; ++i)
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                mma(scores[i][2 * j], queries[i], rows[j].x, rows[j].y);
                mma(scores[i][2 * j + 1], queries[i], rows[j].z, rows[j].w);
            }
    }
};

__device__ __forceinline__ void start_slab(uint4* to, const uint4* from) {
    to += threadIdx.x, from += threadIdx.x;
#pragma unroll
    for (int i = 0; i < SLAB; i += THREADS) start_copy(to + i, from + i);
}

// The grid is (tiles of queries in a band, runs, bands): blocks that are at work together share
// few queries and few rows, which stay in the L2 cache. With `sampling` there are no bars: the
// best score of each group of 16 rows is written, from the start of the query's list on.
extern "C" __global__ void __launch_bounds__(THREADS, 2) scan(
    const uint4* queries, int n_queries, const uint4* rows, const float* biases, int n_chunks,
    int first_tile, int end_tile, int run, int n_slots, int queries_stay, int sampling,
    const float* bars, Entry* entries, int* counts, int capacity) {
    const int query_tile = blockIdx.z * gridDim.x + blockIdx.x;
    if (query_tile * TILE >= n_queries) return;
    first_tile += blockIdx.y * run;
    end_tile = min(end_tile, first_tile + run);

    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int query_slots = queries_stay ? n_chunks : n_slots;
    uint4* const row_ring = (uint4*)shared_memory();
    uint4* const query_ring = row_ring + n_slots * SLAB;
    float* const bias_ring = (float*)(query_ring + query_slots * SLAB);
    Hits hits{entries, counts, capacity, ((Queue*)(bias_ring + n_slots * TILE))[warp]};

    queries += (long long)query_tile * n_chunks * SLAB;
    rows += (long long)first_tile * n_chunks * SLAB;
    int coming_tile = first_tile, coming_chunk = 0;
    const auto fetch_into = [&](int slot) {
        if (coming_tile < end_tile) {
            start_slab(row_ring + slot * SLAB, rows);
            if (!queries_stay || coming_tile == first_tile)
                start_slab(query_ring + (queries_stay ? coming_chunk : slot) * SLAB,
                           queries + coming_chunk * SLAB);
            if (coming_chunk == 0 && threadIdx.x < TILE / 4)
                start_copy((uint4*)(bias_ring + slot * TILE) + threadIdx.x,
                           (const uint4*)(biases + (long long)coming_tile * TILE) + threadIdx.x);
            rows += SLAB;
            coming_chunk = next_in_ring(coming_chunk, n_chunks);
            coming_tile += coming_chunk == 0;
        }
        group_copies();
    };

    for (int slot = 0; slot < n_slots; ++slot) fetch_into(slot);

    // This lane's scores are those of 8 queries, 8 apart, and 16 rows, in pairs that are 8 apart.
    const int first_query = query_tile * TILE + warp / 2 * 64 + lane / 4;
    const int first_column = warp % 2 * 64 + lane % 4 * 2;
    float my_bars[4][2];
#pragma unroll
    for (int i = 0; i < 8; ++i)
        my_bars[i / 2][i % 2] = hits.bar_of(first_query + 8 * i, n_queries, bars);

    if (n_slots == 3) await_copies<2>();
    else await_copies<1>();
    __syncthreads();
    Fragments front, back;  // one is loaded while the other is multiplied
    int slot = 0, query_slot = 0;
    front.load(query_ring, row_ring, 0);

    for (int tile = first_tile; tile < end_tile; ++tile) {
        float scores[4][8][4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
            start_from_biases(scores[i], bias_ring + slot * TILE + first_column);

        int chunks_left = n_chunks;
#pragma unroll 1
        do {
            back.load(query_ring + query_slot * SLAB, row_ring + slot * SLAB, 1);
            front.multiply(scores);
            if (n_slots == 3) await_copies<1>();
            else await_copies<0>();
            __syncthreads();  // the next slot is full, and every warp has read this one
            fetch_into(slot);
            slot = next_in_ring(slot, n_slots);
            query_slot = next_in_ring(query_slot, query_slots);
            front.load(query_ring + query_slot * SLAB, row_ring + slot * SLAB, 0);
            back.multiply(scores);
        } while (--chunks_left);

#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int query = first_query + 16 * i, place = tile * TILE + first_column;
            if (sampling) hits.sample(scores[i], query, n_queries, place);
            else hits.sift(scores[i], my_bars[i], query, place);
        }
    }
    hits.flush();
}

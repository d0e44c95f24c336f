// The scan for compute capability 9.0, whose tensor cores need `wgmma` to reach their full speed.
//
// A block takes two tiles of queries along a run of tiles of rows. One thread copies slabs into a
// ring of slots in shared memory; the queries' slabs stay there if they all fit. Four teams of four
// warps take 64 queries each. No team waits for another, so while one sifts its scores, the others
// keep the tensor cores busy.

static_assert(TILE == 128 && CHUNK == 32, "scan is written for this shape");
constexpr int TEAMS = 4, TEAM_QUERIES = 64, MOST_SLOTS = 32;

// A slot of the ring, and the parity of the times that the ring has been gone round.
struct Turn {
    int slot = 0, parity = 0;

    __device__ __forceinline__ void advance(int n_slots) {
        slot = next_in_ring(slot, n_slots);
        parity ^= slot == 0;
    }
};

// The grid and the arguments are those of scan.cu, with two tiles of queries for its one.
extern "C" __global__ void __launch_bounds__(TEAMS * 128 + 32, 1) scan(
    const uint4* queries, int n_queries, const uint4* rows, const float* biases, int n_chunks,
    int first_tile, int end_tile, int run, int n_slots, int queries_stay, int sampling,
    const float* bars, Entry* entries, int* counts, int capacity) {
    const int first_query = (blockIdx.z * gridDim.x + blockIdx.x) * 2 * TILE;
    if (first_query >= n_queries) return;
    first_tile += blockIdx.y * run;
    end_tile = min(end_tile, first_tile + run);
    // The shuffle shows the compiler that a warp's lanes agree, and so keeps `wgmma` unhindered.
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const int team = warp / 4;
    const int n_teams = min(TEAMS, (n_queries - first_query - 1) / TEAM_QUERIES + 1);

    Barrier* const filled = (Barrier*)shared_memory();
    Barrier* const emptied = filled + MOST_SLOTS;
    Queue* const queues = (Queue*)(emptied + MOST_SLOTS);
    float* const bias_ring = (float*)(queues + 4 * TEAMS);
    uint4* const row_ring = (uint4*)(bias_ring + n_slots * TILE);
    uint4* const query_ring = row_ring + n_slots * SLAB;  // two slabs to a slot
    if (threadIdx.x < n_slots) filled[lane].set_up(1), emptied[lane].set_up(4 * n_teams);
    __syncthreads();
    Turn turn;

    if (team == TEAMS && lane == 0) {
        queries += (long long)(first_query / TILE) * n_chunks * SLAB;
        rows += (long long)first_tile * n_chunks * SLAB;
        for (int tile = first_tile; tile < end_tile; ++tile) {
            const int n_query_slabs = queries_stay && tile > first_tile ? 0 : (n_teams + 1) / 2;
            for (int chunk = 0; chunk < n_chunks; ++chunk, rows += SLAB, turn.advance(n_slots)) {
                emptied[turn.slot].await(turn.parity ^ 1);
                Barrier& barrier = filled[turn.slot];
                barrier.arrive_announcing((1 + n_query_slabs) * SLAB * 16 + (chunk ? 0 : TILE * 4));
                barrier.start_copy(row_ring + turn.slot * SLAB, rows, SLAB * 16);
                if (chunk == 0)
                    barrier.start_copy(bias_ring + turn.slot * TILE, biases + tile * TILE, TILE * 4);
                uint4* const query_slot = query_ring + (queries_stay ? chunk : turn.slot) * 2 * SLAB;
                for (int i = 0; i < n_query_slabs; ++i)
                    barrier.start_copy(
                        query_slot + i * SLAB, queries + (i * n_chunks + chunk) * SLAB, SLAB * 16);
            }
        }
    }
    if (team >= n_teams) return;

    Hits hits{entries, counts, capacity, queues[warp]};
    const int query = first_query + warp * 16 + lane / 4, column = lane % 4 * 2;
    const float my_bars[2] = {
        hits.bar_of(query, n_queries, bars), hits.bar_of(query + 8, n_queries, bars)};
    const Operand my_queries = operand_at(query_ring + team / 2 * SLAB + team % 2 * (SLAB / 4));
    const Operand all_rows = operand_at(row_ring);

    for (int tile = first_tile; tile < end_tile; ++tile) {
        float scores[16][4];
        filled[turn.slot].await(turn.parity);
        start_from_biases(scores, bias_ring + turn.slot * TILE + column);
        pin(scores);

        int slot_in_use = 0;
#pragma unroll 1
        for (int chunk = 0; chunk < n_chunks; ++chunk, turn.advance(n_slots)) {
            if (chunk) filled[turn.slot].await(turn.parity);
            const Operand a = my_queries + (queries_stay ? chunk : turn.slot) * 2 * SLAB;
            const Operand b = all_rows + turn.slot * SLAB;
            open_products();
            start_product(scores, a, b);
            start_product(scores, a + SLAB / 2, b + SLAB / 2);
            close_products();
            await_products<1>();
            if (chunk && lane == 0) emptied[slot_in_use].arrive();
            slot_in_use = turn.slot;
        }
        await_products<0>();
        pin(scores);
        if (lane == 0) emptied[slot_in_use].arrive();

        if (sampling) hits.sample(scores, query, n_queries, tile * TILE + column);
        else hits.sift(scores, my_bars, query, tile * TILE + column);
    }
    hits.flush();
}

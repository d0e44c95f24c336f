// What both scans do with the scores in their registers: list the rows that reach a bar.
//
// Scores come as `mma` leaves them, in fragments of 16 queries by 8 rows. Of each fragment a lane
// holds two rows that are side by side, for one query and then for the query 8 further on.

constexpr int BUNCH = 8;  // scores of a lane and a query, from four fragments, tested as one

// Bunches whose best score passes wait here, so that the scan does not stop to look into them, and
// a warp pays for the latency of global atomics once for up to 32.
struct Queue {
    float2 scores[BUNCH / 2][32];
    int queries[32], places[32];
    float bars[32];
};
static_assert(sizeof(Queue) == QUEUE_BYTES, "kernels.py makes room for the queues");

// Set scores to their rows' biases, of which `biases` points at the lane's first.
template <int N>
__device__ __forceinline__ void start_from_biases(float (&scores)[N][4], const float* biases) {
#pragma unroll
    for (int j = 0; j < N; ++j) {
        const float2 pair = *(const float2*)(biases + 8 * j);
        scores[j][0] = scores[j][2] = pair.x;
        scores[j][1] = scores[j][3] = pair.y;
    }
}

template <int N>
__device__ __forceinline__ float best_of_bunch(const float (&scores)[N][4], int first, int side) {
    float best = fmaxf(scores[first][2 * side], scores[first][2 * side + 1]);
#pragma unroll
    for (int j = first + 1; j < first + BUNCH / 2; ++j)
        best = fmaxf(best, fmaxf(scores[j][2 * side], scores[j][2 * side + 1]));
    return best;
}

// One warp's way to the lists. All of its lanes call `sift` and `flush` together.
struct Hits {
    Entry* entries;
    int* counts;
    int capacity;
    Queue& queue;
    int length = 0;

    // Nothing reaches the bar of a query that is padding, or that has been handed on.
    __device__ __forceinline__ float bar_of(int query, int n_queries, const float* bars) const {
        const int real = min(query, n_queries - 1), count = counts[real];
        const float bar = bars[real];
        return query == real && count <= capacity ? bar : 2 * FAR;
    }

    // Write the best score of each group of 16 rows to its own slot, from the list's start on.
    template <int N>
    __device__ __forceinline__ void sample(
        const float (&scores)[N][4], int query, int n_queries, int place) const {
#pragma unroll
        for (int side = 0; side < 2; ++side, query += 8)
#pragma unroll
            for (int j = 0; j < N; j += 8) {
                const int group = (place / 64 + j / 8) * 4 + threadIdx.x % 4;
                const float best =
                    fmaxf(best_of_bunch(scores, j, side), best_of_bunch(scores, j + 4, side));
                if (query < n_queries) entries[(long long)query * capacity + group].score = best;
            }
    }

    // Queue the bunches that hold a hit. `query` and `place` are those of the lane's first score.
    template <int N>
    __device__ __forceinline__ void sift(
        const float (&scores)[N][4], const float (&bars)[2], int query, int place) {
        float bests[2][N / 4];
        bool any = false;
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            float best = -2 * FAR;
#pragma unroll
            for (int i = 0; i < N / 4; ++i)
                best = fmaxf(best, bests[side][i] = best_of_bunch(scores, 4 * i, side));
            any |= best >= bars[side];
        }
        if (!__ballot_sync(ALL_LANES, any)) return;

#pragma unroll
        for (int side = 0; side < 2; ++side)
#pragma unroll
            for (int i = 0; i < N / 4; ++i) {
                const bool passes = bests[side][i] >= bars[side];
                const unsigned passing = __ballot_sync(ALL_LANES, passes);
                if (!passing) continue;
                if (length + __popc(passing) > 32) flush();
                const int turn = length + lanes_before(passing);
                length += __popc(passing);
                if (!passes) continue;
#pragma unroll
                for (int j = 0; j < BUNCH / 2; ++j) {
                    const float* const pair = scores[4 * i + j] + 2 * side;
                    queue.scores[j][turn] = {pair[0], pair[1]};
                }
                queue.queries[turn] = query + 8 * side;
                queue.places[turn] = place + 32 * i;
                queue.bars[turn] = bars[side];
            }
    }

    // Move the hits from the queue to the lists, a bunch to a lane.
    __device__ __forceinline__ void flush() {
        const int lane = threadIdx.x % 32;
        const auto score = [&](int i) { return (&queue.scores[i / 2][lane].x)[i % 2]; };
        __syncwarp();
        if (lane < length) {
            unsigned hits = 0;
#pragma unroll
            for (int i = 0; i < BUNCH; ++i) hits |= (unsigned)(score(i) >= queue.bars[lane]) << i;
            const long long query = queue.queries[lane];
            int slot = atomicAdd(counts + query, __popc(hits));
#pragma unroll 1
            for (; hits && slot < capacity; hits &= hits - 1, ++slot) {
                const int i = __ffs(hits) - 1, place = queue.places[lane] + i / 2 * 8 + i % 2;
                entries[query * capacity + slot] = {score(i), place};
            }
        }
        __syncwarp();
        length = 0;
    }
};

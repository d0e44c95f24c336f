// Raises each query's bar from the k-th best score on its list, and drops what falls below it.
// The bound, and the names used here, are in the docstring of fused.py.

constexpr double MARGIN = 1 + 0x1p-24;  // covers the rounding of this float64 arithmetic

struct Bound {
    double square, a, e;     // of the query: its squared length, its size and its error
    double g, rho, largest;  // of the table

    // The most that C and H^2 differ, for a row of size b.
    __device__ double slip(double b) const { return g * b * (b + 2 * a); }

    // No row with this score, or a better one, is farther away.
    __device__ double farthest(float score) const {
        const double C = fmax(square * MARGIN - 2.0 * score, 0.0);
        const double b = fmin(a + sqrt((C + 5 * g * a * a) / (1 - 3 * g)), largest) * MARGIN;
        return (sqrt(C + slip(b)) + e + rho * b) * MARGIN;
    }

    // No row within this radius has a lower score.
    __device__ float bar(double radius) const {
        const double b = fmin(a + (radius + e + rho * a) / (1 - rho), largest) * MARGIN;
        const double H = (radius + e + rho * b) * MARGIN;
        const double lowest = (square / MARGIN - H * H - slip(b)) / 2;
        return (float)fmax(lowest - fabs(lowest) * 0x1p-22 - 0x1p-100, -FAR / 2.0);
    }
};

// Turn a float's bits into a number that orders as the floats do, or back.
__device__ unsigned to_key(unsigned bits) { return bits >> 31 ? ~bits : bits | 1u << 31; }
__device__ unsigned from_key(unsigned key) { return key >> 31 ? key ^ 1u << 31 : ~key; }

// Return the k-th best score of the rows that were really scored, or -FAR if there are fewer.
// One warp finds it four bits at a time, from the top.
__device__ float kth_best(const Entry* list, int length, int k) {
    int* const tally = (int*)shared_memory();
    unsigned known = 0, mask = 0;
    for (int shift = 28; shift >= 0; shift -= 4) {
        if (threadIdx.x < 16) tally[threadIdx.x] = 0;
        __syncwarp();
#pragma unroll 4
        for (int i = threadIdx.x; i < length; i += 32) {
            const float score = list[i].score;
            const unsigned key = to_key(__float_as_uint(score));
            if (score < FAR / 2 && (key & mask) == known) atomicAdd(tally + (key >> shift & 15), 1);
        }
        __syncwarp();
        int digit = 15;
        for (; digit >= 0 && tally[digit] < k; --digit) k -= tally[digit];
        if (digit < 0) return -FAR;
        known |= (unsigned)digit << shift;
        mask |= 15u << shift;
        __syncwarp();
    }
    return __uint_as_float(from_key(known));
}

// A block is one warp, and has one query. The first call, which also empties the lists, passes
// the number of sampled scores as `n_sampled`; later ones pass -1.
extern "C" __global__ void tighten(
    const double* squares, const double* errors, const double* reaches, double scale, double pad,
    double phi, double g, double rho, double largest, int k, int n_sampled,
    float* bars, Entry* entries, int* counts, int capacity) {
    const int query = blockIdx.x, lane = threadIdx.x;
    const bool is_first = n_sampled >= 0;
    const int length = is_first ? n_sampled : counts[query];
    if (length > capacity) return;
    Entry* const list = entries + (long long)query * capacity;

    const double a = sqrt(squares[query]) + phi;
    if (errors[query] > a) {  // fp16 cannot hold this query
        if (lane == 0) counts[query] = capacity + 1;
        return;
    }
    const Bound bound{squares[query], a, errors[query] + a * 0x1p-30, g, rho, largest};
    const double radius = bound.farthest(kth_best(list, length, k)) + pad * scale;
    const float bar = bound.bar(fmin(radius, reaches[query] * scale));

    int n_kept = 0;
    for (int start = 0; start < length && !is_first; start += 32) {
        const Entry entry = start + lane < length ? list[start + lane] : Entry{-FAR, 0};
        __syncwarp();
        const unsigned kept = __ballot_sync(ALL_LANES, entry.score >= bar);
        if (entry.score >= bar) list[n_kept + __popc(kept & ((1u << lane) - 1))] = entry;
        n_kept += __popc(kept);
    }
    if (lane == 0) bars[query] = bar, counts[query] = n_kept;
}

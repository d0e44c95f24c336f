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
// One warp halves the range of keys until k are above its lower end.
__device__ float kth_best(const Entry* list, int length, int k) {
    const auto key_at = [&](int i) {
        const float score = list[i].score;
        return to_key(__float_as_uint(score < FAR / 2 ? score : -FAR));
    };
    // Count the keys from `floor` up, and find the nearest on either side of it.
    struct Cut { int n_above; unsigned least_above, most_below; };
    const auto cut_at = [&](unsigned floor) {
        Cut cut{0, ~0u, 0};
#pragma unroll 4
        for (int i = threadIdx.x % 32; i < length; i += 32) {
            const unsigned key = key_at(i);
            if (key >= floor) ++cut.n_above, cut.least_above = min(cut.least_above, key);
            else cut.most_below = max(cut.most_below, key);
        }
        return Cut{warp_count(cut.n_above), ~warp_max(~cut.least_above), warp_max(cut.most_below)};
    };

    if (length < k) return -FAR;
    unsigned low = cut_at(0).least_above, high = cut_at(~0u).most_below;
    while (low < high) {
        const Cut cut = cut_at(high - (high - low) / 2);
        if (cut.n_above >= k) low = cut.least_above;
        else high = cut.most_below;
        if (cut.n_above == k) break;
    }
    return __uint_as_float(from_key(low));
}

// One warp to a query. The first call, which also empties the lists, passes
// the number of sampled scores as `n_sampled`; later ones pass -1.
extern "C" __global__ void tighten(
    const double* squares, const double* errors, const double* reaches, double scale, double pad,
    double phi, double g, double rho, double largest, int k, int n_sampled,
    int n_queries, float* bars, Entry* entries, int* counts, int capacity) {
    const int query = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (query >= n_queries) return;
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
        if (entry.score >= bar) list[n_kept + lanes_before(kept)] = entry;
        n_kept += __popc(kept);
    }
    if (lane == 0) bars[query] = bar, counts[query] = n_kept;
}

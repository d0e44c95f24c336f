// Measures the rows on each list and puts the nearest in order, with the shared path's bits.
// In both kernels the grid is (queries, blocks that share a query's list).

// One warp to a pair. `order` holds feature numbers, or -1 for none, as [n_groups][4][lane]: a
// lane adds up its own as a balanced tree, and then the warp does, which together is `fold`.
// A distance is the square root of that total if `factor` is 0, and else the total times `factor`.
extern "C" __global__ void measure(
    const void* queries, int query_itemsize, const double* query_lengths,
    const void* rows, int row_itemsize, const double* row_lengths, int n_features,
    const int* order, int n_groups, int is_unit, int is_product, double factor,
    long long step, long long n_rows,
    Entry* entries, const int* counts, int capacity, long long* keys) {
    const long long query = blockIdx.x;
    const int lane = threadIdx.x % 32, length = counts[query] <= capacity ? counts[query] : 0;
    // For each level, this lane's sum of 2^level groups that has no partner yet.
    double* const waiting = (double*)shared_memory() + threadIdx.x;
    for (int i = blockIdx.y * WARPS + threadIdx.x / 32; i < length; i += gridDim.y * WARPS) {
        Entry& entry = entries[query * capacity + i];
        const long long row = entry.place * step % n_rows;
        const double query_length = is_unit ? query_lengths[query] : 1.0;
        const double row_length = is_unit ? row_lengths[row] : 1.0;
        double total = 0.0;
        for (int group = 0; group < n_groups; ++group) {
            int features[4], offsets[4];
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                features[j] = order[(4 * group + j) * 32 + lane];
                offsets[j] = max(features[j], 0);
            }
            double a[4], b[4], terms[4];
            read_values(b, rows, row_itemsize, row * n_features, offsets);
            read_values(a, queries, query_itemsize, query * n_features, offsets);
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                if (is_unit) {
                    a[j] /= query_length > 0 ? query_length : 1.0;
                    b[j] /= row_length > 0 ? row_length : 1.0;
                }
                const double term = is_product ? a[j] * b[j] : (a[j] - b[j]) * (a[j] - b[j]);
                terms[j] = features[j] < 0 ? 0.0 : term;
            }
            total = (terms[0] + terms[1]) + (terms[2] + terms[3]);
            int level = 0;
            for (; group >> level & 1; ++level) total += waiting[level * THREADS];
            waiting[level * THREADS] = total;
        }
        total = warp_sum(total);

        double distance = factor == 0 ? sqrt(total) : total * factor;
        if (distance == 0) distance = 0.0;  // never -0
        if ((query_length == 0) != (row_length == 0)) distance = 1.0;
        __syncwarp();
        if (lane == 0) {
            entry.place = (int)row;
            keys[query * capacity + i] = sortable(__double_as_longlong(distance));
        }
    }
}

// One thread to a measured row, whose rank is the number of others that come before it.
extern "C" __global__ void pick(
    const Entry* entries, const int* counts, int capacity, const long long* keys, int k,
    double* distances, long long* indices) {
    const long long query = blockIdx.x;
    const int length = counts[query] <= capacity ? counts[query] : 0;
    entries += query * capacity, keys += query * capacity;
    distances += query * k, indices += query * k;
    for (int i = blockIdx.y * THREADS + threadIdx.x; i < max(length, k); i += gridDim.y * THREADS) {
        if (i >= length) {
            distances[i] = __longlong_as_double(0xfffLL << 51), indices[i] = 0;  // NaN: nothing here
            continue;
        }
        const long long key = keys[i];
        const int row = entries[i].place;
        int rank = 0;
        for (int j = 0; j < length && rank < k; ++j)
            rank += keys[j] < key || (keys[j] == key && entries[j].place < row);
        if (rank < k) distances[rank] = __longlong_as_double(sortable(key)), indices[rank] = row;
    }
}

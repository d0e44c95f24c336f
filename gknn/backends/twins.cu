// The kernels of twins.py. Each thread takes one item of `n`, and every array is C-ordered.

using Whole = long long;
using Bits = unsigned long long;

__device__ Whole my_item() { return (Whole)blockIdx.x * blockDim.x + threadIdx.x; }

// `terms` is (width, n). The totals end up in its first row.
extern "C" __global__ void fold(Whole n, double* terms, Whole width, Whole peak) {
    if (my_item() >= n) return;
    terms += my_item();
    for (; width > 1; width -= width / 2)
        for (Whole i = 0; i < width / 2; ++i) {
            const double a = terms[i * n], b = terms[(width - width / 2 + i) * n];
            terms[i * n] = peak ? (a > b ? a : b) : a + b;
        }
}

// An item is one value of `result`, which is (rows, width) as `rows` is.
extern "C" __global__ void mix(
    Whole n, const double* rows, const double* factors, Whole width, double* result) {
    const Whole item = my_item(), i = item % width;
    if (item >= n) return;
    double total = 0.0;
    for (Whole j = i; j < width; ++j) total += factors[i * width + j] * rows[item - i + j];
    result[item] = total;
}

// Floats' sizes are in the order of their bits, with NaN last. `extent` gets those of the largest
// up to `most`, and the complement of those of the smallest above zero.
extern "C" __global__ void find_extent(
    Whole n, const void* values, Whole n_values, Whole itemsize, Whole most, Bits* extent) {
    Bits largest = 0, smallest = ~0ull;
    for (Whole i = my_item(); my_item() < n && i < n_values; i += n) {
        const Bits size = itemsize == 8   ? ((const Bits*)values)[i] << 1 >> 1
                          : itemsize == 4 ? ((const unsigned*)values)[i] << 1 >> 1
                                          : ((const unsigned short*)values)[i] & 0x7fff;
        if (size && size <= most) largest = max(largest, size), smallest = min(smallest, size);
    }
    if (largest > extent[0]) atomicMax(extent, largest);
    if (~smallest > extent[1]) atomicMax(extent + 1, ~smallest);
}

// `slots` and `weights` are (n, k), and `totals` is (n, width).
extern "C" __global__ void tally(
    Whole n, const Whole* slots, const double* weights, Whole k, Whole width, double* totals) {
    const Whole query = my_item();
    if (query >= n) return;
    for (Whole i = query * k; i < (query + 1) * k; ++i)
        totals[query * width + slots[i]] += weights ? weights[i] : 1.0;
}

// Each query has a hash table of `width` places, so that many classes take no more memory than
// few. A place's key is its label plus one.
extern "C" __global__ void elect(
    Whole n, const Whole* labels, const double* weights, Whole k, Whole width, Whole by_nearest,
    Whole* keys, double* totals, Whole* winners, bool* tied, double* best_totals) {
    const Whole query = my_item();
    if (query >= n) return;
    labels += query * k, keys += query * width, totals += query * width;
    const auto weight = [&](Whole i) { return weights ? weights[query * k + i] : 1.0; };
    const auto total = [&](Whole label) -> double& {
        Whole place = label % width;
        while (keys[place] && keys[place] != label + 1) place = (place + 1) % width;
        keys[place] = label + 1;
        return totals[place];
    };

    double best = 0.0;
    for (Whole i = 0; i < k; ++i) best = fmax(best, total(labels[i]) += weight(i));
    Whole winner = -1;
    bool is_tied = false;
    for (Whole i = 0; i < k; ++i) {
        if (weight(i) == 0 || total(labels[i]) != best) continue;
        is_tied |= winner >= 0 && labels[i] != winner;
        if (winner < 0 || (!by_nearest && labels[i] < winner)) winner = labels[i];
    }
    winners[query] = max(winner, 0ll), tied[query] = is_tied, best_totals[query] = best;
}

// Centres, scales and rounds vectors into a table, and measures what the rounding did.

// Where a coordinate of the vector at `place` lies in a table, counted in halves.
__device__ long long half_index(long long place, int coordinate, int n_chunks) {
    const long long slice = place / TILE * n_chunks * (CHUNK / 16) + coordinate / 16;
    const int square = place % TILE / 8 * 2 + coordinate % 16 / 8;
    return slice * TILE * 16 + square * 64 + place % 8 * 8 + coordinate % 8;
}

// One warp to a vector. Vector i goes to the place (first + i) * step % n_places. One that fp16
// cannot hold is left as zeros, with an infinite error.
extern "C" __global__ void encode(
    const void* values, int itemsize, int n_vectors, int width, const double* centre, double scale,
    long long first, long long step, long long n_places, int n_chunks,
    unsigned short* table, double* squares, double* errors) {
    const long long vector = (long long)blockIdx.x * WARPS + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (vector >= n_vectors) return;
    const long long place = (first + vector) * step % n_places;
    const auto scaled = [&](int i) {
        double value[1];
        read_values(value, values, itemsize, vector * width, {i});
        return (value[0] - centre[i]) * scale;
    };

    bool too_large = false;
    for (int i = lane; i < width; i += 32) too_large |= !(fabs(scaled(i)) <= 65504.0);
    too_large = __ballot_sync(ALL_LANES, too_large);

    double square = 0.0, error = 0.0;
    for (int i = lane; i < width && !too_large; i += 32) {
        const double exact = scaled(i);
        // No fp16 subnormals: what tensor cores do with them is not specified.
        const unsigned short bits = fabs(exact) < 0x1p-14 ? 0 : round_to_half((float)exact);
        const double rounded = widen_half(bits);
        table[half_index(place, i, n_chunks)] = bits;
        square += rounded * rounded;
        error += (exact - rounded) * (exact - rounded);
    }
    square = warp_sum(square);
    error = warp_sum(error);
    if (lane == 0) {
        squares[place] = square;
        errors[place] = too_large ? infinity() : sqrt(error);
    }
}

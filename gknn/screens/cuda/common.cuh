// What the kernels share. TILE, CHUNK, STAGES, QUEUE, THREADS and FAR come from kernels.py.
//
// A table holds fp16 vectors in slabs of TILE vectors by CHUNK coordinates, tile after tile.
// Within a slab they lie as `mma` wants them in registers: [16 coordinates][16 vectors][lane],
// 16 bytes to a lane. So every copy is linear, and no read of shared memory has a bank conflict.

constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int WARPS = THREADS / 32;
constexpr int SLAB = TILE * CHUNK / 8;  // in uint4

// A row on a query's list. Each query has room for `capacity` of them, and a count; a count above
// the capacity means that the query is handed on.
struct alignas(8) Entry {
    float score;
    int place;  // in the table, which holds row `place * step % n_rows` there
};

// Read from an array of uint8, float16, float32 or float64, which differ in `itemsize`.
__device__ __forceinline__ double value_at(const void* values, int itemsize, long long i) {
    if (itemsize == 4) return widen_float(((const float*)values)[i]);
    if (itemsize == 8) return ((const double*)values)[i];
    if (itemsize == 2) return widen_half(((const unsigned short*)values)[i]);
    return ((const unsigned char*)values)[i];
}

// Add over a warp by folding it in halves. Every lane gets the same sum.
__device__ __forceinline__ double warp_sum(double value) {
    for (int half = 16; half; half /= 2) value += __shfl_xor_sync(ALL_LANES, value, half);
    return value;
}

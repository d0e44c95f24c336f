// What the kernels share. Sizes in capitals that are not defined here come from kernels.py.
//
// A table holds fp16 vectors in slabs of TILE vectors by CHUNK coordinates, tile after tile. A slab
// is made of squares of 8 vectors by 8 coordinates, which is what the tensor cores read:
// [16 coordinates][8 vectors][8 coordinates][vector][coordinate]. So every copy is linear, and no
// read of shared memory has a bank conflict.

constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int WARPS = THREADS / 32;
constexpr int SLAB = TILE * CHUNK / 8;  // in uint4

// A row on a query's list. Each query has room for `capacity` of them, and a count; a count above
// the capacity means that the query is handed on.
struct alignas(8) Entry {
    float score;
    int place;  // in the table, which holds row `place * step % n_rows` there
};

__device__ __forceinline__ double widen(unsigned char value) { return value; }
__device__ __forceinline__ double widen(unsigned short bits) { return widen_half(bits); }
__device__ __forceinline__ double widen(float value) { return widen_float(value); }
__device__ __forceinline__ double widen(double value) { return value; }

// There is no branch between these reads, so that they are in flight together.
template <class Stored, int N>
__device__ __forceinline__ void read_as(
    double (&into)[N], const void* values, long long start, const int (&offsets)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) into[i] = widen(((const Stored*)values)[start + offsets[i]]);
}

// Read from an array of uint8, float16, float32 or float64, which differ in `itemsize`.
template <int N>
__device__ __forceinline__ void read_values(
    double (&into)[N], const void* values, int itemsize, long long start, const int (&offsets)[N]) {
    if (itemsize == 4) read_as<float>(into, values, start, offsets);
    else if (itemsize == 8) read_as<double>(into, values, start, offsets);
    else if (itemsize == 2) read_as<unsigned short>(into, values, start, offsets);
    else read_as<unsigned char>(into, values, start, offsets);
}

// Add over a warp as a balanced tree of neighbours. Every lane gets the same sum.
__device__ __forceinline__ double warp_sum(double value) {
    for (int gap = 1; gap < 32; gap *= 2) value += __shfl_xor_sync(ALL_LANES, value, gap);
    return value;
}

// Count the lanes below this one among those of a ballot.
__device__ __forceinline__ int lanes_before(unsigned ballot) {
    return __popc(ballot & ((1u << threadIdx.x % 32) - 1));
}

__device__ __forceinline__ int next_in_ring(int slot, int size) {
    return slot + 1 == size ? 0 : slot + 1;
}

// Turn a double's bits into an integer that orders as the doubles do, or back.
__device__ __forceinline__ long long sortable(long long bits) {
    return bits < 0 ? bits ^ 0x7fffffffffffffffLL : bits;
}

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ffLL << 52); }

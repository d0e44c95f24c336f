// The PTX instructions that the kernels use on any card.

__device__ __forceinline__ void* shared_memory() {
    extern __shared__ uint4 dynamic_memory[];
    return dynamic_memory;
}

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

// Exact for subnormals too, which a plain cast flushes under CuPy's -ftz=true.
__device__ __forceinline__ double widen_float(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

__device__ __forceinline__ float widen_half(unsigned short bits) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
}

__device__ __forceinline__ unsigned short round_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

// The sum, and the largest, of one number from each lane of a warp.
__device__ __forceinline__ int warp_count(int count) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(~0u, count);
#else
    for (int half = 16; half; half /= 2) count += __shfl_xor_sync(~0u, count, half);
    return count;
#endif
}

__device__ __forceinline__ unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(~0u, value);
#else
    for (int half = 16; half; half /= 2) value = max(value, __shfl_xor_sync(~0u, value, half));
    return value;
#endif
}

// Load four squares of 8 x 8 halves, across a warp. Each lane points at one of their 32 lines.
__device__ __forceinline__ uint4 load_squares(const uint4* line) {
    uint4 words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(shared_address(line)) : "memory");
    return words;
}

// c (16 x 8) += a (16 x 16) b (16 x 8), across a warp.
__device__ __forceinline__ void mma(float (&c)[4], uint4 a, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#else
    for (int half = 0; half < 2; ++half)
        asm volatile(
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(half ? a.z : a.x), "r"(half ? a.w : a.y), "r"(half ? b1 : b0));
#endif
}

// Start a copy from global to shared memory. Before sm_80 it is over on return.
__device__ __forceinline__ void start_copy(uint4* to, const uint4* from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)) : "memory");
#else
    *to = *from;
#endif
}

// Make a group of the copies that this thread has started since its last group.
__device__ __forceinline__ void group_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Wait for all of this thread's groups but the latest PENDING.
template <int PENDING>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
#endif
}

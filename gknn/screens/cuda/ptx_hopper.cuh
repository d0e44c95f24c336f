// The PTX instructions that only compute capability 9.0 has.

// A barrier in shared memory. A phase ends once so many arrivals, and all the bytes that they
// announced, have come; then the next begins.
struct Barrier {
    unsigned long long state;

    __device__ __forceinline__ void set_up(int n_arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
                     :: "r"(shared_address(this)), "r"(n_arrivals) : "memory");
    }

    __device__ __forceinline__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                     :: "r"(shared_address(this)) : "memory");
    }

    __device__ __forceinline__ void arrive_announcing(int n_bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(shared_address(this)), "r"(n_bytes) : "memory");
    }

    // Wait for the end of the phase of this parity. The one before the first counts as odd.
    __device__ __forceinline__ void await(int parity) {
        asm volatile("{ .reg .pred over; AGAIN: "
                     "mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra AGAIN; }"
                     :: "r"(shared_address(this)), "r"(parity) : "memory");
    }

    // Start a copy from global to shared memory, whose bytes count toward this barrier.
    __device__ __forceinline__ void start_copy(void* to, const void* from, int n_bytes) {
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
            :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(n_bytes),
               "r"(shared_address(this)) : "memory");
    }
};

// Vectors in shared memory, as `wgmma` is told of them: where they start, and that squares are 128
// bytes apart along the coordinates and 256 along the vectors. Adding 1 moves on by a uint4.
using Operand = unsigned long long;

__device__ __forceinline__ Operand operand_at(const uint4* start) {
    return (shared_address(start) >> 4 & 0x3fff) | 8 << 16 | 16ULL << 32;
}

#define FRAGMENT(j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define FRAGMENTS(j) FRAGMENT(j), FRAGMENT(j + 1), FRAGMENT(j + 2), FRAGMENT(j + 3)

// Start c (64 x 128) += a (64 x 16) b (16 x 128), across four warps, each with 16 of c's rows.
__device__ __forceinline__ void start_product(float (&c)[16][4], Operand a, Operand b) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
        "%64, %65, 1, 1, 1, 0, 0;"
        : FRAGMENTS(0), FRAGMENTS(4), FRAGMENTS(8), FRAGMENTS(12) : "l"(a), "l"(b));
}

// Products are started in groups, between these two.
__device__ __forceinline__ void open_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void close_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Wait for all of this warp's groups but the latest PENDING.
template <int PENDING>
__device__ __forceinline__ void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// Keep the compiler from moving a read or a write of `c` past this point.
__device__ __forceinline__ void pin(float (&c)[16][4]) {
    asm volatile("" : FRAGMENTS(0), FRAGMENTS(4), FRAGMENTS(8), FRAGMENTS(12) :: "memory");
}

// Runs CUDA kernels on the CPU, one fibre to a lane, in place of the PTX files and the CUDA built-ins.
//
// It is as unkind as the hardware may be: each warp runs as far ahead of the others as barriers
// let it, shared memory starts as garbage, an asynchronous copy spoils its target at once and lands
// only when awaited, and sums are truncated as on the least accurate tensor cores measured.
#define GKNN_EMULATED

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define UNCHECKED __attribute__((no_sanitize("address", "undefined"), noipa))

using std::max, std::min;

struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) double2 { double x, y; };
struct dim3 { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;

inline void require(bool holds, const char* what) {
    if (!holds) fprintf(stderr, "%s\n", what), exit(1);
}

template <class To, class From>
To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From));
    return __builtin_bit_cast(To, from);
}

// Fibres and barriers.

enum State { RUNNING, AT_WARP_BARRIER, AT_BLOCK_BARRIER, POLLING, DONE };
struct Copy { uint4* to; const uint4* from; int group; };
struct Lane {
    void* context[5];
    bool exists;
    State state;
    void (*collective)(Lane*);  // what the warp does once all its lanes have arrived
    unsigned long long in, out;
    float* c;
    unsigned a[4], b[2];
    uint4 line;
    std::vector<Copy> copies;
    int n_groups;
} lanes[1024];
void* scheduler[5];
std::function<void()> kernel_body;
void* block_memory;
int fraction_bits = 24;  // that the tensor cores keep when they align their terms

UNCHECKED void jump(void** to) { __builtin_longjmp(to, 1); }
UNCHECKED void swap(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

inline Lane& me() { return lanes[threadIdx.x]; }
inline void pause_as(State state) { me().state = state, swap(me().context, scheduler); }
void live() {
    for (;;) kernel_body(), pause_as(DONE);
}

UNCHECKED void resume(unsigned thread) {
    threadIdx.x = thread;
    if (lanes[thread].exists) return swap(scheduler, lanes[thread].context);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(1 << 16), 0, 1 << 16};
    makecontext(&start, live, 0);
    lanes[thread].exists = true;
    if (!__builtin_setjmp(scheduler)) setcontext(&start);
}

long long n_events;  // that a polling lane may be waiting for
std::function<bool()> unblock = [] { return false; };  // the last resort, when no warp can go on

// Run a warp until it ends, or waits for the block or for some other warp.
State run_warp(unsigned first, bool backward) {
    Lane* const warp = lanes + first;
    for (;;) {
        for (unsigned i = 0; i < 32; ++i) {
            const unsigned lane = backward ? 31 - i : i;
            if (warp[lane].state == RUNNING || warp[lane].state == POLLING) resume(first + lane);
        }
        for (int i = 0; i < 32; ++i)
            if (warp[i].state == POLLING) return POLLING;
        for (int i = 1; i < 32; ++i)
            require(warp[i].state == warp->state && warp[i].collective == warp->collective,
                    "the lanes of a warp did not all reach the same instruction");
        if (warp->state != AT_WARP_BARRIER) return warp->state;
        warp->collective(warp);
        for (int i = 0; i < 32; ++i) warp[i].state = RUNNING;
    }
}

void run_block(unsigned n_threads, size_t shared_bytes) {
    static bool backward;
    backward = !backward;
    block_memory = memset(malloc(shared_bytes), 0x7b, shared_bytes);
    for (unsigned n_in[DONE + 1] = {}; n_in[DONE] < n_threads;) {
        if (!n_in[POLLING])
            for (unsigned i = 0; i < n_threads; ++i) lanes[i].state = RUNNING;
        const long long n_events_before = n_events;
        memset(n_in, 0, sizeof n_in);
        for (unsigned i = 0; i < n_threads; i += 32)
            n_in[run_warp(backward ? n_threads - 32 - i : i, backward)] += 32;
        if (n_in[POLLING]) require(n_events > n_events_before || unblock(), "a deadlock");
        else require(n_in[DONE] % n_threads == 0, "some warps ended while others waited");
    }
    require(!unblock(), "a block ended with copies in flight");
    for (unsigned i = 0; i < n_threads; ++i)
        require(lanes[i].copies.empty(), "a block ended with copies in flight");
    free(block_memory);
}

inline unsigned long long together(void (*collective)(Lane*), unsigned long long in = 0) {
    me().collective = collective, me().in = in;
    pause_as(AT_WARP_BARRIER);
    return me().out;
}

// CUDA's built-ins.

inline void __syncthreads() { pause_as(AT_BLOCK_BARRIER); }
inline void __syncwarp() { together([](Lane*) {}); }

inline unsigned __ballot_sync(unsigned, bool vote) {
    return together([](Lane* warp) {
        unsigned votes = 0;
        for (int i = 0; i < 32; ++i) votes |= warp[i].in << i;
        for (int i = 0; i < 32; ++i) warp[i].out = votes;
    }, vote);
}

inline double __shfl_xor_sync(unsigned, double value, int mask) {
    me().b[0] = mask;
    return bits_as<double>(together([](Lane* warp) {
        for (int i = 0; i < 32; ++i) warp[i].out = warp[i ^ warp[i].b[0]].in;
    }, bits_as<unsigned long long>(value)));
}

inline unsigned __shfl_sync(unsigned, unsigned value, int lane) {
    me().b[0] = lane;
    return together([](Lane* warp) {
        for (int i = 0; i < 32; ++i) warp[i].out = warp[warp[i].b[0]].in;
    }, value);
}

inline int atomicAdd(int* to, int value) { return (*to += value) - value; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __float_as_uint(float value) { return bits_as<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return bits_as<float>(bits); }
inline long long __double_as_longlong(double value) { return bits_as<long long>(value); }
inline double __longlong_as_double(long long bits) { return bits_as<double>(bits); }

// What ptx.cuh offers.

inline void* shared_memory() { return block_memory; }
inline double widen_float(float value) { return value; }
inline float widen_half(unsigned short bits) { return bits ? bits_as<_Float16>(bits) : 0; }
inline unsigned short round_to_half(float x) { return bits_as<unsigned short>((_Float16)x); }

inline int warp_count(int count) {
    return together([](Lane* warp) {
        int sum = 0;
        for (int i = 0; i < 32; ++i) sum += warp[i].in;
        for (int i = 0; i < 32; ++i) warp[i].out = sum;
    }, count);
}

inline unsigned warp_max(unsigned value) {
    return together([](Lane* warp) {
        unsigned long long most = 0;
        for (int i = 0; i < 32; ++i) most = max(most, warp[i].in);
        for (int i = 0; i < 32; ++i) warp[i].out = most;
    }, value);
}

// Word j of lane i is word i % 4 of the line that lane 8 j + i / 4 points at.
inline uint4 load_squares(const uint4* line) {
    me().line = *line;
    together([](Lane* warp) {
        for (int i = 0; i < 32; ++i)
            for (int j = 0; j < 4; ++j) warp[i].a[j] = (&warp[8 * j + i / 4].line.x)[i % 4];
    });
    return {me().a[0], me().a[1], me().a[2], me().a[3]};
}

inline void start_copy(uint4* to, const uint4* from) {
    *to = {0x7b7b7b7b, 0x7b7b7b7b, 0x7b7b7b7b, 0x7b7b7b7b};
    me().copies.push_back({to, from, me().n_groups});
}
inline void group_copies() { ++me().n_groups; }

template <int PENDING>
void await_copies() {
    std::vector<Copy>& copies = me().copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group < me().n_groups - PENDING; ++copy)
        *copy->to = *copy->from;
    copies.erase(copies.begin(), copy);
}

// Eight exact products and the sum so far are aligned to the largest, truncated and added.
UNCHECKED float add_eight(float sum, const float* a, const float* b) {
    float largest = 0;
    for (int i = 0; i < 8; ++i) largest = max(largest, fabsf(a[i] * b[i]));
    if (largest == 0) return sum;
    const long long exponent = bits_as<long long>((double)max(largest, fabsf(sum))) >> 52;
    const double unit = bits_as<double>((exponent - fraction_bits) << 52), per_unit = 1 / unit;
    long long units = sum * per_unit;
    for (int i = 0; i < 8; ++i) units += (long long)(a[i] * b[i] * per_unit);
    return bits_as<double>(bits_as<long long>(units * unit) & -(1LL << 29));
}

const std::vector<float> halves = [] {
    std::vector<float> all(1 << 16);
    for (int bits = 0; bits < 1 << 16; ++bits) all[bits] = widen_half(bits);
    return all;
}();

// The fragment layouts of mma.m16n8k16, from the PTX manual.
UNCHECKED void multiply_fragments(Lane* warp) {
    const float* const value = halves.data();
    unsigned any = 0;
    for (int i = 0; i < 32; ++i) any |= warp[i].a[0] | warp[i].a[1] | warp[i].a[2] | warp[i].a[3];
    if (!any) return;  // padding
    float A[16][16], B[8][16];
    for (int lane = 0; lane < 32; ++lane)
        for (int half = 0; half < 2; ++half) {
            const int g = lane / 4, k = lane % 4 * 2 + half;
            for (int i = 0; i < 4; ++i)
                A[g + i % 2 * 8][k + i / 2 * 8] = value[warp[lane].a[i] >> 16 * half & 0xffff];
            for (int i = 0; i < 2; ++i)
                B[g][k + i * 8] = value[warp[lane].b[i] >> 16 * half & 0xffff];
        }
    for (int lane = 0; lane < 32; ++lane)
        for (int i = 0; i < 4; ++i) {
            const float *a = A[lane / 4 + i / 2 * 8], *b = B[lane % 4 * 2 + i % 2];
            warp[lane].c[i] = add_eight(add_eight(warp[lane].c[i], a, b), a + 8, b + 8);
        }
}

UNCHECKED void mma(float (&c)[4], uint4 a, unsigned b0, unsigned b1) {
    Lane& lane = lanes[threadIdx.x];
    lane.c = c, lane.b[0] = b0, lane.b[1] = b1;
    lane.a[0] = a.x, lane.a[1] = a.y, lane.a[2] = a.z, lane.a[3] = a.w;
    lane.collective = multiply_fragments, lane.state = AT_WARP_BARRIER;
    swap(lane.context, scheduler);
}

// Launches arrive on standard input: a header, then each argument's length and bytes. Every array
// gets an allocation of its own, so that the sanitizer sees a step outside it. Those that the
// kernel may have changed go back on standard output.

struct Header { int kernel; dim3 grid; unsigned n_threads, shared_bytes; int fraction_bits; };
struct Argument { char* bytes; size_t size; };

template <class T>
T receive(std::vector<Argument>& arguments) {
    size_t size;
    require(fread(&size, sizeof size, 1, stdin) == 1, "too few arguments");
    char* const bytes = (char*)malloc(size);
    require(fread(bytes, 1, size, stdin) == size, "a short argument");
    const bool is_output = std::is_pointer_v<T> && !std::is_const_v<std::remove_pointer_t<T>>;
    arguments.push_back({bytes, is_output ? size : 0});
    if constexpr (std::is_pointer_v<T>) return (T)bytes;
    require(size == sizeof(T), "a scalar of the wrong size");
    return *(T*)bytes;
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), const Header& header) {
    std::vector<Argument> arguments;
    const std::tuple<Parameters...> values{receive<Parameters>(arguments)...};
    kernel_body = [&] { std::apply(kernel, values); };
    gridDim = header.grid, blockDim = {header.n_threads, 1, 1};
    fraction_bits = header.fraction_bits;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = gridDim.y; blockIdx.y--;)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
                run_block(header.n_threads, header.shared_bytes);
    for (const Argument& argument : arguments) {
        fwrite(&argument.size, sizeof argument.size, 1, stdout);
        fwrite(argument.bytes, 1, argument.size, stdout);
        free(argument.bytes);
    }
    fflush(stdout);
}

template <class... Kernels>
void serve(Kernels... kernels) {
    for (Header header; fread(&header, sizeof header, 1, stdin) == 1;) {
        int number = 0;
        ((number++ == header.kernel ? launch(kernels, header) : void()), ...);
    }
}

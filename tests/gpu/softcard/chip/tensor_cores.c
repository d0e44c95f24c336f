// `mma` and `wgmma` on halves, with sums truncated as on the least accurate tensor cores measured.

#include <immintrin.h>
#include <string.h>

#include "chip.h"

enum { EXPONENT = 0x7f800000 };

// One warp's product: c (16 x 8) += a (16 x depth) b (depth x 8).
typedef struct {
    f32 a[16][16], b[16][8], c[16][8];
} Tile;

static s32 max(s32 a, s32 b) { return a > b ? a : b; }

// Eight exact products and the sum so far are aligned to the largest, truncated and added. The
// result is truncated too. This has no branches, so that the compiler takes all columns at once.
static void add_eight(f32 *restrict sums, const f32 *restrict a, const f32 (*restrict b)[8]) {
    const u32 inverse_exponent = (254u + launch.fraction_bits) << 23;
#pragma GCC unroll 1
    for (int column = 0; column < 8; ++column) {
        const f32 sum = sums[column];
        f32 plain_sum = sum;
        s32 of_products = 0;
        for (int k = 0; k < 8; ++k) {
            plain_sum += a[k] * b[k][column];
            of_products = max(of_products, bits_of_f32(a[k] * b[k][column]) & EXPONENT);
        }
        const s32 of_all = max(of_products, bits_of_f32(sum) & EXPONENT);
        const f32 per_unit = as_f32(inverse_exponent - of_all);
        s32 units = sum * per_unit;
        for (int k = 0; k < 8; ++k) units += (s32)(a[k] * b[k][column] * per_unit);
        const f32 nearest = units;
        const int was_rounded_away = __builtin_abs((s32)nearest) > __builtin_abs(units);
        const f32 truncated = as_f32(bits_of_f32(nearest) - was_rounded_away) / per_unit;
        sums[column] = (of_products == 0) | (of_all == EXPONENT) ? plain_sum : truncated;
    }
}

static int is_zero(const f32 values[8]) {
    u32 any = 0;
    for (int i = 0; i < 8; ++i) any |= bits_of_f32(values[i]);
    return !any;
}

static void multiply(Tile *tile, int depth) {
    for (int row = 0; row < 16; ++row)
        for (int k = 0; k < depth; k += 8)
            if (!is_zero(tile->a[row] + k))  // most of a small search is padding
                add_eight(tile->c[row], tile->a[row] + k, tile->b + k);
}

// Where value `v` of a thread lies, as CUTLASS's `mma_traits_sm80.hpp` has it: each is an index
// into a matrix that is stored by columns. A's and C's matrices have 16 rows, and B's is transposed.
static int place_in_a(int t, int v) {
    return t % 4 * 32 + t / 4 + v % 2 * 16 + v / 2 % 2 * 8 + v / 4 * 128;
}
static int place_in_b(int t, int v) { return t % 4 * 16 + t / 4 + v % 2 * 8 + v / 2 * 64; }
static int place_in_c(int t, int v) { return t % 4 * 32 + t / 4 + v % 2 * 16 + v / 2 * 8; }

static f32 *in_c(Tile *tile, u32 place) { return &tile->c[place % 16][place / 16]; }
static f32 half_of(const u32 *words, int v) { return _cvtsh_ss(words[v / 2] >> v % 2 * 16); }

static void require_all(void *data[32]) {
    for (int t = 0; t < 32; ++t)
        if (!data[t]) fault("a lane is missing from a product on the tensor cores");
}

INLINE void multiply_in_registers(void *data[32], int depth) {
    require_all(data);
    Tile tile;
    for (int t = 0; t < 32; ++t) {
        const Fragments *const own = data[t];
        for (int v = 0; v < depth / 2; ++v) {
            const u32 place = place_in_a(t, v);
            tile.a[place % 16][place / 16] = half_of(own->a, v);
        }
        for (int v = 0; v < depth / 4; ++v) {
            const u32 place = place_in_b(t, v);
            tile.b[place / 8][place % 8] = half_of(own->b, v);
        }
        for (int v = 0; v < 4; ++v) *in_c(&tile, place_in_c(t, v)) = as_f32(own->c[v]);
    }
    multiply(&tile, depth);
    for (int t = 0; t < 32; ++t)
        for (int v = 0; v < 4; ++v)
            ((Fragments *)data[t])->c[v] = bits_of_f32(*in_c(&tile, place_in_c(t, v)));
}

static void m16n8k8(void *data[32]) { multiply_in_registers(data, 8); }
static void m16n8k16(void *data[32]) { multiply_in_registers(data, 16); }

void multiply_fragments(int depth, Fragments *fragments) {
    meet_warp(~0u, depth == 8 ? m16n8k8 : m16n8k16, fragments);
}

// `wgmma.m64n128k16`. It reads its operands, and adds to its registers, only when it is awaited.

enum { MOST_PRODUCTS = 16 };

typedef struct {
    u64 *sums[64], a, b;
    u32 group;
} Product;

typedef struct {
    u32 n_started, n_done, n_groups;
    Product ring[MOST_PRODUCTS];
} Queue;

static Queue queues[MOST_THREADS];
static int n_in_flight;

// Read the 16 coordinates of one vector of the matrix that `descriptor` describes.
static void read_vector(u64 descriptor, int vector, f32 *into, int stride) {
    if (descriptor >> 62) fault("swizzled operands are not supported");
    const u32 start = (descriptor & 0x3fff) * 16;
    const u32 between_coordinates = (descriptor >> 16 & 0x3fff) * 16;
    const u32 between_vectors = (descriptor >> 32 & 0x3fff) * 16;
    for (int square = 0; square < 2; ++square) {
        const u32 corner = start + vector / 8 * between_vectors + square * between_coordinates;
        const u32 *const line = check_shared(corner + vector % 8 * 16, 16);
        for (int k = 0; k < 8; ++k) into[(square * 8 + k) * stride] = half_of(line, k);
    }
}

// Each warp of the four has 16 of the rows, as 16 tiles side by side.
static void multiply_in_shared_memory(void *data[32]) {
    require_all(data);
    const Product *const first = data[0];
    Tile tile;
    for (int row = 0; row < 16; ++row)
        read_vector(first->a, lane->number / 32 % 4 * 16 + row, tile.a[row], 1);
    for (int j = 0; j < 16; ++j) {
        for (int column = 0; column < 8; ++column)
            read_vector(first->b, j * 8 + column, &tile.b[0][column], 8);
        for (int t = 0; t < 32; ++t)
            for (int v = 0; v < 4; ++v)
                *in_c(&tile, place_in_c(t, v)) = as_f32(*((Product *)data[t])->sums[4 * j + v]);
        multiply(&tile, 16);
        for (int t = 0; t < 32; ++t)
            for (int v = 0; v < 4; ++v)
                *((Product *)data[t])->sums[4 * j + v] = bits_of_f32(*in_c(&tile, place_in_c(t, v)));
    }
}

void start_product(u64 *sums[64], u64 a, u64 b) {
    Queue *const queue = queues + lane->number;
    if (queue->n_started - queue->n_done == MOST_PRODUCTS) fault("too many products in flight");
    Product *const product = queue->ring + queue->n_started++ % MOST_PRODUCTS;
    *product = (Product){.a = a, .b = b, .group = queue->n_groups};
    memcpy(product->sums, sums, sizeof product->sums);
    ++n_in_flight;
}

void commit_products(void) { ++queues[lane->number].n_groups; }

// Finish all of this warp's groups but the latest `n_pending`.
void await_products(int n_pending) {
    Queue *const queue = queues + lane->number;
    for (; queue->n_done != queue->n_started; ++queue->n_done, --n_in_flight) {
        Product *const oldest = queue->ring + queue->n_done % MOST_PRODUCTS;
        if (queue->n_groups - oldest->group <= n_pending) break;
        meet_warp(~0u, multiply_in_shared_memory, oldest);
    }
    sync_warp(~0u);
}

// Forget the products in flight, and return how many there were.
int drop_products(void) {
    const int n_dropped = n_in_flight;
    if (!n_dropped) return 0;
    for (int i = 0; i < MOST_THREADS; ++i) queues[i].n_done = queues[i].n_started;
    n_in_flight = 0;
    return n_dropped;
}

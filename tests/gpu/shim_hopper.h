// Stands in for ptx_hopper.cuh, as unkindly as shim.h does for the rest. A bulk copy spoils its
// target at once, and lands only when no warp can go on without it. A product reads its operands
// only when it is awaited.

struct Barrier;
struct BulkCopy { void* to; const void* from; int n_bytes; Barrier* barrier; };
std::deque<BulkCopy> bulk_copies;

struct Barrier {
    int n_bytes;
    unsigned char n_arrivals, n_missing, phase;

    void set_up(int count) { n_bytes = 0, n_arrivals = n_missing = count, phase = 0; }

    void count(int arrivals, int bytes) {
        require(n_missing >= arrivals, "too many arrivals in one phase of a barrier");
        n_missing -= arrivals, n_bytes += bytes, ++n_events;
        if (!n_missing && !n_bytes) n_missing = n_arrivals, phase ^= 1;
    }

    void arrive() { count(1, 0); }
    void arrive_announcing(int bytes) { count(1, bytes); }

    void await(int parity) {
        while (phase == parity) pause_as(POLLING);
        ++n_events;
    }

    void start_copy(void* to, const void* from, int bytes) {
        require(((size_t)to | (size_t)from | bytes) % 16 == 0, "a misaligned bulk copy");
        bulk_copies.push_back({memset(to, 0x7b, bytes), from, bytes, this});
        unblock = [] {
            if (bulk_copies.empty()) return false;
            const BulkCopy copy = bulk_copies.front();
            bulk_copies.pop_front();
            memcpy(copy.to, copy.from, copy.n_bytes);
            copy.barrier->count(0, -copy.n_bytes);
            return true;
        };
    }
};
static_assert(sizeof(Barrier) == 8);

using Operand = const uint4*;
struct Product { float (*c)[4]; Operand a, b; int group; };
std::deque<Product> products[1024];
int n_closed[1024];

inline Operand operand_at(const uint4* start) { return start; }
inline void pin(float (&)[16][4]) {}
inline void open_products() { __syncwarp(); }
inline void close_products() { ++n_closed[threadIdx.x]; }

inline void start_product(float (&c)[16][4], Operand a, Operand b) {
    products[threadIdx.x].push_back({c, a, b, n_closed[threadIdx.x]});
}

// The layouts of wgmma.m64n128k16 with no swizzle, from the PTX manual.
UNCHECKED void multiply(const Product& product, int thread) {
    const auto read = [](Operand start, int vector, float* into) UNCHECKED {
        unsigned any = 0;
        for (int i = 0; i < 16; ++i) {
            const auto* line = (const unsigned short*)(start + vector / 8 * 16 + i / 8 * 8 + vector % 8);
            into[i] = halves.data()[line[i % 8]], any |= line[i % 8];
        }
        return any;
    };
    float a[16], b[16];
    for (int side = 0; side < 2; ++side) {
        if (!read(product.a, thread % 128 / 32 * 16 + thread % 32 / 4 + 8 * side, a)) continue;
        for (int j = 0; j < 32; ++j) {
            read(product.b, j / 2 * 8 + thread % 4 * 2 + j % 2, b);
            float& c = product.c[j / 2][2 * side + j % 2];
            c = add_eight(add_eight(c, a, b), a + 8, b + 8);
        }
    }
}

template <int PENDING>
void await_products() {
    std::deque<Product>& mine = products[threadIdx.x];
    for (; !mine.empty() && mine.front().group < n_closed[threadIdx.x] - PENDING; mine.pop_front())
        multiply(mine.front(), threadIdx.x);
    __syncwarp();
}

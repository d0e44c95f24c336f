// The instructions by which the lanes of a warp trade values.

#include "chip.h"

void sync_warp(u32 mask) { meet_warp(mask, 0, 0); }

typedef struct {
    u32 given, source, taken;
} Trade;

static void trade(void *data[32]) {
    for (int i = 0; i < 32; ++i) {
        Trade *const own = data[i];
        if (!own) continue;
        const Trade *const other = data[own->source];
        own->taken = other ? other->given : GARBAGE * 0x01010101u;
    }
}

// Return the value in the low half, and in the high half whether its source was in range.
u64 shuffle_warp(Shuffle mode, u32 value, u32 distance, u32 limits, u32 mask) {
    const int own = lane->number % 32, step = distance % 32, segment = limits >> 8 & 31;
    const int limit = (own & segment) | (limits & 31 & ~segment);
    const int sources[] = {
        [UP] = own - step,
        [DOWN] = own + step,
        [BFLY] = own ^ step,
        [IDX] = (own & segment) | (step & ~segment),
    };
    const int in_range = mode == UP ? sources[mode] >= limit : sources[mode] <= limit;
    Trade mine = {value, in_range ? sources[mode] : own};
    meet_warp(mask, trade, &mine);
    return (u64)in_range << 32 | mine.taken;
}

typedef struct {
    Reduction reduction;
    s64 value;
} Term;

static s64 combine(Reduction reduction, s64 a, s64 b) {
    switch (reduction) {
    case ADD: return a + b;
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    case AND: return a & b;
    case OR: return a | b;
    default: return a ^ b;
    }
}

static void reduce(void *data[32]) {
    s64 total = 0;
    for (int i = 0, n_seen = 0; i < 32; ++i) {
        const Term *const term = data[i];
        if (term) total = n_seen++ ? combine(term->reduction, total, term->value) : term->value;
    }
    for (int i = 0; i < 32; ++i)
        if (data[i]) ((Term *)data[i])->value = total;
}

s64 reduce_warp(Reduction reduction, s64 value, u32 mask) {
    Term mine = {reduction, value};
    meet_warp(mask, reduce, &mine);
    return mine.value;
}

typedef struct {
    int count;
    const u32 *line;
    u32 *words;
} Load;

// Word j of lane i is word i % 4 of the line that lane 8 j + i / 4 points at.
static void deal_lines(void *data[32]) {
    for (int i = 0; i < 32; ++i)
        if (!data[i]) fault("a lane is missing from ldmatrix");
    for (int i = 0; i < 32; ++i) {
        const Load *const own = data[i];
        for (int j = 0; j < own->count; ++j)
            own->words[j] = ((Load *)data[8 * j + i / 4])->line[i % 4];
    }
}

// Load `count` matrices of 8 x 8 halves.
void load_matrices(int count, u32 address, u32 *words) {
    const int gives_a_line = lane->number % 32 < 8 * count;
    Load mine = {count, gives_a_line ? check_shared(address, 16) : 0, words};
    meet_warp(~0u, deal_lines, &mine);
}

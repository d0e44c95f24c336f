// Runs a grid, a block at a time, with a fibre for each lane.
//
// It is as unkind as the hardware may be. Each warp runs as far ahead of the others as barriers let
// it, and so does each lane of a warp. The order of blocks, warps and lanes keeps being reversed.

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include "chip.h"

enum { STACK_BYTES = (64 << 10) + 192 };  // not a power of two, or the stacks fight over the cache

// Each has a bit for each lane.
typedef struct {
    u32 alive, at_warp_meeting, at_block_meeting;
} Warp;

Launch launch;
u32 block_index[3];
Lane *lane;
u64 n_events;

static Lane lanes[MOST_THREADS];
static _Alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
static Warp warps[MOST_THREADS / 32], *warp;
static u32 yet_to_run;  // in this pass over the warp
static u32 n_votes, n_votes_counted;
static int n_threads, backward;
static void *scheduler;
static jmp_buf on_fault;
static char report[200];

// Save the registers that a call must keep, and go on with those of another stack.
void switch_stack(void **from, void *to);
__asm__(
    ".pushsection .text\n"
    "switch_stack:\n"
    "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "    mov %rsp, (%rdi)\n"
    "    mov %rsi, %rsp\n"
    "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "    ret\n"
    ".popsection");

void fault(const char *what) {
    snprintf(report, sizeof report, "%s, in block (%u, %u, %u), thread %u", what, block_index[0],
             block_index[1], block_index[2], lane->number);
    longjmp(on_fault, 1);
}

static u32 own_bit(void) { return 1u << lane->number % 32; }
static Lane *lanes_of_warp(void) { return lanes + (warp - warps) * 32; }

// Switch to the next lane of this pass, or after the last one to the scheduler.
static void switch_to_next(void **from) {
    if (!yet_to_run) return switch_stack(from, scheduler);
    const int next = backward ? 31 - __builtin_clz(yet_to_run) : __builtin_ctz(yet_to_run);
    yet_to_run ^= 1u << next;
    lane = lanes_of_warp() + next;
    switch_stack(from, lane->stack);
}

void let_others_run(void) { switch_to_next(&lane->stack); }

// Wait for the lanes in `mask`, but for those that have ended; then `action` is done once.
void meet_warp(u32 mask, Action *action, void *data) {
    if (!(mask & own_bit())) fault("a lane is not in its own mask");
    lane->mask = mask;
    lane->action = action;
    lane->data = data;
    warp->at_warp_meeting |= own_bit();
    let_others_run();
}

// Wait for the whole block, and return the sum of its votes.
u32 meet_block(u32 vote) {
    n_votes += vote;
    warp->at_block_meeting |= own_bit();
    let_others_run();
    return n_votes_counted;
}

static void live(void) {
    launch.kernel->run(launch.arguments);
    warp->alive ^= own_bit();
    ++n_events;
    let_others_run();
}

// Hold one meeting of this warp's lanes, if all that it needs have come.
static int hold_a_meeting(void) {
    Lane *const members = lanes_of_warp();
    for (u32 waiting = warp->at_warp_meeting; waiting; waiting &= waiting - 1) {
        const Lane *const first = members + __builtin_ctz(waiting);
        const u32 expected = first->mask & warp->alive;
        if (expected & ~warp->at_warp_meeting) continue;
        void *data[32];
        int is_one_instruction = 1;
        for (int i = 0; i < 32; ++i) {
            data[i] = expected >> i & 1 ? members[i].data : NULL;
            if (expected >> i & 1)
                is_one_instruction &= members[i].action == first->action
                                      && members[i].mask == first->mask;
        }
        if (!is_one_instruction) continue;
        if (first->action) first->action(data);
        warp->at_warp_meeting ^= expected;
        ++n_events;
        return 1;
    }
    return 0;
}

// Run this warp until it ends, or waits for something outside itself.
static void run_warp(void) {
    do {
        yet_to_run = warp->alive & ~warp->at_warp_meeting & ~warp->at_block_meeting;
        if (yet_to_run) switch_to_next(&scheduler);
    } while (hold_a_meeting());
}

static void start_fibres(void) {
    memset(warps, 0, sizeof warps);
    n_votes = 0;
    for (int i = 0; i < n_threads; ++i) {
        void **const return_address = (void **)(stacks[i] + STACK_BYTES) - 2;
        *return_address = live;
        lanes[i].stack = return_address - 6;  // the registers that `switch_stack` pops
        warps[i / 32].alive |= 1u << i % 32;
    }
}

static void run_block_on_fibres(void) {
    const int n_warps = (n_threads + 31) / 32;
    start_fibres();
    for (;;) {
        const u64 n_events_before = n_events;
        u32 alive = 0, elsewhere = 0;
        for (int i = 0; i < n_warps; ++i) {
            warp = warps + (backward ? n_warps - 1 - i : i);
            run_warp();
            alive |= warp->alive;
            elsewhere |= warp->alive & ~warp->at_block_meeting;
        }
        if (!alive) return;
        if (!elsewhere) {
            for (int i = 0; i < n_warps; ++i) warps[i].at_block_meeting = 0;
            n_votes_counted = n_votes;
            n_votes = 0;
        } else if (n_events == n_events_before && !land_a_bulk_copy()) {
            fault("a deadlock: lanes wait for different things");
        }
    }
}

static void run_block(void) {
    backward = !backward;
    memset(shared_memory, GARBAGE, launch.shared_bytes);
    if (launch.kernel->needs_fibres) {
        run_block_on_fibres();
        if (drop_copies() + drop_products()) fault("a block ended with work in flight");
        return;
    }
    for (int i = 0; i < n_threads; ++i) {
        lane = lanes + (backward ? n_threads - 1 - i : i);
        launch.kernel->run(launch.arguments);
    }
}

static void set_index(u32 index[3], u64 number, const u32 sizes[3]) {
    index[0] = number % sizes[0];
    index[1] = number / sizes[0] % sizes[1];
    index[2] = number / sizes[0] / sizes[1];
}

// Return null, or what went wrong.
const char *run_grid(const Launch *given) {
    static int last_block_first;
    last_block_first = !last_block_first;
    launch = *given;
    n_threads = launch.block[0] * launch.block[1] * launch.block[2];
    for (int i = 0; i < n_threads; ++i) {
        lanes[i] = (Lane){.number = i};
        set_index(lanes[i].index, i, launch.block);
    }
    if (setjmp(on_fault)) {
        drop_copies();
        drop_products();
        return report;
    }
    const u64 n_blocks = (u64)launch.grid[0] * launch.grid[1] * launch.grid[2];
    for (u64 i = 0; i < n_blocks; ++i) {
        set_index(block_index, last_block_first ? n_blocks - 1 - i : i, launch.grid);
        run_block();
    }
    return NULL;
}

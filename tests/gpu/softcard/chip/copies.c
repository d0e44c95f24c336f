// Asynchronous copies into shared memory, and the barriers that count them.
//
// A copy spoils its target at once, and lands as late as it may: `cp.async` when it is awaited,
// and a bulk copy when no warp can go on without it.

#include <string.h>

#include "chip.h"

enum { MOST_COPIES = 256 };

// A phase ends once so many arrivals, and all the bytes that they announced, have come.
typedef struct {
    s32 n_bytes;
    u32 n_arrivals : 15, n_missing : 15, phase : 1;
} Barrier;

typedef struct {
    void *to;
    const void *from;
    u32 size, group;
    Barrier *barrier;
} Copy;

typedef struct {
    u32 n_started, n_landed, n_groups;
    Copy ring[MOST_COPIES];
} Queue;

static Queue queues[MOST_THREADS], bulk_queue;
static int n_in_flight;

static void start(Queue *queue, u32 to, u64 from, u32 size, Barrier *barrier) {
    if (queue->n_started - queue->n_landed == MOST_COPIES) fault("too many copies in flight");
    const Copy copy = {
        check_shared(to, size), check_global(from, size), size, queue->n_groups, barrier};
    memset(copy.to, GARBAGE, size);
    queue->ring[queue->n_started++ % MOST_COPIES] = copy;
    ++n_in_flight;
}

static const Copy *oldest(const Queue *queue) {
    return queue->n_landed == queue->n_started ? NULL : queue->ring + queue->n_landed % MOST_COPIES;
}

static void land_oldest(Queue *queue) {
    const Copy *const copy = oldest(queue);
    memcpy(copy->to, copy->from, copy->size);
    ++queue->n_landed;
    --n_in_flight;
}

// Forget the copies in flight, and return how many there were.
int drop_copies(void) {
    const int n_dropped = n_in_flight;
    if (!n_dropped) return 0;
    for (int i = 0; i < MOST_THREADS; ++i) queues[i].n_landed = queues[i].n_started;
    bulk_queue.n_landed = bulk_queue.n_started;
    n_in_flight = 0;
    return n_dropped;
}

void start_copy(u32 to, u64 from, u32 size) { start(queues + lane->number, to, from, size, NULL); }
void commit_copies(void) { ++queues[lane->number].n_groups; }

// Land all of this lane's groups but the latest `n_pending`.
void await_copies(int n_pending) {
    Queue *const queue = queues + lane->number;
    while (oldest(queue) && queue->n_groups - oldest(queue)->group > n_pending) land_oldest(queue);
}

static Barrier *barrier_at(u32 address) { return check_shared(address, sizeof(Barrier)); }

static void count(Barrier *barrier, int n_arrivals, int n_bytes) {
    if (barrier->n_missing < n_arrivals) fault("too many arrivals in one phase of a barrier");
    barrier->n_missing -= n_arrivals;
    barrier->n_bytes += n_bytes;
    if (!barrier->n_missing && !barrier->n_bytes) {
        barrier->n_missing = barrier->n_arrivals;
        barrier->phase ^= 1;
    }
    ++n_events;
}

void set_up_barrier(u32 barrier, u32 n_arrivals) {
    *barrier_at(barrier) = (Barrier){.n_arrivals = n_arrivals, .n_missing = n_arrivals};
}

void arrive_at_barrier(u32 barrier, u32 n_bytes) { count(barrier_at(barrier), 1, n_bytes); }

// Tell whether the phase of this parity is over.
int try_barrier(u32 barrier, u32 parity) {
    if (barrier_at(barrier)->phase == parity) {
        let_others_run();
        return 0;
    }
    ++n_events;
    return 1;
}

void start_bulk_copy(u32 to, u64 from, u32 size, u32 barrier) {
    if (size % 16) fault("a bulk copy's size is not a multiple of 16");
    start(&bulk_queue, to, from, size, barrier_at(barrier));
}

// Tell whether there was one to land.
int land_a_bulk_copy(void) {
    const Copy *const copy = oldest(&bulk_queue);
    if (!copy) return 0;
    land_oldest(&bulk_queue);
    count(copy->barrier, 0, -copy->size);
    return 1;
}

// What a translated kernel may call, and what the files in this folder share.
#pragma once

#include "scalars.h"

// A translated kernel. Each of its `arguments` points at the bytes of one parameter.
typedef struct {
    void (*run)(void **arguments);
    const char *module_start, *module_end;  // which hold its constants
    int needs_fibres, most_threads, shared_bytes, n_parameters, parameter_bytes[64];
} Kernel;

typedef struct {
    const Kernel *kernel;
    void **arguments;
    u32 grid[3], block[3];
    u32 shared_bytes;   // static and dynamic together
    int device;
    int fraction_bits;  // that the tensor cores keep when they align their terms
} Launch;

typedef struct {
    u64 start, size;
} Range;

// What a warp does once its lanes have met. It gets each one's data, or null if it is absent.
typedef void Action(void *data[32]);

// One thread of a block.
typedef struct {
    u32 index[3], number;
    Range local_memory[2];  // the kernel's own, and that of the function that it has called
    void *stack;
    u32 mask;  // the lanes that it is waiting for
    Action *action;
    void *data;
} Lane;

enum { MOST_THREADS = 1024, GARBAGE = 0x7b };  // as a float or a half, garbage is large and finite

// lanes.c
extern Launch launch;
extern u32 block_index[3];
extern Lane *lane;    // the one that is running
extern u64 n_events;  // grows whenever something happens that a lane may be waiting for
_Noreturn void fault(const char *what);
void meet_warp(u32 mask, Action *action, void *data);
u32 meet_block(u32 vote);
void let_others_run(void);

// memory.c. The checks return the host's address of `size` bytes, or fault.
extern char shared_memory[];
void *check_global(u64 address, u32 size);
void *check_shared(u32 address, u32 size);
void *check_local(u64 address, u32 size);
void *check_generic(u64 address, u32 size);

// warp.c
typedef enum { UP, DOWN, BFLY, IDX } Shuffle;
typedef enum { ADD, MIN, MAX, AND, OR, XOR } Reduction;
void sync_warp(u32 mask);
u64 shuffle_warp(Shuffle mode, u32 value, u32 distance, u32 limits, u32 mask);
s64 reduce_warp(Reduction reduction, s64 value, u32 mask);
void load_matrices(int count, u32 address, u32 *words);

// copies.c
void start_copy(u32 to, u64 from, u32 size);
void commit_copies(void);
void await_copies(int n_pending);
void start_bulk_copy(u32 to, u64 from, u32 size, u32 barrier);
void set_up_barrier(u32 barrier, u32 n_arrivals);
void arrive_at_barrier(u32 barrier, u32 n_bytes);
int try_barrier(u32 barrier, u32 parity);
int land_a_bulk_copy(void);
int drop_copies(void);

// tensor_cores.c
typedef struct {
    u32 a[4], b[2], c[4];
} Fragments;
void multiply_fragments(int depth, Fragments *fragments);
void start_product(u64 *sums[64], u64 a, u64 b);
void commit_products(void);
void await_products(int n_pending);
int drop_products(void);

// The devices' memory, and the checks on every address that a kernel uses.
//
// Each device has a span of the host's addresses. Allocations start on a granule, and a table says
// how many bytes of each granule belong to one.

#include <sys/mman.h>

#include "chip.h"

enum { MOST_DEVICES = 8, GRANULE = 512 };
const u64 span_bytes = 1ull << 36;

_Alignas(1024) char shared_memory[256 << 10];
static u64 span_starts[MOST_DEVICES];
static u16 *valid_bytes[MOST_DEVICES];

static void *reserve(u64 size) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return mmap(0, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

// Return the start of a new device's span.
u64 add_device(int device) {
    valid_bytes[device] = reserve(span_bytes / GRANULE * sizeof(u16));
    return span_starts[device] = (u64)reserve(span_bytes);
}

// Of `size` bytes, let only the first `n_valid` be used.
void mark_valid(int device, u64 start, u64 size, u64 n_valid) {
    u16 *entry = valid_bytes[device] + (start - span_starts[device]) / GRANULE;
    for (u64 done = 0; done < size; done += GRANULE)
        *entry++ = done >= n_valid ? 0 : n_valid - done < GRANULE ? n_valid - done : GRANULE;
}

// Give pages back to the system.
void discard(u64 start, u64 size) { madvise((void *)start, size, MADV_DONTNEED); }

static int is_within(Range range, u64 address, u64 size) {
    return address >= range.start && address - range.start + size <= range.size;
}

enum { MOST_LOANS = 1024 };
static Range loans[MOST_LOANS];
int n_loans;

// Let host memory pass for device 0's, until `n_loans` is reset.
void lend(u64 start, u64 size) {
    if (n_loans < MOST_LOANS) loans[n_loans++] = (Range){start, size};
}

// Tell whether these bytes all belong to one allocation on `device`.
int is_allocated(int device, u64 address, u64 size) {
    const u64 start = address - span_starts[device], end = start + size;
    if (start >= span_bytes || end > span_bytes) {
        for (int i = 0; i < n_loans; ++i)
            if (is_within(loans[i], address, size)) return device == 0;
        return 0;
    }
    u64 granule = start / GRANULE;
    for (; (granule + 1) * GRANULE < end; ++granule)
        if (valid_bytes[device][granule] != GRANULE) return 0;
    return end - granule * GRANULE <= valid_bytes[device][granule];
}

// Anything longer than 16 bytes is a bulk copy, which is aligned to 16.
static void *aligned(u64 address, u32 size) {
    if (address & ((size < 16 ? size : 16) - 1)) fault("a misaligned address");
    return (void *)address;
}

void *check_global(u64 address, u32 size) {
    if (is_allocated(launch.device, address, size)) return aligned(address, size);
    const char *const start = launch.kernel->module_start, *const end = launch.kernel->module_end;
    if (is_within((Range){(u64)start, end - start}, address, size)) return aligned(address, size);
    for (int other = 0; other < MOST_DEVICES && span_starts[other]; ++other)
        if (other != launch.device && is_allocated(other, address, size))
            fault("an address on another device");
    fault("an address outside every allocation");
}

void *check_shared(u32 address, u32 size) {
    if ((u64)address + size > launch.shared_bytes) fault("an address outside shared memory");
    return aligned((u64)shared_memory + address, size);
}

static int is_local(u64 address, u32 size) {
    return is_within(lane->local_memory[0], address, size)
           || is_within(lane->local_memory[1], address, size);
}

void *check_local(u64 address, u32 size) {
    if (!is_local(address, size)) fault("an address outside local memory");
    return aligned(address, size);
}

void *check_generic(u64 address, u32 size) {
    const u64 offset = address - (u64)shared_memory;
    if (offset < sizeof shared_memory) return check_shared(offset, size);
    return is_local(address, size) ? aligned(address, size) : check_global(address, size);
}

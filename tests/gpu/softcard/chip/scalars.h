// PTX's types, and its operations that C has no operator for. A register is a u64 of raw bits.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define REINTERPRET(From, To, x) ((union { From from; To to; }){x}.to)

INLINE f16 as_f16(u16 bits) { return REINTERPRET(u16, f16, bits); }
INLINE f32 as_f32(u32 bits) { return REINTERPRET(u32, f32, bits); }
INLINE f64 as_f64(u64 bits) { return REINTERPRET(u64, f64, bits); }
INLINE u16 bits_of_f16(f16 x) { return REINTERPRET(f16, u16, x); }
INLINE u32 bits_of_f32(f32 x) { return REINTERPRET(f32, u32, x); }
INLINE u64 bits_of_f64(f64 x) { return REINTERPRET(f64, u64, x); }

// Make a subnormal float32 zero.
INLINE u32 flushed(u32 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

// A number beats a NaN, and +0 is above -0.
static inline f64 larger(f64 a, f64 b) {
    if (a == b) return as_f64(bits_of_f64(a) & bits_of_f64(b));
    return a > b || b != b ? a : b;
}

static inline f64 smaller(f64 a, f64 b) { return -larger(-a, -b); }

enum { RN, RM, RP, RZ };  // to nearest, down, up and toward zero, as x86 numbers them

INLINE void set_rounding(int mode) {
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~0x6000) | mode << 13);
}

// Keep the compiler from moving arithmetic on `bits` across a `set_rounding`.
INLINE u64 pinned(u64 bits) {
    __asm__ volatile("" : "+r"(bits));
    return bits;
}

INLINE u64 low_ones(u32 n) { return n >= 64 ? ~0ull : (1ull << n) - 1; }
INLINE u32 leading_zeros(u64 x, int width) { return x ? __builtin_clzll(x) - 64 + width : width; }

static inline u64 reversed_bits(u64 x, int width) {
    u64 result = 0;
    for (int i = 0; i < width; ++i) result |= (x >> i & 1) << (width - 1 - i);
    return result;
}

// Each nibble of `choices` picks one of eight bytes, or with its top bit that byte's sign.
static inline u32 permuted_bytes(u32 low, u32 high, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i, choices >>= 4) {
        const s8 byte = ((u64)high << 32 | low) >> 8 * (choices & 7);
        result |= (u32)(u8)(choices & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}

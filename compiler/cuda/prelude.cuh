// What every generated kernel includes. Whatever C++ leaves undefined, such as a signed overflow, a
// zero divisor or a long shift, is given its value here.
#pragma once

#define DEVICE __device__ __forceinline__

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// Narrow floats

#ifdef __CUDACC_RTC__
DEVICE f32 half_to_float(u16 bits) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

DEVICE u16 float_to_half(f32 x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

DEVICE u16 float_to_brain(f32 x) {
    const u32 bits = __float_as_uint(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

struct f16 {
    u16 bits;
    f16() = default;
    DEVICE explicit f16(f32 x) : bits(float_to_half(x)) {}
    DEVICE explicit operator f32() const { return half_to_float(bits); }
};

struct bf16 {
    u16 bits;
    bf16() = default;
    DEVICE explicit bf16(f32 x) : bits(float_to_brain(x)) {}
    DEVICE explicit operator f32() const { return __uint_as_float(u32(bits) << 16); }
};

// Neighbouring elements that one access moves.
template <class T, int N> struct alignas(N * sizeof(T)) Pack {
    T lane[N];
};

// Elementwise ops

namespace op {

template <class T> constexpr bool is_signed = T(-1) < T(0);
template <class T> constexpr int bits = 8 * sizeof(T);

template <class T> DEVICE T neg(T x) { return T(-u64(x)); }
template <class T> DEVICE T add(T x, T y) { return T(u64(x) + u64(y)); }
template <class T> DEVICE T sub(T x, T y) { return T(u64(x) - u64(y)); }
template <class T> DEVICE T mul(T x, T y) { return T(u64(x) * u64(y)); }
template <class T> DEVICE bool is_negative(T x) { return is_signed<T> && i64(x) < 0; }
template <class T> DEVICE T abs(T x) { return is_negative(x) ? neg(x) : x; }

// NaN if either is; of two that compare equal, the first.
template <class T> DEVICE T max(T x, T y) { return x < y || y != y ? y : x; }
template <class T> DEVICE T min(T x, T y) { return y < x || y != y ? y : x; }

template <class T> DEVICE T trunc_div(T x, T y) {
    return y == 0 ? T(0) : is_signed<T> && y == T(-1) ? neg(x) : T(x / y);
}

template <class T> DEVICE T floor_div(T x, T y) {
    const T quotient = trunc_div(x, y);
    return sub(quotient, T(y != 0 && mul(quotient, y) != x && is_negative(T(x ^ y))));
}

template <class T> DEVICE T trunc_mod(T x, T y) { return y ? sub(x, mul(trunc_div(x, y), y)) : y; }
template <class T> DEVICE T floor_mod(T x, T y) { return y ? sub(x, mul(floor_div(x, y), y)) : y; }

template <class T> DEVICE T pow(T x, T y) {
    if (is_negative(y)) {
        return x == 1 || x == T(-1) ? (y & 1 ? x : T(1)) : T(0);
    }
    T power = 1;
    for (; y != 0; y >>= 1, x = mul(x, x)) {
        power = y & 1 ? mul(power, x) : power;
    }
    return power;
}

template <class T> DEVICE T shift_left(T x, T count) {
    return u64(count) < bits<T> ? T(u64(x) << count) : T(0);
}

template <class T> DEVICE T shift_right(T x, T count) {
    return u64(count) < bits<T> ? T(x >> count) : T(-is_negative(x));
}

// A float as an integer; NaN gives 0.
template <class T, class F> DEVICE T saturate(F x) {
    constexpr T highest = T(~0ULL >> (64 - bits<T> + is_signed<T>));
    constexpr T lowest = T(~highest);
    return x != x ? T(0) : x <= F(lowest) ? lowest : x >= F(highest) ? highest : T(x);
}

#define UNARY(name, function)                                                                      \
    DEVICE f32 name(f32 x) { return ::function##f(x); }                                            \
    DEVICE f64 name(f64 x) { return ::function(x); }
#define BINARY(name, function)                                                                     \
    DEVICE f32 name(f32 x, f32 y) { return ::function##f(x, y); }                                  \
    DEVICE f64 name(f64 x, f64 y) { return ::function(x, y); }
// clang-format off
UNARY(abs, fabs) UNARY(floor, floor) UNARY(ceil, ceil) UNARY(trunc, trunc) UNARY(round, rint)
UNARY(sqrt, sqrt) UNARY(exp, exp) UNARY(log, log) UNARY(tanh, tanh) UNARY(erf, erf)
UNARY(expm1, expm1) UNARY(log1p, log1p) UNARY(sin, sin) UNARY(cos, cos) UNARY(tan, tan)
UNARY(asin, asin) UNARY(acos, acos) UNARY(atan, atan) UNARY(sinh, sinh) UNARY(cosh, cosh)
UNARY(asinh, asinh) UNARY(acosh, acosh) UNARY(atanh, atanh)
BINARY(trunc_mod, fmod) BINARY(pow, pow) BINARY(atan2, atan2)
#undef UNARY
#undef BINARY

// By way of exp(-|x|), which cannot overflow.
template <class T> DEVICE T sigmoid(T x) {
    // clang-format on
    const T small = exp(-abs(x));
    return (x < 0 ? small : T(1)) / (1 + small);
}

} // namespace op

// Word 0 of Philox4x32-10.
DEVICE u32 philox(u64 element, u64 seed, u64 counter) {
    u32 a = element, b = element >> 32, c = counter, d = counter >> 32;
    u32 low_key = seed, high_key = seed >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
        const u64 first = u64(a) * 0xD2511F53, second = u64(c) * 0xCD9E8D57;
        a = u32(second >> 32) ^ b ^ low_key;
        b = second;
        c = u32(first >> 32) ^ d ^ high_key;
        d = first;
    }
    return a;
}

// Threads that work together. Every thread of a block must make each of these calls.

constexpr u32 ALL_LANES = ~0U;

// Gives the `Workers` threads of a row, which lie `Spacing` apart in a block of `Threads`, the
// combination of all their values. Each combines them in the same order, and so gets the same bits.
template <int Threads, int Workers, int Spacing, class T, class Combiner>
DEVICE T fold(T x, Combiner combine) {
    constexpr int reach = Workers * Spacing;
#pragma unroll
    for (int distance = Spacing; distance < reach && distance < 32; distance *= 2) {
        const T other = T(__shfl_xor_sync(ALL_LANES, +x, distance));
        x = threadIdx.x & distance ? combine(other, x) : combine(x, other);
    }
    constexpr int step = Spacing > 32 ? Spacing : 32;
    if constexpr (reach > step) {
        __shared__ T parts[Threads];
        parts[threadIdx.x] = x;
        __syncthreads(); // all parts are written
        const T *own = &parts[threadIdx.x & ~(reach - step)];
        x = own[0];
#pragma unroll
        for (int offset = step; offset < reach; offset += step) {
            x = combine(x, own[offset]);
        }
        __syncthreads(); // all parts are read
    }
    return x;
}

// Gives each of `Workers` neighbouring threads the combination of `carry` and the values up to its
// own, and leaves that of the last in `carry`.
template <int Threads, int Workers, class T, class Combiner>
DEVICE T scan(T x, T &carry, Combiner combine) {
    constexpr int width = Workers < 32 ? Workers : 32;
    const int lane = threadIdx.x % width;
#pragma unroll
    for (int distance = 1; distance < width; distance *= 2) {
        const T earlier = T(__shfl_up_sync(ALL_LANES, +x, distance));
        x = lane >= distance ? combine(earlier, x) : x;
    }
    if constexpr (Workers <= 32) {
        x = combine(carry, x);
        carry = Workers == 1 ? x : T(__shfl_sync(ALL_LANES, +x, threadIdx.x % 32 | (width - 1)));
    } else {
        __shared__ T totals[Threads / 32];
        const int warp = threadIdx.x / 32, first = warp - warp % (Workers / 32);
        if (lane == 31) {
            totals[warp] = x;
        }
        __syncthreads(); // all totals are written
        for (int other = first; other < first + Workers / 32; other++) {
            x = other == warp ? combine(carry, x) : x;
            carry = combine(carry, totals[other]);
        }
        __syncthreads(); // all totals are read
    }
    return x;
}

// Sorting

struct alignas(16) Keyed {
    i64 key;
    i64 position;
};

// A number that orders as the element does: NaN is greatest, and -0 is 0.
template <class T> DEVICE i64 sort_key(T x) { return x; }
DEVICE i64 sort_key(u64 x) { return x ^ 1ULL << 63; }
DEVICE i64 sort_key(f64 x) {
    const i64 magnitude = __double_as_longlong(op::abs(x));
    return x != x ? ~0ULL >> 1 : x < 0 ? -magnitude : magnitude;
}
DEVICE i64 sort_key(f32 x) { return sort_key(f64(x)); }

// A stable merge sort by one block, to and fro between the two arrays; returns the one that holds
// the result. An element's place in a merge is its place in its own run, plus the number of elements
// of the other run that precede it.
DEVICE const Keyed *merge_sort(Keyed *from, Keyed *to, i64 length) {
    __syncthreads();
    for (i64 run = 1; run < length; run *= 2) {
        for (i64 at = threadIdx.x; at < length; at += blockDim.x) {
            const Keyed own = from[at];
            const bool is_second = at & run;
            const i64 other = op::min((at ^ run) & -run, length);
            i64 low = other, high = op::min(other + run, length);
            while (low < high) {
                const i64 middle = (low + high) / 2;
                const bool precedes =
                    is_second ? from[middle].key <= own.key : from[middle].key < own.key;
                low = precedes ? middle + 1 : low;
                high = precedes ? high : middle;
            }
            to[(at & ~run) + low - other] = own;
        }
        __syncthreads();
        Keyed *const merged = to;
        to = from;
        from = merged;
    }
    return from;
}

/* Small integer helpers. The checked ones return false on overflow. */
#ifndef RP_BASE_ARITHMETIC_H
#define RP_BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stdint.h>

#define RP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define rp_checked_add(a, b, out_sum) (!__builtin_add_overflow(a, b, out_sum))
#define rp_checked_mul(a, b, out_product) (!__builtin_mul_overflow(a, b, out_product))

static inline int64_t rp_min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t rp_max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t rp_clamp_i64(int64_t value, int64_t low, int64_t high) {
    return rp_max_i64(low, rp_min_i64(value, high));
}

/* For a >= 0 and b > 0. */
static inline int64_t rp_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t rp_round_up(int64_t a, int64_t multiple) {
    return rp_ceil_div(a, multiple) * multiple;
}

static inline bool rp_has_bit(uint64_t mask, int bit) {
    return (mask >> bit) & 1;
}

/* For a mask that is not 0. */
static inline int rp_highest_bit(uint64_t mask) {
    return 63 - __builtin_clzll(mask);
}

#endif

/* What the two passes that split sums share. A kernel's tasks divide its results, so a long sum
 * with few results would run on few threads. The cuts depend on the shape alone, which keeps
 * results the same for any number of threads. */
#ifndef RP_COMPILER_SPLIT_H
#define RP_COMPILER_SPLIT_H

#include "base/arithmetic.h"

/* The hardware prefetches only a few long rows of a large matrix at a time. */
enum {
    RP_UNCACHED = 1 << 20, /* elements */
    RP_LONG_ROW = 512,
    RP_FOLLOWED_ROWS = 32,
};

static inline int64_t rp_largest_divisor(int64_t number, int64_t at_most) {
    int64_t divisor = rp_clamp_i64(at_most, 1, number);
    while (number % divisor != 0) {
        divisor--;
    }
    return divisor;
}

#endif

#ifndef RP_BASE_CLOCK_H
#define RP_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Nanoseconds on a clock that never goes back. */
static inline int64_t rp_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* The reading of that clock so many milliseconds from now. */
static inline int64_t rp_after_ms(uint64_t ms) {
    return rp_now_ns() + (int64_t)ms * 1000000;
}

static inline struct timespec rp_timespec_of(int64_t ns) {
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

#endif

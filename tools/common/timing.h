#ifndef RP_TOOLS_COMMON_TIMING_H
#define RP_TOOLS_COMMON_TIMING_H

#include <stddef.h>

/* On a clock that never goes back. */
double now_ms(void);

enum {
    KEPT_SAMPLES = 4096
};

/* The latest measurements. All zero is none. */
typedef struct samples {
    size_t count;
    double values[KEPT_SAMPLES];
} samples;

void samples_add(samples *series, double value);

/* Of at least one sample. Reorders them. */
double samples_median(samples *series);

#endif

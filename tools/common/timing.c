#include "common/timing.h"

#include <stdlib.h>
#include <time.h>

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void samples_add(samples *series, double value) {
    series->values[series->count++ % KEPT_SAMPLES] = value;
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_median(samples *series) {
    size_t count = series->count < KEPT_SAMPLES ? series->count : KEPT_SAMPLES;
    qsort(series->values, count, sizeof *series->values, compare);
    return (series->values[(count - 1) / 2] + series->values[count / 2]) / 2;
}

/* Shorthand for tests that capture a few ops and run them. */
#ifndef RP_TESTS_CAPTURE_STEPS_H
#define RP_TESTS_CAPTURE_STEPS_H

#include "reprise/reprise.h"
#include "tests/support/devices.h"

#include <math.h>

static inline rp_graph *finished(rp_capture *capture) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

static inline rp_tensor *total(rp_tensor *x) {
    return rp_sum(x, RP_ALL_AXES, false);
}

/* Each element lies within `tolerance` of its number. */
#define CHECK_NEAR(replay, name, tolerance, ...)                                                   \
    check_near(replay, name, tolerance, NUMBERS(__VA_ARGS__), __LINE__)

static inline void check_near(rp_replay *replay, const char *name, double tolerance,
                              number_list expected, int line) {
    rp_array array = {0};
    CHECK_OK(rp_replay_read(replay, name, &array));
    cr_assert_eq(rp_array_count(&array), expected.count, "line %d: wrong size", line);
    for (int64_t i = 0; i < expected.count; i++) {
        double actual = rp_array_get(&array, i);
        cr_assert(fabs(actual - expected.items[i]) <= tolerance,
                  "line %d: %s[%lld] is %.9g, not %.9g", line, name, (long long)i, actual,
                  expected.items[i]);
    }
    rp_array_release(&array);
}

#endif

#ifndef RP_TESTS_CAPTURE_STREAM_SUPPORT_H
#define RP_TESTS_CAPTURE_STREAM_SUPPORT_H

#include "capture/tensor.h"
#include "reprise/reprise.h"
#include "tests/support/devices.h"

#define VECTOR(device, ...)                                                                        \
    TENSOR(device, RP_F32, RP_SHAPE(NUMBERS(__VA_ARGS__).count), __VA_ARGS__)

/* The value of the expression, in a scope of its own. */
#define COMPUTE(device, ...) (rp_scope_begin(device), end_innermost(device, rp_keep(__VA_ARGS__)))

static inline rp_tensor *end_innermost(rp_device *device, rp_tensor *kept) {
    CHECK_OK(rp_scope_end(rp_scope_for(device)));
    return kept;
}

#define CHECK_COMPUTES(device, expression, ...)                                                    \
    do {                                                                                           \
        rp_tensor *checked = COMPUTE(device, expression);                                          \
        CHECK_HOLDS(checked, __VA_ARGS__);                                                         \
        rp_tensor_release(checked);                                                                \
    } while (0)

#define RELEASE(...)                                                                               \
    do {                                                                                           \
        rp_tensor *const released[] = {__VA_ARGS__};                                               \
        for (size_t each = 0; each < sizeof released / sizeof(rp_tensor *); each++) {              \
            rp_tensor_release(released[each]);                                                     \
        }                                                                                          \
    } while (0)

static inline rp_tensor *total(rp_tensor *x) {
    return rp_sum(x, RP_ALL_AXES, false);
}

static inline uint64_t graphs_registered(rp_device *device) {
    return counter_of(device, RP_COUNTER_GRAPHS_REGISTERED);
}

static inline rp_status try_reading(rp_tensor *tensor) {
    rp_array array = {0};
    rp_status status = rp_tensor_read(tensor, &array);
    rp_array_release(&array);
    return status;
}

static inline void write_vector(rp_tensor *tensor, number_list numbers) {
    rp_array array = array_from(RP_F32, RP_SHAPE(numbers.count), numbers);
    CHECK_OK(rp_tensor_write(tensor, &array));
    rp_array_release(&array);
}

#endif

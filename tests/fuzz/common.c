#include "tests/fuzz/common.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t roll_bits(dice *d) {
    uint64_t bits = d->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

int64_t roll(dice *d, int64_t low, int64_t high) {
    return high <= low ? low : low + (int64_t)(roll_bits(d) % (uint64_t)(high - low + 1));
}

double roll_real(dice *d, double low, double high) {
    return low + (high - low) * (double)(roll_bits(d) >> 11) * 0x1p-53;
}

bool chance(dice *d, int percent) {
    return roll(d, 0, 99) < percent;
}

void must(rp_status status) {
    if (status) {
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, rp_status_message(status));
        abort();
    }
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) {
        must(rp_out_of_memory());
        abort();
    }
    return memory;
}

rp_array new_array(rp_dtype dtype, rp_shape shape) {
    rp_array array;
    must(rp_array_create(dtype, shape, &array));
    return array;
}

rp_array clone_array(const rp_array *array) {
    rp_array copy = new_array(array->dtype, array->shape);
    memcpy(copy.data, array->data, rp_array_bytes(array));
    return copy;
}

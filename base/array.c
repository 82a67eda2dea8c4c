#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/status.h"

#include <stdlib.h>

rp_shape rp_shape_of(int rank, const rp_dim *extents) {
    rp_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank && rank <= RP_MAX_RANK; axis++) {
        shape.extents[axis] = extents[axis];
    }
    return shape;
}

rp_status rp_array_measure(rp_dtype dtype, rp_shape shape, size_t *out_bytes) {
    RP_REQUIRE(out_bytes);
    if (!rp_dtype_in(dtype, RP_CLASS_ANY)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%d is not a dtype", (int)dtype);
    }
    if (shape.rank < 0 || shape.rank > RP_MAX_RANK) {
        return rp_fail(RP_INVALID_ARGUMENT, "rank %d is not between 0 and %d", shape.rank,
                       RP_MAX_RANK);
    }
    /* Empty axes do not excuse the others, whose product still appears in strides. */
    int64_t volume = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] < 0) {
            return rp_fail(RP_INVALID_ARGUMENT, "%s has a negative extent",
                           rp_shape_format(dtype, &shape).text);
        }
        if (!rp_checked_mul(volume, rp_max_i64(shape.extents[axis], 1), &volume) ||
            volume > RP_MAX_ELEMENTS) {
            return rp_fail(RP_LIMIT_EXCEEDED, "%s has more than 2^48 elements",
                           rp_shape_format(dtype, &shape).text);
        }
    }
    *out_bytes = (size_t)rp_array_count(&(rp_array){dtype, shape, NULL}) * rp_dtype_size(dtype);
    return RP_OK;
}

int64_t rp_array_count(const rp_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->shape.rank; axis++) {
        count *= array->shape.extents[axis];
    }
    return count;
}

rp_status rp_array_create(rp_dtype dtype, rp_shape shape, rp_array *out_array) {
    RP_REQUIRE(out_array);
    size_t bytes = 0;
    RP_TRY(rp_array_measure(dtype, shape, &bytes));
    void *data = calloc(1, bytes ? bytes : 1);
    if (!data) {
        return rp_fail(RP_OUT_OF_MEMORY, "out of memory for %s",
                       rp_shape_format(dtype, &shape).text);
    }
    *out_array = (rp_array){dtype, shape, data};
    return RP_OK;
}

void rp_array_release(rp_array *array) {
    if (array) {
        free(array->data);
        *array = (rp_array){0};
    }
}

double rp_array_get(const rp_array *array, int64_t index) {
    return rp_bits_to_double(array->dtype, rp_bits_load(array->dtype, array->data, index));
}

void rp_array_set(rp_array *array, int64_t index, double value) {
    rp_bits_store(array->dtype, array->data, index, rp_bits_from_double(array->dtype, value));
}

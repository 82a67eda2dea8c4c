/* The conversions that data gets on its way into a slot of another dtype. */
#include "base/dtype.h"
#include "base/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* These two stop at the first element that does not fit, and return how many they converted. */

static int64_t narrow_floats(const rp_array *source, const rp_array *target, int64_t count) {
    float *narrow = target->data;
    for (int64_t i = 0; i < count; i++) {
        double wide = 0;
        memcpy(&wide, (const char *)source->data + i * (int64_t)sizeof wide, sizeof wide);
        narrow[i] = (float)wide;
        if (isinf(narrow[i]) && !isinf(wide)) {
            return i;
        }
    }
    return count;
}

static int64_t resize_integers(const rp_array *source, const rp_array *target, int64_t count) {
    uint64_t sign = rp_bits_lowest(source->dtype);
    int64_t lowest = rp_bits_to_integer(target->dtype, rp_bits_lowest(target->dtype));
    uint64_t highest = rp_bits_highest(target->dtype);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = rp_bits_load(source->dtype, source->data, i);
        uint64_t extended = (bits ^ sign) - sign;
        if (bits & sign ? (int64_t)extended < lowest : extended > highest) {
            return i;
        }
        rp_bits_store(target->dtype, target->data, i, extended);
    }
    return count;
}

static rp_status does_not_fit(const rp_array *source, int64_t element, rp_dtype dtype) {
    char value[32];
    uint64_t bits = rp_bits_load(source->dtype, source->data, element);
    if (source->dtype == RP_F64) {
        snprintf(value, sizeof value, "%.9g", rp_bits_to_double(RP_F64, bits));
    } else if (source->dtype == RP_U64) {
        snprintf(value, sizeof value, "%" PRIu64, bits);
    } else {
        snprintf(value, sizeof value, "%" PRId64, rp_bits_to_integer(source->dtype, bits));
    }
    rp_shape index = source->shape;
    for (int axis = index.rank - 1; axis >= 0; axis--) {
        index.extents[axis] = element % source->shape.extents[axis];
        element /= source->shape.extents[axis];
    }
    return rp_fail(RP_INVALID_ARGUMENT, "element %s is %s, which %s cannot hold",
                   strchr(rp_shape_format(dtype, &index).text, '['), value, rp_dtype_name(dtype));
}

rp_status rp_array_convert(const rp_array *array, rp_dtype dtype, rp_array *out_array) {
    RP_REQUIRE(array);
    RP_REQUIRE(out_array);
    size_t bytes = 0;
    RP_TRY(rp_array_measure(array->dtype, array->shape, &bytes));
    if (bytes > 0) {
        RP_REQUIRE(array->data);
    }
    bool floats = array->dtype == RP_F64 && dtype == RP_F32;
    bool integers =
        rp_dtype_in(array->dtype, RP_CLASS_INTEGER) && rp_dtype_in(dtype, RP_CLASS_INTEGER);
    if (!floats && !integers) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "%s is not converted to %s (only f64 is, to f32, and integers to integers)",
                       rp_dtype_name(array->dtype), rp_dtype_name(dtype));
    }
    rp_array result = {0};
    RP_TRY(rp_array_create(dtype, array->shape, &result));
    int64_t count = rp_array_count(array);
    int64_t converted = (floats ? narrow_floats : resize_integers)(array, &result, count);
    if (converted < count) {
        rp_array_release(&result);
        return does_not_fit(array, converted, dtype);
    }
    *out_array = result;
    return RP_OK;
}

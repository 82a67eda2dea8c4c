/* Shapes, axes and options, and the checks on them that ops share. */
#include "capture/record.h"

#include <string.h>

static bool has_valid_rank(rp_shape shape) {
    return shape.rank >= 0 && shape.rank <= RP_MAX_RANK;
}

rp_dim rp_shape_count(rp_capture *capture, rp_shape shape, unsigned mask) {
    rp_dim count = 1;
    for (int axis = 0; axis < shape.rank && axis < RP_MAX_RANK; axis++) {
        if (rp_has_bit(mask, axis)) {
            count = rp_dim_mul(capture, count, shape.extents[axis]);
        }
    }
    return count;
}

rp_shape rp_shape_splice(rp_shape shape, int first, int count, rp_shape middle) {
    if (!has_valid_rank(shape) || !has_valid_rank(middle) || first < 0 || count < 0 ||
        first + count > shape.rank) {
        return (rp_shape){.rank = RP_MAX_RANK + 1};
    }
    rp_dim extents[2 * RP_MAX_RANK];
    int rest = shape.rank - first - count;
    memcpy(extents, shape.extents, (size_t)first * sizeof(rp_dim));
    memcpy(extents + first, middle.extents, (size_t)middle.rank * sizeof(rp_dim));
    memcpy(extents + first + middle.rank, shape.extents + first + count,
           (size_t)rest * sizeof(rp_dim));
    return rp_shape_of(first + middle.rank + rest, extents);
}

rp_shape rp_shape_part(rp_shape shape, int first, int end) {
    shape = rp_shape_splice(shape, end, shape.rank - end, RP_SHAPE());
    return rp_shape_splice(shape, 0, first, RP_SHAPE());
}

rp_axes rp_axes_of(int count, const int *axes) {
    rp_axes result = {.count = count > 0 && !axes ? RP_MAX_RANK + 1 : count};
    if (result.count > 0 && result.count <= RP_MAX_RANK) {
        memcpy(result.items, axes, (size_t)count * sizeof *axes);
    }
    return result;
}

rp_axes rp_axes_in(unsigned mask) {
    rp_axes axes = {0};
    for (int axis = 0; axis < RP_MAX_RANK; axis++) {
        if (rp_has_bit(mask, axis)) {
            axes.items[axes.count++] = axis;
        }
    }
    return axes;
}

rp_tensor *rp_check_floats(const char *function, rp_tensor *const *operands, size_t count) {
    RP_RETURN_FAILED(rp_check_operands(function, operands, count));
    for (size_t i = 0; i < count; i++) {
        if (!rp_dtype_is_float(operands[i]->dtype)) {
            return rp_mistake(rp_capture_of(operands[i]), function,
                              "needs floats, not %s; convert it with rp_cast",
                              RP_TYPE_OF(operands[i]));
        }
    }
    return NULL;
}

rp_tensor *rp_check_axis(const char *function, rp_tensor *x, int *axis) {
    RP_RETURN_FAILED(rp_check_operands(function, &x, 1));
    if (*axis < -x->shape.rank || *axis >= x->shape.rank) {
        return rp_mistake(rp_capture_of(x), function, "%s has no axis %d", RP_TYPE_OF(x), *axis);
    }
    *axis += *axis < 0 ? x->shape.rank : 0;
    return NULL;
}

rp_tensor *rp_check_axes(const char *function, rp_tensor *x, rp_axes axes, unsigned *out_mask) {
    RP_RETURN_FAILED(rp_check_operands(function, &x, 1));
    if (axes.count < -1 || axes.count > RP_MAX_RANK) {
        return rp_mistake(rp_capture_of(x), function, "a list has %d axes, and the limit is %d",
                          axes.count, RP_MAX_RANK);
    }
    *out_mask = axes.count == -1 ? rp_axes_between(0, x->shape.rank) : 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        RP_RETURN_FAILED(rp_check_axis(function, x, &axis));
        if (rp_has_bit(*out_mask, axis)) {
            return rp_mistake(rp_capture_of(x), function, "axis %d of %s is listed twice", axis,
                              RP_TYPE_OF(x));
        }
        *out_mask |= 1U << axis;
    }
    return NULL;
}

rp_tensor *rp_check_options(const char *function, rp_capture *capture, const void *options,
                            void *defaults, size_t size) {
    if (!options) {
        return NULL;
    }
    size_t given = *(const size_t *)options;
    if (given != size) {
        return rp_mistake(capture, function, "the options have a `size` of %zu, not %zu", given,
                          size);
    }
    memcpy(defaults, options, size);
    return NULL;
}

rp_tensor *rp_spread_failure(rp_tensor *result, rp_tensor **out_results, size_t count) {
    for (size_t i = 0; out_results && result->value == RP_NONE && i < count; i++) {
        out_results[i] = result;
    }
    return result;
}

bool rp_dtype_holds(rp_dtype dtype, double value) {
    if (rp_dtype_is_float(dtype)) {
        return true;
    }
    /* The greatest 64-bit integers round up to a power of two, which they cannot hold. */
    double beyond = dtype == RP_I64 ? 0x1p63 : 0x1p64;
    return value < beyond && rp_bits_to_double(dtype, rp_bits_from_double(dtype, value)) == value;
}

rp_tensor *rp_check_spacing(const char *function, rp_capture *capture, const char *name,
                            int64_t entries[3], int count, int64_t usual) {
    for (int i = 0; i < 3; i++) {
        if (entries[i] < 0 || entries[i] > INT32_MAX) {
            return rp_mistake(capture, function, "%s[%d] is %lld, and must lie in [0, 2^31)", name,
                              i, (long long)entries[i]);
        }
        if (i >= count && entries[i] != 0 && entries[i] != usual) {
            return rp_mistake(capture, function, "%s[%d] is set, but there are %d spatial axes",
                              name, i, count);
        }
        entries[i] = entries[i] ? entries[i] : usual;
    }
    return NULL;
}

rp_tensor *rp_check_space(const char *function, rp_tensor *x, rp_shape space) {
    RP_RETURN_FAILED(rp_check_operands(function, &x, 1));
    RP_RETURN_FAILED(rp_check_shape(function, rp_capture_of(x), space, 1));
    if (space.rank < 1 || space.rank > 3 || space.rank > x->shape.rank) {
        return rp_mistake(rp_capture_of(x), function,
                          "works on the last 1 to 3 axes, and cannot on the last %d of %s",
                          space.rank, RP_TYPE_OF(x));
    }
    return NULL;
}

/* Tensors made from numbers and extents. */
#include "capture/compose.h"

#include <math.h>

static rp_tensor *check_dtype(const char *function, rp_capture *capture, rp_dtype dtype) {
    RP_RETURN_FAILED(rp_check_capture(function, capture));
    return rp_dtype_in(dtype, RP_CLASS_ANY)
               ? NULL
               : rp_mistake(capture, function, "%d is not a dtype", (int)dtype);
}

static rp_tensor *from_bits(rp_capture *capture, rp_dtype dtype, uint64_t bits) {
    return rp_record_source(capture, RP_OP_CONSTANT, (int64_t[]){dtype, (int64_t)bits}, 2);
}

static rp_tensor *literal(rp_capture *capture, rp_dtype dtype, double value) {
    RP_RETURN_FAILED(check_dtype("constant", capture, dtype));
    if (!rp_dtype_holds(dtype, value)) {
        return rp_mistake(capture, "constant", "%s cannot hold %.17g", rp_dtype_name(dtype), value);
    }
    /* One NaN, so that the GraphId does not depend on which the machine makes. */
    return from_bits(capture, dtype, rp_bits_from_double(dtype, isnan(value) ? NAN : value));
}

rp_tensor *rp_literal_like(rp_tensor *x, double value) {
    RP_OPERANDS(x);
    return literal(rp_capture_of(x), x->dtype, value);
}

rp_tensor *rp_constant(rp_capture *capture, rp_dtype dtype, double value) {
    return rp_varying(literal(capture, dtype, value));
}

rp_tensor *rp_constant_integer(rp_capture *capture, rp_dtype dtype, int64_t value) {
    if (dtype == RP_I64 || dtype == RP_U64) {
        return rp_varying(from_bits(capture, dtype, (uint64_t)value));
    }
    return rp_constant(capture, dtype, (double)value);
}

rp_tensor *rp_constant_like(rp_tensor *x, double value) {
    RP_OPERANDS(x);
    return rp_constant(rp_capture_of(x), x->dtype, value);
}

rp_tensor *rp_full(rp_capture *capture, rp_dtype dtype, rp_shape shape, double value) {
    RP_CHECK(shape, capture, shape, 0);
    return rp_expand(rp_constant(capture, dtype, value), shape);
}

rp_tensor *rp_zeros(rp_capture *capture, rp_dtype dtype, rp_shape shape) {
    RP_CHECK(shape, capture, shape, 0);
    return rp_expand(literal(capture, dtype, 0), shape);
}

rp_tensor *rp_ones(rp_capture *capture, rp_dtype dtype, rp_shape shape) {
    RP_CHECK(shape, capture, shape, 0);
    return rp_expand(literal(capture, dtype, 1), shape);
}

rp_tensor *rp_full_like(rp_tensor *x, double value) {
    RP_OPERANDS(x);
    return rp_full(rp_capture_of(x), x->dtype, x->shape, value);
}

rp_tensor *rp_zeros_like(rp_tensor *x) {
    RP_OPERANDS(x);
    return rp_zeros(rp_capture_of(x), x->dtype, x->shape);
}

rp_tensor *rp_ones_like(rp_tensor *x) {
    RP_OPERANDS(x);
    return rp_ones(rp_capture_of(x), x->dtype, x->shape);
}

rp_tensor *rp_dim_value(rp_capture *capture, rp_dtype dtype, rp_dim dim) {
    if (rp_dim_is_number(dim)) {
        return rp_constant_integer(capture, dtype, dim);
    }
    return rp_cast(rp_record_source(capture, RP_OP_EXTENT, &dim, 1), dtype);
}

rp_tensor *rp_arange(rp_capture *capture, rp_dtype dtype, rp_dim start, rp_dim end, int64_t step) {
    RP_RETURN_FAILED(check_dtype(__func__, capture, dtype));
    RP_EXPECT(capture, step != 0 && rp_dim_is_number(step), "the step cannot be %lld",
              (long long)step);
    int64_t stride = step > 0 ? step : -step;
    rp_dim span = step > 0 ? rp_dim_sub(capture, end, start) : rp_dim_sub(capture, start, end);
    rp_dim count = rp_dim_div(capture, rp_dim_add(capture, span, stride - 1), stride);
    count = start == 0 && step == 1 && !rp_dim_is_number(end) ? end : rp_dim_max(capture, count, 0);
    rp_tensor *values = rp_record_source(capture, RP_OP_IOTA, &count, 1);
    if (step != 1) {
        values = rp_times(values, (double)step);
    }
    if (start != 0) {
        values = rp_add(values, rp_dim_value(capture, RP_I64, start));
    }
    return rp_cast(values, dtype);
}

rp_tensor *rp_positions(rp_capture *capture, rp_dtype dtype, rp_shape shape, unsigned mask) {
    RP_CHECK(shape, capture, shape, 0);
    rp_tensor *positions = rp_arange(capture, dtype, 0, rp_shape_count(capture, shape, mask), 1);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = rp_has_bit(mask, axis) ? shape.extents[axis] : 1;
    }
    return rp_reshape(positions, shape);
}

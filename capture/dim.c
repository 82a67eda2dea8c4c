/* Dims: the extents of a capture as its user holds them.
 *
 * A handle is -(2^52 + index * 2^24 + check), where the check depends on the capture and the index.
 * So C arithmetic on a handle, or a handle of another capture, gives a number that is recognised
 * as a mistake, and not some other dim. */
#include "capture/recording.h"

#include <stdio.h>

#define FIRST_HANDLE (INT64_C(1) << 52)
enum {
    CHECK_BITS = 24,
};

static rp_dim handle_of(const rp_capture *capture, uint32_t index) {
    /* Both factors are odd, so a change of either number alone changes the check. */
    uint32_t check = (capture->serial * 0x9E3779B1U + (index + 1) * 0x85EBCA6BU);
    return -(FIRST_HANDLE + ((int64_t)index << CHECK_BITS) + (check & ((1U << CHECK_BITS) - 1)));
}

rp_dim rp_dim_of_extent(const rp_capture *capture, rp_extent extent) {
    return rp_extent_is_constant(extent) ? extent : handle_of(capture, rp_extent_index(extent));
}

static rp_extent extent_or_invalid(const rp_capture *capture, rp_dim dim) {
    if (rp_dim_is_number(dim)) {
        return dim;
    }
    if (dim > -FIRST_HANDLE) {
        return RP_EXTENT_INVALID;
    }
    int64_t index = -(dim + FIRST_HANDLE) >> CHECK_BITS;
    bool known = index < capture->ir->extents->expressions.count &&
                 dim == handle_of(capture, (uint32_t)index);
    return known ? rp_extent_handle((uint32_t)index) : RP_EXTENT_INVALID;
}

rp_status rp_extent_of_dim(const rp_capture *capture, rp_dim dim, rp_extent *out_extent) {
    *out_extent = extent_or_invalid(capture, dim);
    if (*out_extent == RP_EXTENT_INVALID) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "%lld is neither a number up to 2^48 nor a dim of this capture; dims are "
                       "combined with rp_dim_add and its kin, not with C's operators",
                       (long long)dim);
    }
    return RP_OK;
}

typedef struct arithmetic {
    rp_capture *capture;
    rp_extent (*operation)(rp_extents *, rp_extent, rp_extent);
    rp_dim a;
    rp_dim b;
    rp_dim result;
} arithmetic;

static rp_extent exact_quotient(rp_extents *table, rp_extent a, rp_extent b) {
    rp_extent quotient = 0;
    return b != 0 && rp_extent_divides(table, b, a, &quotient) ? quotient
                                                               : rp_extent_div(table, a, b);
}

static rp_status calculate(void *context) {
    arithmetic *call = context;
    rp_extent a = 0;
    rp_extent b = 0;
    RP_TRY(rp_extent_of_dim(call->capture, call->a, &a));
    RP_TRY(rp_extent_of_dim(call->capture, call->b, &b));
    rp_extent result = call->operation(call->capture->ir->extents, a, b);
    if (result == RP_EXTENT_INVALID && b == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "an extent is divided by zero");
    }
    if (result == RP_EXTENT_INVALID ||
        (rp_extent_is_constant(result) && !rp_dim_is_number(result))) {
        return rp_fail(
            RP_LIMIT_EXCEEDED, "the extent made of %s and %s is too large or too complex",
            rp_dim_phrase(call->capture, call->a).text, rp_dim_phrase(call->capture, call->b).text);
    }
    call->result = rp_dim_of_extent(call->capture, result);
    return RP_OK;
}

static rp_dim combine(const char *function, rp_capture *capture,
                      rp_extent (*operation)(rp_extents *, rp_extent, rp_extent), rp_dim a,
                      rp_dim b) {
    /* Numbers need no table, and so no guard. */
    if (capture && !rp_capture_has_failed(capture) && rp_dim_is_number(a) && rp_dim_is_number(b)) {
        rp_extent result = operation(capture->ir->extents, a, b);
        if (rp_dim_is_number(result)) {
            return result;
        }
    }
    arithmetic call = {capture, operation, a, b, RP_FAILED_DIM};
    rp_capture_try_statement(capture, function, calculate, &call);
    return call.result;
}

rp_dim rp_dim_add(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine(__func__, capture, rp_extent_add, a, b);
}

rp_dim rp_dim_sub(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine(__func__, capture, rp_extent_sub, a, b);
}

rp_dim rp_dim_mul(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine(__func__, capture, rp_extent_mul, a, b);
}

rp_dim rp_dim_div(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine(__func__, capture, rp_extent_div, a, b);
}

rp_dim rp_dim_exact_div(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine("dim_div", capture, exact_quotient, a, b);
}

rp_dim rp_dim_min(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine(__func__, capture, rp_extent_min, a, b);
}

rp_dim rp_dim_max(rp_capture *capture, rp_dim a, rp_dim b) {
    return combine(__func__, capture, rp_extent_max, a, b);
}

rp_dim rp_size(rp_tensor *x, int axis) {
    if (x && axis >= -x->shape.rank && axis < x->shape.rank) {
        return x->shape.extents[axis < 0 ? axis + x->shape.rank : axis];
    }
    rp_capture *capture = x ? rp_capture_of(x) : NULL;
    if (capture && !rp_capture_has_failed(capture)) {
        rp_check_axis(__func__, x, &axis);
        capture->mistake.in_statement = true;
    }
    return RP_FAILED_DIM;
}

rp_dim rp_numel(rp_tensor *x) {
    if (!x || !x->dtype) {
        return RP_FAILED_DIM;
    }
    if (x->device) {
        return rp_array_count(&(rp_array){x->dtype, x->shape, NULL});
    }
    return rp_shape_count(rp_capture_of(x), x->shape, ~0U);
}

rp_tensor *rp_check_shape(const char *function, rp_capture *capture, rp_shape shape,
                          int64_t least) {
    RP_RETURN_FAILED(rp_check_capture(function, capture));
    if (shape.rank < 0 || shape.rank > RP_MAX_RANK) {
        return rp_mistake(capture, function, "a shape has %d axes, and the limit is %d", shape.rank,
                          RP_MAX_RANK);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        rp_extent extent = 0;
        rp_status status = rp_extent_of_dim(capture, shape.extents[axis], &extent);
        if (status) {
            return rp_capture_fail(capture, function, status);
        }
        if (rp_extent_is_constant(extent) && extent < least) {
            return rp_mistake(capture, function, "an extent is %lld, and must be at least %lld",
                              (long long)extent, (long long)least);
        }
    }
    return NULL;
}

rp_phrase rp_dim_phrase(const rp_capture *capture, rp_dim dim) {
    rp_extent extent = extent_or_invalid(capture, dim);
    return extent == RP_EXTENT_INVALID ? (rp_phrase){"?"} : rp_extent_phrase(capture->ir, extent);
}

rp_phrase rp_shape_phrase(const rp_capture *capture, rp_dtype dtype, rp_shape shape) {
    rp_type type = {dtype, (int)rp_clamp_i64(shape.rank, 0, RP_MAX_RANK), {0}};
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = extent_or_invalid(capture, shape.extents[axis]);
        if (type.shape[axis] == RP_EXTENT_INVALID) {
            return (rp_phrase){"?"};
        }
    }
    return rp_type_phrase(capture->ir, &type);
}

rp_phrase rp_tensor_phrase(const rp_tensor *x) {
    return rp_shape_phrase(rp_capture_of(x), x->dtype, x->shape);
}

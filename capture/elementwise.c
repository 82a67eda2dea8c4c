/* Elementwise ops, and the broadcasting of their operands. */
#include "capture/compose.h"

#include <math.h>

/* The extent at a distance from the end; missing axes count as 1. */
static rp_dim from_end(const rp_shape *shape, int distance) {
    return distance <= shape->rank ? shape->extents[shape->rank - distance] : 1;
}

bool rp_broadcast_shapes(rp_shape *shape, const rp_shape *other) {
    int rank = shape->rank > other->rank ? shape->rank : other->rank;
    rp_dim extents[RP_MAX_RANK];
    for (int distance = 1; distance <= rank; distance++) {
        rp_dim left = from_end(shape, distance);
        rp_dim right = from_end(other, distance);
        if (left != 1 && right != 1 && rp_dims_clash(left, right)) {
            return false;
        }
        /* Of a dim and a number that must turn out equal, the number says more. */
        bool right_leads = left == 1 || (right != 1 && rp_dim_is_number(right));
        extents[rank - distance] = right_leads ? right : left;
    }
    shape->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        shape->extents[axis] = extents[axis];
    }
    return true;
}

static rp_tensor *elementwise(rp_op op, rp_tensor *const *operands, size_t count) {
    const char *name = rp_op_table[op].name;
    RP_RETURN_FAILED(rp_check_operands(name, operands, count));
    rp_tensor *a = operands[count - 2];
    rp_tensor *b = operands[count - 1];
    if (a->dtype != b->dtype) {
        return rp_mistake(rp_capture_of(a), name,
                          "cannot combine %s with %s; convert one with rp_cast", RP_TYPE_OF(a),
                          RP_TYPE_OF(b));
    }
    if (count == 2 && rp_shapes_match(&a->shape, &b->shape)) {
        return rp_record(op, operands, count, RP_NO_ATTRIBUTES);
    }
    rp_shape shape = operands[0]->shape;
    for (size_t i = 1; i < count; i++) {
        if (!rp_broadcast_shapes(&shape, &operands[i]->shape)) {
            rp_capture *capture = rp_capture_of(a);
            return rp_mistake(capture, name, "cannot broadcast %s with %s",
                              rp_shape_phrase(capture, operands[i - 1]->dtype, shape).text,
                              RP_TYPE_OF(operands[i]));
        }
    }
    rp_tensor *expanded[3];
    for (size_t i = 0; i < count; i++) {
        expanded[i] = rp_stretch(operands[i], &shape);
    }
    return rp_record(op, expanded, count, RP_NO_ATTRIBUTES);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names. */
#define UNARY(name, op)                                                                            \
    rp_tensor *name(rp_tensor *x) {                                                                \
        return rp_record(RP_OP_##op, &x, 1, RP_NO_ATTRIBUTES);                                     \
    }

UNARY(rp_detach, COPY)
UNARY(rp_neg, NEG)
UNARY(rp_abs, ABS)
UNARY(rp_bitwise_not, NOT)
UNARY(rp_sqrt, SQRT)
UNARY(rp_exp, EXP)
UNARY(rp_expm1, EXPM1)
UNARY(rp_log, LOG)
UNARY(rp_log1p, LOG1P)
UNARY(rp_erf, ERF)
UNARY(rp_sigmoid, SIGMOID)
UNARY(rp_sin, SIN)
UNARY(rp_cos, COS)
UNARY(rp_tan, TAN)
UNARY(rp_asin, ASIN)
UNARY(rp_acos, ACOS)
UNARY(rp_atan, ATAN)
UNARY(rp_sinh, SINH)
UNARY(rp_cosh, COSH)
UNARY(rp_tanh, TANH)
UNARY(rp_asinh, ASINH)
UNARY(rp_acosh, ACOSH)
UNARY(rp_atanh, ATANH)

#define BINARY(name, op, first, second)                                                            \
    rp_tensor *name(rp_tensor *first, rp_tensor *second) {                                         \
        return elementwise(RP_OP_##op, RP_TENSORS(first, second));                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

BINARY(rp_add, ADD, a, b)
BINARY(rp_sub, SUB, a, b)
BINARY(rp_mul, MUL, a, b)
BINARY(rp_div, DIV, a, b)
BINARY(rp_fmod, TRUNC_MOD, a, b)
BINARY(rp_pow, POW, base, exponent)
BINARY(rp_atan2, ATAN2, y, x)
BINARY(rp_maximum, MAX, a, b)
BINARY(rp_minimum, MIN, a, b)
BINARY(rp_eq, EQUAL, a, b)
BINARY(rp_ne, NOT_EQUAL, a, b)
BINARY(rp_lt, LESS, a, b)
BINARY(rp_le, LESS_EQUAL, a, b)
BINARY(rp_bitwise_and, AND, a, b)
BINARY(rp_bitwise_or, OR, a, b)
BINARY(rp_bitwise_xor, XOR, a, b)
BINARY(rp_bitwise_left_shift, SHIFT_LEFT, x, count)
BINARY(rp_bitwise_right_shift, SHIFT_RIGHT, x, count)

rp_tensor *rp_gt(rp_tensor *a, rp_tensor *b) {
    return rp_lt(b, a);
}

rp_tensor *rp_ge(rp_tensor *a, rp_tensor *b) {
    return rp_le(b, a);
}

rp_tensor *rp_where(rp_tensor *condition, rp_tensor *if_true, rp_tensor *if_false) {
    return elementwise(RP_OP_WHERE, RP_TENSORS(condition, if_true, if_false));
}

rp_tensor *rp_masked_fill(rp_tensor *x, rp_tensor *mask, double value) {
    RP_OPERANDS(x, mask);
    mask = rp_expand(mask, x->shape);
    return rp_where(mask, rp_constant_like(x, value), x);
}

rp_tensor *rp_keep_where(rp_tensor *condition, rp_tensor *x) {
    return rp_where(condition, x, rp_literal_like(x, 0));
}

rp_tensor *rp_zero_where(rp_tensor *condition, rp_tensor *x) {
    return rp_where(condition, rp_literal_like(x, 0), x);
}

rp_tensor *rp_cast(rp_tensor *x, rp_dtype dtype) {
    RP_OPERANDS(x);
    return x->dtype == dtype ? rp_present(x) : rp_record(RP_OP_CAST, &x, 1, RP_ATTRIBUTES(dtype));
}

rp_tensor *rp_widen(rp_tensor *x) {
    RP_OPERANDS(x);
    return rp_cast(x, rp_wide_dtype(x->dtype));
}

rp_tensor *rp_plus(rp_tensor *x, double value) {
    return rp_add(x, rp_literal_like(x, value));
}

rp_tensor *rp_times(rp_tensor *x, double value) {
    return rp_mul(x, rp_literal_like(x, value));
}

rp_tensor *rp_one_minus(rp_tensor *x) {
    return rp_sub(rp_literal_like(x, 1), x);
}

rp_tensor *rp_is_zero(rp_tensor *x) {
    return rp_eq(x, rp_literal_like(x, 0));
}

rp_tensor *rp_is_negative(rp_tensor *x) {
    return rp_lt(x, rp_literal_like(x, 0));
}

static rp_tensor *with_scalar(rp_op op, rp_tensor *x, double value) {
    RP_RETURN_FAILED(rp_check_operands(rp_op_describe(op)->name, &x, 1));
    rp_tensor *wide = rp_widen(x);
    rp_tensor *number = (op == RP_OP_POW ? rp_literal_like : rp_constant_like)(wide, value);
    return rp_cast(elementwise(op, RP_TENSORS(wide, number)), x->dtype);
}

rp_tensor *rp_add_scalar(rp_tensor *x, double value) {
    return with_scalar(RP_OP_ADD, x, value);
}

rp_tensor *rp_sub_scalar(rp_tensor *x, double value) {
    return with_scalar(RP_OP_SUB, x, value);
}

rp_tensor *rp_mul_scalar(rp_tensor *x, double value) {
    return with_scalar(RP_OP_MUL, x, value);
}

rp_tensor *rp_div_scalar(rp_tensor *x, double value) {
    return with_scalar(RP_OP_DIV, x, value);
}

rp_tensor *rp_square(rp_tensor *x) {
    return rp_mul(x, x);
}

rp_tensor *rp_reciprocal(rp_tensor *x) {
    RP_FLOATS(x);
    return rp_div(rp_literal_like(x, 1), x);
}

rp_tensor *rp_rsqrt(rp_tensor *x) {
    RP_FLOATS(x);
    return rp_cast(rp_reciprocal(rp_sqrt(rp_widen(x))), x->dtype);
}

static rp_tensor *cube(rp_tensor *x) {
    return rp_mul(rp_square(x), x);
}

static rp_tensor *reciprocal_square(rp_tensor *x) {
    return rp_reciprocal(rp_square(x));
}

rp_tensor *rp_pow_scalar(rp_tensor *x, double exponent) {
    /* The exponents for which PyTorch does not call pow either. */
    static const struct {
        double exponent;
        rp_tensor *(*function)(rp_tensor *);
    } shortcuts[] = {{2, rp_square},   {3, cube},           {0.5, rp_sqrt},
                     {-0.5, rp_rsqrt}, {-1, rp_reciprocal}, {-2, reciprocal_square}};
    RP_OPERANDS(x);
    for (size_t i = 0; i < RP_COUNT_OF(shortcuts) && rp_dtype_is_float(x->dtype); i++) {
        if (exponent == shortcuts[i].exponent) {
            return rp_cast(shortcuts[i].function(rp_widen(x)), x->dtype);
        }
    }
    return with_scalar(RP_OP_POW, x, exponent);
}

rp_tensor *rp_sign(rp_tensor *x) {
    RP_OPERANDS(x);
    rp_tensor *positive = rp_cast(rp_gt(x, rp_literal_like(x, 0)), x->dtype);
    return rp_sub(positive, rp_cast(rp_is_negative(x), x->dtype));
}

static rp_tensor *rounded(rp_op op, rp_tensor *x) {
    RP_RETURN_FAILED(rp_check_operands(rp_op_describe(op)->name, &x, 1));
    return rp_dtype_in(x->dtype, RP_CLASS_INTEGER) ? rp_present(x)
                                                   : rp_record(op, &x, 1, RP_NO_ATTRIBUTES);
}

rp_tensor *rp_floor(rp_tensor *x) {
    return rounded(RP_OP_FLOOR, x);
}

rp_tensor *rp_ceil(rp_tensor *x) {
    return rounded(RP_OP_CEIL, x);
}

rp_tensor *rp_trunc(rp_tensor *x) {
    return rounded(RP_OP_TRUNC, x);
}

rp_tensor *rp_round(rp_tensor *x) {
    return rounded(RP_OP_ROUND, x);
}

/* Selecting, where max and min would split the gradient, gives all of it to an `x` on the bound. */
static rp_tensor *within_or(rp_tensor *x, rp_tensor *within, rp_tensor *bound) {
    return rp_where(rp_logical_or(within, rp_isnan(x)), x, bound);
}

rp_tensor *rp_clamp(rp_tensor *x, rp_tensor *low, rp_tensor *high) {
    RP_OPERANDS(x, low ? low : x, high ? high : x);
    if (low) {
        x = within_or(x, rp_ge(x, low), low);
    }
    if (high) {
        x = within_or(x, rp_le(x, high), high);
    }
    return rp_present(x);
}

rp_tensor *rp_clamp_scalar(rp_tensor *x, double low, double high) {
    RP_OPERANDS(x);
    rp_tensor *least = low == -INFINITY ? NULL : rp_constant_like(x, low);
    return rp_clamp(x, least, high == INFINITY ? NULL : rp_constant_like(x, high));
}

/* Whether truncating division, which left `remainder`, rounded up. */
static rp_tensor *rounded_up(rp_tensor *remainder, rp_tensor *divisor) {
    rp_tensor *negative = rp_is_negative(remainder);
    rp_tensor *signs_differ = rp_ne(negative, rp_is_negative(divisor));
    return rp_logical_and(remainder, signs_differ);
}

rp_tensor *rp_remainder(rp_tensor *a, rp_tensor *b) {
    RP_OPERANDS(a, b);
    if (!rp_dtype_is_float(a->dtype)) {
        return elementwise(RP_OP_FLOOR_MOD, RP_TENSORS(a, b));
    }
    rp_tensor *remainder = rp_fmod(a, b);
    rp_tensor *wrong_sign = rounded_up(remainder, b);
    return rp_where(wrong_sign, rp_add(remainder, b), remainder);
}

/* floor(a / b) would be 1 too large where the quotient rounds up to an integer, as in 1 / 0.1. */
rp_tensor *rp_floor_divide(rp_tensor *a, rp_tensor *b) {
    RP_OPERANDS(a, b);
    if (!rp_dtype_is_float(a->dtype) || a->dtype != b->dtype) {
        return elementwise(RP_OP_FLOOR_DIV, RP_TENSORS(a, b));
    }
    rp_dtype dtype = a->dtype;
    a = rp_widen(a);
    b = rp_widen(b);
    rp_tensor *remainder = rp_fmod(a, b);
    rp_tensor *whole = rp_round(rp_div(rp_sub(a, remainder), b));
    whole = rp_sub(whole, rp_cast(rounded_up(remainder, b), whole->dtype));
    rp_tensor *quotient = rp_div(a, b);
    rp_tensor *signed_zero = rp_times(quotient, 0);
    whole = rp_where(rp_is_zero(whole), signed_zero, whole);
    return rp_detach(rp_cast(rp_where(rp_is_zero(b), quotient, whole), dtype));
}

rp_tensor *rp_trunc_divide(rp_tensor *a, rp_tensor *b) {
    RP_OPERANDS(a, b);
    return rp_dtype_is_float(a->dtype) ? rp_trunc(rp_div(a, b))
                                       : elementwise(RP_OP_TRUNC_DIV, RP_TENSORS(a, b));
}

rp_tensor *rp_isnan(rp_tensor *x) {
    return rp_ne(x, x);
}

rp_tensor *rp_isinf(rp_tensor *x) {
    RP_OPERANDS(x);
    if (!rp_dtype_is_float(x->dtype)) {
        return rp_zeros(rp_capture_of(x), RP_BOOL, x->shape);
    }
    rp_tensor *magnitude = rp_abs(x);
    return rp_eq(magnitude, rp_literal_like(x, INFINITY));
}

rp_tensor *rp_isfinite(rp_tensor *x) {
    RP_OPERANDS(x);
    if (!rp_dtype_is_float(x->dtype)) {
        return rp_ones(rp_capture_of(x), RP_BOOL, x->shape);
    }
    rp_tensor *magnitude = rp_abs(x);
    return rp_lt(magnitude, rp_literal_like(x, INFINITY));
}

rp_tensor *rp_logical_not(rp_tensor *x) {
    return rp_bitwise_not(rp_cast(x, RP_BOOL));
}

static rp_tensor *logical(rp_op op, rp_tensor *a, rp_tensor *b) {
    RP_RETURN_FAILED(rp_check_operands(rp_op_describe(op)->name, RP_TENSORS(a, b)));
    a = rp_cast(a, RP_BOOL);
    b = rp_cast(b, RP_BOOL);
    return elementwise(op, RP_TENSORS(a, b));
}

rp_tensor *rp_logical_and(rp_tensor *a, rp_tensor *b) {
    return logical(RP_OP_AND, a, b);
}

rp_tensor *rp_logical_or(rp_tensor *a, rp_tensor *b) {
    return logical(RP_OP_OR, a, b);
}

rp_tensor *rp_logical_xor(rp_tensor *a, rp_tensor *b) {
    return logical(RP_OP_XOR, a, b);
}

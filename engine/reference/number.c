#include "engine/reference/number.h"

#include <assert.h>
#include <math.h>

static rp_number real(double value) {
    return (rp_number){.real = value};
}

static rp_number integer(uint64_t value) {
    return (rp_number){.integer = value};
}

rp_number rp_number_of_bits(rp_dtype dtype, uint64_t bits) {
    return rp_dtype_is_float(dtype) ? real(rp_bits_to_double(dtype, bits))
                                    : integer((uint64_t)rp_bits_to_integer(dtype, bits));
}

uint64_t rp_number_to_bits(rp_dtype dtype, rp_number number) {
    return rp_dtype_is_float(dtype) ? rp_bits_from_double(dtype, number.real)
                                    : rp_bits_wrap(dtype, number.integer);
}

rp_number rp_number_cast(rp_dtype from, rp_dtype to, rp_number number) {
    if (rp_dtype_is_float(from)) {
        return rp_number_of_bits(to, rp_bits_from_double(to, number.real));
    }
    if (!rp_dtype_is_float(to)) {
        return number;
    }
    bool is_signed = rp_dtype_in(from, RP_CLASS_SIGNED);
    if (to == RP_F64) {
        return real(is_signed ? (double)(int64_t)number.integer : (double)number.integer);
    }
    /* By way of double, a 64-bit integer would be rounded twice. */
    return real(is_signed ? (float)(int64_t)number.integer : (float)number.integer);
}

/* exp(-x) overflows while the result is still a subnormal number. */
static double sigmoid(double x) {
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static double (*const real_functions[RP_OP_END])(double) = {
    [RP_OP_ABS] = fabs,    [RP_OP_FLOOR] = floor,     [RP_OP_CEIL] = ceil,
    [RP_OP_TRUNC] = trunc, [RP_OP_ROUND] = nearbyint, [RP_OP_SQRT] = sqrt,
    [RP_OP_EXP] = exp,     [RP_OP_LOG] = log,         [RP_OP_TANH] = tanh,
    [RP_OP_ERF] = erf,     [RP_OP_SIGMOID] = sigmoid, [RP_OP_EXPM1] = expm1,
    [RP_OP_LOG1P] = log1p, [RP_OP_SIN] = sin,         [RP_OP_COS] = cos,
    [RP_OP_TAN] = tan,     [RP_OP_ASIN] = asin,       [RP_OP_ACOS] = acos,
    [RP_OP_ATAN] = atan,   [RP_OP_SINH] = sinh,       [RP_OP_COSH] = cosh,
    [RP_OP_ASINH] = asinh, [RP_OP_ACOSH] = acosh,     [RP_OP_ATANH] = atanh,
};

static rp_number apply_to_reals(rp_op op, double a, double b) {
    switch (op) {
    case RP_OP_COPY:
        return real(a);
    case RP_OP_NEG:
        return real(-a);
    case RP_OP_ADD:
        return real(a + b);
    case RP_OP_SUB:
        return real(a - b);
    case RP_OP_MUL:
        return real(a * b);
    case RP_OP_DIV:
        return real(a / b);
    case RP_OP_TRUNC_MOD:
        return real(fmod(a, b));
    case RP_OP_POW:
        return real(pow(a, b));
    case RP_OP_ATAN2:
        return real(atan2(a, b));
    case RP_OP_MAX:
        return real(isnan(a) || a >= b ? a : b);
    case RP_OP_MIN:
        return real(isnan(a) || a <= b ? a : b);
    case RP_OP_EQUAL:
        return integer(a == b);
    case RP_OP_NOT_EQUAL:
        return integer(a != b);
    case RP_OP_LESS:
        return integer(a < b);
    case RP_OP_LESS_EQUAL:
        return integer(a <= b);
    default:
        assert(real_functions[op]);
        return real(real_functions[op](a));
    }
}

static bool is_less(rp_dtype dtype, uint64_t a, uint64_t b) {
    return rp_dtype_in(dtype, RP_CLASS_SIGNED) ? (int64_t)a < (int64_t)b : a < b;
}

static bool is_negative(rp_dtype dtype, uint64_t a) {
    return is_less(dtype, a, 0);
}

static uint64_t magnitude(rp_dtype dtype, uint64_t a) {
    return is_negative(dtype, a) ? -a : a;
}

/* Works on magnitudes, so that the least integer divided by -1 wraps. */
static uint64_t divide(rp_op op, rp_dtype dtype, uint64_t a, uint64_t b) {
    if (b == 0) {
        return 0;
    }
    bool signs_differ = is_negative(dtype, a) != is_negative(dtype, b);
    uint64_t quotient = magnitude(dtype, a) / magnitude(dtype, b);
    quotient = signs_differ ? -quotient : quotient;
    if ((op == RP_OP_FLOOR_DIV || op == RP_OP_FLOOR_MOD) && signs_differ && quotient * b != a) {
        quotient--;
    }
    return op == RP_OP_TRUNC_DIV || op == RP_OP_FLOOR_DIV ? quotient : a - quotient * b;
}

static uint64_t power(rp_dtype dtype, uint64_t base, uint64_t exponent) {
    if (is_negative(dtype, exponent) && magnitude(dtype, base) != 1) {
        return 0;
    }
    uint64_t result = 1;
    for (uint64_t left = magnitude(dtype, exponent); left; left >>= 1) {
        result *= left & 1 ? base : 1;
        base *= base;
    }
    return result;
}

/* A negative count is a huge one, and a count between the width and 64 empties the bits that are
 * kept. */
static uint64_t shift_right(rp_dtype dtype, uint64_t a, uint64_t count) {
    uint64_t sign = is_negative(dtype, a) ? UINT64_MAX : 0;
    return count < 64 ? ((a ^ sign) >> count) ^ sign : sign;
}

static uint64_t apply_to_integers(rp_op op, rp_dtype dtype, uint64_t a, uint64_t b) {
    switch (op) {
    case RP_OP_NEG:
        return -a;
    case RP_OP_ABS:
        return magnitude(dtype, a);
    case RP_OP_NOT:
        return dtype == RP_BOOL ? !a : ~a;
    case RP_OP_ADD:
        return a + b;
    case RP_OP_SUB:
        return a - b;
    case RP_OP_MUL:
        return a * b;
    case RP_OP_TRUNC_DIV:
    case RP_OP_FLOOR_DIV:
    case RP_OP_TRUNC_MOD:
    case RP_OP_FLOOR_MOD:
        return divide(op, dtype, a, b);
    case RP_OP_POW:
        return power(dtype, a, b);
    case RP_OP_MAX:
        return is_less(dtype, a, b) ? b : a;
    case RP_OP_MIN:
        return is_less(dtype, b, a) ? b : a;
    case RP_OP_AND:
        return a & b;
    case RP_OP_OR:
        return a | b;
    case RP_OP_XOR:
        return a ^ b;
    case RP_OP_SHIFT_LEFT:
        return b < 64 ? a << b : 0;
    case RP_OP_SHIFT_RIGHT:
        return shift_right(dtype, a, b);
    case RP_OP_EQUAL:
        return a == b;
    case RP_OP_NOT_EQUAL:
        return a != b;
    case RP_OP_LESS:
        return is_less(dtype, a, b);
    case RP_OP_LESS_EQUAL:
        return !is_less(dtype, b, a);
    default:
        assert(op == RP_OP_COPY);
        return a;
    }
}

rp_number rp_number_apply(rp_op op, rp_dtype dtype, rp_number a, rp_number b) {
    if (rp_dtype_is_float(dtype)) {
        return apply_to_reals(op, a.real, b.real);
    }
    return integer(apply_to_integers(op, dtype, a.integer, b.integer));
}

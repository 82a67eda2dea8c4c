/* The gradients of the elementwise primitives. */
#include "capture/derivatives.h"

#include <math.h>

/* For y = f(x) with the gradient g. */
#define UNARY(name, formula)                                                                       \
    static rp_tensor *name##_derivative(const rp_edge *edge) {                                     \
        rp_tensor *g = edge->gradient;                                                             \
        __attribute__((unused)) rp_tensor *x = edge->operands[0];                                  \
        __attribute__((unused)) rp_tensor *y = edge->result;                                       \
        return formula;                                                                            \
    }

UNARY(cast, rp_cast(g, x->dtype))
UNARY(neg, rp_neg(g))
UNARY(abs, rp_mul(g, rp_sign(x)))
UNARY(sqrt, rp_div(g, rp_times(y, 2)))
UNARY(exp, rp_mul(g, y))
UNARY(log, rp_div(g, x))
UNARY(tanh, rp_mul(g, rp_one_minus(rp_square(y))))
UNARY(erf, rp_mul(g, rp_times(rp_exp(rp_neg(rp_square(x))), M_2_SQRTPI)))
UNARY(sigmoid, rp_mul(g, rp_mul(y, rp_one_minus(y))))
UNARY(expm1, rp_mul(g, rp_plus(y, 1)))
UNARY(log1p, rp_div(g, rp_plus(x, 1)))
UNARY(sin, rp_mul(g, rp_cos(x)))
UNARY(cos, rp_mul(g, rp_neg(rp_sin(x))))
UNARY(tan, rp_mul(g, rp_plus(rp_square(y), 1)))
UNARY(asin, rp_div(g, rp_sqrt(rp_one_minus(rp_square(x)))))
UNARY(acos, rp_div(g, rp_neg(rp_sqrt(rp_one_minus(rp_square(x))))))
UNARY(atan, rp_div(g, rp_plus(rp_square(x), 1)))
UNARY(sinh, rp_mul(g, rp_cosh(x)))
UNARY(cosh, rp_mul(g, rp_sinh(x)))
UNARY(asinh, rp_div(g, rp_sqrt(rp_plus(rp_square(x), 1))))
UNARY(acosh, rp_div(g, rp_sqrt(rp_plus(rp_square(x), -1))))
UNARY(atanh, rp_div(g, rp_one_minus(rp_square(x))))

static rp_tensor *add_derivative(const rp_edge *edge) {
    return edge->gradient;
}

static rp_tensor *sub_derivative(const rp_edge *edge) {
    return edge->index == 0 ? edge->gradient : rp_neg(edge->gradient);
}

static rp_tensor *mul_derivative(const rp_edge *edge) {
    return rp_mul(edge->gradient, edge->operands[1 - edge->index]);
}

static rp_tensor *div_derivative(const rp_edge *edge) {
    if (!*edge->shared) {
        *edge->shared = rp_div(edge->gradient, edge->operands[1]);
    }
    return edge->index == 0 ? *edge->shared : rp_neg(rp_mul(*edge->shared, edge->result));
}

static rp_tensor *trunc_mod_derivative(const rp_edge *edge) {
    if (edge->index == 0) {
        return edge->gradient;
    }
    return rp_neg(rp_mul(edge->gradient, rp_trunc_divide(edge->operands[0], edge->operands[1])));
}

/* Where the formula would be 0 times infinity, the gradient is 0. The base is replaced there, and
 * not the result, so that the next derivative is finite too. */
static rp_tensor *pow_derivative(const rp_edge *edge) {
    rp_tensor *base = edge->operands[0];
    rp_tensor *exponent = edge->operands[1];
    rp_tensor *zero_base = rp_is_zero(base);
    if (edge->index == 0) {
        base = rp_masked_fill(base, rp_logical_and(zero_base, rp_is_zero(exponent)), 1);
        return rp_mul(edge->gradient, rp_mul(exponent, rp_pow(base, rp_plus(exponent, -1))));
    }
    rp_tensor *flat = rp_logical_and(zero_base, rp_logical_not(rp_is_negative(exponent)));
    return rp_mul(edge->gradient, rp_mul(edge->result, rp_log(rp_masked_fill(base, flat, 1))));
}

static rp_tensor *atan2_derivative(const rp_edge *edge) {
    rp_tensor *y = edge->operands[0];
    rp_tensor *x = edge->operands[1];
    rp_tensor *y_squared = rp_square(y);
    rp_tensor *scaled = rp_div(edge->gradient, rp_add(y_squared, rp_square(x)));
    return rp_mul(scaled, edge->index == 0 ? x : rp_neg(y));
}

/* Equal operands get half each. */
static rp_tensor *extreme_derivative(const rp_edge *edge) {
    rp_tensor *own = edge->operands[edge->index];
    rp_tensor *other = edge->operands[1 - edge->index];
    rp_tensor *half = rp_times(edge->gradient, 0.5);
    rp_tensor *share = rp_where(rp_eq(own, other), half, edge->gradient);
    return rp_zero_where(edge->op == RP_OP_MAX ? rp_lt(own, other) : rp_gt(own, other), share);
}

static rp_tensor *where_derivative(const rp_edge *edge) {
    return edge->index == 1 ? rp_keep_where(edge->operands[0], edge->gradient)
                            : rp_zero_where(edge->operands[0], edge->gradient);
}

rp_derivative rp_elementwise_derivative_of(rp_op op) {
    static const rp_derivative derivatives[RP_OP_END] = {
        [RP_OP_CAST] = cast_derivative,
        [RP_OP_NEG] = neg_derivative,
        [RP_OP_ABS] = abs_derivative,
        [RP_OP_SQRT] = sqrt_derivative,
        [RP_OP_EXP] = exp_derivative,
        [RP_OP_LOG] = log_derivative,
        [RP_OP_TANH] = tanh_derivative,
        [RP_OP_ERF] = erf_derivative,
        [RP_OP_SIGMOID] = sigmoid_derivative,
        [RP_OP_EXPM1] = expm1_derivative,
        [RP_OP_LOG1P] = log1p_derivative,
        [RP_OP_SIN] = sin_derivative,
        [RP_OP_COS] = cos_derivative,
        [RP_OP_TAN] = tan_derivative,
        [RP_OP_ASIN] = asin_derivative,
        [RP_OP_ACOS] = acos_derivative,
        [RP_OP_ATAN] = atan_derivative,
        [RP_OP_SINH] = sinh_derivative,
        [RP_OP_COSH] = cosh_derivative,
        [RP_OP_ASINH] = asinh_derivative,
        [RP_OP_ACOSH] = acosh_derivative,
        [RP_OP_ATANH] = atanh_derivative,
        [RP_OP_ADD] = add_derivative,
        [RP_OP_SUB] = sub_derivative,
        [RP_OP_MUL] = mul_derivative,
        [RP_OP_DIV] = div_derivative,
        [RP_OP_TRUNC_MOD] = trunc_mod_derivative,
        [RP_OP_POW] = pow_derivative,
        [RP_OP_ATAN2] = atan2_derivative,
        [RP_OP_MAX] = extreme_derivative,
        [RP_OP_MIN] = extreme_derivative,
        [RP_OP_WHERE] = where_derivative,
    };
    return derivatives[op];
}

bool rp_op_stops_gradient(rp_op op) {
    return op == RP_OP_COPY || op == RP_OP_FLOOR || op == RP_OP_CEIL || op == RP_OP_TRUNC ||
           op == RP_OP_ROUND;
}

/* Elementwise ops on intervals. Between its ends and zero an operand moves the result one way only,
 * so the results at those points enclose all others; `is_smooth` turns away the exceptions. */
#include "engine/audit/rules.h"

#include <float.h>

bool rp_elementwise_is_exact(rp_op op, rp_dtype dtype) {
    bool transcendental =
        (op >= RP_OP_EXP && op <= RP_OP_ATANH) || op == RP_OP_POW || op == RP_OP_ATAN2;
    return !transcendental || !rp_dtype_is_float(dtype);
}

static bool is_point(interval x) {
    return x.low == x.high || isnan(x.high);
}

static bool is_smooth(rp_op op, interval a, interval b) {
    if (is_point(a) && is_point(b)) {
        return true;
    }
    switch (op) {
    case RP_OP_SIN:
    case RP_OP_TAN:
        return a.high - a.low < 1 && cos(a.low) * cos(a.high) > 0;
    case RP_OP_COS:
        return a.high - a.low < 1 && (sin(a.low) * sin(a.high) > 0 || a.low * a.high <= 0);
    case RP_OP_POW:
        /* pow(1, NaN) is 1. */
        return !isnan(b.low) && (is_point(b) || a.low > 0);
    case RP_OP_EQUAL:
    case RP_OP_NOT_EQUAL:
        return !(a.high >= b.low && b.high >= a.low);
    case RP_OP_TRUNC_MOD:
        return false;
    default:
        return true;
    }
}

static bool is_below(double a, double b) {
    return a < b || (a == b && signbit(a) && !signbit(b));
}

typedef struct samples {
    int count;
    double points[4];
} samples;

static samples samples_of(interval x) {
    samples result = {1, {x.low}};
    if (x.low > 0 || x.high < 0) {
        return x.low == x.high ? result : (samples){2, {x.low, x.high}};
    }
    const double others[] = {-0.0, 0.0, x.high};
    for (size_t i = 0; i < RP_COUNT_OF(others); i++) {
        if (is_below(x.low, others[i]) && !is_below(x.high, others[i])) {
            result.points[result.count++] = others[i];
        }
    }
    return result;
}

/* What a transcendental function may give where the true value is y. Zeros, infinities and the
 * sign are exact. The f64 sigmoid may be 1 / (1 + exp(-x)), which has no subnormal results. */
static interval with_function_error(rp_op op, rp_dtype dtype, double y) {
    if (y == 0 || !isfinite(y)) {
        return (interval){y, y};
    }
    precision p = rp_precision_of(dtype);
    double error = FUNCTION_ULPS * fmax(2 * p.unit * fabs(y), p.least);
    error += op == RP_OP_SIGMOID && dtype == RP_F64 ? DBL_MIN : 0;
    double near = fmax(fabs(y) - error, 0);
    double far = fabs(y) + error;
    return y > 0 ? (interval){near, far} : (interval){-far, -near};
}

/* Comparisons give 0 or 1, and a cast gives its operand, to be converted when it is stored. */
static interval apply_to_points(rp_op op, rp_dtype from, rp_dtype to, double a, double b) {
    double y = a;
    if (op != RP_OP_CAST) {
        rp_number result = rp_number_apply(op, from, (rp_number){a}, (rp_number){b});
        y = to == RP_BOOL ? (double)result.integer : result.real;
    } else if (to == RP_BOOL) {
        y = a != 0;
    }
    return rp_elementwise_is_exact(op, from) ? (interval){y, y} : with_function_error(op, from, y);
}

static interval apply_to_intervals(rp_op op, rp_dtype from, rp_dtype to, interval a, interval b) {
    if (interval_is_unknown(a) || interval_is_unknown(b) || !is_smooth(op, a, b)) {
        return UNKNOWN;
    }
    samples left = samples_of(a);
    samples right = rp_op_describe(op)->arity == 2 ? samples_of(b) : (samples){1, {0}};
    interval hull = {INFINITY, -INFINITY};
    int nans = 0;
    for (int i = 0; i < left.count * right.count; i++) {
        interval y = apply_to_points(op, from, to, left.points[i / right.count],
                                     right.points[i % right.count]);
        nans += isnan(y.low) != 0;
        hull.low = is_below(y.low, hull.low) ? y.low : hull.low;
        hull.high = is_below(hull.high, y.high) ? y.high : hull.high;
    }
    /* Between two points outside a function's domain there may be some inside it. */
    bool surely_nan = isnan(a.high) || isnan(b.high) || (is_point(a) && is_point(b));
    if (nans == left.count * right.count && surely_nan) {
        return (interval){NAN, NAN};
    }
    /* A negative base has no power but at whole exponents, and at an infinite end. */
    bool hides_nan = op == RP_OP_POW && isinf(a.low) && !is_point(a);
    return nans > 0 || hides_nan ? UNKNOWN : hull;
}

static void bound_float_element(const question *q, int64_t i) {
    const rp_bounds *a = &q->operands[0];
    const rp_bounds *b = &q->operands[q->operand_count - 1];
    interval y = apply_to_intervals(q->op, a->low.dtype, q->results->low.dtype, interval_at(a, i),
                                    interval_at(b, i));
    if (!interval_is_unknown(y)) {
        rp_bounds_set(q->results, i, y);
    }
}

static bool is_known(const rp_bounds *integers, int64_t i) {
    return rp_array_bits(&integers->low, i) == rp_array_bits(&integers->high, i);
}

static void bound_integer_element(const question *q, int64_t i) {
    const rp_bounds *a = &q->operands[0];
    const rp_bounds *b = &q->operands[q->operand_count - 1];
    if (!is_known(a, i) || !is_known(b, i)) {
        return;
    }
    rp_number x = rp_number_load(&a->low, i);
    rp_number y = q->op == RP_OP_CAST
                      ? rp_number_cast(a->low.dtype, q->results->low.dtype, x)
                      : rp_number_apply(q->op, a->low.dtype, x, rp_number_load(&b->low, i));
    rp_number_store(&q->results->low, i, y);
    rp_number_store(&q->results->high, i, y);
}

static void bound_choice(const question *q, int64_t i) {
    if (is_known(&q->operands[0], i)) {
        const rp_bounds *chosen = &q->operands[rp_array_bits(&q->operands[0].low, i) ? 1 : 2];
        rp_bits_store(chosen->low.dtype, q->results->low.data, i, rp_array_bits(&chosen->low, i));
        rp_bits_store(chosen->low.dtype, q->results->high.data, i, rp_array_bits(&chosen->high, i));
    }
}

void rp_bound_elementwise(const question *q) {
    bool is_float = rp_dtype_is_float(q->operands[0].low.dtype);
    for (int64_t i = 0, count = rp_array_count(&q->results->low); i < count; i++) {
        if (q->op == RP_OP_WHERE) {
            bound_choice(q, i);
        } else if (is_float) {
            bound_float_element(q, i);
        } else {
            bound_integer_element(q, i);
        }
    }
}

/* Gathering each element's own offset tells where the updates go. */
static rp_array scatter_targets(const question *q) {
    rp_array operands[2] = {rp_scratch_array(q, RP_I64, q->operands[0].low.shape),
                            q->operands[1].low};
    for (int64_t i = 0, count = rp_array_count(&operands[0]); i < count; i++) {
        ((int64_t *)operands[0].data)[i] = i;
    }
    question gather = {RP_OP_GATHER, &q->attributes[RP_COMBINED_AXES], .attribute_count = 1,
                       .scratch = q->scratch};
    rp_array targets = rp_scratch_array(q, RP_I64, operands[1].shape);
    rp_evaluate_into(&gather, operands, &targets);
    return targets;
}

void rp_bound_scatter(const question *q) {
    rp_op combiner = (rp_op)q->attributes[RP_COMBINER];
    rp_dtype dtype = q->results->low.dtype;
    for (int64_t i = 0, count = rp_array_count(&q->results->low); i < count; i++) {
        rp_bounds_set(q->results, i, interval_at(&q->operands[0], i));
    }
    rp_array targets = scatter_targets(q);
    for (int64_t i = 0, count = rp_array_count(&targets); i < count; i++) {
        int64_t target = ((const int64_t *)targets.data)[i];
        rp_bounds_set(q->results, target,
                      apply_to_intervals(combiner, dtype, dtype, interval_at(q->results, target),
                                         interval_at(&q->operands[2], i)));
    }
}

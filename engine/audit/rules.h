/* What the rules that bound each kind of op share. */
#ifndef RP_ENGINE_AUDIT_RULES_H
#define RP_ENGINE_AUDIT_RULES_H

#include "base/arithmetic.h"
#include "engine/audit/bounds.h"
#include "engine/reference/number.h"

#include <math.h>

#define FUNCTION_ULPS 4

/* An element of a float array; -0 is below 0. An exact NaN has NaN at both ends. An unknown element
 * has NaN at the low end alone, which views and maxima pass on by themselves. An integer is unknown
 * if its ends differ. */
typedef struct interval {
    double low;
    double high;
} interval;

#define UNKNOWN ((interval){NAN, 0})

static inline interval interval_at(const rp_bounds *b, int64_t index) {
    double low = rp_number_load(&b->low, index).real;
    return (interval){low, rp_bounds_are_exact(b) ? low : rp_number_load(&b->high, index).real};
}

static inline bool interval_is_unknown(interval x) {
    return isnan(x.low) && !isnan(x.high);
}

/* One node to bound. Its results exist already, with every element unknown. */
typedef struct question {
    rp_op op;
    const int64_t *attributes;
    uint32_t attribute_count;
    uint32_t operand_count;
    rp_bounds operands[RP_MAX_OPERANDS];
    rp_bounds *results;
    rp_arena *scratch; /* guarded; lasts until the question is answered */
} question;

void rp_bound_elementwise(const question *q);
void rp_bound_scatter(const question *q);
/* A reduce, scan, matmul or convolution of floats that adds or multiplies. */
void rp_bound_accumulation(const question *q);
void rp_bound_attention(const question *q);
void rp_bound_attention_gradient(const question *q);

/* Whether a back end must give the reference's very bits for exact operands of this dtype. */
bool rp_elementwise_is_exact(rp_op op, rp_dtype dtype);

/* Zeros, in the question's scratch memory. */
rp_array rp_scratch_array(const question *q, rp_dtype dtype, rp_shape shape);

/* Fills `result` with the question's op on other operands, which may have another dtype. */
void rp_evaluate_into(const question *q, const rp_array *operands, const rp_array *result);

/* Rounds both ends to the dtype. */
void rp_bounds_set(rp_bounds *b, int64_t index, interval x);
/* The same, and lets a zero have either sign. */
void rp_bounds_set_unsigned(rp_bounds *b, int64_t index, interval x);

/* The arithmetic that a float dtype is computed in. */
typedef struct precision {
    int digits;
    double unit;     /* the greatest relative error of a rounding */
    double least;    /* subnormal number */
    double greatest; /* finite number */
} precision;

precision rp_precision_of(rp_dtype dtype);

/* Bounds the relative error of `count` roundings, in the back end and in the doubles used here. */
static inline double rounding_error(precision p, double count) {
    return expm1(count * (p.unit + 0x1p-51));
}

/* A middle and a radius: the form of an interval that suits sums. */
typedef struct ball {
    double middle;
    double radius;
} ball;

static inline ball ball_of(interval x) {
    if (x.low == x.high || isnan(x.high)) {
        return (ball){x.low, 0};
    }
    double middle = x.low / 2 + x.high / 2;
    return (ball){middle, fmax(x.high - middle, middle - x.low)};
}

static inline interval interval_of(ball x) {
    return (interval){x.middle - x.radius, x.middle + x.radius};
}

#endif

/* What the rules that bound each kind of op share. */
#ifndef RP_TESTS_FUZZ_RULES_H
#define RP_TESTS_FUZZ_RULES_H

#include "tests/fuzz/bounds.h"

#define FUNCTION_ULPS 4

/* One node to bound. Its results exist already, with every element unknown. */
typedef struct question {
    rp_op op;
    const int64_t *attributes;
    uint32_t attribute_count;
    uint32_t operand_count;
    bounds operands[RP_MAX_OPERANDS];
    bounds *results;
} question;

void bound_elementwise(const question *q);
void bound_scatter(const question *q);
/* A reduce, scan, matmul or convolution of floats that adds or multiplies. */
void bound_accumulation(const question *q);
void bound_attention(const question *q);
void bound_attention_gradient(const question *q);

/* Whether a back end must give the reference's very bits for exact operands of this dtype. */
bool elementwise_is_exact(rp_op op, rp_dtype dtype);

/* The question's op on other operands, which may have another dtype. */
rp_array evaluate_as(const question *q, const rp_array *operands, rp_dtype dtype, rp_shape shape);

/* Rounds both ends to the dtype. */
void bounds_set(bounds *b, int64_t index, interval x);
/* The same, and lets a zero have either sign. */
void bounds_set_unsigned(bounds *b, int64_t index, interval x);

/* The arithmetic that a float dtype is computed in. */
typedef struct precision {
    int digits;
    double unit;     /* the greatest relative error of a rounding */
    double least;    /* subnormal number */
    double greatest; /* finite number */
} precision;

precision precision_of(rp_dtype dtype);

/* Bounds the relative error of `count` roundings, in the back end and in the tester's doubles. */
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

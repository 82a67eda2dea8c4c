/* Sums and products of floats, taken in any order, with or without fused multiply-adds.
 *
 * Each of these ops is linear in every element. So the same op, in f64, on the middles of the
 * intervals gives the middle of the result; on their magnitudes with and without the radii it gives
 * two numbers whose difference bounds the radius; and the greater of those bounds every partial
 * result, and with it the rounding error. */
#include "engine/audit/rules.h"

typedef enum aspect {
    MIDDLE,
    MAGNITUDE, /* 0 for an infinity or a NaN, which the middle accounts for */
    REACH,     /* magnitude and radius; NaN if the element is in doubt */
    GROWTH,    /* the reach, or 1 if that is more: bounds a product of any of the elements */
    ASPECTS
} aspect;

typedef struct accumulation {
    const question *q;
    precision precision;
    bool is_product;
    bool keeps_specials; /* infinities and NaN give the same result in every order */
    bool has_specials;
    bool has_width; /* some reach is not its magnitude */
    int aspects;    /* how many it needs */
    double terms;
    double relative_error;
    double quantum; /* every term is a whole multiple of this */
} accumulation;

static double lowest_bit(double x) {
    if (x == 0 || !isfinite(x)) {
        return INFINITY;
    }
    int exponent = 0;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(x), &exponent), 53);
    return ldexp(1, exponent - 53 + __builtin_ctzll(digits));
}

/* Notes the operand's quantum, and fills one f64 array for each aspect. */
static void take_apart(accumulation *a, uint32_t operand, rp_array parts[ASPECTS][2]) {
    const rp_bounds *b = &a->q->operands[operand];
    for (int k = 0; k < a->aspects; k++) {
        parts[k][operand] = rp_scratch_array(a->q, RP_F64, b->low.shape);
    }
    double quantum = 1;
    for (int64_t i = 0, count = rp_array_count(&b->low); i < count; i++) {
        interval x = interval_at(b, i);
        ball element = ball_of(x);
        bool special = !isfinite(element.middle);
        double magnitude = special ? 0 : fabs(element.middle);
        bool in_doubt = interval_is_unknown(x) || (special && !a->keeps_specials) ||
                        (special && x.low < x.high);
        double reach = in_doubt ? NAN : magnitude + element.radius;
        const double values[ASPECTS] = {element.middle, magnitude, reach, reach < 1 ? 1 : reach};
        for (int k = 0; k < a->aspects; k++) {
            ((double *)parts[k][operand].data)[i] = values[k];
        }
        quantum = fmin(quantum, fmin(lowest_bit(x.low), lowest_bit(x.high)));
        a->has_specials |= special;
        a->has_width |= reach != magnitude;
    }
    a->quantum *= quantum;
}

static double ratio(const rp_array *array, int64_t parts) {
    return (double)rp_array_count(array) / (double)rp_max_i64(parts, 1);
}

/* At most this many go into one element of the result. */
static double count_terms(const question *q) {
    const rp_array *first = &q->operands[0].low;
    const rp_array *second = &q->operands[1].low;
    switch (q->op) {
    case RP_OP_REDUCE:
        return ratio(first, rp_array_count(&q->results->low));
    case RP_OP_SCAN:
        return (double)first->shape.extents[q->attributes[RP_COMBINED_AXES]];
    case RP_OP_MATMUL:
        return (double)first->shape.extents[first->shape.rank - 1];
    case RP_OP_CONVOLUTION:
        return ratio(second, second->shape.extents[0]);
    default:
        return ratio(second, second->shape.extents[1]);
    }
}

static interval bound_element(const accumulation *a, const double *values) {
    double reach = values[REACH];
    double growth = a->is_product ? values[GROWTH] : 1;
    if (!(fmax(reach, growth) < a->precision.greatest / 2) || isnan(reach)) {
        return UNKNOWN;
    }
    if (!isfinite(values[MIDDLE])) {
        return (interval){values[MIDDLE], values[MIDDLE]};
    }
    double radius = reach - values[MAGNITUDE];
    bool never_rounds = !a->is_product && a->quantum >= a->precision.least &&
                        reach < ldexp(a->quantum, a->precision.digits - 1);
    if (!never_rounds) {
        /* Sums do not underflow, but products do. */
        bool multiplies = a->is_product || a->q->operand_count == 2;
        radius += reach * a->relative_error;
        radius += multiplies ? 2 * a->terms * growth * a->precision.least : 0;
    }
    return interval_of((ball){values[MIDDLE], radius});
}

static accumulation accumulation_of(const question *q) {
    bool is_product = q->operand_count == 1 && q->attributes[RP_COMBINER] == RP_OP_MUL;
    bool exact_matmul = q->op == RP_OP_MATMUL && rp_bounds_are_exact(&q->operands[0]) &&
                        rp_bounds_are_exact(&q->operands[1]);
    precision arithmetic = rp_precision_of(q->results->low.dtype);
    return (accumulation){.q = q,
                          .precision = arithmetic,
                          .is_product = is_product,
                          .keeps_specials = exact_matmul || (q->operand_count == 1 && !is_product),
                          .aspects = is_product ? ASPECTS : GROWTH,
                          .terms = count_terms(q),
                          .relative_error = rounding_error(arithmetic, count_terms(q) + 1),
                          .quantum = 1};
}

static void bound_from_parts(const accumulation *a, rp_array parts[ASPECTS][2]) {
    rp_bounds *result = a->q->results;
    rp_array totals[ASPECTS];
    for (int k = 0; k < a->aspects; k++) {
        if (k == REACH && !a->has_width) {
            totals[k] = totals[MAGNITUDE];
            continue;
        }
        totals[k] = rp_scratch_array(a->q, RP_F64, result->low.shape);
        rp_evaluate_into(a->q, parts[k], &totals[k]);
    }
    for (int64_t i = 0, count = rp_array_count(&result->low); i < count; i++) {
        double values[ASPECTS] = {0};
        for (int k = 0; k < a->aspects; k++) {
            values[k] = ((const double *)totals[k].data)[i];
        }
        rp_bounds_set_unsigned(result, i, bound_element(a, values));
    }
}

void rp_bound_accumulation(const question *q) {
    accumulation a = accumulation_of(q);
    rp_array parts[ASPECTS][2] = {0};
    for (uint32_t i = 0; i < q->operand_count; i++) {
        take_apart(&a, i, parts);
    }
    /* A back end may multiply by a convolution's padding and gaps, or skip them. */
    bool is_convolution = q->operand_count == 2 && q->op != RP_OP_MATMUL;
    if (!is_convolution || !a.has_specials) {
        bound_from_parts(&a, parts);
    }
}

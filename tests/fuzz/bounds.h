/* What a correct back end may compute: an interval for every element of every value.
 *
 * Most elements are exact, and must match bit for bit. Width comes only from the freedom that a
 * back end has: 4 ULP in a transcendental function, the order of a sum, the sign of a zero that a
 * reduction gives. Rounding is monotonic, so the ends of an interval are elements of its own dtype,
 * and a floor or a comparison of an inexact value is exact again wherever the interval decides it.
 * Where it does not, the element is unknown and anything passes. So any graph can be judged without
 * a false alarm, and it is the generator's job to keep unknown elements rare. */
#ifndef RP_TESTS_FUZZ_BOUNDS_H
#define RP_TESTS_FUZZ_BOUNDS_H

#include "tests/fuzz/case.h"

#include <math.h>

/* The two arrays share their data when every element is exact. */
typedef struct bounds {
    rp_array low;
    rp_array high;
} bounds;

typedef enum fault_kind {
    FAULT_NEVER,
    FAULT_ALWAYS,
    FAULT_MAYBE, /* its indices or divisors are not all known */
} fault_kind;

typedef struct prediction {
    bounds results[RP_MAX_RESULTS];
    fault_kind fault;
    int64_t bad_index;
    bool tainted; /* it depends on an op that may fault, so it need not be computed at all */
} prediction;

/* Fills all[value] from the predictions of its operands. */
void predict_node(const rp_ir *ir, const rp_sizes *sizes, const trial *t, rp_value value,
                  prediction *all);
void prediction_release(prediction *p);

prediction *predict_graph(const rp_ir *ir, const rp_sizes *sizes, const trial *t);
void predictions_release(prediction *all, uint32_t count);

bool bounds_admit(const bounds *b, int64_t index, uint64_t bits);

static inline bool bounds_are_exact(const bounds *b) {
    return b->low.data == b->high.data;
}

/* How many elements are unknown, or so wide that they would hide a fault. */
int64_t bounds_count_loose(const bounds *b);

/* An element of a float array; -0 is below 0. An exact NaN has NaN at both ends. An unknown element
 * has NaN at the low end alone, which views and maxima pass on by themselves. An integer is unknown
 * if its ends differ. */
typedef struct interval {
    double low;
    double high;
} interval;

#define UNKNOWN ((interval){NAN, 0})

static inline interval interval_at(const bounds *b, int64_t index) {
    double low = rp_array_get(&b->low, index);
    return (interval){low, bounds_are_exact(b) ? low : rp_array_get(&b->high, index)};
}

static inline bool interval_is_unknown(interval x) {
    return isnan(x.low) && !isnan(x.high);
}

#endif

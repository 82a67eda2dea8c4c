/* What a correct back end may compute: an interval for every element of every value.
 *
 * Most elements are exact, and must match bit for bit. Width comes only from the freedom that a
 * back end has: 4 ULP in a transcendental function, the order of a sum, the sign of a zero that a
 * reduction gives. Rounding is monotonic, so the ends of an interval are elements of its own dtype,
 * and a floor or a comparison of an inexact value is exact again wherever the interval decides it.
 * Where it does not, the element is unknown and anything passes. So any graph can be judged without
 * a false alarm, but the deeper it is, the less is known of its results. */
#ifndef RP_ENGINE_AUDIT_BOUNDS_H
#define RP_ENGINE_AUDIT_BOUNDS_H

#include "engine/reference/evaluate.h"

/* The two arrays share their data when every element is exact. */
typedef struct rp_bounds {
    rp_array low;
    rp_array high;
} rp_bounds;

typedef enum rp_fault_chance {
    RP_FAULT_NEVER,
    RP_FAULT_ALWAYS,
    RP_FAULT_MAYBE, /* its indices or divisors are not all known */
} rp_fault_chance;

typedef struct rp_prediction {
    rp_bounds results[RP_MAX_RESULTS];
    rp_fault_chance fault;
    int64_t bad_index;
    bool tainted; /* it depends on an op that may fault, so it need not be computed at all */
} rp_prediction;

/* Fills all[value] from the predictions of its operands. It reads of `run` what the reference does,
 * and fails only for lack of memory, leaving nothing to release. */
RP_MUST_USE rp_status rp_predict(const rp_ir *ir, const rp_run *run, rp_value value,
                                 rp_prediction *all);
void rp_prediction_release(rp_prediction *p);

bool rp_bounds_admit(const rp_bounds *b, int64_t index, uint64_t bits);

static inline bool rp_bounds_are_exact(const rp_bounds *b) {
    return b->low.data == b->high.data;
}

/* How many elements are unknown, or so wide that they would hide a fault. */
int64_t rp_bounds_count_loose(const rp_bounds *b);

#endif

/* The meaning of each op, one node at a time: the oracle that compiled code is compared with. It
 * shares no code with the compiler.
 *
 * Floats are computed in double and rounded once, to f16 and bf16 by way of f32. For f32 that is
 * the correctly rounded result of +, -, *, / and sqrt. Sums, scans and products of matrices stay in
 * double until their last term. */
#ifndef RP_ENGINE_REFERENCE_EVALUATE_H
#define RP_ENGINE_REFERENCE_EVALUATE_H

#include "engine/backend.h"

#include <string.h>

/* Of an op without effects. */
#define RP_MAX_OPERANDS 7
#define RP_MAX_RESULTS 4

/* What one node gives. Results that the op does not have are all zero.
 *
 * A fault leaves the results defined: a bad index gathers 0 and scatters nothing, and a divisor of
 * zero gives 0. */
typedef struct rp_outcome {
    rp_array results[RP_MAX_RESULTS];
    bool faulted;
    int64_t bad_index; /* as in rp_fault; 0 for a divisor */
} rp_outcome;

/* Evaluates node `value`, which has no effects, on `operands` of the types that `run->sizes` gives.
 * Of `run` it reads only the sizes, the random state and, for a node that declares a slot, that
 * slot. Fails only for lack of memory. The caller releases `out_outcome`. */
RP_MUST_USE rp_status rp_reference_evaluate(const rp_ir *ir, const rp_run *run, rp_value value,
                                            const rp_array *operands, rp_outcome *out_outcome);

/* Which result of its operands a node reads. */
static inline int64_t rp_reference_result_read(const rp_node *node) {
    return node->op == RP_OP_RESULT ? node->attributes[0] : 0;
}

void rp_outcome_release(rp_outcome *outcome);

/* For each value, the last node that needs it; RP_NONE if an output or an update does. */
void rp_find_last_uses(const rp_ir *ir, rp_value *out_last_use);

static inline uint64_t rp_array_bits(const rp_array *array, int64_t index) {
    if (array->dtype == RP_F32) {
        uint32_t bits;
        memcpy(&bits, (const float *)array->data + index, sizeof bits);
        return bits;
    }
    return rp_bits_load(array->dtype, array->data, index);
}

/* Philox4x32-10, in place. */
void rp_reference_philox(uint64_t key, uint32_t counter[4]);

#endif

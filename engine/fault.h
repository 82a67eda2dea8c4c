/* From the checks that failed in a run to messages, and to the values that they spoil. */
#ifndef RP_ENGINE_FAULT_H
#define RP_ENGINE_FAULT_H

#include "engine/backend.h"
#include "engine/failure.h"

/* In the order of the graph. All zero is an empty list; it allocates only once something is
 * reported. */
typedef struct rp_faults {
    rp_fault *items;
    uint32_t count;
    bool incomplete; /* memory ran out */
} rp_faults;

/* The `report` of an rp_run whose context is an rp_faults. */
void rp_faults_add(void *faults, rp_fault fault);
void rp_faults_release(rp_faults *faults);

/* The fault of any op. `index` counts only for one that takes indices. */
rp_fault rp_fault_at(const rp_ir *ir, const rp_sizes *sizes, rp_value node, int64_t index);
RP_MUST_USE rp_status rp_fault_describe(const rp_ir *ir, rp_fault fault);

/* For each value, the position in the list of the first fault that it depends on, or RP_NONE. The
 * caller frees the result. NULL if memory ran out, now or while the list was made. */
uint32_t *rp_faults_spread(const rp_faults *faults, const rp_ir *ir);

/* The claim on a value with that cause, or NULL if it has none. One bad label fails both a gather
 * and its gradient, so all faults of a run share one root. */
rp_claim *rp_faults_claim(const rp_faults *faults, const rp_ir *ir, uint32_t cause,
                          const rp_claim *root);

#endif

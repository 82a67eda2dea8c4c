/* The questions that can be asked about one step of a replay. Each takes an audit that is clean so
 * far, and leaves in it the first thing that it finds. */
#ifndef RP_ENGINE_AUDIT_STEP_H
#define RP_ENGINE_AUDIT_STEP_H

#include "engine/fault.h"
#include "reprise/audit.h"

/* A step's tensors, copied to the host. */
typedef struct rp_step {
    rp_graph *graph;
    rp_run before; /* only its bindings are set */

    /* What the device made of them: an error, or else arrays for RP_SLOT_STATE (where it is
     * updated) and RP_SLOT_OUTPUT. */
    rp_status failure;
    rp_array *after[RP_SLOT_OUTPUT + 1];
} rp_step;

/* A run of the step in memory of its own. Runs under the arena's guard. */
rp_run rp_step_copy(const rp_step *step, size_t workspace_bytes, rp_faults *faults,
                    rp_arena *arena);

/* rerun.c: takes the step again, on copies, with the program that the local `session` took it with.
 * It audits the kernels, and expects the same bits. Does nothing on a device without kernels. */
RP_MUST_USE rp_status rp_audit_rerun(rp_client *session, const rp_step *step, rp_audit *audit);

/* results.c: judges the step's results, or its failure, by the graph as it was recorded. */
RP_MUST_USE rp_status rp_audit_results(const rp_step *step, rp_audit *audit);

/* distance.c: measures how far the results lie from the reference's own, and gives no verdict. */
RP_MUST_USE rp_status rp_audit_distance(const rp_step *step, rp_audit *audit);

/* nan.c: see rp_replay_find_nan. It needs only what came before the step. */
RP_MUST_USE rp_status rp_audit_nan(const rp_step *step, rp_audit *audit);

#endif

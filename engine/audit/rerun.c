/* The audit watches a run of its own, on one thread. A CPU program gives the same bits on any
 * number of threads, so equal results carry its verdict over to the run that the user got. */
#include "engine/audit/finding.h"
#include "engine/audit/kernels.h"
#include "engine/audit/step.h"
#include "engine/session.h"
#include "engine/variant.h"

#include <assert.h>

typedef struct rerun {
    const rp_step *step;
    rp_audit *audit;
    rp_arena arena;
    rp_shared_program *program;
    rp_instance *instance;
    size_t workspace_bytes;
    rp_faults faults;
} rerun;

static void compare_slots(const rerun *r, rp_slot_kind kind, void *const *audited) {
    const rp_ir *ir = r->step->graph->ir;
    for (uint32_t i = 0; i < ir->slots[kind].count && !r->audit->verdict; i++) {
        const rp_array *got = &r->step->after[kind][i];
        rp_array wanted = {got->dtype, got->shape, audited[i]};
        rp_value value = rp_result_value(ir, kind, i);
        if (value != RP_NONE &&
            !rp_audit_compare(r->audit, &(rp_bounds){wanted, wanted}, got->data, NULL)) {
            r->audit->verdict = RP_VERDICT_WRONG_RESULT;
            rp_audit_append(r->audit, " as when the kernels run one at a time");
            rp_audit_blame_op(r->audit, ir, value);
            rp_audit_blame_slot(r->audit, ir, kind, i);
        }
    }
}

static rp_status run_on_copies(void *context) {
    rerun *r = context;
    rp_run run = rp_step_copy(r->step, r->workspace_bytes, &r->faults, &r->arena);
    RP_TRY(rp_audit_kernels(r->instance, r->step->graph, r->program->dims, &run, r->audit));
    if (!r->step->failure) {
        compare_slots(r, RP_SLOT_OUTPUT, run.outputs);
        compare_slots(r, RP_SLOT_STATE, run.state);
    }
    return RP_OK;
}

/* The session has just run these dims, so it chooses the same program again. */
static rp_status acquire_program(rp_session *session, const rp_step *step,
                                 rp_shared_program **out_program) {
    pthread_mutex_lock(&session->lock);
    rp_known_graph *known = rp_graph_table_find(&session->graphs, step->graph->id);
    rp_status status =
        known ? rp_variant_acquire_program(session->programs, step->graph, known,
                                           step->before.sizes->dims, &session->built, out_program)
              : rp_graph_missing(step->graph->id);
    pthread_mutex_unlock(&session->lock);
    return status;
}

rp_status rp_audit_rerun(rp_client *session, const rp_step *step, rp_audit *audit) {
    rp_program_table *programs = ((rp_session *)session)->programs;
    if (!rp_audit_sees_kernels(programs->backend)) {
        return RP_OK;
    }
    const rp_backend_api *api = programs->backend->api;
    rerun r = {.step = step, .audit = audit};
    RP_TRY(acquire_program((rp_session *)session, step, &r.program));
    assert(r.program);
    rp_status status =
        api->instantiate(r.program->program, step->before.sizes, &r.instance, &r.workspace_bytes);
    if (!status) {
        status = rp_arena_guard(&r.arena, run_on_copies, &r);
        api->release_instance(r.instance);
    }
    rp_faults_release(&r.faults);
    rp_arena_release(&r.arena);
    rp_program_table_give_back(programs, r.program);
    return status;
}

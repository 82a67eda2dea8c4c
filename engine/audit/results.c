/* End to end: trusts nothing of the compiler and needs nothing of the device but its results. The
 * price is that every rounding on the way widens the bounds. */
#include "engine/audit/finding.h"
#include "engine/audit/step.h"
#include "engine/fault.h"

typedef struct forecast {
    const rp_step *step;
    const rp_ir *ir;
    rp_audit *audit;
    rp_arena arena;
    rp_prediction *predictions;
    rp_value sure_fault; /* the first op that must fail, or RP_NONE */
    bool may_fault;
} forecast;

static rp_status predict_all(forecast *f) {
    rp_value *last_use = RP_NEW(&f->arena, rp_value, f->ir->nodes.count);
    rp_find_last_uses(f->ir, last_use);
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        RP_TRY(rp_predict(f->ir, &f->step->before, value, f->predictions));
        rp_fault_chance chance = f->predictions[value].fault;
        f->may_fault |= chance != RP_FAULT_NEVER;
        if (chance == RP_FAULT_ALWAYS && f->sure_fault == RP_NONE) {
            f->sure_fault = value;
        }
        const rp_node *node = rp_ir_node(f->ir, value);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            if (last_use[node->operands[i]] == value) {
                rp_prediction_release(&f->predictions[node->operands[i]]);
            }
        }
    }
    return RP_OK;
}

static void judge_slots(const forecast *f, rp_slot_kind kind) {
    for (uint32_t i = 0; i < f->ir->slots[kind].count && !f->audit->verdict; i++) {
        rp_value value = rp_result_value(f->ir, kind, i);
        if (value != RP_NONE &&
            !rp_audit_compare(f->audit, &f->predictions[value].results[0],
                              f->step->after[kind][i].data, &f->audit->results)) {
            f->audit->verdict = RP_VERDICT_WRONG_RESULT;
            rp_audit_blame_op(f->audit, f->ir, value);
            rp_audit_blame_slot(f->audit, f->ir, kind, i);
        }
    }
}

static rp_status judge(void *context) {
    forecast *f = context;
    f->predictions = RP_NEW(&f->arena, rp_prediction, f->ir->nodes.count);
    RP_TRY(predict_all(f));
    rp_status failure = f->step->failure;
    if (failure && f->may_fault) {
        return rp_status_copy(failure);
    }
    if (failure) {
        f->audit->verdict = RP_VERDICT_WRONG_FAULT;
        rp_audit_append(f->audit, "the step fails on the device alone: %s",
                        rp_status_message(failure));
    } else if (f->sure_fault != RP_NONE) {
        rp_fault fault = rp_fault_at(f->ir, f->step->before.sizes, f->sure_fault,
                                     f->predictions[f->sure_fault].bad_index);
        rp_status missed = rp_fault_describe(f->ir, fault);
        f->audit->verdict = RP_VERDICT_WRONG_FAULT;
        rp_audit_note_op(f->audit, f->ir, fault.node);
        rp_audit_append(f->audit, "the step fails on the reference alone: %s",
                        rp_status_message(missed));
        rp_status_free(missed);
    } else {
        judge_slots(f, RP_SLOT_OUTPUT);
        judge_slots(f, RP_SLOT_STATE);
    }
    return RP_OK;
}

rp_status rp_audit_results(const rp_step *step, rp_audit *audit) {
    forecast f = {.step = step, .ir = step->graph->ir, .audit = audit, .sure_fault = RP_NONE};
    rp_status status = rp_arena_guard(&f.arena, judge, &f);
    for (rp_value value = 0; f.predictions && value < f.ir->nodes.count; value++) {
        rp_prediction_release(&f.predictions[value]);
    }
    rp_arena_release(&f.arena);
    return status;
}

/* Healthy steps are full of infinities: masks, padding, the logarithm of 0 just before its clamp.
 * So it is not enough to stop at the first. The reference evaluates the whole graph, each value
 * that is not finite inherits the earliest origin among its operands, and origins are then judged
 * by how far they got. A constant is no origin, and neither is an op that only passes one on. */
#include "engine/audit/finding.h"
#include "engine/audit/step.h"
#include "engine/fault.h"

#include <math.h>

typedef enum health {
    FINITE,
    INFINITE,
    NOT_A_NUMBER,
} health;

/* The first element that an op made worse than its operands were, or that a binding holds. */
typedef struct origin {
    rp_value op;
    rp_array model; /* without data */
    int64_t index;
    uint64_t bits;
    bool may_be_mask; /* a binding with infinities and no NaN */
} origin;

/* Of one result of one node. */
typedef struct condition {
    health worst;
    const origin *origin; /* NULL if it is finite, or meant not to be */
} condition;

typedef struct tracer {
    const rp_ir *ir;
    const rp_run *run;
    rp_audit *audit;
    rp_arena arena;
    rp_outcome *values;
    condition *conditions; /* RP_MAX_RESULTS for each value */
    const origin *escaped; /* the first that left the function that made it */
} tracer;

static condition *condition_of(const tracer *t, rp_value value, int64_t result) {
    return &t->conditions[(int64_t)value * RP_MAX_RESULTS + result];
}

static health health_at(const rp_array *array, int64_t index) {
    double x = rp_array_get(array, index);
    return isnan(x) ? NOT_A_NUMBER : isinf(x) ? INFINITE : FINITE;
}

static health worse(health a, health b) {
    return a > b ? a : b;
}

static health worst_of(const rp_array *array) {
    health worst = FINITE;
    int64_t count = rp_dtype_is_float(array->dtype) ? rp_array_count(array) : 0;
    for (int64_t i = 0; i < count; i++) {
        worst = worse(worst, health_at(array, i));
    }
    return worst;
}

/* What may be a mask comes last, or it would take the blame for all that it meets. */
static const origin *earlier(const origin *a, const origin *b) {
    if (!a || !b) {
        return a ? a : b;
    }
    if (a->may_be_mask != b->may_be_mask) {
        return a->may_be_mask ? b : a;
    }
    return a->op <= b->op ? a : b;
}

static bool are_one_call(const rp_ir *ir, rp_value a, rp_value b) {
    const rp_node *first = rp_ir_node(ir, a);
    return first->slot == RP_NONE && first->source == rp_ir_node(ir, b)->source &&
           first->source < ir->labels.count && *ir->labels.items[first->source].function;
}

/* What the operands of `value` bring to it. */
static condition inherit(tracer *t, rp_value value) {
    const rp_node *node = rp_ir_node(t->ir, value);
    condition all = {FINITE, NULL};
    for (uint32_t i = 0; i < node->operand_count; i++) {
        condition one = *condition_of(t, node->operands[i], rp_reference_result_read(node));
        all = (condition){worse(all.worst, one.worst), earlier(all.origin, one.origin)};
        if (one.origin && !one.origin->may_be_mask && !are_one_call(t->ir, one.origin->op, value)) {
            t->escaped = earlier(t->escaped, one.origin);
        }
    }
    return all;
}

/* How bad an element may be without being the op's own doing. */
static health excuse_at(const rp_node *node, const rp_array *operands, condition given,
                        int64_t index) {
    health excuse = given.worst;
    if (rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE) {
        excuse = FINITE;
        for (uint32_t i = 0; i < node->operand_count; i++) {
            excuse = worse(excuse, health_at(&operands[i], index));
        }
    }
    /* inf - inf is the fault of whatever made the infinities, unless they were meant. */
    return excuse == INFINITE && given.origin ? NOT_A_NUMBER : excuse;
}

static condition examine(tracer *t, rp_value value, const rp_array *operands, condition given,
                         const rp_array *result) {
    const rp_node *node = rp_ir_node(t->ir, value);
    health worst = worst_of(result);
    if (worst == FINITE || node->op == RP_OP_CONSTANT) {
        return (condition){worst, NULL};
    }
    bool is_binding = node->slot != RP_NONE;
    for (int64_t i = 0, count = rp_array_count(result); i < count; i++) {
        health element = health_at(result, i);
        if (is_binding ? element == worst
                       : element != FINITE && element > excuse_at(node, operands, given, i)) {
            origin own = {value,
                          {result->dtype, result->shape, NULL},
                          i,
                          rp_array_bits(result, i),
                          is_binding && worst == INFINITE};
            return (condition){
                worst, earlier(given.origin, rp_arena_copy(&t->arena, &own, 1, sizeof own))};
        }
    }
    return (condition){worst, given.origin};
}

static rp_status trace_node(tracer *t, rp_value value, const rp_value *last_use) {
    const rp_node *node = rp_ir_node(t->ir, value);
    rp_array operands[RP_MAX_OPERANDS];
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = t->values[node->operands[i]].results[rp_reference_result_read(node)];
    }
    rp_outcome *outcome = &t->values[value];
    RP_TRY(rp_reference_evaluate(t->ir, t->run, value, operands, outcome));
    if (outcome->faulted) {
        return rp_fault_describe(t->ir,
                                 rp_fault_at(t->ir, t->run->sizes, value, outcome->bad_index));
    }
    condition given = inherit(t, value);
    for (int k = 0; k < RP_MAX_RESULTS && outcome->results[k].data; k++) {
        *condition_of(t, value, k) = examine(t, value, operands, given, &outcome->results[k]);
    }
    for (uint32_t i = 0; i < node->operand_count; i++) {
        if (last_use[node->operands[i]] == value) {
            rp_outcome_release(&t->values[node->operands[i]]);
        }
    }
    return RP_OK;
}

static void report(const tracer *t, const origin *found) {
    const rp_node *node = rp_ir_node(t->ir, found->op);
    t->audit->verdict = RP_VERDICT_NOT_FINITE;
    rp_audit_note_element(t->audit, &found->model, found->index, found->bits);
    if (node->slot == RP_NONE) {
        rp_audit_blame_op(t->audit, t->ir, found->op);
        return;
    }
    rp_audit_append(t->audit, " before the step");
    rp_audit_note_op(t->audit, t->ir, found->op);
    rp_audit_blame_slot(t->audit, t->ir, rp_op_slot_kind(node->op), node->slot);
}

/* Reports the earliest origin that reaches an output or a new state, if there is one. */
static void report_spoiler(const tracer *t) {
    const origin *first = NULL;
    rp_slot_kind spoiled_kind = RP_SLOT_OUTPUT;
    const char *spoiled = NULL;
    for (rp_slot_kind kind = RP_SLOT_OUTPUT; kind >= RP_SLOT_STATE; kind--) {
        for (uint32_t i = 0; i < t->ir->slots[kind].count; i++) {
            rp_value value = rp_result_value(t->ir, kind, i);
            const origin *next = value == RP_NONE ? NULL : condition_of(t, value, 0)->origin;
            if (earlier(first, next) != first) {
                first = next;
                spoiled_kind = kind;
                spoiled = t->ir->slots[kind].items[i].name;
            }
        }
    }
    if (first) {
        report(t, first);
        rp_audit_append(t->audit, "; it reaches the %s \"%.200s\"", rp_slot_kind_name(spoiled_kind),
                        spoiled);
    }
}

static rp_status trace(void *context) {
    tracer *t = context;
    size_t count = t->ir->nodes.count;
    rp_value *last_use = RP_NEW(&t->arena, rp_value, count);
    t->conditions = RP_NEW(&t->arena, condition, count * RP_MAX_RESULTS);
    t->values = RP_NEW(&t->arena, rp_outcome, count);
    rp_find_last_uses(t->ir, last_use);
    for (rp_value value = 0; value < count; value++) {
        RP_TRY(trace_node(t, value, last_use));
    }
    report_spoiler(t);
    if (!t->audit->verdict && t->escaped) {
        report(t, t->escaped);
        rp_audit_append(t->audit, "; it reaches no output or state");
    }
    return RP_OK;
}

rp_status rp_audit_nan(const rp_step *step, rp_audit *audit) {
    tracer t = {.ir = step->graph->ir, .run = &step->before, .audit = audit};
    rp_status status = rp_arena_guard(&t.arena, trace, &t);
    for (rp_value value = 0; t.values && value < t.ir->nodes.count; value++) {
        rp_outcome_release(&t.values[value]);
    }
    rp_arena_release(&t.arena);
    return status;
}

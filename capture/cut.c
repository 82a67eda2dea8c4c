/* Cutting a scope's queue: choosing what to compute and where it goes, and submitting that.
 *
 * The last cut computes only what outlives the scope. An earlier one cannot know what later ops and
 * gradients will use, so every value must stay within reach: it stores the results of costly ops
 * and those that nothing has used yet, and leaves the others to be computed again from these. */
#include "capture/scope.h"

#include "capture/precedent.h"
#include "capture/streams.h"

#include <stdlib.h>

typedef struct cutter {
    rp_scope *scope;
    rp_recorded *values;
    const rp_ir *ir;
    bool is_last;
    rp_value wanted;
    rp_indices older;  /* members from before the queue */
    rp_indices stored; /* values that get a loan of the scope's own */
    rp_segment segment;
} cutter;

static rp_arena *arena_of(const cutter *c) {
    return &c->scope->capture.arena;
}

static bool is_member(const cutter *c, rp_value value) {
    return c->values[value].cut == c->scope->cuts;
}

static inline void include(cutter *c, rp_value value) {
    if (!is_member(c, value)) {
        c->values[value].cut = c->scope->cuts;
        c->values[value].computed = !c->values[value].loan;
        if (value < c->scope->first_queued) {
            RP_PUSH(arena_of(c), &c->older, value);
        }
    }
}

static void store(cutter *c, rp_value value) {
    include(c, value);
    if (!c->values[value].stored && !c->values[value].loan) {
        c->values[value].stored = true;
        RP_PUSH(arena_of(c), &c->stored, value);
    }
}

/* Storing these would take more memory than what they are made from. */
static bool is_never_worth_storing(rp_op op) {
    return op == RP_OP_BROADCAST || op == RP_OP_WINDOW ||
           (rp_op_describe(op)->op_class == RP_OP_CLASS_SOURCE && op != RP_OP_RANDOM);
}

static bool must_be_stored(const cutter *c, rp_value value) {
    rp_op op = rp_ir_node(c->ir, value)->op;
    return op == RP_OP_RANDOM || rp_op_describe(op)->op_class == RP_OP_CLASS_OTHER ||
           (!c->values[value].used && !c->values[value].loan && !is_never_worth_storing(op));
}

static inline void include_operands(cutter *c, rp_value value) {
    const rp_node *node = rp_ir_node(c->ir, value);
    bool is_queued = value >= c->scope->first_queued;
    for (uint32_t i = 0; c->values[value].computed && i < node->operand_count; i++) {
        rp_value operand = node->operands[i];
        include(c, operand);
        if (node->op == RP_OP_RESULT) {
            c->values[operand].computed = true;
        }
        /* Or else a chain through many cuts would be computed from its start at each. */
        if (!c->is_last && is_queued && operand < c->scope->first_queued &&
            !is_never_worth_storing(rp_ir_node(c->ir, operand)->op)) {
            store(c, operand);
        }
    }
}

static rp_tie *assigned_tie(const cutter *c, uint32_t index) {
    return &c->scope->ties.items[c->scope->assigned.items[index]];
}

static bool is_released(const rp_handle *handle) {
    return handle->tensor.references == 1;
}

static void drop_unseen_assignments(cutter *c) {
    rp_indices *assigned = &c->scope->assigned;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < assigned->count; i++) {
        assigned->items[kept] = assigned->items[i];
        kept += !is_released(assigned_tie(c, i)->handle);
    }
    assigned->count = kept;
}

static void mark_used(cutter *c, const rp_node *node) {
    for (uint32_t i = 0; i < node->operand_count; i++) {
        c->values[node->operands[i]].used = true;
    }
}

static void find_members(cutter *c) {
    for (uint32_t i = 0; i < c->scope->assigned.count; i++) {
        include(c, assigned_tie(c, i)->value);
    }
    if (c->wanted != RP_NONE && !c->values[c->wanted].loan) {
        store(c, c->wanted);
    }
    for (rp_value value = c->ir->nodes.count; value-- > c->scope->first_queued;) {
        if (!c->is_last && must_be_stored(c, value)) {
            store(c, value);
        } else if (rp_op_has_effects(rp_ir_node(c->ir, value)->op)) {
            include(c, value);
        }
        if (is_member(c, value)) {
            include_operands(c, value);
        }
        if (!c->is_last) {
            mark_used(c, rp_ir_node(c->ir, value));
        }
    }
    for (uint32_t i = 0; i < c->older.count; i++) {
        include_operands(c, c->older.items[i]);
    }
}

static inline void add_member(cutter *c, rp_value value) {
    rp_outline *outline = &c->segment.outline;
    rp_member member = {value, c->values[value].computed ? RP_PART_NODE : RP_PART_INPUT, RP_NONE};
    if (member.part == RP_PART_NODE && c->values[value].varies) {
        bool is_number = rp_ir_node(c->ir, value)->op == RP_OP_CONSTANT;
        member.part = is_number ? RP_PART_SCALAR : RP_PART_RANGED_NODE;
    }
    if (member.part != RP_PART_NODE) {
        RP_PUSH(arena_of(c), &outline->slots, outline->members.count);
    }
    c->values[value].position = outline->members.count;
    outline->members.items[outline->members.count++] = member;
}

static int compare_values(const void *a, const void *b) {
    return (*(const rp_value *)a > *(const rp_value *)b) -
           (*(const rp_value *)a < *(const rp_value *)b);
}

static void list_members(cutter *c) {
    c->segment.outline.members.items = RP_NEW(
        arena_of(c), rp_member, c->older.count + c->ir->nodes.count - c->scope->first_queued);
    if (c->older.count > 0) {
        qsort(c->older.items, c->older.count, sizeof(rp_value), compare_values);
    }
    for (uint32_t i = 0; i < c->older.count; i++) {
        add_member(c, c->older.items[i]);
    }
    for (rp_value value = c->scope->first_queued; value < c->ir->nodes.count; value++) {
        if (is_member(c, value)) {
            add_member(c, value);
        }
    }
}

static rp_member *slot_at(const cutter *c, uint32_t index) {
    return &c->segment.outline.members.items[c->segment.outline.slots.items[index]];
}

/* The outline of a scope's only cut depends on its recording and on which values are assigned. */
static void find_outline(cutter *c) {
    rp_capture *capture = &c->scope->capture;
    bool is_only = c->is_last && c->scope->cuts == 1;
    rp_trace(capture, RP_EVENT_CUT, is_only);
    for (uint32_t i = 0; i < c->scope->assigned.count; i++) {
        rp_trace(capture, RP_EVENT_DETAIL, assigned_tie(c, i)->value);
    }
    const rp_outline *known = is_only ? rp_shortcut_take(capture) : NULL;
    if (known) {
        c->segment.outline = *known;
        for (uint32_t i = 0; i < known->slots.count; i++) {
            rp_member *slot = slot_at(c, i);
            slot->part = slot->part == RP_PART_STATE ? RP_PART_INPUT : slot->part;
        }
        return;
    }
    find_members(c);
    list_members(c);
    c->segment.outline.key = rp_segment_identify_outline(&c->segment);
    if (is_only) {
        rp_shortcut_leave(capture, rp_milestone_of(capture), &c->segment.outline,
                          sizeof c->segment.outline);
    }
}

/* The input that is the tensor's present content, or NULL. */
static rp_member *input_of(const cutter *c, const rp_tie *tie) {
    const rp_loan *loan = tie->loan;
    if (!loan || loan->recalled || c->values[loan->value].loan != loan ||
        c->values[loan->value].position >= c->segment.outline.members.count) {
        return NULL;
    }
    rp_member *member = &c->segment.outline.members.items[c->values[loan->value].position];
    return member->value == loan->value && member->part == RP_PART_INPUT ? member : NULL;
}

/* By position: a released tensor from which the member is computed element by element, so that it
 * can be written in its place. NULL if there is none, or if the graph has state of its own.
 */
static rp_tie **find_donors(const cutter *c) {
    const rp_outline *outline = &c->segment.outline;
    rp_tie **donors = NULL;
    for (rp_tie *tie = c->scope->ties.items; tie < c->scope->ties.items + c->scope->ties.count;
         tie++) {
        const rp_member *input = is_released(tie->handle) ? input_of(c, tie) : NULL;
        if (input) {
            donors = donors ? donors : RP_NEW(arena_of(c), rp_tie *, outline->members.count);
            donors[input - outline->members.items] = tie;
        }
    }
    for (uint32_t position = 0; donors && position < outline->members.count; position++) {
        const rp_member *member = &outline->members.items[position];
        const rp_node *node = rp_ir_node(c->ir, member->value);
        if (member->part == RP_PART_STATE) {
            return NULL;
        }
        bool follows = member->part == RP_PART_NODE &&
                       rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
        for (uint32_t i = 0; follows && !donors[position] && i < node->operand_count; i++) {
            donors[position] = donors[c->values[node->operands[i]].position];
        }
    }
    return donors;
}

static bool take_over(cutter *c, rp_tie *heir, rp_tie *donor) {
    rp_member *input = donor ? input_of(c, donor) : NULL;
    if (!input || heir->handle->has_content || heir->handle->failure ||
        heir->handle->tensor.dtype != donor->handle->tensor.dtype) {
        return false;
    }
    *input = (rp_member){input->value, RP_PART_STATE, heir->value};
    heir->handle->tensor.id = donor->handle->tensor.id;
    donor->handle->has_content = false;
    return c->segment.donates = true;
}

static void add_output(cutter *c, rp_value value, rp_tensor_id id) {
    RP_PUSH(arena_of(c), &c->segment.outputs, value);
    RP_PUSH(arena_of(c), &c->segment.bound[RP_SLOT_OUTPUT], id);
}

/* A tensor whose old content is read becomes state, so that it is updated in place, and is spared
 * by a failure. Any other becomes an output, so that a failure in its old content does not matter.
 */
static void place_assignments(cutter *c) {
    bool *placed = RP_NEW(arena_of(c), bool, c->scope->assigned.count);
    for (uint32_t i = 0; i < c->scope->assigned.count; i++) {
        rp_member *input = input_of(c, assigned_tie(c, i));
        if (input) {
            *input = (rp_member){input->value, RP_PART_STATE, assigned_tie(c, i)->value};
            placed[i] = true;
        }
    }
    rp_tie **donors = c->is_last ? find_donors(c) : NULL;
    for (uint32_t i = 0; i < c->scope->assigned.count; i++) {
        rp_tie *tie = assigned_tie(c, i);
        if (!placed[i] && !(donors && take_over(c, tie, donors[c->values[tie->value].position]))) {
            add_output(c, tie->value, tie->handle->tensor.id);
        }
    }
}

static void bind_slots(cutter *c) {
    static const rp_slot_kind kinds[] = {[RP_PART_RANGED_NODE] = RP_SLOT_RANGE,
                                         [RP_PART_SCALAR] = RP_SLOT_SCALAR,
                                         [RP_PART_INPUT] = RP_SLOT_INPUT,
                                         [RP_PART_STATE] = RP_SLOT_STATE};
    for (uint32_t i = 0; i < c->segment.outline.slots.count; i++) {
        const rp_member *slot = slot_at(c, i);
        const rp_node *node = rp_ir_node(c->ir, slot->value);
        RP_PUSH(arena_of(c), &c->segment.bound[kinds[slot->part]],
                slot->part >= RP_PART_INPUT
                    ? c->values[slot->value].loan->id
                    : (uint64_t)node->attributes[rp_varying_attribute(node->op)]);
    }
}

/* The bindings keep the tensors' own ids: until the graph has run, those hold the old content too.
 */
static void recall_loans(const cutter *c) {
    for (uint32_t i = 0; i < c->scope->assigned.count; i++) {
        rp_tie *tie = assigned_tie(c, i);
        if (c->is_last && tie->loan && !tie->loan->recalled) {
            rp_loan_end(tie->loan, c->scope->capture.device);
        }
        rp_handle_recall_loans(tie->handle);
    }
}

static rp_loan *loan_for(cutter *c, rp_value value) {
    rp_loan *loan = rp_scope_new_loan(c->scope);
    loan->value = value;
    c->values[value].loan = c->values[value].loan ? c->values[value].loan : loan;
    return loan;
}

static rp_status cut(void *context) {
    cutter *c = context;
    rp_scope *scope = c->scope;
    rp_device *device = scope->capture.device;
    drop_unseen_assignments(c);
    find_outline(c);
    place_assignments(c);
    bind_slots(c);
    recall_loans(c);

    /* All that can run out of memory comes before the graph runs. */
    for (uint32_t i = 0; !c->is_last && i < scope->assigned.count; i++) {
        assigned_tie(c, i)->loan = loan_for(c, assigned_tie(c, i)->value);
    }
    uint32_t first_stored = c->segment.outputs.count;
    for (uint32_t i = 0; i < c->stored.count; i++) {
        if (!c->values[c->stored.items[i]].loan) {
            add_output(c, loan_for(c, c->stored.items[i])->value, rp_device_take_id(device));
        }
    }
    RP_TRY(c->segment.outline.members.count > 0 ? rp_streams_submit(device, &c->segment) : RP_OK);

    for (uint32_t i = first_stored; i < c->segment.outputs.count; i++) {
        c->values[c->segment.outputs.items[i]].loan->id = c->segment.bound[RP_SLOT_OUTPUT].items[i];
    }
    for (uint32_t i = 0; i < scope->assigned.count; i++) {
        rp_tie *tie = assigned_tie(c, i);
        tie->assigned = false;
        tie->handle->nest = rp_has_history(&scope->capture, tie->value) ? scope->nest : 0;
        rp_handle_settle(tie->handle, RP_OK);
        if (!c->is_last) {
            rp_handle_lend(tie->handle, tie->loan);
        }
    }
    scope->assigned.count = 0;
    return RP_OK;
}

static rp_status cut_under_lock(rp_scope *scope, rp_value wanted, bool is_last) {
    rp_capture *capture = &scope->capture;
    cutter c = {scope,       capture->values.items,
                capture->ir, is_last,
                wanted,      .segment = {.capture = capture, .first_draw = scope->first_draw}};
    if (rp_capture_has_failed(capture)) {
        return rp_capture_status(capture);
    }
    RP_TRY(rp_streams_begin_cut(capture->device));
    scope->cuts++;
    bool done = rp_capture_try_statement(capture, "submitting a scope", cut, &c);
    rp_streams_end_cut(capture->device);
    scope->first_queued = capture->unlocated = capture->ir->nodes.count;
    scope->first_draw = capture->ir->draws;
    scope->half_full = scope->first_queued + capture->device->streams->queue_length / 2;
    scope->least_rhythm = UINT64_MAX;
    scope->cut_is_due = false;
    return done ? RP_OK : rp_capture_status(capture);
}

rp_status rp_scope_cut(rp_scope *scope, rp_value wanted) {
    return cut_under_lock(scope, wanted, false);
}

rp_status rp_scope_cut_last(rp_scope *scope) {
    return cut_under_lock(scope, RP_NONE, true);
}

static uint64_t beat(uint64_t rhythm, rp_op op) {
    return (rhythm << 1) + op * UINT64_C(0x9E3779B97F4A7C15);
}

/* Inputs do not count, since a loop meets most of them only once. */
static void catch_up_with_rhythm(rp_scope *scope) {
    for (; scope->paced < scope->capture.ir->nodes.count; scope->paced++) {
        rp_op op = rp_ir_node(scope->capture.ir, scope->paced)->op;
        scope->rhythm = op == RP_OP_INPUT ? scope->rhythm : beat(scope->rhythm, op);
        if (op != RP_OP_INPUT && scope->paced >= scope->first_queued &&
            scope->paced < scope->half_full && scope->rhythm < scope->least_rhythm) {
            scope->least_rhythm = scope->rhythm;
        }
    }
}

/* The first half of the queue shows the least hash that a loop's ops give, and the second half is
 * cut where that comes round again. So each cut falls on the same place in the loop. It waits for
 * the end of the user's call if that is known, so that every op has its source line. */
void rp_scope_pace(rp_scope *scope, rp_op op) {
    const rp_capture *capture = &scope->capture;
    uint32_t count = capture->ir->nodes.count;
    if (count < scope->half_full) {
        return;
    }
    catch_up_with_rhythm(scope);
    scope->cut_is_due |= beat(scope->rhythm, op) <= scope->least_rhythm;
    bool between_calls = capture->unlocated == count || !capture->is_located;
    bool is_full = count - scope->first_queued >= capture->device->streams->queue_length;
    if (op != RP_OP_RESULT && (is_full || (scope->cut_is_due && between_calls))) {
        rp_status_free(rp_scope_cut(scope, RP_NONE));
    }
}

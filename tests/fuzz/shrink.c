/* Each edit gives a smaller copy of a case, which replaces it if it fails too. An edit need not
 * keep the graph's meaning, or even be valid: the verifier turns away what is not, and predictions
 * are made afresh for what is. */
#include "tests/fuzz/shrink.h"

#include "base/clock.h"
#include "tests/fuzz/predict.h"

#include <stdlib.h>
#include <string.h>

typedef enum edit_kind {
    KEEP_TRIAL, /* and no other */
    KEEP_VALUE, /* as the only output, with no updates */
    DROP_OUTPUT,
    DROP_UPDATE,
    MAKE_INPUT,    /* of a value, with the elements that it had */
    SKIP_TO_FIRST, /* a value's first operand takes its place */
    SKIP_TO_LAST,
    HALVE_EXTENTS, /* all that equal one of a value's extents */
    TRIM_EXTENTS,
    HALVE_DIM,
    TRIM_DIM,
    EDIT_KINDS
} edit_kind;

typedef struct editor {
    const fuzz_case *from;
    const rp_ir *old;
    rp_prediction *const *predictions; /* for each trial of `from` */
    edit_kind kind;
    uint32_t index;

    rp_arena arena;
    rp_ir *ir;
    rp_extent *extents;                         /* the new handle of each old expression */
    rp_value *values;                           /* the new number of each old value that is kept */
    rp_value origins[RP_SLOT_KINDS][MAX_SLOTS]; /* the old value behind each new slot */
    fuzz_case *to;
} editor;

#define REFUSED rp_fail(RP_INVALID_ARGUMENT, "the edit does not apply")

static bool edits(const editor *e, edit_kind kind, uint32_t index) {
    return e->kind == kind && e->index == index;
}

static bool is_slot(const rp_node *node) {
    return rp_op_describe(node->op)->op_class == RP_OP_CLASS_SLOT;
}

/* The operand that takes a value's place, or RP_NONE. */
static rp_value substitute(const editor *e, rp_value value) {
    const rp_node *node = rp_ir_node(e->old, value);
    bool first = edits(e, SKIP_TO_FIRST, value);
    if (!first && !edits(e, SKIP_TO_LAST, value)) {
        return RP_NONE;
    }
    return node->operands[first ? 0 : node->operand_count - 1];
}

static rp_extent edited_extent(const editor *e) {
    return rp_ir_type(e->old, e->index / RP_MAX_RANK)->shape[e->index % RP_MAX_RANK];
}

static bool keeps_output(const editor *e, uint32_t index) {
    return e->kind != KEEP_VALUE && !edits(e, DROP_OUTPUT, index);
}

static bool keeps_update(const editor *e, uint32_t index) {
    return e->old->slots[RP_SLOT_STATE].items[index].update != RP_NONE && e->kind != KEEP_VALUE &&
           !edits(e, DROP_UPDATE, index) &&
           !edits(e, MAKE_INPUT, e->old->slots[RP_SLOT_STATE].items[index].value);
}

/* Unlike in a finished graph, a slot that nothing needs is dropped. */
static bool *find_needed(editor *e) {
    bool *needed = RP_NEW(&e->arena, bool, e->old->nodes.count);
    for (uint32_t i = 0; i < e->old->slots[RP_SLOT_OUTPUT].count; i++) {
        needed[e->old->slots[RP_SLOT_OUTPUT].items[i].value] |= keeps_output(e, i);
    }
    for (uint32_t i = 0; i < e->old->slots[RP_SLOT_STATE].count; i++) {
        if (keeps_update(e, i)) {
            needed[e->old->slots[RP_SLOT_STATE].items[i].value] = true;
            needed[e->old->slots[RP_SLOT_STATE].items[i].update] = true;
        }
    }
    for (rp_value value = e->old->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(e->old, value);
        rp_value only = substitute(e, value);
        needed[value] |= edits(e, KEEP_VALUE, value);
        for (uint32_t i = 0; i < node->operand_count && !edits(e, MAKE_INPUT, value); i++) {
            needed[node->operands[i]] |=
                needed[value] && (only == RP_NONE || only == node->operands[i]);
        }
    }
    return needed;
}

static rp_extent copied_extent(const editor *e, rp_extent extent) {
    return rp_extent_is_constant(extent) ? extent : e->extents[rp_extent_index(extent)];
}

static void copy_extents(editor *e) {
    for (uint32_t i = 0; i < e->old->slots[RP_SLOT_DIM].count; i++) {
        rp_ir_add_dim(e->ir);
    }
    for (uint32_t i = 0; i < e->old->slots[RP_SLOT_RANGE].count; i++) {
        rp_ir_add_range(e->ir);
    }
    e->extents = RP_NEW(&e->arena, rp_extent, e->old->extents->expressions.count);
    for (uint32_t i = 0; i < e->old->extents->expressions.count; i++) {
        const rp_expression *x = &e->old->extents->expressions.items[i];
        e->extents[i] = rp_extent_make(e->ir->extents, x->kind, copied_extent(e, x->left),
                                       copied_extent(e, x->right));
    }
}

static int64_t copied_attribute(const editor *e, rp_op op, uint32_t index, int64_t attribute) {
    if (!rp_op_attribute_is_extent(op, index)) {
        return attribute;
    }
    if ((e->kind == HALVE_EXTENTS || e->kind == TRIM_EXTENTS) && attribute == edited_extent(e)) {
        return e->kind == HALVE_EXTENTS ? attribute / 2 : attribute - 1;
    }
    return copied_extent(e, attribute);
}

static rp_status copy_node(editor *e, rp_value value) {
    rp_node node = *rp_ir_node(e->old, value);
    int64_t attributes[RP_MAX_ATTRIBUTES] = {node.type.dtype};
    rp_value operands[RP_MAX_OPERANDS];
    if (edits(e, MAKE_INPUT, value)) {
        memcpy(attributes + 1, node.type.shape, sizeof node.type.shape);
        node = (rp_node){.op = RP_OP_INPUT,
                         .attributes = attributes,
                         .attribute_count = 1 + (uint32_t)node.type.rank};
    }
    for (uint32_t i = 0; i < node.attribute_count; i++) {
        attributes[i] = copied_attribute(e, node.op, i, node.attributes[i]);
    }
    for (uint32_t i = 0; i < node.operand_count; i++) {
        operands[i] = e->values[node.operands[i]];
    }
    node.attributes = attributes;
    node.operands = operands;
    RP_TRY(rp_ir_add(e->ir, &node, &e->values[value]));
    if (is_slot(&node)) {
        rp_slot_kind kind = node.op == RP_OP_INPUT   ? RP_SLOT_INPUT
                            : node.op == RP_OP_STATE ? RP_SLOT_STATE
                                                     : RP_SLOT_SCALAR;
        if (e->ir->slots[kind].count > MAX_SLOTS) {
            return REFUSED;
        }
        e->origins[kind][e->ir->slots[kind].count - 1] = value;
    }
    return RP_OK;
}

static rp_status copy_roots(editor *e) {
    if (e->kind == KEEP_VALUE) {
        return rp_ir_add_output(e->ir, e->values[e->index]);
    }
    for (uint32_t i = 0; i < e->old->slots[RP_SLOT_OUTPUT].count; i++) {
        if (keeps_output(e, i)) {
            RP_TRY(
                rp_ir_add_output(e->ir, e->values[e->old->slots[RP_SLOT_OUTPUT].items[i].value]));
        }
    }
    for (uint32_t i = 0; i < e->old->slots[RP_SLOT_STATE].count; i++) {
        const rp_slot *slot = &e->old->slots[RP_SLOT_STATE].items[i];
        if (keeps_update(e, i)) {
            RP_TRY(rp_ir_set_update(e->ir, rp_ir_node(e->ir, e->values[slot->value])->slot,
                                    e->values[slot->update]));
        }
    }
    return RP_OK;
}

static rp_status copy_graph(editor *e) {
    e->ir = rp_ir_create(&e->arena);
    e->values = RP_NEW(&e->arena, rp_value, e->old->nodes.count);
    copy_extents(e);
    const bool *needed = find_needed(e);
    for (rp_value value = 0; value < e->old->nodes.count; value++) {
        if (substitute(e, value) != RP_NONE) {
            e->values[value] = e->values[substitute(e, value)];
        } else if (needed[value]) {
            RP_TRY(copy_node(e, value));
        }
    }
    RP_TRY(copy_roots(e));
    name_all_slots(e->ir);
    return rp_graph_from_ir(e->ir, &e->to->graph);
}

/* The corner of `from` that has the shape; zeros where `from` is too small. */
static rp_array crop(const rp_array *from, rp_shape shape) {
    rp_array to = new_array(from->dtype, shape);
    for (int64_t i = 0, count = rp_array_count(&to); i < count; i++) {
        int64_t offset = 0;
        int64_t stride = count;
        for (int axis = 0; axis < shape.rank && offset >= 0; axis++) {
            stride /= shape.extents[axis];
            int64_t position = i / stride % shape.extents[axis];
            offset = position < from->shape.extents[axis]
                         ? offset * from->shape.extents[axis] + position
                         : -1;
        }
        size_t size = rp_dtype_size(to.dtype);
        if (offset >= 0) {
            memcpy((char *)to.data + (size_t)i * size,
                   (const char *)from->data + (size_t)offset * size, size);
        }
    }
    return to;
}

static rp_status copy_trial(editor *e, int index) {
    const trial *from = &e->from->trials[index];
    const rp_ir *ir = e->to->graph->ir;
    trial *to = &e->to->trials[e->to->trial_count++];
    *to = (trial){.random = from->random, .placement = from->placement};
    memcpy(to->dims, from->dims, sizeof to->dims);
    memcpy(to->starts, from->starts, sizeof to->starts);
    if (e->kind == HALVE_DIM || e->kind == TRIM_DIM) {
        to->dims[e->index] = e->kind == HALVE_DIM ? to->dims[e->index] / 2 : to->dims[e->index] - 1;
    }
    rp_sizes sizes;
    if (!trial_sizes(ir, to, &sizes)) {
        return REFUSED;
    }
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_STATE; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            const rp_array *old = &e->predictions[index][e->origins[kind][i]].results[0].high;
            rp_shape shape = rp_sizes_shape(&sizes, rp_ir_type(ir, ir->slots[kind].items[i].value));
            (kind == RP_SLOT_INPUT ? to->inputs : to->state)[i] = crop(old, shape);
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_SCALAR].count; i++) {
        to->scalars[i] = from->scalars[rp_ir_node(e->old, e->origins[RP_SLOT_SCALAR][i])->slot];
    }
    rp_sizes_release(&sizes);
    return RP_OK;
}

static rp_status copy_case(void *context) {
    editor *e = context;
    RP_TRY(copy_graph(e));
    e->to->varying = e->from->varying;
    for (int i = 0; i < e->from->trial_count; i++) {
        if (e->kind != KEEP_TRIAL || e->index == (uint32_t)i) {
            RP_TRY(copy_trial(e, i));
        }
    }
    return RP_OK;
}

/* A bound on the edit's index. */
static uint32_t count_places(const fuzz_case *c) {
    return c->graph->ir->nodes.count * RP_MAX_RANK + MAX_SLOTS;
}

static bool is_first_of_its_size(const editor *e) {
    for (uint32_t i = 0; i < e->index; i++) {
        if (rp_ir_type(e->old, i / RP_MAX_RANK)->shape[i % RP_MAX_RANK] == edited_extent(e)) {
            return false;
        }
    }
    return true;
}

/* Whether the edit names something that is there, and can make it smaller. */
static bool applies(const editor *e) {
    const rp_ir *ir = e->old;
    const rp_node *node = e->index < ir->nodes.count ? rp_ir_node(ir, e->index) : NULL;
    switch (e->kind) {
    case KEEP_TRIAL:
        return e->from->trial_count > 1 && e->index < (uint32_t)e->from->trial_count;
    case KEEP_VALUE:
        return node && !is_slot(node) &&
               (e->index + 1 < ir->nodes.count || ir->slots[RP_SLOT_OUTPUT].count > 1);
    case DROP_OUTPUT:
        return e->index < ir->slots[RP_SLOT_OUTPUT].count;
    case DROP_UPDATE:
        return e->index < ir->slots[RP_SLOT_STATE].count &&
               ir->slots[RP_SLOT_STATE].items[e->index].update != RP_NONE;
    case MAKE_INPUT:
        return node && (node->operand_count > 0 || node->op == RP_OP_STATE);
    case SKIP_TO_FIRST:
    case SKIP_TO_LAST:
        return node && node->operand_count > (e->kind == SKIP_TO_LAST);
    case HALVE_EXTENTS:
    case TRIM_EXTENTS:
        return e->index / RP_MAX_RANK < ir->nodes.count && edited_extent(e) > 1 &&
               is_first_of_its_size(e);
    default:
        return e->from->trial_count == 1 && e->index < ir->slots[RP_SLOT_DIM].count &&
               e->from->trials[0].dims[e->index] > 1;
    }
}

typedef struct shrinker {
    fuzz_case *best;
    rp_prediction *predictions[MAX_TRIALS];
} shrinker;

static void adopt(shrinker *s, fuzz_case *c) {
    for (int i = 0; s->best && i < s->best->trial_count; i++) {
        predictions_release(s->predictions[i], s->best->graph->ir->nodes.count);
    }
    s->best = c;
    for (int i = 0; c && i < c->trial_count; i++) {
        rp_sizes sizes;
        trial_sizes(c->graph->ir, &c->trials[i], &sizes);
        s->predictions[i] = predict_graph(c->graph->ir, &sizes, &c->trials[i]);
        rp_sizes_release(&sizes);
    }
}

/* NULL if the edit is invalid, or changes nothing. */
static fuzz_case *edit(const shrinker *s, edit_kind kind, uint32_t index) {
    editor e = {s->best, s->best->graph->ir, s->predictions, .kind = kind, .index = index};
    if (!applies(&e)) {
        return NULL;
    }
    e.to = allocate(1, sizeof *e.to);
    rp_status status = rp_arena_guard(&e.arena, copy_case, &e);
    rp_arena_release(&e.arena);
    bool edits_graph = kind != KEEP_TRIAL && kind != HALVE_DIM && kind != TRIM_DIM;
    if (status ||
        (edits_graph && memcmp(&e.to->graph->id, &s->best->graph->id, sizeof(rp_graph_id)) == 0)) {
        rp_status_free(status);
        case_release(e.to);
        return NULL;
    }
    return e.to;
}

fuzz_case *case_shrink(fuzz_case *c, bool (*still_fails)(void *context, const fuzz_case *c),
                       void *context, int seconds) {
    int64_t deadline = rp_now_ns() + seconds * INT64_C(1000000000);
    shrinker s = {0};
    adopt(&s, c);
    for (bool shrank = true; shrank;) {
        shrank = false;
        for (edit_kind kind = 0; kind < EDIT_KINDS; kind++) {
            /* After a success the same place is tried again. */
            for (uint32_t index = 0; index < count_places(c) && rp_now_ns() < deadline;) {
                fuzz_case *smaller = edit(&s, kind, index);
                if (smaller && still_fails(context, smaller)) {
                    adopt(&s, smaller);
                    case_release(c);
                    c = smaller;
                    shrank = true;
                } else {
                    case_release(smaller);
                    index++;
                }
            }
        }
    }
    adopt(&s, NULL);
    return c;
}

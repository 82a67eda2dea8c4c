#include "compiler/fusion.h"

#include "compiler/attention.h"
#include "compiler/call.h"
#include "graph/custom.h"

#include <assert.h>

enum {
    MOST_INLINED = 96,    /* cost of one root's tree, which also bounds recursion over it */
    MOST_RECOMPUTED = 12, /* cost of a value that is computed again wherever it is used */
    MOST_SPREAD = 4,      /* likewise, of the work on broadcasts in a value that reads only those */
};

/* What an inlined value reads. */
typedef struct supply {
    bool slots;
    bool roots;
    bool in_full;    /* one of those, other than through a broadcast */
    uint32_t work;   /* the cost of what follows all broadcasts */
    bool is_product; /* it is a matmul's result, element for element */
} supply;

uint32_t rp_add_buffer(rp_fusion *f, rp_place place, rp_extent bytes) {
    RP_PUSH(f->arena, &f->plan->buffers, {.place = place, .bytes = bytes});
    return f->plan->buffers.count - 1;
}

static uint32_t add_buffer(rp_fusion *f, rp_place place, uint32_t slot, rp_value value) {
    const rp_type *type = rp_ir_type(f->ir, value);
    rp_extent count = rp_type_count(f->ir->extents, type);
    rp_extent bytes = rp_extent_mul(f->ir->extents, count, (int64_t)rp_dtype_size(type->dtype));
    uint32_t number = rp_add_buffer(f, place, bytes);
    f->plan->buffers.items[number].slot = slot;
    return number;
}

uint32_t rp_buffer_like(rp_fusion *f, rp_value model) {
    return add_buffer(f, RP_PLACE_WORKSPACE, 0, model);
}

uint32_t rp_buffer_for(rp_fusion *f, rp_value value) {
    if (f->values[value].buffer == RP_NONE) {
        f->values[value].buffer = rp_buffer_like(f, value);
    }
    return f->values[value].buffer;
}

uint32_t rp_add_part(rp_fusion *f, uint32_t whole, rp_extent offset, rp_value value) {
    uint32_t part = rp_buffer_for(f, value);
    rp_plan_buffer *buffer = &f->plan->buffers.items[part];
    *buffer = (rp_plan_buffer){RP_PLACE_PART, whole, buffer->bytes, .offset = offset};
    return part;
}

static rp_value append_copy(rp_fusion *f, rp_value value) {
    rp_node copy = {.op = RP_OP_COPY, .operand_count = 1, .operands = &value};
    copy.source = rp_ir_node(f->ir, value)->source;
    rp_value added = RP_NONE;
    rp_status status = rp_ir_add(f->ir, &copy, &added);
    assert(!status);
    f->values[added].role = RP_ROLE_ROOT;
    return added;
}

rp_value rp_without_reshapes(const rp_ir *ir, rp_value value) {
    while (rp_ir_node(ir, value)->op == RP_OP_RESHAPE) {
        value = rp_ir_node(ir, value)->operands[0];
    }
    return value;
}

static bool comes_from_call(const rp_ir *ir, const rp_node *node) {
    return (node->op == RP_OP_RESULT ? rp_ir_node(ir, node->operands[0]) : node)->op ==
           RP_OP_CUSTOM;
}

/* The root that writes `value` to a bound buffer: itself, unless it already lives elsewhere, or
 * comes from a library, which can neither follow an address that changes nor obey a guard. */
static rp_value claim(rp_fusion *f, rp_value value) {
    value = rp_without_reshapes(f->ir, value);
    bool from_library =
        rp_ir_node(f->ir, value)->op == RP_OP_MATMUL && !rp_target_has_epilogues(f->target);
    if (f->values[value].buffer != RP_NONE || from_library) {
        return append_copy(f, value);
    }
    f->values[value].role = RP_ROLE_ROOT;
    return value;
}

/* Custom ops run before the commit point, so what they touch cannot be a state's new value in its
 * final place. It gets a buffer first, and the state a copy of that. */
static void keep_calls_off_state(rp_fusion *f) {
    bool *touched = RP_NEW(f->arena, bool, f->ir->nodes.count);
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(f->ir, value);
        touched[value] = comes_from_call(f->ir, node);
        for (uint32_t i = 0; node->op == RP_OP_CUSTOM && i < rp_node_input_count(node); i++) {
            touched[rp_without_reshapes(f->ir, node->operands[i])] = true;
        }
    }
    for (uint32_t i = 0; i < f->ir->slots[RP_SLOT_STATE].count; i++) {
        rp_value update = f->ir->slots[RP_SLOT_STATE].items[i].update;
        if (update != RP_NONE && touched[rp_without_reshapes(f->ir, update)]) {
            rp_buffer_for(f, rp_without_reshapes(f->ir, update));
        }
    }
}

/* Each input of a custom op is stored, where it may be already. */
static void place_calls(rp_fusion *f) {
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(f->ir, value);
        f->values[value].role = comes_from_call(f->ir, node) ? RP_ROLE_CALL : f->values[value].role;
        for (uint32_t i = 0; node->op == RP_OP_CUSTOM && i < rp_node_input_count(node); i++) {
            rp_value input = rp_without_reshapes(f->ir, node->operands[i]);
            rp_role *role = &f->values[input].role;
            *role = *role == RP_ROLE_DEAD ? RP_ROLE_ROOT : *role;
            rp_buffer_for(f, input);
        }
    }
}

static void bind_slots(rp_fusion *f, const rp_checks *checks, const bool *staged) {
    static const rp_place places[] = {[RP_OP_INPUT] = RP_PLACE_INPUT,
                                      [RP_OP_STATE] = RP_PLACE_STATE,
                                      [RP_OP_SCALAR] = RP_PLACE_SCALAR};
    const rp_ir *ir = f->ir;
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        if (node->slot != RP_NONE) {
            f->values[value].role = RP_ROLE_GIVEN;
            f->values[value].buffer = add_buffer(f, places[node->op], node->slot, value);
        }
    }
    keep_calls_off_state(f);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        const rp_slot *state = &ir->slots[RP_SLOT_STATE].items[i];
        if (state->update != RP_NONE) {
            rp_value writer =
                staged[i] ? append_copy(f, append_copy(f, state->update)) : claim(f, state->update);
            f->values[writer].buffer = f->values[state->value].buffer;
            f->values[writer].alone = staged[i];
        }
    }
    uint32_t outputs = ir->slots[RP_SLOT_OUTPUT].count - checks->count;
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        rp_value writer = claim(f, ir->slots[RP_SLOT_OUTPUT].items[i].value);
        if (i < outputs) {
            f->values[writer].buffer = add_buffer(f, RP_PLACE_OUTPUT, i, writer);
        } else {
            RP_PUSH(f->arena, &f->plan->checks, checks->items[i - outputs]);
            f->plan->checks.items[i - outputs].buffer = rp_buffer_for(f, writer);
        }
    }
}

/* Views and widening casts cost less to repeat than to store, so their consumers are their
 * operand's. */
static bool is_transparent(const rp_ir *ir, const rp_node *node) {
    if (node->op == RP_OP_CAST) {
        return rp_dtype_size(node->type.dtype) >
               rp_dtype_size(rp_ir_type(ir, node->operands[0])->dtype);
    }
    return rp_op_describe(node->op)->op_class == RP_OP_CLASS_VIEW && node->op != RP_OP_OVERWRITE;
}

static void find_demands(const rp_fusion *f) {
    for (rp_value value = f->ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(f->ir, value);
        bool bound = f->values[value].role >= RP_ROLE_ROOT;
        rp_demand own = f->values[value].demand;
        if (!bound && own.uses == 0) {
            continue;
        }
        rp_demand passed = !bound && is_transparent(f->ir, node) ? own : (rp_demand){.uses = 1};
        passed.repeated |= node->op == RP_OP_BROADCAST || node->op == RP_OP_WINDOW;
        passed.packed |= node->op == RP_OP_MATMUL || rp_op_is_attention(node->op);
        for (uint32_t i = 0; i < rp_node_input_count(node); i++) {
            rp_demand *operand = &f->values[node->operands[i]].demand;
            bool same_element = i > 0 && node->operands[i] == node->operands[i - 1] &&
                                rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
            operand->uses += same_element ? 0 : passed.uses;
            operand->repeated |= passed.repeated || (node->op == RP_OP_GATHER && i == 0);
            operand->packed |= passed.packed;
            operand->repacked |= passed.repacked || (node->op == RP_OP_MATMUL && i == 0);
        }
    }
}

static bool must_be_root(const rp_node *node) {
    return node->op == RP_OP_COPY ||
           (rp_op_describe(node->op)->op_class == RP_OP_CLASS_OTHER && node->op != RP_OP_GATHER);
}

static bool is_worth_storing(uint32_t cost, rp_demand wanted, supply reads) {
    bool cheap = cost <= MOST_RECOMPUTED;
    if (cheap && !reads.slots && !reads.roots) {
        return false;
    }
    /* The gradient of a pool is much larger than what it is quickly made from. */
    if (!reads.in_full && reads.work <= MOST_SPREAD && !wanted.repeated && !wanted.repacked &&
        cost <= MOST_INLINED / 3) {
        return false;
    }
    /* What reads another root is better done in that root's kernel than while packing. */
    return wanted.uses > 1 || wanted.repeated || (wanted.packed && (reads.roots || !cheap));
}

static void choose_role(rp_fusion *f, rp_value value, supply *supplies) {
    const rp_node *node = rp_ir_node(f->ir, value);
    rp_placement *placed = &f->values[value];
    supply reads = {.work =
                        is_transparent(f->ir, node) ? 0 : rp_op_cost(node->op, node->type.dtype)};
    placed->cost = rp_op_cost(node->op, node->type.dtype);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const rp_placement *operand = &f->values[node->operands[i]];
        placed->cost += operand->role == RP_ROLE_INLINE ? operand->cost : 1;
        reads.slots |= supplies[node->operands[i]].slots;
        reads.roots |= supplies[node->operands[i]].roots;
        reads.in_full |= supplies[node->operands[i]].in_full;
        reads.work += supplies[node->operands[i]].work;
        reads.is_product |= supplies[node->operands[i]].is_product;
    }
    if (placed->role == RP_ROLE_DEAD) {
        /* Whatever follows a matmul is a root, so that it can join that kernel and not a later one.
         */
        bool epilogue = reads.is_product && rp_target_has_epilogues(f->target) &&
                        rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
        bool root =
            must_be_root(node) || epilogue || placed->cost > MOST_INLINED ||
            (!is_transparent(f->ir, node) && is_worth_storing(placed->cost, placed->demand, reads));
        placed->role = root ? RP_ROLE_ROOT : RP_ROLE_INLINE;
    }
    if (placed->role != RP_ROLE_INLINE) {
        reads = (supply){.slots = placed->role == RP_ROLE_GIVEN,
                         .roots = placed->role != RP_ROLE_GIVEN,
                         .in_full = true};
    } else if (node->op == RP_OP_BROADCAST) {
        reads.in_full = false;
        reads.work = 0;
    }
    reads.is_product = node->op == RP_OP_MATMUL || (node->op == RP_OP_RESHAPE && reads.is_product);
    supplies[value] = reads;
}

void rp_choose_roots(rp_fusion *f, const rp_checks *checks, const bool *staged) {
    const rp_ir *ir = f->ir;
    size_t most = ir->nodes.count + 2 * (size_t)ir->slots[RP_SLOT_STATE].count +
                  ir->slots[RP_SLOT_OUTPUT].count;
    f->values = RP_NEW(f->arena, rp_placement, most);
    for (size_t value = 0; value < most; value++) {
        f->values[value] = (rp_placement){.buffer = RP_NONE, .group = RP_NONE};
    }
    f->random_buffer = rp_add_buffer(f, RP_PLACE_RANDOM, 2 * sizeof(uint64_t));
    bool is_guarded = rp_target_is_gpu(f->target) && checks->count > 0;
    f->plan->guard = is_guarded ? rp_add_buffer(f, RP_PLACE_WORKSPACE, 1) : RP_NONE;
    rp_place_buckets(f);
    bind_slots(f, checks, staged);
    place_calls(f);
    find_demands(f);
    rp_place_chains(f);
    supply *supplies = RP_NEW(f->arena, supply, ir->nodes.count);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        if (f->values[value].demand.uses > 0 || f->values[value].role != RP_ROLE_DEAD) {
            choose_role(f, value, supplies);
        }
    }
}

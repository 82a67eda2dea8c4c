/* Every stored value is row-major, so a layout is a permutation: the value is computed with its
 * axes in memory order, and permuted to the order that the user sees. This pass pushes such
 * permutations down the graph, where they cancel (a convolution's channels-last result reaches the
 * next convolution untouched) or end as index arithmetic in a matmul or a bound tensor's kernel. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"
#include "graph/custom.h"

typedef struct layouts {
    bool *pinned;     /* the value's elements reach a bound tensor or a custom op in order */
    bool *multiplied; /* it is an operand of a matmul, maybe through casts and reshapes */
    uint32_t *uses;
} layouts;

/* For each axis, its place in memory. */
typedef struct order {
    int64_t place[RP_MAX_RANK];
    bool permuted;
} order;

static bool *find_pinned(const rp_ir *ir, rp_arena *arena) {
    bool *pinned = RP_NEW(arena, bool, ir->nodes.count);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        pinned[ir->slots[RP_SLOT_OUTPUT].items[i].value] = true;
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        const rp_slot *state = &ir->slots[RP_SLOT_STATE].items[i];
        pinned[state->update == RP_NONE ? state->value : state->update] = true;
    }
    for (rp_value value = ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(ir, value);
        bool elementwise = rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
        bool keeps_first = node->op == RP_OP_RESHAPE || node->op == RP_OP_OVERWRITE;
        for (uint32_t i = 0; i < (elementwise ? node->operand_count : keeps_first); i++) {
            pinned[node->operands[i]] |= pinned[value];
        }
        for (uint32_t i = 0; node->op == RP_OP_CUSTOM && i < rp_node_input_count(node); i++) {
            pinned[node->operands[i]] = true;
        }
    }
    return pinned;
}

static bool *find_multiplied(const rp_ir *ir, rp_arena *arena) {
    bool *multiplied = RP_NEW(arena, bool, ir->nodes.count);
    for (rp_value value = ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(ir, value);
        if (node->op == RP_OP_MATMUL) {
            multiplied[node->operands[0]] = multiplied[node->operands[1]] = true;
        } else if (node->op == RP_OP_CAST || node->op == RP_OP_RESHAPE) {
            multiplied[node->operands[0]] |= multiplied[value];
        }
    }
    return multiplied;
}

/* Places the axes in the order of their keys. */
static order order_by(const int *keys, int rank) {
    order result = {.permuted = true};
    for (int axis = 0; axis < rank; axis++) {
        for (int other = 0; other < rank; other++) {
            result.place[axis] += keys[other] < keys[axis];
        }
    }
    return result;
}

/* An axis of extent 1 could be anywhere. It follows the one before it, so that what is broadcast
 * along it keeps its innermost axis. */
static int key_of_unit(const int *keys, int axis) {
    return (axis ? keys[axis - 1] / RP_MAX_RANK : 0) * RP_MAX_RANK + axis;
}

/* Also gives how many elements lie behind the value. */
static order order_of(const rp_rewriter *r, rp_value value, double *out_weight) {
    rp_node whole = rp_node_of(r, value);
    rp_node core = whole.op == RP_OP_BROADCAST ? rp_node_of(r, whole.operands[0]) : whole;
    *out_weight = rp_nominal_count(&core.type);
    if (core.op != RP_OP_PERMUTE) {
        return (order){0};
    }
    int keys[RP_MAX_RANK] = {0};
    for (int axis = 0; axis < core.type.rank; axis++) {
        keys[axis] = core.type.shape[axis] != whole.type.shape[axis]
                         ? key_of_unit(keys, axis)
                         : (int)core.attributes[axis] * RP_MAX_RANK + axis;
    }
    return order_by(keys, core.type.rank);
}

/* The order of the largest operand. A permutation wins a tie: someone had a reason for it. */
static order prevailing_order(const rp_rewriter *r, const rp_node *node) {
    order best = {0};
    double best_weight = 0;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        double weight = 0;
        order candidate = order_of(r, node->operands[i], &weight);
        if (weight > best_weight || (weight == best_weight && !best.permuted)) {
            best = candidate;
            best_weight = weight;
        }
    }
    return best;
}

static rp_value in_memory_order(rp_rewriter *r, rp_value x, const order *o) {
    int64_t axes[RP_MAX_RANK];
    for (int axis = 0; axis < rp_type_of(r, x).rank; axis++) {
        axes[o->place[axis]] = axis;
    }
    return rp_emit_permute(r, x, axes);
}

/* For ops that treat all axes alike, but for those that an attribute names. */
static rp_value compute_in_order(rp_rewriter *r, const rp_node *node, order o) {
    rp_value operands[3];
    int64_t attributes[4];
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = in_memory_order(r, node->operands[i], &o);
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        attributes[i] = node->attributes[i];
    }
    if (node->op == RP_OP_REDUCE) {
        attributes[RP_COMBINED_AXES] = 0;
        for (int axis = 0; axis < node->type.rank; axis++) {
            int64_t reduced = rp_has_bit((uint64_t)node->attributes[RP_COMBINED_AXES], axis);
            attributes[RP_COMBINED_AXES] |= reduced << o.place[axis];
        }
    } else if (rp_op_describe(node->op)->op_class == RP_OP_CLASS_VIEW) {
        attributes[0] = o.place[node->attributes[0]];
    }
    if (node->op == RP_OP_WINDOW) {
        o.place[node->type.rank - 1] = node->type.rank - 1;
    }
    rp_value result =
        rp_emit_op(r, node->op, operands, node->operand_count, attributes, node->attribute_count);
    return rp_emit_permute(r, result, o.place);
}

/* Gives each new axis a key that sorts as its place in memory does. False if the reshape merges
 * axes that are not neighbours there. */
static bool rank_reshaped_axes(const rp_reshape_pieces *pieces, const rp_node *permute, int *keys) {
    for (int i = 0; i < pieces->count; i++) {
        int first = pieces->from[i];
        for (int axis = first + 1; axis < pieces->from[i + 1]; axis++) {
            if (permute->attributes[axis] != permute->attributes[axis - 1] + 1) {
                return false;
            }
        }
        for (int axis = pieces->to[i]; axis < pieces->to[i + 1]; axis++) {
            bool is_new = first == pieces->from[i + 1];
            keys[axis] = is_new ? key_of_unit(keys, axis)
                                : (int)permute->attributes[first] * RP_MAX_RANK + axis;
        }
    }
    return true;
}

/* Whether the reshape merges the axis that is innermost in memory with a later one, as flattening
 * an image with its channels last does. No axis of the result is then contiguous. Windows do not
 * count, since they are many times larger than what lies behind them. */
static bool interleaves(const rp_rewriter *r, const rp_reshape_pieces *pieces,
                        const rp_node *permute) {
    bool found = false;
    for (int i = 0; i < pieces->count; i++) {
        for (int axis = pieces->from[i]; axis + 1 < pieces->from[i + 1]; axis++) {
            found |= permute->attributes[axis] == permute->type.rank - 1;
        }
    }
    rp_node behind = *permute;
    while (behind.op == RP_OP_PERMUTE || behind.op == RP_OP_RESHAPE) {
        behind = rp_node_of(r, behind.operands[0]);
    }
    return found && behind.op != RP_OP_WINDOW;
}

static rp_value reshape_in_order(rp_rewriter *r, const rp_node *node, bool is_multiplied) {
    rp_node permute = rp_node_of(r, node->operands[0]);
    rp_reshape_pieces pieces = rp_cut_reshape(r->extents, &permute.type, &node->type);
    int keys[RP_MAX_RANK] = {0};
    if (permute.op != RP_OP_PERMUTE) {
        return rp_emit(r, node);
    }
    if (!rank_reshaped_axes(&pieces, &permute, keys)) {
        rp_value x = rp_emit(r, node);
        return is_multiplied && interleaves(r, &pieces, &permute) ? RP_APPLY(r, COPY, x) : x;
    }
    order o = order_by(keys, node->type.rank);
    rp_type stored = node->type;
    for (int axis = 0; axis < stored.rank; axis++) {
        stored.shape[o.place[axis]] = node->type.shape[axis];
    }
    return rp_emit_permute(r, rp_emit_reshape(r, permute.operands[0], stored), o.place);
}

/* (a b)^T is b^T a^T, which writes a bound tensor in its own order. */
static rp_value transpose_product(rp_rewriter *r, rp_value value, const rp_node *node) {
    const layouts *l = r->context;
    rp_node product = rp_node_of(r, node->operands[0]);
    rp_value result = rp_emit(r, node);
    if (product.op != RP_OP_MATMUL || !l->pinned[value] ||
        l->uses[rp_ir_node(r->from, value)->operands[0]] > 1 ||
        result != rp_emit_transpose(r, node->operands[0])) {
        return result;
    }
    r->source = product.source;
    rp_value left = rp_emit_transpose(r, product.operands[1]);
    return RP_APPLY(r, MATMUL, left, rp_emit_transpose(r, product.operands[0]));
}

static rp_value lay_out(rp_rewriter *r, rp_value value, const rp_node *node) {
    const layouts *l = r->context;
    if (node->op == RP_OP_PERMUTE) {
        return transpose_product(r, value, node);
    }
    if (node->op == RP_OP_RESHAPE) {
        return reshape_in_order(r, node, l->multiplied[value]);
    }
    bool elementwise = rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
    bool follows = node->op == RP_OP_REDUCE || node->op == RP_OP_SLICE ||
                   node->op == RP_OP_WINDOW ||
                   (!l->pinned[value] && node->op != RP_OP_COPY &&
                    (elementwise || node->op == RP_OP_OVERWRITE));
    order o = follows ? prevailing_order(r, node) : (order){0};
    return o.permuted ? compute_in_order(r, node, o) : rp_emit(r, node);
}

rp_ir *rp_choose_layouts(const rp_ir *ir, const rp_target *target) {
    (void)target;
    rp_arena *arena = ir->extents->arena;
    layouts l = {find_pinned(ir, arena), find_multiplied(ir, arena), rp_count_uses(ir, arena)};
    return rp_rewrite(ir, ir->extents, lay_out, &l);
}

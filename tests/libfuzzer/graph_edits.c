/* The edits know only the op table. What is valid they learn by asking the verifier, so they reach
 * whatever it lets through, meant or not. */
#include "tests/libfuzzer/graph_edits.h"

#include "graph/collective.h"
#include "graph/custom.h"
#include "tests/fuzz/case.h"

enum {
    MOST_OPERANDS = 16,
    TRIES = 24,
};

typedef struct editor {
    dice *dice;
    const rp_ir *from;
    rp_ir *to;
    rp_value *mapped; /* what each value has become, or RP_NONE */
    bool wild;        /* most of its numbers are huge */

    /* A dtype, and an extent, to be replaced wherever they appear. */
    int64_t old_dtype;
    int64_t new_dtype;
    rp_extent old_extent;
    rp_extent new_extent;
} editor;

typedef struct draft {
    rp_op op;
    uint32_t operand_count;
    uint32_t attribute_count;
    rp_value operands[MOST_OPERANDS];
    int64_t attributes[RP_MAX_ATTRIBUTES];
} draft;

/* Small, or near a power of two, where the limits lie. */
static int64_t pick_number(const editor *e) {
    dice *d = e->dice;
    static const int powers[] = {4, 5, 6, 7, 8, 16, 24, 30, 31, 31, 32, 40, 47, 48, 61, 62};
    if (chance(d, e->wild ? 30 : 90)) {
        return roll(d, chance(d, 20) ? -3 : 0, chance(d, 70) ? 3 : 13);
    }
    int64_t number = INT64_C(1) << ONE_OF(d, powers);
    number += roll(d, -1, 1);
    return chance(d, 15) ? -number : number;
}

static rp_value pick_recent(dice *d, const rp_ir *ir) {
    int64_t last = (int64_t)ir->nodes.count - 1;
    return (rp_value)roll(d, chance(d, 60) ? rp_max_i64(last - 2, 0) : 0, last);
}

static rp_extent pick_extent_of(dice *d, const rp_ir *ir, rp_value value) {
    const rp_type *type = value < ir->nodes.count ? rp_ir_type(ir, value) : &(rp_type){0};
    return type->rank > 0 ? type->shape[roll(d, 0, type->rank - 1)] : 1;
}

static rp_extent pick_extent(const editor *e, int depth) {
    dice *d = e->dice;
    rp_extents *table = e->to->extents;
    if (chance(d, e->wild ? 15 : 35)) {
        return pick_extent_of(d, e->to, pick_recent(d, e->to));
    }
    if (chance(d, 25) && table->expressions.count > 0) {
        return rp_extent_handle((uint32_t)roll(d, 0, table->expressions.count - 1));
    }
    if (chance(d, 25) && depth < 3) {
        rp_extent left = pick_extent(e, depth + 1);
        rp_extent right = pick_extent(e, depth + 1);
        return rp_extent_make(table, roll(d, RP_EXPRESSION_ADD, RP_EXPRESSION_MAX), left, right);
    }
    if (chance(d, 8) && e->to->slots[RP_SLOT_DIM].count < MAX_DIMS) {
        return rp_ir_add_dim(e->to);
    }
    if (chance(d, 4) && e->to->slots[RP_SLOT_RANGE].count < MAX_RANGES) {
        return rp_ir_add_range(e->to);
    }
    return rp_clamp_i64(pick_number(e), -RP_EXTENT_LIMIT, RP_EXTENT_LIMIT);
}

static bool starts_with_dtype(rp_op op) {
    return rp_op_describe(op)->op_class == RP_OP_CLASS_SLOT || op == RP_OP_CONSTANT ||
           op == RP_OP_CAST;
}

static int64_t pick_attribute(const editor *e, rp_op op, uint32_t index) {
    static const rp_op combiners[] = {RP_OP_ADD, RP_OP_MUL, RP_OP_MAX, RP_OP_MIN,
                                      RP_OP_AND, RP_OP_OR,  RP_OP_COPY};
    if (rp_op_attribute_is_extent(op, index)) {
        return pick_extent(e, 0);
    }
    if (index == 0 && starts_with_dtype(op)) {
        return roll(e->dice, RP_BOOL, RP_F64);
    }
    bool combines = op == RP_OP_REDUCE || op == RP_OP_SCAN || op == RP_OP_SCATTER;
    return combines && index == RP_COMBINER ? ONE_OF(e->dice, combiners) : pick_number(e);
}

/* Most ops are elementwise, and those have the fewest ways to go wrong. */
static rp_op pick_op(dice *d) {
    bool elementwise = chance(d, 30);
    for (;;) {
        int64_t op = roll(d, 1, RP_OP_END - 1);
        const rp_op_info *info = rp_op_describe(op);
        if (info && (info->op_class == RP_OP_CLASS_ELEMENTWISE) == elementwise) {
            return (rp_op)op;
        }
    }
}

static rp_value add(const editor *e, const draft *node) {
    rp_value value = RP_NONE;
    rp_status status = rp_ir_add(e->to,
                                 &(rp_node){.op = node->op,
                                            .operands = node->operands,
                                            .operand_count = node->operand_count,
                                            .attributes = node->attributes,
                                            .attribute_count = node->attribute_count},
                                 &value);
    rp_status_free(status);
    return value;
}

static draft invent_collective(const editor *e) {
    dice *d = e->dice;
    rp_value x = pick_recent(d, e->to);
    uint32_t count = e->to->slots[RP_SLOT_COMMUNICATOR].count;
    rp_value ranks = count > 0 && chance(d, 90)
                         ? e->to->slots[RP_SLOT_COMMUNICATOR].items[roll(d, 0, count - 1)].value
                         : add(e, &(draft){RP_OP_COMMUNICATOR, 0, 2, {0}, {pick_extent(e, 0)}});
    int64_t kind = chance(d, 50) ? RP_ALL_REDUCE : roll(d, RP_ALL_REDUCE, RP_BARRIER);
    return (draft){RP_OP_COLLECTIVE, 2, 4, {x, ranks == RP_NONE ? x : ranks}, {kind}};
}

static draft invent(const editor *e, rp_op op) {
    dice *d = e->dice;
    if (op == RP_OP_COLLECTIVE) {
        return invent_collective(e);
    }
    uint32_t arity = rp_op_describe(op)->arity;
    draft node = {op, arity == RP_ANY_ARITY ? (uint32_t)roll(d, 0, 3) : arity, 0, {0}, {0}};
    for (uint32_t i = 0; i < node.operand_count; i++) {
        node.operands[i] = i > 0 && chance(d, 40) ? node.operands[0] : pick_recent(d, e->to);
    }
    do {
        node.attribute_count = (uint32_t)roll(d, 0, RP_MAX_ATTRIBUTES - 1);
    } while (!rp_op_takes_attributes(op, node.attribute_count));
    for (uint32_t i = 0; i < node.attribute_count; i++) {
        node.attributes[i] = pick_attribute(e, op, i);
    }
    /* Chance would hardly ever give a valid geometry, or id. */
    if (node.attribute_count >= RP_CONVOLUTION_ATTRIBUTES) {
        rp_convolution plain = {1, {1, 1, 1}, {1, 1, 1}, {0}, {0}};
        memcpy(node.attributes, &plain, sizeof plain);
    } else if (op == RP_OP_CUSTOM) {
        node.attribute_count =
            RP_CUSTOM_ID + rp_custom_id_pack("id", node.attributes + RP_CUSTOM_ID);
    }
    return node;
}

static rp_value add_invention(const editor *e) {
    bool has_ranks = e->to->slots[RP_SLOT_COMMUNICATOR].count > 0;
    rp_op op = has_ranks && chance(e->dice, 40) ? RP_OP_COLLECTIVE : pick_op(e->dice);
    rp_value value = RP_NONE;
    for (int i = 0; i < TRIES && value == RP_NONE; i++) {
        draft node = invent(e, op);
        value = add(e, &node);
    }
    return value;
}

static rp_value add_variation(const editor *e, const draft *original) {
    dice *d = e->dice;
    rp_value value = RP_NONE;
    for (int i = 0; i < TRIES && value == RP_NONE; i++) {
        draft node = *original;
        if (node.attribute_count > 0 && chance(d, 75)) {
            do {
                uint32_t index = (uint32_t)roll(d, 0, node.attribute_count - 1);
                node.attributes[index] = pick_attribute(e, node.op, index);
            } while (chance(d, 40));
        } else if (node.operand_count > 0 && chance(d, 50)) {
            rp_value operand = pick_recent(d, e->to);
            node.operands[roll(d, 0, node.operand_count - 1)] = operand;
        } else {
            node.op = pick_op(d);
        }
        value = add(e, &node);
    }
    return value;
}

static draft translate(const editor *e, const rp_node *old) {
    draft node = {old->op,
                  (uint32_t)rp_min_i64(old->operand_count, MOST_OPERANDS),
                  old->attribute_count,
                  {0},
                  {0}};
    for (uint32_t i = 0; i < node.operand_count; i++) {
        node.operands[i] = e->mapped[old->operands[i]];
    }
    for (uint32_t i = 0; i < node.attribute_count; i++) {
        int64_t attribute = old->attributes[i];
        if (rp_op_attribute_is_extent(node.op, i) && attribute == e->old_extent) {
            attribute = e->new_extent;
        } else if (i == 0 && starts_with_dtype(node.op) && attribute == e->old_dtype) {
            attribute = e->new_dtype;
        }
        node.attributes[i] = attribute;
    }
    return node;
}

typedef enum change {
    KEEP,
    REPLACE_DTYPE,
    REPLACE_EXTENT,
    VARY,
    INSERT,
    REMOVE,
    EXCERPT,
} change;

/* The users of a node that is refused, or removed, get its first operand instead. */
static rp_value copy_node(const editor *e, rp_value value, change what) {
    draft node = translate(e, rp_ir_node(e->from, value));
    rp_value copy = what == VARY ? add_variation(e, &node) : RP_NONE;
    copy = copy == RP_NONE && what != REMOVE ? add(e, &node) : copy;
    rp_value invention = what == INSERT ? add_invention(e) : RP_NONE;
    if (invention != RP_NONE && chance(e->dice, 70)) {
        return invention;
    }
    return copy == RP_NONE && node.operand_count > 0 ? node.operands[0] : copy;
}

static void copy_updates(const editor *e) {
    for (uint32_t i = 0; i < e->to->slots[RP_SLOT_STATE].count; i++) {
        bool existed = i < e->from->slots[RP_SLOT_STATE].count;
        rp_value update = existed ? e->from->slots[RP_SLOT_STATE].items[i].update : RP_NONE;
        if (update != RP_NONE && chance(e->dice, 95)) {
            rp_status_free(rp_ir_set_update(e->to, i, e->mapped[update]));
        } else if (chance(e->dice, 50)) {
            rp_status_free(rp_ir_set_update(e->to, i, pick_recent(e->dice, e->to)));
        }
    }
}

/* Most old outputs stay, and most values that nothing needs become new ones. */
static void copy_outputs(const editor *e) {
    for (uint32_t i = 0; i < e->from->slots[RP_SLOT_OUTPUT].count; i++) {
        if (chance(e->dice, 85)) {
            rp_value old = e->from->slots[RP_SLOT_OUTPUT].items[i].value;
            rp_status_free(rp_ir_add_output(e->to, e->mapped[old]));
        }
    }
    const bool *live = rp_ir_live_values(e->to, e->to->extents->arena);
    for (rp_value value = e->to->nodes.count; value-- > 0 && chance(e->dice, 97);) {
        if (!live[value]) {
            must(rp_ir_add_output(e->to, value));
            live = rp_ir_live_values(e->to, e->to->extents->arena);
        }
    }
}

/* A few neighbouring nodes, with an input for each other value that they use. Small graphs are
 * quick to try, and have few ops to object to an odd extent. */
static void copy_excerpt(const editor *e, rp_value last) {
    rp_value first = (rp_value)roll(e->dice, rp_max_i64((int64_t)last - 5, 0), last);
    memset(e->mapped, 0xff, e->from->nodes.count * sizeof *e->mapped);
    for (rp_value value = first; value <= last; value++) {
        const rp_node *node = rp_ir_node(e->from, value);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            const rp_type *type = rp_ir_type(e->from, node->operands[i]);
            draft input = {RP_OP_INPUT, 0, 1 + (uint32_t)type->rank, {0}, {type->dtype}};
            memcpy(input.attributes + 1, type->shape, sizeof type->shape);
            if (e->mapped[node->operands[i]] == RP_NONE) {
                e->mapped[node->operands[i]] = add(e, &input);
            }
        }
        e->mapped[value] = copy_node(e, value, KEEP);
    }
}

/* An op with more attributes has more to try. */
static rp_value pick_place(dice *d, const rp_ir *ir) {
    rp_value best = (rp_value)roll(d, 0, ir->nodes.count - 1);
    while (chance(d, 70)) {
        rp_value rival = (rp_value)roll(d, 0, ir->nodes.count - 1);
        const rp_node *node = rp_ir_node(ir, rival);
        if (node->operand_count > 0 &&
            node->attribute_count >= rp_ir_node(ir, best)->attribute_count) {
            best = rival;
        }
    }
    return best;
}

rp_ir *edit_graph(dice *d, const rp_ir *ir) {
    static const change changes[] = {REPLACE_DTYPE, REPLACE_EXTENT, REPLACE_EXTENT, VARY,
                                     VARY,          VARY,           INSERT,         INSERT,
                                     REMOVE,        EXCERPT};
    rp_arena *arena = ir->extents->arena;
    editor e = {d,
                ir,
                RP_NEW(arena, rp_ir, 1),
                RP_NEW(arena, rp_value, ir->nodes.count),
                .wild = chance(d, 40),
                .old_extent = RP_EXTENT_INVALID};
    e.to->extents = ir->extents;
    RP_COPY_VECTOR(arena, &e.to->slots[RP_SLOT_DIM], &ir->slots[RP_SLOT_DIM]);
    RP_COPY_VECTOR(arena, &e.to->slots[RP_SLOT_RANGE], &ir->slots[RP_SLOT_RANGE]);
    if (ir->nodes.count == 0) {
        add_invention(&e);
        return e.to;
    }
    change what = ONE_OF(d, changes);
    rp_value place = pick_place(d, ir);
    if (what == REPLACE_DTYPE) {
        e.old_dtype = rp_ir_type(ir, place)->dtype;
        e.new_dtype = roll(d, RP_BOOL, RP_F64);
    } else if (what == REPLACE_EXTENT) {
        e.old_extent = pick_extent_of(d, ir, place);
        e.new_extent = pick_extent(&e, 0);
    }
    if (what == EXCERPT) {
        copy_excerpt(&e, place);
    } else {
        for (rp_value value = 0; value < ir->nodes.count; value++) {
            e.mapped[value] = copy_node(&e, value, value == place ? what : KEEP);
        }
    }
    copy_updates(&e);
    copy_outputs(&e);
    return e.to;
}

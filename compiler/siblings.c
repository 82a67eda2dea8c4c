/* The gates of a recurrent cell are columns of one matmul, and the window of a pool is rows of one.
 * What combines them needs several of its elements at once, so it cannot be its epilogue. But it
 * can be that of one matmul for each part, since such siblings share a kernel.
 *
 * A partition is a space whose reduced axes number the parts. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"

#include <assert.h>

enum {
    LEAST_SIDE = 32 /* rows or columns of a part */
};

typedef struct record {
    rp_space partition; /* by which all its uses take it apart; it has no parts if they do not */
    bool is_wanted_whole;
    uint32_t level; /* the most matmuls on a path to it */

    /* These two are 0, which is never a matmul, if there is none. */
    rp_value origin; /* the matmul that it follows element by element, with that partition */
    rp_value family; /* the last origin of which it combines parts */
    unsigned seen;   /* those parts */

    bool meets;                       /* of an origin: some value combines all its parts */
    bool is_overtaken;                /* likewise: a later matmul takes its epilogue */
    rp_value parts[RP_MOST_SIBLINGS]; /* in the new graph */
} record;

static int count_parts(const rp_space *partition) {
    rp_type parts = rp_type_collapse(partition->shape, ~partition->reduced);
    double count = rp_nominal_count(&parts);
    return count <= RP_MOST_SIBLINGS ? (int)count : 0;
}

/* How a slice or a reduction takes its operand apart. Without parts if it does not. */
static rp_space partition_by(const rp_ir *ir, const rp_node *node, int *out_part) {
    const rp_type *whole = rp_ir_type(ir, node->operands[0]);
    if (node->op == RP_OP_REDUCE) {
        return rp_canonical_space(ir->extents,
                                  (rp_space){*whole, (unsigned)node->attributes[RP_COMBINED_AXES]});
    }
    int axis = (int)node->attributes[RP_SLICE_AXIS];
    rp_extent start = node->attributes[RP_SLICE_START];
    rp_extent length = node->type.shape[axis];
    if (node->attributes[RP_SLICE_STEP] != 1 || !rp_extent_is_constant(start) ||
        !rp_extent_is_constant(length) || !rp_extent_is_constant(whole->shape[axis]) ||
        length == 0 || start % length != 0 || whole->shape[axis] % length != 0) {
        return (rp_space){0};
    }
    *out_part = (int)rp_min_i64(start / length, RP_MOST_SIBLINGS);
    rp_type cut =
        RP_EXTENTS(rp_extent_product(ir->extents, whole->shape, axis), whole->shape[axis] / length,
                   rp_extent_product(ir->extents, node->type.shape + axis, whole->rank - axis));
    return rp_canonical_space(ir->extents, (rp_space){cut, 1U << 1});
}

static bool takes_apart(const rp_node *node) {
    return node->op == RP_OP_SLICE || node->op == RP_OP_REDUCE;
}

static void want(const rp_ir *ir, record *of, rp_space partition) {
    of->is_wanted_whole |=
        count_parts(&partition) < 2 ||
        (of->partition.reduced && !rp_spaces_match(ir->extents, of->partition, partition));
    of->partition = partition;
}

static void find_partitions(const rp_ir *ir, record *records) {
    uint32_t *other_uses = rp_count_uses(ir, ir->extents->arena);
    for (rp_value value = ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(ir, value);
        record *own = &records[value];
        if (other_uses[value] == 0 && !own->partition.reduced && !own->is_wanted_whole) {
            continue;
        }
        own->is_wanted_whole |= other_uses[value] > 0;
        own->partition = own->is_wanted_whole ? (rp_space){0} : own->partition;
        for (uint32_t i = 0; i < node->operand_count && (rp_keeps_order(node) || takes_apart(node));
             i++) {
            other_uses[node->operands[i]]--;
            want(ir, &records[node->operands[i]],
                 rp_keeps_order(node) ? own->partition : partition_by(ir, node, &(int){0}));
        }
    }
}

/* The operand of the matmul that has the parts, whose partition `partition` becomes; -1 if they are
 * neither rows nor columns. */
static int find_side(const rp_ir *ir, const rp_node *matmul, rp_space *partition) {
    rp_extents *table = ir->extents;
    const rp_extent *result = matmul->type.shape;
    int last = matmul->type.rank - 1;
    rp_extent depth = rp_ir_type(ir, matmul->operands[0])->shape[last];
    rp_extent batch = rp_extent_product(table, result, last - 1);
    int end = partition->shape.rank - 1;
    rp_extent before = rp_has_bit(partition->reduced, 0) ? 1 : partition->shape.shape[0];
    rp_extent after = rp_has_bit(partition->reduced, end) ? 1 : partition->shape.shape[end];
    double least = LEAST_SIDE * count_parts(partition);
    rp_extent rest = 0;
    if (rp_nominal(result[last - 1]) >= least && result[last] != 1 &&
        rp_extent_divides(table, batch, before, &rest) &&
        rp_extent_divides(table, result[last], after, &rest)) {
        partition->shape.shape[end] = rp_extent_mul(table, rest, depth);
        return 0;
    }
    rp_extent rows = rp_extent_mul(table, batch, result[last - 1]);
    if (rp_nominal(result[last]) >= least && rows != 1 &&
        rp_extent_divides(table, rows, before, &rest)) {
        partition->shape.shape[0] = rp_extent_mul(table, rest, rp_extent_mul(table, batch, depth));
        return 1;
    }
    return -1;
}

static void follow(record *records, record *own, const record *operand) {
    if (own->partition.reduced && operand->origin && operand->origin != own->origin) {
        bool is_later = records[operand->origin].level > records[own->origin].level;
        records[is_later ? own->origin : operand->origin].is_overtaken = true;
        own->origin = is_later ? operand->origin : own->origin;
    }
    if (operand->family >= own->family) {
        own->seen = operand->seen | (operand->family == own->family ? own->seen : 0);
        own->family = operand->family;
    }
}

static void find_origin(const rp_ir *ir, record *records, rp_value value) {
    const rp_node *node = rp_ir_node(ir, value);
    record *own = &records[value];
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const record *operand = &records[node->operands[i]];
        own->level = (uint32_t)rp_max_i64(own->level, operand->level + (node->op == RP_OP_MATMUL));
        if (rp_keeps_order(node)) {
            follow(records, own, operand);
        }
    }
    rp_space partition = own->partition;
    if (node->op == RP_OP_MATMUL && partition.reduced && find_side(ir, node, &partition) >= 0) {
        own->origin = value;
    } else if (takes_apart(node)) {
        int part = 0;
        partition_by(ir, node, &part);
        own->family = records[node->operands[0]].origin;
        own->seen = node->op == RP_OP_SLICE ? 1U << part : ~0U;
    }
    record *family = &records[own->family];
    family->meets |= __builtin_popcount(own->seen) >= count_parts(&family->partition);
}

static bool is_in_parts(const record *records, rp_value value) {
    const record *origin = &records[records[value].origin];
    return records[value].origin && origin->meets && !origin->is_overtaken;
}

static rp_value emit_part(rp_rewriter *r, rp_value x, const rp_space *partition, int64_t part) {
    x = rp_emit_reshape(r, x, partition->shape);
    for (int axis = partition->shape.rank; axis-- > 0;) {
        if (rp_has_bit(partition->reduced, axis)) {
            x = rp_emit_slice(r, x, axis, 1, part % partition->shape.shape[axis], 1);
            part /= partition->shape.shape[axis];
        }
    }
    return x;
}

static rp_value emit_sibling(rp_rewriter *r, const rp_node *old, rp_space partition, int part) {
    rp_type result = rp_type_collapse(partition.shape, partition.reduced);
    int side = find_side(r->from, old, &partition);
    assert(side >= 0);
    rp_value operands[] = {r->mapped[old->operands[0]], r->mapped[old->operands[1]]};
    rp_type type = rp_type_of(r, operands[side]);
    rp_extent *own = &type.shape[type.rank - 2 + side];
    *own = rp_extent_div(r->extents, *own, count_parts(&partition));
    operands[side] = rp_emit_reshape(r, emit_part(r, operands[side], &partition, part), type);
    return rp_emit_reshape(r, rp_emit_like(r, old, operands), result);
}

static rp_value emit_follower(rp_rewriter *r, const rp_node *old, const rp_space *partition,
                              int part) {
    const record *records = r->context;
    rp_value operands[3] = {0};
    for (uint32_t i = 0; i < old->operand_count; i++) {
        rp_value x = old->operands[i];
        operands[i] = is_in_parts(records, x) ? records[x].parts[part]
                                              : emit_part(r, r->mapped[x], partition, part);
    }
    return old->op == RP_OP_RESHAPE ? operands[0] : rp_emit_like(r, old, operands);
}

/* A sum starts from 0, so that it is never -0. */
static rp_value combine_parts(rp_rewriter *r, const record *whole, rp_op combiner) {
    rp_value result = whole->parts[0];
    if (combiner == RP_OP_ADD) {
        result = RP_APPLY(r, ADD, rp_emit_number_like(r, result, 0), result);
    }
    for (int i = 1; i < count_parts(&whole->partition); i++) {
        result = rp_emit_op(r, combiner, RP_OPERANDS(result, whole->parts[i]), NULL, 0);
    }
    return result;
}

/* A value in parts is emitted whole as well, which nothing then uses. */
static rp_value part_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    record *records = r->context;
    record *own = &records[value];
    const rp_node *old = rp_ir_node(r->from, value);
    for (int i = 0; is_in_parts(records, value) && i < count_parts(&own->partition); i++) {
        own->parts[i] = node->op == RP_OP_MATMUL ? emit_sibling(r, old, own->partition, i)
                                                 : emit_follower(r, old, &own->partition, i);
    }
    if (!takes_apart(node) || !is_in_parts(records, old->operands[0])) {
        return rp_emit(r, node);
    }
    const record *whole = &records[old->operands[0]];
    int first = 0;
    partition_by(r->from, old, &first);
    return node->op == RP_OP_SLICE ? whole->parts[first]
                                   : combine_parts(r, whole, (rp_op)node->attributes[RP_COMBINER]);
}

rp_ir *rp_make_siblings(const rp_ir *ir, const rp_target *target) {
    (void)target;
    record *records = RP_NEW(ir->extents->arena, record, ir->nodes.count);
    find_partitions(ir, records);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        find_origin(ir, records, value);
    }
    return rp_rewrite(ir, ir->extents, part_node, records);
}

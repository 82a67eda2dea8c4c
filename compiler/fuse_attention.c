#include "compiler/fuse_attention.h"

#include <string.h>

static bool only_carries(rp_op op) {
    return op == RP_OP_RESHAPE || op == RP_OP_PERMUTE || op == RP_OP_CAST || op == RP_OP_COPY;
}

static rp_value cargo_of(const rp_node *node) {
    return node->operands[node->op == RP_OP_OVERWRITE];
}

rp_value rp_carried_by(const rp_fusion *f, rp_value root) {
    const rp_node *node = rp_ir_node(f->ir, root);
    bool carries = f->values[root].role == RP_ROLE_PATCH ? node->op == RP_OP_OVERWRITE
                                                         : only_carries(node->op);
    while (carries && f->values[cargo_of(node)].role == RP_ROLE_INLINE) {
        node = rp_ir_node(f->ir, cargo_of(node));
        carries = only_carries(node->op);
    }
    return carries && f->values[cargo_of(node)].role == RP_ROLE_ROOT ? cargo_of(node) : RP_NONE;
}

static bool ends_before(const rp_ir *ir, const rp_node *a, const rp_node *b) {
    rp_extent length = rp_ir_type(ir, cargo_of(a))->shape[a->attributes[RP_SLICE_AXIS]];
    rp_extent end = rp_extent_add(ir->extents, a->attributes[RP_SLICE_START], length);
    return rp_extent_at_most(ir->extents, end, b->attributes[RP_SLICE_START]);
}

bool rp_patches_are_apart(const rp_ir *ir, const rp_node *a, const rp_node *b) {
    return a->attributes[RP_SLICE_AXIS] == b->attributes[RP_SLICE_AXIS] &&
           a->attributes[RP_SLICE_STEP] == 1 && b->attributes[RP_SLICE_STEP] == 1 &&
           (ends_before(ir, a, b) || ends_before(ir, b, a));
}

static int axis_of(rp_axis_role role, int rank) {
    return rank - 2 + (int)role - RP_AXIS_ROW;
}

int rp_attention_space(const rp_ir *ir, const rp_node *attention, rp_axis *out_axes) {
    int rank = attention->type.rank;
    for (int axis = 0; axis < rank - 2; axis++) {
        out_axes[axis] = (rp_axis){attention->type.shape[axis], RP_AXIS_PARALLEL};
    }
    static const rp_part measured[] = {RP_PART_QUERY, RP_PART_VALUE};
    for (const rp_part *part = measured; part < measured + 2; part++) {
        const rp_part_info *info = rp_part_describe(*part);
        const rp_extent *shape = rp_ir_type(ir, attention->operands[*part])->shape;
        out_axes[axis_of(info->rows, rank)] = (rp_axis){shape[rank - 2], info->rows};
        out_axes[axis_of(info->columns, rank)] = (rp_axis){shape[rank - 1], info->columns};
    }
    return axis_of(RP_AXIS_ROLES, rank);
}

rp_part rp_result_part(const rp_ir *ir, const rp_node *node) {
    bool picks = node->op == RP_OP_RESULT;
    rp_op op = picks ? rp_ir_node(ir, node->operands[0])->op : node->op;
    rp_part first = op == RP_OP_ATTENTION ? RP_PART_OUTPUT : RP_PART_QUERY;
    return (rp_part)(first + (picks ? node->attributes[0] : 0));
}

rp_point rp_part_point(rp_body_builder *b, rp_part part, int rank, const uint32_t *indices) {
    const rp_part_info *info = rp_part_describe(part);
    rp_point point;
    memcpy(point.at, indices, sizeof point.at);
    point.at[rank - 2] = indices[axis_of(info->rows, rank)];
    point.at[rank - 1] = info->columns == RP_AXIS_ROLES ? rp_index_constant(b, 0)
                                                        : indices[axis_of(info->columns, rank)];
    return point;
}

/* The depth is bounded by the cost of a group. */
rp_point rp_carried_point(rp_body_builder *b, const rp_ir *ir, rp_value member,
                          const uint32_t *indices) {
    const rp_node *node = rp_ir_node(ir, member);
    if (rp_op_is_attention(node->op) || node->op == RP_OP_RESULT) {
        return rp_part_point(b, rp_result_part(ir, node), node->type.rank, indices);
    }
    rp_point from = rp_carried_point(b, ir, cargo_of(node), indices);
    if (node->op == RP_OP_RESHAPE) {
        return rp_point_reshape(b, &from, rp_ir_type(ir, cargo_of(node)), &node->type);
    }
    rp_point to = from;
    for (int axis = 0; node->op == RP_OP_PERMUTE && axis < node->type.rank; axis++) {
        to.at[axis] = from.at[node->attributes[axis]];
    }
    return to;
}

#include "tests/support/builder.h"

#include "tests/support/check.h"

static rp_ir *create_in(rp_arena *arena) {
    rp_ir *ir = NULL;
    GUARDED(arena, ir = rp_ir_create(arena));
    return ir;
}

rp_ir *ir_begin(void) {
    rp_arena *arena = calloc(1, sizeof *arena);
    if (!arena) {
        abort();
    }
    return create_in(arena);
}

void ir_discard(rp_ir *ir) {
    rp_arena *arena = ir->extents->arena;
    rp_arena_release(arena);
    free(arena);
}

rp_graph *ir_end(rp_ir *ir) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_graph_from_ir(ir, &graph));
    ir_discard(ir);
    return graph;
}

static void name_last(rp_ir *ir, rp_slot_kind kind, const char *name) {
    GUARDED(ir->extents->arena,
            CHECK_OK(rp_ir_name_slot(ir, kind, ir->slots[kind].count - 1, name)));
}

rp_extent ir_dim(rp_ir *ir, const char *name) {
    rp_extent dim = 0;
    GUARDED(ir->extents->arena, dim = rp_ir_add_dim(ir));
    name_last(ir, RP_SLOT_DIM, name);
    return dim;
}

rp_extent ir_range(rp_ir *ir, const char *name) {
    rp_extent start = 0;
    GUARDED(ir->extents->arena, start = rp_ir_add_range(ir));
    name_last(ir, RP_SLOT_RANGE, name);
    return start;
}

rp_extent ir_extent(rp_ir *ir, rp_expression_kind kind, rp_extent left, rp_extent right) {
    rp_extent extent = 0;
    GUARDED(ir->extents->arena, extent = rp_extent_make(ir->extents, kind, left, right));
    return extent;
}

static rp_status add(rp_ir *ir, const rp_node *node, rp_value *out_value) {
    rp_status status = RP_OK;
    GUARDED(ir->extents->arena, status = rp_ir_add(ir, node, out_value));
    return status;
}

rp_status ir_try_op(rp_ir *ir, rp_op op, integer_list operands, integer_list attributes,
                    rp_value *out_value) {
    rp_value values[8] = {0};
    cr_assert_leq(operands.count, 8);
    for (uint32_t i = 0; i < operands.count; i++) {
        values[i] = (rp_value)operands.items[i];
    }
    const rp_node node = {.op = op,
                          .operand_count = operands.count,
                          .attribute_count = attributes.count,
                          .operands = values,
                          .attributes = attributes.items};
    return add(ir, &node, out_value);
}

rp_value ir_op(rp_ir *ir, rp_op op, integer_list operands, integer_list attributes) {
    rp_value value = RP_NONE;
    CHECK_OK(ir_try_op(ir, op, operands, attributes, &value));
    return value;
}

void ir_label(rp_ir *ir, rp_value value, rp_label label) {
    ir->nodes.items[value].source = ir->labels.count;
    GUARDED(ir->extents->arena, RP_PUSH(ir->extents->arena, &ir->labels, label));
}

static rp_value declare(rp_ir *ir, rp_op op, rp_slot_kind kind, const char *name, rp_dtype dtype,
                        rp_shape shape) {
    int64_t attributes[1 + RP_MAX_RANK] = {dtype};
    for (int axis = 0; axis < shape.rank; axis++) {
        attributes[1 + axis] = shape.extents[axis];
    }
    rp_value value = ir_op(ir, op, LIST(), (integer_list){1 + (uint32_t)shape.rank, attributes});
    name_last(ir, kind, name);
    return value;
}

rp_value ir_input(rp_ir *ir, const char *name, rp_dtype dtype, rp_shape shape) {
    return declare(ir, RP_OP_INPUT, RP_SLOT_INPUT, name, dtype, shape);
}

rp_value ir_state(rp_ir *ir, const char *name, rp_dtype dtype, rp_shape shape) {
    return declare(ir, RP_OP_STATE, RP_SLOT_STATE, name, dtype, shape);
}

rp_value ir_scalar(rp_ir *ir, const char *name, rp_dtype dtype) {
    return declare(ir, RP_OP_SCALAR, RP_SLOT_SCALAR, name, dtype, RP_SHAPE());
}

rp_value ir_constant(rp_ir *ir, rp_dtype dtype, double value) {
    return ir_op(ir, RP_OP_CONSTANT, LIST(),
                 LIST(dtype, (int64_t)rp_bits_from_double(dtype, value)));
}

rp_value ir_broadcast_like(rp_ir *ir, rp_value value, rp_value model) {
    rp_type from = *rp_ir_type(ir, value);
    rp_type to = *rp_ir_type(ir, model);
    int added = to.rank - from.rank;
    cr_assert_geq(added, 0);
    if (added > 0) {
        rp_extent shape[RP_MAX_RANK];
        for (int axis = 0; axis < to.rank; axis++) {
            shape[axis] = axis < added ? 1 : from.shape[axis - added];
        }
        value = ir_op(ir, RP_OP_RESHAPE, LIST(value), (integer_list){(uint32_t)to.rank, shape});
    }
    return ir_op(ir, RP_OP_BROADCAST, LIST(value), (integer_list){(uint32_t)to.rank, to.shape});
}

void ir_output(rp_ir *ir, const char *name, rp_value value) {
    GUARDED(ir->extents->arena, CHECK_OK(rp_ir_add_output(ir, value)));
    name_last(ir, RP_SLOT_OUTPUT, name);
}

void ir_update(rp_ir *ir, rp_value state, rp_value value) {
    GUARDED(ir->extents->arena, CHECK_OK(rp_ir_set_update(ir, rp_ir_node(ir, state)->slot, value)));
}

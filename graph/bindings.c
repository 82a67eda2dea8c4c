#include "graph/bindings.h"

#include "graph/print.h"

#include <inttypes.h>
#include <stdlib.h>

rp_status rp_sizes_create(const rp_ir *ir, rp_sizes *out_sizes) {
    size_t dims = ir->slots[RP_SLOT_DIM].count;
    size_t starts = ir->slots[RP_SLOT_RANGE].count;
    int64_t *all = calloc(dims + starts + ir->extents->expressions.count + 1, sizeof *all);
    if (!all) {
        return rp_out_of_memory();
    }
    *out_sizes = (rp_sizes){all, all + dims, all + dims + starts};
    return RP_OK;
}

void rp_sizes_release(rp_sizes *sizes) {
    free(sizes->dims);
    *sizes = (rp_sizes){0};
}

rp_shape rp_sizes_shape(const rp_sizes *sizes, const rp_type *type) {
    rp_shape shape = {.rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++) {
        shape.extents[axis] = rp_extent_value(sizes->values, type->shape[axis]);
    }
    return shape;
}

uint32_t rp_ir_dim_of(const rp_ir *ir, rp_extent extent) {
    const rp_expression *expression = rp_extent_expression(ir->extents, extent);
    return expression && expression->kind == RP_EXPRESSION_DIM ? (uint32_t)expression->left
                                                               : RP_NONE;
}

static rp_status check_expressions(const rp_ir *ir, const rp_sizes *sizes) {
    for (uint32_t i = 0; i < ir->extents->expressions.count; i++) {
        const rp_expression *expression = &ir->extents->expressions.items[i];
        if (sizes->values[i] != RP_EXTENT_INVALID) {
            continue;
        }
        const char *problem = expression->kind <= RP_EXPRESSION_START ? "must be from 0 to 2^62"
                              : expression->kind == RP_EXPRESSION_DIV ? "divides by zero"
                                                                      : "overflows";
        return rp_fail(RP_INVALID_ARGUMENT, "%s %s", rp_extent_phrase(ir, rp_extent_handle(i)).text,
                       problem);
    }
    return RP_OK;
}

static rp_status check_constraints(const rp_ir *ir, const rp_sizes *sizes) {
    for (uint32_t i = 0; i < ir->constraints.count; i++) {
        const rp_constraint *constraint = &ir->constraints.items[i];
        int64_t left = rp_extent_value(sizes->values, constraint->left);
        int64_t right = rp_extent_value(sizes->values, constraint->right);
        if ((constraint->equal ? left == right : left <= right) ||
            rp_extent_value(sizes->values, constraint->unless_zero) == 0) {
            continue;
        }
        return rp_fail(RP_INVALID_ARGUMENT, "%s needs %s %s %s, but %" PRId64 " is %s %" PRId64,
                       rp_node_phrase(ir, constraint->node).text,
                       rp_extent_phrase(ir, constraint->left).text,
                       constraint->equal ? "=" : "<=", rp_extent_phrase(ir, constraint->right).text,
                       left, constraint->equal ? "not" : "more than", right);
    }
    return RP_OK;
}

static rp_status check_values(const rp_ir *ir, const rp_sizes *sizes) {
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_type *type = rp_ir_type(ir, value);
        size_t bytes = 0;
        rp_status status = rp_array_measure(type->dtype, rp_sizes_shape(sizes, type), &bytes);
        if (status) {
            return rp_status_prefix(status, "%s", rp_node_phrase(ir, value).text);
        }
    }
    return RP_OK;
}

/* Puts "with batch = 3, position = 9" before the message. */
static rp_status with_bindings(rp_status status, const rp_ir *ir, const rp_sizes *sizes) {
    enum {
        MOST_SHOWN = 12
    };
    rp_writer text = {0};
    int shown = 0;
    for (rp_slot_kind kind = RP_SLOT_DIM; kind <= RP_SLOT_RANGE; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count && shown < MOST_SHOWN; i++) {
            rp_print(&text, "%s%s = %" PRId64, shown++ ? ", " : "with ",
                     ir->slots[kind].items[i].name,
                     (kind == RP_SLOT_DIM ? sizes->dims : sizes->starts)[i]);
        }
    }
    if (text.size > 0) {
        status = rp_status_prefix(status, "%s", text.data);
    }
    rp_writer_release(&text);
    return status;
}

rp_status rp_sizes_check(const rp_ir *ir, rp_sizes *sizes, bool dims_changed) {
    const rp_extents *table = ir->extents;
    rp_expressions_evaluate(table->expressions.items, table->expressions.count, sizes->dims,
                            sizes->starts, sizes->values);
    rp_status status = check_expressions(ir, sizes);
    if (!status) {
        status = check_constraints(ir, sizes);
    }
    if (!status && dims_changed && ir->slots[RP_SLOT_DIM].count > 0) {
        status = check_values(ir, sizes);
    }
    return status ? with_bindings(status, ir, sizes) : RP_OK;
}

rp_status rp_ir_check_tensor(const rp_ir *ir, const rp_sizes *sizes, rp_slot_kind kind,
                             uint32_t index, rp_dtype dtype, const rp_shape *shape) {
    const rp_slot *slot = &ir->slots[kind].items[index];
    const rp_type *type = rp_ir_type(ir, slot->value);
    bool fixed_part_fits = dtype == type->dtype && shape->rank == type->rank;
    bool rest_fits = true;
    for (int axis = 0; fixed_part_fits && axis < type->rank; axis++) {
        rp_extent extent = type->shape[axis];
        if (rp_extent_is_constant(extent)) {
            fixed_part_fits = shape->extents[axis] == extent;
        } else if (sizes) {
            rest_fits &= shape->extents[axis] == rp_extent_value(sizes->values, extent);
        }
    }
    if (fixed_part_fits && rest_fits) {
        return RP_OK;
    }
    rp_status status =
        rp_fail(RP_INVALID_ARGUMENT, "%s \"%s\": expected %s, got %s", rp_slot_kind_name(kind),
                slot->name, rp_type_phrase(ir, type).text, rp_shape_format(dtype, shape).text);
    return fixed_part_fits ? with_bindings(status, ir, sizes) : status;
}

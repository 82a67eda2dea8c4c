/* Single ops, and the short runs of them that moves are made of. */
#include "tests/fuzz/generator.h"

rp_value unary(generator *g, rp_op op, rp_value x) {
    return emit(g, op, OPERANDS(x), NULL, 0);
}

rp_value binary(generator *g, rp_op op, rp_value a, rp_value b) {
    return emit(g, op, OPERANDS(a, b), NULL, 0);
}

rp_value spread(generator *g, rp_op op, rp_value a, rp_value b) {
    return binary(g, op, a, broadcast(g, b, type_of(g, a)));
}

rp_value filled(generator *g, rp_type type, double number) {
    int64_t bits = (int64_t)rp_bits_from_double(type.dtype, number);
    return broadcast(g, emit(g, RP_OP_CONSTANT, NULL, ATTRIBUTES(type.dtype, bits)), type);
}

rp_value with_number(generator *g, rp_op op, rp_value a, double number) {
    return binary(g, op, a, filled(g, type_of(g, a), number));
}

rp_value cast(generator *g, rp_value x, rp_dtype dtype) {
    return emit(g, RP_OP_CAST, OPERANDS(x), ATTRIBUTES(dtype));
}

rp_value reshape(generator *g, rp_value x, rp_type shape) {
    return emit(g, RP_OP_RESHAPE, OPERANDS(x), shape.shape, (uint32_t)shape.rank);
}

rp_value broadcast(generator *g, rp_value x, rp_type shape) {
    rp_type from = type_of(g, x);
    int added = shape.rank - from.rank;
    need(g, added >= 0);
    if (added > 0) {
        rp_type lifted = shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            lifted.shape[axis] = axis < added ? 1 : from.shape[axis - added];
        }
        x = reshape(g, x, lifted);
    }
    return emit(g, RP_OP_BROADCAST, OPERANDS(x), shape.shape, (uint32_t)shape.rank);
}

rp_value swap_axes(generator *g, rp_value x, int first, int second) {
    int64_t order[RP_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[first] = second;
    order[second] = first;
    return emit(g, RP_OP_PERMUTE, OPERANDS(x), order, (uint32_t)type_of(g, x).rank);
}

rp_value flip(generator *g, rp_value x, int axis) {
    rp_extent length = type_of(g, x).shape[axis];
    rp_extent last = rp_extent_add(g->ir->extents, length, -1);
    return emit(g, RP_OP_SLICE, OPERANDS(x), ATTRIBUTES(axis, -1, last, length));
}

rp_value reduce(generator *g, rp_op combiner, rp_value x, unsigned axes) {
    return emit(g, RP_OP_REDUCE, OPERANDS(x), ATTRIBUTES(combiner, axes));
}

rp_value mean(generator *g, rp_value x, unsigned axes) {
    rp_type type = type_of(g, x);
    rp_extent count = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        count = rp_extent_mul(g->ir->extents, count, rp_has_bit(axes, axis) ? type.shape[axis] : 1);
    }
    rp_value divisor = cast(g, emit(g, RP_OP_EXTENT, NULL, ATTRIBUTES(count)), type.dtype);
    return spread(g, RP_OP_DIV, reduce(g, RP_OP_ADD, x, axes), divisor);
}

rp_value positions(generator *g, rp_type shape, int axis) {
    rp_type line = shape;
    for (int other = 0; other < shape.rank; other++) {
        line.shape[other] = other == axis ? shape.shape[axis] : 1;
    }
    rp_value numbers = emit(g, RP_OP_IOTA, NULL, ATTRIBUTES(shape.shape[axis]));
    return broadcast(g, reshape(g, numbers, line), shape);
}

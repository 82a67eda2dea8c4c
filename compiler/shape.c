#include "compiler/shape.h"

#include "base/arithmetic.h"

bool rp_type_is_empty(const rp_type *type) {
    return rp_nominal_count(type) == 0;
}

double rp_nominal_count(const rp_type *type) {
    double count = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        count *= rp_nominal(type->shape[axis]);
    }
    return count;
}

rp_type rp_type_collapse(rp_type type, unsigned axes) {
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = rp_has_bit(axes, axis) ? 1 : type.shape[axis];
    }
    return type;
}

unsigned rp_repeated_axes(const rp_type *from, const rp_type *to) {
    unsigned axes = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        axes |= (unsigned)(from->shape[axis] == 1 && to->shape[axis] != 1) << axis;
    }
    return axes;
}

/* Moves the two ends past the shortest runs of axes whose products are equal, or else past all. */
static void find_piece(rp_extents *table, const rp_type *from, const rp_type *to, int *from_end,
                       int *to_end) {
    rp_extent from_product = 1;
    for (int i = *from_end; i < from->rank; i++) {
        from_product = rp_extent_mul(table, from_product, from->shape[i]);
        rp_extent to_product = 1;
        for (int j = *to_end; j < to->rank; j++) {
            to_product = rp_extent_mul(table, to_product, to->shape[j]);
            if (to_product == from_product && to_product != RP_EXTENT_INVALID) {
                *from_end = i + 1;
                *to_end = j + 1;
                return;
            }
        }
    }
    *from_end = from->rank;
    *to_end = to->rank;
}

rp_reshape_pieces rp_cut_reshape(rp_extents *table, const rp_type *from, const rp_type *to) {
    rp_reshape_pieces pieces = {0};
    for (int i = 0, j = 0; i < from->rank || j < to->rank;) {
        bool from_unit = i < from->rank && from->shape[i] == 1;
        bool to_unit = j < to->rank && to->shape[j] == 1;
        if (from_unit || to_unit) {
            i += from_unit;
            j += to_unit;
        } else {
            find_piece(table, from, to, &i, &j);
        }
        pieces.count++;
        pieces.from[pieces.count] = i;
        pieces.to[pieces.count] = j;
    }
    return pieces;
}

rp_space rp_canonical_space(rp_extents *table, rp_space space) {
    rp_space runs = {0};
    for (int axis = 0; axis < space.shape.rank; axis++) {
        rp_extent extent = space.shape.shape[axis];
        bool reduced = rp_has_bit(space.reduced, axis);
        int last = runs.shape.rank - 1;
        if (last >= 0 && rp_has_bit(runs.reduced, last) == reduced) {
            runs.shape.shape[last] = rp_extent_mul(table, runs.shape.shape[last], extent);
        } else if (extent != 1) {
            runs.reduced |= (unsigned)reduced << runs.shape.rank;
            runs.shape.shape[runs.shape.rank++] = extent;
        }
    }
    return runs;
}

bool rp_spaces_match(rp_extents *table, rp_space a, rp_space b) {
    a = rp_canonical_space(table, a);
    b = rp_canonical_space(table, b);
    return a.reduced == b.reduced && rp_type_equal(&a.shape, &b.shape);
}

uint64_t rp_combiner_identity(rp_op combiner, rp_dtype dtype) {
    switch (combiner) {
    case RP_OP_MUL:
        return rp_bits_from_double(dtype, 1);
    case RP_OP_MAX:
        return rp_bits_lowest(dtype);
    case RP_OP_MIN:
        return rp_bits_highest(dtype);
    case RP_OP_AND:
        return rp_bits_wrap(dtype, UINT64_MAX);
    default:
        return 0;
    }
}

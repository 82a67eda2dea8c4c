/* Moves that add one op, with whatever it needs. */
#include "tests/fuzz/generator.h"

#include <string.h>

static rp_value pick_random_bits(generator *g, rp_type shape) {
    int64_t attributes[1 + RP_MAX_RANK] = {roll(g->dice, 0, 3)};
    memcpy(attributes + 1, shape.shape, sizeof shape.shape);
    return emit(g, RP_OP_RANDOM, NULL, attributes, 1 + (uint32_t)shape.rank);
}

/* A start from 0 to `most`: a number, or a range's start. */
static rp_extent pick_start(generator *g, int64_t most) {
    int64_t start = chance(g->dice, 30) ? most : roll(g->dice, 0, most);
    uint32_t ranges = g->ir->slots[RP_SLOT_RANGE].count;
    if (start < 0 || ranges == MAX_RANGES || chance(g->dice, 65)) {
        return start;
    }
    g->first->starts[ranges] = start;
    return rp_ir_add_range(g->ir);
}

rp_value move_source(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_NUMBER, 1);
    rp_type type = type_of(g, x);
    rp_value source = RP_NONE;
    if (chance(g->dice, 30)) {
        source = pick_random_bits(g, type);
    } else if (chance(g->dice, 60)) {
        source = positions(g, type, pick_axis(g, type));
    } else {
        rp_extent extent = pick_extent(g, INT32_MAX);
        extent = rp_extent_sub(g->ir->extents, extent, pick_start(g, 9));
        source = emit(g, RP_OP_EXTENT, NULL, ATTRIBUTES(extent));
    }
    return chance(g->dice, 30) ? source : spread(g, RP_OP_ADD, x, cast(g, source, type.dtype));
}

rp_value move_dropout(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_FLOAT, 1);
    rp_type type = type_of(g, x);
    rp_value bits = with_number(g, RP_OP_SHIFT_RIGHT, pick_random_bits(g, type), 8);
    rp_value uniform = with_number(g, RP_OP_MUL, cast(g, bits, RP_F32), 0x1p-24);
    rp_value kept = cast(g, with_number(g, RP_OP_LESS, uniform, 0.8), type.dtype);
    return with_number(g, RP_OP_MUL, binary(g, RP_OP_MUL, x, kept), 1.25);
}

/* Any row of the table, so that a new op is tried without a change here. */
static rp_op pick_elementwise_op(generator *g, rp_dtype dtype) {
    static const rp_op common[] = {RP_OP_ADD, RP_OP_SUB, RP_OP_MUL,
                                   RP_OP_DIV, RP_OP_MAX, RP_OP_EXP};
    for (rp_op op = chance(g->dice, 30) ? ONE_OF(g->dice, common) : 0;;
         op = (rp_op)roll(g->dice, 0, RP_OP_END - 1)) {
        const rp_op_info *info = rp_op_describe(op);
        if (info && info->op_class == RP_OP_CLASS_ELEMENTWISE && info->arity <= 2 &&
            !info->attributes[0] && rp_dtype_in(dtype, info->dtypes)) {
            return op;
        }
    }
}

/* Keeps an op from giving NaN for most elements. */
static rp_value into_domain(generator *g, rp_op op, rp_value x) {
    switch (op) {
    case RP_OP_SQRT:
    case RP_OP_LOG:
    case RP_OP_LOG1P:
    case RP_OP_POW:
        return with_number(g, RP_OP_ADD, unary(g, RP_OP_ABS, x), 0.125);
    case RP_OP_ACOSH:
        return with_number(g, RP_OP_ADD, unary(g, RP_OP_ABS, x), 1.5);
    case RP_OP_ASIN:
    case RP_OP_ACOS:
    case RP_OP_ATANH:
        return with_number(g, RP_OP_MUL, unary(g, RP_OP_SIN, x), 0.875);
    default:
        return x;
    }
}

static rp_value pick_divisor(generator *g, rp_type type) {
    if (chance(g->dice, 50)) {
        return declare(g, RP_OP_INPUT, type, (recipe){DIVISOR, 0});
    }
    rp_value any = chance(g->dice, 50) ? broadcast(g, pick_scalar(g, type.dtype), type)
                                       : pick_operand(g, type);
    return chance(g->dice, 50) ? any : with_number(g, RP_OP_OR, any, 1);
}

static rp_value apply_any(generator *g, rp_op op, rp_value x) {
    rp_type type = type_of(g, x);
    x = chance(g->dice, 70) ? into_domain(g, op, x) : x;
    if (rp_op_describe(op)->arity == 1) {
        return unary(g, op, x);
    }
    if (rp_op_checks_divisor(op, type.dtype)) {
        return binary(g, op, x, pick_divisor(g, type));
    }
    rp_value other = chance(g->dice, 20) ? broadcast(g, pick_scalar(g, type.dtype), type)
                                         : pick_operand(g, type);
    return op == RP_OP_POW || chance(g->dice, 65) ? binary(g, op, x, other)
                                                  : binary(g, op, other, x);
}

rp_value move_elementwise(generator *g) {
    rp_value x = pick_value(g, chance(g->dice, 85) ? RP_CLASS_ANY : RP_CLASS_BITS, 0);
    return apply_any(g, pick_elementwise_op(g, type_of(g, x).dtype), x);
}

rp_value move_chain(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_NUMBER, 0);
    for (int64_t left = roll(g->dice, 2, 6); left > 0; left--) {
        x = apply_any(g, pick_elementwise_op(g, type_of(g, x).dtype), x);
    }
    return x;
}

rp_value move_divide(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_INTEGER, 0);
    return apply_any(g, (rp_op)roll(g->dice, RP_OP_TRUNC_DIV, RP_OP_FLOOR_MOD), x);
}

rp_value move_select(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 0);
    rp_type type = type_of(g, x);
    rp_op comparison = (rp_op)roll(g->dice, RP_OP_EQUAL, RP_OP_LESS_EQUAL);
    rp_value condition =
        chance(g->dice, 60) ? apply_any(g, comparison, x) : pick_operand(g, retyped(type, RP_BOOL));
    rp_value other = pick_operand(g, type);
    bool first = chance(g->dice, 50);
    return emit(g, RP_OP_WHERE, OPERANDS(condition, first ? x : other, first ? other : x), NULL, 0);
}

rp_value move_cast(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 0);
    rp_dtype from = type_of(g, x).dtype;
    x = cast(g, x, (rp_dtype)roll(g->dice, RP_BOOL, RP_F64));
    return chance(g->dice, 35) ? cast(g, x, from) : x;
}

static rp_type without_axis(rp_type type, int axis) {
    type.rank--;
    memmove(type.shape + axis, type.shape + axis + 1,
            (size_t)(type.rank - axis) * sizeof(rp_extent));
    type.shape[type.rank] = 0;
    return type;
}

static rp_type with_axis(generator *g, rp_type type, int axis, rp_extent extent) {
    need(g, type.rank < RP_MAX_RANK);
    memmove(type.shape + axis + 1, type.shape + axis,
            (size_t)(type.rank - axis) * sizeof(rp_extent));
    type.rank++;
    return resized(type, axis, extent);
}

static rp_type merge_axes(generator *g, rp_type type) {
    int axis = (int)roll(g->dice, 0, type.rank - 2);
    rp_extent merged = rp_extent_mul(g->ir->extents, type.shape[axis], type.shape[axis + 1]);
    return resized(without_axis(type, axis), axis, merged);
}

static rp_type split_axis(generator *g, rp_type type) {
    int axis = pick_axis(g, type);
    rp_extent factor = 1;
    rp_extent rest = type.shape[axis];
    for (int tries = 0; tries < 8 && factor == 1; tries++) {
        rp_extent candidate = pick_extent(g, 16);
        rp_extent quotient = 0;
        if (value_of(g, candidate) > 0 &&
            rp_extent_divides(g->ir->extents, candidate, type.shape[axis], &quotient)) {
            factor = candidate;
            rest = quotient;
        }
    }
    return with_axis(g, resized(type, axis, rest), axis + chance(g->dice, 50), factor);
}

static rp_value view_reshape(generator *g, rp_value x) {
    rp_type type = type_of(g, x);
    if (type.rank == 1 && type.shape[0] == 1) {
        return reshape(g, x, without_axis(type, 0));
    }
    for (int64_t left = roll(g->dice, 1, 3); left > 0; left--) {
        type = type.rank == 0                         ? with_axis(g, type, 0, 1)
               : type.rank > 1 && chance(g->dice, 55) ? merge_axes(g, type)
                                                      : split_axis(g, type);
    }
    return reshape(g, x, type);
}

static rp_value view_permute(generator *g, rp_value x) {
    int rank = type_of(g, x).rank;
    int64_t order[RP_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t place = roll(g->dice, 0, axis);
        order[axis] = order[place];
        order[place] = axis;
    }
    return emit(g, RP_OP_PERMUTE, OPERANDS(x), order, (uint32_t)rank);
}

static rp_value view_broadcast(generator *g, rp_value x) {
    rp_type type = type_of(g, x);
    if (chance(g->dice, 60)) {
        type = with_axis(g, type, (int)roll(g->dice, 0, type.rank), 1);
        x = reshape(g, x, type);
    }
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.shape[axis] == 1) {
            type.shape[axis] =
                pick_extent(g, g->scale->elements / rp_max_i64(count_of(g, type), 1) + 1);
        }
    }
    return broadcast(g, x, type);
}

/* Fills the attributes of a slice of an axis of `type`. */
static void pick_slice(generator *g, rp_type type, int64_t *attributes) {
    rp_extents *table = g->ir->extents;
    int axis = pick_axis(g, type);
    rp_extent whole = type.shape[axis];
    int64_t stride = chance(g->dice, 60) ? 1 : roll(g->dice, 2, 4);
    rp_extent start = 0;
    rp_extent length = 0;
    if (chance(g->dice, 45)) {
        /* All but some at each end, which suits any dims. */
        start = roll(g->dice, 0, 2);
        rp_extent left = rp_extent_add(table, whole, stride - 1 - start - roll(g->dice, 0, 1));
        length = rp_extent_max(table, rp_extent_div(table, left, stride), 0);
    } else {
        length = pick_extent(g, rp_ceil_div(value_of(g, whole), stride));
        start = pick_start(g, value_of(g, whole) - 1 - (value_of(g, length) - 1) * stride);
    }
    bool backward = chance(g->dice, 25);
    attributes[RP_SLICE_AXIS] = axis;
    attributes[RP_SLICE_STEP] = backward ? -stride : stride;
    attributes[RP_SLICE_START] =
        backward ? rp_extent_sub(table, rp_extent_add(table, whole, -1), start) : start;
    attributes[RP_SLICE_LENGTH] = length;
}

static rp_value view_slice(generator *g, rp_value x) {
    int64_t attributes[4];
    pick_slice(g, type_of(g, x), attributes);
    return emit(g, RP_OP_SLICE, OPERANDS(x), attributes, 4);
}

static rp_value view_flip(generator *g, rp_value x) {
    return flip(g, x, pick_axis(g, type_of(g, x)));
}

static rp_value view_window(generator *g, rp_value x) {
    rp_type type = type_of(g, x);
    int axis = pick_axis(g, type);
    int64_t step = roll(g->dice, 1, 3);
    int64_t dilation = chance(g->dice, 70) ? 1 : roll(g->dice, 2, 3);
    rp_extent size =
        pick_extent(g, rp_min_i64(value_of(g, type.shape[axis]) / dilation, 2 * step + 1));
    return emit(g, RP_OP_WINDOW, OPERANDS(x), ATTRIBUTES(axis, step, dilation, size));
}

static rp_value view_pad(generator *g, rp_value x) {
    rp_type type = type_of(g, x);
    int axis = pick_axis(g, type);
    int64_t step = chance(g->dice, 80) ? 1 : 2;
    int64_t before = roll(g->dice, 0, 3);
    rp_extent span = rp_extent_mul(g->ir->extents, type.shape[axis], step);
    type.shape[axis] = rp_extent_add(g->ir->extents, span, before + roll(g->dice, 0, 2));
    rp_value base =
        chance(g->dice, 60) ? filled(g, type, 0) : broadcast(g, pick_scalar(g, type.dtype), type);
    return emit(g, RP_OP_OVERWRITE, OPERANDS(base, x), ATTRIBUTES(axis, step, before));
}

rp_value move_views(generator *g) {
    static rp_value (*const views[])(generator *, rp_value) = {
        view_reshape, view_reshape,   view_reshape, view_permute, view_permute,
        view_permute, view_broadcast, view_slice,   view_slice,   view_slice,
        view_flip,    view_window,    view_pad};
    rp_value x = pick_value(g, RP_CLASS_ANY, 0);
    for (int64_t left = chance(g->dice, 50) ? 1 : roll(g->dice, 2, 5); left > 0; left--) {
        x = ONE_OF(g->dice, views)(g, x);
    }
    return x;
}

rp_value move_pad(generator *g) {
    rp_value x = view_pad(g, pick_value(g, RP_CLASS_ANY, 1));
    return chance(g->dice, 50) ? view_pad(g, x) : x;
}

rp_value move_concatenate(generator *g) {
    rp_value pieces[4] = {pick_value(g, RP_CLASS_ANY, 1)};
    rp_type type = type_of(g, pieces[0]);
    int axis = chance(g->dice, 30) ? 0 : pick_axis(g, type);
    int64_t count = roll(g->dice, 2, RP_COUNT_OF(pieces));
    rp_extent starts[5] = {0, type.shape[axis]};
    for (int64_t i = 1; i < count; i++) {
        rp_extent length =
            chance(g->dice, 30) ? type.shape[axis] : pick_extent(g, value_of(g, starts[1]) + 2);
        pieces[i] = pick_operand(g, resized(type, axis, length));
        starts[i + 1] = rp_extent_add(g->ir->extents, starts[i], length);
    }
    rp_value whole = filled(g, resized(type, axis, starts[count]), 0);
    bool shares = type.dtype != RP_BOOL && chance(g->dice, 40);
    for (int64_t i = 0; i < count; i++) {
        if (shares) { /* so that they are stored anyway */
            pieces[i] = with_number(g, RP_OP_MAX, pieces[i], (double)i);
            RP_PUSH(&g->arena, &g->results, with_number(g, RP_OP_ADD, pieces[i], 1));
        }
        whole =
            emit(g, RP_OP_OVERWRITE, OPERANDS(whole, pieces[i]), ATTRIBUTES(axis, 1, starts[i]));
    }
    return whole;
}

/* The patch is at times made from the base itself, from the same place or another. */
rp_value assign_into(generator *g, rp_value base) {
    rp_type type = type_of(g, base);
    int64_t place[4];
    pick_slice(g, type, place);
    int axis = (int)place[RP_SLICE_AXIS];
    rp_type part = resized(type, axis, place[RP_SLICE_LENGTH]);
    rp_value patch = RP_NONE;
    if (chance(g->dice, 60)) {
        patch = pick_operand(g, part);
    } else {
        patch = chance(g->dice, 50) ? emit(g, RP_OP_SLICE, OPERANDS(base), place, 4)
                                    : emit(g, RP_OP_SLICE, OPERANDS(base),
                                           ATTRIBUTES(axis, 1, 0, part.shape[axis]));
        patch =
            type.dtype != RP_BOOL && chance(g->dice, 50) ? apply_any(g, RP_OP_ADD, patch) : patch;
    }
    return emit(g, RP_OP_OVERWRITE, OPERANDS(base, patch), place, 3);
}

rp_value move_assign(generator *g) {
    return assign_into(g, pick_value(g, RP_CLASS_ANY, 1));
}

static rp_op pick_combiner(generator *g, rp_dtype dtype) {
    static const rp_op combiners[] = {RP_OP_ADD, RP_OP_ADD, RP_OP_ADD, RP_OP_ADD, RP_OP_MAX,
                                      RP_OP_MAX, RP_OP_MIN, RP_OP_MUL, RP_OP_AND, RP_OP_OR};
    for (;;) {
        rp_op op = ONE_OF(g->dice, combiners);
        if (rp_dtype_in(dtype, rp_op_describe(op)->dtypes)) {
            return op;
        }
    }
}

rp_value move_reduce(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 1);
    rp_type type = type_of(g, x);
    unsigned axes = chance(g->dice, 50) ? 1U << pick_axis(g, type)
                                        : (unsigned)roll(g->dice, 0, (1 << type.rank) - 1);
    rp_op combiner = pick_combiner(g, type.dtype);
    rp_value result = reduce(g, combiner, x, axes);
    return chance(g->dice, 30) ? spread(g, pick_combiner(g, type.dtype), x, result) : result;
}

rp_value move_scan(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 1);
    int axis = pick_axis(g, type_of(g, x));
    rp_op combiner = pick_combiner(g, type_of(g, x).dtype);
    return emit(g, RP_OP_SCAN, OPERANDS(x), ATTRIBUTES(combiner, axis));
}

static rp_value pick_indices_along(generator *g, rp_type type, int axis) {
    int64_t others = count_of(g, resized(type, axis, 1));
    rp_extent length = pick_extent(g, g->scale->elements / rp_max_i64(others, 1));
    return pick_indices(g, resized(type, axis, length), type.shape[axis]);
}

rp_value move_gather(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 1);
    int axis = pick_axis(g, type_of(g, x));
    rp_value indices = pick_indices_along(g, type_of(g, x), axis);
    return emit(g, RP_OP_GATHER, OPERANDS(x, indices), ATTRIBUTES(axis));
}

rp_value scatter_into(generator *g, rp_value base) {
    rp_type type = type_of(g, base);
    int axis = pick_axis(g, type);
    rp_value indices = pick_indices_along(g, type, axis);
    rp_value updates = pick_operand(g, retyped(type_of(g, indices), type.dtype));
    if (chance(g->dice, 20)) {
        rp_value sources = pick_indices(g, type_of(g, indices), type.shape[axis]);
        updates = emit(g, RP_OP_GATHER, OPERANDS(base, sources), ATTRIBUTES(axis));
    }
    rp_op combiner = chance(g->dice, 35) ? RP_OP_COPY : pick_combiner(g, type.dtype);
    return emit(g, RP_OP_SCATTER, OPERANDS(base, indices, updates), ATTRIBUTES(combiner, axis));
}

rp_value move_scatter(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 1);
    return scatter_into(g, chance(g->dice, 25) ? filled(g, type_of(g, x), 0) : x);
}

rp_value move_sort(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_ANY, 1);
    int axis = pick_axis(g, type_of(g, x));
    bool descending = chance(g->dice, 50);
    rp_value order = emit(g, RP_OP_ARGSORT, OPERANDS(x), ATTRIBUTES(axis, descending));
    return chance(g->dice, 50) ? order
                               : emit(g, RP_OP_GATHER, OPERANDS(x, order), ATTRIBUTES(axis));
}

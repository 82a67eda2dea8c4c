/* Updates of state, with a liking for those that would race with themselves if done in place. */
#include "tests/fuzz/generator.h"

static rp_value mix(generator *g, rp_value a, rp_value b) {
    return binary(g, type_of(g, a).dtype == RP_BOOL ? RP_OP_XOR : RP_OP_SUB, a, b);
}

static rp_value rotate(generator *g, rp_value x, int axis) {
    rp_extent rest = rp_extent_add(g->ir->extents, type_of(g, x).shape[axis], -1);
    rp_value head = emit(g, RP_OP_SLICE, OPERANDS(x), ATTRIBUTES(axis, 1, 0, 1));
    rp_value tail = emit(g, RP_OP_SLICE, OPERANDS(x), ATTRIBUTES(axis, 1, 1, rest));
    rp_value shifted = emit(g, RP_OP_OVERWRITE, OPERANDS(x, tail), ATTRIBUTES(axis, 1, 0));
    return emit(g, RP_OP_OVERWRITE, OPERANDS(shifted, head), ATTRIBUTES(axis, 1, rest));
}

/* A value of x's type whose elements depend on other elements of x. */
static rp_value stir(generator *g, rp_value x) {
    rp_type type = type_of(g, x);
    int axis = pick_axis(g, type);
    int other = pick_axis(g, type);
    rp_type square = resized(type, type.rank > 1 ? type.rank - 2 : 0, type.shape[type.rank - 1]);
    switch (roll(g->dice, 0, 6)) {
    case 0:
        return flip(g, x, axis);
    case 1:
        return rotate(g, x, axis);
    case 2:
        return reshape(g, swap_axes(g, x, axis, other), type);
    case 3:
        return broadcast(g, reduce(g, chance(g->dice, 50) ? RP_OP_ADD : RP_OP_MAX, x, 1U << axis),
                         type);
    case 4:
        return emit(g, RP_OP_SCAN, OPERANDS(x), ATTRIBUTES(RP_OP_ADD, axis));
    case 5:
        return binary(g, RP_OP_MATMUL, x, pick_operand(g, square));
    default:
        return emit(g, RP_OP_GATHER, OPERANDS(x, pick_indices(g, type, type.shape[axis])),
                    ATTRIBUTES(axis));
    }
}

static void update(generator *g, rp_value state, rp_value value) {
    must(rp_ir_set_update(g->ir, rp_ir_node(g->ir, state)->slot, value));
}

/* Declares a second state, and makes each of the two read the other. */
static rp_value swap_with_twin(generator *g, rp_value state) {
    rp_value twin = declare(g, RP_OP_STATE, type_of(g, state), (recipe){g->taste, 0});
    rp_value for_twin = chance(g->dice, 50) ? state : mix(g, state, twin);
    rp_value for_state =
        chance(g->dice, 50) ? twin : mix(g, chance(g->dice, 50) ? stir(g, twin) : twin, state);
    update(g, twin, for_twin);
    return for_state;
}

rp_value pick_update(generator *g, rp_value state) {
    switch (roll(g->dice, 0, 7)) {
    case 0:
        return pick_operand(g, type_of(g, state));
    case 1:
        return swap_with_twin(g, state);
    case 2:
        return stir(g, state);
    case 3:
        return mix(g, state, stir(g, state));
    case 4:
        return assign_into(g, chance(g->dice, 30) ? assign_into(g, state) : state);
    case 5:
        return scatter_into(g, state);
    default:
        return mix(g, state, pick_operand(g, type_of(g, state)));
    }
}

/* A step of Adam, with an earlier value as the gradient. */
rp_value move_optimizer(generator *g) {
    rp_value gradient = pick_value(g, RP_CLASS_FLOAT, 1);
    rp_type type = type_of(g, gradient);
    rp_value weights = declare(g, RP_OP_STATE, type, (recipe){SMOOTH, 0});
    rp_value moment = declare(g, RP_OP_STATE, type, (recipe){POSITIVE, 0});
    rp_value steps = declare(g, RP_OP_STATE, (rp_type){.dtype = RP_I64}, (recipe){POSITIVE, 0});
    rp_value rate = declare(g, RP_OP_SCALAR, (rp_type){.dtype = type.dtype}, (recipe){POSITIVE, 0});

    rp_value next_steps = with_number(g, RP_OP_ADD, steps, 1);
    rp_value beta = filled(g, type_of(g, rate), 0.5);
    rp_value decay = binary(g, RP_OP_POW, beta, cast(g, next_steps, type.dtype));
    rate = binary(g, RP_OP_DIV, rate, with_number(g, RP_OP_ADD, unary(g, RP_OP_NEG, decay), 1));
    rp_value square = binary(g, RP_OP_MUL, gradient, gradient);
    rp_value next_moment = binary(g, RP_OP_ADD, spread(g, RP_OP_MUL, moment, beta), square);
    rp_value step = binary(g, RP_OP_DIV, gradient, unary(g, RP_OP_SQRT, next_moment));
    rp_value next_weights = binary(g, RP_OP_SUB, weights, spread(g, RP_OP_MUL, step, rate));

    update(g, weights, next_weights);
    update(g, moment, next_moment);
    update(g, steps, next_steps);
    return chance(g->dice, 50) ? next_weights : gradient;
}

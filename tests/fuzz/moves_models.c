/* Moves in the shapes of real models, which is where a compiler fuses hardest. */
#include "tests/fuzz/generator.h"

#include <string.h>

static rp_value activate(generator *g, rp_value x) {
    switch (rp_dtype_is_float(type_of(g, x).dtype) ? roll(g->dice, 0, 5) : 0) {
    case 1:
        return unary(g, RP_OP_TANH, x);
    case 2:
        return binary(g, RP_OP_MUL, x, unary(g, RP_OP_SIGMOID, x));
    case 3:
        return binary(g, RP_OP_MUL, x, with_number(g, RP_OP_ADD, unary(g, RP_OP_ERF, x), 1));
    default:
        return with_number(g, RP_OP_MAX, x, 0);
    }
}

static rp_value transpose(generator *g, rp_value x) {
    int last = type_of(g, x).rank - 1;
    return swap_axes(g, x, last - 1, last);
}

/* An extent that keeps a tensor with `others` elements on its other axes within the scale. */
static rp_extent pick_width(generator *g, int64_t others) {
    return pick_extent(g, g->scale->elements / rp_max_i64(others, 1));
}

/* The type of a right operand for `a`. */
static rp_type pick_right_type(generator *g, rp_type a) {
    int last = a.rank - 1;
    rp_type b = resized(resized(a, last - 1, a.shape[last]), last, 1);
    int64_t others = rp_max_i64(count_of(g, b), count_of(g, resized(a, last, 1)));
    int64_t work = count_of(g, a) / 150;
    return resized(b, last, pick_width(g, rp_max_i64(others, work)));
}

rp_value move_matmul(generator *g) {
    rp_value a = pick_value(g, RP_CLASS_NUMBER, 2);
    if (chance(g->dice, 12)) {
        return binary(g, RP_OP_MATMUL, a, transpose(g, a));
    }
    rp_value b = pick_operand(g, pick_right_type(g, type_of(g, a)));
    if (chance(g->dice, 35)) {
        a = transpose(g, a);
        return binary(g, RP_OP_MATMUL, transpose(g, b), a);
    }
    return binary(g, RP_OP_MATMUL, a, b);
}

static rp_value with_bias(generator *g, rp_value y, int axis) {
    rp_type line = type_of(g, y);
    for (int other = 0; other < line.rank; other++) {
        line.shape[other] = other == axis ? line.shape[axis] : 1;
    }
    return spread(g, RP_OP_ADD, y, pick_operand(g, line));
}

static void keep(generator *g, rp_value x) {
    RP_PUSH(&g->arena, &g->results, x);
}

/* A layer with a prologue and an epilogue, and at times its backward pass. */
rp_value move_dense(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_NUMBER, 2);
    rp_type type = type_of(g, x);
    x = chance(g->dice, 40) ? activate(g, x) : x;
    rp_value w = fresh(g, pick_right_type(g, type), g->taste == WHOLE ? WHOLE : SMOOTH);
    rp_value sum = with_bias(g, binary(g, RP_OP_MATMUL, x, w), type.rank - 1);
    rp_value y = activate(g, sum);
    if (chance(g->dice, 60)) {
        return chance(g->dice, 30) ? binary(g, RP_OP_ADD, y, pick_operand(g, type_of(g, y))) : y;
    }
    rp_value open = cast(g, with_number(g, RP_OP_LESS_EQUAL, sum, 0.25), type.dtype);
    rp_value dy = binary(g, RP_OP_MUL, pick_operand(g, type_of(g, y)), open);
    rp_value dw = binary(g, RP_OP_MATMUL, transpose(g, x), dy);
    rp_value dx = binary(g, RP_OP_MATMUL, dy, transpose(g, w));
    rp_value db = reduce(g, RP_OP_ADD, dy, 1U << (type.rank - 2));
    rp_value next = binary(g, RP_OP_SUB, w, dw);
    if (rp_ir_node(g->ir, w)->op == RP_OP_STATE) {
        must(rp_ir_set_update(g->ir, rp_ir_node(g->ir, w)->slot, next));
    }
    keep(g, next);
    keep(g, db);
    keep(g, y);
    return dx;
}

/* A product whose rows or columns are a few parts, large enough to become matmuls of their own. */
rp_value move_gates(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_NUMBER, 2);
    int last = type_of(g, x).rank - 1;
    int64_t parts = roll(g->dice, 2, 4);
    int64_t length = roll(g->dice, 32, 40);
    rp_value w = pick_operand(g, resized(pick_right_type(g, type_of(g, x)), last, parts * length));
    int axis = last - chance(g->dice, 50);
    rp_value y = axis == last ? binary(g, RP_OP_MATMUL, x, w)
                              : binary(g, RP_OP_MATMUL, transpose(g, w), transpose(g, x));
    y = chance(g->dice, 60) ? activate(g, with_bias(g, y, last)) : y;
    if (chance(g->dice, 50)) {
        rp_type cut = type_of(g, y);
        need(g, cut.rank < RP_MAX_RANK);
        int inner = chance(g->dice, 50);
        cut.shape[cut.rank++] = cut.shape[last];
        cut.shape[axis + inner] = parts;
        cut.shape[axis + !inner] = length;
        return reduce(g, chance(g->dice, 60) ? RP_OP_MAX : RP_OP_ADD, reshape(g, y, cut),
                      1U << (axis + inner));
    }
    rp_value result = RP_NONE;
    for (int64_t i = 0; i < parts; i++) {
        rp_value gate =
            activate(g, emit(g, RP_OP_SLICE, OPERANDS(y), ATTRIBUTES(axis, 1, i * length, length)));
        if (chance(g->dice, 25)) {
            keep(g, gate);
        }
        result = i == 0 ? gate : binary(g, i % 2 ? RP_OP_MUL : RP_OP_ADD, result, gate);
    }
    return result;
}

/* A product whose first operand has many zeros, and which is large enough to skip them. */
rp_value move_thinned(generator *g) {
    rp_type type = {
        pick_dtype(g, RP_CLASS_FLOAT), 2, {roll(g->dice, 40, 90), roll(g->dice, 32, 140)}};
    rp_type right = resized(resized(type, 0, type.shape[1]), 1, roll(g->dice, 30, 150));
    bool is_turned = chance(g->dice, 40);
    type = is_turned ? resized(resized(type, 0, type.shape[1]), 1, type.shape[0]) : type;
    rp_value x = pick_operand(g, type);
    for (int64_t masks = roll(g->dice, 1, 3); masks > 0; masks--) {
        rp_value is_shut = with_number(g, RP_OP_LESS, pick_operand(g, type), 0);
        x = emit(g, RP_OP_WHERE, OPERANDS(is_shut, filled(g, type, 0), x), NULL, 0);
    }
    x = chance(g->dice, 50) ? unary(g, RP_OP_COPY, x) : x;
    return binary(g, RP_OP_MATMUL, is_turned ? transpose(g, x) : x, pick_operand(g, right));
}

static unsigned pick_row_axes(generator *g, rp_type type) {
    if (chance(g->dice, 60)) {
        return 1U << (type.rank - 1);
    }
    return (unsigned)roll(g->dice, 1, (1 << type.rank) - 1);
}

static rp_value softmax(generator *g, rp_value x, unsigned axes, bool logarithm) {
    rp_value shifted = spread(g, RP_OP_SUB, x, reduce(g, RP_OP_MAX, x, axes));
    rp_value powers = unary(g, RP_OP_EXP, shifted);
    rp_value total = reduce(g, RP_OP_ADD, powers, axes);
    return logarithm ? spread(g, RP_OP_SUB, shifted, unary(g, RP_OP_LOG, total))
                     : spread(g, RP_OP_DIV, powers, total);
}

rp_value move_softmax(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_FLOAT, 1);
    unsigned axes = pick_row_axes(g, type_of(g, x));
    x = chance(g->dice, 25) ? binary(g, RP_OP_ADD, x, fresh(g, type_of(g, x), MASK)) : x;
    return softmax(g, x, axes, chance(g->dice, 30));
}

rp_value move_cross_entropy(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_FLOAT, 2);
    rp_type type = type_of(g, x);
    int last = type.rank - 1;
    rp_value labels = pick_indices(g, resized(type, last, 1), type.shape[last]);
    rp_value logs = softmax(g, x, 1U << last, true);
    rp_value picked = emit(g, RP_OP_GATHER, OPERANDS(logs, labels), ATTRIBUTES(last));
    rp_value loss = mean(g, picked, (1U << type.rank) - 1);
    rp_value hot = cast(g, spread(g, RP_OP_EQUAL, positions(g, type, last), labels), type.dtype);
    rp_value gradient = binary(g, RP_OP_SUB, unary(g, RP_OP_EXP, logs), hot);
    keep(g, loss);
    return gradient;
}

/* Layer, RMS or batch norm, by the axes. */
rp_value move_norm(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_FLOAT, 1);
    rp_type type = type_of(g, x);
    unsigned axes = pick_row_axes(g, type);
    x = chance(g->dice, 70) ? spread(g, RP_OP_SUB, x, mean(g, x, axes)) : x;
    rp_value variance = mean(g, binary(g, RP_OP_MUL, x, x), axes);
    rp_value deviation = unary(g, RP_OP_SQRT, with_number(g, RP_OP_ADD, variance, 0.01));
    rp_value y = spread(g, RP_OP_DIV, x, deviation);
    y = chance(g->dice, 60) ? with_bias(g, y, pick_axis(g, type)) : y;
    if (chance(g->dice, 25)) {
        keep(g, deviation);
    }
    return y;
}

static rp_value pool(generator *g, rp_value x, int axis_count) {
    int rank = type_of(g, x).rank;
    int64_t step = roll(g->dice, 1, 2);
    int64_t size = roll(g->dice, 2, step + 1);
    for (int axis = rank - axis_count; axis < rank; axis++) {
        x = emit(g, RP_OP_WINDOW, OPERANDS(x), ATTRIBUTES(axis, step, 1, size));
    }
    rp_value pooled =
        reduce(g, chance(g->dice, 60) ? RP_OP_MAX : RP_OP_ADD, x, ((1U << axis_count) - 1) << rank);
    rp_type shape = type_of(g, pooled);
    shape.rank = rank;
    return reshape(g, pooled, shape);
}

rp_value move_pool(generator *g) {
    rp_value x = pick_value(g, RP_CLASS_NUMBER, 2);
    return pool(g, x, (int)roll(g->dice, 1, 2));
}

static rp_value pick_image(generator *g) {
    if (chance(g->dice, 40)) {
        return pick_value(g, RP_CLASS_FLOAT, 3);
    }
    static const int ranks[] = {3, 4, 4, 4, 5};
    rp_type type = {.dtype = pick_dtype(g, RP_CLASS_FLOAT)};
    type.rank = ONE_OF(g->dice, ranks);
    int64_t room = g->scale->elements;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t fair = (int64_t)(1.5 * pow((double)room, 1.0 / (type.rank - axis))) + 1;
        type.shape[axis] = pick_extent(g, axis == 0 ? rp_min_i64(fair, 5) : fair);
        room = room / rp_max_i64(value_of(g, type.shape[axis]), 1) + 1;
    }
    return pick_operand(g, type);
}

/* Fills `c`, and returns the type of the filters. */
static rp_type pick_filters(generator *g, rp_type x, rp_convolution *c) {
    need(g, x.rank <= 5);
    int64_t channels = value_of(g, x.shape[1]);
    int64_t groups = chance(g->dice, 30) ? channels : roll(g->dice, 1, 3);
    *c = (rp_convolution){.groups = groups > 0 && channels % groups == 0 ? groups : 1,
                          .stride = {1, 1, 1},
                          .dilation = {1, 1, 1}};
    rp_type w = resized(x, 1, rp_extent_div(g->ir->extents, x.shape[1], c->groups));
    rp_extent filters = pick_extent(g, (2 * channels + 2) / c->groups);
    w.shape[0] = rp_extent_mul(g->ir->extents, filters, c->groups);
    for (int i = 0; i + 2 < x.rank; i++) {
        c->stride[i] = chance(g->dice, 60) ? 1 : roll(g->dice, 2, 3);
        c->dilation[i] = chance(g->dice, 75) ? 1 : 2;
        c->before[i] = chance(g->dice, 40) ? 0 : roll(g->dice, 1, 2);
        c->after[i] = chance(g->dice, 70) ? c->before[i] : roll(g->dice, 0, 2);
        int64_t padded = value_of(g, x.shape[i + 2]) + c->before[i] + c->after[i];
        w.shape[i + 2] = pick_extent(g, rp_min_i64(padded / c->dilation[i], 4));
    }
    return w;
}

/* `spatial` gives the extents that a gradient is told. */
static rp_value convolve(generator *g, rp_op op, const rp_convolution *c, rp_value a, rp_value b,
                         rp_type spatial) {
    int64_t attributes[RP_MAX_ATTRIBUTES];
    uint32_t count = RP_CONVOLUTION_ATTRIBUTES;
    memcpy(attributes, c, sizeof *c);
    for (int axis = 2; op != RP_OP_CONVOLUTION && axis < spatial.rank; axis++) {
        attributes[count++] = spatial.shape[axis];
    }
    return emit(g, op, OPERANDS(a, b), attributes, count);
}

rp_value move_convolution(generator *g) {
    rp_value x = pick_image(g);
    rp_type type = type_of(g, x);
    rp_convolution c;
    rp_value w = pick_operand(g, pick_filters(g, type, &c));
    rp_value y = convolve(g, RP_OP_CONVOLUTION, &c, x, w, type);
    if (chance(g->dice, 50)) {
        y = chance(g->dice, 60) ? activate(g, with_bias(g, y, 1)) : y;
        return chance(g->dice, 40) ? pool(g, y, type.rank - 2) : y;
    }
    rp_value dy = pick_operand(g, type_of(g, y));
    rp_value dx = convolve(g, RP_OP_CONVOLUTION_DX, &c, dy, w, type);
    rp_value dw = convolve(g, RP_OP_CONVOLUTION_DW, &c, x, dy, type_of(g, w));
    bool dx_last = chance(g->dice, 50);
    if (chance(g->dice, 50)) {
        keep(g, dx_last ? dw : dx);
    }
    return dx_last ? dx : dw;
}

static rp_value result_of(generator *g, rp_value x, int64_t k) {
    return k == 0 ? x : emit(g, RP_OP_RESULT, OPERANDS(x), ATTRIBUTES(k));
}

static rp_value attention_gradient(generator *g, rp_value *operands, const int64_t *attributes) {
    operands[6] = pick_operand(g, type_of(g, operands[4]));
    rp_value all = emit(g, RP_OP_ATTENTION_GRADIENT, operands, attributes, 2);
    rp_value gradients[4];
    for (int k = 0; k < 4; k++) {
        gradients[k] = result_of(g, all, k);
    }
    for (int k = 0; k < 4; k++) {
        if (chance(g->dice, 40)) {
            keep(g, gradients[k]);
        }
    }
    return ONE_OF(g->dice, gradients);
}

rp_value move_attention(generator *g) {
    static const double scales[] = {1, 0.5, 0.3, 0.125};
    rp_value operands[RP_MAX_OPERANDS] = {pick_value(g, RP_CLASS_FLOAT, 2)};
    rp_type q = type_of(g, operands[0]);
    int last = q.rank - 1;
    rp_extent keys = chance(g->dice, 40) ? q.shape[last - 1] : pick_right_type(g, q).shape[last];
    rp_type k = resized(q, last - 1, keys);
    rp_type scores = resized(q, last, keys);
    operands[1] = pick_operand(g, k);
    operands[2] = pick_operand(
        g,
        chance(g->dice, 50) ? k : resized(k, last, pick_extent(g, value_of(g, k.shape[last]) + 2)));
    operands[3] = chance(g->dice, 35)   ? filled(g, scores, 0)
                  : chance(g->dice, 50) ? fresh(g, scores, MASK)
                                        : pick_operand(g, scores);
    int64_t attributes[2] = {(int64_t)rp_bits_from_double(RP_F64, ONE_OF(g->dice, scales))};
    attributes[1] = chance(g->dice, 50);
    operands[4] = emit(g, RP_OP_ATTENTION, operands, attributes, 2);
    operands[5] = result_of(g, operands[4], 1);
    if (chance(g->dice, 45)) {
        return attention_gradient(g, operands, attributes);
    }
    if (chance(g->dice, 40)) {
        keep(g, operands[5]);
    }
    return operands[4];
}

/* The gradients of the views, reductions, products and index ops. */
#include "capture/derivatives.h"

/* Up to this size, the gradient of a window is a sum of views, which fuses; beyond it, a scatter.
 */
enum {
    MAX_UNROLLED_WINDOW = 8,
};

/* For a formula that has the right value everywhere, but not the right derivative. */
static rp_tensor *final_derivative(rp_tensor *term, const rp_edge *edge, rp_tensor *operand) {
    return rp_pure_gradient(term, RP_TENSORS(edge->gradient, edge->operands[0], operand), NULL,
                            NULL, 0);
}

static rp_tensor *reshape_derivative(const rp_edge *edge) {
    return rp_reshape(edge->gradient, edge->operands[0]->shape);
}

static rp_tensor *permute_derivative(const rp_edge *edge) {
    rp_axes inverse = {.count = (int)edge->attributes.count};
    for (int axis = 0; axis < inverse.count; axis++) {
        inverse.items[edge->attributes.items[axis]] = axis;
    }
    return rp_permute(edge->gradient, inverse);
}

static rp_tensor *broadcast_derivative(const rp_edge *edge) {
    const rp_shape *from = &edge->operands[0]->shape;
    unsigned repeated = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->extents[axis] == 1 && edge->result->shape.extents[axis] != 1) {
            repeated |= 1U << axis;
        }
    }
    return rp_reduce_kept(edge->gradient, RP_OP_ADD, repeated);
}

static rp_tensor *slice_derivative(const rp_edge *edge) {
    rp_attributes place = edge->attributes;
    place.count = RP_SLICE_LENGTH;
    return rp_record(RP_OP_OVERWRITE, RP_TENSORS(rp_zeros_like(edge->operands[0]), edge->gradient),
                     place);
}

static rp_tensor *overwrite_derivative(const rp_edge *edge) {
    rp_tensor *patch = edge->operands[1];
    if (edge->index == 0) {
        return rp_record(RP_OP_OVERWRITE, RP_TENSORS(edge->gradient, rp_zeros_like(patch)),
                         edge->attributes);
    }
    rp_dim length = patch->shape.extents[edge->attributes.items[RP_SLICE_AXIS]];
    return rp_record(RP_OP_SLICE, RP_TENSORS(edge->gradient),
                     rp_with_shape(edge->attributes, RP_SHAPE(length)));
}

static rp_tensor *window_derivative(const rp_edge *edge) {
    rp_capture *capture = rp_capture_of(edge->result);
    int axis = (int)edge->attributes.items[RP_WINDOW_AXIS];
    int64_t step = edge->attributes.items[RP_WINDOW_STEP];
    int64_t dilation = edge->attributes.items[RP_WINDOW_DILATION];
    rp_dim size = edge->attributes.items[RP_WINDOW_SIZE];
    rp_dim count = edge->result->shape.extents[axis];
    rp_tensor *gradient = rp_widen(edge->gradient);
    rp_tensor *sum = rp_zeros(capture, gradient->dtype, edge->operands[0]->shape);
    if (size >= 1 && size <= MAX_UNROLLED_WINDOW) {
        rp_tensor *zeros = sum;
        for (int64_t j = 0; j < size; j++) {
            rp_range range = RP_RANGE(rp_dim_mul(capture, j, dilation), count);
            rp_tensor *term =
                rp_fixed_slice_assign(zeros, axis, range, step, rp_fixed_select(gradient, -1, j));
            sum = j == 0 ? term : rp_add(sum, term);
        }
        return rp_cast(sum, edge->result->dtype);
    }
    rp_axes order = {.count = edge->result->shape.rank};
    for (int i = 0; i < order.count; i++) {
        order.items[i] = i <= axis ? i : i == axis + 1 ? order.count - 1 : i - 1;
    }
    rp_tensor *updates = rp_permute(gradient, order);
    rp_tensor *all = rp_arange(capture, RP_I64, 0, edge->operands[0]->shape.extents[axis], 1);
    rp_tensor *sources =
        rp_record(RP_OP_WINDOW, RP_TENSORS(all), RP_ATTRIBUTES(0, step, dilation, size));
    return rp_cast(rp_index_reduce(sum, axis, sources, updates, RP_COMBINE_ADD),
                   edge->result->dtype);
}

static rp_tensor *suffix_sums(rp_tensor *x, int axis) {
    return rp_flip(rp_cumsum(rp_flip(x, RP_AXES(axis)), axis), RP_AXES(axis));
}

static rp_tensor *product_of_earlier(rp_tensor *x, int axis) {
    return rp_cumprod(rp_fixed_narrow(rp_pad(x, axis, 1, 0, 1), axis, 0, rp_size(x, axis)), axis);
}

/* The product of all other elements, without a division that a zero would spoil. */
static rp_tensor *product_derivative(rp_tensor *x, unsigned mask, rp_tensor *gradient) {
    rp_axes axes = rp_axes_in(mask);
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        gradient = rp_mul(gradient, product_of_earlier(x, axis));
        rp_tensor *later = product_of_earlier(rp_flip(x, RP_AXES(axis)), axis);
        gradient = rp_mul(gradient, rp_flip(later, RP_AXES(axis)));
        x = rp_reduce_kept(x, RP_OP_MUL, 1U << axis);
    }
    return gradient;
}

/* The winners of a max or min share its gradient evenly. */
static rp_tensor *reduce_derivative(const rp_edge *edge) {
    rp_op combiner = (rp_op)edge->attributes.items[RP_COMBINER];
    unsigned mask = (unsigned)edge->attributes.items[RP_COMBINED_AXES];
    rp_tensor *x = edge->operands[0];
    if (combiner == RP_OP_ADD) {
        return rp_expand(edge->gradient, x->shape);
    }
    rp_tensor *gradient = rp_widen(edge->gradient);
    if (combiner == RP_OP_MUL) {
        return rp_cast(product_derivative(rp_widen(x), mask, gradient), x->dtype);
    }
    rp_tensor *winners = rp_is_winner(x, edge->result);
    rp_tensor *count = rp_reduce_kept(rp_cast(winners, gradient->dtype), RP_OP_ADD, mask);
    return rp_keep_where(winners, rp_cast(rp_div(gradient, count), x->dtype));
}

/* Before the first zero the gradient is a quotient, at it the products skip the zero, and after it
 * nothing has any effect. */
static rp_tensor *cumprod_derivative(rp_tensor *x, int axis, rp_tensor *gradient) {
    rp_tensor *zero = rp_is_zero(x);
    rp_tensor *zeros_so_far = rp_cumsum(zero, axis);
    rp_tensor *before = rp_is_zero(zeros_so_far);
    rp_tensor *first = rp_logical_and(zero, rp_is_zero(rp_plus(zeros_so_far, -1)));
    rp_tensor *quotient = rp_div(suffix_sums(rp_mul(gradient, rp_cumprod(x, axis)), axis), x);
    rp_tensor *skipping = rp_cumprod(rp_masked_fill(x, first, 1), axis);
    rp_tensor *at_first = suffix_sums(rp_mul(gradient, skipping), axis);
    return rp_where(before, quotient, rp_keep_where(first, at_first));
}

/* Of equal winners of a running max or min, the latest gets the gradient. */
static rp_tensor *scan_derivative(const rp_edge *edge) {
    rp_op combiner = (rp_op)edge->attributes.items[RP_COMBINER];
    int axis = (int)edge->attributes.items[RP_COMBINED_AXES];
    rp_tensor *x = edge->operands[0];
    if (combiner == RP_OP_ADD) {
        return suffix_sums(edge->gradient, axis);
    }
    rp_tensor *gradient = rp_widen(edge->gradient);
    if (combiner == RP_OP_MUL) {
        rp_tensor *term = cumprod_derivative(rp_widen(x), axis, gradient);
        return final_derivative(rp_cast(term, x->dtype), edge, x);
    }
    rp_tensor *positions = rp_positions(rp_capture_of(x), RP_I64, x->shape, 1U << axis);
    rp_tensor *winners = rp_cummax(rp_keep_where(rp_is_winner(x, edge->result), positions), axis);
    return rp_cast(rp_scatter_add(rp_zeros_like(gradient), axis, winners, gradient), x->dtype);
}

static rp_tensor *matmul_derivative(const rp_edge *edge) {
    rp_tensor *other = rp_transpose(edge->operands[1 - edge->index], -2, -1);
    return edge->index == 0 ? rp_matmul(edge->gradient, other) : rp_matmul(other, edge->gradient);
}

static rp_tensor *gather_derivative(const rp_edge *edge) {
    rp_tensor *x = edge->operands[0];
    rp_tensor *gradient = rp_widen(edge->gradient);
    rp_tensor *zeros = rp_zeros(rp_capture_of(x), gradient->dtype, x->shape);
    rp_tensor *sums = rp_record(RP_OP_SCATTER, RP_TENSORS(zeros, edge->operands[1], gradient),
                                RP_ATTRIBUTES(RP_OP_ADD, edge->attributes.items[0]));
    return rp_cast(sums, x->dtype);
}

/* These two move values between the places of a scatter's base and those of its updates. */
static rp_tensor *at_updates(const rp_edge *scatter, rp_tensor *x) {
    return rp_record(RP_OP_GATHER, RP_TENSORS(x, scatter->operands[1]),
                     RP_ATTRIBUTES(scatter->attributes.items[RP_COMBINED_AXES]));
}

static rp_tensor *at_base(const rp_edge *scatter, rp_op combiner, rp_tensor *base,
                          rp_tensor *updates) {
    base = rp_expand(base, scatter->operands[0]->shape);
    updates = rp_expand(updates, scatter->operands[2]->shape);
    return rp_record(RP_OP_SCATTER, RP_TENSORS(base, scatter->operands[1], updates),
                     RP_ATTRIBUTES(combiner, scatter->attributes.items[RP_COMBINED_AXES]));
}

/* Of the updates to one element, only the last has an effect. */
static rp_tensor *scatter_copy_derivative(const rp_edge *edge) {
    rp_tensor *gradient = edge->gradient;
    if (edge->index == 0) {
        return at_base(edge, RP_OP_COPY, gradient, rp_literal_like(gradient, 0));
    }
    rp_tensor *order = rp_positions(rp_capture_of(gradient), RP_I64, edge->operands[2]->shape,
                                    1U << edge->attributes.items[RP_COMBINED_AXES]);
    rp_tensor *last = at_base(edge, RP_OP_COPY, rp_literal_like(order, 0), order);
    rp_tensor *wins = rp_eq(at_updates(edge, last), order);
    return rp_keep_where(wins, at_updates(edge, gradient));
}

static rp_tensor *scatter_mul_derivative(const rp_edge *edge) {
    rp_tensor *updates = edge->operands[2];
    if (edge->index == 0) {
        return at_base(edge, RP_OP_MUL, edge->gradient, updates);
    }
    rp_tensor *zero = rp_is_zero(updates);
    rp_tensor *own_zeros = rp_cast(zero, RP_I64);
    rp_tensor *all_zeros = at_base(edge, RP_OP_ADD, rp_literal_like(own_zeros, 0), own_zeros);
    rp_tensor *no_other_zero = rp_eq(at_updates(edge, all_zeros), own_zeros);
    rp_tensor *factors = rp_masked_fill(updates, zero, 1);
    rp_tensor *all = at_base(edge, RP_OP_MUL, rp_mul(edge->gradient, edge->operands[0]), factors);
    rp_tensor *term = rp_keep_where(no_other_zero, rp_div(at_updates(edge, all), factors));
    return final_derivative(term, edge, updates);
}

static rp_tensor *scatter_extreme_derivative(const rp_edge *edge) {
    rp_tensor *base_wins = rp_is_winner(edge->operands[0], edge->result);
    rp_tensor *update_wins = rp_is_winner(edge->operands[2], at_updates(edge, edge->result));
    rp_tensor *gradient = rp_widen(edge->gradient);
    rp_tensor *count = rp_cast(base_wins, gradient->dtype);
    count = at_base(edge, RP_OP_ADD, count, rp_cast(update_wins, gradient->dtype));
    rp_tensor *share = rp_cast(rp_div(gradient, count), edge->result->dtype);
    return edge->index == 0 ? rp_keep_where(base_wins, share)
                            : rp_keep_where(update_wins, at_updates(edge, share));
}

static rp_tensor *scatter_derivative(const rp_edge *edge) {
    switch (edge->attributes.items[RP_COMBINER]) {
    case RP_OP_ADD:
        return edge->index == 0 ? edge->gradient : at_updates(edge, edge->gradient);
    case RP_OP_COPY:
        return scatter_copy_derivative(edge);
    case RP_OP_MUL:
        return scatter_mul_derivative(edge);
    default:
        return scatter_extreme_derivative(edge);
    }
}

/* The three convolution ops each compute one of x, w and y from the other two, and the gradient of
 * an operand is the op that computes that operand, with the gradient in the place of the result. */
static rp_tensor *convolution_derivative(const rp_edge *edge) {
    enum {
        X,
        W,
        Y
    };
    static const struct {
        rp_op op;
        int operands[2];
    } computes[] = {
        [X] = {RP_OP_CONVOLUTION_DX, {Y, W}},
        [W] = {RP_OP_CONVOLUTION_DW, {X, Y}},
        [Y] = {RP_OP_CONVOLUTION, {X, W}},
    };
    int result = edge->op == RP_OP_CONVOLUTION ? Y : edge->op == RP_OP_CONVOLUTION_DX ? X : W;
    rp_tensor *roles[] = {edge->gradient, edge->gradient, edge->gradient};
    roles[computes[result].operands[0]] = edge->operands[0];
    roles[computes[result].operands[1]] = edge->operands[1];

    int wanted = computes[result].operands[edge->index];
    rp_attributes attributes = edge->attributes;
    attributes.count = RP_CONVOLUTION_ATTRIBUTES;
    if (wanted != Y) {
        rp_shape shape = roles[wanted]->shape;
        attributes = rp_with_shape(attributes, rp_shape_part(shape, 2, shape.rank));
    }
    const int *from = computes[wanted].operands;
    return rp_record(computes[wanted].op, RP_TENSORS(roles[from[0]], roles[from[1]]), attributes);
}

static rp_tensor *attention_derivative(const rp_edge *edge) {
    if (!*edge->shared) {
        rp_tensor *const *in = edge->operands;
        rp_tensor *log_sums = rp_record(RP_OP_RESULT, RP_TENSORS(edge->result), RP_ATTRIBUTES(1));
        *edge->shared = rp_record(
            RP_OP_ATTENTION_GRADIENT,
            RP_TENSORS(in[0], in[1], in[2], in[3], edge->result, log_sums, edge->gradient),
            edge->attributes);
    }
    return edge->index == 0 ? *edge->shared
                            : rp_record(RP_OP_RESULT, edge->shared, 1, RP_ATTRIBUTES(edge->index));
}

rp_derivative rp_derivative_of(rp_op op) {
    static const rp_derivative derivatives[RP_OP_END] = {
        [RP_OP_RESHAPE] = reshape_derivative,
        [RP_OP_PERMUTE] = permute_derivative,
        [RP_OP_BROADCAST] = broadcast_derivative,
        [RP_OP_SLICE] = slice_derivative,
        [RP_OP_OVERWRITE] = overwrite_derivative,
        [RP_OP_WINDOW] = window_derivative,
        [RP_OP_REDUCE] = reduce_derivative,
        [RP_OP_SCAN] = scan_derivative,
        [RP_OP_MATMUL] = matmul_derivative,
        [RP_OP_GATHER] = gather_derivative,
        [RP_OP_SCATTER] = scatter_derivative,
        [RP_OP_CONVOLUTION] = convolution_derivative,
        [RP_OP_CONVOLUTION_DX] = convolution_derivative,
        [RP_OP_CONVOLUTION_DW] = convolution_derivative,
        [RP_OP_ATTENTION] = attention_derivative,
        [RP_OP_COLLECTIVE] = rp_collective_derivative,
    };
    return derivatives[op] ? derivatives[op] : rp_elementwise_derivative_of(op);
}

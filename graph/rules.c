/* One type rule for each row of the op table.
 *
 * A rule states what it needs through `equal`, `at_most` and `require`. The first need that can
 * never hold becomes the error; one that depends on dims becomes a constraint. A rule returns early
 * only where going on would read out of bounds. */
#include "graph/rules.h"

#include "base/arithmetic.h"
#include "graph/collective.h"
#include "graph/custom.h"
#include "graph/print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Steps, dilations, padding and groups stay below this, so that their products are harmless. */
#define MAX_FACTOR INT32_MAX

typedef struct verifier {
    rp_ir *ir;
    rp_extents *table;
    const rp_node *node;
    rp_value blamed;
    rp_problem *problem;
} verifier;

__attribute__((cold)) static RP_PRINTF(2) bool refuse(verifier *v, const char *format, ...) {
    if (!v->problem->text[0]) {
        va_list values;
        va_start(values, format);
        vsnprintf(v->problem->text, sizeof v->problem->text, format, values);
        va_end(values);
        v->problem->code = RP_INVALID_ARGUMENT;
    }
    return false;
}

__attribute__((cold)) static bool refuse_size(verifier *v, const char *text) {
    if (!v->problem->text[0]) {
        refuse(v, "%s", text);
        v->problem->code = RP_LIMIT_EXCEEDED;
    }
    return false;
}

static bool has_value(verifier *v, rp_extent extent) {
    return extent != RP_EXTENT_INVALID || refuse_size(v, "a size overflows");
}

/* A macro, so that the message's arguments cost nothing while all is well. */
#define require(v, holds, ...) ({ (holds) || refuse(v, __VA_ARGS__); })

static void constrain(verifier *v, rp_constraint constraint) {
    rp_extent left = constraint.left;
    rp_extent right = constraint.right;
    if (constraint.unless_zero == 0 || !has_value(v, left) || !has_value(v, right) ||
        (constraint.equal ? left == right : rp_extent_at_most(v->table, left, right))) {
        return;
    }
    bool above = rp_extent_at_most(v->table, rp_extent_add(v->table, right, 1), left);
    bool below = rp_extent_at_most(v->table, rp_extent_add(v->table, left, 1), right);
    if (rp_extent_is_constant(constraint.unless_zero) && (above || (below && constraint.equal))) {
        require(v, false, "%s is %s %s", rp_extent_phrase(v->ir, left).text,
                constraint.equal ? "not" : "more than", rp_extent_phrase(v->ir, right).text);
        return;
    }
    constraint.node = v->blamed;
    RP_PUSH(v->table->arena, &v->ir->constraints, constraint);
}

/* Returns the one of the two that says more. */
static rp_extent equal(verifier *v, rp_extent a, rp_extent b) {
    if (a != b || a == RP_EXTENT_INVALID) {
        constrain(v, (rp_constraint){.equal = true, .left = a, .right = b, .unless_zero = 1});
    }
    return rp_extent_is_constant(b) ? b : a;
}

static void at_most(verifier *v, rp_extent a, rp_extent b, rp_extent unless_zero) {
    constrain(v, (rp_constraint){.left = a, .right = b, .unless_zero = unless_zero});
}

static const rp_type *operand(const verifier *v, int index) {
    return rp_ir_type(v->ir, v->node->operands[index]);
}

static int64_t attribute(const verifier *v, int index) {
    return v->node->attributes[index];
}

static rp_dtype dtype_attribute(verifier *v) {
    int64_t code = attribute(v, 0);
    bool known = require(v, rp_dtype_in(code, RP_CLASS_ANY), "%" PRId64 " is not a dtype", code);
    return known ? (rp_dtype)code : RP_BOOL;
}

static bool axis_attribute(verifier *v, int index, int *out_axis) {
    int64_t axis = attribute(v, index);
    *out_axis = (int)axis;
    return require(v, axis >= 0 && axis < operand(v, 0)->rank, "there is no axis %" PRId64, axis);
}

static bool in_range(verifier *v, const char *what, int64_t value, int64_t low, int64_t high) {
    return require(v, value >= low && value <= high,
                   "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, what, low, high,
                   value);
}

static rp_type shape_attributes(const verifier *v, rp_dtype dtype, uint32_t first) {
    rp_type type = {.dtype = dtype};
    for (uint32_t i = first; i < v->node->attribute_count; i++) {
        type.shape[type.rank++] = v->node->attributes[i];
    }
    return type;
}

static void same_dtype(verifier *v, rp_dtype a, rp_dtype b) {
    require(v, a == b, "%s is not %s, and dtypes do not mix without a cast", rp_dtype_name(a),
            rp_dtype_name(b));
}

static bool same_rank(verifier *v, const rp_type *a, const rp_type *b) {
    return require(v, a->rank == b->rank, "rank %d is not rank %d", a->rank, b->rank);
}

/* Makes the extents agree, but for the axes in `except`. */
static void match_shape(verifier *v, rp_type *type, const rp_type *other, unsigned except) {
    for (int axis = 0; same_rank(v, type, other) && axis < type->rank; axis++) {
        if (!rp_has_bit(except, axis)) {
            type->shape[axis] = equal(v, type->shape[axis], other->shape[axis]);
        }
    }
}

static void match(verifier *v, rp_type *type, const rp_type *other, unsigned except) {
    same_dtype(v, type->dtype, other->dtype);
    match_shape(v, type, other, except);
}

static void expect(verifier *v, int index, rp_type type) {
    match(v, &type, operand(v, index), 0);
}

static rp_type with_dtype(rp_type type, rp_dtype dtype) {
    type.dtype = dtype;
    return type;
}

static rp_type rule_declared(verifier *v) {
    return shape_attributes(v, dtype_attribute(v), 1);
}

static rp_type rule_constant(verifier *v) {
    rp_dtype dtype = dtype_attribute(v);
    uint64_t bits = (uint64_t)attribute(v, 1);
    require(v, rp_bits_wrap(dtype, bits) == bits, "its bits do not fit %s", rp_dtype_name(dtype));
    return (rp_type){.dtype = dtype};
}

static rp_type rule_extent(verifier *v) {
    (void)v;
    return (rp_type){.dtype = RP_I64};
}

static rp_type rule_iota(verifier *v) {
    return shape_attributes(v, RP_I64, 0);
}

static rp_type rule_random(verifier *v) {
    in_range(v, "the draw number", attribute(v, 0), 0, MAX_FACTOR);
    return shape_attributes(v, RP_U32, 1);
}

static rp_type rule_result(verifier *v) {
    rp_type type = *operand(v, 0);
    int64_t index = attribute(v, 0);
    const rp_node *producer = rp_ir_node(v->ir, v->node->operands[0]);
    require(v, index > 0 && rp_ir_result_type(v->ir, producer, index, &type),
            "it has no result %" PRId64, index);
    return type;
}

static rp_type rule_same(verifier *v) {
    rp_type type = *operand(v, 0);
    if (v->node->operand_count == 2) {
        match(v, &type, operand(v, 1), 0);
    }
    return type;
}

static rp_type rule_cast(verifier *v) {
    return with_dtype(*operand(v, 0), dtype_attribute(v));
}

static rp_type rule_compare(verifier *v) {
    return with_dtype(rule_same(v), RP_BOOL);
}

static rp_type rule_where(verifier *v) {
    rp_type type = *operand(v, 1);
    require(v, operand(v, 0)->dtype == RP_BOOL, "the condition must be bool");
    match(v, &type, operand(v, 2), 0);
    match_shape(v, &type, operand(v, 0), 0);
    return type;
}

static rp_type rule_reshape(verifier *v) {
    rp_type type = shape_attributes(v, operand(v, 0)->dtype, 0);
    equal(v, rp_type_count(v->table, operand(v, 0)), rp_type_count(v->table, &type));
    return type;
}

static rp_type rule_permute(verifier *v) {
    const rp_type *x = operand(v, 0);
    rp_type type = shape_attributes(v, x->dtype, 0);
    unsigned seen = 0;
    int from = 0;
    for (int axis = 0; same_rank(v, x, &type) && axis < x->rank; axis++) {
        if (axis_attribute(v, axis, &from)) {
            require(v, !rp_has_bit(seen, from), "axis %d is named twice", from);
            seen |= 1U << from;
            type.shape[axis] = x->shape[from];
        }
    }
    return type;
}

static rp_type rule_broadcast(verifier *v) {
    const rp_type *x = operand(v, 0);
    rp_type type = shape_attributes(v, x->dtype, 0);
    for (int axis = 0; same_rank(v, x, &type) && axis < x->rank; axis++) {
        if (x->shape[axis] != 1) {
            equal(v, x->shape[axis], type.shape[axis]);
        }
    }
    return type;
}

static void check_slice(verifier *v, rp_extent whole, rp_extent length) {
    int64_t step = attribute(v, RP_SLICE_STEP);
    if (!require(v, step != 0, "the step is 0") ||
        !in_range(v, "the step", step, -MAX_FACTOR, MAX_FACTOR)) {
        return;
    }
    rp_extent first = attribute(v, RP_SLICE_START);
    rp_extent span = rp_extent_mul(v->table, rp_extent_add(v->table, length, -1), step);
    rp_extent last = rp_extent_add(v->table, first, span);
    at_most(v, 0, step > 0 ? first : last, length);
    at_most(v, rp_extent_add(v->table, step > 0 ? last : first, 1), whole, length);
}

static rp_type rule_slice(verifier *v) {
    rp_type type = *operand(v, 0);
    int axis = 0;
    if (axis_attribute(v, RP_SLICE_AXIS, &axis)) {
        check_slice(v, type.shape[axis], attribute(v, RP_SLICE_LENGTH));
        type.shape[axis] = attribute(v, RP_SLICE_LENGTH);
    }
    return type;
}

static rp_type rule_overwrite(verifier *v) {
    rp_type type = *operand(v, 0);
    int axis = 0;
    if (axis_attribute(v, RP_SLICE_AXIS, &axis)) {
        match(v, &type, operand(v, 1), 1U << axis);
        check_slice(v, type.shape[axis], operand(v, 1)->shape[axis]);
    }
    return type;
}

static rp_extent count_windows(verifier *v, rp_extent whole, rp_extent size, int64_t step,
                               int64_t dilation) {
    if (!in_range(v, "the stride", step, 1, MAX_FACTOR) ||
        !in_range(v, "the dilation", dilation, 1, MAX_FACTOR)) {
        return 0;
    }
    rp_extents *table = v->table;
    rp_extent reach = rp_extent_add(table, rp_extent_mul(table, size, dilation), 1 - dilation);
    at_most(v, 1, size, 1);
    at_most(v, reach, whole, 1);
    return rp_extent_add(table, rp_extent_div(table, rp_extent_sub(table, whole, reach), step), 1);
}

static rp_type rule_window(verifier *v) {
    rp_type type = *operand(v, 0);
    rp_extent size = attribute(v, RP_WINDOW_SIZE);
    int axis = 0;
    if (axis_attribute(v, RP_WINDOW_AXIS, &axis) &&
        in_range(v, "the result's rank", type.rank + 1, 0, RP_MAX_RANK)) {
        type.shape[axis] = count_windows(v, type.shape[axis], size, attribute(v, RP_WINDOW_STEP),
                                         attribute(v, RP_WINDOW_DILATION));
        type.shape[type.rank++] = size;
    }
    return type;
}

static void check_combiner(verifier *v) {
    int64_t op = attribute(v, RP_COMBINER);
    bool associative = op == RP_OP_ADD || op == RP_OP_MUL || op == RP_OP_MAX || op == RP_OP_MIN ||
                       op == RP_OP_AND || op == RP_OP_OR;
    if (require(v, associative, "op %" PRId64 " cannot combine elements", op)) {
        rp_dtype dtype = operand(v, 0)->dtype;
        require(v, rp_dtype_in(dtype, rp_op_describe(op)->dtypes), "%s is not defined for %s",
                rp_op_describe(op)->name, rp_dtype_name(dtype));
    }
}

static rp_type rule_reduce(verifier *v) {
    rp_type type = *operand(v, 0);
    int64_t combiner = attribute(v, RP_COMBINER);
    int64_t axes = attribute(v, RP_COMBINED_AXES);
    check_combiner(v);
    in_range(v, "the mask of axes", axes, 0, (1 << type.rank) - 1);
    for (int axis = 0; axis < type.rank; axis++) {
        if (!rp_has_bit((uint64_t)axes, axis)) {
            continue;
        }
        if (combiner == RP_OP_MAX || combiner == RP_OP_MIN) {
            require(v, type.shape[axis] != 0, "an empty axis has no maximum or minimum");
            at_most(v, 1, type.shape[axis], 1);
        }
        type.shape[axis] = 1;
    }
    return type;
}

static rp_type rule_scan(verifier *v) {
    int axis = 0;
    check_combiner(v);
    axis_attribute(v, RP_COMBINED_AXES, &axis);
    return *operand(v, 0);
}

static rp_type transposed(rp_type type) {
    if (type.rank >= 2) {
        rp_extent last = type.shape[type.rank - 1];
        type.shape[type.rank - 1] = type.shape[type.rank - 2];
        type.shape[type.rank - 2] = last;
    }
    return type;
}

static rp_type multiply(verifier *v, rp_type a, rp_type b) {
    if (require(v, a.rank >= 2, "a matrix has rank 2 or more") && same_rank(v, &a, &b)) {
        int last = a.rank - 1;
        equal(v, a.shape[last], b.shape[last - 1]);
        match(v, &a, &b, 3U << (last - 1));
        a.shape[last] = b.shape[last];
    }
    return a;
}

static rp_type rule_matmul(verifier *v) {
    return multiply(v, *operand(v, 0), *operand(v, 1));
}

/* The type of what the indices, operand 1, pick from operand 0. */
static rp_type picked(verifier *v, int axis_index) {
    rp_type type = with_dtype(*operand(v, 1), operand(v, 0)->dtype);
    int axis = 0;
    require(v, operand(v, 1)->dtype == RP_I64, "indices must be i64");
    if (axis_attribute(v, axis_index, &axis)) {
        match_shape(v, &type, operand(v, 0), 1U << axis);
    }
    return type;
}

static rp_type rule_gather(verifier *v) {
    return picked(v, 0);
}

static rp_type rule_scatter(verifier *v) {
    if (attribute(v, RP_COMBINER) != RP_OP_COPY) {
        check_combiner(v);
    }
    expect(v, 2, picked(v, RP_COMBINED_AXES));
    return *operand(v, 0);
}

static rp_type rule_argsort(verifier *v) {
    int axis = 0;
    axis_attribute(v, 0, &axis);
    in_range(v, "the direction", attribute(v, 1), 0, 1);
    return with_dtype(*operand(v, 0), RP_I64);
}

static rp_type convolve(verifier *v, rp_type x, rp_type w) {
    rp_convolution c;
    memcpy(&c, v->node->attributes, sizeof c);
    if (!in_range(v, "the rank", x.rank, 3, 5) || !same_rank(v, &x, &w) ||
        !in_range(v, "the number of groups", c.groups, 1, MAX_FACTOR)) {
        return x;
    }
    rp_extents *table = v->table;
    same_dtype(v, x.dtype, w.dtype);
    equal(v, x.shape[1], rp_extent_mul(table, w.shape[1], c.groups));
    equal(v, w.shape[0],
          rp_extent_mul(table, rp_extent_div(table, w.shape[0], c.groups), c.groups));
    x.shape[1] = w.shape[0];
    for (int i = 0; i < 3; i++) {
        if (i + 2 >= x.rank) {
            require(v, c.stride[i] == 1 && c.dilation[i] == 1 && !c.before[i] && !c.after[i],
                    "there is no spatial axis %d", i);
        } else if (in_range(v, "the padding", c.before[i], 0, MAX_FACTOR) &&
                   in_range(v, "the padding", c.after[i], 0, MAX_FACTOR)) {
            rp_extent padded = rp_extent_add(table, x.shape[i + 2], c.before[i] + c.after[i]);
            x.shape[i + 2] = count_windows(v, padded, w.shape[i + 2], c.stride[i], c.dilation[i]);
        }
    }
    return x;
}

static rp_type rule_convolution(verifier *v) {
    return convolve(v, *operand(v, 0), *operand(v, 1));
}

/* Two leading extents, then the spatial ones from the attributes. */
static rp_type gradient_type(verifier *v, rp_extent first, rp_extent second) {
    rp_type type = {operand(v, 0)->dtype, 2, {first, second}};
    uint32_t spatial = v->node->attribute_count - RP_CONVOLUTION_ATTRIBUTES;
    for (uint32_t i = 0; in_range(v, "the spatial rank", spatial, 1, 3) && i < spatial; i++) {
        type.shape[type.rank++] = v->node->attributes[RP_CONVOLUTION_ATTRIBUTES + i];
    }
    return type;
}

static int64_t groups_attribute(const verifier *v) {
    return rp_clamp_i64(attribute(v, 0), 1, MAX_FACTOR);
}

static rp_type rule_convolution_dx(verifier *v) {
    const rp_type *w = operand(v, 1);
    rp_extent channels = rp_extent_mul(v->table, w->shape[1], groups_attribute(v));
    rp_type x = gradient_type(v, operand(v, 0)->shape[0], channels);
    expect(v, 0, convolve(v, x, *w));
    return x;
}

static rp_type rule_convolution_dw(verifier *v) {
    const rp_type *x = operand(v, 0);
    rp_extent channels = rp_extent_div(v->table, x->shape[1], groups_attribute(v));
    rp_type w = gradient_type(v, operand(v, 1)->shape[1], channels);
    expect(v, 1, convolve(v, *x, w));
    return w;
}

static rp_type rule_attention(verifier *v) {
    in_range(v, "the causal flag", attribute(v, 1), 0, 1);
    rp_type scores = multiply(v, *operand(v, 0), transposed(*operand(v, 1)));
    expect(v, 3, scores);
    return multiply(v, scores, *operand(v, 2));
}

static rp_type log_sum_exp_type(rp_type output) {
    output.shape[output.rank ? output.rank - 1 : 0] = 1;
    return with_dtype(output, rp_dtype_is_half(output.dtype) ? RP_F32 : output.dtype);
}

static rp_type rule_attention_gradient(verifier *v) {
    rp_type output = rule_attention(v);
    expect(v, 4, output);
    expect(v, 5, log_sum_exp_type(output));
    expect(v, 6, output);
    return *operand(v, 0);
}

static rp_type rule_custom(verifier *v) {
    int64_t inputs = attribute(v, RP_CUSTOM_INPUTS);
    require(v, rp_custom_id_is_sound(v->node), "its id is malformed");
    if (in_range(v, "the number of inputs", inputs, 0, v->node->operand_count) &&
        inputs < v->node->operand_count) {
        return *operand(v, (int)inputs);
    }
    return (rp_type){RP_BOOL, 1, {0}};
}

static rp_type rule_communicator(verifier *v) {
    const rp_expression *size = rp_extent_expression(v->table, attribute(v, RP_RANKS_SIZE));
    require(v, !size || !size->uses_start, "its size cannot depend on the start of a range");
    return (rp_type){RP_BOOL, 1, {0}};
}

static rp_type rule_collective(verifier *v) {
    rp_type x = *operand(v, 0);
    const rp_node *ranks = rp_node_ranks(v->ir, v->node);
    rp_extent rank = attribute(v, RP_COLLECTIVE_RANK);
    const char *problem = rp_collective_problem(attribute(v, RP_COLLECTIVE_KIND),
                                                attribute(v, RP_COLLECTIVE_REDUCTION), rank,
                                                attribute(v, RP_COLLECTIVE_TAG), x.dtype);
    if (!require(v, ranks->op == RP_OP_COMMUNICATOR, "the second is no communicator") ||
        !require(v, !problem, "%s", problem)) {
        return x;
    }
    const rp_collective_info *info = rp_collective_describe(rp_node_collective(v->node));
    rp_extent size = ranks->attributes[RP_RANKS_SIZE];
    if (rp_collective_names_rank(rp_node_collective(v->node))) {
        at_most(v, 0, rank, 1);
        at_most(v, rp_extent_add(v->table, rank, 1), size, 1);
    }
    if (info->given.amount == RP_STACK && require(v, x.rank > 0, "it has no axis for the ranks")) {
        equal(v, x.shape[0], size);
        memmove(x.shape, x.shape + 1, (size_t)--x.rank * sizeof *x.shape);
        x.shape[x.rank] = 0;
    }
    if (info->gotten.amount == RP_STACK &&
        in_range(v, "the rank of a piece", x.rank, 0, RP_MAX_RANK - 1)) {
        memmove(x.shape + 1, x.shape, (size_t)x.rank++ * sizeof *x.shape);
        x.shape[0] = size;
    }
    return info->gotten.amount == RP_NOTHING ? ranks->type : x;
}

bool rp_ir_result_type(const rp_ir *ir, const rp_node *node, int64_t index, rp_type *out_type) {
    if (index == 0) {
        *out_type = node->type;
    } else if (node->op == RP_OP_ATTENTION && index == 1) {
        *out_type = log_sum_exp_type(node->type);
    } else if (node->op == RP_OP_ATTENTION_GRADIENT && index >= 1 && index <= 3) {
        *out_type = *rp_ir_type(ir, node->operands[index]);
    } else if (node->op == RP_OP_CUSTOM && index >= 1 && index < rp_custom_result_count(node)) {
        *out_type = *rp_ir_type(ir, node->operands[rp_node_input_count(node) + index]);
    } else {
        return false;
    }
    return true;
}

static rp_type (*const rules[RP_OP_END])(verifier *) = {
#define RULE(constant, code, name, op_class, arity, dtypes, attributes, rule) [code] = rule_##rule,
    RP_OPS(RULE)
#undef RULE
};

/* What varies is checked when it is bound. */
static void check_result(verifier *v, const rp_type *type) {
    int64_t volume = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        rp_extent extent = type->shape[axis];
        const rp_expression *expression = rp_extent_expression(v->table, extent);
        if (expression) {
            require(v, !expression->uses_start, "a shape cannot depend on the start of a range");
        } else if (has_value(v, extent) &&
                   require(v, extent >= 0, "the extent %" PRId64 " is negative", extent)) {
            bool fits = rp_checked_mul(volume, rp_max_i64(extent, 1), &volume);
            if (!fits || volume > RP_MAX_ELEMENTS) {
                refuse_size(v, "it would have more than 2^48 elements");
            }
        }
    }
}

/* The text is left alone but for its first byte: this runs for every op that is recorded. */
static verifier start(rp_ir *ir, const rp_node *node, rp_value blamed, rp_problem *problem) {
    problem->text[0] = 0;
    return (verifier){ir, ir->extents, node, blamed, problem};
}

bool rp_rules_infer(rp_ir *ir, rp_node *node, rp_problem *out_problem) {
    verifier v = start(ir, node, ir->nodes.count, out_problem);
    if (node->operand_count > 0) {
        rp_dtype dtype = operand(&v, 0)->dtype;
        require(&v, rp_dtype_in(dtype, rp_op_describe(node->op)->dtypes),
                "it is not defined for %s", rp_dtype_name(dtype));
    }
    /* Most ops are of this kind, and an operand's type has been checked already. */
    if (rules[node->op] == rule_same &&
        rp_type_equal(operand(&v, 0), operand(&v, (int)node->operand_count - 1))) {
        node->type = *operand(&v, 0);
        return !out_problem->text[0];
    }
    node->type = rules[node->op](&v);
    if (!out_problem->text[0]) {
        check_result(&v, &node->type);
    }
    return !out_problem->text[0];
}

bool rp_rules_match(rp_ir *ir, rp_value state, rp_value value, rp_problem *out_problem) {
    verifier v = start(ir, NULL, state, out_problem);
    rp_type type = *rp_ir_type(ir, state);
    match(&v, &type, rp_ir_type(ir, value), 0);
    return !out_problem->text[0];
}

/* Chooses the rule for each node, and judges elements. */
#include "tests/fuzz/rules.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

precision precision_of(rp_dtype dtype) {
    return dtype == RP_F64 ? (precision){DBL_MANT_DIG, DBL_EPSILON / 2, DBL_TRUE_MIN, DBL_MAX}
                           : (precision){FLT_MANT_DIG, FLT_EPSILON / 2, FLT_TRUE_MIN, FLT_MAX};
}

void bounds_set(bounds *b, int64_t index, interval x) {
    rp_array_set(&b->low, index, x.low);
    rp_array_set(&b->high, index, x.high);
}

void bounds_set_unsigned(bounds *b, int64_t index, interval x) {
    bounds_set(b, index, (interval){x.low == 0 ? -0.0 : x.low, x.high == 0 ? 0 : x.high});
}

static bounds unknown_bounds(rp_dtype dtype, rp_shape shape) {
    bounds b = {new_array(dtype, shape), new_array(dtype, shape)};
    uint64_t marker = rp_bits_from_double(dtype, rp_dtype_is_float(dtype) ? NAN : 1);
    for (int64_t i = 0, count = rp_array_count(&b.low); i < count; i++) {
        rp_bits_store(dtype, b.low.data, i, marker);
    }
    return b;
}

static void bounds_release(bounds *b) {
    if (!bounds_are_exact(b)) {
        rp_array_release(&b->high);
    }
    rp_array_release(&b->low);
    *b = (bounds){0};
}

static void share_if_exact(bounds *b) {
    if (!bounds_are_exact(b) && memcmp(b->low.data, b->high.data, bytes_of(&b->low)) == 0) {
        rp_array_release(&b->high);
        b->high = b->low;
    }
}

rp_array evaluate_as(const question *q, const rp_array *operands, rp_dtype dtype, rp_shape shape) {
    rp_node node = {.op = q->op,
                    .attributes = q->attributes,
                    .attribute_count = q->attribute_count,
                    .type = {.dtype = dtype, .rank = shape.rank}};
    memcpy(node.type.shape, shape.extents, sizeof node.type.shape);
    rp_ir ir = {.nodes = {&node, 1, 1}};
    rp_outcome outcome;
    must(rp_reference_evaluate(&ir, &(rp_run){.sizes = &(rp_sizes){0}}, 0, operands, &outcome));
    return outcome.results[0];
}

/* For an op that never falls when an operand rises. */
static void bound_by_ends(const question *q) {
    rp_array low[RP_MAX_OPERANDS];
    rp_array high[RP_MAX_OPERANDS];
    for (uint32_t i = 0; i < q->operand_count; i++) {
        low[i] = q->operands[i].low;
        high[i] = q->operands[i].high;
    }
    rp_array model = q->results->low;
    bounds_release(q->results);
    q->results->low = evaluate_as(q, low, model.dtype, model.shape);
    q->results->high = evaluate_as(q, high, model.dtype, model.shape);
}

static void bound_extremum(const question *q) {
    bound_by_ends(q);
    for (int64_t i = 0, count = rp_array_count(&q->results->low); i < count; i++) {
        bounds_set_unsigned(q->results, i, interval_at(q->results, i));
    }
}

/* The signs of zeros do not matter to a sort; any other doubt does. */
static void bound_argsort(const question *q) {
    const bounds *x = &q->operands[0];
    for (int64_t i = 0, count = rp_array_count(&x->low); i < count; i++) {
        interval key = interval_at(x, i);
        if (key.low != key.high && !isnan(key.high)) {
            return;
        }
    }
    bound_by_ends(q);
}

static bool moves_elements(const question *q) {
    bool indexes = q->op == RP_OP_GATHER ||
                   (q->op == RP_OP_SCATTER && q->attributes[RP_COMBINER] == RP_OP_COPY);
    return indexes || q->op == RP_OP_RESULT || q->op == RP_OP_COPY ||
           rp_op_describe(q->op)->op_class == RP_OP_CLASS_VIEW ||
           (q->op == RP_OP_WHERE && bounds_are_exact(&q->operands[0]));
}

static void bound_floats(const question *q) {
    bool combines = q->op == RP_OP_REDUCE || q->op == RP_OP_SCAN;
    int64_t combiner = combines ? q->attributes[RP_COMBINER] : 0;
    if (combiner == RP_OP_MAX || combiner == RP_OP_MIN) {
        bound_extremum(q);
    } else if (q->op == RP_OP_SCATTER) {
        bound_scatter(q);
    } else if (q->op == RP_OP_ARGSORT) {
        bound_argsort(q);
    } else if (q->op == RP_OP_ATTENTION) {
        bound_attention(q);
    } else if (q->op == RP_OP_ATTENTION_GRADIENT) {
        bound_attention_gradient(q);
    } else {
        bound_accumulation(q);
    }
}

/* Other ops on integers that are not all known stay unknown throughout. */
static void answer(const question *q) {
    if (moves_elements(q)) {
        bound_by_ends(q);
    } else if (rp_op_describe(q->op)->op_class == RP_OP_CLASS_ELEMENTWISE) {
        bound_elementwise(q);
    } else if (rp_dtype_is_float(q->operands[0].low.dtype)) {
        bound_floats(q);
    }
}

/* Whether the reference's result is the only right one. */
static bool is_determined(const question *q) {
    for (uint32_t i = 0; i < q->operand_count; i++) {
        if (!bounds_are_exact(&q->operands[i])) {
            return false;
        }
    }
    if (q->operand_count == 0 || moves_elements(q)) {
        return true;
    }
    rp_dtype dtype = q->operands[0].low.dtype;
    if (rp_op_describe(q->op)->op_class == RP_OP_CLASS_ELEMENTWISE) {
        return elementwise_is_exact(q->op, dtype);
    }
    return !rp_dtype_is_float(dtype) || q->op == RP_OP_SCATTER || q->op == RP_OP_ARGSORT;
}

static bool can_fault(const question *q) {
    return q->op == RP_OP_GATHER || q->op == RP_OP_SCATTER ||
           (q->operand_count == 2 && rp_op_checks_divisor(q->op, q->operands[1].low.dtype));
}

static rp_outcome evaluate_low(const rp_ir *ir, const rp_sizes *sizes, const trial *t,
                               rp_value value, const question *q) {
    void *inputs[MAX_SLOTS];
    void *state[MAX_SLOTS];
    for (int i = 0; i < MAX_SLOTS; i++) {
        inputs[i] = t->inputs[i].data;
        state[i] = t->state[i].data;
    }
    rp_array operands[RP_MAX_OPERANDS];
    for (uint32_t i = 0; i < q->operand_count; i++) {
        operands[i] = q->operands[i].low;
    }
    rp_run run = {sizes, inputs, state, .scalars = t->scalars, .random = t->random};
    rp_outcome outcome;
    must(rp_reference_evaluate(ir, &run, value, operands, &outcome));
    return outcome;
}

void predict_node(const rp_ir *ir, const rp_sizes *sizes, const trial *t, rp_value value,
                  prediction *all) {
    const rp_node *node = rp_ir_node(ir, value);
    prediction *p = &all[value];
    *p = (prediction){0};
    int64_t attributes[RP_MAX_ATTRIBUTES] = {0};
    question q = {node->op, attributes, node->attribute_count, node->operand_count,
                  .results = p->results};
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        attributes[i] = rp_op_attribute_is_extent(node->op, i)
                            ? rp_extent_value(sizes->values, node->attributes[i])
                            : node->attributes[i];
    }
    for (uint32_t i = 0; i < node->operand_count; i++) {
        q.operands[i] = all[node->operands[i]].results[rp_reference_result_read(node)];
        p->tainted |= all[node->operands[i]].tainted;
    }
    bool determined = is_determined(&q);
    rp_outcome outcome = {0};
    if (determined || can_fault(&q)) {
        outcome = evaluate_low(ir, sizes, t, value, &q);
    }
    if (can_fault(&q)) {
        p->fault = !bounds_are_exact(&q.operands[1]) ? FAULT_MAYBE
                   : outcome.faulted                 ? FAULT_ALWAYS
                                                     : FAULT_NEVER;
        p->bad_index = outcome.bad_index;
        p->tainted |= p->fault != FAULT_NEVER;
    }
    if (determined && !p->tainted) {
        p->results[0] = (bounds){outcome.results[0], outcome.results[0]};
        return;
    }
    rp_outcome_release(&outcome);
    rp_type type;
    for (int k = 0; rp_ir_result_type(ir, node, k, &type); k++) {
        p->results[k] = unknown_bounds(type.dtype, rp_sizes_shape(sizes, &type));
    }
    if (!p->tainted) {
        answer(&q);
    }
    for (int k = 0; k < RP_MAX_RESULTS; k++) {
        share_if_exact(&p->results[k]);
    }
}

void prediction_release(prediction *p) {
    for (int k = 0; k < RP_MAX_RESULTS; k++) {
        bounds_release(&p->results[k]);
    }
}

prediction *predict_graph(const rp_ir *ir, const rp_sizes *sizes, const trial *t) {
    prediction *all = allocate(ir->nodes.count, sizeof *all);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        predict_node(ir, sizes, t, value, all);
    }
    return all;
}

void predictions_release(prediction *all, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        prediction_release(&all[i]);
    }
    free(all);
}

static bool at_most(double a, double b) {
    return a < b || (a == b && (signbit(a) || !signbit(b)));
}

bool bounds_admit(const bounds *b, int64_t index, uint64_t bits) {
    uint64_t low = bits_at(&b->low, index);
    if (bits == low) {
        return true;
    }
    if (!rp_dtype_is_float(b->low.dtype)) {
        return low != bits_at(&b->high, index);
    }
    interval allowed = interval_at(b, index);
    double x = rp_bits_to_double(b->low.dtype, bits);
    if (isnan(allowed.low)) {
        return interval_is_unknown(allowed) || isnan(x);
    }
    return at_most(allowed.low, x) && at_most(x, allowed.high);
}

/* As a share of the size of an array's elements. */
static const double widest_useful[RP_DTYPE_END] = {
    [RP_F16] = 0x1p-7, [RP_BF16] = 0x1p-4, [RP_F32] = 0x1p-9, [RP_F64] = 0x1p-32};

static double mean_magnitude(const bounds *b) {
    double mean = 0;
    for (int64_t i = 0, count = rp_array_count(&b->high); i < count; i++) {
        double x = fabs(rp_array_get(&b->high, i));
        mean += isfinite(x) ? x / (double)count : 0;
    }
    return mean;
}

int64_t bounds_count_loose(const bounds *b) {
    if (bounds_are_exact(b)) {
        return 0;
    }
    bool is_float = rp_dtype_is_float(b->low.dtype);
    double scale = is_float ? mean_magnitude(b) : 0;
    int64_t loose = 0;
    for (int64_t i = 0, count = rp_array_count(&b->low); i < count; i++) {
        if (bits_at(&b->low, i) == bits_at(&b->high, i)) {
            continue;
        }
        interval x = interval_at(b, i);
        double size = fmax(scale, fmin(fabs(x.low), fabs(x.high)));
        double widest = size * widest_useful[b->low.dtype] + precision_of(b->low.dtype).least * 16;
        loose += !is_float || (!isnan(x.high) && !(x.high - x.low <= widest));
    }
    return loose;
}

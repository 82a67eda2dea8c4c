/* Chooses the rule for each node, and judges elements. */
#include "engine/audit/rules.h"

#include <float.h>
#include <string.h>

precision rp_precision_of(rp_dtype dtype) {
    return dtype == RP_F64 ? (precision){DBL_MANT_DIG, DBL_EPSILON / 2, DBL_TRUE_MIN, DBL_MAX}
                           : (precision){FLT_MANT_DIG, FLT_EPSILON / 2, FLT_TRUE_MIN, FLT_MAX};
}

void rp_bounds_set(rp_bounds *b, int64_t index, interval x) {
    rp_array_set(&b->low, index, x.low);
    rp_array_set(&b->high, index, x.high);
}

void rp_bounds_set_unsigned(rp_bounds *b, int64_t index, interval x) {
    rp_bounds_set(b, index, (interval){x.low == 0 ? -0.0 : x.low, x.high == 0 ? 0 : x.high});
}

static rp_status create_unknown(rp_dtype dtype, rp_shape shape, rp_bounds *out_bounds) {
    RP_TRY(rp_array_create(dtype, shape, &out_bounds->low));
    RP_TRY(rp_array_create(dtype, shape, &out_bounds->high));
    /* One element, doubled until it fills the array. */
    char *low = out_bounds->low.data;
    size_t size = rp_array_bytes(&out_bounds->low);
    if (size > 0) {
        rp_array_set(&out_bounds->low, 0, rp_dtype_is_float(dtype) ? NAN : 1);
    }
    for (size_t filled = rp_dtype_size(dtype); filled < size; filled *= 2) {
        memcpy(low + filled, low, filled < size - filled ? filled : size - filled);
    }
    return RP_OK;
}

static void bounds_release(rp_bounds *b) {
    if (!rp_bounds_are_exact(b)) {
        rp_array_release(&b->high);
    }
    rp_array_release(&b->low);
    *b = (rp_bounds){0};
}

static void share_if_exact(rp_bounds *b) {
    if (!rp_bounds_are_exact(b) &&
        memcmp(b->low.data, b->high.data, rp_array_bytes(&b->low)) == 0) {
        rp_array_release(&b->high);
        b->high = b->low;
    }
}

rp_array rp_scratch_array(const question *q, rp_dtype dtype, rp_shape shape) {
    rp_array array = {dtype, shape, NULL};
    array.data =
        rp_arena_allocate(q->scratch, (size_t)rp_array_count(&array), rp_dtype_size(dtype));
    return array;
}

void rp_evaluate_into(const question *q, const rp_array *operands, const rp_array *result) {
    rp_node node = {.op = q->op,
                    .attributes = q->attributes,
                    .attribute_count = q->attribute_count,
                    .type = {.dtype = result->dtype, .rank = result->shape.rank}};
    memcpy(node.type.shape, result->shape.extents, sizeof node.type.shape);
    rp_ir ir = {.nodes = {&node, 1, 1}};
    rp_outcome outcome;
    rp_status status =
        rp_reference_evaluate(&ir, &(rp_run){.sizes = &(rp_sizes){0}}, 0, operands, &outcome);
    if (status) {
        rp_arena_throw(q->scratch, status);
    }
    memcpy(result->data, outcome.results[0].data, rp_array_bytes(result));
    rp_outcome_release(&outcome);
}

/* For an op that never falls when an operand rises. */
static void bound_by_ends(const question *q) {
    rp_array low[RP_MAX_OPERANDS];
    rp_array high[RP_MAX_OPERANDS];
    for (uint32_t i = 0; i < q->operand_count; i++) {
        low[i] = q->operands[i].low;
        high[i] = q->operands[i].high;
    }
    rp_evaluate_into(q, low, &q->results->low);
    rp_evaluate_into(q, high, &q->results->high);
}

static void bound_extremum(const question *q) {
    bound_by_ends(q);
    for (int64_t i = 0, count = rp_array_count(&q->results->low); i < count; i++) {
        rp_bounds_set_unsigned(q->results, i, interval_at(q->results, i));
    }
}

/* The signs of zeros do not matter to a sort; any other doubt does. */
static void bound_argsort(const question *q) {
    const rp_bounds *x = &q->operands[0];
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
           (q->op == RP_OP_WHERE && rp_bounds_are_exact(&q->operands[0]));
}

static void bound_floats(const question *q) {
    bool combines = q->op == RP_OP_REDUCE || q->op == RP_OP_SCAN;
    int64_t combiner = combines ? q->attributes[RP_COMBINER] : 0;
    if (combiner == RP_OP_MAX || combiner == RP_OP_MIN) {
        bound_extremum(q);
    } else if (q->op == RP_OP_SCATTER) {
        rp_bound_scatter(q);
    } else if (q->op == RP_OP_ARGSORT) {
        bound_argsort(q);
    } else if (q->op == RP_OP_ATTENTION) {
        rp_bound_attention(q);
    } else if (q->op == RP_OP_ATTENTION_GRADIENT) {
        rp_bound_attention_gradient(q);
    } else {
        rp_bound_accumulation(q);
    }
}

static bool is_wholly_unknown(const rp_bounds *b) {
    int64_t count = rp_dtype_is_float(b->low.dtype) ? rp_array_count(&b->low) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (!interval_is_unknown(interval_at(b, i))) {
            return false;
        }
    }
    return count > 0;
}

/* Most of a deep graph is unknown, and finding that out element by element would take long. */
static bool is_hopeless(const question *q) {
    bool hopeless = false;
    for (uint32_t i = 0; i < q->operand_count; i++) {
        hopeless |= is_wholly_unknown(&q->operands[i]);
    }
    return hopeless && !moves_elements(q) && q->op != RP_OP_WHERE && q->op != RP_OP_SCATTER;
}

/* Other ops on integers that are not all known stay unknown throughout. */
static rp_status answer(void *context) {
    const question *q = context;
    if (moves_elements(q)) {
        bound_by_ends(q);
    } else if (rp_op_describe(q->op)->op_class == RP_OP_CLASS_ELEMENTWISE) {
        rp_bound_elementwise(q);
    } else if (rp_dtype_is_float(q->operands[0].low.dtype)) {
        bound_floats(q);
    }
    return RP_OK;
}

/* Whether the reference's result is the only right one. */
static bool is_determined(const question *q) {
    for (uint32_t i = 0; i < q->operand_count; i++) {
        if (!rp_bounds_are_exact(&q->operands[i])) {
            return false;
        }
    }
    if (q->operand_count == 0 || moves_elements(q)) {
        return true;
    }
    rp_dtype dtype = q->operands[0].low.dtype;
    if (rp_op_describe(q->op)->op_class == RP_OP_CLASS_ELEMENTWISE) {
        return rp_elementwise_is_exact(q->op, dtype);
    }
    return !rp_dtype_is_float(dtype) || q->op == RP_OP_SCATTER || q->op == RP_OP_ARGSORT;
}

static bool can_fault(const question *q) {
    return q->op == RP_OP_GATHER || q->op == RP_OP_SCATTER ||
           (q->operand_count == 2 && rp_op_checks_divisor(q->op, q->operands[1].low.dtype));
}

static rp_status evaluate_low(const rp_ir *ir, const rp_run *run, rp_value value, const question *q,
                              rp_outcome *out_outcome) {
    rp_array operands[RP_MAX_OPERANDS];
    for (uint32_t i = 0; i < q->operand_count; i++) {
        operands[i] = q->operands[i].low;
    }
    return rp_reference_evaluate(ir, run, value, operands, out_outcome);
}

static rp_status bound_results(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node,
                               question *q, bool tainted) {
    rp_type type;
    for (int k = 0; rp_ir_result_type(ir, node, k, &type); k++) {
        RP_TRY(create_unknown(type.dtype, rp_sizes_shape(sizes, &type), &q->results[k]));
    }
    RP_TRY(tainted || is_hopeless(q) ? RP_OK : rp_arena_guard(q->scratch, answer, q));
    for (int k = 0; k < RP_MAX_RESULTS; k++) {
        share_if_exact(&q->results[k]);
    }
    return RP_OK;
}

rp_status rp_predict(const rp_ir *ir, const rp_run *run, rp_value value, rp_prediction *all) {
    const rp_node *node = rp_ir_node(ir, value);
    rp_prediction *p = &all[value];
    *p = (rp_prediction){0};
    int64_t attributes[RP_MAX_ATTRIBUTES] = {0};
    rp_arena scratch = {0};
    question q = {node->op,
                  attributes,
                  node->attribute_count,
                  node->operand_count,
                  .results = p->results,
                  .scratch = &scratch};
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        attributes[i] = rp_op_attribute_is_extent(node->op, i)
                            ? rp_extent_value(run->sizes->values, node->attributes[i])
                            : node->attributes[i];
    }
    for (uint32_t i = 0; i < node->operand_count; i++) {
        q.operands[i] = all[node->operands[i]].results[rp_reference_result_read(node)];
        p->tainted |= all[node->operands[i]].tainted;
    }
    bool determined = is_determined(&q);
    rp_outcome outcome = {0};
    if (determined || can_fault(&q)) {
        RP_TRY(evaluate_low(ir, run, value, &q, &outcome));
    }
    if (can_fault(&q)) {
        p->fault = !rp_bounds_are_exact(&q.operands[1]) ? RP_FAULT_MAYBE
                   : outcome.faulted                    ? RP_FAULT_ALWAYS
                                                        : RP_FAULT_NEVER;
        p->bad_index = outcome.bad_index;
        p->tainted |= p->fault != RP_FAULT_NEVER;
    }
    if (determined && !p->tainted) {
        p->results[0] = (rp_bounds){outcome.results[0], outcome.results[0]};
        return RP_OK;
    }
    rp_outcome_release(&outcome);
    rp_status status = bound_results(ir, run->sizes, node, &q, p->tainted);
    rp_arena_release(&scratch);
    if (status) {
        rp_prediction_release(p);
    }
    return status;
}

void rp_prediction_release(rp_prediction *p) {
    for (int k = 0; k < RP_MAX_RESULTS; k++) {
        bounds_release(&p->results[k]);
    }
}

static bool at_most(double a, double b) {
    return a < b || (a == b && (signbit(a) || !signbit(b)));
}

bool rp_bounds_admit(const rp_bounds *b, int64_t index, uint64_t bits) {
    uint64_t low = rp_array_bits(&b->low, index);
    if (bits == low) {
        return true;
    }
    if (!rp_dtype_is_float(b->low.dtype)) {
        return low != rp_array_bits(&b->high, index);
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

static double mean_magnitude(const rp_bounds *b) {
    double mean = 0;
    for (int64_t i = 0, count = rp_array_count(&b->high); i < count; i++) {
        double x = fabs(interval_at(b, i).high);
        mean += isfinite(x) ? x / (double)count : 0;
    }
    return mean;
}

int64_t rp_bounds_count_loose(const rp_bounds *b) {
    if (rp_bounds_are_exact(b)) {
        return 0;
    }
    bool is_float = rp_dtype_is_float(b->low.dtype);
    double scale = is_float ? mean_magnitude(b) : 0;
    int64_t loose = 0;
    for (int64_t i = 0, count = rp_array_count(&b->low); i < count; i++) {
        if (rp_array_bits(&b->low, i) == rp_array_bits(&b->high, i)) {
            continue;
        }
        interval x = interval_at(b, i);
        double size = fmax(scale, fmin(fabs(x.low), fabs(x.high)));
        double widest =
            size * widest_useful[b->low.dtype] + rp_precision_of(b->low.dtype).least * 16;
        loose += !is_float || (!isnan(x.high) && !(x.high - x.low <= widest));
    }
    return loose;
}

/* Attention and its gradient, one query at a time. */
#include "engine/reference/ops.h"

#include <math.h>

/* Rows are counted through all batches. */
typedef struct attention {
    const rp_number *q;
    const rp_number *k;
    const rp_number *v;
    const rp_number *bias;
    int64_t rows;
    int64_t queries; /* in a batch */
    int64_t keys;    /* likewise */
    int64_t key_width;
    int64_t value_width;
    double scale;
    bool causal;
} attention;

static attention attention_of(const rp_call *call) {
    const rp_shape *q = &call->operands[0].shape;
    const rp_shape *v = &call->operands[2].shape;
    int64_t rows = 1;
    for (int axis = 0; axis < q->rank - 1; axis++) {
        rows *= q->extents[axis];
    }
    return (attention){.q = rp_load_numbers(call, &call->operands[0]),
                       .k = rp_load_numbers(call, &call->operands[1]),
                       .v = rp_load_numbers(call, &call->operands[2]),
                       .bias = rp_load_numbers(call, &call->operands[3]),
                       .rows = rows,
                       .queries = q->extents[q->rank - 2],
                       .keys = v->extents[v->rank - 2],
                       .key_width = q->extents[q->rank - 1],
                       .value_width = v->extents[v->rank - 1],
                       .scale = rp_bits_to_double(RP_F64, (uint64_t)call->attributes[0]),
                       .causal = call->attributes[1]};
}

static double dot(const rp_number *a, const rp_number *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += a[i].real * b[i].real;
    }
    return sum;
}

static void add_scaled(rp_number *sums, double factor, const rp_number *row, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        sums[i].real += factor * row[i].real;
    }
}

/* The row of k and v that a query meets in a column. */
static int64_t key_row(const attention *a, int64_t row, int64_t column) {
    return row / a->queries * a->keys + column;
}

static double score(const attention *a, int64_t row, int64_t column) {
    if (a->causal && column > row % a->queries) {
        return -INFINITY;
    }
    const rp_number *key = a->k + key_row(a, row, column) * a->key_width;
    return a->scale * dot(a->q + row * a->key_width, key, a->key_width) +
           a->bias[row * a->keys + column].real;
}

/* Fills a row of the output, and returns its log-sum-exp. */
static double attend(const attention *a, int64_t row, double *scores, rp_number *output) {
    double greatest = -INFINITY;
    for (int64_t column = 0; column < a->keys; column++) {
        scores[column] = score(a, row, column);
        greatest = isnan(greatest) || greatest >= scores[column] ? greatest : scores[column];
    }
    if (greatest == -INFINITY) {
        return -INFINITY;
    }
    double sum = 0;
    for (int64_t column = 0; column < a->keys; column++) {
        sum += exp(scores[column] - greatest);
    }
    for (int64_t column = 0; column < a->keys; column++) {
        add_scaled(output, exp(scores[column] - greatest) / sum,
                   a->v + key_row(a, row, column) * a->value_width, a->value_width);
    }
    return greatest == INFINITY ? INFINITY : greatest + log(sum);
}

void rp_reference_attention(const rp_call *call) {
    attention a = attention_of(call);
    rp_number *output = rp_load_numbers(call, call->result);
    double *scores = RP_NEW(call->scratch, double, (size_t)a.keys);
    for (int64_t row = 0; row < a.rows; row++) {
        double log_sum = attend(&a, row, scores, output + row * a.value_width);
        rp_array_set(&call->outcome->results[1], row, log_sum);
    }
    rp_store_numbers(call->result, output);
}

enum {
    Q,
    K,
    V,
    BIAS,
    OUTPUT,
    LOG_SUM,
    OUTPUT_GRADIENT
};

/* With p = exp(s - log_sum), the gradient of a score is p * (d_output . v - d_output . output). */
static void add_row_gradients(const attention *a, int64_t row, double log_sum,
                              const rp_number *output, const rp_number *d_output,
                              rp_number *const *gradients) {
    double mean = dot(d_output, output, a->value_width);
    int64_t query = row * a->key_width;
    for (int64_t column = 0; column < a->keys; column++) {
        int64_t key = key_row(a, row, column) * a->key_width;
        int64_t value = key_row(a, row, column) * a->value_width;
        double weight = exp(score(a, row, column) - log_sum);
        double d_score = weight * (dot(d_output, a->v + value, a->value_width) - mean);
        add_scaled(gradients[Q] + query, a->scale * d_score, a->k + key, a->key_width);
        add_scaled(gradients[K] + key, a->scale * d_score, a->q + query, a->key_width);
        add_scaled(gradients[V] + value, weight, d_output, a->value_width);
        gradients[BIAS][row * a->keys + column].real = d_score;
    }
}

void rp_reference_attention_gradient(const rp_call *call) {
    attention a = attention_of(call);
    const rp_number *output = rp_load_numbers(call, &call->operands[OUTPUT]);
    const rp_number *d_output = rp_load_numbers(call, &call->operands[OUTPUT_GRADIENT]);
    rp_number *gradients[BIAS + 1];
    for (int k = Q; k <= BIAS; k++) {
        gradients[k] = rp_load_numbers(call, &call->outcome->results[k]);
    }
    for (int64_t row = 0; row < a.rows; row++) {
        double log_sum = rp_array_get(&call->operands[LOG_SUM], row);
        if (log_sum != -INFINITY) {
            add_row_gradients(&a, row, log_sum, output + row * a.value_width,
                              d_output + row * a.value_width, gradients);
        }
    }
    for (int k = Q; k <= BIAS; k++) {
        rp_store_numbers(&call->outcome->results[k], gradients[k]);
    }
}

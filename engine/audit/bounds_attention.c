/* Attention and its gradient in ball arithmetic, wide enough for a softmax in one pass or several.
 * Only moderate operands are bounded, with -inf allowed in the bias and the log-sum-exp. */
#include "engine/audit/rules.h"

enum {
    Q,
    K,
    V,
    BIAS,
    OUTPUT,
    LOG_SUM,
    OUTPUT_GRADIENT
};

/* Rows are counted through all batches. */
typedef struct attention {
    ball *operands[RP_MAX_OPERANDS];
    bool moderate;
    precision precision;
    int64_t rows;
    int64_t queries;
    int64_t keys;
    int64_t key_width;
    int64_t value_width;
    ball scale;
    bool causal;
} attention;

static attention attention_of(const question *q) {
    const rp_shape *queries = &q->operands[Q].low.shape;
    const rp_shape *values = &q->operands[V].low.shape;
    int last = queries->rank - 1;
    attention a = {.moderate = true,
                   .precision = rp_precision_of(q->results->low.dtype),
                   .rows = 1,
                   .queries = queries->extents[last - 1],
                   .keys = values->extents[last - 1],
                   .key_width = queries->extents[last],
                   .value_width = values->extents[last],
                   .scale = {rp_bits_to_double(RP_F64, (uint64_t)q->attributes[0]), 0},
                   .causal = q->attributes[1]};
    a.scale.radius = fabs(a.scale.middle) * a.precision.unit;
    for (int axis = 0; axis < last; axis++) {
        a.rows *= queries->extents[axis];
    }
    for (uint32_t k = 0; k < q->operand_count; k++) {
        int64_t count = rp_array_count(&q->operands[k].low);
        a.operands[k] = RP_NEW(q->scratch, ball, (size_t)count);
        for (int64_t i = 0; i < count; i++) {
            interval x = interval_at(&q->operands[k], i);
            bool masks = (k == BIAS || k == LOG_SUM) && x.high == -INFINITY && x.low == x.high;
            a.moderate &= masks || (x.low > -0x1p16 && x.high < 0x1p16);
            a.operands[k][i] = ball_of(x);
        }
    }
    return a;
}

static double reach(ball x) {
    return fabs(x.middle) + x.radius;
}

/* A sum of products, before its roundings are counted. */
typedef struct sum {
    ball exact;
    double reach;
    double terms;
} sum;

static void add_product(sum *s, ball x, ball y) {
    s->exact.middle += x.middle * y.middle;
    s->exact.radius += reach(x) * y.radius + x.radius * fabs(y.middle);
    s->reach += reach(x) * reach(y);
    s->terms++;
}

static ball rounded(const attention *a, sum s) {
    double underflow = s.reach > 0 ? s.terms * ldexp(a->precision.least, 40) : 0;
    double error = s.reach * rounding_error(a->precision, s.terms + 2) + underflow;
    return (ball){s.exact.middle, s.reach < 0x1p100 ? s.exact.radius + error : NAN};
}

static ball product(const attention *a, ball x, ball y) {
    sum s = {0};
    add_product(&s, x, y);
    return rounded(a, s);
}

static ball dot(const attention *a, const ball *x, const ball *y, int64_t count) {
    sum s = {0};
    for (int64_t i = 0; i < count; i++) {
        add_product(&s, x[i], y[i]);
    }
    return rounded(a, s);
}

static void store(rp_bounds *b, int64_t index, ball x) {
    rp_bounds_set_unsigned(b, index, isfinite(x.radius) ? interval_of(x) : UNKNOWN);
}

static int64_t key_row(const attention *a, int64_t row, int64_t column) {
    return row / a->queries * a->keys + column;
}

static ball score(const attention *a, int64_t row, int64_t column) {
    ball bias = a->operands[BIAS][row * a->keys + column];
    if (bias.middle == -INFINITY || (a->causal && column > row % a->queries)) {
        return (ball){-INFINITY, 0};
    }
    sum s = {0};
    add_product(&s, a->scale,
                dot(a, a->operands[Q] + row * a->key_width,
                    a->operands[K] + key_row(a, row, column) * a->key_width, a->key_width));
    add_product(&s, bias, (ball){1, 0});
    return rounded(a, s);
}

/* exp(x - shift), perhaps as a product of several exponentials. */
static ball weight(const attention *a, ball x, ball shift, double factors) {
    if (x.middle == -INFINITY) {
        return (ball){0, 0};
    }
    double roundings = 2 * (reach(x) + reach(shift)) + factors * (2 * FUNCTION_ULPS + 2);
    double spread = x.radius + shift.radius + rounding_error(a->precision, roundings);
    double middle = exp(x.middle - shift.middle);
    double underflow = 2 * FUNCTION_ULPS * factors * a->precision.least;
    return (ball){middle, exp(x.middle - shift.middle + spread) - middle + underflow};
}

/* Fills the weights before they are normalised, and returns the greatest score. */
static double weigh_row(const attention *a, int64_t row, ball *weights) {
    double greatest = -INFINITY;
    for (int64_t column = 0; column < a->keys; column++) {
        weights[column] = score(a, row, column);
        greatest = fmax(greatest, weights[column].middle);
    }
    for (int64_t column = 0; column < a->keys; column++) {
        weights[column] = weight(a, weights[column], (ball){greatest, 0}, 2 + (double)a->keys / 8);
    }
    return greatest;
}

static void bound_row(const attention *a, int64_t row, ball *weights, rp_bounds *results) {
    double greatest = weigh_row(a, row, weights);
    sum all = {0};
    for (int64_t column = 0; column < a->keys; column++) {
        add_product(&all, weights[column], (ball){1, 0});
    }
    ball total = greatest == -INFINITY ? (ball){1, 0} : rounded(a, all);
    double share = total.radius / total.middle;
    if (!(share < 0.5)) {
        return;
    }
    ball inverse = {1 / total.middle, share / (1 - share) / total.middle};
    for (int64_t i = 0; i < a->value_width; i++) {
        sum output = {0};
        for (int64_t column = 0; column < a->keys; column++) {
            add_product(&output, weights[column],
                        a->operands[V][key_row(a, row, column) * a->value_width + i]);
        }
        store(&results[0], row * a->value_width + i, product(a, rounded(a, output), inverse));
    }
    double size = greatest == -INFINITY ? 0 : fabs(greatest) + log(total.middle) + 1;
    double error = size * rounding_error(a->precision, 2 * FUNCTION_ULPS + 2) - log1p(-share);
    store(&results[1], row, (ball){greatest + log(total.middle), error});
}

void rp_bound_attention(const question *q) {
    attention a = attention_of(q);
    ball *weights = RP_NEW(q->scratch, ball, (size_t)a.keys);
    for (int64_t row = 0; a.moderate && row < a.rows; row++) {
        bound_row(&a, row, weights, q->results);
    }
}

static void add_scaled(sum *sums, ball factor, const ball *row, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        add_product(&sums[i], factor, row[i]);
    }
}

static void add_row_gradients(const attention *a, int64_t row, sum *const *gradients) {
    const ball *d_output = a->operands[OUTPUT_GRADIENT] + row * a->value_width;
    ball mean = dot(a, d_output, a->operands[OUTPUT] + row * a->value_width, a->value_width);
    int64_t query = row * a->key_width;
    for (int64_t column = 0; column < a->keys; column++) {
        int64_t key = key_row(a, row, column) * a->key_width;
        int64_t value = key_row(a, row, column) * a->value_width;
        ball p = weight(a, score(a, row, column), a->operands[LOG_SUM][row], 1);
        sum *d_score = &gradients[BIAS][row * a->keys + column];
        add_product(d_score, p, dot(a, d_output, a->operands[V] + value, a->value_width));
        add_product(d_score, p, (ball){-mean.middle, mean.radius});
        ball scaled = product(a, a->scale, rounded(a, *d_score));
        add_scaled(gradients[Q] + query, scaled, a->operands[K] + key, a->key_width);
        add_scaled(gradients[K] + key, scaled, a->operands[Q] + query, a->key_width);
        add_scaled(gradients[V] + value, p, d_output, a->value_width);
    }
}

void rp_bound_attention_gradient(const question *q) {
    attention a = attention_of(q);
    sum *gradients[BIAS + 1];
    for (int k = Q; k <= BIAS; k++) {
        gradients[k] = RP_NEW(q->scratch, sum, (size_t)rp_array_count(&q->results[k].low));
    }
    for (int64_t row = 0; a.moderate && row < a.rows; row++) {
        if (a.operands[LOG_SUM][row].middle != -INFINITY) {
            add_row_gradients(&a, row, gradients);
        }
    }
    for (int k = Q; k <= BIAS; k++) {
        for (int64_t i = 0; a.moderate && i < rp_array_count(&q->results[k].low); i++) {
            store(&q->results[k], i, rounded(&a, gradients[k][i]));
        }
    }
}

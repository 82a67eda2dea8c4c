/* Matrix products, and attention. */
#include "capture/compose.h"

#include <math.h>

static rp_shape batch_of(const rp_tensor *x) {
    return rp_shape_part(x->shape, 0, x->shape.rank - 2);
}

static bool join_batch(rp_shape *batch, const rp_tensor *x) {
    rp_shape other = batch_of(x);
    return rp_broadcast_shapes(batch, &other);
}

/* `x` with the leading axes `batch`. */
static rp_tensor *batched(rp_tensor *x, rp_shape batch) {
    return rp_expand(x, rp_shape_splice(x->shape, 0, x->shape.rank - 2, batch));
}

static rp_tensor *product(rp_tensor *a, rp_tensor *b) {
    return rp_record(RP_OP_MATMUL, RP_TENSORS(a, b), RP_NO_ATTRIBUTES);
}

/* All rows of `a` in one product, so that the gradient of `b` is one product too, not a batch of
 * them and a sum. */
static rp_tensor *by_matrix(rp_tensor *a, rp_tensor *b) {
    int last = a->shape.rank - 1;
    rp_dim rows = rp_shape_count(rp_capture_of(a), a->shape, rp_axes_between(0, last));
    rp_shape columns = rp_shape_part(b->shape, 1, b->shape.rank);
    rp_tensor *left = rp_reshape(a, RP_SHAPE(rows, a->shape.extents[last]));
    rp_tensor *right = b->shape.rank == 1 ? rp_unsqueeze(b, 1) : b;
    return rp_reshape(product(left, right), rp_shape_splice(a->shape, last, 1, columns));
}

static rp_tensor *cannot_multiply(rp_tensor *a, rp_tensor *b, const char *reason) {
    return rp_mistake(rp_capture_of(a), "matmul", "cannot multiply %s by %s: %s", RP_TYPE_OF(a),
                      RP_TYPE_OF(b), reason);
}

rp_tensor *rp_matmul(rp_tensor *a, rp_tensor *b) {
    RP_OPERANDS(a, b);
    if (a->dtype != b->dtype) {
        return cannot_multiply(a, b, "convert one with rp_cast");
    }
    if (a->shape.rank == 0 || b->shape.rank == 0) {
        return cannot_multiply(a, b, "each needs an axis");
    }
    rp_dim left = rp_size(a, -1);
    rp_dim right = rp_size(b, b->shape.rank == 1 ? 0 : -2);
    RP_EXPECT(rp_capture_of(a), !rp_dims_clash(left, right),
              "cannot multiply %s by %s: %lld is not %lld", RP_TYPE_OF(a), RP_TYPE_OF(b),
              (long long)left, (long long)right);
    if (b->shape.rank <= 2) {
        return by_matrix(a, b);
    }
    rp_tensor *rows = a->shape.rank == 1 ? rp_unsqueeze(a, 0) : a;
    RP_OPERANDS(rows);
    rp_shape batch = batch_of(rows);
    if (!join_batch(&batch, b)) {
        return cannot_multiply(a, b, "their leading axes do not broadcast");
    }
    rows = batched(rows, batch);
    rp_tensor *result = product(rows, batched(b, batch));
    return a->shape.rank == 1 ? rp_squeeze(result, -2) : result;
}

rp_tensor *rp_linear(rp_tensor *x, rp_tensor *weight, rp_tensor *bias) {
    RP_OPERANDS(x, weight, bias ? bias : x);
    RP_EXPECT(rp_capture_of(x),
              weight->shape.rank == 2 && x->shape.rank > 0 &&
                  !rp_dims_clash(rp_size(x, -1), rp_size(weight, 1)),
              "the weight for %s must be [out, in], and is %s", RP_TYPE_OF(x), RP_TYPE_OF(weight));
    rp_tensor *y = rp_matmul(x, rp_transpose(weight, 0, 1));
    if (!bias) {
        return y;
    }
    return rp_add(y,
                  rp_conform(__func__, bias, "the bias", x->dtype, RP_SHAPE(rp_size(weight, 0))));
}

/* What the mask adds to the scores. */
static rp_tensor *bias_of(rp_tensor *mask, rp_tensor *q) {
    if (!mask) {
        return rp_literal_like(q, 0);
    }
    return mask->dtype == RP_BOOL ? rp_zero_where(mask, rp_literal_like(q, -INFINITY)) : mask;
}

rp_tensor *rp_attention_scaled(rp_tensor *q, rp_tensor *k, rp_tensor *v, rp_tensor *mask,
                               bool causal, double scale) {
    RP_OPERANDS(q, k, v, mask ? mask : q);
    RP_FLOATS(q, k, v);
    rp_shape batch = {0};
    RP_EXPECT(rp_capture_of(q),
              q->shape.rank >= 2 && k->shape.rank >= 2 && v->shape.rank >= 2 &&
                  join_batch(&batch, q) && join_batch(&batch, k) && join_batch(&batch, v),
              "q, k and v must be matrices whose leading axes broadcast, and are %s, %s and %s",
              RP_TYPE_OF(q), RP_TYPE_OF(k), RP_TYPE_OF(v));
    rp_shape scores =
        rp_shape_splice(batch, batch.rank, 0, RP_SHAPE(rp_size(q, -2), rp_size(k, -2)));
    rp_tensor *bias = rp_expand(bias_of(mask, q), scores);
    q = batched(q, batch);
    k = batched(k, batch);
    v = batched(v, batch);
    return rp_record(RP_OP_ATTENTION, RP_TENSORS(q, k, v, bias),
                     RP_ATTRIBUTES((int64_t)rp_bits_from_double(RP_F64, scale), causal));
}

rp_tensor *rp_attention(rp_tensor *q, rp_tensor *k, rp_tensor *v, rp_tensor *mask, bool causal) {
    RP_OPERANDS(q, k, v, mask ? mask : q);
    RP_FLOATS(q, k, v);
    rp_dim width = q->shape.rank > 0 ? rp_size(q, -1) : 1;
    if (rp_dim_is_number(width)) {
        return rp_attention_scaled(q, k, v, mask, causal, width ? 1 / sqrt((double)width) : 1);
    }
    rp_tensor *wide = rp_widen(q);
    rp_tensor *scaled = rp_mul(wide, rp_rsqrt(rp_dim_value(rp_capture_of(q), wide->dtype, width)));
    return rp_attention_scaled(rp_cast(scaled, q->dtype), k, v, mask, causal, 1);
}

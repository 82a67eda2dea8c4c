#include "examples/gpt/model.h"

#include <reprise/reprise.h>

#include <stdio.h>

const gpt_size gpt_default_size = {.layers = 4, .heads = 4, .width = 128, .context = 64};

typedef struct block {
    recording *r;
    const gpt_size *size;
    const rp_range *position;
    char name[24];
} block;

static rp_tensor *norm(recording *r, rp_tensor *x) {
    rp_tensor *gain = add_filled(r, rp_size(x, -1), 1);
    return rp_layer_norm(x, gain, add_filled(r, rp_size(x, -1), 0), 1e-5);
}

/* Stores `latest`, [batch, heads, 1, depth], in a cache as long as the context, and gives that. */
static rp_tensor *remember(const block *b, const char *what, rp_tensor *latest) {
    char name[40];
    snprintf(name, sizeof name, "%s.%s", b->name, what);
    rp_shape shape = rp_tensor_shape(latest);
    shape.extents[2] = b->size->context;
    rp_tensor *cache = rp_capture_state_filled(b->r->capture, name, RP_F32, shape, 0);
    rp_tensor *updated = rp_slice_assign(cache, 2, *b->position, 1, latest);
    rp_capture_update(b->r->capture, cache, updated);
    return updated;
}

/* Masking the rest of the cache, instead of cutting it off, keeps every shape fixed, so that one
 * plan serves all positions. */
static rp_tensor *attend_to_cache(const block *b, rp_tensor *const qkv[3]) {
    rp_tensor *keys = remember(b, "keys", qkv[1]);
    rp_tensor *values = remember(b, "values", qkv[2]);
    rp_tensor *places = rp_arange(b->r->capture, RP_I64, 0, b->size->context, 1);
    rp_tensor *is_past = rp_le(places, rp_dim_value(b->r->capture, RP_I64, b->position->start));
    return rp_attention(qkv[0], keys, values, is_past, false);
}

static rp_tensor *self_attention(const block *b, rp_tensor *x) {
    rp_shape by_head = RP_SHAPE(rp_size(x, 0), rp_size(x, 1), b->size->heads, -1);
    rp_tensor *qkv[3];
    rp_chunk(dense(b->r, x, 3 * b->size->width), -1, 3, qkv);
    for (int i = 0; i < 3; i++) {
        qkv[i] = rp_transpose(rp_reshape(qkv[i], by_head), 1, 2);
    }
    x = b->position ? attend_to_cache(b, qkv) : rp_attention(qkv[0], qkv[1], qkv[2], NULL, true);
    return dense(b->r, rp_flatten(rp_transpose(x, 1, 2), 2, 3), b->size->width);
}

static rp_tensor *feed_forward(const block *b, rp_tensor *x) {
    return dense(b->r, rp_gelu_tanh(dense(b->r, x, 4 * b->size->width)), b->size->width);
}

rp_tensor *gpt_logits(recording *r, const gpt_size *size, rp_tensor *tokens,
                      const rp_range *position) {
    rp_tensor *x = rp_embedding(tokens, add_weight(r, RP_SHAPE(VOCABULARY, size->width)));
    rp_tensor *places = add_weight(r, RP_SHAPE(size->context, size->width));
    x = rp_add(x, position ? rp_slice(places, 0, *position, 1) : places);
    for (int layer = 0; layer < size->layers; layer++) {
        block b = {.r = r, .size = size, .position = position};
        snprintf(b.name, sizeof b.name, "block%d", layer);
        rp_capture_enter(r->capture, b.name);
        x = rp_add(x, self_attention(&b, norm(r, x)));
        x = rp_add(x, feed_forward(&b, norm(r, x)));
        rp_capture_leave(r->capture);
    }
    return rp_flatten(dense(r, norm(r, x), VOCABULARY), 0, 1);
}

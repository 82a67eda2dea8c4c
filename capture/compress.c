#include "capture/compress.h"

#include "reprise/random.h"

#include <math.h>

#define GREATEST_F16 65504
#define WIDEST_ROW 1024

/* Compressors */

static bool has_good_ratio(const rp_compressor *self, rp_tensor *vector) {
    bool is_good = self->ratio > 0 && self->ratio <= 1;
    if (!is_good) {
        rp_mistake(rp_capture_of(vector), "compress",
                   "the ratio must be above 0 and at most 1, not %g", self->ratio);
    }
    return is_good;
}

/* Dims are integers, so the ratio is rounded to a fraction. */
static rp_dim kept_count(const rp_compressor *self, rp_tensor *vector) {
    enum {
        DENOMINATOR = 1 << 24
    };
    rp_capture *capture = rp_capture_of(vector);
    rp_dim length = rp_size(vector, 0);
    rp_dim scaled = rp_dim_mul(capture, length, llround(self->ratio * DENOMINATOR));
    rp_dim nearest = rp_dim_div(capture, rp_dim_add(capture, scaled, DENOMINATOR / 2), DENOMINATOR);
    return rp_dim_min(capture, rp_dim_max(capture, nearest, 1), length);
}

static size_t keep_at(rp_tensor *vector, rp_tensor *positions, rp_tensor **out_parts) {
    rp_dim length = rp_size(vector, 0);
    out_parts[0] = rp_gather(vector, 0, positions);
    out_parts[1] =
        rp_cast(positions, rp_dim_is_number(length) && length <= INT32_MAX ? RP_I32 : RP_I64);
    return 2;
}

static rp_tensor *positions_of_largest(rp_tensor *magnitudes, rp_dim count) {
    rp_tensor *positions = NULL;
    rp_topk(magnitudes, count, 0, true, &positions);
    return positions;
}

/* The k largest elements lie in the k rows with the largest maxima. So two short sorts do, in place
 * of a long one. */
static size_t keep_largest(const rp_compressor *self, rp_tensor *vector, rp_tensor **out_parts) {
    if (!has_good_ratio(self, vector)) {
        return 0;
    }
    rp_capture *capture = rp_capture_of(vector);
    rp_dim count = kept_count(self, vector);
    rp_dim length = rp_size(vector, 0);
    rp_dim width = (rp_dim)fmin(sqrt(1 / self->ratio), WIDEST_ROW);
    rp_dim height = rp_dim_div(capture, rp_dim_add(capture, length, width - 1), width);
    rp_dim padding = rp_dim_sub(capture, rp_dim_mul(capture, height, width), length);
    rp_tensor *magnitudes = rp_pad(rp_abs(vector), 0, 0, padding, -1);
    magnitudes = rp_reshape(magnitudes, RP_SHAPE(height, width));
    rp_tensor *rows = positions_of_largest(rp_amax(magnitudes, RP_AXES(1), false), count);
    rp_tensor *all = rp_positions(capture, RP_I64, RP_SHAPE(height, width), rp_axes_between(0, 2));
    rp_tensor *candidates = rp_flatten(rp_index_select(all, 0, rows), 0, 1);
    rp_tensor *best =
        positions_of_largest(rp_flatten(rp_index_select(magnitudes, 0, rows), 0, 1), count);
    return keep_at(vector, rp_gather(candidates, 0, best), out_parts);
}

static size_t keep_random(const rp_compressor *self, rp_tensor *vector, rp_tensor **out_parts) {
    if (!has_good_ratio(self, vector)) {
        return 0;
    }
    rp_capture *capture = rp_capture_of(vector);
    rp_dim count = kept_count(self, vector);
    rp_tensor *bounds = rp_arange(capture, RP_I64, 0, rp_dim_add(capture, count, 1), 1);
    bounds = rp_mul(bounds, rp_dim_value(capture, RP_I64, rp_size(vector, 0)));
    bounds = rp_trunc_divide(bounds, rp_dim_value(capture, RP_I64, rp_dim_max(capture, count, 1)));
    rp_tensor *starts = rp_fixed_narrow(bounds, 0, 0, count);
    rp_tensor *widths = rp_sub(rp_fixed_narrow(bounds, 0, 1, count), starts);
    rp_tensor *bits = rp_cast(rp_random_bits(capture, RP_SHAPE(count)), RP_I64);
    return keep_at(vector, rp_add(starts, rp_remainder(bits, widths)), out_parts);
}

static rp_tensor *add_up_kept(const rp_compressor *self, rp_tensor *const *parts, rp_tensor *like) {
    (void)self;
    rp_tensor *values = rp_flatten(parts[0], 0, -1);
    rp_tensor *positions = rp_flatten(parts[1], 0, -1);
    return rp_scatter_add(rp_zeros_like(like), 0, positions, values);
}

static size_t halve(const rp_compressor *self, rp_tensor *vector, rp_tensor **out_parts) {
    (void)self;
    out_parts[0] = rp_cast(rp_clamp_scalar(rp_widen(vector), -GREATEST_F16, GREATEST_F16), RP_F16);
    return 1;
}

static rp_tensor *add_up_halves(const rp_compressor *self, rp_tensor *const *parts,
                                rp_tensor *like) {
    (void)self;
    return rp_sum(rp_cast(parts[0], like->dtype), RP_AXES(0), false);
}

rp_compressor rp_compressor_top_k(double ratio) {
    return (rp_compressor){sizeof(rp_compressor), keep_largest, add_up_kept, .ratio = ratio};
}

rp_compressor rp_compressor_random_k(double ratio) {
    return (rp_compressor){sizeof(rp_compressor), keep_random, add_up_kept, .ratio = ratio};
}

rp_compressor rp_compressor_half(void) {
    return (rp_compressor){sizeof(rp_compressor), halve, add_up_halves, .is_linear = true};
}

/* Error feedback */

static rp_tensor *expand(const char *function, const rp_compressor *compressor,
                         rp_tensor *const *stacks, rp_tensor *vector) {
    rp_tensor *sum = compressor->expand(compressor, stacks, vector);
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(vector, sum)));
    return rp_conform(function, sum, "what the compressor expands", vector->dtype, vector->shape);
}

static rp_tensor *check_parts(const char *function, const rp_compression *c, rp_tensor *vector) {
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(vector)));
    size_t most = c->compressor.is_linear ? 1 : RP_MAX_COMPRESSED_PARTS;
    if (c->part_count < 1 || c->part_count > most) {
        return rp_mistake(rp_capture_of(vector), function,
                          "the compressor gives %zu parts, and may give 1 to %zu", c->part_count,
                          most);
    }
    RP_RETURN_FAILED(rp_check_list(function, vector, c->parts, c->part_count));
    return c->compressor.is_linear ? rp_check_floats(function, c->parts, 1) : NULL;
}

rp_tensor *rp_compress(const char *function, rp_tensor *x, rp_tensor *residual,
                       rp_reduction reduction, const rp_compressor *compressor,
                       rp_compression *out_compression) {
    rp_compression *c = out_compression;
    *c = (rp_compression){.reduction = reduction};
    RP_RETURN_FAILED(rp_check_floats(function, RP_TENSORS(x, residual)));
    rp_capture *capture = rp_capture_of(x);
    RP_RETURN_FAILED(
        rp_check_options(function, capture, compressor, &c->compressor, sizeof c->compressor));
    if (!c->compressor.compress || !c->compressor.expand) {
        return rp_mistake(capture, function, "the compressor, or one of its functions, is NULL");
    }
    if (reduction != RP_SUM && reduction != RP_MEAN) {
        return rp_mistake(capture, function, "only a sum or a mean can be compressed");
    }
    residual = rp_conform(function, residual, "the residual", x->dtype, x->shape);
    rp_tensor *vector = rp_reshape(rp_detach(rp_add(x, residual)), RP_SHAPE(rp_numel(x)));
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(vector)));
    c->part_count = c->compressor.compress(&c->compressor, vector, c->parts);
    RP_RETURN_FAILED(check_parts(function, c, vector));
    rp_tensor *stacks[RP_MAX_COMPRESSED_PARTS] = {0};
    for (size_t i = 0; i < c->part_count; i++) {
        stacks[i] = rp_unsqueeze(c->parts[i], 0);
    }
    return rp_reshape(rp_sub(vector, expand(function, &c->compressor, stacks, vector)), x->shape);
}

rp_tensor *rp_decompress(const char *function, const rp_compression *c, rp_dim size,
                         rp_tensor *like) {
    rp_tensor *vector = rp_reshape(like, RP_SHAPE(rp_numel(like)));
    RP_RETURN_FAILED(rp_check_list(function, vector, c->parts, c->part_count));
    rp_tensor *result = rp_widen(expand(function, &c->compressor, c->parts, vector));
    if (c->compressor.is_linear != (c->reduction == RP_MEAN)) {
        rp_tensor *ranks = rp_dim_value(rp_capture_of(vector), result->dtype, size);
        result = c->compressor.is_linear ? rp_mul(result, ranks) : rp_div(result, ranks);
    }
    return rp_detach(rp_reshape(rp_cast(result, like->dtype), like->shape));
}

rp_tensor *rp_all_reduce_compressed(rp_tensor *x, rp_tensor *residual, rp_tensor *ranks,
                                    rp_reduction reduction, const rp_compressor *compressor) {
    RP_CHECK(ranks, x, ranks);
    RP_OPERANDS(x, residual);
    RP_EXPECT(x->capture, rp_state_name(residual), "the residual must be a state");
    rp_compression c;
    rp_tensor *rest =
        rp_compress(__func__, x, rp_state_latest(residual), reduction, compressor, &c);
    RP_OPERANDS(rest);
    rp_state_replace(residual, rest);
    for (size_t i = 0; i < c.part_count; i++) {
        c.parts[i] = c.compressor.is_linear
                         ? rp_unsqueeze(rp_all_reduce(c.parts[i], ranks, RP_MEAN), 0)
                         : rp_all_gather(c.parts[i], ranks);
    }
    return rp_decompress(__func__, &c, rp_ranks_size(ranks), x);
}

/* Convolution and its gradients as matmuls of the weights with a matrix of the image's windows.
 *
 * The two must agree on the order of a filter's elements, and the smaller one gives way. Usually
 * that is the weights. Then the windows are never stored: they are index arithmetic over a padded
 * image with its channels last, which the matmul's tiles read where it lies. But late in a network
 * there are more filters than positions. Then the windows are stored in the order of the weights,
 * and the convolution is a linear layer. So it is too where large windows do not overlap.
 *
 * Where each filter has one channel of its own there is no matrix to multiply. The windows and the
 * weights then meet element by element, with the channels along the vectors.
 *
 * Results have their channels last too, under a permutation that the layout pass carries on to the
 * next convolution. */
#include "compiler/expand.h"

#include "compiler/shape.h"
#include "compiler/skipping.h"

#include <string.h>

enum {
    MOST_ADDED_TAPS = 64,
    WORTH_TURNING = 2, /* a gain, which pays for storing dy and for packing the windows */
    LEAST_PATCH = 4,   /* along each axis */
};

typedef struct convolver {
    rp_rewriter *r;
    rp_convolution geometry;
    int spatial; /* rank */
    rp_type x;
    rp_type w;
    rp_type y;
    rp_extent taps;       /* of a window */
    bool follows_weights; /* a filter is [channels, taps], and not [taps, channels] */
} convolver;

static rp_extent per_group(const convolver *c, rp_extent channels) {
    return rp_extent_div(c->r->extents, channels, c->geometry.groups);
}

static rp_extent product(const convolver *c, const rp_extent *extents, int count) {
    return rp_extent_product(c->r->extents, extents, count);
}

static rp_value move_axis(const convolver *c, rp_value x, int from, int to) {
    int64_t axes[RP_MAX_RANK];
    for (int axis = 0, next = 0; axis < rp_type_of(c->r, x).rank; axis++) {
        next += next == from;
        axes[axis] = axis == to ? from : next++;
    }
    return rp_emit_permute(c->r, x, axes);
}

static rp_value channels_last(const convolver *c, rp_value x) {
    return move_axis(c, x, 1, c->spatial + 1);
}

static rp_value padded_image(const convolver *c, rp_value x) {
    x = channels_last(c, x);
    for (int i = 0; i < c->spatial; i++) {
        int64_t before = c->geometry.before[i];
        rp_extent extent = rp_type_of(c->r, x).shape[1 + i];
        x = rp_emit_pad(c->r, x, 1 + i,
                        rp_extent_add(c->r->extents, extent, before + c->geometry.after[i]), 1,
                        before);
    }
    return x;
}

/* [positions.., taps.., groups * channels] as [groups, positions, the elements of a filter]. */
static rp_value by_group(const convolver *c, rp_value x) {
    rp_type type = rp_type_of(c->r, x);
    int64_t groups = c->geometry.groups;
    rp_extent positions = product(c, type.shape, c->spatial + 1);
    rp_extent taps = product(c, type.shape + c->spatial + 1, type.rank - c->spatial - 2);
    rp_extent channels = per_group(c, type.shape[type.rank - 1]);
    x = rp_emit_reshape(c->r, x, RP_EXTENTS(positions, taps, groups, channels));
    x = move_axis(c, x, 2, 0);
    if (c->follows_weights && taps != 1) {
        x = RP_APPLY(c->r, COPY, rp_emit_transpose(c->r, x));
    }
    return rp_emit_reshape(
        c->r, x, RP_EXTENTS(groups, positions, rp_extent_mul(c->r->extents, taps, channels)));
}

/* [n, space.., taps.., channels] */
static rp_value windows_of(const convolver *c, rp_value image, const int64_t *stride) {
    for (int i = 0; i < c->spatial; i++) {
        image =
            rp_emit_op(c->r, RP_OP_WINDOW, &image, 1,
                       RP_ATTRIBUTES(1 + i, stride[i], c->geometry.dilation[i], c->w.shape[2 + i]));
    }
    return move_axis(c, image, c->spatial + 1, 2 * c->spatial + 1);
}

/* Each group's channels are stored apart, since its tasks would use little of lines that held all.
 */
static rp_value stored_by_group(const convolver *c, rp_value image) {
    rp_type type = rp_type_of(c->r, image);
    int last = type.rank - 1;
    if (c->geometry.groups == 1 || c->follows_weights) {
        return image;
    }
    rp_type cut = type;
    cut.shape[last] = c->geometry.groups;
    cut.shape[cut.rank++] = per_group(c, type.shape[last]);
    image = RP_APPLY(c->r, COPY, move_axis(c, rp_emit_reshape(c->r, image, cut), last, 0));
    return rp_emit_reshape(c->r, move_axis(c, image, 0, last), type);
}

static rp_value window_matrix(const convolver *c, rp_value image, const int64_t *stride) {
    return by_group(c, windows_of(c, stored_by_group(c, image), stride));
}

/* [groups, filters, channels, taps] */
static rp_value grouped_weights(const convolver *c, rp_value w) {
    return rp_emit_reshape(
        c->r, w,
        RP_EXTENTS(c->geometry.groups, per_group(c, c->w.shape[0]), c->w.shape[1], c->taps));
}

/* The four axes of grouped weights in another order, with two of them merged from `merged` on. They
 * are stored unless they can be read where they lie. */
static rp_value weight_matrix(const convolver *c, rp_value w, const int64_t *axes, int merged) {
    w = rp_emit_permute(c->r, w, axes);
    rp_type type = rp_type_of(c->r, w);
    type.shape[merged] = product(c, type.shape + merged, 2);
    type.shape[2] = type.shape[merged == 1 ? 3 : 2];
    type.rank = 3;
    return rp_emit_reshape(c->r, c->follows_weights ? w : RP_APPLY(c->r, COPY, w), type);
}

/* [groups, positions, channels] as the given [n, channels, space..]. */
static rp_value as_image(const convolver *c, rp_value matrix, rp_type image) {
    rp_type stored = image;
    memcpy(stored.shape + 1, image.shape + 2, (size_t)c->spatial * sizeof(rp_extent));
    stored.shape[c->spatial + 1] = image.shape[1];
    matrix = rp_emit_reshape(c->r, move_axis(c, matrix, 0, 1), stored);
    return move_axis(c, matrix, c->spatial + 1, 1);
}

static rp_value convolve(const convolver *c, rp_value x, rp_value w) {
    rp_value windows = window_matrix(c, padded_image(c, x), c->geometry.stride);
    w = grouped_weights(c, w);
    w = c->follows_weights
            ? rp_emit_transpose(c->r, weight_matrix(c, w, (const int64_t[]){0, 1, 2, 3}, 2))
            : weight_matrix(c, w, (const int64_t[]){0, 3, 2, 1}, 1);
    return as_image(c, rp_expand_matmul(c->r, windows, w), c->y);
}

/* dy, spaced by the stride and padded so that the flipped window at each place of dx meets just the
 * outputs that the place contributed to. */
static rp_value spread_gradient(const convolver *c, rp_value dy) {
    rp_extents *table = c->r->extents;
    const rp_convolution *g = &c->geometry;
    dy = channels_last(c, dy);
    for (int i = 0; i < c->spatial; i++) {
        rp_extent reach =
            rp_extent_mul(table, rp_extent_add(table, c->w.shape[2 + i], -1), g->dilation[i]);
        rp_extent wanted = rp_extent_add(table, c->x.shape[2 + i], reach);
        /* Padding beyond the window's reach gave outputs that no place of dx contributed to. */
        rp_extent cut_before = rp_extent_max(table, rp_extent_sub(table, g->before[i], reach), 0);
        rp_extent cut_after = rp_extent_max(table, rp_extent_sub(table, g->after[i], reach), 0);
        rp_extent whole = rp_extent_add(table, wanted, rp_extent_add(table, cut_before, cut_after));
        rp_extent start =
            rp_extent_add(table, rp_extent_add(table, reach, -g->before[i]), cut_before);
        dy = rp_emit_pad(c->r, dy, 1 + i, whole, g->stride[i], start);
        dy = rp_emit_slice(c->r, dy, 1 + i, 1, cut_before, wanted);
    }
    return dy;
}

static const int64_t dense[] = {1, 1, 1};

static rp_value flipped_weights(const convolver *c, rp_value w) {
    return rp_emit_slice(c->r, grouped_weights(c, w), 3, -1,
                         rp_extent_add(c->r->extents, c->taps, -1), c->taps);
}

/* dx as a convolution of dy with the flipped weights. */
static rp_value convolve_backward(convolver c, rp_value dy, rp_value w) {
    c.follows_weights = false;
    rp_value windows = window_matrix(&c, spread_gradient(&c, dy), dense);
    w = weight_matrix(&c, flipped_weights(&c, w), (const int64_t[]){0, 3, 1, 2}, 1);
    return as_image(&c, rp_expand_matmul(c.r, windows, w), c.x);
}

/* What one tap of each window adds to dx. `windows` is [n, space.., taps, channels]. */
static rp_value gradient_of_tap(const convolver *c, rp_value windows, int64_t tap) {
    const rp_convolution *g = &c->geometry;
    rp_type type = rp_type_of(c->r, windows);
    type.rank--;
    type.shape[c->spatial + 1] = c->x.shape[1];
    rp_value term =
        rp_emit_reshape(c->r, rp_emit_slice(c->r, windows, c->spatial + 1, 1, tap, 1), type);
    for (int i = c->spatial; i-- > 0; tap /= c->w.shape[2 + i]) {
        rp_extent extent = c->x.shape[2 + i];
        term = rp_emit_pad(c->r, term, 1 + i,
                           rp_extent_add(c->r->extents, extent, g->before[i] + g->after[i]),
                           g->stride[i], tap % c->w.shape[2 + i] * g->dilation[i]);
        term = rp_emit_slice(c->r, term, 1 + i, 1, g->before[i], extent);
    }
    return term;
}

/* dx by way of the gradient of the windows, which multiplies no zeros between strides. */
static rp_value add_up_windows(const convolver *c, rp_value dy, rp_value w) {
    int64_t groups = c->geometry.groups;
    int64_t inner = c->follows_weights ? 3 : 2;
    w = weight_matrix(c, grouped_weights(c, w), (const int64_t[]){0, 1, 5 - inner, inner}, 2);
    rp_value windows = rp_expand_matmul(c->r, by_group(c, channels_last(c, dy)), w);

    rp_type parts = RP_EXTENTS(groups, rp_type_of(c->r, windows).shape[1], c->taps, c->taps);
    parts.shape[5 - inner] = c->w.shape[1];
    windows = rp_emit_permute(c->r, rp_emit_reshape(c->r, windows, parts),
                              (const int64_t[]){1, inner, 0, 5 - inner});
    rp_type spatial = rp_type_of(c->r, channels_last(c, dy));
    spatial.shape[spatial.rank - 1] = c->taps;
    spatial.shape[spatial.rank++] = c->x.shape[1];
    windows = rp_emit_reshape(c->r, windows, spatial);

    rp_value sum = gradient_of_tap(c, windows, 0);
    for (int64_t tap = 1; tap < c->taps; tap++) {
        sum = RP_APPLY(c->r, ADD, sum, gradient_of_tap(c, windows, tap));
    }
    return move_axis(c, sum, c->spatial + 1, 1);
}

static rp_value input_gradient(const convolver *c, rp_value dy, rp_value w) {
    bool has_few_taps = rp_extent_is_constant(c->taps) && c->taps >= 1 &&
                        c->taps <= MOST_ADDED_TAPS && !rp_type_is_empty(&c->y);
    bool is_strided = false;
    for (int i = 0; i < c->spatial; i++) {
        is_strided |= c->geometry.stride[i] > 1;
    }
    return has_few_taps && (is_strided || c->follows_weights) ? add_up_windows(c, dy, w)
                                                              : convolve_backward(*c, dy, w);
}

/* Only a first operand's zeros are skipped, and the gradient of a pool has many. */
static bool puts_gradient_first(const convolver *c, const rp_target *target,
                                const double densities[2]) {
    double filters = rp_nominal(per_group(c, c->w.shape[0]));
    double elements = rp_nominal(c->taps) * rp_nominal(c->w.shape[1]);
    return rp_guess_skipping_gain(target, densities[1], filters, elements) >
           WORTH_TURNING * rp_guess_skipping_gain(target, densities[0], elements, filters);
}

static rp_value weight_gradient(const convolver *c, rp_value x, rp_value dy, bool is_dy_first) {
    rp_rewriter *r = c->r;
    rp_value windows = window_matrix(c, padded_image(c, x), c->geometry.stride);
    rp_value outputs = by_group(c, channels_last(c, dy));
    int64_t groups = c->geometry.groups;
    rp_extent filters = per_group(c, c->w.shape[0]);
    if (c->follows_weights || is_dy_first) {
        rp_value matrix = rp_expand_matmul(r, rp_emit_transpose(r, outputs), windows);
        if (!c->follows_weights) {
            rp_type parts = RP_EXTENTS(groups, filters, c->taps, c->w.shape[1]);
            matrix = rp_emit_transpose(r, rp_emit_reshape(r, matrix, parts));
        }
        return rp_emit_reshape(r, matrix, c->w);
    }
    rp_value matrix = rp_expand_matmul(r, rp_emit_transpose(r, windows), outputs);
    matrix = rp_emit_reshape(r, matrix, RP_EXTENTS(groups, c->taps, c->w.shape[1], filters));
    return rp_emit_reshape(r, rp_emit_permute(r, matrix, (const int64_t[]){0, 3, 2, 1}), c->w);
}

/* Sums over one axis of [positions, taps, channels]. `other` has extent 1 on that of the two
 * first axes which is kept. */
static rp_value weigh_windows(const convolver *c, rp_value windows, rp_value other, int axis) {
    rp_type type = rp_type_of(c->r, windows);
    type = RP_EXTENTS(product(c, type.shape, c->spatial + 1), c->taps, c->geometry.groups);
    windows = rp_emit_reshape(c->r, rp_expand_operand(c->r, windows, RP_OP_MATMUL), type);
    other = rp_emit_reshape(c->r, rp_expand_operand(c->r, other, RP_OP_MATMUL),
                            rp_type_collapse(type, 1U << (1 - axis)));
    rp_value terms = RP_APPLY(c->r, MUL, windows, rp_emit_broadcast(c->r, other, type));
    return rp_emit_reduce(c->r, terms, RP_OP_ADD, 1U << axis);
}

static rp_value convolve_depthwise(const convolver *c, rp_op op, rp_value first, rp_value second) {
    bool backward = op == RP_OP_CONVOLUTION_DX;
    rp_value windows = backward ? windows_of(c, spread_gradient(c, first), dense)
                                : windows_of(c, padded_image(c, first), c->geometry.stride);
    if (op == RP_OP_CONVOLUTION_DW) {
        rp_value sums = weigh_windows(c, windows, channels_last(c, second), 0);
        return rp_emit_reshape(c->r, rp_emit_transpose(c->r, sums), c->w);
    }
    rp_value w = backward ? flipped_weights(c, second) : grouped_weights(c, second);
    w = RP_APPLY(c->r, COPY, move_axis(c, w, 0, 3));
    return as_image(c, move_axis(c, weigh_windows(c, windows, w, 1), 1, 0), backward ? c->x : c->y);
}

/* Such windows, as of a vision transformer's first layer, are no larger than the image. */
static bool cuts_patches(const convolver *c) {
    bool cuts = true;
    for (int i = 0; i < c->spatial; i++) {
        double size = rp_nominal(c->w.shape[2 + i]);
        cuts &= size >= LEAST_PATCH && (double)c->geometry.stride[i] >= size;
    }
    return cuts;
}

rp_value rp_expand_convolution(rp_rewriter *r, const rp_node *node, const rp_target *target,
                               const double densities[2]) {
    rp_value first = node->operands[0];
    rp_value second = node->operands[1];
    convolver c = {.r = r, .spatial = node->type.rank - 2};
    memcpy(&c.geometry, node->attributes, sizeof c.geometry);
    c.x = node->op == RP_OP_CONVOLUTION_DX ? node->type : rp_type_of(r, first);
    c.w = node->op == RP_OP_CONVOLUTION_DW ? node->type : rp_type_of(r, second);
    c.y = node->op == RP_OP_CONVOLUTION
              ? node->type
              : rp_type_of(r, node->op == RP_OP_CONVOLUTION_DX ? first : second);
    c.taps = product(&c, c.w.shape + 2, c.spatial);
    if (c.geometry.groups > 1 && c.w.shape[0] == c.geometry.groups && c.w.shape[1] == 1) {
        return convolve_depthwise(&c, node->op, first, second);
    }
    rp_type positions = rp_type_collapse(c.y, 1U << 1);
    c.follows_weights = c.taps == 1 || rp_nominal_count(&positions) * (double)c.geometry.groups <=
                                           rp_nominal(c.w.shape[0]);
    c.follows_weights |= node->op != RP_OP_CONVOLUTION_DX && cuts_patches(&c);
    if (node->op == RP_OP_CONVOLUTION) {
        return convolve(&c, first, second);
    }
    return node->op == RP_OP_CONVOLUTION_DX
               ? input_gradient(&c, first, second)
               : weight_gradient(&c, first, second, puts_gradient_first(&c, target, densities));
}

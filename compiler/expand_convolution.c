/* Convolution and its gradients as matmuls over views.
 *
 * The matrix of windows is never stored: it is index arithmetic over a padded image with its
 * channels last, which the matmul's tiles read where it lies. Results have their channels last too,
 * under a permutation that the layout pass carries on to the next convolution. */
#include "compiler/expand.h"

#include "compiler/shape.h"

#include <string.h>

typedef struct convolver {
    rp_rewriter *r;
    rp_convolution geometry;
    int spatial; /* rank */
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

/* Zeros of extent `whole` on the axis, with x at every step-th place from `start`. */
static rp_value pad(const convolver *c, rp_value x, int axis, rp_extent whole, int64_t step,
                    rp_extent start) {
    rp_type type = rp_type_of(c->r, x);
    type.shape[axis] = whole;
    rp_value zeros = rp_emit_filled(c->r, type, 0);
    return rp_emit_op(c->r, RP_OP_OVERWRITE, RP_OPERANDS(zeros, x),
                      RP_ATTRIBUTES(axis, step, start));
}

static rp_value padded_image(const convolver *c, rp_value x) {
    x = channels_last(c, x);
    for (int i = 0; i < c->spatial; i++) {
        int64_t before = c->geometry.before[i];
        rp_extent extent = rp_type_of(c->r, x).shape[1 + i];
        x = pad(c, x, 1 + i, rp_extent_add(c->r->extents, extent, before + c->geometry.after[i]), 1,
                before);
    }
    return x;
}

/* [a, b, groups * channels] as [groups, a, b * channels], for x of any shape with those parts. */
static rp_value by_group(const convolver *c, rp_value x, int leading_axes) {
    rp_type type = rp_type_of(c->r, x);
    int64_t groups = c->geometry.groups;
    rp_extent a = product(c, type.shape, leading_axes);
    rp_extent b = product(c, type.shape + leading_axes, type.rank - 1 - leading_axes);
    rp_extent channels = per_group(c, type.shape[type.rank - 1]);
    x = move_axis(c, rp_emit_reshape(c->r, x, RP_EXTENTS(a, b, groups, channels)), 2, 0);
    return rp_emit_reshape(c->r, x,
                           RP_EXTENTS(groups, a, rp_extent_mul(c->r->extents, b, channels)));
}

/* [n, space.., channels] as [groups, n * positions, window * channels]. */
static rp_value window_matrix(const convolver *c, rp_value image, const rp_extent *window,
                              const int64_t *stride) {
    for (int i = 0; i < c->spatial; i++) {
        image = rp_emit_op(c->r, RP_OP_WINDOW, &image, 1,
                           RP_ATTRIBUTES(1 + i, stride[i], c->geometry.dilation[i], window[i]));
    }
    return by_group(c, move_axis(c, image, c->spatial + 1, 2 * c->spatial + 1), c->spatial + 1);
}

/* The weights as [groups, window * channels, filters], or with channels and filters exchanged. It
 * is stored, because no two neighbours in it are neighbours in w. */
static rp_value weight_matrix(const convolver *c, rp_value w, bool exchanged) {
    rp_type type = rp_type_of(c->r, w);
    int64_t groups = c->geometry.groups;
    rp_extent window = product(c, type.shape + 2, c->spatial);
    w = rp_emit_reshape(c->r, w,
                        RP_EXTENTS(groups, per_group(c, type.shape[0]), type.shape[1], window));
    if (exchanged) {
        w = rp_emit_slice(c->r, w, 3, -1, rp_extent_add(c->r->extents, window, -1), window);
    }
    w = rp_emit_permute(c->r, w, (const int64_t[]){0, 3, exchanged ? 1 : 2, exchanged ? 2 : 1});
    type = rp_type_of(c->r, w);
    return rp_emit_reshape(c->r, RP_APPLY(c->r, COPY, w),
                           RP_EXTENTS(groups, product(c, type.shape + 1, 2), type.shape[3]));
}

/* Slides the weights over the image, for a result of the given [n, channels, space..]. */
static rp_value correlate(const convolver *c, rp_value image, rp_value w, bool backward,
                          rp_type result) {
    static const int64_t dense[] = {1, 1, 1};
    rp_type weights = rp_type_of(c->r, w);
    rp_value windows =
        window_matrix(c, image, weights.shape + 2, backward ? dense : c->geometry.stride);
    rp_value y = rp_expand_matmul(c->r, windows, weight_matrix(c, w, backward));
    rp_type stored = result;
    memcpy(stored.shape + 1, result.shape + 2, (size_t)c->spatial * sizeof(rp_extent));
    stored.shape[c->spatial + 1] = result.shape[1];
    return move_axis(c, rp_emit_reshape(c->r, move_axis(c, y, 0, 1), stored), c->spatial + 1, 1);
}

/* dy, spaced by the stride and padded so that the flipped window at each place of dx meets just the
 * outputs that the place contributed to. */
static rp_value spread_gradient(const convolver *c, rp_value dy, const rp_type *w,
                                const rp_type *dx) {
    rp_extents *table = c->r->extents;
    const rp_convolution *g = &c->geometry;
    dy = channels_last(c, dy);
    for (int i = 0; i < c->spatial; i++) {
        rp_extent reach =
            rp_extent_mul(table, rp_extent_add(table, w->shape[2 + i], -1), g->dilation[i]);
        rp_extent wanted = rp_extent_add(table, dx->shape[2 + i], reach);
        /* Padding beyond the window's reach gave outputs that no place of dx contributed to. */
        rp_extent cut_before = rp_extent_max(table, rp_extent_sub(table, g->before[i], reach), 0);
        rp_extent cut_after = rp_extent_max(table, rp_extent_sub(table, g->after[i], reach), 0);
        rp_extent whole = rp_extent_add(table, wanted, rp_extent_add(table, cut_before, cut_after));
        rp_extent start =
            rp_extent_add(table, rp_extent_add(table, reach, -g->before[i]), cut_before);
        dy = pad(c, dy, 1 + i, whole, g->stride[i], start);
        dy = rp_emit_slice(c->r, dy, 1 + i, 1, cut_before, wanted);
    }
    return dy;
}

static rp_value weight_gradient(const convolver *c, rp_value x, rp_value dy, rp_type dw) {
    rp_value windows = window_matrix(c, padded_image(c, x), dw.shape + 2, c->geometry.stride);
    rp_value outputs = by_group(c, channels_last(c, dy), c->spatial + 1);
    rp_value matrix = rp_expand_matmul(c->r, rp_emit_transpose(c->r, windows), outputs);
    rp_type parts = RP_EXTENTS(c->geometry.groups, product(c, dw.shape + 2, c->spatial),
                               dw.shape[1], per_group(c, dw.shape[0]));
    matrix =
        rp_emit_permute(c->r, rp_emit_reshape(c->r, matrix, parts), (const int64_t[]){0, 3, 2, 1});
    return rp_emit_reshape(c->r, matrix, dw);
}

rp_value rp_expand_convolution(rp_rewriter *r, const rp_node *node) {
    convolver c = {.r = r, .spatial = node->type.rank - 2};
    memcpy(&c.geometry, node->attributes, sizeof c.geometry);
    rp_value first = node->operands[0];
    rp_value second = node->operands[1];
    if (node->op == RP_OP_CONVOLUTION) {
        return correlate(&c, padded_image(&c, first), second, false, node->type);
    }
    if (node->op == RP_OP_CONVOLUTION_DX) {
        rp_type w = rp_type_of(r, second);
        return correlate(&c, spread_gradient(&c, first, &w, &node->type), second, true, node->type);
    }
    return weight_gradient(&c, first, second, node->type);
}

/* Ops that rearrange elements in a way that does not depend on the data. Part of ops.h. */
#ifndef REPRISE_OPS_SHAPE_H
#define REPRISE_OPS_SHAPE_H

#include "reprise/capture.h"

/* A count above RP_MAX_RANK is kept, without its axes, for the receiver to report. */
typedef struct rp_axes {
    int count; /* -1 stands for every axis */
    int items[RP_MAX_RANK];
} rp_axes;

RP_API rp_axes rp_axes_of(int count, const int *axes);

/* RP_AXES(0, -1); RP_AXES() is no axis. */
#ifdef __cplusplus
template <typename... Axes> inline rp_axes rp_axes_from(Axes... axes) {
    const int list[] = {0, static_cast<int>(axes)...};
    return rp_axes_of(static_cast<int>(sizeof...(axes)), list + 1);
}
#define RP_AXES(...) rp_axes_from(__VA_ARGS__)
#else
#define RP_AXES(...)                                                                               \
    rp_axes_of((int)(sizeof((const int[]){0, __VA_ARGS__}) / sizeof(int)) - 1,                     \
               (const int[]){0, __VA_ARGS__} + 1)
#endif
#define RP_ALL_AXES rp_axes_of(-1, NULL)

/* The extent of one axis, and the number of elements. */
RP_API rp_dim rp_size(rp_tensor *x, int axis);
RP_API rp_dim rp_numel(rp_tensor *x);

/* One extent may be -1, for whatever is left. */
RP_API rp_tensor *rp_reshape(rp_tensor *x, rp_shape shape);
/* Merges the axes from `first` to `last`, both included. */
RP_API rp_tensor *rp_flatten(rp_tensor *x, int first, int last);
/* Removes an axis, whose extent must be 1. */
RP_API rp_tensor *rp_squeeze(rp_tensor *x, int axis);
RP_API rp_tensor *rp_unsqueeze(rp_tensor *x, int axis);
/* Axis i of the result is axis order[i] of `x`. */
RP_API rp_tensor *rp_permute(rp_tensor *x, rp_axes order);
RP_API rp_tensor *rp_transpose(rp_tensor *x, int axis, int other_axis);
/* Broadcasts to `shape`, in which -1 keeps an extent. */
RP_API rp_tensor *rp_expand(rp_tensor *x, rp_shape shape);
RP_API rp_tensor *rp_flip(rp_tensor *x, rp_axes axes);
/* Tiles `x`, with a count for each axis; more counts add leading axes. */
RP_API rp_tensor *rp_repeat(rp_tensor *x, rp_shape counts);
/* Every window of `size` elements that fits, `step` apart; a new last axis runs over a window. */
RP_API rp_tensor *rp_unfold(rp_tensor *x, int axis, rp_dim size, int64_t step);

/* A start or index that is a negative number counts from the end. Nothing is clamped: a part that
 * does not lie inside the axis is an error, at capture or when the dims are bound. */
/* result[i] = x[range.start + i * step] for i below range.length. The step may be negative. */
RP_API rp_tensor *rp_slice(rp_tensor *x, int axis, rp_range range, int64_t step);
/* `x`, with that slice replaced by `values`, which broadcast to it. */
RP_API rp_tensor *rp_slice_assign(rp_tensor *x, int axis, rp_range range, int64_t step,
                                  rp_tensor *values);
RP_API rp_tensor *rp_narrow(rp_tensor *x, int axis, rp_dim start, rp_dim length);
/* The elements at one index of an axis, without that axis. */
RP_API rp_tensor *rp_select(rp_tensor *x, int axis, rp_dim index);

/* A negative number removes elements instead. */
RP_API rp_tensor *rp_pad(rp_tensor *x, int axis, rp_dim before, rp_dim after, double value);
RP_API rp_tensor *rp_concat(rp_tensor *const *parts, size_t count, int axis);
RP_API rp_tensor *rp_stack(rp_tensor *const *parts, size_t count, int axis);

/* Both fill out_parts[0] to out_parts[count - 1], and return the first. The `lengths` add up to
 * the extent; chunks are equal, so `count` divides it. */
RP_API rp_tensor *rp_split(rp_tensor *x, int axis, const rp_dim *lengths, size_t count,
                           rp_tensor **out_parts);
RP_API rp_tensor *rp_chunk(rp_tensor *x, int axis, size_t count, rp_tensor **out_parts);

/* Over the last two axes: zero where column - row is above, or below, `diagonal`. */
RP_API rp_tensor *rp_tril(rp_tensor *x, rp_dim diagonal);
RP_API rp_tensor *rp_triu(rp_tensor *x, rp_dim diagonal);

#endif

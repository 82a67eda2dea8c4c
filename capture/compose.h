/* Small compositions that several ops share. Axes here count from the front. */
#ifndef RP_CAPTURE_COMPOSE_H
#define RP_CAPTURE_COMPOSE_H

#include "capture/record.h"
#include "reprise/nn.h"

/* f32 for f16 and bf16; any other dtype stays. */
static inline rp_dtype rp_wide_dtype(rp_dtype dtype) {
    return rp_dtype_is_half(dtype) ? RP_F32 : dtype;
}
rp_tensor *rp_widen(rp_tensor *x);

/* In a stream, the public ops make slots of numbers and of the starts of slices. These do not. */
rp_tensor *rp_literal_like(rp_tensor *x, double value);
rp_tensor *rp_fixed_slice(rp_tensor *x, int axis, rp_range range, int64_t step);
rp_tensor *rp_fixed_slice_assign(rp_tensor *x, int axis, rp_range range, int64_t step,
                                 rp_tensor *values);
rp_tensor *rp_fixed_narrow(rp_tensor *x, int axis, rp_dim start, rp_dim length);
rp_tensor *rp_fixed_select(rp_tensor *x, int axis, rp_dim index);

/* Arithmetic with the constants of a formula, in the dtype of `x`. */
rp_tensor *rp_plus(rp_tensor *x, double value);
rp_tensor *rp_times(rp_tensor *x, double value);
rp_tensor *rp_one_minus(rp_tensor *x);
rp_tensor *rp_is_zero(rp_tensor *x);
rp_tensor *rp_is_negative(rp_tensor *x);
/* `x` where the condition holds and 0 elsewhere, and the converse. */
rp_tensor *rp_keep_where(rp_tensor *condition, rp_tensor *x);
rp_tensor *rp_zero_where(rp_tensor *condition, rp_tensor *x);

/* Makes `shape` the one that both broadcast to. False, and unchanged, if they do not. */
bool rp_broadcast_shapes(rp_shape *shape, const rp_shape *other);
/* rp_expand to a shape that `x` is known to broadcast to. May give `x` itself. */
rp_tensor *rp_stretch(rp_tensor *x, const rp_shape *shape);
/* Requires `x` to have this dtype and shape, without broadcasting; dims that differ must be bound
 * to equal values. `role` names `x` in the message. */
rp_tensor *rp_conform(const char *function, rp_tensor *x, const char *role, rp_dtype dtype,
                      rp_shape shape);
/* Requires integers, and converts them to i64. */
rp_tensor *rp_as_indices(const char *function, rp_tensor *indices);

/* A shape of `rank` ones, with the axes of `x` in the place of `axis`. */
rp_tensor *rp_along(rp_tensor *x, int axis, int rank);
/* Each element's position within the axes in `mask`, in row-major order; extent 1 on other axes. */
rp_tensor *rp_positions(rp_capture *capture, rp_dtype dtype, rp_shape shape, unsigned mask);

/* The reduce primitive: the dtype stays, and so do the axes. */
rp_tensor *rp_reduce_kept(rp_tensor *x, rp_op combiner, unsigned mask);
rp_tensor *rp_mean_kept(rp_tensor *x, unsigned mask);
rp_tensor *rp_drop_axes(rp_tensor *x, unsigned mask);
/* Whether each element is the maximum or minimum that `best` holds. */
rp_tensor *rp_is_winner(rp_tensor *x, rp_tensor *best);
/* The position of the first such element, in a `dtype` that can hold their count. */
rp_tensor *rp_first_winner(rp_tensor *x, rp_tensor *best, unsigned mask, rp_dtype dtype);

/* The steps that softmax, log-softmax and cross-entropy have in common. */
typedef struct rp_exponentials {
    rp_tensor *maximum; /* no gradient flows through it, as it cancels out */
    rp_tensor *shifted; /* x - maximum */
    rp_tensor *values;  /* exp(shifted) */
    rp_tensor *sum;
} rp_exponentials;
rp_exponentials rp_exponentials_of(rp_tensor *x, int axis);

#endif

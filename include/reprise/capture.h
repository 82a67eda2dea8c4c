/* Explicit capture: declare what varies, call ops on it, and get a graph. Nothing is computed.
 *
 * No function here returns NULL or reports an error. A mistake gives a failed tensor, every op on a
 * failed tensor gives another, and rp_capture_end reports the first mistake. Tensors belong to
 * their capture and end with it. One thread at a time uses a capture. */
#ifndef REPRISE_CAPTURE_H
#define REPRISE_CAPTURE_H

#include "reprise/device.h"

typedef struct rp_capture rp_capture;

RP_API rp_capture *rp_capture_begin(void);

/* Frees the capture, whatever the outcome. Ops that no output or update needs are dropped. */
RP_API RP_MUST_USE rp_status rp_capture_end(rp_capture *capture, rp_graph **out_graph);

/* An extent that may differ from replay to replay. */
RP_API rp_dim rp_capture_dim(rp_capture *capture, const char *name);

/* Part of an axis. The start may depend on the start of a captured range; no shape may. */
typedef struct rp_range {
    rp_dim start;
    rp_dim length;
} rp_range;

#ifdef __cplusplus
#define RP_RANGE(start, length) (rp_range{(start), (length)})
#else
#define RP_RANGE(start, length) ((rp_range){(start), (length)})
#endif

/* A range whose start is bound by name. A new start never compiles anything. */
RP_API rp_range rp_capture_range(rp_capture *capture, const char *name, rp_dim length);

RP_API rp_tensor *rp_capture_input(rp_capture *capture, const char *name, rp_dtype dtype,
                                   rp_shape shape);

/* One number, such as a learning rate. A new value never compiles anything. */
RP_API rp_tensor *rp_capture_scalar(rp_capture *capture, const char *name, rp_dtype dtype);

/* A tensor that stays on the device between replays. Without an update, it is only read. */
RP_API rp_tensor *rp_capture_state(rp_capture *capture, const char *name, rp_dtype dtype,
                                   rp_shape shape);
/* State that need not be bound, and then starts with every element at `initial`. */
RP_API rp_tensor *rp_capture_state_filled(rp_capture *capture, const char *name, rp_dtype dtype,
                                          rp_shape shape, double initial);

/* `value` replaces `state` when a replay succeeds. Within the capture, `state` stays the old. */
RP_API void rp_capture_update(rp_capture *capture, rp_tensor *state, rp_tensor *value);

RP_API void rp_capture_output(rp_capture *capture, const char *name, rp_tensor *value);

/* Ops between these two carry the path of the open scopes, such as "block2/up", in their labels. */
RP_API void rp_capture_enter(rp_capture *capture, const char *scope);
RP_API void rp_capture_leave(rp_capture *capture);

/* Arithmetic on extents. Division rounds down. */
RP_API rp_dim rp_dim_add(rp_capture *capture, rp_dim a, rp_dim b);
RP_API rp_dim rp_dim_sub(rp_capture *capture, rp_dim a, rp_dim b);
RP_API rp_dim rp_dim_mul(rp_capture *capture, rp_dim a, rp_dim b);
RP_API rp_dim rp_dim_div(rp_capture *capture, rp_dim a, rp_dim b);
RP_API rp_dim rp_dim_min(rp_capture *capture, rp_dim a, rp_dim b);
RP_API rp_dim rp_dim_max(rp_capture *capture, rp_dim a, rp_dim b);

/* The gradient of `loss`, a float of one element, with respect to `x`: zeros if it does not depend
 * on `x`. Gradients of one loss share their backward pass. */
RP_API rp_tensor *rp_grad(rp_tensor *loss, rp_tensor *x);
/* Fills `out_gradients` with the gradient for each of `xs`, and returns `loss`. */
RP_API rp_tensor *rp_grads(rp_tensor *loss, rp_tensor *const *xs, size_t count,
                           rp_tensor **out_gradients);

/* Labels the ops, or the mistake, that the capture of `result` has recorded since the last such
 * call, and returns `result`. With reprise.h each op is also a macro that does this with the
 * caller's file and line (see locations.h). The two strings are known again by their addresses, so
 * they must be constants. */
RP_API rp_tensor *rp_located(rp_tensor *result, const char *function, const char *file, int line);

#endif

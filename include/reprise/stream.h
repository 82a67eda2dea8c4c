/* Op streams: calling ops on a device's tensors in an ordinary loop. See docs/streams.md.
 *
 *     rp_capture *step = rp_scope_begin(device);
 *     rp_tensor *loss = rp_keep(rp_mse_loss(rp_matmul(x, w), y));
 *     rp_sgd(loss, &w, 1, rp_constant(step, RP_F32, rate), NULL);
 *     RP_TRY(rp_scope_end(step));
 *
 * Ops queue in the scope, and its end submits them as one graph. A loop sends that graph once, and
 * after that only what has changed: tensors, numbers, the starts of slices, and extents. */
#ifndef REPRISE_STREAM_H
#define REPRISE_STREAM_H

#include "reprise/capture.h"

/* How many graphs of its streams a device keeps; the least recently used goes. */
#define RP_MAX_STREAM_GRAPHS 64

/* From here on, the calling thread's ops on the device's tensors queue in the scope. It is the
 * `capture` of the ops that take one. What they give are temporaries: they belong to the scope, may
 * be used by this thread alone, and end with it. Scopes nest. Never NULL. */
RP_API rp_capture *rp_scope_begin(rp_device *device);

/* Submits what is queued, without waiting. Reports the scope's first mistake, in which case nothing
 * that was still queued runs. */
RP_API RP_MUST_USE rp_status rp_scope_end(rp_capture *scope);

/* A new tensor on the device with the value of `x`, which the caller releases. Other threads may
 * use it once it has been submitted. Gradients pass through it only while this scope lasts. */
RP_API rp_tensor *rp_keep(rp_tensor *x);

/* Gives `target`, a tensor on the device, a value of its own type; no gradient passes. Ops that
 * were queued before see the old value. Returns `value` as a temporary. */
RP_API rp_tensor *rp_assign(rp_tensor *target, rp_tensor *value);

/* The graph that the device's streams submitted last, for inspection. The caller releases it. */
RP_API RP_MUST_USE rp_status rp_stream_last_graph(rp_device *device, rp_graph **out_graph);

#endif

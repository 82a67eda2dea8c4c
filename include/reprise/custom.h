/* Custom ops: an application's own code as a step of a graph. See docs/extending.md.
 *
 * A graph holds only the op's id. The handler is looked up at each replay, in the process that has
 * the device: for a remote one, the server. Each custom op of a graph runs once in every replay, in
 * the order of recording, whether or not its results are used. */
#ifndef REPRISE_CUSTOM_H
#define REPRISE_CUSTOM_H

#include "reprise/capture.h"

/* What a handler is given. All of it lasts only for the call. */
typedef struct rp_custom_call {
    const char *id;
    const char *device; /* as its own process names it: "cpu", "cuda:N" or "reference" */
    void *context;

    /* Dense and row-major. Inputs must not be changed; a scalar is one of rank 0. Outputs start as
     * zeros, and overlap nothing. */
    const rp_array *inputs;
    size_t input_count;
    const rp_array *outputs;
    size_t output_count;

    /* For a `cuda_handler`, the CUstream on which to queue its work. The arrays then lie in device
     * memory, and hold what is said above once the stream gets there. Otherwise NULL. */
    void *stream;
} rp_custom_call;

/* A graph may come from anywhere, so a handler checks the counts, dtypes and shapes that it relies
 * on. Its error fails the replay as a bad index does. It may be running for several sessions at
 * once, and cannot use a device: every such call fails. */
typedef rp_status (*rp_custom_handler)(const rp_custom_call *call);

/* The op as it was recorded, and the gradient that has reached one of its results. */
typedef struct rp_custom_backward {
    rp_capture *capture;
    void *context;
    rp_tensor *const *inputs;
    size_t input_count;
    rp_tensor *const *results;
    size_t result_count;
    size_t index; /* of that result */
    rp_tensor *gradient;
} rp_custom_backward;

/* Records what that result adds to the gradient of each input. One left NULL is zero. rp_grad calls
 * it once for each result that the loss depends on, and adds up the terms. */
typedef void (*rp_custom_derivative)(const rp_custom_backward *call, rp_tensor **out_gradients);

/* The process that runs a graph needs the handler, and the one that records it the gradient. Any
 * may be NULL. `size` is sizeof(rp_custom_definition), so that later releases can append fields. */
typedef struct rp_custom_definition {
    size_t size;
    rp_custom_handler handler;
    rp_custom_derivative gradient;
    void *context;

    /* Takes the handler's place on a CUDA device, whose primary context is current during the call.
     * Without it, `handler` gets copies in host memory there, and the device waits for it. */
    rp_custom_handler cuda_handler;
} rp_custom_definition;

/* Both act on the whole process, from any thread. An id is 1 to 64 bytes of printable UTF-8, and
 * registering fails if it is taken. Unregistering waits for the calls that are under way, so the
 * context can then be freed; for that reason a handler or a gradient cannot call it. */
RP_API RP_MUST_USE rp_status rp_custom_register(const char *id,
                                                const rp_custom_definition *definition);
RP_API RP_MUST_USE rp_status rp_custom_unregister(const char *id);

typedef struct rp_custom_result {
    rp_dtype dtype;
    rp_shape shape; /* may use dims */
} rp_custom_result;

/* Records a custom op, whose id need not be registered yet. Either count may be 0. Returns the
 * first result, or an empty tensor if there is none; `out_results`, unless NULL, gets them all. */
RP_API rp_tensor *rp_custom(rp_capture *capture, const char *id, rp_tensor *const *inputs,
                            size_t input_count, const rp_custom_result *types, size_t result_count,
                            rp_tensor **out_results);

/* Loads the shared library at `path`, for good, and calls its rp_plugin_initialize. */
RP_API RP_MUST_USE rp_status rp_plugin_load(const char *path);

/* What a plugin defines, to register its ops. */
RP_API rp_status rp_plugin_initialize(void);

#endif

/* The process's custom ops, by id. */
#ifndef RP_ENGINE_CUSTOM_H
#define RP_ENGINE_CUSTOM_H

#include "graph/bindings.h"
#include "reprise/custom.h"

/* Keeps the id's definition registered until it is given back, on the same thread. NULL if there is
 * none. */
const rp_custom_definition *rp_custom_borrow(const char *id);
void rp_custom_give_back(const rp_custom_definition *definition);

/* Sets the dtype and shape of an array for each operand of a custom op: those of its inputs, then
 * those of its results. */
void rp_custom_describe(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node,
                        rp_array *out_arrays);

bool rp_custom_has_cuda_handler(const rp_node *node);

/* Calls the node's handler on such arrays, whose results the caller has filled with zeros. With a
 * `stream`, that is its CUDA handler. */
RP_MUST_USE rp_status rp_custom_run(const rp_node *node, const char *device, void *stream,
                                    const rp_array *arrays);

/* Around a call of the application's handler, whose outcome the second passes on. */
void rp_handler_enter(void);
RP_MUST_USE rp_status rp_handler_leave(rp_status status);

/* Fails on a thread that is inside a handler. Its device is held by the replay that called it, and
 * any other might be waiting for that one, so whatever could wait for a device asks this first. */
RP_MUST_USE rp_status rp_refuse_handlers(void);

#endif

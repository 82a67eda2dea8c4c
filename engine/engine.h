/* A local device: one back end with its memory and programs, shared by any number of sessions. */
#ifndef RP_ENGINE_ENGINE_H
#define RP_ENGINE_ENGINE_H

#include "reprise/device.h"

typedef struct rp_engine rp_engine;

/* Whether a local device has the name, or would have on a machine with other hardware. */
bool rp_engine_owns_name(const char *name);

/* The local devices, each with the live bytes of all the engines that this process has open for it.
 * The caller frees the list. */
RP_MUST_USE rp_status rp_engine_list(rp_device_info **out_devices, size_t *out_count);

/* `options` may be NULL, or come from an older caller. */
RP_MUST_USE rp_status rp_engine_open(const char *name, const rp_device_options *options,
                                     rp_engine **out_engine);
/* The engine lasts until its last session is closed too. */
void rp_engine_release(rp_engine *engine);

uint64_t rp_engine_live_bytes(const rp_engine *engine);

/* Starts a session. Its calls do their work on the calling thread before they return, and accept
 * any values at all in their arguments. */
RP_MUST_USE rp_status rp_engine_connect(rp_engine *engine, rp_client **out_client);

/* From any thread: makes the session skip the runs that it has not started, now and from now on. */
void rp_engine_abandon(rp_client *session);

/* The most bytes that a read of these ids can give. */
uint64_t rp_engine_measure_read(rp_client *session, const rp_tensor_id *ids, size_t count);

/* For a request that came damaged, and so cannot be put as a call. They consume `cause` and make it
 * a failure, with the claims of a failed upload, write or registration. `execution` is what came
 * with the graph, or NULL. */
void rp_engine_refuse_upload(rp_client *session, rp_tensor_id id, rp_status cause);
void rp_engine_refuse_write(rp_client *session, rp_tensor_id id, const rp_region *region,
                            rp_status cause);
void rp_engine_refuse_graph(rp_client *session, const rp_execution *execution, rp_status cause);

#endif

/* Communicators, and direct calls on them. See docs/distributed.md; the graph ops are in
 * collective.h. All ranks make the same collective calls in the same order, so on each rank one
 * thread at a time should. */
#ifndef REPRISE_COMMUNICATOR_H
#define REPRISE_COMMUNICATOR_H

#include "reprise/buffer.h"
#include "reprise/collective.h"
#include "reprise/replay.h"

/* One rank's end of it, which belongs to one device and keeps that alive. */
typedef struct rp_communicator rp_communicator;

/* A field left zero takes its default. `size` is sizeof(rp_communicator_options). */
typedef struct rp_communicator_options {
    size_t size;
    rp_rank_transport transport;
    int timeout_ms; /* how long a rank waits for the others; five minutes */
} rp_communicator_options;

/* This process's rank among those that mpirun has started, and their number; 0 and 1 without
 * mpirun. The first call starts MPI, so every process must make it. */
RP_API RP_MUST_USE rp_status rp_world_rank(int *out_rank, int *out_size);

/* A communicator of those processes, each with the device that it gives. `options` may be NULL. */
RP_API RP_MUST_USE rp_status rp_communicator_join_world(rp_device *device,
                                                        const rp_communicator_options *options,
                                                        rp_communicator **out_communicator);

/* Opens a session of its own on each named device, and gives the `count` ends of one communicator
 * between them. The names are those of local devices, such as "cpu" twice, or of servers. Local CPU
 * ranks share out the cores, unless `device_options` sets their threads. Both options may be NULL.
 */
RP_API RP_MUST_USE rp_status rp_group_open(const char *const *names, size_t count,
                                           const rp_device_options *device_options,
                                           const rp_communicator_options *options,
                                           rp_communicator **out_ranks);
/* The same for devices that are open, each of which is a different session. */
RP_API RP_MUST_USE rp_status rp_group_join(rp_device *const *devices, size_t count,
                                           const rp_communicator_options *options,
                                           rp_communicator **out_ranks);

/* Calls `body` for each rank, on a thread each, and waits for all. A rank whose body fails leaves
 * the communicator, so that no other waits for it. Gives the earliest error. */
RP_API RP_MUST_USE rp_status rp_group_run(rp_communicator *const *ranks, size_t count,
                                          rp_status (*body)(rp_communicator *rank, void *context),
                                          void *context);
/* rp_replay_run for one replay of each rank, from one thread. If the bindings of any are wrong,
 * none runs. */
RP_API RP_MUST_USE rp_status rp_group_replay(rp_replay *const *replays, size_t count);

/* Ranks of one colour, from 0 up, get a communicator of their own, ordered by key and then by their
 * old rank. RP_NO_COLOUR gives NULL. Every rank of `parent` makes the call. */
RP_API RP_MUST_USE rp_status rp_communicator_split(rp_communicator *parent, int colour, int key,
                                                   rp_communicator **out_communicator);

/* The rank leaves once its replays and requests have let go too, and does not wait for the others.
 * Whatever they then need of it fails. */
RP_API void rp_communicator_release(rp_communicator *communicator);

RP_API int rp_communicator_rank(const rp_communicator *communicator);
RP_API int rp_communicator_size(const rp_communicator *communicator);
/* Lasts as long as the communicator does. */
RP_API rp_device *rp_communicator_device(const rp_communicator *communicator);

/* Binds a slot of rp_capture_communicator, with its size and rank, and keeps the communicator
 * alive. It must be of the replay's device. */
RP_API RP_MUST_USE rp_status rp_replay_bind_communicator(rp_replay *replay, const char *name,
                                                         rp_communicator *communicator);

/* Elements in host memory, or in a buffer of the communicator's device. All zero is none. */
typedef struct rp_payload {
    rp_dtype dtype;
    uint64_t count;
    void *host;
    rp_buffer *buffer;
} rp_payload;

RP_API rp_payload rp_on_host(rp_dtype dtype, uint64_t count, const void *elements);
/* All of the buffer, whose size must be a multiple of the element's. */
RP_API rp_payload rp_on_device(rp_dtype dtype, rp_buffer *buffer);

/* A call that is under way. One thread at a time uses it. */
typedef struct rp_request rp_request;

/* The next three wait if `out_request` is NULL. Otherwise they give a request, and until that has
 * been waited for, the payloads must last and must not be written. Results are written last, so
 * they may lie where the operands do, and after an error they are as they were. */

/* What a rank neither gives nor gets (ranks.h) may be left all zero. A size that does not fit is an
 * error on every rank. */
RP_API RP_MUST_USE rp_status rp_exchange(rp_communicator *communicator, rp_collective collective,
                                         rp_payload sent, rp_payload received,
                                         rp_request **out_request);

/* An all-reduce of each payload in its place. They have one dtype, and travel in one bucket. */
RP_API RP_MUST_USE rp_status rp_exchange_many(rp_communicator *communicator, rp_reduction reduction,
                                              const rp_payload *payloads, size_t count,
                                              rp_request **out_request);

/* rp_all_reduce_compressed of `values` in their place. `residual` has their dtype and count, and
 * starts as zeros. The compressor's context must last until the request ends. */
RP_API RP_MUST_USE rp_status rp_exchange_compressed(rp_communicator *communicator,
                                                    rp_reduction reduction,
                                                    const rp_compressor *compressor,
                                                    rp_payload values, rp_payload residual,
                                                    rp_request **out_request);

/* Whether the outcome, good or bad, is there. */
RP_API bool rp_request_poll(rp_request *request);
/* Writes the results, and frees the request. Every request must be waited for, in any order. */
RP_API RP_MUST_USE rp_status rp_request_wait(rp_request *request);

/* A call from another rank, or from this one. All of it lasts only for the call. */
typedef struct rp_rank_call {
    uint32_t number;
    int caller;
    int rank; /* that is called */
    const void *data;
    size_t size;
    void *context;
} rp_rank_call;

/* Gives bytes from malloc, or leaves the reply empty. It runs on a thread of the called rank's own,
 * whatever else that is doing, and cannot use a device. */
typedef rp_status (*rp_rank_handler)(const rp_rank_call *call, void **out_reply,
                                     size_t *out_reply_size);

/* Both act on the whole process, which for a remote rank is the server. Registering fails if the
 * number is taken. Unregistering waits for the calls that are under way. */
RP_API RP_MUST_USE rp_status rp_rank_handler_register(uint32_t number, rp_rank_handler handler,
                                                      void *context);
RP_API RP_MUST_USE rp_status rp_rank_handler_unregister(uint32_t number);

/* Waits for the handler's reply, a u8 array that the caller releases, or for its error. */
RP_API RP_MUST_USE rp_status rp_communicator_call(rp_communicator *communicator, int rank,
                                                  uint32_t number, const void *data, size_t size,
                                                  rp_array *out_reply);

#endif

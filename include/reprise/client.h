/* The client interface: the one table of functions through which all work reaches a device. The
 * local engine and the remote client both implement it. Most programs use device.h instead.
 *
 * A client is one session, with its own tensor ids, replay ids and random state. Any thread may
 * call it; calls take effect in the order in which they are made.
 *
 * The caller picks all ids, so only queries wait for an answer. The others fail
 * only when the request could not be handed over. Whatever else goes wrong with them is a failure:
 * it claims the tensors that the request would have written, work that needs a claimed tensor is
 * skipped and passes the claim on, and the error comes back from a read of any such tensor, or
 * else from the next sync. */
#ifndef REPRISE_CLIENT_H
#define REPRISE_CLIENT_H

#include "reprise/ranks.h"
#include "reprise/timings.h"

typedef uint64_t rp_tensor_id;       /* never 0 */
typedef uint64_t rp_replay_id;       /* never 0 */
typedef uint64_t rp_weak_id;         /* never 0 */
typedef uint64_t rp_communicator_id; /* never 0 */
typedef uint64_t rp_exchange_id;     /* never 0 */

typedef struct rp_region_axis {
    uint64_t count;
    uint64_t stride; /* in bytes */
} rp_region_axis;

/* Some bytes of a tensor or buffer: a piece of `size` bytes at `offset`, repeated along each axis.
 * The outermost axis comes first, and a stride is at least what the axes inside it cover. On the
 * host the pieces lie one after the other. */
typedef struct rp_region {
    uint64_t offset;
    uint64_t size;
    int rank;
    rp_region_axis axes[RP_MAX_RANK];
} rp_region;

/* Memory that the host lends to a device. */
typedef struct rp_host_memory {
    rp_array array;
    bool writable;
    void (*give_back)(void *context); /* called once the last handle is gone; may be NULL */
    void *context;
} rp_host_memory;

/* A read that has started. Each client decides what this points to. */
typedef struct rp_pending_read rp_pending_read;

#define RP_MAX_READ_TENSORS (1 << 20)

/* One bit each. The numbers travel on the wire. */
typedef enum rp_dtype_support {
    RP_SUPPORTS_STORAGE = 1,     /* tensors can be written, held and read */
    RP_SUPPORTS_ARITHMETIC = 2,  /* ops run, perhaps by way of a wider type */
    RP_SUPPORTS_ACCELERATED = 4, /* matrix products use the hardware's multiply-add for the dtype */
} rp_dtype_support;

/* Fills one slot. `value` is a tensor id for an input, state or output; the element's bytes,
 * zero-extended, for a scalar; a two's complement integer for a dim or a range's start; and the id
 * of a communicator. */
typedef struct rp_binding {
    rp_slot_kind kind;
    uint32_t index;
    uint64_t value;
} rp_binding;

/* A replay remembers its graph and its bindings, so a request carries only what changed. Tensors
 * are looked up by id each time. Each run gives new content to the ids bound to updated state and
 * to outputs (which need not exist before); aliases of them keep the old content.
 *
 * The outputs that depend on a claimed tensor or on a bad index or divisor are claimed, and the
 * others are computed. State changes only if no update depends on a claim and nothing else went
 * wrong; otherwise all of it stays as it was. Any of this ends the repeats. */
typedef struct rp_execution {
    rp_replay_id replay;
    /* A graph that describe_graph would find starts the replay afresh; NULL continues it. */
    const rp_graph_id *graph;
    const rp_binding *bindings;
    size_t binding_count;
    uint64_t repeat; /* how many runs; 0 only binds */
    /* Read when a replay starts: its last so many states are results that take over the memory of
     * an operand. They fare as outputs do, and do not count as state above. */
    uint32_t donated_states;
} rp_execution;

/* One rank's part in a direct collective. What it neither gives nor gets is ignored. */
typedef struct rp_exchange_request {
    rp_exchange_id id;
    rp_communicator_id communicator;
    rp_collective collective;
    rp_dtype dtype;
    rp_tensor_id sent; /* its bytes are the elements, and must not be written until the finish */
    uint64_t received_count;
    uint32_t fingerprint; /* of whatever else the ranks must agree on */
    const char *refusal;  /* if set, the exchange fails with this text, on every rank */
} rp_exchange_request;

/* Every run that starts advances the counter by its graph's number of draws. */
typedef struct rp_random_state {
    uint64_t seed;
    uint64_t counter;
} rp_random_state;

/* The numbers travel on the wire. */
typedef enum rp_counter {
    RP_COUNTER_LIVE_BYTES = 0,        /* tensors and arenas of all sessions on the device */
    RP_COUNTER_KERNELS_COMPILED = 1,  /* for this session; a cache hit does not count */
    RP_COUNTER_PLANS_BUILT = 2,       /* likewise */
    RP_COUNTER_RUNS = 3,              /* runs that this session started */
    RP_COUNTER_BYTES_SENT = 4,        /* by a remote client, framing included; reading this one */
    RP_COUNTER_MESSAGES_SENT = 5,     /* or this one sends nothing; both are 0 for a local client */
    RP_COUNTER_GRAPHS_REGISTERED = 6, /* registrations that this session has ever made */
    RP_COUNTER_GRAPHS_HELD = 7,       /* graphs that it has registered, or in replays, now */

    /* Of the device's pool, which all its sessions share. */
    RP_COUNTER_POOLED_BYTES = 8, /* released, and kept for reuse */
    RP_COUNTER_PEAK_BYTES = 9,   /* the most that have been live at once */
    RP_COUNTER_LIMIT_BYTES = 10, /* the most that may be live and pooled together */
    RP_COUNTER_ALLOCATIONS = 11, /* blocks that came from the system */
    RP_COUNTER_REUSES = 12,      /* blocks that came from the pool */
} rp_counter;

typedef struct rp_client {
    const struct rp_client_api *api;
} rp_client;

typedef struct rp_client_api {
    size_t size; /* of this table; later releases only append to it */

    /* Ends the session and frees all that it holds. */
    void (*close)(rp_client *client);

    /* Tensors. Writing to an id that exists gives it new content, of any type. */
    rp_status (*upload)(rp_client *client, rp_tensor_id id, const rp_array *array);
    /* Every element gets the low bytes of `element`. */
    rp_status (*fill)(rp_client *client, rp_tensor_id id, rp_dtype dtype, const rp_shape *shape,
                      uint64_t element);
    /* `id` gets the present content of `source`, or its claim, without a copy. */
    rp_status (*alias)(rp_client *client, rp_tensor_id id, rp_tensor_id source);
    rp_status (*release)(rp_client *client, rp_tensor_id id);

    /* Graphs. Registrations of one id are counted, and the latest gives the names and labels. A
     * replay keeps the graph that it started with. */
    rp_status (*register_graph)(rp_client *client, rp_graph *graph);
    rp_status (*release_graph)(rp_client *client, rp_graph_id id);

    /* Replays. register_and_execute is both calls in one message, and starts the replay afresh. */
    rp_status (*execute)(rp_client *client, const rp_execution *execution);
    rp_status (*register_and_execute)(rp_client *client, rp_graph *graph,
                                      const rp_execution *execution);
    rp_status (*release_replay)(rp_client *client, rp_replay_id replay);

    rp_status (*seed)(rp_client *client, rp_random_state state);
    /* Hands over everything that is held back, without waiting for it to run. */
    rp_status (*flush)(rp_client *client);

    /* Queries. */
    /* Waits for all work; reports the failures that no read has reported, each once. */
    rp_status (*sync)(rp_client *client);
    /* The caller releases `out_array`. */
    rp_status (*read)(rp_client *client, rp_tensor_id id, rp_array *out_array);
    /* A graph that this session registered, or else one in the device's cache. */
    rp_status (*describe_graph)(rp_client *client, rp_graph_id id, rp_graph **out_graph);
    rp_status (*random_state)(rp_client *client, rp_random_state *out_state);
    rp_status (*counter)(rp_client *client, rp_counter counter, uint64_t *out_value);
    /* Gives a sum of rp_dtype_support. */
    rp_status (*dtype_support)(rp_client *client, rp_dtype dtype, unsigned *out_support);

    /* Bytes. Every tensor id is a handle on a range of them (docs/memory.md). */
    /* `id` becomes a u8[size] that nothing has written. */
    rp_status (*allocate)(rp_client *client, rp_tensor_id id, uint64_t size);
    /* `id` becomes a tensor over bytes of `source`, which must be aligned for its elements. */
    rp_status (*view)(rp_client *client, rp_tensor_id id, rp_tensor_id source, uint64_t offset,
                      rp_dtype dtype, const rp_shape *shape);
    /* These two change bytes in place, for every handle on them. A copy takes all the bytes of
     * `source`, and `id` must have as many; the two may overlap. */
    rp_status (*write_region)(rp_client *client, rp_tensor_id id, const rp_region *region,
                              const void *data);
    rp_status (*copy)(rp_client *client, rp_tensor_id id, rp_tensor_id source);
    /* `weak` refers to the bytes of `source` without keeping them alive. */
    rp_status (*weaken)(rp_client *client, rp_weak_id weak, rp_tensor_id source);
    rp_status (*release_weak)(rp_client *client, rp_weak_id weak);
    /* Gives the device's pooled memory back to the system. */
    rp_status (*trim)(rp_client *client);

    /* Queries about bytes. */
    /* If the bytes are alive, `id` becomes a handle on them. */
    rp_status (*upgrade)(rp_client *client, rp_tensor_id id, rp_weak_id weak, bool *out_alive);
    /* Whether `id` is the only handle on its allocation, and that may be written. */
    rp_status (*is_exclusive)(rp_client *client, rp_tensor_id id, bool *out_exclusive);
    rp_status (*read_region)(rp_client *client, rp_tensor_id id, const rp_region *region,
                             void *out_data);

    /* A read of several tensors as they are now, in one round trip and without waiting. Every read
     * that starts must be finished, before the client is closed. */
    rp_status (*start_read)(rp_client *client, const rp_tensor_id *ids, size_t count,
                            rp_pending_read **out_read);
    /* Whether the outcome, good or bad, is there. */
    bool (*poll_read)(rp_client *client, rp_pending_read *read);
    /* Waits, and frees `read`. Gives every array, for the caller to release, or an error and none.
     * `out_arrays` may be NULL, to drop them. */
    rp_status (*finish_read)(rp_client *client, rp_pending_read *read, rp_array *out_arrays);

    /* Queries that share host memory. A device that cannot gives RP_UNSUPPORTED. */
    /* `id` becomes a tensor over the memory. After an error the memory is still the caller's. */
    rp_status (*borrow)(rp_client *client, rp_tensor_id id, const rp_host_memory *memory);
    /* The tensor where it lies, until the id is released or gets new content. */
    rp_status (*expose)(rp_client *client, rp_tensor_id id, rp_array *out_array);

    /* Profiling (docs/profiling.md). A window measures the session's requests between its start and
     * its end. Windows may nest or overlap. A client has all three entries, or none. */
    rp_status (*profile_start)(rp_client *client, rp_window_id window, rp_window_detail detail);
    /* A query. The caller frees `out_timings` with rp_free. */
    rp_status (*profile_end)(rp_client *client, rp_window_id window, rp_timings **out_timings);
    rp_status (*profile_abandon)(rp_client *client, rp_window_id window);

    /* Ranks (docs/distributed.md). All are queries, but for leave and start_exchange. */
    /* Settles RP_TRANSPORT_ANY. */
    rp_status (*invite)(rp_client *client, rp_rank_transport transport,
                        rp_invitation *out_invitation);
    /* Does not wait for the other ranks; the first exchange does. */
    rp_status (*join)(rp_client *client, rp_communicator_id id, const rp_invitation *invitation,
                      rp_seat seat);
    /* With RP_NO_COLOUR, `id` stays free and the seat is all zero. */
    rp_status (*split)(rp_client *client, rp_communicator_id id, rp_communicator_id parent,
                       int colour, int key, rp_seat *out_seat);
    rp_status (*leave)(rp_client *client, rp_communicator_id id);
    /* Every exchange that starts must be finished, which waits for it. `result`, unless it is 0,
     * then becomes a vector of what this rank gets. */
    rp_status (*start_exchange)(rp_client *client, const rp_exchange_request *request);
    rp_status (*poll_exchange)(rp_client *client, rp_exchange_id id, bool *out_done);
    rp_status (*finish_exchange)(rp_client *client, rp_exchange_id id, rp_tensor_id result);
    /* The caller releases `out_reply`. */
    rp_status (*call_rank)(rp_client *client, rp_communicator_id id, int peer, uint32_t number,
                           const void *data, size_t size, rp_array *out_reply);
} rp_client_api;

#endif

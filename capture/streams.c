#include "capture/streams.h"

#include "capture/scope.h"
#include "graph/graph.h"
#include "reprise/stream.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_QUEUE_LENGTH = 1 << 16,
    LEAST_QUEUE_LENGTH = 16,
    REMEMBERED_SHAPES = 8,
    REMEMBERED_SITES = 4,
};

/* A graph that streams have given, with its replay on the device. */
typedef struct rp_routine {
    TAILQ_ENTRY(rp_routine) link;
    rp_graph *graph;
    bool donates;
    rp_replay_id replay;
    bool started;

    /* The latest segments that were instances of it. */
    struct {
        rp_segment_key key;
        uint64_t *dims;
    } shapes[REMEMBERED_SHAPES];
    size_t shape_count; /* ever */

    uint64_t *sent;        /* the value of each slot, kind after kind */
    rp_binding bindings[]; /* room for a request */
} rp_routine;

rp_status rp_streams_create(int queue_length, rp_streams **out_streams) {
    if (queue_length != 0 && queue_length < LEAST_QUEUE_LENGTH) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the option queue_length is %d, and must be at least %d", queue_length,
                       LEAST_QUEUE_LENGTH);
    }
    rp_streams *streams = calloc(1, sizeof *streams);
    if (!streams) {
        return rp_out_of_memory();
    }
    streams->queue_length = queue_length ? (uint32_t)queue_length : DEFAULT_QUEUE_LENGTH;
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&streams->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    TAILQ_INIT(&streams->routines);
    *out_streams = streams;
    return RP_OK;
}

static void free_routine(rp_routine *routine) {
    for (size_t i = 0; i < REMEMBERED_SHAPES; i++) {
        free(routine->shapes[i].dims);
    }
    rp_graph_release(routine->graph);
    free(routine);
}

void rp_streams_release(rp_streams *streams) {
    if (!streams) {
        return;
    }
    for (rp_routine *next = TAILQ_FIRST(&streams->routines); next;) {
        rp_routine *routine = next;
        next = TAILQ_NEXT(routine, link);
        free_routine(routine);
    }
    while (streams->idle_scopes) {
        rp_scope *scope = streams->idle_scopes;
        streams->idle_scopes = scope->next;
        rp_scope_free(scope);
    }
    pthread_mutex_destroy(&streams->lock);
    free(streams);
}

rp_scope *rp_streams_take_scope(rp_device *device, const void *site) {
    rp_streams_lock(device);
    rp_scope **link = &device->streams->idle_scopes;
    for (int seen = 1; *link && (*link)->site != site && (seen < REMEMBERED_SITES || (*link)->next);
         seen++) {
        link = &(*link)->next;
    }
    rp_scope *scope = *link;
    *link = scope ? scope->next : NULL;
    rp_streams_unlock(device);
    return scope ? scope : calloc(1, sizeof *scope);
}

void rp_streams_put_scope(rp_device *device, rp_scope *scope) {
    if (scope) {
        rp_streams_lock(device);
        scope->next = device->streams->idle_scopes;
        device->streams->idle_scopes = scope;
        rp_streams_unlock(device);
    }
}

rp_status rp_streams_begin_cut(rp_device *device) {
    rp_streams_lock(device);
    if (device->streams->is_cutting) {
        rp_streams_unlock(device);
        return rp_fail(RP_INVALID_ARGUMENT, "a custom op cannot call the device that runs it");
    }
    device->streams->is_cutting = true;
    return RP_OK;
}

void rp_streams_end_cut(rp_device *device) {
    device->streams->is_cutting = false;
    rp_streams_unlock(device);
}

/* A device that cannot be reached forgets both when the session ends. */
static void forget(rp_device *device, rp_routine *routine) {
    rp_client *client = device->client;
    if (routine->started) {
        rp_status_free(client->api->release_replay(client, routine->replay));
        rp_status_free(client->api->release_graph(client, routine->graph->id));
    }
    TAILQ_REMOVE(&device->streams->routines, routine, link);
    device->streams->routine_count--;
    free_routine(routine);
}

void rp_streams_forget_graphs(rp_device *device) {
    rp_streams_lock(device);
    while (device->streams->routine_count > 0 && !device->streams->is_cutting) {
        forget(device, TAILQ_FIRST(&device->streams->routines));
    }
    rp_streams_unlock(device);
}

rp_status rp_stream_last_graph(rp_device *device, rp_graph **out_graph) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_graph);
    rp_streams_lock(device);
    const rp_routine *latest = TAILQ_FIRST(&device->streams->routines);
    *out_graph = latest ? rp_graph_retain(latest->graph) : NULL;
    rp_streams_unlock(device);
    return latest ? RP_OK : rp_fail(RP_NOT_FOUND, "the device holds no graph of a stream");
}

static rp_routine *find_by_key(const rp_streams *streams, rp_segment_key key,
                               const uint64_t **out_dims) {
    for (rp_routine *routine = TAILQ_FIRST(&streams->routines); routine;
         routine = TAILQ_NEXT(routine, link)) {
        for (size_t i = 0; i < routine->shape_count && i < REMEMBERED_SHAPES; i++) {
            if (memcmp(&routine->shapes[i].key, &key, sizeof key) == 0) {
                *out_dims = routine->shapes[i].dims;
                return routine;
            }
        }
    }
    return NULL;
}

/* Graphs are compared with their labels, so that an error names the line that it comes from. NULL
 * without memory. */
static rp_routine *routine_for(rp_device *device, rp_graph *graph, bool donates) {
    rp_streams *streams = device->streams;
    for (rp_routine *known = TAILQ_FIRST(&streams->routines); known;
         known = TAILQ_NEXT(known, link)) {
        rp_bytes bytes = known->graph->bytes;
        if (known->donates == donates && bytes.size == graph->bytes.size &&
            memcmp(bytes.data, graph->bytes.data, bytes.size) == 0) {
            return known;
        }
    }
    if (streams->routine_count == RP_MAX_STREAM_GRAPHS) {
        forget(device, TAILQ_LAST(&streams->routines, rp_routines));
    }
    size_t slots = 0;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        slots += graph->ir->slots[kind].count;
    }
    rp_routine *routine =
        calloc(1, sizeof *routine + slots * (sizeof(rp_binding) + sizeof(uint64_t)));
    if (routine) {
        routine->graph = rp_graph_retain(graph);
        routine->donates = donates;
        routine->replay = rp_device_take_id(device);
        routine->sent = (uint64_t *)(routine->bindings + slots);
        TAILQ_INSERT_HEAD(&streams->routines, routine, link);
        streams->routine_count++;
    }
    return routine;
}

static rp_status learn(rp_device *device, const rp_segment *segment, rp_segment_key key,
                       rp_routine **out_routine, const uint64_t **out_dims) {
    rp_graph *graph = NULL;
    uint64_t *dims = NULL;
    RP_TRY(rp_segment_abstract(segment, &graph, &dims));
    rp_routine *routine = routine_for(device, graph, segment->donates);
    rp_graph_release(graph);
    if (!routine) {
        free(dims);
        return rp_out_of_memory();
    }
    size_t place = routine->shape_count++ % REMEMBERED_SHAPES;
    free(routine->shapes[place].dims);
    routine->shapes[place].key = key;
    *out_dims = routine->shapes[place].dims = dims;
    *out_routine = routine;
    return RP_OK;
}

static size_t list_changes(rp_routine *routine, const rp_segment *segment, const uint64_t *dims) {
    size_t count = 0;
    uint64_t *sent = routine->sent;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        const uint64_t *values = kind == RP_SLOT_DIM ? dims : segment->bound[kind].items;
        for (uint32_t i = 0; i < routine->graph->ir->slots[kind].count; i++, sent++) {
            if (!routine->started || *sent != values[i]) {
                routine->bindings[count++] = (rp_binding){kind, i, *sent = values[i]};
            }
        }
    }
    return count;
}

rp_status rp_streams_submit(rp_device *device, const rp_segment *segment) {
    rp_streams *streams = device->streams;
    rp_segment_key key = rp_segment_identify(segment);
    const uint64_t *dims = NULL;
    rp_routine *routine = find_by_key(streams, key, &dims);
    RP_TRY(routine ? RP_OK : learn(device, segment, key, &routine, &dims));
    TAILQ_REMOVE(&streams->routines, routine, link);
    TAILQ_INSERT_HEAD(&streams->routines, routine, link);

    rp_client *client = device->client;
    const rp_execution execution = {.replay = routine->replay,
                                    .graph = routine->started ? NULL : &routine->graph->id,
                                    .bindings = routine->bindings,
                                    .binding_count = list_changes(routine, segment, dims),
                                    .repeat = 1,
                                    .donated_states =
                                        routine->donates ? segment->bound[RP_SLOT_STATE].count : 0};
    rp_status status = routine->started
                           ? client->api->execute(client, &execution)
                           : client->api->register_and_execute(client, routine->graph, &execution);
    routine->started |= !status;
    if (status) {
        forget(device, routine);
    }
    return status;
}

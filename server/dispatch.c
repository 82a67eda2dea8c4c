#include "server/dispatch.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "engine/region.h"
#include "engine/timings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct request_call {
    const rp_host *host;
    rp_client *client;
    const rp_client_api *api;
    const rp_message *request;
    rp_packet *reply;
} request_call;

/* Commands. What is wrong with their content becomes a failure in the engine, and they return an
 * error only when even that cannot be recorded. */

static rp_status serve_upload(request_call *call) {
    rp_array array;
    rp_status damage = rp_message_array(call->request, &array);
    if (damage) {
        rp_engine_refuse_upload(call->client, call->request->id, damage);
        return RP_OK;
    }
    return call->api->upload(call->client, call->request->id, &array);
}

static rp_status serve_fill(request_call *call) {
    const rp_message *request = call->request;
    return call->api->fill(call->client, request->id, (rp_dtype)request->dtype, &request->shape,
                           request->value);
}

static rp_status serve_alias(request_call *call) {
    return call->api->alias(call->client, call->request->id, call->request->source);
}

static rp_status serve_release(request_call *call) {
    return call->api->release(call->client, call->request->id);
}

static rp_status serve_allocate(request_call *call) {
    return call->api->allocate(call->client, call->request->id, call->request->value);
}

static rp_status serve_view(request_call *call) {
    const rp_message *request = call->request;
    return call->api->view(call->client, request->id, request->source, request->value,
                           (rp_dtype)request->dtype, &request->shape);
}

static rp_status serve_write_region(request_call *call) {
    const rp_message *request = call->request;
    size_t size = rp_region_bytes(&request->region);
    if (size != request->payload.size) {
        rp_engine_refuse_write(call->client, request->id, &request->region,
                               rp_fail(RP_INVALID_ARGUMENT,
                                       "the region takes %zu bytes, but %zu came", size,
                                       request->payload.size));
        return RP_OK;
    }
    return call->api->write_region(call->client, request->id, &request->region,
                                   request->payload.data);
}

static rp_status serve_copy(request_call *call) {
    return call->api->copy(call->client, call->request->id, call->request->source);
}

static rp_status serve_weaken(request_call *call) {
    return call->api->weaken(call->client, call->request->id, call->request->source);
}

static rp_status serve_release_weak(request_call *call) {
    return call->api->release_weak(call->client, call->request->id);
}

static rp_status serve_trim(request_call *call) {
    return call->api->trim(call->client);
}

static rp_execution execution_of(const rp_message *request) {
    return (rp_execution){.replay = request->id,
                          .graph = request->has_graph ? &request->graph : NULL,
                          .bindings = request->bindings,
                          .binding_count = request->binding_count,
                          .repeat = request->repeat,
                          .donated_states = request->donated_states};
}

/* `execution` may be NULL. */
static rp_status register_payload(request_call *call, const rp_execution *execution) {
    rp_bytes bytes = call->request->payload;
    rp_graph *graph = NULL;
    rp_status status = rp_graph_decode(bytes.data, bytes.size, &graph);
    if (status) {
        rp_engine_refuse_graph(call->client, execution, status);
        return RP_OK;
    }
    status = execution ? call->api->register_and_execute(call->client, graph, execution)
                       : call->api->register_graph(call->client, graph);
    rp_graph_release(graph);
    return status;
}

static rp_status serve_register_graph(request_call *call) {
    return register_payload(call, NULL);
}

static rp_status serve_release_graph(request_call *call) {
    return call->api->release_graph(call->client, call->request->graph);
}

static rp_status serve_execute(request_call *call) {
    rp_execution execution = execution_of(call->request);
    return call->api->execute(call->client, &execution);
}

static rp_status serve_register_and_execute(request_call *call) {
    rp_execution execution = execution_of(call->request);
    return register_payload(call, &execution);
}

static rp_status serve_release_replay(request_call *call) {
    return call->api->release_replay(call->client, call->request->id);
}

static rp_status serve_seed(request_call *call) {
    return call->api->seed(call->client, call->request->random);
}

static rp_status serve_flush(request_call *call) {
    return call->api->flush(call->client);
}

static rp_status serve_profile_start(request_call *call) {
    return call->api->profile_start(call->client, call->request->id,
                                    (rp_window_detail)call->request->detail);
}

static rp_status serve_profile_abandon(request_call *call) {
    return call->api->profile_abandon(call->client, call->request->id);
}

/* Queries. An error that they return is their reply. */

static rp_status answer(request_call *call, rp_message reply) {
    call->reply = rp_packet_encode(&reply);
    return call->reply ? RP_OK : rp_out_of_memory();
}

static rp_status answer_number(request_call *call, uint64_t number) {
    return answer(call, (rp_message){.type = RP_REPLY_COUNTER, .value = number});
}

/* Takes over the elements, which come from malloc. */
static rp_status answer_with_elements(request_call *call, rp_message reply, void *elements,
                                      size_t size) {
    rp_status status = answer(call, reply);
    if (status) {
        free(elements);
        return status;
    }
    call->reply->tail = elements;
    call->reply->tail_size = size;
    return RP_OK;
}

static rp_status check_reply_size(const request_call *call, uint64_t size) {
    uint64_t limit = call->host->limits.message_bytes;
    if (size > limit) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the reply to %s needs a message of %" PRIu64
                       " bytes, and the limit is %" PRIu64,
                       rp_message_name(call->request->type), size, limit);
    }
    return RP_OK;
}

static rp_status serve_list_devices(request_call *call) {
    const rp_host *host = call->host;
    rp_device_info *devices = calloc(host->device_count, sizeof *devices);
    if (!devices) {
        return rp_out_of_memory();
    }
    for (size_t i = 0; i < host->device_count; i++) {
        memcpy(devices[i].name, host->devices[i].name, sizeof devices[i].name);
        devices[i].live_bytes = rp_engine_live_bytes(host->devices[i].engine);
    }
    rp_message reply = {
        .type = RP_REPLY_DEVICES, .devices = devices, .device_count = host->device_count};
    rp_status status = answer(call, reply);
    free(devices);
    return status;
}

static rp_status serve_sync(request_call *call) {
    RP_TRY(call->api->sync(call->client));
    return answer(call, (rp_message){.type = RP_REPLY_DONE});
}

static size_t bytes_of(const rp_array *array) {
    return (size_t)rp_array_count(array) * rp_dtype_size(array->dtype);
}

static rp_status serve_read(request_call *call) {
    rp_array array;
    RP_TRY(call->api->read(call->client, call->request->id, &array));
    rp_message reply = {.type = RP_REPLY_ARRAY, .dtype = array.dtype, .shape = array.shape};
    return answer_with_elements(call, reply, array.data, bytes_of(&array));
}

static rp_status serve_read_region(request_call *call) {
    const rp_message *request = call->request;
    size_t size = rp_region_bytes(&request->region);
    RP_TRY(check_reply_size(call, size));
    void *data = malloc(size + 1);
    rp_status status =
        data ? call->api->read_region(call->client, request->id, &request->region, data)
             : rp_out_of_memory();
    if (status) {
        free(data);
        return status;
    }
    rp_message reply = {.type = RP_REPLY_ARRAY, .dtype = RP_U8, .shape = RP_SHAPE((rp_dim)size)};
    return answer_with_elements(call, reply, data, size);
}

/* Releases the arrays. */
static rp_status answer_with_arrays(request_call *call, rp_array *arrays, size_t count) {
    rp_writer elements = {0};
    for (size_t i = 0; i < count; i++) {
        rp_write(&elements, arrays[i].data, bytes_of(&arrays[i]));
        free(arrays[i].data);
    }
    if (elements.failed) {
        rp_writer_release(&elements);
        return rp_out_of_memory();
    }
    rp_message reply = {.type = RP_REPLY_ARRAYS, .arrays = arrays, .count = count};
    return answer_with_elements(call, reply, elements.data, elements.size);
}

/* A short request can name a large tensor many times, so the size is checked before any copy. */
static rp_status serve_read_many(request_call *call) {
    const rp_message *request = call->request;
    RP_TRY(
        check_reply_size(call, rp_engine_measure_read(call->client, request->ids, request->count)));
    rp_array *arrays = calloc(request->count + 1, sizeof *arrays);
    if (!arrays) {
        return rp_out_of_memory();
    }
    rp_pending_read *read = NULL;
    rp_status status = call->api->start_read(call->client, request->ids, request->count, &read);
    status = status ? status : call->api->finish_read(call->client, read, arrays);
    status = status ? status : answer_with_arrays(call, arrays, request->count);
    free(arrays);
    return status;
}

static rp_status serve_describe_graph(request_call *call) {
    rp_graph *graph = NULL;
    RP_TRY(call->api->describe_graph(call->client, call->request->graph, &graph));
    rp_message reply = {.type = RP_REPLY_GRAPH};
    reply.payload.data = rp_graph_bytes(graph, &reply.payload.size);
    rp_status status = answer(call, reply);
    rp_graph_release(graph);
    return status;
}

static rp_status serve_random_state(request_call *call) {
    rp_message reply = {.type = RP_REPLY_RANDOM_STATE};
    RP_TRY(call->api->random_state(call->client, &reply.random));
    return answer(call, reply);
}

static rp_status serve_counter(request_call *call) {
    uint64_t value = 0;
    RP_TRY(call->api->counter(call->client, (rp_counter)call->request->counter, &value));
    return answer_number(call, value);
}

static rp_status serve_dtype_support(request_call *call) {
    unsigned support = 0;
    RP_TRY(call->api->dtype_support(call->client, (rp_dtype)call->request->dtype, &support));
    return answer_number(call, support);
}

static rp_status serve_upgrade(request_call *call) {
    bool alive = false;
    RP_TRY(call->api->upgrade(call->client, call->request->id, call->request->source, &alive));
    return answer_number(call, alive);
}

static rp_status serve_is_exclusive(request_call *call) {
    bool exclusive = false;
    RP_TRY(call->api->is_exclusive(call->client, call->request->id, &exclusive));
    return answer_number(call, exclusive);
}

static rp_status serve_profile_end(request_call *call) {
    rp_timings *timings = NULL;
    RP_TRY(call->api->profile_end(call->client, call->request->id, &timings));
    rp_writer bytes = {0};
    rp_timings_encode(timings, &bytes);
    free(timings);
    if (bytes.failed) {
        rp_writer_release(&bytes);
        return rp_out_of_memory();
    }
    return answer_with_elements(call, (rp_message){.type = RP_REPLY_TIMINGS}, bytes.data,
                                bytes.size);
}

static const struct handler {
    rp_status (*serve)(request_call *call);
    bool query;
} handlers[] = {
    [RP_REQUEST_LIST_DEVICES] = {serve_list_devices, true},
    [RP_REQUEST_UPLOAD] = {serve_upload, false},
    [RP_REQUEST_FILL] = {serve_fill, false},
    [RP_REQUEST_ALIAS] = {serve_alias, false},
    [RP_REQUEST_RELEASE] = {serve_release, false},
    [RP_REQUEST_REGISTER_GRAPH] = {serve_register_graph, false},
    [RP_REQUEST_RELEASE_GRAPH] = {serve_release_graph, false},
    [RP_REQUEST_EXECUTE] = {serve_execute, false},
    [RP_REQUEST_REGISTER_AND_EXECUTE] = {serve_register_and_execute, false},
    [RP_REQUEST_RELEASE_REPLAY] = {serve_release_replay, false},
    [RP_REQUEST_SEED] = {serve_seed, false},
    [RP_REQUEST_FLUSH] = {serve_flush, false},
    [RP_REQUEST_SYNC] = {serve_sync, true},
    [RP_REQUEST_READ] = {serve_read, true},
    [RP_REQUEST_DESCRIBE_GRAPH] = {serve_describe_graph, true},
    [RP_REQUEST_RANDOM_STATE] = {serve_random_state, true},
    [RP_REQUEST_COUNTER] = {serve_counter, true},
    [RP_REQUEST_ALLOCATE] = {serve_allocate, false},
    [RP_REQUEST_VIEW] = {serve_view, false},
    [RP_REQUEST_WRITE_REGION] = {serve_write_region, false},
    [RP_REQUEST_COPY] = {serve_copy, false},
    [RP_REQUEST_WEAKEN] = {serve_weaken, false},
    [RP_REQUEST_RELEASE_WEAK] = {serve_release_weak, false},
    [RP_REQUEST_TRIM] = {serve_trim, false},
    [RP_REQUEST_UPGRADE] = {serve_upgrade, true},
    [RP_REQUEST_IS_EXCLUSIVE] = {serve_is_exclusive, true},
    [RP_REQUEST_READ_REGION] = {serve_read_region, true},
    [RP_REQUEST_READ_MANY] = {serve_read_many, true},
    [RP_REQUEST_DTYPE_SUPPORT] = {serve_dtype_support, true},
    [RP_REQUEST_PROFILE_START] = {serve_profile_start, false},
    [RP_REQUEST_PROFILE_END] = {serve_profile_end, true},
    [RP_REQUEST_PROFILE_ABANDON] = {serve_profile_abandon, false},
};

rp_status rp_dispatch(const rp_host *host, rp_client *client, const rp_message *request,
                      rp_packet **out_reply) {
    *out_reply = NULL;
    if (request->type >= RP_COUNT_OF(handlers) || !handlers[request->type].serve) {
        return rp_fail(RP_PROTOCOL_ERROR, "\"%s\" is not a request of a running session",
                       rp_message_name(request->type));
    }
    request_call call = {host, client, client->api, request, NULL};
    rp_status status = handlers[request->type].serve(&call);
    if (!handlers[request->type].query) {
        return status;
    }
    status = status ? status : check_reply_size(&call, rp_packet_size(call.reply));
    if (status) {
        rp_packet_free(call.reply);
        call.reply = rp_packet_of_status(RP_REPLY_ERROR, status);
    }
    *out_reply = call.reply;
    return call.reply ? RP_OK : rp_out_of_memory();
}

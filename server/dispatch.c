#include "server/dispatch.h"

#include "base/arithmetic.h"
#include "base/dtype.h"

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

/* Queries. An error that they return is their reply. */

static rp_status answer(request_call *call, rp_message reply) {
    call->reply = rp_packet_encode(&reply);
    return call->reply ? RP_OK : rp_out_of_memory();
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

static rp_status serve_read(request_call *call) {
    rp_array array;
    RP_TRY(call->api->read(call->client, call->request->id, &array));
    rp_status status = answer(
        call, (rp_message){.type = RP_REPLY_ARRAY, .dtype = array.dtype, .shape = array.shape});
    if (status) {
        rp_array_release(&array);
        return status;
    }
    call->reply->tail = array.data;
    call->reply->tail_size = (size_t)rp_array_count(&array) * rp_dtype_size(array.dtype);
    return RP_OK;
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
    rp_message reply = {.type = RP_REPLY_COUNTER};
    RP_TRY(call->api->counter(call->client, (rp_counter)call->request->counter, &reply.value));
    return answer(call, reply);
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
};

static rp_status check_reply_size(const request_call *call) {
    uint64_t limit = call->host->limits.message_bytes;
    if (rp_packet_size(call->reply) > limit) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the reply to %s needs a message of %zu bytes, and the limit is %" PRIu64,
                       rp_message_name(call->request->type), rp_packet_size(call->reply), limit);
    }
    return RP_OK;
}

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
    status = status ? status : check_reply_size(&call);
    if (status) {
        rp_packet_free(call.reply);
        call.reply = rp_packet_of_status(RP_REPLY_ERROR, status);
    }
    *out_reply = call.reply;
    return call.reply ? RP_OK : rp_out_of_memory();
}

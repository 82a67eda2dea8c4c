#include "server/dispatch.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/dtype.h"
#include "engine/hosting.h"
#include "engine/region.h"
#include "engine/timings.h"
#include "server/ranks.h"
#include "server/transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* About how much more memory a graph takes than its file. */
#define GRAPH_EXPANSION 16

typedef struct request_call {
    rp_tenant *tenant;
    rp_host *host;
    rp_client *client;
    const rp_client_api *api;
    const rp_message *request;
    rp_packet *packet;
    rp_packet *reply;
    int64_t start_ns;
} request_call;

/* Each event has the time since the one before it, or since the call began. */
static void report(request_call *call, rp_server_event event) {
    int64_t now = rp_now_ns();
    event.duration_ns = now - call->start_ns;
    call->start_ns = now;
    rp_telemetry_report(&call->host->telemetry, &call->tenant->guest, event);
}

static void report_bytes(request_call *call, rp_server_event_kind kind, uint64_t bytes) {
    report(call, (rp_server_event){.kind = kind, .bytes = bytes});
}

/* Commands. What is wrong with their content becomes a failure in the engine, and they return an
 * error only when even that cannot be recorded. */

static rp_status serve_upload(request_call *call) {
    rp_array array;
    rp_status damage = rp_message_array(call->request, &array);
    if (damage) {
        rp_engine_refuse_upload(call->client, call->request->id, damage);
        return RP_OK;
    }
    if (call->packet->block) {
        rp_engine_upload_block(call->client, call->request->id, &array, call->packet->block);
        call->packet->block = NULL;
    } else {
        RP_TRY(call->api->upload(call->client, call->request->id, &array));
    }
    report_bytes(call, RP_SERVER_UPLOAD, call->request->payload.size);
    return RP_OK;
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
    RP_TRY(call->api->write_region(call->client, request->id, &request->region,
                                   request->payload.data));
    report_bytes(call, RP_SERVER_UPLOAD, size);
    return RP_OK;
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

/* `graph` is NULL unless it came with the request. */
static rp_status execute(request_call *call, rp_graph *graph, const rp_execution *execution) {
    rp_server_event event = {.kind = RP_SERVER_GRAPH_EXECUTED};
    uint64_t before = call->tenant->runs;
    RP_TRY(graph ? call->api->register_and_execute(call->client, graph, execution)
                 : call->api->execute(call->client, execution));
    call->tenant->runs = rp_engine_count_runs(call->client, execution->replay, &event.graph);
    event.runs = call->tenant->runs - before;
    if (event.runs > 0) {
        report(call, event);
    }
    return RP_OK;
}

/* The caller releases the graph, whatever happens. */
static rp_status decode_graph(const rp_server_limits *limits, rp_bytes bytes,
                              rp_graph **out_graph) {
    if (bytes.size > limits->graph_bytes / GRAPH_EXPANSION) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the graph has %zu bytes, over 1/%d of the limit graph_bytes, %" PRIu64,
                       bytes.size, GRAPH_EXPANSION, limits->graph_bytes);
    }
    RP_TRY(rp_graph_decode(bytes.data, bytes.size, out_graph));
    if (rp_graph_op_count(*out_graph) > limits->graph_ops) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the graph has %zu ops, but the limit graph_ops is %" PRIu64,
                       rp_graph_op_count(*out_graph), limits->graph_ops);
    }
    return RP_OK;
}

/* `execution` may be NULL. */
static rp_status register_payload(request_call *call, const rp_execution *execution) {
    rp_bytes bytes = call->request->payload;
    rp_graph *graph = NULL;
    rp_status status = decode_graph(&call->host->limits, bytes, &graph);
    if (status) {
        rp_graph_release(graph);
        rp_engine_refuse_graph(call->client, execution, status);
        return RP_OK;
    }
    rp_engine_keep_graph(call->client, graph);
    report(call, (rp_server_event){.kind = RP_SERVER_GRAPH_REGISTERED,
                                   .graph = rp_graph_get_id(graph),
                                   .bytes = bytes.size});
    status = execution ? execute(call, graph, execution)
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
    return execute(call, NULL, &execution);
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

/* Takes over its content. */
static rp_status answer_with_writer(request_call *call, rp_message reply, rp_writer *payload) {
    if (payload->failed) {
        rp_writer_release(payload);
        return rp_out_of_memory();
    }
    return answer_with_elements(call, reply, payload->data, payload->size);
}

static rp_status check_reply_size(const request_call *call, uint64_t size) {
    uint64_t limit = call->host->limits.message_bytes;
    if (size > limit) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the reply to %s needs a message of %" PRIu64
                       " bytes, but the limit message_bytes is %" PRIu64,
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
    report_bytes(call, RP_SERVER_SYNC, 0);
    return answer(call, (rp_message){.type = RP_REPLY_DONE});
}

/* Large elements are sent from where they lie. */
static rp_status answer_with_exposed(request_call *call, const rp_array *array) {
    rp_message reply = {.type = RP_REPLY_ARRAY, .dtype = array->dtype, .shape = array->shape};
    if (rp_array_bytes(array) < RP_LARGE_BYTES) {
        reply.payload = (rp_bytes){array->data, rp_array_bytes(array)};
        return answer(call, reply);
    }
    RP_TRY(answer(call, reply));
    call->reply->tail = array->data;
    call->reply->tail_size = rp_array_bytes(array);
    call->reply->borrowed = true;
    return RP_OK;
}

static rp_status serve_read(request_call *call) {
    rp_tensor_id id = call->request->id;
    RP_TRY(check_reply_size(call, rp_engine_measure_read(call->client, &id, 1)));
    bool exposes = rp_engine_can_expose(call->client);
    rp_array array;
    RP_TRY((exposes ? call->api->expose : call->api->read)(call->client, id, &array));
    report_bytes(call, RP_SERVER_READ, rp_array_bytes(&array));
    if (exposes) {
        return answer_with_exposed(call, &array);
    }
    call->reply = rp_packet_of_array(&array);
    return call->reply ? RP_OK : rp_out_of_memory();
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
    report_bytes(call, RP_SERVER_READ, size);
    rp_message reply = {.type = RP_REPLY_ARRAY, .dtype = RP_U8, .shape = RP_SHAPE((rp_dim)size)};
    return answer_with_elements(call, reply, data, size);
}

/* Releases the arrays. */
static rp_status answer_with_arrays(request_call *call, rp_array *arrays, size_t count) {
    rp_writer elements = {0};
    for (size_t i = 0; i < count; i++) {
        rp_write(&elements, arrays[i].data, rp_array_bytes(&arrays[i]));
        free(arrays[i].data);
    }
    report_bytes(call, RP_SERVER_READ, elements.size);
    rp_message reply = {.type = RP_REPLY_ARRAYS, .arrays = arrays, .count = count};
    return answer_with_writer(call, reply, &elements);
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

static void write_slots(const rp_graph *graph, rp_slot_kind kind, rp_writer *bytes) {
    rp_write_varint(bytes, rp_graph_slot_count(graph, kind));
    for (size_t index = 0; index < rp_graph_slot_count(graph, kind); index++) {
        rp_slot_info slot = rp_graph_slot(graph, kind, index);
        rp_write_sized(bytes, slot.name, strlen(slot.name));
        rp_write_sized(bytes, slot.type, strlen(slot.type));
        rp_write_varint(bytes, slot.dtype);
    }
}

static rp_status serve_describe_slots(request_call *call) {
    rp_graph *graph = NULL;
    RP_TRY(call->api->describe_graph(call->client, call->request->graph, &graph));
    rp_writer bytes = {0};
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        write_slots(graph, kind, &bytes);
    }
    rp_graph_release(graph);
    return answer_with_writer(call, (rp_message){.type = RP_REPLY_SLOTS}, &bytes);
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
    return answer_with_writer(call, (rp_message){.type = RP_REPLY_TIMINGS}, &bytes);
}

static rp_status serve_offer(request_call *call) {
    rp_secret capability;
    RP_TRY(rp_transfer_offer(call->tenant, call->request->id, &capability));
    return answer(
        call, (rp_message){.type = RP_REPLY_CAPABILITY, .payload = rp_secret_bytes(&capability)});
}

static rp_status serve_take(request_call *call) {
    const rp_message *request = call->request;
    RP_TRY(rp_transfer_take(call->tenant, request->id, request->peer, request->payload));
    return answer(call, (rp_message){.type = RP_REPLY_DONE});
}

static rp_status serve_can_take(request_call *call) {
    rp_bytes url = call->request->peer;
    return answer_number(call,
                         !url.size || rp_peer_find(call->host->peers, call->host->peer_count, url));
}

static rp_status serve_ranks(request_call *call) {
    return rp_serve_ranks(call->tenant, call->request, &call->reply);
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
    [RP_REQUEST_OFFER] = {serve_offer, true},
    [RP_REQUEST_TAKE] = {serve_take, true},
    [RP_REQUEST_CAN_TAKE] = {serve_can_take, true},
    [RP_REQUEST_DESCRIBE_SLOTS] = {serve_describe_slots, true},
    [RP_REQUEST_INVITE] = {serve_ranks, true},
    [RP_REQUEST_JOIN] = {serve_ranks, true},
    [RP_REQUEST_SPLIT] = {serve_ranks, true},
    [RP_REQUEST_LEAVE] = {serve_ranks, false},
    [RP_REQUEST_START_EXCHANGE] = {serve_ranks, false},
    [RP_REQUEST_POLL_EXCHANGE] = {serve_ranks, true},
    [RP_REQUEST_FINISH_EXCHANGE] = {serve_ranks, true},
    [RP_REQUEST_CALL_RANK] = {serve_ranks, true},
};

rp_status rp_dispatch(rp_tenant *tenant, const rp_message *request, rp_packet *packet,
                      rp_packet **out_reply) {
    *out_reply = NULL;
    if (request->type >= RP_COUNT_OF(handlers) || !handlers[request->type].serve) {
        return rp_fail(RP_PROTOCOL_ERROR, "\"%s\" is not a request of a running session",
                       rp_message_name(request->type));
    }
    request_call call = {.tenant = tenant,
                         .host = tenant->host,
                         .client = tenant->client,
                         .api = tenant->client->api,
                         .request = request,
                         .packet = packet,
                         .start_ns = rp_now_ns()};
    rp_status status = handlers[request->type].serve(&call);
    if (!handlers[request->type].query) {
        return status;
    }
    status = status ? status : check_reply_size(&call, rp_packet_size(call.reply));
    if (status) {
        rp_telemetry_report_error(&tenant->host->telemetry, &tenant->guest, status);
        rp_packet_free(call.reply);
        call.reply = rp_packet_of_status(RP_REPLY_ERROR, status);
    }
    *out_reply = call.reply;
    return call.reply ? RP_OK : rp_out_of_memory();
}

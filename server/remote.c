/* The client interface as messages. Values travel as the caller gave them, for the server's device
 * to judge, so that a mistake has the same outcome on a remote device as on a local one. */
#include "server/remote.h"

#include "base/dtype.h"
#include "engine/region.h"
#include "engine/timings.h"
#include "server/ranks.h"
#include "server/remote_requests.h"

#include <stdlib.h>
#include <string.h>

static rp_bytes bytes_of_graph(const rp_graph *graph) {
    rp_bytes bytes = {0};
    bytes.data = rp_graph_bytes(graph, &bytes.size);
    return bytes;
}

static void remote_close(rp_client *client) {
    if (client) {
        rp_channel_close(channel_of(client));
        free(client);
    }
}

static rp_status remote_upload(rp_client *client, rp_tensor_id id, const rp_array *array) {
    RP_REQUIRE(array);
    /* An array that cannot be measured goes without data. */
    size_t size = 0;
    rp_status_free(rp_array_measure(array->dtype, array->shape, &size));
    if (size > 0) {
        RP_REQUIRE(array->data);
    }
    return hold_request(client, (rp_message){.type = RP_REQUEST_UPLOAD,
                                             .id = id,
                                             .dtype = array->dtype,
                                             .shape = array->shape,
                                             .payload = {array->data, size}});
}

static rp_status remote_fill(rp_client *client, rp_tensor_id id, rp_dtype dtype,
                             const rp_shape *shape, uint64_t element) {
    RP_REQUIRE(shape);
    return hold_request(
        client,
        (rp_message){
            .type = RP_REQUEST_FILL, .id = id, .dtype = dtype, .shape = *shape, .value = element});
}

static rp_status remote_alias(rp_client *client, rp_tensor_id id, rp_tensor_id source) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_ALIAS, .id = id, .source = source});
}

static rp_status remote_release(rp_client *client, rp_tensor_id id) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_RELEASE, .id = id});
}

static rp_status remote_register_graph(rp_client *client, rp_graph *graph) {
    RP_REQUIRE(graph);
    return hold_request(
        client, (rp_message){.type = RP_REQUEST_REGISTER_GRAPH, .payload = bytes_of_graph(graph)});
}

static rp_status remote_release_graph(rp_client *client, rp_graph_id id) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_RELEASE_GRAPH, .graph = id});
}

static rp_status describe_execution(const rp_execution *execution, rp_message *request) {
    RP_REQUIRE(execution);
    if (execution->binding_count > 0) {
        RP_REQUIRE(execution->bindings);
    }
    request->id = execution->replay;
    request->repeat = execution->repeat;
    request->donated_states = execution->donated_states;
    request->bindings = execution->bindings;
    request->binding_count = execution->binding_count;
    return RP_OK;
}

static rp_status remote_execute(rp_client *client, const rp_execution *execution) {
    rp_message request = {.type = RP_REQUEST_EXECUTE};
    RP_TRY(describe_execution(execution, &request));
    if (execution->graph) {
        request.has_graph = true;
        request.graph = *execution->graph;
    }
    return send_request(client, request);
}

static rp_status remote_register_and_execute(rp_client *client, rp_graph *graph,
                                             const rp_execution *execution) {
    RP_REQUIRE(graph);
    rp_message request = {.type = RP_REQUEST_REGISTER_AND_EXECUTE,
                          .payload = bytes_of_graph(graph)};
    RP_TRY(describe_execution(execution, &request));
    return send_request(client, request);
}

static rp_status remote_release_replay(rp_client *client, rp_replay_id replay) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_RELEASE_REPLAY, .id = replay});
}

static rp_status remote_seed(rp_client *client, rp_random_state state) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_SEED, .random = state});
}

static rp_status remote_flush(rp_client *client) {
    return send_request(client, (rp_message){.type = RP_REQUEST_FLUSH});
}

static rp_status remote_sync(rp_client *client) {
    return ask_done(client, (rp_message){.type = RP_REQUEST_SYNC});
}

static rp_status remote_read(rp_client *client, rp_tensor_id id, rp_array *out_array) {
    return ask_array(client, (rp_message){.type = RP_REQUEST_READ, .id = id}, out_array);
}

static rp_status take_graph(const rp_reply *reply, rp_graph_id id, rp_graph **out_graph) {
    rp_graph *graph = NULL;
    RP_TRY(rp_graph_decode(reply->message.payload.data, reply->message.payload.size, &graph));
    rp_graph_id found = rp_graph_get_id(graph);
    if (memcmp(&found, &id, sizeof id) != 0) {
        rp_graph_release(graph);
        return rp_fail(RP_CORRUPT, "graph %s came in place of %s", rp_graph_id_format(found).text,
                       rp_graph_id_format(id).text);
    }
    *out_graph = graph;
    return RP_OK;
}

static rp_status remote_describe_graph(rp_client *client, rp_graph_id id, rp_graph **out_graph) {
    RP_REQUIRE(out_graph);
    rp_reply reply;
    RP_TRY(ask(client, (rp_message){.type = RP_REQUEST_DESCRIBE_GRAPH, .graph = id}, RP_REPLY_GRAPH,
               &reply));
    rp_status status = take_graph(&reply, id, out_graph);
    rp_reply_release(&reply);
    /* A graph from a later release is no reason to give up the session. */
    return rp_status_code(status) == RP_CORRUPT ? rp_channel_break(channel_of(client), status)
                                                : status;
}

static rp_status remote_random_state(rp_client *client, rp_random_state *out_state) {
    RP_REQUIRE(out_state);
    rp_reply reply;
    RP_TRY(
        ask(client, (rp_message){.type = RP_REQUEST_RANDOM_STATE}, RP_REPLY_RANDOM_STATE, &reply));
    *out_state = reply.message.random;
    rp_reply_release(&reply);
    return RP_OK;
}

static rp_status remote_counter(rp_client *client, rp_counter counter, uint64_t *out_value) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_value);
    uint64_t unwanted = 0;
    if (counter == RP_COUNTER_BYTES_SENT) {
        return rp_channel_count_sent(channel_of(client), out_value, &unwanted);
    }
    if (counter == RP_COUNTER_MESSAGES_SENT) {
        return rp_channel_count_sent(channel_of(client), &unwanted, out_value);
    }
    return ask_number(client, (rp_message){.type = RP_REQUEST_COUNTER, .counter = counter},
                      out_value);
}

static rp_status remote_dtype_support(rp_client *client, rp_dtype dtype, unsigned *out_support) {
    RP_REQUIRE(out_support);
    uint64_t support = 0;
    RP_TRY(ask_number(client, (rp_message){.type = RP_REQUEST_DTYPE_SUPPORT, .dtype = dtype},
                      &support));
    *out_support = (unsigned)support;
    return RP_OK;
}

/* Bytes */

static rp_status remote_allocate(rp_client *client, rp_tensor_id id, uint64_t size) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_ALLOCATE, .id = id, .value = size});
}

static rp_status remote_view(rp_client *client, rp_tensor_id id, rp_tensor_id source,
                             uint64_t offset, rp_dtype dtype, const rp_shape *shape) {
    RP_REQUIRE(shape);
    return hold_request(client, (rp_message){.type = RP_REQUEST_VIEW,
                                             .id = id,
                                             .source = source,
                                             .value = offset,
                                             .dtype = dtype,
                                             .shape = *shape});
}

static rp_status remote_write_region(rp_client *client, rp_tensor_id id, const rp_region *region,
                                     const void *data) {
    RP_REQUIRE(region);
    size_t size = rp_region_bytes(region);
    if (size > 0) {
        RP_REQUIRE(data);
    }
    return hold_request(client, (rp_message){.type = RP_REQUEST_WRITE_REGION,
                                             .id = id,
                                             .region = *region,
                                             .payload = {data, size}});
}

static rp_status remote_copy(rp_client *client, rp_tensor_id id, rp_tensor_id source) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_COPY, .id = id, .source = source});
}

static rp_status remote_weaken(rp_client *client, rp_weak_id weak, rp_tensor_id source) {
    return hold_request(client,
                        (rp_message){.type = RP_REQUEST_WEAKEN, .id = weak, .source = source});
}

static rp_status remote_release_weak(rp_client *client, rp_weak_id weak) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_RELEASE_WEAK, .id = weak});
}

static rp_status remote_trim(rp_client *client) {
    return send_request(client, (rp_message){.type = RP_REQUEST_TRIM});
}

static rp_status remote_upgrade(rp_client *client, rp_tensor_id id, rp_weak_id weak,
                                bool *out_alive) {
    return ask_whether(client, (rp_message){.type = RP_REQUEST_UPGRADE, .id = id, .source = weak},
                       out_alive);
}

static rp_status remote_is_exclusive(rp_client *client, rp_tensor_id id, bool *out_exclusive) {
    return ask_whether(client, (rp_message){.type = RP_REQUEST_IS_EXCLUSIVE, .id = id},
                       out_exclusive);
}

static rp_status remote_read_region(rp_client *client, rp_tensor_id id, const rp_region *region,
                                    void *out_data) {
    RP_REQUIRE(region);
    size_t size = rp_region_bytes(region);
    if (size > 0) {
        RP_REQUIRE(out_data);
    }
    rp_reply reply;
    RP_TRY(ask(client, (rp_message){.type = RP_REQUEST_READ_REGION, .id = id, .region = *region},
               RP_REPLY_ARRAY, &reply));
    rp_bytes came = reply.message.payload;
    if (came.size == size && size > 0) {
        memcpy(out_data, came.data, size);
    }
    rp_reply_release(&reply);
    if (came.size != size) {
        return rp_channel_break(
            channel_of(client),
            rp_fail(RP_CORRUPT, "the region takes %zu bytes, but %zu came", size, came.size));
    }
    return RP_OK;
}

static rp_status shares_no_memory(void) {
    return rp_fail(RP_UNSUPPORTED, "a remote device cannot share memory with this process");
}

static rp_status remote_borrow(rp_client *client, rp_tensor_id id, const rp_host_memory *memory) {
    (void)client, (void)id, (void)memory;
    return shares_no_memory();
}

static rp_status remote_expose(rp_client *client, rp_tensor_id id, rp_array *out_array) {
    (void)client, (void)id, (void)out_array;
    return shares_no_memory();
}

/* Reads that do not wait */

typedef struct open_read {
    rp_question question;
    size_t count;
} open_read;

static rp_status remote_start_read(rp_client *client, const rp_tensor_id *ids, size_t count,
                                   rp_pending_read **out_read) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_read);
    if (count > 0) {
        RP_REQUIRE(ids);
    }
    RP_TRY(rp_read_count_check(count));
    open_read *read = malloc(sizeof *read);
    if (!read) {
        return rp_out_of_memory();
    }
    read->count = count;
    const rp_message query = {.type = RP_REQUEST_READ_MANY, .ids = ids, .count = count};
    rp_status status =
        rp_channel_start(channel_of(client), &query, RP_REPLY_ARRAYS, &read->question);
    if (status) {
        free(read);
        return status;
    }
    *out_read = (rp_pending_read *)read;
    return RP_OK;
}

static bool remote_poll_read(rp_client *client, rp_pending_read *read) {
    return !client || !read || rp_channel_poll(channel_of(client), &((open_read *)read)->question);
}

static rp_status check_arrays(const rp_message *reply, size_t count) {
    if (reply->count != count) {
        return rp_fail(RP_CORRUPT, "%zu arrays came for a read of %zu", reply->count, count);
    }
    rp_reader elements = rp_reader_of(reply->payload.data, reply->payload.size);
    for (size_t i = 0; i < count; i++) {
        size_t size = 0;
        RP_TRY(rp_array_measure(reply->arrays[i].dtype, reply->arrays[i].shape, &size));
        rp_read(&elements, size);
    }
    return elements.failed || elements.left > 0
               ? rp_fail(RP_CORRUPT, "the arrays do not take the %zu bytes that came",
                         reply->payload.size)
               : RP_OK;
}

static rp_status copy_arrays(const rp_message *reply, rp_array *out_arrays) {
    const uint8_t *next = reply->payload.data;
    for (size_t i = 0; i < reply->count; i++) {
        rp_array *array = &out_arrays[i];
        rp_status status = rp_array_create(reply->arrays[i].dtype, reply->arrays[i].shape, array);
        if (status) {
            while (i > 0) {
                rp_array_release(&out_arrays[--i]);
            }
            return status;
        }
        size_t size = rp_array_bytes(array);
        memcpy(array->data, next, size);
        next += size;
    }
    return RP_OK;
}

static rp_status remote_finish_read(rp_client *client, rp_pending_read *read,
                                    rp_array *out_arrays) {
    RP_REQUIRE(client);
    RP_REQUIRE(read);
    open_read *open = (open_read *)read;
    size_t count = open->count;
    rp_reply reply;
    rp_status status = rp_channel_finish(channel_of(client), &open->question, &reply);
    free(open);
    RP_TRY(status);
    status = check_arrays(&reply.message, count);
    if (status) {
        status = rp_channel_break(channel_of(client), status);
    } else if (out_arrays) {
        status = copy_arrays(&reply.message, out_arrays);
    }
    rp_reply_release(&reply);
    return status;
}

/* Profiling */

static rp_status remote_profile_start(rp_client *client, rp_window_id window,
                                      rp_window_detail detail) {
    return hold_request(
        client, (rp_message){.type = RP_REQUEST_PROFILE_START, .id = window, .detail = detail});
}

static rp_status remote_profile_end(rp_client *client, rp_window_id window,
                                    rp_timings **out_timings) {
    RP_REQUIRE(out_timings);
    rp_reply reply;
    RP_TRY(ask(client, (rp_message){.type = RP_REQUEST_PROFILE_END, .id = window}, RP_REPLY_TIMINGS,
               &reply));
    rp_status status = rp_timings_decode(reply.message.payload, out_timings);
    rp_reply_release(&reply);
    return rp_status_code(status) == RP_CORRUPT ? rp_channel_break(channel_of(client), status)
                                                : status;
}

static rp_status remote_profile_abandon(rp_client *client, rp_window_id window) {
    return hold_request(client, (rp_message){.type = RP_REQUEST_PROFILE_ABANDON, .id = window});
}

static const rp_client_api remote_api = {
    .size = sizeof(rp_client_api),
    .close = remote_close,
    .upload = remote_upload,
    .fill = remote_fill,
    .alias = remote_alias,
    .release = remote_release,
    .register_graph = remote_register_graph,
    .release_graph = remote_release_graph,
    .execute = remote_execute,
    .register_and_execute = remote_register_and_execute,
    .release_replay = remote_release_replay,
    .seed = remote_seed,
    .flush = remote_flush,
    .sync = remote_sync,
    .read = remote_read,
    .describe_graph = remote_describe_graph,
    .random_state = remote_random_state,
    .counter = remote_counter,
    .dtype_support = remote_dtype_support,
    .allocate = remote_allocate,
    .view = remote_view,
    .write_region = remote_write_region,
    .copy = remote_copy,
    .weaken = remote_weaken,
    .release_weak = remote_release_weak,
    .trim = remote_trim,
    .upgrade = remote_upgrade,
    .is_exclusive = remote_is_exclusive,
    .read_region = remote_read_region,
    .start_read = remote_start_read,
    .poll_read = remote_poll_read,
    .finish_read = remote_finish_read,
    .borrow = remote_borrow,
    .expose = remote_expose,
    .profile_start = remote_profile_start,
    .profile_end = remote_profile_end,
    .profile_abandon = remote_profile_abandon,
    .invite = rp_remote_invite,
    .join = rp_remote_join,
    .split = rp_remote_split,
    .leave = rp_remote_leave,
    .start_exchange = rp_remote_start_exchange,
    .poll_exchange = rp_remote_poll_exchange,
    .finish_exchange = rp_remote_finish_exchange,
    .call_rank = rp_remote_call_rank,
};

rp_status rp_remote_connect(const char *url, const rp_device_options *options,
                            rp_client **out_client) {
    RP_REQUIRE(url);
    RP_REQUIRE(out_client);
    rp_channel *channel = NULL;
    RP_TRY(rp_channel_open(url, options, &channel));
    remote_client *remote = malloc(sizeof *remote);
    if (!remote) {
        rp_channel_close(channel);
        return rp_out_of_memory();
    }
    *remote = (remote_client){{&remote_api}, channel};
    *out_client = &remote->client;
    return RP_OK;
}

bool rp_remote_is_lost(rp_client *client) {
    return rp_channel_is_lost(channel_of(client));
}

bool rp_remote_revive(rp_client *client) {
    return rp_channel_revive(channel_of(client));
}

rp_status rp_remote_list_devices(const char *url, const rp_device_options *options,
                                 rp_device_info **out_devices, size_t *out_count) {
    RP_REQUIRE(url);
    RP_REQUIRE(out_devices);
    RP_REQUIRE(out_count);
    rp_channel *channel = NULL;
    RP_TRY(rp_channel_open(url, options, &channel));
    rp_reply reply;
    rp_status status = rp_channel_ask(channel, &(rp_message){.type = RP_REQUEST_LIST_DEVICES},
                                      RP_REPLY_DEVICES, &reply);
    rp_channel_close(channel);
    RP_TRY(status);
    *out_devices = (rp_device_info *)reply.lists.data;
    *out_count = reply.message.device_count;
    rp_writer_release(&reply.bytes);
    return RP_OK;
}

/* Transfers */

/* Empty if the two are clients of one server. */
static rp_address_text name_peer(rp_client *from, rp_client *to) {
    const rp_address *source = rp_channel_address(channel_of(from));
    return rp_addresses_match(source, rp_channel_address(channel_of(to))) ? (rp_address_text){""}
                                                                          : rp_url_format(source);
}

rp_status rp_remote_can_transfer(rp_client *from, rp_client *to, bool *out_can) {
    rp_address_text peer = name_peer(from, to);
    *out_can = true;
    const rp_message query = {.type = RP_REQUEST_CAN_TAKE, .peer = bytes_of_text(peer.text)};
    return *peer.text ? ask_whether(to, query, out_can) : RP_OK;
}

rp_status rp_remote_transfer(rp_client *from, rp_tensor_id source, rp_client *to, rp_tensor_id id) {
    rp_reply offer;
    RP_TRY(ask(from, (rp_message){.type = RP_REQUEST_OFFER, .id = source}, RP_REPLY_CAPABILITY,
               &offer));
    rp_address_text peer = name_peer(from, to);
    const rp_message take = {.type = RP_REQUEST_TAKE,
                             .id = id,
                             .peer = bytes_of_text(peer.text),
                             .payload = offer.message.payload};
    rp_reply done;
    rp_status status = ask(to, take, RP_REPLY_DONE, &done);
    rp_reply_release(&done);
    rp_reply_release(&offer);
    return status;
}

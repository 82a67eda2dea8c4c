#include "capture/request.h"

#include "base/dtype.h"
#include "base/status.h"
#include "capture/buffer.h"

#include <inttypes.h>
#include <stdlib.h>

rp_status rp_request_create(rp_communicator *communicator, size_t size, rp_request **out_request) {
    RP_TRY(rp_device_submit(communicator->device));
    *out_request = calloc(1, size);
    if (!*out_request) {
        return rp_out_of_memory();
    }
    (*out_request)->communicator = rp_communicator_retain(communicator);
    return RP_OK;
}

/* The device keeps what is sent for as long as it needs it. */
rp_status rp_request_start(rp_request *request, rp_exchange_request exchange, bool wants_result) {
    rp_device *device = request->communicator->device;
    rp_client *client = device->client;
    exchange.id = rp_device_take_id(device);
    exchange.communicator = request->communicator->id;
    rp_status status = client->api->start_exchange(client, &exchange);
    rp_status_free(exchange.sent ? client->api->release(client, exchange.sent) : RP_OK);
    request->exchange = exchange.id;
    request->result = wants_result ? rp_device_take_id(device) : 0;
    return status;
}

rp_status rp_request_refuse(rp_request *request, rp_exchange_request exchange, rp_status mistake) {
    exchange.refusal = rp_status_message(mistake);
    rp_status status = rp_request_start(request, exchange, false);
    rp_status_free(mistake);
    return status;
}

/* What cannot be asked counts as done, so that the caller goes on to wait. */
bool rp_request_poll(rp_request *request) {
    if (!request) {
        return true;
    }
    bool done = false;
    rp_client *client = request->communicator->device->client;
    rp_status status = client->api->poll_exchange(client, request->exchange, &done);
    done |= status != RP_OK;
    rp_status_free(status);
    return done;
}

static rp_status collect(rp_request *request) {
    rp_client *client = request->communicator->device->client;
    RP_TRY(client->api->finish_exchange(client, request->exchange, request->result));
    if (!request->result) {
        return RP_OK;
    }
    rp_status status = request->deliver(request);
    rp_status_free(client->api->release(client, request->result));
    return status;
}

/* Consumes `status`, which has kept it from starting. */
static rp_status finish(rp_request *request, rp_status status) {
    status = status ? status : collect(request);
    if (request->release) {
        request->release(request);
    }
    rp_communicator_release(request->communicator);
    free(request);
    return status;
}

rp_status rp_request_wait(rp_request *request) {
    RP_REQUIRE(request);
    return finish(request, RP_OK);
}

rp_status rp_request_hand_over(rp_request *request, rp_status status, rp_request **out_request) {
    if (status || !out_request) {
        return finish(request, status);
    }
    *out_request = request;
    return RP_OK;
}

/* Payloads */

rp_payload rp_on_host(rp_dtype dtype, uint64_t count, const void *elements) {
    return (rp_payload){dtype, count, (void *)elements, NULL};
}

rp_payload rp_on_device(rp_dtype dtype, rp_buffer *buffer) {
    size_t size = rp_dtype_size(dtype);
    /* Without a buffer, a count of 1 is a mistake that the call reports. */
    return (rp_payload){dtype, buffer && size ? buffer->size / size : 1, NULL, buffer};
}

rp_status rp_payload_check(const rp_communicator *communicator, rp_payload payload) {
    if (!payload.dtype && !payload.count && !payload.buffer) {
        return RP_OK;
    }
    size_t size = 0;
    RP_TRY(rp_array_measure(payload.dtype, RP_SHAPE((rp_dim)payload.count), &size));
    if (!payload.buffer) {
        return size == 0 || payload.host
                   ? RP_OK
                   : rp_fail(RP_INVALID_ARGUMENT, "a payload has elements, but they are NULL");
    }
    if (payload.buffer->device != communicator->device) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "a buffer is of another session (%s) than the rank (%s)",
                       payload.buffer->device->name, communicator->device->name);
    }
    return payload.buffer->size == size
               ? RP_OK
               : rp_fail(RP_INVALID_ARGUMENT,
                         "a buffer has %" PRIu64 " bytes, but %" PRIu64 " elements of %s take %zu",
                         payload.buffer->size, payload.count, rp_dtype_name(payload.dtype), size);
}

rp_status rp_payload_load(rp_device *device, rp_payload payload, rp_tensor_id id) {
    rp_client *client = device->client;
    const rp_array array = {payload.dtype, RP_SHAPE((rp_dim)payload.count), payload.host};
    return payload.buffer
               ? client->api->view(client, id, payload.buffer->id, 0, array.dtype, &array.shape)
               : client->api->upload(client, id, &array);
}

rp_status rp_payload_store(rp_device *device, rp_payload payload, rp_tensor_id id,
                           uint64_t offset) {
    rp_client *client = device->client;
    const rp_region region = {.offset = offset, .size = rp_payload_bytes(payload)};
    if (!payload.buffer) {
        return region.size > 0 ? client->api->read_region(client, id, &region, payload.host)
                               : RP_OK;
    }
    rp_tensor_id part = rp_device_take_id(device);
    const rp_shape shape = RP_SHAPE((rp_dim)region.size);
    RP_TRY(client->api->view(client, part, id, offset, RP_U8, &shape));
    rp_status status = client->api->copy(client, payload.buffer->id, part);
    rp_status_free(client->api->release(client, part));
    return status;
}

rp_status rp_pack_bytes(rp_device *device, rp_tensor_id bucket, rp_region region,
                        rp_tensor_id source) {
    rp_client *client = device->client;
    rp_tensor_id place = rp_device_take_id(device);
    const rp_shape shape = RP_SHAPE((rp_dim)region.size);
    RP_TRY(client->api->view(client, place, bucket, region.offset, RP_U8, &shape));
    rp_status status = client->api->copy(client, place, source);
    rp_status_free(client->api->release(client, place));
    return status;
}

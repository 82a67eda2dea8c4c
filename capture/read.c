#include "reprise/read.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/status.h"
#include "capture/replay.h"
#include "engine/custom.h"
#include "engine/region.h"
#include "server/remote.h"

#include <assert.h>
#include <stdlib.h>

struct rp_reading {
    rp_device *device;
    rp_pending_read *pending;
    rp_tensor_id ids[];
};

static rp_status find_ids(rp_tensor *const *tensors, size_t count, rp_reading *reading) {
    for (size_t index = 0; index < count; index++) {
        if (!tensors[index]) {
            return rp_fail(RP_INVALID_ARGUMENT, "tensor %zu of a read is NULL", index);
        }
        rp_content content;
        RP_TRY(rp_tensor_content(tensors[index], &content));
        if (index > 0 && content.device != reading->device) {
            return rp_fail(RP_INVALID_ARGUMENT,
                           "a read takes one device, but tensor 0 is on %s and tensor %zu on %s",
                           rp_device_name(reading->device), index, rp_device_name(content.device));
        }
        reading->device = content.device;
        reading->ids[index] = content.id;
    }
    return RP_OK;
}

static rp_reading *allocate(size_t count) {
    return calloc(1, sizeof(rp_reading) + count * sizeof(rp_tensor_id));
}

/* Frees the reading if `status`, of finding its ids, is bad, or if it cannot start. */
static rp_status start(rp_reading *reading, size_t count, rp_status status,
                       rp_reading **out_reading) {
    assert(status || reading->device);
    status = status ? status : rp_device_submit(reading->device);
    if (!status) {
        rp_client *client = reading->device->client;
        status = client->api->start_read(client, reading->ids, count, &reading->pending);
    }
    if (status) {
        free(reading);
        return status;
    }
    rp_device_retain(reading->device);
    *out_reading = reading;
    return RP_OK;
}

rp_status rp_reading_start(rp_tensor *const *tensors, size_t count, rp_reading **out_reading) {
    RP_REQUIRE(tensors);
    RP_REQUIRE(out_reading);
    if (count == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "a read needs at least one tensor");
    }
    RP_TRY(rp_read_count_check(count));
    rp_reading *reading = allocate(count);
    return reading ? start(reading, count, find_ids(tensors, count, reading), out_reading)
                   : rp_out_of_memory();
}

rp_status rp_replay_read_outputs(rp_replay *replay, rp_reading **out_reading) {
    uint32_t count = rp_replay_slot_count(replay, RP_SLOT_OUTPUT);
    rp_reading *reading = allocate(count);
    if (!reading) {
        return rp_out_of_memory();
    }
    reading->device = replay->device;
    for (uint32_t index = 0; index < count; index++) {
        reading->ids[index] = replay->slots[RP_SLOT_OUTPUT][index].value;
    }
    return start(reading, count, rp_read_count_check(count), out_reading);
}

bool rp_reading_poll(rp_reading *reading) {
    if (!reading) {
        return true;
    }
    rp_client *client = reading->device->client;
    return client->api->poll_read(client, reading->pending);
}

/* A nap is a small part of the time that has passed, and so delays the outcome by no more. */
bool rp_reading_wait(rp_reading *reading, int timeout_ms) {
    int64_t begin_ns = 0;
    while (!rp_reading_poll(reading)) {
        begin_ns = begin_ns ? begin_ns : rp_now_ns();
        int64_t waited_ns = rp_now_ns() - begin_ns;
        if (waited_ns / 1000000 >= timeout_ms) {
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = rp_min_i64(waited_ns / 32, 1000000)}, NULL);
    }
    return true;
}

rp_status rp_reading_finish(rp_reading *reading, rp_array *out_arrays) {
    RP_REQUIRE(reading);
    rp_client *client = reading->device->client;
    rp_status status = client->api->finish_read(client, reading->pending, out_arrays);
    rp_device_release(reading->device);
    free(reading);
    return status;
}

rp_status rp_tensor_read_many(rp_tensor *const *tensors, size_t count, rp_array *out_arrays) {
    RP_REQUIRE(out_arrays);
    rp_reading *reading = NULL;
    RP_TRY(rp_reading_start(tensors, count, &reading));
    return rp_reading_finish(reading, out_arrays);
}

static bool are_remote(const rp_device *one, const rp_device *other) {
    return one->kind == RP_DEVICE_REMOTE && other->kind == RP_DEVICE_REMOTE;
}

static rp_status transfer(rp_content source, rp_device *device, rp_tensor **out_tensor) {
    rp_content copy = {device, rp_device_take_id(device), source.type};
    RP_TRY(
        rp_remote_transfer(source.device->gate.session, source.id, device->gate.session, copy.id));
    return rp_tensor_adopt(copy, out_tensor);
}

rp_status rp_tensor_transfer(rp_tensor *tensor, rp_device *device, rp_tensor **out_tensor) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(device);
    RP_REQUIRE(out_tensor);
    RP_TRY(rp_refuse_handlers());
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    if (!are_remote(content.device, device)) {
        return rp_fail(RP_INVALID_ARGUMENT, "a transfer is between remote devices, not %s and %s",
                       content.device->name, device->name);
    }
    return transfer(content, device, out_tensor);
}

rp_status rp_tensor_to(rp_tensor *tensor, rp_device *device, rp_tensor **out_tensor) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(device);
    RP_REQUIRE(out_tensor);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    if (content.device == device) {
        return rp_tensor_alias(tensor, out_tensor);
    }
    bool direct = false;
    if (are_remote(content.device, device)) {
        RP_TRY(rp_refuse_handlers());
        RP_TRY(rp_remote_can_transfer(content.device->gate.session, device->gate.session, &direct));
    }
    if (direct) {
        return transfer(content, device, out_tensor);
    }
    rp_array array;
    RP_TRY(rp_tensor_read(tensor, &array));
    rp_status status = rp_tensor_upload(device, &array, out_tensor);
    rp_array_release(&array);
    return status;
}

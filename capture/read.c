#include "reprise/read.h"

#include "base/status.h"
#include "capture/device.h"
#include "engine/region.h"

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

static rp_status start(rp_tensor *const *tensors, size_t count, rp_reading *reading) {
    RP_TRY(find_ids(tensors, count, reading));
    assert(reading->device);
    RP_TRY(rp_device_submit(reading->device));
    rp_client *client = reading->device->client;
    return client->api->start_read(client, reading->ids, count, &reading->pending);
}

rp_status rp_reading_start(rp_tensor *const *tensors, size_t count, rp_reading **out_reading) {
    RP_REQUIRE(tensors);
    RP_REQUIRE(out_reading);
    if (count == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "a read needs at least one tensor");
    }
    RP_TRY(rp_read_count_check(count));
    rp_reading *reading = calloc(1, sizeof *reading + count * sizeof *reading->ids);
    if (!reading) {
        return rp_out_of_memory();
    }
    rp_status status = start(tensors, count, reading);
    if (status) {
        free(reading);
        return status;
    }
    rp_device_retain(reading->device);
    *out_reading = reading;
    return RP_OK;
}

bool rp_reading_poll(rp_reading *reading) {
    if (!reading) {
        return true;
    }
    rp_client *client = reading->device->client;
    return client->api->poll_read(client, reading->pending);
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

rp_status rp_tensor_to(rp_tensor *tensor, rp_device *device, rp_tensor **out_tensor) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(device);
    RP_REQUIRE(out_tensor);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    if (content.device == device) {
        return rp_tensor_alias(tensor, out_tensor);
    }
    rp_array array;
    RP_TRY(rp_tensor_read(tensor, &array));
    rp_status status = rp_tensor_upload(device, &array, out_tensor);
    rp_array_release(&array);
    return status;
}

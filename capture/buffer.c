#include "capture/buffer.h"

#include "base/dtype.h"
#include "base/status.h"
#include "capture/device.h"
#include "engine/region.h"

#include <inttypes.h>
#include <stdlib.h>

struct rp_weak_buffer {
    rp_device *device;
    rp_weak_id id;
    uint64_t size;
};

/* Takes over an id. After an error it has been released. */
static rp_status adopt(rp_device *device, rp_tensor_id id, uint64_t size, rp_buffer **out_buffer) {
    rp_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        rp_status_free(device->client->api->release(device->client, id));
        return rp_out_of_memory();
    }
    *buffer = (rp_buffer){rp_device_retain(device), id, size};
    *out_buffer = buffer;
    return RP_OK;
}

static rp_status create_view(rp_device *device, rp_tensor_id source, uint64_t offset, uint64_t size,
                             rp_buffer **out_view) {
    RP_TRY(rp_buffer_size_check(size));
    RP_TRY(rp_device_submit(device));
    rp_tensor_id id = rp_device_take_id(device);
    const rp_shape shape = RP_SHAPE((rp_dim)size);
    RP_TRY(device->client->api->view(device->client, id, source, offset, RP_U8, &shape));
    return adopt(device, id, size, out_view);
}

/* The client would make a failure of a bad region, at the cost of the buffer's content. */
static rp_status check_region(const rp_buffer *buffer, const rp_region *region) {
    return rp_region_measure(region, buffer->size, &(size_t){0});
}

rp_status rp_buffer_allocate(rp_device *device, uint64_t size, rp_buffer **out_buffer) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_buffer);
    RP_TRY(rp_buffer_size_check(size));
    RP_TRY(rp_device_submit(device));
    rp_tensor_id id = rp_device_take_id(device);
    RP_TRY(device->client->api->allocate(device->client, id, size));
    return adopt(device, id, size, out_buffer);
}

rp_status rp_buffer_view(rp_buffer *buffer, uint64_t offset, uint64_t size, rp_buffer **out_view) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(out_view);
    RP_TRY(check_region(buffer, &(rp_region){.offset = offset, .size = size}));
    return create_view(buffer->device, buffer->id, offset, size, out_view);
}

/* Queued ops name only tensors, so nothing has to be submitted first. */
void rp_buffer_release(rp_buffer *buffer) {
    if (buffer) {
        /* A device that cannot be reached frees the bytes when the session ends. */
        rp_client *client = buffer->device->client;
        rp_status_free(client->api->release(client, buffer->id));
        rp_device_release(buffer->device);
        free(buffer);
    }
}

uint64_t rp_buffer_size(const rp_buffer *buffer) {
    return buffer ? buffer->size : 0;
}

rp_device *rp_buffer_device(const rp_buffer *buffer) {
    return buffer ? buffer->device : NULL;
}

/* Reading and writing */

rp_status rp_buffer_write_region(rp_buffer *buffer, const rp_region *region, const void *data) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(region);
    RP_TRY(check_region(buffer, region));
    RP_TRY(rp_device_submit(buffer->device));
    rp_client *client = buffer->device->client;
    return client->api->write_region(client, buffer->id, region, data);
}

rp_status rp_buffer_read_region(rp_buffer *buffer, const rp_region *region, void *out_data) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(region);
    RP_TRY(check_region(buffer, region));
    RP_TRY(rp_device_submit(buffer->device));
    rp_client *client = buffer->device->client;
    return client->api->read_region(client, buffer->id, region, out_data);
}

rp_status rp_buffer_write(rp_buffer *buffer, uint64_t offset, const void *data, uint64_t size) {
    return rp_buffer_write_region(buffer, &(rp_region){.offset = offset, .size = size}, data);
}

rp_status rp_buffer_read(rp_buffer *buffer, uint64_t offset, void *out_data, uint64_t size) {
    return rp_buffer_read_region(buffer, &(rp_region){.offset = offset, .size = size}, out_data);
}

rp_status rp_buffer_copy(rp_buffer *buffer, rp_buffer *source) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(source);
    if (buffer->device != source->device) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "cannot copy a buffer on %s to one on another device, %s",
                       rp_device_name(source->device), rp_device_name(buffer->device));
    }
    if (buffer->size != source->size) {
        return rp_fail(RP_INVALID_ARGUMENT, "cannot copy %" PRIu64 " bytes to a buffer of %" PRIu64,
                       source->size, buffer->size);
    }
    RP_TRY(rp_device_submit(buffer->device));
    rp_client *client = buffer->device->client;
    return client->api->copy(client, buffer->id, source->id);
}

rp_status rp_buffer_is_exclusive(rp_buffer *buffer, bool *out_exclusive) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(out_exclusive);
    RP_TRY(rp_device_submit(buffer->device));
    rp_client *client = buffer->device->client;
    return client->api->is_exclusive(client, buffer->id, out_exclusive);
}

/* Weak references */

rp_status rp_buffer_weaken(rp_buffer *buffer, rp_weak_buffer **out_weak) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(out_weak);
    rp_device *device = buffer->device;
    RP_TRY(rp_device_submit(device));
    rp_weak_id id = rp_device_take_id(device);
    rp_weak_buffer *weak = malloc(sizeof *weak);
    if (!weak) {
        return rp_out_of_memory();
    }
    rp_status status = device->client->api->weaken(device->client, id, buffer->id);
    if (status) {
        free(weak);
        return status;
    }
    *weak = (rp_weak_buffer){rp_device_retain(device), id, buffer->size};
    *out_weak = weak;
    return RP_OK;
}

rp_status rp_weak_buffer_upgrade(rp_weak_buffer *weak, rp_buffer **out_buffer) {
    RP_REQUIRE(weak);
    RP_REQUIRE(out_buffer);
    rp_device *device = weak->device;
    RP_TRY(rp_device_submit(device));
    rp_tensor_id id = rp_device_take_id(device);
    bool alive = false;
    RP_TRY(device->client->api->upgrade(device->client, id, weak->id, &alive));
    *out_buffer = NULL;
    return alive ? adopt(device, id, weak->size, out_buffer) : RP_OK;
}

void rp_weak_buffer_release(rp_weak_buffer *weak) {
    if (weak) {
        rp_client *client = weak->device->client;
        rp_status_free(client->api->release_weak(client, weak->id));
        rp_device_release(weak->device);
        free(weak);
    }
}

/* Tensors */

rp_status rp_tensor_from_buffer(rp_buffer *buffer, rp_dtype dtype, rp_shape shape,
                                rp_tensor **out_tensor) {
    RP_REQUIRE(buffer);
    RP_REQUIRE(out_tensor);
    size_t size = 0;
    RP_TRY(rp_array_measure(dtype, shape, &size));
    if (size != buffer->size) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s takes %zu bytes, but the buffer has %" PRIu64,
                       rp_shape_format(dtype, &shape).text, size, buffer->size);
    }
    rp_device *device = buffer->device;
    RP_TRY(rp_device_submit(device));
    const rp_content content = {device, rp_device_take_id(device), {dtype, shape}};
    RP_TRY(device->client->api->view(device->client, content.id, buffer->id, 0, dtype, &shape));
    return rp_tensor_adopt(content, out_tensor);
}

rp_status rp_buffer_from_tensor(rp_tensor *tensor, rp_buffer **out_buffer) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(out_buffer);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    size_t size = 0;
    RP_TRY(rp_array_measure(content.type.dtype, content.type.shape, &size));
    return create_view(content.device, content.id, 0, size, out_buffer);
}

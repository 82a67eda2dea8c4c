#include "capture/device.h"

#include "base/status.h"
#include "capture/streams.h"
#include "engine/engine.h"
#include "engine/options.h"
#include "server/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rp_status open_client(const char *name, const rp_device_options *options,
                             rp_client **out_client) {
    if (strstr(name, "://")) {
        if (options->memory_limit) {
            return rp_fail(RP_INVALID_ARGUMENT, "%s: only the server can set its memory_limit",
                           name);
        }
        return rp_remote_connect(name, options->timeout_ms, out_client);
    }
    rp_engine *engine = NULL;
    RP_TRY(rp_engine_open(name, options, &engine));
    rp_status status = rp_engine_connect(engine, out_client);
    rp_engine_release(engine);
    return status;
}

rp_status rp_device_open(const char *name, const rp_device_options *options,
                         rp_device **out_device) {
    RP_REQUIRE(name);
    RP_REQUIRE(out_device);
    rp_device_options whole;
    RP_TRY(rp_device_options_read(options, &whole));
    size_t name_size = strlen(name) + 1;
    rp_device *device = calloc(1, sizeof *device + name_size);
    if (!device) {
        return rp_out_of_memory();
    }
    rp_status status = rp_streams_create(whole.queue_length, &device->streams);
    status = status ? status : open_client(name, &whole, &device->client);
    if (status) {
        rp_streams_release(device->streams);
        free(device);
        return status;
    }
    atomic_init(&device->references, 1);
    pthread_mutex_init(&device->types_lock, NULL);
    memcpy(device->name, name, name_size);
    *out_device = device;
    return RP_OK;
}

rp_device *rp_device_retain(rp_device *device) {
    atomic_fetch_add(&device->references, 1);
    return device;
}

void rp_device_release(rp_device *device) {
    if (device && atomic_fetch_sub(&device->references, 1) == 1) {
        device->client->api->close(device->client);
        rp_streams_release(device->streams);
        pthread_mutex_destroy(&device->types_lock);
        free(device);
    }
}

uint64_t rp_device_take_id(rp_device *device) {
    return atomic_fetch_add(&device->last_id, 1) + 1;
}

const char *rp_device_name(const rp_device *device) {
    return device ? device->name : "";
}

rp_client *rp_device_client(rp_device *device) {
    return device ? device->client : NULL;
}

rp_status rp_device_flush(rp_device *device) {
    RP_REQUIRE(device);
    RP_TRY(rp_device_submit(device));
    return device->client->api->flush(device->client);
}

rp_status rp_device_sync(rp_device *device) {
    RP_REQUIRE(device);
    RP_TRY(rp_device_submit(device));
    return device->client->api->sync(device->client);
}

rp_status rp_device_seed(rp_device *device, uint64_t seed) {
    RP_REQUIRE(device);
    RP_TRY(rp_device_submit(device));
    return device->client->api->seed(device->client, (rp_random_state){.seed = seed});
}

rp_status rp_device_counter(rp_device *device, rp_counter counter, uint64_t *out_value) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_value);
    return device->client->api->counter(device->client, counter, out_value);
}

rp_status rp_device_dtype_support(rp_device *device, rp_dtype dtype, unsigned *out_support) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_support);
    return device->client->api->dtype_support(device->client, dtype, out_support);
}

rp_status rp_device_trim(rp_device *device) {
    RP_REQUIRE(device);
    RP_TRY(rp_device_submit(device));
    return device->client->api->trim(device->client);
}

static rp_status list_local_devices(rp_device_info **out_devices, size_t *out_count) {
    size_t count = 1;
    while (rp_engine_device_name(count)) {
        count++;
    }
    rp_device_info *devices = calloc(count, sizeof *devices);
    if (!devices) {
        return rp_out_of_memory();
    }
    for (size_t index = 0; index < count; index++) {
        rp_device_info *device = &devices[index];
        snprintf(device->name, sizeof device->name, "%s", rp_engine_device_name(index));
        device->live_bytes = rp_engine_device_live_bytes(index);
    }
    *out_devices = devices;
    *out_count = count;
    return RP_OK;
}

rp_status rp_device_list(const char *url, const rp_device_options *options,
                         rp_device_info **out_devices, size_t *out_count) {
    RP_REQUIRE(out_devices);
    RP_REQUIRE(out_count);
    rp_device_options whole;
    RP_TRY(rp_device_options_read(options, &whole));
    return url ? rp_remote_list_devices(url, whole.timeout_ms, out_devices, out_count)
               : list_local_devices(out_devices, out_count);
}

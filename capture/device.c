#include "capture/device.h"

#include "base/status.h"
#include "capture/streams.h"
#include "engine/engine.h"
#include "engine/options.h"
#include "server/remote.h"

#include <stdio.h>
#include <stdlib.h>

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
    RP_TRY(rp_device_submit(device));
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
    rp_streams_forget_graphs(device);
    return device->client->api->trim(device->client);
}

rp_status rp_device_list(const char *url, const rp_device_options *options,
                         rp_device_info **out_devices, size_t *out_count) {
    RP_REQUIRE(out_devices);
    RP_REQUIRE(out_count);
    rp_device_options whole;
    RP_TRY(rp_device_options_read(options, &whole));
    return url ? rp_remote_list_devices(url, &whole, out_devices, out_count)
               : rp_engine_list(out_devices, out_count);
}

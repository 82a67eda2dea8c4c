#include "base/status.h"
#include "capture/device.h"
#include "reprise/profile.h"

static bool has_profiling(const rp_device *device) {
    const rp_client_api *entries = &device->gate.entries;
    return entries->profile_start && entries->profile_end && entries->profile_abandon;
}

rp_status rp_profile_start(rp_device *device, rp_window_detail detail, rp_window_id *out_window) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_window);
    *out_window = 0;
    if (detail != RP_WINDOW_TOTALS && detail != RP_WINDOW_KERNELS) {
        return rp_fail(RP_INVALID_ARGUMENT, "%u is not a detail of profiling", (unsigned)detail);
    }
    if (!has_profiling(device)) {
        return RP_OK;
    }
    RP_TRY(rp_device_submit(device));
    rp_window_id window = rp_device_take_id(device);
    RP_TRY(device->client->api->profile_start(device->client, window, detail));
    *out_window = window;
    return RP_OK;
}

rp_status rp_profile_end(rp_device *device, rp_window_id window, bool flush,
                         rp_timings **out_timings) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_timings);
    if (!has_profiling(device)) {
        return rp_fail(RP_UNSUPPORTED, "the client of \"%s\" has no profiling", device->name);
    }
    rp_status status = flush ? rp_device_submit(device) : RP_OK;
    if (status) {
        rp_status_free(rp_profile_abandon(device, window));
        return status;
    }
    return device->client->api->profile_end(device->client, window, out_timings);
}

rp_status rp_profile_abandon(rp_device *device, rp_window_id window) {
    RP_REQUIRE(device);
    return window ? device->client->api->profile_abandon(device->client, window) : RP_OK;
}

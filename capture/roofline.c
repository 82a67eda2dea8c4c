/* A device's roofline, from replays of two graphs. Each grows until a run is long enough to show
 * the device's limit, so that an interpreter and a GPU are both measured in little time. */
#include "base/status.h"
#include "capture/device.h"
#include "reprise/ops.h"
#include "reprise/profile.h"

#include <math.h>

enum {
    RUNS = 6 /* of which the fastest counts */
};

typedef struct probe {
    /* Gives the result, and the FLOPs or bytes that it takes. */
    rp_tensor *(*record)(rp_capture *capture, rp_dim size, double *out_work);
    rp_dim first_size;
    rp_dim growth;
    rp_dim last_size;
    double enough_ns;
} probe;

static rp_tensor *record_matmul(rp_capture *capture, rp_dim size, double *out_work) {
    *out_work = 2 * pow((double)size, 3);
    return rp_matmul(rp_capture_state_filled(capture, "a", RP_F32, RP_SHAPE(size, size), 0.7),
                     rp_capture_state_filled(capture, "b", RP_F32, RP_SHAPE(size, size), 0.3));
}

static rp_tensor *record_copy(rp_capture *capture, rp_dim size, double *out_work) {
    *out_work = 2 * (double)size * sizeof(float);
    return rp_capture_state_filled(capture, "a", RP_F32, RP_SHAPE(size), 0.7);
}

static const probe matmul = {record_matmul, 64, 4, 4096, 2e6};
/* The last size is beyond most caches, and any compiled device gets there. */
static const probe copy = {record_copy, 1 << 17, 16, 1 << 25, 2e7};

static rp_status time_run(rp_device *device, rp_replay *replay, double *out_ns) {
    rp_window_id window = 0;
    RP_TRY(rp_profile_start(device, RP_WINDOW_TOTALS, &window));
    rp_status status = rp_replay_run(replay);
    status = status ? status : rp_device_sync(device);
    if (status) {
        rp_status_free(rp_profile_abandon(device, window));
        return status;
    }
    rp_timings *timings = NULL;
    RP_TRY(rp_profile_end(device, window, false, &timings));
    *out_ns = fmax((double)timings->device_ns, 1);
    rp_free(timings);
    return RP_OK;
}

static rp_status time_graph(rp_device *device, rp_graph *graph, double *out_ns) {
    rp_replay *replay = NULL;
    rp_status status = rp_replay_create(device, graph, &replay);
    *out_ns = INFINITY;
    for (int run = 0; run < RUNS && !status; run++) {
        double ns = INFINITY;
        status = time_run(device, replay, &ns);
        *out_ns = fmin(*out_ns, ns);
    }
    rp_replay_release(replay);
    return status;
}

/* Gives work per nanosecond, which is billions a second. */
static rp_status measure(rp_device *device, const probe *with, double *out_rate) {
    double ns = 0;
    for (rp_dim size = with->first_size; size <= with->last_size && ns < with->enough_ns;
         size *= with->growth) {
        double work = 0;
        rp_graph *graph = NULL;
        rp_capture *capture = rp_capture_begin();
        rp_capture_output(capture, "result", with->record(capture, size, &work));
        RP_TRY(rp_capture_end(capture, &graph));
        rp_status status = time_graph(device, graph, &ns);
        rp_graph_release(graph);
        RP_TRY(status);
        *out_rate = work / ns;
    }
    return RP_OK;
}

rp_status rp_device_measure_roofline(rp_device *device, rp_roofline *out_roofline) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_roofline);
    rp_roofline roofline = {0};
    rp_status status = measure(device, &matmul, &roofline.gflops_per_s);
    status = status ? status : measure(device, &copy, &roofline.gb_per_s);
    /* Nothing else is likely to reuse such blocks. */
    rp_status_free(device->client->api->trim(device->client));
    if (!status) {
        *out_roofline = roofline;
    }
    return status;
}

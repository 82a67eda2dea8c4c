#include "bench/measure.h"
#include "bench/study.h"
#include "common/progress.h"
#include "common/random.h"
#include "common/report.h"

#include <reprise/reprise.h>

#include <inttypes.h>
#include <stdio.h>

enum {
    LENGTHS = 300,
    HEADS = 8,
    HEAD_WIDTH = 64
};

static const char *const input_names[3] = {"q", "k", "v"};

/* For that length alone, or for any if it is RP_VARIES. */
static rp_status create_replay(rp_device *device, rp_dim length, rp_replay **out_replay) {
    rp_capture *capture = rp_capture_begin();
    rp_dim extent = length == RP_VARIES ? rp_capture_dim(capture, "length") : length;
    rp_tensor *qkv[3];
    for (int i = 0; i < 3; i++) {
        qkv[i] =
            rp_capture_input(capture, input_names[i], RP_F32, RP_SHAPE(HEADS, extent, HEAD_WIDTH));
    }
    rp_capture_output(capture, "result", rp_attention(qkv[0], qkv[1], qkv[2], NULL, true));
    rp_graph *graph = NULL;
    RP_TRY(rp_capture_end(capture, &graph));
    rp_status status = rp_replay_create(device, graph, out_replay);
    rp_graph_release(graph);
    return status;
}

static rp_status run_length(rp_device *device, rp_replay *replay, int64_t length) {
    uint64_t seed = 1;
    for (int i = 0; i < 3; i++) {
        RP_TRY(
            write_uniform(replay, input_names[i], RP_SHAPE(HEADS, length, HEAD_WIDTH), 1, &seed));
    }
    RP_TRY(rp_replay_run(replay));
    return rp_device_sync(device);
}

static rp_status time_length(rp_device *device, rp_replay *replay, int64_t length,
                             double duration_ms, double *total_ms) {
    double step_ms = 0;
    RP_TRY(run_length(device, replay, length));
    RP_TRY(measure_step(device, replay, duration_ms, &step_ms));
    *total_ms += step_ms;
    return RP_OK;
}

static rp_status time_specialised(rp_device *device, int64_t length, double duration_ms,
                                  double *total_ms) {
    rp_replay *replay = NULL;
    RP_TRY(create_replay(device, length, &replay));
    rp_status status = time_length(device, replay, length, duration_ms, total_ms);
    rp_replay_release(replay);
    return status;
}

typedef struct comparison {
    uint64_t plans_built;
    int64_t count;
    double generic_ms; /* both are sums over the lengths compared */
    double specialised_ms;
} comparison;

static rp_status compare(rp_device *device, rp_replay *generic, int64_t every, double duration_ms,
                         comparison *result) {
    for (int64_t length = 1; length <= LENGTHS; length++) {
        RP_TRY(run_length(device, generic, length));
    }
    RP_TRY(rp_device_counter(device, RP_COUNTER_PLANS_BUILT, &result->plans_built));
    result->count = (LENGTHS - 1) / every + 1;
    double share_ms = duration_ms / (double)result->count;
    for (int64_t i = 0; i < result->count; i++) {
        int64_t length = LENGTHS - i * every;
        if (progress_due()) {
            progress_draw(i, result->count, "length %" PRId64, length);
        }
        RP_TRY(time_specialised(device, length, share_ms, &result->specialised_ms));
        RP_TRY(time_length(device, generic, length, share_ms, &result->generic_ms));
    }
    return RP_OK;
}

rp_status bench_lengths(const study_setup *setup) {
    rp_replay *generic = NULL;
    RP_TRY(create_replay(setup->device, RP_VARIES, &generic));
    comparison result = {0};
    rp_status status = compare(setup->device, generic, setup->every, setup->duration_ms, &result);
    progress_clear();
    rp_replay_release(generic);
    RP_TRY(status);
    double ratio = result.generic_ms / result.specialised_ms;
    if (setup->json) {
        return print_json(json_pack("{s:s, s:i, s:I, s:I, s:f, s:f, s:f}", "workload", "lengths",
                                    "lengths", LENGTHS, "plans_built",
                                    (json_int_t)result.plans_built, "lengths_compared",
                                    (json_int_t)result.count, "generic_ms", result.generic_ms,
                                    "specialised_ms", result.specialised_ms, "ratio", ratio));
    }
    printf("%d lengths built %" PRIu64 " plans\n", LENGTHS, result.plans_built);
    printf("%" PRId64 " of them take %.3f ms in all, %.2f times the %.3f ms of specialised code\n",
           result.count, result.generic_ms, ratio, result.specialised_ms);
    return RP_OK;
}

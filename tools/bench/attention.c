#include "bench/study.h"
#include "common/report.h"

#include <reprise/reprise.h>

#include <inttypes.h>
#include <stdio.h>

enum {
    HEADS = 4,
    HEAD_WIDTH = 64,
    FIRST_CONTEXT = 1024,
    LAST_CONTEXT = 4096
};

static rp_status create_replay(rp_device *device, int64_t context, rp_replay **out_replay) {
    static const char *const names[3][2] = {{"q", "dq"}, {"k", "dk"}, {"v", "dv"}};
    rp_capture *capture = rp_capture_begin();
    rp_shape shape = RP_SHAPE(HEADS, context, HEAD_WIDTH);
    rp_tensor *qkv[3];
    for (int i = 0; i < 3; i++) {
        qkv[i] = rp_capture_state_filled(capture, names[i][0], RP_F32, shape, 0.1);
    }
    rp_tensor *attended = rp_attention(qkv[0], qkv[1], qkv[2], NULL, true);
    rp_tensor *loss = rp_mse_loss(attended, rp_zeros(capture, RP_F32, shape));
    for (int i = 0; i < 3; i++) {
        rp_capture_output(capture, names[i][1], rp_grad(loss, qkv[i]));
    }
    rp_graph *graph = NULL;
    RP_TRY(rp_capture_end(capture, &graph));
    rp_status status = rp_replay_create(device, graph, out_replay);
    rp_graph_release(graph);
    return status;
}

static rp_status measure_workspace(rp_device *device, rp_replay *replay, uint64_t *out_bytes) {
    rp_window_id window = 0;
    RP_TRY(rp_profile_start(device, RP_WINDOW_KERNELS, &window));
    rp_status status = rp_replay_run(replay);
    status = status ? status : rp_device_sync(device);
    if (status) {
        rp_status_free(rp_profile_abandon(device, window));
        return status;
    }
    rp_timings *timings = NULL;
    RP_TRY(rp_profile_end(device, window, false, &timings));
    bool is_known = timings->plan_count == 1;
    *out_bytes = is_known ? timings->plans[0].workspace_bytes : 0;
    rp_free(timings);
    return is_known ? RP_OK : rp_fail(RP_UNSUPPORTED, "the device does not tell its workspace");
}

static rp_status add_row(const study_setup *setup, int64_t context, json_t *rows) {
    rp_replay *replay = NULL;
    uint64_t bytes = 0;
    RP_TRY(create_replay(setup->device, context, &replay));
    rp_status status = measure_workspace(setup->device, replay, &bytes);
    rp_replay_release(replay);
    RP_TRY(status);
    if (!setup->json) {
        printf("context %" PRId64 ": %.1f MiB of workspace\n", context, (double)bytes / (1 << 20));
    }
    json_t *row = json_pack("{s:I, s:I}", "context", (json_int_t)context, "workspace_bytes",
                            (json_int_t)bytes);
    return json_array_append_new(rows, row) == 0 ? RP_OK : out_of_memory();
}

rp_status bench_attention(const study_setup *setup) {
    json_t *rows = json_array();
    rp_status status = RP_OK;
    for (int64_t context = FIRST_CONTEXT; context <= LAST_CONTEXT && !status; context *= 2) {
        status = add_row(setup, context, rows);
    }
    if (!status && setup->json) {
        status = print_json(json_pack("{s:s, s:i, s:i, s:O}", "workload", "attention", "heads",
                                      HEADS, "head_width", HEAD_WIDTH, "contexts", rows));
    }
    json_decref(rows);
    return status;
}

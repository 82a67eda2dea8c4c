#include "bench/measure.h"
#include "bench/study.h"
#include "bench/workloads.h"
#include "common/options.h"
#include "common/report.h"
#include "common/timing.h"

#include <reprise/profile.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 5
};

/* Each is the time of a step. They are measured in turns, and their medians count. */
enum {
    NEVER,   /* in a session that has never had a window */
    OFF,     /* in one whose windows are closed */
    ON,      /* inside a window that times kernels */
    KERNELS, /* the sum of a profile's kernels */
    FIGURES
};

typedef struct session {
    rp_device *device;
    rp_replay *replay;
} session;

static rp_status measure_in_window(const session *in, double duration_ms, double *out_ms) {
    rp_window_id window = 0;
    RP_TRY(rp_profile_start(in->device, RP_WINDOW_KERNELS, &window));
    RP_TRY(measure_step(in->device, in->replay, duration_ms, out_ms));
    return rp_profile_abandon(in->device, window);
}

static rp_status measure_round(const session *plain, const session *profiled, double duration_ms,
                               double out_ms[FIGURES]) {
    const rp_profile_options options = {.size = sizeof options, .skip_roofline = true};
    rp_profile *profile = NULL;
    RP_TRY(rp_replay_profile(profiled->replay, &options, &profile));
    out_ms[KERNELS] = profile->kernel_ms;
    rp_profile_release(profile);
    RP_TRY(measure_step(plain->device, plain->replay, duration_ms, &out_ms[NEVER]));
    RP_TRY(measure_step(profiled->device, profiled->replay, duration_ms, &out_ms[OFF]));
    return measure_in_window(profiled, duration_ms, &out_ms[ON]);
}

static rp_status measure_rounds(const session sessions[2], double duration_ms,
                                double out_ms[FIGURES]) {
    samples *series = calloc(FIGURES, sizeof *series);
    if (!series) {
        return out_of_memory();
    }
    rp_status status = RP_OK;
    for (int round = 0; round < ROUNDS && !status; round++) {
        status = measure_round(&sessions[0], &sessions[1], duration_ms / ROUNDS, out_ms);
        for (int figure = 0; figure < FIGURES; figure++) {
            samples_add(&series[figure], out_ms[figure]);
        }
    }
    for (int figure = 0; figure < FIGURES; figure++) {
        out_ms[figure] = samples_median(&series[figure]);
    }
    free(series);
    return status;
}

static rp_status measure_workload(const workload *chosen, rp_device *const devices[2],
                                  double duration_ms, double out_ms[FIGURES]) {
    rp_graph *graph = NULL;
    RP_TRY(workload_capture(chosen, &graph));
    session sessions[] = {{devices[0], NULL}, {devices[1], NULL}};
    rp_status status = RP_OK;
    for (size_t i = 0; i < COUNT_OF(sessions) && !status; i++) {
        status = rp_replay_create(devices[i], graph, &sessions[i].replay);
        status = status ? status : workload_bind_random(chosen, graph, sessions[i].replay);
    }
    status = status ? status : measure_rounds(sessions, duration_ms, out_ms);
    rp_replay_release(sessions[0].replay);
    rp_replay_release(sessions[1].replay);
    rp_graph_release(graph);
    return status;
}

static rp_status measure(rp_device *const devices[2], double duration_ms, json_t *rows,
                         bool prints) {
    static const char *const names[] = {"tiny", "mlp", "cnn", "gpt"};
    if (prints) {
        printf("%-8s %10s %14s %14s %14s\n", "workload", "step ms", "kernels / step", "off / step",
               "on / step");
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        double ms[FIGURES] = {0};
        RP_TRY(measure_workload(find_workload(names[i]), devices, duration_ms, ms));
        json_array_append_new(rows, json_pack("{s:s, s:f, s:f, s:f, s:f}", "workload", names[i],
                                              "step_ms", ms[NEVER], "kernel_ms", ms[KERNELS],
                                              "off_step_ms", ms[OFF], "on_step_ms", ms[ON]));
        if (prints) {
            printf("%-8s %10.4g %14.3f %14.3f %14.3f\n", names[i], ms[NEVER],
                   ms[KERNELS] / ms[NEVER], ms[OFF] / ms[NEVER], ms[ON] / ms[NEVER]);
        }
    }
    return RP_OK;
}

rp_status bench_profiling(const study_setup *setup) {
    rp_device_options separate = *setup->options;
    separate.separate = true;
    rp_device *devices[2] = {NULL, NULL};
    json_t *rows = json_array();
    rp_status status = rp_device_open(setup->device_name, &separate, &devices[0]);
    status = status ? status : rp_device_open(setup->device_name, &separate, &devices[1]);
    status = status ? status : measure(devices, setup->duration_ms, rows, !setup->json);
    if (!status && setup->json) {
        status = print_json(json_pack("{s:s, s:O}", "workload", "profiling", "workloads", rows));
    }
    json_decref(rows);
    rp_device_release(devices[0]);
    rp_device_release(devices[1]);
    return status;
}

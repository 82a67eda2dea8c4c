#include "bench/measure.h"

#include "common/timing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GROUP_MS = 10,
    LEAST_GROUPS = 3
};

static rp_status time_group(rp_device *device, rp_status (*step)(void *), void *context,
                            int64_t steps, double *out_ms) {
    double start = now_ms();
    for (int64_t i = 0; i < steps; i++) {
        RP_TRY(step(context));
    }
    RP_TRY(rp_device_sync(device));
    *out_ms = now_ms() - start;
    return RP_OK;
}

static rp_status measure(rp_device *device, rp_status (*step)(void *), void *context,
                         double duration_ms, step_times *out_times) {
    int64_t steps = 1;
    double elapsed = 0;
    double warm_at = now_ms() + duration_ms / 4;
    for (bool too_short = true; too_short || now_ms() < warm_at;) {
        RP_TRY(time_group(device, step, context, steps, &elapsed));
        too_short = elapsed < fmin(GROUP_MS, duration_ms / 10);
        steps *= too_short ? 2 : 1;
    }
    samples times = {0};
    double total_ms = 0;
    int64_t total_steps = 0;
    for (double end = now_ms() + duration_ms; times.count < LEAST_GROUPS || now_ms() < end;) {
        RP_TRY(time_group(device, step, context, steps, &elapsed));
        samples_add(&times, elapsed / (double)steps);
        total_ms += elapsed;
        total_steps += steps;
    }
    *out_times = (step_times){samples_median(&times), total_ms / (double)total_steps};
    return RP_OK;
}

rp_status measure_calls(rp_device *device, rp_status (*step)(void *), void *context,
                        double duration_ms, double *out_step_ms) {
    step_times times = {0};
    RP_TRY(measure(device, step, context, duration_ms, &times));
    *out_step_ms = times.median_ms;
    return RP_OK;
}

static rp_status run_replay(void *replay) {
    return rp_replay_run(replay);
}

rp_status measure_step(rp_device *device, rp_replay *replay, double duration_ms,
                       double *out_step_ms) {
    return measure_calls(device, run_replay, replay, duration_ms, out_step_ms);
}

rp_status measure_step_times(rp_device *device, rp_replay *replay, double duration_ms,
                             step_times *out_times) {
    return measure(device, run_replay, replay, duration_ms, out_times);
}

static int64_t status_bytes(const char *key) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) {
        return 0;
    }
    int64_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);) {
        if (strncmp(line, key, strlen(key)) == 0) {
            kibibytes = strtoll(line + strlen(key), NULL, 10);
        }
    }
    fclose(status);
    return kibibytes * 1024;
}

/* Not getrusage, whose figure may be that of the process that started this one. */
int64_t peak_memory_bytes(void) {
    return status_bytes("VmHWM:");
}

int64_t resident_bytes(void) {
    return status_bytes("VmRSS:");
}

#include "bench/stream.h"

#include "bench/measure.h"
#include "common/options.h"
#include "common/recording.h"
#include "common/report.h"

#include <reprise/reprise.h>

#include <math.h>
#include <stdio.h>

typedef struct loop {
    const workload *workload;
    rp_device *device;
    recording model;
    rp_tensor *result;
} loop;

static rp_status step(void *context) {
    loop *l = context;
    rp_tensor_release(l->result);
    l->model.capture = rp_scope_begin(l->device);
    l->model.count = 0;
    l->result = rp_keep(l->workload->record(&l->model));
    return rp_scope_end(l->model.capture);
}

static void end_loop(loop *l) {
    rp_tensor_release(l->result);
    recording_release_stream(&l->model);
}

static rp_status check_first_results(loop *l, rp_replay *captured) {
    for (int i = 0; i < 3; i++) {
        rp_array results[2] = {0};
        RP_TRY(step(l));
        RP_TRY(rp_replay_run(captured));
        RP_TRY(rp_tensor_read(l->result, &results[0]));
        rp_status status = rp_replay_read(captured, "result", &results[1]);
        for (int64_t j = 0; !status && j < rp_array_count(&results[0]); j++) {
            double streamed = rp_array_get(&results[0], j);
            double expected = rp_array_get(&results[1], j);
            if (!(fabs(streamed - expected) <= 1e-4 * (1 + fabs(expected)))) {
                status = rp_fail(RP_INTERNAL_ERROR,
                                 "the stream gives %g where the captured step gives %g", streamed,
                                 expected);
            }
        }
        rp_array_release(&results[0]);
        rp_array_release(&results[1]);
        RP_TRY(status);
    }
    return RP_OK;
}

rp_status measure_stream(const workload *chosen, rp_device *device, rp_replay *captured,
                         double duration_ms, double *out_step_ms) {
    loop l = {.workload = chosen, .device = device};
    rp_status status = recording_stream_from(captured, chosen->learning_rate, &l.model);
    status = status ? status : check_first_results(&l, captured);
    status = status ? status : measure_calls(device, step, &l, duration_ms, out_step_ms);
    end_loop(&l);
    return status;
}

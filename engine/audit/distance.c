/* Bounds hold for the worst order of every sum, so after a few layers they admit nearly anything,
 * though actual errors mostly cancel. The plain distance from the reference shows that. */
#include "engine/audit/step.h"

#include <math.h>

typedef struct survey {
    const rp_step *step;
    rp_audit *audit;
    rp_arena arena;
    rp_backend *reference;
    rp_program *program;
    rp_instance *instance;
    rp_faults faults;
} survey;

/* From 0 to 2, which is also the distance if only one side has a NaN or an infinity. */
static double distance_between(const rp_array *a, const rp_array *b) {
    long double difference = 0;
    long double norms[2] = {0};
    for (int64_t i = 0, count = rp_array_count(a); i < count; i++) {
        long double x = rp_array_get(a, i);
        long double y = rp_array_get(b, i);
        if (isfinite(x) && isfinite(y)) {
            difference += (x - y) * (x - y);
            norms[0] += x * x;
            norms[1] += y * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return 2;
        }
    }
    return difference == 0 ? 0 : (double)sqrtl(difference / fmaxl(norms[0], norms[1]));
}

static void measure_slots(const survey *s, rp_slot_kind kind, void *const *expected) {
    const rp_ir *ir = s->step->graph->ir;
    for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
        const rp_array *got = &s->step->after[kind][i];
        double distance = distance_between(got, &(rp_array){got->dtype, got->shape, expected[i]});
        if (distance > s->audit->distance) {
            s->audit->distance = distance;
            s->audit->furthest = ir->slots[kind].items[i].name;
        }
    }
}

static rp_status measure(void *context) {
    survey *s = context;
    const rp_backend_api *api = s->reference->api;
    const rp_sizes *sizes = s->step->before.sizes;
    size_t workspace_bytes = 0;
    RP_TRY(
        api->build(s->reference, s->step->graph, sizes->dims, &(rp_build_counts){0}, &s->program));
    RP_TRY(api->instantiate(s->program, sizes, &s->instance, &workspace_bytes));
    rp_run run = rp_step_copy(s->step, workspace_bytes, &s->faults, &s->arena);
    RP_TRY(api->run(s->instance, &run));
    measure_slots(s, RP_SLOT_OUTPUT, run.outputs);
    measure_slots(s, RP_SLOT_STATE, run.state);
    return RP_OK;
}

rp_status rp_audit_distance(const rp_step *step, rp_audit *audit) {
    survey s = {.step = step, .audit = audit};
    RP_TRY(rp_reference_open(0, &(rp_device_options){0}, NULL, &s.reference));
    rp_status status = rp_arena_guard(&s.arena, measure, &s);
    s.reference->api->release_instance(s.instance);
    s.reference->api->release_program(s.program);
    s.reference->api->close(s.reference);
    rp_faults_release(&s.faults);
    rp_arena_release(&s.arena);
    return status;
}

#include "engine/window.h"

#include "base/arithmetic.h"
#include "engine/frame.h"
#include "engine/kernel_name.h"
#include "engine/timings.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

/* A list that doubles in an arena takes up to so many times the size of its items. */
enum {
    GROWTH = 4
};

typedef struct addition {
    rp_window *window;
    size_t room;
    rp_timed_event event;
    const rp_timed_run *run;
} addition;

void rp_window_release(rp_window *window) {
    rp_arena_release(&window->arena);
}

/* Plans */

static uint64_t amount(const rp_frame *frame, rp_extent extent) {
    return (uint64_t)rp_max_i64(rp_frame_value(frame, extent), 0);
}

static void add_launch(rp_window *w, rp_timed_launch launch, const char *name,
                       const uint32_t *ops) {
    memcpy(launch.name, name, sizeof launch.name);
    launch.plan = w->plans.count;
    launch.first_op = w->ops.count;
    RP_PUSH(&w->arena, &w->launches, launch);
    for (uint32_t i = 0; i < launch.op_count; i++) {
        RP_PUSH(&w->arena, &w->ops, ops[i]);
    }
}

/* The latest launch touches the buffer. The first to do so is the one that writes it. */
static void add_value(rp_window *w, const rp_frame *frame, uint32_t number, bool *listed) {
    const rp_plan_buffer *buffer = &frame->plan->buffers.items[number];
    uint32_t launch = w->launches.count - 1;
    if (buffer->place == RP_PLACE_PART) {
        add_value(w, frame, buffer->slot, listed);
    } else if (buffer->place == RP_PLACE_WORKSPACE && !listed[number] &&
               buffer->first_stage == w->launches.items[launch].stage) {
        listed[number] = true;
        RP_PUSH(&w->arena, &w->values, {launch, buffer->last_stage, amount(frame, buffer->bytes)});
    }
}

static void describe_launches(rp_window *w, const rp_frame *frame, bool *listed) {
    const rp_plan *plan = frame->plan;
    const rp_launch **namesakes = RP_NEW(&w->arena, const rp_launch *, plan->kernels.count);
    for (uint32_t number = 0; number < plan->launches.count; number++) {
        const rp_launch *launch = &plan->launches.items[number];
        if (launch->kernel != RP_NONE && !namesakes[launch->kernel]) {
            namesakes[launch->kernel] = launch;
        }
        const rp_launch *first = launch->kernel == RP_NONE ? launch : namesakes[launch->kernel];
        add_launch(w,
                   (rp_timed_launch){.stage = launch->stage,
                                     .op_count = launch->sources.count,
                                     .flops = amount(frame, launch->flops),
                                     .bytes = amount(frame, launch->bytes)},
                   rp_launch_name(frame->ir, plan, first).text, launch->sources.items);
        for (uint32_t i = 0; i < launch->arguments.count; i++) {
            add_value(w, frame, launch->arguments.items[i].buffer, listed);
        }
    }
}

/* Nobody knows a call's FLOPs; its bytes are those of its operands. */
static void describe_calls(rp_window *w, const rp_frame *frame, bool *listed) {
    const rp_plan *plan = frame->plan;
    for (uint32_t number = 0; number < plan->calls.count; number++) {
        const rp_call_step *call = &plan->calls.items[number];
        rp_timed_launch launch = {.stage = call->stage, .op_count = 1};
        for (uint32_t i = 0; i < call->buffers.count; i++) {
            launch.bytes += amount(frame, plan->buffers.items[call->buffers.items[i]].bytes);
        }
        add_launch(w, launch, rp_call_name(frame->ir, call).text, &call->source);
        for (uint32_t i = 0; i < call->buffers.count; i++) {
            add_value(w, frame, call->buffers.items[i], listed);
        }
    }
}

static size_t step_count(const rp_frame *frame) {
    return frame ? (size_t)frame->plan->launches.count + frame->plan->calls.count : 0;
}

static size_t description_size(const rp_frame *frame) {
    size_t size = sizeof(rp_timed_plan) + step_count(frame) * sizeof(rp_timed_launch);
    if (frame) {
        size += frame->plan->buffers.count * sizeof(rp_timed_value);
        for (uint32_t i = 0; i < frame->plan->launches.count; i++) {
            size += frame->plan->launches.items[i].sources.count * sizeof(uint32_t);
        }
    }
    return size;
}

static void describe_plan(rp_window *w, const rp_timed_run *run) {
    const rp_frame *frame = run->timing->frame;
    RP_PUSH(&w->arena, &w->first_launches, w->launches.count);
    if (frame) {
        bool *listed = RP_NEW(&w->arena, bool, frame->plan->buffers.count);
        describe_launches(w, frame, listed);
        describe_calls(w, frame, listed);
    }
    RP_PUSH(&w->arena, &w->plans,
            {.graph = run->variant->program->graph->id,
             .workspace_bytes = run->variant->workspace_bytes});
}

/* The same dims may get a specialised program at one time, and a generic one at another. */
static XXH128_hash_t key_of(const rp_variant *variant) {
    const rp_graph *graph = variant->program->graph;
    size_t dims_size = graph->ir->slots[RP_SLOT_DIM].count * sizeof(int64_t);
    const XXH128_hash_t parts[] = {
        XXH3_128bits(&graph->id, sizeof graph->id),
        XXH3_128bits(variant->sizes.dims, dims_size),
        XXH3_128bits(variant->program->dims, dims_size),
    };
    return XXH3_128bits(parts, sizeof parts);
}

/* RP_NONE if the run's plan is new, and there is no room for it. */
static uint32_t number_plan(addition *a) {
    rp_window *w = a->window;
    XXH128_hash_t key = key_of(a->run->variant);
    uint32_t number = rp_interner_find(&w->plan_numbers, &key, sizeof key);
    if (number == RP_NONE && GROWTH * description_size(a->run->timing->frame) <= a->room) {
        number = rp_intern(&w->arena, &w->plan_numbers, &key, sizeof key, w->plans.count);
        describe_plan(w, a->run);
    }
    return number;
}

/* Events */

/* Once something has been left out, so is all that follows. */
static bool timeline_takes(addition *a, size_t count) {
    rp_window *w = a->window;
    w->totals.timeline_is_cut |= w->events.count + count > RP_MAX_TIMELINE_EVENTS ||
                                 GROWTH * count * sizeof(rp_timed_event) > a->room;
    return !w->totals.timeline_is_cut;
}

static rp_status list_event(void *context) {
    addition *a = context;
    if (timeline_takes(a, 1)) {
        RP_PUSH(&a->window->arena, &a->window->events, a->event);
    }
    return RP_OK;
}

static void list_spans(addition *a, uint32_t first_launch) {
    rp_window *w = a->window;
    const rp_run_timing *timing = a->run->timing;
    for (size_t i = 0; i < timing->count; i++) {
        const rp_busy_span *span = &timing->spans[i];
        RP_PUSH(&w->arena, &w->events,
                {RP_EVENT_LAUNCH, first_launch + span->step, span->track,
                 a->event.start_ns + (uint64_t)span->start_ns,
                 (uint64_t)(span->end_ns - span->start_ns)});
    }
}

static rp_status list_run(void *context) {
    addition *a = context;
    rp_window *w = a->window;
    uint32_t plan = number_plan(a);
    if (plan == RP_NONE) {
        w->totals.plans_are_missing = true;
        w->totals.timeline_is_cut = true;
        return RP_OK;
    }
    w->plans.items[plan].runs++;
    w->plans.items[plan].device_ns += a->event.ns;
    uint32_t first_launch = w->first_launches.items[plan];
    for (size_t step = 0; step < step_count(a->run->timing->frame); step++) {
        w->launches.items[first_launch + step].ns += (uint64_t)llround(a->run->step_ns[step]);
    }
    if (timeline_takes(a, 1 + a->run->timing->count)) {
        a->event.subject = plan;
        RP_PUSH(&w->arena, &w->events, a->event);
        list_spans(a, first_launch);
    }
    return RP_OK;
}

static void add(addition *a, rp_status (*list)(void *context)) {
    rp_window *w = a->window;
    if (w->detail == RP_WINDOW_KERNELS && !w->lacked_memory) {
        rp_status status = rp_arena_guard(&w->arena, list, a);
        w->lacked_memory = status != RP_OK;
        rp_status_free(status);
    }
}

static rp_timed_event event_of(const rp_window *window, rp_event_kind kind, int64_t start_ns,
                               int64_t ns) {
    return (rp_timed_event){
        .kind = kind, .start_ns = (uint64_t)(start_ns - window->start_ns), .ns = (uint64_t)ns};
}

void rp_window_add_event(rp_window *window, rp_event_kind kind, int64_t start_ns, int64_t end_ns,
                         size_t room) {
    addition a = {window, room, event_of(window, kind, start_ns, end_ns - start_ns), NULL};
    *(kind == RP_EVENT_COMPILE ? &window->totals.compile_ns : &window->totals.upload_ns) +=
        a.event.ns;
    add(&a, list_event);
}

void rp_window_add_run(rp_window *window, const rp_timed_run *run, size_t room) {
    addition a = {window, room,
                  event_of(window, RP_EVENT_RUN, run->start_ns, run->timing->device_ns), run};
    window->totals.runs++;
    window->totals.device_ns += a.event.ns;
    window->lacked_memory |= window->detail == RP_WINDOW_KERNELS && run->timing->lacked_memory;
    add(&a, list_run);
}

rp_status rp_window_timings(const rp_window *window, rp_timings **out_timings) {
    if (window->lacked_memory) {
        return rp_status_prefix(rp_out_of_memory(), "profiling");
    }
    rp_timings timings = window->totals;
    timings.plans = window->plans.items;
    timings.plan_count = window->plans.count;
    timings.launches = window->launches.items;
    timings.launch_count = window->launches.count;
    timings.ops = window->ops.items;
    timings.op_count = window->ops.count;
    timings.values = window->values.items;
    timings.value_count = window->values.count;
    timings.events = window->events.items;
    timings.event_count = window->events.count;
    rp_writer bytes = {0};
    rp_timings_encode(&timings, &bytes);
    rp_status status = rp_writer_status(&bytes);
    status = status ? status : rp_timings_decode((rp_bytes){bytes.data, bytes.size}, out_timings);
    rp_writer_release(&bytes);
    return status;
}

#include "engine/profiler.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "engine/frame.h"
#include "engine/window.h"

#include <inttypes.h>
#include <stdlib.h>

struct rp_profiler {
    rp_backend *backend;
    int64_t counted_ns; /* the windows have been told of all time up to this */
    bool has_arrival;
    bool uploading;
    rp_run_timing timing;
    size_t count;
    rp_window windows[RP_MAX_WINDOWS];
};

#define FOR_EACH_WINDOW(window, profiler)                                                          \
    for (rp_window * (window) = (profiler)->windows;                                               \
         (window) < (profiler)->windows + (profiler)->count; (window)++)

static rp_window *find(rp_profiler *profiler, rp_window_id id) {
    for (size_t i = 0; profiler && i < profiler->count; i++) {
        if (profiler->windows[i].id == id) {
            return &profiler->windows[i];
        }
    }
    return NULL;
}

static size_t room_left(const rp_profiler *profiler) {
    size_t taken = 0;
    for (size_t i = 0; i < profiler->count; i++) {
        taken += profiler->windows[i].arena.total;
    }
    return taken < RP_PROFILER_BYTES ? RP_PROFILER_BYTES - taken : 0;
}

static void count_queue_until(rp_profiler *profiler, int64_t end_ns) {
    FOR_EACH_WINDOW(window, profiler) {
        window->totals.queue_ns += (uint64_t)(end_ns - profiler->counted_ns);
    }
    profiler->counted_ns = end_ns;
}

static void count_event(rp_profiler *profiler, rp_event_kind kind, int64_t start_ns) {
    count_queue_until(profiler, start_ns);
    profiler->counted_ns = rp_now_ns();
    FOR_EACH_WINDOW(window, profiler) {
        rp_window_add_event(window, kind, start_ns, profiler->counted_ns, room_left(profiler));
    }
}

/* Windows */

static rp_status check_window(rp_profiler *profiler, rp_window_id id, rp_window_detail detail) {
    if (id == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "0 is not the id of a profiling window");
    }
    if (detail != RP_WINDOW_TOTALS && detail != RP_WINDOW_KERNELS) {
        return rp_fail(RP_INVALID_ARGUMENT, "%u is not a detail of profiling", (unsigned)detail);
    }
    if (find(profiler, id)) {
        return rp_fail(RP_INVALID_ARGUMENT, "profiling window %" PRIu64 " is open already", id);
    }
    if (profiler && profiler->count == RP_MAX_WINDOWS) {
        return rp_fail(RP_LIMIT_EXCEEDED, "a session may have %d profiling windows open at most",
                       RP_MAX_WINDOWS);
    }
    return RP_OK;
}

rp_status rp_profiler_open(rp_profiler **profiler, rp_backend *backend, rp_window_id id,
                           rp_window_detail detail) {
    RP_TRY(check_window(*profiler, id, detail));
    *profiler = *profiler ? *profiler : calloc(1, sizeof **profiler);
    rp_profiler *p = *profiler;
    if (!p) {
        return rp_out_of_memory();
    }
    p->backend = backend;
    count_queue_until(p, rp_now_ns());
    p->windows[p->count++] = (rp_window){.id = id,
                                         .detail = detail,
                                         .start_ns = p->counted_ns,
                                         .totals.on_streams = !backend->medium->is_host};
    return RP_OK;
}

rp_status rp_profiler_close(rp_profiler **profiler, rp_window_id id, rp_timings **out_timings) {
    rp_profiler *p = *profiler;
    rp_window *window = find(p, id);
    if (!window) {
        return rp_fail(RP_NOT_FOUND, "this session has no open profiling window %" PRIu64, id);
    }
    rp_status status = out_timings ? rp_window_timings(window, out_timings) : RP_OK;
    rp_window_release(window);
    *window = p->windows[--p->count];
    if (p->count == 0) {
        rp_profiler_release(p);
        *profiler = NULL;
    }
    return status;
}

void rp_profiler_release(rp_profiler *profiler) {
    if (profiler) {
        FOR_EACH_WINDOW(window, profiler) {
            rp_window_release(window);
        }
        free(profiler->timing.spans);
        free(profiler);
    }
}

/* Calls */

void rp_profiler_note_arrival(rp_profiler *profiler, int64_t arrival_ns) {
    profiler->counted_ns = rp_max_i64(profiler->counted_ns, arrival_ns);
    profiler->has_arrival = true;
}

void rp_profiler_enter(rp_profiler *profiler) {
    if (!profiler->has_arrival) {
        profiler->counted_ns = rp_now_ns();
    }
    profiler->has_arrival = false;
}

/* An error here lasts, and comes back from the next sync. */
static void wait_for_device(const rp_profiler *profiler) {
    rp_status_free(profiler->backend->medium->wait(profiler->backend->medium));
}

void rp_profiler_note_upload(rp_profiler *profiler) {
    wait_for_device(profiler);
    count_queue_until(profiler, rp_now_ns());
    profiler->uploading = true;
}

void rp_profiler_leave(rp_profiler *profiler) {
    if (profiler->uploading) {
        wait_for_device(profiler);
        count_event(profiler, RP_EVENT_UPLOAD, profiler->counted_ns);
        profiler->uploading = false;
    }
    count_queue_until(profiler, rp_now_ns());
}

void rp_profiler_note_compile(rp_profiler *profiler, int64_t start_ns) {
    count_event(profiler, RP_EVENT_COMPILE, start_ns);
}

/* Runs */

static void reset_timing(rp_profiler *profiler) {
    rp_run_timing *timing = &profiler->timing;
    *timing =
        (rp_run_timing){.device_ns = -1, .spans = timing->spans, .capacity = timing->capacity};
    FOR_EACH_WINDOW(window, profiler) {
        timing->wants_spans |= window->detail == RP_WINDOW_KERNELS;
    }
}

static void count_run(rp_profiler *profiler, const rp_variant *variant, int64_t end_ns) {
    rp_run_timing *timing = &profiler->timing;
    double *step_ns = NULL;
    if (timing->frame) {
        const rp_plan *plan = timing->frame->plan;
        step_ns = calloc((size_t)plan->launches.count + plan->calls.count + 1, sizeof *step_ns);
        timing->lacked_memory = !step_ns || !rp_spans_share(timing, step_ns);
    }
    const rp_timed_run run = {variant, timing, end_ns - timing->device_ns, step_ns};
    count_queue_until(profiler, run.start_ns);
    profiler->counted_ns = end_ns;
    FOR_EACH_WINDOW(window, profiler) {
        rp_window_add_run(window, &run, room_left(profiler));
    }
    free(step_ns);
}

rp_status rp_profiler_run(rp_profiler *profiler, const rp_variant *variant, rp_run *run) {
    reset_timing(profiler);
    run->timing = &profiler->timing;
    int64_t start_ns = rp_now_ns();
    RP_TRY(profiler->backend->api->run(variant->instance, run));
    int64_t end_ns = rp_now_ns();
    /* A device's clock is not quite the host's. */
    if (run->timing->device_ns < 0 || run->timing->device_ns > end_ns - start_ns) {
        run->timing->device_ns = end_ns - start_ns;
    }
    count_run(profiler, variant, end_ns);
    return RP_OK;
}

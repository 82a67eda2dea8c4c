/* Profiling windows, through the client table. */
#include "tests/engine/client_support.h"

#include "engine/engine.h"
#include "engine/profiler.h"
#include "engine/timings.h"

#include <string.h>

TestSuite(windows, .timeout = 300);

enum {
    X = 1,
    W,
    Y,
    REPLAY = 77,
    OUTER = 5,
    INNER
};

static void start_accumulating(rp_client *client) {
    rp_graph *graph = accumulating_graph();
    UPLOAD(client, X, RP_F32, RP_SHAPE(2), 1, 2);
    UPLOAD(client, W, RP_F32, RP_SHAPE(2), 10, 20);
    EXECUTE(client, REPLAY, graph, 0, {RP_SLOT_INPUT, 0, X}, {RP_SLOT_STATE, 0, W},
            {RP_SLOT_OUTPUT, 0, Y}, {RP_SLOT_DIM, 0, 2});
    rp_graph_release(graph);
}

static rp_timings *end_window(rp_client *client, rp_window_id window) {
    rp_timings *timings = NULL;
    CHECK_OK(CALL(client, profile_end, window, &timings));
    return timings;
}

static uint64_t time_of_events(const rp_timings *timings, rp_event_kind kind) {
    uint64_t ns = 0;
    for (uint32_t i = 0; i < timings->event_count; i++) {
        ns += timings->events[i].kind == kind ? timings->events[i].ns : 0;
    }
    return ns;
}

DEVICE_TEST(windows, each_of_two_nested_windows_counts_what_lies_between_its_ends) {
    rp_client *client = rp_device_client(device);
    CHECK_OK(CALL(client, profile_start, OUTER, RP_WINDOW_KERNELS));
    start_accumulating(client);
    EXECUTE(client, REPLAY, NULL, 2);
    CHECK_OK(CALL(client, profile_start, INNER, RP_WINDOW_TOTALS));
    EXECUTE(client, REPLAY, NULL, 3);
    rp_timings *inner = end_window(client, INNER);
    EXECUTE(client, REPLAY, NULL, 1);
    rp_timings *outer = end_window(client, OUTER);
    CHECK_ID_HOLDS(client, W, 16, 32);

    cr_assert(inner->runs == 3 && inner->compile_ns == 0 && inner->upload_ns == 0);
    cr_assert(inner->plan_count == 0 && inner->event_count == 0);
    cr_assert(outer->runs == 6 && outer->plan_count == 1 && outer->plans[0].runs == 6);
    cr_assert(outer->compile_ns > 0 && outer->upload_ns > 0 && outer->queue_ns > inner->queue_ns);
    cr_assert_eq(time_of_events(outer, RP_EVENT_COMPILE), outer->compile_ns);
    cr_assert_eq(time_of_events(outer, RP_EVENT_UPLOAD), outer->upload_ns);
    cr_assert_eq(time_of_events(outer, RP_EVENT_RUN), outer->device_ns);
    uint64_t middle_ns = 0;
    for (uint32_t i = 0, run = 0; i < outer->event_count; i++) {
        if (outer->events[i].kind == RP_EVENT_RUN && ++run > 2 && run < 6) {
            middle_ns += outer->events[i].ns;
        }
    }
    cr_assert(inner->device_ns > 0 && inner->device_ns == middle_ns);
    rp_free(inner);
    rp_free(outer);
    release_ids(client, REPLAY, Y);
}

DEVICE_TEST(windows, mistakes_are_reported_and_leave_open_windows_alone) {
    rp_client *client = rp_device_client(device);
    rp_timings *timings = NULL;
    CHECK_OK(CALL(client, profile_start, 0, RP_WINDOW_TOTALS));
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "0 is not");
    CHECK_OK(CALL(client, profile_start, 1, (rp_window_detail)2));
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "2 is not a detail");
    CHECK_FAILS(CALL(client, profile_end, 1, &timings), RP_NOT_FOUND, "window 1");
    for (rp_window_id id = 1; id <= RP_MAX_WINDOWS + 1; id++) {
        CHECK_OK(CALL(client, profile_start, id, RP_WINDOW_KERNELS));
    }
    CHECK_FAILS(CALL0(client, sync), RP_LIMIT_EXCEEDED, "32 profiling windows");
    CHECK_OK(CALL(client, profile_start, 1, RP_WINDOW_TOTALS));
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "open already");
    CHECK_OK(CALL(client, profile_abandon, 2));
    CHECK_FAILS(CALL(client, profile_end, 2, &timings), RP_NOT_FOUND, "window 2");
    CHECK_OK(CALL(client, profile_abandon, 2));
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "window 2");
    rp_free(end_window(client, 1));
}

Test(windows, work_of_another_session_does_not_count) {
    rp_engine *engine = NULL;
    rp_client *mine = NULL;
    rp_client *other = NULL;
    CHECK_OK(rp_engine_open("cpu", NULL, &engine));
    CHECK_OK(rp_engine_connect(engine, &mine));
    CHECK_OK(rp_engine_connect(engine, &other));
    CHECK_OK(CALL(mine, profile_start, OUTER, RP_WINDOW_KERNELS));
    start_accumulating(other);
    EXECUTE(other, REPLAY, NULL, 100);
    rp_timings *timings = NULL;
    CHECK_FAILS(CALL(other, profile_end, OUTER, &timings), RP_NOT_FOUND, "window");
    timings = end_window(mine, OUTER);
    cr_assert(timings->runs == 0 && timings->device_ns == 0 && timings->compile_ns == 0);
    cr_assert(timings->upload_ns == 0 && timings->event_count == 0);
    rp_free(timings);
    CALL0(mine, close);
    CALL0(other, close);
    rp_engine_release(engine);
}

Test(windows, long_windows_stop_their_lists_and_keep_their_totals) {
    enum {
        RUNS = 40000
    };
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", NULL, &device));
    rp_client *client = rp_device_client(device);
    start_accumulating(client);
    for (rp_window_id id = 1; id <= RP_MAX_WINDOWS; id++) {
        CHECK_OK(CALL(client, profile_start, id, RP_WINDOW_KERNELS));
    }
    EXECUTE(client, REPLAY, NULL, RUNS);
    UPLOAD(client, X, RP_F32, RP_SHAPE(3), 1);
    UPLOAD(client, W, RP_F32, RP_SHAPE(3), 1);
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_DIM, 0, 3});
    size_t events = 0;
    for (rp_window_id id = 1; id <= RP_MAX_WINDOWS; id++) {
        rp_timings *timings = end_window(client, id);
        cr_assert(timings->timeline_is_cut && timings->plans_are_missing &&
                  timings->plan_count == 1);
        cr_assert(timings->runs == RUNS + 1 && timings->plans[0].runs == RUNS);
        events += timings->event_count;
        rp_free(timings);
    }
    cr_assert_lt(events * sizeof(rp_timed_event), RP_PROFILER_BYTES * 3 / 4);
    rp_device_release(device);
}

Test(windows, tracks_that_are_busy_together_share_the_time) {
    rp_run_timing timing = {.device_ns = 100, .wants_spans = true};
    cr_assert(rp_spans_begin(&timing, NULL, 4));
    rp_spans_add(&timing, (rp_busy_span){0, 0, 0, 40});
    rp_spans_add(&timing, (rp_busy_span){1, 1, 10, 20});
    rp_spans_add(&timing, (rp_busy_span){0, 1, 20, 60});
    rp_spans_add(&timing, (rp_busy_span){2, 0, 70, 130});
    double ns[3] = {0};
    cr_assert(rp_spans_share(&timing, ns));
    cr_assert(ns[0] == 10 + 5 + 20 + 20 && ns[1] == 5 && ns[2] == 30);
    free(timing.spans);
}

/* Written from docs/protocol.md. */
/* clang-format off */
static const char sample[] =
    "\x02\x64\x03\x04\x05" "\x00\x01\x00" "\x01\x02\x03\x01\x01"
    "0123456789abcdef" "\x02\x64\x40"
    "\x02" "k0\x00\x00\x01\x07\x08\x09"
    "\x02" "k1\x00\x01\x02\x0a\x0b\x0c"
    "\x04\x05\x06"
    "\x00\x01\x20"
    "\x03\x01\x02\x0d\x0e";
/* clang-format on */

Test(windows, timings_have_the_documented_bytes) {
    rp_timings *t = NULL;
    CHECK_OK(rp_timings_decode((rp_bytes){(const uint8_t *)sample, sizeof sample - 1}, &t));
    cr_assert(t->runs == 2 && t->device_ns == 100 && t->compile_ns == 3 && t->upload_ns == 4);
    cr_assert(t->queue_ns == 5 && t->timeline_is_cut && t->plans[0].workspace_bytes == 64);
    const rp_timed_launch *second = &t->launches[1];
    cr_assert_str_eq(second->name, "k1");
    cr_assert(second->stage == 1 && second->flops == 10 && second->bytes == 11 && second->ns == 12);
    cr_assert(second->op_count == 2 && t->ops[second->first_op] == 5);
    cr_assert(t->values[0].last_stage == 1 && t->values[0].bytes == 32);
    cr_assert(t->events[0].subject == 1 && t->events[0].track == 2 && t->events[0].ns == 14);
    rp_writer again = {0};
    rp_timings_encode(t, &again);
    cr_assert(again.size == sizeof sample - 1 && memcmp(again.data, sample, again.size) == 0);
    rp_writer_release(&again);
    rp_free(t);
}

static bool is_sound(const rp_timings *t) {
    bool sound = true;
    for (const rp_timed_launch *at = t->launches; at < t->launches + t->launch_count; at++) {
        sound &= at->plan < t->plan_count && (uint64_t)at->first_op + at->op_count <= t->op_count &&
                 !strpbrk(at->name, "\n\x1b\xff");
    }
    for (const rp_timed_value *at = t->values; at < t->values + t->value_count; at++) {
        sound &= at->launch < t->launch_count && t->launches[at->launch].stage <= at->last_stage;
    }
    for (const rp_timed_event *at = t->events; at < t->events + t->event_count; at++) {
        sound &= at->kind < RP_EVENT_KINDS &&
                 at->subject < (at->kind == RP_EVENT_LAUNCH ? t->launch_count : t->plan_count);
    }
    return sound;
}

Test(windows, damaged_timings_are_refused_or_sound) {
    uint8_t bytes[sizeof sample - 1];
    size_t wrong = 0;
    for (size_t at = 0; at < sizeof bytes; at++) {
        rp_timings *timings = NULL;
        memcpy(bytes, sample, sizeof bytes);
        CHECK_FAILS(rp_timings_decode((rp_bytes){bytes, at}, &timings), RP_CORRUPT, "malformed");
        for (int byte = 0; byte < 256; byte++) {
            bytes[at] = (uint8_t)byte;
            rp_status status = rp_timings_decode((rp_bytes){bytes, sizeof bytes}, &timings);
            wrong += status ? rp_status_code(status) != RP_CORRUPT : !is_sound(timings);
            rp_free(status ? NULL : timings);
            rp_status_free(status);
        }
    }
    cr_assert_eq(wrong, 0);
}

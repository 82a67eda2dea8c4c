/* Past each limit there is an error that names it, and the session goes on. */
#include "reprise/reprise.h"
#include "tests/server/peers.h"

#include <stdlib.h>

TestSuite(limits, .timeout = 120);

typedef struct rig {
    test_server server;
    rp_device *device;
    rp_client *client;
    rp_replay *replay;
} rig;

#define SET_UP(device, ...)                                                                        \
    set_up(device, (rp_server_limits){sizeof(rp_server_limits), .drain_ms = 1, __VA_ARGS__})

static rig set_up(const char *device, rp_server_limits limits) {
    rig r = {.server = start_server_of(device, limits)};
    CHECK_OK(rp_device_open(r.server.url, WITHIN(PATIENT_MS), &r.device));
    r.client = rp_device_client(r.device);
    return r;
}

static void replay_capture(rig *r, rp_capture *capture) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    rp_replay_release(r->replay);
    CHECK_OK(rp_replay_create(r->device, graph, &r->replay));
    rp_graph_release(graph);
}

static rp_status run(rig *r, int64_t n) {
    RP_TRY(rp_replay_set_integer(r->replay, "n", n));
    RP_TRY(rp_replay_run(r->replay));
    return rp_device_sync(r->device);
}

static double item(rig *r, const char *name) {
    double value = 0;
    CHECK_OK(rp_replay_item(r->replay, name, &value));
    return value;
}

static void tear_down(rig *r) {
    rp_replay_release(r->replay);
    rp_device_release(r->device);
    stop_server(&r->server);
}

static rp_status fill_bytes(rp_client *client, rp_tensor_id id, rp_dim size) {
    const rp_shape shape = RP_SHAPE(size);
    RP_TRY(CALL(client, fill, id, RP_U8, &shape, 0));
    return client->api->sync(client);
}

Test(limits, session_bytes_bounds_the_tensors_of_each_session) {
    rig r = SET_UP("reference", .session_bytes = 1 << 20);
    rp_client *other = connect_client(r.server.url, PATIENT_MS);
    CHECK_OK(fill_bytes(r.client, X, 1 << 20));
    CHECK_OK(fill_bytes(other, X, 1 << 20));
    CHECK_FAILS(fill_bytes(r.client, Y, 1), RP_LIMIT_EXCEEDED, "session_bytes is 1048576");
    rp_array large = {RP_U8, RP_SHAPE(1 << 20), patterned_bytes(1 << 20, 0)};
    CHECK_OK(CALL(r.client, upload, X, &large));
    CHECK_OK(r.client->api->sync(r.client));
    CHECK_OK(CALL(r.client, upload, Y, &large));
    CHECK_FAILS(r.client->api->sync(r.client), RP_LIMIT_EXCEEDED, "session_bytes");
    CHECK_OK(CALL(r.client, release, X));
    CHECK_OK(fill_bytes(r.client, Y, 1 << 20));
    rp_array_release(&large);
    other->api->close(other);
    tear_down(&r);
}

static void check_intermediates_count(const char *device) {
    rig r = SET_UP(device, .session_bytes = 1 << 20);
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ramp = rp_arange(capture, RP_F32, 0, rp_capture_dim(capture, "n"), 1);
    rp_capture_output(capture, "most", rp_amax(rp_cumsum(ramp, 0), RP_AXES(0), false));
    replay_capture(&r, capture);
    CHECK_FAILS(run(&r, 1 << 20), RP_LIMIT_EXCEEDED, "session_bytes");
    CHECK_OK(run(&r, 5));
    cr_assert_eq(item(&r, "most"), 10);
    tear_down(&r);
}

Test(limits, session_bytes_covers_intermediate_values) {
    check_intermediates_count("cpu");
    check_intermediates_count("reference");
}

Test(limits, handles_bounds_tensors_weak_references_and_replays_together) {
    rig r = SET_UP("reference", .handles = 6);
    start_step(r.client, 1);
    CHECK_OK(CALL(r.client, weaken, 1, X));
    CHECK_OK(r.client->api->sync(r.client));
    CHECK_FAILS(fill_bytes(r.client, 9, 0), RP_LIMIT_EXCEEDED, "handles is 6");
    CHECK_OK(CALL(r.client, weaken, 2, X));
    CHECK_FAILS(r.client->api->sync(r.client), RP_LIMIT_EXCEEDED, "handles");
    CHECK_OK(CALL(r.client, release_weak, 1));
    CHECK_OK(CALL(r.client, release_replay, STEP));
    CHECK_OK(CALL(r.client, release, X));
    for (rp_tensor_id id = 9; id < 12; id++) {
        CHECK_OK(fill_bytes(r.client, id, 0));
    }
    CHECK_FAILS(fill_bytes(r.client, 12, 0), RP_LIMIT_EXCEEDED, "handles");
    tear_down(&r);
}

/* No two of its kernels are alike. */
static rp_capture *capture_chain(int length, double start) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_full(capture, RP_F32, RP_SHAPE(rp_capture_dim(capture, "n")), start);
    for (int i = 0; i < length; i++) {
        x = rp_cumsum(rp_tanh(rp_add_scalar(x, i + 0.5)), 0);
    }
    rp_capture_output(capture, "x", x);
    return capture;
}

static rp_status register_chain(rig *r, int length, double start, rp_graph_id *out_id) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture_chain(length, start), &graph));
    *out_id = rp_graph_get_id(graph);
    CHECK_OK(CALL(r->client, register_graph, graph));
    rp_graph_release(graph);
    return rp_device_sync(r->device);
}

Test(limits, graph_ops_and_graph_bytes_bound_what_a_session_registers) {
    rig r = SET_UP("reference", .graph_ops = 100, .graph_bytes = 200000);
    rp_graph_id first;
    rp_graph_id id;
    CHECK_FAILS(register_chain(&r, 100, 0, &id), RP_LIMIT_EXCEEDED, "graph_ops is 100");
    CHECK_FAILS(register_chain(&r, 2000, 0, &id), RP_LIMIT_EXCEEDED, "graph_bytes, 200000");
    for (int i = 0; i < 100; i++) {
        CHECK_OK(register_chain(&r, 1, 0, &first));
    }
    rp_status status = RP_OK;
    int count = 0;
    while (!status && count < 100) {
        status = register_chain(&r, 1, ++count, &id);
    }
    CHECK_FAILS(status, RP_LIMIT_EXCEEDED, "graph_bytes is 200000");
    for (int i = 0; i < 100; i++) {
        CHECK_OK(CALL(r.client, release_graph, first));
    }
    CHECK_OK(register_chain(&r, 1, count, &id));
    tear_down(&r);
}

Test(limits, compile_ms_ends_a_long_compile) {
    rig r = SET_UP("cpu", .compile_ms = 100);
    replay_capture(&r, capture_chain(2000, 0));
    CHECK_FAILS(run(&r, 8), RP_LIMIT_EXCEEDED, "compile_ms, 100 ms");
    cr_assert_eq(counter_of(r.client, RP_COUNTER_PLANS_BUILT), 0);
    CHECK_OK(fill_bytes(r.client, UINT64_MAX, 1));
    tear_down(&r);
}

/* n steps of work for each element of "w", which is updated in place, and is then 1 more. */
static rp_capture *capture_grind(rp_dim width) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *steps = rp_capture_state_filled(capture, "steps", RP_F32, RP_SHAPE(), 0);
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(width, 1), 0);
    rp_tensor *ramp = rp_arange(capture, RP_F32, 0, rp_capture_dim(capture, "n"), 1);
    rp_tensor *next = rp_add_scalar(steps, 1);
    rp_tensor *grid = rp_tanh(rp_mul(rp_add(w, next), ramp));
    rp_capture_update(capture, steps, next);
    rp_capture_update(capture, w, rp_add(w, rp_amax(grid, RP_AXES(1), true)));
    return capture;
}

static void check_state_is_that_of_one_step(rig *r) {
    cr_assert_eq(item(r, "steps"), 1);
    rp_array w;
    CHECK_OK(rp_replay_read(r->replay, "w", &w));
    bool all = true;
    for (int64_t i = 0; i < rp_array_count(&w); i++) {
        all &= rp_array_get(&w, i) == 1;
    }
    cr_assert(all);
    rp_array_release(&w);
}

/* The first would take minutes in many tasks, and the second days in one. */
Test(limits, run_ms_stops_a_long_replay_and_leaves_its_state_whole) {
    static const rp_dim sizes[][2] = {{1 << 18, 1 << 20}, {1, INT64_C(1) << 44}};
    rig r = SET_UP("cpu", .run_ms = 500);
    for (size_t i = 0; i < RP_COUNT_OF(sizes); i++) {
        replay_capture(&r, capture_grind(sizes[i][0]));
        CHECK_OK(run(&r, 32));
        CHECK_OK(rp_replay_set_integer(r.replay, "n", sizes[i][1]));
        CHECK_OK(rp_replay_run(r.replay));
        check_serves(r.server.url);
        CHECK_RESPONSE(r.server.url, "GET /healthz HTTP/1.1\r\n\r\n", "200 OK");
        CHECK_FAILS(rp_device_sync(r.device), RP_LIMIT_EXCEEDED, "run_ms, 500 ms");
        check_state_is_that_of_one_step(&r);
    }
    tear_down(&r);
}

Test(limits, run_ms_stops_the_reference_between_ops) {
    rig r = SET_UP("reference", .run_ms = 50);
    replay_capture(&r, capture_chain(2000, 0));
    CHECK_FAILS(run(&r, 1 << 18), RP_LIMIT_EXCEEDED, "run_ms, 50 ms");
    tear_down(&r);
}

Test(limits, a_long_replay_of_a_client_that_has_gone_is_stopped) {
    rig r = SET_UP("cpu", .run_ms = 100000000);
    rp_device *impatient = r.device;
    CHECK_OK(rp_device_open(r.server.url, WITHIN(1000, .separate = true), &r.device));
    replay_capture(&r, capture_grind(1 << 20));
    CHECK_OK(rp_replay_set_integer(r.replay, "n", 1 << 20));
    CHECK_OK(rp_replay_run(r.replay));
    rp_replay_release(r.replay);
    rp_device_release(r.device);
    WAIT_UNTIL(EVENTS(&r.server, "session_closed") == 1);
    cr_assert_eq(counter_of(rp_device_client(impatient), RP_COUNTER_LIVE_BYTES), 0);
    tear_down(&(rig){.server = r.server, .device = impatient});
}

Test(limits, one_beyond_the_most_is_an_error) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.limits =
        &(rp_server_limits){sizeof(rp_server_limits), .message_bytes = RP_MAX_MESSAGE_BYTES + 1};
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "message_bytes",
                "the most is 2147483648");
}

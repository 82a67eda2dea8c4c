/* Connections that drop or fall silent, and servers that restart or stop. */
#include "tests/server/peers.h"
#include "tests/server/proxy.h"
#include "tests/server/training.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(resumption, .timeout = 120);

static void check_training_survives_cuts(const test_server *server,
                                         const rp_device_options *options, int cuts) {
    signal(SIGPIPE, SIG_DFL);
    /* The first connection must last until there is a session, as it does with this seed. */
    proxy cutter = {.least_bytes = 1, .most_bytes = 12000, .cuts_left = cuts};
    proxy_start(&cutter, server->url);
    training run = start_training(cutter.url, options, 7);
    while (cutter.cuts_left > 0) {
        train_until(&run, run.steps + 1);
    }
    check_as_if_undisturbed(&run);
    cr_assert_eq(metric_of(server, "reprise_runs_total"), (uint64_t)run.steps);
    cr_assert_eq(EVENTS(server, "session_opened"), 1);
    cr_assert_gt(EVENTS(server, "session_resumed"), (uint64_t)cuts / 2);
    end_training(&run);
    proxy_stop(&cutter);
}

Test(resumption, training_through_100_cuts_ends_with_the_same_bits) {
    test_server server = start_server_of("cpu", test_limits());
    check_training_survives_cuts(&server, WITHIN(PATIENT_MS), 100);
    stop_server(&server);
}

Test(resumption, so_it_does_with_tls_and_a_token) {
    rp_fingerprint pin;
    const rp_server_options options = {sizeof options,
                                       .listen = "127.0.0.1:0",
                                       .devices = (const char *const[]){"cpu"},
                                       .device_count = 1,
                                       .key = make_key("key", &pin),
                                       .token_file = write_text("tokens", "sesame")};
    test_server server = start_server_with(options, test_limits());
    check_training_survives_cuts(
        &server, WITHIN(PATIENT_MS, .token = "sesame", .server_fingerprint = pin.text), 30);
    stop_server(&server);
}

Test(resumption, large_uploads_and_reads_survive_cuts_though_the_caller_reuses_its_buffer) {
    enum {
        LARGEST = 5 << 20
    };
    static const int64_t sizes[] = {LARGEST, 300000, 1000};
    test_server server = start_server();
    proxy cutter = {.least_bytes = 1000, .most_bytes = 3 * LARGEST, .cuts_left = 20};
    proxy_start(&cutter, server.url);
    rp_client *client = connect_client(cutter.url, PATIENT_MS);
    uint8_t *pattern = patterned_bytes(2 * LARGEST, 0);
    uint8_t *buffer = malloc(LARGEST);
    for (size_t round = 0; cutter.cuts_left > 0; round++) {
        size_t size = (size_t)sizes[round % RP_COUNT_OF(sizes)];
        memcpy(buffer, pattern + round, size);
        CHECK_OK(CALL(client, upload, X, &(rp_array){RP_U8, RP_SHAPE((rp_dim)size), buffer}));
        memset(buffer, 0, size);
        rp_array came;
        CHECK_OK(CALL(client, read, X, &came));
        cr_assert((size_t)rp_array_count(&came) == size &&
                  !memcmp(came.data, pattern + round, size));
        rp_array_release(&came);
    }
    free(buffer);
    free(pattern);
    client->api->close(client);
    proxy_stop(&cutter);
    stop_server(&server);
}

Test(resumption, a_message_that_never_gets_through_is_an_error) {
    test_server server = start_server();
    proxy cutter = {.least_bytes = 2000, .most_bytes = 2000, .cuts_left = 1000};
    proxy_start(&cutter, server.url);
    rp_client *client = connect_client(cutter.url, PATIENT_MS);
    upload_floats(client, X, (const float[1000]){0}, 1000);
    CHECK_FAILS(client->api->sync(client), RP_UNAVAILABLE, "32 connections in a row");
    client->api->close(client);
    proxy_stop(&cutter);
    stop_server(&server);
}

Test(resumption, a_connection_that_falls_silent_is_replaced) {
    test_server server = start_server();
    proxy hole = {0};
    proxy_start(&hole, server.url);
    rp_client *client = connect_client(hole.url, 2000);
    start_step(client, 1);
    cr_assert_eq(read_float(client, W), 11);
    hole.swallowing = true;
    CHECK_OK(CALL(client, execute, &(rp_execution){.replay = STEP, .repeat = 1}));
    cr_assert_eq(read_float(client, W), 22);
    cr_assert_geq(EVENTS(&server, "session_resumed"), 1);
    client->api->close(client);
    proxy_stop(&hole);
    stop_server(&server);
}

Test(resumption, opening_a_name_again_gives_the_session_that_has_lost_its_connection) {
    test_server server = start_server();
    proxy cutter = {0};
    proxy_start(&cutter, server.url);
    rp_device *devices[2];
    CHECK_OK(rp_device_open(cutter.url, NULL, &devices[0]));
    cutter.cut_now = true;
    WAIT_UNTIL(!cutter.cut_now);
    CHECK_OK(rp_device_open(cutter.url, NULL, &devices[1]));
    cr_assert_eq(devices[0], devices[1]);
    CHECK_OK(rp_device_sync(devices[1]));
    rp_device_release(devices[0]);
    rp_device_release(devices[1]);
    proxy_stop(&cutter);
    stop_server(&server);
}

Test(resumption, pings_find_a_silent_client_and_spare_an_idle_one) {
    rp_server_limits limits = test_limits();
    limits.silence_ms = 1000;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    rp_client *idle = connect_client(server.url, PATIENT_MS);
    start_step(idle, 1);
    cr_assert_eq(read_float(idle, W), 11);
    for (uint64_t closed = 1; closed <= 2; closed++) {
        raw_client *silent = raw_greet(server.url);
        WAIT_UNTIL(EVENTS(&server, "session_closed") == closed);
        raw_vanish(silent);
    }
    cr_assert_eq(read_float(idle, W), 11);
    /* A starved client may be dropped once, but one that answered no ping would be for good. */
    cr_assert_eq(EVENTS(&server, "session_detached"), EVENTS(&server, "session_resumed"));
    idle->api->close(idle);
    stop_server(&server);
}

Test(resumption, an_idle_client_resumes_by_itself_and_is_told_when_it_comes_too_late) {
    rp_server_limits limits = test_limits();
    limits.resume_ms = 2000;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    proxy cutter = {0};
    proxy_start(&cutter, server.url);
    rp_client *client = connect_client(cutter.url, PATIENT_MS);
    start_step(client, 1);
    cutter.cut_now = true;
    WAIT_UNTIL(EVENTS(&server, "session_resumed") == 1);
    cr_assert_eq(read_float(client, W), 11);

    cutter.refusing = cutter.cut_now = true;
    WAIT_UNTIL(EVENTS(&server, "session_closed") == 1);
    cr_assert_eq(metric_of(&server, "reprise_live_bytes{device=\"0\",name=\"reference\"}"), 0);
    cutter.refusing = false;
    CHECK_FAILS(client->api->sync(client), RP_UNAVAILABLE, "cannot resume", "resume_ms, 2000 ms");
    client->api->close(client);
    proxy_stop(&cutter);
    stop_server(&server);
}

Test(resumption, after_a_restart_the_client_is_told_and_a_checkpoint_resumes_to_the_same_bits) {
    test_server server = start_server_of("cpu", test_limits());
    test_server restarted = start_server_of("cpu", test_limits());
    proxy front = {0};
    proxy_start(&front, server.url);
    training run = start_training(front.url, WITHIN(PATIENT_MS), 3);
    train_until(&run, 10);
    CHECK_OK(rp_replay_save_state(run.replay, scratch_path("state")));
    const training saved = run;
    train_until(&run, 15);

    front.target = restarted.url;
    front.cut_now = true;
    WAIT_UNTIL(!front.cut_now);
    CHECK_FAILS(rp_device_sync(run.device), RP_UNAVAILABLE, front.url, "the server has restarted");
    end_training(&run);

    run = start_training(front.url, WITHIN(PATIENT_MS), 0);
    CHECK_OK(rp_replay_load_state(run.replay, scratch_path("state")));
    run = (training){run.device, run.replay, saved.seed, saved.steps, saved.losses};
    train_until(&run, 20);
    check_as_if_undisturbed(&run);
    end_training(&run);
    proxy_stop(&front);
    stop_server(&restarted);
    stop_server(&server);
}

static rp_status refusal_of(const char *url, rp_message hello) {
    raw_client *client = raw_say(url, hello);
    rp_status status = raw_next_error(client, RP_REPLY_FATAL);
    raw_vanish(client);
    return status;
}

Test(resumption, only_its_owner_resumes_a_session_and_gets_the_replies_that_it_lacks) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.token_file = write_text("tokens", "mine\nyours\n");
    test_server server = start_server_with(options, test_limits());
    rp_secret secret;
    raw_client *owner =
        raw_greet_resumably(server.url, (rp_message){.token = BYTES("mine")}, &secret);
    raw_start_step(owner, 1);
    cr_assert_eq(raw_read_float(owner, W), 11);

    rp_bytes session = rp_secret_bytes(&secret);
    CHECK_FAILS(refusal_of(server.url, (rp_message){.session = session}), RP_ACCESS_DENIED,
                "asks for a token");
    CHECK_FAILS(refusal_of(server.url, (rp_message){.session = session, .token = BYTES("yours")}),
                RP_ACCESS_DENIED, "another token");
    rp_message hello = {.session = session, .token = BYTES("mine"), .device = 1};
    CHECK_FAILS(refusal_of(server.url, hello), RP_ACCESS_DENIED, "device");
    hello.device = 0;
    hello.received = 2;
    CHECK_FAILS(refusal_of(server.url, hello), RP_PROTOCOL_ERROR, "claims 2 replies");
    cr_assert_eq(raw_read_float(owner, SUM), 11);

    hello.received = 0;
    raw_client *again = raw_say(server.url, hello);
    cr_assert_eq(raw_next_reply(again, RP_REPLY_WELCOME).received, 6);
    raw_next_reply(again, RP_REPLY_ARRAY);
    raw_next_reply(again, RP_REPLY_ARRAY);
    raw_send(again, (rp_message){RP_REQUEST_ACKNOWLEDGE, .received = 2});
    cr_assert_eq(raw_read_float(again, W), 11);
    CHECK_FAILS(refusal_of(server.url, hello), RP_UNAVAILABLE, "no longer has the replies");
    raw_vanish(owner);
    raw_vanish(again);
    stop_server(&server);
}

static atomic_bool step_may_end;

static rp_status wait_for_permission(const rp_custom_call *call) {
    *(atomic_bool *)call->context = true;
    WAIT_UNTIL(step_may_end);
    *(float *)call->outputs[0].data = 42;
    return RP_OK;
}

Test(resumption, a_stopping_server_finishes_what_it_was_asked_and_takes_nothing_new) {
    atomic_bool step_has_begun = false;
    const rp_custom_definition slow = {sizeof slow, wait_for_permission,
                                       .context = &step_has_begun};
    rp_server_options options = test_options("127.0.0.1:0");
    options.ops = &(rp_server_op){"slow", &slow};
    options.op_count = 1;
    test_server server = start_server_with(
        options, (rp_server_limits){sizeof(rp_server_limits), .drain_ms = 100000});
    rp_capture *capture = rp_capture_begin();
    rp_capture_output(
        capture, "out",
        rp_custom(capture, "slow", NULL, 0, &(rp_custom_result){RP_F32, {0}}, 1, NULL));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    raw_client *idle = raw_greet(server.url);
    raw_client *busy = raw_greet(server.url);
    rp_message step = {RP_REQUEST_REGISTER_AND_EXECUTE, .id = 1, .repeat = 1,
                       .bindings = &(rp_binding){RP_SLOT_OUTPUT, 0, X}, .binding_count = 1};
    step.payload.data = rp_graph_bytes(graph, &step.payload.size);
    raw_send(busy, step);
    raw_send(busy, (rp_message){RP_REQUEST_READ, .id = X});
    WAIT_UNTIL(step_has_begun);

    rp_server_stop(server.server);
    CHECK_FAILS(raw_next_error(idle, RP_REPLY_FATAL), RP_UNAVAILABLE, "stopping");
    CHECK_FAILS(try_serving(server.url, WITHIN(PATIENT_MS)), RP_UNAVAILABLE, "stopping");
    CHECK_RESPONSE(server.url, "GET /healthz HTTP/1.1\r\n\r\n", "503");
    cr_assert_not(rp_server_has_stopped(server.server));
    step_may_end = true;
    cr_assert_arr_eq(raw_next_reply(busy, RP_REPLY_ARRAY).payload.data, &(float){42},
                     sizeof(float));
    raw_next_reply(busy, RP_REPLY_FATAL);
    WAIT_UNTIL(rp_server_has_stopped(server.server));
    raw_vanish(idle);
    raw_vanish(busy);
    rp_graph_release(graph);
    stop_server(&server);
    CHECK_FAILS(rp_custom_unregister("slow"), RP_NOT_FOUND, "slow");
}

/* The client table, called as its contract says. */
#include "tests/engine/client_support.h"

#include "engine/engine.h"

#include <pthread.h>
#include <unistd.h>

TestSuite(client, .timeout = 300);

enum {
    X = 1,
    W,
    Y,
    OTHER,
    REPLAY = 77
};

/* Leaves x = [1, 2] and w = [10, 20] bound, and Y for the output. */
static void start_accumulating(rp_client *client) {
    rp_graph *graph = accumulating_graph();
    UPLOAD(client, X, RP_F32, RP_SHAPE(2), 1, 2);
    UPLOAD(client, W, RP_F32, RP_SHAPE(2), 10, 20);
    EXECUTE(client, REPLAY, graph, 0, {RP_SLOT_INPUT, 0, X}, {RP_SLOT_STATE, 0, W},
            {RP_SLOT_OUTPUT, 0, Y}, {RP_SLOT_DIM, 0, 2});
    rp_graph_release(graph);
}

DEVICE_TEST(client, an_id_takes_new_content_of_any_type_and_its_alias_keeps_the_old) {
    rp_client *client = rp_device_client(device);
    UPLOAD(client, 1, RP_I32, RP_SHAPE(2), 1, 2);
    CHECK_OK(CALL(client, alias, 2, 1));
    CHECK_OK(CALL(client, alias, 2, 2));
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 8);
    UPLOAD(client, 1, RP_I32, RP_SHAPE(2), 3, 4);
    CHECK_ID_HOLDS(client, 1, 3, 4);
    UPLOAD(client, 1, RP_F64, RP_SHAPE(), 0.5);
    CHECK_ID_HOLDS(client, 1, 0.5);
    UPLOAD(client, 1, RP_U8, RP_SHAPE(3, 0));
    CHECK_ID_HOLDS(client, 1);
    CHECK_ID_HOLDS(client, 2, 1, 2);
    release_ids(client, 0, 2);
}

DEVICE_TEST(client, fill_uses_the_low_bytes_of_its_element) {
    rp_client *client = rp_device_client(device);
    rp_shape five = RP_SHAPE(5);
    rp_shape empty = RP_SHAPE(0);
    CHECK_OK(CALL(client, fill, 1, RP_I16, &five, UINT64_C(0x12345678fffe)));
    CHECK_OK(CALL(client, fill, 2, RP_F64, &empty, 1));
    CHECK_ID_HOLDS(client, 1, -2, -2, -2, -2, -2);
    CHECK_ID_HOLDS(client, 2);
    release_ids(client, 0, 2);
}

DEVICE_TEST(client, a_replay_remembers_its_bindings_and_repeats) {
    rp_client *client = rp_device_client(device);
    start_accumulating(client);
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 0);
    CHECK_FAILS(try_read(client, Y), RP_NOT_FOUND, "tensor 3");
    EXECUTE(client, REPLAY, NULL, 3);
    CHECK_ID_HOLDS(client, W, 13, 26);
    CHECK_ID_HOLDS(client, Y, 12, 48);
    UPLOAD(client, OTHER, RP_F32, RP_SHAPE(2), -13, 0);
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_INPUT, 0, OTHER});
    CHECK_ID_HOLDS(client, W, 0, 26);
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 4);
    release_ids(client, REPLAY, OTHER);
}

DEVICE_TEST(client, aliases_of_state_and_outputs_keep_their_content) {
    rp_client *client = rp_device_client(device);
    start_accumulating(client);
    EXECUTE(client, REPLAY, NULL, 1);
    CHECK_OK(CALL(client, alias, 4, W));
    CHECK_OK(CALL(client, alias, 5, Y));
    EXECUTE(client, REPLAY, NULL, 2);
    CHECK_ID_HOLDS(client, 4, 11, 22);
    CHECK_ID_HOLDS(client, 5, 10, 40);
    CHECK_ID_HOLDS(client, W, 13, 26);
    release_ids(client, REPLAY, 5);
}

DEVICE_TEST(client, one_id_may_be_both_input_and_output) {
    rp_client *client = rp_device_client(device);
    rp_graph *graph = gathering_graph();
    UPLOAD(client, 1, RP_F32, RP_SHAPE(3), 10, 20, 30);
    UPLOAD(client, 2, RP_I64, RP_SHAPE(3), 2, 0, 1);
    EXECUTE(client, REPLAY, graph, 2, {RP_SLOT_INPUT, 0, 1}, {RP_SLOT_INPUT, 1, 2},
            {RP_SLOT_OUTPUT, 0, 1});
    CHECK_ID_HOLDS(client, 1, 20, 30, 10);
    release_ids(client, REPLAY, 2);
    rp_graph_release(graph);
}

DEVICE_TEST(client, an_output_may_not_share_an_id_with_state) {
    rp_client *client = rp_device_client(device);
    start_accumulating(client);
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_OUTPUT, 0, W});
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "state \"w\"", "output \"y\"");
    CHECK_ID_HOLDS(client, W, 10, 20);
    release_ids(client, REPLAY, W);
}

DEVICE_TEST(client, two_outputs_may_not_share_an_id) {
    rp_client *client = rp_device_client(device);
    rp_ir *ir = ir_begin();
    ir_output(ir, "one", ir_constant(ir, RP_F32, 1));
    ir_output(ir, "two", ir_constant(ir, RP_F32, 2));
    rp_graph *graph = ir_end(ir);
    EXECUTE(client, REPLAY, graph, 1, {RP_SLOT_OUTPUT, 0, 1}, {RP_SLOT_OUTPUT, 1, 1});
    CHECK_FAILS(try_read(client, 1), RP_INVALID_ARGUMENT, "\"one\"", "\"two\"");
    release_ids(client, REPLAY, 1);
    rp_graph_release(graph);
}

DEVICE_TEST(client, an_unbound_slot_of_any_kind_is_named) {
    rp_client *client = rp_device_client(device);
    rp_ir *ir = ir_begin();
    rp_extent n = ir_dim(ir, "n");
    rp_value x = ir_input(ir, "x", RP_I64, RP_SHAPE());
    rp_value w = ir_state(ir, "w", RP_I64, RP_SHAPE());
    rp_value sum = ir_op(ir, RP_OP_ADD, LIST(x, w), LIST());
    sum = ir_op(ir, RP_OP_ADD, LIST(sum, ir_scalar(ir, "s", RP_I64)), LIST());
    rp_extent end = ir_extent(ir, RP_EXPRESSION_ADD, ir_range(ir, "r"), n);
    sum = ir_op(ir, RP_OP_ADD, LIST(sum, ir_op(ir, RP_OP_EXTENT, LIST(), LIST(end))), LIST());
    ir_output(ir, "y", sum);
    rp_graph *graph = ir_end(ir);
    UPLOAD(client, X, RP_I64, RP_SHAPE(), 1);
    UPLOAD(client, W, RP_I64, RP_SHAPE(), 20);

    const char *const names[] = {"input \"x\"",  "state \"w\"", "output \"y\"",
                                 "scalar \"s\"", "dim \"n\"",   "range \"r\""};
    const uint64_t values[] = {X, W, Y, 300, 4000, 50000};
    EXECUTE(client, REPLAY, graph, 1);
    for (rp_slot_kind kind = 0; kind <= RP_SLOT_RANGE; kind++) {
        CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, names[kind], "not bound");
        EXECUTE(client, REPLAY, NULL, 1, {kind, 0, values[kind]});
    }
    CHECK_ID_HOLDS(client, Y, 54321);
    release_ids(client, REPLAY, Y);
    rp_graph_release(graph);
}

DEVICE_TEST(client, starting_afresh_forgets_the_bindings) {
    rp_client *client = rp_device_client(device);
    start_accumulating(client);
    rp_graph *graph = accumulating_graph();
    CHECK_OK(
        CALL(client, execute, &(rp_execution){.replay = REPLAY, .graph = &graph->id, .repeat = 1}));
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "input \"x\" is not bound");
    release_ids(client, REPLAY, W);
    rp_graph_release(graph);
}

static rp_graph *negating_graph(const char *input_name) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, input_name, RP_F32, RP_SHAPE());
    ir_output(ir, "y", ir_op(ir, RP_OP_NEG, LIST(x), LIST()));
    return ir_end(ir);
}

DEVICE_TEST(client, registrations_are_counted_and_a_replay_keeps_its_own_names) {
    rp_client *client = rp_device_client(device);
    rp_graph *first = negating_graph("first");
    rp_graph *second = negating_graph("second");
    EXECUTE(client, REPLAY, first, 0);
    CHECK_OK(CALL(client, register_graph, second));
    CHECK_OK(CALL(client, release_graph, first->id));

    rp_graph *described = NULL;
    CHECK_OK(CALL(client, describe_graph, first->id, &described));
    cr_assert_str_eq(rp_graph_slot(described, RP_SLOT_INPUT, 0).name, "second");
    rp_graph_release(described);
    CHECK_OK(CALL(client, release_graph, first->id));
    CHECK_FAILS(CALL(client, describe_graph, first->id, &described), RP_NOT_FOUND,
                rp_graph_id_format(first->id).text);

    EXECUTE(client, REPLAY, NULL, 1);
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "input \"first\"");
    UPLOAD(client, 1, RP_F32, RP_SHAPE(), 4);
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_INPUT, 0, 1}, {RP_SLOT_OUTPUT, 0, 2});
    CHECK_ID_HOLDS(client, 2, -4);
    release_ids(client, REPLAY, 2);
    rp_graph_release(first);
    rp_graph_release(second);
}

DEVICE_TEST(client, a_run_that_starts_advances_the_random_counter_by_its_draws) {
    rp_client *client = rp_device_client(device);
    rp_ir *ir = ir_begin();
    ir_output(ir, "bits", ir_op(ir, RP_OP_RANDOM, LIST(), LIST(2, 4)));
    rp_graph *graph = ir_end(ir);
    CHECK_OK(CALL(client, seed, (rp_random_state){9, 100}));
    EXECUTE(client, REPLAY, graph, 1);
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "not bound");
    EXECUTE(client, REPLAY, NULL, 5, {RP_SLOT_OUTPUT, 0, 1});
    rp_random_state random = {0};
    CHECK_OK(CALL(client, random_state, &random));
    cr_assert_eq(random.seed, 9);
    cr_assert_eq(random.counter, 115);
    release_ids(client, REPLAY, 1);
    rp_graph_release(graph);
}

static rp_client *connect_to(rp_engine *engine) {
    rp_client *client = NULL;
    CHECK_OK(rp_engine_connect(engine, &client));
    return client;
}

Test(client, sessions_share_memory_but_no_ids_and_closing_frees_all) {
    rp_engine *engine = NULL;
    CHECK_OK(rp_engine_open("reference", NULL, &engine));
    rp_client *first = connect_to(engine);
    rp_client *second = connect_to(engine);
    start_accumulating(first);
    EXECUTE(first, REPLAY, NULL, 1);
    CHECK_OK(CALL(first, alias, OTHER, 999));
    CHECK_FAILS(try_read(second, W), RP_NOT_FOUND, "tensor 2");
    UPLOAD(second, W, RP_U8, RP_SHAPE(1), 7);
    CHECK_OK(CALL0(second, sync));
    CHECK_ID_HOLDS(first, W, 11, 22);
    CALL0(first, close);
    cr_assert_eq(rp_engine_live_bytes(engine), 1);
    rp_engine_release(engine);
    CHECK_ID_HOLDS(second, W, 7);
    CALL0(second, close);
}

static void *repeat_forever(void *context) {
    rp_client *client = context;
    return CALL(client, execute, &(rp_execution){.replay = REPLAY, .repeat = UINT64_MAX});
}

Test(client, abandoning_a_session_stops_an_endless_repeat) {
    rp_engine *engine = NULL;
    CHECK_OK(rp_engine_open("reference", NULL, &engine));
    rp_client *client = connect_to(engine);
    start_accumulating(client);
    uint64_t before_any_run = rp_engine_live_bytes(engine);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, repeat_forever, client), 0);
    while (rp_engine_live_bytes(engine) == before_any_run) {
        usleep(100);
    }
    rp_engine_abandon(client);
    void *status = NULL;
    pthread_join(thread, &status);
    CHECK_OK(status);
    CHECK_FAILS(try_read(client, Y), RP_UNAVAILABLE, "abandoned");
    CALL0(client, close);
    rp_engine_release(engine);
}

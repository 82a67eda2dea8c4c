/* The client table, given bad data and arguments that make no sense. */
#include "tests/engine/client_support.h"

#include <string.h>

TestSuite(client_failures, .timeout = 300);

enum {
    X = 1,
    AT,
    Y,
    REPLAY = 77
};

/* Gathers from [10, 20, 30] at [0, index, 2] into Y. */
static void gather_at(rp_client *client, double index) {
    rp_graph *graph = gathering_graph();
    UPLOAD(client, X, RP_F32, RP_SHAPE(3), 10, 20, 30);
    UPLOAD(client, AT, RP_I64, RP_SHAPE(3), 0, index, 2);
    EXECUTE(client, REPLAY, graph, 1, {RP_SLOT_INPUT, 0, X}, {RP_SLOT_INPUT, 1, AT},
            {RP_SLOT_OUTPUT, 0, Y});
    rp_graph_release(graph);
}

DEVICE_TEST(client_failures, every_read_of_a_claim_fails_until_a_write_clears_it) {
    rp_client *client = rp_device_client(device);
    gather_at(client, -1);
    CHECK_OK(CALL(client, alias, 4, Y));
    CHECK_FAILS(try_read(client, Y), RP_OUT_OF_RANGE, "gather", "index -1", "axis of 3");
    CHECK_OK(CALL0(client, sync));
    CHECK_FAILS(try_read(client, Y), RP_OUT_OF_RANGE, "index -1");
    UPLOAD(client, Y, RP_U8, RP_SHAPE(), 1);
    CHECK_ID_HOLDS(client, Y, 1);
    CHECK_FAILS(try_read(client, 4), RP_OUT_OF_RANGE, "index -1");
    release_ids(client, REPLAY, 4);
}

DEVICE_TEST(client_failures, sync_reports_once_what_no_read_has_even_if_the_claim_is_gone) {
    rp_client *client = rp_device_client(device);
    gather_at(client, 5);
    CHECK_FAILS(try_read(client, Y), RP_OUT_OF_RANGE, "index 5");
    gather_at(client, 6);
    gather_at(client, 1);
    CHECK_ID_HOLDS(client, Y, 10, 20, 30);
    rp_status status = CALL0(client, sync);
    cr_assert_null(strstr(rp_status_message(status), "index 5"));
    CHECK_FAILS(status, RP_OUT_OF_RANGE, "index 6");
    CHECK_OK(CALL0(client, sync));
    release_ids(client, REPLAY, Y);
}

DEVICE_TEST(client_failures, sync_lists_the_first_failures_and_counts_the_rest) {
    rp_client *client = rp_device_client(device);
    for (int index = 100; index < 400; index++) {
        gather_at(client, index);
    }
    CHECK_FAILS(try_read(client, Y), RP_OUT_OF_RANGE, "index 399");
    CHECK_FAILS(CALL0(client, sync), RP_OUT_OF_RANGE, "index 100", "index 103", "and 295 more");
    release_ids(client, REPLAY, Y);
}

DEVICE_TEST(client_failures, a_chain_of_skipped_runs_has_one_root) {
    rp_client *client = rp_device_client(device);
    gather_at(client, 9);
    UPLOAD(client, AT, RP_I64, RP_SHAPE(3), 0);
    for (rp_tensor_id id = Y; id < Y + 30; id++) {
        EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_INPUT, 0, id}, {RP_SLOT_OUTPUT, 0, id + 1});
    }
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 1);
    CHECK_FAILS(try_read(client, Y + 1), RP_OUT_OF_RANGE, "index 9", "skipped graph", "\"x\"");
    CHECK_FAILS(try_read(client, Y + 30), RP_OUT_OF_RANGE, "gather", "index 9", "30 runs");
    release_ids(client, REPLAY, Y + 30);
}

DEVICE_TEST(client_failures, a_skipped_update_is_reported_even_if_its_root_was) {
    rp_client *client = rp_device_client(device);
    gather_at(client, 9);
    CHECK_FAILS(try_read(client, Y), RP_OUT_OF_RANGE, "index 9");
    rp_graph *graph = accumulating_graph();
    EXECUTE(client, REPLAY, graph, 1, {RP_SLOT_INPUT, 0, Y}, {RP_SLOT_STATE, 0, X},
            {RP_SLOT_OUTPUT, 0, 4}, {RP_SLOT_DIM, 0, 3});
    CHECK_ID_HOLDS(client, X, 10, 20, 30);
    CHECK_FAILS(CALL0(client, sync), RP_OUT_OF_RANGE, "index 9");
    release_ids(client, REPLAY, 4);
    rp_graph_release(graph);
}

DEVICE_TEST(client_failures, ids_that_name_nothing_are_failures) {
    rp_client *client = rp_device_client(device);
    CHECK_OK(CALL(client, release, 5));
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "tensor 5");
    CHECK_OK(CALL(client, release_replay, 6));
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "replay 6");
    CHECK_OK(CALL(client, release_graph, (rp_graph_id){{0xab}}));
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "graph ab00");
    UPLOAD(client, 0, RP_F32, RP_SHAPE(), 1);
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "0 is not a tensor id");
    CHECK_FAILS(try_read(client, 0), RP_NOT_FOUND, "tensor 0");
    CHECK_OK(CALL(client, alias, 1, 7));
    CHECK_FAILS(try_read(client, 1), RP_NOT_FOUND, "tensor 7");
    EXECUTE(client, 8, NULL, 1, {RP_SLOT_OUTPUT, 0, 2});
    CHECK_FAILS(try_read(client, 2), RP_NOT_FOUND, "replay 8");
    rp_graph *graph = gathering_graph();
    EXECUTE(client, 0, graph, 1);
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "0 is not a replay id");
    uint64_t value = 0;
    CHECK_FAILS(CALL(client, counter, 99, &value), RP_INVALID_ARGUMENT, "99 is not a counter");
    release_ids(client, 0, 2);
    rp_graph_release(graph);
}

DEVICE_TEST(client_failures, an_unknown_graph_ends_the_old_replay_and_spares_state) {
    rp_client *client = rp_device_client(device);
    gather_at(client, 1);
    const rp_graph_id unknown = {{0xcd}};
    const rp_binding bindings[] = {
        {RP_SLOT_OUTPUT, 0, Y}, {RP_SLOT_OUTPUT, 1, X}, {RP_SLOT_STATE, 0, X}};
    const rp_execution execution = {
        .replay = REPLAY, .graph = &unknown, .bindings = bindings, .binding_count = 3, .repeat = 1};
    CHECK_OK(CALL(client, execute, &execution));
    CHECK_FAILS(try_read(client, Y), RP_NOT_FOUND, "graph cd00");
    CHECK_ID_HOLDS(client, X, 10, 20, 30);
    EXECUTE(client, REPLAY, NULL, 1);
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "replay 77");
    release_ids(client, 0, Y);
}

DEVICE_TEST(client_failures, impossible_types_claim_the_tensor_and_the_device_goes_on) {
    rp_client *client = rp_device_client(device);
    const int64_t big = INT64_C(1) << 40;
    const struct {
        rp_shape shape;
        rp_dtype dtype;
        rp_code code;
        const char *text;
    } cases[] = {
        {{0, {0}}, 0, RP_INVALID_ARGUMENT, "0 is not a dtype"},
        {{0, {0}}, 200, RP_INVALID_ARGUMENT, "200 is not a dtype"},
        {{9, {0}}, RP_F32, RP_INVALID_ARGUMENT, "rank 9"},
        {{1, {-1}}, RP_F32, RP_INVALID_ARGUMENT, "negative"},
        {{2, {big, big}}, RP_F32, RP_LIMIT_EXCEEDED, "2^48"},
        {{3, {0, big, big}}, RP_F32, RP_LIMIT_EXCEEDED, "2^48"},
    };
    for (size_t index = 0; index < RP_COUNT_OF(cases); index++) {
        CHECK_OK(CALL(client, fill, 1, cases[index].dtype, &cases[index].shape, 0));
        CHECK_FAILS(try_read(client, 1), cases[index].code, cases[index].text);
        const rp_array array = {cases[index].dtype, cases[index].shape, NULL};
        CHECK_OK(CALL(client, upload, 1, &array));
        CHECK_FAILS(try_read(client, 1), cases[index].code, cases[index].text);
    }
    const rp_shape huge = RP_SHAPE(big, 64);
    CHECK_OK(CALL(client, fill, 1, RP_F32, &huge, 0));
    CHECK_FAILS(try_read(client, 1), RP_OUT_OF_MEMORY, "f32[1099511627776, 64]");
    UPLOAD(client, 1, RP_F32, RP_SHAPE(), 2);
    CHECK_ID_HOLDS(client, 1, 2);
    release_ids(client, 0, 1);
}

DEVICE_TEST(client_failures, a_bad_binding_claims_the_output_and_spares_the_state) {
    rp_client *client = rp_device_client(device);
    const struct {
        rp_binding binding;
        rp_code code;
        const char *text;
    } cases[] = {
        {{RP_SLOT_KINDS, 0, 1}, RP_INVALID_ARGUMENT, "is not a kind of slot"},
        {{RP_SLOT_INPUT, 1, 1}, RP_NOT_FOUND, "no input number 1"},
        {{RP_SLOT_SCALAR, UINT32_MAX, 1}, RP_NOT_FOUND, "no scalar number 4294967295"},
        {{RP_SLOT_INPUT, 0, 0}, RP_NOT_FOUND, "input \"x\": this session has no tensor 0"},
        {{RP_SLOT_INPUT, 0, 99}, RP_NOT_FOUND, "no tensor 99"},
        {{RP_SLOT_INPUT, 0, 4}, RP_INVALID_ARGUMENT, "got i32[2]"},
        {{RP_SLOT_INPUT, 0, 5}, RP_INVALID_ARGUMENT, "got f32[2, 1]"},
        {{RP_SLOT_DIM, 0, 3}, RP_INVALID_ARGUMENT, "n = 3"},
        {{RP_SLOT_DIM, 0, UINT64_MAX}, RP_INVALID_ARGUMENT, "n = -1"},
        {{RP_SLOT_DIM, 0, UINT64_C(1) << 63}, RP_INVALID_ARGUMENT, "n = -9223372036854775808"},
        {{RP_SLOT_DIM, 0, UINT64_C(1) << 60}, RP_LIMIT_EXCEEDED, "2^48"},
    };
    rp_graph *graph = accumulating_graph();
    UPLOAD(client, 1, RP_F32, RP_SHAPE(2), 1, 2);
    UPLOAD(client, 2, RP_F32, RP_SHAPE(2), 0);
    UPLOAD(client, 4, RP_I32, RP_SHAPE(2), 0);
    UPLOAD(client, 5, RP_F32, RP_SHAPE(2, 1), 0);
    EXECUTE(client, REPLAY, graph, 0, {RP_SLOT_STATE, 0, 2}, {RP_SLOT_OUTPUT, 0, Y});
    for (size_t index = 0; index < RP_COUNT_OF(cases); index++) {
        EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_INPUT, 0, 1}, {RP_SLOT_DIM, 0, 2});
        EXECUTE(client, REPLAY, NULL, 2, cases[index].binding);
        CHECK_FAILS(try_read(client, Y), cases[index].code, cases[index].text);
        CHECK_ID_HOLDS(client, 2, (double)index + 1, 2 * (double)index + 2);
    }
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_DIM, 0, 2}, {RP_SLOT_OUTPUT, 0, 0});
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "output \"y\"", "0 is not a tensor id");
    release_ids(client, REPLAY, 5);
    rp_graph_release(graph);
}

DEVICE_TEST(client_failures, a_start_outside_its_axis_fails_every_run_until_it_changes) {
    rp_client *client = rp_device_client(device);
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(3));
    rp_extent from = ir_range(ir, "from");
    ir_output(ir, "y", ir_op(ir, RP_OP_SLICE, LIST(x), LIST(0, 1, from, 2)));
    rp_graph *graph = ir_end(ir);
    UPLOAD(client, 1, RP_F32, RP_SHAPE(3), 10, 20, 30);
    EXECUTE(client, REPLAY, graph, 1, {RP_SLOT_INPUT, 0, 1}, {RP_SLOT_OUTPUT, 0, 2},
            {RP_SLOT_RANGE, 0, 0});
    const uint64_t starts[] = {2, UINT64_MAX, INT64_MAX};
    for (size_t index = 0; index < RP_COUNT_OF(starts); index++) {
        EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_RANGE, 0, starts[index]});
        CHECK_FAILS(try_read(client, 2), RP_INVALID_ARGUMENT, "from");
        EXECUTE(client, REPLAY, NULL, 1);
        CHECK_FAILS(try_read(client, 2), RP_INVALID_ARGUMENT, "from");
    }
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_RANGE, 0, 1});
    CHECK_ID_HOLDS(client, 2, 20, 30);
    release_ids(client, REPLAY, 2);
    rp_graph_release(graph);
}

DEVICE_TEST(client_failures, a_scalar_has_only_the_bits_of_its_dtype) {
    rp_client *client = rp_device_client(device);
    rp_ir *ir = ir_begin();
    rp_value byte = ir_scalar(ir, "byte", RP_I8);
    rp_value flag = ir_scalar(ir, "flag", RP_BOOL);
    ir_output(ir, "a", ir_op(ir, RP_OP_CAST, LIST(byte), LIST(RP_I64)));
    ir_output(ir, "b", ir_op(ir, RP_OP_CAST, LIST(flag), LIST(RP_I64)));
    rp_graph *graph = ir_end(ir);
    EXECUTE(client, REPLAY, graph, 1, {RP_SLOT_SCALAR, 0, 0x1234fe}, {RP_SLOT_SCALAR, 1, 2},
            {RP_SLOT_OUTPUT, 0, 1}, {RP_SLOT_OUTPUT, 1, 2});
    CHECK_ID_HOLDS(client, 1, -2);
    CHECK_ID_HOLDS(client, 2, 1);
    release_ids(client, REPLAY, 2);
    rp_graph_release(graph);
}

DEVICE_TEST(client_failures, null_arguments_are_refused_at_once) {
    rp_client *client = rp_device_client(device);
    const rp_code code = RP_INVALID_ARGUMENT;
    CHECK_FAILS(CALL(client, upload, 1, NULL), code, "NULL");
    CHECK_FAILS(CALL(client, upload, 1, &(rp_array){.dtype = RP_F32}), code, "NULL");
    CHECK_FAILS(CALL(client, fill, 1, RP_F32, NULL, 0), code, "NULL");
    CHECK_FAILS(CALL(client, register_graph, NULL), code, "NULL");
    CHECK_FAILS(CALL(client, execute, NULL), code, "NULL");
    CHECK_FAILS(CALL(client, execute, &(rp_execution){.binding_count = 1}), code, "NULL");
    CHECK_FAILS(CALL(client, register_and_execute, NULL, &(rp_execution){0}), code, "NULL");
    CHECK_FAILS(CALL(client, read, 1, NULL), code, "NULL");
    CHECK_FAILS(CALL(client, describe_graph, (rp_graph_id){{0}}, NULL), code, "NULL");
    CHECK_FAILS(CALL(client, random_state, NULL), code, "NULL");
    CHECK_FAILS(CALL(client, counter, RP_COUNTER_RUNS, NULL), code, "NULL");
}

static uint64_t pick(uint64_t *random, uint64_t limit) {
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*random >> 33) % limit;
}

/* Small numbers everywhere, so that ids, slots and shapes often happen to fit. */
static rp_status random_request(rp_client *client, rp_graph *graph, uint64_t *random) {
    rp_tensor_id id = pick(random, 6);
    rp_shape shape = RP_SHAPE(pick(random, 8) ? 3 : (rp_dim)pick(random, 4) - 1);
    rp_binding bindings[3];
    for (size_t index = 0; index < RP_COUNT_OF(bindings); index++) {
        bindings[index].kind = pick(random, 20) ? pick(random, 3) : pick(random, 7);
        bindings[index].index = pick(random, 4) == 0;
        bindings[index].value = pick(random, 6);
    }
    bindings[2] = pick(random, 2) ? bindings[2] : (rp_binding){RP_SLOT_DIM, 0, 3};
    rp_execution execution = {.replay = id % 3, .bindings = bindings};
    execution.binding_count = pick(random, 4);
    execution.repeat = pick(random, 3);
    uint64_t choice = pick(random, 100);
    return choice < 30   ? CALL(client, fill, id, choice < 8 ? RP_I64 : RP_F32, &shape, choice % 4)
           : choice < 35 ? CALL(client, alias, id, choice - 29)
           : choice < 37 ? CALL(client, release, id)
           : choice < 38 ? CALL(client, release_graph, graph->id)
           : choice < 39 ? CALL(client, register_and_execute, graph, &execution)
                         : CALL(client, execute, &execution);
}

DEVICE_TEST(client_failures, random_requests_leave_the_session_working_and_nothing_behind) {
    rp_client *client = rp_device_client(device);
    rp_graph *graphs[] = {accumulating_graph(), gathering_graph()};
    uint64_t random = 1;
    for (int step = 0; step < 20000; step++) {
        CHECK_OK(random_request(client, graphs[pick(&random, 2)], &random));
        if (step % 100 == 0) {
            rp_status_free(try_read(client, pick(&random, 6)));
        }
    }
    cr_assert_gt(counter_of(device, RP_COUNTER_RUNS), 100);
    release_ids(client, 1, 5);
    release_ids(client, 2, 0);
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "more");
    gather_at(client, 0);
    CHECK_ID_HOLDS(client, Y, 10, 10, 30);
    release_ids(client, REPLAY, Y);
    rp_graph_release(graphs[0]);
    rp_graph_release(graphs[1]);
}

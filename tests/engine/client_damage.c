/* Which results of a run a claim or a fault spoils, and which it leaves. */
#include "tests/engine/client_support.h"

TestSuite(client_damage, .timeout = 300);

/* Every tensor is an i32[2]. */
enum {
    A = 1,
    B,
    KEPT,
    LEFT,
    RIGHT,
    QUOTIENT,
    SQUARE,
    REPLAY = 77
};

static rp_value binary(rp_ir *ir, rp_op op, rp_value left, rp_value right) {
    return ir_op(ir, op, LIST(left, right), LIST());
}

/* kept += b, left += b / a, right += b; quotient = b / a, square = b * b. */
static void start(rp_client *client, uint32_t donated) {
    rp_ir *ir = ir_begin();
    rp_value a = ir_input(ir, "a", RP_I32, RP_SHAPE(2));
    rp_value b = ir_input(ir, "b", RP_I32, RP_SHAPE(2));
    rp_value kept = ir_state(ir, "kept", RP_I32, RP_SHAPE(2));
    rp_value left = ir_state(ir, "left", RP_I32, RP_SHAPE(2));
    rp_value right = ir_state(ir, "right", RP_I32, RP_SHAPE(2));
    rp_value quotient = binary(ir, RP_OP_FLOOR_DIV, b, a);
    ir_update(ir, kept, binary(ir, RP_OP_ADD, kept, b));
    ir_update(ir, left, binary(ir, RP_OP_ADD, left, quotient));
    ir_update(ir, right, binary(ir, RP_OP_ADD, right, b));
    ir_output(ir, "quotient", quotient);
    ir_output(ir, "square", binary(ir, RP_OP_MUL, b, b));
    rp_graph *graph = ir_end(ir);
    UPLOAD(client, A, RP_I32, RP_SHAPE(2), 2, 3);
    UPLOAD(client, B, RP_I32, RP_SHAPE(2), 4, 9);
    for (rp_tensor_id id = KEPT; id <= RIGHT; id++) {
        UPLOAD(client, id, RP_I32, RP_SHAPE(2), 100);
    }
    EXECUTE_DONATING(client, REPLAY, graph, 0, donated, {RP_SLOT_INPUT, 0, A},
                     {RP_SLOT_INPUT, 1, B}, {RP_SLOT_STATE, 0, KEPT}, {RP_SLOT_STATE, 1, LEFT},
                     {RP_SLOT_STATE, 2, RIGHT}, {RP_SLOT_OUTPUT, 0, QUOTIENT},
                     {RP_SLOT_OUTPUT, 1, SQUARE});
    CHECK_OK(CALL(client, release_graph, graph->id));
    rp_graph_release(graph);
}

/* The root says "no tensor <missing>". */
static void claim(rp_client *client, rp_tensor_id id, rp_tensor_id missing) {
    CHECK_OK(CALL(client, alias, id, missing));
}

DEVICE_TEST(client_damage, a_claim_spoils_only_its_outputs_and_holds_back_all_state) {
    rp_client *client = rp_device_client(device);
    start(client, 0);
    claim(client, A, 91);
    EXECUTE(client, REPLAY, NULL, 5);
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 1);
    CHECK_ID_HOLDS(client, SQUARE, 16, 81);
    for (rp_tensor_id id = KEPT; id <= RIGHT; id++) {
        CHECK_ID_HOLDS(client, id, 100, 100);
    }
    /* The division by the zeros that stood in for "a" is reported neither here nor by a sync. */
    CHECK_FAILS(try_read(client, QUOTIENT), RP_NOT_FOUND, "no tensor 91", "input \"a\"");
    release_ids(client, REPLAY, SQUARE);
}

DEVICE_TEST(client_damage, state_changes_when_only_donated_results_depend_on_a_claim) {
    rp_client *client = rp_device_client(device);
    start(client, 2);
    claim(client, A, 91);
    EXECUTE(client, REPLAY, NULL, 1);
    CHECK_ID_HOLDS(client, KEPT, 104, 109);
    CHECK_ID_HOLDS(client, RIGHT, 104, 109);
    CHECK_FAILS(try_read(client, LEFT), RP_NOT_FOUND, "no tensor 91");
    release_ids(client, REPLAY, SQUARE);
}

DEVICE_TEST(client_damage, a_donated_result_is_computed_while_other_state_stays) {
    rp_client *client = rp_device_client(device);
    start(client, 1);
    claim(client, A, 91);
    EXECUTE(client, REPLAY, NULL, 1);
    CHECK_ID_HOLDS(client, KEPT, 100, 100);
    CHECK_ID_HOLDS(client, LEFT, 100, 100);
    CHECK_ID_HOLDS(client, RIGHT, 104, 109);
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "no tensor 91");
    release_ids(client, REPLAY, SQUARE);
}

DEVICE_TEST(client_damage, a_fault_claims_only_the_donated_results_that_depend_on_it) {
    rp_client *client = rp_device_client(device);
    start(client, 2);
    UPLOAD(client, A, RP_I32, RP_SHAPE(2), 1, 0);
    EXECUTE(client, REPLAY, NULL, 3);
    CHECK_ID_HOLDS(client, KEPT, 100, 100);
    CHECK_ID_HOLDS(client, RIGHT, 104, 109);
    CHECK_ID_HOLDS(client, SQUARE, 16, 81);
    CHECK_FAILS(try_read(client, LEFT), RP_DIVISION_BY_ZERO, "floor_div");
    release_ids(client, REPLAY, SQUARE);
}

DEVICE_TEST(client_damage, a_run_with_nothing_independent_is_skipped) {
    rp_client *client = rp_device_client(device);
    start(client, 2);
    claim(client, B, 92);
    EXECUTE(client, REPLAY, NULL, 1);
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 0);
    CHECK_ID_HOLDS(client, KEPT, 100, 100);
    for (rp_tensor_id id = LEFT; id <= SQUARE; id++) {
        CHECK_FAILS(try_read(client, id), RP_NOT_FOUND, "no tensor 92", "input \"b\"");
    }
    release_ids(client, REPLAY, SQUARE);
}

DEVICE_TEST(client_damage, each_result_inherits_the_root_that_it_depends_on) {
    rp_client *client = rp_device_client(device);
    start(client, 3);
    claim(client, A, 91);
    claim(client, RIGHT, 93);
    EXECUTE(client, REPLAY, NULL, 1);
    CHECK_ID_HOLDS(client, KEPT, 104, 109);
    CHECK_FAILS(try_read(client, LEFT), RP_NOT_FOUND, "no tensor 91");
    CHECK_FAILS(try_read(client, RIGHT), RP_NOT_FOUND, "no tensor 93", "state \"right\"");
    release_ids(client, REPLAY, SQUARE);
}

DEVICE_TEST(client_damage, a_run_that_cannot_start_claims_what_was_donated) {
    rp_client *client = rp_device_client(device);
    start(client, 1);
    EXECUTE(client, REPLAY, NULL, 1, {RP_SLOT_INPUT, 0, 94});
    CHECK_FAILS(try_read(client, RIGHT), RP_NOT_FOUND, "no tensor 94");

    const rp_binding bindings[] = {{RP_SLOT_STATE, 0, KEPT}, {RP_SLOT_STATE, 1, LEFT}};
    const rp_execution execution = {.replay = REPLAY,
                                    .graph = &(rp_graph_id){{0xcd}},
                                    .bindings = bindings,
                                    .binding_count = 2,
                                    .repeat = 1,
                                    .donated_states = 1};
    CHECK_ID_HOLDS(client, LEFT, 100, 100);
    CHECK_OK(CALL(client, execute, &execution));
    CHECK_FAILS(try_read(client, LEFT), RP_NOT_FOUND, "graph cd00");
    CHECK_ID_HOLDS(client, KEPT, 100, 100);
    release_ids(client, 0, SQUARE);
}

DEVICE_TEST(client_damage, more_donated_states_than_states_is_a_failure) {
    rp_client *client = rp_device_client(device);
    start(client, 4);
    CHECK_FAILS(CALL0(client, sync), RP_INVALID_ARGUMENT, "4 states are donated", "has 3");
    release_ids(client, 0, RIGHT);
}

DEVICE_TEST(client_damage, an_update_that_does_not_read_its_claimed_state_heals_it) {
    rp_client *client = rp_device_client(device);
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_I32, RP_SHAPE(2));
    ir_update(ir, ir_state(ir, "w", RP_I32, RP_SHAPE(2)), binary(ir, RP_OP_ADD, x, x));
    rp_graph *graph = ir_end(ir);
    UPLOAD(client, A, RP_I32, RP_SHAPE(2), 2, 3);
    claim(client, B, 92);
    EXECUTE(client, REPLAY, graph, 2, {RP_SLOT_INPUT, 0, A}, {RP_SLOT_STATE, 0, B});
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 2);
    CHECK_ID_HOLDS(client, B, 4, 6);
    CHECK_FAILS(CALL0(client, sync), RP_NOT_FOUND, "no tensor 92");
    release_ids(client, REPLAY, B);
    rp_graph_release(graph);
}

DEVICE_TEST(client_damage, the_counters_follow_registrations_and_replays) {
    rp_client *client = rp_device_client(device);
    start(client, 0);
    start(client, 0);
    cr_assert_eq(counter_of(device, RP_COUNTER_GRAPHS_REGISTERED), 2);
    cr_assert_eq(counter_of(device, RP_COUNTER_GRAPHS_HELD), 1);
    release_ids(client, REPLAY, RIGHT);
    cr_assert_eq(counter_of(device, RP_COUNTER_GRAPHS_REGISTERED), 2);
    cr_assert_eq(counter_of(device, RP_COUNTER_GRAPHS_HELD), 0);
}

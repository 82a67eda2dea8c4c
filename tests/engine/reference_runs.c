#include "engine/reference/evaluate.h"
#include "tests/engine/reference_support.h"

TestSuite(reference_runs, .timeout = 300);

static void check_philox(uint64_t key, integer_list counter, integer_list expected) {
    uint32_t words[4];
    for (int i = 0; i < 4; i++) {
        words[i] = (uint32_t)counter.items[i];
    }
    rp_reference_philox(key, words);
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(words[i], expected.items[i], "word %d is %08x", i, words[i]);
    }
}

/* The known-answer vectors of Random123. */
Test(reference_runs, philox_gives_the_published_answers) {
    check_philox(0, LIST(0, 0, 0, 0), LIST(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
    check_philox(UINT64_MAX, LIST(-1, -1, -1, -1),
                 LIST(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
    check_philox(0x299f31d0a4093822, LIST(0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344),
                 LIST(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

Test(reference_runs, random_bits_come_from_seed_element_counter_and_draw) {
    rp_ir *ir = ir_begin();
    ir_output(ir, "bits", ir_op(ir, RP_OP_RANDOM, LIST(), LIST(3, 2, 2)));
    reference_run run = {.random = {.seed = 0x500000007, .counter = 0x1fffffffe}};
    CHECK_OK(reference_run_ir(ir, &run));
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t words[4] = {i, 0, 1, 2};
        rp_reference_philox(0x500000007, words);
        cr_assert_eq(rp_array_get(&run.outputs[0], i), words[0]);
    }
}

Test(reference_runs, dims_starts_and_scalars_come_from_the_bindings) {
    rp_ir *ir = ir_begin();
    rp_extent n = ir_dim(ir, "n");
    rp_extent start = ir_range(ir, "start");
    rp_value all = ir_op(ir, RP_OP_IOTA, LIST(), LIST(ir_extent(ir, RP_EXPRESSION_MUL, n, 3)));
    rp_value part = ir_op(ir, RP_OP_SLICE, LIST(all), LIST(0, 1, start, n));
    rp_value factor = ir_broadcast_like(ir, ir_scalar(ir, "factor", RP_I64), part);
    ir_output(ir, "part", ir_op(ir, RP_OP_MUL, LIST(part, factor), LIST()));
    rp_value end =
        ir_op(ir, RP_OP_EXTENT, LIST(), LIST(ir_extent(ir, RP_EXPRESSION_ADD, start, n)));
    ir_output(ir, "end", ir_op(ir, RP_OP_SUB, LIST(end, ir_constant(ir, RP_I64, 10)), LIST()));
    reference_run run = {.dims = {2}, .starts = {3}, .scalars = {(uint64_t)-2}};
    CHECK_OK(reference_run_ir(ir, &run));
    CHECK_ARRAY(run.outputs[0], ROW(RP_I64, -6, -8));
    CHECK_ARRAY(run.outputs[1], ARRAY(RP_I64, RP_SHAPE(), -5));
}

Test(reference_runs, updates_and_outputs_see_the_old_state) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_state(ir, "x", RP_F32, RP_SHAPE(4));
    rp_value a = ir_state(ir, "a", RP_I8, RP_SHAPE(1));
    rp_value b = ir_state(ir, "b", RP_I8, RP_SHAPE(1));
    rp_value flipped = ir_op(ir, RP_OP_SLICE, LIST(x), LIST(0, -1, 3, 4));
    ir_update(ir, x, ir_op(ir, RP_OP_ADD, LIST(x, flipped), LIST()));
    ir_update(ir, a, b);
    ir_update(ir, b, a);
    ir_output(ir, "old", x);
    reference_run run = {.state = {ROW(RP_F32, 1, 2, 3, 4), ROW(RP_I8, 1), ROW(RP_I8, 2)}};
    CHECK_OK(reference_run_ir(ir, &run));
    CHECK_ARRAY(run.state[0], ROW(RP_F32, 5, 5, 5, 5));
    CHECK_ARRAY(run.state[1], ROW(RP_I8, 2));
    CHECK_ARRAY(run.state[2], ROW(RP_I8, 1));
    CHECK_ARRAY(run.outputs[0], ROW(RP_F32, 1, 2, 3, 4));
}

Test(reference_runs, faults_come_in_order_and_leave_state_but_not_other_outputs) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_state(ir, "x", RP_I64, RP_SHAPE(2));
    rp_value gathered = ir_op(ir, RP_OP_GATHER, LIST(x, x), LIST(0));
    rp_value negated = ir_op(ir, RP_OP_NEG, LIST(x), LIST());
    rp_value quotient = ir_op(ir, RP_OP_TRUNC_DIV, LIST(negated, x), LIST());
    ir_update(ir, x, negated);
    ir_output(ir, "quotient", quotient);
    ir_output(ir, "gathered", gathered);
    ir_output(ir, "negated", negated);
    reference_run run = {.state = {ROW(RP_I64, 0, 9)}};
    CHECK_OK(reference_run_ir(ir, &run));
    cr_assert_eq(run.fault_count, 2);
    cr_assert(run.faults[0].node == gathered && run.faults[0].index == 9);
    cr_assert_eq(run.faults[1].node, quotient);
    CHECK_ARRAY(run.state[0], ROW(RP_I64, 0, 9));
    CHECK_ARRAY(run.outputs[2], ROW(RP_I64, 0, -9));
}

/* No address space holds the 2^50 bytes. */
Test(reference_runs, running_out_of_memory_leaves_state) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_state(ir, "x", RP_F64, RP_SHAPE(1));
    ir_update(ir, x, ir_op(ir, RP_OP_NEG, LIST(x), LIST()));
    rp_value huge = ir_op(ir, RP_OP_BROADCAST, LIST(x), LIST(INT64_C(1) << 47));
    ir_output(ir, "sum", ir_op(ir, RP_OP_REDUCE, LIST(huge), LIST(RP_OP_ADD, 1)));
    reference_run run = {.state = {ROW(RP_F64, 3)}};
    CHECK_FAILS(reference_run_ir(ir, &run), RP_OUT_OF_MEMORY, "broadcast");
    CHECK_ARRAY(run.state[0], ROW(RP_F64, 3));
}

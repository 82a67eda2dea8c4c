#include "tests/fuzz/predict.h"
#include "tests/support/builder.h"
#include "tests/support/check.h"

TestSuite(fuzz_bounds, .timeout = 600);

/* A graph over one f32 input, and what is predicted for it. */
static struct {
    rp_ir *ir;
    trial trial;
    rp_graph *graph;
    rp_prediction *predictions;
} the;

#define BEGIN(...) begin(sizeof((double[]){__VA_ARGS__}) / sizeof(double), (double[]){__VA_ARGS__})

static rp_value begin(int64_t count, const double *values) {
    the.ir = ir_begin();
    the.trial.inputs[0] = new_array(RP_F32, RP_SHAPE(count));
    for (int64_t i = 0; i < count; i++) {
        rp_array_set(&the.trial.inputs[0], i, values[i]);
    }
    return ir_input(the.ir, "x", RP_F32, RP_SHAPE(count));
}

static rp_value map(rp_op op, rp_value x) {
    return ir_op(the.ir, op, LIST(x), LIST());
}

static rp_value sum(rp_value x) {
    return ir_op(the.ir, RP_OP_REDUCE, LIST(x), LIST(RP_OP_ADD, 1));
}

static void predict(rp_value value) {
    ir_output(the.ir, "y", value);
    the.graph = ir_end(the.ir);
    rp_sizes sizes;
    cr_assert(trial_sizes(the.graph->ir, &the.trial, &sizes));
    the.predictions = predict_graph(the.graph->ir, &sizes, &the.trial);
    rp_sizes_release(&sizes);
}

static bool admits(int64_t index, double value) {
    const rp_bounds *b = &the.predictions[the.graph->ir->nodes.count - 1].results[0];
    return rp_bounds_admit(b, index, rp_bits_from_double(b->low.dtype, value));
}

Test(fuzz_bounds, basic_arithmetic_must_match_bit_for_bit) {
    predict(map(RP_OP_SQRT, BEGIN(4, -0.0, -1)));
    cr_assert(admits(0, 2) && !admits(0, 2 + 0x1p-22) && !admits(0, NAN));
    cr_assert(admits(1, -0.0) && !admits(1, 0));
    cr_assert(admits(2, NAN) && admits(2, -NAN) && !admits(2, 0));
}

Test(fuzz_bounds, a_function_may_be_off_by_four_ulp) {
    predict(map(RP_OP_EXP, BEGIN(0, -INFINITY)));
    cr_assert(admits(0, 1 + 4 * 0x1p-23) && !admits(0, 1 + 5 * 0x1p-23));
    cr_assert(admits(1, 0) && !admits(1, 0x1p-149));
}

Test(fuzz_bounds, a_floor_is_exact_where_the_bounds_decide_it) {
    predict(map(RP_OP_FLOOR, map(RP_OP_EXP, BEGIN(1, M_LN2))));
    cr_assert(admits(0, 2) && !admits(0, 1) && !admits(0, 3));
    cr_assert(admits(1, 1) && admits(1, 2) && !admits(1, 3));
}

Test(fuzz_bounds, a_sum_that_cannot_round_is_exact_but_for_the_sign_of_zero) {
    predict(sum(BEGIN(1000, 0.5, -1000, -0.5)));
    cr_assert(admits(0, 0) && admits(0, -0.0) && !admits(0, 0x1p-149));
}

Test(fuzz_bounds, a_sum_may_be_taken_in_any_order) {
    predict(sum(BEGIN(0x1p24, 1, -0x1p24)));
    cr_assert(admits(0, 0) && admits(0, 1) && !admits(0, 100));
}

Test(fuzz_bounds, a_sum_that_overflows_in_some_order_is_unknown) {
    predict(sum(BEGIN(0x1p127, -0x1p127, 0x1p127, -0x1p127)));
    cr_assert(admits(0, 0) && admits(0, INFINITY) && admits(0, NAN));
}

Test(fuzz_bounds, a_sum_keeps_an_infinity) {
    predict(sum(BEGIN(0.1, INFINITY, -7)));
    cr_assert(admits(0, INFINITY) && !admits(0, NAN));
}

Test(fuzz_bounds, dividing_by_a_zero_of_either_sign_gives_either_infinity) {
    rp_value zero = sum(BEGIN(1, -1));
    rp_value one = ir_broadcast_like(the.ir, ir_constant(the.ir, RP_F32, 1), zero);
    predict(ir_op(the.ir, RP_OP_DIV, LIST(one, zero), LIST()));
    cr_assert(admits(0, INFINITY) && admits(0, -INFINITY) && !admits(0, NAN));
}

Test(fuzz_bounds, a_base_that_may_be_one_may_swallow_a_nan_exponent) {
    rp_value base = map(RP_OP_EXP, BEGIN(0));
    rp_value exponent = ir_broadcast_like(the.ir, ir_constant(the.ir, RP_F32, NAN), base);
    predict(ir_op(the.ir, RP_OP_POW, LIST(base, exponent), LIST()));
    cr_assert(admits(0, 1) && admits(0, NAN));
}

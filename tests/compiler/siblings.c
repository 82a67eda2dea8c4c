/* Matmuls that share a kernel, and the pools and gates that then become its epilogue. */
#include "tests/compiler/support.h"

#include "base/arithmetic.h"

TestSuite(siblings, .timeout = 900);

static rp_tensor *input(rp_capture *capture, const char *name, rp_dtype dtype, rp_shape shape) {
    return rp_cast(rp_capture_input(capture, name, dtype, shape), RP_F32);
}

/* Releases the graph. */
static void check_launches(rp_graph *graph, uint32_t contractions, uint32_t others) {
    const rp_compiled *compiled = compile_for(rp_graph_retain(graph), NULL);
    cr_assert_eq(count_launches(compiled, RP_KERNEL_CONTRACTION), contractions);
    cr_assert_eq(compiled->plan.launches.count, contractions + others);
    check_exact(graph);
}

/* Sums and products of the parts, no two of which can change places. */
static rp_tensor *combined(rp_tensor *x, int axis, int parts) {
    rp_dim length = rp_size(x, axis) / parts;
    rp_tensor *y = rp_narrow(x, axis, 0, length);
    for (int i = 1; i < parts; i++) {
        y = rp_add(rp_mul_scalar(y, 3), rp_relu(rp_narrow(x, axis, i * length, length)));
    }
    return y;
}

typedef struct gated {
    rp_dim rows;
    rp_dim depth;
    rp_dim columns;
    int axis;
    int parts;
    rp_dtype dtype;
} gated;

static rp_tensor *gates_of(rp_capture *capture, const gated *g) {
    return rp_linear(input(capture, "x", g->dtype, RP_SHAPE(g->rows, g->depth)),
                     input(capture, "w", g->dtype, RP_SHAPE(g->columns, g->depth)),
                     input(capture, "b", RP_F32, RP_SHAPE(g->columns)));
}

Test(siblings, parts_of_a_product_that_meet_again_are_one_kernel) {
    static const gated cases[] = {
        {16, 40, 4 * 32, 1, 4, RP_F32},    {7, 9, 3 * 45, 1, 3, RP_F32},
        {301, 1900, 2 * 70, 1, 2, RP_F32}, {3 * 67, 50, 21, 0, 3, RP_F32},
        {50, 67, 2 * 33, 1, 2, RP_BF16},   {4 * 65, 64, 48, 0, 4, RP_BF16}};
    for (const gated *g = cases; g < cases + RP_COUNT_OF(cases); g++) {
        rp_capture *capture = rp_capture_begin();
        check_launches(graph_giving(capture, combined(gates_of(capture, g), g->axis, g->parts)), 1,
                       0);
    }
}

Test(siblings, a_product_stays_whole_unless_all_its_uses_combine_a_few_large_parts) {
    const gated g = {16, 40, 320, 1, 2, RP_F32};
    rp_capture *capture = rp_capture_begin();
    check_launches(graph_giving(capture, combined(gates_of(capture, &g), 1, 5)), 1, 1);
    capture = rp_capture_begin();
    check_launches(graph_giving(capture, combined(gates_of(capture, &g), 0, 2)), 1, 1);

    capture = rp_capture_begin();
    rp_tensor *gates = gates_of(capture, &g);
    rp_capture_output(capture, "gates", gates);
    check_launches(graph_giving(capture, combined(gates, 1, 2)), 1, 1);

    capture = rp_capture_begin();
    gates = gates_of(capture, &g);
    rp_capture_output(capture, "first", rp_narrow(gates, 1, 0, 160));
    check_launches(graph_giving(capture, rp_narrow(gates, 1, 160, 160)), 1, 2);
}

Test(siblings, of_two_products_that_are_added_only_one_is_taken_apart) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *late = rp_matmul(input(capture, "h", RP_F32, RP_SHAPE(16, 24)),
                                input(capture, "u", RP_F32, RP_SHAPE(24, 128)));
    rp_tensor *gates = rp_add(gates_of(capture, &(gated){16, 40, 128, .dtype = RP_F32}), late);
    check_launches(graph_giving(capture, combined(gates, 1, 4)), 2, 0);
}

Test(siblings, products_of_one_operand_share_a_kernel_whatever_the_others_are) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_F32, RP_SHAPE(2, 20, 30));
    rp_tensor *plain = rp_matmul(x, input(capture, "w", RP_F32, RP_SHAPE(2, 30, 48)));
    rp_tensor *turned =
        rp_matmul(x, rp_transpose(input(capture, "v", RP_BF16, RP_SHAPE(2, 48, 30)), 1, 2));
    check_launches(graph_giving(capture, rp_mul(rp_relu(plain), turned)), 1, 0);
}

static rp_graph *pooled_convolution(rp_capture *capture, rp_dim batch, rp_shape window,
                                    bool average) {
    rp_tensor *xs[] = {input(capture, "x", RP_F32, RP_SHAPE(batch, 5, 12, 16)),
                       input(capture, "w", RP_F32, RP_SHAPE(20, 5, 3, 3)),
                       input(capture, "b", RP_F32, RP_SHAPE(20))};
    rp_tensor *image = rp_relu(rp_conv2d(xs[0], xs[1], xs[2], 1, 1));
    rp_tensor *y = (average ? rp_avg_pool : rp_max_pool)(image, window, NULL);
    rp_tensor *gradients[3];
    rp_backpropagate(y, input(capture, "dy", RP_F32, rp_tensor_shape(y)), xs, 3, gradients);
    rp_capture_output(capture, "dx", gradients[0]);
    rp_capture_output(capture, "dw", gradients[1]);
    rp_capture_output(capture, "db", gradients[2]);
    return graph_giving(capture, y);
}

Test(siblings, neither_the_image_before_a_max_pool_nor_its_gradient_is_stored) {
    const rp_plan *plan =
        &compile_for(pooled_convolution(rp_capture_begin(), 7, RP_SHAPE(2, 2), false), NULL)->plan;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        cr_assert_neq(plan->buffers.items[i].bytes, 7 * 20 * 12 * 16 * 4);
    }
}

Test(siblings, pools_of_a_convolution_are_exact_with_their_gradients) {
    const rp_shape windows[] = {RP_SHAPE(2, 2), RP_SHAPE(3, 1), RP_SHAPE(1, 4), RP_SHAPE(3, 4)};
    for (size_t i = 0; i < RP_COUNT_OF(windows); i++) {
        check_exact(pooled_convolution(rp_capture_begin(), 3, windows[i], false));
    }
    check_exact(pooled_convolution(rp_capture_begin(), 3, RP_SHAPE(2, 2), true));
}

Test(siblings, a_generic_plan_pools_any_batch) {
    rp_capture *capture = rp_capture_begin();
    rp_graph *graph =
        pooled_convolution(capture, rp_capture_dim(capture, "n"), RP_SHAPE(2, 2), false);
    rp_device *device = device_for_target(0);
    rp_replay *replay = replay_of(device, graph);
    write_multiples(replay, "w", RP_F32, RP_SHAPE(20, 5, 3, 3), 1);
    write_multiples(replay, "b", RP_F32, RP_SHAPE(20), 1);
    for (rp_dim batch = 0; batch < 8; batch++) {
        write_multiples(replay, "x", RP_F32, RP_SHAPE(batch, 5, 12, 16), 1);
        write_multiples(replay, "dy", RP_F32, RP_SHAPE(batch, 20, 6, 8), 1);
        check_step(replay, 0);
    }
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(siblings, a_sum_of_parts_that_are_all_minus_zero_is_zero) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *zeros = rp_neg(gates_of(capture, &(gated){2, 2, 64, .dtype = RP_F32}));
    rp_tensor *sums = rp_sum(rp_reshape(zeros, RP_SHAPE(2, 2, 32)), RP_AXES(1), false);
    rp_device *device = device_for_target(0);
    rp_replay *replay = replay_of(device, graph_giving(capture, sums));
    static float nothing[2 * 64];
    CHECK_OK(rp_replay_write(replay, "x", &(rp_array){RP_F32, RP_SHAPE(2, 2), nothing}));
    CHECK_OK(rp_replay_write(replay, "w", &(rp_array){RP_F32, RP_SHAPE(64, 2), nothing}));
    CHECK_OK(rp_replay_write(replay, "b", &(rp_array){RP_F32, RP_SHAPE(64), nothing}));
    CHECK_OK(rp_replay_run(replay));
    rp_array y;
    CHECK_OK(rp_replay_read(replay, "y", &y));
    cr_assert_arr_eq(y.data, nothing, rp_array_bytes(&y));
    rp_array_release(&y);
    rp_replay_release(replay);
    rp_device_release(device);
}

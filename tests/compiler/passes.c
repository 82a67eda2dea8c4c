/* What the passes that exist only for speed make of a graph, and that its results stay the same. */
#include "tests/compiler/support.h"

#include "base/arithmetic.h"

#include <math.h>
#include <string.h>

TestSuite(passes, .timeout = 900);

enum {
    STEPS = 4
};

static rp_tensor *input(rp_capture *capture, const char *name, rp_shape shape) {
    return rp_capture_input(capture, name, RP_F32, shape);
}

/* The gradient of the weight of a recurrence. */
static rp_graph *recurrence(rp_dim rows, rp_dim width) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = input(capture, "w", RP_SHAPE(width, width));
    rp_tensor *xs = input(capture, "x", RP_SHAPE(STEPS + 1, rows, width));
    rp_tensor *h = rp_select(xs, 0, STEPS);
    for (int step = 0; step < STEPS; step++) {
        h = rp_relu(rp_add(rp_linear(h, w, NULL), rp_select(xs, 0, step)));
    }
    rp_tensor *dw = NULL;
    rp_backpropagate(h, input(capture, "dy", RP_SHAPE(rows, width)), &w, 1, &dw);
    return graph_giving(capture, dw);
}

Test(passes, the_steps_of_a_recurrence_share_panels_and_one_matmul_for_the_weight) {
    for (rp_dim width = 64; width <= 100; width += 36) {
        const rp_compiled *compiled = compile_for(recurrence(5, width), NULL);
        cr_assert_eq(count_launches(compiled, RP_KERNEL_CONTRACTION), STEPS + (STEPS - 1) + 1);
        cr_assert_eq(count_in_kernels(recurrence(5, width), NULL, "right packed along"), 0);
        cr_assert_geq(count_in_kernels(recurrence(5, width), NULL, "right in place"), 2);
        check_exact(recurrence(5, width));
    }
}

Test(passes, a_task_of_a_recurrence_has_whole_rows) {
    for (rp_dim rows = 16; rows <= 40; rows += 24) {
        cr_assert_geq(count_in_kernels(recurrence(rows, 128), NULL, "of i0, 128 of i1 i2,"), 2);
        check_exact(recurrence(rows, 128));
        check_exact(recurrence(rows + 2, 100));
    }
}

/* The gradients of a cell with three gates, which reach its two weights in forms that begin alike.
 */
static rp_graph *gated_recurrence(int steps) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ws[] = {input(capture, "w", RP_SHAPE(96, 32)), input(capture, "b", RP_SHAPE(96)),
                       input(capture, "x", RP_SHAPE(steps, 3, 96))};
    rp_tensor *h = input(capture, "h", RP_SHAPE(3, 32));
    for (int step = 0; step < steps; step++) {
        rp_tensor *from[] = {rp_linear(h, ws[0], ws[1]), rp_select(ws[2], 0, step)};
        rp_tensor *gates[2][3];
        for (int i = 0; i < 6; i++) {
            gates[i / 3][i % 3] = rp_narrow(from[i / 3], 1, i % 3 * 32, 32);
        }
        h = rp_maximum(rp_add(gates[0][0], gates[1][0]), rp_add(gates[0][1], gates[1][1]));
        h = rp_clamp_scalar(rp_add(rp_sub(h, gates[0][2]), gates[1][2]), -8.5, 8.5);
    }
    rp_tensor *gradients[3];
    rp_backpropagate(h, input(capture, "dy", RP_SHAPE(3, 32)), ws, 3, gradients);
    rp_capture_output(capture, "dw", gradients[0]);
    rp_capture_output(capture, "db", gradients[1]);
    return graph_giving(capture, gradients[2]);
}

Test(passes, a_step_of_a_gated_recurrence_is_one_kernel_each_way) {
    uint32_t launches[2];
    for (int i = 0; i < 2; i++) {
        const rp_compiled *compiled = compile_for(gated_recurrence(8 + 8 * i), NULL);
        launches[i] = compiled->plan.launches.count;
        cr_assert_eq(count_launches(compiled, RP_KERNEL_REDUCE), 1);
    }
    /* The others stack the steps' inputs, four at a time, and the gradients of x. */
    cr_assert_leq(launches[1] - launches[0], 8 * 2 + 2 * 2);
    check_exact(gated_recurrence(3));
}

static rp_graph *stacking(bool repeats) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *pieces[STEPS + 1] = {input(capture, "x", RP_SHAPE(5, 7))};
    rp_tensor *w = input(capture, "w", RP_SHAPE(7, 7));
    for (int i = 0; i < STEPS; i++) {
        pieces[i + 1] = rp_relu(rp_matmul(pieces[i], w));
    }
    rp_capture_output(capture, "last", rp_matmul(pieces[STEPS], w));
    pieces[STEPS - 1] = repeats ? pieces[1] : pieces[STEPS - 1];
    return graph_giving(capture, rp_matmul(rp_concat(pieces + 1, STEPS, 0), w));
}

Test(passes, pieces_that_are_stored_anyway_are_stored_in_their_stack) {
    const rp_compiled *compiled = compile_for(stacking(false), NULL);
    cr_assert_eq(count_launches(compiled, RP_KERNEL_MAP), 0);
    cr_assert_eq(workspace_of(&compiled->plan), STEPS * 5 * 7 * 4);
    check_exact(stacking(false));
    check_exact(stacking(true));
}

Test(passes, terms_of_other_shapes_stay_beside_the_joined_ones) {
    rp_graph *graphs[2];
    for (int i = 0; i < 2; i++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *a = input(capture, "a", RP_SHAPE(STEPS, 40, 3));
        rp_tensor *b = input(capture, "b", RP_SHAPE(STEPS, 3, 50));
        rp_tensor *sum = input(capture, "c", RP_SHAPE(40, 50));
        for (int step = 0; step < STEPS; step++) {
            sum = rp_add(sum, rp_matmul(rp_select(a, 0, step), rp_select(b, 0, step)));
        }
        rp_tensor *other =
            rp_matmul(input(capture, "d", RP_SHAPE(40, 2)), input(capture, "e", RP_SHAPE(2, 50)));
        graphs[i] = graph_giving(capture, rp_add(other, sum));
    }
    cr_assert_eq(count_launches(compile_for(graphs[0], NULL), RP_KERNEL_CONTRACTION), 2);
    check_exact(graphs[1]);
}

Test(passes, an_activation_leaves_only_its_value_and_its_slope_to_the_backward_pass) {
    enum {
        HIDDEN_BYTES = 64 * 1024 * 4
    };
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = input(capture, "w", RP_SHAPE(1024, 8));
    rp_tensor *x = input(capture, "x", RP_SHAPE(64, 8));
    rp_tensor *y =
        rp_matmul(rp_gelu(rp_linear(x, w, NULL)), input(capture, "v", RP_SHAPE(1024, 8)));
    const rp_plan *plan =
        &compile_for(graph_giving(capture, rp_grad(rp_mse_loss(y, x), w)), NULL)->plan;
    /* The third is the gradient. */
    cr_assert_eq(workspace_of(plan) / HIDDEN_BYTES, 3);
}

Test(passes, a_flattened_image_reaches_a_linear_layer_in_order) {
    rp_graph *graphs[2];
    for (int i = 0; i < 2; i++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *image = rp_conv2d(input(capture, "x", RP_SHAPE(9, 3, 6, 6)),
                                     input(capture, "f", RP_SHAPE(16, 3, 3, 3)), NULL, 1, 1);
        rp_tensor *w = input(capture, "w", RP_SHAPE(20, 16 * 6 * 6));
        graphs[i] = graph_giving(capture, rp_linear(rp_flatten(rp_relu(image), 1, 3), w, NULL));
    }
    cr_assert_eq(count_in_kernels(graphs[0], NULL, "left in place"), 2);
    check_exact(graphs[1]);
}

static rp_graph *pooling_after_relu(const rp_pool_options *options) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(3, 5, 12, 18));
    rp_tensor *y = rp_max_pool(rp_relu(x), RP_SHAPE(2, 3), options);
    rp_tensor *dx = NULL;
    rp_backpropagate(y, input(capture, "dy", rp_tensor_shape(y)), &x, 1, &dx);
    return graph_giving(capture, dx);
}

Test(passes, a_relu_before_a_max_pool_is_tested_on_the_maxima) {
    const rp_ir *ir = compile_for(pooling_after_relu(NULL), NULL)->fusion.ir;
    int tests = 0;
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        if (rp_ir_node(ir, value)->op == RP_OP_LESS_EQUAL) {
            cr_assert_eq(rp_type_count(ir->extents, rp_ir_type(ir, value)), 3 * 5 * 6 * 6);
            tests++;
        }
    }
    cr_assert_eq(tests, 1);
    check_exact(pooling_after_relu(NULL));
    check_exact(pooling_after_relu(&(rp_pool_options){sizeof(rp_pool_options), .stride = {1, 2}}));
    check_exact(pooling_after_relu(&(rp_pool_options){sizeof(rp_pool_options), .padding = {1, 0}}));
}

Test(passes, a_pooled_nan_keeps_its_gradient) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(1, 1, 8));
    rp_tensor *dx =
        rp_grad(rp_sum(rp_max_pool(rp_relu(x), RP_SHAPE(2), NULL), RP_AXES(0, 1, 2), false), x);
    rp_device *device = device_for_target(0);
    rp_replay *replay = replay_of(device, graph_giving(capture, dx));
    float elements[] = {5, NAN, -1, -0.0F, -INFINITY, INFINITY, 2, 2};
    rp_array result;
    CHECK_OK(rp_replay_write(replay, "x", &(rp_array){RP_F32, RP_SHAPE(1, 1, 8), elements}));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_read(replay, "y", &result));
    cr_assert_arr_eq(result.data, ((float[]){0, 1, 0, 0, 0, 1, 1, 0}), sizeof elements);
    rp_array_release(&result);
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(passes, the_windows_of_a_grouped_convolution_are_not_stored) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *image = rp_conv2d(input(capture, "x", RP_SHAPE(4, 3, 16, 16)),
                                 input(capture, "f", RP_SHAPE(32, 3, 1, 1)), NULL, 1, 0);
    rp_conv_options options = {.size = sizeof options, .padding = {1, 1}, .groups = 4};
    rp_tensor *y = rp_conv(image, input(capture, "w", RP_SHAPE(32, 8, 3, 3)), NULL, &options);
    cr_assert_lt(workspace_of(&compile_for(graph_giving(capture, y), NULL)->plan),
                 4 * (4 * 32 * 16 * 16 * 4));
}

Test(passes, groups_of_a_few_channels_are_walked_along_all_channels) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(3, 50, 16, 2));
    rp_tensor *y = rp_sub(x, rp_sum(x, RP_AXES(1, 3), true));
    rp_graph *graph = graph_giving(capture, y);
    cr_assert_eq(
        count_in_kernels(rp_graph_retain(graph), NULL, "reduced i1 < 50, parallel i2 < 32"), 1);
    cr_assert_eq(
        count_in_kernels(rp_graph_retain(graph), NULL, "parallel i1 < 50, parallel i2 < 32"), 1);
    check_exact(graph);
}

Test(passes, a_first_power_calls_no_library) {
    rp_capture *capture = rp_capture_begin();
    rp_graph *graph = graph_giving(capture, rp_pow_scalar(input(capture, "x", RP_SHAPE(9)), 1));
    cr_assert_eq(count_in_kernels(rp_graph_retain(graph), NULL, "pow"), 0);
    check_exact(graph);
}

static int64_t most_tasks(rp_graph *graph) {
    const rp_plan *plan = &compile_for(graph, NULL)->plan;
    int64_t most = 0;
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        most = rp_max_i64(most, plan->launches.items[i].tasks);
    }
    return most;
}

Test(passes, long_sums_with_few_results_make_many_tasks) {
    const struct {
        rp_shape shape;
        rp_axes axes;
    } sums[] = {{RP_SHAPE(1100003), RP_AXES(0)},
                {RP_SHAPE(16, 32, 32, 64), RP_AXES(0, 1, 2)},
                {RP_SHAPE(1031, 1040), RP_AXES(0)},
                {RP_SHAPE(1024, 1024), RP_AXES(0)}};
    for (size_t i = 0; i < RP_COUNT_OF(sums); i++) {
        rp_capture *capture = rp_capture_begin();
        rp_graph *graph =
            graph_giving(capture, rp_sum(input(capture, "x", sums[i].shape), sums[i].axes, false));
        cr_assert_geq(most_tasks(rp_graph_retain(graph)), 64, "sum %zu", i);
        check_exact(graph);
    }
}

Test(passes, deep_products_make_many_tasks) {
    static const int64_t shapes[][3] = {{64, 65536, 64}, {256, 8192, 256}, {9, 50176, 32}};
    for (size_t i = 0; i < RP_COUNT_OF(shapes); i++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *y = rp_matmul(input(capture, "a", rp_shape_of(2, shapes[i])),
                                 input(capture, "b", rp_shape_of(2, shapes[i] + 1)));
        cr_assert_geq(most_tasks(graph_giving(capture, y)), 64, "product %zu", i);
    }
}

/* In the order of the stages, the last buffer would find the first one's place too small. */
static rp_status lay_out_three_buffers(void *arena) {
    rp_plan_buffer buffers[] = {{RP_PLACE_WORKSPACE, .bytes = 6400, .last_stage = 0},
                                {RP_PLACE_WORKSPACE, .bytes = 640, .last_stage = 1},
                                {RP_PLACE_WORKSPACE, .bytes = 12800, 1, 1}};
    rp_plan plan = {.buffers = {.items = buffers, .count = RP_COUNT_OF(buffers)}};
    int64_t offsets[RP_COUNT_OF(buffers)];
    cr_assert_eq(rp_plan_lay_out(&plan, NULL, arena, offsets), 12800 + 640);
    cr_assert_arr_eq(offsets, ((int64_t[]){0, 12800, 0}), sizeof offsets);
    return RP_OK;
}

Test(passes, a_small_buffer_does_not_stay_in_the_way_of_a_large_one) {
    rp_arena arena = {0};
    CHECK_OK(rp_arena_guard(&arena, lay_out_three_buffers, &arena));
    rp_arena_release(&arena);
}

/* Each kind of kernel at sizes that random graphs are too small for: several warps to a row,
 * several blocks, two stages, several pieces. */
#include "tests/cuda/support.h"

#include "base/arithmetic.h"

#include <stdio.h>

TestSuite(gpu_kernels, .timeout = 900);

static rp_capture *capture;
static int slot_count;

static rp_tensor *declare(__typeof__(rp_capture_input) *kind, rp_dtype dtype, rp_shape shape) {
    char name[16];
    snprintf(name, sizeof name, "t%d", slot_count++);
    capture = capture ? capture : rp_capture_begin();
    return kind(capture, name, dtype, shape);
}

#define INPUT(dtype, ...) declare(rp_capture_input, dtype, RP_SHAPE(__VA_ARGS__))
#define STATE(dtype, ...) declare(rp_capture_state, dtype, RP_SHAPE(__VA_ARGS__))

static void expect(rp_tensor *result) {
    char name[16];
    snprintf(name, sizeof name, "t%d", slot_count++);
    rp_capture_output(capture, name, result);
}

/* The largest distance of what was expected from the reference, in either order of the warps. */
static double run_expected(int64_t index_limit) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    capture = NULL;
    rp_device *devices[] = {open_named("cuda:0", NULL), open_named("reference", NULL)};
    rp_replay *replays[2];
    for (int i = 0; i < 2; i++) {
        replays[i] = replay_of(devices[i], rp_graph_retain(graph));
        write_whole_numbers(replays[i], graph, index_limit);
    }
    CHECK_OK(rp_replay_run(replays[1]));
    double worst = 0;
    for (int reverse = 0; reverse < 2; reverse++) {
        if (simulator_if_any()) {
            simulator()->set_reverse(reverse);
        }
        CHECK_OK(rp_replay_run(replays[0]));
        for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_OUTPUT); i++) {
            const char *name = rp_graph_slot(graph, RP_SLOT_OUTPUT, i).name;
            double distance = distance_between(replays[0], replays[1], name);
            worst = distance > worst ? distance : worst;
        }
    }
    for (int i = 0; i < 2; i++) {
        rp_replay_release(replays[i]);
        rp_device_release(devices[i]);
    }
    rp_graph_release(graph);
    return worst;
}

static void check_exactly(int64_t index_limit) {
    double distance = run_expected(index_limit);
    cr_assert_eq(distance, 0, "a result is off by %g of its largest element", distance);
}

static const int64_t shapes[][2] = {{1, 3000}, {3, 777}, {37, 130}, {700, 9}, {2100, 33}};

Test(gpu_kernels, maps_of_every_element_size_with_ragged_ends_and_unaligned_slices) {
    static const rp_dtype dtypes[] = {RP_U8, RP_F16, RP_F32, RP_F64};
    for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++) {
        rp_tensor *x = INPUT(dtypes[i], 9001);
        expect(rp_add(x, x));
        expect(
            rp_mul(rp_slice(x, 0, (rp_range){1, 9000}, 1), rp_slice(x, 0, (rp_range){0, 9000}, 1)));
        expect(rp_sub(INPUT(dtypes[i], 67, 48), INPUT(dtypes[i], 48)));
        expect(rp_embedding(INPUT(RP_I64, 70), INPUT(dtypes[i], 11, 32)));
    }
    check_exactly(11);
}

Test(gpu_kernels, reductions_along_and_across_rows) {
    for (size_t i = 0; i < RP_COUNT_OF(shapes); i++) {
        rp_tensor *x = INPUT(RP_F32, shapes[i][0], shapes[i][1]);
        for (int axis = 0; axis < 2; axis++) {
            expect(rp_sum(x, RP_AXES(axis), false));
            expect(rp_argmax(x, RP_AXES(axis), false));
        }
    }
    expect(rp_sum(INPUT(RP_I16, 5, 70, 6, 50), RP_AXES(1, 3), false));
    expect(rp_amin(INPUT(RP_F64, 300, 5, 40), RP_AXES(0, 2), false));
    check_exactly(1);
}

Test(gpu_kernels, few_long_rows_are_reduced_in_two_stages) {
    expect(rp_sum(INPUT(RP_F32, 2, 150001), RP_AXES(1), false));
    expect(rp_sum(INPUT(RP_BF16, 70000, 3), RP_AXES(0), false));
    int64_t before = simulator_if_any() ? simulator()->counters().graph_kernels : 0;
    check_exactly(1);
    cr_assert(!simulator_if_any() || simulator()->counters().graph_kernels - before >= 2 * 4);
}

Test(gpu_kernels, softmax_and_layer_norm_take_several_sweeps) {
    for (size_t i = 0; i < RP_COUNT_OF(shapes); i++) {
        rp_tensor *x = INPUT(RP_F32, shapes[i][0], shapes[i][1]);
        expect(rp_softmax(x, (int)i % 2));
        expect(rp_layer_norm(x, INPUT(RP_F32, shapes[i][1]), NULL, 1e-5));
    }
    cr_assert_lt(run_expected(1), 1e-5);
}

Test(gpu_kernels, scans_carry_from_warp_to_warp) {
    for (size_t i = 0; i < RP_COUNT_OF(shapes) - 1; i++) {
        expect(rp_cumsum(INPUT(RP_F32, shapes[i][0], shapes[i][1]), 1));
        expect(rp_cumsum(INPUT(RP_I8, shapes[i][1], shapes[i][0]), 0));
    }
    expect(rp_cummax(INPUT(RP_I64, 2, 1500), 1));
    check_exactly(1 << 20);
}

Test(gpu_kernels, sorts_are_stable_at_any_length) {
    for (size_t i = 0; i < RP_COUNT_OF(shapes) - 2; i++) {
        expect(rp_argsort(INPUT(RP_F32, shapes[i][0], shapes[i][1]), 1, i % 2));
        expect(rp_argsort(INPUT(RP_I64, shapes[i][1], shapes[i][0]), 0, false));
    }
    check_exactly(1000);
}

Test(gpu_kernels, the_last_update_of_a_scatter_wins_whichever_worker_has_it) {
    for (size_t i = 1; i < 3; i++) {
        for (rp_combine combine = RP_COMBINE_SET; combine <= RP_COMBINE_ADD; combine++) {
            expect(rp_scatter_reduce(INPUT(RP_F32, 50, shapes[i][0]), 0,
                                     INPUT(RP_I64, shapes[i][1], shapes[i][0]),
                                     INPUT(RP_F32, shapes[i][1], shapes[i][0]), combine));
        }
    }
    check_exactly(50);
}

Test(gpu_kernels, products_of_every_dtype_and_layout) {
    static const rp_dtype dtypes[] = {RP_F32, RP_F64, RP_F16, RP_BF16, RP_I8, RP_I64};
    for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++) {
        rp_dtype dtype = dtypes[i];
        expect(rp_matmul(INPUT(dtype, 35, 50), STATE(dtype, 50, 19)));
        expect(rp_matmul(rp_transpose(STATE(dtype, 3, 21, 18), 1, 2),
                         rp_transpose(STATE(dtype, 33, 21), 0, 1)));
        expect(
            rp_matmul(rp_transpose(STATE(dtype, 2, 17, 3, 20), 1, 2), INPUT(dtype, 2, 1, 20, 9)));
    }
    check_exactly(1 << 20);
}

/* Its matrix of windows would take 83 MB. */
Test(gpu_kernels, a_large_convolution_and_its_gradients_run_in_a_bounded_workspace) {
    rp_tensor *x = INPUT(RP_F32, 2, 2, 208, 208);
    rp_tensor *w = STATE(RP_F32, 2, 2, 11, 11);
    rp_tensor *y = rp_conv2d(x, w, NULL, 1, 5);
    expect(y);
    expect(
        rp_grad(rp_sum(rp_mul(y, INPUT(RP_F32, 2, 2, 208, 208)), RP_AXES(0, 1, 2, 3), false), w));
    rp_device *gpu = open_named("cuda:0", NULL);
    check_exactly(1);
    cr_assert_lt(counter_of(gpu, RP_COUNTER_PEAK_BYTES), 2 * (32 << 20) + (8 << 20));
    rp_device_release(gpu);
}

TestSuite(barriers, .timeout = 900);

static double distance_without(const char *barrier) {
    simulator()->substitute(barrier, "");
    expect(rp_softmax(INPUT(RP_F32, 3, 777), 1));
    expect(rp_cumsum(INPUT(RP_F32, 3, 777), 1));
    expect(rp_sub(rp_sum(INPUT(RP_F32, 3, 777), RP_AXES(1), false),
                  rp_sum(INPUT(RP_F32, 3, 777), RP_AXES(1), false)));
    double distance = run_expected(1);
    cr_assert_gt(simulator()->counters().substitutions, 0);
    return distance;
}

Test(barriers, a_reduction_is_wrong_without_its_first) {
    cr_assert_gt(distance_without("__syncthreads(); // all parts are written"), 1e-3);
}

Test(barriers, a_scan_is_wrong_without_its_second) {
    cr_assert_gt(distance_without("__syncthreads(); // all totals are read"), 1e-3);
}

Test(barriers, taking_out_only_a_comment_changes_nothing) {
    cr_assert_lt(distance_without("// all parts are written"), 1e-5);
}

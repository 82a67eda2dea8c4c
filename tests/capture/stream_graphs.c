/* That loops settle on few graphs, and that what they hold stays bounded. */
#include "tests/capture/stream_support.h"

#include <string.h>

TestSuite(stream_graphs, .timeout = 300);

DEVICE_TEST(stream_graphs, a_changing_number_registers_and_compiles_nothing) {
    rp_tensor *w = VECTOR(device, 1);
    uint64_t compiled = 0;
    double expected = 1;
    for (int step = 0; step < 200; step++) {
        double rate = step < 3 ? 0.5 / (1 << step) : step % 2;
        rp_capture *scope = rp_scope_begin(device);
        rp_sgd(total(w), &w, 1, rp_constant(scope, RP_F32, rate), NULL);
        CHECK_OK(rp_scope_end(scope));
        CHECK_HOLDS(w, expected -= rate);
        compiled = step ? compiled : counter_of(device, RP_COUNTER_KERNELS_COMPILED);
    }
    cr_assert_eq(graphs_registered(device), 1);
    cr_assert_eq(counter_of(device, RP_COUNTER_KERNELS_COMPILED), compiled);
    RELEASE(w);
}

DEVICE_TEST(stream_graphs, the_start_of_a_slice_is_a_slot_in_its_gradient_too) {
    rp_tensor *x = VECTOR(device, 1, 2, 3, 4, 5, 6, 7, 8);
    for (int start = 0; start <= 6; start++) {
        CHECK_COMPUTES(device, total(rp_mul(x, rp_grad(total(rp_narrow(x, 0, start, 2)), x))),
                       2 * start + 3);
    }
    cr_assert_eq(graphs_registered(device), 1);
    cr_assert_leq(counter_of(device, RP_COUNTER_PLANS_BUILT), 1);
    RELEASE(x);
}

DEVICE_TEST(stream_graphs, a_mean_follows_its_batch_with_one_graph_and_few_plans) {
    for (int count = 2; count < 40; count++) {
        rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(count, 3), count);
        CHECK_COMPUTES(device, rp_mean(rp_flatten(x, 0, 1), RP_ALL_AXES, false), count);
        RELEASE(x);
    }
    cr_assert_eq(graphs_registered(device), 1);
    cr_assert_leq(counter_of(device, RP_COUNTER_PLANS_BUILT), 5);
}

DEVICE_TEST(stream_graphs, extents_share_a_slot_only_where_an_op_requires_it) {
    static const int64_t sizes[][3] = {{4, 4, 4}, {2, 3, 5}, {5, 5, 2}};
    for (int i = 0; i < 3; i++) {
        rp_tensor *a = TENSOR(device, RP_F32, RP_SHAPE(sizes[i][0], sizes[i][1]), 1);
        rp_tensor *b = TENSOR(device, RP_F32, RP_SHAPE(sizes[i][1], sizes[i][2]), 1);
        CHECK_COMPUTES(device, total(rp_add_scalar(rp_matmul(a, b), 1)),
                       (double)(sizes[i][0] * (sizes[i][1] + 1) * sizes[i][2]));
        RELEASE(a, b);
    }
    cr_assert_eq(graphs_registered(device), 1);
    rp_graph *graph = NULL;
    CHECK_OK(rp_stream_last_graph(device, &graph));
    cr_assert_eq(rp_graph_slot_count(graph, RP_SLOT_DIM), 3);
    rp_graph_release(graph);
}

DEVICE_TEST(stream_graphs, a_deep_network_is_not_too_deep_for_its_extents) {
    rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(2, 1, 302), 1);
    rp_tensor *windows[300];
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *y = x;
    for (int i = 0; i < 300; i++) {
        windows[i] = TENSOR(device, RP_F32, RP_SHAPE(1, 1, 2), 0.5);
        y = rp_conv(y, windows[i], NULL, NULL);
        RELEASE(windows[i]);
    }
    y = rp_keep(y);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(y, 1, 1, 1, 1);
    RELEASE(x, y);
}

DEVICE_TEST(stream_graphs, a_steady_step_is_one_message) {
    rp_tensor *w = VECTOR(device, 1, 2);
    uint64_t messages[2] = {0};
    uint64_t bytes[2] = {0};
    for (int step = 0; step < 2; step++) {
        rp_capture *scope = rp_scope_begin(device);
        rp_adam(total(rp_square(w)), &w, 1, rp_constant(scope, RP_F32, 0.1 * step), NULL);
        CHECK_OK(rp_scope_end(scope));
        messages[step] = counter_of(device, RP_COUNTER_MESSAGES_SENT);
        bytes[step] = counter_of(device, RP_COUNTER_BYTES_SENT);
    }
    cr_assert_eq(messages[1] - messages[0], strstr(rp_device_name(device), "://") ? 1 : 0);
    cr_assert_leq(bytes[1] - bytes[0], 64);
    RELEASE(w);
}

DEVICE_TEST(stream_graphs, memory_and_graphs_stay_flat_for_100000_steps) {
    rp_tensor *w = VECTOR(device, 0, 0);
    rp_tensor *latest = NULL;
    uint64_t live = 0;
    for (int step = 1; step <= 100000; step++) {
        rp_tensor *x = VECTOR(device, 1, step % 2);
        RELEASE(latest);
        latest = COMPUTE(device, total(rp_assign(w, rp_add(w, x))));
        RELEASE(x);
        live = step == 3 ? counter_of(device, RP_COUNTER_LIVE_BYTES) : live;
    }
    CHECK_HOLDS(latest, 150000);
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), live);
    cr_assert_eq(counter_of(device, RP_COUNTER_GRAPHS_HELD), 1);
    cr_assert_eq(graphs_registered(device), 1);
    RELEASE(w, latest);
}

DEVICE_TEST(stream_graphs, a_program_that_never_repeats_holds_a_bounded_number) {
    rp_tensor *x = TENSOR(device, RP_I32, RP_SHAPE(), 1);
    for (int length = 1; length <= 2 * RP_MAX_STREAM_GRAPHS; length++) {
        rp_capture *outer = rp_scope_begin(device);
        rp_tensor *y = x;
        for (int i = 0; i < length; i++) {
            y = rp_add(y, x);
        }
        CHECK_HOLDS(y, length + 1);
        CHECK_OK(rp_scope_end(outer));
        cr_assert_leq(counter_of(device, RP_COUNTER_GRAPHS_HELD), RP_MAX_STREAM_GRAPHS);
    }
    cr_assert_eq(graphs_registered(device), 2 * RP_MAX_STREAM_GRAPHS);
    RELEASE(x);
}

static void loop_without_reading(const char *name) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(
        name, &(rp_device_options){sizeof(rp_device_options), .queue_length = 200}, &device));
    rp_tensor *w = VECTOR(device, 0, 0);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *y = w;
    for (int step = 0; step < 1000; step++) {
        y = rp_abs(rp_add_scalar(rp_flip(y, RP_AXES(0)), 1));
        rp_assign(w, rp_maximum(w, y));
    }
    cr_assert_geq(counter_of(device, RP_COUNTER_RUNS), 40);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(w, 1000, 1000);
    cr_assert_leq(graphs_registered(device), 5);
    RELEASE(w);
    rp_device_release(device);
}

Test(stream_graphs, a_full_queue_is_cut_at_the_same_place_of_a_loop) {
    loop_without_reading("cpu");
    hosted_device *hosted = host_device("reference", NULL);
    loop_without_reading(hosted_url(hosted));
    stop_hosting(hosted);
}

static rp_tensor *step_from(rp_device *device, rp_tensor *x) {
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *next = rp_keep(rp_add_scalar(rp_neg(x), 3));
    RELEASE(x);
    CHECK_OK(rp_scope_end(scope));
    return next;
}

DEVICE_TEST(stream_graphs, a_last_use_gives_its_memory_to_the_result_unless_an_alias_holds_it) {
    enum {
        BYTES = 4 << 16
    };
    rp_tensor *x = step_from(device, TENSOR(device, RP_F32, RP_SHAPE(BYTES / 4), 1));
    cr_assert_lt(counter_of(device, RP_COUNTER_PEAK_BYTES), BYTES * 3 / 2);
    rp_tensor *alias = NULL;
    CHECK_OK(rp_tensor_alias(x, &alias));
    x = step_from(device, x);
    CHECK_COMPUTES(device, rp_amax(x, RP_ALL_AXES, false), 1);
    CHECK_COMPUTES(device, rp_amin(alias, RP_ALL_AXES, false), 2);
    RELEASE(x, alias);
}

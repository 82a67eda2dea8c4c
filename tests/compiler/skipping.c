/* Matmuls that skip the zeros of their first operand. */
#include "tests/compiler/support.h"

#include "base/arithmetic.h"

#include <math.h>

TestSuite(skipping, .timeout = 900);

/* Releases the graph. */
static void check_skipping(rp_graph *graph, int count) {
    int found = count_in_kernels(rp_graph_retain(graph), "x86-64-v3", "steps are not 0");
    cr_assert_eq(found, count, "%d kernels skip zeros, and not %d", found, count);
    check_exact(graph);
}

typedef struct product {
    rp_dim rows;
    rp_dim depth;
    rp_dim columns;
    bool is_turned; /* the first operand lies transposed */
    bool is_stored; /* and is not computed while it is packed */
    rp_dtype dtype;
} product;

static rp_shape left_shape(const product *p) {
    return p->is_turned ? RP_SHAPE(p->depth, p->rows) : RP_SHAPE(p->rows, p->depth);
}

static rp_graph *multiplying(rp_capture *capture, const product *p, bool rectifies) {
    rp_tensor *a = rp_capture_input(capture, "a", p->dtype, left_shape(p));
    rp_tensor *b = rp_capture_input(capture, "b", p->dtype, RP_SHAPE(p->depth, p->columns));
    a = rectifies ? rp_relu(a) : a;
    if (p->is_stored) {
        rp_capture_output(capture, "rectified", a);
    }
    return graph_giving(capture, rp_matmul(p->is_turned ? rp_transpose(a, 0, 1) : a, b));
}

static const product products[] = {
    {96, 128, 192, false, true, RP_F32},  {131, 123, 283, false, true, RP_F32},
    {167, 61, 350, false, false, RP_F32}, {192, 128, 64, true, true, RP_F32},
    {131, 119, 171, true, false, RP_F32}, {700, 250, 96, false, true, RP_F32},
    {175, 127, 93, false, true, RP_F64},  {175, 127, 93, true, true, RP_F64},
    {160, 120, 96, false, true, RP_F16}};

Test(skipping, whole_and_ragged_products_are_exact) {
    for (const product *p = products; p < products + RP_COUNT_OF(products); p++) {
        check_skipping(multiplying(rp_capture_begin(), p, true), 1);
    }
}

Test(skipping, only_a_product_that_is_likely_to_gain_has_the_form) {
    static const product few_rows = {4, 128, 192, false, true, RP_F32};
    static const product few_columns = {96, 128, 8, false, true, RP_F32};
    static const product shallow = {96, 16, 192, false, true, RP_F32};
    check_skipping(multiplying(rp_capture_begin(), &products[0], false), 0);
    check_skipping(multiplying(rp_capture_begin(), &few_rows, true), 0);
    check_skipping(multiplying(rp_capture_begin(), &few_columns, true), 0);
    check_skipping(multiplying(rp_capture_begin(), &shallow, true), 0);
}

/* Positive numbers whose sums depend on their order. `kept` of 8 are not 0. */
static rp_array thinned(rp_dtype dtype, rp_shape shape, uint32_t kept) {
    rp_array array;
    CHECK_OK(rp_array_create(dtype, shape, &array));
    uint32_t state = kept;
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        state = state * 1664525 + 1013904223;
        rp_array_set(&array, i, state >> 29 < kept ? 1 / (1.0 + (state >> 8 & 1023)) : 0);
    }
    return array;
}

static rp_array product_of(rp_replay *replay, const rp_array *a, const rp_array *b) {
    rp_array y;
    CHECK_OK(rp_replay_write(replay, "a", a));
    CHECK_OK(rp_replay_write(replay, "b", b));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_read(replay, "y", &y));
    return y;
}

/* Gives how many results are NaN. The second replay only has tiles. */
static int64_t check_same(rp_replay *const replays[2], const rp_array *a, const rp_array *b) {
    rp_array actual = product_of(replays[0], a, b);
    rp_array expected = product_of(replays[1], a, b);
    int64_t undefined = 0;
    int64_t different = 0;
    for (int64_t i = 0; i < rp_array_count(&expected); i++) {
        double x = rp_array_get(&actual, i);
        double y = rp_array_get(&expected, i);
        undefined += isnan(y) != 0;
        different += isnan(y) ? !isnan(x) : x != y;
    }
    cr_assert_eq(different, 0);
    rp_array_release(&actual);
    rp_array_release(&expected);
    return undefined;
}

static void check_against_tiles(rp_device *device, const product *p) {
    rp_replay *replays[] = {replay_of(device, multiplying(rp_capture_begin(), p, true)),
                            replay_of(device, multiplying(rp_capture_begin(), p, false))};
    rp_array b = thinned(p->dtype, RP_SHAPE(p->depth, p->columns), 8);
    for (uint32_t kept = 0; kept <= 8; kept++) {
        rp_array a = thinned(p->dtype, left_shape(p), kept);
        cr_assert_eq(check_same(replays, &a, &b), 0);
        rp_array_release(&a);
    }
    rp_array a = thinned(p->dtype, left_shape(p), 0);
    rp_array_set(&a, rp_array_count(&a) - 1, NAN);
    cr_assert_eq(check_same(replays, &a, &b), p->columns);
    rp_array_set(&a, rp_array_count(&a) - 1, 0);
    const int64_t places[] = {0, p->columns - 1, rp_array_count(&b) / 2, rp_array_count(&b) - 1};
    for (size_t i = 0; i < RP_COUNT_OF(places); i++) {
        rp_array_set(&b, places[i], i % 2 ? NAN : -INFINITY);
        cr_assert_eq(check_same(replays, &a, &b), p->rows);
        rp_array_set(&b, places[i], 1);
    }
    rp_array_release(&a);
    rp_array_release(&b);
    rp_replay_release(replays[0]);
    rp_replay_release(replays[1]);
}

Test(skipping, results_are_those_of_the_tiles_at_any_density_and_zero_times_infinity_is_nan) {
    rp_device *device = device_for_target(0);
    for (const product *p = products; p < products + RP_COUNT_OF(products); p++) {
        check_against_tiles(device, p);
    }
    rp_device_release(device);
}

/* All but the first four sizes get the generic plan. */
Test(skipping, the_rows_may_vary) {
    static const rp_dim sizes[] = {1, 2, 3, 4, 5, 97, 0, 300};
    for (int is_turned = 0; is_turned < 2; is_turned++) {
        rp_capture *capture = rp_capture_begin();
        product p = {rp_capture_dim(capture, "rows"), 100, 96, is_turned, true, RP_F32};
        rp_device *device = device_for_target(0);
        rp_replay *replay = replay_of(device, multiplying(capture, &p, true));
        write_multiples(replay, "b", RP_F32, RP_SHAPE(p.depth, p.columns), 1);
        for (size_t i = 0; i < RP_COUNT_OF(sizes); i++) {
            p.rows = sizes[i];
            write_multiples(replay, "a", RP_F32, left_shape(&p), 1);
            check_step(replay, 0);
        }
        rp_replay_release(replay);
        rp_device_release(device);
    }
}

/* With the gradients of the image and the weights. */
static rp_graph *pooling(int64_t channels, int64_t filters, bool rectifies) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *xs[] = {rp_capture_input(capture, "x", RP_F32, RP_SHAPE(3, channels, 10, 10)),
                       rp_capture_input(capture, "w", RP_F32, RP_SHAPE(filters, channels, 3, 3))};
    rp_tensor *y = rp_relu(rp_conv2d(rectifies ? rp_relu(xs[0]) : xs[0], xs[1], NULL, 1, 1));
    y = rp_max_pool(y, RP_SHAPE(2, 2), NULL);
    rp_tensor *gradients[2];
    rp_backpropagate(y, rp_capture_input(capture, "dy", RP_F32, rp_tensor_shape(y)), xs, 2,
                     gradients);
    rp_capture_output(capture, "dx", gradients[0]);
    rp_capture_output(capture, "dw", gradients[1]);
    return graph_giving(capture, y);
}

Test(skipping, both_gradients_of_a_convolution_skip_what_lost_in_its_pool) {
    check_skipping(pooling(32, 64, false), 2);
    check_skipping(pooling(43, 57, false), 2);
}

Test(skipping, siblings_skip_the_zeros_of_a_rectified_image) {
    check_skipping(pooling(64, 96, true), 3);
}

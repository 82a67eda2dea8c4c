/* The kernels of attention and of its gradient, against the reference. */
#include "tests/compiler/support.h"

#include "base/arithmetic.h"
#include "engine/reference/evaluate.h"

#include <math.h>
#include <string.h>

TestSuite(attention, .timeout = 900);

typedef enum mask {
    NO_MASK,
    BIAS,    /* a number for each score, -inf among them */
    PADDING, /* a bool for each key */
    WINDOW,  /* a bool for each score, which leaves some queries nothing */
} mask;

typedef struct problem {
    rp_dim heads;
    rp_dim queries;
    rp_dim keys;
    rp_dim key_width;
    rp_dim value_width;
    bool causal;
    mask mask;
    rp_dtype dtype;
} problem;

static const char *const results[] = {"y", "dq", "dk", "dv"};

static rp_tensor *mask_of(rp_capture *capture, const problem *p) {
    rp_tensor *keys = rp_arange(capture, RP_I64, 0, p->keys, 1);
    rp_tensor *queries = rp_unsqueeze(rp_arange(capture, RP_I64, 0, p->queries, 1), 1);
    if (p->mask == PADDING) {
        return rp_gt(keys, rp_dim_value(capture, RP_I64, rp_dim_div(capture, p->keys, 2)));
    }
    if (p->mask == WINDOW) {
        return rp_gt(keys, rp_add(queries, queries));
    }
    if (p->mask == BIAS) {
        rp_shape scores = RP_SHAPE(p->heads, p->queries, p->keys);
        return rp_log(rp_relu(rp_capture_input(capture, "bias", p->dtype, scores)));
    }
    return NULL;
}

static rp_graph *attention_and_gradients(rp_capture *capture, const problem *p) {
    rp_tensor *xs[] = {
        rp_capture_input(capture, "q", p->dtype, RP_SHAPE(p->heads, p->queries, p->key_width)),
        rp_capture_input(capture, "k", p->dtype, RP_SHAPE(p->heads, p->keys, p->key_width)),
        rp_capture_input(capture, "v", p->dtype, RP_SHAPE(p->heads, p->keys, p->value_width))};
    rp_tensor *y = rp_attention(xs[0], xs[1], xs[2], mask_of(capture, p), p->causal);
    rp_tensor *gradients[3];
    rp_backpropagate(y, rp_capture_input(capture, "dy", p->dtype, rp_tensor_shape(y)), xs, 3,
                     gradients);
    for (int i = 0; i < 3; i++) {
        rp_capture_output(capture, results[1 + i], gradients[i]);
    }
    return graph_giving(capture, y);
}

static rp_graph *graph_of(const problem *p) {
    return attention_and_gradients(rp_capture_begin(), p);
}

/* From -2 to 2, and the same for the same name. */
static void write_noise(rp_replay *replay, const char *name, rp_dtype dtype, rp_shape shape) {
    rp_array array;
    CHECK_OK(rp_array_create(dtype, shape, &array));
    uint32_t state = (uint32_t)name[0];
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        state = state * 1664525 + 1013904223;
        rp_array_set(&array, i, state * 0x1p-30 - 2);
    }
    CHECK_OK(rp_replay_write(replay, name, &array));
    rp_array_release(&array);
}

static void write_operands(rp_replay *replay, const problem *p) {
    write_noise(replay, "q", p->dtype, RP_SHAPE(p->heads, p->queries, p->key_width));
    write_noise(replay, "k", p->dtype, RP_SHAPE(p->heads, p->keys, p->key_width));
    write_noise(replay, "v", p->dtype, RP_SHAPE(p->heads, p->keys, p->value_width));
    write_noise(replay, "dy", p->dtype, RP_SHAPE(p->heads, p->queries, p->value_width));
    if (p->mask == BIAS) {
        write_noise(replay, "bias", p->dtype, RP_SHAPE(p->heads, p->queries, p->keys));
    }
}

static uint32_t count_attention_kernels(const rp_compiled *compiled) {
    return count_launches(compiled, RP_KERNEL_ATTENTION);
}

static void check_on_every_target(const problem *problems, size_t count) {
    for (const problem *p = problems; p < problems + count; p++) {
        cr_assert_eq(count_attention_kernels(compile_for(graph_of(p), NULL)), 2);
        rp_device *device = NULL;
        for (size_t target = 0; (device = device_for_target(target)); target++) {
            rp_replay *replay = replay_of(device, graph_of(p));
            write_operands(replay, p);
            check_step(replay, p->dtype == RP_F32 ? 2e-6 : 1e-2);
            rp_replay_release(replay);
            rp_device_release(device);
        }
    }
}

Test(attention, whole_and_ragged_blocks_agree_with_the_reference) {
    static const problem problems[] = {
        {2, 64, 128, 32, 64, .dtype = RP_F32},
        {3, 37, 131, 19, 40, .dtype = RP_F32},
        {1, 270, 3, 1, 5, .dtype = RP_F32},
        {65, 33, 70, 8, 1, .dtype = RP_F32},
    };
    check_on_every_target(problems, RP_COUNT_OF(problems));
}

Test(attention, causality_holds_with_more_queries_or_more_keys) {
    static const problem problems[] = {
        {2, 64, 64, 32, 32, true, .dtype = RP_F32},
        {1, 301, 301, 12, 12, true, .dtype = RP_F32},
        {2, 150, 67, 7, 17, true, .dtype = RP_F32},
        {64, 41, 140, 4, 4, true, .dtype = RP_F32},
    };
    check_on_every_target(problems, RP_COUNT_OF(problems));
}

Test(attention, masks_may_hide_whole_blocks_and_whole_rows) {
    static const problem problems[] = {
        {2, 45, 83, 16, 16, true, BIAS, RP_F32},
        {2, 40, 200, 16, 8, false, PADDING, RP_F32},
        {1, 260, 170, 8, 8, false, WINDOW, RP_F32},
    };
    check_on_every_target(problems, RP_COUNT_OF(problems));
}

Test(attention, narrow_floats_are_summed_in_f32) {
    static const problem problems[] = {
        {2, 40, 70, 24, 24, true, BIAS, RP_BF16},
        {2, 40, 70, 24, 24, false, NO_MASK, RP_F16},
    };
    check_on_every_target(problems, RP_COUNT_OF(problems));
}

/* All but the first four sizes get the generic plan. */
Test(attention, a_generic_plan_takes_any_batch_and_context_and_empty_ones) {
    static const rp_dim sizes[][3] = {{1, 1, 1}, {2, 2, 2},    {3, 3, 3},    {1, 2, 3},
                                      {2, 1, 1}, {2, 70, 131}, {1, 290, 65}, {1, 300, 520},
                                      {2, 0, 9}, {2, 9, 0},    {0, 9, 9},    {2, 0, 0}};
    for (int varies = 0; varies < 2; varies++) {
        rp_capture *capture = rp_capture_begin();
        problem p = {varies ? rp_capture_dim(capture, "heads") : 2,
                     rp_capture_dim(capture, "queries"),
                     rp_capture_dim(capture, "keys"),
                     12,
                     20,
                     .causal = !varies,
                     .mask = varies ? BIAS : NO_MASK,
                     .dtype = RP_F32};
        rp_device *device = device_for_target(0);
        rp_replay *replay = replay_of(device, attention_and_gradients(capture, &p));
        for (size_t i = 0; i < RP_COUNT_OF(sizes); i++) {
            p.heads = varies ? sizes[i][0] : 2;
            p.queries = sizes[i][1];
            p.keys = sizes[i][2];
            write_operands(replay, &p);
            /* With one key, two gradients are nothing but rounding errors. */
            check_step(replay, p.keys > 3 ? 2e-6 : INFINITY);
        }
        rp_replay_release(replay);
        rp_device_release(device);
    }
}

static rp_replay *replay_on_threads(const problem *p, int threads, rp_device **out_device) {
    rp_device_options options = {.size = sizeof options, .threads = threads, .separate = true};
    CHECK_OK(rp_device_open("cpu", &options, out_device));
    rp_replay *replay = replay_of(*out_device, graph_of(p));
    write_operands(replay, p);
    return replay;
}

Test(attention, any_number_of_threads_gives_the_same_bits) {
    const problem p = {5, 330, 330, 16, 16, true, .dtype = RP_F32};
    rp_array first[RP_COUNT_OF(results)];
    for (int threads = 1; threads <= 3; threads++) {
        rp_device *device = NULL;
        rp_replay *replay = replay_on_threads(&p, threads, &device);
        CHECK_OK(rp_replay_run(replay));
        for (size_t i = 0; i < RP_COUNT_OF(results); i++) {
            rp_array next;
            CHECK_OK(rp_replay_read(replay, results[i], threads == 1 ? &first[i] : &next));
            if (threads > 1) {
                cr_assert_arr_eq(first[i].data, next.data, rp_array_bytes(&next));
                rp_array_release(&next);
            }
        }
        rp_replay_release(replay);
        rp_device_release(device);
    }
    for (size_t i = 0; i < RP_COUNT_OF(results); i++) {
        rp_array_release(&first[i]);
    }
}

/* Each query's scores are its bias, which is 0 but for one key. */
Test(attention, a_score_that_is_not_finite_spoils_only_its_own_query) {
    static const double scores[] = {NAN, INFINITY, -INFINITY, 1e30};
    enum {
        QUERIES = 16,
        KEYS = 130
    };
    rp_capture *capture = rp_capture_begin();
    rp_tensor *values = rp_unsqueeze(rp_arange(capture, RP_F32, 0, KEYS, 1), 1);
    rp_tensor *y =
        rp_attention(rp_zeros(capture, RP_F32, RP_SHAPE(QUERIES, 1)), values, values,
                     rp_capture_input(capture, "bias", RP_F32, RP_SHAPE(QUERIES, KEYS)), false);
    rp_device *device = device_for_target(0);
    rp_replay *replay = replay_of(device, graph_giving(capture, rp_round(rp_add(y, y))));
    double bias[QUERIES][KEYS] = {{0}};
    for (int i = 0; i < 4; i++) {
        bias[i][0] = bias[4 + i][KEYS - 1] = scores[i];
    }
    for (int key = 0; key < KEYS; key++) {
        bias[8][key] = -INFINITY;
        bias[9][key] = key == 70 ? NAN : -INFINITY;
        bias[10][key] = key == 128 ? -1e30 : -INFINITY;
    }
    CHECK_OK(write_numbers(replay, "bias", RP_F32, RP_SHAPE(QUERIES, KEYS),
                           (number_list){QUERIES * KEYS, (const double *)bias}));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "y", NAN, NAN, 130, 0, NAN, NAN, 128, 258, 0, NAN, 256, 129, 129, 129, 129,
                129);
    rp_replay_release(replay);
    rp_device_release(device);
}

/* As in a transformer: the three operands are views of one tensor, and the heads are merged. */
static rp_graph *fused_heads(rp_dtype dtype) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", dtype, RP_SHAPE(2, 70, 3 * 60));
    rp_tensor *qkv[3];
    rp_chunk(x, -1, 3, qkv);
    for (int i = 0; i < 3; i++) {
        qkv[i] = rp_transpose(rp_reshape(qkv[i], RP_SHAPE(2, 70, 3, 20)), 1, 2);
    }
    rp_tensor *y = rp_attention(qkv[0], qkv[1], qkv[2], NULL, true);
    y = rp_flatten(rp_transpose(y, 1, 2), 2, 3);
    rp_tensor *dx = NULL;
    rp_backpropagate(y, rp_capture_input(capture, "dy", dtype, rp_tensor_shape(y)), &x, 1, &dx);
    rp_capture_output(capture, "dx", dx);
    return graph_giving(capture, y);
}

Test(attention, views_and_casts_on_either_side_need_no_kernel) {
    for (int narrow = 0; narrow < 2; narrow++) {
        rp_dtype dtype = narrow ? RP_BF16 : RP_F32;
        cr_assert_eq(compile_for(fused_heads(dtype), NULL)->plan.launches.count, 2);
        rp_device *device = device_for_target(0);
        rp_replay *replay = replay_of(device, fused_heads(dtype));
        write_noise(replay, "x", dtype, RP_SHAPE(2, 70, 3 * 60));
        write_noise(replay, "dy", dtype, RP_SHAPE(2, 70, 60));
        check_step(replay, narrow ? 1e-2 : 2e-6);
        rp_replay_release(replay);
        rp_device_release(device);
    }
}

/* Other tasks still need a query after its own has written the gradient. */
Test(attention, state_may_be_replaced_by_its_own_gradient) {
    rp_capture *capture = rp_capture_begin();
    rp_shape shape = RP_SHAPE(200, 8);
    rp_tensor *q = rp_capture_state(capture, "q", RP_F32, shape);
    rp_tensor *k = rp_capture_input(capture, "k", RP_F32, shape);
    rp_tensor *gradients[2];
    rp_backpropagate(rp_attention(q, k, k, NULL, false), k, (rp_tensor *[]){q, k}, 2, gradients);
    rp_capture_update(capture, q, gradients[0]);
    rp_device *device = device_for_target(0);
    rp_replay *replay = replay_of(device, graph_giving(capture, gradients[1]));
    write_noise(replay, "q", RP_F32, shape);
    write_noise(replay, "k", RP_F32, shape);
    check_step(replay, 2e-6);
    rp_replay_release(replay);
    rp_device_release(device);
}

/* Of the intermediates, and of one thread's scratch. */
static double memory_of(const rp_plan *plan) {
    int64_t bytes = 0;
    int64_t scratch = 0;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        const rp_plan_buffer *buffer = &plan->buffers.items[i];
        bytes += buffer->place == RP_PLACE_WORKSPACE ? buffer->bytes : 0;
    }
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        scratch = rp_max_i64(scratch, plan->launches.items[i].scratch_bytes);
    }
    return (double)(bytes + scratch);
}

static const rp_plan *plan_for_context(rp_dim context) {
    const problem p = {12, context, context, 64, 64, true, PADDING, RP_F32};
    return &compile_for(graph_of(&p), NULL)->plan;
}

Test(attention, memory_is_linear_in_the_context) {
    double shorter = memory_of(plan_for_context(2048));
    double longer = memory_of(plan_for_context(4096));
    cr_assert_float_eq(longer / shorter, 2, 0.1);
    cr_assert_lt(longer, 12 * 4096 * 64 * sizeof(float), "more than one operand takes");
}

Test(attention, few_heads_of_a_long_context_still_make_many_tasks) {
    const rp_plan *plan = plan_for_context(1024);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        cr_assert(launch->kind != RP_KERNEL_CONTRACTION || launch->tasks >= 64);
    }
}

Test(attention, f64_a_gpu_and_the_gradient_of_a_bias_use_matmuls) {
    problem p = {2, 64, 64, 16, 16, .dtype = RP_F32};
    cr_assert_eq(count_attention_kernels(compile_for(graph_of(&p), "sm_90")), 0);
    p.dtype = RP_F64;
    cr_assert_eq(count_attention_kernels(compile_for(graph_of(&p), NULL)), 0);

    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(64, 16));
    rp_tensor *bias = rp_capture_input(capture, "bias", RP_F32, RP_SHAPE(64, 64));
    rp_tensor *loss = rp_mse_loss(rp_attention(x, x, x, bias, false), x);
    rp_graph *graph = graph_giving(capture, rp_grad(loss, bias));
    cr_assert_eq(count_attention_kernels(compile_for(graph, NULL)), 0);
}

/* Windows on a device, and the profile of a replay. No test here depends on how long work takes. */
#include "tests/capture/device_support.h"

#include "base/arithmetic.h"
#include "reprise/profile.h"
#include "reprise/stream.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

TestSuite(profile, .timeout = 300);

#define OPTIONS(...) (&(rp_profile_options){.size = sizeof(rp_profile_options), __VA_ARGS__})
#define QUICK .steps = 2, .skip_roofline = true

#define CPU_TEST(name)                                                                             \
    static void profile_##name(rp_device *device);                                                 \
    DEVICE_TEST_CASE(profile, name, _on_cpu, "cpu", false)                                         \
    DEVICE_TEST_CASE(profile, name, _on_remote_cpu, "cpu", true)                                   \
    static void profile_##name(rp_device *device)

static uint64_t runs_in(rp_device *device, rp_window_id window, bool flush) {
    rp_timings *timings = NULL;
    CHECK_OK(rp_profile_end(device, window, flush, &timings));
    uint64_t runs = timings->runs;
    cr_assert_eq(timings->device_ns > 0, runs > 0);
    rp_free(timings);
    return runs;
}

static rp_window_id start_window(rp_device *device) {
    rp_window_id window = 0;
    CHECK_OK(rp_profile_start(device, RP_WINDOW_TOTALS, &window));
    cr_assert_neq(window, 0);
    return window;
}

DEVICE_TEST(profile, queued_ops_fall_into_a_window_only_by_a_flush) {
    rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(2), 1, 2);
    rp_capture *scope = rp_scope_begin(device);
    rp_assign(x, rp_neg(x));
    rp_window_id outer = start_window(device);
    rp_window_id inner = start_window(device);
    rp_assign(x, rp_add(x, x));
    cr_assert_eq(runs_in(device, inner, false), 0);
    cr_assert_eq(runs_in(device, outer, true), 1);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(x, -2, -4);
    rp_tensor_release(x);
}

Test(profile, starting_and_abandoning_wait_for_no_server) {
    hosted_device *hosted = host_device("reference", NULL);
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(hosted_url(hosted), NULL, &device));
    rp_window_id window = start_window(device);
    CHECK_OK(rp_device_sync(device));
    stop_hosting(hosted);
    CHECK_OK(rp_profile_abandon(device, window));
    start_window(device);
    rp_device_release(device);
}

Test(profile, a_client_without_profiling_gives_no_window) {
    rp_device *real = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &real));
    rp_client *client = rp_device_client(real);
    const rp_client_api *whole = client->api;
    rp_client_api older = *whole;
    older.size = offsetof(rp_client_api, profile_start);
    older.close = NULL;
    client->api = &older;
    CHECK_OK(rp_device_register("older", client));
    client->api = whole;

    rp_device *device = NULL;
    CHECK_OK(rp_device_open("older", NULL, &device));
    rp_window_id window = 7;
    rp_timings *timings = NULL;
    CHECK_OK(rp_profile_start(device, RP_WINDOW_KERNELS, &window));
    cr_assert_eq(window, 0);
    CHECK_FAILS(rp_profile_end(device, window, true, &timings), RP_UNSUPPORTED, "no profiling");
    CHECK_OK(rp_profile_abandon(device, window));
    rp_replay *replay = summing_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
    rp_profile *profile = NULL;
    CHECK_FAILS(rp_replay_profile(replay, NULL, &profile), RP_UNSUPPORTED, "\"older\"");
    rp_replay_release(replay);
    rp_device_release(device);
    CHECK_OK(rp_device_unregister("older"));
    rp_device_release(real);
}

static rp_profile *profile_of(rp_replay *replay, const rp_profile_options *options) {
    rp_profile *profile = NULL;
    CHECK_OK(rp_replay_profile(replay, options, &profile));
    return profile;
}

static rp_tensor *ones(rp_capture *capture, const char *name, rp_shape shape) {
    return rp_capture_state_filled(capture, name, RP_F32, shape, 1);
}

/* Ends the capture of `result`. */
static rp_profile *profile_result(rp_device *device, rp_capture *capture, rp_tensor *result) {
    rp_capture_output(capture, "result", result);
    rp_replay *replay = replay_captured(device, capture);
    rp_profile *profile = profile_of(replay, OPTIONS(QUICK));
    rp_replay_release(replay);
    return profile;
}

static void check_flops(rp_profile *profile, double expected) {
    double flops = 0;
    for (size_t i = 0; i < profile->kernel_count; i++) {
        flops += profile->kernels[i].flops;
    }
    cr_expect_eq(flops, expected, "%s: %g FLOPs, not %g", profile->kernels[0].name, flops,
                 expected);
    rp_profile_release(profile);
}

CPU_TEST(flops_and_bytes_are_those_of_arithmetic) {
    rp_capture *c = rp_capture_begin();
    rp_tensor *x = ones(c, "x", RP_SHAPE(5, 7));
    rp_profile *profile = profile_result(
        device, c, rp_relu(rp_linear(x, ones(c, "w", RP_SHAPE(3, 7)), ones(c, "b", RP_SHAPE(3)))));
    cr_assert(profile->kernel_count == 1 && profile->kernels[0].calls == 1);
    cr_assert_eq(profile->kernels[0].bytes, 4 * (5 * 7 + 3 * 7 + 3 + 5 * 3));
    check_flops(profile, 2 * 5 * 7 * 3 + 2 * 5 * 3);

    c = rp_capture_begin();
    x = ones(c, "x", RP_SHAPE(2, 3, 8, 8));
    check_flops(
        profile_result(device, c, rp_conv2d(x, ones(c, "w", RP_SHAPE(4, 3, 3, 3)), NULL, 1, 0)),
        2 * (2 * 4 * 6 * 6) * (3 * 3 * 3));

    c = rp_capture_begin();
    x = ones(c, "x", RP_SHAPE(6, 10));
    check_flops(profile_result(device, c, rp_sum(rp_mul(x, rp_exp(x)), RP_ALL_AXES, false)),
                3 * 6 * 10);
}

CPU_TEST(launches_of_one_kernel_are_one_row_with_all_their_scopes) {
    rp_capture *c = rp_capture_begin();
    rp_tensor *x = ones(c, "x", RP_SHAPE(8, 8));
    static const char *const scopes[] = {"first", "second", "third"};
    for (size_t i = 0; i < RP_COUNT_OF(scopes); i++) {
        rp_capture_enter(c, scopes[i]);
        x = rp_located(rp_matmul(x, ones(c, scopes[i], RP_SHAPE(8, 8))), "layer", "net.c", 4);
        rp_capture_leave(c);
    }
    rp_profile *profile = profile_result(device, c, x);
    const rp_kernel_profile *kernel = profile->kernels;
    cr_assert(profile->kernel_count == 1 && kernel->calls == 3 && kernel->flops == 3 * 2 * 512);
    cr_assert_str_eq(kernel->name, "k0_matmul");
    cr_assert(kernel->scopes.count == 3 && kernel->ops.count == 3 && kernel->functions.count == 1);
    cr_assert_str_eq(kernel->scopes.items[1], "second");
    cr_assert(strstr(kernel->ops.items[2], "(third)"));
    rp_profile_release(profile);
}

static bool has_function(const rp_kernel_profile *kernel, const char *function) {
    for (size_t i = 0; i < kernel->functions.count; i++) {
        if (strcmp(kernel->functions.items[i], function) == 0) {
            return true;
        }
    }
    return false;
}

CPU_TEST(a_kernel_names_the_ops_that_do_its_work_and_no_others) {
    rp_capture *c = rp_capture_begin();
    rp_tensor *w = ones(c, "w", RP_SHAPE(6, 5));
    rp_capture_output(c, "positive", rp_relu(ones(c, "x", RP_SHAPE(4, 5))));
    rp_tensor *product = rp_matmul(ones(c, "a", RP_SHAPE(5, 3)), ones(c, "b", RP_SHAPE(3, 6)));
    /* The compiler turns the product round for the sum, and shares the zero with the ReLU. */
    rp_tensor *sum = rp_add(w, rp_transpose(product, 0, 1));
    rp_profile *profile = profile_result(device, c, rp_maximum(sum, rp_zeros_like(sum)));
    cr_assert_eq(profile->kernel_count, 2);
    const rp_kernel_profile *kernel =
        &profile->kernels[!strstr(profile->kernels[0].name, "matmul")];
    cr_assert_eq(kernel->functions.count, 3);
    cr_assert(has_function(kernel, "matmul") && has_function(kernel, "add") &&
              has_function(kernel, "maximum"));
    rp_profile_release(profile);
}

CPU_TEST(the_largest_values_are_those_alive_at_the_peak) {
    rp_capture *c = rp_capture_begin();
    rp_tensor *x = ones(c, "x", RP_SHAPE(64, 2));
    static const struct {
        const char *name;
        rp_dim width;
    } layers[] = {{"a", 100}, {"b", 3}, {"c", 90}, {"d", 80}, {"e", 1}};
    for (size_t i = 0; i < RP_COUNT_OF(layers); i++) {
        rp_shape shape = RP_SHAPE(rp_tensor_shape(x).extents[1], layers[i].width);
        x = rp_matmul(x, ones(c, layers[i].name, shape));
    }
    rp_profile *profile = profile_result(device, c, x);
    const rp_memory_profile *memory = &profile->memory;
    cr_assert_eq(memory->state_bytes, 4 * (128 + 200 + 300 + 270 + 7200 + 80));
    cr_assert(memory->input_bytes == 0 && memory->output_bytes == 4 * 64);
    cr_assert_geq(memory->workspace_bytes, 4 * 64 * (90 + 80));
    cr_assert_eq(memory->peak_bytes, memory->state_bytes + 4 * 64 + memory->workspace_bytes);
    cr_assert_str_eq(memory->values[0].name, "d");
    cr_assert_str_eq(memory->values[1].kind, "intermediate");
    cr_assert(memory->values[1].bytes == 4 * 64 * 90 && memory->values[2].bytes == 4 * 64 * 80);
    cr_assert_str_eq(memory->values[3].name, "b");
    rp_profile_release(profile);
}

static rp_status sleep_a_millisecond(const rp_custom_call *call) {
    (void)call;
    usleep(1000);
    return RP_OK;
}

CPU_TEST(a_custom_op_is_timed_as_a_kernel) {
    const rp_custom_definition nap = {.size = sizeof nap, .handler = sleep_a_millisecond};
    CHECK_OK(rp_custom_register("nap", &nap));
    rp_capture *c = rp_capture_begin();
    rp_custom(c, "nap", NULL, 0, NULL, 0, NULL);
    rp_profile *profile = profile_result(device, c, rp_neg(ones(c, "x", RP_SHAPE(2))));
    double ms = 0;
    for (size_t i = 0; i < profile->kernel_count; i++) {
        ms += strcmp(profile->kernels[i].name, "custom_nap") == 0 ? profile->kernels[i].ms : 0;
    }
    cr_assert(ms >= 1 && profile->step.compute_ms >= 1);
    rp_profile_release(profile);
}

static void check_adds_up(const rp_step_split *split, bool is_remote) {
    cr_assert_float_eq(split->compile_ms + split->upload_ms + split->network_ms + split->queue_ms +
                           split->compute_ms,
                       split->total_ms, 1e-9);
    cr_assert(split->compute_ms > 0 && split->queue_ms > 0);
    cr_assert(is_remote || split->network_ms == 0);
}

static double next_loss(rp_replay *classifier) {
    double loss = 0;
    CHECK_OK(rp_replay_run(classifier));
    CHECK_OK(rp_replay_item(classifier, "loss", &loss));
    return loss;
}

static rp_replay *fresh_classifier(rp_device *device) {
    CHECK_OK(rp_device_seed(device, 1));
    rp_replay *classifier = classifier_replay(device);
    train_classifier(classifier, 0, 1);
    return classifier;
}

DEVICE_TEST(profile, profiling_leaves_training_where_it_was) {
    rp_replay *classifier = fresh_classifier(device);
    double expected = next_loss(classifier);
    rp_replay_release(classifier);

    classifier = fresh_classifier(device);
    rp_profile *profile = profile_of(classifier, OPTIONS(.steps = 1, .skip_roofline = true));
    cr_assert_eq(next_loss(classifier), expected);
    bool is_remote = strstr(rp_device_name(device), "://");
    check_adds_up(&profile->step, is_remote);
    check_adds_up(&profile->first_step, is_remote);
    cr_assert(profile->first_step.compile_ms > 0 && profile->first_step.upload_ms > 0);
    cr_assert(profile->step.compile_ms == 0 && profile->step.upload_ms == 0);
    rp_profile_release(profile);
    rp_replay_release(classifier);
}

static rp_status feed_two_sizes(void *context, rp_replay *replay, uint64_t step) {
    ++*(uint64_t *)context;
    return write_numbers(replay, "x", RP_F32, RP_SHAPE(step % 2 ? 6 : 10), NUMBERS(1));
}

CPU_TEST(fed_steps_of_two_sizes_are_averaged) {
    rp_replay *replay = summing_replay(device);
    uint64_t fed = 0;
    rp_profile *profile =
        profile_of(replay, OPTIONS(.steps = 2, .feed = feed_two_sizes, .context = &fed,
                                   .roofline = {.gflops_per_s = 1000, .gb_per_s = 2}));
    cr_assert_eq(fed, counter_of(device, RP_COUNTER_RUNS));
    cr_assert(profile->kernel_count == 2 && profile->kernels[0].calls == 0.5);
    cr_assert(profile->kernels[0].ms >= profile->kernels[1].ms && profile->step.upload_ms > 0);
    const rp_kernel_profile *kernel = &profile->kernels[0];
    cr_assert_float_eq(kernel->of_roofline, kernel->bytes / 2e9 / (kernel->ms / 1e3), 1e-9);
    check_flops(profile, (6 + 10) / 2.0);
    rp_replay_release(replay);
}

DEVICE_TEST(profile, a_step_that_fails_gives_its_error_and_no_profile) {
    rp_replay *classifier = classifier_replay(device);
    rp_profile *profile = NULL;
    CHECK_FAILS(rp_replay_profile(classifier, NULL, &profile), RP_NOT_FOUND, "\"x\" is not bound");
    write_batch(classifier, 0, 2);
    CHECK_OK(rp_replay_set(classifier, "lr", 0.1));
    WRITE(classifier, "labels", RP_I64, RP_SHAPE(2), 0, CLASSIFIER_CLASSES);
    CHECK_FAILS(rp_replay_profile(classifier, NULL, &profile), RP_OUT_OF_RANGE, "cross_entropy");
    CHECK_FAILS(rp_replay_profile(classifier, &(rp_profile_options){0}, &profile),
                RP_INVALID_ARGUMENT, "size of 0");
    CHECK_FAILS(rp_replay_profile(classifier, OPTIONS(.roofline = {NAN, 1}), &profile),
                RP_INVALID_ARGUMENT, "no roofline");
    rp_replay_release(classifier);
}

Test(profile, a_roofline_that_does_not_fit_is_left_out_with_the_reason) {
    rp_device *device = NULL;
    const rp_device_options small = {.size = sizeof small, .memory_limit = 20000};
    CHECK_OK(rp_device_open("reference", &small, &device));
    rp_replay *replay = summing_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
    rp_profile *profile = profile_of(replay, OPTIONS(.steps = 1, .upload_inputs = true));
    cr_assert(profile->no_roofline && strstr(profile->no_roofline, "20000"), "%s",
              profile->no_roofline);
    cr_assert(profile->kernel_count == 0 && profile->step.upload_ms > 0);
    for (rp_profile_format format = RP_PROFILE_TABLE; format <= RP_PROFILE_HTML; format++) {
        char *text = NULL;
        CHECK_OK(rp_profile_to_text(profile, format, &text));
        cr_assert(format == RP_PROFILE_TRACE || strstr(text, "20000"));
        rp_free(text);
    }
    rp_profile_release(profile);
    rp_replay_release(replay);
    rp_device_release(device);
}

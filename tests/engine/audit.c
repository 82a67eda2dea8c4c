/* rp_replay_audit on healthy devices, and on a CPU device whose loaded kernels are tampered with.
 */
#include "engine/audit/step.h"
#include "engine/cpu/program.h"
#include "engine/graph_table.h"
#include "tests/capture/steps.h"
#include "tests/engine/audit_support.h"
#include "tests/support/builder.h"

#include <stdlib.h>
#include <string.h>

TestSuite(audit, .timeout = 300);

static void fill_with_waves(rp_replay *replay, const char *name, rp_shape shape) {
    rp_array array;
    CHECK_OK(rp_array_create(RP_F32, shape, &array));
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        rp_array_set(&array, i, sin((double)(i * i + name[0])));
    }
    CHECK_OK(rp_replay_write(replay, name, &array));
    rp_array_release(&array);
}

static rp_replay *classifier(rp_device *device) {
    rp_capture *cap = rp_capture_begin();
    rp_dim batch = rp_capture_dim(cap, "batch");
    rp_tensor *x = rp_capture_input(cap, "x", RP_F32, RP_SHAPE(batch, 30));
    rp_tensor *y = rp_capture_input(cap, "y", RP_I64, RP_SHAPE(batch));
    rp_tensor *w = rp_capture_state(cap, "w", RP_F32, RP_SHAPE(30, 20));
    rp_tensor *v = rp_capture_state(cap, "v", RP_F32, RP_SHAPE(20, 5));
    rp_tensor *noise = rp_rand(cap, RP_F32, RP_SHAPE(batch, 20));
    rp_tensor *logits = rp_matmul(rp_mul(rp_relu(rp_matmul(x, w)), noise), v);
    rp_tensor *loss = rp_cross_entropy(logits, y);
    rp_capture_update(cap, w, rp_sub(w, rp_grad(loss, w)));
    rp_capture_output(cap, "loss", loss);
    rp_capture_output(cap, "guess", rp_argmax(logits, RP_AXES(1), false));
    rp_replay *replay = replay_of(device, finished(cap));
    fill_with_waves(replay, "x", RP_SHAPE(7, 30));
    fill_with_waves(replay, "w", RP_SHAPE(30, 20));
    fill_with_waves(replay, "v", RP_SHAPE(20, 5));
    WRITE(replay, "y", RP_I64, RP_SHAPE(7), 3);
    return replay;
}

/* More batch sizes than are specialised, so that the generic program is audited too. */
DEVICE_TEST(audit, healthy_training_steps_pass) {
    rp_replay *replay = classifier(device);
    for (int64_t batch = 1; batch <= RP_MAX_SPECIALISATIONS + 1; batch++) {
        fill_with_waves(replay, "x", RP_SHAPE(batch, 30));
        WRITE(replay, "y", RP_I64, RP_SHAPE(batch), 3);
        rp_audit audit;
        CHECK_OK(rp_replay_audit(replay, &audit));
        cr_assert_eq(audit.verdict, RP_VERDICT_CLEAN, "%s", audit.message);
        cr_assert_eq(audit.saw_kernels, strcmp(rp_device_name(device), "cpu") == 0);
        cr_assert_eq(audit.stored.elements > 30 * 20, audit.saw_kernels);
        cr_assert_eq(audit.results.elements, (uint64_t)(30 * 20 + 1 + batch));
        cr_assert_lt(audit.distance, 1e-4);
    }
    rp_replay_release(replay);
}

DEVICE_TEST(audit, a_step_that_rightly_fails_gives_its_error) {
    rp_replay *replay = classifier(device);
    WRITE(replay, "y", RP_I64, RP_SHAPE(7), 5);
    rp_audit audit;
    CHECK_FAILS(rp_replay_audit(replay, &audit), RP_OUT_OF_RANGE, "cross_entropy", "index 5");
    rp_replay_release(replay);
}

Test(audit, a_step_that_fails_on_one_side_only_is_a_difference) {
    rp_capture *cap = rp_capture_begin();
    rp_tensor *x = rp_capture_input(cap, "x", RP_I64, RP_SHAPE(2));
    rp_capture_output(cap, "y", rp_gather(x, 0, x));
    int64_t indices[] = {0, 2};
    rp_step step = {
        finished(cap), {&(rp_sizes){0}, .inputs = (void *[]){indices}}, .failure = RP_OK};
    rp_audit missed = {0};
    CHECK_OK(rp_audit_results(&step, &missed));
    cr_assert_eq(missed.verdict, RP_VERDICT_WRONG_FAULT);
    cr_assert_str_eq(missed.op.name, "gather");

    indices[1] = 1;
    step.failure = rp_fail(RP_OUT_OF_RANGE, "index 1");
    rp_audit invented = {0};
    CHECK_OK(rp_audit_results(&step, &invented));
    cr_assert_str_eq(invented.message, "the step fails on the device alone: index 1");
    rp_status_free(step.failure);
    rp_graph_release(step.graph);
}

Test(audit, a_graph_with_effects_is_refused) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(2));
    ir_output(ir, "y", ir_op(ir, RP_OP_CUSTOM, LIST(x, x), LIST(1, 'f')));
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_replay *replay = replay_of(device, ir_end(ir));
    rp_audit audit;
    CHECK_FAILS(rp_replay_audit(replay, &audit), RP_UNSUPPORTED, "has effects");
    CHECK_FAILS(rp_replay_find_nan(replay, &audit), RP_UNSUPPORTED, "has effects");
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(audit, the_distance_is_that_of_the_furthest_result) {
    rp_capture *cap = rp_capture_begin();
    rp_tensor *x = rp_capture_input(cap, "x", RP_F64, RP_SHAPE(2));
    rp_capture_output(cap, "near", x);
    rp_capture_output(cap, "far", rp_neg(x));
    rp_array outputs[] = {{RP_F64, RP_SHAPE(2), (double[]){3, 3.5}},
                          {RP_F64, RP_SHAPE(2), (double[]){-3, -3}}};
    rp_step step = {finished(cap),
                    {&(rp_sizes){0}, .inputs = (void *[]){(double[]){3, 4}}},
                    .after[RP_SLOT_OUTPUT] = outputs};
    rp_audit audit = {0};
    CHECK_OK(rp_audit_distance(&step, &audit));
    cr_assert_str_eq(audit.furthest, "far");
    cr_assert_float_eq(audit.distance, 1.0 / 5, 1e-12);
    rp_graph_release(step.graph);
}

/* One kernel of a program, which a test replaces with a function that calls the honest one. */
static struct {
    rp_device *device;
    rp_replay *replay;
    const rp_program *program;
    rp_kernel_function *honest;
    const rp_launch *launch;
    int calls;
    uint32_t product_line;
} the;

static void open_rigged(rp_capture *cap) {
    rp_graph *graph = finished(cap);
    CHECK_OK(rp_device_open("cpu", &(rp_device_options){sizeof(rp_device_options), .threads = 1},
                            &the.device));
    the.program = preload_program(the.device, graph);
    the.replay = replay_of(the.device, graph);
}

/* Three launches, each of which needs the one before. */
static void open_chain(void) {
    rp_capture *cap = rp_capture_begin();
    rp_tensor *a = rp_capture_input(cap, "a", RP_F32, RP_SHAPE(4, 4));
    rp_tensor *b = rp_capture_state(cap, "b", RP_F32, RP_SHAPE(4, 4));
    rp_tensor *first = rp_matmul(a, a);
    rp_capture_enter(cap, "middle");
    the.product_line = __LINE__ + 1;
    rp_tensor *second = rp_matmul(first, b);
    rp_capture_leave(cap);
    rp_capture_output(cap, "y", rp_matmul(second, first));
    open_rigged(cap);
    cr_assert_eq(the.program->executable.plan.launches.count, 3);
    WRITE(the.replay, "a", RP_F32, RP_SHAPE(4, 4), 1);
    WRITE(the.replay, "b", RP_F32, RP_SHAPE(4, 4), 2);
}

static rp_audit audit_with(uint32_t launch, rp_kernel_function *crooked) {
    the.launch = &the.program->executable.plan.launches.items[launch];
    the.honest = the.program->functions[the.launch->kernel];
    the.program->functions[the.launch->kernel] = crooked;
    rp_audit audit;
    CHECK_OK(rp_replay_audit(the.replay, &audit));
    return audit;
}

static void close_rigged(void) {
    rp_replay_release(the.replay);
    rp_device_release(the.device);
}

TestSuite(audit_rigged, .fini = close_rigged, .timeout = 300);

/* The launch's argument whose first element is `first`, or NULL. */
static float *argument_holding(const uint64_t *words, float first) {
    for (uint32_t i = 0; i < the.launch->arguments.count; i++) {
        float *elements = NULL;
        memcpy(&elements, &words[i], sizeof elements);
        if (elements[0] == first) {
            return elements;
        }
    }
    return NULL;
}

/* The three products are full of 4, 32 and 512. They may share one kernel. */
static void store_wrongly(const uint64_t *words, int64_t first, int64_t end, void *scratch) {
    the.honest(words, first, end, scratch);
    if (argument_holding(words, 2)) {
        argument_holding(words, 32)[6] = 33;
    }
}

Test(audit_rigged, a_wrong_kernel_is_named_with_its_op_and_element) {
    open_chain();
    rp_audit audit = audit_with(1, store_wrongly);
    cr_assert_eq(audit.verdict, RP_VERDICT_WRONG_KERNEL, "%s", audit.message);
    cr_assert_eq(strtoul(audit.kernel + 1, NULL, 10), the.launch->kernel);
    cr_assert_str_eq(audit.op.name, "matmul");
    cr_assert_str_eq(audit.op.scope, "middle");
    cr_assert_eq(audit.op.line, the.product_line);
    cr_assert(strstr(audit.message, "(middle): element [1, 2] of f32[4, 4] is 33, not 32"), "%s",
              audit.message);
}

static void trample_operand(const uint64_t *words, int64_t first, int64_t end, void *scratch) {
    the.honest(words, first, end, scratch);
    if (argument_holding(words, 2)) {
        argument_holding(words, 4)[6] = 5;
    }
}

Test(audit_rigged, an_operand_that_was_overwritten_excuses_no_kernel) {
    open_chain();
    rp_audit audit = audit_with(1, trample_operand);
    cr_assert_eq(audit.verdict, RP_VERDICT_OVERWRITTEN, "%s", audit.message);
    cr_assert_eq(audit.launches, 2);
    cr_assert_eq(audit.op.line, the.product_line - 3);
}

static void err_once(const uint64_t *words, int64_t first, int64_t end, void *scratch) {
    the.honest(words, first, end, scratch);
    float *result = argument_holding(words, 512);
    if (result && the.calls++ == 0) {
        result[15] = 0;
    }
}

Test(audit_rigged, a_mistake_that_does_not_repeat_under_watch_is_caught) {
    open_chain();
    rp_audit audit = audit_with(2, err_once);
    cr_assert_eq(audit.verdict, RP_VERDICT_WRONG_RESULT, "%s", audit.message);
    cr_assert_str_eq(audit.slot, "y");
    cr_assert_str_empty(audit.kernel);
    cr_assert(strstr(audit.message, "[3, 3] of f32[4, 4] is 0, not 512"), "%s", audit.message);
}

Test(audit_rigged, a_plan_that_the_compiler_would_not_make_is_refused) {
    rp_capture *cap = rp_capture_begin();
    rp_tensor *x = rp_capture_input(cap, "x", RP_F32, RP_SHAPE(4));
    rp_capture_output(cap, "y", rp_gather(x, 0, rp_capture_input(cap, "i", RP_I64, RP_SHAPE(2))));
    open_rigged(cap);
    the.program->executable.plan.checks.items[0].limit = 3;
    WRITE(the.replay, "x", RP_F32, RP_SHAPE(4), 1);
    WRITE(the.replay, "i", RP_I64, RP_SHAPE(2), 0, 1);
    rp_audit audit;
    CHECK_FAILS(rp_replay_audit(the.replay, &audit), RP_CORRUPT, "plan");
}

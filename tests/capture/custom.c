/* Custom ops on every kind of device. The servers run in this process, and so share its handlers.
 */
#include "reprise/reprise.h"
#include "tests/support/devices.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char journal[256]; /* the first letter of the id of each op that ran */
static atomic_int batches;

static rp_status note(const rp_custom_call *call) {
    size_t length = strlen(journal);
    journal[length < sizeof journal - 1 ? length : 0] = call->id[0];
    return RP_OK;
}

/* Output k is input k, doubled. A negative element is an error. */
static rp_status twice(const rp_custom_call *call) {
    RP_TRY(note(call));
    for (size_t k = 0; k < call->output_count; k++) {
        rp_array output = call->outputs[k];
        for (int64_t i = 0; i < rp_array_count(&output); i++) {
            double x = rp_array_get(&call->inputs[k], i);
            if (x < 0) {
                return rp_fail(RP_CORRUPT, "%g is negative", x);
            }
            rp_array_set(&output, i, 2 * x);
        }
    }
    return RP_OK;
}

static void twice_backward(const rp_custom_backward *call, rp_tensor **out_gradients) {
    out_gradients[call->index] = rp_add(call->gradient, call->gradient);
}

/* Fills both outputs with the number of the batch. */
static rp_status load(const rp_custom_call *call) {
    int batch = ++*(atomic_int *)call->context;
    for (size_t k = 0; k < call->output_count; k++) {
        rp_array output = call->outputs[k];
        for (int64_t i = 0; i < rp_array_count(&output); i++) {
            rp_array_set(&output, i, batch);
        }
    }
    return RP_OK;
}

static void define(const char *id, rp_custom_handler handler, rp_custom_derivative gradient,
                   void *context) {
    const rp_custom_definition definition = {sizeof definition, handler, gradient, context, NULL};
    CHECK_OK(rp_custom_register(id, &definition));
}

static void define_ops(void) {
    define("a", note, NULL, NULL);
    define("b", note, NULL, NULL);
    define("twice", twice, twice_backward, NULL);
    define("load", load, NULL, &batches);
}

TestSuite(custom, .init = define_ops, .timeout = 300);

static rp_custom_result type_of(rp_tensor *x) {
    return (rp_custom_result){rp_tensor_dtype(x), rp_tensor_shape(x)};
}

/* The op on `x`, with one result like it. */
static rp_tensor *apply(rp_capture *capture, const char *id, rp_tensor *x) {
    rp_custom_result type = type_of(x);
    return rp_custom(capture, id, &x, 1, &type, 1, NULL);
}

static rp_replay *finish(rp_device *device, rp_capture *capture) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return replay_of(device, graph);
}

DEVICE_TEST(custom, a_loader_runs_at_every_replay_and_at_any_batch_size) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    const rp_custom_result types[] = {{RP_F32, RP_SHAPE(n, 2)}, {RP_I64, RP_SHAPE(n)}};
    rp_tensor *batch[2];
    rp_custom(capture, "load", NULL, 0, types, 2, batch);
    rp_tensor *total = rp_capture_state_filled(capture, "total", RP_F32, RP_SHAPE(), 0);
    rp_capture_update(capture, total, rp_add(total, rp_sum(batch[0], RP_ALL_AXES, false)));
    rp_capture_output(capture, "labels", batch[1]);
    rp_replay *replay = finish(device, capture);
    CHECK_OK(rp_replay_set(replay, "n", 2));
    CHECK_OK(rp_replay_repeat(replay, 3));
    CHECK_READS(replay, "labels", 3, 3);
    double expected = 4 * (1 + 2 + 3);
    for (int size = 0; size < 8; size++) {
        CHECK_OK(rp_replay_set(replay, "n", size));
        CHECK_OK(rp_replay_run(replay));
        expected += 2 * size * (4 + size);
        CHECK_READS(replay, "total", expected);
    }
    rp_replay_release(replay);
}

DEVICE_TEST(custom, equal_and_unused_ops_all_run_in_order) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2, 2));
    rp_tensor *late = rp_matmul(rp_matmul(x, x), x);
    rp_custom(capture, "b", &late, 1, NULL, 0, NULL);
    rp_custom(capture, "a", NULL, 0, NULL, 0, NULL);
    rp_custom(capture, "a", NULL, 0, NULL, 0, NULL);
    apply(capture, "twice", x);
    rp_tensor *shared = apply(capture, "twice", x);
    rp_capture_output(capture, "y", rp_add(shared, rp_mul(shared, x)));
    rp_replay *replay = finish(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), 1, 2, 3, 4);
    CHECK_OK(rp_replay_repeat(replay, 2));
    CHECK_READS(replay, "y", 4, 12, 24, 40);
    cr_assert_str_eq(journal, "baattbaatt");
    rp_replay_release(replay);
}

DEVICE_TEST(custom, views_scalars_and_constants_arrive_dense) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2, 3));
    rp_tensor *inputs[] = {rp_transpose(x, 0, 1), rp_capture_scalar(capture, "s", RP_I16),
                           rp_ones(capture, RP_F16, RP_SHAPE(2)),
                           rp_zeros(capture, RP_F32, RP_SHAPE(0)), rp_reshape(x, RP_SHAPE(6))};
    rp_custom_result types[5];
    rp_tensor *results[5];
    for (int k = 0; k < 5; k++) {
        types[k] = type_of(inputs[k]);
    }
    rp_custom(capture, "twice", inputs, 5, types, 5, results);
    for (int k = 0; k < 5; k++) {
        rp_capture_output(capture, (char[]){(char)('p' + k), 0}, results[k]);
    }
    rp_capture_output(capture, "again", results[0]);
    rp_replay *replay = finish(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
    CHECK_OK(rp_replay_set(replay, "s", 300));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "p", 2, 8, 4, 10, 6, 12);
    CHECK_READS(replay, "again", 2, 8, 4, 10, 6, 12);
    CHECK_READS(replay, "q", 600);
    CHECK_READS(replay, "r", 2, 2);
    CHECK_READS(replay, "t", 2, 4, 6, 8, 10, 12);
    rp_replay_release(replay);
}

DEVICE_TEST(custom, an_op_takes_and_gives_a_hundred_tensors) {
    enum {
        COUNT = 100
    };
    rp_capture *capture = rp_capture_begin();
    rp_tensor *tensors[COUNT];
    rp_custom_result types[COUNT];
    for (int k = 0; k < COUNT; k++) {
        tensors[k] = rp_constant(capture, RP_I32, k);
        types[k] = type_of(tensors[k]);
    }
    rp_custom(capture, "twice", tensors, COUNT, types, COUNT, tensors);
    rp_capture_output(capture, "y", rp_sub(tensors[99], tensors[7]));
    rp_replay *replay = finish(device, capture);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "y", 2 * (99 - 7));
    rp_replay_release(replay);
}

DEVICE_TEST(custom, an_output_that_is_not_written_is_zeros) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2));
    rp_tensor *used = apply(capture, "twice", apply(capture, "twice", x));
    rp_capture_output(capture, "y", rp_add(apply(capture, "a", apply(capture, "twice", used)), x));
    rp_replay *replay = finish(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 5, 7);
    CHECK_OK(rp_replay_repeat(replay, 2));
    CHECK_READS(replay, "y", 5, 7);
    rp_replay_release(replay);
}

DEVICE_TEST(custom, an_error_claims_what_depends_on_it_and_keeps_the_state) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_I32, RP_SHAPE(2));
    rp_tensor *direct = rp_capture_state_filled(capture, "direct", RP_I32, RP_SHAPE(2), 1);
    rp_tensor *count = rp_capture_state_filled(capture, "count", RP_I32, RP_SHAPE(2), 1);
    rp_capture_enter(capture, "inner");
    rp_tensor *doubled = apply(capture, "twice", x);
    rp_capture_leave(capture);
    rp_tensor *quotient = rp_floor_divide(x, doubled);
    rp_custom(capture, "a", &quotient, 1, NULL, 0, NULL);
    rp_tensor *next = rp_add(count, count);
    rp_custom(capture, "b", &next, 1, NULL, 0, NULL);
    rp_capture_update(capture, count, next);
    rp_capture_update(capture, direct, apply(capture, "twice", direct));
    rp_capture_output(capture, "spoiled", quotient);
    rp_capture_output(capture, "sound", rp_sub(next, x));
    rp_replay *replay = finish(device, capture);

    WRITE(replay, "x", RP_I32, RP_SHAPE(2), 1, -3);
    CHECK_OK(rp_replay_repeat(replay, 4));
    CHECK_FAILS(rp_replay_read(replay, "spoiled", &(rp_array){0}), RP_CORRUPT,
                "custom op \"twice\" at custom.c:", "(inner): -3 is negative");
    CHECK_READS(replay, "sound", 1, 5);
    CHECK_READS(replay, "count", 1, 1);
    CHECK_READS(replay, "direct", 1, 1);
    cr_assert_str_eq(journal, "tbt");

    WRITE(replay, "x", RP_I32, RP_SHAPE(2), 1, 3);
    CHECK_OK(rp_replay_repeat(replay, 2));
    CHECK_READS(replay, "spoiled", 0, 0);
    CHECK_READS(replay, "count", 4, 4);
    CHECK_READS(replay, "direct", 4, 4);
    rp_replay_release(replay);
}

DEVICE_TEST(custom, a_bad_index_skips_only_the_ops_that_depend_on_it) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2));
    rp_tensor *picked = rp_gather(x, 0, rp_capture_input(capture, "i", RP_I64, RP_SHAPE(2)));
    rp_capture_output(capture, "spoiled", apply(capture, "b", apply(capture, "a", rp_exp(picked))));
    rp_capture_output(capture, "sound", apply(capture, "twice", x));
    rp_replay *replay = finish(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
    WRITE(replay, "i", RP_I64, RP_SHAPE(2), 0, 2);
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_replay_read(replay, "spoiled", &(rp_array){0}), RP_OUT_OF_RANGE, "gather");
    CHECK_READS(replay, "sound", 2, 4);
    WRITE(replay, "i", RP_I64, RP_SHAPE(2), 0, 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "spoiled", 0, 0);
    cr_assert_str_eq(journal, "tabt");
    rp_replay_release(replay);
}

DEVICE_TEST(custom, an_op_never_sees_the_zeros_that_stand_in_for_a_claim) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2));
    rp_tensor *y = rp_capture_input(capture, "y", RP_F32, RP_SHAPE(2));
    rp_capture_output(capture, "doubled", apply(capture, "twice", rp_abs(x)));
    rp_capture_output(capture, "negated", rp_neg(y));
    rp_replay *replay = finish(device, capture);
    rp_buffer *buffer = NULL;
    rp_tensor *unwritten = NULL;
    CHECK_OK(rp_buffer_allocate(device, 8, &buffer));
    CHECK_OK(rp_tensor_from_buffer(buffer, RP_F32, RP_SHAPE(2), &unwritten));
    rp_tensor *good = TENSOR(device, RP_F32, RP_SHAPE(2), 1, 2);

    CHECK_OK(rp_replay_bind(replay, "x", unwritten));
    CHECK_OK(rp_replay_bind(replay, "y", good));
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_replay_read(replay, "negated", &(rp_array){0}), RP_INVALID_ARGUMENT,
                "never written", "input \"x\"");
    cr_assert_str_eq(journal, "");

    CHECK_OK(rp_replay_bind(replay, "x", good));
    CHECK_OK(rp_replay_bind(replay, "y", unwritten));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "doubled", 2, 4);
    CHECK_FAILS(rp_device_sync(device), RP_INVALID_ARGUMENT, "never written");
    rp_replay_release(replay);
    rp_tensor_release(good);
    rp_tensor_release(unwritten);
    rp_buffer_release(buffer);
}

DEVICE_TEST(custom, the_handler_is_looked_up_at_each_run) {
    rp_capture *capture = rp_capture_begin();
    rp_custom(capture, "not yet", NULL, 0, NULL, 0, NULL);
    rp_replay *replay = finish(device, capture);
    for (int round = 0; round < 2; round++) {
        CHECK_OK(rp_replay_run(replay));
        CHECK_FAILS(rp_device_sync(device), RP_NOT_FOUND, "\"not yet\"", "no handler");
        define("not yet", note, NULL, NULL);
        CHECK_OK(rp_replay_run(replay));
        CHECK_OK(rp_device_sync(device));
        CHECK_OK(rp_custom_unregister("not yet"));
    }
    cr_assert_str_eq(journal, "nn");
    rp_replay_release(replay);
}

static rp_status meddle(const rp_custom_call *call) {
    rp_device *device = call->context;
    rp_client *client = rp_device_client(device);
    rp_tensor *tensor = NULL;
    rp_status refusals[] = {
        client->api->sync(client),
        rp_seed_all(1),
        rp_tensor_upload(device, &(rp_array){RP_U8, RP_SHAPE(), (uint8_t[]){1}}, &tensor),
        rp_device_seed(device, 1),
        rp_scope_end(rp_scope_begin(device)),
        rp_custom_unregister(call->id)};
    bool refused = true;
    for (size_t i = 0; i < sizeof refusals / sizeof refusals[0]; i++) {
        refused &= refusals[i] != RP_OK;
        rp_status_free(refusals[i]);
    }
    return refused ? rp_device_sync(device) : RP_OK;
}

DEVICE_TEST(custom, a_handler_that_uses_its_device_gets_an_error) {
    define("meddle", meddle, NULL, device);
    rp_capture *capture = rp_capture_begin();
    rp_custom(capture, "meddle", NULL, 0, NULL, 0, NULL);
    rp_replay *replay = finish(device, capture);
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_device_sync(device), RP_INVALID_ARGUMENT, "\"meddle\"", "cannot use a device");
    rp_replay_release(replay);
}

DEVICE_TEST(custom, the_terms_of_each_result_add_up_to_the_gradient) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2));
    rp_tensor *inputs[] = {x, rp_square(x), x};
    const rp_custom_result types[] = {type_of(x), type_of(x), type_of(x)};
    rp_tensor *y[3];
    rp_custom(capture, "twice", inputs, 3, types, 3, y);
    /* 2x * 2x^2 */
    rp_capture_output(capture, "dx", rp_grad(rp_sum(rp_mul(y[0], y[1]), RP_ALL_AXES, false), x));
    rp_replay *replay = finish(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 3);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "dx", 12, 108);
    cr_assert_str_eq(journal, "t");
    rp_replay_release(replay);
}

DEVICE_TEST(custom, a_stream_calls_each_op_once_however_it_is_cut) {
    rp_tensor *w = TENSOR(device, RP_F32, RP_SHAPE(2), 1, 3);
    for (int step = 1; step <= 3; step++) {
        rp_capture *scope = rp_scope_begin(device);
        const rp_custom_result types[] = {type_of(w), type_of(w)};
        rp_tensor *batch[2];
        rp_custom(scope, "load", NULL, 0, types, 2, batch);
        rp_tensor *y = apply(scope, "twice", rp_mul(w, batch[0]));
        rp_custom(scope, "a", NULL, 0, NULL, 0, NULL);
        if (step == 2) {
            CHECK_HOLDS(y, 4, 12);
        }
        rp_tensor *dw = rp_keep(rp_grad(rp_sum(rp_mul(y, batch[1]), RP_ALL_AXES, false), w));
        CHECK_OK(rp_scope_end(scope));
        CHECK_HOLDS(dw, 2 * step * step, 2 * step * step);
        rp_tensor_release(dw);
    }
    cr_assert_str_eq(journal, "tatata");
    rp_tensor_release(w);
}

Test(custom, a_missing_gradient_is_an_error_only_where_it_is_needed) {
    rp_graph *graph = NULL;
    for (int through = 0; through < 2; through++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE());
        rp_tensor *w = rp_capture_input(capture, "w", RP_F32, RP_SHAPE());
        rp_capture_output(capture, "g",
                          rp_grad(rp_mul(apply(capture, "a", x), w), through ? x : w));
        if (through) {
            CHECK_FAILS(rp_capture_end(capture, &graph), RP_UNSUPPORTED, "no gradient", "\"a\"");
        } else {
            CHECK_OK(rp_capture_end(capture, &graph));
            rp_graph_release(graph);
        }
    }
}

static rp_status mistake_in(const char *id, rp_tensor *const *inputs, size_t input_count,
                            const rp_custom_result *types, size_t result_count) {
    rp_capture *capture = rp_capture_begin();
    rp_custom(capture, id, inputs, input_count, types, result_count, NULL);
    return rp_capture_end(capture, &(rp_graph *){NULL});
}

Test(custom, mistakes_in_recording_fail_the_capture) {
    char long_id[66] = "";
    memset(long_id, 'x', 65);
    CHECK_FAILS(mistake_in(NULL, NULL, 0, NULL, 0), RP_INVALID_ARGUMENT, "custom at", "1 to 64");
    CHECK_FAILS(mistake_in(long_id, NULL, 0, NULL, 0), RP_INVALID_ARGUMENT, "1 to 64");
    CHECK_FAILS(mistake_in("a", NULL, 1, NULL, 0), RP_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(mistake_in("a", (rp_tensor *[]){NULL}, 1, NULL, 0), RP_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(mistake_in("a", NULL, 0, NULL, 1), RP_INVALID_ARGUMENT, "types is NULL");
    CHECK_FAILS(mistake_in("a", NULL, SIZE_MAX, NULL, 0), RP_INVALID_ARGUMENT, "limit is 4096");
    CHECK_FAILS(mistake_in("a", NULL, 0, &(rp_custom_result){0}, 1), RP_INVALID_ARGUMENT, "dtype");
    CHECK_FAILS(mistake_in("a", NULL, 0, &(rp_custom_result){RP_F32, RP_SHAPE(-1)}, 1),
                RP_INVALID_ARGUMENT, "-1");
}

Test(custom, an_id_has_one_definition) {
    rp_custom_definition definition = {.size = sizeof definition, .handler = note};
    CHECK_FAILS(rp_custom_register("a", &definition), RP_INVALID_ARGUMENT, "\"a\"", "already");
    CHECK_FAILS(rp_custom_register("", &definition), RP_INVALID_ARGUMENT, "1 to 64");
    CHECK_FAILS(rp_custom_register("c", NULL), RP_INVALID_ARGUMENT, "NULL");
    definition.size = sizeof definition.size;
    CHECK_FAILS(rp_custom_register("c", &definition), RP_INVALID_ARGUMENT, "no handler");
    CHECK_FAILS(rp_custom_unregister("c"), RP_NOT_FOUND, "\"c\"");
}

static rp_status linger(const rp_custom_call *call) {
    atomic_int *phase = call->context;
    *phase = 1;
    usleep(100 * 1000);
    *phase = 2;
    return RP_OK;
}

static void *run(void *replay) {
    return rp_replay_run(replay);
}

DEVICE_TEST(custom, unregistering_waits_for_a_running_handler) {
    atomic_int phase = 0;
    define("linger", linger, NULL, &phase);
    rp_capture *capture = rp_capture_begin();
    rp_custom(capture, "linger", NULL, 0, NULL, 0, NULL);
    rp_replay *replay = finish(device, capture);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, run, replay), 0);
    while (phase == 0) {
        usleep(100);
    }
    CHECK_OK(rp_custom_unregister("linger"));
    cr_assert_eq(phase, 2);
    void *status = NULL;
    pthread_join(thread, &status);
    CHECK_OK(status);
    rp_replay_release(replay);
}

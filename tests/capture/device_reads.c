/* Reads that do not wait, reads of several tensors, moving tensors, and asking about dtypes. */
#include "tests/capture/buffer_support.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

TestSuite(device_reads, .timeout = 300);

#define CHECK_ARRAY(array, ...) check_numbers(array, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)

DEVICE_TEST(device_reads, several_tensors_take_one_message) {
    rp_tensor *tensors[] = {TENSOR(device, RP_U8, RP_SHAPE(3), 1, 2, 3),
                            TENSOR(device, RP_F32, RP_SHAPE(2, 0), 0),
                            TENSOR(device, RP_F64, RP_SHAPE(), 0.5)};
    uint64_t messages = counter_of(device, RP_COUNTER_MESSAGES_SENT);
    rp_array arrays[3];
    CHECK_OK(rp_tensor_read_many(tensors, 3, arrays));
    cr_assert_leq(counter_of(device, RP_COUNTER_MESSAGES_SENT), messages + 1);
    cr_assert(arrays[1].dtype == RP_F32 && arrays[1].shape.extents[0] == 2);
    CHECK_ARRAY(&arrays[0], 1, 2, 3);
    CHECK_ARRAY(&arrays[1], );
    CHECK_ARRAY(&arrays[2], 0.5);
    for (int index = 0; index < 3; index++) {
        rp_tensor_release(tensors[index]);
    }
}

DEVICE_TEST(device_reads, each_reading_gives_the_content_at_its_start_in_any_order) {
    rp_tensor *tensor = TENSOR(device, RP_F32, RP_SHAPE(), 0);
    rp_reading *readings[5];
    for (int index = 0; index < 5; index++) {
        CHECK_OK(rp_tensor_write(tensor, &(rp_array){RP_F32, RP_SHAPE(), &(float){(float)index}}));
        CHECK_OK(rp_reading_start(&tensor, 1, &readings[index]));
    }
    rp_tensor_release(tensor);
    while (!rp_reading_poll(readings[1])) {
        usleep(100);
    }
    cr_assert(rp_reading_poll(readings[0]));
    CHECK_OK(rp_reading_finish(readings[0], NULL));
    CHECK_OK(rp_device_sync(device));
    for (int index = 4; index > 0; index--) {
        rp_array array;
        CHECK_OK(rp_reading_finish(readings[index], &array));
        CHECK_ARRAY(&array, index);
    }
}

DEVICE_TEST(device_reads, a_submitted_step_binds_runs_and_reads_every_output) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(n));
    rp_capture_output(capture, "scaled", rp_mul(x, rp_capture_scalar(capture, "by", RP_F32)));
    rp_capture_output(capture, "count", rp_capture_scalar(capture, "count", RP_I64));
    rp_replay *replay = replay_captured(device, capture);
    const rp_array input = {RP_F32, RP_SHAPE(2), (float[]){1, 2}};
    rp_reading *readings[3];
    CHECK_FAILS(rp_replay_submit(replay, &input, (double[]){1, 0.5}, &readings[0]),
                RP_INVALID_ARGUMENT, "scalar \"count\"");
    CHECK_OK(rp_replay_submit(replay, &input, (double[]){10, 7}, &readings[1]));
    CHECK_OK(rp_replay_submit(replay, NULL, (double[]){100, 8}, &readings[2]));
    rp_replay_release(replay);
    cr_assert(!readings[0] && rp_reading_wait(readings[2], 200000));
    rp_array arrays[2];
    CHECK_OK(rp_reading_finish(readings[1], arrays));
    CHECK_ARRAY(&arrays[0], 10, 20);
    CHECK_ARRAY(&arrays[1], 7);
    CHECK_OK(rp_reading_finish(readings[2], arrays));
    CHECK_ARRAY(&arrays[0], 100, 200);
    CHECK_ARRAY(&arrays[1], 8);
}

DEVICE_TEST(device_reads, a_call_runs_only_if_it_has_room_for_the_outputs) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *total = rp_capture_state_filled(capture, "total", RP_F32, RP_SHAPE(), 1);
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(n));
    rp_capture_update(capture, total, rp_add(total, total));
    rp_capture_output(capture, "scaled", rp_mul(x, total));
    rp_replay *replay = replay_captured(device, capture);
    float results[2] = {0};
    const rp_array input = {RP_F32, RP_SHAPE(2), (float[]){3, 4}};
    const rp_array wrong[] = {{RP_F32, RP_SHAPE(1), results}, {RP_F32, RP_SHAPE(2), NULL}};
    for (int index = 0; index < 2; index++) {
        CHECK_FAILS(rp_replay_call(replay, &input, NULL, &wrong[index]), RP_INVALID_ARGUMENT,
                    "output \"scaled\"", "f32[2]");
    }
    for (int step = 1; step <= 2; step++) {
        CHECK_OK(rp_replay_call(replay, &input, NULL, &(rp_array){RP_F32, RP_SHAPE(2), results}));
        cr_assert(results[0] == 3 * (float)step && results[1] == 4 * (float)step);
    }
    rp_replay_release(replay);
}

DEVICE_TEST(device_reads, a_scopes_temporaries_can_be_read_together) {
    rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(2), 1, 2);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *tensors[] = {rp_neg(x), rp_mul(x, x), x};
    rp_assign(x, rp_add(x, x));
    rp_array arrays[3];
    CHECK_OK(rp_tensor_read_many(tensors, 3, arrays));
    CHECK_OK(rp_scope_end(scope));
    CHECK_ARRAY(&arrays[0], -1, -2);
    CHECK_ARRAY(&arrays[1], 1, 4);
    CHECK_ARRAY(&arrays[2], 2, 4);
    rp_tensor_release(x);
}

DEVICE_TEST(device_reads, a_failed_read_tells_of_each_root_once) {
    rp_tensor *tensors[] = {TENSOR(device, RP_F32, RP_SHAPE(), 1), failed_tensor(device, 2, 11),
                            failed_tensor(device, 2, 22), NULL};
    CHECK_OK(rp_tensor_alias(tensors[1], &tensors[3]));
    rp_array arrays[4];
    rp_status status = rp_tensor_read_many(tensors, 4, arrays);
    const char *first = strstr(rp_status_message(status), "index 11");
    cr_assert(first && !strstr(first + 1, "index 11"));
    CHECK_FAILS(status, RP_OUT_OF_RANGE, "index 22");
    CHECK_FAILS(rp_tensor_read_many(tensors, 0, arrays), RP_INVALID_ARGUMENT, "at least one");
    CHECK_FAILS(rp_tensor_read_many((rp_tensor *[]){NULL}, 1, arrays), RP_INVALID_ARGUMENT, "NULL");
    for (int index = 0; index < 4; index++) {
        rp_tensor_release(tensors[index]);
    }
}

typedef struct reader {
    rp_tensor *tensor;
    int right; /* how many reads gave the tensor's number */
    int number;
} reader;

static void *read_repeatedly(void *argument) {
    reader *self = argument;
    for (int round = 0; round < 100; round++) {
        rp_reading *reading = NULL;
        rp_array array = {0};
        rp_status status = rp_reading_start(&self->tensor, 1, &reading);
        while (round % 2 && !rp_reading_poll(reading)) {
            usleep(10);
        }
        status = status ? status : rp_reading_finish(reading, &array);
        self->right += !status && rp_array_get(&array, 0) == self->number;
        rp_array_release(&array);
        rp_status_free(status);
    }
    return NULL;
}

DEVICE_TEST(device_reads, threads_get_their_own_replies) {
    reader readers[3];
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) {
        readers[index] = (reader){TENSOR(device, RP_I32, RP_SHAPE(), index), 0, index};
        cr_assert_eq(pthread_create(&threads[index], NULL, read_repeatedly, &readers[index]), 0);
    }
    for (int index = 0; index < 3; index++) {
        pthread_join(threads[index], NULL);
        cr_assert_eq(readers[index].right, 100);
        rp_tensor_release(readers[index].tensor);
    }
}

DEVICE_TEST(device_reads, tensors_move_between_devices) {
    hosted_device *hosted = host_device("reference", NULL);
    rp_device *other = NULL;
    CHECK_OK(rp_device_open(hosted_url(hosted), NULL, &other));
    rp_tensor *tensors[4] = {TENSOR(device, RP_I16, RP_SHAPE(2), 3, -4)};
    CHECK_OK(rp_tensor_to(tensors[0], other, &tensors[1]));
    CHECK_OK(rp_tensor_to(tensors[1], device, &tensors[2]));
    CHECK_OK(rp_tensor_to(tensors[2], device, &tensors[3]));
    cr_assert_eq(counter_of(other, RP_COUNTER_LIVE_BYTES), 4);
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 8);
    rp_array arrays[2];
    CHECK_FAILS(rp_tensor_read_many(tensors, 2, arrays), RP_INVALID_ARGUMENT, "one device");
    for (int index = 0; index < 4; index++) {
        CHECK_HOLDS(tensors[index], 3, -4);
        rp_tensor_release(tensors[index]);
    }
    rp_tensor *failed = failed_tensor(device, 1, 11);
    CHECK_FAILS(rp_tensor_to(failed, other, &tensors[0]), RP_OUT_OF_RANGE, "index 11");
    rp_tensor_release(failed);
    rp_device_release(other);
    stop_hosting(hosted);
}

static unsigned support_of(rp_device *device, rp_dtype dtype) {
    unsigned support = 0;
    CHECK_OK(rp_device_dtype_support(device, dtype, &support));
    return support;
}

DEVICE_TEST(device_reads, every_dtype_is_stored_and_computed_and_only_a_gpu_accelerates_halves) {
    const unsigned plain = RP_SUPPORTS_STORAGE | RP_SUPPORTS_ARITHMETIC;
    for (rp_dtype dtype = RP_BOOL; dtype <= RP_F64; dtype++) {
        cr_assert_eq(support_of(device, dtype) & plain, plain);
    }
    unsigned for_halves = plain | (is_gpu(device) ? RP_SUPPORTS_ACCELERATED : 0);
    cr_assert_eq(support_of(device, RP_F16), for_halves);
    cr_assert_eq(support_of(device, RP_BF16), for_halves);
    CHECK_FAILS(rp_device_dtype_support(device, 0, &(unsigned){0}), RP_INVALID_ARGUMENT,
                "0 is not a dtype");
}

static bool accelerates_f32(const char *name, const char *target) {
    const rp_device_options options = {.size = sizeof options, .target = target};
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(name, &options, &device));
    bool accelerated = support_of(device, RP_F32) & RP_SUPPORTS_ACCELERATED;
    rp_device_release(device);
    return accelerated;
}

Test(device_reads, f32_is_accelerated_only_by_a_target_with_multiply_add) {
    cr_assert_not(accelerates_f32("reference", NULL));
    for (size_t index = 0; rp_target_name(index); index++) {
        const char *target = rp_target_name(index);
        if (rp_target_runs_here(target)) {
            cr_assert_eq(accelerates_f32("cpu", target), strcmp(target, "x86-64-v2") != 0);
        }
    }
}

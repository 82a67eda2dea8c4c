/* Opening, listing, sharing and losing devices. */
#include "tests/capture/device_support.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(device_open, .timeout = 300);

Test(device_open, a_wrong_device_is_an_error_and_not_another_device) {
    rp_device *device = NULL;
    CHECK_FAILS(rp_device_open("tpu", NULL, &device), RP_NOT_FOUND, "\"tpu\"", "cpu, reference");
    CHECK_FAILS(rp_device_open("", NULL, &device), RP_NOT_FOUND, "\"\"");
    hosted_device *hosted = host_device("reference", NULL);
    char url[64];
    snprintf(url, sizeof url, "%s/1", hosted_url(hosted));
    CHECK_FAILS(rp_device_open(url, NULL, &device), RP_NOT_FOUND, "device 1");
    cr_assert_null(device);
    stop_hosting(hosted);
}

Test(device_open, options_of_older_and_newer_callers_are_understood_or_refused) {
    struct {
        rp_device_options known;
        int64_t future;
    } options = {.known = {.size = sizeof(size_t), .threads = -1}};
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", &options.known, &device));
    cr_assert_str_eq(rp_device_name(device), "reference");
    rp_device_release(device);

    options.known.size = sizeof options;
    CHECK_FAILS(rp_device_open("reference", &options.known, &device), RP_INVALID_ARGUMENT,
                "threads");
    options.known.threads = 0;
    CHECK_OK(rp_device_open("reference", &options.known, &device));
    rp_device_release(device);
    options.future = 1;
    CHECK_FAILS(rp_device_open("reference", &options.known, &device), RP_UNSUPPORTED, "field");
    options.known.size = 0;
    CHECK_FAILS(rp_device_open("reference", &options.known, &device), RP_INVALID_ARGUMENT, "size");
}

Test(device_open, a_list_gives_each_devices_live_bytes) {
    hosted_device *hosted = host_device("reference", NULL);
    const char *const names[] = {"reference", hosted_url(hosted)};
    rp_tensor *tensors[2];
    for (int index = 0; index < 2; index++) {
        rp_device *device = NULL;
        CHECK_OK(rp_device_open(names[index], NULL, &device));
        tensors[index] = TENSOR(device, RP_U8, RP_SHAPE(index ? 100 : 5), 0);
        CHECK_OK(rp_device_sync(device));
        rp_device_release(device);
    }
    rp_device_info *devices = NULL;
    size_t count = 0;
    CHECK_OK(rp_device_list(hosted_url(hosted), NULL, &devices, &count));
    cr_assert(count == 1 && devices[0].live_bytes == 100);
    rp_free(devices);
    CHECK_OK(rp_device_list(NULL, NULL, &devices, &count));
    cr_assert_eq(count, 2);
    cr_assert(strcmp(devices[0].name, "cpu") == 0 && devices[0].live_bytes == 0);
    cr_assert(strcmp(devices[1].name, "reference") == 0 && devices[1].live_bytes == 105);
    rp_free(devices);
    rp_tensor_release(tensors[0]);
    rp_tensor_release(tensors[1]);
    stop_hosting(hosted);
}

Test(device_open, an_unreachable_server_is_one_error) {
    /* A port of our own on which nobody listens. */
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int port = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(bind(port, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(getsockname(port, (struct sockaddr *)&address, &size), 0);
    char url[64];
    snprintf(url, sizeof url, "ws://127.0.0.1:%d", ntohs(address.sin_port));
    rp_device *device = NULL;
    CHECK_FAILS(rp_device_open(url, NULL, &device), RP_UNAVAILABLE, url);
    close(port);
}

static void check_losing_a_server_of(const char *name) {
    hosted_device *hosted = host_device(name, NULL);
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(hosted_url(hosted), NULL, &device));
    rp_replay *replay = summing_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1);
    CHECK_OK(rp_replay_repeat(replay, UINT64_MAX));
    CHECK_OK(rp_device_flush(device));
    stop_hosting(hosted);
    double sum = 0;
    CHECK_FAILS(rp_replay_item(replay, "sum", &sum), RP_UNAVAILABLE, rp_device_name(device));
    CHECK_FAILS(rp_replay_run(replay), RP_UNAVAILABLE, rp_device_name(device));
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(device_open,
     a_server_that_goes_in_mid_step_is_one_error_and_all_can_be_released_on_reference) {
    check_losing_a_server_of("reference");
}

Test(device_open, a_server_that_goes_in_mid_step_is_one_error_and_all_can_be_released_on_cpu) {
    check_losing_a_server_of("cpu");
}

typedef struct summing_job {
    rp_replay *replay;
    int size;
    double total;
} summing_job;

static rp_status sum_in_turns(summing_job *job) {
    float ones[] = {1, 1, 1, 1, 1};
    for (int step = 0; step < 200; step++) {
        const rp_array x = {RP_F32, RP_SHAPE(job->size + step % 2), ones};
        double sum = 0;
        RP_TRY(rp_replay_write(job->replay, "x", &x));
        RP_TRY(rp_replay_run(job->replay));
        RP_TRY(rp_replay_item(job->replay, "sum", &sum));
        job->total += sum;
    }
    return RP_OK;
}

static void *run_job(void *job) {
    return sum_in_turns(job);
}

DEVICE_TEST(device_open, threads_share_a_device) {
    summing_job jobs[4];
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) {
        jobs[index] = (summing_job){summing_replay(device), index + 1, 0};
        cr_assert_eq(pthread_create(&threads[index], NULL, run_job, &jobs[index]), 0);
    }
    for (int index = 0; index < 4; index++) {
        void *status = NULL;
        pthread_join(threads[index], &status);
        CHECK_OK(status);
        cr_assert_eq(jobs[index].total, 200 * jobs[index].size + 100);
        rp_replay_release(jobs[index].replay);
    }
}

Test(device_open, null_arguments_are_errors_and_null_handles_harmless) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_replay *replay = summing_replay(device);
    rp_tensor *tensor = TENSOR(device, RP_F32, RP_SHAPE(1), 1);
    const rp_status statuses[] = {
        rp_device_open(NULL, NULL, &device),
        rp_device_open("reference", NULL, NULL),
        rp_device_flush(NULL),
        rp_device_sync(NULL),
        rp_device_seed(NULL, 0),
        rp_device_counter(device, RP_COUNTER_RUNS, NULL),
        rp_device_list(NULL, NULL, NULL, NULL),
        rp_tensor_upload(device, NULL, &tensor),
        rp_tensor_write(tensor, NULL),
        rp_tensor_read(NULL, NULL),
        rp_tensor_item(tensor, NULL),
        rp_replay_create(device, NULL, &replay),
        rp_replay_bind(replay, NULL, tensor),
        rp_replay_bind(replay, "x", NULL),
        rp_replay_write(replay, "x", NULL),
        rp_replay_share_state(replay, NULL),
        rp_replay_set(replay, NULL, 0),
        rp_replay_set_integer(NULL, "n", 0),
        rp_replay_run(NULL),
        rp_replay_repeat(NULL, 1),
        rp_replay_get(replay, "x", NULL),
        rp_replay_read(replay, NULL, NULL),
        rp_replay_item(replay, "x", NULL),
        rp_replay_save_state(replay, NULL),
        rp_replay_load_state(replay, NULL),
        rp_replay_save_inputs(replay, NULL),
        rp_replay_load_inputs(NULL, "inputs"),
        rp_replay_save_outputs(replay, NULL),
        rp_replay_save(replay, NULL),
        rp_companion_path("step.rpg", NULL, NULL),
    };
    for (size_t index = 0; index < sizeof statuses / sizeof(rp_status); index++) {
        CHECK_FAILS(statuses[index], RP_INVALID_ARGUMENT, "is NULL");
    }
    cr_assert(rp_tensor_dtype(NULL) == 0 && rp_tensor_shape(NULL).rank == 0);
    cr_assert_null(rp_device_client(NULL));
    rp_tensor_release(NULL);
    rp_replay_release(NULL);
    rp_device_release(NULL);
    rp_tensor_release(tensor);
    rp_replay_release(replay);
    rp_device_release(device);
}

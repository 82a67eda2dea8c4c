/* Well-behaved clients, and clients that leave. */
#include "tests/server/peers.h"
#include "tests/server/training.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(sessions, .timeout = 120);

static uint64_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

Test(sessions, a_steady_step_costs_few_bytes_beyond_its_batch) {
    test_server server = start_server();
    rp_client *client = connect_client(server.url, PATIENT_MS);
    start_step(client, 0);
    static float ones[20000];
    for (size_t i = 0; i < RP_COUNT_OF(ones); i++) {
        ones[i] = 1;
    }
    uint64_t bytes = counter_of(client, RP_COUNTER_BYTES_SENT);
    uint64_t messages = counter_of(client, RP_COUNTER_MESSAGES_SENT);
    upload_floats(client, X, ones, 20000);
    upload_floats(client, Y, ones, 20000);
    rp_binding changes[] = {{RP_SLOT_SCALAR, 0, bits_of(0.5f)}, {RP_SLOT_DIM, 0, 20000}};
    rp_execution execution = {.replay = STEP, .bindings = changes, .binding_count = 2, .repeat = 1};
    CHECK_OK(CALL(client, execute, &execution));
    cr_assert_eq(read_float(client, W), 10000);

    /* Frame header and message, for each of two uploads, the execute and the read. */
    uint64_t overhead = 2 * (14 + 7) + (6 + 18) + (6 + 2);
    cr_assert_eq(counter_of(client, RP_COUNTER_BYTES_SENT) - bytes, 2 * sizeof ones + overhead);
    cr_assert_eq(counter_of(client, RP_COUNTER_MESSAGES_SENT) - messages, 4);
    client->api->close(client);
    stop_server(&server);
}

Test(sessions, small_requests_are_held_back_until_a_flush) {
    test_server server = start_server();
    rp_client *observer = connect_client(server.url, PATIENT_MS);
    rp_client *client = connect_client(server.url, PATIENT_MS);
    upload_floats(client, X, (const float[]){1}, 1);
    usleep(50000);
    cr_assert_eq(counter_of(observer, RP_COUNTER_LIVE_BYTES), 0);
    CHECK_OK(client->api->flush(client));
    WAIT_UNTIL(counter_of(observer, RP_COUNTER_LIVE_BYTES) > 0);
    client->api->close(client);
    cr_assert_eq(counter_of(observer, RP_COUNTER_LIVE_BYTES), 0);
    observer->api->close(observer);
    stop_server(&server);
}

Test(sessions, the_index_selects_the_device_and_a_missing_one_is_an_error) {
    test_server server = start_server();
    char url[64];
    snprintf(url, sizeof url, "%s/2", server.url);
    rp_client *client = NULL;
    CHECK_FAILS(rp_remote_connect(url, WITHIN(PATIENT_MS), &client), RP_NOT_FOUND, url,
                "no device 2");

    snprintf(url, sizeof url, "%s/1", server.url);
    client = connect_client(url, PATIENT_MS);
    upload_floats(client, X, (const float[]){1, 2, 3}, 3);
    CHECK_OK(client->api->sync(client));
    rp_device_info *devices = NULL;
    size_t count = 0;
    CHECK_OK(rp_remote_list_devices(server.url, WITHIN(PATIENT_MS), &devices, &count));
    cr_assert_eq(count, 2);
    cr_assert_str_eq(devices[1].name, "reference");
    cr_assert(devices[0].live_bytes == 0 && devices[1].live_bytes >= 12);
    rp_free(devices);
    client->api->close(client);
    stop_server(&server);
}

static void check_round_trip(rp_client *client, const uint8_t *bytes, int64_t size) {
    rp_array sent = {RP_U8, RP_SHAPE(size), (void *)bytes};
    CHECK_OK(CALL(client, upload, X, &sent));
    rp_array received;
    CHECK_OK(CALL(client, read, X, &received));
    cr_assert_eq(rp_array_count(&received), size);
    cr_assert_eq(memcmp(received.data, bytes, (size_t)size), 0, "size %ld", (long)size);
    rp_array_release(&received);
}

Test(sessions, tensors_of_every_size_come_back_unchanged) {
    enum {
        LARGEST = (48 << 20) + 3
    };
    uint8_t *bytes = patterned_bytes(LARGEST, 0);
    test_server server = start_server();
    rp_client *client = connect_client(server.url, PATIENT_MS);
    /* Where the form of a frame's header, or the number of fragments, changes. */
    static const int64_t edges[] = {12, 126, 1 << 16, 128 << 10, 256 << 10, 512 << 10};
    for (size_t i = 0; i < RP_COUNT_OF(edges); i++) {
        for (int64_t size = edges[i] - 12; size <= edges[i] + 1; size++) {
            check_round_trip(client, bytes, size);
        }
    }
    check_round_trip(client, bytes, LARGEST);
    client->api->close(client);
    stop_server(&server);
    free(bytes);
}

Test(sessions, a_tensor_beyond_the_message_limit_is_an_error_that_costs_nothing) {
    rp_server_limits limits = test_limits();
    limits.message_bytes = 4096;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    rp_client *client = connect_client(server.url, PATIENT_MS);
    static uint8_t bytes[4096];
    check_round_trip(client, bytes, 4090);

    uint64_t sent = counter_of(client, RP_COUNTER_BYTES_SENT);
    rp_array array = {RP_U8, RP_SHAPE(4091), bytes};
    CHECK_FAILS(CALL(client, upload, X, &array), RP_LIMIT_EXCEEDED, "4097 bytes", "4096");
    cr_assert_eq(counter_of(client, RP_COUNTER_BYTES_SENT), sent);
    CHECK_OK(CALL(client, fill, Y, RP_F32, &array.shape, 0));
    CHECK_FAILS(CALL(client, read, Y, &array), RP_LIMIT_EXCEEDED, "read", "4096");
    CHECK_OK(client->api->sync(client));
    client->api->close(client);
    stop_server(&server);
}

typedef struct job {
    rp_client *client;
    pthread_t thread;
    int number;
    int wrong;
} job;

static void *use_own_tensor(void *argument) {
    job *work = argument;
    for (int step = 0; step < 100; step++) {
        float value = (float)(1000 * work->number + step);
        upload_floats(work->client, (rp_tensor_id)work->number, &value, 1);
        work->wrong += read_float(work->client, (rp_tensor_id)work->number) != value;
    }
    return NULL;
}

static void run_jobs(job *jobs, int count, void *(*function)(void *)) {
    for (int i = 0; i < count; i++) {
        jobs[i].number = i + 1;
        cr_assert_eq(pthread_create(&jobs[i].thread, NULL, function, &jobs[i]), 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(jobs[i].thread, NULL);
        cr_assert_eq(jobs[i].wrong, 0);
    }
}

Test(sessions, threads_that_share_a_client_each_get_their_own_replies) {
    test_server server = start_server();
    rp_client *client = connect_client(server.url, PATIENT_MS);
    job jobs[4] = {{.client = client}, {.client = client}, {.client = client}, {.client = client}};
    run_jobs(jobs, RP_COUNT_OF(jobs), use_own_tensor);
    client->api->close(client);
    stop_server(&server);
}

static test_server start_server_with_short_queues(const char *device, int unread_ms) {
    rp_server_limits limits = test_limits();
    limits.queue_bytes = 16 << 10;
    limits.unread_ms = unread_ms;
    return start_server_of(device, limits);
}

static void check_back_pressure(bool tls) {
    rp_fingerprint pin = {""};
    rp_server_options options = test_options("127.0.0.1:0");
    options.key = tls ? make_key("key", &pin) : NULL;
    rp_server_limits limits = test_limits();
    limits.queue_bytes = 16 << 10;
    test_server server = start_server_with(options, limits);
    rp_client *client = NULL;
    CHECK_OK(
        rp_remote_connect(server.url, WITHIN(PATIENT_MS, .server_fingerprint = pin.text), &client));
    start_step(client, 0);
    rp_execution execution = {.replay = STEP, .repeat = 1};
    rp_status status = RP_OK;
    for (int step = 0; step < 50000 && !status; step++) {
        status = CALL(client, execute, &execution);
    }
    CHECK_OK(status);
    cr_assert_eq(read_float(client, W), 11 * 50000);
    client->api->close(client);
    cr_assert_eq(EVENTS(&server, "session_resumed") + EVENTS(&server, "refused"), 0);
    stop_server(&server);
}

Test(sessions, back_pressure_loses_and_repeats_no_request) {
    check_back_pressure(false);
    check_back_pressure(true);
}

Test(sessions, a_client_may_pipeline_much_and_read_late) {
    enum {
        ROUNDS = 100,
        SIZE = 300000
    };
    static uint8_t bytes[SIZE];
    test_server server = start_server_with_short_queues("reference", PATIENT_MS);
    raw_client *client = raw_greet(server.url);
    for (int round = 0; round < ROUNDS; round++) {
        memset(bytes, round, SIZE);
        raw_send(client, (rp_message){RP_REQUEST_UPLOAD, .id = X, .dtype = RP_U8,
                                      .shape = RP_SHAPE(SIZE), .payload = {bytes, SIZE}});
        raw_send(client, (rp_message){RP_REQUEST_READ, .id = X});
    }
    raw_send(client, (rp_message){.type = RP_REQUEST_CLOSE});
    for (int round = 0; round < ROUNDS; round++) {
        memset(bytes, round, SIZE);
        rp_bytes payload = raw_next_reply(client, RP_REPLY_ARRAY).payload;
        cr_assert(payload.size == SIZE && memcmp(payload.data, bytes, SIZE) == 0);
    }
    raw_next_reply(client, RP_REPLY_DONE);
    raw_vanish(client);
    stop_server(&server);
}

Test(sessions, a_client_that_asks_on_and_never_reads_loses_its_session) {
    test_server server = start_server_with_short_queues("reference", 300);
    rp_client *observer = connect_client(server.url, PATIENT_MS);
    raw_client *client = raw_greet(server.url);
    raw_send(client,
             (rp_message){RP_REQUEST_FILL, .id = X, .dtype = RP_U8, .shape = RP_SHAPE(1 << 20)});
    WAIT_UNTIL(counter_of(observer, RP_COUNTER_LIVE_BYTES) > 0);
    for (int i = 0; i < 200; i++) {
        raw_send(client, (rp_message){RP_REQUEST_READ, .id = X});
    }
    WAIT_UNTIL(counter_of(observer, RP_COUNTER_LIVE_BYTES) == 0);
    CHECK_OK(observer->api->sync(observer));
    raw_vanish(client);
    observer->api->close(observer);
    stop_server(&server);
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder)) {
        count++;
    }
    cr_assert(folder && closedir(folder) == 0);
    return count;
}

/* Sends requests until the server's queue and the kernel's buffers take no more. */
static void fill_every_buffer(raw_client *client) {
    static const uint8_t flush[] = {0x82, 0x81, 0, 0, 0, 0, RP_REQUEST_FLUSH};
    static uint8_t frames[sizeof flush * 8192];
    for (size_t i = 0; i < sizeof frames; i++) {
        frames[i] = flush[i % sizeof flush];
    }
    while (raw_send_frames(client, (rp_bytes){frames, sizeof frames}) == sizeof frames) {
    }
}

static void vanish_in_some_way(const char *url, int way, bool resumable) {
    raw_client *client =
        resumable ? raw_greet_resumably(url, (rp_message){0}, &(rp_secret){0}) : raw_greet(url);
    raw_start_step(client, 1);
    cr_assert_eq(raw_read_float(client, W), 11);
    if (way == 1 || way == 2) {
        raw_send(client, (rp_message){RP_REQUEST_EXECUTE, .id = STEP, .repeat = FOREVER});
        cr_assert_eq(raw_next_bytes(client).data[0], RP_REPLY_HEARTBEAT);
    }
    if (way == 2) {
        fill_every_buffer(client);
    } else if (way == 3) {
        raw_send_frames(client, BYTES("\x82\xff\0\0\0\0\0\x10\0\x07\0\0\0\0"
                                      "\x04\x09\x02\x01\x80\x80\x40 half an upload"));
    } else if (way == 4) {
        raw_send(client, (rp_message){RP_REQUEST_FILL, .id = X, .dtype = RP_U8,
                                      .shape = RP_SHAPE(8 << 20)});
        raw_send(client, (rp_message){RP_REQUEST_READ, .id = X});
        CHECK_OK(rp_websocket_receive(client->websocket));
    }
    raw_vanish(client);
}

static void check_vanishing_clients_leave_nothing(const char *device, int count) {
    signal(SIGPIPE, SIG_DFL);
    rp_server_limits limits = test_limits();
    limits.queue_bytes = 16 << 10;
    limits.resume_ms = 10;
    test_server server = start_server_of(device, limits);
    rp_client *observer = connect_client(server.url, PATIENT_MS);
    start_step(observer, 1);
    uint64_t live_bytes = counter_of(observer, RP_COUNTER_LIVE_BYTES);
    int threads = count_entries("/proc/self/task");
    int descriptors = count_entries("/proc/self/fd");
    /* Most leave in a way that costs the test little. */
    for (int i = 0; i < count; i++) {
        vanish_in_some_way(server.url, i < 50 ? i % 5 : 3 * (i % 2), i % 3);
    }
    WAIT_UNTIL(count_entries("/proc/self/task") == threads);
    WAIT_UNTIL(count_entries("/proc/self/fd") == descriptors);
    cr_assert_eq(counter_of(observer, RP_COUNTER_LIVE_BYTES), live_bytes);
    cr_assert_eq(read_float(observer, W), 11);
    observer->api->close(observer);
    stop_server(&server);
}

Test(sessions, clients_that_vanish_leave_no_memory_thread_or_descriptor_on_reference) {
    check_vanishing_clients_leave_nothing("reference", 50);
}

Test(sessions, a_thousand_clients_that_vanish_leave_no_memory_thread_or_descriptor_on_cpu) {
    check_vanishing_clients_leave_nothing("cpu", 1000);
}

static void *train_alongside(void *argument) {
    training *run = argument;
    train_until(run, 20);
    return NULL;
}

Test(sessions, sixty_four_clients_train_at_once_and_each_gets_its_own_result) {
    test_server server = start_server_of("cpu", test_limits());
    training runs[64];
    pthread_t threads[RP_COUNT_OF(runs)];
    for (size_t i = 0; i < RP_COUNT_OF(runs); i++) {
        runs[i] = start_training(server.url, WITHIN(PATIENT_MS, .separate = true), i);
    }
    for (size_t i = 0; i < RP_COUNT_OF(runs); i++) {
        cr_assert_eq(pthread_create(&threads[i], NULL, train_alongside, &runs[i]), 0);
    }
    for (size_t i = 0; i < RP_COUNT_OF(runs); i++) {
        pthread_join(threads[i], NULL);
        cr_assert(i == 0 || runs[i].losses != runs[i - 1].losses);
    }
    training keeps_code = start_training("cpu", NULL, 0);
    for (size_t i = 0; i < RP_COUNT_OF(runs); i++) {
        check_as_if_undisturbed(&runs[i]);
        end_training(&runs[i]);
    }
    end_training(&keeps_code);
    stop_server(&server);
}

Test(sessions, a_large_reply_has_the_content_of_its_moment) {
    enum {
        SIZE = 16 << 20
    };
    test_server server = start_server();
    raw_client *client = raw_greet(server.url);
    for (uint64_t value = 1; value <= 2; value++) {
        raw_send(client, (rp_message){RP_REQUEST_FILL, .id = X, .dtype = RP_U8,
                                      .shape = RP_SHAPE(SIZE), .value = value});
        raw_send(client, (rp_message){RP_REQUEST_READ, .id = X});
    }
    raw_send(client, (rp_message){.type = RP_REQUEST_CLOSE});
    for (int value = 1; value <= 2; value++) {
        rp_bytes came = raw_next_reply(client, RP_REPLY_ARRAY).payload;
        cr_assert(came.size == SIZE && came.data[0] == value &&
                  !memcmp(came.data, came.data + 1, SIZE - 1));
    }
    raw_next_reply(client, RP_REPLY_DONE);
    raw_vanish(client);
    stop_server(&server);
}

Test(sessions, a_large_upload_of_the_wrong_size_is_a_failure) {
    enum {
        SIZE = 1 << 20
    };
    uint8_t *bytes = patterned_bytes(SIZE + 1, 0);
    test_server server = start_server();
    raw_client *client = raw_greet(server.url);
    for (size_t size = SIZE - 1; size <= SIZE + 1; size += 2) {
        raw_send(client, (rp_message){RP_REQUEST_UPLOAD, .id = X, .dtype = RP_U8,
                                      .shape = RP_SHAPE(SIZE), .payload = {bytes, size}});
        raw_send(client, (rp_message){RP_REQUEST_READ, .id = X});
        CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_INVALID_ARGUMENT,
                    "takes 1048576 bytes");
    }
    raw_vanish(client);
    stop_server(&server);
    free(bytes);
}

Test(sessions, closing_gives_up_on_endless_work) {
    test_server server = start_server();
    rp_client *observer = connect_client(server.url, PATIENT_MS);
    rp_client *client = connect_client(server.url, 1000);
    start_step(client, FOREVER);
    WAIT_UNTIL(counter_of(observer, RP_COUNTER_LIVE_BYTES) > 0);
    client->api->close(client);
    WAIT_UNTIL(counter_of(observer, RP_COUNTER_LIVE_BYTES) == 0);
    observer->api->close(observer);
    stop_server(&server);
}

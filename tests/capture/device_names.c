/* What a name opens: shared devices, registered clients, and the seed that reaches them all. */
#include "reprise/reprise.h"
#include "tests/support/devices.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

TestSuite(device_names, .timeout = 300);

#define OPTIONS(...) (&(rp_device_options){.size = sizeof(rp_device_options), __VA_ARGS__})

static rp_device *open_with(const char *name, const rp_device_options *options) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(name, options, &device));
    return device;
}

static uint64_t seed_of(rp_device *device) {
    rp_client *client = rp_device_client(device);
    rp_random_state state;
    CHECK_OK(client->api->random_state(client, &state));
    return state.seed;
}

DEVICE_TEST(device_names, a_name_gives_one_device_unless_a_separate_one_is_asked_for) {
    CHECK_OK(rp_device_seed(device, 5));
    rp_device *own = open_with(rp_device_name(device), OPTIONS(.separate = true, .threads = 1));
    rp_device *same = open_with(rp_device_name(device), OPTIONS(.target = "native"));
    cr_assert_eq(same, device);
    cr_assert_neq(own, device);
    cr_assert_eq(seed_of(own), 0);
    rp_device_release(same);
    rp_device_release(own);
    cr_assert_eq(seed_of(device), 5);
}

Test(device_names, a_name_is_open_while_anything_holds_its_device) {
    rp_device *device = open_with("reference", NULL);
    CHECK_OK(rp_device_seed(device, 5));
    rp_tensor *tensor = TENSOR(device, RP_U8, RP_SHAPE(), 1);
    rp_device_release(device);
    device = open_with("reference", NULL);
    cr_assert_eq(seed_of(device), 5);
    rp_device_release(device);
    rp_tensor_release(tensor);
    device = open_with("reference", NULL);
    cr_assert_eq(seed_of(device), 0);
    rp_device_release(device);
}

Test(device_names, options_that_contradict_the_first_are_an_error) {
    char cache[] = "off";
    rp_device *device = open_with("cpu", OPTIONS(.threads = 1, .cache = cache));
    cache[0] = 0;
    rp_device_release(open_with("cpu", OPTIONS(.threads = 1, .cache = "off")));
    const struct {
        const rp_device_options *options;
        const char *cause;
    } clashes[] = {
        {OPTIONS(.threads = 2), "threads is 1, not 2"},
        {OPTIONS(.timeout_ms = 5), "timeout_ms is the default, not 5"},
        {OPTIONS(.cache = "other.db"), "cache is off, not other.db"},
        {OPTIONS(.target = "aarch64"), "target is native, not aarch64"},
        {OPTIONS(.queue_length = 64), "queue_length"},
        {OPTIONS(.memory_limit = 64), "memory_limit"},
    };
    for (size_t i = 0; i < sizeof clashes / sizeof clashes[0]; i++) {
        rp_device *other = NULL;
        CHECK_FAILS(rp_device_open("cpu", clashes[i].options, &other), RP_INVALID_ARGUMENT,
                    "\"cpu\" is open already", clashes[i].cause);
        cr_assert_null(other);
    }
    rp_device_release(device);
}

Test(device_names, a_lost_connection_is_not_handed_out_again) {
    hosted_device *hosted = host_device("reference", NULL);
    rp_device *device = open_with(hosted_url(hosted), NULL);
    stop_hosting(hosted);
    for (int noticed = 0; noticed < 2; noticed++) {
        rp_device *again = NULL;
        CHECK_FAILS(rp_device_open(rp_device_name(device), NULL, &again), RP_UNAVAILABLE,
                    rp_device_name(device));
        CHECK_FAILS(rp_device_sync(device), RP_UNAVAILABLE, rp_device_name(device));
    }
    rp_device *local = open_with("reference", NULL);
    CHECK_FAILS(rp_seed_all(3), RP_UNAVAILABLE, "seeding", rp_device_name(device));
    cr_assert_eq(seed_of(local), 3);
    rp_device_release(local);
    rp_device_release(device);
}

static void *open_slowly(void *url) {
    return rp_device_open(url, OPTIONS(.timeout_ms = 1000 * 1000), &(rp_device *){NULL});
}

Test(device_names, a_slow_connection_holds_up_no_other_name) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int port = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(bind(port, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(getsockname(port, (struct sockaddr *)&address, &size), 0);
    cr_assert_eq(listen(port, 1), 0);
    char url[64];
    snprintf(url, sizeof url, "ws://127.0.0.1:%d", ntohs(address.sin_port));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, open_slowly, url), 0);
    int silent = accept(port, NULL, NULL);

    rp_device_release(open_with("reference", NULL));
    CHECK_OK(rp_seed_all(1));

    close(silent);
    close(port);
    void *status = NULL;
    pthread_join(thread, &status);
    CHECK_FAILS(status, RP_UNAVAILABLE, url);
}

/* Gives how often two references that were held together were different devices. */
static void *open_in_pairs(void *mismatches) {
    for (int round = 0; round < 300; round++) {
        rp_device *pair[2] = {NULL, NULL};
        rp_status_free(rp_device_open("reference", NULL, &pair[0]));
        rp_status_free(rp_device_open("reference", NULL, &pair[1]));
        *(int *)mismatches += !pair[0] || pair[0] != pair[1];
        rp_status_free(rp_seed_all(1));
        rp_device_release(pair[0]);
        rp_device_release(pair[1]);
    }
    return NULL;
}

Test(device_names, threads_open_and_release_one_name_at_once) {
    pthread_t threads[4];
    int mismatches[4] = {0};
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(pthread_create(&threads[i], NULL, open_in_pairs, &mismatches[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        cr_assert_eq(mismatches[i], 0);
    }
}

DEVICE_TEST(device_names, the_process_seed_reaches_open_and_later_devices) {
    rp_device *earlier = open_with(rp_device_name(device), OPTIONS(.separate = true));
    CHECK_OK(rp_seed_all(42));
    CHECK_OK(rp_device_seed(earlier, 7));
    rp_device *later = open_with(rp_device_name(device), OPTIONS(.separate = true));
    rp_device_release(open_with(rp_device_name(device), NULL));
    cr_assert_eq(seed_of(device), 42);
    cr_assert_eq(seed_of(later), 42);
    cr_assert_eq(seed_of(earlier), 7);
    CHECK_OK(rp_seed_all(0));
    cr_assert_eq(seed_of(earlier), 0);
    rp_device_release(earlier);
    rp_device_release(later);
}

/* A client that keeps its tensors on another device, and can do nothing else. */
typedef struct relay {
    rp_client client;
    rp_client *real;
    int closes;
} relay;

static void relay_close(rp_client *client) {
    ((relay *)client)->closes++;
}

static rp_status relay_upload(rp_client *client, rp_tensor_id id, const rp_array *array) {
    rp_client *real = ((relay *)client)->real;
    return real->api->upload(real, id, array);
}

static rp_status relay_release(rp_client *client, rp_tensor_id id) {
    rp_client *real = ((relay *)client)->real;
    return real->api->release(real, id);
}

static rp_status relay_read(rp_client *client, rp_tensor_id id, rp_array *out_array) {
    rp_client *real = ((relay *)client)->real;
    return real->api->read(real, id, out_array);
}

static const rp_client_api relay_api = {.size = sizeof relay_api,
                                        .close = relay_close,
                                        .upload = relay_upload,
                                        .release = relay_release,
                                        .read = relay_read};

DEVICE_TEST(device_names, tensors_outlast_the_name_of_a_registered_client) {
    relay first = {.client = {&relay_api}, .real = rp_device_client(device)};
    relay second = first;
    CHECK_OK(rp_device_register("mine", &first.client));
    CHECK_FAILS(rp_device_register("mine", &second.client), RP_INVALID_ARGUMENT, "is taken");
    rp_device *mine = NULL;
    CHECK_FAILS(rp_device_open("mine", OPTIONS(.separate = true), &mine), RP_UNSUPPORTED, "single");
    mine = open_with("mine", NULL);
    rp_tensor *tensor = TENSOR(mine, RP_F32, RP_SHAPE(2), 3, 4);
    rp_device_release(mine);
    CHECK_OK(rp_device_unregister("mine"));
    CHECK_FAILS(rp_device_open("mine", NULL, &mine), RP_NOT_FOUND, "\"mine\"");
    CHECK_FAILS(rp_device_unregister("mine"), RP_NOT_FOUND, "\"mine\"");

    cr_assert_eq(second.closes, 0);
    CHECK_OK(rp_device_register("mine", &second.client));
    CHECK_OK(rp_device_unregister("mine"));
    cr_assert_eq(second.closes, 1);

    CHECK_HOLDS(tensor, 3, 4);
    cr_assert_eq(first.closes, 0);
    rp_tensor_release(tensor);
    cr_assert_eq(first.closes, 1);
}

DEVICE_TEST(device_names, entries_that_a_table_lacks_are_unsupported) {
    rp_client_api short_api = relay_api;
    short_api.size = offsetof(rp_client_api, read) + 1;
    short_api.close = NULL;
    relay client = {.client = {&short_api}, .real = rp_device_client(device)};
    CHECK_OK(rp_device_register("short", &client.client));
    rp_device *mine = open_with("short", NULL);
    rp_tensor *tensor = TENSOR(mine, RP_F32, RP_SHAPE(), 3);
    CHECK_FAILS(rp_tensor_read(tensor, &(rp_array){0}), RP_UNSUPPORTED, "no \"read\"");
    CHECK_FAILS(rp_device_sync(mine), RP_UNSUPPORTED, "no \"sync\"");
    rp_capture *scope = rp_scope_begin(mine);
    rp_assign(tensor, rp_neg(tensor));
    CHECK_FAILS(rp_scope_end(scope), RP_UNSUPPORTED, "no \"register_and_execute\"");
    rp_tensor_release(tensor);
    rp_device_release(mine);
    CHECK_OK(rp_device_unregister("short"));
}

Test(device_names, only_a_free_name_and_a_table_can_be_registered) {
    rp_client client = {&relay_api};
    CHECK_FAILS(rp_device_register("cpu", &client), RP_INVALID_ARGUMENT, "\"cpu\"", "taken");
    CHECK_FAILS(rp_device_register("a://b", &client), RP_INVALID_ARGUMENT, "URL");
    CHECK_FAILS(rp_device_register("", &client), RP_INVALID_ARGUMENT, "empty");
    CHECK_FAILS(rp_device_register("a", NULL), RP_INVALID_ARGUMENT, "client is NULL");
    CHECK_FAILS(rp_device_register("a", &(rp_client){NULL}), RP_INVALID_ARGUMENT, "api is NULL");
    CHECK_FAILS(rp_device_register("a", &(rp_client){&(rp_client_api){0}}), RP_INVALID_ARGUMENT,
                "size of 0");
    rp_device *device = open_with("reference", NULL);
    CHECK_FAILS(rp_device_unregister("reference"), RP_NOT_FOUND, "\"reference\"");
    rp_device_release(device);
}

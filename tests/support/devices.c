#include "tests/support/devices.h"

#include "reprise/server.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hosted_device {
    rp_server *server;
};

hosted_device *host_device(const char *name, const rp_device_options *options) {
    const rp_server_options settings = {.size = sizeof settings,
                                        .listen = "127.0.0.1:0",
                                        .devices = &name,
                                        .device_count = 1,
                                        .device_options = options};
    hosted_device *hosted = malloc(sizeof *hosted);
    if (!hosted) {
        abort();
    }
    CHECK_OK(rp_server_create(&settings, &hosted->server));
    CHECK_OK(rp_server_start(hosted->server));
    return hosted;
}

const char *hosted_url(const hosted_device *hosted) {
    return rp_server_url(hosted->server);
}

void stop_hosting(hosted_device *hosted) {
    if (hosted) {
        rp_server_release(hosted->server);
        free(hosted);
    }
}

const char *compiled_device(void) {
    const char *name = getenv("REPRISE_TEST_DEVICE");
    return name ? name : "cpu";
}

void run_on_device(void (*body)(rp_device *device), const char *name, bool remote) {
    hosted_device *hosted = remote ? host_device(name, NULL) : NULL;
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(hosted ? hosted_url(hosted) : name, NULL, &device));
    body(device);
    CHECK_OK(rp_device_trim(device));
    CHECK_OK(rp_device_sync(device));
    /* Other sessions that the body closed end a moment later on a server. */
    for (int waited_ms = 0; remote && waited_ms < 5000; waited_ms++) {
        if (counter_of(device, RP_COUNTER_LIVE_BYTES) == 0) {
            break;
        }
        usleep(1000);
    }
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 0, "the test left memory alive");
    rp_device_release(device);
    stop_hosting(hosted);
}

rp_replay *replay_of(rp_device *device, rp_graph *graph) {
    rp_replay *replay = NULL;
    CHECK_OK(rp_replay_create(device, graph, &replay));
    rp_graph_release(graph);
    return replay;
}

bool is_remote(rp_device *device) {
    return strstr(rp_device_name(device), "://") != NULL;
}

bool is_gpu(rp_device *device) {
    rp_device_info *hosted = NULL;
    if (is_remote(device)) {
        CHECK_OK(rp_device_list(rp_device_name(device), NULL, &hosted, &(size_t){0}));
    }
    bool is = strncmp(hosted ? hosted->name : rp_device_name(device), "cuda:", 5) == 0;
    rp_free(hosted);
    return is;
}

uint64_t counter_of(rp_device *device, rp_counter counter) {
    uint64_t value = 0;
    CHECK_OK(rp_device_counter(device, counter, &value));
    return value;
}

rp_array array_from(rp_dtype dtype, rp_shape shape, number_list numbers) {
    rp_array array = {0};
    CHECK_OK(rp_array_create(dtype, shape, &array));
    int64_t count = rp_array_count(&array);
    cr_assert(numbers.count == count || numbers.count == 1, "the numbers do not fill the shape");
    for (int64_t index = 0; index < count; index++) {
        rp_array_set(&array, index, numbers.items[index % numbers.count]);
    }
    return array;
}

rp_tensor *tensor_from(rp_device *device, rp_dtype dtype, rp_shape shape, number_list numbers) {
    rp_array array = array_from(dtype, shape, numbers);
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_upload(device, &array, &tensor));
    rp_array_release(&array);
    return tensor;
}

rp_status write_numbers(rp_replay *replay, const char *name, rp_dtype dtype, rp_shape shape,
                        number_list numbers) {
    rp_array array = array_from(dtype, shape, numbers);
    rp_status status = rp_replay_write(replay, name, &array);
    rp_array_release(&array);
    return status;
}

void check_numbers(rp_array *array, number_list expected, const char *file, int line) {
    cr_assert_eq(rp_array_count(array), expected.count, "%s:%d: %lld elements, not %lld", file,
                 line, (long long)rp_array_count(array), (long long)expected.count);
    for (int64_t index = 0; index < expected.count; index++) {
        double actual = rp_array_get(array, index);
        double wanted = expected.items[index];
        cr_assert(actual == wanted || (isnan(actual) && isnan(wanted)),
                  "%s:%d: element %lld is %.17g, not %.17g", file, line, (long long)index, actual,
                  wanted);
    }
    rp_array_release(array);
}

void check_reads(rp_replay *replay, const char *name, number_list expected, const char *file,
                 int line) {
    rp_array array = {0};
    check_ok(rp_replay_read(replay, name, &array), name, file, line);
    check_numbers(&array, expected, file, line);
}

void check_holds(rp_tensor *tensor, number_list expected, const char *file, int line) {
    rp_array array = {0};
    check_ok(rp_tensor_read(tensor, &array), "rp_tensor_read", file, line);
    check_numbers(&array, expected, file, line);
}

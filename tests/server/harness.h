/* Servers for the tests, all on loopback ports that the system picks, and work to give them. */
#ifndef RP_TESTS_SERVER_HARNESS_H
#define RP_TESTS_SERVER_HARNESS_H

#include "base/arithmetic.h"
#include "server/host.h"
#include "server/remote.h"
#include "tests/support/check.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* For tests in which no timeout is meant to strike, even on a crowded machine. */
#define PATIENT_MS 30000

#define WITHIN(ms, ...)                                                                            \
    (&(rp_device_options){sizeof(rp_device_options), .timeout_ms = (ms), __VA_ARGS__})

#define CALL(client, function, ...) (client)->api->function(client, __VA_ARGS__)

/* The suite's timeout ends a wait in vain. */
#define WAIT_UNTIL(condition)                                                                      \
    while (!(condition)) {                                                                         \
        usleep(2000);                                                                              \
    }

/* Hosts the reference device twice, on a thread of its own. */
typedef struct test_server {
    rp_server *server;
    const char *url;
} test_server;

rp_server_options test_options(const char *listen);
/* The defaults, but that stopping waits for no session. */
rp_server_limits test_limits(void);
test_server start_server(void);
test_server start_server_of(const char *device, rp_server_limits limits);
test_server start_limited_server(const char *listen, rp_server_limits limits);
test_server start_server_with(rp_server_options options, rp_server_limits limits);
void stop_server(test_server *server);
/* Creates a server and releases it. */
RP_MUST_USE rp_status create_with(rp_server_options options);

/* `name` includes the labels. */
uint64_t metric_of(const test_server *server, const char *name);
#define EVENTS(server, event) metric_of(server, "reprise_events_total{event=\"" event "\"}")

/* The same in a child process, which can be stopped and killed. */
typedef struct child_server {
    pid_t id;
    char url[64];
} child_server;

child_server start_child_server(void);
void kill_child_server(child_server *server);

rp_client *connect_client(const char *url, int timeout_ms);
/* Connects with the options, stores a number and reads it back. */
RP_MUST_USE rp_status try_serving(const char *url, const rp_device_options *options);
#define check_serves(url) CHECK_OK(try_serving(url, WITHIN(PATIENT_MS)))
uint64_t counter_of(rp_client *client, rp_counter counter);

/* A file in the test's folder. */
const char *write_text(const char *name, const char *text);
const char *make_key(const char *name, rp_fingerprint *out_fingerprint);

/* Bytes that follow from the seed, for the caller to free. */
uint8_t *patterned_bytes(size_t size, uint32_t seed);

void upload_floats(rp_client *client, rp_tensor_id id, const float *values, int64_t count);
float read_float(rp_client *client, rp_tensor_id id);

/* SUM = sum(X * Y) over `batch` elements, and W += rate * SUM. */
enum {
    W = 1,
    X,
    Y,
    SUM,
    STEP = 1 /* the replay's id */
};
#define FOREVER (UINT64_C(1) << 62)
#define STEP_BINDING_COUNT 6

rp_graph *step_graph(void);
/* With a batch of 2 and a rate of 1. */
extern const rp_binding step_bindings[STEP_BINDING_COUNT];
/* Starts from W = 0, X = [1, 2] and Y = [3, 4], so that each run adds 11. */
void start_step(rp_client *client, uint64_t repeat);

#endif

#include "tests/server/harness.h"

#include "graph/graph.h"
#include "tests/support/files.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

rp_server_options test_options(const char *listen) {
    static const char *const devices[] = {"reference", "reference"};
    return (rp_server_options){.size = sizeof(rp_server_options),
                               .listen = listen,
                               .devices = devices,
                               .device_count = RP_COUNT_OF(devices)};
}

rp_server_limits test_limits(void) {
    return (rp_server_limits){.size = sizeof(rp_server_limits), .drain_ms = 1};
}

test_server start_server_with(rp_server_options options, rp_server_limits limits) {
    test_server result = {0};
    options.limits = &limits;
    CHECK_OK(rp_server_create(&options, &result.server));
    result.url = rp_server_url(result.server);
    CHECK_OK(rp_server_start(result.server));
    return result;
}

test_server start_limited_server(const char *listen, rp_server_limits limits) {
    return start_server_with(test_options(listen), limits);
}

test_server start_server(void) {
    return start_limited_server("127.0.0.1:0", test_limits());
}

test_server start_server_of(const char *device, rp_server_limits limits) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.devices = &device;
    options.device_count = 1;
    return start_server_with(options, limits);
}

void stop_server(test_server *server) {
    rp_server_release(server->server);
}

uint64_t metric_of(const test_server *server, const char *name) {
    char *text = NULL;
    CHECK_OK(rp_server_metrics(server->server, &text));
    char start[128];
    snprintf(start, sizeof start, "\n%s ", name);
    const char *line = strstr(text, start);
    cr_assert(line, "%s is not in %s", name, text);
    uint64_t value = line ? strtoull(line + strlen(start), NULL, 10) : 0;
    rp_free(text);
    return value;
}

static _Noreturn void serve_as_child(int url_pipe) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rp_server_options options = test_options("127.0.0.1:0");
    rp_server *server = NULL;
    bool failed = rp_server_create(&options, &server) ||
                  write(url_pipe, rp_server_url(server), strlen(rp_server_url(server))) < 0 ||
                  rp_server_run(server);
    _exit(failed);
}

child_server start_child_server(void) {
    int url_pipe[2];
    cr_assert_eq(pipe(url_pipe), 0);
    child_server result = {.id = fork()};
    if (result.id == 0) {
        serve_as_child(url_pipe[1]);
    }
    cr_assert_gt(result.id, 0);
    close(url_pipe[1]);
    cr_assert_gt(read(url_pipe[0], result.url, sizeof result.url - 1), 0);
    close(url_pipe[0]);
    return result;
}

void kill_child_server(child_server *server) {
    cr_assert_eq(kill(server->id, SIGKILL), 0);
    cr_assert_eq(waitpid(server->id, NULL, 0), server->id);
}

rp_client *connect_client(const char *url, int timeout_ms) {
    rp_client *client = NULL;
    CHECK_OK(rp_remote_connect(url, WITHIN(timeout_ms), &client));
    return client;
}

rp_status try_serving(const char *url, const rp_device_options *options) {
    rp_client *client = NULL;
    RP_TRY(rp_remote_connect(url, options, &client));
    upload_floats(client, X, (const float[]){5}, 1);
    cr_assert_eq(read_float(client, X), 5);
    client->api->close(client);
    return RP_OK;
}

rp_status create_with(rp_server_options options) {
    rp_server *server = NULL;
    rp_status status = rp_server_create(&options, &server);
    rp_server_release(server);
    return status;
}

const char *write_text(const char *name, const char *text) {
    const char *path = scratch_path(name);
    overwrite_file(path, text, strlen(text));
    return path;
}

const char *make_key(const char *name, rp_fingerprint *out_fingerprint) {
    const char *path = scratch_path(name);
    CHECK_OK(rp_key_generate(path, out_fingerprint));
    return path;
}

uint8_t *patterned_bytes(size_t size, uint32_t seed) {
    uint8_t *bytes = malloc(size);
    for (uint32_t i = 0; bytes && i < size; i++) {
        bytes[i] = (uint8_t)(((i + seed) * 2654435761u) >> 24);
    }
    return bytes;
}

uint64_t counter_of(rp_client *client, rp_counter counter) {
    uint64_t value = 0;
    CHECK_OK(CALL(client, counter, counter, &value));
    return value;
}

void upload_floats(rp_client *client, rp_tensor_id id, const float *values, int64_t count) {
    rp_array array = {RP_F32, RP_SHAPE(count), (void *)values};
    CHECK_OK(CALL(client, upload, id, &array));
}

float read_float(rp_client *client, rp_tensor_id id) {
    rp_array array;
    CHECK_OK(CALL(client, read, id, &array));
    cr_assert(array.dtype == RP_F32 && rp_array_count(&array) == 1);
    float value = (float)rp_array_get(&array, 0);
    rp_array_release(&array);
    return value;
}

static rp_value add_node(rp_ir *ir, rp_op op, const rp_value *operands, uint32_t operand_count,
                         const int64_t *attributes, uint32_t attribute_count) {
    rp_node node = {.op = op,
                    .operands = operands,
                    .operand_count = operand_count,
                    .attributes = attributes,
                    .attribute_count = attribute_count};
    rp_value value = 0;
    CHECK_OK(rp_ir_add(ir, &node, &value));
    return value;
}

static rp_value add_binary(rp_ir *ir, rp_op op, rp_value left, rp_value right) {
    return add_node(ir, op, (rp_value[]){left, right}, 2, NULL, 0);
}

typedef struct step_build {
    rp_arena arena;
    rp_graph *graph;
} step_build;

static rp_status build_step(void *context) {
    step_build *build = context;
    rp_ir *ir = rp_ir_create(&build->arena);
    const int64_t type[] = {RP_F32, rp_ir_add_dim(ir)};
    rp_value x = add_node(ir, RP_OP_INPUT, NULL, 0, type, 2);
    rp_value y = add_node(ir, RP_OP_INPUT, NULL, 0, type, 2);
    rp_value w = add_node(ir, RP_OP_STATE, NULL, 0, type, 1);
    rp_value rate = add_node(ir, RP_OP_SCALAR, NULL, 0, type, 1);
    rp_value product = add_binary(ir, RP_OP_MUL, x, y);
    rp_value reduced = add_node(ir, RP_OP_REDUCE, &product, 1, (int64_t[]){RP_OP_ADD, 1}, 2);
    rp_value sum = add_node(ir, RP_OP_RESHAPE, &reduced, 1, NULL, 0);
    rp_value change = add_binary(ir, RP_OP_MUL, rate, sum);
    RP_TRY(rp_ir_set_update(ir, 0, add_binary(ir, RP_OP_ADD, w, change)));
    RP_TRY(rp_ir_add_output(ir, sum));
    static const char *const names[STEP_BINDING_COUNT] = {"x", "y", "w", "sum", "rate", "batch"};
    for (size_t i = 0; i < STEP_BINDING_COUNT; i++) {
        RP_TRY(rp_ir_name_slot(ir, step_bindings[i].kind, step_bindings[i].index, names[i]));
    }
    return rp_graph_from_ir(ir, &build->graph);
}

rp_graph *step_graph(void) {
    step_build build = {0};
    CHECK_OK(rp_arena_guard(&build.arena, build_step, &build));
    rp_arena_release(&build.arena);
    return build.graph;
}

const rp_binding step_bindings[STEP_BINDING_COUNT] = {
    {RP_SLOT_INPUT, 0, X},    {RP_SLOT_INPUT, 1, Y},           {RP_SLOT_STATE, 0, W},
    {RP_SLOT_OUTPUT, 0, SUM}, {RP_SLOT_SCALAR, 0, 0x3f800000}, {RP_SLOT_DIM, 0, 2},
};

void start_step(rp_client *client, uint64_t repeat) {
    rp_shape single = RP_SHAPE();
    CHECK_OK(CALL(client, fill, W, RP_F32, &single, 0));
    upload_floats(client, X, (const float[]){1, 2}, 2);
    upload_floats(client, Y, (const float[]){3, 4}, 2);
    rp_graph *graph = step_graph();
    rp_execution execution = {.replay = STEP,
                              .bindings = step_bindings,
                              .binding_count = STEP_BINDING_COUNT,
                              .repeat = repeat};
    CHECK_OK(CALL(client, register_and_execute, graph, &execution));
    rp_graph_release(graph);
}

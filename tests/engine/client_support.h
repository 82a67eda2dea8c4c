/* Shorthand for tests that call a device's client table directly. */
#ifndef RP_TESTS_ENGINE_CLIENT_SUPPORT_H
#define RP_TESTS_ENGINE_CLIENT_SUPPORT_H

#include "base/arithmetic.h"
#include "tests/support/builder.h"
#include "tests/support/devices.h"

/* CALL(client, release, 7); CALL0(client, sync) */
#define CALL(client, function, ...) (client)->api->function(client, __VA_ARGS__)
#define CALL0(client, function) (client)->api->function(client)

#define UPLOAD(client, id, dtype, shape, ...)                                                      \
    upload_numbers(client, id, dtype, shape, NUMBERS(__VA_ARGS__))
#define CHECK_ID_HOLDS(client, id, ...)                                                            \
    check_id_holds(client, id, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)

void upload_numbers(rp_client *client, rp_tensor_id id, rp_dtype dtype, rp_shape shape,
                    number_list numbers);
void check_id_holds(rp_client *client, rp_tensor_id id, number_list expected, const char *file,
                    int line);
/* The outcome of a read, without its data. */
RP_MUST_USE rp_status try_read(rp_client *client, rp_tensor_id id);

/* One request for the replay `id`: it starts afresh with `graph`, which it registers, or continues
 * if that is NULL. The bindings follow. */
#define EXECUTE(client, id, graph, runs, ...)                                                      \
    EXECUTE_DONATING(client, id, graph, runs, 0, __VA_ARGS__)

#define EXECUTE_DONATING(client, id, graph, runs, donated, ...)                                    \
    execute_request(                                                                               \
        client, graph,                                                                             \
        (rp_execution){.replay = (id),                                                             \
                       .bindings = (const rp_binding[]){{0, 0, 0}, __VA_ARGS__} + 1,               \
                       .binding_count =                                                            \
                           RP_COUNT_OF(((const rp_binding[]){{0, 0, 0}, __VA_ARGS__})) - 1,        \
                       .repeat = (runs),                                                           \
                       .donated_states = (donated)})

void execute_request(rp_client *client, rp_graph *graph, rp_execution execution);

/* Inputs x, state w, all f32[n]: w becomes w + x, and the output "y" is w * x. */
rp_graph *accumulating_graph(void);

/* The output "y" is the input "x", an f32[3], at the input "at", an i64[3]. */
rp_graph *gathering_graph(void);

/* Releases the replay, if `replay` is not 0, and the tensors from 1 to `last`. */
void release_ids(rp_client *client, rp_replay_id replay, rp_tensor_id last);

#endif

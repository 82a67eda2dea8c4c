#include "capture/gate.h"

#include "base/status.h"
#include "engine/custom.h"

#include <string.h>

/* X(entry, its parameters after the client, the same as arguments), for all that give a status. */
/* clang-format off */
#define ENTRIES(X)                                                                                 \
    X(upload, (, rp_tensor_id id, const rp_array *array), (, id, array))                           \
    X(fill, (, rp_tensor_id id, rp_dtype dtype, const rp_shape *shape, uint64_t element),          \
      (, id, dtype, shape, element))                                                               \
    X(alias, (, rp_tensor_id id, rp_tensor_id source), (, id, source))                             \
    X(release, (, rp_tensor_id id), (, id))                                                        \
    X(register_graph, (, rp_graph *graph), (, graph))                                              \
    X(release_graph, (, rp_graph_id id), (, id))                                                   \
    X(execute, (, const rp_execution *execution), (, execution))                                   \
    X(register_and_execute, (, rp_graph *graph, const rp_execution *execution),                    \
      (, graph, execution))                                                                        \
    X(release_replay, (, rp_replay_id replay), (, replay))                                         \
    X(seed, (, rp_random_state state), (, state))                                                  \
    X(flush, (), ())                                                                               \
    X(sync, (), ())                                                                                \
    X(read, (, rp_tensor_id id, rp_array *out), (, id, out))                                       \
    X(describe_graph, (, rp_graph_id id, rp_graph **out), (, id, out))                             \
    X(random_state, (, rp_random_state *out), (, out))                                             \
    X(counter, (, rp_counter counter, uint64_t *out), (, counter, out))                            \
    X(dtype_support, (, rp_dtype dtype, unsigned *out), (, dtype, out))                            \
    X(allocate, (, rp_tensor_id id, uint64_t size), (, id, size))                                  \
    X(view, (, rp_tensor_id id, rp_tensor_id source, uint64_t offset, rp_dtype dtype,              \
             const rp_shape *shape), (, id, source, offset, dtype, shape))                         \
    X(write_region, (, rp_tensor_id id, const rp_region *region, const void *data),                \
      (, id, region, data))                                                                        \
    X(copy, (, rp_tensor_id id, rp_tensor_id source), (, id, source))                              \
    X(weaken, (, rp_weak_id weak, rp_tensor_id source), (, weak, source))                          \
    X(release_weak, (, rp_weak_id weak), (, weak))                                                 \
    X(trim, (), ())                                                                                \
    X(upgrade, (, rp_tensor_id id, rp_weak_id weak, bool *out), (, id, weak, out))                 \
    X(is_exclusive, (, rp_tensor_id id, bool *out), (, id, out))                                   \
    X(read_region, (, rp_tensor_id id, const rp_region *region, void *out), (, id, region, out))   \
    X(start_read, (, const rp_tensor_id *ids, size_t count, rp_pending_read **out),                \
      (, ids, count, out))                                                                         \
    X(finish_read, (, rp_pending_read *read, rp_array *out), (, read, out))                        \
    X(borrow, (, rp_tensor_id id, const rp_host_memory *memory), (, id, memory))                   \
    X(expose, (, rp_tensor_id id, rp_array *out), (, id, out))                                     \
    X(profile_start, (, rp_window_id window, rp_window_detail detail), (, window, detail))         \
    X(profile_end, (, rp_window_id window, rp_timings **out), (, window, out))                     \
    X(profile_abandon, (, rp_window_id window), (, window))                                        \
    X(invite, (, rp_rank_transport transport, rp_invitation *out), (, transport, out))             \
    X(join, (, rp_communicator_id id, const rp_invitation *invitation, rp_seat seat),              \
      (, id, invitation, seat))                                                                    \
    X(split, (, rp_communicator_id id, rp_communicator_id parent, int colour, int key,             \
              rp_seat *out), (, id, parent, colour, key, out))                                     \
    X(leave, (, rp_communicator_id id), (, id))                                                    \
    X(start_exchange, (, const rp_exchange_request *request), (, request))                         \
    X(poll_exchange, (, rp_exchange_id id, bool *out), (, id, out))                                \
    X(finish_exchange, (, rp_exchange_id id, rp_tensor_id result), (, id, result))                 \
    X(call_rank, (, rp_communicator_id id, int peer, uint32_t number, const void *data,            \
                  size_t size, rp_array *out), (, id, peer, number, data, size, out))
/* clang-format on */

#define SPREAD(...) __VA_ARGS__
#define FORWARD(entry, parameters, arguments)                                                      \
    static rp_status client_##entry(rp_client *client SPREAD parameters) {                         \
        RP_REQUIRE(client);                                                                        \
        RP_TRY(rp_refuse_handlers());                                                              \
        const rp_gate *gate = (const rp_gate *)client;                                             \
        return gate->entries.entry                                                                 \
                   ? gate->entries.entry(gate->session SPREAD arguments)                           \
                   : rp_fail(RP_UNSUPPORTED, "the device's client has no \"%s\"", #entry);         \
    }
ENTRIES(FORWARD)

static void client_close(rp_client *client) {
    const rp_gate *gate = (const rp_gate *)client;
    if (gate && gate->entries.close) {
        gate->entries.close(gate->session);
    }
}

/* What cannot be asked counts as done, so that the caller goes on to finish the read. */
static bool client_poll_read(rp_client *client, rp_pending_read *read) {
    const rp_gate *gate = (const rp_gate *)client;
    return !gate || !gate->entries.poll_read || gate->entries.poll_read(gate->session, read);
}

#define NAME(entry, ...) .entry = client_##entry,
static const rp_client_api gate_api = {
    .size = sizeof gate_api, .close = client_close, .poll_read = client_poll_read, ENTRIES(NAME)};

#define NUMBER(entry, ...) NUMBER_OF_##entry,
enum {
    NUMBER_OF_close,
    NUMBER_OF_poll_read,
    ENTRIES(NUMBER) ENTRY_COUNT
};
_Static_assert(sizeof gate_api == sizeof gate_api.size + ENTRY_COUNT * sizeof gate_api.close,
               "each entry of rp_client_api needs a row in ENTRIES");

void rp_gate_initialize(rp_gate *gate, rp_client *session) {
    size_t size = session->api->size < sizeof gate_api ? session->api->size : sizeof gate_api;
    *gate = (rp_gate){.client = {&gate_api}, .session = session};
    memcpy(&gate->entries, session->api, size - size % sizeof gate_api.close);
}

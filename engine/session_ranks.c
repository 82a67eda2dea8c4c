/* A wait for other ranks is spent outside the session's lock, so that its other threads can do what
 * those ranks may be waiting for. */
#include "engine/session_ranks.h"

#include "engine/collective/calls.h"
#include "engine/collective/exchange.h"

#include <inttypes.h>

enum {
    DEFAULT_TIMEOUT_MS = 5 * 60 * 1000,
    MOST_COMMUNICATORS = 64, /* of a session; each has two threads */
};

static rp_status choose_fabric(const rp_backend *backend, rp_rank_transport *transport,
                               const rp_fabric_api **out_api) {
    bool is_host = backend->medium->is_host;
    if (*transport == RP_TRANSPORT_ANY) {
        *transport = !is_host                   ? RP_TRANSPORT_NCCL
                     : rp_mpi_has_launched_us() ? RP_TRANSPORT_MPI
                                                : RP_TRANSPORT_SHARED;
    }
    if (*transport == RP_TRANSPORT_NCCL) {
        *out_api = backend->api->nccl;
        return *out_api ? RP_OK
                        : rp_fail(RP_UNSUPPORTED, "%s",
                                  is_host ? "NCCL needs a CUDA device, and this one is none"
                                          : "this build has no NCCL: nccl.h was not found");
    }
    if (*transport != RP_TRANSPORT_SHARED && *transport != RP_TRANSPORT_MPI) {
        return rp_fail(RP_INVALID_ARGUMENT, "there is no transport %u", (unsigned)*transport);
    }
    *out_api = *transport == RP_TRANSPORT_MPI ? &rp_mpi_fabric : &rp_shared_fabric;
    return is_host ? RP_OK
                   : rp_fail(RP_UNSUPPORTED, "a CUDA device's ranks use NCCL, not %s",
                             *transport == RP_TRANSPORT_MPI ? "MPI" : "shared memory");
}

rp_status rp_session_invite(rp_client *client, rp_rank_transport transport,
                            rp_invitation *out_invitation) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_invitation);
    rp_backend *backend = ((rp_session *)client)->programs->backend;
    const rp_fabric_api *api = NULL;
    *out_invitation = (rp_invitation){.transport = transport};
    RP_TRY(choose_fabric(backend, &out_invitation->transport, &api));
    return api->invite(backend, out_invitation);
}

static rp_status check_room(const rp_session *session, rp_communicator_id id) {
    if (id == 0 || rp_map_find(&session->ranks, id)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%" PRIu64 " is not a free communicator id", id);
    }
    return session->ranks.count < MOST_COMMUNICATORS
               ? RP_OK
               : rp_fail(RP_LIMIT_EXCEEDED, "a session has at most %d communicators",
                         MOST_COMMUNICATORS);
}

/* Consumes the fabric. */
static rp_status add_rank(rp_session *session, rp_communicator_id id, rp_fabric *fabric,
                          int world_rank) {
    rp_rank *rank = NULL;
    uint64_t limit = session->tensors.heap.bytes.limit;
    const rp_mail_room room = {&session->mail_bytes,
                               limit && limit < RP_MAX_MAIL_BYTES ? limit : RP_MAX_MAIL_BYTES};
    RP_TRY(rp_rank_start(session->programs->backend, fabric, world_rank, room, &rank));
    rp_status status = check_room(session, id);
    status = status ? status : rp_map_insert(&session->ranks, id, rank);
    if (status) {
        rp_rank_release(rank);
    }
    return status;
}

static rp_status join(rp_session *session, rp_communicator_id id, rp_invitation invitation,
                      rp_seat seat) {
    if (seat.size < 1 || seat.size > RP_MAX_RANKS || seat.rank < 0 || seat.rank >= seat.size) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "there is no rank %d of %d: a communicator has 1 to %d, counted from 0",
                       seat.rank, seat.size, RP_MAX_RANKS);
    }
    if (seat.timeout_ms < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "the timeout is negative: %d ms", seat.timeout_ms);
    }
    seat.timeout_ms = seat.timeout_ms ? seat.timeout_ms : DEFAULT_TIMEOUT_MS;
    rp_backend *backend = session->programs->backend;
    const rp_fabric_api *api = NULL;
    rp_fabric *fabric = NULL;
    RP_TRY(check_room(session, id));
    RP_TRY(choose_fabric(backend, &invitation.transport, &api));
    RP_TRY(api->create(backend, &invitation, seat, &fabric));
    return add_rank(session, id, fabric, seat.rank);
}

rp_status rp_session_join(rp_client *client, rp_communicator_id id, const rp_invitation *invitation,
                          rp_seat seat) {
    RP_REQUIRE(client);
    RP_REQUIRE(invitation);
    rp_session *session = rp_session_enter(client);
    return rp_session_answer(session, join(session, id, *invitation, seat));
}

static rp_status missing(rp_communicator_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no communicator %" PRIu64, id);
}

rp_status rp_session_find_rank(const rp_session *session, rp_communicator_id id,
                               rp_rank **out_rank) {
    *out_rank = rp_map_find(&session->ranks, id);
    return *out_rank ? RP_OK : missing(id);
}

rp_status rp_rank_check_peer(const rp_rank *rank, int64_t peer) {
    int size = rank->fabric->seat.size;
    return peer >= 0 && peer < size
               ? RP_OK
               : rp_fail(RP_INVALID_ARGUMENT, "there is no rank %" PRId64 " among %d", peer, size);
}

static rp_status retain_rank(rp_client *client, rp_communicator_id id, rp_rank **out_rank) {
    rp_session *session = rp_session_enter(client);
    rp_status status = rp_session_find_rank(session, id, out_rank);
    if (!status) {
        rp_rank_retain(*out_rank);
    }
    return rp_session_answer(session, status);
}

static rp_status split(rp_client *client, rp_communicator_id id, rp_rank *parent, int colour,
                       int key, rp_seat *out_seat) {
    rp_session *session = rp_session_enter(client);
    rp_status failure = colour < RP_NO_COLOUR
                            ? rp_fail(RP_INVALID_ARGUMENT, "a split has no colour %d", colour)
                        : colour == RP_NO_COLOUR ? RP_OK
                                                 : check_room(session, id);
    rp_turn turn = rp_turn_begin(parent);
    rp_rank_exchange exchange = {.turn = &turn,
                                 .role = RP_EXCHANGE_SPLITS,
                                 .failure = failure,
                                 .colour = colour,
                                 .key = key};
    rp_rank_exchange_start(parent, &exchange);
    rp_session_answer(session, RP_OK);
    rp_status status =
        rp_turn_end(&turn, rp_rank_exchange_wait(parent, &exchange, &session->abandoned));
    rp_status_free(failure);
    *out_seat = exchange.part ? exchange.part->seat : (rp_seat){0};
    if (!exchange.part) {
        return status;
    }
    rp_session_enter(client);
    return rp_session_answer(session, add_rank(session, id, exchange.part, parent->world_rank));
}

rp_status rp_session_split(rp_client *client, rp_communicator_id id, rp_communicator_id parent,
                           int colour, int key, rp_seat *out_seat) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_seat);
    rp_rank *rank = NULL;
    RP_TRY(retain_rank(client, parent, &rank));
    rp_status status = split(client, id, rank, colour, key, out_seat);
    rp_rank_release(rank);
    return status;
}

rp_status rp_session_leave(rp_client *client, rp_communicator_id id) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    rp_rank *rank = rp_map_remove(&session->ranks, id);
    rp_session_conclude(session, rank ? RP_OK : missing(id));
    rp_rank_release(rank);
    return RP_OK;
}

rp_status rp_session_call_rank(rp_client *client, rp_communicator_id id, int peer, uint32_t number,
                               const void *data, size_t size, rp_array *out_reply) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_reply);
    if (size > 0) {
        RP_REQUIRE(data);
    }
    rp_rank *rank = NULL;
    RP_TRY(retain_rank(client, id, &rank));
    rp_status status = rp_rank_check_peer(rank, peer);
    status = status ? status
                    : rp_rank_call_peer(rank, peer, number, (rp_bytes){data, size},
                                        &((rp_session *)client)->abandoned, out_reply);
    rp_rank_release(rank);
    return status;
}

static void release_rank(void *rank) {
    rp_rank_release(rank);
}

void rp_session_leave_all(rp_session *session) {
    rp_session_drop_exchanges(session);
    rp_map_release(&session->ranks, release_rank);
}

/* Direct calls. One holds on to the bytes that it gives, and has bytes of its own for what it gets,
 * until it is finished. */
#include "engine/session_ranks.h"

#include "base/arithmetic.h"
#include "engine/collective/exchange.h"
#include "engine/collective/message.h"
#include "engine/transfer.h"
#include "graph/collective.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct direct_call {
    rp_session *session;
    rp_rank *rank;     /* NULL if there is no such communicator */
    rp_status failure; /* of this rank */
    rp_turn turn;
    rp_rank_exchange exchange;
    rp_receipt receipt;
    enum {
        IS_OVER,
        IS_EXCHANGING,
        IS_RECEIVING
    } state;

    rp_allocation *sent;
    rp_allocation *received;
    rp_layout layout; /* of that */
} direct_call;

static rp_status take_sent(direct_call *call, rp_tensor_id id, int64_t *out_count) {
    rp_session *session = call->session;
    rp_transfer *t = &call->exchange.transfer;
    const rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, id);
    if (!tensor) {
        return id == 0 ? RP_OK : rp_tensor_missing(id);
    }
    RP_TRY(rp_tensors_require_content(&session->tensors, &id, 1));
    size_t size = rp_dtype_size(t->dtype);
    t->sent = rp_stored_tensor_data(tensor);
    if (tensor->layout.bytes % size != 0 || (uintptr_t)t->sent % size != 0) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the %zu bytes that it gives are no aligned %s elements",
                       tensor->layout.bytes, rp_dtype_name(t->dtype));
    }
    call->sent = rp_allocation_retain(tensor->allocation);
    *out_count = (int64_t)(tensor->layout.bytes / size);
    return RP_OK;
}

static rp_status check_count(const char *verb, uint64_t count, int64_t pieces, int64_t piece) {
    uint64_t expected = (uint64_t)pieces * (uint64_t)piece;
    return pieces == 0 || count == expected ? RP_OK
                                            : rp_fail(RP_INVALID_ARGUMENT,
                                                      "it %s %" PRIu64 " elements, but %" PRId64
                                                      " piece%s of %" PRId64 " make%s %" PRIu64,
                                                      verb, count, pieces, pieces == 1 ? "" : "s",
                                                      piece, pieces == 1 ? "s" : "", expected);
}

static rp_status prepare(direct_call *call, const rp_exchange_request *request) {
    rp_collective c = request->collective;
    const char *problem = rp_collective_problem(c.kind, c.reduction, c.rank, c.tag, request->dtype);
    if (request->refusal || problem) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s", request->refusal ? request->refusal : problem);
    }
    RP_TRY(rp_rank_check_peer(call->rank, c.rank));
    rp_transfer *t = &call->exchange.transfer;
    t->kind = c.kind;
    t->reduction = c.reduction;
    t->root = (int)c.rank;
    t->on_device = !call->session->programs->backend->medium->is_host;
    if (c.kind == RP_BARRIER) {
        return RP_OK;
    }
    t->dtype = request->dtype;
    int64_t given =
        rp_share_pieces(rp_collective_describe(c.kind)->given, call->rank->fabric->seat, c.rank);
    int64_t gotten =
        rp_share_pieces(rp_collective_describe(c.kind)->gotten, call->rank->fabric->seat, c.rank);
    int64_t sent_count = 0;
    RP_TRY(given > 0 ? take_sent(call, request->sent, &sent_count) : RP_OK);
    uint64_t received_count = gotten > 0 ? request->received_count : 0;
    call->layout = (rp_layout){t->dtype, RP_SHAPE((rp_dim)received_count), 0};
    RP_TRY(rp_array_measure(t->dtype, call->layout.shape, &call->layout.bytes));
    t->count = given > 0 ? sent_count / given : (int64_t)received_count / rp_max_i64(gotten, 1);
    RP_TRY(check_count("gives", (uint64_t)sent_count, given, t->count));
    RP_TRY(check_count("has room for", received_count, gotten, t->count));
    RP_TRY(rp_rank_check_count(call->rank, t->count));
    RP_TRY(rp_allocation_create(&call->session->tensors.heap, call->layout.bytes, &call->received));
    t->received = call->received->data;
    return RP_OK;
}

/* A collective that this rank cannot do still takes its turn, to tell the others. */
static void start(direct_call *call, const rp_exchange_request *request) {
    rp_collective c = request->collective;
    call->failure = rp_session_find_rank(call->session, request->communicator, &call->rank);
    if (!call->rank) {
        return;
    }
    rp_rank *rank = rp_rank_retain(call->rank);
    const rp_transfer *t = &call->exchange.transfer;
    call->failure = rp_status_prefix(prepare(call, request), "%s",
                                     rp_collective_name_of(c.kind, c.reduction).text);
    if (!rp_collective_is_message(c.kind)) {
        call->turn = rp_turn_begin(rank);
        call->exchange.turn = &call->turn;
        call->exchange.failure = call->failure;
        call->exchange.fingerprint = request->fingerprint;
        call->state = IS_EXCHANGING;
        rp_rank_exchange_start(rank, &call->exchange);
    } else if (!call->failure && c.kind == RP_SEND) {
        call->failure =
            rp_message_send(rank, call->session->programs->backend->medium, t, c.tag, 0);
    } else if (!call->failure) {
        call->state = IS_RECEIVING;
        rp_message_expect(rank, t, c.tag, 0, &call->receipt);
    }
}

static rp_status add_call(rp_session *session, const rp_exchange_request *request) {
    if (request->id == 0 || rp_map_find(&session->exchanges, request->id)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%" PRIu64 " is not a free exchange id", request->id);
    }
    RP_TRY(rp_quota_take(&session->tensors.handles, 1));
    direct_call *call = calloc(1, sizeof *call);
    rp_status status =
        call ? rp_map_insert(&session->exchanges, request->id, call) : rp_out_of_memory();
    if (status) {
        rp_quota_give(&session->tensors.handles, 1);
        free(call);
        return status;
    }
    call->session = session;
    start(call, request);
    return RP_OK;
}

rp_status rp_session_start_exchange(rp_client *client, const rp_exchange_request *request) {
    RP_REQUIRE(client);
    RP_REQUIRE(request);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(session, add_call(session, request));
}

static rp_status missing(rp_exchange_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no exchange %" PRIu64, id);
}

rp_status rp_session_poll_exchange(rp_client *client, rp_exchange_id id, bool *out_done) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_done);
    rp_session *session = rp_session_enter(client);
    direct_call *call = rp_map_find(&session->exchanges, id);
    *out_done = !call || call->state == IS_OVER ||
                (call->state == IS_EXCHANGING
                     ? rp_rank_poll(call->rank, &call->exchange.errand)
                     : rp_mailbox_is_settled(&call->rank->mailbox, &call->receipt));
    return rp_session_answer(session, call ? RP_OK : missing(id));
}

/* Needs nothing of the session but its medium. */
static rp_status await(direct_call *call) {
    const atomic_bool *abandoned = &call->session->abandoned;
    if (call->state == IS_EXCHANGING) {
        return rp_turn_end(&call->turn,
                           rp_rank_exchange_wait(call->rank, &call->exchange, abandoned));
    }
    RP_TRY(rp_status_copy(call->failure));
    rp_letter *letter = NULL;
    RP_TRY(call->state == IS_RECEIVING
               ? rp_mailbox_collect(&call->rank->mailbox, &call->receipt, abandoned, &letter)
               : RP_OK);
    return letter ? rp_message_open(call->rank, call->session->programs->backend->medium,
                                    &call->exchange.transfer, letter)
                  : RP_OK;
}

static void destroy(direct_call *call) {
    if (call->exchange.lends_buffers) {
        rp_allocation_keep_forever(call->sent);
        rp_allocation_keep_forever(call->received);
    }
    rp_allocation_release(call->sent);
    rp_allocation_release(call->received);
    rp_status_free(call->failure);
    rp_rank_release(call->rank);
    rp_quota_give(&call->session->tensors.handles, 1);
    free(call);
}

rp_status rp_session_finish_exchange(rp_client *client, rp_exchange_id id, rp_tensor_id result) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    direct_call *call = rp_map_remove(&session->exchanges, id);
    RP_TRY(rp_session_answer(session, call ? RP_OK : missing(id)));
    rp_status status = await(call);
    rp_session_enter(client);
    if (!status && result != 0 && call->received) {
        status = rp_tensor_table_put(&session->tensors, result, call->received, 0, &call->layout);
    }
    destroy(call);
    return rp_session_answer(session, status);
}

static void drop(void *value) {
    rp_status_free(await(value));
    destroy(value);
}

void rp_session_drop_exchanges(rp_session *session) {
    session->abandoned = true;
    rp_map_release(&session->exchanges, drop);
}

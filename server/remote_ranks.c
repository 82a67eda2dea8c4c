#include "server/ranks.h"
#include "server/remote_requests.h"

#include <string.h>

rp_status rp_remote_invite(rp_client *client, rp_rank_transport transport,
                           rp_invitation *out_invitation) {
    RP_REQUIRE(out_invitation);
    rp_reply reply;
    RP_TRY(ask(client, (rp_message){.type = RP_REQUEST_INVITE, .transport = transport},
               RP_REPLY_INVITATION, &reply));
    rp_status status = rp_message_invitation(&reply.message, out_invitation);
    rp_reply_release(&reply);
    return status ? rp_channel_break(channel_of(client), status) : RP_OK;
}

rp_status rp_remote_join(rp_client *client, rp_communicator_id id, const rp_invitation *invitation,
                         rp_seat seat) {
    RP_REQUIRE(invitation);
    return ask_done(client, (rp_message){.type = RP_REQUEST_JOIN,
                                         .id = id,
                                         .seat = seat,
                                         .transport = invitation->transport,
                                         .payload = {invitation->bytes, sizeof invitation->bytes}});
}

rp_status rp_remote_split(rp_client *client, rp_communicator_id id, rp_communicator_id parent,
                          int colour, int key, rp_seat *out_seat) {
    RP_REQUIRE(out_seat);
    rp_reply reply;
    const rp_message query = {
        .type = RP_REQUEST_SPLIT, .id = id, .source = parent, .colour = colour, .key = key};
    RP_TRY(ask(client, query, RP_REPLY_SEAT, &reply));
    *out_seat = reply.message.seat;
    rp_reply_release(&reply);
    return RP_OK;
}

/* Other ranks wait for these two, so neither is held back. */
rp_status rp_remote_leave(rp_client *client, rp_communicator_id id) {
    return send_request(client, (rp_message){.type = RP_REQUEST_LEAVE, .id = id});
}

rp_status rp_remote_start_exchange(rp_client *client, const rp_exchange_request *request) {
    RP_REQUIRE(request);
    const char *refusal = request->refusal ? request->refusal : "";
    return send_request(client, (rp_message){.type = RP_REQUEST_START_EXCHANGE,
                                             .id = request->id,
                                             .communicator = request->communicator,
                                             .collective = request->collective,
                                             .dtype = request->dtype,
                                             .source = request->sent,
                                             .value = request->received_count,
                                             .fingerprint = request->fingerprint,
                                             .payload = bytes_of_text(refusal)});
}

rp_status rp_remote_poll_exchange(rp_client *client, rp_exchange_id id, bool *out_done) {
    return ask_whether(client, (rp_message){.type = RP_REQUEST_POLL_EXCHANGE, .id = id}, out_done);
}

rp_status rp_remote_finish_exchange(rp_client *client, rp_exchange_id id, rp_tensor_id result) {
    return ask_done(client,
                    (rp_message){.type = RP_REQUEST_FINISH_EXCHANGE, .id = id, .source = result});
}

rp_status rp_remote_call_rank(rp_client *client, rp_communicator_id id, int peer, uint32_t number,
                              const void *data, size_t size, rp_array *out_reply) {
    if (size > 0) {
        RP_REQUIRE(data);
    }
    return ask_array(client,
                     (rp_message){.type = RP_REQUEST_CALL_RANK,
                                  .communicator = id,
                                  .seat.rank = peer,
                                  .code = number,
                                  .payload = {data, size}},
                     out_reply);
}

#include "server/ranks.h"

#include <string.h>

static rp_status answer(rp_message reply, rp_packet **out_reply) {
    *out_reply = rp_packet_encode(&reply);
    return *out_reply ? RP_OK : rp_out_of_memory();
}

static rp_status check_nccl(const rp_tenant *tenant) {
    bool is_cuda = strncmp(tenant->host->devices[tenant->guest.device].name, "cuda:", 5) == 0;
    return is_cuda && !tenant->host->allows_nccl
               ? rp_fail(RP_ACCESS_DENIED, "the server's operator has not allowed NCCL (--nccl)")
               : RP_OK;
}

static rp_status serve_invite(const rp_tenant *tenant, const rp_message *request,
                              rp_packet **out_reply) {
    rp_invitation invitation;
    RP_TRY(check_nccl(tenant));
    RP_TRY(tenant->client->api->invite(tenant->client, request->transport, &invitation));
    return answer((rp_message){.type = RP_REPLY_INVITATION,
                               .transport = invitation.transport,
                               .payload = {invitation.bytes, sizeof invitation.bytes}},
                  out_reply);
}

static rp_status serve_join(const rp_tenant *tenant, const rp_message *request) {
    rp_invitation invitation;
    RP_TRY(check_nccl(tenant));
    RP_TRY(rp_message_invitation(request, &invitation));
    return tenant->client->api->join(tenant->client, request->id, &invitation, request->seat);
}

static rp_status serve_split(rp_client *client, const rp_message *request, rp_packet **out_reply) {
    rp_message reply = {.type = RP_REPLY_SEAT};
    RP_TRY(client->api->split(client, request->id, request->source, request->colour, request->key,
                              &reply.seat));
    return answer(reply, out_reply);
}

static rp_status serve_start_exchange(rp_client *client, const rp_message *request) {
    char refusal[512];
    rp_copy_printable(refusal, sizeof refusal, request->payload);
    return client->api->start_exchange(client, &(rp_exchange_request){
                                                   .id = request->id,
                                                   .communicator = request->communicator,
                                                   .collective = request->collective,
                                                   .dtype = (rp_dtype)request->dtype,
                                                   .sent = request->source,
                                                   .received_count = request->value,
                                                   .fingerprint = request->fingerprint,
                                                   .refusal = *refusal ? refusal : NULL,
                                               });
}

static rp_status serve_poll(rp_client *client, const rp_message *request, rp_packet **out_reply) {
    bool done = false;
    RP_TRY(client->api->poll_exchange(client, request->id, &done));
    return answer((rp_message){.type = RP_REPLY_COUNTER, .value = done}, out_reply);
}

static rp_status serve_call(rp_client *client, const rp_message *request, rp_packet **out_reply) {
    rp_array reply;
    RP_TRY(client->api->call_rank(client, request->communicator, request->seat.rank, request->code,
                                  request->payload.data, request->payload.size, &reply));
    *out_reply = rp_packet_of_array(&reply);
    return *out_reply ? RP_OK : rp_out_of_memory();
}

rp_status rp_serve_ranks(const rp_tenant *tenant, const rp_message *request,
                         rp_packet **out_reply) {
    rp_client *client = tenant->client;
    switch (request->type) {
    case RP_REQUEST_INVITE:
        return serve_invite(tenant, request, out_reply);
    case RP_REQUEST_SPLIT:
        return serve_split(client, request, out_reply);
    case RP_REQUEST_LEAVE:
        return client->api->leave(client, request->id);
    case RP_REQUEST_START_EXCHANGE:
        return serve_start_exchange(client, request);
    case RP_REQUEST_POLL_EXCHANGE:
        return serve_poll(client, request, out_reply);
    case RP_REQUEST_CALL_RANK:
        return serve_call(client, request, out_reply);
    default:
        RP_TRY(request->type == RP_REQUEST_JOIN
                   ? serve_join(tenant, request)
                   : client->api->finish_exchange(client, request->id, request->source));
        return answer((rp_message){.type = RP_REPLY_DONE}, out_reply);
    }
}

#include "server/transfer.h"

#include "base/clock.h"
#include "base/dtype.h"

static void report(rp_host *host, const rp_guest *guest, rp_server_event_kind kind,
                   const rp_array *array, int64_t start_ns) {
    uint64_t bytes = rp_array_bytes(array);
    rp_telemetry_report(
        &host->telemetry, guest,
        (rp_server_event){.kind = kind, .bytes = bytes, .duration_ns = rp_now_ns() - start_ns});
}

rp_status rp_transfer_offer(rp_tenant *tenant, rp_tensor_id id, rp_secret *out_capability) {
    rp_client *client = tenant->client;
    rp_offers *offers = &tenant->host->offers;
    RP_TRY(rp_offers_check_room(offers, &tenant->guest, rp_engine_measure_read(client, &id, 1)));
    rp_array array;
    RP_TRY(client->api->read(client, id, &array));
    return rp_offers_add(offers, &tenant->guest, &array, out_capability);
}

static rp_status redeem(rp_host *host, rp_bytes capability, rp_array *out_array) {
    int64_t start_ns = rp_now_ns();
    rp_guest owner;
    if (!rp_offers_redeem(&host->offers, capability, out_array, &owner)) {
        return rp_fail(RP_ACCESS_DENIED, "the capability is unknown, used or expired");
    }
    report(host, &owner, RP_SERVER_TRANSFER_OUT, out_array, start_ns);
    return RP_OK;
}

static rp_status deliver(rp_tenant *tenant, rp_tensor_id id, const rp_array *array,
                         int64_t start_ns) {
    RP_TRY(tenant->client->api->upload(tenant->client, id, array));
    report(tenant->host, &tenant->guest, RP_SERVER_TRANSFER_IN, array, start_ns);
    return RP_OK;
}

static rp_status take_from_peer(rp_tenant *tenant, rp_tensor_id id, rp_bytes url,
                                rp_bytes capability, int64_t start_ns) {
    const rp_host *host = tenant->host;
    const rp_peer *peer = rp_peer_find(host->peers, host->peer_count, url);
    if (!peer) {
        char text[sizeof(rp_address_text)];
        rp_copy_printable(text, sizeof text, url);
        return rp_fail(RP_ACCESS_DENIED, "the server does not list %s as a peer (--peer)", text);
    }
    rp_reply reply;
    rp_array array;
    rp_status status = rp_peer_pull(peer, capability, &host->limits, &tenant->abandoned, &reply);
    status = status ? status : rp_message_array(&reply.message, &array);
    status = status ? status : deliver(tenant, id, &array, start_ns);
    rp_reply_release(&reply);
    return status;
}

rp_status rp_transfer_take(rp_tenant *tenant, rp_tensor_id id, rp_bytes peer, rp_bytes capability) {
    int64_t start_ns = rp_now_ns();
    if (capability.size != sizeof(rp_secret)) {
        return rp_fail(RP_ACCESS_DENIED, "a capability has %zu bytes, not %zu", sizeof(rp_secret),
                       capability.size);
    }
    if (peer.size > 0) {
        return take_from_peer(tenant, id, peer, capability, start_ns);
    }
    rp_array array;
    RP_TRY(redeem(tenant->host, capability, &array));
    rp_status status = deliver(tenant, id, &array, start_ns);
    rp_array_release(&array);
    return status;
}

rp_status rp_transfer_redeem(rp_host *host, rp_bytes capability, rp_packet **out_reply) {
    rp_array array;
    RP_TRY(redeem(host, capability, &array));
    *out_reply = rp_packet_of_array(&array);
    return *out_reply ? RP_OK : rp_out_of_memory();
}

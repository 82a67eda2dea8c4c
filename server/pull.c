#include "server/pull.h"

#include "base/deadline.h"
#include "server/identity.h"
#include "server/websocket.h"

#include <stdlib.h>
#include <string.h>

static rp_status parse_url(rp_bytes url, rp_address *out_address) {
    char text[sizeof(rp_address_text) + 32];
    rp_copy_printable(text, sizeof text, url);
    return rp_url_parse(text, out_address, &(uint32_t){0});
}

rp_status rp_peer_parse(const char *text, rp_peer *out_peer) {
    *out_peer = (rp_peer){0};
    size_t size = strcspn(text, "#");
    RP_TRY(parse_url((rp_bytes){(const uint8_t *)text, size}, &out_peer->address));
    if (!text[size]) {
        return RP_OK;
    }
    return out_peer->address.tls
               ? rp_fingerprint_parse(text + size + 1, strlen(text + size + 1), &out_peer->pin)
               : rp_fail(RP_INVALID_ARGUMENT, "only a wss:// peer has a key to pin");
}

const rp_peer *rp_peer_find(const rp_peer *peers, size_t count, rp_bytes url) {
    rp_address wanted;
    rp_status malformed = parse_url(url, &wanted);
    for (size_t i = 0; i < count && !malformed; i++) {
        if (rp_addresses_match(&peers[i].address, &wanted)) {
            return &peers[i];
        }
    }
    rp_status_free(malformed);
    return NULL;
}

typedef struct pull {
    rp_websocket *websocket;
    rp_writer answer;
    bool answered;
} pull;

static rp_status keep_answer(void *context, rp_writer *message) {
    pull *p = context;
    if (!p->answered) {
        p->answered = true;
        p->answer = *message;
        *message = (rp_writer){0};
    }
    return RP_OK;
}

static rp_status ask(pull *p, rp_bytes capability, const rp_deadline *deadline) {
    const rp_message redeem = {
        .type = RP_REQUEST_REDEEM, .version = RP_PROTOCOL_VERSION, .payload = capability};
    RP_TRY(rp_websocket_send_message(p->websocket, &redeem));
    RP_TRY(rp_websocket_flush(p->websocket));
    rp_transport_end_deadline(rp_websocket_transport(p->websocket));
    while (!p->answered) {
        RP_TRY(rp_deadline_check(deadline));
        RP_TRY(rp_websocket_receive(p->websocket));
    }
    return RP_OK;
}

static rp_status judge(rp_writer *answer, rp_reply *out_reply) {
    RP_TRY(rp_reply_finish(&(rp_reply_assembly){0}, answer, out_reply));
    const rp_message *message = &out_reply->message;
    if (message->type == RP_REPLY_FATAL) {
        return rp_message_status(message);
    }
    return message->type == RP_REPLY_ARRAY ? RP_OK
                                           : rp_fail(RP_PROTOCOL_ERROR, "it answered with \"%s\"",
                                                     rp_message_name(message->type));
}

rp_status rp_peer_pull(const rp_peer *peer, rp_bytes capability, const rp_server_limits *limits,
                       const atomic_bool *abandoned, rp_reply *out_reply) {
    *out_reply = (rp_reply){0};
    const char *ca = getenv("REPRISE_CA");
    const rp_tls_settings tls = *peer->pin.text ? (rp_tls_settings){.fingerprints = peer->pin.text}
                                                : (rp_tls_settings){.ca = ca && *ca ? ca : NULL};
    const rp_deadline deadline = rp_deadline_start("run_ms", limits->run_ms, abandoned);
    pull p = {0};
    rp_status status =
        rp_websocket_connect(&peer->address, &tls, (int)limits->handshake_ms,
                             (rp_websocket_listener){keep_answer, NULL, &p}, &p.websocket);
    if (!status) {
        rp_websocket_limit_messages(p.websocket, limits->message_bytes);
        status = ask(&p, capability, &deadline);
    }
    rp_websocket_close(p.websocket);
    /* The peer closes the connection right after its reply. */
    if (p.answered) {
        rp_status_free(status);
        status = judge(&p.answer, out_reply);
    }
    return rp_status_prefix(status, "pulling from %s", rp_address_format(&peer->address).text);
}

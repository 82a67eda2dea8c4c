#include "server/visit.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A session whose client has gone still counts until its last run or compile has ended. */
static uint64_t count_sessions(const rp_visits *visits) {
    uint64_t count = 0;
    for (rp_visit *visit = LIST_FIRST(&visits->all); visit; visit = LIST_NEXT(visit, link)) {
        count += !rp_worker_get_state(visit->worker).finished;
    }
    return count;
}

static rp_status check_vacancy(const rp_visits *visits, uint32_t device) {
    const rp_host *host = visits->host;
    if (host->stopping) {
        return rp_fail(RP_UNAVAILABLE, "the server is stopping");
    }
    if (device >= host->device_count) {
        return rp_fail(RP_NOT_FOUND, "the server has no device %u; it has %zu, numbered from 0",
                       device, host->device_count);
    }
    if (count_sessions(visits) >= host->limits.sessions) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the server has reached its limit of %" PRIu64 " sessions",
                       host->limits.sessions);
    }
    return RP_OK;
}

static rp_status open_visit(rp_visits *visits, bool resumable, const rp_guest *guest,
                            rp_visit **out_visit) {
    RP_TRY(check_vacancy(visits, guest->device));
    rp_visit *visit = malloc(sizeof *visit);
    if (!visit) {
        return rp_out_of_memory();
    }
    *visit = (rp_visit){.host = visits->host, .guest = *guest, .resumable = resumable};
    visit->guest.session = ++visits->opened;
    rp_status status = resumable ? rp_secret_draw(&visit->secret) : RP_OK;
    status =
        status ? status : rp_worker_start(visit->host, &visit->guest, resumable, &visit->worker);
    if (status) {
        free(visit);
        return status;
    }
    LIST_INSERT_HEAD(&visits->all, visit, link);
    *out_visit = visit;
    return RP_OK;
}

static rp_visit *find_resumable(const rp_visits *visits, rp_bytes secret) {
    for (rp_visit *visit = LIST_FIRST(&visits->all); visit; visit = LIST_NEXT(visit, link)) {
        if (visit->resumable && rp_secret_matches(&visit->secret, secret)) {
            return visit;
        }
    }
    return NULL;
}

static rp_status resume_visit(rp_visits *visits, const rp_message *hello, const rp_guest *guest,
                              rp_visit **out_visit) {
    rp_visit *visit = find_resumable(visits, hello->session);
    if (!visit) {
        return rp_fail(RP_UNAVAILABLE,
                       "the session and its tensors are gone: the server has restarted, or the "
                       "session has ended or outlived the limit resume_ms, %" PRIu64 " ms",
                       visits->host->limits.resume_ms);
    }
    if (!rp_guests_match(&visit->guest, guest)) {
        return rp_fail(RP_ACCESS_DENIED, "the session belongs to another token, key or device");
    }
    RP_TRY(rp_worker_rewind(visit->worker, hello->received));
    visit->guest.address = guest->address;
    rp_telemetry_report(&visit->host->telemetry, &visit->guest,
                        (rp_server_event){.kind = RP_SERVER_SESSION_RESUMED});
    *out_visit = visit;
    return RP_OK;
}

/* Whoever is not let in learns nothing of the devices or the sessions. */
rp_status rp_visits_admit(rp_visits *visits, const rp_message *hello, rp_guest *guest,
                          rp_visit **out_visit) {
    guest->device = hello->device;
    RP_TRY(rp_access_admit(&visits->host->access, hello->token, guest));
    return hello->session.size ? resume_visit(visits, hello, guest, out_visit)
                               : open_visit(visits, hello->resumable, guest, out_visit);
}

rp_packet *rp_visit_welcome(rp_visit *visit) {
    const rp_server_limits *limits = &visit->host->limits;
    rp_message welcome = {.type = RP_REPLY_WELCOME,
                          .version = RP_PROTOCOL_VERSION,
                          .max_message_bytes = limits->message_bytes,
                          .silence_ms = (uint32_t)limits->silence_ms};
    if (visit->resumable) {
        welcome.session = rp_secret_bytes(&visit->secret);
        welcome.received = visit->received;
        welcome.resume_ms = (uint32_t)limits->resume_ms;
    }
    visit->unreceipted_weight = 0;
    return rp_packet_encode(&welcome);
}

rp_packet *rp_visit_receipt(rp_visit *visit) {
    visit->unreceipted_weight = 0;
    return rp_packet_encode(&(rp_message){.type = RP_REPLY_RECEIPT, .received = visit->received});
}

bool rp_visit_owes_receipt(const rp_visit *visit) {
    return visit->resumable && visit->unreceipted_weight >= RP_RECEIPT_WEIGHT;
}

static rp_status acknowledge(rp_visit *visit, const rp_packet *packet) {
    rp_message message;
    RP_TRY(rp_packet_decode(packet, &(rp_writer){0}, &message));
    return rp_worker_acknowledge(visit->worker, message.received);
}

rp_status rp_visit_receive(rp_visit *visit, rp_packet *request, bool *out_full) {
    if (request->head.size > 0 && request->head.data[0] == RP_REQUEST_ACKNOWLEDGE) {
        rp_status status = acknowledge(visit, request);
        rp_packet_free(request);
        *out_full = rp_worker_get_state(visit->worker).full;
        return status;
    }
    visit->received++;
    visit->unreceipted_weight += rp_weight_of(rp_packet_size(request));
    *out_full = rp_worker_give_request(visit->worker, request);
    return RP_OK;
}

void rp_visit_detach(rp_visit *visit) {
    visit->connection = NULL;
    if (visit->resumable && !rp_worker_get_state(visit->worker).finished) {
        visit->expiry_ns = rp_after_ms(visit->host->limits.resume_ms);
        rp_telemetry_report(&visit->host->telemetry, &visit->guest,
                            (rp_server_event){.kind = RP_SERVER_SESSION_DETACHED});
    } else {
        rp_visit_end(visit);
    }
    rp_host_ring(visit->host);
}

void rp_visit_end(rp_visit *visit) {
    visit->resumable = false;
    rp_worker_abandon(visit->worker);
}

void rp_visit_destroy(rp_visit *visit) {
    LIST_REMOVE(visit, link);
    rp_worker_join(visit->worker);
    OPENSSL_cleanse(visit, sizeof *visit);
    free(visit);
}

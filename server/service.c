#include "server/service.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/http.h"

#include <fcntl.h>
#include <sys/eventfd.h>

static void drain(rp_visit *visit, rp_worker_state state, bool is_overdue) {
    rp_connection *connection = visit->connection;
    bool idle = !state.busy && (!connection || (!state.has_replies && !connection->arriving));
    if (!idle && !is_overdue) {
        return;
    }
    if (!connection) {
        rp_visit_end(visit);
    } else if (connection->phase == RP_SERVING && !state.mid_reply) {
        rp_connection_dismiss(connection, rp_fail(RP_UNAVAILABLE, "the server is stopping"));
    } else if (is_overdue && state.mid_reply) {
        rp_visit_end(visit);
        rp_connection_drop(connection);
    }
}

/* Gives the time at which the visit next needs attention, which it may have destroyed. */
static int64_t attend_visit(const rp_service *service, rp_visit *visit, int64_t now) {
    rp_worker_state state = rp_worker_get_state(visit->worker);
    if (visit->connection) {
        rp_connection_attend(visit->connection, state);
    } else if (state.finished) {
        rp_visit_destroy(visit);
        return INT64_MAX;
    } else if (visit->resumable && now >= visit->expiry_ns) {
        rp_visit_end(visit);
    }
    if (service->drained_ns) {
        drain(visit, state, now >= service->drained_ns);
    }
    return !visit->connection && visit->resumable ? visit->expiry_ns : INT64_MAX;
}

static void attend(rp_service *service) {
    rp_host *host = service->visits.host;
    int64_t now = rp_now_ns();
    if (host->stopping && !service->drained_ns) {
        service->drained_ns = rp_after_ms(host->limits.drain_ms);
    }
    int64_t alarm = rp_offers_expire(&host->offers);
    alarm = service->drained_ns > now ? rp_min_i64(alarm, service->drained_ns) : alarm;
    for (rp_visit *visit = LIST_FIRST(&service->visits.all), *next; visit; visit = next) {
        next = LIST_NEXT(visit, link);
        alarm = rp_min_i64(alarm, attend_visit(service, visit, now));
    }
    if (alarm != INT64_MAX && alarm != service->alarm_ns) {
        service->alarm_ns = alarm;
        lws_set_timer_usecs(service->doorbell, rp_max_i64(alarm - now, 0) / 1000 + 1);
    }
    if (service->drained_ns && LIST_EMPTY(&service->visits.all)) {
        service->stopped = true;
    }
}

struct lws *rp_watch_descriptor(struct lws_vhost *virtual_host, int descriptor,
                                const char *protocol) {
    lws_sock_file_fd_type duplicate = {.filefd = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)};
    return duplicate.filefd < 0 ? NULL
                                : lws_adopt_descriptor_vhost(virtual_host, LWS_ADOPT_RAW_FILE_DESC,
                                                             duplicate, protocol, NULL);
}

rp_status rp_service_attach(rp_service *service, struct lws_vhost *virtual_host) {
    if (!service->doorbell) {
        service->doorbell =
            rp_watch_descriptor(virtual_host, service->visits.host->doorbell, RP_SUBPROTOCOL);
    }
    return service->doorbell ? RP_OK
                             : rp_fail(RP_IO_ERROR, "libwebsockets cannot watch an eventfd");
}

void rp_service_finish(rp_service *service) {
    for (rp_visit *visit = LIST_FIRST(&service->visits.all); visit;
         visit = LIST_NEXT(visit, link)) {
        rp_visit_end(visit);
    }
    while (!LIST_EMPTY(&service->visits.all)) {
        rp_visit_destroy(LIST_FIRST(&service->visits.all));
    }
}

static rp_service *service_of(struct lws *socket) {
    return lws_get_protocol(socket)->user;
}

static int on_start(struct lws *socket) {
    rp_status status = rp_service_attach(service_of(socket), lws_get_vhost(socket));
    int result = status ? RP_HANG_UP : RP_GO_ON;
    if (status) {
        rp_log_line(RP_LOG_ERROR, "%s", rp_status_message(status));
    }
    rp_status_free(status);
    return result;
}

static void on_timer(struct lws *socket, rp_connection *connection) {
    rp_service *service = service_of(socket);
    if (socket == service->doorbell) {
        service->alarm_ns = 0;
        attend(service);
    } else if (connection && connection->socket) {
        rp_connection_keep_time(connection);
    }
}

/* Only a client that means to leave closes with this code: a proxy that has lost it uses another.
 */
static void on_goodbye(rp_connection *connection, rp_bytes reason) {
    bool normal =
        reason.size >= 2 && (reason.data[0] << 8 | reason.data[1]) == LWS_CLOSE_STATUS_NORMAL;
    if (normal && connection->visit) {
        rp_visit_end(connection->visit);
    }
}

static int on_event(struct lws *socket, enum lws_callback_reasons reason, void *user, void *data,
                    size_t size) {
    switch (reason) {
    case LWS_CALLBACK_PROTOCOL_INIT:
        return on_start(socket);
    case LWS_CALLBACK_RAW_RX_FILE:
        eventfd_read(service_of(socket)->visits.host->doorbell, &(eventfd_t){0});
        attend(service_of(socket));
        break;
    case LWS_CALLBACK_HTTP:
        return rp_http_answer(service_of(socket)->visits.host, socket, data);
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return rp_http_confirm_upgrade(service_of(socket)->visits.host, socket, data);
    case LWS_CALLBACK_FILTER_PROTOCOL_CONNECTION:
        return rp_http_filter(service_of(socket)->visits.host, socket);
    case LWS_CALLBACK_ESTABLISHED:
        rp_connection_open(user, socket, &service_of(socket)->visits);
        break;
    case LWS_CALLBACK_RECEIVE:
        rp_connection_receive(user, (rp_bytes){data, size});
        break;
    case LWS_CALLBACK_RECEIVE_PONG:
        rp_connection_note_pong(user);
        break;
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return rp_connection_write(user, service_of(socket)->buffer);
    case LWS_CALLBACK_TIMER:
        on_timer(socket, user);
        break;
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        on_goodbye(user, (rp_bytes){data, size});
        break;
    case LWS_CALLBACK_CLOSED:
        if (user) {
            rp_connection_close(user);
        }
        break;
    case LWS_CALLBACK_RAW_ADOPT: /* what CONNECT makes of a socket, with no deadline */
        return RP_HANG_UP;
    default:
        break;
    }
    return RP_GO_ON;
}

struct lws_protocols rp_service_protocol(rp_service *service) {
    return (struct lws_protocols){.name = RP_SUBPROTOCOL,
                                  .callback = on_event,
                                  .per_session_data_size = sizeof(rp_connection),
                                  .rx_buffer_size = RP_SERVICE_BUFFER_BYTES,
                                  .user = service};
}

#include "server/transport.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define NS_PER_MS INT64_C(1000000)

static int64_t timeout_from_now(const rp_transport *transport) {
    return rp_now_ns() + transport->timeout_ms * NS_PER_MS;
}

void rp_transport_start_deadline(rp_transport *transport) {
    transport->deadline_ns = timeout_from_now(transport);
}

void rp_transport_end_deadline(rp_transport *transport) {
    transport->deadline_ns = 0;
}

rp_status rp_transport_timed_out(const rp_transport *transport) {
    return rp_fail(RP_TIMED_OUT, "the server did not answer within %d ms", transport->timeout_ms);
}

static rp_status await_events(rp_transport *transport, short events) {
    struct pollfd request = {transport->socket, events, 0};
    int64_t end = transport->deadline_ns ? transport->deadline_ns : timeout_from_now(transport);
    int ready = 0;
    do {
        int64_t left = rp_max_i64(end - rp_now_ns(), 0);
        if (left == 0 && transport->deadline_ns) {
            ready = 0;
            break;
        }
        ready = poll(&request, 1, (int)rp_ceil_div(left, NS_PER_MS));
    } while (ready < 0 && errno == EINTR);
    if (ready < 0) {
        return rp_fail(RP_IO_ERROR, "cannot wait for the server: %s", strerror(errno));
    }
    return ready == 0 ? rp_transport_timed_out(transport) : RP_OK;
}

rp_status rp_transport_wait(rp_transport *transport, bool sending) {
    return transport->tls && rp_tls_has_input(transport->tls)
               ? RP_OK
               : await_events(transport, (short)(POLLIN | (sending ? POLLOUT : 0)));
}

static bool is_loopback(const struct addrinfo *peer) {
    const struct sockaddr_in *v4 = (const void *)peer->ai_addr;
    const struct sockaddr_in6 *v6 = (const void *)peer->ai_addr;
    return peer->ai_family == AF_INET
               ? ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static rp_status start_tls(rp_transport *transport, const rp_tls_settings *settings,
                           const char *host) {
    RP_TRY(rp_tls_create(settings, host, transport->socket, &transport->tls));
    transport->is_private = true;
    for (;;) {
        short events = 0;
        RP_TRY(rp_tls_shake_hands(transport->tls, &events));
        if (!events) {
            return RP_OK;
        }
        RP_TRY(await_events(transport, events));
    }
}

static rp_status unreachable(int error) {
    return rp_fail(RP_UNAVAILABLE, "cannot connect: %s", strerror(error));
}

static rp_status connect_to(rp_transport *transport, const struct addrinfo *peer) {
    transport->socket = socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (transport->socket < 0) {
        return unreachable(errno);
    }
    transport->is_private = is_loopback(peer);
    /* The layer above gathers small messages itself. */
    setsockopt(transport->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(transport->socket, peer->ai_addr, peer->ai_addrlen) < 0 && errno != EINPROGRESS) {
        return unreachable(errno);
    }
    RP_TRY(rp_transport_wait(transport, true));
    int error = 0;
    if (getsockopt(transport->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error})) {
        error = errno;
    }
    return error ? unreachable(error) : RP_OK;
}

rp_status rp_transport_connect(const rp_address *address, const rp_tls_settings *tls,
                               int timeout_ms, rp_transport *out_transport) {
    *out_transport = (rp_transport){.socket = -1, .timeout_ms = timeout_ms};
    char port[8];
    snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *peers = NULL;
    /* The system's resolver keeps deadlines of its own. */
    int error = getaddrinfo(address->host, port, &hints, &peers);
    if (error) {
        return rp_fail(RP_UNAVAILABLE, "cannot find the host: %s", gai_strerror(error));
    }
    rp_transport_start_deadline(out_transport);
    rp_status status = RP_OK;
    for (const struct addrinfo *peer = peers; peer && out_transport->socket < 0;
         peer = peer->ai_next) {
        rp_status_free(status);
        status = connect_to(out_transport, peer);
        if (status) {
            rp_transport_close(out_transport);
        }
    }
    freeaddrinfo(peers);
    return status || !address->tls ? status : start_tls(out_transport, tls, address->host);
}

void rp_transport_close(rp_transport *transport) {
    rp_tls_release(transport->tls);
    transport->tls = NULL;
    if (transport->socket >= 0) {
        close(transport->socket);
    }
    transport->socket = -1;
}

static rp_status count_moved(ssize_t result, size_t *out_moved) {
    *out_moved = result > 0 ? (size_t)result : 0;
    if (result < 0 && errno != EAGAIN && errno != EINTR) {
        return rp_fail(RP_UNAVAILABLE, "the connection was lost: %s", strerror(errno));
    }
    return RP_OK;
}

bool rp_transport_has_hung_up(const rp_transport *transport) {
    return poll(&(struct pollfd){.fd = transport->socket, .events = POLLRDHUP}, 1, 0) > 0;
}

rp_status rp_transport_send(rp_transport *transport, rp_bytes bytes, size_t *out_sent) {
    return count_moved(transport->tls
                           ? rp_tls_send(transport->tls, bytes.data, bytes.size)
                           : send(transport->socket, bytes.data, bytes.size, MSG_NOSIGNAL),
                       out_sent);
}

rp_status rp_transport_receive(rp_transport *transport, void *buffer, size_t capacity,
                               size_t *out_received) {
    ssize_t result = transport->tls ? rp_tls_receive(transport->tls, buffer, capacity)
                                    : recv(transport->socket, buffer, capacity, 0);
    RP_TRY(count_moved(result, out_received));
    return result == 0 ? rp_fail(RP_UNAVAILABLE, "the connection was lost: the server closed it")
                       : RP_OK;
}

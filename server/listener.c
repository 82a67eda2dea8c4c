#include "server/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

/* Asks no resolver, so no name can turn out to mean another interface. */
static bool find_loopback(const rp_address *address, socket_address *out_address) {
    const char *host = strcasecmp(address->host, "localhost") == 0 ? "127.0.0.1" : address->host;
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    if (inet_pton(AF_INET, host, &v4.sin_addr) == 1) {
        out_address->v4 = v4;
        return ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    out_address->v6 =
        (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    return inet_pton(AF_INET6, host, &out_address->v6.sin6_addr) == 1 &&
           IN6_IS_ADDR_LOOPBACK(&out_address->v6.sin6_addr);
}

static rp_status resolve(const rp_address *address, socket_address *out_address) {
    struct addrinfo *found = NULL;
    int error =
        getaddrinfo(address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error) {
        return rp_fail(RP_NOT_FOUND, "cannot find the host: %s", gai_strerror(error));
    }
    memcpy(out_address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    bool v4 = out_address->any.sa_family == AF_INET;
    *(v4 ? &out_address->v4.sin_port : &out_address->v6.sin6_port) = htons(address->port);
    return RP_OK;
}

static rp_address describe(const socket_address *address) {
    bool v4 = address->any.sa_family == AF_INET;
    rp_address result = {.port = ntohs(v4 ? address->v4.sin_port : address->v6.sin6_port)};
    inet_ntop(address->any.sa_family,
              v4 ? (const void *)&address->v4.sin_addr : (const void *)&address->v6.sin6_addr,
              result.host, sizeof result.host);
    return result;
}

/* Replaces `address` with the one that was bound. */
static bool bind_and_listen(int listener, socket_address *address) {
    socklen_t size = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    /* So that a restart need not wait until the old connections have faded. */
    return setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(listener, &address->any, size) == 0 && listen(listener, SOMAXCONN) == 0 &&
           getsockname(listener, &address->any, &size) == 0;
}

rp_status rp_listener_open(const char *address, bool anywhere, int *out_socket,
                           rp_address *out_bound) {
    rp_address wanted;
    RP_TRY(rp_address_parse(address, &wanted));
    socket_address place = {0};
    if (!find_loopback(&wanted, &place)) {
        RP_TRY(anywhere ? resolve(&wanted, &place)
                        : rp_fail(RP_INVALID_ARGUMENT,
                                  "beyond loopback a server needs TLS (--key or --tls-cert) and "
                                  "authentication (--token-file or --allow-keys), or --insecure"));
    }
    int listener = socket(place.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0) {
        return rp_fail(RP_IO_ERROR, "%s", strerror(errno));
    }
    if (!bind_and_listen(listener, &place)) {
        rp_status status = rp_fail(RP_IO_ERROR, "%s", strerror(errno));
        close(listener);
        return status;
    }
    *out_socket = listener;
    *out_bound = describe(&place);
    return RP_OK;
}

rp_address_text rp_socket_peer(int connection) {
    socket_address peer = {0};
    getpeername(connection, &peer.any, &(socklen_t){sizeof peer});
    if (peer.any.sa_family != AF_INET && peer.any.sa_family != AF_INET6) {
        return (rp_address_text){""};
    }
    rp_address address = describe(&peer);
    return rp_address_format(&address);
}

int rp_listener_accept(int listener) {
    int connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
        setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return connection;
}

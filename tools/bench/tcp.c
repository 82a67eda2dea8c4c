#include "bench/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct exchange {
    size_t sent;
    size_t received;
} exchange;

/* The sockets block, and no signal has a handler, so a call moves all or fails. */
static bool send_all(int connection, const void *data, size_t size) {
    return size == 0 || send(connection, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool receive_all(int connection, void *buffer, size_t size) {
    return size == 0 || recv(connection, buffer, size, MSG_WAITALL) == (ssize_t)size;
}

static void send_at_once(int connection) {
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static _Noreturn void answer(int connection, size_t most) {
    send_at_once(connection);
    void *buffer = mmap(NULL, most, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED) {
        _exit(EXIT_FAILURE);
    }
    madvise(buffer, most, MADV_HUGEPAGE);
    memset(buffer, 1, most);
    exchange next;
    while (receive_all(connection, &next, sizeof next) && next.sent <= most &&
           next.received <= most && receive_all(connection, buffer, next.sent) &&
           send_all(connection, buffer, next.received)) {
    }
    _exit(0);
}

static rp_status failure(void) {
    return rp_fail(RP_IO_ERROR, "TCP on loopback: %s", strerror(errno));
}

/* Gives the other end, or -1. */
static int connect_to_self(int connection, int listener) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    bool connected = bind(listener, any, sizeof address) == 0 && listen(listener, 1) == 0 &&
                     getsockname(listener, any, &(socklen_t){sizeof address}) == 0 &&
                     connect(connection, any, sizeof address) == 0;
    return connected ? accept(listener, NULL, NULL) : -1;
}

rp_status tcp_start(size_t most, tcp_peer *out_peer) {
    *out_peer = (tcp_peer){.socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int other_end = connect_to_self(out_peer->socket, listener);
    out_peer->process = other_end >= 0 ? fork() : -1;
    if (out_peer->process == 0) {
        close(out_peer->socket);
        answer(other_end, most);
    }
    rp_status status = out_peer->process < 0 ? failure() : RP_OK;
    close(other_end);
    close(listener);
    send_at_once(out_peer->socket);
    return status;
}

void tcp_stop(tcp_peer *peer) {
    if (peer->process > 0) {
        shutdown(peer->socket, SHUT_RDWR);
        waitpid(peer->process, NULL, 0);
    }
    close(peer->socket);
}

rp_status tcp_exchange(const tcp_peer *peer, void *buffer, size_t sent, size_t received) {
    const exchange next = {sent, received};
    return send_all(peer->socket, &next, sizeof next) && send_all(peer->socket, buffer, sent) &&
                   receive_all(peer->socket, buffer, received)
               ? RP_OK
               : failure();
}

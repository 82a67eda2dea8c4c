#include "tests/server/proxy.h"

#include "tests/server/peers.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#define POLL_MS 5

/* Gives whether the connection goes on. */
static bool pass_on(int from, int to, uint64_t *budget) {
    char buffer[1 << 16];
    ssize_t size = recv(from, buffer, *budget < sizeof buffer ? *budget : sizeof buffer, 0);
    *budget -= size > 0 ? (uint64_t)size : 0;
    return size > 0 && send(to, buffer, (size_t)size, MSG_NOSIGNAL) == size && *budget > 0;
}

/* Swallowing ends when the client tries again. */
static void relay(proxy *self, int client, int server, uint64_t budget) {
    struct pollfd ends[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
    for (bool open = true; open && !self->stopping && !self->cut_now;) {
        bool ready = poll(ends, 2, POLL_MS) > 0;
        if (self->swallowing) {
            open = poll(&(struct pollfd){self->listener, POLLIN, 0}, 1, POLL_MS) == 0;
            continue;
        }
        for (int i = 0; i < 2 && open && ready; i++) {
            open = !ends[i].revents || pass_on(ends[i].fd, ends[1 - i].fd, &budget);
        }
    }
    self->cuts_left -= budget == 0;
}

static void *run_proxy(void *argument) {
    proxy *self = argument;
    unsigned seed = 1;
    int stranded = -1; /* the server's end of a swallowed connection, which hears of no end */
    while (!self->stopping) {
        if (poll(&(struct pollfd){self->listener, POLLIN, 0}, 1, POLL_MS) <= 0) {
            continue;
        }
        int client = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
        int server = self->refusing ? -1 : dial(self->target);
        uint32_t spread = self->most_bytes - self->least_bytes + 1;
        uint64_t budget = self->least_bytes + (uint32_t)rand_r(&seed) % spread;
        if (server >= 0) {
            setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            relay(self, client, server, self->cuts_left > 0 ? budget : UINT64_MAX);
        }
        close(client);
        if (atomic_exchange(&self->swallowing, false) && stranded < 0) {
            stranded = server;
        } else if (server >= 0) {
            close(server);
        }
        self->cut_now = false;
    }
    if (stranded >= 0) {
        close(stranded);
    }
    return NULL;
}

void proxy_start(proxy *self, const char *target) {
    char url[32];
    self->target = target;
    self->listener = bind_loopback(url);
    snprintf(self->url, sizeof self->url, "%.*s%s", (int)strcspn(target, ":"), target,
             strchr(url, ':'));
    cr_assert_eq(listen(self->listener, 8), 0);
    cr_assert_eq(pthread_create(&self->thread, NULL, run_proxy, self), 0);
}

void proxy_stop(proxy *self) {
    self->stopping = true;
    pthread_join(self->thread, NULL);
    close(self->listener);
}

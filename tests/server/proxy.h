/* A TCP proxy on loopback before a test's server, for one connection at a time, which it can cut.
 */
#ifndef RP_TESTS_SERVER_PROXY_H
#define RP_TESTS_SERVER_PROXY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef struct proxy {
    /* While cuts are left, each connection is cut after a random number of bytes within these
     * bounds, counting both directions. Set them before the start. */
    uint32_t least_bytes;
    uint32_t most_bytes;
    atomic_int cuts_left;

    atomic_bool cut_now;
    atomic_bool swallowing; /* the present connection stays open, and passes nothing on */
    atomic_bool refusing;   /* it closes new connections at once */

    char url[40];
    _Atomic(const char *) target;
    int listener;
    atomic_bool stopping;
    pthread_t thread;
} proxy;

void proxy_start(proxy *self, const char *target);
void proxy_stop(proxy *self);

#endif

/* The listening socket. We bind it ourselves: libwebsockets takes an address as a hint, may listen
 * on every interface instead, and does not say why a bind failed. */
#ifndef RP_SERVER_LISTENER_H
#define RP_SERVER_LISTENER_H

#include "server/address.h"

/* Refuses any address but loopback, before it makes a socket. `out_bound` has the numeric host and
 * the port that was picked. */
RP_MUST_USE rp_status rp_listener_open(const char *address, int *out_socket, rp_address *out_bound);

/* A connection that never blocks, or -1 with errno set. */
int rp_listener_accept(int listener);

#endif

/* The listening socket. We bind it ourselves: libwebsockets takes an address as a hint, may listen
 * on every interface instead, and does not say why a bind failed. */
#ifndef RP_SERVER_LISTENER_H
#define RP_SERVER_LISTENER_H

#include "server/address.h"

/* Unless it may listen `anywhere`, it refuses any address but loopback before it makes a socket.
 * `out_bound` has the numeric host and the port that was picked. */
RP_MUST_USE rp_status rp_listener_open(const char *address, bool anywhere, int *out_socket,
                                       rp_address *out_bound);

/* The other end of a connection; empty if that is no IP address. */
rp_address_text rp_socket_peer(int connection);

/* A connection that never blocks, or -1 with errno set. */
int rp_listener_accept(int listener);

#endif

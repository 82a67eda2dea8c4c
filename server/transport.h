/* A client's byte stream to a server. Only rp_transport_connect and rp_transport_wait block, and
 * both have a deadline. Nothing above this layer sees the socket. */
#ifndef RP_SERVER_TRANSPORT_H
#define RP_SERVER_TRANSPORT_H

#include "base/bytes.h"
#include "server/address.h"
#include "server/tls.h"

typedef struct rp_transport {
    int socket;
    rp_tls *tls;     /* NULL for plain TCP */
    bool is_private; /* nothing between the two ends can read it: it has TLS, or is on loopback */
    int timeout_ms;  /* for one wait */
    int64_t deadline_ns; /* for all waits together, or 0 */
} rp_transport;

/* Leaves a deadline running, for the handshake that follows. `tls` is for a wss address. */
RP_MUST_USE rp_status rp_transport_connect(const rp_address *address, const rp_tls_settings *tls,
                                           int timeout_ms, rp_transport *out_transport);
void rp_transport_close(rp_transport *transport);

/* While a deadline runs, one timeout bounds the whole exchange, however lively the server is. */
void rp_transport_start_deadline(rp_transport *transport);
void rp_transport_end_deadline(rp_transport *transport);

/* The error for a server that has been silent for the timeout. */
RP_MUST_USE rp_status rp_transport_timed_out(const rp_transport *transport);

/* Waits until bytes have arrived or, if `sending`, until more can be sent. */
RP_MUST_USE rp_status rp_transport_wait(rp_transport *transport, bool sending);

/* Whether the server has closed its end, even if some of its bytes are still unread. */
bool rp_transport_has_hung_up(const rp_transport *transport);

/* Both move what can be moved at once, which may be nothing. The end of the stream is an error. */
RP_MUST_USE rp_status rp_transport_send(rp_transport *transport, rp_bytes bytes, size_t *out_sent);
RP_MUST_USE rp_status rp_transport_receive(rp_transport *transport, void *buffer, size_t capacity,
                                           size_t *out_received);

#endif

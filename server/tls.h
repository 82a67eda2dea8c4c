/* TLS for both ends. OpenSSL's TLS library is loaded, and set up, by the first call that needs it.
 */
#ifndef RP_SERVER_TLS_H
#define RP_SERVER_TLS_H

#include "server/identity.h"

/* A server's end, which libwebsockets runs. */

/* A client that is asked for a key may show any, or none: whom to let in is decided later. */
RP_MUST_USE rp_status rp_tls_set_up_server(SSL_CTX *context, const rp_identity *identity,
                                           bool ask_for_key);
/* Empty if `connection` is NULL, or its other end has shown no key. */
rp_fingerprint rp_tls_peer(const SSL *connection);

/* A client's end. No call blocks or raises SIGPIPE. */

/* Whom a client trusts, and who it is. Any may be NULL. */
typedef struct rp_tls_settings {
    const char *ca;           /* a file of certificates, in place of the system's */
    const char *fingerprints; /* with commas between; they suffice unless `ca` is set too */
    const char *key;          /* a file */
} rp_tls_settings;

typedef struct rp_tls rp_tls;

RP_MUST_USE rp_status rp_tls_create(const rp_tls_settings *settings, const char *host, int socket,
                                    rp_tls **out_tls);
void rp_tls_release(rp_tls *tls);

/* Goes as far as it can. `out_events` is what to poll for, or 0 once the server is verified. */
RP_MUST_USE rp_status rp_tls_shake_hands(rp_tls *tls, short *out_events);

/* As send and recv on a socket that does not block. */
ssize_t rp_tls_send(rp_tls *tls, const void *data, size_t size);
ssize_t rp_tls_receive(rp_tls *tls, void *buffer, size_t capacity);
/* Whether it holds bytes that polling the socket would not show. */
bool rp_tls_has_input(const rp_tls *tls);

#endif

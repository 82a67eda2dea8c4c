/* A private key and the certificates that present it. A bare key signs a certificate for itself,
 * which TLS needs and nobody trusts: the other end goes by the key's fingerprint. */
#ifndef RP_SERVER_IDENTITY_H
#define RP_SERVER_IDENTITY_H

#include "base/bytes.h"
#include "reprise/server.h"

#include <openssl/x509.h>

/* All zero is no identity. */
typedef struct rp_identity {
    EVP_PKEY *key;
    X509 *certificate;
    STACK_OF(X509) * chain; /* the certificates that follow the first; may be NULL */
    rp_fingerprint fingerprint;
} rp_identity;

/* `certificate_path` is NULL for a bare key. The caller releases the identity, whatever happens. */
RP_MUST_USE rp_status rp_identity_load(const char *key_path, const char *certificate_path,
                                       rp_identity *out_identity);
void rp_identity_release(rp_identity *identity);

/* Empty for NULL. */
rp_fingerprint rp_fingerprint_of(const EVP_PKEY *key);

/* Takes either case, and the digits alone too. The error does not repeat the text. */
RP_MUST_USE rp_status rp_fingerprint_parse(const char *text, size_t size,
                                           rp_fingerprint *out_fingerprint);

/* "<what>: <OpenSSL's reason>". It empties this thread's queue of OpenSSL's errors. */
RP_MUST_USE rp_status rp_openssl_failure(rp_code code, const char *what);

#endif

/* Who a client is and whom it trusts, from its options or else from the environment. */
#ifndef RP_SERVER_CREDENTIALS_H
#define RP_SERVER_CREDENTIALS_H

#include "server/tls.h"

/* Each is NULL, or from malloc. */
typedef struct rp_credentials {
    char *token;
    char *ca;
    char *key;
    char *fingerprints;
} rp_credentials;

/* The caller releases them, whatever happens. */
RP_MUST_USE rp_status rp_credentials_gather(const rp_device_options *options, bool has_tls,
                                            rp_credentials *out_credentials);
void rp_credentials_release(rp_credentials *credentials);

static inline rp_tls_settings rp_credentials_for_tls(const rp_credentials *credentials) {
    return (rp_tls_settings){credentials->ca, credentials->fingerprints, credentials->key};
}

#endif

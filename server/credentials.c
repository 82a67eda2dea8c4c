#include "server/credentials.h"

#include "server/protocol.h"

#include <stdlib.h>
#include <string.h>

/* An empty option overrides the variable with nothing. */
static rp_status choose(const char *option, const char *variable, char **out_text) {
    const char *text = option ? option : getenv(variable);
    if (!text || !*text) {
        return RP_OK;
    }
    *out_text = strdup(text);
    return *out_text ? RP_OK : rp_out_of_memory();
}

rp_status rp_credentials_gather(const rp_device_options *options, bool has_tls,
                                rp_credentials *out_credentials) {
    rp_credentials *chosen = out_credentials;
    *chosen = (rp_credentials){0};
    RP_TRY(choose(options->token, "REPRISE_TOKEN", &chosen->token));
    RP_TRY(choose(options->ca, "REPRISE_CA", &chosen->ca));
    RP_TRY(choose(options->key, "REPRISE_KEY", &chosen->key));
    RP_TRY(
        choose(options->server_fingerprint, "REPRISE_SERVER_FINGERPRINT", &chosen->fingerprints));
    if (chosen->token && strlen(chosen->token) > RP_MAX_TOKEN_BYTES) {
        return rp_fail(RP_INVALID_ARGUMENT, "a token has at most %d bytes", RP_MAX_TOKEN_BYTES);
    }
    if (chosen->fingerprints && !has_tls) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "a server's key is pinned, but only wss:// can check it");
    }
    return RP_OK;
}

void rp_credentials_release(rp_credentials *credentials) {
    if (credentials->token) {
        OPENSSL_cleanse(credentials->token, strlen(credentials->token));
    }
    free(credentials->token);
    free(credentials->ca);
    free(credentials->key);
    free(credentials->fingerprints);
    *credentials = (rp_credentials){0};
}

/* Random bytes that stand for a right: to resume a session, or to take a tensor. */
#ifndef RP_SERVER_SECRET_H
#define RP_SERVER_SECRET_H

#include "base/bytes.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

typedef struct rp_secret {
    uint8_t bytes[32];
} rp_secret;

/* Up to 256 bytes come whole or not at all. */
static inline RP_MUST_USE rp_status rp_draw_random(void *bytes, size_t size) {
    return TEMP_FAILURE_RETRY(getrandom(bytes, size, 0)) < 0
               ? rp_fail(RP_IO_ERROR, "cannot get random bytes: %s", strerror(errno))
               : RP_OK;
}

static inline RP_MUST_USE rp_status rp_secret_draw(rp_secret *out_secret) {
    return rp_draw_random(out_secret->bytes, sizeof out_secret->bytes);
}

static inline rp_bytes rp_secret_bytes(const rp_secret *secret) {
    return (rp_bytes){secret->bytes, sizeof secret->bytes};
}

/* In a time that does not depend on the content of either. */
static inline bool rp_secret_matches(const rp_secret *secret, rp_bytes given) {
    return given.size == sizeof secret->bytes &&
           CRYPTO_memcmp(secret->bytes, given.data, given.size) == 0;
}

#endif

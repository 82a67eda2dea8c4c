/* Addresses and URLs as people type them. */
#ifndef RP_SERVER_ADDRESS_H
#define RP_SERVER_ADDRESS_H

#include "reprise/status.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct rp_address {
    char host[256]; /* an IPv6 address without its brackets */
    uint16_t port;
    bool tls; /* whether a URL has wss */
} rp_address;

typedef struct rp_address_text {
    char text[280];
} rp_address_text;

/* "HOST[:PORT]". Errors do not repeat the text. */
RP_MUST_USE rp_status rp_address_parse(const char *text, rp_address *out_address);
rp_address_text rp_address_format(const rp_address *address);
/* With the scheme before it. */
rp_address_text rp_url_format(const rp_address *address);
/* By their text: two names of one host do not match. */
bool rp_addresses_match(const rp_address *one, const rp_address *other);

/* "ws[s]://HOST[:PORT][/INDEX]". Errors do not repeat the text. */
RP_MUST_USE rp_status rp_url_parse(const char *url, rp_address *out_address, uint32_t *out_index);

#endif

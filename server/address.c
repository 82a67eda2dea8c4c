#include "server/address.h"

#include "reprise/server.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._" DIGITS
#define IPV6_CHARACTERS "abcdefABCDEF:." DIGITS

/* Each take_ function moves `text` past what it accepts. */
static bool take_prefix(const char **text, const char *prefix) {
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

static bool take_number(const char **text, uint32_t greatest, uint32_t *out_number) {
    size_t length = strspn(*text, DIGITS);
    uint64_t number = 0;
    for (size_t i = 0; i < length && number <= greatest; i++) {
        number = 10 * number + (uint64_t)((*text)[i] - '0');
    }
    *text += length;
    *out_number = (uint32_t)number;
    return length > 0 && number <= greatest;
}

static bool take_host(const char **text, rp_address *address) {
    bool bracketed = take_prefix(text, "[");
    size_t length = strspn(*text, bracketed ? IPV6_CHARACTERS : NAME_CHARACTERS);
    if (length == 0 || length >= sizeof address->host) {
        return false;
    }
    memcpy(address->host, *text, length);
    address->host[length] = '\0';
    *text += length;
    return !bracketed || take_prefix(text, "]");
}

/* The address must be followed by the end of the text, or by `terminator`. */
static rp_status take_address(const char **text, char terminator, rp_address *address) {
    if (!take_host(text, address) || (**text && **text != ':' && **text != terminator)) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the host must be a name, an IPv4 address or an IPv6 address in brackets");
    }
    uint32_t port = RP_DEFAULT_PORT;
    if (take_prefix(text, ":") &&
        (!take_number(text, UINT16_MAX, &port) || (**text && **text != terminator))) {
        return rp_fail(RP_INVALID_ARGUMENT, "the port must be a number from 0 to 65535");
    }
    address->port = (uint16_t)port;
    return RP_OK;
}

rp_status rp_address_parse(const char *text, rp_address *out_address) {
    out_address->tls = false;
    return take_address(&text, '\0', out_address);
}

static rp_address_text format(const char *scheme, const rp_address *address) {
    rp_address_text result;
    snprintf(result.text, sizeof result.text, strchr(address->host, ':') ? "%s[%s]:%d" : "%s%s:%d",
             scheme, address->host, address->port);
    return result;
}

rp_address_text rp_address_format(const rp_address *address) {
    return format("", address);
}

rp_address_text rp_url_format(const rp_address *address) {
    return format(address->tls ? "wss://" : "ws://", address);
}

bool rp_addresses_match(const rp_address *one, const rp_address *other) {
    return one->tls == other->tls && one->port == other->port &&
           strcasecmp(one->host, other->host) == 0;
}

rp_status rp_url_parse(const char *url, rp_address *out_address, uint32_t *out_index) {
    out_address->tls = take_prefix(&url, "wss://");
    if (!out_address->tls && !take_prefix(&url, "ws://")) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "a server's URL has the form ws://HOST[:PORT][/INDEX], or wss:// for TLS");
    }
    RP_TRY(take_address(&url, '/', out_address));
    *out_index = 0;
    if (take_prefix(&url, "/") && *url && (!take_number(&url, UINT32_MAX, out_index) || *url)) {
        return rp_fail(RP_INVALID_ARGUMENT, "the path must be the index of a device, such as /0");
    }
    return RP_OK;
}

#include "server/upgrade.h"

#include "server/protocol.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LONGEST_RESPONSE 8192

rp_upgrade rp_upgrade_start(const uint8_t nonce[RP_UPGRADE_NONCE_BYTES], const rp_address *address,
                            rp_writer *request) {
    rp_upgrade upgrade;
    EVP_EncodeBlock((uint8_t *)upgrade.key, nonce, RP_UPGRADE_NONCE_BYTES);
    rp_print(request,
             "GET / HTTP/1.1\r\n"
             "Host: %s\r\n"
             "Upgrade: websocket\r\n"
             "Connection: Upgrade\r\n"
             "Sec-WebSocket-Version: 13\r\n"
             "Sec-WebSocket-Key: %s\r\n"
             "Sec-WebSocket-Protocol: " RP_SUBPROTOCOL "\r\n"
             "\r\n",
             rp_address_format(address).text, upgrade.key);
    return upgrade;
}

rp_status rp_upgrade_prove(const rp_upgrade *upgrade, rp_upgrade_proof *out_proof) {
    char text[64];
    int length =
        snprintf(text, sizeof text, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", upgrade->key);
    uint8_t digest[20];
    if (!EVP_Digest(text, (size_t)length, digest, NULL, EVP_sha1(), NULL)) {
        return rp_fail(RP_UNSUPPORTED, "OpenSSL refuses SHA-1, which WebSocket needs");
    }
    EVP_EncodeBlock((uint8_t *)out_proof->text, digest, sizeof digest);
    return RP_OK;
}

typedef struct header_value {
    char text[128];
} header_value;

/* Without the blanks round it; empty if there is no such header. */
static header_value find_header(const char *response, const char *name) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "\r\n%s:", name);
    header_value value = {""};
    const char *start = strcasestr(response, pattern);
    if (start) {
        start += strlen(pattern);
        start += strspn(start, " \t");
        size_t length = strcspn(start, "\r");
        while (length > 0 && strchr(" \t", start[length - 1])) {
            length--;
        }
        rp_copy_printable(value.text, sizeof value.text,
                          (rp_bytes){(const uint8_t *)start, length});
    }
    return value;
}

static rp_status check_response(const rp_upgrade *upgrade, const char *response) {
    static const char accepted[] = "HTTP/1.1 101";
    if (strncmp(response, accepted, strlen(accepted)) != 0) {
        char line[128];
        rp_copy_printable(line, sizeof line,
                          (rp_bytes){(const uint8_t *)response, strcspn(response, "\r")});
        /* Such is the answer of a proxy that cannot reach the server just now. */
        bool passing = strncmp(response, "HTTP/1.1 50", strlen("HTTP/1.1 50")) == 0;
        return rp_fail(passing ? RP_UNAVAILABLE : RP_PROTOCOL_ERROR,
                       "the server refused a WebSocket: %s", line);
    }
    rp_upgrade_proof proof;
    RP_TRY(rp_upgrade_prove(upgrade, &proof));
    const struct {
        const char *name;
        const char *value;
        int (*compare)(const char *, const char *);
    } expected[] = {
        {"Upgrade", "websocket", strcasecmp},
        {"Sec-WebSocket-Accept", proof.text, strcmp},
        {"Sec-WebSocket-Protocol", RP_SUBPROTOCOL, strcmp},
        {"Sec-WebSocket-Extensions", "", strcmp},
    };
    for (size_t i = 0; i < sizeof expected / sizeof expected[0]; i++) {
        header_value value = find_header(response, expected[i].name);
        if (expected[i].compare(value.text, expected[i].value) != 0) {
            return rp_fail(RP_PROTOCOL_ERROR, "not a Reprise server: %s is \"%s\", not \"%s\"",
                           expected[i].name, value.text, expected[i].value);
        }
    }
    if (!strcasestr(find_header(response, "Connection").text, "upgrade")) {
        return rp_fail(RP_PROTOCOL_ERROR, "not a Reprise server: Connection is not \"Upgrade\"");
    }
    return RP_OK;
}

rp_status rp_upgrade_check(const rp_upgrade *upgrade, rp_bytes received, size_t *out_size) {
    *out_size = 0;
    if (memcmp(received.data, "HTTP/", received.size < 5 ? received.size : 5) != 0) {
        return rp_fail(RP_PROTOCOL_ERROR, "not a Reprise server: it does not speak HTTP");
    }
    size_t searched = received.size < LONGEST_RESPONSE ? received.size : LONGEST_RESPONSE;
    const uint8_t *end = memmem(received.data, searched, "\r\n\r\n", 4);
    if (!end) {
        return searched < LONGEST_RESPONSE
                   ? RP_OK
                   : rp_fail(RP_PROTOCOL_ERROR, "not a Reprise server: its headers exceed %d bytes",
                             LONGEST_RESPONSE);
    }
    *out_size = (size_t)(end - received.data) + 4;
    char response[LONGEST_RESPONSE + 1];
    memcpy(response, received.data, *out_size);
    response[*out_size] = '\0';
    return check_response(upgrade, response);
}

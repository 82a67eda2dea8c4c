/* The client's half of the HTTP exchange that opens a WebSocket (RFC 6455, section 4.1). */
#ifndef RP_SERVER_UPGRADE_H
#define RP_SERVER_UPGRADE_H

#include "base/bytes.h"
#include "server/address.h"

#define RP_UPGRADE_NONCE_BYTES 16

typedef struct rp_upgrade {
    char key[25]; /* the nonce in base 64 */
} rp_upgrade;

rp_upgrade rp_upgrade_start(const uint8_t nonce[RP_UPGRADE_NONCE_BYTES], const rp_address *address,
                            rp_writer *request);

/* Judges the bytes that have arrived so far. `out_size` is the size of an acceptable response, or 0
 * if more must arrive first. */
RP_MUST_USE rp_status rp_upgrade_check(const rp_upgrade *upgrade, rp_bytes received,
                                       size_t *out_size);

/* The value of Sec-WebSocket-Accept that proves a server has understood the request. */
typedef struct rp_upgrade_proof {
    char text[29];
} rp_upgrade_proof;
RP_MUST_USE rp_status rp_upgrade_prove(const rp_upgrade *upgrade, rp_upgrade_proof *out_proof);

#endif

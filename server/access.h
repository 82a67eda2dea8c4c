/* Who may come in. Nothing here changes once it is loaded. */
#ifndef RP_SERVER_ACCESS_H
#define RP_SERVER_ACCESS_H

#include "server/address.h"
#include "server/identity.h"
#include "server/protocol.h"
#include "server/secret.h"

/* A token or a fingerprint is kept as its hash, so that comparing does not even show its length. */
typedef struct rp_pass {
    rp_secret hash;
    char name[64];
} rp_pass;

/* All zero lets every client in, and no web page. */
typedef struct rp_access {
    rp_writer tokens; /* of rp_pass; a list that is set is never empty */
    rp_writer keys;
    rp_writer origins; /* each with its final zero */
    rp_authorizer authorize;
    void *context;
} rp_access;

/* The caller releases it, whatever happens. */
RP_MUST_USE rp_status rp_access_load(const rp_server_options *options, rp_access *out_access);
void rp_access_release(rp_access *access);

bool rp_access_authenticates(const rp_access *access);
bool rp_access_allows_origin(const rp_access *access, const char *origin);

/* The other end of a connection. */
typedef struct rp_guest {
    rp_address_text address;
    rp_fingerprint key;
    rp_secret token;  /* its hash */
    const char *name; /* lasts as long as the rp_access */
    uint32_t device;
    uint64_t session; /* its number, once it has one */
} rp_guest;

/* Gives the guest its name. */
RP_MUST_USE rp_status rp_access_admit(const rp_access *access, rp_bytes token, rp_guest *guest);

/* Whether they have shown the same key and token, for the same device. */
bool rp_guests_match(const rp_guest *one, const rp_guest *other);

#endif

/* What a server offers to all its sessions. Nothing in it changes while the server runs. */
#ifndef RP_SERVER_HOST_H
#define RP_SERVER_HOST_H

#include "engine/engine.h"
#include "reprise/server.h"

/* docs/protocol.md states the defaults. */
typedef struct rp_server_limits {
    size_t sessions;
    uint64_t message_bytes;
    size_t queue_bytes; /* of each of a session's two queues, which may overshoot by one message */
    int handshake_ms;   /* for the HTTP request, again for hello, and again for a farewell */
    int unread_ms;      /* how long a full queue of replies may stand still */
} rp_server_limits;

extern const rp_server_limits rp_default_server_limits;

typedef struct rp_hosted_device {
    char name[sizeof((rp_device_info){0}.name)];
    rp_engine *engine;
} rp_hosted_device;

typedef struct rp_host {
    rp_server_limits limits;
    rp_hosted_device *devices;
    size_t device_count;
    int doorbell; /* an eventfd that the service thread watches */
} rp_host;

/* Wakes the service thread. Safe in a signal handler. */
void rp_host_ring(const rp_host *host);

RP_MUST_USE rp_status rp_server_create_limited(const rp_server_options *options,
                                               const rp_server_limits *limits,
                                               rp_server **out_server);

#endif

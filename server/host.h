/* What a server offers to all its sessions. Only the offers, the telemetry and `stopping` change
 * while it runs. */
#ifndef RP_SERVER_HOST_H
#define RP_SERVER_HOST_H

#include "engine/engine.h"
#include "server/offers.h"
#include "server/pull.h"
#include "server/telemetry.h"

typedef struct rp_hosted_device {
    char name[sizeof((rp_device_info){0}.name)];
    rp_engine *engine;
} rp_hosted_device;

typedef struct rp_host {
    rp_server_limits limits;
    rp_identity identity;
    rp_access access;
    rp_peer *peers;
    size_t peer_count;
    rp_hosted_device *devices;
    size_t device_count;
    char **op_ids; /* of the custom ops that it has registered */
    size_t op_count;
    bool allows_nccl;

    rp_offers offers;
    rp_telemetry telemetry;
    int doorbell; /* an eventfd that the service thread watches */
    atomic_bool stopping;
} rp_host;

/* A session, as its worker's thread has it. */
typedef struct rp_tenant {
    rp_host *host;
    rp_guest guest;
    rp_client *client;
    uint64_t runs; /* that have been reported */
    atomic_bool abandoned;
} rp_tenant;

/* `options` is whole. The host must not move, and the caller closes it whatever happens. */
RP_MUST_USE rp_status rp_host_open(const rp_server_options *options, rp_host *out_host);
RP_MUST_USE rp_status rp_host_install_doorbell(rp_host *host);
/* Its sessions have ended. */
void rp_host_close(rp_host *host);

/* Whether it has both TLS and some way to tell who may come in. */
bool rp_host_is_secure(const rp_host *host);

/* Wakes the service thread. Safe in a signal handler. */
void rp_host_ring(const rp_host *host);

void rp_host_print_metrics(const rp_host *host, rp_writer *text);

#endif

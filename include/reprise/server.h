/* Hosting devices for remote clients (docs/protocol.md). */
#ifndef REPRISE_SERVER_H
#define REPRISE_SERVER_H

#include "reprise/device.h"

#define RP_DEFAULT_PORT 7411

typedef struct rp_server rp_server;

/* A field left zero takes its default. `size` is sizeof(rp_server_options). */
typedef struct rp_server_options {
    size_t size;
    const char *listen;         /* "HOST:PORT", loopback only; port 0 picks one; "127.0.0.1:7411" */
    const char *const *devices; /* local devices, which clients select by index; "cpu" */
    size_t device_count;
    const rp_device_options *device_options;
} rp_server_options;

/* Opens the devices and listens. `options` may be NULL. */
RP_API RP_MUST_USE rp_status rp_server_create(const rp_server_options *options,
                                              rp_server **out_server);

/* "ws://HOST:PORT", with the port that was picked. */
RP_API const char *rp_server_url(const rp_server *server);

/* Serves on the calling thread until rp_server_stop. */
RP_API RP_MUST_USE rp_status rp_server_run(rp_server *server);

/* May be called from any thread, or from a signal handler. */
RP_API void rp_server_stop(rp_server *server);

/* Ends all sessions. The server must not be running. */
RP_API void rp_server_release(rp_server *server);

#endif

#include "server/host.h"

#include "base/arithmetic.h"
#include "engine/options.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* clang-format off */
/* With the default and the most. */
#define LIMITS(X)                                                                                  \
    X(sessions, 256, 1 << 20)                                                                      \
    X(message_bytes, RP_MAX_MESSAGE_BYTES, RP_MAX_MESSAGE_BYTES)                                   \
    X(queue_bytes, 8 << 20, INT64_MAX)                                                             \
    X(graph_ops, 1 << 20, INT64_MAX)                                                               \
    X(graph_bytes, 1 << 30, INT64_MAX)                                                             \
    X(session_bytes, INT64_MAX, INT64_MAX)                                                         \
    X(handles, 1 << 22, INT64_MAX)                                                                 \
    X(compile_ms, 600000, INT_MAX)                                                                 \
    X(run_ms, 600000, INT_MAX)                                                                     \
    X(handshake_ms, 10000, INT_MAX)                                                                \
    X(unread_ms, 60000, INT_MAX)                                                                   \
    X(silence_ms, 60000, INT_MAX)                                                                  \
    X(resume_ms, 30000, INT_MAX)                                                                   \
    X(offer_ms, 60000, INT_MAX)                                                                    \
    X(drain_ms, 5000, INT_MAX)
/* clang-format on */

static rp_status settle_limit(const char *name, uint64_t usual, uint64_t most, uint64_t *limit) {
    *limit = *limit ? *limit : usual;
    return *limit <= most ? RP_OK
                          : rp_fail(RP_INVALID_ARGUMENT,
                                    "the limit %s is %" PRIu64 ", and the most is %" PRIu64, name,
                                    *limit, most);
}

static rp_status settle_limits(const rp_server_limits *given, rp_server_limits *limits) {
    RP_TRY(given ? rp_sized_struct_read("rp_server_limits", given, limits, sizeof *limits) : RP_OK);
#define SETTLE(name, usual, most) RP_TRY(settle_limit(#name, usual, most, &limits->name));
    LIMITS(SETTLE)
    return RP_OK;
}

static rp_status load_identity(rp_host *host, const rp_server_options *options) {
    if (!options->tls_cert != !options->tls_key || (options->key && options->tls_key)) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "TLS takes either --tls-cert with --tls-key, or --key alone");
    }
    const char *key = options->key ? options->key : options->tls_key;
    if (options->embedded && (key || options->listen)) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "an embedded server leaves listening and TLS to the application");
    }
    if (options->allow_keys && !key && !options->embedded) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "clients prove their keys through TLS, so --allow-keys needs --key or "
                       "--tls-cert");
    }
    return key ? rp_identity_load(key, options->tls_cert, &host->identity) : RP_OK;
}

static rp_status read_peers(rp_host *host, const rp_server_options *options) {
    host->peers = calloc(options->peer_count + 1, sizeof *host->peers);
    RP_TRY(host->peers ? RP_OK : rp_out_of_memory());
    for (size_t i = 0; i < options->peer_count; i++) {
        if (!options->peers || !options->peers[i]) {
            return rp_fail(RP_INVALID_ARGUMENT, "rp_server_create: peers[%zu] is NULL", i);
        }
        RP_TRY(rp_status_prefix(rp_peer_parse(options->peers[i], &host->peers[i]), "the peer %s",
                                options->peers[i]));
        host->peer_count++;
    }
    return RP_OK;
}

static bool is_cuda(const char *name) {
    return strncmp(name, "cuda:", strlen("cuda:")) == 0;
}

static rp_status check_devices(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!names || !names[i]) {
            return rp_fail(RP_INVALID_ARGUMENT, "rp_server_create: devices[%zu] is NULL", i);
        }
        if (strstr(names[i], "://")) {
            return rp_fail(RP_INVALID_ARGUMENT, "cannot host %s: it is not a local device",
                           names[i]);
        }
        if (is_cuda(names[i]) != is_cuda(names[0])) {
            return rp_fail(RP_UNSUPPORTED,
                           "cannot host %s beside %s: a server's devices are all CUDA, or none is",
                           names[i], names[0]);
        }
    }
    return RP_OK;
}

static rp_status add_device(rp_host *host, const char *name, const rp_device_options *options) {
    rp_hosted_device *devices =
        reallocarray(host->devices, host->device_count + 1, sizeof *devices);
    RP_TRY(devices ? RP_OK : rp_out_of_memory());
    host->devices = devices;
    rp_hosted_device *added = &devices[host->device_count];
    *added = (rp_hosted_device){0};
    snprintf(added->name, sizeof added->name, "%s", name);
    RP_TRY(rp_engine_open(name, options, &added->engine));
    host->device_count++;
    return RP_OK;
}

static rp_status add_default_devices(rp_host *host, const rp_device_options *options) {
    rp_device_info *local = NULL;
    size_t count = 0;
    rp_status status = rp_engine_list(&local, &count);
    for (size_t i = 0; i < count && !status; i++) {
        status = is_cuda(local[i].name) ? add_device(host, local[i].name, options) : RP_OK;
    }
    free(local);
    return status || host->device_count ? status : add_device(host, "cpu", options);
}

static rp_status open_devices(rp_host *host, const rp_server_options *options) {
    RP_TRY(check_devices(options->devices, options->device_count));
    for (size_t i = 0; i < options->device_count; i++) {
        RP_TRY(add_device(host, options->devices[i], options->device_options));
    }
    return host->device_count ? RP_OK : add_default_devices(host, options->device_options);
}

static rp_status register_ops(rp_host *host, const rp_server_options *options) {
    host->op_ids = (char **)calloc(options->op_count + 1, sizeof *host->op_ids);
    RP_TRY(host->op_ids ? RP_OK : rp_out_of_memory());
    for (size_t i = 0; i < options->op_count; i++) {
        if (!options->ops || !options->ops[i].id) {
            return rp_fail(RP_INVALID_ARGUMENT, "rp_server_create: ops[%zu] has no id", i);
        }
        char *id = strdup(options->ops[i].id);
        rp_status status =
            id ? rp_custom_register(id, options->ops[i].definition) : rp_out_of_memory();
        if (status) {
            free(id);
            return status;
        }
        host->op_ids[host->op_count++] = id;
    }
    return RP_OK;
}

rp_status rp_host_open(const rp_server_options *options, rp_host *out_host) {
    rp_host *host = out_host;
    *host = (rp_host){.telemetry = {.observe = options->observe, .context = options->context},
                      .allows_nccl = options->allow_nccl,
                      .doorbell = -1};
    RP_TRY(settle_limits(options->limits, &host->limits));
    rp_offers_initialize(&host->offers, &host->limits);
    RP_TRY(load_identity(host, options));
    RP_TRY(rp_access_load(options, &host->access));
    RP_TRY(read_peers(host, options));
    RP_TRY(open_devices(host, options));
    return register_ops(host, options);
}

rp_status rp_host_install_doorbell(rp_host *host) {
    host->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return host->doorbell >= 0
               ? RP_OK
               : rp_fail(RP_IO_ERROR, "cannot make an eventfd: %s", strerror(errno));
}

void rp_host_close(rp_host *host) {
    for (size_t i = 0; i < host->op_count; i++) {
        rp_status_free(rp_custom_unregister(host->op_ids[i]));
        free(host->op_ids[i]);
    }
    for (size_t i = 0; i < host->device_count; i++) {
        rp_engine_release(host->devices[i].engine);
    }
    if (host->doorbell >= 0) {
        close(host->doorbell);
    }
    free((void *)host->op_ids);
    free(host->devices);
    free(host->peers);
    rp_access_release(&host->access);
    rp_identity_release(&host->identity);
}

bool rp_host_is_secure(const rp_host *host) {
    return host->identity.key && rp_access_authenticates(&host->access);
}

void rp_host_ring(const rp_host *host) {
    int interrupted_errno = errno;
    eventfd_write(host->doorbell, 1);
    errno = interrupted_errno;
}

void rp_host_print_metrics(const rp_host *host, rp_writer *text) {
    rp_metric_print_head(text, "reprise_live_bytes", "gauge", "Memory in use on a device.");
    for (size_t i = 0; i < host->device_count; i++) {
        rp_print(text, "reprise_live_bytes{device=\"%zu\",name=\"%s\"} %" PRIu64 "\n", i,
                 host->devices[i].name, rp_engine_live_bytes(host->devices[i].engine));
    }
    rp_telemetry_print(&host->telemetry, text);
}

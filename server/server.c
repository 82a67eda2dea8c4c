/* The server object: its devices, and a libwebsockets event loop that watches the listening socket,
 * the doorbell and the connections. */
#include "reprise/server.h"

#include "base/arithmetic.h"
#include "base/log.h"
#include "server/connection.h"
#include "server/listener.h"
#include "server/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LISTENER_PROTOCOL "reprise-listener"
#define DOORBELL_PROTOCOL "reprise-doorbell"
/* Room beyond the sessions, for handshakes, refusals and health checks. */
#define SPARE_CONNECTIONS 256
#define ACCEPT_PAUSE_US 100000

const rp_server_limits rp_default_server_limits = {
    .sessions = 256,
    .message_bytes = RP_MAX_MESSAGE_BYTES,
    .queue_bytes = 8 << 20,
    .handshake_ms = 10000,
    .unread_ms = 60000,
};

struct rp_server {
    rp_host host;
    char url[sizeof "ws://" + sizeof(rp_address_text)];
    int listener;
    struct lws_context *context;
    struct lws_vhost *public_host;
    struct lws_protocols public_protocols[2];
    struct lws_protocols private_protocols[3];
    atomic_bool running;
    atomic_bool stop_requested;
    rp_connections connections;
};

void rp_host_ring(const rp_host *host) {
    int interrupted_errno = errno;
    eventfd_write(host->doorbell, 1);
    errno = interrupted_errno;
}

static void accept_connection(rp_server *server, struct lws *listener) {
    int socket = rp_listener_accept(server->listener);
    if (socket >= 0) {
        /* Closes the socket if there are too many. */
        struct lws *adopted = lws_adopt_socket_vhost(server->public_host, socket);
        if (adopted) {
            lws_set_timeout(adopted, PENDING_TIMEOUT_ESTABLISH_WITH_SERVER,
                            (int)rp_ceil_div(server->host.limits.handshake_ms, 1000));
        }
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        /* The connection stays pending, so without a pause the loop would spin. */
        rp_log_line(RP_LOG_INFO, "cannot accept a connection: %s", strerror(errno));
        lws_rx_flow_control(listener, 0);
        lws_set_timer_usecs(listener, ACCEPT_PAUSE_US);
    }
}

static int on_listener_event(struct lws *listener, enum lws_callback_reasons reason, void *user,
                             void *data, size_t size) {
    (void)user, (void)data, (void)size;
    if (reason == LWS_CALLBACK_RAW_RX_FILE) {
        accept_connection(lws_get_protocol(listener)->user, listener);
    } else if (reason == LWS_CALLBACK_TIMER) {
        lws_rx_flow_control(listener, LWS_RXFLOW_REASON_APPLIES_ENABLE |
                                          LWS_RXFLOW_REASON_USER_BOOL |
                                          LWS_RXFLOW_REASON_FLAG_PROCESS_NOW);
    }
    return 0;
}

static int on_doorbell_event(struct lws *doorbell, enum lws_callback_reasons reason, void *user,
                             void *data, size_t size) {
    (void)user, (void)data, (void)size;
    if (reason == LWS_CALLBACK_RAW_RX_FILE) {
        rp_server *server = lws_get_protocol(doorbell)->user;
        eventfd_read(server->host.doorbell, &(eventfd_t){0});
        rp_connections_attend(&server->connections);
    }
    return 0;
}

static void log_line(int level, const char *line) {
    (void)level;
    rp_log_line(RP_LOG_DEBUG, "libwebsockets: %.*s", (int)strcspn(line, "\n"), line);
}

/* Creating a context touches what belongs to the process: it sets SIGPIPE to be ignored, which we
 * undo, since every send here asks for no signal. */
static struct lws_context *create_context(const struct lws_context_creation_info *settings) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool log_redirected;
    pthread_mutex_lock(&lock);
    if (!log_redirected) {
        lws_set_log_level(rp_log_enabled(RP_LOG_DEBUG) ? LLL_ERR | LLL_WARN | LLL_NOTICE : 0,
                          log_line);
        log_redirected = true;
    }
    struct sigaction on_broken_pipe;
    sigaction(SIGPIPE, NULL, &on_broken_pipe);
    struct lws_context *context = lws_create_context(settings);
    sigaction(SIGPIPE, &on_broken_pipe, NULL);
    pthread_mutex_unlock(&lock);
    return context;
}

/* libwebsockets closes what it watches, so it gets a duplicate. */
static bool watch(struct lws_vhost *virtual_host, int descriptor, const char *protocol) {
    lws_sock_file_fd_type duplicate = {.filefd = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)};
    return duplicate.filefd >= 0 &&
           lws_adopt_descriptor_vhost(virtual_host, LWS_ADOPT_RAW_FILE_DESC, duplicate, protocol,
                                      NULL);
}

/* These protocols have a virtual host of their own, so that no client can ask for them by name. */
static bool watch_descriptors(rp_server *server) {
    server->private_protocols[0] = (struct lws_protocols){
        .name = LISTENER_PROTOCOL, .callback = on_listener_event, .user = server};
    server->private_protocols[1] = (struct lws_protocols){
        .name = DOORBELL_PROTOCOL, .callback = on_doorbell_event, .user = server};
    struct lws_context_creation_info settings = {.port = CONTEXT_PORT_NO_LISTEN,
                                                 .vhost_name = "private",
                                                 .protocols = server->private_protocols,
                                                 .http_proxy_address = ""};
    struct lws_vhost *private_host = lws_create_vhost(server->context, &settings);
    return private_host && watch(private_host, server->listener, LISTENER_PROTOCOL) &&
           watch(private_host, server->host.doorbell, DOORBELL_PROTOCOL);
}

static rp_status start_event_loop(rp_server *server) {
    server->host.doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (server->host.doorbell < 0) {
        return rp_fail(RP_IO_ERROR, "cannot make an eventfd: %s", strerror(errno));
    }
    server->connections.host = &server->host;
    server->public_protocols[0] = rp_connections_protocol(&server->connections);
    /* By default a client is dropped after five idle minutes, unless it is reading pings. */
    static const lws_retry_bo_t idle_forever = {0};
    struct lws_context_creation_info settings = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = server->public_protocols,
        .options = LWS_SERVER_OPTION_EXPLICIT_VHOSTS | LWS_SERVER_OPTION_SKIP_SERVER_CANONICAL_NAME,
        .gid = -1,
        .uid = -1,
        .http_proxy_address = "",
        .pt_serv_buf_size = RP_SERVICE_BUFFER_BYTES,
        .fd_limit_per_thread = (unsigned)server->host.limits.sessions + SPARE_CONNECTIONS,
        .timeout_secs = (unsigned)rp_ceil_div(server->host.limits.handshake_ms, 1000),
        .timeout_secs_ah_idle = (unsigned)rp_ceil_div(server->host.limits.handshake_ms, 1000),
        .retry_and_idle_policy = &idle_forever,
    };
    server->context = create_context(&settings);
    server->public_host = server->context ? lws_create_vhost(server->context, &settings) : NULL;
    if (!server->public_host || !watch_descriptors(server)) {
        return rp_fail(RP_IO_ERROR, "libwebsockets cannot start; REPRISE_LOG=debug shows why");
    }
    return RP_OK;
}

static rp_status start_listening(rp_server *server, const char *address) {
    rp_address bound;
    RP_TRY(rp_status_prefix(rp_listener_open(address, &server->listener, &bound),
                            "cannot listen on %s", address));
    snprintf(server->url, sizeof server->url, "ws://%s", rp_address_format(&bound).text);
    return RP_OK;
}

static rp_status open_devices(rp_host *host, const rp_server_options *options) {
    static const char *const default_names[] = {"cpu"};
    const char *const *names = options->device_count ? options->devices : default_names;
    size_t count = options->device_count ? options->device_count : RP_COUNT_OF(default_names);
    host->devices = calloc(count, sizeof *host->devices);
    if (!host->devices) {
        return rp_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        if (!names || !names[i]) {
            return rp_fail(RP_INVALID_ARGUMENT, "rp_server_create: devices[%zu] is NULL", i);
        }
        if (strstr(names[i], "://")) {
            return rp_fail(RP_INVALID_ARGUMENT, "cannot host %s: it is not a local device",
                           names[i]);
        }
        RP_TRY(rp_engine_open(names[i], options->device_options, &host->devices[i].engine));
        snprintf(host->devices[i].name, sizeof host->devices[i].name, "%s", names[i]);
        host->device_count++;
    }
    return RP_OK;
}

/* A setting from a later release, such as a demand for authentication, must not be ignored. */
static rp_status complete_options(const rp_server_options *given, rp_server_options *out_options) {
    *out_options = (rp_server_options){0};
    if (!given) {
        return RP_OK;
    }
    if (given->size < offsetof(rp_server_options, device_options) + sizeof(void *)) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "rp_server_options.size is %zu, not sizeof(rp_server_options)", given->size);
    }
    for (size_t i = sizeof *given; i < given->size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return rp_fail(RP_UNSUPPORTED,
                           "rp_server_options sets a field that this release lacks");
        }
    }
    memcpy(out_options, given, given->size < sizeof *given ? given->size : sizeof *given);
    return RP_OK;
}

static rp_status set_up(rp_server *server, const rp_server_options *given) {
    rp_server_options options;
    RP_TRY(complete_options(given, &options));
    RP_TRY(open_devices(&server->host, &options));
    RP_TRY(start_listening(server, options.listen ? options.listen : "127.0.0.1"));
    return start_event_loop(server);
}

rp_status rp_server_create_limited(const rp_server_options *options, const rp_server_limits *limits,
                                   rp_server **out_server) {
    rp_server *server = calloc(1, sizeof *server);
    if (!server) {
        return rp_out_of_memory();
    }
    server->host = (rp_host){.limits = *limits, .doorbell = -1};
    server->listener = -1;
    rp_status status = set_up(server, options);
    if (status) {
        rp_server_release(server);
        return status;
    }
    *out_server = server;
    return RP_OK;
}

rp_status rp_server_create(const rp_server_options *options, rp_server **out_server) {
    RP_REQUIRE(out_server);
    return rp_server_create_limited(options, &rp_default_server_limits, out_server);
}

const char *rp_server_url(const rp_server *server) {
    return server ? server->url : "";
}

rp_status rp_server_run(rp_server *server) {
    RP_REQUIRE(server);
    if (atomic_exchange(&server->running, true)) {
        return rp_fail(RP_INVALID_ARGUMENT, "the server at %s is already running", server->url);
    }
    int result = 0;
    while (result >= 0 && !atomic_exchange(&server->stop_requested, false)) {
        result = lws_service(server->context, 0);
    }
    rp_status status = result < 0 ? rp_fail(RP_IO_ERROR, "the server's event loop failed") : RP_OK;
    atomic_store(&server->running, false);
    return status;
}

void rp_server_stop(rp_server *server) {
    if (server) {
        atomic_store(&server->stop_requested, true);
        rp_host_ring(&server->host);
    }
}

void rp_server_release(rp_server *server) {
    if (!server) {
        return;
    }
    if (server->listener >= 0) {
        close(server->listener);
    }
    if (server->context) {
        lws_context_destroy(server->context);
    }
    rp_connections_finish(&server->connections);
    for (size_t i = 0; i < server->host.device_count; i++) {
        rp_engine_release(server->host.devices[i].engine);
    }
    if (server->host.doorbell >= 0) {
        close(server->host.doorbell);
    }
    free(server->host.devices);
    free(server);
}

#include "server/loop.h"

#include "base/arithmetic.h"
#include "base/log.h"
#include "server/listener.h"
#include "server/tls.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LISTENER_PROTOCOL "reprise-listener"
/* Room beyond the sessions, for handshakes, refusals and health checks. */
#define SPARE_CONNECTIONS 256
#define ACCEPT_PAUSE_US 100000

struct rp_loop {
    rp_service *service;
    const rp_host *host;
    int listener;
    struct lws_context *context;
    struct lws_vhost *public_host;
    struct lws_protocols public_protocols[2];
    struct lws_protocols private_protocols[2];
    lws_callback_function *serve;
    bool has_tls;
    rp_status tls_error;
};

static unsigned handshake_seconds(const rp_loop *loop) {
    return (unsigned)rp_ceil_div((int64_t)loop->host->limits.handshake_ms, 1000);
}

static void accept_connection(rp_loop *loop, struct lws *listener) {
    int socket = rp_listener_accept(loop->listener);
    if (socket >= 0) {
        /* Closes the socket if there are too many. */
        struct lws *adopted = lws_adopt_socket_vhost(loop->public_host, socket);
        if (adopted) {
            lws_set_timeout(adopted, PENDING_TIMEOUT_ESTABLISH_WITH_SERVER,
                            (int)handshake_seconds(loop));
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

static int on_public_event(struct lws *socket, enum lws_callback_reasons reason, void *user,
                           void *data, size_t size) {
    rp_loop *loop = lws_context_user(lws_get_context(socket));
    if (reason == LWS_CALLBACK_OPENSSL_LOAD_EXTRA_SERVER_VERIFY_CERTS && !loop->has_tls) {
        const rp_access *access = &loop->host->access;
        loop->tls_error = rp_tls_set_up_server(user, &loop->host->identity,
                                               access->keys.size || access->authorize);
        loop->has_tls = true;
    }
    return loop->serve(socket, reason, user, data, size);
}

static void log_line(int level, const char *line) {
    (void)level;
    rp_log_line(RP_LOG_DEBUG, "libwebsockets: %.*s", (int)strcspn(line, "\n"), line);
}

/* Creating a context touches what belongs to the process: it sets SIGPIPE to be ignored, which we
 * undo. */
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

/* This protocol has a virtual host of its own, so that no client can ask for it by name. */
static bool watch_listener(rp_loop *loop) {
    loop->private_protocols[0] = (struct lws_protocols){
        .name = LISTENER_PROTOCOL, .callback = on_listener_event, .user = loop};
    struct lws_context_creation_info settings = {.port = CONTEXT_PORT_NO_LISTEN,
                                                 .vhost_name = "private",
                                                 .protocols = loop->private_protocols,
                                                 .http_proxy_address = ""};
    struct lws_vhost *private_host = lws_create_vhost(loop->context, &settings);
    return private_host && rp_watch_descriptor(private_host, loop->listener, LISTENER_PROTOCOL);
}

static rp_status start(rp_loop *loop) {
    loop->public_protocols[0] = rp_service_protocol(loop->service);
    loop->serve = loop->public_protocols[0].callback;
    loop->public_protocols[0].callback = on_public_event;
    /* A connection watches for silence itself. */
    static const lws_retry_bo_t idle_forever = {0};
    bool wants_tls = loop->host->identity.key != NULL;
    uint64_t tls = LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT | LWS_SERVER_OPTION_CREATE_VHOST_SSL_CTX;
    struct lws_context_creation_info settings = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = loop->public_protocols,
        .options = LWS_SERVER_OPTION_EXPLICIT_VHOSTS |
                   LWS_SERVER_OPTION_SKIP_SERVER_CANONICAL_NAME | (wants_tls ? tls : 0),
        .alpn = "http/1.1",
        .user = loop,
        .gid = -1,
        .uid = -1,
        .http_proxy_address = "",
        .pt_serv_buf_size = RP_SERVICE_BUFFER_BYTES,
        .fd_limit_per_thread = (unsigned)loop->host->limits.sessions + SPARE_CONNECTIONS,
        .timeout_secs = handshake_seconds(loop),
        .timeout_secs_ah_idle = handshake_seconds(loop),
        .retry_and_idle_policy = &idle_forever,
    };
    loop->context = create_context(&settings);
    loop->public_host = loop->context ? lws_create_vhost(loop->context, &settings) : NULL;
    RP_TRY(loop->tls_error);
    if (!loop->public_host || loop->has_tls != wants_tls || !watch_listener(loop)) {
        return rp_fail(RP_IO_ERROR, "libwebsockets cannot start; REPRISE_LOG=debug shows why");
    }
    return rp_service_attach(loop->service, loop->public_host);
}

rp_status rp_loop_create(rp_service *service, int listener, rp_loop **out_loop) {
    rp_loop *loop = malloc(sizeof *loop);
    if (!loop) {
        close(listener);
        return rp_out_of_memory();
    }
    *loop = (rp_loop){.service = service, .host = service->visits.host, .listener = listener};
    rp_status status = start(loop);
    if (status) {
        rp_loop_release(loop);
        return status;
    }
    *out_loop = loop;
    return RP_OK;
}

/* OpenSSL raises SIGPIPE when it writes to a client that has gone. The thread holds that signal
 * back while it serves, and then discards it. */
static sigset_t broken_pipe(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    return signals;
}

static sigset_t mute_broken_pipes(void) {
    sigset_t signals = broken_pipe();
    sigset_t previous;
    pthread_sigmask(SIG_BLOCK, &signals, &previous);
    return previous;
}

static void unmute_broken_pipes(const sigset_t *previous) {
    sigset_t signals = broken_pipe();
    if (!sigismember(previous, SIGPIPE)) {
        TEMP_FAILURE_RETRY(sigtimedwait(&signals, NULL, &(struct timespec){0}));
        pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    }
}

rp_status rp_loop_run(rp_loop *loop) {
    sigset_t previous = mute_broken_pipes();
    int result = 0;
    while (result >= 0 && !loop->service->stopped) {
        result = lws_service(loop->context, 0);
    }
    unmute_broken_pipes(&previous);
    return result < 0 ? rp_fail(RP_IO_ERROR, "the server's event loop failed") : RP_OK;
}

void rp_loop_release(rp_loop *loop) {
    if (!loop) {
        return;
    }
    close(loop->listener);
    if (loop->context) {
        sigset_t previous = mute_broken_pipes();
        lws_context_destroy(loop->context);
        unmute_broken_pipes(&previous);
    }
    free(loop);
}

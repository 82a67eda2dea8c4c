/* The server object, and the ways to run it. */
#include "reprise/server.h"

#include "base/log.h"
#include "base/thread.h"
#include "engine/options.h"
#include "server/listener.h"
#include "server/loop.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct rp_server {
    rp_host host;
    rp_address_text url;
    rp_loop *loop;                 /* NULL if it is embedded */
    struct lws_protocols protocol; /* if it is */
    atomic_bool running;
    bool has_thread;
    pthread_t thread;
    rp_service service;
};

static rp_status open_listener(rp_server *server, const rp_server_options *options,
                               int *out_listener) {
    const char *address = options->listen ? options->listen : "127.0.0.1";
    bool anywhere = options->insecure || rp_host_is_secure(&server->host);
    rp_address bound;
    RP_TRY(rp_status_prefix(rp_listener_open(address, anywhere, out_listener, &bound),
                            "cannot listen on %s", address));
    bound.tls = server->host.identity.key != NULL;
    server->url = rp_url_format(&bound);
    return RP_OK;
}

static rp_status set_up(rp_server *server, const rp_server_options *options) {
    RP_TRY(rp_host_open(options, &server->host));
    server->service.visits.host = &server->host;
    if (options->embedded) {
        server->protocol = rp_service_protocol(&server->service);
        return rp_host_install_doorbell(&server->host);
    }
    int listener = -1;
    RP_TRY(open_listener(server, options, &listener));
    rp_status status = rp_host_install_doorbell(&server->host);
    if (status) {
        close(listener);
        return status;
    }
    return rp_loop_create(&server->service, listener, &server->loop);
}

/* A setting from a later release, such as a demand for authentication, must not be ignored. */
rp_status rp_server_create(const rp_server_options *options, rp_server **out_server) {
    RP_REQUIRE(out_server);
    rp_server_options whole = {0};
    RP_TRY(options ? rp_sized_struct_read("rp_server_options", options, &whole, sizeof whole)
                   : RP_OK);
    rp_server *server = calloc(1, sizeof *server);
    if (!server) {
        return rp_out_of_memory();
    }
    rp_status status = set_up(server, &whole);
    if (status) {
        rp_server_release(server);
        return status;
    }
    *out_server = server;
    return RP_OK;
}

const char *rp_server_url(const rp_server *server) {
    return server ? server->url.text : "";
}

const char *rp_server_fingerprint(const rp_server *server) {
    return server ? server->host.identity.fingerprint.text : "";
}

const struct lws_protocols *rp_server_protocol(rp_server *server) {
    return server && !server->loop ? &server->protocol : NULL;
}

static rp_status claim_loop(rp_server *server) {
    RP_REQUIRE(server);
    if (!server->loop) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "an embedded server runs in the application's own loop");
    }
    if (atomic_exchange(&server->running, true)) {
        return rp_fail(RP_INVALID_ARGUMENT, "the server at %s is already running",
                       server->url.text);
    }
    return RP_OK;
}

static rp_status run_claimed_loop(rp_server *server) {
    rp_status status = rp_loop_run(server->loop);
    server->service.stopped = true;
    server->running = false;
    return status;
}

rp_status rp_server_run(rp_server *server) {
    RP_TRY(claim_loop(server));
    return run_claimed_loop(server);
}

static _Atomic(rp_server *) signalled_server;
static atomic_int handlers_under_way;

static void stop_on_signal(int number) {
    (void)number;
    handlers_under_way++;
    const struct sigaction end_process = {.sa_handler = SIG_DFL};
    rp_server *server = signalled_server;
    if (server) {
        sigaction(SIGINT, &end_process, NULL);
        sigaction(SIGTERM, &end_process, NULL);
        rp_server_stop(server);
    }
    handlers_under_way--;
}

rp_status rp_server_run_until_signal(rp_server *server, void (*ready)(const rp_server *server)) {
    RP_TRY(claim_loop(server));
    rp_server *none = NULL;
    if (!atomic_compare_exchange_strong(&signalled_server, &none, server)) {
        server->running = false;
        return rp_fail(RP_INVALID_ARGUMENT, "another server is waiting for a signal");
    }
    const struct sigaction stop = {.sa_handler = stop_on_signal, .sa_flags = SA_RESTART};
    struct sigaction on_interrupt;
    struct sigaction on_termination;
    sigaction(SIGINT, &stop, &on_interrupt);
    sigaction(SIGTERM, &stop, &on_termination);
    if (ready) {
        ready(server);
    }
    rp_status status = run_claimed_loop(server);
    signalled_server = NULL;
    while (handlers_under_way > 0) {
        sched_yield();
    }
    sigaction(SIGINT, &on_interrupt, NULL);
    sigaction(SIGTERM, &on_termination, NULL);
    return status;
}

static void *run_in_background(void *server) {
    rp_status status = run_claimed_loop(server);
    if (status) {
        rp_log_line(RP_LOG_ERROR, "%s", rp_status_message(status));
    }
    rp_status_free(status);
    return NULL;
}

rp_status rp_server_start(rp_server *server) {
    RP_REQUIRE(server);
    if (server->has_thread) {
        return rp_fail(RP_INVALID_ARGUMENT, "the server at %s is already started",
                       server->url.text);
    }
    RP_TRY(claim_loop(server));
    int error = rp_thread_start(&server->thread, run_in_background, server);
    if (error) {
        server->running = false;
        return rp_fail(RP_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    }
    server->has_thread = true;
    return RP_OK;
}

void rp_server_stop(rp_server *server) {
    if (server) {
        server->host.stopping = true;
        rp_host_ring(&server->host);
    }
}

bool rp_server_has_stopped(const rp_server *server) {
    return !server || server->service.stopped;
}

rp_status rp_server_metrics(rp_server *server, char **out_text) {
    RP_REQUIRE(server);
    RP_REQUIRE(out_text);
    rp_writer text = {0};
    rp_host_print_metrics(&server->host, &text);
    return rp_writer_take_text(&text, out_text);
}

void rp_server_release(rp_server *server) {
    if (!server) {
        return;
    }
    if (server->has_thread) {
        rp_server_stop(server);
        pthread_join(server->thread, NULL);
    }
    rp_loop_release(server->loop);
    rp_service_finish(&server->service);
    rp_host_close(&server->host);
    free(server);
}

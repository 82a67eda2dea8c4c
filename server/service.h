/* The protocol that libwebsockets runs for a server: it passes each event on, acts on the workers'
 * news, ends what has expired, and drains the server. All of it runs on the service thread. */
#ifndef RP_SERVER_SERVICE_H
#define RP_SERVER_SERVICE_H

#include "server/connection.h"

typedef struct rp_service {
    rp_visits visits;
    struct lws *doorbell; /* its timer is the service's */
    int64_t alarm_ns;     /* that the timer is set for; 0 if it is not */
    int64_t drained_ns;   /* when draining ends; 0 until it starts */
    atomic_bool stopped;
    uint8_t buffer[LWS_PRE + RP_FRAGMENT_BYTES];
} rp_service;

/* It also receives plain HTTP requests, if it is its virtual host's first. */
struct lws_protocols rp_service_protocol(rp_service *service);

/* Starts to watch the doorbell, unless it does already. The virtual host has the protocol. */
RP_MUST_USE rp_status rp_service_attach(rp_service *service, struct lws_vhost *virtual_host);

/* Ends all sessions and waits for them, once all sockets are closed. */
void rp_service_finish(rp_service *service);

/* libwebsockets closes what it watches, so it gets a duplicate. NULL if that fails. */
struct lws *rp_watch_descriptor(struct lws_vhost *virtual_host, int descriptor,
                                const char *protocol);

#endif

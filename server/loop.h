/* A server's own libwebsockets context, which watches the listening socket and runs the service. */
#ifndef RP_SERVER_LOOP_H
#define RP_SERVER_LOOP_H

#include "server/service.h"

typedef struct rp_loop rp_loop;

/* Takes over the listening socket, whatever happens. */
RP_MUST_USE rp_status rp_loop_create(rp_service *service, int listener, rp_loop **out_loop);
/* Until the service has stopped. */
RP_MUST_USE rp_status rp_loop_run(rp_loop *loop);
/* Closes all sockets. */
void rp_loop_release(rp_loop *loop);

#endif

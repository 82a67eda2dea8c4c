/* The server's answers to HTTP requests. All return what libwebsockets' callback should return. */
#ifndef RP_SERVER_HTTP_H
#define RP_SERVER_HTTP_H

#include "server/connection.h"

/* Answers a plain request, and closes the connection. */
int rp_http_answer(rp_host *host, struct lws *socket, const char *path);

/* Lets a request for an upgrade to `protocol` through, or refuses it. */
int rp_http_confirm_upgrade(rp_host *host, struct lws *socket, const char *protocol);

/* Refuses a web page's WebSocket even where the application answers HTTP. */
int rp_http_filter(rp_host *host, struct lws *socket);

#endif

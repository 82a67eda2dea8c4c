/* The server's answers to HTTP requests. Both return what libwebsockets' callback should return. */
#ifndef RP_SERVER_HTTP_H
#define RP_SERVER_HTTP_H

#include <libwebsockets.h>

/* Answers a plain request, and closes the connection. */
int rp_http_answer(struct lws *socket, const char *path);

/* Lets a request for an upgrade to `protocol` through, or refuses it. */
int rp_http_confirm_upgrade(struct lws *socket, const char *protocol);

#endif

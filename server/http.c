#include "server/http.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static int respond_and_close(struct lws *socket, const char *status, const char *body) {
    char buffer[LWS_PRE + 256];
    char *response = buffer + LWS_PRE;
    int size = snprintf(response, sizeof buffer - LWS_PRE,
                        "HTTP/1.1 %s\r\n"
                        "Content-Type: text/plain\r\n"
                        "Content-Length: %zu\r\n"
                        "Connection: close\r\n"
                        "\r\n"
                        "%s",
                        status, strlen(body), body);
    lws_write(socket, (unsigned char *)response, (size_t)size, LWS_WRITE_HTTP_FINAL);
    return -1;
}

/* Any web page may open a WebSocket to the machine that shows it. Browsers say so in Origin. */
static bool comes_from_browser(struct lws *socket) {
    return lws_hdr_total_length(socket, WSI_TOKEN_ORIGIN) > 0;
}

static int refuse_browser(struct lws *socket) {
    return respond_and_close(socket, "403 Forbidden", "requests with an Origin are refused\n");
}

int rp_http_answer(struct lws *socket, const char *path) {
    if (comes_from_browser(socket)) {
        return refuse_browser(socket);
    }
    if (lws_hdr_total_length(socket, WSI_TOKEN_GET_URI) > 0 && strcmp(path, "/healthz") == 0) {
        return respond_and_close(socket, "200 OK", "ok\n");
    }
    return respond_and_close(socket, "404 Not Found",
                             "this is a Reprise server: open a WebSocket, or GET /healthz\n");
}

int rp_http_confirm_upgrade(struct lws *socket, const char *protocol) {
    if (comes_from_browser(socket)) {
        return refuse_browser(socket);
    }
    if (strcasecmp(protocol, "websocket") != 0) {
        return respond_and_close(socket, "400 Bad Request", "the only upgrade is to websocket\n");
    }
    /* A client that put its device's index in the path must not get device 0 unawares. */
    char path[2];
    if (lws_hdr_copy(socket, path, sizeof path, WSI_TOKEN_GET_URI) != 1) {
        return respond_and_close(socket, "404 Not Found",
                                 "the WebSocket's path is /, and hello selects the device\n");
    }
    return 0;
}

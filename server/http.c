#include "server/http.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static int respond_and_close(struct lws *socket, const char *status, const char *body) {
    rp_writer response = {0};
    rp_writer_extend(&response, LWS_PRE);
    rp_print(&response,
             "HTTP/1.1 %s\r\n"
             "Content-Type: text/plain; version=0.0.4\r\n"
             "Content-Length: %zu\r\n"
             "Connection: close\r\n"
             "\r\n"
             "%s",
             status, strlen(body), body);
    if (!response.failed) {
        lws_write(socket, response.data + LWS_PRE, response.size - LWS_PRE, LWS_WRITE_HTTP_FINAL);
    }
    rp_writer_release(&response);
    return RP_HANG_UP;
}

/* Any web page may open a WebSocket to any address that its browser reaches. Browsers name the page
 * in Origin. */
static bool refuses_origin(rp_host *host, struct lws *socket) {
    char origin[512] = "";
    if (lws_hdr_total_length(socket, WSI_TOKEN_ORIGIN) == 0 ||
        (lws_hdr_copy(socket, origin, sizeof origin, WSI_TOKEN_ORIGIN) > 0 &&
         rp_access_allows_origin(&host->access, origin))) {
        return false;
    }
    rp_guest guest = rp_guest_of(socket);
    rp_status refusal = rp_fail(RP_ACCESS_DENIED, "the origin %s is not listed", origin);
    rp_telemetry_report_error(&host->telemetry, &guest, refusal);
    rp_status_free(refusal);
    return true;
}

static int refuse_browser(struct lws *socket) {
    return respond_and_close(socket, "403 Forbidden", "this Origin is not listed (--origin)\n");
}

static int answer_with_metrics(const rp_host *host, struct lws *socket) {
    rp_writer text = {0};
    rp_host_print_metrics(host, &text);
    int result = text.failed ? respond_and_close(socket, "500 Internal Server Error", "no memory\n")
                             : respond_and_close(socket, "200 OK", (const char *)text.data);
    rp_writer_release(&text);
    return result;
}

int rp_http_answer(rp_host *host, struct lws *socket, const char *path) {
    if (refuses_origin(host, socket)) {
        return refuse_browser(socket);
    }
    bool gets = lws_hdr_total_length(socket, WSI_TOKEN_GET_URI) > 0;
    if (gets && strcmp(path, "/healthz") == 0) {
        return host->stopping ? respond_and_close(socket, "503 Service Unavailable", "stopping\n")
                              : respond_and_close(socket, "200 OK", "ok\n");
    }
    if (gets && strcmp(path, "/metrics") == 0) {
        return answer_with_metrics(host, socket);
    }
    return respond_and_close(
        socket, "404 Not Found",
        "this is a Reprise server: open a WebSocket, or GET /healthz or /metrics\n");
}

int rp_http_confirm_upgrade(rp_host *host, struct lws *socket, const char *protocol) {
    if (refuses_origin(host, socket)) {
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
    return RP_GO_ON;
}

int rp_http_filter(rp_host *host, struct lws *socket) {
    return refuses_origin(host, socket) ? RP_HANG_UP : RP_GO_ON;
}

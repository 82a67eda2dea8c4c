/* Clients and servers that do what the real ones never would. */
#ifndef RP_TESTS_SERVER_PEERS_H
#define RP_TESTS_SERVER_PEERS_H

#include "server/packet.h"
#include "server/websocket.h"
#include "tests/server/harness.h"

#define BYTES(literal) ((rp_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

/* A TCP connection to the server at `url`, or a socket that is bound to a loopback port. */
int dial(const char *url);
int bind_loopback(char out_url[static 32]);
/* Sends a request, and returns the response's first packet, which lasts until the next call. */
const char *http_exchange(const char *url, const char *request);

#define UPGRADE_HEADERS                                                                            \
    " HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"                \
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"

#define CHECK_RESPONSE(url, request, expected)                                                     \
    do {                                                                                           \
        const char *response = http_exchange(url, request);                                        \
        cr_assert(strstr(response, expected), "%s", response);                                     \
    } while (0)

/* A client that sends any message, and keeps all that arrive. */
typedef struct raw_client {
    rp_websocket *websocket;
    rp_packet_queue inbox;
    rp_packet *current;
    rp_writer lists;
    rp_status ending; /* of the connection, which may come before the inbox is empty */
} raw_client;

raw_client *raw_connect(const char *url);
/* Has said hello, asking for quick heartbeats. */
raw_client *raw_greet(const char *url);
/* Has sent that hello, of this version. */
raw_client *raw_say(const char *url, rp_message hello);
/* Asks for a session that can be resumed, and gives its secret. */
raw_client *raw_greet_resumably(const char *url, rp_message hello, rp_secret *out_session);
/* Hangs up without a word. */
void raw_vanish(raw_client *client);

void raw_send_bytes(raw_client *client, rp_bytes bytes);
void raw_send(raw_client *client, rp_message message);
/* Sends bytes that bypass WebSocket framing; returns how many the socket took at once. */
size_t raw_send_frames(raw_client *client, rp_bytes frames);
/* The counterpart of start_step. */
void raw_start_step(raw_client *client, uint64_t repeat);

/* Results last until the next call. The last three skip heartbeats and receipts. */
rp_bytes raw_next_bytes(raw_client *client);
rp_message raw_next_reply(raw_client *client, rp_message_type expected);
/* The error in the next reply. After a fatal one, the server must close the connection. */
RP_MUST_USE rp_status raw_next_error(raw_client *client, rp_message_type expected);
float raw_read_float(raw_client *client, rp_tensor_id id);

/* A server for one client. It behaves up to a stage, and there sends its script instead. */
typedef enum mock_stage {
    AT_UPGRADE,
    AT_HELLO,
    AT_QUERY, /* after one request that follows hello */
} mock_stage;

typedef struct mock_server {
    mock_stage stage;
    rp_bytes script;
    char url[32];
    int listener;
    pthread_t thread;
    rp_writer types; /* of the messages that it has received */
} mock_server;

void mock_start(mock_server *mock, mock_stage stage, rp_bytes script);
/* Waits until the client has hung up. The caller releases `types`. */
void mock_finish(mock_server *mock);

#endif

#include "tests/server/peers.h"

#include "server/upgrade.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static rp_address address_of(const char *url) {
    rp_address address;
    CHECK_OK(rp_url_parse(url, &address, &(uint32_t){0}));
    return address;
}

int dial(const char *url) {
    struct sockaddr_in address = loopback(address_of(url).port);
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(connect(connection, (struct sockaddr *)&address, sizeof address), 0);
    return connection;
}

int bind_loopback(char out_url[static 32]) {
    struct sockaddr_in address = loopback(0);
    int bound = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(bind(bound, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_eq(getsockname(bound, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    snprintf(out_url, 32, "ws://127.0.0.1:%d", ntohs(address.sin_port));
    return bound;
}

const char *http_exchange(const char *url, const char *request) {
    static char response[8192];
    int connection = dial(url);
    cr_assert_gt(send(connection, request, strlen(request), MSG_NOSIGNAL), 0);
    ssize_t size = recv(connection, response, sizeof response - 1, 0);
    response[size > 0 ? size : 0] = '\0';
    close(connection);
    return response;
}

static rp_status keep_message(void *context, rp_writer *message) {
    raw_client *client = context;
    rp_packet *packet = calloc(1, sizeof *packet);
    if (!packet) {
        return rp_out_of_memory();
    }
    packet->head = *message;
    *message = (rp_writer){0};
    rp_packet_queue_push(&client->inbox, packet);
    return RP_OK;
}

raw_client *raw_connect(const char *url) {
    raw_client *client = calloc(1, sizeof *client);
    if (!client) {
        abort();
    }
    rp_address address = address_of(url);
    CHECK_OK(rp_websocket_connect(&address, NULL, PATIENT_MS,
                                  (rp_websocket_listener){keep_message, NULL, client},
                                  &client->websocket));
    rp_transport_end_deadline(rp_websocket_transport(client->websocket));
    return client;
}

raw_client *raw_say(const char *url, rp_message hello) {
    raw_client *client = raw_connect(url);
    hello.type = RP_REQUEST_HELLO;
    hello.version = RP_PROTOCOL_VERSION;
    raw_send(client, hello);
    return client;
}

raw_client *raw_greet_resumably(const char *url, rp_message hello, rp_secret *out_session) {
    hello.resumable = true;
    raw_client *client = raw_say(url, hello);
    rp_bytes session = raw_next_reply(client, RP_REPLY_WELCOME).session;
    cr_assert_eq(session.size, sizeof *out_session);
    memcpy(out_session, session.data, session.size);
    return client;
}

raw_client *raw_greet(const char *url) {
    raw_client *client = raw_say(url, (rp_message){.heartbeat_ms = 20});
    raw_next_reply(client, RP_REPLY_WELCOME);
    return client;
}

void raw_vanish(raw_client *client) {
    rp_websocket_drop(client->websocket);
    rp_packet_queue_clear(&client->inbox);
    rp_packet_free(client->current);
    rp_writer_release(&client->lists);
    rp_status_free(client->ending);
    free(client);
}

void raw_send_bytes(raw_client *client, rp_bytes bytes) {
    CHECK_OK(rp_websocket_send(client->websocket, bytes, (rp_bytes){0}));
    CHECK_OK(rp_websocket_flush(client->websocket));
}

void raw_send(raw_client *client, rp_message message) {
    rp_packet *packet = rp_packet_encode(&message);
    raw_send_bytes(client, (rp_bytes){packet->head.data, packet->head.size});
    rp_packet_free(packet);
}

size_t raw_send_frames(raw_client *client, rp_bytes frames) {
    size_t sent = 0;
    CHECK_OK(rp_transport_send(rp_websocket_transport(client->websocket), frames, &sent));
    return sent;
}

void raw_start_step(raw_client *client, uint64_t repeat) {
    static const float x[] = {1, 2};
    static const float y[] = {3, 4};
    raw_send(client, (rp_message){.type = RP_REQUEST_FILL, .id = W, .dtype = RP_F32});
    rp_message upload = {.type = RP_REQUEST_UPLOAD, .dtype = RP_F32, .shape = RP_SHAPE(2)};
    for (upload.id = X; upload.id <= Y; upload.id++) {
        upload.payload = (rp_bytes){(const uint8_t *)(upload.id == X ? x : y), sizeof x};
        raw_send(client, upload);
    }
    rp_graph *graph = step_graph();
    rp_message execute = {.type = RP_REQUEST_REGISTER_AND_EXECUTE,
                          .id = STEP,
                          .repeat = repeat,
                          .bindings = step_bindings,
                          .binding_count = STEP_BINDING_COUNT};
    execute.payload.data = rp_graph_bytes(graph, &execute.payload.size);
    raw_send(client, execute);
    rp_graph_release(graph);
}

rp_bytes raw_next_bytes(raw_client *client) {
    while (!client->inbox.first) {
        CHECK_OK(client->ending);
        client->ending = rp_websocket_receive(client->websocket);
    }
    rp_packet_free(client->current);
    client->current = rp_packet_queue_pop(&client->inbox);
    return (rp_bytes){client->current->head.data, client->current->head.size};
}

rp_message raw_next_reply(raw_client *client, rp_message_type expected) {
    rp_message reply;
    do {
        CHECK_OK(rp_message_decode(raw_next_bytes(client), &client->lists, &reply));
    } while (reply.type == RP_REPLY_HEARTBEAT || reply.type == RP_REPLY_RECEIPT);
    bool has_text = reply.type == RP_REPLY_ERROR || reply.type == RP_REPLY_FATAL;
    cr_assert_eq(reply.type, expected, "%s came, not %s: %s", rp_message_name(reply.type),
                 rp_message_name(expected), has_text ? (const char *)reply.payload.data : "");
    return reply;
}

rp_status raw_next_error(raw_client *client, rp_message_type expected) {
    rp_message reply = raw_next_reply(client, expected);
    if (expected == RP_REPLY_FATAL) {
        while (!client->ending) {
            client->ending = rp_websocket_receive(client->websocket);
        }
        cr_assert_eq(rp_status_code(client->ending), RP_UNAVAILABLE);
        cr_assert_null(client->inbox.first);
    }
    return rp_message_status(&reply);
}

float raw_read_float(raw_client *client, rp_tensor_id id) {
    raw_send(client, (rp_message){.type = RP_REQUEST_READ, .id = id});
    rp_message reply = raw_next_reply(client, RP_REPLY_ARRAY);
    float value = 0;
    cr_assert_eq(reply.payload.size, sizeof value);
    memcpy(&value, reply.payload.data, sizeof value);
    return value;
}

static bool receive_all(int connection, void *buffer, size_t size) {
    return recv(connection, buffer, size, MSG_WAITALL) == (ssize_t)size;
}

static void send_all(int connection, rp_bytes bytes) {
    send(connection, bytes.data, bytes.size, MSG_NOSIGNAL);
}

/* Knows only frames of under 126 bytes. */
static bool mock_receive(mock_server *mock, int connection) {
    uint8_t header[2 + 4];
    uint8_t payload[128];
    if (!receive_all(connection, header, sizeof header) ||
        !receive_all(connection, payload, header[1] & 0x7f)) {
        return false;
    }
    if (header[0] == 0x82) {
        rp_write_u8(&mock->types, payload[0] ^ header[2]);
    }
    return true;
}

static rp_upgrade mock_receive_request(int connection) {
    char request[1024] = "";
    for (size_t size = 0; !strstr(request, "\r\n\r\n") && size + 1 < sizeof request; size++) {
        receive_all(connection, request + size, 1);
    }
    rp_upgrade upgrade = {""};
    const char *key = strstr(request, "Key: ");
    sscanf(key ? key : "", "Key: %24s", upgrade.key);
    return upgrade;
}

static void mock_accept_upgrade(int connection, rp_upgrade upgrade) {
    rp_upgrade_proof proof;
    rp_status_free(rp_upgrade_prove(&upgrade, &proof));
    dprintf(connection,
            "HTTP/1.1 101 Go on\r\nupgrade: WebSocket\r\nconnection: keep-alive, upgrade\r\n"
            "sec-websocket-protocol:reprise \r\nsec-websocket-accept: %s\r\n\r\n",
            proof.text);
}

static void *run_mock(void *argument) {
    mock_server *mock = argument;
    int connection = accept(mock->listener, NULL, NULL);
    rp_upgrade upgrade = mock_receive_request(connection);
    if (mock->stage > AT_UPGRADE) {
        mock_accept_upgrade(connection, upgrade);
        mock_receive(mock, connection);
    }
    if (mock->stage > AT_HELLO) {
        send_all(connection, BYTES("\x82\x04\x84\x01\x80\x20"));
        mock_receive(mock, connection);
    }
    send_all(connection, mock->script);
    while (mock_receive(mock, connection)) {
    }
    close(connection);
    return NULL;
}

void mock_start(mock_server *mock, mock_stage stage, rp_bytes script) {
    *mock = (mock_server){.stage = stage, .script = script};
    mock->listener = bind_loopback(mock->url);
    cr_assert_eq(listen(mock->listener, 1), 0);
    cr_assert_eq(pthread_create(&mock->thread, NULL, run_mock, mock), 0);
}

void mock_finish(mock_server *mock) {
    pthread_join(mock->thread, NULL);
    close(mock->listener);
}

/* Tensors that go from session to session without the client. */
#include "reprise/read.h"
#include "tests/server/peers.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

TestSuite(transfers, .timeout = 120);

enum {
    SIZE = 1 << 20
};

static test_server start_with_peer(const char *peer) {
    rp_server_options options = test_options("127.0.0.1:0");
    options.peers = &peer;
    options.peer_count = 1;
    return start_server_with(options, test_limits());
}

static uint64_t bytes_sent(rp_device *device) {
    return counter_of(rp_device_client(device), RP_COUNTER_BYTES_SENT);
}

/* `out_sent` is what the client has sent to the destination. */
static rp_status move(rp_status (*function)(rp_tensor *, rp_device *, rp_tensor **),
                      const char *from_url, const rp_device_options *from_options,
                      const char *to_url, uint64_t *out_sent) {
    rp_device *from = NULL;
    rp_device *to = NULL;
    CHECK_OK(rp_device_open(from_url, from_options, &from));
    CHECK_OK(rp_device_open(to_url, WITHIN(PATIENT_MS), &to));
    rp_array sent = {RP_I32, RP_SHAPE(SIZE / 16, 4), patterned_bytes(SIZE, 0)};
    rp_tensor *original = NULL;
    rp_tensor *copy = NULL;
    CHECK_OK(rp_tensor_upload(from, &sent, &original));
    rp_status status = function(original, to, &copy);
    *out_sent = bytes_sent(to);
    rp_tensor_release(original);
    rp_device_release(from);
    if (!status) {
        rp_array came;
        CHECK_OK(rp_tensor_read(copy, &came));
        cr_assert(came.dtype == RP_I32 && came.shape.extents[1] == 4 &&
                  rp_tensor_shape(copy).rank == 2);
        cr_assert_arr_eq(came.data, sent.data, SIZE);
        rp_array_release(&came);
    }
    rp_array_release(&sent);
    rp_tensor_release(copy);
    rp_device_release(to);
    return status;
}

Test(transfers, a_tensor_moves_between_two_devices_of_a_server_without_leaving_it) {
    test_server server = start_server();
    char second[64];
    snprintf(second, sizeof second, "%s/1", server.url);
    uint64_t sent = 0;
    CHECK_OK(move(rp_tensor_to, server.url, WITHIN(PATIENT_MS), second, &sent));
    cr_assert_lt(sent, 1000);
    cr_assert_eq(EVENTS(&server, "read"), 1);
    cr_assert_eq(metric_of(&server, "reprise_event_bytes_total{event=\"transfer_in\"}"), SIZE);
    CHECK_FAILS(move(rp_tensor_transfer, "reference", NULL, second, &sent), RP_INVALID_ARGUMENT,
                "remote devices");
    stop_server(&server);
}

Test(transfers, a_server_pulls_from_a_listed_peer_whose_key_it_has_pinned) {
    rp_fingerprint pin;
    rp_fingerprint other;
    make_key("other", &other);
    rp_server_options options = test_options("127.0.0.1:0");
    options.key = make_key("key", &pin);
    options.token_file = write_text("tokens", "sesame\n");
    test_server source = start_server_with(options, test_limits());
    const rp_device_options *access =
        WITHIN(PATIENT_MS, .token = "sesame", .server_fingerprint = pin.text);
    char peer[160];
    snprintf(peer, sizeof peer, "%s#%s", source.url, pin.text);
    test_server destination = start_with_peer(peer);
    uint64_t sent = 0;
    CHECK_OK(move(rp_tensor_to, source.url, access, destination.url, &sent));
    cr_assert_lt(sent, 1000);
    cr_assert_eq(EVENTS(&source, "read"), 0);
    cr_assert_eq(metric_of(&source, "reprise_event_bytes_total{event=\"transfer_out\"}"), SIZE);
    stop_server(&destination);

    snprintf(peer, sizeof peer, "%s#%s", source.url, other.text);
    destination = start_with_peer(peer);
    CHECK_FAILS(move(rp_tensor_to, source.url, access, destination.url, &sent), RP_ACCESS_DENIED,
                "not the pinned one");
    stop_server(&destination);
    stop_server(&source);
}

Test(transfers, between_strangers_a_transfer_is_refused_and_a_copy_goes_through_the_client) {
    test_server source = start_server();
    test_server destination = start_server();
    uint64_t sent = 0;
    CHECK_FAILS(move(rp_tensor_transfer, source.url, WITHIN(PATIENT_MS), destination.url, &sent),
                RP_ACCESS_DENIED, source.url, "as a peer");
    CHECK_OK(move(rp_tensor_to, source.url, WITHIN(PATIENT_MS), destination.url, &sent));
    cr_assert_gt(sent, SIZE);
    cr_assert_eq(EVENTS(&source, "transfer_out"), 0);
    stop_server(&destination);
    stop_server(&source);
}

static rp_secret offer(raw_client *client, float value) {
    raw_send(client, (rp_message){RP_REQUEST_UPLOAD, .id = X, .dtype = RP_F32,
                                  .payload = {(const uint8_t *)&value, sizeof value}});
    raw_send(client, (rp_message){RP_REQUEST_OFFER, .id = X});
    rp_bytes bytes = raw_next_reply(client, RP_REPLY_CAPABILITY).payload;
    rp_secret capability;
    cr_assert_eq(bytes.size, sizeof capability);
    memcpy(&capability, bytes.data, sizeof capability);
    return capability;
}

static void take(raw_client *client, const char *peer, const rp_secret *capability) {
    raw_send(client,
             (rp_message){RP_REQUEST_TAKE, .id = Y, .peer = {(const uint8_t *)peer, strlen(peer)},
                          .payload = rp_secret_bytes(capability)});
}

static void check_refused(raw_client *client, const char *peer, const rp_secret *capability) {
    take(client, peer, capability);
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_ACCESS_DENIED,
                "unknown, used or expired");
}

Test(transfers, a_capability_works_once_and_not_beyond_its_session) {
    test_server source = start_server();
    test_server destination = start_with_peer(source.url);
    raw_client *takers[] = {raw_greet(source.url), raw_greet(destination.url)};
    const char *peers[] = {"", source.url};
    for (int i = 0; i < 2; i++) {
        raw_client *owner = raw_greet(source.url);
        rp_secret first = offer(owner, 1);
        rp_secret second = offer(owner, 2);
        rp_secret guess = first;
        guess.bytes[31] ^= 1;
        check_refused(takers[i], peers[i], &guess);
        take(takers[i], peers[i], &first);
        raw_next_reply(takers[i], RP_REPLY_DONE);
        check_refused(takers[i], peers[i], &first);
        raw_send(owner, (rp_message){.type = RP_REQUEST_CLOSE});
        raw_next_reply(owner, RP_REPLY_DONE);
        check_refused(takers[i], peers[i], &second);
        cr_assert_eq(raw_read_float(takers[i], Y), 1);
        raw_vanish(owner);
        raw_vanish(takers[i]);
    }
    stop_server(&destination);
    stop_server(&source);
}

Test(transfers, a_capability_expires_and_offers_are_bounded) {
    rp_server_limits limits = test_limits();
    limits.offer_ms = 20;
    limits.message_bytes = 1000;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    raw_client *client = raw_greet(server.url);
    rp_secret capability = offer(client, 1);
    usleep(30000);
    check_refused(client, "", &capability);
    raw_send(client,
             (rp_message){RP_REQUEST_FILL, .id = X, .dtype = RP_U8, .shape = RP_SHAPE(1001)});
    raw_send(client, (rp_message){RP_REQUEST_OFFER, .id = X});
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_LIMIT_EXCEEDED, "message_bytes is 1000");
    raw_vanish(client);
    stop_server(&server);
}

Test(transfers, an_unlisted_peer_gets_no_connection_and_a_false_one_is_an_error) {
    char unlisted[32];
    int listener = bind_loopback(unlisted);
    cr_assert_eq(listen(listener, 1), 0);
    mock_server mock;
    mock_start(&mock, AT_HELLO, BYTES("\x82\x06\x86\x0c\x00xyz"));
    test_server server = start_with_peer(mock.url);
    raw_client *client = raw_greet(server.url);
    take(client, unlisted, &(rp_secret){0});
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_ACCESS_DENIED, unlisted, "--peer");
    cr_assert_eq(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0);
    take(client, mock.url, &(rp_secret){0});
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_INVALID_ARGUMENT, "but 3 came");
    mock_finish(&mock);
    rp_writer_release(&mock.types);
    close(listener);
    raw_vanish(client);
    stop_server(&server);
}

#include "server/address.h"
#include "tests/server/peers.h"

#include <stdlib.h>

TestSuite(protocol, .timeout = 120);

#define ID_BYTES "0123456789abcdef"
#define TEXT(literal)                                                                              \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

static const rp_binding bindings[] = {{RP_SLOT_SCALAR, 1, 0x3f000000}, {RP_SLOT_DIM, 0, 300}};
static const rp_tensor_id ids[] = {4, 300};
static const rp_array types[] = {{.dtype = RP_U8, .shape = {1, {1}}}, {.dtype = RP_I16}};
static const rp_device_info devices[] = {{"cpu", 128}, {"reference", 0}};

/* Written from docs/protocol.md. Released clients depend on these bytes: add rows, change none. */
/* clang-format off */
static const struct fixture {
    rp_message message;
    rp_bytes bytes;
} fixtures[] = {
    {{RP_REQUEST_HELLO, .version = 1, .device = 2, .heartbeat_ms = 1000},
     TEXT("\x01\x01\x02\xe8\x07")},
    {{.type = RP_REQUEST_CLOSE}, TEXT("\x02")},
    {{.type = RP_REQUEST_LIST_DEVICES}, TEXT("\x03")},
    {{RP_REQUEST_UPLOAD, .id = 7, .dtype = RP_U8, .shape = {2, {1, 3}}, .payload = TEXT("xyz")},
     TEXT("\x04\x07\x02\x02\x01\x03xyz")},
    {{RP_REQUEST_FILL, .id = 128, .dtype = RP_F32, .shape = {1, {784}}, .value = 0x3f800000},
     TEXT("\x05\x80\x01\x0c\x01\x90\x06\x80\x80\x80\xfc\x03")},
    {{RP_REQUEST_FILL, .id = 1, .dtype = RP_F32, .shape = {.rank = 9}, .value = 5},
     TEXT("\x05\x01\x0c\x09\x05")},
    {{RP_REQUEST_ALIAS, .id = 1, .source = 2}, TEXT("\x06\x01\x02")},
    {{RP_REQUEST_RELEASE, .id = UINT64_MAX}, TEXT("\x07\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")},
    {{RP_REQUEST_REGISTER_GRAPH, .payload = TEXT("graph")}, TEXT("\x08graph")},
    {{RP_REQUEST_RELEASE_GRAPH, .graph = {ID_BYTES}}, TEXT("\x09" ID_BYTES)},
    {{RP_REQUEST_EXECUTE, .id = 3, .repeat = 4, .bindings = bindings, .binding_count = 2},
     TEXT("\x0a\x03\x04\x02" "\x03\x01\x80\x80\x80\xf8\x03" "\x04\x00\xac\x02" "\x00\x00")},
    {{RP_REQUEST_EXECUTE, .id = 3, .donated_states = 5, .has_graph = true, .graph = {ID_BYTES}},
     TEXT("\x0a\x03\x00\x00\x05\x01" ID_BYTES)},
    {{RP_REQUEST_REGISTER_AND_EXECUTE, .id = 3, .repeat = 1, .bindings = bindings + 1,
      .binding_count = 1, .donated_states = 2, .payload = TEXT("graph")},
     TEXT("\x0b\x03\x01\x01\x04\x00\xac\x02\x02graph")},
    {{RP_REQUEST_RELEASE_REPLAY, .id = 3}, TEXT("\x0c\x03")},
    {{RP_REQUEST_SEED, .random = {5, 6}}, TEXT("\x0d\x05\x06")},
    {{.type = RP_REQUEST_FLUSH}, TEXT("\x0e")},
    {{.type = RP_REQUEST_SYNC}, TEXT("\x0f")},
    {{RP_REQUEST_READ, .id = 9}, TEXT("\x10\x09")},
    {{RP_REQUEST_DESCRIBE_GRAPH, .graph = {ID_BYTES}}, TEXT("\x11" ID_BYTES)},
    {{.type = RP_REQUEST_RANDOM_STATE}, TEXT("\x12")},
    {{RP_REQUEST_COUNTER, .counter = RP_COUNTER_RUNS}, TEXT("\x13\x03")},
    {{RP_REQUEST_ALLOCATE, .id = 1, .value = 300}, TEXT("\x14\x01\xac\x02")},
    {{RP_REQUEST_VIEW, .id = 1, .source = 2, .value = 8, .dtype = RP_F32, .shape = {1, {3}}},
     TEXT("\x15\x01\x02\x08\x0c\x01\x03")},
    {{RP_REQUEST_WRITE_REGION, .id = 1, .region = {2, 1, 1, {{3, 4}}}, .payload = TEXT("xyz")},
     TEXT("\x16\x01\x02\x01\x01\x03\x04xyz")},
    {{RP_REQUEST_COPY, .id = 1, .source = 2}, TEXT("\x17\x01\x02")},
    {{RP_REQUEST_WEAKEN, .id = 1, .source = 2}, TEXT("\x18\x01\x02")},
    {{RP_REQUEST_RELEASE_WEAK, .id = 1}, TEXT("\x19\x01")},
    {{.type = RP_REQUEST_TRIM}, TEXT("\x1a")},
    {{RP_REQUEST_UPGRADE, .id = 1, .source = 2}, TEXT("\x1b\x01\x02")},
    {{RP_REQUEST_IS_EXCLUSIVE, .id = 1}, TEXT("\x1c\x01")},
    {{RP_REQUEST_READ_REGION, .id = 1, .region = {.offset = 2, .size = 3, .rank = 9}},
     TEXT("\x1d\x01\x02\x03\x09")},
    {{RP_REQUEST_READ_MANY, .ids = ids, .count = 2}, TEXT("\x1e\x02\x04\xac\x02")},
    {{RP_REQUEST_DTYPE_SUPPORT, .dtype = RP_F16}, TEXT("\x1f\x0a")},
    {{RP_REQUEST_PROFILE_START, .id = 5, .detail = RP_WINDOW_KERNELS}, TEXT("\x20\x05\x01")},
    {{RP_REQUEST_PROFILE_END, .id = 5}, TEXT("\x21\x05")},
    {{RP_REQUEST_PROFILE_ABANDON, .id = 5}, TEXT("\x22\x05")},
    {{RP_REQUEST_HELLO, .version = 1, .token = TEXT("tt"), .resumable = 1, .session = TEXT("sss"),
      .received = 300},
     TEXT("\x01\x01\x00\x00" "\x01\x02tt" "\x02\x01\x01" "\x03\x03sss" "\x04\x02\xac\x02")},
    {{RP_REQUEST_ACKNOWLEDGE, .received = 300}, TEXT("\x23\xac\x02")},
    {{RP_REQUEST_OFFER, .id = 5}, TEXT("\x24\x05")},
    {{RP_REQUEST_TAKE, .id = 5, .peer = TEXT("ws"), .payload = TEXT("xyz")},
     TEXT("\x25\x05\x02wsxyz")},
    {{RP_REQUEST_REDEEM, .version = 1, .payload = TEXT("xyz")}, TEXT("\x26\x01xyz")},
    {{RP_REQUEST_CAN_TAKE, .peer = TEXT("ws")}, TEXT("\x27\x02ws")},
    {{RP_REQUEST_DESCRIBE_SLOTS, .graph = {ID_BYTES}}, TEXT("\x28" ID_BYTES)},

    {{.type = RP_REPLY_HEARTBEAT}, TEXT("\x80")},
    {{RP_REPLY_FATAL, .code = RP_PROTOCOL_ERROR, .payload = TEXT("no")}, TEXT("\x81\x0cno")},
    {{RP_REPLY_ERROR, .code = RP_NOT_FOUND, .payload = TEXT("no")}, TEXT("\x82\x02no")},
    {{.type = RP_REPLY_DONE}, TEXT("\x83")},
    {{RP_REPLY_WELCOME, .version = 1, .max_message_bytes = RP_MAX_MESSAGE_BYTES},
     TEXT("\x84\x01\x80\x80\x80\x80\x08")},
    {{RP_REPLY_DEVICES, .devices = devices, .device_count = 2},
     TEXT("\x85\x02" "\x03" "cpu\x80\x01" "\x09reference\x00")},
    {{RP_REPLY_ARRAY, .dtype = RP_I16, .payload = TEXT("hi")}, TEXT("\x86\x07\x00hi")},
    {{RP_REPLY_GRAPH, .payload = TEXT("graph")}, TEXT("\x87graph")},
    {{RP_REPLY_RANDOM_STATE, .random = {5, 6}}, TEXT("\x88\x05\x06")},
    {{RP_REPLY_COUNTER, .value = 16384}, TEXT("\x89\x80\x80\x01")},
    {{RP_REPLY_ARRAYS, .arrays = types, .count = 2, .payload = TEXT("xyz")},
     TEXT("\x8a\x02" "\x02\x01\x01" "\x07\x00" "xyz")},
    {{RP_REPLY_TIMINGS, .payload = TEXT("timings")}, TEXT("\x8btimings")},
    {{RP_REPLY_WELCOME, .version = 1, .max_message_bytes = 9, .session = TEXT("sss"), .received = 7,
      .resume_ms = 300, .silence_ms = 8},
     TEXT("\x84\x01\x09" "\x03\x03sss" "\x04\x01\x07" "\x05\x02\xac\x02" "\x06\x01\x08")},
    {{RP_REPLY_RECEIPT, .received = 300}, TEXT("\x8c\xac\x02")},
    {{RP_REPLY_CAPABILITY, .payload = TEXT("xyz")}, TEXT("\x8dxyz")},
    {{RP_REPLY_SLOTS, .payload = TEXT("slots")}, TEXT("\x8eslots")},

    {{RP_REQUEST_INVITE, .transport = RP_TRANSPORT_NCCL}, TEXT("\x29\x03")},
    {{RP_REQUEST_JOIN, .id = 7, .seat = {1, 2, 300}, .transport = 2, .payload = TEXT("xyz")},
     TEXT("\x2a\x07\x01\x02\xac\x02\x02xyz")},
    {{RP_REQUEST_SPLIT, .id = 8, .source = 7, .colour = RP_NO_COLOUR, .key = 3},
     TEXT("\x2b\x08\x07\xff\xff\xff\xff\x0f\x03")},
    {{RP_REQUEST_LEAVE, .id = 7}, TEXT("\x2c\x07")},
    {{RP_REQUEST_START_EXCHANGE, .id = 9, .communicator = 7, .collective = {RP_REDUCE, RP_MEAN, 1, 5},
      .dtype = RP_F32, .source = 6, .value = 128, .fingerprint = 3, .payload = TEXT("no")},
     TEXT("\x2d\x09\x07\x02\x04\x01\x05\x0c\x06\x80\x01\x03no")},
    {{RP_REQUEST_POLL_EXCHANGE, .id = 9}, TEXT("\x2e\x09")},
    {{RP_REQUEST_FINISH_EXCHANGE, .id = 9, .source = 4}, TEXT("\x2f\x09\x04")},
    {{RP_REQUEST_CALL_RANK, .communicator = 7, .seat.rank = 1, .code = 2, .payload = TEXT("xyz")},
     TEXT("\x30\x07\x01\x02xyz")},
    {{RP_REPLY_INVITATION, .transport = 1, .payload = TEXT("xyz")}, TEXT("\x8f\x01xyz")},
    {{RP_REPLY_SEAT, .seat = {1, 2, 3}}, TEXT("\x90\x01\x02\x03")},
};
/* clang-format on */

static bool encodes_as(const rp_message *message, rp_bytes bytes) {
    rp_packet *packet = rp_packet_encode(message);
    bool same =
        packet->head.size == bytes.size && !memcmp(packet->head.data, bytes.data, bytes.size);
    rp_packet_free(packet);
    return same;
}

/* Whether what was decoded can be encoded, and then comes through the decoder unchanged. */
static bool is_stable(const rp_message *message) {
    rp_packet *packet = rp_packet_encode(message);
    rp_bytes bytes = {packet->head.data, packet->head.size};
    rp_writer lists = {0};
    rp_message again;
    rp_status status = rp_message_decode(bytes, &lists, &again);
    bool stable = !status && encodes_as(&again, bytes);
    rp_status_free(status);
    rp_writer_release(&lists);
    rp_packet_free(packet);
    return stable;
}

/* Decodes a copy of exactly that size, so that a sanitizer sees any read past its end. */
static rp_status decode(rp_bytes bytes) {
    uint8_t *copy = malloc(bytes.size + (bytes.size == 0));
    memcpy(copy, bytes.data, bytes.size);
    rp_writer lists = {0};
    rp_message message;
    rp_status status = rp_message_decode((rp_bytes){copy, bytes.size}, &lists, &message);
    if (!status && !is_stable(&message)) {
        status = rp_fail(RP_INTERNAL_ERROR, "a decoded message does not survive a round trip");
    }
    if (lists.capacity > 256 * (bytes.size + 1)) {
        status = rp_fail(RP_INTERNAL_ERROR, "the decoder allocated by a claimed length");
    }
    rp_writer_release(&lists);
    free(copy);
    return status;
}

Test(protocol, every_message_has_exactly_the_documented_bytes) {
    bool covered[256] = {false};
    rp_writer lists = {0};
    for (size_t i = 0; i < RP_COUNT_OF(fixtures); i++) {
        const struct fixture *fixture = &fixtures[i];
        cr_assert(encodes_as(&fixture->message, fixture->bytes), "fixture %zu", i);
        rp_message decoded;
        CHECK_OK(rp_message_decode(fixture->bytes, &lists, &decoded));
        cr_assert(encodes_as(&decoded, fixture->bytes), "fixture %zu", i);
        covered[decoded.type] = true;
    }
    rp_writer_release(&lists);
    for (int type = 0; type < 256; type++) {
        bool known = strcmp(rp_message_name((rp_message_type)type), "unknown") != 0;
        cr_assert_eq(covered[type], known, "type 0x%02x", type);
    }
}

Test(protocol, a_message_that_is_cut_short_or_runs_on_is_refused) {
    for (size_t i = 0; i < RP_COUNT_OF(fixtures); i++) {
        const struct fixture *fixture = &fixtures[i];
        /* Between two options a message may end, so only the last one is cut. */
        size_t shortest = fixture->message.session.size ? fixture->bytes.size - 2 : 0;
        for (size_t size = shortest; size < fixture->bytes.size - fixture->message.payload.size;
             size++) {
            CHECK_FAILS(decode((rp_bytes){fixture->bytes.data, size}), RP_PROTOCOL_ERROR,
                        size ? rp_message_name(fixture->message.type) : "empty");
        }
        if (fixture->message.payload.size == 0) {
            rp_bytes with_terminator = {fixture->bytes.data, fixture->bytes.size + 1};
            CHECK_FAILS(decode(with_terminator), RP_PROTOCOL_ERROR, "malformed");
        }
    }
}

Test(protocol, any_change_of_a_byte_gives_a_message_or_a_protocol_error) {
    int accepted = 0;
    int refused = 0;
    int others = 0;
    for (size_t i = 0; i < RP_COUNT_OF(fixtures); i++) {
        rp_bytes original = fixtures[i].bytes;
        for (size_t change = 0; change < 256 * original.size; change++) {
            uint8_t bytes[64];
            memcpy(bytes, original.data, original.size);
            bytes[change / 256] = (uint8_t)change;
            rp_status status = decode((rp_bytes){bytes, original.size});
            *(!status                                       ? &accepted
              : rp_status_code(status) == RP_PROTOCOL_ERROR ? &refused
                                                            : &others) += 1;
            rp_status_free(status);
        }
    }
    cr_assert(accepted > 0 && refused > 0 && others == 0, "%d, %d, %d", accepted, refused, others);
}

Test(protocol, numbers_beyond_their_field_are_refused) {
    CHECK_FAILS(decode(BYTES("\x13\x80\x80\x80\x80\x10")), RP_PROTOCOL_ERROR, "out of range");
    CHECK_FAILS(decode(BYTES("\x10\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02")), RP_PROTOCOL_ERROR,
                "out of range");
    CHECK_FAILS(decode(BYTES("\x0a\x01\x01\x00\x00\x02")), RP_PROTOCOL_ERROR, "out of range");
}

Test(protocol, a_claimed_count_allocates_nothing) {
    CHECK_FAILS(decode(BYTES("\x0a\x01\x01\x80\x80\x40")), RP_PROTOCOL_ERROR, "cut short");
    CHECK_FAILS(decode(BYTES("\x1e\x80\x80\x40")), RP_PROTOCOL_ERROR, "cut short");
    CHECK_FAILS(decode(BYTES("\x8a\x80\x80\x40")), RP_PROTOCOL_ERROR, "cut short");
    CHECK_FAILS(decode(BYTES("\x85\x80\x80\x40")), RP_PROTOCOL_ERROR, "cut short");
}

Test(protocol, unknown_options_are_skipped) {
    CHECK_OK(decode(BYTES("\x01\x01\x00\x00\x07\x03xyz\x08\x00")));
    CHECK_OK(decode(BYTES("\x84\x01\x01\x07\x03xyz")));
    CHECK_FAILS(decode(BYTES("\x01\x01\x00\x00\x07\x04xyz")), RP_PROTOCOL_ERROR, "hello");
}

Test(protocol, an_error_stays_an_error_of_one_printable_line) {
    rp_message reply = {RP_REPLY_ERROR, .code = RP_CODE_OK, .payload = TEXT("a\n\x1b[2J\0b")};
    CHECK_FAILS(rp_message_status(&reply), RP_PROTOCOL_ERROR, "a??[2J?b");
}

Test(protocol, urls_give_host_port_and_index) {
    static const struct {
        const char *url;
        const char *address;
        uint32_t index;
    } cases[] = {
        {"ws://localhost", "localhost:7411", 0},
        {"ws://localhost/", "localhost:7411", 0},
        {"ws://127.0.0.1:65535/12", "127.0.0.1:65535", 12},
        {"ws://[::1]:9/1", "[::1]:9", 1},
        {"ws://[::1]/4294967295", "[::1]:7411", UINT32_MAX},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        rp_address address;
        uint32_t index = 99;
        CHECK_OK(rp_url_parse(cases[i].url, &address, &index));
        rp_address_text text = rp_address_format(&address);
        cr_assert_str_eq(text.text, cases[i].address);
        cr_assert_eq(index, cases[i].index);
    }
}

Test(protocol, a_bad_url_names_the_part_that_is_wrong) {
    static const char *const cases[][2] = {
        {"http://a", "ws://HOST"},      {"ws://", "host"},
        {"ws://[::1", "host"},          {"ws://::1", "host"},
        {"ws://a b", "host"},           {"ws://a\r\nX", "host"},
        {"ws://user@a", "host"},        {"ws://a:", "port"},
        {"ws://a:65536", "port"},       {"ws://a:-1", "port"},
        {"ws://a:1x", "port"},          {"ws://a/cpu", "index"},
        {"ws://a/-1", "index"},         {"ws://a/1/", "index"},
        {"ws://a/4294967296", "index"}, {"ws://a/18446744073709551616", "index"},
    };
    rp_address address;
    uint32_t index = 0;
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        CHECK_FAILS(rp_url_parse(cases[i][0], &address, &index), RP_INVALID_ARGUMENT, cases[i][1]);
    }
}

#include "server/websocket.h"

#include "server/secret.h"
#include "server/upgrade.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FINAL = 0x80,
    RESERVED_BITS = 0x70,
    OPCODE_BITS = 0x0f,
    MASKED = 0x80,
    LENGTH_IN_16_BITS = 126,
    LENGTH_IN_64_BITS = 127,

    CONTINUATION = 0x0,
    BINARY = 0x2,
    CLOSE = 0x8,
    PING = 0x9,
    PONG = 0xa,

    MASK_BYTES = 4,
    LONGEST_HEADER = 2 + 8 + MASK_BYTES,
    LONGEST_CONTROL = 125,
    /* Small enough to stay in the cache between masking and sending. */
    FRAGMENT_BYTES = 256 << 10,
    /* From here on, a call to the system costs less than a copy. */
    DIRECT_BYTES = 32 << 10,
};

struct rp_websocket {
    rp_transport transport;
    rp_websocket_listener listener;
    uint64_t longest_message;
    uint64_t bytes_sent;

    uint8_t random[256];
    size_t random_left;

    rp_writer message;     /* what has arrived of the next message */
    uint64_t message_size; /* as its frames so far have announced */
    bool in_message;
    bool has_begun; /* the listener has seen its first bytes */
    bool in_final_frame;
    uint64_t frame_left;

    /* A pong must wait for the end of the frame that is being sent. Only the latest is owed. */
    bool pong_owed;
    size_t pong_size;
    uint8_t pong[LONGEST_CONTROL];

    size_t input_size;
    size_t output_size;
    bool in_frame; /* a send has failed, and may have stopped anywhere */
    uint8_t input[FRAGMENT_BYTES];
    uint8_t output[LONGEST_HEADER + FRAGMENT_BYTES];
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static rp_status take_random(rp_websocket *websocket, uint8_t *bytes, size_t size) {
    if (websocket->random_left < size) {
        RP_TRY(rp_draw_random(websocket->random, sizeof websocket->random));
        websocket->random_left = sizeof websocket->random;
    }
    websocket->random_left -= size;
    memcpy(bytes, websocket->random + websocket->random_left, size);
    return RP_OK;
}

/* Receiving. */

typedef struct frame_header {
    uint8_t flags;
    bool masked;
    uint64_t length;
} frame_header;

static uint64_t read_big_endian(rp_reader *reader, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size; i++) {
        value = value << 8 | rp_read_u8(reader);
    }
    return value;
}

static frame_header read_header(rp_reader *reader) {
    frame_header header = {.flags = rp_read_u8(reader)};
    uint8_t second = rp_read_u8(reader);
    header.masked = second & MASKED;
    header.length = second & ~MASKED;
    if (header.length >= LENGTH_IN_16_BITS) {
        header.length = read_big_endian(reader, header.length == LENGTH_IN_16_BITS ? 2 : 8);
    }
    return header;
}

static bool is_control(frame_header header) {
    return (header.flags & OPCODE_BITS) >= CLOSE;
}

static rp_status check_header(const rp_websocket *websocket, frame_header header) {
    int opcode = header.flags & OPCODE_BITS;
    bool valid = is_control(header)
                     ? opcode <= PONG && (header.flags & FINAL) && header.length <= LONGEST_CONTROL
                     : opcode == (websocket->in_message ? CONTINUATION : BINARY);
    if (!valid || header.masked || (header.flags & RESERVED_BITS)) {
        return rp_fail(RP_PROTOCOL_ERROR, "the server sent an invalid WebSocket frame (0x%02x)",
                       header.flags);
    }
    if (!is_control(header) &&
        header.length > websocket->longest_message - websocket->message_size) {
        return rp_fail(RP_PROTOCOL_ERROR, "the server sent a message of over %" PRIu64 " bytes",
                       websocket->longest_message);
    }
    return RP_OK;
}

static rp_status obey_control(rp_websocket *websocket, int opcode, rp_reader body) {
    if (opcode == CLOSE) {
        uint64_t code = read_big_endian(&body, 2);
        char reason[LONGEST_CONTROL];
        rp_copy_printable(reason, sizeof reason,
                          (rp_bytes){body.next, body.failed ? 0 : body.left});
        return rp_fail(RP_UNAVAILABLE,
                       "the connection was lost: the server closed it with code %d%s%s",
                       body.failed ? 0 : (int)code, *reason ? ", " : "", reason);
    }
    if (opcode == PING) {
        websocket->pong_owed = true;
        websocket->pong_size = body.left;
        memcpy(websocket->pong, body.next, body.left);
    }
    return RP_OK;
}

/* So many more bytes of the frame are in the message. */
static rp_status note_payload(rp_websocket *websocket, size_t size) {
    const rp_websocket_listener *listener = &websocket->listener;
    websocket->frame_left -= size;
    if (websocket->frame_left > 0 || !websocket->in_final_frame) {
        if (size > 0 && !websocket->has_begun && listener->begin) {
            listener->begin(listener->context, &websocket->message);
            websocket->has_begun = true;
        }
        return RP_OK;
    }
    websocket->in_message = websocket->has_begun = false;
    rp_status status = listener->take(listener->context, &websocket->message);
    websocket->message_size = websocket->message.size = 0;
    return status;
}

static rp_status take_payload(rp_websocket *websocket, rp_reader *input) {
    size_t size = smaller(input->left, websocket->frame_left);
    rp_write(&websocket->message, rp_read(input, size), size);
    RP_TRY(rp_writer_status(&websocket->message));
    return note_payload(websocket, size);
}

/* Takes nothing until the header, and all of a control frame, has arrived. */
static rp_status take_frame(rp_websocket *websocket, rp_reader *input) {
    rp_reader reader = *input;
    frame_header header = read_header(&reader);
    if (reader.failed) {
        return RP_OK;
    }
    RP_TRY(check_header(websocket, header));
    if (is_control(header)) {
        const uint8_t *body = rp_read(&reader, header.length);
        if (!body) {
            return RP_OK;
        }
        *input = reader;
        return obey_control(websocket, header.flags & OPCODE_BITS,
                            rp_reader_of(body, header.length));
    }
    *input = reader;
    websocket->in_message = true;
    websocket->in_final_frame = header.flags & FINAL;
    websocket->frame_left = header.length;
    websocket->message_size += header.length;
    return take_payload(websocket, input);
}

/* Handles the input from `start` on, and keeps only the beginning of a frame. */
static rp_status take_input(rp_websocket *websocket, size_t start) {
    rp_reader input = rp_reader_of(websocket->input + start, websocket->input_size - start);
    for (size_t before = 0; input.left > 0 && input.left != before;) {
        before = input.left;
        RP_TRY(websocket->frame_left > 0 ? take_payload(websocket, &input)
                                         : take_frame(websocket, &input));
    }
    memmove(websocket->input, input.next, input.left);
    websocket->input_size = input.left;
    return RP_OK;
}

static rp_status fill_input(rp_websocket *websocket, size_t most, size_t *out_received) {
    size_t room = smaller(most, sizeof websocket->input - websocket->input_size);
    RP_TRY(rp_transport_receive(&websocket->transport, websocket->input + websocket->input_size,
                                room, out_received));
    websocket->input_size += *out_received;
    return RP_OK;
}

static rp_status receive_in_place(rp_websocket *websocket, size_t *out_received) {
    rp_writer *message = &websocket->message;
    RP_TRY(rp_transport_receive(&websocket->transport, message->data + message->size,
                                websocket->frame_left, out_received));
    rp_writer_extend(message, *out_received);
    return note_payload(websocket, *out_received);
}

/* Where the listener has made room for a long message, only the frames' headers pass through the
 * input. */
static rp_status receive_what_is_there(rp_websocket *websocket, size_t *out_received) {
    size_t room = websocket->message.capacity - websocket->message.size;
    bool in_place = websocket->has_begun && room > websocket->frame_left;
    if (in_place && websocket->frame_left >= DIRECT_BYTES) {
        return receive_in_place(websocket, out_received);
    }
    size_t most =
        in_place && room >= DIRECT_BYTES ? websocket->frame_left + LONGEST_HEADER : SIZE_MAX;
    RP_TRY(fill_input(websocket, most, out_received));
    return take_input(websocket, 0);
}

/* Sending. */

/* A server that hangs up may have said why, which tells more than the failed send does. */
static rp_status prefer_last_words(rp_websocket *websocket, rp_status send_error) {
    rp_status last_words = RP_OK;
    for (size_t received = 1; received > 0 && !last_words;) {
        last_words = receive_what_is_there(websocket, &received);
    }
    rp_status_free(last_words ? send_error : RP_OK);
    return last_words ? last_words : send_error;
}

static rp_status send_bytes(rp_websocket *websocket, rp_bytes rest) {
    websocket->in_frame = true;
    while (rest.size > 0) {
        size_t sent = 0;
        rp_status status = rp_transport_send(&websocket->transport, rest, &sent);
        if (status) {
            return prefer_last_words(websocket, status);
        }
        rest = (rp_bytes){rest.data + sent, rest.size - sent};
        if (rest.size > 0) {
            RP_TRY(rp_transport_wait(&websocket->transport, true));
            RP_TRY(receive_what_is_there(websocket, &(size_t){0}));
        }
    }
    websocket->in_frame = false;
    return RP_OK;
}

static rp_status send_output(rp_websocket *websocket) {
    RP_TRY(send_bytes(websocket, (rp_bytes){websocket->output, websocket->output_size}));
    websocket->output_size = 0;
    return RP_OK;
}

/* `phase` is the place of the first byte within its frame's payload. */
static void copy_masked(uint8_t *destination, rp_bytes source, const uint8_t *mask, size_t phase) {
    typedef uint8_t lanes __attribute__((vector_size(16), aligned(1), may_alias));
    lanes wide_mask;
    for (size_t lane = 0; lane < sizeof wide_mask; lane++) {
        wide_mask[lane] = mask[(phase + lane) % MASK_BYTES];
    }
    size_t i = 0;
    for (; i + sizeof wide_mask <= source.size; i += sizeof wide_mask) {
        *(lanes *)(destination + i) = *(const lanes *)(source.data + i) ^ wide_mask;
    }
    for (; i < source.size; i++) {
        destination[i] = source.data[i] ^ mask[(phase + i) % MASK_BYTES];
    }
}

/* Returns the end of the header, where the mask goes. */
static uint8_t *write_header(uint8_t *place, uint8_t flags, size_t length) {
    int length_bytes = length < LENGTH_IN_16_BITS ? 0 : length <= UINT16_MAX ? 2 : 8;
    size_t short_length = length_bytes == 2 ? LENGTH_IN_16_BITS : LENGTH_IN_64_BITS;
    *place++ = flags;
    *place++ = (uint8_t)(MASKED | (length_bytes ? short_length : length));
    for (int i = length_bytes - 1; i >= 0; i--) {
        *place++ = (uint8_t)(length >> (8 * i));
    }
    return place;
}

/* The output must have room. */
static rp_status append_frame(rp_websocket *websocket, uint8_t flags, rp_bytes head,
                              rp_bytes tail) {
    uint8_t *start = websocket->output + websocket->output_size;
    uint8_t *mask = write_header(start, flags, head.size + tail.size);
    RP_TRY(take_random(websocket, mask, MASK_BYTES));
    uint8_t *payload = mask + MASK_BYTES;
    copy_masked(payload, head, mask, 0);
    copy_masked(payload + head.size, tail, mask, head.size);
    size_t size = (size_t)(payload - start) + head.size + tail.size;
    websocket->output_size += size;
    websocket->bytes_sent += size;
    return RP_OK;
}

rp_status rp_websocket_flush(rp_websocket *websocket) {
    RP_TRY(send_output(websocket));
    while (websocket->pong_owed) {
        websocket->pong_owed = false;
        rp_bytes body = {websocket->pong, websocket->pong_size};
        RP_TRY(append_frame(websocket, FINAL | PONG, body, (rp_bytes){0}));
        RP_TRY(send_output(websocket));
    }
    return RP_OK;
}

static rp_bytes take_at_most(rp_reader *reader, size_t size) {
    size = smaller(size, reader->left);
    return (rp_bytes){rp_read(reader, size), size};
}

/* Masking keeps chosen bytes from fooling a proxy on the way. Where none can see them, a mask of
 * zeros lets the tail go from where it lies. */
static rp_status send_in_place(rp_websocket *websocket, rp_bytes head, rp_bytes tail) {
    if (websocket->output_size + head.size > FRAGMENT_BYTES) {
        RP_TRY(rp_websocket_flush(websocket));
    }
    uint8_t *start = websocket->output + websocket->output_size;
    uint8_t *mask = write_header(start, FINAL | BINARY, head.size + tail.size);
    memset(mask, 0, MASK_BYTES);
    memcpy(mask + MASK_BYTES, head.data, head.size);
    size_t size = (size_t)(mask - start) + MASK_BYTES + head.size;
    websocket->output_size += size;
    websocket->bytes_sent += size + tail.size;
    RP_TRY(send_output(websocket));
    return send_bytes(websocket, tail);
}

rp_status rp_websocket_send(rp_websocket *websocket, rp_bytes head, rp_bytes tail) {
    if (websocket->transport.is_private && tail.size >= FRAGMENT_BYTES &&
        head.size <= FRAGMENT_BYTES) {
        return send_in_place(websocket, head, tail);
    }
    rp_reader head_left = rp_reader_of(head.data, head.size);
    rp_reader tail_left = rp_reader_of(tail.data, tail.size);
    for (uint8_t flags = BINARY;; flags = CONTINUATION) {
        rp_bytes first = take_at_most(&head_left, FRAGMENT_BYTES);
        rp_bytes second = take_at_most(&tail_left, FRAGMENT_BYTES - first.size);
        if (websocket->output_size + first.size + second.size > FRAGMENT_BYTES) {
            RP_TRY(rp_websocket_flush(websocket));
        }
        if (head_left.left + tail_left.left == 0) {
            return append_frame(websocket, FINAL | flags, first, second);
        }
        RP_TRY(append_frame(websocket, flags, first, second));
    }
}

rp_status rp_websocket_send_message(rp_websocket *websocket, const rp_message *message) {
    rp_writer head = {0};
    rp_message_encode_head(message, &head);
    rp_status status = rp_writer_status(&head);
    status = status
                 ? status
                 : rp_websocket_send(websocket, (rp_bytes){head.data, head.size}, message->payload);
    rp_writer_release(&head);
    return status;
}

/* In the midst of a message, more has usually come already. */
rp_status rp_websocket_receive(rp_websocket *websocket) {
    size_t received = 0;
    bool is_eager = websocket->in_message && !websocket->transport.deadline_ns;
    RP_TRY(is_eager ? receive_what_is_there(websocket, &received) : RP_OK);
    if (received == 0) {
        RP_TRY(rp_transport_wait(&websocket->transport, false));
        RP_TRY(receive_what_is_there(websocket, &received));
    }
    return rp_websocket_flush(websocket);
}

rp_status rp_websocket_poll(rp_websocket *websocket, bool *out_heard) {
    size_t received = 0;
    RP_TRY(receive_what_is_there(websocket, &received));
    *out_heard = received > 0;
    return rp_websocket_flush(websocket);
}

/* Opening and closing. */

static rp_status send_request(rp_websocket *websocket, const rp_writer *request) {
    RP_TRY(rp_writer_status(request));
    while (websocket->bytes_sent < request->size) {
        size_t sent = 0;
        rp_bytes rest = {request->data + websocket->bytes_sent,
                         request->size - websocket->bytes_sent};
        RP_TRY(rp_transport_wait(&websocket->transport, true));
        RP_TRY(rp_transport_send(&websocket->transport, rest, &sent));
        websocket->bytes_sent += sent;
    }
    return RP_OK;
}

static rp_status shake_hands(rp_websocket *websocket, const rp_address *address) {
    uint8_t nonce[RP_UPGRADE_NONCE_BYTES];
    RP_TRY(take_random(websocket, nonce, sizeof nonce));
    rp_writer request = {0};
    rp_upgrade upgrade = rp_upgrade_start(nonce, address, &request);
    rp_status status = send_request(websocket, &request);
    rp_writer_release(&request);
    RP_TRY(status);

    size_t response_size = 0;
    while (response_size == 0) {
        RP_TRY(rp_transport_wait(&websocket->transport, false));
        RP_TRY(fill_input(websocket, SIZE_MAX, &(size_t){0}));
        RP_TRY(rp_upgrade_check(&upgrade, (rp_bytes){websocket->input, websocket->input_size},
                                &response_size));
    }
    return take_input(websocket, response_size);
}

void rp_websocket_drop(rp_websocket *websocket) {
    rp_transport_close(&websocket->transport);
    rp_writer_release(&websocket->message);
    free(websocket);
}

rp_status rp_websocket_connect(const rp_address *address, const rp_tls_settings *tls,
                               int timeout_ms, rp_websocket_listener listener,
                               rp_websocket **out_websocket) {
    rp_websocket *websocket = calloc(1, sizeof *websocket);
    if (!websocket) {
        return rp_out_of_memory();
    }
    websocket->listener = listener;
    websocket->longest_message = RP_MAX_MESSAGE_BYTES;
    rp_status status = rp_transport_connect(address, tls, timeout_ms, &websocket->transport);
    status = status ? status : shake_hands(websocket, address);
    if (status) {
        rp_websocket_drop(websocket);
        return status;
    }
    *out_websocket = websocket;
    return RP_OK;
}

static rp_status say_goodbye(rp_websocket *websocket) {
    static const uint8_t normal_closure[] = {1000 >> 8, 1000 & 0xff};
    RP_TRY(append_frame(websocket, FINAL | CLOSE, (rp_bytes){normal_closure, sizeof normal_closure},
                        (rp_bytes){0}));
    return rp_transport_send(&websocket->transport,
                             (rp_bytes){websocket->output, websocket->output_size}, &(size_t){0});
}

void rp_websocket_close(rp_websocket *websocket) {
    if (!websocket) {
        return;
    }
    if (!websocket->in_frame) {
        websocket->output_size = 0;
        rp_status_free(say_goodbye(websocket));
    }
    rp_websocket_drop(websocket);
}

rp_transport *rp_websocket_transport(rp_websocket *websocket) {
    return &websocket->transport;
}

uint64_t rp_websocket_bytes_sent(const rp_websocket *websocket) {
    return websocket->bytes_sent;
}

void rp_websocket_limit_messages(rp_websocket *websocket, uint64_t bytes) {
    websocket->longest_message = bytes;
}

bool rp_websocket_is_mid_message(const rp_websocket *websocket) {
    return websocket->in_message;
}

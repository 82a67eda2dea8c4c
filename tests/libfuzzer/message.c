/* Any bytes as a message of the protocol. One that decodes must encode to a message that decodes to
 * the same, and all that it points to must be there. */
#include "server/protocol.h"
#include "tests/libfuzzer/harness.h"

/* The shortest message of each type whose fields are all 1, or all 2. */
void make_seeds(void) {
    rp_writer lists = {0};
    for (int number = 0; number < 2 * 256; number++) {
        uint8_t bytes[64];
        memset(bytes, 1 + number % 2, sizeof bytes);
        bytes[0] = (uint8_t)(number / 2);
        for (size_t size = 1; size <= sizeof bytes; size++) {
            rp_message message;
            if (!is_refusal(rp_message_decode((rp_bytes){bytes, size}, &lists, &message))) {
                add_seed(bytes, size);
                break;
            }
        }
    }
    rp_writer_release(&lists);
}

static rp_writer encode(const rp_message *message) {
    rp_writer bytes = {0};
    rp_message_encode_head(message, &bytes);
    rp_write(&bytes, message->payload.data, message->payload.size);
    must(rp_writer_status(&bytes));
    return bytes;
}

/* Options are dropped and numbers may be padded, so the first encoding can be shorter. */
static void check_round_trip(const rp_message *message, size_t size) {
    rp_writer first = encode(message);
    CHECK(first.size <= size);
    rp_writer lists = {0};
    rp_message again;
    must(rp_message_decode(content_of(&first), &lists, &again));
    CHECK(again.type == message->type && again.id == message->id && again.value == message->value);
    CHECK(again.count == message->count && again.binding_count == message->binding_count);
    CHECK(same_bytes(again.payload, message->payload));
    rp_writer second = encode(&again);
    CHECK(same_bytes(content_of(&first), content_of(&second)));
    rp_writer_release(&second);
    rp_writer_release(&lists);
    rp_writer_release(&first);
}

static void check_payload(const rp_message *message) {
    rp_array array;
    if (!is_refusal(rp_message_array(message, &array))) {
        CHECK(same_bytes((rp_bytes){array.data, rp_array_bytes(&array)}, message->payload));
    }
    if (message->type == RP_REPLY_ERROR || message->type == RP_REPLY_FATAL) {
        rp_status status = rp_message_status(message);
        CHECK(rp_status_code(status) != RP_CODE_OK &&
              !strpbrk(rp_status_message(status), "\n\033"));
        rp_status_free(status);
    }
}

/* A receiver asks this of the first part of a message, and allocates by the answer. */
static void check_beginning(const rp_message *message, rp_bytes bytes) {
    size_t head = 0;
    size_t elements = 0;
    if ((message->type == RP_REQUEST_UPLOAD || message->type == RP_REPLY_ARRAY) &&
        rp_message_measure_large(bytes, message->type, &head, &elements)) {
        CHECK(head + message->payload.size == bytes.size);
        CHECK(elements > message->payload.size && elements <= RP_MAX_MESSAGE_BYTES);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_writer lists = {0};
    rp_message message;
    if (!is_refusal(rp_message_decode((rp_bytes){data, size}, &lists, &message))) {
        reach("decoded");
        check_round_trip(&message, size);
        check_payload(&message);
        check_beginning(&message, (rp_bytes){data, size});
    }
    /* No claim in a message may cost memory that its bytes do not pay for. */
    CHECK(lists.size <= size * (sizeof(rp_device_info) + sizeof(rp_array)));
    rp_writer_release(&lists);
    return 0;
}

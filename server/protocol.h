/* The messages of docs/protocol.md, and the one encoder and decoder that both ends use. */
#ifndef RP_SERVER_PROTOCOL_H
#define RP_SERVER_PROTOCOL_H

#include "base/bytes.h"
#include "reprise/device.h"

#define RP_PROTOCOL_VERSION 1
#define RP_SUBPROTOCOL "reprise"

#define RP_MAX_MESSAGE_BYTES (UINT64_C(1) << 31)
/* Of the bindings or ids in one request, or the devices or arrays in one reply. */
#define RP_MAX_LIST_LENGTH (1 << 20)
#define RP_MAX_TOKEN_BYTES 4096

/* Each end confirms the other's messages once those since it last did weigh this much. */
#define RP_RECEIPT_WEIGHT (256 << 10)

static inline uint64_t rp_weight_of(size_t message_size) {
    return message_size + 32;
}

/* From this size on, an array's elements are worth some trouble not to copy them. */
#define RP_LARGE_BYTES RP_RECEIPT_WEIGHT

/* The first byte of a message. A number is never given a second meaning. */
typedef enum rp_message_type {
    RP_REQUEST_HELLO = 0x01,
    RP_REQUEST_CLOSE = 0x02,
    RP_REQUEST_LIST_DEVICES = 0x03,
    RP_REQUEST_UPLOAD = 0x04,
    RP_REQUEST_FILL = 0x05,
    RP_REQUEST_ALIAS = 0x06,
    RP_REQUEST_RELEASE = 0x07,
    RP_REQUEST_REGISTER_GRAPH = 0x08,
    RP_REQUEST_RELEASE_GRAPH = 0x09,
    RP_REQUEST_EXECUTE = 0x0a,
    RP_REQUEST_REGISTER_AND_EXECUTE = 0x0b,
    RP_REQUEST_RELEASE_REPLAY = 0x0c,
    RP_REQUEST_SEED = 0x0d,
    RP_REQUEST_FLUSH = 0x0e,
    RP_REQUEST_SYNC = 0x0f,
    RP_REQUEST_READ = 0x10,
    RP_REQUEST_DESCRIBE_GRAPH = 0x11,
    RP_REQUEST_RANDOM_STATE = 0x12,
    RP_REQUEST_COUNTER = 0x13,
    RP_REQUEST_ALLOCATE = 0x14,
    RP_REQUEST_VIEW = 0x15,
    RP_REQUEST_WRITE_REGION = 0x16,
    RP_REQUEST_COPY = 0x17,
    RP_REQUEST_WEAKEN = 0x18,
    RP_REQUEST_RELEASE_WEAK = 0x19,
    RP_REQUEST_TRIM = 0x1a,
    RP_REQUEST_UPGRADE = 0x1b,
    RP_REQUEST_IS_EXCLUSIVE = 0x1c,
    RP_REQUEST_READ_REGION = 0x1d,
    RP_REQUEST_READ_MANY = 0x1e,
    RP_REQUEST_DTYPE_SUPPORT = 0x1f,
    RP_REQUEST_PROFILE_START = 0x20,
    RP_REQUEST_PROFILE_END = 0x21,
    RP_REQUEST_PROFILE_ABANDON = 0x22,
    RP_REQUEST_ACKNOWLEDGE = 0x23,
    RP_REQUEST_OFFER = 0x24,
    RP_REQUEST_TAKE = 0x25,
    RP_REQUEST_REDEEM = 0x26, /* in place of hello */
    RP_REQUEST_CAN_TAKE = 0x27,
    RP_REQUEST_DESCRIBE_SLOTS = 0x28,
    RP_REQUEST_INVITE = 0x29,
    RP_REQUEST_JOIN = 0x2a,
    RP_REQUEST_SPLIT = 0x2b,
    RP_REQUEST_LEAVE = 0x2c,
    RP_REQUEST_START_EXCHANGE = 0x2d,
    RP_REQUEST_POLL_EXCHANGE = 0x2e,
    RP_REQUEST_FINISH_EXCHANGE = 0x2f,
    RP_REQUEST_CALL_RANK = 0x30,

    RP_REPLY_HEARTBEAT = 0x80, /* answers nothing */
    RP_REPLY_FATAL = 0x81,     /* ends the session */
    RP_REPLY_ERROR = 0x82,
    RP_REPLY_DONE = 0x83,
    RP_REPLY_WELCOME = 0x84,
    RP_REPLY_DEVICES = 0x85,
    RP_REPLY_ARRAY = 0x86,
    RP_REPLY_GRAPH = 0x87,
    RP_REPLY_RANDOM_STATE = 0x88,
    RP_REPLY_COUNTER = 0x89,
    RP_REPLY_ARRAYS = 0x8a,
    RP_REPLY_TIMINGS = 0x8b,
    RP_REPLY_RECEIPT = 0x8c, /* answers nothing */
    RP_REPLY_CAPABILITY = 0x8d,
    RP_REPLY_SLOTS = 0x8e,
    RP_REPLY_INVITATION = 0x8f,
    RP_REPLY_SEAT = 0x90,
} rp_message_type;

/* Any message. Each type uses the few members that the table in protocol.c lists for it. */
typedef struct rp_message {
    rp_message_type type;

    uint32_t version;
    uint32_t device;
    uint32_t heartbeat_ms;
    uint64_t max_message_bytes;
    rp_bytes token;
    uint32_t resumable;
    rp_bytes session;  /* the secret that resumes it */
    uint64_t received; /* how many of the other end's messages have come whole */
    uint32_t resume_ms;
    uint32_t silence_ms;
    rp_bytes peer; /* a URL */

    uint64_t id; /* of whatever the message is about */
    uint64_t source;
    uint32_t dtype;
    rp_shape shape;
    uint64_t value; /* the element of a fill, a size, an offset, or a query's answer */
    rp_region region;
    const rp_tensor_id *ids;
    const rp_array *arrays; /* only their types; the elements are the payload */
    size_t count;           /* of ids or arrays */

    bool has_graph; /* whether an execute names a graph */
    rp_graph_id graph;
    uint64_t repeat;
    uint32_t donated_states;
    const rp_binding *bindings;
    size_t binding_count;

    uint32_t transport;
    uint64_t communicator;
    rp_seat seat;
    int32_t colour;
    int32_t key;
    rp_collective collective;
    uint32_t fingerprint;

    rp_random_state random;
    uint32_t counter;
    uint32_t detail;
    uint32_t code;
    const rp_device_info *devices;
    size_t device_count;

    rp_bytes payload; /* what fills the rest of the message, such as elements, a graph or text */
} rp_message;

/* "upload" and so on. */
const char *rp_message_name(rp_message_type type);

/* Appends all of `message` but its payload, which the sender takes from where it lies. */
void rp_message_encode_head(const rp_message *message, rp_writer *writer);

/* Checks the form of any bytes at all; whether ids, dtypes and sizes make sense is for the receiver
 * to judge. `out_message` points into `bytes` and into `lists`, whose content is replaced. */
RP_MUST_USE rp_status rp_message_decode(rp_bytes bytes, rp_writer *lists, rp_message *out_message);

/* The array of an upload or an array reply. Fails unless the payload has exactly its size. The
 * elements stay where they are, and may be unaligned. */
RP_MUST_USE rp_status rp_message_array(const rp_message *message, rp_array *out_array);

/* That of a join or an invitation reply. */
RP_MUST_USE rp_status rp_message_invitation(const rp_message *message,
                                            rp_invitation *out_invitation);

/* Whether `beginning` is that of a large upload or array reply, of that type, with more to come. */
bool rp_message_measure_large(rp_bytes beginning, rp_message_type type, size_t *out_head_size,
                              size_t *out_elements_size);

/* An error or fatal reply, which points into `status`; and the error that such a reply carries. */
rp_message rp_message_of_status(rp_message_type type, rp_status status);
RP_MUST_USE rp_status rp_message_status(const rp_message *message);

/* Copies a peer's text, cut to fit, with '?' for each character that would control a terminal. */
void rp_copy_printable(char *destination, size_t capacity, rp_bytes text);

#endif

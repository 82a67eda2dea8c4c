/* A message is its type and a list of fields. The encoder and the decoder walk the same table, so
 * they cannot disagree about a layout. */
#include "server/protocol.h"

#include "base/arithmetic.h"
#include "base/dtype.h"

#include <stdlib.h>
#include <string.h>

typedef enum field_kind {
    END,
    NUMBER_32, /* a varint, in the member at the field's offset */
    NUMBER_64,
    SIZED, /* an rp_bytes, likewise */
    SHAPE,
    GRAPH_ID,
    OPTIONAL_GRAPH_ID,
    REGION,
    BINDINGS,
    IDS,
    TYPES,
    DEVICES,
    OPTIONS, /* the fields after it have tags, and are left out when they are zero */
    PAYLOAD,
} field_kind;

typedef struct field {
    field_kind kind;
    size_t offset;
    uint64_t tag;
} field;

typedef struct layout {
    const char *name;
    field fields[12];
} layout;

/* clang-format off */
#define OPTION(tag, member) \
    {_Generic((rp_message){0}.member, uint32_t: NUMBER_32, int32_t: NUMBER_32, \
              uint64_t: NUMBER_64, int64_t: NUMBER_64, rp_bytes: SIZED), \
     offsetof(rp_message, member), tag}
#define NUMBER(member) OPTION(0, member)
#define BYTES(member) OPTION(0, member)
#define A(kind) {kind, 0, 0}
#define SEAT NUMBER(seat.rank), NUMBER(seat.size), NUMBER(seat.timeout_ms)

static const layout layouts[] = {
    [RP_REQUEST_HELLO] =
        {"hello",
         {NUMBER(version), NUMBER(device), NUMBER(heartbeat_ms), A(OPTIONS),
          OPTION(1, token), OPTION(2, resumable), OPTION(3, session), OPTION(4, received)}},
    [RP_REQUEST_CLOSE] = {"close", {A(END)}},
    [RP_REQUEST_LIST_DEVICES] = {"list_devices", {A(END)}},
    [RP_REQUEST_UPLOAD] = {"upload", {NUMBER(id), NUMBER(dtype), A(SHAPE), A(PAYLOAD)}},
    [RP_REQUEST_FILL] = {"fill", {NUMBER(id), NUMBER(dtype), A(SHAPE), NUMBER(value)}},
    [RP_REQUEST_ALIAS] = {"alias", {NUMBER(id), NUMBER(source)}},
    [RP_REQUEST_RELEASE] = {"release", {NUMBER(id)}},
    [RP_REQUEST_REGISTER_GRAPH] = {"register_graph", {A(PAYLOAD)}},
    [RP_REQUEST_RELEASE_GRAPH] = {"release_graph", {A(GRAPH_ID)}},
    [RP_REQUEST_EXECUTE] =
        {"execute",
         {NUMBER(id), NUMBER(repeat), A(BINDINGS), NUMBER(donated_states), A(OPTIONAL_GRAPH_ID)}},
    [RP_REQUEST_REGISTER_AND_EXECUTE] =
        {"register_and_execute",
         {NUMBER(id), NUMBER(repeat), A(BINDINGS), NUMBER(donated_states), A(PAYLOAD)}},
    [RP_REQUEST_RELEASE_REPLAY] = {"release_replay", {NUMBER(id)}},
    [RP_REQUEST_SEED] = {"seed", {NUMBER(random.seed), NUMBER(random.counter)}},
    [RP_REQUEST_FLUSH] = {"flush", {A(END)}},
    [RP_REQUEST_SYNC] = {"sync", {A(END)}},
    [RP_REQUEST_READ] = {"read", {NUMBER(id)}},
    [RP_REQUEST_DESCRIBE_GRAPH] = {"describe_graph", {A(GRAPH_ID)}},
    [RP_REQUEST_RANDOM_STATE] = {"random_state", {A(END)}},
    [RP_REQUEST_COUNTER] = {"counter", {NUMBER(counter)}},
    [RP_REQUEST_ALLOCATE] = {"allocate", {NUMBER(id), NUMBER(value)}},
    [RP_REQUEST_VIEW] =
        {"view", {NUMBER(id), NUMBER(source), NUMBER(value), NUMBER(dtype), A(SHAPE)}},
    [RP_REQUEST_WRITE_REGION] = {"write_region", {NUMBER(id), A(REGION), A(PAYLOAD)}},
    [RP_REQUEST_COPY] = {"copy", {NUMBER(id), NUMBER(source)}},
    [RP_REQUEST_WEAKEN] = {"weaken", {NUMBER(id), NUMBER(source)}},
    [RP_REQUEST_RELEASE_WEAK] = {"release_weak", {NUMBER(id)}},
    [RP_REQUEST_TRIM] = {"trim", {A(END)}},
    [RP_REQUEST_UPGRADE] = {"upgrade", {NUMBER(id), NUMBER(source)}},
    [RP_REQUEST_IS_EXCLUSIVE] = {"is_exclusive", {NUMBER(id)}},
    [RP_REQUEST_READ_REGION] = {"read_region", {NUMBER(id), A(REGION)}},
    [RP_REQUEST_READ_MANY] = {"read_many", {A(IDS)}},
    [RP_REQUEST_DTYPE_SUPPORT] = {"dtype_support", {NUMBER(dtype)}},
    [RP_REQUEST_PROFILE_START] = {"profile_start", {NUMBER(id), NUMBER(detail)}},
    [RP_REQUEST_PROFILE_END] = {"profile_end", {NUMBER(id)}},
    [RP_REQUEST_PROFILE_ABANDON] = {"profile_abandon", {NUMBER(id)}},
    [RP_REQUEST_ACKNOWLEDGE] = {"acknowledge", {NUMBER(received)}},
    [RP_REQUEST_OFFER] = {"offer", {NUMBER(id)}},
    [RP_REQUEST_TAKE] = {"take", {NUMBER(id), BYTES(peer), A(PAYLOAD)}},
    [RP_REQUEST_REDEEM] = {"redeem", {NUMBER(version), A(PAYLOAD)}},
    [RP_REQUEST_CAN_TAKE] = {"can_take", {BYTES(peer)}},
    [RP_REQUEST_DESCRIBE_SLOTS] = {"describe_slots", {A(GRAPH_ID)}},
    [RP_REQUEST_INVITE] = {"invite", {NUMBER(transport)}},
    [RP_REQUEST_JOIN] = {"join", {NUMBER(id), SEAT, NUMBER(transport), A(PAYLOAD)}},
    [RP_REQUEST_SPLIT] = {"split", {NUMBER(id), NUMBER(source), NUMBER(colour), NUMBER(key)}},
    [RP_REQUEST_LEAVE] = {"leave", {NUMBER(id)}},
    [RP_REQUEST_START_EXCHANGE] =
        {"start_exchange",
         {NUMBER(id), NUMBER(communicator), NUMBER(collective.kind), NUMBER(collective.reduction),
          NUMBER(collective.rank), NUMBER(collective.tag), NUMBER(dtype), NUMBER(source),
          NUMBER(value), NUMBER(fingerprint), A(PAYLOAD)}},
    [RP_REQUEST_POLL_EXCHANGE] = {"poll_exchange", {NUMBER(id)}},
    [RP_REQUEST_FINISH_EXCHANGE] = {"finish_exchange", {NUMBER(id), NUMBER(source)}},
    [RP_REQUEST_CALL_RANK] =
        {"call_rank", {NUMBER(communicator), NUMBER(seat.rank), NUMBER(code), A(PAYLOAD)}},

    [RP_REPLY_HEARTBEAT] = {"heartbeat", {A(END)}},
    [RP_REPLY_FATAL] = {"fatal", {NUMBER(code), A(PAYLOAD)}},
    [RP_REPLY_ERROR] = {"error", {NUMBER(code), A(PAYLOAD)}},
    [RP_REPLY_DONE] = {"done", {A(END)}},
    [RP_REPLY_WELCOME] =
        {"welcome",
         {NUMBER(version), NUMBER(max_message_bytes), A(OPTIONS),
          OPTION(3, session), OPTION(4, received), OPTION(5, resume_ms), OPTION(6, silence_ms)}},
    [RP_REPLY_DEVICES] = {"devices", {A(DEVICES)}},
    [RP_REPLY_ARRAY] = {"array", {NUMBER(dtype), A(SHAPE), A(PAYLOAD)}},
    [RP_REPLY_GRAPH] = {"graph", {A(PAYLOAD)}},
    [RP_REPLY_RANDOM_STATE] = {"random", {NUMBER(random.seed), NUMBER(random.counter)}},
    [RP_REPLY_COUNTER] = {"count", {NUMBER(value)}},
    [RP_REPLY_ARRAYS] = {"arrays", {A(TYPES), A(PAYLOAD)}},
    [RP_REPLY_TIMINGS] = {"timings", {A(PAYLOAD)}},
    [RP_REPLY_RECEIPT] = {"receipt", {NUMBER(received)}},
    [RP_REPLY_CAPABILITY] = {"capability", {A(PAYLOAD)}},
    [RP_REPLY_SLOTS] = {"slots", {A(PAYLOAD)}},
    [RP_REPLY_INVITATION] = {"invitation", {NUMBER(transport), A(PAYLOAD)}},
    [RP_REPLY_SEAT] = {"seat", {SEAT}},
};
/* clang-format on */

static const layout *find_layout(size_t type) {
    return type < RP_COUNT_OF(layouts) && layouts[type].name ? &layouts[type] : NULL;
}

const char *rp_message_name(rp_message_type type) {
    return find_layout(type) ? layouts[type].name : "unknown";
}

/* An impossible rank travels without axes, for the device to report. */
static int axes_on_wire(int rank) {
    return rank >= 0 && rank <= RP_MAX_RANK ? rank : 0;
}

static void write_shape(rp_writer *writer, const rp_shape *shape) {
    rp_write_varint(writer, (uint32_t)shape->rank);
    for (int axis = 0; axis < axes_on_wire(shape->rank); axis++) {
        rp_write_varint(writer, (uint64_t)shape->extents[axis]);
    }
}

static void write_region(rp_writer *writer, const rp_region *region) {
    rp_write_varint(writer, region->offset);
    rp_write_varint(writer, region->size);
    rp_write_varint(writer, (uint32_t)region->rank);
    for (int axis = 0; axis < axes_on_wire(region->rank); axis++) {
        rp_write_varint(writer, region->axes[axis].count);
        rp_write_varint(writer, region->axes[axis].stride);
    }
}

static void write_ids(rp_writer *writer, const rp_message *message) {
    rp_write_varint(writer, message->count);
    for (size_t i = 0; i < message->count; i++) {
        rp_write_varint(writer, message->ids[i]);
    }
}

static void write_types(rp_writer *writer, const rp_message *message) {
    rp_write_varint(writer, message->count);
    for (size_t i = 0; i < message->count; i++) {
        rp_write_varint(writer, (uint32_t)message->arrays[i].dtype);
        write_shape(writer, &message->arrays[i].shape);
    }
}

static void write_bindings(rp_writer *writer, const rp_message *message) {
    rp_write_varint(writer, message->binding_count);
    for (size_t i = 0; i < message->binding_count; i++) {
        rp_write_varint(writer, (uint32_t)message->bindings[i].kind);
        rp_write_varint(writer, message->bindings[i].index);
        rp_write_varint(writer, message->bindings[i].value);
    }
}

static void write_devices(rp_writer *writer, const rp_message *message) {
    rp_write_varint(writer, message->device_count);
    for (size_t i = 0; i < message->device_count; i++) {
        const rp_device_info *device = &message->devices[i];
        rp_write_sized(writer, device->name, strlen(device->name));
        rp_write_varint(writer, device->live_bytes);
    }
}

static void write_field(rp_writer *writer, field what, const rp_message *message) {
    const void *member = (const char *)message + what.offset;
    switch (what.kind) {
    case NUMBER_32:
        rp_write_varint(writer, *(const uint32_t *)member);
        break;
    case NUMBER_64:
        rp_write_varint(writer, *(const uint64_t *)member);
        break;
    case SIZED:
        rp_write_sized(writer, ((const rp_bytes *)member)->data, ((const rp_bytes *)member)->size);
        break;
    case SHAPE:
        write_shape(writer, &message->shape);
        break;
    case GRAPH_ID:
        rp_write(writer, &message->graph, sizeof message->graph);
        break;
    case OPTIONAL_GRAPH_ID:
        rp_write_u8(writer, message->has_graph);
        rp_write(writer, &message->graph, message->has_graph ? sizeof message->graph : 0);
        break;
    case REGION:
        write_region(writer, &message->region);
        break;
    case IDS:
        write_ids(writer, message);
        break;
    case TYPES:
        write_types(writer, message);
        break;
    case BINDINGS:
        write_bindings(writer, message);
        break;
    case DEVICES:
        write_devices(writer, message);
        break;
    case OPTIONS:
    case PAYLOAD:
    case END:
        break;
    }
}

static void write_option(rp_writer *writer, field what, const rp_message *message) {
    const void *member = (const char *)message + what.offset;
    uint64_t number = what.kind == SIZED       ? ((const rp_bytes *)member)->size
                      : what.kind == NUMBER_32 ? *(const uint32_t *)member
                                               : *(const uint64_t *)member;
    if (number == 0) {
        return;
    }
    rp_write_varint(writer, what.tag);
    if (what.kind != SIZED) {
        rp_write_varint(writer, (uint64_t)rp_highest_bit(number) / 7 + 1);
    }
    write_field(writer, what, message);
}

void rp_message_encode_head(const rp_message *message, rp_writer *writer) {
    rp_write_u8(writer, (uint8_t)message->type);
    for (const field *next = layouts[message->type].fields; next->kind != END; next++) {
        (next->tag ? write_option : write_field)(writer, *next, message);
    }
}

static uint32_t read_number_32(rp_reader *reader) {
    uint64_t value = rp_read_varint(reader);
    reader->failed |= value > UINT32_MAX;
    return (uint32_t)value;
}

static void read_shape(rp_reader *reader, rp_shape *shape) {
    shape->rank = (int)read_number_32(reader);
    for (int axis = 0; axis < axes_on_wire(shape->rank); axis++) {
        shape->extents[axis] = (rp_dim)rp_read_varint(reader);
    }
}

static void read_region(rp_reader *reader, rp_region *region) {
    region->offset = rp_read_varint(reader);
    region->size = rp_read_varint(reader);
    region->rank = (int)read_number_32(reader);
    for (int axis = 0; axis < axes_on_wire(region->rank); axis++) {
        region->axes[axis].count = rp_read_varint(reader);
        region->axes[axis].stride = rp_read_varint(reader);
    }
}

static void read_graph_id(rp_reader *reader, rp_graph_id *id) {
    const uint8_t *bytes = rp_read(reader, sizeof id->bytes);
    if (bytes) {
        memcpy(id->bytes, bytes, sizeof id->bytes);
    }
}

/* Lists grow by the items that are there, never by the count that a message claims. */
static void read_bindings(rp_reader *reader, rp_writer *lists, rp_message *message) {
    message->binding_count = rp_read_index(reader, RP_MAX_LIST_LENGTH + 1);
    for (size_t i = 0; i < message->binding_count && !reader->failed; i++) {
        rp_binding binding = {.kind = (rp_slot_kind)read_number_32(reader)};
        binding.index = read_number_32(reader);
        binding.value = rp_read_varint(reader);
        rp_write(lists, &binding, sizeof binding);
    }
    message->bindings = (const rp_binding *)lists->data;
}

static void read_ids(rp_reader *reader, rp_writer *lists, rp_message *message) {
    message->count = rp_read_index(reader, RP_MAX_LIST_LENGTH + 1);
    for (size_t i = 0; i < message->count && !reader->failed; i++) {
        rp_tensor_id id = rp_read_varint(reader);
        rp_write(lists, &id, sizeof id);
    }
    message->ids = (const rp_tensor_id *)lists->data;
}

static void read_types(rp_reader *reader, rp_writer *lists, rp_message *message) {
    message->count = rp_read_index(reader, RP_MAX_LIST_LENGTH + 1);
    for (size_t i = 0; i < message->count && !reader->failed; i++) {
        rp_array array = {.dtype = (rp_dtype)read_number_32(reader)};
        read_shape(reader, &array.shape);
        rp_write(lists, &array, sizeof array);
    }
    message->arrays = (const rp_array *)lists->data;
}

static void read_devices(rp_reader *reader, rp_writer *lists, rp_message *message) {
    message->device_count = rp_read_index(reader, RP_MAX_LIST_LENGTH + 1);
    for (size_t i = 0; i < message->device_count && !reader->failed; i++) {
        rp_device_info device = {0};
        rp_copy_printable(device.name, sizeof device.name, rp_read_sized(reader));
        device.live_bytes = rp_read_varint(reader);
        rp_write(lists, &device, sizeof device);
    }
    message->devices = (const rp_device_info *)lists->data;
}

static void read_options(rp_reader *reader, const field *known, rp_message *message) {
    while (reader->left > 0 && !reader->failed) {
        uint64_t tag = rp_read_varint(reader);
        rp_bytes value = rp_read_sized(reader);
        const field *what = known;
        while (what->kind != END && what->tag != tag) {
            what++;
        }
        void *member = (char *)message + what->offset;
        rp_reader number = rp_reader_of(value.data, value.size);
        if (what->kind == SIZED) {
            *(rp_bytes *)member = value;
        } else if (what->kind == NUMBER_32) {
            *(uint32_t *)member = read_number_32(&number);
        } else if (what->kind == NUMBER_64) {
            *(uint64_t *)member = rp_read_varint(&number);
        }
        reader->failed |= number.failed;
    }
}

static void read_field(rp_reader *reader, const field *what, rp_writer *lists,
                       rp_message *message) {
    void *member = (char *)message + what->offset;
    switch (what->kind) {
    case NUMBER_32:
        *(uint32_t *)member = read_number_32(reader);
        break;
    case NUMBER_64:
        *(uint64_t *)member = rp_read_varint(reader);
        break;
    case SIZED:
        *(rp_bytes *)member = rp_read_sized(reader);
        break;
    case SHAPE:
        read_shape(reader, &message->shape);
        break;
    case GRAPH_ID:
        read_graph_id(reader, &message->graph);
        break;
    case OPTIONAL_GRAPH_ID:
        message->has_graph = rp_read_index(reader, 2);
        if (message->has_graph) {
            read_graph_id(reader, &message->graph);
        }
        break;
    case REGION:
        read_region(reader, &message->region);
        break;
    case IDS:
        read_ids(reader, lists, message);
        break;
    case TYPES:
        read_types(reader, lists, message);
        break;
    case BINDINGS:
        read_bindings(reader, lists, message);
        break;
    case DEVICES:
        read_devices(reader, lists, message);
        break;
    case OPTIONS:
        read_options(reader, what + 1, message);
        break;
    case PAYLOAD:
        message->payload.size = reader->left;
        message->payload.data = rp_read(reader, reader->left);
        break;
    case END:
        break;
    }
}

rp_status rp_message_decode(rp_bytes bytes, rp_writer *lists, rp_message *out_message) {
    if (bytes.size == 0) {
        return rp_fail(RP_PROTOCOL_ERROR, "empty message");
    }
    rp_reader reader = rp_reader_of(bytes.data, bytes.size);
    uint8_t type = rp_read_u8(&reader);
    const layout *form = find_layout(type);
    if (!form) {
        return rp_fail(RP_PROTOCOL_ERROR, "unknown message type 0x%02x", type);
    }
    *out_message = (rp_message){.type = type};
    lists->size = 0;
    for (const field *next = form->fields; next->kind != END && !next->tag; next++) {
        read_field(&reader, next, lists, out_message);
    }
    if (reader.failed) {
        return rp_fail(RP_PROTOCOL_ERROR,
                       "malformed %s message: a field is cut short or out of range", form->name);
    }
    if (reader.left > 0) {
        return rp_fail(RP_PROTOCOL_ERROR, "malformed %s message: it is %zu bytes long, not %zu",
                       form->name, bytes.size, bytes.size - reader.left);
    }
    return rp_writer_status(lists);
}

rp_status rp_message_array(const rp_message *message, rp_array *out_array) {
    rp_array array = {(rp_dtype)message->dtype, message->shape, (void *)message->payload.data};
    size_t size = 0;
    RP_TRY(rp_array_measure(array.dtype, array.shape, &size));
    if (size != message->payload.size) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s takes %zu bytes, but %zu came",
                       rp_shape_format(array.dtype, &array.shape).text, size,
                       message->payload.size);
    }
    *out_array = array;
    return RP_OK;
}

rp_status rp_message_invitation(const rp_message *message, rp_invitation *out_invitation) {
    if (message->payload.size != sizeof out_invitation->bytes) {
        return rp_fail(RP_PROTOCOL_ERROR, "an invitation has %zu bytes, not %zu",
                       sizeof out_invitation->bytes, message->payload.size);
    }
    out_invitation->transport = message->transport;
    memcpy(out_invitation->bytes, message->payload.data, sizeof out_invitation->bytes);
    return RP_OK;
}

bool rp_message_measure_large(rp_bytes beginning, rp_message_type type, size_t *out_head_size,
                              size_t *out_elements_size) {
    if (beginning.size == 0 || beginning.data[0] != type) {
        return false;
    }
    rp_message message = {0};
    size_t size = 0;
    rp_status status = rp_message_decode(beginning, &(rp_writer){0}, &message);
    status = status ? status : rp_array_measure((rp_dtype)message.dtype, message.shape, &size);
    bool large = !status && size >= RP_LARGE_BYTES && size <= RP_MAX_MESSAGE_BYTES &&
                 size > message.payload.size;
    rp_status_free(status);
    *out_head_size = beginning.size - message.payload.size;
    *out_elements_size = size;
    return large;
}

rp_message rp_message_of_status(rp_message_type type, rp_status status) {
    const char *text = rp_status_message(status);
    return (rp_message){.type = type,
                        .code = rp_status_code(status),
                        .payload = {(const uint8_t *)text, strlen(text)}};
}

rp_status rp_message_status(const rp_message *message) {
    enum {
        LONGEST_TEXT = 1 << 20
    };
    size_t capacity = (size_t)rp_min_i64((int64_t)message->payload.size, LONGEST_TEXT) + 1;
    char *text = malloc(capacity);
    if (!text) {
        return rp_out_of_memory();
    }
    rp_copy_printable(text, capacity, message->payload);
    /* A caller that looks only at the code must not take an error for a success. */
    rp_code code = message->code == RP_CODE_OK ? RP_PROTOCOL_ERROR : (rp_code)message->code;
    rp_status status = rp_fail(code, "%s", text);
    free(text);
    return status;
}

void rp_copy_printable(char *destination, size_t capacity, rp_bytes text) {
    size_t size = text.size < capacity ? text.size : capacity - 1;
    for (size_t i = 0; i < size; i++) {
        destination[i] = (char)(text.data[i] < ' ' || text.data[i] == 0x7f ? '?' : text.data[i]);
    }
    destination[size] = '\0';
}

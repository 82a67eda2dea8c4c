#include "graph/encoding.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum {
    FREE_EXPRESSIONS = 1 << 16
};

typedef struct decoder {
    rp_ir *ir;
    rp_arena *arena;
    rp_reader reader;
    size_t file_size;
    RP_VECTOR(rp_extent) extents;
    RP_VECTOR(const char *) strings;
} decoder;

static rp_status check_envelope(rp_bytes file) {
    rp_reader reader = rp_reader_of(file.data, file.size);
    if (memcmp(reader.next, RP_GRAPH_MAGIC, file.size < 4 ? file.size : 4) != 0) {
        return rp_fail(RP_CORRUPT, "not a Reprise graph");
    }
    rp_read(&reader, 4);
    uint32_t version = rp_read_u32(&reader);
    uint64_t size = rp_read_u64(&reader);
    if (reader.failed || reader.left < sizeof(uint64_t)) {
        return rp_fail(RP_CORRUPT, "the graph is truncated: it has only %zu bytes", file.size);
    }
    if (version != RP_GRAPH_FORMAT_VERSION) {
        return rp_fail(RP_UNSUPPORTED, "the graph has format version %u; this release reads %d",
                       version, RP_GRAPH_FORMAT_VERSION);
    }
    if (size != file.size) {
        return rp_fail(RP_CORRUPT, "the graph is %s: expected %" PRIu64 " bytes, found %zu",
                       size > file.size ? "truncated" : "too long", size, file.size);
    }
    rp_read(&reader, reader.left - sizeof(uint64_t));
    if (rp_read_u64(&reader) != XXH3_64bits(file.data, file.size - sizeof(uint64_t))) {
        return rp_fail(RP_CORRUPT, "the graph is damaged: its checksum does not match");
    }
    return RP_OK;
}

static rp_extent read_extent(decoder *d) {
    uint32_t number = rp_read_index(&d->reader, (uint64_t)d->extents.count + 1);
    if (number > 0) {
        return d->extents.items[number - 1];
    }
    int64_t constant = rp_read_signed(&d->reader);
    d->reader.failed |= !rp_extent_is_constant(constant);
    return d->reader.failed ? 0 : constant;
}

/* A few bytes can make the algebra multiply out a hundred expressions. */
static rp_status check_complexity(const decoder *d) {
    if (d->ir->extents->expressions.count > FREE_EXPRESSIONS + d->file_size) {
        return rp_fail(RP_LIMIT_EXCEEDED, "the graph's extents are too complex for its size");
    }
    return RP_OK;
}

static rp_status read_expressions(decoder *d) {
    for (uint32_t left = rp_read_count(&d->reader); left > 0; left--) {
        rp_ir_add_dim(d->ir);
    }
    for (uint32_t left = rp_read_count(&d->reader); left > 0; left--) {
        rp_ir_add_range(d->ir);
    }
    for (uint32_t left = rp_read_count(&d->reader); left > 0; left--) {
        rp_expression_kind kind = rp_read_index(&d->reader, RP_EXPRESSION_KINDS);
        rp_extent a = read_extent(d);
        rp_extent b = read_extent(d);
        if (kind <= RP_EXPRESSION_START) {
            rp_slot_kind slots = kind == RP_EXPRESSION_DIM ? RP_SLOT_DIM : RP_SLOT_RANGE;
            d->reader.failed |= a < 0 || a >= d->ir->slots[slots].count;
        }
        if (d->reader.failed) {
            break;
        }
        RP_PUSH(d->arena, &d->extents, rp_extent_make(d->ir->extents, kind, a, b));
        RP_TRY(check_complexity(d));
    }
    return RP_OK;
}

static rp_status read_node(decoder *d) {
    rp_value value = d->ir->nodes.count;
    uint32_t op = rp_read_index(&d->reader, INT32_MAX);
    if (!d->reader.failed && !rp_op_describe(op)) {
        return rp_fail(RP_UNSUPPORTED, "op %u has the code %u, which this release does not know",
                       value, op);
    }
    rp_node node = {.op = op, .operand_count = rp_read_count(&d->reader)};
    rp_value *operands = RP_NEW(d->arena, rp_value, node.operand_count);
    for (uint32_t i = 0; i < node.operand_count; i++) {
        operands[i] = value - 1 - rp_read_index(&d->reader, value);
    }
    int64_t attributes[RP_MAX_ATTRIBUTES];
    node.attribute_count = rp_read_index(&d->reader, RP_MAX_ATTRIBUTES);
    for (uint32_t i = 0; i < node.attribute_count; i++) {
        attributes[i] =
            rp_op_attribute_is_extent(op, i) ? read_extent(d) : rp_read_signed(&d->reader);
    }
    node.operands = operands;
    node.attributes = attributes;
    return d->reader.failed ? RP_OK
                            : rp_status_prefix(rp_ir_add(d->ir, &node, &value), "op %u", value);
}

static rp_status read_structure(decoder *d) {
    rp_reader *reader = &d->reader;
    RP_TRY(read_expressions(d));
    d->ir->nodes.capacity = rp_read_count(reader);
    d->ir->nodes.items = RP_NEW(d->arena, rp_node, d->ir->nodes.capacity);
    for (uint32_t left = d->ir->nodes.capacity; left > 0 && !reader->failed; left--) {
        RP_TRY(read_node(d));
        RP_TRY(check_complexity(d));
    }
    for (uint32_t left = rp_read_count(reader); left > 0; left--) {
        RP_TRY(rp_ir_add_output(d->ir, rp_read_index(reader, UINT32_MAX)));
    }
    for (uint32_t state = 0; state < d->ir->slots[RP_SLOT_STATE].count; state++) {
        uint32_t update = rp_read_index(reader, UINT32_MAX);
        if (update > 0) {
            RP_TRY(rp_ir_set_update(d->ir, state, update - 1));
        }
    }
    return RP_OK;
}

static const char *read_string(decoder *d) {
    uint32_t number = rp_read_index(&d->reader, (uint64_t)d->strings.count + 1);
    if (number == d->strings.count) {
        rp_bytes bytes = rp_read_sized(&d->reader);
        RP_PUSH(d->arena, &d->strings,
                memcpy(RP_NEW(d->arena, char, bytes.size + 1), bytes.data, bytes.size));
    }
    return d->strings.items[number];
}

static rp_status read_names(decoder *d) {
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t i = 0; i < d->ir->slots[kind].count && !d->reader.failed; i++) {
            RP_TRY(rp_ir_name_slot(d->ir, kind, i, read_string(d)));
            rp_slot *slot = &d->ir->slots[kind].items[i];
            slot->has_initial = kind == RP_SLOT_STATE && rp_read_u8(&d->reader);
            slot->initial =
                slot->has_initial ? rp_bits_to_double(RP_F64, rp_read_u64(&d->reader)) : 0;
        }
    }
    return RP_OK;
}

static void read_labels(decoder *d) {
    rp_ir *ir = d->ir;
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        uint32_t number = rp_read_index(&d->reader, (uint64_t)ir->labels.count + 1);
        if (number == ir->labels.count) {
            rp_label label = {.function = read_string(d)};
            label.file = read_string(d);
            label.scope = read_string(d);
            label.line = (uint32_t)rp_read_varint(&d->reader);
            label.backward = rp_read_u8(&d->reader);
            RP_PUSH(d->arena, &ir->labels, label);
        }
        ir->nodes.items[value].source = number;
    }
}

rp_status rp_graph_read(rp_bytes file, rp_ir *ir) {
    RP_TRY(check_envelope(file));
    decoder d = {.ir = ir, .arena = ir->extents->arena, .file_size = file.size};
    d.reader = rp_reader_of(file.data + RP_GRAPH_HEADER_BYTES,
                            file.size - RP_GRAPH_HEADER_BYTES - sizeof(uint64_t));
    rp_status status = read_structure(&d);
    status = status ? status : read_names(&d);
    if (!status) {
        read_labels(&d);
    }
    /* A reader that has failed gives zeros, so any other complaint is about those. */
    if (d.reader.failed) {
        rp_status_free(status);
        return rp_fail(RP_CORRUPT, "the graph is malformed");
    }
    return status;
}

/* Expressions, labels and strings are numbered in order of first use, and dead values are left out,
 * so the bytes depend on the graph alone and not on how it was built. */
#include "graph/encoding.h"

#include "base/text.h"

#include <string.h>
#include <xxhash.h>

enum {
    MAX_LABEL_STRING = 1024
};

typedef struct encoder {
    const rp_ir *ir;
    rp_arena *arena;
    rp_writer *file;
    rp_indices nodes;      /* the live ones */
    uint32_t *node_number; /* by value */
    rp_indices expressions;
    uint32_t *expression_number; /* counted from 1; 0 while unused */
    rp_interner strings;
    rp_interner labels;
} encoder;

/* Recursion is bounded by the depth that an extent table allows. */
static void use_extent(encoder *e, rp_extent extent) {
    const rp_expression *expression = rp_extent_expression(e->ir->extents, extent);
    if (!expression || e->expression_number[rp_extent_index(extent)]) {
        return;
    }
    use_extent(e, expression->left);
    use_extent(e, expression->right);
    RP_PUSH(e->arena, &e->expressions, rp_extent_index(extent));
    e->expression_number[rp_extent_index(extent)] = e->expressions.count;
}

static void number_everything(encoder *e) {
    const rp_ir *ir = e->ir;
    bool *live = rp_ir_live_values(ir, e->arena);
    e->node_number = RP_NEW(e->arena, uint32_t, ir->nodes.count);
    e->expression_number = RP_NEW(e->arena, uint32_t, ir->extents->expressions.count);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        if (!live[value]) {
            continue;
        }
        const rp_node *node = rp_ir_node(ir, value);
        e->node_number[value] = e->nodes.count;
        RP_PUSH(e->arena, &e->nodes, value);
        for (uint32_t i = 0; i < node->attribute_count; i++) {
            if (rp_op_attribute_is_extent(node->op, i)) {
                use_extent(e, node->attributes[i]);
            }
        }
    }
}

static void write_extent(encoder *e, rp_extent extent) {
    if (rp_extent_is_constant(extent)) {
        rp_write_varint(e->file, 0);
        rp_write_signed(e->file, extent);
    } else {
        rp_write_varint(e->file, e->expression_number[rp_extent_index(extent)]);
    }
}

static void write_node(encoder *e, rp_value value) {
    const rp_node *node = rp_ir_node(e->ir, value);
    rp_write_varint(e->file, node->op);
    rp_write_varint(e->file, node->operand_count);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        rp_write_varint(e->file, e->node_number[value] - 1 - e->node_number[node->operands[i]]);
    }
    rp_write_varint(e->file, node->attribute_count);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        if (rp_op_attribute_is_extent(node->op, i)) {
            write_extent(e, node->attributes[i]);
        } else {
            rp_write_signed(e->file, node->attributes[i]);
        }
    }
}

static void write_structure(encoder *e) {
    const rp_ir *ir = e->ir;
    rp_write_varint(e->file, ir->slots[RP_SLOT_DIM].count);
    rp_write_varint(e->file, ir->slots[RP_SLOT_RANGE].count);
    rp_write_varint(e->file, e->expressions.count);
    for (uint32_t i = 0; i < e->expressions.count; i++) {
        const rp_expression *expression = &ir->extents->expressions.items[e->expressions.items[i]];
        rp_write_varint(e->file, expression->kind);
        write_extent(e, expression->left);
        write_extent(e, expression->right);
    }
    rp_write_varint(e->file, e->nodes.count);
    for (uint32_t i = 0; i < e->nodes.count; i++) {
        write_node(e, e->nodes.items[i]);
    }
    rp_write_varint(e->file, ir->slots[RP_SLOT_OUTPUT].count);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        rp_write_varint(e->file, e->node_number[ir->slots[RP_SLOT_OUTPUT].items[i].value]);
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        rp_value update = ir->slots[RP_SLOT_STATE].items[i].update;
        rp_write_varint(e->file, update == RP_NONE ? 0 : e->node_number[update] + 1);
    }
}

/* Writes the key's number, and returns whether this is its first use, where its content follows. */
static bool introduce(encoder *e, rp_interner *known, const void *key, size_t size) {
    uint32_t next = known->count;
    uint32_t number = rp_intern(e->arena, known, key, size, next);
    rp_write_varint(e->file, number);
    return number == next;
}

static void write_string(encoder *e, const char *text) {
    if (introduce(e, &e->strings, text, strlen(text))) {
        rp_write_sized(e->file, text, strlen(text));
    }
}

/* A label is only a courtesy, so what cannot be printed becomes "?" instead of an error. The bound
 * keeps labels that share one string from costing their number times its length. */
static void write_label_string(encoder *e, const char *text) {
    char copy[MAX_LABEL_STRING + 1];
    size_t size = strnlen(text, MAX_LABEL_STRING);
    memcpy(copy, text, size);
    copy[size] = 0;
    rp_make_printable(copy, size);
    write_string(e, copy);
}

static void write_label(encoder *e, uint32_t source) {
    source = source < e->ir->labels.count ? source : RP_NONE;
    if (!introduce(e, &e->labels, &source, sizeof source)) {
        return;
    }
    rp_label label =
        source == RP_NONE ? (rp_label){"", "", "", 0, false} : e->ir->labels.items[source];
    write_label_string(e, label.function);
    write_label_string(e, label.file);
    write_label_string(e, label.scope);
    rp_write_varint(e->file, label.line);
    rp_write_u8(e->file, label.backward);
}

static void write_names(encoder *e) {
    for (int kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t i = 0; i < e->ir->slots[kind].count; i++) {
            const rp_slot *slot = &e->ir->slots[kind].items[i];
            write_string(e, slot->name);
            if (kind == RP_SLOT_STATE) {
                rp_write_u8(e->file, slot->has_initial);
                rp_write(e->file, &slot->initial, slot->has_initial ? sizeof slot->initial : 0);
            }
        }
    }
}

size_t rp_graph_write(const rp_ir *ir, rp_arena *arena, rp_writer *file) {
    encoder e = {.ir = ir, .arena = arena, .file = file};
    number_everything(&e);
    rp_write(file, RP_GRAPH_MAGIC, 4);
    rp_write_u32(file, RP_GRAPH_FORMAT_VERSION);
    rp_write_u64(file, 0);
    write_structure(&e);
    size_t structure_size = file->size - RP_GRAPH_HEADER_BYTES;
    write_names(&e);
    for (uint32_t i = 0; i < e.nodes.count; i++) {
        write_label(&e, rp_ir_node(ir, e.nodes.items[i])->source);
    }
    if (!file->failed) {
        uint64_t size = file->size + sizeof(uint64_t);
        memcpy(file->data + RP_GRAPH_HEADER_BYTES - sizeof size, &size, sizeof size);
        rp_write_u64(file, XXH3_64bits(file->data, file->size));
    }
    return structure_size;
}

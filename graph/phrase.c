/* The parts of a graph, worded for messages. */
#include "graph/print.h"

#include "graph/collective.h"
#include "graph/custom.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Leaves room to finish a character and add the dots. */
enum {
    LONGEST = sizeof(rp_phrase) - 8
};

static bool is_full(const rp_phrase *phrase) {
    return strlen(phrase->text) >= LONGEST;
}

static RP_PRINTF(2) void append(rp_phrase *phrase, const char *format, ...) {
    if (is_full(phrase)) {
        return;
    }
    size_t length = strlen(phrase->text);
    va_list values;
    va_start(values, format);
    vsnprintf(phrase->text + length, sizeof phrase->text - length, format, values);
    va_end(values);
    if (is_full(phrase)) {
        size_t end = LONGEST;
        while (end < LONGEST + 3 && (phrase->text[end] & 0xc0) == 0x80) {
            end++;
        }
        memcpy(phrase->text + end, "...", sizeof "...");
    }
}

/* A file is verified before its names are read. */
static void append_slot(rp_phrase *phrase, const rp_ir *ir, rp_slot_kind kind, int64_t index) {
    const char *name = ir->slots[kind].items[index].name;
    if (*name) {
        append(phrase, "%s", name);
    } else {
        append(phrase, "%s%" PRId64, rp_slot_kind_name(kind), index);
    }
}

static void append_extent(rp_phrase *phrase, const rp_ir *ir, rp_extent extent);

static void append_factor(rp_phrase *phrase, const rp_ir *ir, rp_extent extent, bool is_divisor) {
    const rp_expression *e = rp_extent_expression(ir->extents, extent);
    bool loose = e && (e->kind == RP_EXPRESSION_ADD || e->kind == RP_EXPRESSION_DIV ||
                       (e->kind == RP_EXPRESSION_MUL && is_divisor));
    append(phrase, "%s", loose ? "(" : "");
    append_extent(phrase, ir, extent);
    append(phrase, "%s", loose ? ")" : "");
}

static void append_scaled(rp_phrase *phrase, const rp_ir *ir, rp_extent factor, int64_t scale) {
    if (scale != 1) {
        append(phrase, "%" PRId64 "*", scale);
    }
    append_factor(phrase, ir, factor, false);
}

static void append_sum(rp_phrase *phrase, const rp_ir *ir, const rp_expression *sum) {
    const rp_expression *term = rp_extent_expression(ir->extents, sum->right);
    append_extent(phrase, ir, sum->left);
    if (!term && sum->right < 0) {
        append(phrase, " - %" PRId64, -sum->right);
    } else if (term && term->kind == RP_EXPRESSION_MUL && rp_extent_is_constant(term->right) &&
               term->right < 0) {
        append(phrase, " - ");
        append_scaled(phrase, ir, term->left, -term->right);
    } else {
        append(phrase, " + ");
        append_extent(phrase, ir, sum->right);
    }
}

static void append_extent(rp_phrase *phrase, const rp_ir *ir, rp_extent extent) {
    const rp_expression *e = rp_extent_expression(ir->extents, extent);
    if (!e || is_full(phrase)) {
        append(phrase, "%" PRId64, extent);
    } else if (e->kind <= RP_EXPRESSION_START) {
        append_slot(phrase, ir, e->kind == RP_EXPRESSION_DIM ? RP_SLOT_DIM : RP_SLOT_RANGE,
                    e->left);
    } else if (e->kind == RP_EXPRESSION_ADD) {
        append_sum(phrase, ir, e);
    } else if (e->kind == RP_EXPRESSION_MUL && rp_extent_is_constant(e->right)) {
        append_scaled(phrase, ir, e->left, e->right);
    } else if (e->kind == RP_EXPRESSION_MUL || e->kind == RP_EXPRESSION_DIV) {
        append_factor(phrase, ir, e->left, false);
        append(phrase, "%s", e->kind == RP_EXPRESSION_MUL ? "*" : "/");
        append_factor(phrase, ir, e->right, e->kind == RP_EXPRESSION_DIV);
    } else {
        append(phrase, "%s(", e->kind == RP_EXPRESSION_MIN ? "min" : "max");
        append_extent(phrase, ir, e->left);
        append(phrase, ", ");
        append_extent(phrase, ir, e->right);
        append(phrase, ")");
    }
}

rp_phrase rp_extent_phrase(const rp_ir *ir, rp_extent extent) {
    rp_phrase phrase = {""};
    append_extent(&phrase, ir, extent);
    return phrase;
}

rp_phrase rp_type_phrase(const rp_ir *ir, const rp_type *type) {
    rp_phrase phrase = {""};
    append(&phrase, "%s[", rp_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        append(&phrase, "%s", axis ? ", " : "");
        append_extent(&phrase, ir, type->shape[axis]);
    }
    append(&phrase, "]");
    return phrase;
}

rp_phrase rp_label_phrase(const rp_label *label) {
    rp_phrase phrase = {""};
    if (*label->function) {
        append(&phrase, "%s%s", label->backward ? "the gradient of " : "", label->function);
    }
    if (*label->file) {
        const char *slash = strrchr(label->file, '/');
        append(&phrase, "%sat %s:%u", *phrase.text ? " " : "", slash ? slash + 1 : label->file,
               label->line);
    }
    if (*label->scope) {
        append(&phrase, "%s(%s)", *phrase.text ? " " : "", label->scope);
    }
    return phrase;
}

const char *rp_node_name(const rp_node *node) {
    const rp_collective_info *kind =
        node->op == RP_OP_COLLECTIVE ? rp_collective_describe(rp_node_collective(node)) : NULL;
    return kind ? kind->name : rp_op_describe(node->op)->name;
}

rp_phrase rp_node_phrase(const rp_ir *ir, rp_value node) {
    static const rp_label none = {"", "", "", 0, false};
    uint32_t source = rp_ir_node(ir, node)->source;
    rp_label label = source < ir->labels.count ? ir->labels.items[source] : none;
    const char *name = rp_node_name(rp_ir_node(ir, node));
    rp_phrase phrase = {""};
    append(&phrase, "%s", name);
    if (rp_ir_node(ir, node)->op == RP_OP_CUSTOM) {
        append(&phrase, " op \"%s\"", rp_custom_id_of(rp_ir_node(ir, node)).text);
    }
    if (!*label.function) {
        append(&phrase, " (op %u)", node);
    } else if (label.backward || strcmp(label.function, name) != 0) {
        append(&phrase, " in");
    } else {
        label.function = "";
    }
    rp_phrase place = rp_label_phrase(&label);
    append(&phrase, "%s%s", *place.text ? " " : "", place.text);
    return phrase;
}

const char *rp_slot_kind_name(rp_slot_kind kind) {
    static const char *const names[] = {"input", "state", "output",      "scalar",
                                        "dim",   "range", "communicator"};
    return (unsigned)kind < RP_SLOT_KINDS ? names[kind] : "slot";
}

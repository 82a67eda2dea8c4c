/* Whole graphs as listings and as Graphviz drawings. */
#include "graph/print.h"

#include "base/arithmetic.h"
#include "graph/collective.h"
#include "graph/custom.h"
#include "graph/graph.h"

#include <inttypes.h>

void rp_print_element(rp_writer *text, rp_dtype dtype, uint64_t bits) {
    if (rp_dtype_is_float(dtype)) {
        rp_print(text, "%.*g", dtype == RP_F64 ? 17 : 9, rp_bits_to_double(dtype, bits));
    } else if (dtype == RP_U64) {
        rp_print(text, "%" PRIu64, bits);
    } else {
        rp_print(text, "%" PRId64, rp_bits_to_integer(dtype, bits));
    }
}

/* Words for the leading attributes that are worth showing; the type shows the shapes. */
static const char *const attribute_names[RP_OP_END][4] = {
    [RP_OP_EXTENT] = {"of"},
    [RP_OP_RANDOM] = {"draw"},
    [RP_OP_RESULT] = {"number"},
    [RP_OP_SLICE] = {"axis", "step", "start"},
    [RP_OP_OVERWRITE] = {"axis", "step", "start"},
    [RP_OP_WINDOW] = {"axis", "step", "dilation"},
    [RP_OP_SCAN] = {NULL, "axis"},
    [RP_OP_GATHER] = {"axis"},
    [RP_OP_SCATTER] = {NULL, "axis"},
    [RP_OP_ARGSORT] = {"axis", "descending"},
    [RP_OP_ATTENTION] = {NULL, "causal"},
    [RP_OP_ATTENTION_GRADIENT] = {NULL, "causal"},
};

static void print_list(rp_writer *text, const char *name, const int64_t *numbers, int count) {
    rp_print(text, " %s=[", name);
    for (int i = 0; i < count; i++) {
        rp_print(text, "%s%" PRId64, i ? "," : "", numbers[i]);
    }
    rp_print(text, "]");
}

static void print_special_attributes(const rp_node *node, rp_writer *text) {
    const int64_t *attributes = node->attributes;
    int rank = node->type.rank;
    if (node->op == RP_OP_CONSTANT) {
        rp_print(text, " ");
        rp_print_element(text, node->type.dtype, (uint64_t)attributes[1]);
    } else if (node->op == RP_OP_PERMUTE) {
        print_list(text, "axes", attributes, rank);
    } else if (node->op == RP_OP_REDUCE) {
        int64_t axes[RP_MAX_RANK];
        int count = 0;
        for (int axis = 0; axis < rank; axis++) {
            axes[count] = axis;
            count += rp_has_bit((uint64_t)attributes[RP_COMBINED_AXES], axis);
        }
        print_list(text, "axes", axes, count);
    } else if (node->op == RP_OP_ATTENTION || node->op == RP_OP_ATTENTION_GRADIENT) {
        rp_print(text, " scale=%g", rp_bits_to_double(RP_F64, (uint64_t)attributes[0]));
    } else if (node->op == RP_OP_COLLECTIVE && rp_collective_is_message(rp_node_collective(node))) {
        rp_print(text, " tag=%" PRId64, attributes[RP_COLLECTIVE_TAG]);
    } else if (node->op >= RP_OP_CONVOLUTION && node->op <= RP_OP_CONVOLUTION_DW) {
        static const char *const names[] = {"stride", "dilation", "before", "after"};
        rp_print(text, " groups=%" PRId64, attributes[0]);
        for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
            print_list(text, names[i], attributes + 1 + 3 * i, rank - 2);
        }
    }
}

/* "reduce.add %4 axes=[1] : f32[batch, 1]" */
static void print_node(const rp_ir *ir, const rp_node *node, rp_writer *text) {
    rp_print(text, "%s",
             node->op == RP_OP_COLLECTIVE ? rp_node_collective_name(node).text
                                          : rp_node_name(node));
    if (node->op == RP_OP_REDUCE || node->op == RP_OP_SCAN || node->op == RP_OP_SCATTER) {
        rp_print(text, ".%s", rp_op_describe(node->attributes[RP_COMBINER])->name);
    }
    if (node->slot != RP_NONE) {
        rp_print(text, " %s", ir->slots[rp_op_slot_kind(node->op)].items[node->slot].name);
    }
    if (node->op == RP_OP_CUSTOM) {
        rp_print(text, " \"%s\"", rp_custom_id_of(node).text);
    }
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const char *joint = i == rp_node_input_count(node) ? " like" : i ? "," : "";
        rp_print(text, "%s %%%u", joint, node->operands[i]);
    }
    if (node->op == RP_OP_COLLECTIVE && rp_collective_names_rank(rp_node_collective(node))) {
        rp_print(text, " rank=%s", rp_extent_phrase(ir, node->attributes[RP_COLLECTIVE_RANK]).text);
    }
    print_special_attributes(node, text);
    for (size_t i = 0; i < RP_COUNT_OF(attribute_names[0]); i++) {
        if (attribute_names[node->op][i]) {
            rp_print(text, " %s=%s", attribute_names[node->op][i],
                     rp_extent_phrase(ir, node->attributes[i]).text);
        }
    }
    rp_print(text, " : %s", rp_type_phrase(ir, &node->type).text);
}

void rp_ir_print(const rp_ir *ir, rp_writer *text) {
    enum {
        LABEL_COLUMN = 64
    };
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        size_t line_start = text->size;
        rp_print(text, "%%%u = ", value);
        print_node(ir, node, text);
        bool new_label = value == 0 || node->source != node[-1].source;
        if (new_label && node->source < ir->labels.count) {
            rp_phrase label = rp_label_phrase(&ir->labels.items[node->source]);
            int gap = (int)rp_max_i64(1, LABEL_COLUMN - (int64_t)(text->size - line_start));
            rp_print(text, "%*s%s%s", *label.text ? gap : 0, "", *label.text ? "# " : "",
                     label.text);
        }
        rp_print(text, "\n");
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        const rp_slot *state = &ir->slots[RP_SLOT_STATE].items[i];
        if (state->update != RP_NONE) {
            rp_print(text, "update %s = %%%u\n", state->name, state->update);
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        const rp_slot *output = &ir->slots[RP_SLOT_OUTPUT].items[i];
        rp_print(text, "output %s = %%%u\n", output->name, output->value);
    }
    for (uint32_t i = 0; i < ir->constraints.count; i++) {
        const rp_constraint *c = &ir->constraints.items[i];
        rp_print(text, "require %s %s %s for %%%u", rp_extent_phrase(ir, c->left).text,
                 c->equal ? "=" : "<=", rp_extent_phrase(ir, c->right).text, c->node);
        if (!rp_extent_is_constant(c->unless_zero)) {
            rp_print(text, " unless %s = 0", rp_extent_phrase(ir, c->unless_zero).text);
        }
        rp_print(text, "\n");
    }
}

rp_status rp_graph_to_text(const rp_graph *graph, char **out_text) {
    RP_REQUIRE(graph);
    RP_REQUIRE(out_text);
    rp_writer text = {0};
    rp_ir_print(graph->ir, &text);
    return rp_writer_take_text(&text, out_text);
}

/* Consumes `label`, which is the user's text and must stay text. */
static void print_dot_label(rp_writer *text, rp_writer *label) {
    rp_print(text, "label=\"");
    for (size_t i = 0; i < label->size; i++) {
        char letter = (char)label->data[i];
        const char *before = letter == '"' || letter == '\\' ? "\\" : "";
        rp_print(text, "%s%c%s", before, letter, letter == '&' ? "amp;" : "");
    }
    rp_print(text, "\"];\n");
    text->failed |= label->failed;
    rp_writer_release(label);
}

rp_status rp_graph_to_dot(const rp_graph *graph, char **out_text) {
    RP_REQUIRE(graph);
    RP_REQUIRE(out_text);
    const rp_ir *ir = graph->ir;
    rp_writer text = {0};
    rp_writer label = {0};
    rp_print(&text, "digraph reprise {\n  node [shape=box, fontname=monospace];\n");
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        rp_print(&text, "  v%u [%s", value, node->slot != RP_NONE ? "style=filled, " : "");
        rp_print(&label, "%%%u = ", value);
        print_node(ir, node, &label);
        print_dot_label(&text, &label);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            rp_print(&text, "  v%u -> v%u;\n", node->operands[i], value);
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        const rp_slot *state = &ir->slots[RP_SLOT_STATE].items[i];
        if (state->update != RP_NONE) {
            rp_print(&text, "  v%u -> v%u [style=dashed, constraint=false];\n", state->update,
                     state->value);
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        const rp_slot *output = &ir->slots[RP_SLOT_OUTPUT].items[i];
        rp_print(&text, "  v%u -> out%u;\n  out%u [shape=ellipse, ", output->value, i, i);
        rp_print(&label, "%s", output->name);
        print_dot_label(&text, &label);
    }
    rp_print(&text, "}\n");
    return rp_writer_take_text(&text, out_text);
}

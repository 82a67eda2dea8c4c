/* A GraphId depends on all of the structure, and on nothing else. */
#include "tests/graph/support.h"

#include <string.h>

TestSuite(graph_id, .timeout = 60);

typedef enum variation {
    PLAIN,
    OTHER_NAMES,
    LABELS,
    INITIAL_VALUE,
    DEAD_VALUES,
    EXTENT_WRITTEN_OTHERWISE,
    /* The structure differs from here on. */
    OTHER_DTYPE,
    OTHER_EXTENT,
    OTHER_OP,
    OTHER_ATTRIBUTE,
    OTHER_CONSTANT,
    SWAPPED_OPERANDS,
    SWAPPED_OUTPUTS,
    NO_UPDATE,
    UNUSED_DIM,
    UNUSED_RANGE,
    UNUSED_INPUT,
    VARIATIONS
} variation;

static void add_extras(variation v, rp_value x) {
    if (v == LABELS) {
        ir_label(ir, x, (rp_label){"f", "model.c", "head", 3, true});
    } else if (v == INITIAL_VALUE) {
        ir->slots[RP_SLOT_STATE].items[0].has_initial = true;
    } else if (v == DEAD_VALUES) {
        ir_op(ir, RP_OP_RANDOM, LIST(), LIST(3, DIV(m, k)));
        ir_op(ir, RP_OP_RESHAPE, LIST(x), LIST(MUL(k, k)));
    } else if (v == UNUSED_DIM) {
        ir_dim(ir, "unused");
    } else if (v == UNUSED_RANGE) {
        ir_range(ir, "unused");
    } else if (v == UNUSED_INPUT) {
        F32();
    }
}

static rp_graph_id id_of(variation v) {
    begin_graph();
    rp_dtype dtype = v == OTHER_DTYPE ? RP_F64 : RP_F32;
    rp_extent length = v == EXTENT_WRITTEN_OTHERWISE ? SUB(MUL(ADD(m, 1), n), n)
                                                     : MUL(n, v == OTHER_EXTENT ? k : m);
    rp_value w = ir_state(ir, v == OTHER_NAMES ? "weight" : "w", dtype, RP_SHAPE(length));
    rp_value x = input_of(dtype, RP_SHAPE(length));
    add_extras(v, x);
    rp_value y = ir_op(ir, v == OTHER_OP ? RP_OP_ADD : RP_OP_SUB,
                       v == SWAPPED_OPERANDS ? LIST(x, w) : LIST(w, x), LIST());
    rp_value results[2];
    results[0] = ir_op(ir, RP_OP_REDUCE, LIST(y), LIST(RP_OP_ADD, v != OTHER_ATTRIBUTE));
    results[1] = ir_constant(ir, RP_F32, v == OTHER_CONSTANT ? -0.0 : 0.0);
    ir_output(ir, v == OTHER_NAMES ? "loss" : "first", results[v == SWAPPED_OUTPUTS]);
    ir_output(ir, "second", results[v != SWAPPED_OUTPUTS]);
    if (v != NO_UPDATE) {
        ir_update(ir, w, y);
    }
    rp_graph *graph = ir_end(ir);
    rp_graph_id id = rp_graph_get_id(graph);
    rp_graph_release(graph);
    return id;
}

Test(graph_id, two_are_equal_exactly_when_the_structures_are) {
    rp_graph_id ids[VARIATIONS];
    for (variation v = PLAIN; v < VARIATIONS; v++) {
        ids[v] = id_of(v);
        for (variation earlier = PLAIN; earlier < v; earlier++) {
            bool equal = memcmp(&ids[v], &ids[earlier], sizeof ids[v]) == 0;
            cr_assert_eq(equal, v < OTHER_DTYPE, "variations %d and %d", earlier, v);
        }
    }
}

Test(graph_id, its_text_is_32_hexadecimal_digits) {
    rp_graph_id id = {{0}};
    cr_assert(rp_graph_id_parse("0aFF0000000000000000000000000010", &id));
    cr_assert_arr_eq(id.bytes, ((uint8_t[16]){10, 255, [15] = 16}), 16);
    rp_graph_id_text formatted = rp_graph_id_format(id);
    cr_assert_str_eq(formatted.text, "0aff0000000000000000000000000010");
    cr_assert_not(rp_graph_id_parse("0aff000000000000000000000000001", &id));
    cr_assert_not(rp_graph_id_parse("0aff00000000000000000000000000100", &id));
    cr_assert_not(rp_graph_id_parse("0xff0000000000000000000000000010", &id));
    cr_assert_not(rp_graph_id_parse(NULL, &id));
}

/* Graphs and their parts as text. */
#include "base/text.h"
#include "graph/print.h"
#include "tests/graph/support.h"

#include <string.h>

TestSuite(printer, .init = begin_graph, .fini = end_graph, .timeout = 60);

static void check_phrase(rp_phrase phrase, const char *expected) {
    cr_assert_str_eq(phrase.text, expected, "\"%s\" is not \"%s\"", phrase.text, expected);
}

static void check_text(rp_status (*print)(const rp_graph *, char **), const char *expected) {
    rp_graph *graph = NULL;
    char *text = NULL;
    CHECK_OK(rp_graph_from_ir(ir, &graph));
    CHECK_OK(print(graph, &text));
    cr_assert_str_eq(text, expected, "the text is\n%s", text);
    rp_free(text);
    rp_graph_release(graph);
}

Test(printer, extents_have_just_the_brackets_that_they_need) {
    check_phrase(rp_extent_phrase(ir, ADD(1, ADD(n, n))), "2*n + 1");
    check_phrase(rp_extent_phrase(ir, SUB(SUB(MUL(m, n), MUL(k, 3)), 4)), "n*m - 3*k - 4");
    check_phrase(rp_extent_phrase(ir, DIV(ADD(n, 1), 2)), "(n + 1)/2");
    check_phrase(rp_extent_phrase(ir, MUL(DIV(n, 2), 2)), "2*(n/2)");
    check_phrase(rp_extent_phrase(ir, DIV(MUL(n, 2), MUL(m, k))), "2*n/(m*k)");
    check_phrase(rp_extent_phrase(ir, SUB(n, DIV(m, 2))), "n - (m/2)");
    check_phrase(rp_extent_phrase(ir, LEAST(MOST(start, m), n)), "min(n, max(m, start))");
}

Test(printer, a_long_phrase_ends_in_dots_after_a_whole_character) {
    char scope[1000] = "abc";
    for (size_t at = 3; at + 4 < sizeof scope; at += 4) {
        memcpy(scope + at, "𝜃", sizeof "𝜃");
    }
    for (int skipped = 0; skipped <= 3; skipped++) {
        rp_phrase phrase = rp_label_phrase(&(rp_label){"", "", scope + skipped, 0, false});
        size_t length = strlen(phrase.text);
        cr_assert_str_eq(phrase.text + length - strlen("𝜃..."), "𝜃...");
        cr_assert_eq(rp_printable_length(phrase.text, length), length);
    }
}

Test(printer, an_extent_that_doubles_at_each_level_prints_at_once) {
    rp_extent extent = n;
    for (int level = 0; level < 60; level++) {
        extent = DIV(ADD(extent, m), ADD(extent, k));
    }
    rp_phrase phrase = rp_extent_phrase(ir, extent);
    cr_assert_str_eq(phrase.text + strlen(phrase.text) - 3, "...");
}

Test(printer, an_op_is_named_by_as_much_of_its_label_as_is_known) {
    const struct {
        rp_label label;
        const char *phrase;
    } cases[] = {
        {{"", "", "", 0, false}, "neg (op 1)"},
        {{"", "a.c", "", 3, false}, "neg (op 1) at a.c:3"},
        {{"neg", "src/a.c", "", 3, false}, "neg at a.c:3"},
        {{"loss", "a.c", "head/up", 3, false}, "neg in loss at a.c:3 (head/up)"},
        {{"neg", "", "head", 0, true}, "neg in the gradient of neg (head)"},
    };
    rp_value value = ir_op(ir, RP_OP_NEG, LIST(F32()), LIST());
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        ir_label(ir, value, cases[i].label);
        check_phrase(rp_node_phrase(ir, value), cases[i].phrase);
    }
}

Test(printer, a_listing_has_ops_labels_updates_outputs_and_constraints) {
    rp_value w = ir_state(ir, "w", RP_F32, RP_SHAPE(1, 2));
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(2, n));
    rp_value part = ir_op(ir, RP_OP_SLICE, LIST(x), LIST(1, 1, start, m));
    rp_value turned = ir_op(ir, RP_OP_PERMUTE, LIST(part), LIST(1, 0));
    rp_value most = ir_op(ir, RP_OP_REDUCE, LIST(turned), LIST(RP_OP_MAX, 1));
    ir_label(ir, w, (rp_label){"", "", "", 0, false});
    ir_label(ir, most, (rp_label){"amax", "a.c", "head", 9, false});
    ir_update(ir, w, most);
    ir_output(ir, "tenth", ir_constant(ir, RP_F32, 0.1));
    ir_output(ir, "least", ir_constant(ir, RP_I8, -128));
    ir_output(ir, "greatest", ir_op(ir, RP_OP_CONSTANT, LIST(), LIST(RP_U64, -1)));
    check_text(rp_graph_to_text, "%0 = state w : f32[1, 2]\n"
                                 "%1 = input x : f32[2, n]\n"
                                 "%2 = slice %1 axis=1 step=1 start=start : f32[2, m]\n"
                                 "%3 = permute %2 axes=[1,0] : f32[m, 2]\n"
                                 "%4 = reduce.max %3 axes=[0] : f32[1, 2]                         "
                                 "# amax at a.c:9 (head)\n"
                                 "%5 = constant 0.100000001 : f32[]\n"
                                 "%6 = constant -128 : i8[]\n"
                                 "%7 = constant 18446744073709551615 : u64[]\n"
                                 "update w = %4\n"
                                 "output tenth = %5\n"
                                 "output least = %6\n"
                                 "output greatest = %7\n"
                                 "require m + start <= n for %2 unless m = 0\n"
                                 "require 1 <= m for %4\n");
}

Test(printer, a_drawing_keeps_names_as_text) {
    rp_value w = ir_state(ir, "a\"]\\N", RP_F32, RP_SHAPE());
    rp_value negated = ir_op(ir, RP_OP_NEG, LIST(w), LIST());
    ir_update(ir, w, negated);
    ir_output(ir, "&lt;", negated);
    check_text(rp_graph_to_dot, "digraph reprise {\n"
                                "  node [shape=box, fontname=monospace];\n"
                                "  v0 [style=filled, label=\"%0 = state a\\\"]\\\\N : f32[]\"];\n"
                                "  v1 [label=\"%1 = neg %0 : f32[]\"];\n"
                                "  v0 -> v1;\n"
                                "  v1 -> v0 [style=dashed, constraint=false];\n"
                                "  v1 -> out0;\n"
                                "  out0 [shape=ellipse, label=\"&amp;lt;\"];\n"
                                "}\n");
}

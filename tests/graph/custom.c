#include "graph/custom.h"

#include "graph/print.h"
#include "tests/graph/support.h"

#include <string.h>

TestSuite(custom_node, .init = begin_graph, .fini = end_graph);

#define LOAD 0x64616f6c /* "load" */

static rp_status try_custom(integer_list operands, integer_list attributes) {
    return ir_try_op(ir, RP_OP_CUSTOM, operands, attributes, &(rp_value){0});
}

Test(custom_node, has_a_result_of_the_type_of_each_template) {
    rp_value x = F32(2);
    rp_value op =
        ir_op(ir, RP_OP_CUSTOM, LIST(x, F32(n, 3), input_of(RP_I64, RP_SHAPE(m))), LIST(1, LOAD));
    rp_value second = ir_op(ir, RP_OP_RESULT, LIST(op), LIST(1));
    cr_assert_str_eq(rp_type_phrase(ir, rp_ir_type(ir, op)).text, "f32[n, 3]");
    cr_assert_str_eq(rp_type_phrase(ir, rp_ir_type(ir, second)).text, "i64[m]");
    CHECK_FAILS(ir_try_op(ir, RP_OP_RESULT, LIST(op), LIST(2), &second), RP_INVALID_ARGUMENT,
                "it has no result 2");
    rp_value bare = ir_op(ir, RP_OP_CUSTOM, LIST(), LIST(0, LOAD));
    cr_assert_str_eq(rp_type_phrase(ir, rp_ir_type(ir, bare)).text, "bool[0]");
}

Test(custom_node, is_refused_with_a_malformed_id_or_count) {
    rp_value x = F32(2);
    CHECK_FAILS(try_custom(LIST(x), LIST(2, LOAD)), RP_INVALID_ARGUMENT, "from 0 to 1, not 2");
    CHECK_FAILS(try_custom(LIST(x), LIST(-1, LOAD)), RP_INVALID_ARGUMENT, "from 0 to 1, not -1");
    const integer_list bad[] = {LIST(0),       LIST(0, 0),       LIST(0, '\n'),
                                LIST(0, 0xff), LIST(0, LOAD, 0), LIST(0, 0x610061)};
    for (size_t i = 0; i < RP_COUNT_OF(bad); i++) {
        CHECK_FAILS(try_custom(LIST(x), bad[i]), RP_INVALID_ARGUMENT, "its id is malformed");
    }
}

static rp_graph *graph_that_calls(const char *id) {
    int64_t attributes[1 + RP_CUSTOM_ID_WORDS] = {1};
    uint32_t count = 1 + rp_custom_id_pack(id, attributes + RP_CUSTOM_ID);
    rp_ir *own = ir_begin();
    rp_value negated = ir_op(own, RP_OP_NEG, LIST(ir_input(own, "x", RP_F32, RP_SHAPE())), LIST());
    ir_op(own, RP_OP_CUSTOM, LIST(negated, negated), (integer_list){count, attributes});
    return ir_end(own);
}

Test(custom_node, stays_in_a_graph_that_does_not_use_it_and_its_id_counts) {
    rp_graph *a =
        graph_that_calls("0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef");
    rp_graph *b =
        graph_that_calls("0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdeF");
    cr_assert_neq(memcmp(&a->id, &b->id, sizeof a->id), 0);
    char *text = NULL;
    CHECK_OK(rp_graph_to_text(b, &text));
    cr_assert(strstr(text, "%2 = custom \"0123") && strstr(text, "deF\" %1 like %1 : f32[]"), "%s",
              text);
    rp_free(text);
    rp_graph_release(a);
    rp_graph_release(b);
}

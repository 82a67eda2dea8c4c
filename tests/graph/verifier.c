/* What each type rule gives, and what it refuses. */
#include "graph/print.h"
#include "tests/graph/support.h"

TestSuite(verifier, .init = begin_graph, .fini = end_graph, .timeout = 60);

static void check_gives(rp_op op, integer_list operands, integer_list attributes, const char *type,
                        int line) {
    rp_value value = 0;
    check_ok(ir_try_op(ir, op, operands, attributes, &value), type, __FILE__, line);
    rp_phrase found = rp_type_phrase(ir, rp_ir_type(ir, value));
    cr_assert_str_eq(found.text, type, "line %d gives %s", line, found.text);
}

static void check_refuses(rp_op op, integer_list operands, integer_list attributes, rp_code code,
                          const char *cause, int line) {
    const rp_ir before = *ir;
    const char *name = op == RP_OP_MATMUL ? "multiply" : rp_op_describe(op)->name;
    check_fails(ir_try_op(ir, op, operands, attributes, &(rp_value){0}), code,
                (const char *const[]){name, cause, NULL}, name, __FILE__, line);
    cr_assert_eq(ir->nodes.count, before.nodes.count);
    cr_assert_eq(ir->constraints.count, before.constraints.count);
}

#define GIVES(op, operands, attributes, type)                                                      \
    check_gives(RP_OP_##op, operands, attributes, type, __LINE__)
#define REFUSES(op, operands, attributes, cause)                                                   \
    check_refuses(RP_OP_##op, operands, attributes, RP_INVALID_ARGUMENT, cause, __LINE__)
#define TOO_LARGE(op, operands, attributes, cause)                                                 \
    check_refuses(RP_OP_##op, operands, attributes, RP_LIMIT_EXCEEDED, cause, __LINE__)

#define I64(...) input_of(RP_I64, RP_SHAPE(__VA_ARGS__))
#define BOOL(...) input_of(RP_BOOL, RP_SHAPE(__VA_ARGS__))

Test(verifier, a_node_has_the_form_that_its_row_states) {
    const int64_t no_ops[] = {0, 15, RP_OP_END, -1};
    for (size_t i = 0; i < RP_COUNT_OF(no_ops); i++) {
        CHECK_FAILS(ir_try_op(ir, (rp_op)no_ops[i], LIST(), LIST(), &(rp_value){0}), RP_UNSUPPORTED,
                    "there is no op");
    }
    rp_value x = F32(1);
    REFUSES(ADD, LIST(x), LIST(), "takes 2 operands, not 1");
    REFUSES(ADD, LIST(x, x + 1), LIST(), "operand 1 of add is not defined");
    REFUSES(NEG, LIST(x), LIST(0), "does not take 1 attributes");
    REFUSES(SCALAR, LIST(), LIST(RP_F32, 1), "does not take 2 attributes");
    REFUSES(RESHAPE, LIST(x), LIST(1, 1, 1, 1, 1, 1, 1, 1, 1), "does not take 9 attributes");
    REFUSES(IOTA, LIST(), LIST(DIV(n, 0)), "overflows or divides by zero");
    REFUSES(IOTA, LIST(), LIST(rp_extent_handle(1000)), "an extent of iota");
}

Test(verifier, sources_have_a_dtype_and_a_possible_shape) {
    GIVES(CONSTANT, LIST(), LIST(RP_U8, 255), "u8[]");
    GIVES(EXTENT, LIST(), LIST(SUB(start, 5)), "i64[]");
    GIVES(IOTA, LIST(), LIST(INT64_C(1) << 48), "i64[281474976710656]");
    GIVES(RANDOM, LIST(), LIST(4, n, 0), "u32[n, 0]");
    cr_assert_eq(ir->draws, 5);
    REFUSES(INPUT, LIST(), LIST(0), "0 is not a dtype");
    REFUSES(STATE, LIST(), LIST(RP_DTYPE_END), "14 is not a dtype");
    REFUSES(SCALAR, LIST(), LIST(RP_F32 + (INT64_C(1) << 32)), "is not a dtype");
    REFUSES(INPUT, LIST(), LIST(RP_F32, 2, -1), "the extent -1 is negative");
    TOO_LARGE(INPUT, LIST(), LIST(RP_F32, 0, 1 << 24, n, (1 << 24) + 1), "more than 2^48 elements");
    TOO_LARGE(INPUT, LIST(), LIST(RP_F32, 4, RP_EXTENT_LIMIT), "more than 2^48 elements");
    REFUSES(IOTA, LIST(), LIST(ADD(start, n)), "cannot depend on the start of a range");
    REFUSES(CONSTANT, LIST(), LIST(RP_U8, 256), "its bits do not fit u8");
    REFUSES(CONSTANT, LIST(), LIST(RP_BOOL, 2), "its bits do not fit bool");
    REFUSES(RANDOM, LIST(), LIST(-1), "the draw number must be from 0");
}

Test(verifier, elementwise_ops_neither_broadcast_nor_convert) {
    GIVES(ADD, LIST(F32(n, 2), F32(3, m)), LIST(), "f32[3, 2]");
    GIVES(LESS, LIST(F32(n), F32(n)), LIST(), "bool[n]");
    GIVES(CAST, LIST(F32(n)), LIST(RP_BF16), "bf16[n]");
    GIVES(WHERE, LIST(BOOL(2), I64(n), I64(n)), LIST(), "i64[2]");
    REFUSES(ADD, LIST(F32(2), I64(2)), LIST(), "to f32[2] and i64[2]: f32 is not i64");
    REFUSES(SUB, LIST(F32(2), F32()), LIST(), "rank 1 is not rank 0");
    REFUSES(MUL, LIST(F32(n, 3), F32(m, 1)), LIST(), "3 is not 1");
    REFUSES(EQUAL, LIST(F32(n), F32(ADD(n, 1))), LIST(), "n is not n + 1");
    REFUSES(CAST, LIST(F32()), LIST(99), "99 is not a dtype");
    REFUSES(WHERE, LIST(F32(2), F32(2), F32(2)), LIST(), "the condition must be bool");
    REFUSES(WHERE, LIST(BOOL(3), F32(2), F32(2)), LIST(), "2 is not 3");
    REFUSES(WHERE, LIST(BOOL(2), F32(2), I64(2)), LIST(), "f32 is not i64");
}

Test(verifier, an_op_takes_only_its_class_of_dtypes) {
    REFUSES(NEG, LIST(BOOL()), LIST(), "not defined for bool");
    REFUSES(EXP, LIST(I64()), LIST(), "not defined for i64");
    REFUSES(DIV, LIST(I64(), I64()), LIST(), "not defined for i64");
    REFUSES(XOR, LIST(F32(), F32()), LIST(), "not defined for f32");
    REFUSES(SHIFT_LEFT, LIST(BOOL(), BOOL()), LIST(), "not defined for bool");
    REFUSES(MATMUL, LIST(BOOL(1, 1), BOOL(1, 1)), LIST(), "not defined for bool");
}

Test(verifier, reshape_keeps_the_number_of_elements) {
    GIVES(RESHAPE, LIST(F32(n, 6)), LIST(3, MUL(n, 2)), "f32[3, 2*n]");
    cr_assert_eq(ir->constraints.count, 0);
    REFUSES(RESHAPE, LIST(F32(2, 3)), LIST(7), "6 is not 7");
    REFUSES(RESHAPE, LIST(F32(2, 3)), LIST(-2, -3), "the extent -2 is negative");
    TOO_LARGE(RESHAPE, LIST(F32(0)), LIST(INT64_C(1) << 32, INT64_C(1) << 32), "a size overflows");
}

Test(verifier, two_sizes_beyond_the_algebra_do_not_count_as_equal) {
    rp_extent deep = deepest_extent();
    TOO_LARGE(RESHAPE, LIST(F32(deep, 2)), LIST(deep, 3), "overflows");
}

Test(verifier, permute_and_broadcast_keep_the_rank) {
    GIVES(PERMUTE, LIST(F32(n, 2, 3)), LIST(2, 0, 1), "f32[3, n, 2]");
    GIVES(BROADCAST, LIST(F32(1, 2)), LIST(n, 2), "f32[n, 2]");
    REFUSES(PERMUTE, LIST(F32(2, 3)), LIST(0), "rank 2 is not rank 1");
    REFUSES(PERMUTE, LIST(F32(2, 3)), LIST(1, 1), "axis 1 is named twice");
    REFUSES(PERMUTE, LIST(F32(2, 3)), LIST(0, 2), "there is no axis 2");
    REFUSES(PERMUTE, LIST(F32(2, 3)), LIST(INT64_C(1) << 32, 1), "there is no axis 4294967296");
    REFUSES(BROADCAST, LIST(F32(2)), LIST(3, 2), "rank 1 is not rank 2");
    REFUSES(BROADCAST, LIST(F32(2)), LIST(4), "2 is not 4");
}

Test(verifier, slices_stay_inside_their_axis) {
    GIVES(SLICE, LIST(F32(2, 5)), LIST(1, -2, 4, 3), "f32[2, 3]");
    GIVES(SLICE, LIST(F32(5)), LIST(0, 1, 99, 0), "f32[0]");
    GIVES(OVERWRITE, LIST(F32(n, 5), F32(2, 3)), LIST(1, 2, 0), "f32[2, 5]");
    REFUSES(SLICE, LIST(F32(5)), LIST(1, 1, 0, 1), "there is no axis 1");
    REFUSES(SLICE, LIST(F32(5)), LIST(0, 0, 0, 1), "the step is 0");
    REFUSES(SLICE, LIST(F32(5)), LIST(0, INT64_MIN, 0, 1), "the step must be from");
    REFUSES(SLICE, LIST(F32(5)), LIST(0, 1, 3, 3), "6 is more than 5");
    REFUSES(SLICE, LIST(F32(5)), LIST(0, -1, 1, 3), "0 is more than -1");
    REFUSES(SLICE, LIST(F32(n)), LIST(0, 1, n, 1), "n + 1 is more than n");
    REFUSES(SLICE, LIST(F32(5)), LIST(0, 1, 3, -1), "the extent -1 is negative");
    TOO_LARGE(SLICE, LIST(F32(5)), LIST(0, 4, 0, RP_EXTENT_LIMIT), "a size overflows");
    REFUSES(OVERWRITE, LIST(F32(5), F32(3)), LIST(0, 2, 1), "6 is more than 5");
    REFUSES(OVERWRITE, LIST(F32(2, 5), F32(3, 1)), LIST(1, 1, 0), "2 is not 3");
    REFUSES(OVERWRITE, LIST(F32(5), I64(1)), LIST(0, 1, 0), "f32 is not i64");
    REFUSES(OVERWRITE, LIST(F32(5), F32()), LIST(0, 1, 0), "rank 1 is not rank 0");
}

Test(verifier, at_least_one_window_fits) {
    GIVES(WINDOW, LIST(F32(10, n)), LIST(0, 3, 2, 3), "f32[2, n, 3]");
    GIVES(WINDOW, LIST(F32(n)), LIST(0, 2, 1, 2), "f32[n/2, 2]");
    REFUSES(WINDOW, LIST(F32(4)), LIST(0, 1, 2, 3), "5 is more than 4");
    REFUSES(WINDOW, LIST(F32(4)), LIST(0, 1, 1, 0), "1 is more than 0");
    REFUSES(WINDOW, LIST(F32(4)), LIST(0, 0, 1, 1), "the stride must be from 1");
    REFUSES(WINDOW, LIST(F32(4)), LIST(0, 1, -1, 1), "the dilation must be from 1");
    REFUSES(WINDOW, LIST(F32(4)), LIST(-1, 1, 1, 1), "there is no axis -1");
    REFUSES(WINDOW, LIST(F32(1, 1, 1, 1, 1, 1, 1, 1)), LIST(0, 1, 1, 1),
            "rank must be from 0 to 8");
}

Test(verifier, reductions_and_scans_need_a_combiner_that_suits) {
    GIVES(REDUCE, LIST(F32(n, 2, 0)), LIST(RP_OP_ADD, 5), "f32[1, 2, 1]");
    GIVES(SCAN, LIST(BOOL(n)), LIST(RP_OP_OR, 0), "bool[n]");
    REFUSES(REDUCE, LIST(F32(2)), LIST(RP_OP_SUB, 1), "op 65 cannot combine elements");
    REFUSES(REDUCE, LIST(F32(2)), LIST(RP_OP_AND, 1), "and is not defined for f32");
    REFUSES(REDUCE, LIST(F32(2)), LIST(RP_OP_ADD, 2), "the mask of axes must be from 0 to 1");
    REFUSES(REDUCE, LIST(F32(0)), LIST(RP_OP_MIN, 1), "an empty axis has no maximum or minimum");
    REFUSES(SCAN, LIST(F32(2)), LIST(RP_OP_COPY, 0), "op 16 cannot combine elements");
    REFUSES(SCAN, LIST(F32()), LIST(RP_OP_ADD, 0), "there is no axis 0");
}

Test(verifier, matmul_pairs_inner_and_batch_extents) {
    GIVES(MATMUL, LIST(F32(2, n, 4), F32(2, 4, m)), LIST(), "f32[2, n, m]");
    REFUSES(MATMUL, LIST(F32(n, 512), F32(256, 10)), LIST(),
            "cannot multiply f32[n, 512] by f32[256, 10]: 512 is not 256");
    REFUSES(MATMUL, LIST(F32(3), F32(3)), LIST(), "a matrix has rank 2 or more");
    REFUSES(MATMUL, LIST(F32(1, 2, 2), F32(2, 2)), LIST(), "rank 3 is not rank 2");
    REFUSES(MATMUL, LIST(F32(1, 2, 2), F32(5, 2, 2)), LIST(), "1 is not 5");
    REFUSES(MATMUL, LIST(F32(2, 2), I64(2, 2)), LIST(), "f32 is not i64");
}

Test(verifier, indices_are_i64_and_agree_on_the_other_axes) {
    GIVES(GATHER, LIST(F32(2, 9), I64(2, n)), LIST(1), "f32[2, n]");
    GIVES(SCATTER, LIST(F32(9), I64(n), F32(n)), LIST(RP_OP_COPY, 0), "f32[9]");
    GIVES(ARGSORT, LIST(F32(n, 2)), LIST(1, 1), "i64[n, 2]");
    REFUSES(GATHER, LIST(F32(9), F32(2)), LIST(0), "indices must be i64");
    REFUSES(GATHER, LIST(F32(2, 9), I64(3, 9)), LIST(1), "3 is not 2");
    REFUSES(GATHER, LIST(F32(2, 9), I64(2)), LIST(1), "rank 1 is not rank 2");
    REFUSES(GATHER, LIST(F32(9), I64(2)), LIST(1), "there is no axis 1");
    REFUSES(SCATTER, LIST(F32(9), I64(2), F32(3)), LIST(RP_OP_ADD, 0), "2 is not 3");
    REFUSES(SCATTER, LIST(F32(9), I64(2), I64(2)), LIST(RP_OP_ADD, 0), "f32 is not i64");
    REFUSES(SCATTER, LIST(F32(9), I64(2), F32(2)), LIST(RP_OP_DIV, 0), "cannot combine");
    REFUSES(ARGSORT, LIST(F32(9)), LIST(1, 0), "there is no axis 1");
    REFUSES(ARGSORT, LIST(F32(9)), LIST(0, 2), "the direction must be from 0 to 1, not 2");
}

/* The attributes of a convolution over one spatial axis, which is padded before. */
#define LINE(groups, stride, padding) groups, stride, 1, 1, 1, 1, 1, padding, 0, 0, 0, 0, 0

Test(verifier, convolutions_and_their_gradients_agree_on_every_extent) {
    rp_value x = F32(n, 4, 9);
    rp_value w = F32(6, 2, 3);
    rp_value y = F32(n, 6, 5);
    GIVES(CONVOLUTION, LIST(x, w), LIST(LINE(2, 2, 2)), "f32[n, 6, 5]");
    GIVES(CONVOLUTION_DX, LIST(y, w), LIST(LINE(2, 2, 2), 9), "f32[n, 4, 9]");
    GIVES(CONVOLUTION_DW, LIST(x, y), LIST(LINE(2, 2, 2), 3), "f32[6, 2, 3]");
    REFUSES(CONVOLUTION, LIST(x, w), LIST(LINE(1, 1, 0)), "4 is not 2");
    REFUSES(CONVOLUTION, LIST(x, F32(5, 2, 3)), LIST(LINE(2, 1, 0)), "5 is not 4");
    REFUSES(CONVOLUTION, LIST(x, F32(6, 2, 11)), LIST(LINE(2, 1, 1)), "11 is more than 10");
    REFUSES(CONVOLUTION, LIST(x, w), LIST(LINE(0, 1, 0)), "the number of groups must be from 1");
    REFUSES(CONVOLUTION, LIST(x, w), LIST(LINE(2, 0, 0)), "the stride must be from 1");
    REFUSES(CONVOLUTION, LIST(x, w), LIST(LINE(2, 1, -1)), "the padding must be from 0");
    REFUSES(CONVOLUTION, LIST(x, w), LIST(2, 1, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0),
            "there is no spatial axis 1");
    REFUSES(CONVOLUTION, LIST(F32(1, 1), F32(1, 1)), LIST(LINE(1, 1, 0)), "from 3 to 5, not 2");
    REFUSES(CONVOLUTION, LIST(x, I64(6, 2, 3)), LIST(LINE(2, 1, 0)), "f32 is not i64");
    REFUSES(CONVOLUTION_DX, LIST(y, w), LIST(LINE(2, 2, 2), 11), "6 is not 5");
    REFUSES(CONVOLUTION_DX, LIST(y, w), LIST(LINE(2, 2, 2)),
            "the spatial rank must be from 1 to 3");
    REFUSES(CONVOLUTION_DW, LIST(x, y), LIST(LINE(2, 2, 2), 5), "4 is not 5");
    REFUSES(CONVOLUTION_DW, LIST(x, y), LIST(LINE(3, 2, 2), 3), "4 is not 3");
    REFUSES(CONVOLUTION_DW, LIST(x, y), LIST(LINE(0, 2, 2), 3), "the number of groups");
}

Test(verifier, attention_and_its_gradient_have_several_results) {
    rp_value q = F32(2, 4);
    rp_value keys = F32(3, 4);
    rp_value v = F32(3, 5);
    rp_value bias = F32(2, 3);
    rp_value y = ir_op(ir, RP_OP_ATTENTION, LIST(q, keys, v, bias), LIST(0, 1));
    rp_value sums = ir_op(ir, RP_OP_RESULT, LIST(y), LIST(1));
    rp_value dq =
        ir_op(ir, RP_OP_ATTENTION_GRADIENT, LIST(q, keys, v, bias, y, sums, y), LIST(0, 1));
    GIVES(COPY, LIST(y), LIST(), "f32[2, 5]");
    GIVES(COPY, LIST(sums), LIST(), "f32[2, 1]");
    GIVES(COPY, LIST(dq), LIST(), "f32[2, 4]");
    GIVES(RESULT, LIST(dq), LIST(1), "f32[3, 4]");
    GIVES(RESULT, LIST(dq), LIST(2), "f32[3, 5]");
    GIVES(RESULT, LIST(dq), LIST(3), "f32[2, 3]");
    rp_value h = input_of(RP_F16, RP_SHAPE(2, 2));
    GIVES(RESULT, LIST(ir_op(ir, RP_OP_ATTENTION, LIST(h, h, h, h), LIST(0, 0))), LIST(1),
          "f32[2, 1]");
    REFUSES(RESULT, LIST(y), LIST(0), "it has no result 0");
    REFUSES(RESULT, LIST(y), LIST(2), "it has no result 2");
    REFUSES(RESULT, LIST(dq), LIST(4), "it has no result 4");
    REFUSES(RESULT, LIST(sums), LIST(1), "it has no result 1");
    REFUSES(ATTENTION, LIST(q, v, v, bias), LIST(0, 0), "4 is not 5");
    REFUSES(ATTENTION, LIST(q, keys, q, bias), LIST(0, 0), "3 is not 2");
    REFUSES(ATTENTION, LIST(q, keys, v, q), LIST(0, 0), "3 is not 4");
    REFUSES(ATTENTION, LIST(q, keys, v, bias), LIST(0, 2), "the causal flag must be from 0 to 1");
    REFUSES(ATTENTION_GRADIENT, LIST(q, keys, v, bias, q, sums, y), LIST(0, 0), "5 is not 4");
    REFUSES(ATTENTION_GRADIENT, LIST(q, keys, v, bias, y, y, y), LIST(0, 0), "1 is not 5");
    REFUSES(ATTENTION_GRADIENT, LIST(q, keys, v, bias, y, sums, bias), LIST(0, 0), "5 is not 3");
}

static rp_status try_update(uint32_t state, rp_value value) {
    rp_status status = RP_OK;
    GUARDED(ir->extents->arena, status = rp_ir_set_update(ir, state, value));
    return status;
}

Test(verifier, a_state_has_one_update_of_its_own_type) {
    rp_value w = ir_state(ir, "w", RP_F32, RP_SHAPE(n, 2));
    CHECK_FAILS(try_update(0, F32(m, 3)), RP_INVALID_ARGUMENT,
                "state \"w\": cannot update f32[n, 2] with f32[m, 3]: 2 is not 3");
    cr_assert_eq(ir->constraints.count, 0);
    CHECK_FAILS(try_update(0, I64(n, 2)), RP_INVALID_ARGUMENT, "f32 is not i64");
    CHECK_FAILS(try_update(1, w), RP_INVALID_ARGUMENT, "not defined");
    CHECK_FAILS(try_update(0, 99), RP_INVALID_ARGUMENT, "not defined");
    CHECK_OK(try_update(0, w));
    CHECK_FAILS(try_update(0, w), RP_INVALID_ARGUMENT, "has an update already");
}

static rp_status try_to_name(rp_slot_kind kind, const char *name) {
    rp_status status = RP_OK;
    GUARDED(ir->extents->arena, status = rp_ir_name_slot(ir, kind, 0, name));
    return status;
}

Test(verifier, names_are_printable_and_only_an_output_may_repeat_another_slots) {
    char long_name[1026] = {0};
    memset(long_name, 'a', 1025);
    const char *const bad_names[] = {NULL, "", "a\nb", "\xff", "\xc2\x9b", long_name};
    rp_value x = ir_op(ir, RP_OP_INPUT, LIST(), LIST(RP_F32));
    for (size_t i = 0; i < RP_COUNT_OF(bad_names); i++) {
        CHECK_FAILS(try_to_name(RP_SLOT_INPUT, bad_names[i]), RP_INVALID_ARGUMENT,
                    "the name of input 0 must be 1 to 1024 bytes of printable UTF-8");
    }
    CHECK_FAILS(try_to_name(RP_SLOT_INPUT, "n"), RP_INVALID_ARGUMENT, "taken by another dim");
    CHECK_OK(try_to_name(RP_SLOT_INPUT, long_name + 1));
    ir_output(ir, "n", x);
    CHECK_FAILS(try_to_name(RP_SLOT_OUTPUT, "n"), RP_INVALID_ARGUMENT, "taken by another output");
}

/* What the verifier cannot prove is checked when dims and starts are bound. */
#include "graph/bindings.h"
#include "tests/graph/support.h"

TestSuite(bindings, .init = begin_graph, .fini = end_graph, .timeout = 60);

static rp_status bind(int64_t n_value, int64_t m_value, int64_t start_value) {
    rp_sizes sizes = {0};
    RP_TRY(rp_sizes_create(ir, &sizes));
    sizes.dims[0] = n_value;
    sizes.dims[1] = m_value;
    sizes.starts[0] = start_value;
    rp_status status = rp_sizes_check(ir, &sizes, true);
    rp_sizes_release(&sizes);
    return status;
}

/* Consumes the status. */
static bool succeeds(rp_status status) {
    rp_status_free(status);
    return !status;
}

Test(bindings, a_broken_constraint_names_the_bindings_the_op_and_both_sides) {
    rp_value sum = ir_op(ir, RP_OP_ADD, LIST(F32(n), F32(MUL(m, 2))), LIST());
    ir_label(ir, sum, (rp_label){"residual", "model.c", "block", 7, false});
    CHECK_OK(bind(6, 3, 0));
    CHECK_FAILS(bind(1, 3, 0), RP_INVALID_ARGUMENT,
                "with n = 1, m = 3, k = 0, start = 0: "
                "add in residual at model.c:7 (block) needs n = 2*m, but 1 is not 6");
}

Test(bindings, a_reshape_needs_its_factor) {
    ir_op(ir, RP_OP_RESHAPE, LIST(F32(n)), LIST(DIV(n, 4), 4));
    CHECK_OK(bind(8, 0, 0));
    CHECK_FAILS(bind(9, 0, 0), RP_INVALID_ARGUMENT, "reshape (op 1)", "9 is not 8");
}

Test(bindings, a_maximum_needs_an_element_and_a_window_needs_room) {
    ir_op(ir, RP_OP_REDUCE, LIST(F32(n)), LIST(RP_OP_MAX, 1));
    ir_op(ir, RP_OP_WINDOW, LIST(F32(m)), LIST(0, 1, 2, 3));
    CHECK_OK(bind(1, 5, 0));
    CHECK_FAILS(bind(0, 5, 0), RP_INVALID_ARGUMENT, "reduce (op 1) needs 1 <= n");
    CHECK_FAILS(bind(1, 4, 0), RP_INVALID_ARGUMENT, "window (op 3)", "5 is more than 4");
}

Test(bindings, an_update_needs_the_shape_of_its_state) {
    rp_value w = ir_state(ir, "w", RP_F32, RP_SHAPE(n));
    ir_update(ir, w, F32(m));
    CHECK_OK(bind(2, 2, 0));
    CHECK_FAILS(bind(2, 3, 0), RP_INVALID_ARGUMENT, "state (op 0) needs n = m");
}

Test(bindings, a_slice_passes_exactly_when_all_its_elements_exist) {
    for (int64_t step = -3; step <= 3; step += step == -1 ? 2 : 1) {
        end_graph();
        begin_graph();
        ir_op(ir, RP_OP_SLICE, LIST(F32(n)), LIST(0, step, SUB(start, 2), m));
        for (int64_t choice = 0; choice < 7 * 5 * 10; choice++) {
            int64_t whole = choice % 7;
            int64_t length = choice / 7 % 5;
            int64_t first = choice / 35 - 2;
            bool inside = true;
            for (int64_t i = 0; i < length; i++) {
                inside &= first + i * step >= 0 && first + i * step < whole;
            }
            cr_assert_eq(succeeds(bind(whole, length, first + 2)), inside);
            rp_status constant = ir_try_op(ir, RP_OP_SLICE, LIST(F32(whole)),
                                           LIST(0, step, first, length), &(rp_value){0});
            cr_assert_eq(succeeds(constant), inside);
        }
    }
}

Test(bindings, every_extent_has_a_value_and_every_shape_is_possible) {
    F32(SUB(n, 2), DIV(n, m));
    ir_op(ir, RP_OP_EXTENT, LIST(), LIST(MUL(start, 4)));
    CHECK_OK(bind(2, 1, 0));
    CHECK_FAILS(bind(-1, 1, 0), RP_INVALID_ARGUMENT, "n must be from 0 to 2^62");
    CHECK_FAILS(bind(2, 1, INT64_MAX), RP_INVALID_ARGUMENT, "start must be from 0 to 2^62");
    CHECK_FAILS(bind(2, 0, 0), RP_INVALID_ARGUMENT, "n/m divides by zero");
    CHECK_FAILS(bind(2, 1, RP_EXTENT_LIMIT), RP_INVALID_ARGUMENT, "4*start overflows");
    CHECK_FAILS(bind(1, 1, 0), RP_INVALID_ARGUMENT, "input (op 0)", "negative");
    CHECK_FAILS(bind(1 << 25, 1, 0), RP_LIMIT_EXCEEDED, "input (op 0)", "2^48");
}

static rp_status offer(const rp_sizes *sizes, rp_dtype dtype, rp_shape shape) {
    return rp_ir_check_tensor(ir, sizes, RP_SLOT_INPUT, 0, dtype, &shape);
}

Test(bindings, a_tensor_has_the_type_of_its_slot) {
    ir_input(ir, "x", RP_F32, RP_SHAPE(ADD(n, 1), 2));
    rp_sizes sizes = {0};
    CHECK_OK(rp_sizes_create(ir, &sizes));
    sizes.dims[0] = 4;
    CHECK_OK(rp_sizes_check(ir, &sizes, true));
    CHECK_OK(offer(&sizes, RP_F32, RP_SHAPE(5, 2)));
    CHECK_OK(offer(NULL, RP_F32, RP_SHAPE(4, 2)));
    CHECK_FAILS(offer(&sizes, RP_F32, RP_SHAPE(4, 2)), RP_INVALID_ARGUMENT, "with n = 4",
                "input \"x\": expected f32[n + 1, 2], got f32[4, 2]");
    CHECK_FAILS(offer(NULL, RP_F64, RP_SHAPE(5, 2)), RP_INVALID_ARGUMENT, "got f64[5, 2]");
    CHECK_FAILS(offer(NULL, RP_F32, RP_SHAPE(5, 3)), RP_INVALID_ARGUMENT, "got f32[5, 3]");
    CHECK_FAILS(offer(NULL, RP_F32, RP_SHAPE(5)), RP_INVALID_ARGUMENT, "got f32[5]");
    rp_sizes_release(&sizes);
}

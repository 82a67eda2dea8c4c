/* Graphs that the verifier accepts, though no sensible program records them. */
#include "tests/compiler/support.h"

#include "tests/support/builder.h"

TestSuite(extremes, .timeout = 900);

#define FAR INT32_MAX

static rp_status try_compile(rp_graph *graph, int64_t dim) {
    rp_compile_request request = {.graph = graph, .dims = &dim, .compiler_hash = rp_compiler_hash};
    rp_arena arena = {0};
    CHECK_OK(rp_target_find(NULL, &request.target));
    rp_status status = rp_compile(&request, &arena, &(rp_compiled){0});
    rp_arena_release(&arena);
    rp_graph_release(graph);
    return status;
}

Test(extremes, indices_are_checked_on_an_axis_that_can_only_be_empty) {
    rp_ir *ir = ir_begin();
    rp_extent nothing = ir_extent(ir, RP_EXPRESSION_MUL, ir_dim(ir, "n"), -1);
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(3));
    rp_value indices = ir_input(ir, "indices", RP_I64, RP_SHAPE(nothing));
    ir_output(ir, "y", ir_op(ir, RP_OP_GATHER, LIST(x, indices), LIST(0)));
    CHECK_OK(try_compile(ir_end(ir), RP_VARIES));
}

/* The stride steps over the padding, so only the padded image is large. */
static rp_graph *padded_convolution(int spatial_rank) {
    rp_ir *ir = ir_begin();
    rp_value x =
        ir_input(ir, "x", RP_F32, rp_shape_of(2 + spatial_rank, LIST(1, 1, 2, 2, 2).items));
    rp_convolution geometry = {1, {1, 1, 1}, {1, 1, 1}, {0}, {0}};
    for (int i = 0; i < spatial_rank; i++) {
        geometry.stride[i] = geometry.after[i] = FAR;
    }
    integer_list attributes = {RP_CONVOLUTION_ATTRIBUTES, (const int64_t *)&geometry};
    ir_output(ir, "y", ir_op(ir, RP_OP_CONVOLUTION, LIST(x, x), attributes));
    return ir_end(ir);
}

Test(extremes, a_value_that_only_the_compiler_needs_can_exceed_the_limit) {
    for (int spatial_rank = 2; spatial_rank <= 3; spatial_rank++) {
        CHECK_FAILS(try_compile(padded_convolution(spatial_rank), 0), RP_LIMIT_EXCEEDED,
                    "compiling op 1", "an intermediate value is too large");
    }
}

/* Together the steps overflow, which is harmless for a slice of one element. */
DEVICE_TEST(extremes, steps_that_are_never_taken_may_be_of_any_length) {
    rp_ir *ir = ir_begin();
    rp_extent length = ir_extent(ir, RP_EXPRESSION_MIN, ir_dim(ir, "n"), 1);
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(ir_dim(ir, "rows"), 3));
    for (int i = 0; i < 3; i++) {
        x = ir_op(ir, RP_OP_SLICE, LIST(x), LIST(0, FAR, i == 0, length));
    }
    ir_output(ir, "y", ir_op(ir, RP_OP_NEG, LIST(x), LIST()));
    rp_replay *replay = replay_of(device, ir_end(ir));
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
    /* The last of these get a generic plan. */
    for (int n = 1; n <= 6; n++) {
        CHECK_OK(rp_replay_set_integer(replay, "n", n));
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "y", -4, -5, -6);
    }
    rp_replay_release(replay);
}

/* The last of the sizes get a generic plan, which cannot know that there is nothing to do. */
DEVICE_TEST(extremes, an_empty_tensor_takes_no_time_however_many_rows_it_has) {
    rp_ir *ir = ir_begin();
    rp_extent rows = ir_dim(ir, "rows");
    rp_extent columns = ir_dim(ir, "columns");
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(rows, 2, columns));
    rp_value order = ir_op(ir, RP_OP_ARGSORT, LIST(x), LIST(2, 0));
    rp_value moved = ir_op(ir, RP_OP_SCATTER, LIST(x, order, x), LIST(RP_OP_ADD, 2));
    rp_value sums = ir_op(ir, RP_OP_SCAN, LIST(moved), LIST(RP_OP_ADD, 2));
    rp_value turned = ir_op(ir, RP_OP_SLICE, LIST(sums), LIST(1, -1, 1, 2));
    ir_output(ir, "y", ir_op(ir, RP_OP_REDUCE, LIST(turned), LIST(RP_OP_ADD, 7)));
    rp_replay *replay = replay_of(device, ir_end(ir));
    for (int i = 0; i < 6; i++) {
        rp_shape shape = i == 0 ? RP_SHAPE(0, 2, 1) : RP_SHAPE((INT64_C(1) << 46) + i, 2, 0);
        WRITE(replay, "x", RP_F32, shape, 0);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "y", 0);
    }
    rp_replay_release(replay);
}

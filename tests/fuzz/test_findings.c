/* Graphs on which the tester has found a fault. They are written out, since what a seed gives
 * changes with the generator. */
#include "tests/fuzz/generator.h"
#include "tests/fuzz/judge.h"
#include "tests/support/builder.h"
#include "tests/support/check.h"

TestSuite(fuzz_findings, .timeout = 600);

enum {
    PLACEMENTS = 32 /* of the buffers, some of which then end at an unmapped page */
};

static void draw_inputs(fuzz_case *c, int64_t index_limit) {
    const rp_ir *ir = c->graph->ir;
    dice d = {1};
    rp_sizes sizes;
    cr_assert(trial_sizes(ir, &c->trials[0], &sizes));
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_INPUT].count; i++) {
        const rp_node *node = rp_ir_node(ir, ir->slots[RP_SLOT_INPUT].items[i].value);
        draw_slot(&d, node, &sizes,
                  (recipe){node->type.dtype == RP_I64 ? INDEX : WHOLE, index_limit}, false,
                  &c->trials[0]);
    }
    rp_sizes_release(&sizes);
}

/* Inputs of i64 are indices. */
static void judge_on_cpu(rp_ir *ir, int64_t index_limit) {
    fuzz_case *c = calloc(1, sizeof *c);
    cr_assert(c);
    c->graph = ir_end(ir);
    c->trial_count = 1;
    draw_inputs(c, index_limit);
    rp_cache *cache = rp_cache_open(scratch_path("cache.db"), RP_CACHE_DEFAULT_LIMIT);
    rp_backend *backends[2];
    for (int i = 0; i < 2; i++) {
        rp_device_options options = {.size = sizeof options, .threads = i + 1};
        CHECK_OK(rp_cpu_open(0, &options, cache, &backends[i]));
    }
    judge j;
    progress doing = {0};
    judge_begin(&j, c, &doing);
    for (; c->trials[0].placement < PLACEMENTS; c->trials[0].placement++) {
        CHECK_OK(judge_program(&j, backends, false));
    }
    judge_end(&j);
    for (int i = 0; i < 2; i++) {
        backends[i]->api->close(backends[i]);
    }
    rp_cache_close(cache);
    case_release(c);
}

Test(fuzz_findings, a_load_under_a_half_known_mask_stays_inside_its_buffer) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(1, 7));
    rp_value indices = ir_input(ir, "indices", RP_I64, RP_SHAPE(1, 7));
    x = ir_op(ir, RP_OP_CAST, LIST(ir_op(ir, RP_OP_GATHER, LIST(x, indices), LIST(1))),
              LIST(RP_I8));
    rp_value row = ir_input(ir, "row", RP_I8, RP_SHAPE(1, 11));
    row = ir_op(ir, RP_OP_OVERWRITE, LIST(row, x), LIST(1, 1, 2));
    rp_value rows = ir_input(ir, "rows", RP_I8, RP_SHAPE(2, 11));
    ir_output(ir, "y", ir_op(ir, RP_OP_OVERWRITE, LIST(rows, row), LIST(0, 1, 0)));
    judge_on_cpu(ir, 7);
}

Test(fuzz_findings, a_product_that_a_patch_covers_is_left_out) {
    rp_ir *ir = ir_begin();
    rp_value a = ir_input(ir, "a", RP_F32, RP_SHAPE(5, 9));
    rp_value product =
        ir_op(ir, RP_OP_MATMUL, LIST(a, ir_input(ir, "b", RP_F32, RP_SHAPE(9, 7))), LIST());
    rp_value patch = ir_input(ir, "patch", RP_F32, RP_SHAPE(5, 7));
    ir_output(ir, "y", ir_op(ir, RP_OP_OVERWRITE, LIST(product, patch), LIST(0, -1, 4)));
    judge_on_cpu(ir, 0);
}

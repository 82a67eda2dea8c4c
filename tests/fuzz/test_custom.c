/* A custom op that copies its inputs changes no result. So the tester can judge a back end that
 * splices such ops into each graph, wherever the compiler would rather have fused. */
#include "engine/cpu/program.h"
#include "graph/custom.h"
#include "reprise/custom.h"
#include "tests/fuzz/campaign.h"
#include "tests/support/builder.h"
#include "tests/support/check.h"

#include "base/dtype.h"

#include <stdio.h>
#include <string.h>

static const rp_backend_api *plain;
static rp_backend_api splicing;

/* For each node of the latest spliced graph, the one that it stands for. The campaign builds a
 * program on both back ends before it runs either. */
static rp_value *origins;

static rp_status copy_inputs(const rp_custom_call *call) {
    for (size_t k = 0; k < call->output_count; k++) {
        const rp_array *input = &call->inputs[k];
        memcpy(call->outputs[k].data, input->data, rp_array_bytes(input));
    }
    return RP_OK;
}

/* What later nodes read in place of `x`: itself, or result 0 or 1 of an op that copies it. */
static rp_value splice(rp_ir *ir, rp_value x, uint64_t hash) {
    uint32_t results = (uint32_t)(hash % 12);
    if (results > 2) {
        return x;
    }
    int64_t attributes[1 + RP_CUSTOM_ID_WORDS] = {2};
    rp_node node = {.op = RP_OP_CUSTOM,
                    .operands = (rp_value[]){x, x, x, x},
                    .operand_count = 2 + results,
                    .attributes = attributes,
                    .attribute_count = 1 + rp_custom_id_pack("copy", attributes + RP_CUSTOM_ID)};
    rp_value op = RP_NONE;
    must(rp_ir_add(ir, &node, &op));
    if (results < 2) {
        return results ? op : x;
    }
    const rp_node second = {.op = RP_OP_RESULT,
                            .operands = &op,
                            .operand_count = 1,
                            .attributes = (int64_t[]){1},
                            .attribute_count = 1};
    must(rp_ir_add(ir, &second, &x));
    return x;
}

static void copy_with_splices(const rp_ir *from, rp_ir *to) {
    rp_arena *arena = to->extents->arena;
    RP_COPY_VECTOR(arena, &to->slots[RP_SLOT_DIM], &from->slots[RP_SLOT_DIM]);
    RP_COPY_VECTOR(arena, &to->slots[RP_SLOT_RANGE], &from->slots[RP_SLOT_RANGE]);
    rp_value *same = RP_NEW(arena, rp_value, from->nodes.count);
    rp_value *spliced = RP_NEW(arena, rp_value, from->nodes.count);
    for (rp_value value = 0; value < from->nodes.count; value++) {
        rp_node node = *rp_ir_node(from, value);
        rp_value *operands = RP_NEW(arena, rp_value, node.operand_count);
        for (uint32_t i = 0; i < node.operand_count; i++) {
            operands[i] = (node.op == RP_OP_RESULT ? same : spliced)[node.operands[i]];
        }
        node.operands = operands;
        must(rp_ir_add(to, &node, &same[value]));
        origins[same[value]] = value;
        uint64_t hash = (value * UINT64_C(977) + from->nodes.count) * UINT64_C(0x9E3779B97F4A7C15);
        spliced[value] = splice(to, same[value], hash >> 40);
    }
    for (uint32_t i = 0; i < from->slots[RP_SLOT_OUTPUT].count; i++) {
        must(rp_ir_add_output(to, spliced[from->slots[RP_SLOT_OUTPUT].items[i].value]));
    }
    for (uint32_t i = 0; i < from->slots[RP_SLOT_STATE].count; i++) {
        rp_value update = from->slots[RP_SLOT_STATE].items[i].update;
        must(update == RP_NONE ? RP_OK : rp_ir_set_update(to, i, spliced[update]));
    }
}

/* A graph keeps only the live nodes. */
static void renumber_origins(const rp_ir *ir) {
    const bool *live = rp_ir_live_values(ir, ir->extents->arena);
    uint32_t kept = 0;
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        origins[kept] = origins[value];
        kept += live[value];
    }
}

static rp_status build_spliced(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                               rp_build_counts *counts, rp_program **out_program) {
    const rp_ir *from = graph->ir;
    free(origins);
    origins = allocate(3 * (size_t)from->nodes.count, sizeof *origins);
    /* The rules derive no expression that the original lacks, so its table is only read. */
    rp_arena arena = {0};
    rp_extents extents = *from->extents;
    extents.arena = &arena;
    rp_ir to = {.extents = &extents};
    GUARDED(&arena, copy_with_splices(from, &to), name_all_slots(&to), renumber_origins(&to));
    must(rp_graph_from_ir(&to, &graph));
    rp_arena_release(&arena);
    rp_status status = plain->build(backend, graph, dims, counts, out_program);
    rp_graph_release(graph);
    return status;
}

static void report_origin(void *run, rp_fault fault) {
    const rp_run *given = run;
    fault.node = origins[fault.node];
    given->report(given->context, fault);
}

static rp_status run_spliced(rp_instance *instance, const rp_run *run) {
    rp_run relayed = *run;
    relayed.report = report_origin;
    relayed.context = (void *)run;
    return plain->run(instance, &relayed);
}

static rp_status open_splicing(int index, const rp_device_options *options, rp_cache *cache,
                               rp_backend **out_backend) {
    RP_TRY(rp_cpu_open(index, options, cache, out_backend));
    plain = (*out_backend)->api;
    splicing = *plain;
    splicing.build = build_spliced;
    splicing.run = run_spliced;
    (*out_backend)->api = &splicing;
    return RP_OK;
}

Test(fuzz_custom, copying_ops_anywhere_change_no_result, .timeout = 600) {
    const rp_custom_definition copy = {.size = sizeof copy, .handler = copy_inputs};
    CHECK_OK(rp_custom_register("copy", &copy));
    campaign plan = {.seed = 1,
                     .count = 40,
                     .subjects = {{"native", open_splicing}},
                     .subject_count = 1,
                     .folder = scratch_path("out"),
                     .report = stderr};
    tally total;
    cr_assert_eq(campaign_run(&plan, &total), 0);
    cr_assert_gt(total.faulting_trials, 0);
}

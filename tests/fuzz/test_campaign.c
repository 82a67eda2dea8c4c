/* The tester against back ends that are right but for one mistake. */
#include "engine/cpu/program.h"
#include "reprise/replay.h"
#include "tests/fuzz/campaign.h"
#include "tests/support/check.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

TestSuite(fuzz_campaign, .timeout = 600);

static const rp_backend_api *honest;
static rp_backend_api crooked;
static rp_backend_api mistakes;
static bool compiles; /* the honest back end is the CPU's, not the reference */

/* The campaign builds a program on both back ends before it runs either. */
static const rp_ir *latest;

static rp_status build_noting(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                              rp_build_counts *counts, rp_program **out_program) {
    latest = graph->ir;
    return honest->build(backend, graph, dims, counts, out_program);
}

static rp_status open_crooked(int index, const rp_device_options *options, rp_cache *cache,
                              rp_backend **out_backend) {
    rp_device_options native = *options;
    native.target = NULL;
    RP_TRY((compiles ? rp_cpu_open : rp_reference_open)(index, &native, cache, out_backend));
    honest = (*out_backend)->api;
    crooked = *honest;
    crooked.build = mistakes.build ? mistakes.build : build_noting;
    crooked.run = mistakes.run ? mistakes.run : honest->run;
    (*out_backend)->api = &crooked;
    return RP_OK;
}

/* The report of a campaign that must fail once, and the path of its graph. */
static char *report;
static const char *saved_path;

static void expect_finding(const char *text) {
    size_t size = 0;
    campaign plan = {.seed = 1,
                     .count = 2000,
                     .subjects = {{"crooked", open_crooked}},
                     .subject_count = 1,
                     .folder = scratch_path("out"),
                     .report = open_memstream(&report, &size)};
    tally total;
    int failures = campaign_run(&plan, &total);
    fclose(plan.report);
    cr_assert_eq(failures, 1);
    cr_assert(strstr(report, text) && strstr(report, "target crooked"), "%s", report);
    char name[64];
    snprintf(name, sizeof name, "out/fuzz-%" PRIu64 ".rpg", plan.seed + total.graphs);
    saved_path = scratch_path(name);
}

static rp_status build_with_min_for_max(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                                        rp_build_counts *counts, rp_program **out_program) {
    rp_ir changed = *graph->ir;
    changed.nodes.items = allocate(changed.nodes.count, sizeof(rp_node));
    for (rp_value value = 0; value < changed.nodes.count; value++) {
        rp_node *node = &changed.nodes.items[value];
        *node = *rp_ir_node(graph->ir, value);
        node->op = node->op == RP_OP_MAX ? RP_OP_MIN : node->op;
    }
    must(rp_graph_from_ir(&changed, &graph));
    free(changed.nodes.items);
    rp_status status = honest->build(backend, graph, dims, counts, out_program);
    rp_graph_release(graph);
    return status;
}

static void load_companion(rp_replay *replay, const char *part,
                           rp_status (*load)(rp_replay *, const char *)) {
    char *path = NULL;
    CHECK_OK(rp_companion_path(saved_path, part, &path));
    CHECK_OK(load(replay, path));
    rp_free(path);
}

Test(fuzz_campaign, a_wrong_op_is_shrunk_to_that_op_in_files_that_replay) {
    mistakes.build = build_with_min_for_max;
    expect_finding("output0: element [");
    rp_graph *graph = NULL;
    CHECK_OK(rp_graph_load(saved_path, &graph));
    const rp_node *last = rp_ir_node(graph->ir, graph->ir->nodes.count - 1);
    cr_assert(last->op == RP_OP_MAX && graph->ir->nodes.count <= 3, "%s", report);

    rp_device *device = NULL;
    rp_replay *replay = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    CHECK_OK(rp_replay_create(device, graph, &replay));
    load_companion(replay, "state", rp_replay_load_state);
    load_companion(replay, "inputs", rp_replay_load_inputs);
    CHECK_OK(rp_replay_run(replay));
    rp_array output;
    CHECK_OK(rp_replay_read(replay, "output0", &output));
    cr_assert_leq(rp_array_count(&output), 16, "%s", report);
    rp_array_release(&output);
    rp_replay_release(replay);
    rp_device_release(device);
    rp_graph_release(graph);
}

static void do_nothing(const uint64_t *words, int64_t first, int64_t end, void *scratch) {
    (void)words, (void)first, (void)end, (void)scratch;
}

static rp_status build_with_idle_kernel(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                                        rp_build_counts *counts, rp_program **out_program) {
    RP_TRY(honest->build(backend, graph, dims, counts, out_program));
    if ((*out_program)->executable.plan.kernels.count > 0) {
        (*out_program)->functions[0] = do_nothing;
    }
    return RP_OK;
}

Test(fuzz_campaign, a_wrong_kernel_is_named) {
    compiles = true;
    mistakes.build = build_with_idle_kernel;
    expect_finding("kernel k0 (");
}

/* Empty if the graph has no such slot. */
static rp_array first_slot(const rp_run *run, rp_slot_kind kind) {
    if (latest->slots[kind].count == 0) {
        return (rp_array){RP_U8, RP_SHAPE(0), NULL};
    }
    const rp_type *type = rp_ir_type(latest, latest->slots[kind].items[0].value);
    void *const *all = kind == RP_SLOT_OUTPUT  ? run->outputs
                       : kind == RP_SLOT_STATE ? run->state
                                               : run->inputs;
    return (rp_array){type->dtype, rp_sizes_shape(run->sizes, type), all[0]};
}

static rp_status run_one_ulp_off(rp_instance *instance, const rp_run *run) {
    RP_TRY(honest->run(instance, run));
    rp_array output = first_slot(run, RP_SLOT_OUTPUT);
    if (output.dtype == RP_F32 && rp_array_count(&output) > 20) {
        ((uint32_t *)output.data)[rp_array_count(&output) - 1] ^= 1;
    }
    return RP_OK;
}

Test(fuzz_campaign, one_ulp_in_the_last_element_is_caught) {
    mistakes.run = run_one_ulp_off;
    expect_finding(", not ");
}

/* Moves only results that are not exact, by a step that their bounds allow. */
static rp_status run_unsteadily(rp_instance *instance, const rp_run *run) {
    static uint32_t runs;
    RP_TRY(honest->run(instance, run));
    rp_array output = first_slot(run, RP_SLOT_OUTPUT);
    rp_op last =
        output.data ? rp_ir_node(latest, latest->slots[RP_SLOT_OUTPUT].items[0].value)->op : 0;
    if (runs++ % 2 && output.dtype == RP_F32 && rp_array_count(&output) > 0 &&
        isnormal(*(float *)output.data) && last >= RP_OP_EXP && last <= RP_OP_ATANH) {
        *(uint32_t *)output.data ^= 1;
    }
    return RP_OK;
}

Test(fuzz_campaign, a_result_that_depends_on_the_threads_is_caught) {
    mistakes.run = run_unsteadily;
    expect_finding("but with one thread it is");
}

static rp_status run_writing_too_much(rp_instance *instance, const rp_run *run) {
    rp_array output = first_slot(run, RP_SLOT_OUTPUT);
    if (output.data && rp_array_bytes(&output) % RP_TENSOR_ALIGNMENT != 0) {
        ((char *)output.data)[rp_array_bytes(&output)] = 0;
    }
    return honest->run(instance, run);
}

Test(fuzz_campaign, a_write_past_the_end_is_caught) {
    mistakes.run = run_writing_too_much;
    expect_finding("was written, but there are only");
}

static rp_status run_reading_too_much(rp_instance *instance, const rp_run *run) {
    rp_array input = first_slot(run, RP_SLOT_INPUT);
    if (input.data) {
        (void)((volatile char *)input.data)[rp_array_bytes(&input) + RP_TENSOR_ALIGNMENT];
    }
    return honest->run(instance, run);
}

Test(fuzz_campaign, a_read_past_the_end_is_caught) {
    mistakes.run = run_reading_too_much;
    expect_finding("crash");
}

static void ignore_fault(void *context, rp_fault fault) {
    (void)context, (void)fault;
}

static rp_status run_silently(rp_instance *instance, const rp_run *run) {
    rp_run silent = *run;
    silent.report = ignore_fault;
    return honest->run(instance, &silent);
}

Test(fuzz_campaign, a_fault_that_is_not_reported_is_caught) {
    mistakes.run = run_silently;
    expect_finding("has a fault that was not reported");
}

static void report_and_touch_state(void *context, rp_fault fault) {
    const rp_run *run = context;
    rp_array state = first_slot(run, RP_SLOT_STATE);
    if (state.data && rp_array_bytes(&state) > 0 &&
        latest->slots[RP_SLOT_STATE].items[0].update != RP_NONE) {
        ++*(uint8_t *)state.data;
    }
    run->report(run->context, fault);
}

static rp_status run_carelessly(rp_instance *instance, const rp_run *run) {
    rp_run careless = *run;
    careless.report = report_and_touch_state;
    careless.context = (void *)run;
    return honest->run(instance, &careless);
}

Test(fuzz_campaign, state_that_changes_despite_a_fault_is_caught) {
    mistakes.run = run_carelessly;
    expect_finding("it changed in a run that had a fault");
}

Test(fuzz_campaign, the_reference_passes_and_nearly_every_element_is_checked) {
    campaign plan = {.seed = 1,
                     .count = 150,
                     .subjects = {{"reference", rp_reference_open}},
                     .subject_count = 1,
                     .folder = scratch_path("out"),
                     .report = stderr};
    tally total;
    cr_assert_eq(campaign_run(&plan, &total), 0);
    cr_assert_eq(total.graphs, plan.count);
    cr_assert_gt(total.faulting_trials, 0);
    cr_assert_lt(total.loose * 50, total.exact + total.bounded);
}

Test(fuzz_campaign, every_op_and_dtype_turns_up) {
    bool ops[RP_OP_END] = {0};
    bool dtypes[RP_DTYPE_END] = {0};
    for (uint64_t seed = 1; seed <= 800; seed++) {
        fuzz_case *c = case_generate(seed);
        for (rp_value value = 0; value < c->graph->ir->nodes.count; value++) {
            ops[rp_ir_node(c->graph->ir, value)->op] = true;
            dtypes[rp_ir_type(c->graph->ir, value)->dtype] = true;
        }
        case_release(c);
    }
    /* Ops with effects have no meaning to predict; test_custom.c splices them into these graphs. */
    for (int op = 0; op < RP_OP_END; op++) {
        cr_expect(ops[op] || !rp_op_describe(op) || rp_op_has_effects(op) ||
                      op == RP_OP_COMMUNICATOR,
                  "no graph has op %d", op);
    }
    for (rp_dtype dtype = RP_BOOL; dtype < RP_DTYPE_END; dtype++) {
        cr_expect(dtypes[dtype], "no graph has %s", rp_dtype_name(dtype));
    }
}

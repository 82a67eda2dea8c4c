/* Graphs that the verifier accepts, compiled for this CPU and run. No sanitizer sees into generated
 * code, so it runs between guard bands, and the judge of tests/fuzz compares its results with the
 * reference's. Kernels are cached, so a mutation pays only for those that it changes. */
#include "compiler/compile.h"
#include "reprise/explain.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/judge.h"
#include "tests/libfuzzer/graph_trials.h"

#include <stdlib.h>

enum {
    MOST_TARGETS = 8,
    AUDIT_ELEMENTS = 16 * TRIAL_ELEMENTS,
    CACHE_BYTES = 256 << 20,
};

static rp_cache *cache;
static const char *targets[MOST_TARGETS];
static rp_backend *backends[MOST_TARGETS][2]; /* of one thread and of two */
static int target_count;

static void close_backends(void) {
    for (int i = 0; i < 2 * target_count; i++) {
        backends[i / 2][i % 2]->api->close(backends[i / 2][i % 2]);
    }
    rp_cache_close(cache);
}

static void open_backends(void) {
    const char *setting = getenv("REPRISE_CACHE");
    cache = rp_cache_open(setting ? setting : scratch_file(), CACHE_BYTES);
    for (size_t i = 0; rp_target_name(i) && target_count < MOST_TARGETS; i++) {
        if (!rp_target_runs_here(rp_target_name(i))) {
            continue;
        }
        for (int k = 0; k < 2; k++) {
            rp_device_options options = {
                .size = sizeof options, .threads = k + 1, .target = rp_target_name(i)};
            must(rp_cpu_open(0, &options, cache, &backends[target_count][k]));
        }
        targets[target_count++] = rp_target_name(i);
    }
    CHECK(target_count > 0 && atexit(close_backends) == 0);
}

/* The judge's audit stores each value of the compiler's last graph, even one that no kernel stores,
 * such as the causal mask of an empty batch. */
static bool is_affordable_to_audit(const fuzz_case *c, const char *target, bool generic) {
    int64_t dims[MAX_DIMS];
    dims_of_program(c, generic, dims);
    rp_compile_request request = {c->graph, dims, .compiler_hash = rp_compiler_hash};
    rp_arena arena = {0};
    rp_compiled compiled;
    must(rp_target_find(target, &request.target));
    must(rp_compile(&request, &arena, &compiled));
    const rp_ir *last = compiled.fusion.ir;
    rp_sizes sizes;
    must(rp_sizes_create(last, &sizes));
    bool affordable = true;
    for (int i = 0; i < c->trial_count; i++) {
        rp_expressions_evaluate(last->extents->expressions.items, last->extents->expressions.count,
                                c->trials[i].dims, c->trials[i].starts, sizes.values);
        for (rp_value value = 0; value < last->nodes.count; value++) {
            affordable &= is_affordable(last, &sizes, rp_ir_node(last, value), AUDIT_ELEMENTS);
        }
    }
    rp_sizes_release(&sizes);
    rp_arena_release(&arena);
    return affordable;
}

/* The judge knows no custom ops. They have no handler here, so each fails or is skipped. */
static void try_case(dice *d, const fuzz_case *c) {
    int64_t target = roll(d, 0, target_count - 1);
    rp_backend *const *pair = backends[target];
    bool generic = c->varying && chance(d, 50);
    if (!run_guarded(pair[0], c, generic)) {
        return;
    }
    reach("compiled and run");
    if (rp_ir_first_effect(c->graph->ir) == RP_NONE &&
        is_affordable_to_audit(c, targets[target], generic)) {
        reach("compared");
        judge j;
        judge_begin(&j, c, &(progress){0});
        must(judge_program(&j, pair, generic));
        judge_end(&j);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_graph *graph = NULL;
    if (is_refusal(rp_graph_decode(data, size, &graph))) {
        return 0;
    }
    reach("verified");
    if (target_count == 0) {
        open_backends();
    }
    dice d = dice_of(graph);
    fuzz_case *c = bind_case(&d, graph);
    if (c) {
        try_case(&d, c);
    }
    case_release(c);
    rp_graph_release(graph);
    return 0;
}

/* Any bytes as a graph. One that the verifier accepts is printed, planned for some target at dims
 * of any size, and run on the reference. No machine code is made: that is for compiled.c. */
#include "compiler/compile.h"
#include "compiler/cuda/source.h"
#include "engine/frame.h"
#include "tests/libfuzzer/graph_trials.h"

#include <stdlib.h>

/* To the code, a stride of 2^31 is like one of 2 until something overflows. These counters, which
 * libFuzzer adds to the coverage, make it keep a graph for an op with numbers of a new magnitude.
 */
enum {
    MAGNITUDES = 8
};
static uint8_t seen[RP_OP_END][RP_MAX_ATTRIBUTES + 1][MAGNITUDES]
    __attribute__((used, section("__libfuzzer_extra_counters")));

static int magnitude_of(int64_t number) {
    if (!rp_extent_is_constant(number)) {
        return 0;
    }
    if (number <= 0) {
        return number == 0 ? 1 : number > -(1 << 16) ? 2 : 3;
    }
    return 4 + rp_highest_bit((uint64_t)number) / 16;
}

static void note_magnitudes(const rp_ir *ir) {
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        for (uint32_t i = 0; i < node->attribute_count; i++) {
            seen[node->op][i][magnitude_of(node->attributes[i])] = 1;
        }
        for (int axis = 0; axis < node->type.rank; axis++) {
            seen[node->op][RP_MAX_ATTRIBUTES][magnitude_of(node->type.shape[axis])] = 1;
        }
    }
}

static void check_texts(const rp_graph *graph) {
    char *text = NULL;
    must(rp_graph_to_text(graph, &text));
    CHECK(!strchr(text, '\033'));
    rp_free(text);
    must(rp_graph_to_dot(graph, &text));
    rp_free(text);
}

typedef struct planning {
    rp_compile_request request;
    rp_sizes sizes;
    rp_arena arena;
    rp_compiled compiled;
    rp_writer first;
    rp_writer second;
} planning;

/* Buffers of the workspace lie inside it, and apart if they are alive in the same stage. */
static void check_layout(const rp_frame *frame) {
    const rp_plan_buffer *buffers = frame->plan->buffers.items;
    for (uint32_t i = 0; i < frame->plan->buffers.count; i++) {
        int64_t start = frame->offsets[i];
        int64_t size = rp_frame_value(frame, buffers[i].bytes);
        if (buffers[i].place != RP_PLACE_WORKSPACE || size == 0) {
            continue;
        }
        CHECK(start >= 0 && size <= frame->buffer_bytes - start);
        for (uint32_t j = 0; j < i; j++) {
            bool together = buffers[j].place == RP_PLACE_WORKSPACE &&
                            buffers[j].first_stage <= buffers[i].last_stage &&
                            buffers[i].first_stage <= buffers[j].last_stage;
            int64_t end = frame->offsets[j] + rp_frame_value(frame, buffers[j].bytes);
            CHECK(!together ||
                  rp_min_i64(end, start + size) <= rp_max_i64(frame->offsets[j], start));
        }
    }
}

/* A plan is always run from its bytes. */
static rp_status check_plan(void *context) {
    planning *job = context;
    rp_executable loaded = {.graph = (rp_graph *)job->request.graph};
    rp_plan_write(&job->compiled.plan, &job->first);
    CHECK(rp_plan_read(content_of(&job->first), loaded.graph->ir, &job->arena, &loaded.plan));
    rp_plan_write(&loaded.plan, &job->second);
    CHECK(same_bytes(content_of(&job->first), content_of(&job->second)));
    rp_frame frame;
    if (!is_too_large(rp_frame_create(&loaded, &job->sizes, &job->arena, &frame))) {
        check_layout(&frame);
    }
    if (rp_target_is_gpu(job->request.target)) {
        for (uint32_t i = 0; i < job->compiled.kernels.count; i++) {
            rp_cuda_print(&job->compiled.kernels.items[i], &job->arena, &job->second);
        }
    }
    return RP_OK;
}

static const rp_target *draw_target(dice *d) {
    bool gpu = chance(d, 30);
    for (;;) {
        const rp_target *target = rp_target_at((size_t)roll(d, 0, 63));
        if (target && rp_target_is_gpu(target) == gpu) {
            return target;
        }
    }
}

static void plan(dice *d, const rp_graph *graph, const trial *t) {
    int64_t dims[MAX_DIMS];
    for (int i = 0; i < MAX_DIMS; i++) {
        dims[i] = chance(d, 40) ? RP_VARIES : t->dims[i];
    }
    planning job = {.request = {graph, dims, draw_target(d), rp_compiler_hash, NULL}};
    CHECK(trial_sizes(graph->ir, t, &job.sizes));
    if (!is_too_large(rp_compile(&job.request, &job.arena, &job.compiled))) {
        reach("planned");
        must(rp_arena_guard(&job.arena, check_plan, &job));
    }
    rp_sizes_release(&job.sizes);
    rp_writer_release(&job.second);
    rp_writer_release(&job.first);
    rp_arena_release(&job.arena);
}

static void try_graph(rp_graph *graph) {
    dice d = dice_of(graph);
    trial *sizes = allocate(1, sizeof *sizes);
    if (fits_a_trial(graph->ir) && draw_sizes(&d, graph->ir, chance(&d, 40), sizes)) {
        plan(&d, graph, sizes);
    }
    free(sizes);
    fuzz_case *c = bind_case(&d, graph);
    if (c) {
        rp_backend *reference = NULL;
        must(rp_reference_open(0, NULL, NULL, &reference));
        CHECK(run_guarded(reference, c, false));
        reach("run");
        reference->api->close(reference);
        case_release(c);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_graph *graph = NULL;
    if (is_refusal(rp_graph_decode(data, size, &graph))) {
        return 0;
    }
    reach("verified");
    CHECK(same_bytes(graph->bytes, (rp_bytes){data, size}));
    note_magnitudes(graph->ir);
    check_texts(graph);
    try_graph(graph);
    rp_graph_release(graph);
    return 0;
}

#include "reprise/explain.h"

#include "compiler/compile.h"
#include "compiler/cuda/source.h"
#include "compiler/generate.h"
#include "compiler/tiling.h"
#include "graph/collective.h"
#include "graph/custom.h"
#include "graph/print.h"

#include <inttypes.h>

typedef struct explanation {
    rp_compile_request request;
    unsigned parts;
    rp_arena arena;
    rp_compiled compiled;
    rp_writer text;
    rp_writer assembly;
} explanation;

static rp_phrase phrase_of(const explanation *e, rp_extent extent) {
    return rp_extent_phrase(e->compiled.fusion.ir, extent);
}

static void print_buffer(explanation *e, uint32_t number) {
    static const rp_slot_kind kinds[] = {RP_SLOT_INPUT, RP_SLOT_STATE, RP_SLOT_OUTPUT,
                                         RP_SLOT_SCALAR};
    const rp_plan_buffer *buffer = &e->compiled.plan.buffers.items[number];
    rp_print(&e->text, "  b%u: %s bytes, ", number, phrase_of(e, buffer->bytes).text);
    if (buffer->place == RP_PLACE_WORKSPACE) {
        rp_print(&e->text, "stages %u to %u\n", buffer->first_stage, buffer->last_stage);
    } else if (buffer->place == RP_PLACE_PART) {
        rp_print(&e->text, "in b%u at %s\n", buffer->slot, phrase_of(e, buffer->offset).text);
    } else if (buffer->place > RP_PLACE_SCALAR) {
        rp_print(&e->text, "the %s\n",
                 buffer->place == RP_PLACE_RANDOM ? "random state" : "report");
    } else {
        rp_slot_kind kind = kinds[buffer->place];
        rp_print(&e->text, "%s %s\n", rp_slot_kind_name(kind),
                 e->request.graph->ir->slots[kind].items[buffer->slot].name);
    }
}

static void print_product(explanation *e, const rp_product *product) {
    rp_print(&e->text, "  cuBLAS %s", rp_dtype_name(product->dtype));
    for (int role = 0; role < RP_PRODUCT_ROLES; role++) {
        rp_print(&e->text, "%s%s", role ? " x " : " ", phrase_of(e, product->extents[role]).text);
    }
    rp_print(&e->text, ", %u packed (", product->packed);
}

static void print_launch(explanation *e, const rp_launch *launch) {
    rp_writer *text = &e->text;
    if (launch->kernel == RP_NONE) {
        print_product(e, &e->compiled.plan.products.items[launch->product]);
    } else {
        rp_print(text, "  k%u %s(", launch->kernel, rp_kernel_kind_name(launch->kind));
    }
    for (uint32_t i = 0; i < launch->arguments.count; i++) {
        rp_argument argument = launch->arguments.items[i];
        rp_print(text, "%sb%u", i ? ", " : "", argument.buffer);
        if (argument.byte_offset != 0) {
            rp_print(text, " + %s", phrase_of(e, argument.byte_offset).text);
        }
    }
    for (uint32_t i = 0; i < launch->parameters.count; i++) {
        rp_print(text, "%s%s", i ? ", " : "; ", phrase_of(e, launch->parameters.items[i]).text);
    }
    rp_print(text, "): %s tasks, %s FLOPs, %s bytes; ops", phrase_of(e, launch->tasks).text,
             phrase_of(e, launch->flops).text, phrase_of(e, launch->bytes).text);
    for (uint32_t i = 0; i < launch->sources.count; i++) {
        rp_print(text, " %u", launch->sources.items[i]);
    }
    rp_print(text, "\n");
}

static void print_call(explanation *e, const rp_call_step *call) {
    const rp_node *node = rp_ir_node(e->request.graph->ir, call->source);
    if (call->kind != RP_CALL_CUSTOM) {
        rp_print(&e->text, "  %s %s(b%u) -> (b%u); op %u\n",
                 call->kind == RP_CALL_START ? "start" : "wait for",
                 rp_node_collective_name(node).text, call->buffers.items[0], call->buffers.items[1],
                 call->source);
        return;
    }
    rp_print(&e->text, "  custom \"%s\"(", rp_custom_id_of(node).text);
    for (uint32_t i = 0; i < call->buffers.count; i++) {
        const char *joint = i == rp_node_input_count(node) ? ") -> (" : i ? ", " : "";
        rp_print(&e->text, "%sb%u", joint, call->buffers.items[i]);
    }
    rp_print(&e->text, "): skipped if b%u, failure in b%u; op %u\n", call->skip, call->failed,
             call->source);
}

static void print_stages(explanation *e) {
    const rp_plan *plan = &e->compiled.plan;
    uint32_t call = 0;
    uint32_t launch = 0;
    for (uint32_t stage = 0; stage < plan->stage_count; stage++) {
        bool calls = call < plan->calls.count && plan->calls.items[call].stage == stage;
        if (calls ||
            (launch < plan->launches.count && plan->launches.items[launch].stage == stage)) {
            rp_print(&e->text, "stage %u%s\n", stage,
                     stage == plan->commit ? ", the commit point" : "");
        }
        while (call < plan->calls.count && plan->calls.items[call].stage == stage) {
            print_call(e, &plan->calls.items[call++]);
        }
        while (launch < plan->launches.count && plan->launches.items[launch].stage == stage) {
            print_launch(e, &plan->launches.items[launch++]);
        }
    }
}

/* Its size depends on the dims, so a plan in which a size varies has none yet. */
static void print_arena(explanation *e) {
    const rp_plan *plan = &e->compiled.plan;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        if (!rp_extent_is_constant(plan->buffers.items[i].bytes)) {
            return;
        }
    }
    int64_t *offsets = RP_NEW(&e->arena, int64_t, plan->buffers.count);
    rp_print(&e->text, "arena: %" PRId64 " bytes\n",
             rp_plan_lay_out(plan, NULL, &e->arena, offsets));
}

static void print_plan(explanation *e) {
    const rp_plan *plan = &e->compiled.plan;
    rp_print(&e->text, "plan for %s: %u launches of %u kernels in %u stages\n",
             e->request.target->name, plan->launches.count, plan->kernels.count, plan->stage_count);
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        print_buffer(e, i);
    }
    print_arena(e);
    print_stages(e);
}

static rp_status print_kernel(explanation *e, uint32_t number) {
    const rp_kernel *kernel = &e->compiled.kernels.items[number];
    if (rp_target_is_gpu(e->request.target)) {
        rp_print(&e->text, "\n// k%u: %s\n", number, rp_kernel_kind_name(kernel->kind));
        rp_cuda_print(kernel, &e->arena, &e->text);
    } else {
        rp_tiling tiling = rp_tile(kernel, e->request.target, &e->arena);
        rp_print(&e->text, "k%u: ", number);
        rp_kernel_print(kernel, &e->text);
        rp_tiling_print(kernel, &tiling, &e->text);
    }
    if (e->parts & RP_EXPLAIN_ASSEMBLY) {
        rp_writer_release(&e->assembly);
        RP_TRY(rp_generate(&(rp_generation){kernel, &e->assembly}, 1, e->request.target,
                           RP_CODE_ASSEMBLY, 1));
        rp_write(&e->text, e->assembly.data, e->assembly.size);
    }
    return RP_OK;
}

static rp_status explain(void *context) {
    explanation *e = context;
    const rp_ir *ir = e->request.graph->ir;
    int64_t *dims = RP_NEW(&e->arena, int64_t, ir->slots[RP_SLOT_DIM].count);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_DIM].count; i++) {
        dims[i] = e->request.dims ? e->request.dims[i] : RP_VARIES;
        if (dims[i] != RP_VARIES && (dims[i] < 0 || dims[i] > RP_MAX_ELEMENTS)) {
            return rp_fail(RP_INVALID_ARGUMENT, "the dim %s cannot be %" PRId64,
                           ir->slots[RP_SLOT_DIM].items[i].name, dims[i]);
        }
    }
    e->request.dims = dims;
    e->request.trace = e->parts & RP_EXPLAIN_PASSES ? &e->text : NULL;
    RP_TRY(rp_compile(&e->request, &e->arena, &e->compiled));
    if (e->parts & RP_EXPLAIN_PLAN) {
        print_plan(e);
    }
    if (!(e->parts & (RP_EXPLAIN_KERNELS | RP_EXPLAIN_ASSEMBLY))) {
        return RP_OK;
    }
    if (rp_target_is_gpu(e->request.target)) {
        rp_print(&e->text, "// %s\n%s", RP_CUDA_PRELUDE_NAME, rp_cuda_prelude);
    }
    for (uint32_t i = 0; i < e->compiled.kernels.count; i++) {
        RP_TRY(print_kernel(e, i));
    }
    return RP_OK;
}

rp_status rp_graph_explain(const rp_graph *graph, const char *target, const int64_t *dims,
                           unsigned parts, char **out_text) {
    RP_REQUIRE(graph);
    RP_REQUIRE(out_text);
    explanation e = {.request = {.graph = graph, .dims = dims, .compiler_hash = rp_compiler_hash},
                     .parts = parts};
    RP_TRY(rp_target_find(target, &e.request.target));
    rp_status status = rp_arena_guard(&e.arena, explain, &e);
    status = status ? status : rp_writer_take_text(&e.text, out_text);
    rp_writer_release(&e.text);
    rp_writer_release(&e.assembly);
    rp_arena_release(&e.arena);
    return status;
}

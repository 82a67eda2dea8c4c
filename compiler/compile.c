/* The pipeline. */
#include "compiler/compile.h"

#include "base/arithmetic.h"
#include "compiler/call.h"
#include "compiler/density.h"
#include "compiler/launch.h"
#include "compiler/passes.h"
#include "compiler/schedule.h"
#include "graph/print.h"

#include <string.h>
#include <xxhash.h>

typedef struct compilation {
    const rp_compile_request *request;
    rp_arena *arena;
    rp_compiled *result;
    rp_interner kernel_numbers; /* by key */
    rp_buckets *buckets;
    const double *densities;
    rp_footprint *footprints;

    /* For one group at a time. */
    uint32_t group;
    rp_arena scratch;
    rp_writer description;
} compilation;

static rp_key key_of(const rp_compile_request *request, const void *subject, size_t size,
                     const void *detail, size_t detail_size) {
    const XXH128_hash_t parts[] = {
        XXH3_128bits(request->compiler_hash, strlen(request->compiler_hash)),
        XXH3_128bits(request->target->name, strlen(request->target->name)),
        XXH3_128bits(subject, size),
        XXH3_128bits(detail, detail_size),
    };
    XXH128_hash_t hash = XXH3_128bits(parts, sizeof parts);
    rp_key key;
    memcpy(&key, &hash, sizeof key);
    return key;
}

rp_key rp_plan_key(const rp_compile_request *request) {
    const rp_graph *graph = request->graph;
    return key_of(request, &graph->id, sizeof graph->id, request->dims,
                  graph->ir->slots[RP_SLOT_DIM].count * sizeof(int64_t));
}

static rp_kernel copy_kernel(const rp_kernel *kernel, rp_arena *arena) {
    rp_kernel copy = *kernel;
    RP_COPY_VECTOR(arena, &copy.body, &kernel->body);
    for (rp_instruction *at = copy.body.items; at < copy.body.items + copy.body.count; at++) {
        at->terms = rp_arena_copy(arena, at->terms, at->term_count, sizeof *at->terms);
    }
    return copy;
}

static rp_status number_kernel(compilation *c, const rp_kernel *kernel, uint32_t *out_number) {
    c->description.size = 0;
    rp_kernel_write(kernel, &c->description);
    RP_TRY(rp_writer_status(&c->description));
    rp_key key = key_of(c->request, c->description.data, c->description.size, "", 0);
    uint32_t next = c->result->kernels.count;
    *out_number = rp_intern(c->arena, &c->kernel_numbers, &key, sizeof key, next);
    if (*out_number == next) {
        RP_PUSH(c->arena, &c->result->plan.kernels, key);
        RP_PUSH(c->arena, &c->result->kernels, copy_kernel(kernel, c->arena));
    }
    return RP_OK;
}

/* Leaves out a launch that has nothing to do. */
static rp_status add_launch(compilation *c, rp_draft *draft) {
    if (draft->launch.tasks == 0) {
        return RP_OK;
    }
    if (draft->launch.kernel != RP_NONE) {
        RP_TRY(number_kernel(c, &draft->kernel, &draft->launch.kernel));
    }
    draft->launch.group = c->group;
    RP_PUSH(c->arena, &c->result->plan.launches, draft->launch);
    return RP_OK;
}

static rp_status add_launches(void *context) {
    compilation *c = context;
    rp_fusion *fusion = &c->result->fusion;
    rp_lowered lowered = rp_lower_group(fusion, c->group, &c->scratch);
    rp_footprint *footprint = &c->footprints[c->group];
    RP_COPY_VECTOR(c->arena, &footprint->accesses, &lowered.accesses);
    footprint->races = rp_find_races(fusion, &lowered, c->arena);
    if (lowered.kernel.body.count == 0) {
        return RP_OK;
    }
    rp_drafts drafts = rp_target_is_gpu(fusion->target)
                           ? rp_draft_for_gpu(fusion, c->group, &lowered, &c->scratch)
                           : rp_draft_for_cpu(fusion, &lowered, &c->scratch);
    for (int i = 0; i < drafts.count; i++) {
        RP_TRY(add_launch(c, &drafts.items[i]));
    }
    return RP_OK;
}

static rp_status fuse(compilation *c, rp_ir *ir, const rp_checks *checks, const bool *staged) {
    rp_compiled *result = c->result;
    *result = (rp_compiled){.fusion = {.ir = ir,
                                       .target = c->request->target,
                                       .buckets = c->buckets,
                                       .arena = c->arena,
                                       .densities = c->densities,
                                       .plan = &result->plan}};
    c->kernel_numbers = (rp_interner){0};
    rp_choose_roots(&result->fusion, checks, staged);
    rp_hoist_roots(&result->fusion);
    rp_form_groups(&result->fusion);
    c->footprints = RP_NEW(c->arena, rp_footprint, result->fusion.groups.count);
    for (c->group = 0; c->group < result->fusion.groups.count; c->group++) {
        rp_value anchor = result->fusion.groups.items[c->group].anchor;
        if (result->fusion.values[anchor].role == RP_ROLE_CALL) {
            c->footprints[c->group].accesses = rp_add_call(&result->fusion, c->group);
            continue;
        }
        RP_TRY(rp_arena_guard(&c->scratch, add_launches, c));
        rp_arena_release(&c->scratch);
    }
    if (result->plan.guard == RP_NONE) {
        return RP_OK;
    }
    rp_draft verdict = rp_draft_verdict(&result->fusion);
    return add_launch(c, &verdict);
}

static const struct {
    const char *name;
    rp_pass *run;
    bool is_for_gpu; /* as well */
} passes[] = {
    {"follow winners", rp_follow_winners, true},
    {"expand", rp_expand_ops, true},
    {"choose layouts", rp_choose_layouts, true},
    {"join products", rp_join_products, true},
    {"separate short axes", rp_separate_short_axes, false},
    {"split reductions", rp_split_reductions, true},
    {"split products", rp_split_products, false},
    {"make siblings", rp_make_siblings, false},
    {"share panels", rp_share_panels, false},
    {"place patches", rp_place_patches, true},
};

static rp_ir *after(const compilation *c, const char *pass, rp_ir *ir) {
    if (c->request->trace) {
        rp_print(c->request->trace, "after \"%s\":\n", pass);
        rp_ir_print(ir, c->request->trace);
    }
    return ir;
}

static rp_status compile(void *context) {
    compilation *c = context;
    rp_checks checks = {0};
    const rp_compile_request *request = c->request;
    const rp_ir *source = request->graph->ir;
    c->buckets = RP_NEW(c->arena, rp_buckets, 1);
    *c->buckets = rp_choose_buckets(source, request->target, c->arena);
    rp_ir *ir =
        after(c, "specialise", rp_specialise(source, request->dims, c->buckets, c->arena, &checks));
    for (size_t i = 0; i < RP_COUNT_OF(passes); i++) {
        if (passes[i].is_for_gpu || !rp_target_is_gpu(request->target)) {
            ir = after(c, passes[i].name, passes[i].run(ir, request->target));
        }
    }
    c->densities = rp_guess_densities(ir, c->arena);
    /* Each round that fails gives up updating some state in place. */
    bool *staged = RP_NEW(c->arena, bool, ir->slots[RP_SLOT_STATE].count);
    uint32_t node_count = ir->nodes.count;
    do {
        ir->nodes.count = node_count;
        RP_TRY(fuse(c, ir, &checks, staged));
    } while (!rp_schedule(&c->result->fusion, c->footprints, staged));
    RP_COPY_VECTOR(c->arena, &c->result->plan.expressions, &ir->extents->expressions);
    return RP_OK;
}

rp_status rp_compile(const rp_compile_request *request, rp_arena *arena,
                     rp_compiled *out_compiled) {
    compilation c = {.request = request, .arena = arena, .result = out_compiled};
    rp_status status = rp_arena_guard(arena, compile, &c);
    rp_arena_release(&c.scratch);
    rp_writer_release(&c.description);
    return status;
}

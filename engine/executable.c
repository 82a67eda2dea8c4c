/* A program always gets its plan from the plan's bytes, so a cold run and a warm one differ in
 * nothing but where those came from. */
#include "engine/executable.h"

#include "base/log.h"
#include "compiler/generate.h"

#include <string.h>

typedef struct build {
    rp_executable *executable;
    const rp_supplier *supplier;
    rp_loader *loader;
    rp_compile_request request;
    rp_build_counts *counts;
    rp_cache *source; /* NULL once it has given something unusable */
    bool loaded;

    /* For one attempt. */
    rp_arena scratch;
    rp_writer plan;
    rp_writer *objects;
    uint32_t object_count;
} build;

static rp_cache_key cache_key(rp_key key) {
    rp_cache_key same;
    memcpy(&same, &key, sizeof same);
    return same;
}

static rp_bytes bytes_of(const rp_writer *writer) {
    return (rp_bytes){writer->data, writer->size};
}

static rp_status read_plan(void *context) {
    build *b = context;
    rp_executable *executable = b->executable;
    RP_TRY(rp_writer_status(&b->plan));
    return rp_plan_read(bytes_of(&b->plan), executable->graph->ir, &executable->arena,
                        &executable->plan)
               ? RP_OK
               : rp_fail(RP_INTERNAL_ERROR, "a plan does not fit its graph");
}

/* Takes what the cache has of the plan's kernels. The objects of the others stay empty. */
static rp_status open_plan(build *b, uint32_t *out_missing) {
    const rp_plan *plan = &b->executable->plan;
    RP_TRY(rp_arena_guard(&b->executable->arena, read_plan, b));
    b->objects = RP_NEW(&b->scratch, rp_writer, plan->kernels.count);
    b->object_count = plan->kernels.count;
    for (uint32_t i = 0; i < b->object_count; i++) {
        *out_missing += !rp_cache_get(b->source, RP_CACHE_KERNEL, cache_key(plan->kernels.items[i]),
                                      &b->objects[i]);
        RP_TRY(rp_writer_status(&b->objects[i]));
    }
    return RP_OK;
}

static rp_status call_loader(void *context) {
    build *b = context;
    rp_bytes *objects = RP_NEW(&b->executable->arena, rp_bytes, b->object_count);
    for (uint32_t i = 0; i < b->object_count; i++) {
        objects[i] = bytes_of(&b->objects[i]);
    }
    RP_TRY(b->loader(b->executable, objects));
    b->loaded = true;
    return RP_OK;
}

static rp_status load(build *b) {
    return rp_arena_guard(&b->executable->arena, call_loader, b);
}

/* Loads nothing unless everything is there. */
static rp_status load_cached(void *context) {
    build *b = context;
    if (!rp_cache_get(b->source, RP_CACHE_PLAN, cache_key(rp_plan_key(&b->request)), &b->plan)) {
        return RP_OK;
    }
    uint32_t missing = 0;
    RP_TRY(open_plan(b, &missing));
    return missing ? RP_OK : load(b);
}

static rp_status compile_and_load(void *context) {
    build *b = context;
    rp_compiled compiled;
    RP_TRY(rp_compile(&b->request, &b->scratch, &compiled));
    rp_plan_write(&compiled.plan, &b->plan);
    uint32_t missing = 0;
    RP_TRY(open_plan(b, &missing));

    rp_generation *jobs = RP_NEW(&b->scratch, rp_generation, missing);
    rp_cache_entry *entries = RP_NEW(&b->scratch, rp_cache_entry, missing + 1);
    for (uint32_t i = 0, job = 0; job < missing; i++) {
        if (b->objects[i].size == 0) {
            entries[job] = (rp_cache_entry){.kind = RP_CACHE_KERNEL,
                                            .key = cache_key(compiled.plan.kernels.items[i])};
            jobs[job++] = (rp_generation){&compiled.kernels.items[i], &b->objects[i]};
        }
    }
    RP_TRY(rp_generate(jobs, missing, b->supplier->target, RP_CODE_OBJECT, b->supplier->threads));
    RP_TRY(load(b));
    for (uint32_t job = 0; job < missing; job++) {
        entries[job].content = bytes_of(jobs[job].code);
    }
    entries[missing] =
        (rp_cache_entry){RP_CACHE_PLAN, cache_key(rp_plan_key(&b->request)), bytes_of(&b->plan)};
    rp_cache_put(b->supplier->cache, entries, missing + 1);
    b->counts->kernels_compiled += missing;
    b->counts->plans_built++;
    return RP_OK;
}

static rp_status attempt(build *b, rp_status (*way)(void *)) {
    rp_arena_release(&b->executable->arena);
    rp_status status = rp_arena_guard(&b->scratch, way, b);
    while (b->object_count > 0) {
        rp_writer_release(&b->objects[--b->object_count]);
    }
    rp_writer_release(&b->plan);
    rp_arena_release(&b->scratch);
    return status;
}

rp_status rp_executable_build(rp_executable *executable, const rp_supplier *supplier,
                              rp_graph *graph, const int64_t *dims, rp_loader *loader,
                              rp_build_counts *counts) {
    executable->graph = rp_graph_retain(graph);
    build b = {.executable = executable,
               .supplier = supplier,
               .loader = loader,
               .counts = counts,
               .source = supplier->cache};
    b.request = (rp_compile_request){.graph = graph,
                                     .dims = dims,
                                     .target = supplier->target,
                                     .compiler_hash = supplier->compiler_hash};
    rp_status status = attempt(&b, load_cached);
    if (status) {
        rp_log_line(RP_LOG_WARNING, "compiling again what the cache holds: %s",
                    rp_status_message(status));
        rp_status_free(status);
        b.source = NULL;
    }
    return b.loaded ? RP_OK : attempt(&b, compile_and_load);
}

void rp_executable_release(rp_executable *executable) {
    rp_arena_release(&executable->arena);
    rp_graph_release(executable->graph);
}

/* A program always gets its plan from the plan's bytes, so a cold run and a warm one differ in
 * nothing but where those came from. */
#include "engine/executable.h"

#include "base/log.h"
#include "cache/reservation.h"
#include "compiler/generate.h"

enum {
    KERNELS_PER_THREAD = 16
};

typedef struct build {
    rp_executable *executable;
    const rp_supplier *supplier;
    rp_loader *loader;
    rp_compile_request request;
    rp_build_counts *counts;
    rp_cache *source; /* NULL once it has given something unusable */
    rp_offer offer;
    bool loaded;

    /* For one attempt. */
    rp_arena scratch;
    rp_writer plan;
    rp_writer *objects;
    uint32_t object_count;
    rp_reservation reserved_kernels;
    rp_cache_entries notes;
} build;

static rp_bytes bytes_of(const rp_writer *writer) {
    return (rp_bytes){writer->data, writer->size};
}

static rp_cache_key kernel_key(const build *b, uint32_t kernel) {
    return rp_cache_key_of(b->executable->plan.kernels.items[kernel]);
}

static void aim_at_request(build *b) {
    b->executable->target = b->request.target;
    b->executable->key = rp_cache_key_of(rp_plan_key(&b->request));
}

static rp_status read_plan(void *context) {
    build *b = context;
    rp_executable *executable = b->executable;
    const rp_ir *ir = executable->graph->ir;
    RP_TRY(rp_writer_status(&b->plan));
    return rp_plan_read(bytes_of(&b->plan), ir, &executable->arena, &executable->plan)
               ? RP_OK
               : rp_fail(RP_INTERNAL_ERROR, "a plan does not fit its graph");
}

static rp_status open_plan(build *b) {
    RP_TRY(rp_arena_guard(&b->executable->arena, read_plan, b));
    b->objects = RP_NEW(&b->scratch, rp_writer, b->executable->plan.kernels.count);
    b->object_count = b->executable->plan.kernels.count;
    return RP_OK;
}

/* From `bundle`, or if that is NULL from the cache. */
static bool fetch(build *b, const rp_bundle *bundle, rp_cache_kind kind, rp_cache_key key,
                  rp_writer *content) {
    if (!bundle) {
        return rp_cache_get(b->source, kind, key, content);
    }
    const rp_bytes *found = rp_bundle_file_find(&bundle->entries, kind, key);
    if (found) {
        rp_write(content, found->data, found->size);
    }
    return found;
}

/* Fills the objects that are still empty, as far as it can. */
static rp_status fetch_kernels(build *b, const rp_bundle *bundle, uint32_t *out_missing) {
    *out_missing = 0;
    for (uint32_t i = 0; i < b->object_count; i++) {
        if (b->objects[i].size == 0) {
            fetch(b, bundle, RP_CACHE_KERNEL, kernel_key(b, i), &b->objects[i]);
            RP_TRY(rp_writer_status(&b->objects[i]));
            *out_missing += b->objects[i].size == 0;
        }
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
static rp_status load_stored(build *b, const rp_bundle *bundle) {
    if (!fetch(b, bundle, RP_CACHE_PLAN, b->executable->key, &b->plan)) {
        return RP_OK;
    }
    uint32_t missing = 0;
    RP_TRY(open_plan(b));
    RP_TRY(fetch_kernels(b, bundle, &missing));
    return missing ? RP_OK : load(b);
}

static rp_status load_offered(void *context) {
    build *b = context;
    b->executable->target = b->offer.target;
    b->executable->key = b->offer.listing->plan;
    return load_stored(b, b->offer.bundle);
}

static rp_status load_cached(void *context) {
    aim_at_request(context);
    return load_stored(context, NULL);
}

/* Takes what the cache has of the plan's kernels, after waiting for the threads that are compiling
 * any of them. The rest are then this thread's to compile. */
static rp_status reserve_kernels(build *b, uint32_t *out_missing) {
    RP_TRY(fetch_kernels(b, NULL, out_missing));
    if (!b->source) {
        return RP_OK;
    }
    rp_cache_key *keys = RP_NEW(&b->scratch, rp_cache_key, *out_missing);
    for (uint32_t i = 0, count = 0; count < *out_missing; i++) {
        if (b->objects[i].size == 0) {
            keys[count++] = kernel_key(b, i);
        }
    }
    rp_reservation_take(&b->reserved_kernels, keys, *out_missing);
    return fetch_kernels(b, NULL, out_missing);
}

/* Leaves in the cache all that "reprise compile" needs to add the plan to a bundle. */
static rp_status miss(build *b, rp_status cause) {
    const rp_compile_request without_code = {.graph = b->request.graph, .dims = b->request.dims};
    rp_status status = rp_listing_add(&b->notes, RP_CACHE_DEMAND, &without_code);
    if (!status) {
        const rp_cache_entry entries[] = {rp_graph_entry(b->request.graph), b->notes.items[0]};
        rp_cache_put(b->supplier->cache, entries, 2);
    }
    rp_status_free(status);
    return rp_supplier_miss(b->supplier, &b->request, cause);
}

static rp_status refuse_to_compile(void *context) {
    return miss(context, rp_fail(RP_NOT_FOUND, "compiling is turned off"));
}

static rp_status plan_in_time(build *b, rp_compiled *out_compiled) {
    b->scratch.deadline = b->counts->deadline;
    rp_status status = rp_compile(&b->request, &b->scratch, out_compiled);
    b->scratch.deadline = NULL;
    return status;
}

/* A generator cannot be interrupted, so under a deadline it gets a few kernels at a time. */
static rp_status generate_in_time(const build *b, const rp_generation *jobs, size_t count) {
    const rp_supplier *supplier = b->supplier;
    size_t most = b->counts->deadline ? (size_t)supplier->threads * KERNELS_PER_THREAD : count;
    for (size_t done = 0; done < count; done += most) {
        RP_TRY(rp_deadline_check(b->counts->deadline));
        RP_TRY(rp_generate(jobs + done, count - done < most ? count - done : most, supplier->target,
                           RP_CODE_OBJECT, supplier->threads));
    }
    return RP_OK;
}

static rp_status compile_and_load(void *context) {
    build *b = context;
    rp_compiled compiled;
    aim_at_request(b);
    RP_TRY(plan_in_time(b, &compiled));
    rp_plan_write(&compiled.plan, &b->plan);
    uint32_t missing = 0;
    RP_TRY(open_plan(b));
    RP_TRY(reserve_kernels(b, &missing));

    rp_generation *jobs = RP_NEW(&b->scratch, rp_generation, missing);
    rp_cache_entry *entries = RP_NEW(&b->scratch, rp_cache_entry, missing + 2);
    for (uint32_t i = 0, job = 0; job < missing; i++) {
        if (b->objects[i].size == 0) {
            entries[job] = (rp_cache_entry){.kind = RP_CACHE_KERNEL, .key = kernel_key(b, i)};
            jobs[job++] = (rp_generation){&compiled.kernels.items[i], &b->objects[i]};
        }
    }
    rp_status status = generate_in_time(b, jobs, missing);
    if (status) {
        return rp_status_code(status) == RP_UNSUPPORTED ? miss(b, status) : status;
    }
    RP_TRY(rp_listing_add(&b->notes, RP_CACHE_DEMAND, &b->request));
    RP_TRY(load(b));
    for (uint32_t job = 0; job < missing; job++) {
        entries[job].content = bytes_of(jobs[job].code);
    }
    entries[missing] = (rp_cache_entry){RP_CACHE_PLAN, b->executable->key, bytes_of(&b->plan)};
    entries[missing + 1] = b->notes.items[0];
    rp_cache_put(b->supplier->cache, entries, missing + 2);
    b->counts->kernels_compiled += missing;
    b->counts->plans_built++;
    return RP_OK;
}

static rp_status attempt(build *b, rp_status (*way)(void *)) {
    rp_arena_release(&b->executable->arena);
    rp_status status = rp_arena_guard(&b->scratch, way, b);
    rp_reservation_release(&b->reserved_kernels);
    rp_cache_entries_release(&b->notes);
    while (b->object_count > 0) {
        rp_writer_release(&b->objects[--b->object_count]);
    }
    rp_writer_release(&b->plan);
    rp_arena_release(&b->scratch);
    return status;
}

/* Whoever names a bundle means its code to run, so a fault in it is not compiled away. */
static rp_status take_from_bundle(build *b) {
    rp_status status = attempt(b, load_offered);
    if (b->loaded || (status && rp_status_code(status) != RP_INTERNAL_ERROR)) {
        return rp_status_prefix(status, "%s", b->offer.bundle->path);
    }
    rp_status damage = rp_fail(RP_CORRUPT, "%s is damaged: %s", b->offer.bundle->path,
                               status ? rp_status_message(status) : "a kernel is missing");
    rp_status_free(status);
    return damage;
}

static void try_cache(build *b, rp_status (*way)(void *)) {
    rp_status status = b->loaded ? RP_OK : attempt(b, way);
    if (status) {
        rp_log_line(RP_LOG_WARNING, "%s what the cache holds: %s",
                    b->supplier->no_jit ? "passing over" : "compiling again",
                    rp_status_message(status));
        rp_status_free(status);
        b->source = NULL;
    }
}

static rp_status take_from_cache_or_compiler(build *b) {
    if (b->offer.listing) {
        try_cache(b, load_offered);
    }
    rp_cache_key key = rp_cache_key_of(rp_plan_key(&b->request));
    rp_reservation reserved_plan = {0};
    rp_reservation_take(&reserved_plan, &key, b->source && !b->loaded ? 1 : 0);
    try_cache(b, load_cached);
    rp_status status =
        b->loaded ? RP_OK : attempt(b, b->supplier->no_jit ? refuse_to_compile : compile_and_load);
    rp_reservation_release(&reserved_plan);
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
               .source = supplier->cache,
               .offer = rp_supplier_offer(supplier, graph, dims)};
    b.request = (rp_compile_request){.graph = graph,
                                     .dims = dims,
                                     .target = supplier->target,
                                     .compiler_hash = supplier->compiler_hash};
    rp_status status = b.offer.bundle ? take_from_bundle(&b) : take_from_cache_or_compiler(&b);
    rp_offer_release(&b.offer);
    return status;
}

void rp_executable_release(rp_executable *executable) {
    rp_arena_release(&executable->arena);
    rp_graph_release(executable->graph);
}

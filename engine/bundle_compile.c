/* Making a bundle: first all the plans, then each distinct kernel, both on all threads. Every job
 * fills a place of its own, so the order in which they finish leaves no trace. */
#include "base/interner.h"
#include "base/thread.h"
#include "compiler/generate.h"
#include "engine/bundle.h"
#include "engine/options.h"
#include "engine/threads.h"
#include "graph/bindings.h"
#include "graph/print.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct plan_job {
    rp_compile_request request;
    rp_arena arena;
    rp_compiled compiled;
} plan_job;

typedef struct kernel_job {
    const plan_job *owner; /* the first plan that has it */
    uint32_t number;       /* there */
    rp_writer object;
} kernel_job;

typedef struct maker {
    const rp_plan_request *requests;
    size_t request_count;
    rp_bundle_options options;
    rp_arena arena;
    RP_VECTOR(plan_job) plans;
    RP_VECTOR(kernel_job) kernels;
    rp_cache_entries entries;
} maker;

typedef struct phase {
    maker *maker;
    const char *things;
    rp_status (*work)(maker *m, size_t job);
    size_t count;
    atomic_size_t next;
    atomic_size_t done;
    _Atomic(rp_status) first_error;
} phase;

/* False if there is no job left. */
static bool do_job(phase *p) {
    size_t job = p->next++;
    if (job >= p->count || p->first_error) {
        return false;
    }
    rp_status status = p->work(p->maker, job);
    rp_status none = RP_OK;
    if (status && !atomic_compare_exchange_strong(&p->first_error, &none, status)) {
        rp_status_free(status);
    }
    p->done++;
    return true;
}

static void *do_jobs(void *context) {
    while (do_job(context)) {
    }
    return NULL;
}

static void show_progress(const phase *p) {
    const rp_bundle_options *options = &p->maker->options;
    if (options->progress && p->count > 0 && !p->first_error) {
        options->progress(options->context, p->things, p->done, p->count);
    }
}

static rp_status run_phase(phase *p) {
    pthread_t helpers[RP_MOST_THREADS];
    int started = 0;
    while (started + 1 < p->maker->options.threads && (size_t)started + 1 < p->count &&
           rp_thread_start(&helpers[started], do_jobs, p) == 0) {
        started++;
    }
    do {
        show_progress(p);
    } while (do_job(p));
    while (started > 0) {
        pthread_join(helpers[--started], NULL);
    }
    show_progress(p);
    return p->first_error;
}

static rp_status name_plan(rp_status status, const rp_compile_request *request) {
    if (!status) {
        return RP_OK;
    }
    rp_writer dims = {0};
    rp_dims_print(request->graph, request->dims, &dims);
    status =
        rp_status_prefix(status, "graph %s%s for %s", rp_graph_id_format(request->graph->id).text,
                         dims.data ? (const char *)dims.data : "", request->target->name);
    rp_writer_release(&dims);
    return status;
}

static rp_status make_plan(maker *m, size_t job) {
    plan_job *plan = &m->plans.items[job];
    return name_plan(rp_compile(&plan->request, &plan->arena, &plan->compiled), &plan->request);
}

static rp_status make_kernel(maker *m, size_t job) {
    kernel_job *kernel = &m->kernels.items[job];
    const plan_job *plan = kernel->owner;
    rp_generation generation = {&plan->compiled.kernels.items[kernel->number], &kernel->object};
    return name_plan(rp_generate(&generation, 1, plan->request.target, RP_CODE_OBJECT, 1),
                     &plan->request);
}

/* Refuses values that no binding could have. What is left open gives its expressions no value, and
 * constraints on those wait for the bindings. */
static rp_status check_dims(const rp_ir *ir, int64_t *dims, rp_arena *arena) {
    uint32_t range_count = ir->slots[RP_SLOT_RANGE].count;
    rp_sizes sizes = {dims, RP_NEW(arena, int64_t, range_count),
                      RP_NEW(arena, int64_t, ir->extents->expressions.count)};
    bool is_open = range_count > 0;
    for (uint32_t i = 0; i < range_count; i++) {
        sizes.starts[i] = RP_VARIES;
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_DIM].count; i++) {
        is_open |= dims[i] == RP_VARIES;
        if (dims[i] < RP_VARIES || dims[i] > RP_MAX_ELEMENTS) {
            return rp_fail(RP_INVALID_ARGUMENT, "the dim %s cannot be %" PRId64,
                           ir->slots[RP_SLOT_DIM].items[i].name, dims[i]);
        }
    }
    if (!is_open) {
        return rp_sizes_check(ir, &sizes, true);
    }
    rp_expressions_evaluate(ir->extents->expressions.items, ir->extents->expressions.count, dims,
                            sizes.starts, sizes.values);
    for (uint32_t i = 0; i < ir->constraints.count; i++) {
        const rp_constraint *rule = &ir->constraints.items[i];
        int64_t left = rp_extent_value(sizes.values, rule->left);
        int64_t right = rp_extent_value(sizes.values, rule->right);
        bool applies = left != RP_EXTENT_INVALID && right != RP_EXTENT_INVALID &&
                       rp_extent_value(sizes.values, rule->unless_zero) > 0;
        if (applies && (rule->equal ? left != right : left > right)) {
            return rp_fail(RP_INVALID_ARGUMENT, "%s needs %s %s %s",
                           rp_node_phrase(ir, rule->node).text,
                           rp_extent_phrase(ir, rule->left).text,
                           rule->equal ? "=" : "<=", rp_extent_phrase(ir, rule->right).text);
        }
    }
    return RP_OK;
}

static rp_status read_request(maker *m, const rp_plan_request *given,
                              rp_compile_request *out_request) {
    if (!given->graph) {
        return rp_fail(RP_INVALID_ARGUMENT, "rp_bundle_compile: a request's graph is NULL");
    }
    const rp_ir *ir = given->graph->ir;
    int64_t *dims = RP_NEW(&m->arena, int64_t, ir->slots[RP_SLOT_DIM].count);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_DIM].count; i++) {
        dims[i] = given->dims ? given->dims[i] : RP_VARIES;
    }
    *out_request = (rp_compile_request){
        .graph = given->graph, .dims = dims, .compiler_hash = rp_compiler_hash};
    RP_TRY(rp_target_find(given->target, &out_request->target));
    return rp_status_prefix(check_dims(ir, dims, &m->arena), "graph %s",
                            rp_graph_id_format(given->graph->id).text);
}

static rp_status add_entry(maker *m, rp_cache_entry entry) {
    return rp_cache_entries_add(&m->entries, entry) ? RP_OK : rp_out_of_memory();
}

/* Whether the 16 bytes are new to `seen`. */
static bool is_new(maker *m, rp_interner *seen, rp_cache_key key) {
    uint32_t next = seen->count;
    return rp_intern(&m->arena, seen, &key, sizeof key, next) == next;
}

static rp_status list_plans(maker *m) {
    rp_interner seen = {0};
    for (size_t i = 0; i < m->request_count; i++) {
        rp_compile_request request;
        RP_TRY(read_request(m, &m->requests[i], &request));
        if (is_new(m, &seen, rp_graph_key(request.graph->id))) {
            RP_TRY(add_entry(m, rp_graph_entry(request.graph)));
        }
        if (is_new(m, &seen, rp_cache_key_of(rp_plan_key(&request)))) {
            RP_TRY(rp_listing_add(&m->entries, RP_CACHE_LISTING, &request));
            RP_PUSH(&m->arena, &m->plans, {.request = request});
        }
    }
    return RP_OK;
}

static void list_kernels(maker *m) {
    rp_interner seen = {0};
    for (const plan_job *plan = m->plans.items; plan < m->plans.items + m->plans.count; plan++) {
        for (uint32_t i = 0; i < plan->compiled.plan.kernels.count; i++) {
            if (is_new(m, &seen, rp_cache_key_of(plan->compiled.plan.kernels.items[i]))) {
                RP_PUSH(&m->arena, &m->kernels, {.owner = plan, .number = i});
            }
        }
    }
}

/* Consumes `content`. */
static rp_status add_written(maker *m, rp_cache_kind kind, rp_key key, rp_writer *content) {
    rp_cache_entry entry = {kind, rp_cache_key_of(key), {content->data, content->size}};
    rp_status status = content->failed ? rp_out_of_memory() : add_entry(m, entry);
    rp_writer_release(content);
    return status;
}

static rp_status make_entries(void *context) {
    maker *m = context;
    RP_TRY(list_plans(m));
    RP_TRY(run_phase(
        &(phase){.maker = m, .things = "plans", .work = make_plan, .count = m->plans.count}));
    list_kernels(m);
    RP_TRY(run_phase(
        &(phase){.maker = m, .things = "kernels", .work = make_kernel, .count = m->kernels.count}));
    for (uint32_t i = 0; i < m->plans.count; i++) {
        const plan_job *plan = &m->plans.items[i];
        rp_writer bytes = {0};
        rp_plan_write(&plan->compiled.plan, &bytes);
        RP_TRY(add_written(m, RP_CACHE_PLAN, rp_plan_key(&plan->request), &bytes));
    }
    for (uint32_t i = 0; i < m->kernels.count; i++) {
        kernel_job *kernel = &m->kernels.items[i];
        rp_key key = kernel->owner->compiled.plan.kernels.items[kernel->number];
        RP_TRY(add_written(m, RP_CACHE_KERNEL, key, &kernel->object));
    }
    return RP_OK;
}

static void release(maker *m) {
    for (uint32_t i = 0; i < m->kernels.count; i++) {
        rp_writer_release(&m->kernels.items[i].object);
    }
    for (uint32_t i = 0; i < m->plans.count; i++) {
        rp_arena_release(&m->plans.items[i].arena);
    }
    rp_arena_release(&m->arena);
    rp_cache_entries_release(&m->entries);
}

rp_status rp_bundle_compile(const rp_plan_request *requests, size_t count,
                            const rp_bundle_options *options, const char *path) {
    RP_REQUIRE(requests);
    RP_REQUIRE(path);
    maker m = {.requests = requests, .request_count = count};
    if (options) {
        RP_TRY(rp_sized_struct_read("rp_bundle_options", options, &m.options, sizeof m.options));
    }
    if (count == 0 || m.options.threads < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "rp_bundle_compile: %s",
                       count == 0 ? "there is no request" : "the option threads is negative");
    }
    RP_TRY(rp_choose_thread_count(m.options.threads, &m.options.threads));
    rp_status status = rp_arena_guard(&m.arena, make_entries, &m);
    status = status ? status : rp_bundle_file_write(path, &m.entries);
    release(&m);
    return status;
}

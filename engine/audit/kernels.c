/* A plan does not say what its launches mean, so the graph is compiled again, which gives the same
 * plan together with the last graph and the place of each of its values.
 *
 * Before a launch, its group is predicted from what the buffers hold at that moment. Those operands
 * are exact, so bounds are never wider than one kernel makes them, however deep the graph. That
 * would excuse a kernel whose operand had been trampled on, so each stored value also keeps a
 * digest until it is read. */
#include "engine/audit/kernels.h"

#include "engine/audit/finding.h"
#include "engine/cpu/instance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct record {
    uint64_t digest;
    bool has_digest;
    bool needed; /* by the launch at hand */
} record;

typedef struct auditor {
    rp_instance *instance;
    const rp_run *run;
    rp_audit *audit;
    rp_compile_request request;
    rp_arena arena;
    rp_compiled compiled;

    /* For the last graph. */
    rp_sizes sizes;
    record *records;
    rp_prediction *predictions;
    rp_indices needed;
} auditor;

bool rp_audit_sees_kernels(const rp_backend *backend) {
    return backend->api->run == rp_cpu_run;
}

static const rp_placement *placement_of(const auditor *a, rp_value value) {
    return &a->compiled.fusion.values[value];
}

/* A view of the value's buffer. */
static rp_array content_of(const auditor *a, rp_value value) {
    const rp_type *type = rp_ir_type(a->compiled.fusion.ir, value);
    return (rp_array){type->dtype, rp_sizes_shape(&a->sizes, type),
                      a->instance->frame.addresses[placement_of(a, value)->buffer]};
}

static uint64_t digest_of(const auditor *a, rp_value value) {
    rp_array content = content_of(a, value);
    return XXH3_64bits(content.data, rp_array_bytes(&content));
}

static void remember(auditor *a, rp_value value) {
    a->records[value].digest = digest_of(a, value);
    a->records[value].has_digest = true;
}

static bool is_loaded(const auditor *a, const rp_launch *launch, rp_value value) {
    const rp_placement *placed = placement_of(a, value);
    return placed->role != RP_ROLE_INLINE && placed->group != launch->group;
}

static void need(auditor *a, rp_value value) {
    if (!a->records[value].needed) {
        a->records[value].needed = true;
        RP_PUSH(&a->arena, &a->needed, value);
    }
}

static int compare_values(const void *left, const void *right) {
    rp_value a = *(const rp_value *)left;
    rp_value b = *(const rp_value *)right;
    return (a > b) - (a < b);
}

/* Lists the group's members, what is inlined into them and what they load, in the graph's order. */
static void find_needed(auditor *a, const rp_launch *launch) {
    const rp_indices *members = &a->compiled.fusion.groups.items[launch->group].members;
    for (uint32_t i = 0; i < members->count; i++) {
        need(a, members->items[i]);
    }
    for (uint32_t i = 0; i < a->needed.count; i++) {
        rp_value value = a->needed.items[i];
        const rp_node *node = rp_ir_node(a->compiled.fusion.ir, value);
        for (uint32_t k = 0; k < node->operand_count && !is_loaded(a, launch, value); k++) {
            need(a, node->operands[k]);
        }
    }
    qsort(a->needed.items, a->needed.count, sizeof(rp_value), compare_values);
}

static void forget_needed(auditor *a) {
    while (a->needed.count > 0) {
        rp_value value = a->needed.items[--a->needed.count];
        a->records[value].needed = false;
        rp_prediction_release(&a->predictions[value]);
    }
}

static void blame(auditor *a, rp_verdict verdict, const rp_launch *launch, rp_value value) {
    rp_audit *audit = a->audit;
    audit->verdict = verdict;
    rp_audit_blame_op(audit, a->request.graph->ir,
                      rp_ir_node(a->compiled.fusion.ir, value)->source);
    snprintf(audit->kernel, sizeof audit->kernel, "k%u", launch->kernel);
    rp_audit_prefix(audit, "kernel %s (%s, stage %u)", audit->kernel,
                    rp_kernel_kind_name(a->compiled.kernels.items[launch->kernel].kind),
                    launch->stage);
}

/* An operand that no element depends on is no argument, and its memory may have been reused. */
static bool was_overwritten(const auditor *a, const rp_launch *launch, rp_value value) {
    bool is_argument = false;
    for (uint32_t i = 0; i < launch->arguments.count; i++) {
        is_argument |= launch->arguments.items[i].buffer == placement_of(a, value)->buffer;
    }
    const record *stored = &a->records[value];
    return is_argument && stored->has_digest && stored->digest != digest_of(a, value);
}

/* A copy, since the launch may write in place. */
static rp_status snapshot(auditor *a, rp_value value) {
    rp_array content = content_of(a, value);
    rp_array copy;
    RP_TRY(rp_array_create(content.dtype, content.shape, &copy));
    memcpy(copy.data, content.data, rp_array_bytes(&copy));
    a->predictions[value] = (rp_prediction){.results = {{copy, copy}}};
    return RP_OK;
}

static rp_status predict_launch(auditor *a, const rp_launch *launch) {
    const rp_run bindings = {.sizes = &a->sizes, .random = a->run->random};
    for (uint32_t i = 0; i < a->needed.count && !a->audit->verdict; i++) {
        rp_value value = a->needed.items[i];
        if (!is_loaded(a, launch, value)) {
            RP_TRY(rp_predict(a->compiled.fusion.ir, &bindings, value, a->predictions));
        } else if (was_overwritten(a, launch, value)) {
            rp_audit_append(a->audit, "its value was overwritten before this kernel read it");
            blame(a, RP_VERDICT_OVERWRITTEN, launch, value);
        } else {
            RP_TRY(snapshot(a, value));
        }
    }
    return RP_OK;
}

/* Of several patches of one buffer, only the last says what it holds in the end. */
static bool is_patched_later(const auditor *a, const rp_indices *members, uint32_t at) {
    uint32_t buffer = placement_of(a, members->items[at])->buffer;
    bool patched = false;
    for (uint32_t later = at + 1; later < members->count; later++) {
        patched |= placement_of(a, members->items[later])->buffer == buffer;
    }
    return patched;
}

static void judge_launch(auditor *a, const rp_launch *launch) {
    const rp_indices *members = &a->compiled.fusion.groups.items[launch->group].members;
    for (uint32_t i = 0; i < members->count; i++) {
        rp_value value = members->items[i];
        if (placement_of(a, value)->buffer == RP_NONE || is_patched_later(a, members, i)) {
            continue;
        }
        if (!rp_audit_compare(a->audit, &a->predictions[value].results[0],
                              content_of(a, value).data, &a->audit->stored)) {
            blame(a, RP_VERDICT_WRONG_KERNEL, launch, value);
            return;
        }
        remember(a, value);
    }
}

/* Those from `*next` on that come before the stage `end`. */
static rp_status audit_launches(auditor *a, uint32_t *next, uint32_t end) {
    const rp_plan *plan = &a->compiled.plan;
    for (; *next < plan->launches.count && !a->audit->verdict; ++*next) {
        const rp_launch *launch = &plan->launches.items[*next];
        if (launch->stage >= end) {
            break;
        }
        find_needed(a, launch);
        RP_TRY(predict_launch(a, launch));
        if (!a->audit->verdict) {
            rp_cpu_step_launch(a->instance, a->run, *next);
            judge_launch(a, launch);
            a->audit->launches++;
        }
        forget_needed(a);
    }
    return RP_OK;
}

static rp_status require_same_plan(const rp_plan *loaded, const rp_plan *compiled) {
    rp_writer a = {0};
    rp_writer b = {0};
    rp_plan_write(loaded, &a);
    rp_plan_write(compiled, &b);
    rp_status status = a.failed || b.failed ? rp_out_of_memory() : RP_OK;
    if (!status && (a.size != b.size || memcmp(a.data, b.data, a.size) != 0)) {
        status = rp_fail(RP_CORRUPT, "the device's plan is not the one that the compiler makes");
    }
    rp_writer_release(&a);
    rp_writer_release(&b);
    return status;
}

static rp_status audit_program(void *context) {
    auditor *a = context;
    RP_TRY(rp_compile(&a->request, &a->arena, &a->compiled));
    RP_TRY(require_same_plan(a->instance->frame.plan, &a->compiled.plan));
    const rp_ir *ir = a->compiled.fusion.ir;
    a->records = RP_NEW(&a->arena, record, ir->nodes.count);
    a->predictions = RP_NEW(&a->arena, rp_prediction, ir->nodes.count);

    rp_cpu_step_bind(a->instance, a->run);
    a->sizes = (rp_sizes){a->run->sizes->dims, a->run->sizes->starts, a->instance->frame.values};
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        if (rp_ir_node(ir, value)->slot != RP_NONE) {
            remember(a, value);
        }
    }
    uint32_t next = 0;
    RP_TRY(audit_launches(a, &next, a->compiled.plan.commit));
    bool goes_on = !a->audit->verdict && rp_cpu_step_checks_hold(a->instance, a->run);
    return goes_on ? audit_launches(a, &next, a->compiled.plan.stage_count) : RP_OK;
}

rp_status rp_audit_kernels(rp_instance *instance, const rp_graph *graph, const int64_t *dims,
                           const rp_run *run, rp_audit *audit) {
    const rp_program *program = instance->program;
    auditor a = {.instance = instance,
                 .run = run,
                 .audit = audit,
                 .request = {.graph = graph,
                             .dims = dims,
                             .target = program->executable.target,
                             .compiler_hash = program->cpu->supplier.compiler_hash}};
    rp_key key = rp_plan_key(&a.request);
    if (memcmp(&key, &program->executable.key, sizeof key) != 0) {
        return rp_fail(RP_UNSUPPORTED,
                       "the kernels cannot be watched, because another build of Reprise "
                       "precompiled them: compile the bundle again with this one");
    }
    audit->saw_kernels = true;
    rp_status status = rp_arena_guard(&a.arena, audit_program, &a);
    forget_needed(&a);
    rp_arena_release(&a.arena);
    return status;
}

/* From launches to the rows of the table. Timings name ops by position, and the labels come from
 * the caller's own graph. */
#include "capture/profile.h"

#include "base/interner.h"
#include "engine/kernel_name.h"
#include "graph/print.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In the order of their first appearance. */
typedef struct text_set {
    rp_interner seen; /* by address */
    RP_VECTOR(const char *) texts;
} text_set;

typedef struct row {
    rp_kernel_profile kernel;
    uint32_t number; /* before sorting */
    text_set ops;
    text_set functions;
    text_set scopes;
} row;

/* Equal texts have one address. */
typedef struct op_texts {
    const char *phrase;
    const char *function;
    const char *scope;
} op_texts;

typedef struct analysis {
    rp_full_profile *profile;
    rp_arena *arena;
    const rp_ir *ir;
    rp_interner text_numbers;
    RP_VECTOR(const char *) texts;
    op_texts *ops;           /* by position, once needed */
    rp_interner row_numbers; /* by plan and name */
    RP_VECTOR(row) rows;
} analysis;

static const char *intern(analysis *a, const char *text) {
    size_t size = strlen(text) + 1;
    uint32_t number = rp_intern(a->arena, &a->text_numbers, text, size, a->texts.count);
    if (number == a->texts.count) {
        RP_PUSH(a->arena, &a->texts, rp_arena_copy(a->arena, text, size, 1));
    }
    return a->texts.items[number];
}

static const op_texts *texts_of(analysis *a, rp_value op) {
    static const rp_label none = {"", "", "", 0, false};
    if (!a->ops[op].phrase) {
        const rp_node *node = rp_ir_node(a->ir, op);
        const rp_label *label =
            node->source < a->ir->labels.count ? &a->ir->labels.items[node->source] : &none;
        const char *function = *label->function ? label->function : rp_op_describe(node->op)->name;
        a->ops[op] = (op_texts){
            intern(a, rp_node_phrase(a->ir, op).text),
            intern(a, label->backward ? rp_arena_format(a->arena, "%s.grad", function) : function),
            intern(a, label->scope)};
    }
    return &a->ops[op];
}

static void add_text(analysis *a, text_set *set, const char *text) {
    uint32_t next = set->texts.count;
    if (*text && rp_intern(a->arena, &set->seen, (const void *)&text, sizeof text, next) == next) {
        RP_PUSH(a->arena, &set->texts, text);
    }
}

/* The weightiest ops come first, and the first of all is returned. Views and constants count only
 * in a launch that has nothing else. */
static const char *add_ops(analysis *a, row *to, const rp_timed_launch *launch) {
    const uint32_t *ops = a->profile->timings->ops + launch->first_op;
    const char *chief = NULL;
    for (int weight = RP_GREATEST_OP_WEIGHT; weight > 0 || (weight == 0 && !chief); weight--) {
        for (uint32_t i = 0; i < launch->op_count; i++) {
            if (rp_op_weight(rp_ir_node(a->ir, ops[i])->op) == weight) {
                const op_texts *texts = texts_of(a, ops[i]);
                add_text(a, &to->ops, texts->phrase);
                add_text(a, &to->functions, texts->function);
                add_text(a, &to->scopes, texts->scope);
                chief = chief ? chief : texts->phrase;
            }
        }
    }
    return chief ? chief : "";
}

static row *row_of(analysis *a, const rp_timed_launch *launch) {
    const char *name = intern(a, launch->name);
    const uintptr_t key[] = {launch->plan, (uintptr_t)name};
    uint32_t number = rp_intern(a->arena, &a->row_numbers, key, sizeof key, a->rows.count);
    if (number == a->rows.count) {
        RP_PUSH(a->arena, &a->rows, {.kernel.name = name, .number = number});
    }
    return &a->rows.items[number];
}

static rp_status add_launch(analysis *a, const rp_timed_launch *launch,
                            rp_launch_profile *out_launch) {
    const rp_timings *timings = a->profile->timings;
    for (uint32_t i = 0; i < launch->op_count; i++) {
        if (timings->ops[launch->first_op + i] >= a->ir->nodes.count) {
            return rp_fail(RP_CORRUPT, "the device has timed op %u of a graph of %u ops",
                           timings->ops[launch->first_op + i], a->ir->nodes.count);
        }
    }
    double steps = (double)a->profile->public.steps;
    double calls = (double)timings->plans[launch->plan].runs / steps;
    row *to = row_of(a, launch);
    to->kernel.ms += 1e-6 * (double)launch->ns / steps;
    to->kernel.calls += calls;
    to->kernel.flops += calls * (double)launch->flops;
    to->kernel.bytes += calls * (double)launch->bytes;
    *out_launch = (rp_launch_profile){to->number, add_ops(a, to, launch)};
    return RP_OK;
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static rp_kernel_profile finish_row(const rp_profile *profile, const row *from) {
    rp_kernel_profile kernel = from->kernel;
    kernel.share = ratio(kernel.ms, profile->step.total_ms);
    kernel.gflops_per_s = ratio(1e-6 * kernel.flops, kernel.ms);
    kernel.gb_per_s = ratio(1e-6 * kernel.bytes, kernel.ms);
    kernel.of_roofline = fmax(ratio(kernel.gflops_per_s, profile->roofline.gflops_per_s),
                              ratio(kernel.gb_per_s, profile->roofline.gb_per_s));
    kernel.ops = (rp_texts){from->ops.texts.items, from->ops.texts.count};
    kernel.functions = (rp_texts){from->functions.texts.items, from->functions.texts.count};
    kernel.scopes = (rp_texts){from->scopes.texts.items, from->scopes.texts.count};
    return kernel;
}

static int compare_rows(const void *first, const void *second) {
    const row *a = first;
    const row *b = second;
    if (a->kernel.ms != b->kernel.ms) {
        return a->kernel.ms > b->kernel.ms ? -1 : 1;
    }
    return a->number < b->number ? -1 : 1;
}

static void publish_rows(analysis *a) {
    rp_full_profile *profile = a->profile;
    rp_kernel_profile *kernels = RP_NEW(a->arena, rp_kernel_profile, a->rows.count);
    uint32_t *positions = RP_NEW(a->arena, uint32_t, a->rows.count);
    if (a->rows.count > 0) {
        qsort(a->rows.items, a->rows.count, sizeof(row), compare_rows);
    }
    for (uint32_t i = 0; i < a->rows.count; i++) {
        positions[a->rows.items[i].number] = i;
        kernels[i] = finish_row(&profile->public, &a->rows.items[i]);
        profile->public.kernel_ms += kernels[i].ms;
    }
    for (uint32_t i = 0; i < profile->timings->launch_count; i++) {
        uint32_t *kernel = &profile->launches[i].kernel;
        *kernel = *kernel == RP_NONE ? RP_NONE : positions[*kernel];
    }
    profile->public.kernels = kernels;
    profile->public.kernel_count = a->rows.count;
}

rp_status rp_profile_kernels(rp_full_profile *profile, const rp_graph *graph) {
    const rp_timings *timings = profile->timings;
    analysis a = {.profile = profile, .arena = &profile->arena, .ir = graph->ir};
    a.ops = RP_NEW(a.arena, op_texts, graph->ir->nodes.count);
    profile->launches = RP_NEW(a.arena, rp_launch_profile, timings->launch_count);
    for (uint32_t i = 0; i < timings->launch_count; i++) {
        profile->launches[i].kernel = RP_NONE;
        if (rp_profile_has_plan(profile, timings->launches[i].plan)) {
            RP_TRY(add_launch(&a, &timings->launches[i], &profile->launches[i]));
        }
    }
    publish_rows(&a);
    return RP_OK;
}

bool rp_profile_has_plan(const rp_full_profile *profile, uint32_t plan) {
    const rp_graph_id *graph = &profile->timings->plans[plan].graph;
    return memcmp(graph, &profile->public.graph, sizeof *graph) == 0;
}

bool rp_profile_has_event(const rp_full_profile *profile, const rp_timed_event *event) {
    if (event->kind == RP_EVENT_LAUNCH) {
        return profile->launches[event->subject].kernel != RP_NONE;
    }
    return event->kind != RP_EVENT_RUN || rp_profile_has_plan(profile, event->subject);
}

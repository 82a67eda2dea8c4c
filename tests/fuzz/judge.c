#include "tests/fuzz/judge.h"

#include "engine/audit/finding.h"
#include "engine/audit/kernels.h"
#include "tests/fuzz/gpu.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WRONG(...) rp_fail(RP_INTERNAL_ERROR, __VA_ARGS__)

void judge_begin(judge *j, const fuzz_case *c, progress *p) {
    *j = (judge){.c = c, .progress = p};
    for (int i = 0; i < c->trial_count; i++) {
        forecast *f = &j->forecasts[i];
        *f = (forecast){.ir = c->graph->ir, .trial = &c->trials[i]};
        if (!trial_sizes(f->ir, f->trial, &f->sizes)) {
            must(WRONG("the graph refuses the sizes that it was made for"));
        }
        f->values = predict_graph(f->ir, &f->sizes, f->trial);
    }
}

void judge_end(judge *j) {
    for (int i = 0; i < j->c->trial_count; i++) {
        predictions_release(j->forecasts[i].values, j->c->graph->ir->nodes.count);
        rp_sizes_release(&j->forecasts[i].sizes);
    }
}

/* The value that a run leaves in an output or a state. */
static rp_value final_value(const rp_ir *ir, rp_slot_kind kind, uint32_t index, bool faulted) {
    const rp_slot *slot = &ir->slots[kind].items[index];
    return kind == RP_SLOT_STATE && slot->update != RP_NONE && !faulted ? slot->update
                                                                        : slot->value;
}

static void tally_elements(const rp_bounds *b, tally *t) {
    int64_t loose = rp_bounds_count_loose(b);
    int64_t count = rp_array_count(&b->low);
    int64_t exact = 0;
    for (int64_t i = 0; i < count; i++) {
        exact += rp_array_bits(&b->low, i) == rp_array_bits(&b->high, i);
    }
    t->exact += (uint64_t)exact;
    t->loose += (uint64_t)loose;
    t->bounded += (uint64_t)(count - exact - loose);
}

static void tally_trial(const forecast *f, tally *t) {
    bool faults = false;
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        faults |= f->values[value].fault == RP_FAULT_ALWAYS;
    }
    t->trials++;
    t->faulting_trials += faults;
    for (rp_slot_kind kind = RP_SLOT_STATE; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < f->ir->slots[kind].count; i++) {
            rp_value value = final_value(f->ir, kind, i, faults);
            if (rp_ir_node(f->ir, value)->op != RP_OP_STATE &&
                !(faults && f->values[value].tainted)) {
                tally_elements(&f->values[value].results[0], t);
            }
        }
    }
}

void judge_tally(const judge *j, tally *t) {
    t->graphs++;
    t->ops += j->c->graph->ir->nodes.count;
    for (int i = 0; i < j->c->trial_count; i++) {
        tally_trial(&j->forecasts[i], t);
    }
}

rp_status judge_encoding(const judge *j) {
    size_t size = 0;
    const void *bytes = rp_graph_bytes(j->c->graph, &size);
    rp_graph *decoded = NULL;
    RP_TRY(rp_status_prefix(rp_graph_decode(bytes, size, &decoded), "decoding"));
    bool same = memcmp(&decoded->id, &j->c->graph->id, sizeof decoded->id) == 0;
    rp_graph_release(decoded);
    return same ? RP_OK : WRONG("the decoded graph has another GraphId");
}

/* One run's memory, and what it reported. */
typedef struct observation {
    buffer buffers[RP_SLOT_OUTPUT + 1][MAX_SLOTS];
    buffer workspace;
    rp_fault *faults; /* room for one more than there are nodes */
    uint32_t fault_count;
    uint32_t node_count;
} observation;

static void note_fault(void *context, rp_fault fault) {
    observation *seen = context;
    if (seen->fault_count <= seen->node_count) {
        seen->faults[seen->fault_count++] = fault;
    }
}

static observation *observation_create(const forecast *f, size_t workspace_bytes, uint8_t poison) {
    observation *seen = allocate(1, sizeof *seen);
    dice d = {f->trial->placement + poison};
    seen->node_count = f->ir->nodes.count;
    seen->faults = allocate(seen->node_count + 1, sizeof *seen->faults);
    seen->workspace = buffer_create(&d, workspace_bytes, poison);
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < f->ir->slots[kind].count; i++) {
            const rp_slot *slot = &f->ir->slots[kind].items[i];
            buffer *b = &seen->buffers[kind][i];
            *b = buffer_create(&d, rp_array_bytes(&f->values[slot->value].results[0].low), poison);
            if (kind == RP_SLOT_OUTPUT) {
                continue;
            }
            memcpy(b->data, (kind == RP_SLOT_INPUT ? f->trial->inputs : f->trial->state)[i].data,
                   b->size);
            if (kind == RP_SLOT_INPUT || slot->update == RP_NONE) {
                buffer_forbid_writes(b);
            }
        }
    }
    return seen;
}

static void observation_release(observation *seen) {
    if (seen) {
        for (int kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
            for (int i = 0; i < MAX_SLOTS; i++) {
                buffer_release(&seen->buffers[kind][i]);
            }
        }
        buffer_release(&seen->workspace);
        free(seen->faults);
        free(seen);
    }
}

static rp_status check_fault(const forecast *f, rp_value value, const rp_fault *reported) {
    const rp_prediction *p = &f->values[value];
    rp_op op = rp_ir_node(f->ir, value)->op;
    bool has_index = op == RP_OP_GATHER || op == RP_OP_SCATTER;
    if (p->fault == (reported ? RP_FAULT_NEVER : RP_FAULT_ALWAYS)) {
        return WRONG("%s %s", rp_node_phrase(f->ir, value).text,
                     reported ? "was reported, but has no fault"
                              : "has a fault that was not reported");
    }
    if (p->fault == RP_FAULT_ALWAYS && has_index && reported->index != p->bad_index) {
        return WRONG("%s reported the index %" PRId64 ", not %" PRId64,
                     rp_node_phrase(f->ir, value).text, reported->index, p->bad_index);
    }
    return RP_OK;
}

static rp_status check_faults(const forecast *f, const observation *seen) {
    for (uint32_t i = 0; i < seen->fault_count; i++) {
        rp_value node = seen->faults[i].node;
        if (node >= seen->node_count || (i > 0 && node <= seen->faults[i - 1].node)) {
            return WRONG("a fault of op %u was reported twice, out of order, or for no op", node);
        }
    }
    uint32_t next = 0;
    for (rp_value value = 0; value < seen->node_count; value++) {
        bool reported = next < seen->fault_count && seen->faults[next].node == value;
        RP_TRY(check_fault(f, value, reported ? &seen->faults[next++] : NULL));
    }
    return RP_OK;
}

static rp_status check_bands(const buffer *b) {
    int64_t offset = 0;
    if (buffer_is_breached(b, &offset)) {
        return WRONG("byte %" PRId64 " was written, but there are only %zu", offset, b->size);
    }
    return RP_OK;
}

static rp_status check_elements(const rp_bounds *allowed, const buffer *b) {
    rp_audit audit = {0};
    bool agrees = rp_audit_compare(&audit, allowed, b->data, NULL);
    return agrees ? RP_OK : WRONG("%s", audit.message);
}

static rp_status check_same(const rp_array *model, const buffer *one, const buffer *two) {
    for (int64_t i = 0, count = rp_array_count(model); i < count; i++) {
        uint64_t a = rp_bits_load(model->dtype, one->data, i);
        uint64_t b = rp_bits_load(model->dtype, two->data, i);
        if (a != b && !(isnan(rp_bits_to_double(model->dtype, a)) &&
                        isnan(rp_bits_to_double(model->dtype, b)))) {
            return WRONG("%s is %s, but with one thread it is %s", rp_place_phrase(model, i).text,
                         rp_element_phrase(model->dtype, b).text,
                         rp_element_phrase(model->dtype, a).text);
        }
    }
    return RP_OK;
}

/* `earlier` is the same run with one thread, or NULL. */
static rp_status check_slot(const forecast *f, rp_slot_kind kind, uint32_t index,
                            const observation *seen, const observation *earlier) {
    const buffer *b = &seen->buffers[kind][index];
    bool faulted = seen->fault_count > 0;
    const rp_prediction *p = &f->values[final_value(f->ir, kind, index, faulted)];
    RP_TRY(check_bands(b));
    if (kind == RP_SLOT_STATE && faulted) {
        bool same = memcmp(b->data, f->trial->state[index].data, b->size) == 0;
        return same ? RP_OK : WRONG("it changed in a run that had a fault");
    }
    if (p->tainted && faulted) {
        return RP_OK;
    }
    RP_TRY(check_elements(&p->results[0], b));
    return earlier ? check_same(&p->results[0].low, &earlier->buffers[kind][index], b) : RP_OK;
}

static rp_status check_run(const forecast *f, const observation *seen, const observation *earlier) {
    RP_TRY(rp_status_prefix(check_bands(&seen->workspace), "workspace"));
    RP_TRY(check_faults(f, seen));
    for (rp_slot_kind kind = RP_SLOT_STATE; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < f->ir->slots[kind].count; i++) {
            RP_TRY(rp_status_prefix(check_slot(f, kind, i, seen, earlier), "%s",
                                    f->ir->slots[kind].items[i].name));
        }
    }
    return RP_OK;
}

/* A program on one back end. Its instance is kept for as long as the dims stay the same. */
typedef struct runner {
    const rp_backend_api *api;
    rp_medium *medium;
    bool is_second;
    const rp_graph *graph;
    int64_t dims[MAX_DIMS];
    bool has_kernels;
    rp_program *program;
    rp_instance *instance;
    const trial *instantiated_for;
    size_t workspace_bytes;
} runner;

static bool same_dims(const trial *a, const trial *b) {
    return memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

static void drop_instance(runner *r) {
    if (r->instance) {
        r->api->release_instance(r->instance);
        r->instance = NULL;
    }
}

/* One way to run an instance. */
typedef rp_status manner(const runner *r, const rp_run *run);

static rp_status run_whole(const runner *r, const rp_run *run) {
    return rp_status_prefix(r->api->run(r->instance, run), "running");
}

static rp_status run_audited(const runner *r, const rp_run *run) {
    rp_audit audit = {0};
    RP_TRY(rp_status_prefix(rp_audit_kernels(r->instance, r->graph, r->dims, run, &audit),
                            "auditing"));
    return audit.verdict == RP_VERDICT_CLEAN ? RP_OK : WRONG("%s", audit.message);
}

static rp_status run_with_ticket(const runner *r, const rp_run *run) {
    rp_ticket *ticket = NULL;
    rp_run deferred = *run;
    deferred.out_ticket = &ticket;
    RP_TRY(run_whole(r, &deferred));
    return ticket ? r->api->redeem(ticket, run->report, run->context) : RP_OK;
}

/* cuBLAS may sum in another order at another alignment, so the state, which it reads, stays
 * aligned. */
static rp_status run_on_gpu(const runner *r, const rp_run *run) {
    const observation *seen = run->context;
    const rp_ir *ir = r->graph->ir;
    twin twins[RP_SLOT_OUTPUT + 1][MAX_SLOTS];
    void *data[RP_SLOT_OUTPUT + 1][MAX_SLOTS];
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            size_t element = rp_dtype_size(rp_ir_type(ir, ir->slots[kind].items[i].value)->dtype);
            data[kind][i] =
                twin_create(r->medium, &seen->buffers[kind][i], r->is_second,
                            kind == RP_SLOT_STATE ? 0 : i % 2 * element, &twins[kind][i]);
        }
    }
    twin workspace;
    rp_run moved = *run;
    moved.inputs = data[RP_SLOT_INPUT];
    moved.state = data[RP_SLOT_STATE];
    moved.outputs = data[RP_SLOT_OUTPUT];
    moved.workspace = twin_create(r->medium, &seen->workspace, false, 0, &workspace);
    set_warp_order(r->is_second);
    RP_TRY((r->is_second ? run_with_ticket : run_whole)(r, &moved));
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            bool is_read_only =
                kind != RP_SLOT_OUTPUT && ir->slots[kind].items[i].update == RP_NONE;
            RP_TRY(twin_collect(r->medium, &twins[kind][i], is_read_only));
        }
    }
    return twin_collect(r->medium, &workspace, false);
}

static rp_status observe(runner *r, const forecast *f, uint8_t poison, manner *execute,
                         observation **out_seen) {
    if (!r->instance || !same_dims(r->instantiated_for, f->trial)) {
        drop_instance(r);
        RP_TRY(rp_status_prefix(
            r->api->instantiate(r->program, &f->sizes, &r->instance, &r->workspace_bytes),
            "instantiating"));
        r->instantiated_for = f->trial;
    }
    observation *seen = *out_seen = observation_create(f, r->workspace_bytes, poison);
    void *data[RP_SLOT_OUTPUT + 1][MAX_SLOTS];
    for (int kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (int i = 0; i < MAX_SLOTS; i++) {
            data[kind][i] = seen->buffers[kind][i].data;
        }
    }
    rp_run run = {.sizes = &f->sizes,
                  .inputs = data[RP_SLOT_INPUT],
                  .state = data[RP_SLOT_STATE],
                  .outputs = data[RP_SLOT_OUTPUT],
                  .scalars = f->trial->scalars,
                  .random = f->trial->random,
                  .workspace = seen->workspace.data,
                  .report = note_fault,
                  .context = seen};
    return execute(r, &run);
}

/* An audit ends at a fault, with outputs missing, so only its bands are looked at then. */
static rp_status audit_trial(runner *r, const forecast *f) {
    observation *seen = NULL;
    rp_status status = observe(r, f, 0xa5, run_audited, &seen);
    if (!status) {
        status = seen->fault_count > 0 ? check_bands(&seen->workspace) : check_run(f, seen, NULL);
    }
    observation_release(seen);
    return status;
}

/* The two poisons are NaN and a great number, and differ, so that neither passes for a result. */
static rp_status run_trial(const judge *j, runner runners[2], int index) {
    static const uint8_t poisons[2] = {0xff, 0x5a};
    observation *seen[2] = {0};
    rp_status status = RP_OK;
    j->progress->trial = index;
    if (runners[1].has_kernels) {
        j->progress->threads = 2;
        status = audit_trial(&runners[1], &j->forecasts[index]);
    }
    for (int k = 0; k < 2 && !status; k++) {
        j->progress->threads = k + 1;
        manner *execute = runners[k].medium->is_host ? run_whole : run_on_gpu;
        status = observe(&runners[k], &j->forecasts[index], poisons[k], execute, &seen[k]);
        status = status ? status : check_run(&j->forecasts[index], seen[k], k ? seen[0] : NULL);
    }
    observation_release(seen[0]);
    observation_release(seen[1]);
    return status;
}

static rp_status build(const judge *j, rp_backend *backend, bool generic, runner *out_runner) {
    *out_runner = (runner){.api = backend->api,
                           .medium = backend->medium,
                           .graph = j->c->graph,
                           .has_kernels = rp_audit_sees_kernels(backend)};
    int64_t *dims = out_runner->dims;
    for (int i = 0; i < MAX_DIMS; i++) {
        dims[i] = generic && rp_has_bit(j->c->varying, i) ? RP_VARIES : j->c->trials[0].dims[i];
    }
    return rp_status_prefix(backend->api->build(backend, j->c->graph, dims, &(rp_build_counts){0},
                                                &out_runner->program),
                            "building");
}

rp_status judge_program(const judge *j, rp_backend *const backends[2], bool generic) {
    runner runners[2] = {0};
    rp_status status = RP_OK;
    j->progress->generic = generic;
    j->progress->trial = 0;
    for (int k = 0; k < 2 && !status; k++) {
        j->progress->threads = k + 1;
        status = build(j, backends[k], generic, &runners[k]);
        runners[k].is_second = k == 1;
    }
    for (int i = 0; i < j->c->trial_count && !status; i++) {
        if (generic || same_dims(&j->c->trials[0], &j->c->trials[i])) {
            status = run_trial(j, runners, i);
        }
    }
    for (int k = 0; k < 2; k++) {
        drop_instance(&runners[k]);
        if (runners[k].program) {
            runners[k].api->release_program(runners[k].program);
        }
    }
    return status;
}

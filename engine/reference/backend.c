/* The reference device: evaluates a graph's nodes in order, each into memory of its own. Nothing
 * that the caller can see is written before the last node has succeeded. */
#include "base/forever.h"
#include "engine/collective/joint_run.h"
#include "engine/custom.h"
#include "engine/fault.h"
#include "engine/quota.h"
#include "engine/reference/ops.h"
#include "graph/custom.h"
#include "graph/print.h"

#include <assert.h>
#include <stdlib.h>

/* A program serves all dims, so it is its own instance. */
struct rp_program {
    rp_graph *graph;
    rp_value last_use[]; /* of each value */
};

static rp_status build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                       rp_build_counts *counts, rp_program **out_program) {
    (void)backend, (void)dims, (void)counts;
    rp_program *program = malloc(sizeof *program + graph->ir->nodes.count * sizeof(rp_value));
    if (!program) {
        return rp_out_of_memory();
    }
    program->graph = rp_graph_retain(graph);
    rp_find_last_uses(graph->ir, program->last_use);
    *out_program = program;
    return RP_OK;
}

static void release_program(rp_program *program) {
    if (program) {
        rp_graph_release(program->graph);
        free(program);
    }
}

static rp_status instantiate(rp_program *program, const rp_sizes *sizes, rp_instance **out_instance,
                             size_t *out_workspace_bytes) {
    (void)sizes;
    *out_instance = (rp_instance *)program;
    *out_workspace_bytes = 0;
    return RP_OK;
}

static void release_instance(rp_instance *instance) {
    (void)instance;
}

/* What a run knows of a value. */
typedef struct known {
    rp_outcome outcome;
    bool spoiled; /* it failed, or depends on an op that did */

    /* A custom op has these in place of an outcome: its inputs, borrowed, and then its results. */
    rp_array *arrays;
    rp_status error;

    uint64_t bytes; /* that count against the quota */
} known;

static const rp_array *result_of(const rp_ir *ir, const known *values, rp_value value, int64_t k) {
    const known *producer = &values[value];
    return producer->arrays ? &producer->arrays[rp_node_input_count(rp_ir_node(ir, value)) + k]
                            : &producer->outcome.results[k];
}

static void forget(const rp_node *node, known *value) {
    rp_outcome_release(&value->outcome);
    for (uint32_t i = rp_node_input_count(node); value->arrays && i <= node->operand_count; i++) {
        rp_array_release(&value->arrays[i]);
    }
    free(value->arrays);
    value->arrays = NULL;
}

/* One more array, an empty one, is the value of an op without results. */
static rp_status call(const rp_ir *ir, const rp_run *run, rp_value value, known *values) {
    const rp_node *node = rp_ir_node(ir, value);
    rp_array *arrays = values[value].arrays = calloc(node->operand_count + 1UL, sizeof *arrays);
    if (!arrays) {
        return rp_out_of_memory();
    }
    rp_custom_describe(ir, run->sizes, node, arrays);
    arrays[node->operand_count] = (rp_array){.dtype = RP_BOOL, .shape.rank = 1};
    for (uint32_t i = 0; i <= node->operand_count; i++) {
        if (i < rp_node_input_count(node)) {
            arrays[i].data = result_of(ir, values, node->operands[i], 0)->data;
        } else {
            RP_TRY(rp_array_create(arrays[i].dtype, arrays[i].shape, &arrays[i]));
        }
    }
    values[value].error =
        values[value].spoiled ? RP_OK : rp_custom_run(node, "reference", NULL, arrays);
    return RP_OK;
}

static rp_status evaluate(const rp_ir *ir, const rp_run *run, rp_value value, known *values) {
    const rp_node *node = rp_ir_node(ir, value);
    rp_array operands[RP_MAX_OPERANDS];
    assert(node->operand_count <= RP_MAX_OPERANDS);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = *result_of(ir, values, node->operands[i], rp_reference_result_read(node));
    }
    return rp_reference_evaluate(ir, run, value, operands, &values[value].outcome);
}

/* Each is a bucket of its own, and is over before the next starts. */
static rp_status exchange(const rp_ir *ir, const rp_run *run, rp_value value, known *values) {
    const rp_node *node = rp_ir_node(ir, value);
    known *own = &values[value];
    rp_array *result = own->outcome.results;
    RP_TRY(rp_array_create(node->type.dtype, rp_sizes_shape(run->sizes, &node->type), result));
    const rp_array *given = result_of(ir, values, node->operands[0], 0);
    /* MPI may go on using the buffers of a collective that has failed. */
    rp_array copy;
    RP_TRY(rp_array_create(given->dtype, given->shape, &copy));
    memcpy(copy.data, given->data, rp_array_bytes(given));
    const char spoiled = (char)own->spoiled;
    rp_joint_run_start(run->joint, 0, run->sizes,
                       (rp_joint_step){value, 0, copy.data, rp_array_bytes(&copy), result->data,
                                       rp_array_bytes(result), &spoiled});
    own->spoiled |= !rp_joint_run_wait(run->joint, 0);
    if (rp_joint_run_lends_buffers(run->joint)) {
        rp_keep_forever(copy.data);
        rp_keep_forever(result->data);
        return rp_array_create(result->dtype, result->shape, result);
    }
    rp_array_release(&copy);
    return RP_OK;
}

/* A result of an impossible size is for the evaluation to report. */
static uint64_t measure_results(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node) {
    uint64_t total = 0;
    rp_type type = node->type;
    for (int k = 0; k == 0 || rp_ir_result_type(ir, node, k, &type); k++) {
        size_t bytes = 0;
        rp_status_free(rp_array_measure(type.dtype, rp_sizes_shape(sizes, &type), &bytes));
        total += bytes;
    }
    return total;
}

static rp_status admit(const rp_ir *ir, const rp_run *run, const rp_node *node, rp_quota *memory,
                       known *own) {
    RP_TRY(rp_deadline_check(run->deadline));
    own->bytes = memory->limit ? measure_results(ir, run->sizes, node) : 0;
    return rp_quota_take(memory, own->bytes);
}

static rp_status step(const rp_program *program, const rp_run *run, rp_value value, known *values,
                      rp_quota *memory) {
    const rp_ir *ir = program->graph->ir;
    const rp_node *node = rp_ir_node(ir, value);
    known *own = &values[value];
    for (uint32_t i = 0; i < node->operand_count; i++) {
        own->spoiled |= values[node->operands[i]].spoiled;
    }
    rp_status status = admit(ir, run, node, memory, own);
    status = status                         ? status
             : node->op == RP_OP_COLLECTIVE ? exchange(ir, run, value, values)
             : node->op == RP_OP_CUSTOM     ? call(ir, run, value, values)
                                            : evaluate(ir, run, value, values);
    if (status) {
        return rp_status_prefix(status, "%s", rp_node_phrase(ir, value).text);
    }
    own->spoiled |= own->outcome.faulted || own->error;
    for (uint32_t i = 0; i <= node->operand_count; i++) {
        rp_value used = i < node->operand_count ? node->operands[i] : value;
        if (program->last_use[used] == value) {
            forget(rp_ir_node(ir, used), &values[used]);
            rp_quota_give(memory, values[used].bytes);
            values[used].bytes = 0;
        }
    }
    return RP_OK;
}

static void copy_out(void *destination, const rp_array *array) {
    assert(array->data);
    memcpy(destination, array->data, rp_array_bytes(array));
}

static void commit(const rp_ir *ir, const rp_run *run, known *values) {
    bool faulted = false;
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        known *own = &values[value];
        if (own->outcome.faulted || own->error) {
            faulted = true;
            rp_fault fault = rp_fault_at(ir, run->sizes, value, own->outcome.bad_index);
            fault.error = own->error;
            run->report(run->context, fault);
            own->error = RP_OK;
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        rp_value output = ir->slots[RP_SLOT_OUTPUT].items[i].value;
        copy_out(run->outputs[i], result_of(ir, values, output, 0));
    }
    bool updating = rp_run_commits(run, faulted);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count && updating; i++) {
        rp_value update = ir->slots[RP_SLOT_STATE].items[i].update;
        if (update != RP_NONE) {
            copy_out(run->state[i], result_of(ir, values, update, 0));
        }
    }
}

static rp_status interpret(rp_instance *instance, const rp_run *run) {
    const rp_program *program = (const rp_program *)instance;
    const rp_ir *ir = program->graph->ir;
    known *values = calloc((size_t)ir->nodes.count + 1, sizeof *values);
    if (!values) {
        return rp_out_of_memory();
    }
    rp_quota memory = run->memory ? *run->memory : (rp_quota){0};
    rp_status status = RP_OK;
    for (rp_value value = 0; value < ir->nodes.count && !status; value++) {
        status = step(program, run, value, values, &memory);
    }
    if (!status) {
        commit(ir, run, values);
    }
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        forget(rp_ir_node(ir, value), &values[value]);
        rp_status_free(values[value].error);
    }
    free(values);
    return status;
}

static void close_backend(rp_backend *backend) {
    free(backend);
}

static unsigned dtype_support(const rp_backend *backend, rp_dtype dtype) {
    (void)backend, (void)dtype;
    return RP_SUPPORTS_STORAGE | RP_SUPPORTS_ARITHMETIC;
}

static const rp_backend_api api = {
    .close = close_backend,
    .build = build,
    .release_program = release_program,
    .instantiate = instantiate,
    .release_instance = release_instance,
    .run = interpret,
    .dtype_support = dtype_support,
};

rp_status rp_reference_open(int index, const rp_device_options *options, rp_cache *cache,
                            rp_backend **out_backend) {
    (void)index, (void)options, (void)cache;
    rp_backend *backend = malloc(sizeof *backend);
    if (!backend) {
        return rp_out_of_memory();
    }
    *backend = (rp_backend){&api, rp_host_medium()};
    *out_backend = backend;
    return RP_OK;
}

/* The reference device: evaluates a graph's nodes in order, each into memory of its own. Nothing
 * that the caller can see is written before the last node has succeeded. */
#include "engine/reference/ops.h"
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

static rp_status step(const rp_program *program, const rp_run *run, rp_value value,
                      rp_outcome *values) {
    const rp_ir *ir = program->graph->ir;
    const rp_node *node = rp_ir_node(ir, value);
    rp_array operands[RP_MAX_OPERANDS];
    assert(node->operand_count <= RP_MAX_OPERANDS);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = values[node->operands[i]].results[rp_reference_result_read(node)];
    }
    rp_status status = rp_reference_evaluate(ir, run, value, operands, &values[value]);
    if (status) {
        return rp_status_prefix(status, "%s", rp_node_phrase(ir, value).text);
    }
    for (uint32_t i = 0; i <= node->operand_count; i++) {
        rp_value used = i < node->operand_count ? node->operands[i] : value;
        if (program->last_use[used] == value) {
            rp_outcome_release(&values[used]);
        }
    }
    return RP_OK;
}

static void copy_out(void *destination, const rp_outcome *value) {
    assert(value->results[0].data);
    memcpy(destination, value->results[0].data, rp_array_bytes(&value->results[0]));
}

static void commit(const rp_ir *ir, const rp_run *run, const rp_outcome *values) {
    bool faulted = false;
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        if (values[value].faulted) {
            faulted = true;
            run->report(run->context, (rp_fault){.node = value, .index = values[value].bad_index});
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        copy_out(run->outputs[i], &values[ir->slots[RP_SLOT_OUTPUT].items[i].value]);
    }
    bool updating = !faulted || rp_run_commits_anyway(run);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count && updating; i++) {
        rp_value update = ir->slots[RP_SLOT_STATE].items[i].update;
        if (update != RP_NONE) {
            copy_out(run->state[i], &values[update]);
        }
    }
}

static rp_status interpret(rp_instance *instance, const rp_run *run) {
    const rp_program *program = (const rp_program *)instance;
    const rp_ir *ir = program->graph->ir;
    rp_outcome *values = calloc((size_t)ir->nodes.count + 1, sizeof *values);
    if (!values) {
        return rp_out_of_memory();
    }
    rp_status status = RP_OK;
    for (rp_value value = 0; value < ir->nodes.count && !status; value++) {
        status = step(program, run, value, values);
    }
    if (!status) {
        commit(ir, run, values);
    }
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        rp_outcome_release(&values[value]);
    }
    free(values);
    return status;
}

static void close_backend(rp_backend *backend) {
    free(backend);
}

static const rp_backend_api api = {
    .close = close_backend,
    .build = build,
    .release_program = release_program,
    .instantiate = instantiate,
    .release_instance = release_instance,
    .run = interpret,
};

rp_status rp_reference_open(const rp_device_options *options, rp_cache *cache,
                            rp_backend **out_backend) {
    (void)options, (void)cache;
    rp_backend *backend = malloc(sizeof *backend);
    if (!backend) {
        return rp_out_of_memory();
    }
    backend->api = &api;
    *out_backend = backend;
    return RP_OK;
}

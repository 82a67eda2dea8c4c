#include "tests/engine/reference_support.h"

#include <stdio.h>
#include <stdlib.h>

/* Kept in a list, so that arrays are no leak. */
static struct kept {
    struct kept *previous;
    rp_array array;
} *volatile kept;

static rp_array create(rp_dtype dtype, rp_shape shape) {
    struct kept *entry = malloc(sizeof *entry);
    if (!entry) {
        abort();
    }
    CHECK_OK(rp_array_create(dtype, shape, &entry->array));
    entry->previous = kept;
    kept = entry;
    return entry->array;
}

rp_array reference_array(rp_dtype dtype, rp_shape shape, size_t count, const double *values) {
    rp_array array = create(dtype, shape);
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        rp_array_set(&array, i, values[(size_t)i % count]);
    }
    return array;
}

rp_array reference_row(rp_dtype dtype, size_t count, const double *values) {
    return reference_array(dtype, RP_SHAPE((int64_t)count), count, values);
}

rp_array reference_bits(rp_dtype dtype, integer_list bits) {
    rp_array array = create(dtype, RP_SHAPE(bits.count));
    for (uint32_t i = 0; i < bits.count; i++) {
        rp_bits_store(dtype, array.data, i, (uint64_t)bits.items[i]);
    }
    return array;
}

static void note_fault(void *context, rp_fault fault) {
    reference_run *run = context;
    cr_assert_lt(run->fault_count, REFERENCE_SLOTS);
    run->faults[run->fault_count++] = fault;
}

static rp_status run_instance(const rp_backend *backend, rp_instance *instance,
                              const rp_sizes *sizes, reference_run *run) {
    void *inputs[REFERENCE_SLOTS];
    void *state[REFERENCE_SLOTS];
    void *outputs[REFERENCE_SLOTS];
    for (int i = 0; i < REFERENCE_SLOTS; i++) {
        inputs[i] = run->inputs[i].data;
        state[i] = run->state[i].data;
        outputs[i] = run->outputs[i].data;
    }
    return backend->api->run(instance, &(rp_run){.sizes = sizes,
                                                 .inputs = inputs,
                                                 .state = state,
                                                 .outputs = outputs,
                                                 .scalars = run->scalars,
                                                 .random = run->random,
                                                 .report = note_fault,
                                                 .context = run});
}

static void bind_sizes(const rp_ir *ir, reference_run *run, rp_sizes *out_sizes) {
    CHECK_OK(rp_sizes_create(ir, out_sizes));
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_DIM].count; i++) {
        out_sizes->dims[i] = run->dims[i];
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_RANGE].count; i++) {
        out_sizes->starts[i] = run->starts[i];
    }
    CHECK_OK(rp_sizes_check(ir, out_sizes, true));
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        const rp_type *type = rp_ir_type(ir, ir->slots[RP_SLOT_OUTPUT].items[i].value);
        run->outputs[i] = ARRAY(type->dtype, rp_sizes_shape(out_sizes, type), 77);
    }
}

rp_status reference_run_ir(rp_ir *ir, reference_run *run) {
    rp_graph *graph = ir_end(ir);
    rp_sizes sizes;
    bind_sizes(graph->ir, run, &sizes);
    rp_backend *backend = NULL;
    rp_program *program = NULL;
    rp_instance *instance = NULL;
    size_t workspace_bytes = 0;
    CHECK_OK(rp_reference_open(0, &(rp_device_options){0}, NULL, &backend));
    CHECK_OK(backend->api->build(backend, graph, run->dims, &(rp_build_counts){0}, &program));
    rp_graph_release(graph);
    CHECK_OK(backend->api->instantiate(program, &sizes, &instance, &workspace_bytes));
    rp_status status = run_instance(backend, instance, &sizes, run);
    backend->api->release_instance(instance);
    backend->api->release_program(program);
    backend->api->close(backend);
    rp_sizes_release(&sizes);
    return status;
}

reference_run reference_run_op(rp_op op, integer_list attributes, reference_run run) {
    rp_ir *ir = ir_begin();
    char name[16];
    int64_t operands[REFERENCE_SLOTS];
    uint32_t count = rp_op_describe(op)->arity;
    for (uint32_t i = 0; i < count; i++) {
        snprintf(name, sizeof name, "x%u", i);
        operands[i] = ir_input(ir, name, run.inputs[i].dtype, run.inputs[i].shape);
    }
    rp_value value = ir_op(ir, op, (integer_list){count, operands}, attributes);
    ir_output(ir, "y0", value);
    rp_type type;
    for (int k = 1; rp_ir_result_type(ir, rp_ir_node(ir, value), k, &type); k++) {
        snprintf(name, sizeof name, "y%d", k);
        ir_output(ir, name, ir_op(ir, RP_OP_RESULT, LIST(value), LIST(k)));
    }
    CHECK_OK(reference_run_ir(ir, &run));
    return run;
}

rp_array reference_sound_result(reference_run run) {
    cr_assert_eq(run.fault_count, 0);
    return run.outputs[0];
}

void reference_check(rp_array actual, rp_array expected, double tolerance, const char *file,
                     int line) {
    rp_type_text got = rp_shape_format(actual.dtype, &actual.shape);
    rp_type_text wanted = rp_shape_format(expected.dtype, &expected.shape);
    cr_assert_str_eq(got.text, wanted.text, "%s:%d: %s, not %s", file, line, got.text, wanted.text);
    for (int64_t i = 0; i < rp_array_count(&actual); i++) {
        double a = rp_array_get(&actual, i);
        double b = rp_array_get(&expected, i);
        bool same_bits = rp_bits_load(actual.dtype, actual.data, i) ==
                         rp_bits_load(expected.dtype, expected.data, i);
        if (!same_bits && !(isnan(a) && isnan(b)) && !(fabs(a - b) < tolerance)) {
            cr_assert_fail("%s:%d: element %d is %.17g, not %.17g", file, line, (int)i, a, b);
        }
    }
}

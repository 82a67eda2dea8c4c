#include "tests/compiler/support.h"

#include <string.h>

rp_graph *graph_giving(rp_capture *capture, rp_tensor *result) {
    rp_graph *graph = NULL;
    rp_capture_output(capture, "y", result);
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

const rp_compiled *compile_for(rp_graph *graph, const char *target) {
    static rp_arena arena;
    static rp_compiled compiled;
    rp_compile_request request = {.graph = graph, .compiler_hash = rp_compiler_hash};
    rp_arena_release(&arena);
    CHECK_OK(rp_target_find(target, &request.target));
    CHECK_OK(rp_compile(&request, &arena, &compiled));
    rp_graph_release(graph);
    return &compiled;
}

rp_device *device_for_target(size_t index) {
    rp_device *device = NULL;
    for (size_t i = 0; rp_target_name(i) && !device; i++) {
        if (rp_target_runs_here(rp_target_name(i)) && index-- == 0) {
            rp_device_options options = {
                .size = sizeof options, .target = rp_target_name(i), .separate = true};
            CHECK_OK(rp_device_open("cpu", &options, &device));
        }
    }
    return device;
}

uint32_t count_launches(const rp_compiled *compiled, rp_kernel_kind kind) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < compiled->plan.launches.count; i++) {
        uint32_t kernel = compiled->plan.launches.items[i].kernel;
        count += kernel != RP_NONE && compiled->kernels.items[kernel].kind == kind;
    }
    return count;
}

int count_in_kernels(rp_graph *graph, const char *target, const char *wanted) {
    char *text = NULL;
    CHECK_OK(rp_graph_explain(graph, target, NULL, RP_EXPLAIN_KERNELS, &text));
    int count = 0;
    for (const char *at = text; (at = strstr(at, wanted)); at++) {
        count++;
    }
    rp_free(text);
    rp_graph_release(graph);
    return count;
}

int64_t workspace_of(const rp_plan *plan) {
    int64_t bytes = 0;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        bytes +=
            plan->buffers.items[i].place == RP_PLACE_WORKSPACE ? plan->buffers.items[i].bytes : 0;
    }
    return bytes;
}

void check_step(rp_replay *replay, double tolerance) {
    rp_audit audit;
    CHECK_OK(rp_replay_audit(replay, &audit));
    cr_assert_eq(audit.verdict, RP_VERDICT_CLEAN, "%s", audit.message);
    cr_assert_leq(audit.distance, tolerance, "%s is off by %g", audit.furthest, audit.distance);
}

void write_multiples(rp_replay *replay, const char *name, rp_dtype dtype, rp_shape shape,
                     double unit) {
    rp_array array;
    CHECK_OK(rp_array_create(dtype, shape, &array));
    uint32_t state = (uint32_t)name[0];
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        state = state * 1664525 + 1013904223;
        rp_array_set(&array, i, ((int)(state >> 16) % 5 - 2) * unit);
    }
    CHECK_OK(rp_replay_write(replay, name, &array));
    rp_array_release(&array);
}

/* The outputs of one step, one after the other. */
static rp_writer outputs_on(rp_device *device, rp_graph *graph) {
    rp_replay *replay = replay_of(device, rp_graph_retain(graph));
    for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_INPUT); i++) {
        rp_slot_info input = rp_graph_slot(graph, RP_SLOT_INPUT, i);
        write_multiples(replay, input.name, input.dtype, input.shape, 1);
    }
    CHECK_OK(rp_replay_run(replay));
    rp_writer all = {0};
    for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_OUTPUT); i++) {
        rp_array output;
        CHECK_OK(rp_replay_read(replay, rp_graph_slot(graph, RP_SLOT_OUTPUT, i).name, &output));
        for (int64_t k = 0; k < rp_array_count(&output); k++) {
            double unsigned_if_zero = rp_array_get(&output, k) + 0.0;
            rp_write(&all, &unsigned_if_zero, sizeof unsigned_if_zero);
        }
        rp_array_release(&output);
    }
    rp_replay_release(replay);
    rp_device_release(device);
    return all;
}

void check_exact(rp_graph *graph) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_writer expected = outputs_on(device, graph);
    cr_assert_gt(expected.size, 0);
    for (size_t target = 0; (device = device_for_target(target)); target++) {
        rp_writer actual = outputs_on(device, graph);
        cr_assert_eq(actual.size, expected.size);
        cr_assert(memcmp(actual.data, expected.data, expected.size) == 0, "on target %zu", target);
        rp_writer_release(&actual);
    }
    rp_writer_release(&expected);
    rp_graph_release(graph);
}

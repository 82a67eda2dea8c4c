#include "tests/compiler/support.h"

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

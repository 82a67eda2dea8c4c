// The public headers compile as C++, macros included, and link with the shared library.
#include "reprise/reprise.h"

#include <cstdio>

static rp_status capture_a_step(rp_graph **out_graph) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, 4));
    rp_tensor *w = rp_capture_state(capture, "w", RP_F32, RP_SHAPE(4, 3));
    rp_tensor *rate = rp_capture_scalar(capture, "rate", RP_F32);
    rp_tensor *y = rp_slice(rp_matmul(x, w), 1, RP_RANGE(0, 2), 1);
    rp_tensor *loss = rp_mean(rp_sum(y, RP_AXES(-1), false), RP_ALL_AXES, false);
    rp_adam_options options = RP_ADAMW_DEFAULTS;
    rp_adamw(loss, &w, 1, rate, &options);
    rp_capture_output(capture, "loss", rp_reshape(loss, RP_SHAPE()));
    RP_TRY(rp_capture_end(capture, out_graph));
    return RP_OK;
}

int main() {
    rp_graph *graph = nullptr;
    rp_status status = capture_a_step(&graph);
    size_t states = rp_graph_slot_count(graph, RP_SLOT_STATE);
    std::printf("%s; %zu states\n", rp_status_message(status), states);
    rp_status_free(status);
    rp_graph_release(graph);
    return states == 4 ? 0 : 1; // w, its two moments, and the step count
}

/* example DEVICE [STEP.rpg]: trains a tiny classifier, with nothing but an installed Reprise. */
#include <reprise/reprise.h>

#include <stdio.h>

static rp_status capture_step(rp_graph **out_graph) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, 2));
    rp_tensor *y = rp_capture_input(capture, "y", RP_I32, RP_SHAPE(batch));
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(2, 2), 0);
    rp_tensor *loss = rp_cross_entropy(rp_matmul(x, w), y);
    rp_capture_update(capture, w, rp_sub(w, rp_grad(loss, w)));
    rp_capture_output(capture, "loss", loss);
    return rp_capture_end(capture, out_graph);
}

static rp_status train(rp_replay *step, const char *path) {
    RP_TRY(rp_replay_write(step, "x", &(rp_array){RP_F32, RP_SHAPE(2, 2), (float[]){1, 0, 0, 1}}));
    RP_TRY(rp_replay_write(step, "y", &(rp_array){RP_I32, RP_SHAPE(2), (int32_t[]){0, 1}}));
    RP_TRY(path ? rp_replay_save(step, path) : RP_OK);
    RP_TRY(rp_replay_repeat(step, 2));
    double loss = 0;
    RP_TRY(rp_replay_item(step, "loss", &loss));
    printf("%.7f\n", loss);
    return RP_OK;
}

int main(int argc, char **argv) {
    rp_graph *graph = NULL;
    rp_device *device = NULL;
    rp_replay *step = NULL;
    rp_status status = capture_step(&graph);
    status = status ? status : rp_device_open(argc > 1 ? argv[1] : "cpu", NULL, &device);
    status = status ? status : rp_replay_create(device, graph, &step);
    status = status ? status : train(step, argc > 2 ? argv[2] : NULL);
    rp_replay_release(step);
    rp_device_release(device);
    rp_graph_release(graph);
    if (status) {
        fprintf(stderr, "example: %s\n", rp_status_message(status));
        rp_status_free(status);
        return 1;
    }
    return 0;
}

#include "tests/capture/device_support.h"

rp_replay *replay_captured(rp_device *device, rp_capture *capture) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return replay_of(device, graph);
}

rp_replay *summing_replay(rp_device *device) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(n));
    rp_capture_output(capture, "sum", rp_sum(x, RP_ALL_AXES, false));
    return replay_captured(device, capture);
}

/* Numbers between -0.5 and 0.5 that depend on the seed alone. */
static rp_array noise(rp_shape shape, uint64_t seed) {
    rp_array array = array_from(RP_F32, shape, NUMBERS(0));
    for (int64_t index = 0; index < rp_array_count(&array); index++) {
        seed = seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        rp_array_set(&array, index, (double)(seed >> 40) / (1 << 24) - 0.5);
    }
    return array;
}

static void write_and_release(rp_replay *replay, const char *name, rp_array array) {
    CHECK_OK(rp_replay_write(replay, name, &array));
    rp_array_release(&array);
}

rp_replay *classifier_replay(rp_device *device) {
    const rp_shape first = RP_SHAPE(CLASSIFIER_FEATURES, CLASSIFIER_HIDDEN);
    const rp_shape second = RP_SHAPE(CLASSIFIER_HIDDEN, CLASSIFIER_CLASSES);
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, CLASSIFIER_FEATURES));
    rp_tensor *labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(batch));
    rp_tensor *weights[2];
    weights[0] = rp_capture_state(capture, "w1", RP_F32, first);
    weights[1] = rp_capture_state(capture, "w2", RP_F32, second);
    rp_tensor *hidden = rp_dropout(rp_tanh(rp_matmul(x, weights[0])), 0.125);
    rp_tensor *loss = rp_cross_entropy(rp_matmul(hidden, weights[1]), labels);
    rp_adam(loss, weights, 2, rp_capture_scalar(capture, "lr", RP_F32), NULL);
    rp_capture_output(capture, "loss", loss);

    rp_replay *replay = replay_captured(device, capture);
    write_and_release(replay, "w1", noise(first, 1));
    write_and_release(replay, "w2", noise(second, 2));
    CHECK_OK(rp_replay_set(replay, "lr", 0.01));
    return replay;
}

void write_batch(rp_replay *classifier, int step, int64_t rows) {
    rp_array x = noise(RP_SHAPE(rows, CLASSIFIER_FEATURES), 100 + (uint64_t)step);
    rp_array labels = array_from(RP_I64, RP_SHAPE(rows), NUMBERS(0));
    for (int64_t row = 0; row < rows; row++) {
        int64_t label = (row + step) % CLASSIFIER_CLASSES;
        rp_array_set(&labels, row, (double)label);
        rp_array_set(&x, row * CLASSIFIER_FEATURES + label, 2);
    }
    write_and_release(classifier, "x", x);
    write_and_release(classifier, "labels", labels);
}

void train_classifier(rp_replay *classifier, int first, int end) {
    static const int64_t batch_sizes[] = {256, 256, 77, 256, 1, 130, 33, 200};
    for (int step = first; step < end; step++) {
        write_batch(classifier, step, batch_sizes[step % 8]);
        CHECK_OK(rp_replay_set(classifier, "lr", 0.05 / (1 + step)));
        CHECK_OK(rp_replay_run(classifier));
    }
}

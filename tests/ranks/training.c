/* A classifier that ranks train together, against one that a rank trains alone. */
#include "tests/ranks/scene.h"

#include <math.h>
#include <stdio.h>

enum {
    BATCH = 24, /* of all ranks */
    INPUTS = 10,
    HIDDEN = 16,
    CLASSES = 4,
};

static const char *const weight_names[] = {"w0", "w1"};

static double noise(int64_t seed) {
    return sin((double)(seed * seed % 10007));
}

static void write_noise(rp_replay *replay, const char *name, rp_shape shape, int64_t first,
                        double scale) {
    rp_array array = new_array(RP_F32, shape);
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        rp_array_set(&array, i, scale * noise(first + i));
    }
    EXPECT_OK(rp_replay_write(replay, name, &array));
    rp_array_release(&array);
}

static rp_replay *new_model(const player *p, bool is_joint) {
    const rp_shape shapes[] = {RP_SHAPE(HIDDEN, INPUTS), RP_SHAPE(CLASSES, HIDDEN)};
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, INPUTS));
    rp_tensor *y = rp_capture_input(capture, "y", RP_I64, RP_SHAPE(batch));
    rp_tensor *weights[2];
    rp_tensor *gradients[2];
    for (int i = 0; i < 2; i++) {
        weights[i] = rp_capture_state(capture, weight_names[i], RP_F32, shapes[i]);
    }
    rp_tensor *loss =
        rp_cross_entropy(rp_linear(rp_tanh(rp_linear(x, weights[0], NULL)), weights[1], NULL), y);
    rp_grads(loss, weights, 2, gradients);
    if (is_joint) {
        rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
        rp_all_reduce_many(gradients, 2, ranks, RP_MEAN);
        loss = rp_all_reduce(loss, ranks, RP_MEAN);
    }
    rp_adam_apply(gradients, weights, 2, rp_constant(capture, RP_F32, 0.01), NULL);
    rp_capture_output(capture, "loss", loss);
    rp_replay *replay = replay_on(p, capture);
    for (int i = 0; i < 2; i++) {
        write_noise(replay, weight_names[i], shapes[i], 500 * i, 0.3);
    }
    return replay;
}

/* Of `parts` equal ones. */
static void feed(rp_replay *replay, int step, int part, int parts, bool has_bad_label) {
    int rows = BATCH / parts;
    int first = step * BATCH + part * rows;
    int64_t labels[BATCH];
    for (int i = 0; i < rows; i++) {
        labels[i] = has_bad_label && i == 1 ? CLASSES : (first + i) * 7 % CLASSES;
    }
    write_noise(replay, "x", RP_SHAPE(rows, INPUTS), (int64_t)first * INPUTS, 1);
    EXPECT_OK(rp_replay_write(replay, "y", &(rp_array){RP_I64, RP_SHAPE(rows), labels}));
}

static void train(const player *p, rp_replay *replay, int first, int end) {
    for (int step = first; step < end; step++) {
        feed(replay, step, p->rank, p->size, false);
        EXPECT_OK(run_step(p, replay));
    }
}

static void expect_close(const player *p, rp_replay *joint, rp_replay *other, double tolerance) {
    for (int i = 0; i < 2; i++) {
        rp_array got;
        rp_array wanted;
        EXPECT_OK(rp_replay_read(joint, weight_names[i], &got));
        EXPECT_OK(rp_replay_read(other, weight_names[i], &wanted));
        for (int64_t k = 0; k < rp_array_count(&got); k++) {
            double distance = fabs(rp_array_get(&got, k) - rp_array_get(&wanted, k));
            EXPECT(distance <= tolerance, "%s is off by %g", weight_names[i], distance);
        }
        expect_same_on_all(p, &got);
        rp_array_release(&got);
        rp_array_release(&wanted);
    }
}

static void ranks_follow_one(player *p) {
    rp_replay *joint = new_model(p, true);
    rp_replay *alone = new_model(p, false);
    for (int step = 0; step < 20; step++) {
        train(p, joint, step, step + 1);
        feed(alone, step, 0, 1, false);
        EXPECT_OK(run_step(p, alone));
        double distance = fabs(item_of(joint, "loss") - item_of(alone, "loss"));
        EXPECT(distance <= 1e-5, "step %d: the loss is off by %g", step, distance);
    }
    expect_close(p, joint, alone, 1e-5);
    rp_replay_release(joint);
    rp_replay_release(alone);
}

static void a_failed_step_changes_no_rank(player *p) {
    rp_replay *steady = new_model(p, true);
    rp_replay *shaken = new_model(p, true);
    train(p, steady, 0, 4);
    train(p, shaken, 0, 2);
    char culprit[32];
    snprintf(culprit, sizeof culprit, "rank %d", p->size - 1);
    feed(shaken, 2, p->rank, p->size, p->rank == p->size - 1);
    EXPECT_OK(rp_replay_run(shaken));
    EXPECT_ERROR(rp_replay_item(shaken, "loss", &(double){0}), RP_OUT_OF_RANGE, culprit,
                 "cross_entropy", "index 4");
    train(p, shaken, 2, 4);
    expect_close(p, shaken, steady, 0);
    rp_replay_release(steady);
    rp_replay_release(shaken);
}

static void a_job_resumes(player *p) {
    char path[4096];
    snprintf(path, sizeof path, "%s/state-%d", p->folder, p->rank);
    rp_replay *whole = new_model(p, true);
    rp_replay *resumed = new_model(p, true);
    train(p, whole, 0, 3);
    EXPECT_OK(rp_replay_save_state(whole, path));
    train(p, whole, 3, 6);
    EXPECT_OK(rp_replay_load_state(resumed, path));
    train(p, resumed, 3, 6);
    expect_close(p, resumed, whole, 0);
    remove(path);
    rp_replay_release(whole);
    rp_replay_release(resumed);
}

const scene training_scenes[] = {
    {"follow-one", ranks_follow_one, 1, 0},
    {"failed-step", a_failed_step_changes_no_rank, 1, 0},
    {"resume", a_job_resumes, 1, 0},
    {0},
};
